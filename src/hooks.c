/*
 * hooks.c
 *	  The hooks into the server's planner and executor.
 *
 * Every statement comes through here, and most have no use for partexec.  For
 * a short one, even a call into another file shows as a miss of the cache.  So
 * each hook first makes sure that there is something to do.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "block/block.h"
#include "hooks.h"
#include "internals/compat.h"
#include "local/planner/local.h"
#include "package/current.h"
#include "package/partition_bounds.h"
#include "package/selection.h"
#include "pushdown/pushdown.h"
#include "pushdown/trial.h"
#include "routing/routing.h"
#include "run/execute/execute.h"

static planner_hook_type own_planner;

static planner_hook_type next_planner;
static set_rel_pathlist_hook_type next_rel_paths;
static set_join_pathlist_hook_type next_join_paths;
static create_upper_paths_hook_type next_upper_paths;
static ExecutorRun_hook_type next_executor_run;
static ExecutorEnd_hook_type next_executor_end;

static bool
may_execute_locally(const Query *query)
{
	return query->hasWindowFuncs || query->hasDistinctOn ||
		   (query->hasAggs && query->groupClause != NIL);
}

static bool
has_one_level(const Query *query)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		RTEKind kind = lfirst_node(RangeTblEntry, lc)->rtekind;

		if (kind == RTE_SUBQUERY || kind == RTE_FUNCTION)
			return false;
	}
	return !query->hasSubLinks && query->cteList == NIL;
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options,
			   ParamListInfo parameters)
{
	if (current_package == NULL && has_one_level(query) &&
		!may_execute_locally(query))
		return next_planner(query, text, options, parameters);
	return own_planner(query, text, options, parameters);
}

static void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (current_trial != NULL)
		correct_row_estimate(root, rel, rte);
	if (next_rel_paths != NULL)
		next_rel_paths(root, rel, rti, rte);
	if (rte->rtekind == RTE_FUNCTION)
		add_block_path(rel, rte);
	if (current_package != NULL)
	{
		prune_hash_partition(rel, rte);
		consider_routing(root, rel, rte);
		if (current_package->in_block)
			skip_own_bounds(rel, rte);
	}
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
			   RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	if (current_trial != NULL)
		materialize_inner_subqueries(root, join);
	if (next_join_paths != NULL)
		next_join_paths(root, join, outer, inner, type, extra);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	if (current_trial != NULL)
		observe_upper_rel(root, kind, input, output);
	if (may_execute_locally(root->parse))
		add_local_paths(root, kind, input, output, extra);
	if (next_upper_paths != NULL)
		next_upper_paths(root, kind, input, output, extra);
}

static void
run_executor(QueryDesc *query, ScanDirection direction,
			 uint64 count EXECUTE_ONCE(bool once))
{
	if (blocks_in_use)
		run_with_blocks(next_executor_run, query, direction,
						count EXECUTE_ONCE(once));
	else
		next_executor_run(query, direction, count EXECUTE_ONCE(once));
}

static void
end_executor(QueryDesc *query)
{
	if (current_package != NULL)
		count_rows_written(query);
	next_executor_end(query);
}

void
hooks_install(void)
{
	next_planner = planner_hook ? planner_hook : standard_planner;
	next_rel_paths = set_rel_pathlist_hook;
	next_join_paths = set_join_pathlist_hook;
	next_upper_paths = create_upper_paths_hook;
	next_executor_run =
		ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	next_executor_end =
		ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;

	/* The selection comes first, so that all the others see it. */
	own_planner = with_selection(with_routing(
		with_blocks(with_pushdown(with_local_execution(next_planner)))));

	planner_hook = plan_statement;
	set_rel_pathlist_hook = add_rel_paths;
	set_join_pathlist_hook = add_join_paths;
	create_upper_paths_hook = add_upper_paths;
	ExecutorRun_hook = run_executor;
	ExecutorEnd_hook = end_executor;
}
