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
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "planner/independence.h"
#include "planner/reads.h"
#include "target/target.h"

#define refuse(...)                                                            \
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), __VA_ARGS__)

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

/* Does the query combine source rows that differ in these columns? */
static bool
aggregates_over(const TargetUse *use, List *keys)
{
	return use->query != NULL &&
		   find_source(use->query, use->partitioning->source, keys)->spanning !=
			   NULL;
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
		if (aggregates_over(use, lfirst(lc)))
			refuse(
				errmsg(
					"cannot %s under a mask on %s, which the query does not group by",
					mode, keys_sql(lfirst(lc))),
				errdetail(
					"Results for whole groups would be lost to results for the masked rows alone."));
	}

	if (use->delta != NIL && aggregates_over(use, use->delta))
		refuse(
			errmsg("cannot upsert the aggregates of a delta"),
			errdetail(
				"Results for whole groups would be lost to results for the new rows alone."));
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
	if (use->query != NULL &&
		reads_relation(use->query, target_relation(target->table, false)))
		refuse(errmsg("cannot purge %s, which the query reads", target->name),
			   errdetail("Its rows would be deleted before they are read."));
}

static void
check_foreign_keys(const Target *target)
{
	Oid relid = target_relation(target->table, false);
	Relation constraints = table_open(ConstraintRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(constraints, InvalidOid, false, NULL, 0, NULL);
	List *no_columns = NIL;
	HeapTuple tuple;

	while (OidIsValid(view_base_relation(relid, &no_columns)))
		relid = view_base_relation(relid, &no_columns);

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

	if (target->method == MODE_STAGE && use->query != NULL &&
		stage_table(target->name) != NULL &&
		reads_relation(use->query, target_relation(target->name, false)))
		refuse(errmsg("cannot refresh the stage %s from itself", target->name),
			   errdetail("Its rows would be deleted before they are read."));

	if (target->method == MODE_REPLACE || target->method == MODE_UPSERT)
		check_slices(target, use);
	if (target->method == MODE_PURGE)
		check_purge(target, use);
	if (deletes)
		check_foreign_keys(target);
}
