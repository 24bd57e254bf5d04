/*
 * bulk.c
 *	  Writing the rows of an INSERT a page at a time.
 *
 * One WAL record and one buffer lock then serve a whole page.  Each writer
 * extends the table by many pages at once and fills those alone, so writers do
 * not queue for the extension lock or for each other's pages.  The pages are
 * only a hint to the heap, which stays correct if anyone else uses them.
 *
 * Rows for which this could differ from INSERT are left to the executor.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "catalog/pg_am.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "analysis/footprint.h"
#include "internals/compat.h"
#include "support/catalog.h"
#include "target/target.h"

#define MAX_EXTENT_PAGES 128
#define MAX_BATCHES 64
#define PAGE_ROOM (BLCKSZ - SizeOfPageHeaderData - sizeof(ItemIdData))

/* The rows for the next page of one table. */
typedef struct PageBatch
{
	ResultRelInfo *table;
	bool declines;			 /* all rows go the usual way */
	TupleConversionMap *map; /* to the columns of a partition, or NULL */
	TupleTableSlot *rows[MaxHeapTuplesPerPage + 1];
	int count;
	Size bytes;
	Size room;	  /* in a page, with the table's fillfactor */
	bool toasted; /* sizes will change, so the heap had better place the rows */

	BlockNumber next_page; /* of the extent */
	BlockNumber end_page;
	int pages_written;
} PageBatch;

struct BulkWriter
{
	ModifyTableState *insert;
	EState *estate;
	List *batches;
	PageBatch *last;
};

static bool
checks_could_see_rows(Relation rel)
{
	TupleConstr *constraints = RelationGetDescr(rel)->constr;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		if (could_see_own_writes(stringToNode(constraints->check[i].ccbin)))
			return true;
	}
	return false;
}

/* They would fire page by page, and so out of turn with other partitions'. */
static bool
has_users_row_trigger(const TriggerDesc *triggers)
{
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) &&
			TRIGGER_FOR_INSERT(trigger->tgtype) && !trigger->tgisinternal &&
			!is_partexec_function(trigger->tgfoid, "enforce_row_limit"))
			return true;
	}
	return false;
}

static bool
table_takes_batches(const ResultRelInfo *table)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;

	return table->ri_RelationDesc->rd_rel->relam == HEAP_TABLE_AM_OID &&
		   (triggers == NULL || !triggers->trig_insert_before_row) &&
		   !(table->ri_RootResultRelInfo != NULL &&
			 has_users_row_trigger(triggers)) &&
		   !checks_could_see_rows(table->ri_RelationDesc);
}

/* Returns NULL if all rows must go the usual way. */
BulkWriter *
bulk_begin(ModifyTableState *insert, Node *evaluated)
{
	BulkWriter *writer;

	if (((ModifyTable *) insert->ps.plan)->onConflictAction !=
			ONCONFLICT_NONE ||
		insert->mt_transition_capture != NULL ||
		could_see_own_writes(evaluated) ||
		(insert->mt_partition_tuple_routing == NULL &&
		 !table_takes_batches(insert->resultRelInfo)))
		return NULL;

	writer = palloc0(sizeof(BulkWriter));
	writer->insert = insert;
	writer->estate = insert->ps.state;
	return writer;
}

/* Extents grow with the pages written, so little is left over at the end. */
static void
extend(PageBatch *batch, Relation rel)
{
	int pages = Min(batch->pages_written / 8 + 1, MAX_EXTENT_PAGES);

	LockRelationForExtension(rel, ExclusiveLock);
	batch->next_page = RelationGetNumberOfBlocks(rel);
	batch->end_page = batch->next_page + pages;
	for (int i = 0; i < pages; i++)
		ReleaseBuffer(ReadBuffer(rel, P_NEW));
	UnlockRelationForExtension(rel, ExclusiveLock);
}

/* Free space that the table has already is used up first. */
static void
choose_page(PageBatch *batch, Relation rel)
{
	if (batch->next_page == batch->end_page)
	{
		BlockNumber page = GetPageWithFreeSpace(rel, BLCKSZ / 2);

		if (BlockNumberIsValid(page))
			return;
		extend(batch, rel);
	}
	RelationSetTargetBlock(rel, batch->next_page);
	batch->next_page++;
}

static void
flush(BulkWriter *writer, PageBatch *batch, bool fills_page)
{
	EState *estate = writer->estate;
	ResultRelInfo *table = batch->table;
	MemoryContext old = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	if (fills_page && !batch->toasted)
		choose_page(batch, table->ri_RelationDesc);
	if (batch->count > 0)
		table_multi_insert(table->ri_RelationDesc, batch->rows, batch->count,
						   estate->es_output_cid, 0, NULL);
	MemoryContextSwitchTo(old);

	for (int i = 0; i < batch->count &&
					(table->ri_NumIndices > 0 || table->ri_TrigDesc != NULL);
		 i++)
	{
		List *rechecks =
			table->ri_NumIndices > 0
				? ExecInsertIndexTuples(table, batch->rows[i], estate, false,
										false, NULL, NIL)
				: NIL;

		ExecARInsertTriggers(estate, table, batch->rows[i], rechecks, NULL);
		list_free(rechecks);
	}

	estate->es_processed += batch->count;
	batch->pages_written++;
	batch->count = 0;
	batch->bytes = 0;
	batch->toasted = false;
}

static PageBatch *
batch_for(BulkWriter *writer, ResultRelInfo *table)
{
	PageBatch *batch;
	ListCell *lc;

	if (writer->last != NULL && writer->last->table == table)
		return writer->last;
	foreach(lc, writer->batches)
	{
		if (((PageBatch *) lfirst(lc))->table == table)
			return writer->last = lfirst(lc);
	}
	if (list_length(writer->batches) == MAX_BATCHES)
		return NULL;

	if (table->ri_RelationDesc->rd_rel->relhasindex &&
		table->ri_IndexRelationDescs == NULL)
		ExecOpenIndices(table, false);
	batch = palloc0(sizeof(PageBatch));
	batch->table = table;
	batch->declines =
		table->ri_RootResultRelInfo != NULL && !table_takes_batches(table);
	if (table->ri_RootResultRelInfo != NULL)
		batch->map = ExecGetRootToChildMap(table, writer->estate);
	batch->room =
		PAGE_ROOM - RelationGetTargetPageFreeSpace(table->ri_RelationDesc,
												   HEAP_DEFAULT_FILLFACTOR);
	writer->batches = lappend(writer->batches, batch);
	return writer->last = batch;
}

/* What ExecInsert() checks and computes, in its order. */
static void
complete_row(BulkWriter *writer, ResultRelInfo *table, TupleTableSlot *row)
{
	Relation rel = table->ri_RelationDesc;
	TupleConstr *constraints = RelationGetDescr(rel)->constr;

	row->tts_tableOid = RelationGetRelid(rel);
	if (constraints != NULL && constraints->has_generated_stored)
		ExecComputeStoredGenerated(table, writer->estate, row, CMD_INSERT);
	if (table->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, table, row, writer->estate);
	if (constraints != NULL)
		ExecConstraints(table, row, writer->estate);
	if (rel->rd_rel->relispartition && table->ri_RootResultRelInfo == NULL)
		ExecPartitionCheck(table, row, writer->estate, true);
	if (table->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(WCO_VIEW_CHECK, table, row, writer->estate);
}

static void
add_row(BulkWriter *writer, PageBatch *batch, TupleTableSlot *input)
{
	ResultRelInfo *table = batch->table;
	int n = batch->count;
	TupleTableSlot *row;
	HeapTuple tuple;
	Size size;

	if (batch->rows[n] == NULL)
		batch->rows[n] = ExecAllocTableSlot(
			&writer->estate->es_tupleTable,
			RelationGetDescr(table->ri_RelationDesc), &TTSOpsHeapTuple);
	row = batch->rows[n];

	if (batch->map != NULL)
		input = execute_attr_map_slot(batch->map->attrMap, input,
									  table->ri_PartitionTupleSlot);
	ExecCopySlot(row, input);
	complete_row(writer, table, row);

	tuple = ExecFetchSlotHeapTuple(row, true, NULL);
	size = MAXALIGN(tuple->t_len) + sizeof(ItemIdData);
	if (n > 0 &&
		(batch->bytes + size > batch->room || n == MaxHeapTuplesPerPage))
	{
		flush(writer, batch, batch->bytes > batch->room / 2);
		batch->rows[n] = batch->rows[0];
		batch->rows[0] = row;
	}
	batch->count++;
	batch->bytes += size;
	batch->toasted |=
		tuple->t_len > TOAST_TUPLE_THRESHOLD || HeapTupleHasExternal(tuple);
}

static void
flush_all(BulkWriter *writer)
{
	ListCell *lc;

	foreach(lc, writer->batches)
	{
		if (((PageBatch *) lfirst(lc))->count > 0)
			flush(writer, lfirst(lc), false);
	}
}

/* Before a row goes the usual way. */
static bool
may_look_at_rows(const ResultRelInfo *table)
{
	TupleConstr *constraints = RelationGetDescr(table->ri_RelationDesc)->constr;

	return (table->ri_TrigDesc != NULL &&
			table->ri_TrigDesc->trig_insert_before_row) ||
		   (constraints != NULL && constraints->num_check > 0);
}

/* Take a row in the type of the INSERT's table, or return false. */
bool
bulk_write(BulkWriter *writer, TupleTableSlot *row)
{
	ModifyTableState *insert = writer->insert;
	ResultRelInfo *table = insert->resultRelInfo;
	PageBatch *batch;

	ResetPerTupleExprContext(writer->estate);
	if (insert->mt_partition_tuple_routing != NULL)
		table =
			ExecFindPartition(insert, table, insert->mt_partition_tuple_routing,
							  row, writer->estate);

	batch = batch_for(writer, table);
	if (batch != NULL && !batch->declines)
	{
		add_row(writer, batch, row);
		return true;
	}

	if (may_look_at_rows(table))
		flush_all(writer);
	return false;
}

void
bulk_end(BulkWriter *writer)
{
	ListCell *lc;

	flush_all(writer);
	foreach(lc, writer->batches)
	{
		PageBatch *batch = lfirst(lc);
		Relation rel = batch->table->ri_RelationDesc;

		for (BlockNumber page = batch->next_page; page < batch->end_page;
			 page++)
			RecordPageWithFreeSpace(rel, page, PAGE_ROOM);
		if (batch->next_page < batch->end_page)
			FreeSpaceMapVacuumRange(rel, batch->next_page, batch->end_page);
	}
}
