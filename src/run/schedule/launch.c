/*
 * launch.c
 *	  Starting background workers.
 *
 * Workers are all alike, and each picks its job from the pool when it is up.
 * One that finds none exits.  So no job is reserved for a worker that may never
 * come, and launching too many does no harm.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/memutils.h"

#include "run/schedule/pool.h"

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

/*
 * Register up to "count" background workers, and return their handles. for_line
 * says that they are counted as coming for the runs in line.
 */
static List *
register_workers(int count, bool for_line, bool notify_me)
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
		.bgw_main_arg = BoolGetDatum(for_line),
		.bgw_notify_pid = notify_me ? MyProcPid : 0,
	};
	List *handles = NIL;
	BackgroundWorkerHandle *handle;

	while (list_length(handles) < count &&
		   RegisterDynamicBackgroundWorker(&worker, &handle))
		handles = lappend(handles, handle);
	return handles;
}

/*
 * Launch workers for runs that have a leader.  Returns the handles of as many
 * as the server had slots for.
 */
List *
launch_workers(int count, bool notify_me)
{
	return register_workers(count, false, notify_me);
}

/* Launch a worker for each run in line that has none coming yet. */
Launched
launch_leaders(void)
{
	bool at_limit;
	int missing = pool_expect_leaders(&at_limit);
	List *handles = register_workers(missing, true, false);
	int failed = missing - list_length(handles);

	list_free_deep(handles);
	if (failed == 0)
		return at_limit ? LAUNCHED_TO_LIMIT : LAUNCHED_ALL;
	pool_expect_fewer(failed);
	return LAUNCHED_TOO_FEW;
}

/*
 * Launch workers for the runs in line, and return whether all are getting one.
 *
 * A worker that is exiting has looked at the line for the last time, but still
 * holds its background worker slot.  So wait a moment for that slot.
 */
static bool
launch_leaders_patiently(void)
{
	Launched launched = launch_leaders();

	for (int polls = 0; launched == LAUNCHED_TOO_FEW && polls < SLOT_POLLS &&
						pool_worker_is_exiting();
		 polls++)
	{
		pg_usleep(SLOT_POLL_USECS);
		launched = launch_leaders();
	}
	return launched == LAUNCHED_ALL;
}

/*
 * The transaction callback: at commit, put the runs that the transaction has
 * queued in line, and launch workers for them.  A run that a subtransaction has
 * rolled back is dropped by its worker.
 */
static void
at_transaction_end(XactEvent event, void *arg)
{
	bool fitted = true;
	bool is_due = false;
	ListCell *lc;

	if (enqueued == NIL || event == XACT_EVENT_PRE_COMMIT)
		return;
	if (event == XACT_EVENT_PRE_PREPARE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has started a run"));
	if (event != XACT_EVENT_COMMIT)
	{
		enqueued = NIL;
		return;
	}

	foreach(lc, enqueued)
	{
		Enqueued *run = lfirst(lc);

		fitted &= pool_enqueue(run->run_id, run->login_role, run->worker_limit);
		is_due |= run->is_due;
	}
	enqueued = NIL;

	if ((!launch_leaders_patiently() || !fitted) && is_due)
		ereport(
			WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("no worker slot is free, so the run is queued"),
			errhint(
				"It begins when another run ends, or with CALL partexec.wait()."));
}

/*
 * Have a run put in line when the current transaction commits, since no worker
 * could see it before. is_due says that it waits for no other run.
 */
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

/* Is this run to be put in line when the current transaction commits? */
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
