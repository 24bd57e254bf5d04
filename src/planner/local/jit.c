/*
 * jit.c
 *	  Deciding on just-in-time compilation without the exchanges' cost.
 *
 * The server decides by the cost of the whole plan.  An exchange evaluates no
 * expression, nor does a plain scan below it, so compiling can only speed up
 *the rest, which is often over sooner than the compiler has loaded.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "optimizer/planner.h"

#include "planner/local/stage.h"

static planner_hook_type next_planner_hook = NULL;

/* Of the plan that is being made. */
static Cost uncompiled_cost = 0;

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

void
jit_note_exchange(const Path *exchange, Plan *input)
{
	uncompiled_cost += exchange->total_cost;
	if (!is_plain_scan(input))
		uncompiled_cost -= input->total_cost;
}

static void
reconsider_jit(PlannedStmt *statement)
{
	/* A threshold of zero still means always. */
	Cost rest = Max(statement->planTree->total_cost - uncompiled_cost, 1);

	if (rest <= jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
	if (rest <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (rest <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options,
			   ParamListInfo parameters)
{
	Cost outer = uncompiled_cost;
	PlannedStmt *statement;

	uncompiled_cost = 0;
	statement = (next_planner_hook != NULL
					 ? next_planner_hook
					 : standard_planner)(query, text, options, parameters);
	if (uncompiled_cost > 0)
		reconsider_jit(statement);
	uncompiled_cost = outer;
	return statement;
}

void
jit_install_hook(void)
{
	next_planner_hook = planner_hook;
	planner_hook = plan_statement;
}
