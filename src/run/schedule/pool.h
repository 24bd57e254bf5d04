/*
 * pool.h
 *	  What is alive: runs, the processes that work on them, and the line of runs
 *	  that wait for a worker.
 */
#ifndef PARTEXEC_POOL_H
#define PARTEXEC_POOL_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "storage/dsm.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/snapshot.h"

#define MAX_LOST_PACKAGES 16
#define PACKAGE_ID_BYTES 256

/* Why a run takes no more packages.  From STOP_CANCELLED on, none commits. */
typedef enum Stop
{
	STOP_NONE,
	STOP_REFUSED, /* every package would fail alike */
	STOP_CANCELLED,
	STOP_ABANDONED /* its leader has died, or has put it back in the queue */
} Stop;

/* What a package's process publishes. */
typedef struct Activity
{
	int partition_id; /* zero between packages */
	int attempts;
	TimestampTz started;
	char package_id[PACKAGE_ID_BYTES];
} Activity;

/* How far a run has come.  Counts never run ahead of the log. */
typedef struct Progress
{
	int succeeded;
	int failed;
	int64 rows;
	int64 rows_deleted;
	int64 weight_done; /* since "began" */
	int64 weight_left;
	TimestampTz began;
} Progress;

/* A run that is in line or has a process.  The pool's lock guards it. */
typedef struct RunSlot
{
	int64 run_id; /* zero if the slot is free */
	Oid database;
	Oid login_role;
	int worker_limit;
	uint64 arrival;
	bool in_line; /* for a leader, once it has no more members */

	int members;
	PGPROC *leader;
	bool has_begun; /* the leader has found the run in the queue */
	int workers;	/* the members that take packages */
	int workers_wanted;
	int pause_ms;
	volatile Stop stop;
	bool stopped_from_outside;

	/* Someone wants the workers gone, so none replaces one that has died. */
	bool worker_died;
	int nlost;
	int lost[MAX_LOST_PACKAGES]; /* the partition_id that each had */

	/* The level that is open to workers. */
	dsm_handle level;
	uint32 level_end;
	pg_atomic_uint32 next_ordinal;

	slock_t mutex; /* for the progress */
	Progress progress;
} RunSlot;

typedef struct Member
{
	int pid; /* zero if the entry is unused */
	PGPROC *proc;
	int slot_number; /* -1 for none */
	bool is_background;
	bool works;
	bool waits; /* for a run */

	slock_t mutex;
	Activity activity;
} Member;

/* A copy of what the pool knows of one run. */
typedef struct Liveness
{
	bool led;
	Progress progress;
	int workers_wanted;
	List *members; /* copies; a queued run may have a leader on its way */
} Liveness;

typedef enum Launched
{
	LAUNCHED_ALL,	   /* every run in line is getting a worker */
	LAUNCHED_TO_LIMIT, /* some must wait for a worker of ours to end */
	LAUNCHED_TOO_FEW   /* the server has no more slots */
} Launched;

extern int max_workers_setting;

/* pool.c */
extern void pool_init(void);
extern void pool_leave(void);
extern void pool_set_waiting(bool waits);
extern bool pool_is_waiting(int pid);
extern bool pool_has_member(int pid);
extern List *pool_background_members(void);
extern Snapshot pool_observe(int64 run_id, Liveness *liveness);
extern bool pool_stop_run(int64 run_id, Stop stop, int signal);

/* dispatch.c */
extern bool pool_enqueue(int64 run_id, Oid login_role, int worker_limit);
extern bool pool_has_room(void);
extern RunSlot *pool_lead(int64 run_id, Oid login_role, int worker_limit);
extern RunSlot *pool_take_job(bool *leads);
extern int pool_workers_missing(RunSlot *slot);
extern int pool_expect_leaders(bool *at_limit);
extern void pool_expect_fewer(int count);
extern bool pool_worker_is_exiting(void);
extern int pool_alter_run(int64 run_id, int workers, int pause_ms);

/* slot.c */
extern void slot_begin(RunSlot *slot, int workers, int pause_ms);
extern void slot_open_level(RunSlot *slot, dsm_handle level, int first,
							int end);
extern bool slot_close_level(RunSlot *slot);
extern bool slot_start_working(RunSlot *slot);
extern void slot_stop_working(RunSlot *slot);
extern int slot_claim(RunSlot *slot);
extern int slot_unclaimed(RunSlot *slot);
extern int slot_others(RunSlot *slot);
extern void slot_publish(const Activity *activity);
extern void slot_count(RunSlot *slot, const Progress *change);

/* launch.c */
extern List *launch_workers(int count, bool notify_me);
extern Launched launch_leaders(void);
extern void enqueue_at_commit(int64 run_id, Oid login_role, int worker_limit,
							  bool is_due);
extern bool enqueued_by_this_transaction(int64 run_id);

#endif
