/*
 * history.h
 *	  What is true of runs, and what that means for other runs.
 */
#ifndef PARTEXEC_HISTORY_H
#define PARTEXEC_HISTORY_H

#include "run/run.h"
#include "run/schedule/pool.h"

typedef struct Observation
{
	Run *run; /* NULL if it does not exist */
	Status status;
	Liveness liveness; /* if it is running */
	Snapshot snapshot; /* in which the log agrees with the above */
} Observation;

extern void observe_run(int64 run_id, Observation *observation);
extern void observation_end(Observation *observation);
extern Status run_status(int64 run_id);
extern bool is_active(Status status);

extern int64 unfinished_predecessor(const Run *run);
extern void enqueue_successors(int64 run_id);
extern void claim_run_name(const Run *run);

#endif
