/*
 * spool_scan.c
 *	  PartExecSpoolScan: a scan of a table that reads one bucket of a spool.
 *
 * It returns rows of the table's own type: made from the spooled columns, with
 * NULL in all others, or fetched from the table by their spooled primary key.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "executor/scatter.h"
#include "executor/spool.h"

/* What the scans of the statement that is being started read. */
const Spool *spool_to_scan = NULL;

typedef struct SpoolScanState
{
	CustomScanState base;
	Spool spool;
	ScatterReader *reader;
	char *chunk; /* the next record */
	Size chunk_left;
	TupleTableSlot *record;

	/* To fetch rows by key. */
	Relation index;
	IndexScanDesc lookup;
	ScanKeyData keys[INDEX_MAX_KEYS];
} SpoolScanState;

static void
begin_lookups(SpoolScanState *state, EState *estate)
{
	ScanState *scan = &state->base.ss;
	Relation table = scan->ss_currentRelation;
	int nkeys = state->spool.layout->ncolumns;

	state->index =
		index_open(RelationGetPrimaryKeyIndex(table), AccessShareLock);
	state->lookup =
		index_beginscan(table, state->index, estate->es_snapshot, nkeys, 0);
	for (int i = 0; i < nkeys; i++)
	{
		Oid type = state->index->rd_opcintype[i];

		ScanKeyEntryInitialize(
			&state->keys[i], 0, i + 1, BTEqualStrategyNumber, InvalidOid,
			state->index->rd_indcollation[i],
			get_opcode(get_opfamily_member(state->index->rd_opfamily[i], type,
										   type, BTEqualStrategyNumber)),
			(Datum) 0);
	}

	/* The executor has prepared for virtual rows, but these are the table's. */
	ExecInitScanTupleSlot(estate, scan, RelationGetDescr(table),
						  table_slot_callbacks(table));
	ExecAssignScanProjectionInfo(scan);
	scan->ps.qual = ExecInitQual(scan->ps.plan->qual, &scan->ps);
}

static void
spool_scan_begin(CustomScanState *node, EState *estate, int eflags)
{
	SpoolScanState *state = (SpoolScanState *) node;

	if (spool_to_scan == NULL)
		elog(ERROR, "there is no spool to scan");

	state->spool = *spool_to_scan;
	state->record = ExecInitExtraTupleSlot(
		estate, spool_descriptor(state->spool.layout), &TTSOpsMinimalTuple);
	if (state->spool.layout->by_key)
		begin_lookups(state, estate);
	else
		ExecStoreAllNullTuple(node->ss.ss_ScanTupleSlot);
}

static bool
next_record(SpoolScanState *state)
{
	MinimalTuple tuple;

	if (state->reader == NULL)
	{
		state->reader = spool_begin_read(&state->spool);
		scatter_open_bucket(state->reader, state->spool.bucket);
	}
	if (state->chunk_left == 0)
		state->chunk = scatter_next_chunk(state->reader, &state->chunk_left);
	if (state->chunk == NULL)
		return false;

	tuple = (MinimalTuple) state->chunk;
	state->chunk += MAXALIGN(tuple->t_len);
	state->chunk_left -= MAXALIGN(tuple->t_len);
	ExecStoreMinimalTuple(tuple, state->record, false);
	slot_getallattrs(state->record);
	return true;
}

static bool
fetch_by_key(SpoolScanState *state, TupleTableSlot *row)
{
	int nkeys = state->spool.layout->ncolumns;

	if (DatumGetObjectId(state->record->tts_values[nkeys]) !=
		RelationGetRelid(state->base.ss.ss_currentRelation))
		return false;

	for (int i = 0; i < nkeys; i++)
		state->keys[i].sk_argument = state->record->tts_values[i];
	index_rescan(state->lookup, state->keys, nkeys, NULL, 0);
	return index_getnext_slot(state->lookup, ForwardScanDirection, row);
}

static TupleTableSlot *
spool_scan_next(ScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;
	const SpoolLayout *layout = state->spool.layout;
	TupleTableSlot *row = node->ss_ScanTupleSlot;

	ExecClearTuple(row);
	while (next_record(state))
	{
		if (!layout->by_key)
		{
			for (int i = 0; i < layout->ncolumns; i++)
			{
				row->tts_values[layout->attnums[i] - 1] =
					state->record->tts_values[i];
				row->tts_isnull[layout->attnums[i] - 1] =
					state->record->tts_isnull[i];
			}
			return ExecStoreVirtualTuple(row);
		}
		if (fetch_by_key(state, row))
			return row;
		CHECK_FOR_INTERRUPTS();
	}
	return row;
}

/* All conditions are ordinary quals, which the executor checks again itself. */
static bool
spool_scan_recheck(ScanState *node, TupleTableSlot *row)
{
	return true;
}

static TupleTableSlot *
spool_scan_exec(CustomScanState *node)
{
	return ExecScan(&node->ss, spool_scan_next, spool_scan_recheck);
}

static void
spool_scan_rescan(CustomScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;

	if (state->reader != NULL)
		scatter_open_bucket(state->reader, state->spool.bucket);
	state->chunk_left = 0;
	ExecScanReScan(&node->ss);
}

static void
spool_scan_end(CustomScanState *node)
{
	SpoolScanState *state = (SpoolScanState *) node;

	if (state->reader != NULL)
		scatter_end_read(state->reader);
	if (state->index != NULL)
	{
		index_endscan(state->lookup);
		index_close(state->index, NoLock);
	}
}

static const CustomExecMethods spool_exec_methods = {
	.CustomName = "PartExecSpoolScan",
	.BeginCustomScan = spool_scan_begin,
	.ExecCustomScan = spool_scan_exec,
	.EndCustomScan = spool_scan_end,
	.ReScanCustomScan = spool_scan_rescan,
};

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
