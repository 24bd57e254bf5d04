/*
 * local.h
 *	  Partition-local execution of windows and aggregates.
 */
#ifndef PARTEXEC_LOCAL_H
#define PARTEXEC_LOCAL_H

extern void local_execution_init(void);

#endif
