/*
 * delta.c
 *	  Deltas: the rows of a source that have been added since a position.
 *
 * A position may only move to where no row can appear below it any more.  Rows
 * commit out of order, so that takes a wait for the writers that are open.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "rewrite/rewriteHandler.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "partitioning/delta.h"
#include "support/sql.h"

/*
 * A transaction has its now() a moment before others can see that it has begun.
 */
#define START_VISIBLE_USECS 10000

/* Where a column gets its values. */
typedef struct Origin
{
	Oid table;	  /* beneath any view */
	Oid sequence; /* invalid for now() */
	int32 typmod;
} Origin;

/* Refuse a sequence that can give out a value below an earlier one. */
static void
require_ascending(Oid sequence, const char *column)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	Form_pg_sequence settings = (Form_pg_sequence) GETSTRUCT(tuple);

	if (settings->seqcache > 1 || settings->seqcycle ||
		settings->seqincrement < 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot load a delta by \"%s\", as its sequence %s", column,
				   settings->seqcache > 1 ? "is cached"
										  : "does not always count up"),
			errdetail(
				"A row could get a value below those already loaded, and would be missed."),
			errhint(
				"The sequence needs CACHE 1, NO CYCLE and a positive increment."));
	ReleaseSysCache(tuple);
}

/*
 * Is a default the current time, and so no earlier than its transaction's
 * start?
 */
static bool
is_transaction_start(Node *expr)
{
	if (IsA(expr, SQLValueFunction))
		return ((SQLValueFunction *) expr)->op == SVFOP_CURRENT_TIMESTAMP ||
			   ((SQLValueFunction *) expr)->op == SVFOP_LOCALTIMESTAMP;
	return is_funcclause(expr) &&
		   (((FuncExpr *) expr)->funcid == F_NOW ||
			((FuncExpr *) expr)->funcid == F_TRANSACTION_TIMESTAMP ||
			((FuncExpr *) expr)->funcid == F_STATEMENT_TIMESTAMP ||
			((FuncExpr *) expr)->funcid == F_CLOCK_TIMESTAMP);
}

/* Find where a delta's column gets its values, or refuse the column. */
static Origin
origin_of(Oid source, const Key *key)
{
	Origin origin = {source};
	List *attnums = list_make1_int(key->attnum);
	Oid type = key->type->type_id;
	Oid base;
	Relation rel;
	Form_pg_attribute column;
	Node *expr;

	while (OidIsValid(base = view_base_relation(origin.table, &attnums)))
		origin.table = base;

	rel = relation_open(origin.table, AccessShareLock);
	column = TupleDescAttr(RelationGetDescr(rel), linitial_int(attnums) - 1);
	origin.typmod = column->atttypmod;
	(void) getBaseTypeAndTypmod(column->atttypid, &origin.typmod);
	expr = strip_implicit_coercions(
		build_column_default(rel, linitial_int(attnums)));
	relation_close(rel, NoLock);

	if (expr != NULL && IsA(expr, NextValueExpr))
		origin.sequence = ((NextValueExpr *) expr)->seqid;
	else if (is_funcclause(expr) && ((FuncExpr *) expr)->funcid == F_NEXTVAL &&
			 IsA(linitial(((FuncExpr *) expr)->args), Const))
		origin.sequence = DatumGetObjectId(
			linitial_node(Const, ((FuncExpr *) expr)->args)->constvalue);

	if (source_pages(origin.table) < 0 ||
		(OidIsValid(origin.sequence)
			 ? type != INT2OID && type != INT4OID && type != INT8OID
			 : expr == NULL || !is_transaction_start(expr) ||
				   (type != TIMESTAMPTZOID && type != TIMESTAMPOID)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot load a delta by \"%s\"", key->name),
			errdetail(
				"It must be an identity, serial or DEFAULT now() column of a local table."));
	if (OidIsValid(origin.sequence))
		require_ascending(origin.sequence, key->name);
	return origin;
}

/* The column of a delta as a list of one key.  An unfit column is an error. */
List *
delta_key(Oid source, const char *column)
{
	List *key = keys_open(source, columns_named(source, column));

	if (list_length(key) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("delta must be one column"));
	(void) origin_of(source, linitial(key));
	return key;
}

/* Is the transaction one of those in the array? */
static bool
is_among(VirtualTransactionId transaction, const VirtualTransactionId *list,
		 int count)
{
	for (int i = 0; i < count; i++)
	{
		if (VirtualTransactionIdEquals(transaction, list[i]))
			return true;
	}
	return false;
}

/*
 * Wait for the open transactions that may be adding rows.  Whoever has taken a
 * number holds a lock on the sequence until the commit.  A vacuum holds a lock
 * that conflicts in the same way, but adds no rows.
 */
static void
wait_for_writers(const Origin *origin)
{
	List *relids = find_all_inheritors(origin->table, AccessShareLock, NULL);
	ListCell *lc;

	if (OidIsValid(origin->sequence))
		relids = lappend_oid(relids, origin->sequence);

	foreach(lc, relids)
	{
		LOCKTAG tag;
		int nlockers;
		int nothers;
		VirtualTransactionId *lockers;
		VirtualTransactionId *others;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(lc));
		lockers = GetLockConflicts(&tag, ShareLock, &nlockers);
		others = GetCurrentVirtualXIDs(InvalidTransactionId, false, false,
									   PROC_IS_AUTOVACUUM | PROC_IN_VACUUM,
									   &nothers);
		for (int i = 0; i < nlockers; i++)
		{
			if (is_among(lockers[i], others, nothers))
				(void) VirtualXactLock(lockers[i], true);
		}
		pfree(lockers);
		pfree(others);
	}
}

/* A RowHandler that stores the first column, which is passed by value. */
static bool
take_integer(TupleTableSlot *row, void *arg)
{
	*(NullableDatum *) arg =
		(NullableDatum){row->tts_values[0], row->tts_isnull[0]};
	return true;
}

/*
 * The last value that a sequence has given out.  It is read as the superuser,
 * since the right to read the column is all that a delta asks of its user.
 */
static NullableDatum
sequence_last_value(Oid sequence)
{
	LOCAL_FCINFO(call, 1);
	NullableDatum last;
	Oid user;
	int context;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(sequence), false};

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   context | SECURITY_LOCAL_USERID_CHANGE);
	last.value = pg_sequence_last_value(call);
	last.isnull = call->isnull;
	SetUserIdAndSecContext(user, context);
	return last;
}

/*
 * Record the sequence's last value in the position, and fail if it has given
 * out values below the position since the last run.
 */
static void
follow_sequence(const Origin *origin, const Key *key, DeltaPosition *position)
{
	NullableDatum last = sequence_last_value(origin->sequence);
	char *text =
		last.isnull ? NULL : psprintf(INT64_FORMAT, DatumGetInt64(last.value));

	if (text != NULL && position->next != NULL &&
		DatumGetInt64(last.value) < pg_strtoint64(position->next) &&
		(position->sequence == NULL || strcmp(text, position->sequence) != 0) &&
		DatumGetInt64(last.value) != pg_strtoint64(position->next) - 1)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"the sequence of \"%s\" has given out values below those already loaded",
				key->name),
			errdetail("Rows with such values cannot be told from old ones."),
			errhint(
				"Set the sequence past the column's values, and load all rows under a new name."));
	position->sequence = text;
}

/*
 * The next position of a delta by a sequence, or NULL if the source is empty.
 */
static char *
next_number(Oid source, Key *key, const Origin *origin, DeltaPosition *position)
{
	NullableDatum max;

	follow_sequence(origin, key, position);
	PushActiveSnapshot(GetLatestSnapshot());
	sql_run(
		sql_analyze(psprintf(
			"SELECT pg_catalog.max(%s)::pg_catalog.int8 OPERATOR(pg_catalog.+) 1 FROM %s",
			quote_identifier(key->name), relation_sql_name(source))),
		take_integer, &max);
	PopActiveSnapshot();

	wait_for_writers(origin);
	return max.isnull ? NULL : psprintf(INT64_FORMAT, DatumGetInt64(max.value));
}

/*
 * The start of the oldest other transaction in this database, or "limit" if
 * that is earlier.  One that has not written yet may still add rows with its
 * old now().
 */
static TimestampTz
oldest_transaction_start(TimestampTz limit)
{
	TimestampTz oldest = limit;
	int pid = 0;

	pg_usleep(START_VISIBLE_USECS);
	pgstat_clear_snapshot();
	for (int i = 1; i <= pgstat_fetch_stat_numbackends(); i++)
	{
		PgBackendStatus *backend = backend_status(i);

		if (backend->st_databaseid != MyDatabaseId ||
			backend->st_procpid == MyProcPid ||
			backend->st_backendType == B_AUTOVAC_WORKER)
			continue;
		if (backend->st_state == STATE_DISABLED)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"a delta by time needs \"track_activities\" in all connections"));
		if (backend->st_xact_start_timestamp != 0 &&
			backend->st_xact_start_timestamp < oldest)
		{
			oldest = backend->st_xact_start_timestamp;
			pid = backend->st_procpid;
		}
	}

	if (pid != 0 && TimestampDifferenceExceeds(oldest, limit, 1000))
		ereport(
			NOTICE, errmsg("the newest rows are left for the next run"),
			errdetail(
				"The transaction of process %d is older than they are, and could still add rows.",
				pid));
	return oldest;
}

/* The next position of a delta by time. */
static char *
next_time(Key *key, const Origin *origin)
{
	Datum next;

	wait_for_writers(origin);
	next = TimestampTzGetDatum(
		oldest_transaction_start(GetCurrentTransactionStartTimestamp()));
	if (key->type->type_id == TIMESTAMPOID)
		next = DirectFunctionCall1(timestamptz_timestamp, next);

	/* The column rounds the time of a later row in the same way. */
	return key_to_text(key, DirectFunctionCall2(timestamp_scale, next,
												Int32GetDatum(origin->typmod)));
}

/*
 * Move the position as far as is safe, and return the filter for the rows that
 * it has passed.  They are all visible to a snapshot that is taken afterwards.
 */
Filter *
delta_advance(Oid source, List *keys, DeltaPosition *position)
{
	Key *key = linitial(keys);
	Origin origin = origin_of(source, key);
	int nestlevel = portable_settings_push();
	char *next = OidIsValid(origin.sequence)
					 ? next_number(source, key, &origin, position)
					 : next_time(key, &origin);
	NullableDatum *low = position->next
							 ? tuple_of_one(key_from_text(key, position->next))
							 : NULL;
	NullableDatum *high = next ? tuple_of_one(key_from_text(key, next)) : NULL;
	Filter *filter = palloc0(sizeof(Filter));

	filter->keys = keys;
	filter->source_only = true;
	filter->term = palloc0(sizeof(Term));
	if (high != NULL && (low == NULL || tuple_compare(keys, low, high) < 0))
	{
		filter->term->spans = list_make1(span_make(SPAN_RANGE, low, high));
		position->next = next;

		/* Rows from before the column was added belong to the first load. */
		if (low == NULL && !key->not_null)
			filter->term->spans =
				lappend(filter->term->spans, span_make(SPAN_NULLS, NULL, NULL));
	}
	settings_pop(nestlevel);
	return filter;
}
