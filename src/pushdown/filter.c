/*
 * filter.c
 *	  Operations on the expressions of filters.
 *
 * A filter's expression may hold a SubLink, but that one's subquery never
 * refers to the filter's own query level.  Expressions are shared freely and
 * never changed in place.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"

#include "analysis/joins.h"
#include "internals/compat.h"
#include "pushdown/filter.h"

/* A copy of a filter, with another expression. */
static Condition *
filter_with(const Condition *filter, Node *expr)
{
	Condition *result = palloc(sizeof(Condition));

	*result = *filter;
	result->expr = expr;
	return result;
}

/* A new list that also has the conjuncts of an expression, as such filters. */
List *
add_filter(List *filters, const Condition *filter, Node *expr)
{
	List *known = filter_exprs(filters);
	ListCell *lc;

	filters = list_copy(filters);
	foreach(lc, conjuncts_of(expr))
	{
		if (!list_member(known, lfirst(lc)))
			filters = lappend(filters, filter_with(filter, lfirst(lc)));
	}
	return filters;
}

/* The expressions of a list of filters. */
List *
filter_exprs(List *filters)
{
	List *exprs = NIL;
	ListCell *lc;

	foreach(lc, filters)
		exprs = lappend(exprs, ((Condition *) lfirst(lc))->expr);
	return exprs;
}

/*
 * Map the conditions under the ANDs and ORs of an expression.  One that is
 * given up counts as true, so the result follows from the expression.  Returns
 * NULL if nothing is left.
 */
Node *
weaken(Node *expr, ConditionMapper map, void *arg)
{
	List *kept = NIL;
	ListCell *lc;

	check_stack_depth();
	if (!is_andclause(expr) && !is_orclause(expr))
		return map(expr, arg);

	foreach(lc, ((BoolExpr *) expr)->args)
	{
		Node *part = weaken(lfirst(lc), map, arg);

		if (part != NULL)
			kept = lappend(kept, part);
		else if (is_orclause(expr))
			return NULL;
	}
	if (list_length(kept) <= 1)
		return kept == NIL ? NULL : linitial(kept);
	return (Node *) makeBoolExpr(((BoolExpr *) expr)->boolop, kept, -1);
}

/* Replace the Vars of the next query level up, for move_down(). */
static Node *
move_down_mutator(Node *node, List *columns)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var) || var->varlevelsup != 1)
		return expression_tree_mutator(node, move_down_mutator, columns);
	if (columns != NIL)
		return (Node *) copyObject(
			list_nth_node(TargetEntry, columns, var->varattno - 1)->expr);
	return (Node *) makeVar(1, var->varattno, var->vartype, var->vartypmod,
							var->varcollid, 0);
}

/*
 * Restate an expression on one relation for a query level further down.  Its
 * columns become the entries of a target list or, given none, the same columns
 * of that level's first relation.
 */
Node *
move_down(Node *expr, List *columns)
{
	expr = copyObject(expr);
	IncrementVarSublevelsUp(expr, 1, 0);
	return move_down_mutator(expr, columns);
}

/* Put one Var in the place of all those of the expression's own level. */
Node *
replace_vars(Node *expr, Var *replacement)
{
	if (expr == NULL)
		return NULL;
	if (IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0)
		return (Node *) copyObject(replacement);
	return expression_tree_mutator(expr, replace_vars, replacement);
}

static bool
vars_of_walker(Node *node, List **vars)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == 0)
		*vars = list_append_unique(*vars, node);
	return expression_tree_walker(node, vars_of_walker, vars);
}

/* The distinct Vars of the expression's own level, outside subqueries. */
List *
vars_of(Node *expr)
{
	List *vars = NIL;

	vars_of_walker(expr, &vars);
	return vars;
}

/* The one relation that an expression reads: 0 for none, -1 for several. */
int
sole_relation(Node *expr)
{
	int rti = 0;
	ListCell *lc;

	foreach(lc, vars_of(expr))
	{
		Var *var = lfirst(lc);

		if (rti != 0 && rti != var->varno)
			return -1;
		rti = var->varno;
	}
	return rti;
}

static bool
has_outer_vars_walker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup > 0;
	return expression_tree_walker(node, has_outer_vars_walker, context);
}

/* Does an expression, outside its subqueries, read an enclosing query's row? */
bool
has_outer_vars(Node *expr)
{
	return has_outer_vars_walker(expr, NULL);
}
