/*
 * waiting.h
 *	  Waiting for a run, and telling the user about it.
 */
#ifndef PARTEXEC_WAITING_H
#define PARTEXEC_WAITING_H

#include "run/log/history.h"

/* The state of one wait. */
typedef struct Waiting
{
	TimestampTz began;
	TimestampTz next_report;
	TimestampTz next_check;
} Waiting;

extern void nap(long milliseconds);
extern void waiting_begin(Waiting *waiting);
extern void waiting_check(Waiting *waiting, int64 run_id, bool sleep);
extern double progress_percent(const Run *run, const Progress *progress);
extern TimestampTz progress_eta(const Progress *progress);
extern void report_outcome(int64 run_id, bool in_transaction);

#endif
