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

/* Returns the handles of as many as the server had slots for. */
List *
launch_workers(int count, bool notify_me)
{
	return register_workers(count, false, notify_me);
}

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

/* A worker that is exiting has looked at the line for the last time. */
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

/* A run that a subtransaction has rolled back is dropped by its worker. */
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

	foreach(lc, event == XACT_EVENT_COMMIT ? enqueued : NIL)
	{
		Enqueued *run = lfirst(lc);

		fitted &= pool_enqueue(run->run_id, run->login_role, run->worker_limit);
		is_due |= run->is_due;
	}
	enqueued = NIL;

	if (event == XACT_EVENT_COMMIT &&
		(!launch_leaders_patiently() || !fitted) && is_due)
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
