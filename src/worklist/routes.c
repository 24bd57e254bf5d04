/*
 * routes.c
 *	  Which of a user's packages each listed row belongs to.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/joins.h"
#include "package/split.h"
#include "partitioning/predicate.h"
#include "worklist/worklist.h"

/* For each key an exact carrier, not of entry "avoided" if possible; or NIL. */
static List *
exact_carriers(const Tracking *tracking, List **carriers, Index avoided)
{
	List *exprs = NIL;
	ListCell *lc;

	if (carriers == NULL || !carries_keys(tracking, carriers))
		return NIL;
	for (int n = 0; n < tracking->nkeys; n++)
	{
		Expr *best = ((Carrier *) linitial(carriers[n]))->expr;

		foreach(lc, carriers[n])
		{
			if (bms_is_member((int) avoided, pull_varnos(NULL, (Node *) best)))
				best = ((Carrier *) lfirst(lc))->expr;
		}
		exprs = lappend(exprs, best);
	}
	return exprs;
}

/* Carriers are written as the scans return them, so no outer join may lack those. */
static bool
is_never_missing(Query *query, List *exprs)
{
	Bitmapset *entries = pull_varnos(NULL, (Node *) exprs);
	int rti = -1;

	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		if (is_nullable_entry(query, rti))
			return false;
	}
	return true;
}

/* Have the subquery of an INSERT return the keys, which its rows do not keep. */
static List *
keys_of_input(const Split *split, Query *insert)
{
	RangeTblEntry *rte = flat_input(insert);
	List *exprs = rte ? exact_carriers(&split->tracking,
									   driven_carriers(split, rte->subquery), 0)
					  : NIL;
	List *columns = NIL;
	ListCell *lc;

	if (exprs == NIL || !is_never_missing(rte->subquery, exprs))
		return NIL;
	foreach(lc, exprs)
	{
		List **outputs = &rte->subquery->targetList;

		*outputs = lappend(
			*outputs, makeTargetEntry(lfirst(lc),
									  (AttrNumber) (list_length(*outputs) + 1),
									  "key", false));
		columns = lappend(
			columns,
			makeVarFromTargetEntry(
				linitial_node(RangeTblRef, insert->jointree->fromlist)->rtindex,
				llast(*outputs)));
	}
	name_new_outputs(rte);
	return columns;
}

/* The keys as made of the written table's columns of their names; or NIL. */
static List *
keys_by_name(Query *level, List *keys, bool in_any_type)
{
	RangeTblEntry *rte;
	List *exprs = NIL;
	ListCell *lc;
	ListCell *name;

	if (level->resultRelation == 0)
		return NIL;
	rte = rt_fetch(level->resultRelation, level->rtable);
	foreach(lc, keys)
	{
		Key *key = lfirst(lc);
		Node *expr;

		foreach(name, key->column_names)
		{
			if (get_attnum(rte->relid, lfirst(name)) <= 0)
				return NIL;
		}
		expr =
			(Node *) key_over_relation(key, rte->relid, level->resultRelation);
		if (level->commandType == CMD_INSERT)
			expr = ReplaceVarsFromTargetList(
				expr, level->resultRelation, 0, rte, level->targetList,
				REPLACEVARS_SUBSTITUTE_NULL, 0, NULL);
		else if (!column_is_readable(
					 rte->relid, linitial_int(key_columns_in(key, rte->relid))))
			return NIL;
		if (contain_volatile_functions(expr) ||
			(!in_any_type && getBaseType(exprType(expr)) != key->type->type_id))
			return NIL;
		exprs = lappend(exprs, expr);
	}
	return exprs;
}

/*
 * For each key, an expression of the listed level that gives a row's package; or
 * NIL if the written rows do not have the keys.  Under replace, that must be the
 * value in the target, and "slice_keys" are the keys as the target has them.
 * This may add outputs to the level's subquery.
 */
List *
listing_routes(Listing *listing, const Partitioning *partitioning,
			   List *slice_keys)
{
	Query *level = listing->level;
	Split *split;
	List *exprs;

	if (slice_keys != NIL)
		return keys_by_name(level, slice_keys, true);

	split = split_statement(listing->statement, partitioning->source,
							partitioning->keys, NIL, NULL);
	exprs = exact_carriers(&split->tracking, driven_carriers(split, level),
						   merge_inserts(level) ? merge_target(level) : 0);
	if (exprs == NIL || !is_never_missing(level, exprs))
		exprs = keys_of_input(split, level);
	return exprs ? exprs : keys_by_name(level, partitioning->keys, false);
}

/* The partition of the source that would hold a row, or InvalidOid. */
static Expr *
partition_route(const Partitioning *partitioning, int cut, List *packages,
				const Operands *operands)
{
	CaseExpr *choice = makeNode(CaseExpr);
	Oid last = InvalidOid;
	ListCell *lc;

	choice->casetype = OIDOID;
	choice->defresult =
		(Expr *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
						   ObjectIdGetDatum(InvalidOid), false, true);
	foreach(lc, packages)
	{
		Term *term = ((Package *) lfirst(lc))->terms[cut];
		CaseWhen *branch;

		if (term == NULL || term->partition == last)
			continue;
		last = term->partition;
		branch = makeNode(CaseWhen);
		branch->expr =
			partition_predicate(partitioning->source, last, operands);
		branch->result =
			(Expr *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
							   ObjectIdGetDatum(last), false, true);
		choice->args = lappend(choice->args, branch);
	}
	return choice->args ? (Expr *) choice : choice->defresult;
}

/* Turn what listing_routes() gives into what package_router_find() takes. */
List *
routes_for_router(const Partitioning *partitioning, List *packages, List *keys)
{
	Operands operands = {0};
	List *routes = NIL;
	ListCell *key;
	ListCell *expr;

	forboth(key, partitioning->keys, expr, keys)
		operands_add(&operands, ((Key *) lfirst(key))->name, lfirst(expr));
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		if (partitioning->cuts[i].method == METHOD_PARTITION)
		{
			routes = lappend(
				routes, partition_route(partitioning, i, packages, &operands));
			continue;
		}
		foreach(key, partitioning->cuts[i].keys)
			routes =
				lappend(routes, operand_in_key_type(&operands, lfirst(key)));
	}
	return routes;
}
