/*
 * local.c
 *	  Computing a package's share of a block in this process.
 *
 * The outer query runs between the rows of a share that streams, so the package
 * is the current one only during each call here.  Users' functions may keep
 * plans that hold its predicate.  A share that calls any does not stream, and
 * the plan cache is reset around it.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "block/block.h"
#include "block/share.h"
#include "internals/compat.h"
#include "partitioning/limit.h"
#include "routing/routing.h"

struct LocalShare
{
	const Job *job;
	Outcome *outcome;
	MemoryContext context;
	CurrentPackage current;
	Spool spool;
	Routing routing;
	int cursor_options;
	bool tied;
	instr_time began;

	PlannedStmt *plan;
	QueryDesc *query;
	TupleTableSlot *row;
	DestReceiver *receiver;
};

static void
name_package(void *package)
{
	errcontext("package \"%s\" of a block", ((Package *) package)->name);
}

/* Take one step with the share's package as the current one. */
static void
take_step(LocalShare *share, void (*step)(void *))
{
	ErrorContextCallback callback = {error_context_stack, name_package,
									 share->current.package};
	MemoryContext old = MemoryContextSwitchTo(share->context);

	PG_TRY();
	{
		error_context_stack = &callback;
		within_package(&share->current, step, share);
	}
	PG_CATCH();
	{
		routing_offer(NULL);
		spool_to_scan = NULL;
		package_drop_plans();
		PG_RE_THROW();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(old);
}

static LocalShare *
share_create(const Job *job, Package *package)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec share", ALLOCSET_DEFAULT_SIZES);
	LocalShare *share = MemoryContextAllocZero(context, sizeof(LocalShare));

	share->job = job;
	share->context = context;
	share->current.owner = GetUserId();
	share->current.partitioning = job->partitioning;
	share->current.package = package;
	share->current.attempt = 1;
	share->current.in_block = true;
	return share;
}

static void
plan_share(void *arg)
{
	LocalShare *share = arg;
	Query *query;

	if (share->job->opaque)
		package_enter(&share->current, share->current.package, 1, false);
	query = statement_for_package(share->job->statement, &share->current,
								  &share->tied);

	routing_offer(share->routing.spool || share->outcome == NULL
					  ? &share->routing
					  : NULL);
	share->plan =
		plan_tied_query(query, share->job->text, share->cursor_options);
	routing_offer(NULL);
}

static void
start_share(void *arg)
{
	LocalShare *share = arg;

	plan_share(share);
	share->query =
		CreateQueryDesc(share->plan, share->job->text, share->job->snapshot,
						InvalidSnapshot, None_Receiver, NULL, NULL, 0);
	spool_to_scan = share->routing.spool;
	ExecutorStart(share->query, 0);
	spool_to_scan = NULL;
}

static void
check_selection(LocalShare *share)
{
	const Job *job = share->job;
	Package *package = share->current.package;
	MemoryContext old = MemoryContextSwitchTo(share->context);

	check_row_limit(package, "selects",
					rows_selected(share->routing.spool, job->partitioning,
								  package, NIL, job->max_rows),
					job->max_rows);
	MemoryContextSwitchTo(old);
}

/* "bucket" is the package's place in the job's spool. */
LocalShare *
local_begin(const Job *job, Package *package, int bucket, Outcome *outcome,
			bool may_go_parallel)
{
	LocalShare *share = share_create(job, package);

	INSTR_TIME_SET_CURRENT(share->began);
	share->outcome = outcome;
	outcome->place = IsParallelWorker() ? PLACE_WORKER : PLACE_CALLER;
	outcome->worker = ParallelWorkerNumber;

	/*
	 * The workers of a Gather know no package, which a function might ask for.
	 */
	if (may_go_parallel && !job->opaque)
		share->cursor_options = CURSOR_OPT_PARALLEL_OK;
	if (job->spool != NULL)
	{
		share->spool = *job->spool;
		share->spool.bucket = bucket;
		share->routing = routing_through(&share->spool);
	}

	PushActiveSnapshot(job->snapshot);
	if (job->counts_selection)
		check_selection(share);
	take_step(share, start_share);
	PopActiveSnapshot();
	return share;
}

/* If not, local_send_all() must follow at once. */
bool
local_can_stream(const LocalShare *share)
{
	return !share->job->opaque && !share->plan->parallelModeNeeded;
}

static void
count_rows(LocalShare *share, uint64 rows)
{
	share->outcome->rows += rows;
	check_row_limit(share->current.package, "returns", share->outcome->rows,
					share->job->max_rows);
}

static void
fetch_row(void *arg)
{
	LocalShare *share = arg;

	MemoryContextSwitchTo(share->query->estate->es_query_cxt);
	ResetPerTupleExprContext(share->query->estate);
	share->row = ExecProcNode(share->query->planstate);
}

/* NULL at the end.  The row is valid until the next call. */
TupleTableSlot *
local_next(LocalShare *share)
{
	take_step(share, fetch_row);
	if (TupIsNull(share->row))
		return NULL;
	count_rows(share, 1);
	return share->row;
}

static void
run_to_end(void *arg)
{
	LocalShare *share = arg;

	share->query->dest = share->receiver;
	ExecutorRun(share->query, ForwardScanDirection,
				share->plan->parallelModeNeeded ? 0 : share->job->max_rows + 1,
				true);
	count_rows(share, share->query->estate->es_processed);
	if (!share->tied && !share->current.consulted && share->outcome->rows > 0)
		refuse_untied_block();
}

void
local_send_all(LocalShare *share, DestReceiver *receiver)
{
	share->receiver = receiver;
	PushActiveSnapshot(share->job->snapshot);
	take_step(share, run_to_end);
	PopActiveSnapshot();
}

static void
finish_share(void *arg)
{
	LocalShare *share = arg;

	ExecutorFinish(share->query);
	ExecutorEnd(share->query);
	FreeQueryDesc(share->query);
}

static void
share_free(LocalShare *share)
{
	if (share->job->opaque)
		package_drop_plans();
	MemoryContextDelete(share->context);
}

void
local_end(LocalShare *share)
{
	instr_time elapsed;

	take_step(share, finish_share);
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, share->began);
	share->outcome->milliseconds = INSTR_TIME_GET_MILLISEC(elapsed);
	share_free(share);
}

/* Plan the share in the middle, which is of a typical size. */
Routing
local_probe(const Job *job, List *shares)
{
	Share *typical = list_nth(shares, list_length(shares) / 2);
	LocalShare *probe = share_create(job, typical->package);
	Routing found;

	probe->routing = (Routing){SPOOL_SOURCE, job->partitioning->source,
							   .whole = job->counts_selection};
	take_step(probe, plan_share);

	found = probe->routing;
	found.plan_cost = probe->plan->planTree->total_cost;
	found.columns = bms_copy(found.columns);
	found.conditions = copyObject(found.conditions);
	share_free(probe);
	return found;
}
