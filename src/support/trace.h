/*
 * support/trace.h
 *	  Reporting of decisions, under the setting partexec.trace.
 */
#ifndef PARTEXEC_TRACE_H
#define PARTEXEC_TRACE_H

extern bool trace_enabled;

/* The arguments, a format and its values, are evaluated only when tracing. */
#define trace_decision(...)                                                    \
	do                                                                         \
	{                                                                          \
		if (trace_enabled)                                                     \
			ereport(NOTICE, errmsg("partexec: " __VA_ARGS__));                 \
	} while (0)

#endif
