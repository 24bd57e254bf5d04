/*
 * checks.c
 *	  Refusing options that would destroy rows which a run does not recompute.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "analysis/groups.h"
#include "analysis/reads.h"
#include "package/current.h"
#include "package/independence.h"
#include "target/target.h"

#define refuse(...)                                                            \
	ereport(ERROR, errcode_refused(ERRCODE_INVALID_PARAMETER_VALUE),           \
			__VA_ARGS__)

/*
 * The target's columns that keys must be named like, or NIL if it needs none.
 */
List *
target_key_columns(const Target *target)
{
	Relation rel;
	List *attnums = NIL;

	if (target->method == MODE_UPSERT)
		attnums = primary_key_columns(target_relation(target->table, false));
	if (target->method == MODE_UPSERT && attnums == NIL)
		refuse(errmsg("cannot upsert into %s, which has no primary key",
					  target->name));
	if (target->method != MODE_REPLACE)
		return attnums;

	rel = relation_open(target_relation(target->table, false), NoLock);
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
		attnums = lappend_int(attnums, attnum);
	relation_close(rel, NoLock);
	return attnums;
}

static const char *
missing_key(const Target *target, List *keys)
{
	Oid relid = target_relation(target->table, false);
	List *columns = target_key_columns(target);
	ListCell *lc;

	foreach(lc, keys)
	{
		AttrNumber attnum = get_attnum(relid, ((Key *) lfirst(lc))->name);

		if (attnum <= 0 ||
			(columns != NIL && !list_member_int(columns, attnum)))
			return ((Key *) lfirst(lc))->name;
	}
	return NULL;
}

bool
target_has_keys(const Target *target, List *keys)
{
	return missing_key(target, keys) == NULL;
}

/* The table that receives the rows, beneath any simple views. */
Oid
target_base_table(const char *name)
{
	Oid relid = target_relation(name, false);
	List *no_columns = NIL;

	while (OidIsValid(view_base_relation(relid, &no_columns)))
		relid = view_base_relation(relid, &no_columns);
	return relid;
}

bool
target_is_among(const char *name, List *relids)
{
	return any_overlaps(relids, target_base_table(name));
}

static bool
is_no_key(Expr *expr, Oid eqop, void *arg)
{
	return false;
}

static bool
combines_any_rows(Node *node, void *unused)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, combines_any_rows, unused);
	return clause_spanning_groups((Query *) node, is_no_key, NULL) != NULL ||
		   query_tree_walker((Query *) node, combines_any_rows, unused,
							 QTW_IGNORE_JOINALIASES);
}

/*
 * Might the query combine source rows that differ in these columns?  They cannot
 * be followed through the tables that earlier statements have written, but a
 * target that has them among its keys keeps them apart.
 */
static bool
aggregates_over(const Target *target, Query *query, List *written, Oid source,
				List *keys)
{
	bool reads_written = OidIsValid(temporary_table_read(query));
	ListCell *lc;

	foreach(lc, written)
		reads_written |= reads_relation(query, lfirst_oid(lc));

	return (reads_relation(query, source) &&
			find_source(query, source, keys)->spanning != NULL) ||
		   (written != NIL && reads_written &&
			combines_any_rows((Node *) query, NULL) &&
			!target_has_keys(target, keys));
}

static void
check_grouping(const Target *target, Query *query, List *written, Oid source,
			   List *keys, bool is_delta)
{
	if (!aggregates_over(target, query, written, source, keys))
		return;
	if (is_delta)
		refuse(
			errmsg("cannot upsert the aggregates of a delta"),
			errdetail(
				"Results for whole groups would be lost to results for the new rows alone."));
	refuse(
		errmsg(
			"cannot %s under a mask on %s, which the query does not group by",
			mode_names[target->method], keys_sql(keys)),
		errdetail(
			"Results for whole groups would be lost to results for the masked rows alone."));
}

/* For one of several statements, which cannot be analyzed before its turn. */
void
target_check_grouping(const Target *target, Query *query, List *written,
					  const Partitioning *partitioning, List *filters)
{
	ListCell *lc;

	if (target->method != MODE_REPLACE && target->method != MODE_UPSERT)
		return;
	foreach(lc, filters)
	{
		Filter *filter = lfirst(lc);

		check_grouping(target, query, written, partitioning->source,
					   filter->keys, filter->source_only);
	}
}

static void
check_slices(const Target *target, const TargetUse *use)
{
	const char *mode = mode_names[target->method];
	const char *missing = missing_key(target, use->partitioning->keys);
	ListCell *lc;

	if (missing != NULL)
		refuse(
			errmsg("cannot %s by the key \"%s\", which %s lacks%s", mode,
				   missing, target->name,
				   target->method == MODE_UPSERT ? " in its primary key" : ""),
			errdetail(
				"Each package would overwrite the rows that the others have written."));

	foreach(lc, use->masks)
	{
		missing = target->method == MODE_REPLACE
					  ? missing_key(target, lfirst(lc))
					  : NULL;
		if (missing != NULL)
			refuse(
				errmsg("cannot replace under a mask on \"%s\", which %s lacks",
					   missing, target->name),
				errdetail(
					"Rows outside the mask would be deleted and not recomputed."));
		if (use->query != NULL)
			check_grouping(target, use->query, NIL, use->partitioning->source,
						   lfirst(lc), false);
	}

	if (use->delta != NIL && use->query != NULL)
		check_grouping(target, use->query, NIL, use->partitioning->source,
					   use->delta, true);
}

static void
check_purge(const Target *target, const TargetUse *use)
{
	if (use->some_packages || use->masks != NIL)
		refuse(errmsg("cannot purge with %s",
					  use->some_packages ? "packages" : "a mask"),
			   errdetail(
				   "All rows of %s would be deleted, and only some recomputed.",
				   target->name),
			   errhint("Use mode => 'replace'."));
	if (target_is_among(target->table, use->reads))
		refuse(errmsg("cannot purge %s, which the query reads", target->name),
			   errdetail("Its rows would be deleted before they are read."));
}

static void
check_foreign_keys(const Target *target)
{
	Oid relid = target_base_table(target->table);
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(constraints, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_constraint key = (Form_pg_constraint) GETSTRUCT(tuple);

		if (key->contype == CONSTRAINT_FOREIGN &&
			key->confdeltype != FKCONSTR_ACTION_NOACTION &&
			key->confdeltype != FKCONSTR_ACTION_RESTRICT &&
			relations_overlap(key->confrelid, relid))
			refuse(
				errmsg("cannot %s %s, which the foreign key \"%s\" points at",
					   mode_names[target->method], target->name,
					   NameStr(key->conname)),
				errdetail(
					"Its ON DELETE action would delete or change rows of \"%s\".",
					get_rel_name(key->conrelid)),
				errhint("Use mode => 'upsert'."));
	}
	systable_endscan(scan);
	table_close(constraints, AccessShareLock);
}

void
target_check(const Target *target, const TargetUse *use)
{
	bool deletes =
		target->method == MODE_REPLACE || target->method == MODE_PURGE;

	if (use->delta != NIL && (deletes || target->mode == MODE_STAGE))
		refuse(
			errmsg("cannot combine delta with mode '%s'",
				   mode_names[target->mode]),
			errdetail(
				"The rows of earlier loads would be deleted and not loaded again."));

	if (target->method == MODE_STAGE && stage_table(target->name) != NULL &&
		target_is_among(target->name, use->reads))
		refuse(errmsg("cannot refresh the stage %s from itself", target->name),
			   errdetail("Its rows would be deleted before they are read."));

	if (target->method == MODE_REPLACE || target->method == MODE_UPSERT)
		check_slices(target, use);
	if (target->method == MODE_PURGE)
		check_purge(target, use);
	if (deletes)
		check_foreign_keys(target);
}
