/*
 * fetch.c
 *	  Finding a package's rows in their table again, under a later snapshot.
 *
 * A TID alone would miss a row that has been updated meanwhile, and could point
 * at another after a vacuum or a rewrite.  Together with the table's file and
 * the row's xmin, it names one version of a row for good.  If that version is
 * no longer the visible one, the row has been deleted, or the primary key may
 * find its successor.  One row whose fate stays unknown makes the package scan
 * the table after all, so that is settled before the first is returned.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/relscan.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "internals/compat.h"
#include "routing/spool.h"

/* A table that is locked, and so cannot shrink. */
typedef struct Heap
{
	Relation rel;
	BlockNumber pages;
	Snapshot snapshot;
	const SpoolLayout *layout;
	List *attnums;

	/* Set if its primary key is the spooled one. */
	Relation index;
	IndexScanDesc lookup;
	ScanKeyData keys[INDEX_MAX_KEYS];
} Heap;

struct Fetcher
{
	Heap heap;
	bool prunes;
	BlockNumber pruned; /* the latest such page */

	/* One of these two is set. */
	SpoolReader *reader;
	TableScanDesc scan;
};

/* The numbers that the spooled columns have in a partition. */
static List *
spooled_columns(Relation rel, const SpoolLayout *layout)
{
	List *attnums = NIL;

	for (int i = 0; i < layout->ncolumns; i++)
		attnums = lappend_int(
			attnums,
			get_attnum(RelationGetRelid(rel),
					   get_attname(layout->relid, layout->attnums[i], false)));
	return attnums;
}

/*
 * Prepare to fetch rows from a table, by address and if possible by primary
 * key.
 */
static void
begin_heap(Heap *heap, Relation rel, const SpoolLayout *layout,
		   Snapshot snapshot)
{
	Relation index;

	*heap = (Heap){rel, RelationGetNumberOfBlocks(rel), snapshot, layout,
				   spooled_columns(rel, layout)};

	/* A partition can have another primary key than its parent, or none. */
	if (layout->nprimary == 0 ||
		!equal(list_truncate(list_copy(heap->attnums), layout->nprimary),
			   unique_key_columns(RelationGetRelid(rel))))
		return;

	index = heap->index =
		index_open(RelationGetPrimaryKeyIndex(rel), AccessShareLock);
	heap->lookup = index_beginscan(rel, index, snapshot, layout->nprimary, 0);
	for (int i = 0; i < layout->nprimary; i++)
	{
		Oid type = index->rd_opcintype[i];

		ScanKeyEntryInitialize(
			&heap->keys[i], 0, i + 1, BTEqualStrategyNumber, InvalidOid,
			index->rd_indcollation[i],
			get_opcode(get_opfamily_member(index->rd_opfamily[i], type, type,
										   BTEqualStrategyNumber)),
			(Datum) 0);
	}
}

/* End the lookups by primary key.  The table stays open. */
static void
end_heap(Heap *heap)
{
	if (heap->index == NULL)
		return;
	index_endscan(heap->lookup);
	index_close(heap->index, NoLock);
}

/* The address columns of a spooled record. */
static Datum *
address_in(const TupleTableSlot *record, const SpoolLayout *layout)
{
	Assert(layout->by_address);
	return record->tts_values + layout->ncolumns;
}

/* The table or partition in which a spooled record was found. */
static Oid
table_in(const TupleTableSlot *record, const SpoolLayout *layout)
{
	return DatumGetObjectId(address_in(record, layout)[ADDRESS_TABLE]);
}

/* Fetch the very row version that was spooled, if the snapshot sees it. */
static bool
fetch_version(const Heap *heap, TupleTableSlot *record, Snapshot snapshot,
			  TupleTableSlot *row)
{
	const Datum *address = address_in(record, heap->layout);
	ItemPointer tid = (ItemPointer) DatumGetPointer(address[ADDRESS_TID]);
	bool isnull;

	return DatumGetObjectId(address[ADDRESS_FILE]) ==
			   heap->rel->rd_rel->relfilenode &&
		   ItemPointerGetBlockNumber(tid) < heap->pages &&
		   table_tuple_fetch_row_version(heap->rel, tid, snapshot, row) &&
		   DatumGetTransactionId(address[ADDRESS_XMIN]) ==
			   DatumGetTransactionId(slot_getsysattr(
				   row, MinTransactionIdAttributeNumber, &isnull));
}

/*
 * Does a row still have the spooled values in the columns that the keys read?
 * If not, the primary key has passed to a row of another package.
 */
static bool
has_spooled_keys(const Heap *heap, TupleTableSlot *record, TupleTableSlot *row)
{
	for (int i = heap->layout->nprimary; i < heap->layout->ncolumns; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(record->tts_tupleDescriptor, i);
		bool isnull;
		Datum value =
			slot_getattr(row, list_nth_int(heap->attnums, i), &isnull);

		if (isnull != record->tts_isnull[i] ||
			(!isnull && !datum_image_eq(value, record->tts_values[i],
										column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

/*
 * Fetch a record's row: the spooled version, or its successor by primary key.
 */
static bool
fetch_row(Heap *heap, TupleTableSlot *record, TupleTableSlot *row)
{
	if (fetch_version(heap, record, heap->snapshot, row))
		return true;
	if (heap->index == NULL)
		return false;

	for (int i = 0; i < heap->layout->nprimary; i++)
		heap->keys[i].sk_argument = record->tts_values[i];
	index_rescan(heap->lookup, heap->keys, heap->layout->nprimary, NULL, 0);
	return index_getnext_slot(heap->lookup, ForwardScanDirection, row) &&
		   has_spooled_keys(heap, record, row);
}

/*
 * Was a record's row deleted, and not updated?  The spooled version must no
 * longer be visible, so that it will not change again.
 */
static bool
was_deleted(const Heap *heap, TupleTableSlot *record, TupleTableSlot *row)
{
	return fetch_version(heap, record, SnapshotAny, row) &&
		   ItemPointerEquals(
			   &row->tts_tid,
			   &ExecFetchSlotHeapTuple(row, false, NULL)->t_data->t_ctid);
}

/*
 * Open a table that addresses point into.  Returns NULL if it is gone, or no
 * longer holds rows of the spool's relation.
 */
static Relation
open_spooled_table(Oid relid, const SpoolLayout *layout)
{
	Relation rel = try_table_open(relid, AccessShareLock);

	if (rel == NULL ||
		(rel->rd_rel->relam == HEAP_TABLE_AM_OID &&
		 rel->rd_rel->relkind == RELKIND_RELATION &&
		 (relid == layout->relid ||
		  (rel->rd_rel->relispartition &&
		   list_member_oid(get_partition_ancestors(relid), layout->relid)))))
		return rel;
	table_close(rel, AccessShareLock);
	return NULL;
}

/* Check a run of records of one table.  Leaves *record at the first after it. */
static bool
table_is_fresh(const SpoolLayout *layout, SpoolReader *reader,
			   TupleTableSlot **record, Snapshot snapshot)
{
	Oid relid = table_in(*record, layout);
	Relation rel = open_spooled_table(relid, layout);
	TupleTableSlot *row;
	Heap heap;
	bool fresh;

	if (rel == NULL)
		return false;

	begin_heap(&heap, rel, layout, snapshot);
	row = table_slot_create(rel, NULL);
	do
		fresh =
			fetch_row(&heap, *record, row) || was_deleted(&heap, *record, row);
	while (fresh && (*record = spool_next(reader)) != NULL &&
		   table_in(*record, layout) == relid);
	ExecDropSingleTupleTableSlot(row);
	end_heap(&heap);
	table_close(rel, NoLock);
	return fresh;
}

/*
 * Find out whether every row of a bucket can be fetched or was deleted.  All
 * partitions are checked at once, as a row may have moved from one to another.
 */
static Freshness
check_addresses(const Spool *spool, Snapshot snapshot)
{
	SpoolReader *reader = spool_begin_read(spool);
	TupleTableSlot *record = spool_next(reader);
	bool fresh = true;

	while (fresh && record != NULL)
		fresh = table_is_fresh(spool->layout, reader, &record, snapshot);
	spool_end_read(reader);
	return fresh ? FRESH : STALE;
}

/*
 * Clear away what earlier packages have left in the record's page, as the
 * server's scans do.  An update can then stay in the page, and out of indexes.
 */
static void
prune_page(Fetcher *fetcher, const TupleTableSlot *record)
{
	const Heap *heap = &fetcher->heap;
	BlockNumber page = ItemPointerGetBlockNumber((ItemPointer) DatumGetPointer(
		address_in(record, heap->layout)[ADDRESS_TID]));
	Buffer buffer;

	if (page == fetcher->pruned || page >= heap->pages)
		return;
	fetcher->pruned = page;
	buffer = ReadBuffer(heap->rel, page);
	heap_page_prune_opt(heap->rel, buffer);
	ReleaseBuffer(buffer);
}

/*
 * Begin to fetch a bucket's rows from the spool's relation or one of its
 * partitions.  If the addresses are stale, the table is scanned instead.
 */
Fetcher *
fetcher_begin(Spool *spool, Relation table, const EState *estate)
{
	Fetcher *fetcher = palloc0(sizeof(Fetcher));
	Snapshot snapshot = estate->es_snapshot;

	Assert(spool->layout->by_address);
	fetcher->prunes = estate->es_plannedstmt->commandType != CMD_DELETE;
	fetcher->pruned = InvalidBlockNumber;

	if (spool->freshness == FRESHNESS_UNKNOWN)
		spool->freshness = check_addresses(spool, snapshot);

	if (spool->freshness == STALE)
		fetcher->scan = table_beginscan(table, snapshot, 0, NULL);
	else
	{
		begin_heap(&fetcher->heap, table, spool->layout, snapshot);
		fetcher->reader = spool_begin_read(spool);
	}
	return fetcher;
}

/*
 * Fetch the next row into a slot of the table's kind, or return false at the
 * end.  Rows of other packages may be among them.
 */
bool
fetcher_next(Fetcher *fetcher, TupleTableSlot *row)
{
	Heap *heap = &fetcher->heap;
	TupleTableSlot *record;

	if (fetcher->scan != NULL)
		return table_scan_getnextslot(fetcher->scan, ForwardScanDirection, row);

	while ((record = spool_next(fetcher->reader)) != NULL)
	{
		if (table_in(record, heap->layout) != RelationGetRelid(heap->rel))
			continue;
		if (fetcher->prunes)
			prune_page(fetcher, record);
		if (fetch_row(heap, record, row))
			return true;
	}
	return false;
}

/* Go back to the first row. */
void
fetcher_rewind(Fetcher *fetcher)
{
	if (fetcher->scan != NULL)
		table_rescan(fetcher->scan, NULL);
	else
		spool_rewind(fetcher->reader);
}

/* Release a fetcher's scans and files. */
void
fetcher_end(Fetcher *fetcher)
{
	if (fetcher->scan != NULL)
		table_endscan(fetcher->scan);
	else
		spool_end_read(fetcher->reader);
	end_heap(&fetcher->heap);
}
