/*
 * levels.c
 *	  Taking filters from the output of a query level to its input.
 *
 * A filter passes a grouping, a window or DISTINCT if it keeps or removes
 * each group whole.  One that does not may still tell which groups matter.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "analysis/equality.h"
#include "analysis/errors.h"
#include "analysis/groups.h"
#include "analysis/lineage.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "pushdown/filter.h"
#include "pushdown/levels.h"
#include "pushdown/marks.h"
#include "pushdown/matching.h"

/* A condition's use of one output column. */
typedef struct ColumnUse
{
	Node *condition;
	Var *var;
	Expr *column;
} ColumnUse;

/* Put the expressions of a query's output columns in their place. */
static Node *
move_into(Query *query, Node *expr)
{
	return ungrouped(query, move_down(expr, query->targetList));
}

/*
 * A KeyMatcher: is this grouping column the one that a condition uses, and does
 * the condition treat its equal values alike?
 */
static bool
column_is_key(Expr *expr, Oid eqop, void *arg)
{
	ColumnUse *use = arg;
	Equality equality = {eqop, exprCollation((Node *) expr)};

	return equal(expr, use->column) &&
		   treats_equals_alike(use->condition, use->var, equality);
}

/*
 * Does the statement as written compute this column for each input row?
 *
 * A shared CTE on one table computes its keys for every row that passes its
 * WHERE clause.  On those rows, even a key that can fail raises no new error.
 * But the planner may add parts of HAVING to that clause.
 */
static bool
is_computed_for_all(QueryLevel *level, Node *column)
{
	return level->computed_whole && sole_table(level->query) != NULL &&
		   level->query->havingQual == NULL && !level->query->hasSubLinks &&
		   !expression_returns_set(column);
}

/* Build "CASE WHEN guard THEN condition ELSE false END". */
static Node *
only_if(Node *guard, Node *condition)
{
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = (Expr *) copyObject(guard);
	when->result = (Expr *) condition;
	when->location = -1;
	result->casetype = exprType(condition);
	result->args = list_make1(when);
	result->defresult = (Expr *) makeBoolConst(false, false);
	result->location = -1;
	return (Node *) result;
}

/* Note for the trace what keeps a filter out of a level.  Returns NULL. */
static Node *
stays_above(QueryLevel *level, const char *obstacle)
{
	remark(level->rewrite, "a filter on \"%s\" stays above %s", level->name,
		   obstacle);
	return NULL;
}

/* Restate a condition on the level's keys for its input. */
static Node *
condition_on_keys(Node *condition, void *arg)
{
	QueryLevel *level = arg;
	Query *query = level->query;
	Node *guard = NULL;
	ListCell *lc;

	foreach(lc, vars_of(condition))
	{
		ColumnUse use = {condition, lfirst(lc),
						 output_for_var(query, lfirst(lc))};
		const char *clause;

		if (use.column == NULL)
			return stays_above(level, "a conversion");
		clause = clause_spanning_groups(query, column_is_key, &use);
		if (clause != NULL)
			return stays_above(level, clause);
		if (can_move((Node *) use.column, level->rewrite->params_known))
			continue;
		if (!is_computed_for_all(level, (Node *) use.column) ||
			checkExprHasSubLink(condition))
			return stays_above(level, "an expression that could fail");
		guard = query->jointree->quals;
	}

	condition = move_into(query, condition);
	return guard == NULL ? condition : only_if(guard, condition);
}

/*
 * Restate an expression on a query's output for the input row that an output
 * row takes its columns from.  Returns NULL if they are not of one row.
 */
Node *
on_input_row(Query *query, Node *expr, bool params_known)
{
	ListCell *lc;

	if (query->groupingSets != NIL || query->setOperations != NULL)
		return NULL;
	foreach(lc, vars_of(expr))
	{
		Node *column = (Node *) output_for_var(query, lfirst(lc));

		if (column == NULL || !can_move(column, params_known))
			return NULL;
	}
	return move_into(query, expr);
}

/* A ConditionMapper for on_input_row(). */
static Node *
condition_on_rows(Node *condition, void *arg)
{
	QueryLevel *level = arg;

	return on_input_row(level->query, condition, level->rewrite->params_known);
}

/* A ConditionMapper that keeps what may pass a security barrier. */
static Node *
if_leakproof(Node *condition, void *arg)
{
	Node *test =
		IsA(condition, SubLink) ? ((SubLink *) condition)->testexpr : condition;

	return contain_leaked_vars(test) ? stays_above(arg, "a security barrier")
									 : condition;
}

/* A filter as it arrives in the level, in the form of the given expression. */
static Condition
inherit(QueryLevel *level, RangeTblEntry *rte, const Condition *filter,
		Node *expr)
{
	Query *query = level->query;
	Condition result = *filter;

	result.checked = true;
	if (query->groupingSets != NIL ||
		!equal(expr, move_into(query, filter->expr)))
		result.derived = true;

	/* In a level that it flattens, the planner has the join to go by. */
	if (level->computed_whole || entry_is_fenced(rte) ||
		(result.derived && combines_rows(query)))
		result.pending = true;
	return result;
}

/* Is the expression free of system columns and whole-row references? */
static bool
reads_only_columns(Node *expr)
{
	ListCell *lc;

	foreach(lc, vars_of(expr))
	{
		if (((Var *) lfirst(lc))->varattno <= 0)
			return false;
	}
	return true;
}

/*
 * Turn filters on the entry that leads to a level into filters on the rows of
 * that level's FROM clause.
 */
List *
filters_on_input(QueryLevel *level, RangeTblEntry *rte, List *filters)
{
	List *result = NIL;
	List *on_rows = NIL;
	ListCell *lc;

	if (filters == NIL)
		return NIL;
	if (contain_volatile_functions((Node *) level->query))
		return (List *) stays_above(level, "a volatile function");

	foreach(lc, filters)
	{
		Condition *filter = lfirst(lc);
		Node *expr = filter->expr;
		Node *input;

		if (rte->security_barrier)
			expr = weaken(expr, if_leakproof, level);
		if (expr == NULL || !reads_only_columns(filter->expr))
			continue;

		if ((input = weaken(expr, condition_on_keys, level)) != NULL)
		{
			Condition inherited = inherit(level, rte, filter, input);

			result = add_filter(result, &inherited, input);
			if (inherited.pending &&
				(is_opclause(expr) || !checkExprHasSubLink(expr)))
				mark_filtered(rte, expr);
		}
		else if ((input = weaken(expr, condition_on_rows, level)) != NULL)
			on_rows = lappend(on_rows, input);
	}
	return add_group_filter(level, result, on_rows);
}

/* Keep a condition that a set operation's duplicates all agree on. */
static Node *
condition_on_duplicates(Node *condition, void *arg)
{
	SetOperationStmt *setop = arg;
	ListCell *lc;

	foreach(lc, vars_of(condition))
	{
		Var *var = lfirst(lc);
		int column = var->varattno - 1;
		Equality equality;

		if (list_nth_oid(setop->colTypes, column) != var->vartype)
			return NULL;
		if (setop->groupClauses == NIL)
			continue;
		equality.opno =
			list_nth_node(SortGroupClause, setop->groupClauses, column)->eqop;
		equality.collation = list_nth_oid(setop->colCollations, column);
		if (!treats_equals_alike(condition, var, equality))
			return NULL;
	}
	return condition;
}

/* Note at each leaf of a set operation the filters that can reach it. */
static void
distribute_to_arms(Node *node, List *filters, List **result)
{
	SetOperationStmt *setop = (SetOperationStmt *) node;
	List *kept = NIL;
	ListCell *lc;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		result[((RangeTblRef *) node)->rtindex] = filters;
		return;
	}

	foreach(lc, filters)
	{
		Condition *filter = lfirst(lc);

		kept = add_filter(kept, filter,
						  weaken(filter->expr, condition_on_duplicates, setop));
	}
	distribute_to_arms(setop->larg, kept, result);
	distribute_to_arms(setop->rarg, kept, result);
}

/* The filters on each arm of a set operation, by range table index. */
List **
filters_on_arms(QueryLevel *level, List *filters)
{
	Query *query = level->query;
	List **result = palloc0((list_length(query->rtable) + 1) * sizeof(List *));

	distribute_to_arms(query->setOperations, filters, result);
	return result;
}
