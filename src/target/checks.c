/*
 * checks.c
 *	  Refusing options that would destroy rows which a run does not recompute.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "analysis/constraints.h"
#include "analysis/footprint.h"
#include "analysis/groups.h"
#include "package/current.h"
#include "package/split.h"
#include "target/target.h"

#define refuse(...)                                                            \
	ereport(ERROR, errcode_refused(ERRCODE_INVALID_PARAMETER_VALUE),           \
			__VA_ARGS__)

/*
 * The name of a key that has no column of its name in the target, or none among
 * these if any are given; or NULL.
 */
const char *
target_missing_key(const Target *target, List *keys, List *among)
{
	Oid relid = target_relation(target->table, false);
	ListCell *lc;
	ListCell *name;

	foreach(lc, keys)
	{
		foreach(name, ((Key *) lfirst(lc))->column_names)
		{
			AttrNumber attnum = get_attnum(relid, lfirst(name));

			if (attnum <= 0 ||
				(among != NIL && !list_member_int(among, attnum)))
				return ((Key *) lfirst(lc))->name;
		}
	}
	return NULL;
}

/* The target's name for a column of the table that it is, or is a view of. */
const char *
target_column_name(const Target *target, Oid written, AttrNumber attnum)
{
	Oid relid = target_relation(target->table, false);

	for (int own = 1; own <= columns_of_relation(relid); own++)
	{
		List *attnums = list_make1_int(own);
		Oid beneath = column_exists(relid, own) ? relid : InvalidOid;

		while (OidIsValid(beneath) && beneath != written)
			beneath = view_base_relation(beneath, &attnums);
		if (OidIsValid(beneath) && linitial_int(attnums) == attnum)
			return get_attname(relid, own, false);
	}
	return NULL;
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
 * Refuse a query that might combine source rows which differ in the columns of a
 * mask or a delta.  Those cannot be followed through tables that earlier
 * statements have written, but a target that has them keeps them apart.
 */
void
target_check_grouping(const Target *target, Query *query, bool reads_written,
					  Oid source, List *keys, bool is_delta)
{
	List *among =
		target->method == MODE_UPSERT
			? primary_key_columns(target_relation(target->table, false))
			: NIL;

	if (split_statement(query, source, keys, NIL, NULL)->spanning == NULL &&
		!(reads_written && combines_any_rows((Node *) query, NULL) &&
		  target_missing_key(target, keys, among) != NULL))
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

/* Refuse slices by keys that the target has no columns of those names for. */
void
target_check_slices(const Target *target, List *keys, List *among)
{
	const char *missing = target_missing_key(target, keys, among);

	if (missing != NULL)
		refuse(
			errmsg("cannot %s by the key \"%s\", which %s lacks%s",
				   mode_names[target->method], missing, target->name,
				   among != NIL ? " in its unique key" : ""),
			errdetail(
				"Each package would overwrite the rows that the others have written."));
}

static void
check_foreign_keys(const Target *target)
{
	Oid relid = target_base_table(target->table);
	ListCell *lc;

	foreach(lc, foreign_keys_of(relid))
	{
		ForeignKey *key = lfirst(lc);

		if (action_changes_rows(key->on_delete) &&
			relations_overlap(key->referenced, relid))
			refuse(
				errmsg("cannot %s %s, which the foreign key \"%s\" points at",
					   mode_names[target->method], target->name, key->name),
				errdetail(
					"Its ON DELETE action would delete or change rows of \"%s\".",
					get_rel_name(key->referencing)),
				errhint("Use mode => 'upsert'."));
	}
}

/* The checks that hold whatever the statements are.  Each mask is a list of keys. */
void
target_check_options(const Target *target, List *masks, bool has_delta,
					 bool some_packages)
{
	ListCell *lc;

	if (has_delta && (target_is_cleared(target) || target->mode == MODE_STAGE))
		refuse(
			errmsg("cannot combine delta with mode '%s'",
				   mode_names[target->mode]),
			errdetail(
				"The rows of earlier loads would be deleted and not loaded again."));
	if (target->method == MODE_PURGE && some_packages)
		refuse(errmsg("cannot purge with packages"),
			   errdetail(
				   "All rows of %s would be deleted, and only some recomputed.",
				   target->name),
			   errhint("Use mode => 'replace'."));

	foreach(lc, masks)
	{
		const char *missing = target->method == MODE_REPLACE
								  ? target_missing_key(target, lfirst(lc), NIL)
								  : NULL;

		if (missing != NULL)
			refuse(
				errmsg("cannot replace under a mask on \"%s\", which %s lacks",
					   missing, target->name),
				errdetail(
					"Rows outside the mask would be deleted and not recomputed."));
	}
	if (target_is_cleared(target))
		check_foreign_keys(target);
}

/* Rows cannot be kept for a rule while the old ones are deleted. */
void
refuse_target_with_rules(const Target *target)
{
	ereport(
		ERROR, errcode_refused(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("cannot %s %s, which has rules, with a query that may read it",
			   mode_names[target->mode], target->name),
		errhint("Compute the rows into another table first."));
}
