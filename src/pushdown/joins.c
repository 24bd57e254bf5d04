/*
 * joins.c
 *	  What a join tree implies about each of its relations.
 *
 * The "facts" at a node of the tree are filters such that a row of the node
 * matters to the result only as part of a combination of rows that satisfies
 * them all.  They may mention any relation of the level.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "analysis/equality.h"
#include "analysis/errors.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "internals/compat.h"
#include "pushdown/filter.h"
#include "pushdown/joins.h"
#include "pushdown/keys.h"

/* Which conditions of a fact to keep. */
typedef struct Extraction
{
	QueryLevel *level;
	const Condition *fact;
	int rti;
} Extraction;

/* Add the conjuncts of a WHERE or ON clause to a list of facts. */
static List *
add_quals(QueryLevel *level, List *facts, Node *quals)
{
	ListCell *lc;

	foreach(lc, conjuncts_of(on_scanned_columns(level->query, quals)))
	{
		Node *condition = lfirst(lc);
		Condition fact = {.checked = may_push_subquery_test(level, condition)};

		/* The planner takes a single value into a subquery, but no list. */
		fact.derived = IsA(condition, SubLink);
		facts = add_filter(facts, &fact, condition);
	}
	return facts;
}

static Relids
relations_of(Node *node)
{
	return get_relids_in_jointree(node, false);
}

/*
 * The type of a join, given the facts above it.  An outer join is inner on a
 * side whose NULL rows the facts reject.
 */
static JoinType
effective_type(JoinExpr *join, List *facts)
{
	JoinType type = join->jointype;
	Relids real;
	bool keeps_left;
	bool keeps_right;

	if (type == JOIN_INNER)
		return type;

	real = find_nonnullable_rels((Node *) filter_exprs(facts));
	keeps_left =
		type != JOIN_RIGHT && !bms_overlap(real, relations_of(join->rarg));
	keeps_right =
		type != JOIN_LEFT && !bms_overlap(real, relations_of(join->larg));
	if (keeps_left)
		return keeps_right ? JOIN_FULL : JOIN_LEFT;
	return keeps_right ? JOIN_RIGHT : JOIN_INNER;
}

/* Add the conditions that all rows of a node satisfy, if they matter. */
static List *
add_facts_within(QueryLevel *level, List *facts, Node *node)
{
	ListCell *lc;

	check_stack_depth();
	if (IsA(node, FromExpr))
	{
		facts = add_quals(level, facts, ((FromExpr *) node)->quals);
		foreach(lc, ((FromExpr *) node)->fromlist)
			facts = add_facts_within(level, facts, lfirst(lc));
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;
		JoinType type = effective_type(join, facts);

		if (type == JOIN_INNER)
			facts = add_quals(level, facts, join->quals);
		if (type == JOIN_INNER || type == JOIN_LEFT)
			facts = add_facts_within(level, facts, join->larg);
		if (type == JOIN_INNER || type == JOIN_RIGHT)
			facts = add_facts_within(level, facts, join->rarg);
	}
	return facts;
}

/*
 * The facts that hold on the nullable side of an outer join.
 *
 * Removing a row from that side can put a row of NULLs in its place.  So of the
 * facts above, only those on other relations hold there.
 */
static List *
facts_on_nullable_side(QueryLevel *level, List *facts, JoinExpr *join,
					   Node *side)
{
	Relids nullable = relations_of(side);
	List *result = NIL;
	ListCell *lc;

	foreach(lc, facts)
	{
		Condition *fact = lfirst(lc);

		if (!bms_overlap(pull_varnos(NULL, fact->expr), nullable))
			result = lappend(result, fact);
	}
	return add_facts_within(level, add_quals(level, result, join->quals), side);
}

/* Note the facts at each relation below a node, given those at the node. */
static void
distribute_facts(QueryLevel *level, Node *node, List *facts, List **result)
{
	ListCell *lc;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
		result[((RangeTblRef *) node)->rtindex] = facts;
	else if (IsA(node, FromExpr))
	{
		foreach(lc, ((FromExpr *) node)->fromlist)
			distribute_facts(level, lfirst(lc), facts, result);
	}
	else
	{
		JoinExpr *join = castNode(JoinExpr, node);
		JoinType type = effective_type(join, facts);

		foreach(lc, list_make2(join->larg, join->rarg))
		{
			Node *side = lfirst(lc);
			List *below = facts;

			if (type == JOIN_FULL)
				below = add_facts_within(level, NIL, side);
			else if (type == (side == join->larg ? JOIN_RIGHT : JOIN_LEFT))
				below = facts_on_nullable_side(level, facts, join, side);
			distribute_facts(level, side, below, result);
		}
	}
}

/*
 * If an expression is a strict, movable equality between relation rti and one
 * other, return it and set *other.  Otherwise return NULL.
 */
OpExpr *
as_join_equality(QueryLevel *level, Node *expr, int rti, int *other)
{
	OpExpr *op = (OpExpr *) expr;
	int left;
	int right;

	if (!is_opclause(expr) || list_length(op->args) != 2)
		return NULL;
	left = sole_relation(linitial(op->args));
	right = sole_relation(lsecond(op->args));
	*other = left == rti ? right : left;
	if ((left != rti && right != rti) || *other <= 0 || *other == rti)
		return NULL;
	if (get_mergejoin_opfamilies(op->opno) == NIL || !op_strict(op->opno) ||
		!can_move(expr, level->rewrite->params_known))
		return NULL;
	return op;
}

/* A ConditionMapper that keeps the movable conditions on one relation. */
static Node *
condition_on_relation(Node *condition, void *arg)
{
	Extraction *extraction = arg;
	QueryLevel *level = extraction->level;
	int rti = sole_relation(condition);

	if (rti != 0 && rti != extraction->rti)
		return NULL;
	if (extraction->fact->checked ||
		can_move(condition, level->rewrite->params_known))
		return condition;

	if (rti != 0 && !checkExprHasSubLink(condition) &&
		is_reducible(rt_fetch(rti, level->query->rtable)))
		remark(
			level->rewrite,
			"a filter on \"%s\" stays in place, as it could fail on other rows",
			rt_fetch(rti, level->query->rtable)->eref->aliasname);
	return NULL;
}

/* The filters on a relation that the facts state, without equalities' help. */
static List *
direct_filters(QueryLevel *level, List *facts, int rti)
{
	List *filters = NIL;
	ListCell *lc;

	foreach(lc, facts)
	{
		Condition fact = *(Condition *) lfirst(lc);
		Extraction extraction = {level, &fact, rti};
		Node *expr = weaken(fact.expr, condition_on_relation, &extraction);

		if (expr == NULL || sole_relation(expr) != rti)
			continue;
		if (!equal(expr, fact.expr))
			fact.derived = true;
		filters = add_filter(filters, &fact, expr);
	}
	return filters;
}

/* Carry the filters on one column of an equality over to the other. */
static List *
add_carried_filters(List *filters, OpExpr *op, int rti, List *candidates)
{
	Var *left = (Var *) strip_relabel(linitial(op->args));
	Var *right = (Var *) strip_relabel(lsecond(op->args));
	Equality equality = {op->opno, op->inputcollid};
	Var *from;
	Var *to;
	ListCell *lc;

	if (!IsA(left, Var) || !IsA(right, Var) || left->vartype != right->vartype)
		return filters;
	from = left->varno == rti ? right : left;
	to = left->varno == rti ? left : right;

	foreach(lc, candidates)
	{
		Condition carried = *(Condition *) lfirst(lc);

		carried.derived = true;
		if (equal(vars_of(carried.expr), list_make1(from)) &&
			treats_equals_alike(carried.expr, from, equality))
			filters =
				add_filter(filters, &carried, replace_vars(carried.expr, to));
	}
	return filters;
}

/*
 * The filters of a relation, with those that follow from filters on columns
 * that it is joined to.  "seen" keeps the search from going in circles.
 */
static List *
transitive_filters(QueryLevel *level, List *facts, int rti, Relids *seen)
{
	List *filters = direct_filters(level, facts, rti);
	List **partners =
		palloc0((list_length(level->query->rtable) + 1) * sizeof(List *));
	ListCell *lc;

	check_stack_depth();
	*seen = bms_add_member(*seen, rti);
	foreach(lc, facts)
	{
		int other;
		OpExpr *op = as_join_equality(level, ((Condition *) lfirst(lc))->expr,
									  rti, &other);

		if (op == NULL)
			continue;
		if (!bms_is_member(other, *seen))
			partners[other] = transitive_filters(level, facts, other, seen);
		filters = add_carried_filters(filters, op, rti, partners[other]);
	}
	return filters;
}

/* All filters on a relation that need no reading of another one. */
List *
plain_filters(QueryLevel *level, List *facts, int rti)
{
	Relids seen = NULL;

	return transitive_filters(level, facts, rti, &seen);
}

/* Has the query a range table entry for which is_reducible() holds? */
static bool
has_reducible_entry(Query *query)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		if (is_reducible(lfirst(lc)))
			return true;
	}
	return false;
}

/* The filters on each relation of a level, by range table index. */
List **
filters_on_relations(QueryLevel *level, List *inherited)
{
	Query *query = level->query;
	Node *tree = (Node *) query->jointree;
	int count = list_length(query->rtable);
	List **result = palloc0((count + 1) * sizeof(List *));
	List *known = NIL;
	ListCell *lc;

	/* The join tree of MERGE does not show its outer join yet. */
	if (tree == NULL || query->commandType == CMD_MERGE ||
		contain_volatile_functions(tree))
		return result;
	if (inherited == NIL && !has_reducible_entry(query))
		return result;

	foreach(lc, inherited)
	{
		Condition *filter = lfirst(lc);

		known =
			add_filter(known, filter, on_scanned_columns(query, filter->expr));
	}
	distribute_facts(level, tree, add_facts_within(level, known, tree), result);

	for (int rti = 1; rti <= count; rti++)
	{
		RangeTblEntry *rte = rt_fetch(rti, query->rtable);
		List *facts = result[rti];

		CHECK_FOR_INTERRUPTS();
		if (inherited == NIL && rte->rtekind != RTE_SUBQUERY &&
			rte->rtekind != RTE_CTE)
			result[rti] = NIL;
		else
			result[rti] = plain_filters(level, facts, rti);
		if (is_reducible(rte))
			result[rti] = add_key_filters(level, facts, rti, result[rti]);
	}
	return result;
}
