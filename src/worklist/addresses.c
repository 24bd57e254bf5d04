/*
 * addresses.c
 *	  Finding again the listed rows of a table that has no unique key.
 *
 * An address is good only in the file that it was taken from, and only while the
 * tuple there has the xmin that it had.  The row is then locked, which follows
 * any updates of other connections and keeps it from moving again.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "internals/compat.h"
#include "worklist/worklist.h"

struct Tracing
{
	const char *storage;
	MemoryContext context;
	Relation table; /* of the last row */
	BlockNumber pages;
	TupleTableSlot *slot;
};

static char *
file_text(Oid table)
{
	return psprintf(" %u:%u;", table,
					GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode,
									ObjectIdGetDatum(table)));
}

/* A text that names the files of a table and its children, in this database. */
char *
storage_of(Oid table)
{
	StringInfoData text;
	ListCell *lc;

	initStringInfo(&text);
	appendStringInfoString(&text, database_identity());
	foreach(lc, find_all_inheritors(table, AccessShareLock, NULL))
		appendStringInfoString(&text, file_text(lfirst_oid(lc)));
	return text.data;
}

/* Are those still the tables' files?  A rewrite or a restore gives them others. */
bool
storage_is_intact(const char *storage)
{
	const char *database = database_identity();

	if (strncmp(storage, database, strlen(database)) != 0)
		return false;
	for (const char *file = strchr(storage, ' '); file != NULL;
		 file = strchr(file + 1, ' '))
	{
		char *now = file_text(atooid(file + 1));

		if (strncmp(file, now, strlen(now)) != 0)
			return false;
	}
	return true;
}

Tracing *
tracing_begin(const char *storage)
{
	Tracing *tracing = palloc0(sizeof(Tracing));

	tracing->storage = storage;
	tracing->context = CurrentMemoryContext;
	return tracing;
}

void
tracing_end(Tracing *tracing)
{
	if (tracing->table == NULL)
		return;
	ExecDropSingleTupleTableSlot(tracing->slot);
	table_close(tracing->table, NoLock);
	tracing->table = NULL;
}

pg_noreturn static void
report_lost_row(const Tracing *tracing, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("cannot find a listed row of \"%s\" again",
				   RelationGetRelationName(tracing->table)),
			errdetail("%s", reason),
			errhint("With a primary key, rows are found wherever they are."));
}

static void
open_table(Tracing *tracing, Oid relid)
{
	MemoryContext old = MemoryContextSwitchTo(tracing->context);

	tracing_end(tracing);
	tracing->table = table_open(relid, RowExclusiveLock);
	tracing->pages = RelationGetNumberOfBlocks(tracing->table);
	tracing->slot = table_slot_create(tracing->table, NULL);
	MemoryContextSwitchTo(old);
	if (strstr(tracing->storage, file_text(relid)) == NULL)
		report_lost_row(tracing,
						"The table has been rewritten since the run began.");
}

static bool
has_xmin(Tracing *tracing, ItemPointer tid, TransactionId xmin)
{
	return ItemPointerGetBlockNumber(tid) < tracing->pages &&
		   table_tuple_fetch_row_version(tracing->table, tid, SnapshotAny,
										 tracing->slot) &&
		   HeapTupleHeaderGetRawXmin(
			   ExecFetchSlotHeapTuple(tracing->slot, false, NULL)->t_data) ==
			   xmin;
}

/* Lock a listed row, and give it its present address, or none if it is deleted. */
void
trace_address(Tracing *tracing, Datum *values, bool *nulls)
{
	ItemPointer tid;
	TM_FailureData failure;
	TM_Result result;

	if (nulls[LISTED_TID])
		return;
	if (tracing->table == NULL || RelationGetRelid(tracing->table) !=
									  DatumGetObjectId(values[LISTED_TABLE]))
		open_table(tracing, DatumGetObjectId(values[LISTED_TABLE]));

	tid = palloc(sizeof(ItemPointerData));
	*tid = *(ItemPointer) DatumGetPointer(values[LISTED_TID]);
	if (!has_xmin(tracing, tid, DatumGetTransactionId(values[LISTED_XMIN])))
		report_lost_row(
			tracing,
			"Another transaction has updated or deleted it, and the old version is gone.");

	result = table_tuple_lock(tracing->table, tid, GetActiveSnapshot(),
							  tracing->slot, GetCurrentCommandId(true),
							  LockTupleNoKeyExclusive, LockWaitBlock,
							  TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);
	if (result != TM_Deleted &&
		(result != TM_Ok ||
		 (failure.traversed && IsolationUsesXactSnapshot() &&
		  !table_tuple_satisfies_snapshot(tracing->table, tracing->slot,
										  GetActiveSnapshot()))))
		report_lost_row(tracing,
						"Another transaction has updated it meanwhile.");

	*tid = tracing->slot->tts_tid;
	values[LISTED_TID] = PointerGetDatum(tid);
	nulls[LISTED_TID] = result == TM_Deleted;
}
