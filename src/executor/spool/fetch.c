/*
 * fetch.c
 *	  Finding a package's rows in their table again, under a later snapshot.
 *
 * A TID alone would miss a row that has been updated meanwhile, and could point
 * at another after a vacuum or a rewrite.  Together with the table's file and
 * the row's xmin, it names one version of a row for good.  If that version is
 * no longer the visible one, the primary key finds its successor.  Without a
 * primary key nothing does, so one such row makes the package scan the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "executor/spool/spool.h"

/* A table that is locked, and so cannot shrink. */
typedef struct Heap
{
	Relation rel;
	BlockNumber pages;
} Heap;

struct Fetcher
{
	Heap heap;
	Snapshot snapshot;
	int nkeys;

	/* One of these two is set. */
	SpoolReader *reader;
	TableScanDesc scan;

	Relation index;
	IndexScanDesc lookup;
	ScanKeyData keys[INDEX_MAX_KEYS];
};

static bool
fetch_version(const Heap *heap, const Datum *address, Snapshot snapshot,
			  TupleTableSlot *row)
{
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

/* Check a run of records of one table.  Leaves *record at the first after it. */
static bool
table_is_fresh(SpoolReader *reader, TupleTableSlot **record, Snapshot snapshot)
{
	Oid relid = DatumGetObjectId((*record)->tts_values[ADDRESS_TABLE]);
	Heap heap = {try_table_open(relid, AccessShareLock)};
	TupleTableSlot *row;
	bool fresh;

	if (heap.rel == NULL)
		return false;

	heap.pages = RelationGetNumberOfBlocks(heap.rel);
	row = table_slot_create(heap.rel, NULL);
	do
		fresh = fetch_version(&heap, (*record)->tts_values, snapshot, row);
	while (fresh && (*record = spool_next(reader)) != NULL &&
		   DatumGetObjectId((*record)->tts_values[ADDRESS_TABLE]) == relid);
	ExecDropSingleTupleTableSlot(row);
	table_close(heap.rel, NoLock);
	return fresh;
}

/* For all partitions at once, as a row may have moved from one to another. */
static Freshness
check_addresses(const Spool *spool, Snapshot snapshot)
{
	SpoolReader *reader = spool_begin_read(spool);
	TupleTableSlot *record = spool_next(reader);
	bool fresh = true;

	while (fresh && record != NULL)
		fresh = table_is_fresh(reader, &record, snapshot);
	spool_end_read(reader);
	return fresh ? FRESH : STALE;
}

static void
begin_lookups(Fetcher *fetcher)
{
	Relation table = fetcher->heap.rel;
	Relation index =
		index_open(RelationGetPrimaryKeyIndex(table), AccessShareLock);

	fetcher->index = index;
	fetcher->lookup =
		index_beginscan(table, index, fetcher->snapshot, fetcher->nkeys, 0);
	for (int i = 0; i < fetcher->nkeys; i++)
	{
		Oid type = index->rd_opcintype[i];

		ScanKeyEntryInitialize(
			&fetcher->keys[i], 0, i + 1, BTEqualStrategyNumber, InvalidOid,
			index->rd_indcollation[i],
			get_opcode(get_opfamily_member(index->rd_opfamily[i], type, type,
										   BTEqualStrategyNumber)),
			(Datum) 0);
	}
}

/* The table is the spool's relation, or one of its partitions. */
Fetcher *
fetcher_begin(Spool *spool, Relation table, Snapshot snapshot)
{
	Fetcher *fetcher = palloc0(sizeof(Fetcher));

	fetcher->heap = (Heap){table, RelationGetNumberOfBlocks(table)};
	fetcher->snapshot = snapshot;
	fetcher->nkeys = spool->layout->ncolumns;

	if (fetcher->nkeys > 0)
		begin_lookups(fetcher);
	else if (spool->freshness == FRESHNESS_UNKNOWN)
		spool->freshness = check_addresses(spool, snapshot);

	if (spool->freshness == STALE)
		fetcher->scan = table_beginscan(table, snapshot, 0, NULL);
	else
		fetcher->reader = spool_begin_read(spool);
	return fetcher;
}

static bool
fetch_by_key(Fetcher *fetcher, const Datum *key, TupleTableSlot *row)
{
	for (int i = 0; i < fetcher->nkeys; i++)
		fetcher->keys[i].sk_argument = key[i];
	index_rescan(fetcher->lookup, fetcher->keys, fetcher->nkeys, NULL, 0);
	return index_getnext_slot(fetcher->lookup, ForwardScanDirection, row);
}

/* May return rows of other packages too.  The slot is one for the table. */
bool
fetcher_next(Fetcher *fetcher, TupleTableSlot *row)
{
	TupleTableSlot *record;

	if (fetcher->scan != NULL)
		return table_scan_getnextslot(fetcher->scan, ForwardScanDirection, row);

	while ((record = spool_next(fetcher->reader)) != NULL)
	{
		Datum *address = record->tts_values + fetcher->nkeys;

		if (DatumGetObjectId(address[ADDRESS_TABLE]) ==
				RelationGetRelid(fetcher->heap.rel) &&
			(fetch_version(&fetcher->heap, address, fetcher->snapshot, row) ||
			 (fetcher->nkeys > 0 &&
			  fetch_by_key(fetcher, record->tts_values, row))))
			return true;
	}
	return false;
}

void
fetcher_rewind(Fetcher *fetcher)
{
	if (fetcher->scan != NULL)
		table_rescan(fetcher->scan, NULL);
	else
		spool_rewind(fetcher->reader);
}

void
fetcher_end(Fetcher *fetcher)
{
	if (fetcher->scan != NULL)
		table_endscan(fetcher->scan);
	else
		spool_end_read(fetcher->reader);
	if (fetcher->index != NULL)
	{
		index_endscan(fetcher->lookup);
		index_close(fetcher->index, NoLock);
	}
}
