/*
 * capacity.c
 *	  The limit on the rows of a stored partition.
 *
 * An AFTER INSERT trigger sees every way in which a row enters a partition, and
 * loads the library where nothing else has.  Its WHEN condition raises the
 * partition's counter, and is false while that bound is within the limit, so no
 * event is queued.  Otherwise the trigger fires once, at the statement's end,
 * and counts the partition.
 *
 * A row is noted only after it is in the heap.  So of any rows that together
 * pass the limit, the one noted last finds all the others, in the bound or in
 * the count.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relation.h"
#include "access/subtrans.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "internals/compat.h"
#include "partitioning/limit.h"
#include "support/sql.h"
#include "table/capacity.h"
#include "table/counter.h"

/* Sub-identifiers of the object locks that are taken here. */
#define LOCK_COUNTING 1
#define LOCK_WAITING 2

typedef struct Census
{
	int64 rows;			  /* committed, with this transaction's changes */
	int64 pending;		  /* added by other transactions that may commit */
	int64 removed;		  /* by this one, which may yet roll back */
	TransactionId writer; /* of one of the pending rows */
} Census;

/* What the WHEN condition keeps for one partition during one statement. */
typedef struct Intake
{
	Oid partition;
	Counter counter;
	int64 limit;
	bool queued;
} Intake;

static void
classify(Census *census, HeapTuple tuple, Snapshot snapshot, Buffer buffer)
{
	HeapTupleHeader header = tuple->t_data;
	TransactionId xmin = HeapTupleHeaderGetXmin(header);

	if (HeapTupleSatisfiesVisibility(tuple, snapshot, buffer))
		census->rows++;
	else if (TransactionIdIsNormal(xmin) &&
			 !TransactionIdIsCurrentTransactionId(xmin) &&
			 XidInMVCCSnapshot(xmin, snapshot))
	{
		/* The new version of an updated row is not another row. */
		if (!(header->t_infomask & HEAP_UPDATED) &&
			!TransactionIdDidAbort(xmin))
		{
			census->pending++;
			census->writer = xmin;
		}
	}
	else if (!(header->t_infomask & HEAP_XMAX_INVALID) &&
			 !HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask) &&
			 TransactionIdIsCurrentTransactionId(
				 HeapTupleHeaderGetUpdateXid(header)))
		census->removed++;
}

/* Count a partition as it is now, and tighten its counter. */
static Census
take_census(Relation rel, const Counter *counter)
{
	CounterMark mark = counter_mark(counter);
	Census census = {0};
	Snapshot snapshot;
	TableScanDesc scan;
	HeapTuple tuple;

	/* The current command's own changes count too. */
	PushCopiedSnapshot(GetLatestSnapshot());
	snapshot = GetActiveSnapshot();
	snapshot->curcid = InvalidCommandId;

	scan = table_beginscan(rel, SnapshotAny, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Buffer buffer = ((HeapScanDesc) scan)->rs_cbuf;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		classify(&census, tuple, snapshot, buffer);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	table_endscan(scan);
	PopActiveSnapshot();

	counter_correct(counter, mark,
					census.rows + census.pending + census.removed);
	return census;
}

/* Returns the trigger that keeps the counter, if the relation has it. */
static const Trigger *
open_counter(Counter *counter, Relation rel)
{
	const Trigger *trigger = NULL;

	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		if (strcmp(rel->trigdesc->triggers[i].tgname, LIMIT_TRIGGER) == 0 &&
			rel->trigdesc->triggers[i].tgnargs == 1)
			trigger = &rel->trigdesc->triggers[i];
	}
	counter_open(counter, trigger ? trigger->tgoid : InvalidOid,
				 rel->rd_rel->relfilenode);

	/* It has been disabled, and may have missed rows. */
	if (trigger != NULL && trigger->tgenabled != TRIGGER_FIRES_ALWAYS)
		counter_forget(counter);
	return trigger;
}

static int64
trigger_limit(const Trigger *trigger)
{
	return row_limit(pg_strtoint64(trigger->tgargs[0]));
}

static int64
room_for_rows(Relation rel)
{
	return (int64) RelationGetNumberOfBlocks(rel) * MaxHeapTuplesPerPage;
}

/* Is the partition known to have at most so many rows, without a count? */
static bool
surely_within(Relation rel, const Counter *counter, int64 limit)
{
	CounterMark mark;

	if (counter_add(counter, 0) <= limit)
		return true;
	mark = counter_mark(counter);
	counter_correct(counter, mark, room_for_rows(rel));
	return counter_add(counter, 0) <= limit;
}

pg_noreturn static void
too_many_rows(const char *partition, int64 limit)
{
	ereport(
		ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		errmsg("partition \"%s\" would have more than %lld rows", partition,
			   (long long) limit),
		errhint(
			"Split the partition, use a finer partitioning, or raise max_rows."));
}

static bool
is_waiting(TransactionId xid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, TriggerRelationId,
					   SubTransGetTopmostTransaction(xid), LOCK_WAITING);
	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

/*
 * Fail unless the partition's rows fit.  If that depends on a transaction that
 * is still open, wait for it, as a unique index does.  Of two that would wait
 * for each other, the second fails.
 */
static void
enforce(Relation rel, const Counter *counter, int64 limit)
{
	Oid relid = RelationGetRelid(rel);
	TransactionId self = GetTopTransactionId();

	while (!surely_within(rel, counter, limit))
	{
		Census census;
		bool fits;

		LockDatabaseObject(TriggerRelationId, relid, LOCK_COUNTING,
						   ExclusiveLock);
		census = take_census(rel, counter);
		fits = census.rows + census.pending <= limit;
		if (!fits && (census.rows > limit || is_waiting(census.writer)))
			too_many_rows(RelationGetRelationName(rel), limit);
		if (!fits)
			LockDatabaseObject(TriggerRelationId, self, LOCK_WAITING,
							   ExclusiveLock);
		UnlockDatabaseObject(TriggerRelationId, relid, LOCK_COUNTING,
							 ExclusiveLock);
		if (fits)
			return;

		XactLockTableWait(census.writer, rel, NULL, XLTW_None);
		UnlockDatabaseObject(TriggerRelationId, self, LOCK_WAITING,
							 ExclusiveLock);
	}
}

pg_noreturn static void
not_from_trigger(const char *function)
{
	ereport(
		ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
		errmsg("%s() is only for the trigger of a managed table", function));
}

/*
 * The server reads and prepares a WHEN condition anew for each statement, so
 * the limit is not in it.
 */
static Intake *
begin_intake(FunctionCallInfo fcinfo)
{
	Intake *intake =
		MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Intake));
	const Trigger *trigger;
	LOCKTAG tag;
	Relation rel;

	intake->partition = PG_GETARG_OID(0);

	/* Only a writer learns anything about a partition. */
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, intake->partition);
	if (!LockHeldByMe(&tag, RowExclusiveLock))
		not_from_trigger("may_be_full");

	rel = RelationIdGetRelation(intake->partition);
	trigger = rel ? open_counter(&intake->counter, rel) : NULL;
	if (trigger == NULL)
		not_from_trigger("may_be_full");
	intake->limit = trigger_limit(trigger);
	RelationClose(rel);
	return fcinfo->flinfo->fn_extra = intake;
}

PG_FUNCTION_INFO_V1(partexec_may_be_full);
Datum
partexec_may_be_full(PG_FUNCTION_ARGS)
{
	Intake *intake = fcinfo->flinfo->fn_extra;

	if (intake == NULL || intake->partition != PG_GETARG_OID(0))
		intake = begin_intake(fcinfo);
	if (counter_add(&intake->counter, 1) <= intake->limit || intake->queued)
		PG_RETURN_BOOL(false);
	intake->queued = true;
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(partexec_enforce_row_limit);
Datum
partexec_enforce_row_limit(PG_FUNCTION_ARGS)
{
	TriggerData *call = (TriggerData *) fcinfo->context;
	const Trigger *trigger;
	Counter counter;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(call->tg_event))
		not_from_trigger("enforce_row_limit");

	if (call->tg_relation->rd_rel->relkind == RELKIND_RELATION &&
		(trigger = open_counter(&counter, call->tg_relation)) != NULL)
		enforce(call->tg_relation, &counter, trigger_limit(trigger));
	return PointerGetDatum(NULL);
}

/* The rows of a partition if it has at least so many, and otherwise -1. */
int64
capacity_rows_from(Oid partition, int64 threshold)
{
	Relation rel = relation_open(partition, AccessShareLock);
	Counter counter;
	int64 rows = -1;

	if (rel->rd_rel->relkind == RELKIND_RELATION &&
		room_for_rows(rel) >= threshold &&
		!(open_counter(&counter, rel) &&
		  surely_within(rel, &counter, threshold - 1)))
		rows = take_census(rel, &counter).rows;
	relation_close(rel, AccessShareLock);
	return rows >= threshold ? rows : -1;
}

/* Fail if a partition at or below the relation is past the limit. */
void
capacity_check(const Managed *table, Oid relid)
{
	int64 limit = managed_hard_limit(table);
	ListCell *lc;

	foreach(lc, leaf_partitions(relid))
	{
		if (capacity_rows_from(lfirst_oid(lc), limit + 1) >= 0)
			too_many_rows(get_rel_name(lfirst_oid(lc)), limit);
	}
}

/* A trigger that is disabled just now is left to whoever has done that. */
bool
capacity_needs_repair(Oid relid)
{
	return query_texts(psprintf(
			   "SELECT '' FROM pg_partition_tree('%u') LEFT JOIN pg_trigger"
			   " ON tgrelid = relid AND tgname = '" LIMIT_TRIGGER "'"
			   " HAVING bool_or(tgenabled IS DISTINCT FROM 'A') AND bool_and(tgenabled IS DISTINCT FROM 'D')",
			   relid)) != NIL;
}

void
capacity_remove(Oid relid)
{
	sql_command("DROP TRIGGER IF EXISTS " LIMIT_TRIGGER " ON %s",
				relation_sql_name(relid));
}

/* Partitions inherit the trigger.  It fires for replicated rows too. */
void
capacity_install(const Managed *table)
{
	char *name = relation_sql_name(table->relid);
	long long limit = table->splits ? 0 : table->max_rows;

	capacity_remove(table->relid);
	sql_command("CREATE TRIGGER " LIMIT_TRIGGER " AFTER INSERT ON %s"
				" FOR EACH ROW"
				" WHEN (partexec.may_be_full(NEW.tableoid))"
				" EXECUTE FUNCTION partexec.enforce_row_limit('%lld');"
				"ALTER TABLE %s ENABLE ALWAYS TRIGGER " LIMIT_TRIGGER,
				name, limit, name);
}
