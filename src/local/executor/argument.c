/*
 * argument.c
 *	  Evaluating a function's arguments on the exchange's rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"

#include "analysis/lineage.h"
#include "local/executor/argument.h"

/*
 * May the operator evaluate this expression?  It may do so more or less often
 * than the server's node would, and it sets up a second copy, which a subplan
 * cannot have.
 */
bool
can_evaluate_freely(Node *node)
{
	return !contain_volatile_functions(node) && !contain_subplans(node);
}

/* The column of the exchange that an expression is, or NULL if it is none. */
const RowColumn *
column_of(const Evaluator *evaluator, Expr *expr)
{
	Var *var = (Var *) strip_relabel((Node *) expr);

	if (!IsA(var, Var))
		return NULL;
	Assert(var->varno == OUTER_VAR);
	Assert(var->varattno <= evaluator->layout->ncolumns);
	return &evaluator->layout->columns[var->varattno - 1];
}

/* Prepare an expression for evaluation on rows.  Returns NULL for NULL. */
Argument *
argument_create(const Evaluator *evaluator, Expr *expr)
{
	Argument *argument;
	const RowColumn *column;

	if (expr == NULL)
		return NULL;

	argument = palloc0(sizeof(Argument));
	argument->evaluator = evaluator;
	column = column_of(evaluator, expr);
	if (column != NULL)
		argument->column = *column;
	else
	{
		argument->expression = ExecInitExpr(expr, evaluator->parent);
		argument->column.length = get_typlen(exprType((Node *) expr));
	}
	return argument;
}

/*
 * Evaluate an argument that is not a plain column.  The value may go into many
 * rows, so an expanded object is made read-only.
 */
Datum
argument_evaluate(const Argument *argument, const Row *row, bool *isnull)
{
	const Evaluator *evaluator = argument->evaluator;
	Datum value;

	CHECK_FOR_INTERRUPTS();
	row_store(evaluator->layout, row, evaluator->slot);
	evaluator->econtext->ecxt_outertuple = evaluator->slot;
	value = ExecEvalExprSwitchContext(argument->expression, evaluator->econtext,
									  isnull);
	return MakeExpandedObjectReadOnly(value, *isnull, argument->column.length);
}
