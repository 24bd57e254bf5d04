/*
 * history.c
 *	  What is true of runs, and what that means for other runs.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "run/log/history.h"
#include "run/prepare/succession.h"
#include "support/arguments.h"
#include "support/catalog.h"

#define NAME_POLLS 20
#define NAME_POLL_USECS 5000

/* A run that has not ended is running only as long as it has a process. */
void
observe_run(int64 run_id, Observation *observation)
{
	observation->snapshot = pool_observe(run_id, &observation->liveness);
	observation->run = run_find(run_id, observation->snapshot);
	if (observation->run == NULL)
		return;

	observation->status = observation->run->status;
	if (observation->status == STATUS_RUNNING &&
		queue_has(run_id, observation->snapshot))
		observation->status = STATUS_QUEUED;
	else if (observation->status == STATUS_RUNNING &&
			 !observation->liveness.led)
		observation->status = STATUS_INTERRUPTED;

	if (observation->status != STATUS_RUNNING)
		observation->liveness =
			(Liveness){.members = observation->status == STATUS_QUEUED
									  ? observation->liveness.members
									  : NIL};
}

void
observation_end(Observation *observation)
{
	UnregisterSnapshot(observation->snapshot);
}

Status
run_status(int64 run_id)
{
	Observation observation;

	observe_run(run_id, &observation);
	observation_end(&observation);
	if (observation.run == NULL)
		(void) run_load(run_id);
	return observation.status;
}

bool
is_active(Status status)
{
	return status == STATUS_QUEUED || status == STATUS_RUNNING;
}

/* The id of a run that must succeed first and has not, or zero. */
int64
unfinished_predecessor(const Run *run)
{
	ListCell *lc;

	if (run->outcome.starts == 0)
	{
		foreach(lc, run->request.after)
		{
			if (run_load(pg_strtoint64(lfirst(lc)))->status != STATUS_SUCCEEDED)
				return pg_strtoint64(lfirst(lc));
		}
	}
	return 0;
}

static bool
lists_run(List *ids, int64 run_id)
{
	ListCell *lc;

	foreach(lc, ids)
	{
		if (pg_strtoint64(lfirst(lc)) == run_id)
			return true;
	}
	return false;
}

/* Once the run's success is committed. */
void
enqueue_successors(int64 run_id)
{
	ListCell *lc;

	foreach(lc, queued_runs())
	{
		Run *run = run_find(*(int64 *) lfirst(lc), NULL);

		if (run != NULL && lists_run(run->request.after, run_id))
			(void) pool_enqueue(run->id, run_login_role(run),
								run->request.worker_limit);
	}
}

/* A transaction that has just ended may not have let go of the lock yet. */
static bool
lock_name(const Run *run)
{
	Oid name =
		hash_combine(run->owner, hash_bytes((const unsigned char *) run->name,
											(int) strlen(run->name)));

	for (int polls = 0; polls < NAME_POLLS; polls++)
	{
		if (ConditionalLockDatabaseObject(catalog_relation("run_name"), name, 0,
										  ExclusiveLock))
			return true;
		pg_usleep(NAME_POLL_USECS);
	}
	return false;
}

/* Refuse a second active run of a name.  The claim lasts until the commit. */
void
claim_run_name(const Run *run)
{
	bool taken;
	ListCell *lc;

	if (run->name == NULL)
		return;

	taken = !lock_name(run);
	foreach(lc, run_ids(run->owner, run->name, true))
		taken |= is_active(run_status(*(int64 *) lfirst(lc)));

	if (taken)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("a run named \"%s\" is already active", run->name),
				errhint("Wait for it, or cancel it."));
}

/* Does a run that has yet to begin come after it, or a delta go on from it? */
static bool
is_needed(const Run *run, List *awaited)
{
	return lists_run(awaited, run->id) ||
		   (run->request.delta != NULL && delta_needs(run));
}

static bool
has_aged(int64 run_id, TimestampTz limit, List *awaited)
{
	Run *run = run_find(run_id, NULL);

	return run != NULL && may_control_run(run) &&
		   Max(run->outcome.finished,
			   Max(run->outcome.started, run->created)) <= limit &&
		   !is_active(run_status(run_id)) && !is_needed(run, awaited);
}

/* The deleted row keeps others off, so the run's lock need not last. */
static bool
forget_run(int64 run_id, TimestampTz limit, List *awaited)
{
	bool aged;

	if (!has_aged(run_id, limit, awaited) || !run_try_lock(run_id))
		return false;
	aged = has_aged(run_id, limit, awaited);
	if (aged)
		run_delete(run_id);
	run_unlock(run_id);
	return aged;
}

PG_FUNCTION_INFO_V1(partexec_forget_runs);
Datum
partexec_forget_runs(PG_FUNCTION_ARGS)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec forget", ALLOCSET_DEFAULT_SIZES);
	List *awaited = NIL;
	TimestampTz limit;
	int64 forgotten = 0;
	List *ids;
	ListCell *lc;

	require_argument(fcinfo, 0, "older_than");
	PreventCommandIfReadOnly("partexec.forget_runs()");
	limit = DatumGetTimestampTz(DirectFunctionCall2(
		timestamptz_mi_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
		PG_GETARG_DATUM(0)));

	/* One call of a role at a time. */
	LockDatabaseObject(catalog_relation("run_pkey"), GetUserId(), 0,
					   ExclusiveLock);

	/* Each run is judged before those that it comes after. */
	ids = run_ids(InvalidOid, NULL, false);
	for (int i = list_length(ids) - 1; i >= 0; i--)
	{
		int64 run_id = *(int64 *) list_nth(ids, i);
		MemoryContext old = MemoryContextSwitchTo(scratch);
		bool is_gone = forget_run(run_id, limit, awaited);
		Run *kept = is_gone ? NULL : run_find(run_id, NULL);

		MemoryContextSwitchTo(old);
		forgotten += is_gone;
		foreach(lc, kept != NULL && kept->outcome.starts == 0
						? kept->request.after
						: NIL)
			awaited = lappend(awaited, pstrdup(lfirst(lc)));
		MemoryContextReset(scratch);
		CHECK_FOR_INTERRUPTS();
	}
	PG_RETURN_INT64(forgotten);
}
