/*
 * work.c
 *	  The frame of every command on a managed table.
 *
 * Whoever calls, the work is done as the table's owner, since indexes and
 * constraints can run the owner's code.  It is all or nothing, and starts over
 * if it has had to give way to another transaction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "support/sql.h"
#include "table/managed.h"

typedef struct Attempt
{
	Managed table;
	TableAction action;
	void *arg;
} Attempt;

Oid
relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

static void
check_owner(Oid relid)
{
	if (!has_privs_of_role(GetUserId(), relation_owner(relid)))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
}

/* Keep out other commands and DDL, but neither readers nor writers. */
void
table_claim(Oid relid, const char *command)
{
	PreventCommandIfReadOnly(command);
	check_owner(relid);
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	check_owner(relid);
}

static void
attempt_as_owner(void *arg)
{
	Attempt *attempt = arg;
	const char *time_zone = managed_time_zone(&attempt->table);
	Oid user;
	int context;
	int nestlevel;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(relation_owner(attempt->table.relid),
						   context | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION |
							   SECURITY_NOFORCE_RLS);
	nestlevel = portable_settings_push();
	setting_push("search_path", "pg_catalog, pg_temp");
	setting_push("client_min_messages", "warning");
	setting_push("default_tablespace", "");
	if (time_zone != NULL)
		setting_push("TimeZone", time_zone);

	PushCopiedSnapshot(GetLatestSnapshot());
	attempt->action(&attempt->table, attempt->arg);
	PopActiveSnapshot();

	AtEOXact_GUC(false, nestlevel);
	SetUserIdAndSecContext(user, context);
}

/* ALTER TABLE ... OWNER TO does not reach a table's partitions. */
static ErrorData *
with_owner_hint(ErrorData *error, Oid relid)
{
	ListCell *lc;

	if (error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE ||
		error->hint != NULL)
		return error;
	foreach(lc, find_all_inheritors(relid, NoLock, NULL))
	{
		if (relation_owner(lfirst_oid(lc)) != relation_owner(relid))
			error->hint = psprintf(
				"The owner of \"%s\" must own its partitions too, such as \"%s\".",
				get_rel_name(relid), get_rel_name(lfirst_oid(lc)));
	}
	return error;
}

/* Call the action for a table that has been claimed, and send its reports. */
void
table_work(Managed *table, TableAction action, void *arg)
{
	Attempt attempt = {*table, action, arg};
	TimestampTz stalled = 0;
	ErrorData *error;
	ListCell *lc;

	while ((error = try_in_subtransaction(attempt_as_owner, &attempt)) != NULL)
	{
		TimestampTz now = GetCurrentTimestamp();

		stalled = stalled ? stalled : now;
		if (!attempt.table.gave_way ||
			(LockTimeout > 0 &&
			 TimestampDifferenceExceeds(stalled, now, LockTimeout)))
			ReThrowError(with_owner_hint(error, table->relid));
		attempt.table = *table;
		attempt.table.is_retry = true;
	}

	foreach(lc, attempt.table.notices)
		ereport(NOTICE, errmsg("%s", (char *) lfirst(lc)));
	foreach(lc, attempt.table.warnings)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("%s", (char *) lfirst(lc)));
}

/* Note a step, with the verb for a real run or for a dry one. */
void
table_report(Managed *table, const char *done, const char *planned,
			 const char *what)
{
	table->notices = lappend(table->notices,
							 psprintf("%s: %s%s %s", get_rel_name(table->relid),
									  table->dry_run ? "would " : "",
									  table->dry_run ? planned : done, what));
}

static bool
take_text(TupleTableSlot *row, void *arg)
{
	List **texts = arg;

	if (!row->tts_isnull[0])
		*texts = lappend(*texts, TextDatumGetCString(row->tts_values[0]));
	return true;
}

/* The values of a query's one text column, as of now and without NULLs. */
List *
query_texts(const char *query)
{
	List *texts = NIL;

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	sql_run(sql_analyze(query), take_text, &texts);
	PopActiveSnapshot();
	return texts;
}

List *
query_oids(const char *query)
{
	List *oids = NIL;
	ListCell *lc;

	foreach(lc, query_texts(psprintf("SELECT o::text FROM (%s) q (o)", query)))
		oids = lappend_oid(oids, atooid(lfirst(lc)));
	return oids;
}

/* The OIDs as an SQL array. */
char *
oids_sql(List *oids)
{
	StringInfoData list;
	ListCell *lc;

	initStringInfo(&list);
	foreach(lc, oids)
		appendStringInfo(&list, "%s%u", list.len ? "," : "", lfirst_oid(lc));
	return psprintf("'{%s}'::oid[]", list.data);
}

/* Run the statements that a query returns. */
void
run_generated(const char *query)
{
	ListCell *lc;

	foreach(lc, query_texts(query))
		sql_command("%s", (char *) lfirst(lc));
}
