/*
 * delete.c
 *	  Deleting all of a target, or the current package's slice of it.
 *
 * Two runs that replaced one slice at once would both leave their rows.  So a
 * package locks its slice, and deletes what is there then.  A run that has
 * routed the target deletes what was there at that time, so it locks all slices
  * before it does.
 *
 * A query that reads its own target has computed the new rows from those of its
 * snapshot.  If the slice has changed since, replacing it would undo that.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "package/current.h"
#include "package/selection.h"
#include "support/catalog.h"
#include "target/target.h"

/* Sub-identifiers of the object locks that are taken here. */
#define LOCK_SLICE 0
#define LOCK_ALL_SLICES 1

static Sql *
delete_statement(const Target *target)
{
	return sql_analyze(psprintf("DELETE FROM %s", target->table));
}

static Sql *
on_slice(Sql *sql)
{
	sql_add_package(sql, current_package->partitioning,
					current_package->package);
	sql_add_filters(sql, current_package->filters);
	return sql;
}

void
target_purge(const Target *target)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	sql_run(delete_statement(target), NULL, NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

static void
lock_slices(uint32 id, uint16 kind, LOCKMODE mode)
{
	LockDatabaseObject(catalog_relation("package_log"), id, kind, mode);
}

/* Until the end of the transaction. */
void
slices_lock_all(Oid target)
{
	lock_slices(target, LOCK_ALL_SLICES, ExclusiveLock);
}

static void
lock_own_slice(Oid target)
{
	const char *selection = current_package->package->selection;

	lock_slices(target, LOCK_ALL_SLICES, ShareLock);
	lock_slices(
		hash_combine(target, hash_bytes((const unsigned char *) selection,
										(int) strlen(selection))),
		LOCK_SLICE, ExclusiveLock);
}

/* Under the active snapshot. */
static void
delete_slice(const Target *target, Spool *spool)
{
	Sql *sql = on_slice(delete_statement(target));
	Selection selection = {.text = sql->text, .is_selected = true};

	selection_expect(&selection, spool);
	sql_run(sql, NULL, NULL);
	selection_expect(NULL, NULL);
}

static uint64
count_slice(const Target *target, Snapshot snapshot)
{
	uint64 rows;

	PushActiveSnapshot(snapshot);
	rows = sql_run(
		on_slice(sql_analyze(psprintf("SELECT FROM %s", target->table))), NULL,
		NULL);
	PopActiveSnapshot();
	return rows;
}

/*
 * Under REPEATABLE READ, the executor fails on a row that has been updated or
 * deleted since the snapshot.  A count shows those that have been inserted.
 */
static void
delete_slice_as_read(const Target *target)
{
	uint64 read = count_slice(target, GetActiveSnapshot());
	int isolation = XactIsoLevel;

	if (read != count_slice(target, GetTransactionSnapshot()))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("rows of %s have changed since the run has read them",
					   target->name),
				errdetail("Replacing them would undo that change."));

	XactIsoLevel = Max(isolation, XACT_REPEATABLE_READ);
	PG_TRY();
	{
		delete_slice(target, NULL);
	}
	PG_FINALLY();
	{
		XactIsoLevel = isolation;
	}
	PG_END_TRY();
}

/*
 * "spool" is the package's bucket if the target has been routed, or NULL.  The
 * active snapshot is the query's.
 */
void
slice_clear(const Target *target, Spool *spool)
{
	if (spool == NULL)
		lock_own_slice(target_relation(target->table, false));

	if (target->is_read)
		delete_slice_as_read(target);
	else
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		delete_slice(target, spool);
		PopActiveSnapshot();
	}
	CommandCounterIncrement();
}

/* Plan the deletion of the slice, and execute nothing. */
void
slice_probe(const Target *target, Routing *probe)
{
	Sql *sql = on_slice(delete_statement(target));
	Selection selection = {.text = sql->text, .is_selected = true};

	selection_probe(&selection, QueryRewrite(sql->query), NULL, probe);
}

/*
 * A router knows values of the keys' own types, and the source's partitions.  A
 * spool has the rows that row security shows to a SELECT, not to a DELETE.
 */
bool
slices_are_routable(Oid target, const Partitioning *partitioning)
{
	ListCell *lc;

	foreach(lc, partitioning->keys)
	{
		Key *key = lfirst(lc);
		Oid type = get_atttype(target, get_attnum(target, key->name));

		if (!OidIsValid(type) || getBaseType(type) != key->type->type_id)
			return false;
	}
	return pg_class_aclcheck(target, GetUserId(), ACL_DELETE) == ACLCHECK_OK &&
		   check_enable_rls(target, InvalidOid, true) != RLS_ENABLED &&
		   partitioning->ncuts > 0 &&
		   !has_method(partitioning, METHOD_PARTITION);
}
