/*
 * matching.c
 *	  Computing only the groups that have a matching row.
 *
 * A filter that would split the groups of a window or DISTINCT cannot pass it.
 * But it implies "key IN (SELECT key FROM input WHERE filter)", which can.
 * That subquery is the probe.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "analysis/errors.h"
#include "analysis/groups.h"
#include "analysis/lineage.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "pushdown/filter.h"
#include "pushdown/matching.h"
#include "pushdown/semijoin.h"

/* A column that all groups of a level are keyed by. */
typedef struct GroupKey
{
	Expr *expr;
	Oid eqop;
} GroupKey;

/* A KeyMatcher: is this the GroupKey's expression, under its operator? */
static bool
is_group_key(Expr *expr, Oid eqop, void *arg)
{
	GroupKey *key = arg;

	return eqop == key->eqop && equal(expr, key->expr);
}

/* The columns of one relation that the level's groups all keep apart. */
static List *
group_keys(QueryLevel *level)
{
	Query *query = level->query;
	List *clauses = query->distinctClause;
	List *keys = NIL;
	int rti = 0;
	ListCell *lc;

	if (query->hasWindowFuncs)
		clauses =
			linitial_node(WindowClause, query->windowClause)->partitionClause;
	foreach(lc, clauses)
	{
		GroupKey *key = palloc(sizeof(GroupKey));
		Node *expr = ungrouped(
			query, get_sortgroupclause_expr(lfirst(lc), query->targetList));
		Node *flat = on_scanned_columns(query, expr);

		key->expr = (Expr *) expr;
		key->eqop = lfirst_node(SortGroupClause, lc)->eqop;
		if (clause_spanning_groups(query, is_group_key, key) != NULL ||
			!can_move(expr, level->rewrite->params_known) ||
			!is_safe_comparison(key->eqop) ||
			(level->below_barrier &&
			 !get_func_leakproof(get_opcode(key->eqop))) ||
			sole_relation(flat) <= 0 ||
			(rti != 0 && rti != sole_relation(flat)))
			continue;
		rti = sole_relation(flat);
		keys = lappend(keys, key);
	}
	return keys;
}

/* Relabel an expression to the input type of an operator, if it has another. */
static Expr *
as_operand(Node *expr, Oid opno)
{
	Oid type;
	Oid same;

	op_input_types(opno, &type, &same);
	if (exprType(expr) == type || IsPolymorphicType(type))
		return (Expr *) expr;
	return (Expr *) makeRelabelType((Expr *) expr, type, -1,
									exprCollation(expr), COERCE_IMPLICIT_CAST);
}

/* Build "expr IS NULL". */
static Node *
is_null(Expr *expr)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Node *) test;
}

/*
 * Build "keys IN (the probe's keys)".  NULL is a group too, and equals nothing,
 * so rows with a NULL key all pass.
 */
static Node *
in_matching_groups(QueryLevel *level, List *keys, Query *probe)
{
	List *tests = NIL;
	List *arms = NIL;
	ListCell *lc;

	foreach(lc, keys)
	{
		GroupKey *key = lfirst(lc);
		Node *output = (Node *) copyObject(key->expr);

		IncrementVarSublevelsUp(output, 1, 1);
		output = output_param(add_output(probe, output));
		tests = lappend(tests,
						make_opclause(key->eqop, BOOLOID, false,
									  as_operand((Node *) key->expr, key->eqop),
									  as_operand(output, key->eqop), InvalidOid,
									  exprCollation(output)));
		if (!is_never_null(level->query, key->expr))
			arms = lappend(arms, is_null(key->expr));
	}

	if (arms == NIL || level->rewrite->choice.ignore_nulls)
		return make_semi_join(tests, probe);
	level->rewrite->keeps_nulls = true;
	return (Node *) make_orclause(lappend(arms, make_semi_join(tests, probe)));
}

/*
 * May a level's input be read once more, as a probe?  As written, a shared CTE
 * on one table tests each row, so there a probe raises no new error.
 */
static bool
may_repeat_input(QueryLevel *level, Query *input)
{
	if (level->computed_whole && sole_table(input) != NULL)
		return why_not_repeatable(input) == NULL;
	return may_repeat(level, input, level->name);
}

/*
 * Given conditions that an input row must meet to show in the level's output,
 * add a filter for the groups that have such a row.
 */
List *
add_group_filter(QueryLevel *level, List *filters, List *on_rows)
{
	Query *query = level->query;
	Condition filter = {.checked = true, .derived = true, .pending = true};
	List *conditions = selective_among(on_rows);
	List *keys;
	Query *probe;

	if (conditions == NIL || (keys = group_keys(level)) == NIL ||
		!step_is_chosen(level->rewrite, level->id, STEP_GROUPS))
		return filters;

	probe = input_of(query);
	if (!may_repeat_input(level, probe) ||
		!afford_copy(level->rewrite, (Node *) probe))
		return filters;

	probe = copyObject(probe);
	add_conditions(
		probe, list_concat(conditions, selective_among(filter_exprs(filters))));
	IncrementVarSublevelsUp((Node *) probe, 1, 1);
	remark(level->rewrite, "\"%s\" computes only the groups that can match",
		   level->name);
	return add_filter(filters, &filter, in_matching_groups(level, keys, probe));
}
