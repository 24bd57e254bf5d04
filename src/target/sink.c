/*
 * sink.c
 *	  Taking over the rows of a package's INSERT.
 *
 * The plan beneath ModifyTable yields complete rows of the target, with casts
 * and defaults applied.  A sink stands between the two.  It hands rows to the
 * bulk writer and lets through only those that it declines.  For an atomic run,
 * it records the rows in a file, and later plays them in place of the plan's.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "internals/compat.h"
#include "target/target.h"

typedef struct Sink
{
	ExecProcNodeMtd next_row; /* of the plan */
	BulkWriter *writer;
	BufFile *recording;
	TupleTableSlot *played;
} Sink;

/* Runs do not nest, so there is one at a time. */
static Sink sink;

static TupleTableSlot *
play_row(PlanState *plan)
{
	HeapTuple tuple;
	uint32 length;

	if (!buffile_read(sink.recording, &length, sizeof(length), true))
		return NULL;

	tuple = palloc(HEAPTUPLESIZE + length);
	*tuple = (HeapTupleData){
		.t_len = length,
		.t_data = (HeapTupleHeader) ((char *) tuple + HEAPTUPLESIZE)};
	buffile_read(sink.recording, tuple->t_data, length, false);
	return ExecStoreHeapTuple(tuple, sink.played, true);
}

static TupleTableSlot *
next_declined_row(PlanState *plan)
{
	for (;;)
	{
		TupleTableSlot *row = sink.next_row(plan);

		CHECK_FOR_INTERRUPTS();
		if (TupIsNull(row))
			break;
		if (sink.writer == NULL || !bulk_write(sink.writer, row))
			return row;
	}

	if (sink.writer != NULL)
		bulk_end(sink.writer);
	return NULL;
}

/* For a started INSERT.  Its rows come from the recording, if there is one. */
void
sink_write(QueryDesc *insert, Node *evaluated, BufFile *recording)
{
	ModifyTableState *state = castNode(ModifyTableState, insert->planstate);
	PlanState *plan = outerPlanState(state);
	TupleDesc rowtype = RelationGetDescr(state->resultRelInfo->ri_RelationDesc);
	MemoryContext old = MemoryContextSwitchTo(insert->estate->es_query_cxt);

	sink.recording = recording;
	sink.next_row = recording ? play_row : plan->ExecProcNodeReal;
	sink.played = recording ? ExecInitExtraTupleSlot(insert->estate, rowtype,
													 &TTSOpsHeapTuple)
							: NULL;
	sink.writer = ExecGetResultType(plan)->natts == rowtype->natts
					  ? bulk_begin(state, evaluated)
					  : NULL;
	ExecSetExecProcNode(plan, next_declined_row);
	MemoryContextSwitchTo(old);
}

static TupleTableSlot *
record_rows(PlanState *insert)
{
	EState *estate = insert->state;

	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(insert));
		MemoryContext old;
		HeapTuple tuple;

		if (TupIsNull(row))
			return NULL;

		old = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
		tuple = ExecCopySlotHeapTuple(row);
		if (HeapTupleHasExternal(tuple))
			tuple = toast_flatten_tuple(tuple, row->tts_tupleDescriptor);
		MemoryContextSwitchTo(old);

		BufFileWrite(sink.recording, &tuple->t_len, sizeof(tuple->t_len));
		BufFileWrite(sink.recording, tuple->t_data, tuple->t_len);
		ResetPerTupleExprContext(estate);
		estate->es_processed++;
	}
}

/* For a started INSERT, which then writes nothing and fires no trigger. */
void
sink_record(QueryDesc *insert, BufFile *recording)
{
	sink.recording = recording;
	ExecSetExecProcNode(insert->planstate, record_rows);
}
