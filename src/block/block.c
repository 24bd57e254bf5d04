/*
 * block.c
 *	  The hooks of blocks.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "block/block.h"
#include "block/scan.h"
#include "block/statement.h"
#include "compat.h"
#include "planner/partition_bounds.h"

static planner_hook_type next_planner = NULL;
static set_rel_pathlist_hook_type previous_pathlist = NULL;
static ExecutorRun_hook_type next_executor_run = NULL;

/* The statement being planned has one block, and tolerates parallel mode. */
static bool block_is_alone = false;

/* The innermost running executor, unless it will stop short of its last row. */
static const EState *completing = NULL;

static PlannedStmt *
plan_with(bool alone, Query *parse, const char *text, int options,
		  ParamListInfo parameters)
{
	bool outer = block_is_alone;
	PlannedStmt *plan;

	keep_hash_bounds_local(parse);
	block_is_alone = alone;
	PG_TRY();
	{
		plan = next_planner(parse, text, options, parameters);
	}
	PG_FINALLY();
	{
		block_is_alone = outer;
	}
	PG_END_TRY();
	return plan;
}

/* Plan a query that has its selection already, and is to run in this server. */
PlannedStmt *
plan_tied_query(Query *query, const char *text, int options)
{
	return plan_with(false, query, text, options, NULL);
}

static PlannedStmt *
block_planner(Query *parse, const char *text, int options,
			  ParamListInfo parameters)
{
	Hazards hazards = {0};

	if (current_package != NULL)
		parse = feed_from_server(parse, parameters);
	else if ((options & CURSOR_OPT_PARALLEL_OK) &&
			 parse->commandType == CMD_SELECT)
		hazards = expression_hazards((Node *) parse);
	return plan_with(hazards.blocks == 1 && !hazards.unsafe, parse, text,
					 options, parameters);
}

static void
block_pathlist(PlannerInfo *root, RelOptInfo *rel, Index rti,
			   RangeTblEntry *rte)
{
	if (previous_pathlist != NULL)
		previous_pathlist(root, rel, rti, rte);
	if (rte->rtekind == RTE_FUNCTION)
		consider_block(rel, rte, block_is_alone);
}

bool
runs_to_completion(const EState *estate)
{
	return estate == completing;
}

static void
block_executor_run(QueryDesc *query, ScanDirection direction,
				   uint64 count EXECUTE_ONCE(bool once))
{
	const EState *outer = completing;

	completing =
		count == 0 && !(query->estate->es_top_eflags & EXEC_FLAG_BACKWARD)
			? query->estate
			: NULL;
	PG_TRY();
	{
		next_executor_run(query, direction, count EXECUTE_ONCE(once));
	}
	PG_FINALLY();
	{
		completing = outer;
	}
	PG_END_TRY();
}

void
block_init(void)
{
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = block_planner;
	previous_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = block_pathlist;
	next_executor_run =
		ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = block_executor_run;
	RegisterCustomScanMethods(&block_scan_methods);
}

/* Calling it loads the library in time for the first block's paths. */
PG_FUNCTION_INFO_V1(partexec_query_support);
Datum
partexec_query_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}
