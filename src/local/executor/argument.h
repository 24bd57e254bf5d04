/*
 * argument.h
 *	  Evaluating a function's arguments on the exchange's rows.
 */
#ifndef PARTEXEC_ARGUMENT_H
#define PARTEXEC_ARGUMENT_H

#include "executor/executor.h"

#include "local/executor/rows.h"

/* Where expressions are evaluated.  Their Vars are the exchange's columns. */
typedef struct Evaluator
{
	PlanState *parent;
	const RowLayout *layout;
	TupleTableSlot *slot;
	ExprContext *econtext; /* its per-tuple memory holds the results */
} Evaluator;

/* A plain column is fetched directly; anything else has an expression. */
typedef struct Argument
{
	RowColumn column;
	ExprState *expression;
	const Evaluator *evaluator;
} Argument;

extern bool can_evaluate_freely(Node *node);
extern const RowColumn *column_of(const Evaluator *evaluator, Expr *expr);
extern Argument *argument_create(const Evaluator *evaluator, Expr *expr);
extern Datum argument_evaluate(const Argument *argument, const Row *row,
							   bool *isnull);

static pg_attribute_always_inline Datum
argument_value(const Argument *argument, const Row *row, bool *isnull)
{
	if (argument->expression != NULL)
		return argument_evaluate(argument, row, isnull);
	*isnull = row_is_null(row, &argument->column);
	return row_value(row, &argument->column);
}

/* Does the row pass a filter, which may be NULL?  Frees earlier results. */
static inline bool
row_passes(const Argument *filter, const Row *row)
{
	bool isnull;

	if (filter == NULL)
		return true;
	ResetExprContext(filter->evaluator->econtext);
	return DatumGetBool(argument_value(filter, row, &isnull)) && !isnull;
}

#endif
