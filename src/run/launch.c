/*
 * launch.c
 *	  Starting background workers.
 *
 * Workers are all alike, and each picks its job from the pool when it is up.
 * One that finds none exits.  So nothing is reserved that could leak, and
 * launching too many does no harm.
 */
#include "postgres.h"

#include <limits.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"

#include "run/pool.h"

#define SLOT_POLLS 50
#define SLOT_POLL_USECS 5000

typedef struct Enqueued
{
	int64 run_id;
	Oid login_role;
	int worker_limit;
	bool is_due; /* it waits for no other run */
} Enqueued;

/* The runs that the current transaction has put in the queue. */
static List *enqueued = NIL;

/* Returns the handles of as many as the server had slots for. */
List *
launch_workers(int count, bool notify_me)
{
	BackgroundWorker worker = {
		.bgw_name = "partexec worker",
		.bgw_type = "partexec worker",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,

		/* One that exits with an error leaves its slot to a run in line. */
		.bgw_restart_time = 1,
		.bgw_library_name = "partexec",
		.bgw_function_name = "partexec_worker_main",
		.bgw_notify_pid = notify_me ? MyProcPid : 0,
	};
	List *handles = NIL;
	BackgroundWorkerHandle *handle;

	while (list_length(handles) < count &&
		   RegisterDynamicBackgroundWorker(&worker, &handle))
		handles = lappend(handles, handle);
	return handles;
}

/* Fewer than "needed" are too few, if the limit allows as many. */
static Launched
launch_for_line(int needed)
{
	int waiting;
	int missing = pool_leaders_missing(&waiting);
	List *handles = launch_workers(missing, false);
	int launched = list_length(handles);

	list_free_deep(handles);
	return launched < Min(missing, needed) ? LAUNCHED_TOO_FEW
		   : missing < waiting			   ? LAUNCHED_TO_LIMIT
										   : LAUNCHED_ALL;
}

Launched
launch_leaders(void)
{
	return launch_for_line(INT_MAX);
}

/*
 * Workers may be on their way for the earlier runs in line.  With no worker
 * left to pass its slot on, this waits for one that is exiting.
 */
static bool
launch_for_new_runs(int count)
{
	Launched launched = launch_for_line(count);

	for (int polls = 0; launched == LAUNCHED_TOO_FEW && polls < SLOT_POLLS &&
						pool_is_emptying();
		 polls++)
	{
		pg_usleep(SLOT_POLL_USECS);
		launched = launch_for_line(count);
	}
	return launched == LAUNCHED_ALL;
}

/* A run that a subtransaction has rolled back is dropped by its worker. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	bool fitted = true;
	bool is_due = false;
	int count = list_length(enqueued);
	ListCell *lc;

	if (enqueued == NIL || event == XACT_EVENT_PRE_COMMIT)
		return;
	if (event == XACT_EVENT_PRE_PREPARE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has started a run"));

	foreach(lc, event == XACT_EVENT_COMMIT ? enqueued : NIL)
	{
		Enqueued *run = lfirst(lc);

		fitted &= pool_enqueue(run->run_id, run->login_role, run->worker_limit);
		is_due |= run->is_due;
	}
	enqueued = NIL;

	if (event == XACT_EVENT_COMMIT &&
		(!launch_for_new_runs(count) || !fitted) && is_due)
		ereport(
			WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("no worker slot is free, so the run is queued"),
			errhint(
				"It begins when another run ends, or with CALL partexec.wait()."));
}

void
enqueue_at_commit(int64 run_id, Oid login_role, int worker_limit, bool is_due)
{
	static bool registered = false;
	MemoryContext old;
	Enqueued *run;

	if (!pool_has_room())
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("too many runs are waiting for a worker"));
	if (!registered)
		RegisterXactCallback(at_transaction_end, NULL);
	registered = true;

	old = MemoryContextSwitchTo(TopTransactionContext);
	run = palloc(sizeof(Enqueued));
	*run = (Enqueued){run_id, login_role, worker_limit, is_due};
	enqueued = lappend(enqueued, run);
	MemoryContextSwitchTo(old);
}

bool
enqueued_by_this_transaction(int64 run_id)
{
	ListCell *lc;

	foreach(lc, enqueued)
	{
		if (((Enqueued *) lfirst(lc))->run_id == run_id)
			return true;
	}
	return false;
}
