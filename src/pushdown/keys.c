/*
 * keys.c
 *	  Key reduction: a join with a small side as a filter on the large one.
 *
 * "big.x = small.y" implies "big.x IN (SELECT y FROM small WHERE ...)", which
 * is pushed down like any other filter.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "storage/block.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "analysis/errors.h"
#include "analysis/groups.h"
#include "internals/compat.h"
#include "pushdown/ctes.h"
#include "pushdown/filter.h"
#include "pushdown/joins.h"
#include "pushdown/keys.h"
#include "pushdown/levels.h"
#include "pushdown/marks.h"
#include "pushdown/semijoin.h"

/* A source may itself be reduced by keys, over this many joins in all. */
#define MAX_JOIN_CHAIN 2

/* The search for the sources of one relation's keys. */
typedef struct Reduction
{
	QueryLevel *level;
	List *facts;
	RangeTblEntry *target;
} Reduction;

/* Is there work in this entry that a join above it cannot save? */
bool
is_reducible(RangeTblEntry *rte)
{
	return rte->rtekind == RTE_CTE ||
		   (rte->rtekind == RTE_SUBQUERY &&
			(entry_is_fenced(rte) ||
			 contains_combining_level(rte->subquery, true)));
}

/* A subquery for the level that reads one of its relations once more. */
static Query *
select_from_relation(QueryLevel *level, int rti, List *filters, Node *key)
{
	RangeTblEntry *rte = copyObject(rt_fetch(rti, level->query->rtable));
	List *policies = rte->securityQuals;
	RangeTblRef *from = makeNode(RangeTblRef);
	Query *query = make_select(makeFromExpr(list_make1(from), NULL));

	adopt_entry(query, level->query, rte);
	from->rtindex = 1;
	rte->securityQuals = NIL;
	IncrementVarSublevelsUp_rtable(query->rtable, 1, 0);
	ChangeVarNodes((Node *) policies, rti, 1, 0);
	rte->securityQuals = policies;

	add_conditions(query, (List *) move_down((Node *) filters, NIL));
	add_output(query, move_down(key, NIL));
	return query;
}

/*
 * Build a subquery for the keys of a subquery or CTE that reads only its input.
 * That gives the same keys, and perhaps more, without computing its windows and
 * groups.  Returns NULL if that is not possible or not safe.
 */
static Query *
select_from_input(QueryLevel *level, int rti, List *filters, Node *key)
{
	RangeTblEntry *rte = rt_fetch(rti, level->query->rtable);
	bool params_known = level->rewrite->params_known;
	Node *parts = (Node *) lappend(list_copy(filters), key);
	Query *body = NULL;
	Query *query;

	if (rte->rtekind == RTE_CTE)
		body = body_of_reference(level, rte);
	else if (rte->rtekind == RTE_SUBQUERY && !rte->security_barrier)
		body = copyObject(rte->subquery);
	if (body == NULL || body->havingQual != NULL || body->limitCount != NULL ||
		(parts = on_input_row(body, parts, params_known)) == NULL)
		return NULL;

	/* Without GROUP BY, aggregates give a row even for no input. */
	if (body->hasAggs && body->groupClause == NIL)
		return NULL;

	query = input_of(body);
	add_output(query, llast((List *) parts));
	add_conditions(query, list_delete_last((List *) parts));
	return why_not_reread(level, query) == NULL ? query : NULL;
}

/* The pages of the largest table below an entry; a CTE counts as huge. */
static double
largest_table(RangeTblEntry *rte)
{
	double pages = 0;
	ListCell *lc;

	check_stack_depth();
	if (rte->rtekind == RTE_CTE)
		return MaxBlockNumber;
	if (rte->rtekind == RTE_SUBQUERY)
	{
		foreach(lc, rte->subquery->rtable)
			pages = fmax(pages, largest_table(lfirst(lc)));
	}
	else if (rte->rtekind == RTE_RELATION)
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(rte->relid));

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for relation %u", rte->relid);
		pages = ((Form_pg_class) GETSTRUCT(tuple))->relpages;
		ReleaseSysCache(tuple);
		if (rte->inh && has_subclass(rte->relid))
			return MaxBlockNumber;
	}
	return pages;
}

/* Is it worth a trial plan to see whether this side of a join is small? */
static bool
may_be_small(const Reduction *reduction, int rti, List *filters, List *keys)
{
	RangeTblEntry *rte = rt_fetch(rti, reduction->level->query->rtable);

	/* A filter on the key alone gets across the join by itself. */
	if (list_difference(selective_among(filter_exprs(filters)), keys) != NIL)
		return true;
	if (rte->rtekind == RTE_SUBQUERY &&
		(rte->subquery->jointree->quals || rte->subquery->havingQual ||
		 rte->subquery->limitCount))
		return true;
	return largest_table(rte) <= largest_table(reduction->target) / 2;
}

/* The filters on a source that the reduced relation has as well. */
static List *
shared_filters(List *equalities, int rti, List *filters, List *own)
{
	List *shared = NIL;
	ListCell *lc;

	foreach(lc, filter_exprs(filters))
	{
		Node *expr = lfirst(lc);
		ListCell *equality;

		foreach(equality, equalities)
		{
			List *vars = vars_of(lfirst(equality));
			Var *var = linitial(vars);
			Var *mine = var->varno == rti ? var : llast(vars);

			if (equal(vars_of(expr), list_difference(vars, list_make1(mine))) &&
				list_member(filter_exprs(own), replace_vars(expr, mine)))
				shared = lappend(shared, expr);
		}
	}
	return shared;
}

/* The equalities that join two relations, on values of real rows only. */
static List *
equalities_between(const Reduction *reduction, int rti, int source)
{
	List *equalities = NIL;
	ListCell *lc;

	foreach(lc, filter_exprs(reduction->facts))
	{
		int other;

		if (as_join_equality(reduction->level, lfirst(lc), rti, &other) &&
			other == source &&
			bms_is_member(source, find_nonnullable_rels(lfirst(lc))))
			equalities = lappend(equalities, lfirst(lc));
	}
	return equalities;
}

/* Turn a join's equality into a semi-join with its filtered source. */
static Node *
semi_join_on(const Reduction *reduction, OpExpr *equality, int source,
			 List *filters)
{
	QueryLevel *level = reduction->level;
	OpExpr *test = copyObject(equality);
	Query *keys;

	/* The planner hashes a sublink only if its output is on the right. */
	if (sole_relation(linitial(test->args)) == source)
	{
		if (!OidIsValid(get_commutator(test->opno)))
			return NULL;
		CommuteOpExpr(test);
	}

	keys = select_from_input(level, source, filters, lsecond(test->args));
	if (keys == NULL)
		keys =
			select_from_relation(level, source, filters, lsecond(test->args));
	if (!may_repeat(level, keys, reduction->target->eref->aliasname) ||
		!afford_copy(level->rewrite, (Node *) keys))
		return NULL;

	lsecond(test->args) = output_param(linitial(keys->targetList));
	return make_semi_join(list_make1(test), keys);
}

/* Add semi-joins with the small relations joined to one, outside the chain. */
static List *
add_join_keys(const Reduction *reduction, int rti, List *filters, List *chain)
{
	QueryLevel *level = reduction->level;
	Condition derived = {.derived = true};

	chain = lappend_int(list_copy(chain), rti);
	for (int source = 1; source <= list_length(level->query->rtable); source++)
	{
		List *equalities = equalities_between(reduction, rti, source);
		List *on_source;
		ListCell *lc;

		if (equalities == NIL || list_member_int(chain, source) ||
			rt_fetch(source, level->query->rtable)->lateral)
			continue;

		on_source = plain_filters(level, reduction->facts, source);
		if (list_length(chain) < MAX_JOIN_CHAIN)
			on_source = add_join_keys(reduction, source, on_source, chain);
		if (!may_be_small(
				reduction, source, on_source,
				shared_filters(equalities, rti, on_source, filters)) ||
			!step_is_chosen(level->rewrite, entry_id(reduction->target),
							STEP_JOIN_KEYS + source))
			continue;

		foreach(lc, equalities)
			filters = add_filter(filters, &derived,
								 semi_join_on(reduction, lfirst(lc), source,
											  filter_exprs(on_source)));
	}
	return filters;
}

/* Does a scalar subquery give at most one row, so that it cannot fail? */
static bool
is_single_value(Node *expr)
{
	SubLink *sublink = (SubLink *) expr;
	Query *query;

	if (!IsA(expr, SubLink) || sublink->subLinkType != EXPR_SUBLINK)
		return false;
	query = castNode(Query, sublink->subselect);
	return query->hasAggs && query->groupClause == NIL &&
		   query->groupingSets == NIL && !query->hasTargetSRFs;
}

/*
 * If the condition is "expression IN (subquery)", or compares an expression
 * with a subquery's aggregate, and is safe but for that subquery, return the
 * subquery.  Otherwise return NULL.
 */
static Query *
subquery_compared_with(QueryLevel *level, Node *condition)
{
	SubLink *sublink = (SubLink *) condition;
	Node *test;

	if (IsA(condition, SubLink) && sublink->subLinkType == ANY_SUBLINK)
		test = sublink->testexpr;
	else if (is_opclause(condition) &&
			 is_single_value(llast(((OpExpr *) condition)->args)))
	{
		OpExpr *op = copyObject((OpExpr *) condition);

		sublink = llast(op->args);
		llast(op->args) =
			output_param(linitial(((Query *) sublink->subselect)->targetList));
		test = (Node *) op;
	}
	else
		return NULL;

	if (contain_vars_of_level(sublink->subselect, 1) ||
		!can_move(test, level->rewrite->params_known))
		return NULL;
	return (Query *) sublink->subselect;
}

/* May a condition that the statement has on a subquery be pushed down? */
bool
may_push_subquery_test(QueryLevel *level, Node *condition)
{
	Query *source = subquery_compared_with(level, condition);

	return source != NULL &&
		   step_is_chosen(level->rewrite, level->id, STEP_SUBQUERY_TESTS) &&
		   may_repeat(level, source, level->name);
}

/* Add the semi-joins that the facts imply to the filters on a relation. */
List *
add_key_filters(QueryLevel *level, List *facts, int rti, List *filters)
{
	Reduction reduction = {level, facts, rt_fetch(rti, level->query->rtable)};

	return add_join_keys(&reduction, rti, filters, NIL);
}
