/*
 * scan.c
 *	  PartExecSpoolScan: a scan of a table that reads one bucket of a spool.
 *
 * It returns rows of the table's own type: made from the spooled columns, with
 * NULL in all others, or fetched from the table by their spooled address.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "optimizer/restrictinfo.h"
#include "utils/rel.h"

#include "routing/spool.h"

/* What the scans of the statement that is being started read. */
Spool *spool_to_scan = NULL;

typedef struct SpoolScanState
{
	CustomScanState base;
	Spool *spool;

	/* One of these is begun for the first row. */
	SpoolReader *reader;
	Fetcher *fetcher;
} SpoolScanState;

/* BeginCustomScan: take the current spool, and set up a slot for its rows. */
static void
spool_scan_begin(CustomScanState *node, EState *estate, int eflags)
{
	SpoolScanState *state = (SpoolScanState *) node;
	ScanState *scan = &node->ss;
	Relation table = scan->ss_currentRelation;

	if (spool_to_scan == NULL)
		elog(ERROR, "there is no spool to scan");

	state->spool = spool_to_scan;
	if (!state->spool->layout->by_address)
	{
		ExecStoreAllNullTuple(scan->ss_ScanTupleSlot);
		return;
	}

	/* The executor has prepared for virtual rows, but these are the table's. */
	ExecInitScanTupleSlot(estate, scan, RelationGetDescr(table),
						  table_slot_callbacks(table));
	ExecAssignScanProjectionInfo(scan);
	scan->ps.qual = ExecInitQual(scan->ps.plan->qual, &scan->ps);
}

/* The access method for a spool of addresses: fetch a row from the table. */
static TupleTableSlot *
next_fetched_row(ScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;
	TupleTableSlot *row = node->ss_ScanTupleSlot;

	if (state->fetcher == NULL)
		state->fetcher = fetcher_begin(state->spool, node->ss_currentRelation,
									   node->ps.state);
	return fetcher_next(state->fetcher, row) ? row : ExecClearTuple(row);
}

/* The access method for a spool of columns: make a row of a record. */
static TupleTableSlot *
next_spooled_row(ScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;
	const SpoolLayout *layout = state->spool->layout;
	TupleTableSlot *row = ExecClearTuple(node->ss_ScanTupleSlot);
	TupleTableSlot *record;

	if (state->reader == NULL)
		state->reader = spool_begin_read(state->spool);
	record = spool_next(state->reader);
	if (record == NULL)
		return row;

	for (int i = 0; i < layout->ncolumns; i++)
	{
		row->tts_values[layout->attnums[i] - 1] = record->tts_values[i];
		row->tts_isnull[layout->attnums[i] - 1] = record->tts_isnull[i];
	}
	return ExecStoreVirtualTuple(row);
}

/*
 * The recheck method.  All conditions are ordinary quals, which the executor
 * checks again itself.
 */
static bool
spool_scan_recheck(ScanState *node, TupleTableSlot *row)
{
	return true;
}

/* ExecCustomScan: return the next row that meets the scan's conditions. */
static TupleTableSlot *
spool_scan_exec(CustomScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;

	return ExecScan(&node->ss,
					state->spool->layout->by_address ? next_fetched_row
													 : next_spooled_row,
					spool_scan_recheck);
}

/* ReScanCustomScan: go back to the start of the bucket. */
static void
spool_scan_rescan(CustomScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;

	if (state->reader != NULL)
		spool_rewind(state->reader);
	if (state->fetcher != NULL)
		fetcher_rewind(state->fetcher);
	ExecScanReScan(&node->ss);
}

/* EndCustomScan: close what the first row has opened. */
static void
spool_scan_end(CustomScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;

	if (state->reader != NULL)
		spool_end_read(state->reader);
	if (state->fetcher != NULL)
		fetcher_end(state->fetcher);
}

static const CustomExecMethods spool_exec_methods = {
	.CustomName = "PartExecSpoolScan",
	.BeginCustomScan = spool_scan_begin,
	.ExecCustomScan = spool_scan_exec,
	.EndCustomScan = spool_scan_end,
	.ReScanCustomScan = spool_scan_rescan,
};

/* CreateCustomScanState: allocate the node's state. */
static Node *
spool_scan_create(CustomScan *plan)
{
	SpoolScanState *state =
		(SpoolScanState *) newNode(sizeof(SpoolScanState), T_CustomScanState);

	state->base.methods = &spool_exec_methods;
	return (Node *) state;
}

static const CustomScanMethods spool_scan_methods = {
	.CustomName = "PartExecSpoolScan",
	.CreateCustomScanState = spool_scan_create,
};

/*
 * PlanCustomPath: make a plan node that applies all of the scan's conditions.
 */
static Plan *
spool_scan_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path,
				List *tlist, List *clauses, List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->scan.scanrelid = rel->relid;
	plan->flags = path->flags;
	plan->methods = &spool_scan_methods;
	return &plan->scan.plan;
}

const CustomPathMethods spool_path_methods = {
	.CustomName = "PartExecSpoolScan",
	.PlanCustomPath = spool_scan_plan,
};
