/*
 * follow.c
 *	  Finding what is joined or correlated with a driver on the key.
 *
 * Of such an entry, only rows with the current package's keys can have any
 * effect.  So it may get the selection too, which saves work, and other packages
 * may write its other rows meanwhile.  To miss one is safe: it then counts as
 * read in full.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "analysis/footprint.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "internals/compat.h"
#include "package/tracer.h"

/* The level whose subqueries are searched, and its carriers. */
typedef struct Outer
{
	Tracer *tracer;
	Query *query;
	List **carriers;
} Outer;

/* Where MERGE inserts, its ON clause does not hold for all rows of the source. */
static List *
level_conditions(Query *query, bool with_on_clause)
{
	List *conditions =
		with_on_clause ? conjuncts_of(merge_condition(query)) : NIL;

	(void) walk_joins(with_on_clause ? (Node *) query->jointree
									 : linitial(query->jointree->fromlist),
					  0, &conditions);
	return conditions;
}

/* Is the expression an exact carrier of key n in the level just outside? */
static bool
is_outer_carrier(const Outer *outer, int n, Node *expr)
{
	Var *var = (Var *) copyObject(strip_relabel(expr));
	Carrier *carrier;

	if (!IsA(var, Var) || var->varlevelsup != 1)
		return false;
	var->varlevelsup = 0;
	carrier = carrier_for(outer->tracer->tracking, outer->query,
						  outer->carriers, n, (Node *) var);
	return carrier != NULL && carrier->coarsening == NULL;
}

/* Follow a subquery whose WHERE equates its columns with the outer carriers. */
static bool
follow_correlated(const Outer *outer, Query *query)
{
	Tracer *tracer = outer->tracer;
	const Tracking *tracking = tracer->tracking;
	List **carriers = carriers_create(tracking);
	List *levels = tracer->levels;
	ListCell *lc;

	foreach(lc, conjuncts_of(query->jointree->quals))
	{
		OpExpr *op = lfirst(lc);

		for (int n = 0; IsA(op, OpExpr) && n < list_length(tracking->tracked);
			 n++)
		{
			Node *own = is_outer_carrier(outer, n, linitial(op->args))
							? llast(op->args)
						: is_outer_carrier(outer, n, llast(op->args))
							? linitial(op->args)
							: NULL;

			own = own ? strip_relabel(on_scanned_columns(query, own)) : NULL;
			if (own != NULL && IsA(own, Var) &&
				((Var *) own)->varlevelsup == 0 &&
				equality_fits(list_nth(tracking->tracked, n), op->opno,
							  op->inputcollid))
				carriers[n] = add_carrier(carriers[n], (Expr *) own, NULL);
		}
	}
	if (!carries_keys_or_row(tracking, carriers))
		return false;

	tracer->levels = lcons(query, list_copy(levels));
	(void) follow_level(tracer, query, carriers, 0);
	tracer->levels = levels;
	return true;
}

/* For "carrier IN (subquery)", the subquery's columns that equal the carriers. */
static List **
compared_outputs(const Outer *outer, SubLink *sublink)
{
	const Tracking *tracking = outer->tracer->tracking;
	List **outputs = carriers_create(tracking);
	ListCell *lc;

	foreach(lc, conjuncts_of(sublink->testexpr))
	{
		OpExpr *op = lfirst(lc);
		Param *column =
			IsA(op, OpExpr) ? (Param *) strip_relabel(llast(op->args)) : NULL;

		if (column == NULL || !IsA(column, Param) ||
			column->paramkind != PARAM_SUBLINK)
			continue;
		for (int n = 0; n < list_length(tracking->tracked); n++)
		{
			Carrier *carrier = carrier_for(
				tracking, outer->query, outer->carriers, n, linitial(op->args));

			if (carrier != NULL && carrier->coarsening == NULL &&
				equality_fits(list_nth(tracking->tracked, n), op->opno,
							  op->inputcollid))
				outputs[n] = add_carrier(
					outputs[n],
					(Expr *) makeVar(1, (AttrNumber) column->paramid,
									 column->paramtype, column->paramtypmod,
									 column->paramcollid, 0),
					NULL);
		}
	}
	return outputs;
}

/* Only where it is a condition by itself does IN not tell NULL from false. */
static bool
follow_in(const Outer *outer, Node *condition)
{
	SubLink *sublink = (SubLink *) condition;
	List **outputs;

	if (!IsA(sublink, SubLink) || sublink->subLinkType != ANY_SUBLINK)
		return false;
	outputs = compared_outputs(outer, sublink);
	if (!carries_keys_or_row(outer->tracer->tracking, outputs))
		return false;
	if (!drive_partner_query(outer->tracer, (Query *) sublink->subselect,
							 outputs))
		follow_output(outer->tracer, (Query *) sublink->subselect, outputs);
	return true;
}

static bool
follow_sublinks(Node *node, Outer *outer)
{
	if (node != NULL && IsA(node, Query))
	{
		(void) follow_correlated(outer, (Query *) node);
		return false;
	}
	return expression_tree_walker(node, follow_sublinks, outer);
}

/* A row of the source that has a driver's primary key has its keys too. */
static List **
with_keys_of_same_row(const Tracer *tracer, Oid relid, List **carriers)
{
	const Tracking *tracking = tracer->tracking;

	if (relid == tracer->relid &&
		carries_keys_or_row(
			tracking, carriers_in_both(tracking, carriers, tracer->carriers)))
		return carriers_in_either(tracking, tracer->carriers, carriers);
	return carriers;
}

static void
follow_cte(Tracer *tracer, const RangeTblEntry *rte, List **carriers)
{
	List *levels = tracer->levels;
	CommonTableExpr *cte = cte_of_entry(rte, &tracer->levels);

	if (cte->cterefcount == 1 && !cte->cterecursive && !rte->self_reference &&
		castNode(Query, cte->ctequery)->commandType == CMD_SELECT)
		follow_output(tracer, (Query *) cte->ctequery, carriers);
	tracer->levels = levels;
}

/* "carriers" are those of the level.  Returns them with any that are new. */
static List **
follow_entry(Tracer *tracer, Query *query, Index rti, List **carriers)
{
	const Tracking *tracking = tracer->tracking;
	RangeTblEntry *rte = rt_fetch(rti, query->rtable);
	List **joined = carriers_of_entry(tracking, carriers, rti);
	Outer outer = {tracer, query, carriers};
	List **own;

	if (rte->rtekind == RTE_SUBQUERY && rte->lateral &&
		follow_correlated(&outer, rte->subquery))
		return carriers;
	if (!carries_keys_or_row(tracking, joined))
		return carriers;

	own = rte->rtekind == RTE_RELATION && carriers_of_part(tracer, rte) == NULL
			  ? NULL
			  : drive_partner(tracer, query, rti, joined);
	if (own != NULL)
		return carriers_in_either(tracking, carriers,
								  carriers_in_level(tracking, own, rti));
	if (carriers_of_part(tracer, rte) != NULL)
		return carriers;

	if (rte->rtekind == RTE_SUBQUERY)
		follow_output(tracer, rte->subquery, joined);
	else if (rte->rtekind == RTE_CTE)
		follow_cte(tracer, rte, joined);
	if (!OidIsValid(rte_relation(rte)))
		return carriers;

	own = with_keys_of_same_row(tracer, rte_relation(rte), joined);
	note_confinement(tracer, ROLE_FOLLOWER, query, rti, own);
	return carriers_in_either(tracking, carriers,
							  carriers_in_level(tracking, own, rti));
}

/* Follow the nullable sides of outer joins by their ON clauses. */
static void
follow_outer_joins(Tracer *tracer, Query *query, Node *node, List **carriers,
				   Bitmapset *entries)
{
	JoinExpr *join = (JoinExpr *) node;
	Node *nullable;
	List *conditions;
	Bitmapset *inside;
	int rti = -1;
	ListCell *lc;

	if (IsA(node, FromExpr))
	{
		foreach(lc, ((FromExpr *) node)->fromlist)
			follow_outer_joins(tracer, query, lfirst(lc), carriers, entries);
	}
	if (!IsA(node, JoinExpr) || join->jointype == JOIN_FULL)
		return;
	if (join->jointype != JOIN_RIGHT)
		follow_outer_joins(tracer, query, join->larg, carriers, entries);
	if (join->jointype != JOIN_LEFT)
		follow_outer_joins(tracer, query, join->rarg, carriers, entries);
	if (join->jointype == JOIN_INNER)
		return;

	nullable = join->jointype == JOIN_LEFT ? join->rarg : join->larg;
	conditions = conjuncts_of(join->quals);
	(void) walk_joins(nullable, 0, &conditions);
	carriers =
		carriers_with_equals(tracer->tracking, query, carriers, conditions);
	inside = bms_intersect(get_relids_in_jointree(nullable, false), entries);
	while ((rti = bms_next_member(inside, rti)) >= 0)
		(void) follow_entry(tracer, query, rti, carriers);
}

/* The carriers, with those columns of MERGE's target that ON equates with them. */
static List **
with_matched_columns(const Tracking *tracking, Query *merge, List **carriers)
{
	Index target = merge_target(merge);
	List **matched = carriers_with_equals(tracking, merge, carriers,
										  level_conditions(merge, true));

	return carriers_in_either(
		tracking, carriers,
		carriers_in_level(
			tracking, carriers_of_entry(tracking, matched, target), target));
}

/*
 * Follow all entries and subqueries of a level but its driver, which may be
 * zero.  Returns the carriers with all that the level's joins add.
 */
List **
follow_level(Tracer *tracer, Query *query, List **carriers, Index driver)
{
	const Tracking *tracking = tracer->tracking;
	Index optional_target =
		merge_inserts(query) && driver != merge_target(query)
			? merge_target(query)
			: 0;
	List *conditions = level_conditions(query, optional_target == 0);
	Bitmapset *entries = entries_read(query);
	Bitmapset *nullable = NULL;
	Outer outer = {tracer, query};
	int rti = -1;
	ListCell *lc;

	check_stack_depth();
	carriers = carriers_with_equals(tracking, query, carriers, conditions);
	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		if (rti == driver || rti == optional_target)
			continue;
		if (is_nullable_entry(query, rti))
			nullable = bms_add_member(nullable, rti);
		else
			carriers = carriers_with_equals(
				tracking, query, follow_entry(tracer, query, rti, carriers),
				conditions);
	}
	follow_outer_joins(tracer, query, (Node *) query->jointree, carriers,
					   nullable);
	if (optional_target != 0)
	{
		carriers = with_matched_columns(tracking, query, carriers);
		(void) follow_entry(tracer, query, optional_target, carriers);
	}

	outer.carriers = carriers;
	foreach(lc, conjuncts_of(query->jointree->quals))
	{
		if (!follow_in(&outer, lfirst(lc)))
			(void) follow_sublinks(lfirst(lc), &outer);
	}
	if (query->groupingSets == NIL)
		(void) follow_sublinks(
			(Node *) list_make2(query->targetList, query->havingQual), &outer);
	return carriers;
}

/* An outer join would make other rows in place of those that are left out. */
static List **
without_nullable(const Tracking *tracking, Query *query, List **carriers)
{
	List **result = carriers_create(tracking);
	Bitmapset *entries = entries_read(query);
	int rti = -1;

	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		if (!is_nullable_entry(query, rti))
			result = carriers_in_either(
				tracking, result,
				carriers_in_level(
					tracking, carriers_of_entry(tracking, carriers, rti), rti));
	}
	return result;
}

static void
follow_branches(Tracer *tracer, Query *query, Node *branch, List **outputs)
{
	SetOperationStmt *operation = (SetOperationStmt *) branch;

	if (IsA(branch, RangeTblRef))
	{
		Query *inner =
			rt_fetch(((RangeTblRef *) branch)->rtindex, query->rtable)
				->subquery;

		if (tlist_same_datatypes(
				inner->targetList,
				castNode(SetOperationStmt, query->setOperations)->colTypes,
				true))
			follow_output(tracer, inner, outputs);
	}
	else if (operation->op == SETOP_UNION && operation->all)
	{
		follow_branches(tracer, query, operation->larg, outputs);
		follow_branches(tracer, query, operation->rarg, outputs);
	}
}

/* Follow a query of which only rows with the keys in "outputs" are needed. */
void
follow_output(Tracer *tracer, Query *query, List **outputs)
{
	Tracking exact = *tracer->tracking;
	List **carriers = carriers_beneath(&exact, query, outputs);
	List *levels = tracer->levels;

	exact.fits = NULL;
	if (query->groupingSets != NIL || query->hasTargetSRFs ||
		clause_spanning_keys(&exact, query, carriers) != NULL)
		return;

	tracer->levels = lcons(query, list_copy(levels));
	carriers = without_nullable(&exact, query, carriers);
	if (query->setOperations != NULL)
		follow_branches(tracer, query, query->setOperations, outputs);
	else if (carries_keys_or_row(&exact, carriers) &&
			 clause_spanning_keys(&exact, query, carriers) == NULL)
	{
		tracer->split->followed = appended(tracer->split->followed, query);
		(void) follow_level(tracer, query, carriers, 0);
	}
	tracer->levels = levels;
}
