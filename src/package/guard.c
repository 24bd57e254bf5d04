/*
 * guard.c
 *	  Keeping rows in their package.
 *
 * A row whose key changes could be handled by two packages.  Assignments to a
 * key are refused when they are planned.  What a trigger or a query makes of a
 * row is checked as it is written, in the way of a view's CHECK OPTION.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "analysis/footprint.h"
#include "package/current.h"
#include "package/guard.h"
#include "support/catalog.h"

/* Can this level of a statement change the column of its result relation? */
bool
assigns_column(Query *query, AttrNumber attnum)
{
	Oid relid = rt_fetch(query->resultRelation, query->rtable)->relid;
	Bitmapset *assigned = columns_assigned(query);

	return attnum > 0 &&
		   (bms_is_member(attnum, assigned) ||
			(assigned != NULL && get_attgenerated(relid, attnum) &&
			 bms_is_member(attnum, columns_generated_from(relid, assigned))));
}

/*
 * Follows a key of a view to the table beneath, and from there to partitions.
 */
static bool
assigns_key(Query *query, Oid source, const Key *key)
{
	Oid changed = rt_fetch(query->resultRelation, query->rtable)->relid;
	List *attnums = key_columns(key);
	ListCell *lc;

	while (OidIsValid(source) && !relations_overlap(changed, source))
		source = view_base_relation(source, &attnums);
	if (!OidIsValid(source))
		return false;

	foreach(lc, attnums)
	{
		if (assigns_column(query, same_column(source, lfirst_int(lc), changed)))
			return true;
	}
	return false;
}

/* The name of a key that the statement assigns in the source, or NULL. */
const char *
assigned_key(Query *statement, const Partitioning *partitioning)
{
	bool updates = statement->commandType == CMD_UPDATE ||
				   statement->commandType == CMD_MERGE ||
				   (statement->onConflict != NULL &&
					overlapping_reads(statement, partitioning->source) > 0);
	ListCell *lc;

	if (updates)
	{
		foreach(lc, partitioning->keys)
		{
			if (assigns_key(statement, partitioning->source, lfirst(lc)))
				return ((Key *) lfirst(lc))->name;
		}
	}

	if (statement->hasModifyingCTE)
	{
		foreach(lc, statement->cteList)
		{
			const char *key = assigned_key(
				(Query *) ((CommonTableExpr *) lfirst(lc))->ctequery,
				partitioning);

			if (key != NULL)
				return key;
		}
	}
	return NULL;
}

void
refuse_assigned_key(const char *key)
{
	ereport(
		ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"cannot change the key \"%s\" in a run that is partitioned by it",
			key),
		errdetail("A row could move to another package and be handled twice."),
		errhint("Partition by another key."));
}

/* Make the statement fail on writing a row that does not meet the condition. */
void
guard_written_rows(Query *query, Guard guard, Expr *condition)
{
	WithCheckOption *check = makeNode(WithCheckOption);

	check->kind = WCO_VIEW_CHECK;
	check->relname =
		get_rel_name(rt_fetch(query->resultRelation, query->rtable)->relid);
	check->qual = (Node *) makeFuncExpr(
		catalog_function("guard_row"), BOOLOID,
		list_make2(copyObject(condition),
				   makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							 Int32GetDatum(guard), false, true)),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	query->withCheckOptions = lappend(query->withCheckOptions, check);
}

/* The predicate is what selects the rows that the query changes. */
void
guard_against_triggers(Query *query, Expr *predicate)
{
	Relation rel;

	if (query->commandType != CMD_UPDATE && query->commandType != CMD_MERGE)
		return;

	rel = relation_open(rt_fetch(query->resultRelation, query->rtable)->relid,
						NoLock);
	if (rel->rd_rel->relhassubclass ||
		(rel->trigdesc != NULL && rel->trigdesc->trig_update_before_row))
		guard_written_rows(query, GUARD_KEY, predicate);
	relation_close(rel, NoLock);
}

PG_FUNCTION_INFO_V1(partexec_guard_row);
Datum
partexec_guard_row(PG_FUNCTION_ARGS)
{
	const char *selection;

	if (current_package == NULL || (!PG_ARGISNULL(0) && PG_GETARG_BOOL(0)))
		PG_RETURN_BOOL(true);

	selection = current_package->package->selection;
	if (PG_GETARG_INT32(1) == GUARD_KEY)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a trigger changed the key of a row"),
			errdetail(
				"The row has left its package, which selects %s, and could be handled twice.",
				selection),
			errhint("Partition by another key."));
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("the query yields a row outside the slice of its package"),
			PG_GETARG_INT32(1) == GUARD_MASKED_SLICE
				? errdetail("The slice is %s, within the mask.", selection)
				: errdetail("The slice is %s.", selection));
}
