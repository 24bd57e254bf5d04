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
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "run/history.h"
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

	foreach(lc, run->starts == 0 ? run->after : NIL)
	{
		if (run_load(pg_strtoint64(lfirst(lc)))->status != STATUS_SUCCEEDED)
			return pg_strtoint64(lfirst(lc));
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

		if (run != NULL && lists_run(run->after, run_id))
			(void) pool_enqueue(run->id, run_login_role(run),
								run->worker_limit);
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

/* Runs that are refused when their turn comes have loaded nothing. */
static Run *
latest_delta_run(Oid owner, const char *name)
{
	List *ids = run_ids(owner, name, false);

	for (int i = list_length(ids) - 1; i >= 0; i--)
	{
		Run *run = run_find(*(int64 *) list_nth(ids, i), NULL);

		if (run != NULL && run->delta != NULL && run->partitioning != NULL)
			return run;
	}
	return NULL;
}

static bool
same_texts(List *a, List *b)
{
	ListCell *left;
	ListCell *right;

	forboth(left, a, right, b)
	{
		if (strcmp(lfirst(left), lfirst(right)) != 0)
			return false;
	}
	return list_length(a) == list_length(b);
}

static bool
same_selection(const Run *a, const Run *b)
{
	Oid source = a->partitioning->source;

	return source == b->partitioning->source &&
		   equal(columns_named(source, a->delta),
				 columns_named(source, b->delta)) &&
		   (a->by && b->by
				? datum_image_eq(partitioning_to_datum(a->by),
								 partitioning_to_datum(b->by), false, -1)
				: a->by == b->by) &&
		   same_texts(a->package_names, b->package_names) &&
		   same_texts(a->masks, b->masks) &&
		   (a->others == OTHERS_SKIP) == (b->others == OTHERS_SKIP);
}

/* Where the last run of this name has left off. */
DeltaPosition
delta_position_before(const Run *run)
{
	Run *last = latest_delta_run(run->owner, run->name);

	if (last == NULL)
		return (DeltaPosition){0};

	if (last->id > run->id)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("run %lld has loaded the delta \"%s\" since",
					   (long long) last->id, run->name));
	if (last->status != STATUS_SUCCEEDED)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("run %lld of the delta \"%s\" has not finished",
				   (long long) last->id, run->name),
			errhint("CALL partexec.resume(%lld) first.", (long long) last->id));
	if (!same_selection(run, last))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the source and selection of the delta \"%s\" cannot change",
				   run->name),
			errdetail(
				"Its position says nothing about rows that run %lld did not select.",
				(long long) last->id),
			errhint("Use another name."));
	return last->position;
}

/* Does a run that has yet to begin come after it, or a delta go on from it? */
static bool
is_needed(const Run *run, List *awaited)
{
	Run *latest = run->delta ? latest_delta_run(run->owner, run->name) : NULL;

	return lists_run(awaited, run->id) ||
		   (latest != NULL && latest->id == run->id);
}

static bool
has_aged(int64 run_id, TimestampTz limit, List *awaited)
{
	Run *run = run_find(run_id, NULL);

	return run != NULL && may_control_run(run) &&
		   Max(run->finished, Max(run->started, run->created)) <= limit &&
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
		foreach(lc, kept != NULL && kept->starts == 0 ? kept->after : NIL)
			awaited = lappend(awaited, pstrdup(lfirst(lc)));
		MemoryContextReset(scratch);
		CHECK_FOR_INTERRUPTS();
	}
	PG_RETURN_INT64(forgotten);
}
