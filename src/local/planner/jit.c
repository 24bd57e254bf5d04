/*
 * jit.c
 *	  Deciding on just-in-time compilation without the exchanges' cost.
 *
 * The server decides by the cost of the whole plan.  An exchange evaluates no
 * expression, nor does a plain scan below it, so compiling can only speed up
 * the rest, which is often over sooner than the compiler has loaded.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "nodes/plannodes.h"

#include "local/planner/step.h"

/* Is this a sequential scan that neither filters nor computes anything? */
static bool
is_plain_scan(Plan *plan)
{
	ListCell *lc;

	foreach(lc, plan->targetlist)
	{
		if (!IsA(lfirst_node(TargetEntry, lc)->expr, Var))
			return false;
	}
	return IsA(plan, SeqScan) && plan->qual == NIL;
}

/* The part of an exchange's cost that compiling cannot reduce. */
Cost
uncompiled_cost(const Path *exchange, Plan *input)
{
	return exchange->total_cost -
		   (is_plain_scan(input) ? 0 : input->total_cost);
}

/*
 * Withdraw the JIT options whose thresholds a plan passes only by the cost that
 * compiling cannot reduce.
 */
void
reconsider_jit(PlannedStmt *statement, Cost uncompiled)
{
	/* A threshold of zero still means always. */
	Cost rest = Max(statement->planTree->total_cost - uncompiled, 1);

	if (rest <= jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
	if (rest <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (rest <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
}
