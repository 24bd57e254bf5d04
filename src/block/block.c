/*
 * block.c
 *	  What blocks must know of the statement around them.
 */
#include "postgres.h"

#include "block/block.h"
#include "block/scan.h"
#include "block/statement.h"
#include "internals/compat.h"
#include "package/partition_bounds.h"

static planner_hook_type next_planner;

/* Has this process ever started a statement that has a block? */
bool blocks_in_use = false;

/* The statement being planned has one block, and tolerates parallel mode. */
static bool block_is_alone = false;

/* The innermost running executor, unless it will stop short of its last row. */
static const EState *completing = NULL;

/* Call the next planner, with block_is_alone set for that time. */
static PlannedStmt *
plan_with(bool alone, Query *parse, const char *text, int options,
		  ParamListInfo parameters)
{
	bool outer = block_is_alone;
	PlannedStmt *plan;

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
	keep_hash_bounds_local(query);
	return plan_with(false, query, text, options, NULL);
}

/*
 * The planner hook.  Within a package, it lets a foreign server compute what it
 * can.  Outside, it finds out whether a block's workers may go on running while
 * the rest of the statement does.
 */
static PlannedStmt *
block_planner(Query *parse, const char *text, int options,
			  ParamListInfo parameters)
{
	Hazards hazards = {0};

	if (current_package != NULL)
	{
		parse = feed_from_server(parse, parameters);
		keep_hash_bounds_local(parse);
	}
	else if ((options & CURSOR_OPT_PARALLEL_OK) &&
			 parse->commandType == CMD_SELECT)
		hazards = expression_hazards((Node *) parse);
	return plan_with(hazards.blocks == 1 && !hazards.unsafe, parse, text,
					 options, parameters);
}

/* Wrap a planner in the hook of blocks. */
planner_hook_type
with_blocks(planner_hook_type planner)
{
	next_planner = planner;
	return block_planner;
}

/* Give a function in FROM the path of a block, if it is partexec.query(). */
void
add_block_path(RelOptInfo *rel, RangeTblEntry *rte)
{
	consider_block(rel, rte, block_is_alone);
}

/* Is this the innermost running executor, and will it fetch all its rows? */
bool
runs_to_completion(const EState *estate)
{
	return estate == completing;
}

/* Run an executor, and note meanwhile whether it will fetch all its rows. */
void
run_with_blocks(ExecutorRun_hook_type run, QueryDesc *query,
				ScanDirection direction, uint64 count EXECUTE_ONCE(bool once))
{
	const EState *outer = completing;

	completing =
		count == 0 && !(query->estate->es_top_eflags & EXEC_FLAG_BACKWARD)
			? query->estate
			: NULL;
	PG_TRY();
	{
		run(query, direction, count EXECUTE_ONCE(once));
	}
	PG_FINALLY();
	{
		completing = outer;
	}
	PG_END_TRY();
}

/* Register the plan node, so that plans that have it can be read back. */
void
block_init(void)
{
	RegisterCustomScanMethods(&block_scan_methods);
}

/*
 * The support function of partexec.query().  It does nothing, but the planner's
 * call of it loads the library in time for the first block's paths.
 */
PG_FUNCTION_INFO_V1(partexec_query_support);
Datum
partexec_query_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}
