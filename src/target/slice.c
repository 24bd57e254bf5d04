/*
 * slice.c
 *	  Deleting all of a target, or the current package's slice of it, and
 *	  keeping the new rows within that slice.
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
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "package/current.h"
#include "package/guard.h"
#include "support/catalog.h"
#include "target/target.h"

/* Sub-identifiers of the object locks that are taken here. */
#define LOCK_SLICE 0
#define LOCK_ALL_SLICES 1

/* The DELETE of the rows that the run may replace. */
Sql *
target_deletion(const Target *target)
{
	return sql_analyze(psprintf("DELETE FROM %s AS " SCOPE_ALIAS " WHERE %s",
								target->table,
								target->scope ? target->scope : "true"));
}

static List *
keys_in_target(const Target *target, Oid relid, List *all_keys, List *keys)
{
	List *result = NIL;
	ListCell *lc;
	ListCell *name;
	ListCell *known;

	foreach(lc, keys)
	{
		Key *key = memcpy(palloc(sizeof(Key)), lfirst(lc), sizeof(Key));

		forboth(known, all_keys, name, target->keys)
		{
			if (strcmp(((Key *) lfirst(known))->name, key->name) != 0)
				continue;
			key->column_names = list_make1(lfirst(name));
			key->attnum = linitial_int(key_columns_in(key, relid));
			key->expr = (Expr *) column_var(relid, 1, key->attnum);
			key->sql = pstrdup(quote_identifier(lfirst(name)));
		}
		result = lappend(result, key);
	}
	return result;
}

/*
 * The partitioning as it cuts the target.  Its keys keep their names and types,
 * but are the columns that the run puts them in.
 */
Partitioning *
target_partitioning(const Target *target, const Partitioning *partitioning)
{
	Oid relid = target_relation(target->table, false);
	Partitioning *result = palloc(sizeof(Partitioning));

	*result = *partitioning;
	result->keys =
		keys_in_target(target, relid, partitioning->keys, partitioning->keys);
	for (int i = 0; i < partitioning->ncuts; i++)
		result->cuts[i].keys = keys_in_target(target, relid, partitioning->keys,
											  partitioning->cuts[i].keys);
	return result;
}

static Sql *
on_slice(const Target *target, Sql *sql)
{
	sql_add_package(sql,
					target_partitioning(target, current_package->partitioning),
					current_package->package);
	sql_add_filters(sql, current_package->filters);
	return sql;
}

/* Returns how many rows it has deleted. */
uint64
target_purge(const Target *target)
{
	uint64 rows;

	PushActiveSnapshot(GetTransactionSnapshot());
	rows = sql_run(target_deletion(target), NULL, NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
	return rows;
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
static uint64
delete_slice(const Target *target, Spool *spool)
{
	Routing routing = spool ? routing_through(spool) : (Routing){0};
	uint64 rows;

	routing_expect(spool ? &routing : NULL, true);
	spool_to_scan = spool;
	rows = sql_run(on_slice(target, target_deletion(target)), NULL, NULL);
	routing_expect(NULL, false);
	spool_to_scan = NULL;
	return rows;
}

static uint64
count_slice(const Target *target, Snapshot snapshot)
{
	uint64 rows;

	PushActiveSnapshot(snapshot);
	rows = sql_run(on_slice(target, sql_analyze(psprintf("SELECT FROM %s",
														 target->table))),
				   NULL, NULL);
	PopActiveSnapshot();
	return rows;
}

/*
 * Under REPEATABLE READ, the executor fails on a row that has been updated or
 * deleted since the snapshot.  A count shows those that have been inserted.
 */
static uint64
delete_slice_as_read(const Target *target)
{
	uint64 read = count_slice(target, GetActiveSnapshot());
	int isolation = XactIsoLevel;
	volatile uint64 rows = 0;

	if (read != count_slice(target, GetTransactionSnapshot()))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("rows of %s have changed since the run has read them",
					   target->name),
				errdetail("Replacing them would undo that change."));

	XactIsoLevel = Max(isolation, XACT_REPEATABLE_READ);
	PG_TRY();
	{
		rows = delete_slice(target, NULL);
	}
	PG_FINALLY();
	{
		XactIsoLevel = isolation;
	}
	PG_END_TRY();
	return rows;
}

/*
 * Returns how many rows it has deleted.  "spool" is the package's bucket if the
 * target has been routed, or NULL.  The active snapshot is the query's.
 */
uint64
slice_clear(const Target *target, Spool *spool)
{
	uint64 rows;

	if (spool == NULL)
		lock_own_slice(target_relation(target->table, false));

	if (target->is_read)
		rows = delete_slice_as_read(target);
	else
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		rows = delete_slice(target, spool);
		PopActiveSnapshot();
	}
	CommandCounterIncrement();
	return rows;
}

/* The target's columns for keys, in a statement that the rewriter has finished. */
static Operands *
written_operands(Query *insert, Oid target, List *keys)
{
	Oid written = rt_fetch(insert->resultRelation, insert->rtable)->relid;
	Operands *operands = palloc0(sizeof(Operands));
	ListCell *lc;

	foreach(lc, keys)
	{
		Expr *column = beneath_simple_views(
			key_over_relation(lfirst(lc), target, 1), target, written);

		ChangeVarNodes((Node *) column, 1, insert->resultRelation, 0);
		operands_add(operands, ((Key *) lfirst(lc))->name, column);
	}
	return operands;
}

/* Make the INSERT into the target fail on a row outside the package's slice. */
void
slice_guard(Query *insert, const Target *target)
{
	Oid relid = target_relation(target->table, false);
	bool consulted = current_package->consulted;
	List *conditions;
	ListCell *lc;

	conditions = list_make1(current_predicate(written_operands(
		insert, relid,
		target_partitioning(target, current_package->partitioning)->keys)));
	current_package->consulted = consulted;

	/* An upsert deletes nothing; it must only keep off other packages' rows. */
	foreach(lc, current_package->filters)
	{
		Filter *mask = lfirst(lc);

		if (target->method == MODE_REPLACE)
			conditions = lappend(
				conditions,
				term_predicate(mask->keys, mask->term,
							   written_operands(insert, relid, mask->keys)));
	}
	guard_written_rows(
		insert, list_length(conditions) > 1 ? GUARD_MASKED_SLICE : GUARD_SLICE,
		make_ands_explicit(conditions));
}

/* Plan the deletion of the slice, and execute nothing. */
void
slice_probe(const Target *target, Routing *probe)
{
	Sql *sql = on_slice(target, target_deletion(target));

	routing_probe(probe, QueryRewrite(sql->query), sql->text, NULL);
}

/*
 * A router knows values of the keys' own types, and the source's partitions.  A
 * spool has the rows that row security shows to a SELECT, not to a DELETE.
 */
bool
slices_are_routable(const Target *target, const Partitioning *partitioning)
{
	Oid relid = target_relation(target->table, false);
	ListCell *lc;

	if (target->keys != NIL || keys_have_expression(partitioning->keys))
		return false;
	foreach(lc, partitioning->keys)
	{
		Key *key = lfirst(lc);
		Oid type = get_atttype(relid, get_attnum(relid, key->name));

		if (!OidIsValid(type) || getBaseType(type) != key->type->type_id)
			return false;
	}
	return pg_class_aclcheck(relid, GetUserId(), ACL_DELETE) == ACLCHECK_OK &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED &&
		   partitioning->ncuts > 0 &&
		   !has_method(partitioning, METHOD_PARTITION);
}
