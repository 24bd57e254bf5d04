/*
 * exchange.c
 *	  The exchange as a plan node.
 *
 * It returns the rows of its outer plan group by group, each group in order.
 * If it is parallel-aware, each group goes whole to one of the participants.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "local/executor/exchange.h"
#include "local/executor/explain.h"

/* Enough for the participants to finish at about the same time. */
#define BUCKETS_PER_PARTICIPANT 16

#define PREFETCHED_ROWS 128

/* Initialize the input, and prepare the row layout, the keys and the order. */
static void
begin_exchange(CustomScanState *node, EState *estate, int eflags)
{
	Exchange *exchange = (Exchange *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	ExchangeSpec *spec = &exchange->spec;
	ListCell *lc;

	outerPlanState(node) = ExecInitNode(
		outerPlan(plan), estate,
		eflags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));

	*spec = exchange_spec_unpack(plan->custom_private);
	exchange->layout =
		row_layout_create(node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
						  list_concat_copy(spec->keys, spec->order));
	exchange->keys = keys_create(exchange->layout, spec->keys);
	exchange->source = source_create(outerPlanState(node));
	exchange->ordering = ordering_create(list_length(spec->order));
	foreach(lc, spec->order)
	{
		SortGroupClause *clause = lfirst(lc);
		RowColumn *column = &exchange->layout->columns[clause->tleSortGroupRef];

		ordering_add(exchange->ordering, column, clause, column->collation);
	}
}

/* Add one set of statistics to another, and zero the first. */
static void
move_statistics(ExchangeStatistics *to, ExchangeStatistics *from)
{
	to->rows_read += from->rows_read;
	to->rows_sent += from->rows_sent;
	to->buckets += from->buckets;
	to->largest_bucket = Max(to->largest_bucket, from->largest_bucket);
	to->splits += from->splits;
	to->overflow_rows += from->overflow_rows;
	to->disk_bytes += from->disk_bytes;
	to->peak_bytes = Max(to->peak_bytes, from->peak_bytes);
	*from = (ExchangeStatistics){0};
}

/*
 * Make the next bucket's groups the current batch, after reading the whole
 * input on the first call.  Returns false if only the overflow is left.
 */
static pg_noinline bool
next_batch(Exchange *exchange)
{
	MemoryContext caller;

	if (exchange->received)
		return false;

	caller = MemoryContextSwitchTo(exchange->node.ss.ps.state->es_query_cxt);
	if (!exchange->sent)
	{
		exchange_send(exchange);
		exchange->sent = true;
	}
	if (exchange->ntiers == 0 && exchange->next_group == 0 &&
		exchange->rows.nrows > 0)
		exchange_group_rows(exchange);
	else
		exchange->received = !exchange_receive(exchange);
	MemoryContextSwitchTo(caller);
	return !exchange->received;
}

/* Fetch the next group that lies in memory.  Returns false after the last. */
bool
exchange_next_group(Exchange *exchange, RowGroup *group)
{
	if (exchange->next_group >= exchange->batch.ngroups &&
		!next_batch(exchange))
		return false;
	*group = exchange_arrange_group(exchange, exchange->next_group++);

	/*
	 * Sorting reads the rows together; without it, each would miss the cache.
	 */
	if (exchange->spec.order == NIL)
	{
		for (uint32 i = 0; i < Min(group->nrows, PREFETCHED_ROWS); i++)
			prefetch_memory(group->entries[i].row);
	}
	return true;
}

/*
 * Return the next row: of the groups in memory, and then of the overflow.  The
 * node has no filter, and its target list is that of its input.
 */
static TupleTableSlot *
exec_exchange(CustomScanState *node)
{
	Exchange *exchange = (Exchange *) node;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	RowGroup *group = &exchange->group;
	const Row *row = NULL;

	if (group->nrows > 0 || exchange_next_group(exchange, group))
	{
		row = (group->entries++)->row;
		group->nrows--;
	}
	else if (exchange->overflow != NULL)
		row = overflow_next(exchange->overflow);

	if (row == NULL)
		return ExecClearTuple(slot);
	row_store(exchange->layout, row, slot);
	return slot;
}

/* Go back to the first group; unless "keep_rows", to reading the input. */
static void
rewind_exchange(Exchange *exchange, bool keep_rows)
{
	exchange_close_tiers(exchange, keep_rows ? 1 : 0);
	exchange->tiers[0].next = 0;
	if (exchange->overflow != NULL)
		overflow_end(exchange->overflow);
	exchange->overflow = NULL;
	exchange->sent &= keep_rows;
	exchange->received = false;
	exchange->batch.ngroups = exchange->next_group = exchange->group.nrows = 0;
}

/*
 * Rescan the exchange.  The buckets are reused if this process has filled them
 * alone, and no parameter of the input has changed.
 */
static void
rescan_exchange(CustomScanState *node)
{
	Exchange *exchange = (Exchange *) node;
	PlanState *input = outerPlanState(node);
	bool keep_rows = exchange->sent && input->chgParam == NULL &&
					 !node->ss.ps.plan->parallel_aware;

	rewind_exchange(exchange, keep_rows);
	if (!keep_rows && input->chgParam == NULL)
		ExecReScan(input);
}

static void
end_exchange(CustomScanState *node)
{
	rewind_exchange((Exchange *) node, false);
	ExecEndNode(outerPlanState(node));
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedExchange);
}

/* Reset the part of the shared state that belongs to one scan. */
static void
start_shared_scan(SharedExchange *shared)
{
	BarrierInit(&shared->sending, 0);
	pg_atomic_init_u32(&shared->nsenders, 0);
	pg_atomic_init_u64(&shared->bytes, 0);
	pg_atomic_init_u32(&shared->next_claim, 0);
}

/* Set up the shared state of a parallel-aware exchange, in the leader. */
static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *space)
{
	Exchange *exchange = (Exchange *) node;
	SharedExchange *shared = space;

	/* Without a segment there are no workers either. */
	if (context->seg == NULL)
		return;

	shared->segment = dsm_segment_handle(context->seg);
	shared->nbuckets =
		choose_bucket_count(exchange->spec.kilobytes * 1024.0,
							(context->nworkers + 1) * BUCKETS_PER_PARTICIPANT);
	SharedFileSetInit(&shared->files, context->seg);
	SpinLockInit(&shared->mutex);
	shared->statistics = (ExchangeStatistics){0};
	start_shared_scan(shared);
	exchange->shared = shared;
}

/* Delete the shared buckets before a Gather above is rescanned. */
static void
reinitialize_shared(CustomScanState *node, ParallelContext *context,
					void *space)
{
	Exchange *exchange = (Exchange *) node;

	if (exchange->shared == NULL)
		return;
	rewind_exchange(exchange, false);
	SharedFileSetDeleteAll(&exchange->shared->files);
	start_shared_scan(exchange->shared);
}

/* Attach a parallel worker to the shared state and its files. */
static void
attach_worker(CustomScanState *node, shm_toc *toc, void *space)
{
	SharedExchange *shared = space;

	SharedFileSetAttach(&shared->files, dsm_find_mapping(shared->segment));
	((Exchange *) node)->shared = shared;
}

/*
 * Let go of shared memory, which is about to vanish.  Without any, do nothing:
 * a cursor gets here after each fetch, and then goes on.
 */
static void
shutdown_exchange(CustomScanState *node)
{
	Exchange *exchange = (Exchange *) node;
	SharedExchange *shared = exchange->shared;

	if (shared == NULL)
		return;

	SpinLockAcquire(&shared->mutex);
	move_statistics(&shared->statistics, &exchange->pending);
	if (!IsParallelWorker())
		move_statistics(&exchange->total, &shared->statistics);
	SpinLockRelease(&shared->mutex);

	rewind_exchange(exchange, false);
	exchange->received = true;
	exchange->shared = NULL;
}

/* Show the exchange's specification and, under ANALYZE, its statistics. */
static void
explain_exchange(CustomScanState *node, List *ancestors, ExplainState *es)
{
	Exchange *exchange = (Exchange *) node;

	move_statistics(&exchange->total, &exchange->pending);
	explain_exchange_spec(exchange, ancestors, es);
	if (es->analyze)
		explain_exchange_statistics(&exchange->total, es);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "PartExecExchange",
	.BeginCustomScan = begin_exchange,
	.ExecCustomScan = exec_exchange,
	.EndCustomScan = end_exchange,
	.ReScanCustomScan = rescan_exchange,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = reinitialize_shared,
	.InitializeWorkerCustomScan = attach_worker,
	.ShutdownCustomScan = shutdown_exchange,
	.ExplainCustomScan = explain_exchange,
};

/* Make the executor state of a PartExecExchange or a PartExecDistinct. */
static Node *
create_exchange(CustomScan *plan)
{
	Exchange *exchange = palloc0(sizeof(Exchange));

	NodeSetTag(exchange, T_CustomScanState);
	exchange->node.methods = &exec_methods;
	return (Node *) exchange;
}

const CustomScanMethods exchange_methods = {"PartExecExchange",
											create_exchange};

/* An exchange that keeps the first row of each group is all of DISTINCT ON. */
const CustomScanMethods distinct_methods = {"PartExecDistinct",
											create_exchange};
