/*
 * leader.h
 *	  Taking a run from the queue to its end.
 */
#ifndef PARTEXEC_LEADER_H
#define PARTEXEC_LEADER_H

#include "run/execute/runner.h"
#include "run/schedule/waiting.h"

typedef struct Leader
{
	Host host;
	RunSlot *slot;
	int64 run_id;
	bool requeues; /* a cancel of this process puts the run back in the queue */
	Waiting *waiting;

	Run *run; /* NULL if it has not begun after all */
	Runner *runner;
	bool has_maintained; /* the parent, after the packages of its partitions */
	ErrorData *error;	 /* that has ended the run; not that of a package */

	int first; /* ordinals of the current level */
	int end;
	bool holds_snapshot; /* for it */
	List *launches;		 /* handles of workers that may not have joined yet */
} Leader;

/* leader.c */
extern ErrorData *lead_run(Leader *leader);
extern void change_stored_run(int64 run_id, bool in_transaction,
							  void (*change)(Run *));
extern void take_up_section(Leader *leader, void (*change)(Run *));
extern void restart_if_stage_is_lost(Run *run);

/* schedule.c */
extern ErrorData *lead_sections(Leader *leader);
extern void stop_workers(int64 run_id, Stop stop);
extern void stop_own_workers(const Leader *leader);

#endif
