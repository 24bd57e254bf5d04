/*
 * times.c
 *	  Evaluating now() and its kin in a query, once and for all.
 *
 * Columns' defaults are left alone.  A row that got the time at which a long run
 * began could appear behind the position of a delta.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "analysis/times.h"

static bool
is_start_time(Node *node)
{
	if (IsA(node, FuncExpr))
		return ((FuncExpr *) node)->funcid == F_NOW ||
			   ((FuncExpr *) node)->funcid == F_TRANSACTION_TIMESTAMP ||
			   ((FuncExpr *) node)->funcid == F_STATEMENT_TIMESTAMP;
	return IsA(node, SQLValueFunction) && exprType(node) != NAMEOID;
}

static Node *
constant_of(Node *expr)
{
	return (Node *) evaluate_expr((Expr *) expr, exprType(expr),
								  exprTypmod(expr), InvalidOid);
}

/* age() of one argument counts from today's midnight. */
static void
give_age_its_date(FuncExpr *call)
{
	bool has_zone = call->funcid == F_AGE_TIMESTAMPTZ;
	SQLValueFunction *today = makeNode(SQLValueFunction);

	today->op = SVFOP_CURRENT_DATE;
	today->type = DATEOID;
	today->typmod = -1;
	call->funcid =
		has_zone ? F_AGE_TIMESTAMPTZ_TIMESTAMPTZ : F_AGE_TIMESTAMP_TIMESTAMP;
	call->args =
		lcons(constant_of((Node *) makeFuncExpr(
				  has_zone ? F_TIMESTAMPTZ_DATE : F_TIMESTAMP_DATE,
				  has_zone ? TIMESTAMPTZOID : TIMESTAMPOID, list_make1(today),
				  InvalidOid, InvalidOid, COERCE_EXPLICIT_CAST)),
			  call->args);
}

/* Where defaults can stand, only what has a place in the text is evaluated. */
static Node *
evaluate_times(Node *node, bool *has_defaults)
{
	bool inside = node != NULL && IsA(node, Query) &&
				  ((Query *) node)->commandType != CMD_SELECT;
	bool is_default;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, evaluate_times,
										   &inside, 0);
	if (IsA(node, FromExpr))
		return expression_tree_mutator(node, evaluate_times, &inside);

	is_default = *has_defaults &&
				 (IsA(node, FuncExpr) || IsA(node, SQLValueFunction)) &&
				 exprLocation(node) < 0;
	if (is_start_time(node) && !is_default)
		return constant_of(node);

	node = expression_tree_mutator(node, evaluate_times, has_defaults);
	if (IsA(node, FuncExpr) && !is_default &&
		(((FuncExpr *) node)->funcid == F_AGE_TIMESTAMPTZ ||
		 ((FuncExpr *) node)->funcid == F_AGE_TIMESTAMP))
		give_age_its_date((FuncExpr *) node);
	return node;
}

/* A copy of a query or an expression, with the transaction's time in it. */
Node *
with_times_as_constants(Node *node)
{
	bool has_defaults = false;

	return evaluate_times(node, &has_defaults);
}
