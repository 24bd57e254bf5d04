/*
 * local.c
 *	  Partition-local execution of windows and aggregates.
 *
 * The hook offers local paths beside the server's own, and the cheapest wins.
 * A partial path is offered as such too, so that the filters, joins and
 * aggregates of an outer query can go below the Gather.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "local/executor/exchange.h"
#include "local/executor/operator.h"
#include "local/planner/local.h"
#include "local/planner/step.h"
#include "support/trace.h"

/* How far the rows may outgrow their estimate within temp_file_limit. */
#define FILE_MARGIN 4

/* One step of a query, and what its builder needs to know. */
typedef struct Step
{
	UpperRelationKind kind;
	const char *name;
	RelOptInfo *input;
	List *clauses; /* the windows, or HAVING */
	List *keys;	   /* unless there are several windows */
	PathState state;
} Step;

static bool local_execution_enabled = true;

/* The path below one of the server's sorts, windows or groupings, or NULL. */
static Path *
core_subpath(Path *path)
{
	switch (nodeTag(path))
	{
		case T_WindowAggPath:
			return ((WindowAggPath *) path)->subpath;
		case T_AggPath:
			return ((AggPath *) path)->subpath;
		case T_UpperUniquePath:
			return ((UpperUniquePath *) path)->subpath;
		case T_SortPath:
		case T_IncrementalSortPath:
			return ((SortPath *) path)->subpath;
		default:
			return NULL;
	}
}

/*
 * Return the query's active windows in the order of evaluation, and note their
 * run conditions in the state.  The hook is told neither, but the server's path
 * has them.
 */
static List *
active_windows(PathState *state)
{
	RelOptInfo *rel = state->rel;
	List *windows = NIL;

	state->run_conditions = palloc0(
		(list_length(state->root->parse->windowClause) + 1) * sizeof(List *));
	for (Path *path = linitial(rel->pathlist);
		 path != NULL && path->parent == rel; path = core_subpath(path))
	{
		WindowAggPath *window = (WindowAggPath *) path;

		if (!IsA(path, WindowAggPath))
			continue;
		windows = lcons(window->winclause, windows);
		state->run_conditions[window->winclause->winref] =
			window_run_condition(window);
	}
	return windows;
}

/* Has the server found a path for this step that needs no full sort? */
static bool
has_presorted_path(RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, rel->pathlist)
	{
		Path *path = lfirst(lc);

		while (path != NULL && path->parent == rel && !IsA(path, SortPath))
			path = core_subpath(path);
		if (path != NULL && path->parent != rel)
			return true;
	}
	return false;
}

/* Replace each window function by a plain call with the same hazards. */
static Node *
disguise_window_functions(Node *node, void *context)
{
	if (node != NULL && IsA(node, WindowFunc))
	{
		WindowFunc *function = (WindowFunc *) node;

		return (Node *) makeFuncExpr(
			function->winfnoid, function->wintype,
			list_make2(function->args, function->aggfilter), InvalidOid,
			InvalidOid, COERCE_EXPLICIT_CALL);
	}
	return expression_tree_mutator(node, disguise_window_functions, context);
}

/*
 * The server keeps window functions out of workers, since two that compute the
 * same window could order ties differently.  In a partial path each row is
 * computed once, so only their other hazards count.
 */
static bool
windows_are_parallel_safe(const PathState *state, List *windows)
{
	PlannerInfo *root = state->root;
	List *exprs = list_make1(root->processed_tlist);
	ListCell *lc;

	foreach(lc, windows)
	{
		WindowClause *window = lfirst(lc);

		exprs =
			lappend(exprs, list_make3(window->startOffset, window->endOffset,
									  state->run_conditions[window->winref]));
	}
	return is_parallel_safe(root,
							disguise_window_functions((Node *) exprs, NULL));
}

/* Build a step's local path on an input.  Returns NULL if it can have none. */
static Path *
build_path(Step *step, PathState *state, Path *input)
{
	state->share_rows = Max(input->rows, 1);
	state->kept = 1;
	if (step->kind == UPPERREL_WINDOW)
		return build_window_path(state, input, step->clauses);
	if (step->kind == UPPERREL_GROUP_AGG)
		return build_aggregate_path(state, input, step->clauses);
	return build_distinct_path(state, input);
}

/*
 * Offer a step's local path on the cheapest partial input: below a Gather and,
 * if it is partial to the end, as a partial path too.
 */
static void
add_parallel_paths(Step *step)
{
	PathState state = step->state;
	RelOptInfo *rel = state.rel;
	Path *path;

	if (step->input->partial_pathlist == NIL || !step->input->consider_parallel)
		return;

	/* The paths that the relation has by now stay as unsafe as they are. */
	if (step->kind == UPPERREL_WINDOW &&
		windows_are_parallel_safe(&state, step->clauses))
		rel->consider_parallel = true;
	if (!rel->consider_parallel)
		return;

	state.partial = true;
	path = build_path(step, &state, linitial(step->input->partial_pathlist));
	if (path == NULL || (state.partial && !path->parallel_safe))
		return;
	add_path(rel, state.partial ? gather_partial_path(&state, path) : path);

	/*
	 * add_partial_path() may free a path, so it gets one of its own.  Above
	 * set-returning functions, the server would take it to be unsafe again.
	 */
	if (state.partial && !state.root->parse->hasTargetSRFs)
		add_partial_path(
			rel,
			build_path(step, &state, linitial(step->input->partial_pathlist)));
}

/* The share of a path's rows that a LIMIT or a cursor is going to ask for. */
static double
wanted_share(const Step *step, const Path *path)
{
	PlannerInfo *root = step->state.root;
	Query *query = root->parse;
	double share = root->tuple_fraction;

	if (share <= 0 ||
		(step->kind == UPPERREL_GROUP_AGG && query->hasWindowFuncs) ||
		(step->kind != UPPERREL_DISTINCT && query->distinctClause != NIL) ||
		!pathkeys_contained_in(root->sort_pathkeys, path->pathkeys))
		return 1;
	return share < 1 ? share : Min(1, share / path->rows);
}

/*
 * Is one of the server's paths cheaper than any local path could be?
 *
 * A local path must read all input before it returns a row.  If the server's is
 * done by then, or soon after, even planning another would be a loss.
 */
static bool
core_path_suffices(const Step *step)
{
	RelOptInfo *input = step->input;
	Cost least = least_exchange_cost(input->cheapest_total_path);
	ListCell *lc;

	if (input->partial_pathlist != NIL)
		least =
			Min(least, least_exchange_cost(linitial(input->partial_pathlist)));
	least += disabled_nodes_cost(input->cheapest_total_path);

	foreach(lc, step->state.rel->pathlist)
	{
		Path *path = lfirst(lc);

		if (disabled_nodes_cost(path) + path->startup_cost +
				wanted_share(step, path) *
					(path->total_cost - path->startup_cost) <
			least)
			return true;
	}
	return false;
}

/* Why no local path should be offered, or NULL. */
static const char *
find_obstacle(const Step *step)
{
	const PathState *state = &step->state;
	const Path *core = linitial(state->rel->pathlist);
	double bytes = exchanged_bytes(state, step->input->cheapest_total_path);

	if (input_order_may_matter(state->root))
		return "its input is an ordered subquery";

	/* A result of few rows is soon sorted again. */
	if (core->rows > state->input_rows / 10 &&
		stored_in_result_order(state->root, step->keys))
		return "its input is stored in the order of the result";

	/* The server's plan might need no file at all. */
	if (temp_file_limit >= 0 &&
		temp_file_limit < FILE_MARGIN * Max(bytes / 1024, work_mem))
		return "temp_file_limit is too low";
	return NULL;
}

/* Offer the serial and the parallel local paths of a step, if they may pay. */
static void
add_step_paths(Step *step)
{
	PathState *state = &step->state;
	Path *input = step->input->cheapest_total_path;
	const char *obstacle;
	PathState serial;
	Path *path;

	if (core_path_suffices(step))
		return;

	state->target = state->root->upper_targets[step->kind];
	state->input_rows = Max(input->rows, 1);
	state->presorted = has_presorted_path(state->rel);
	obstacle = find_obstacle(step);
	if (obstacle != NULL)
	{
		trace_decision("no local execution of %s: %s", step->name, obstacle);
		return;
	}

	serial = *state;
	path = build_path(step, &serial, input);
	if (path == NULL)
	{
		trace_decision("no local execution of %s: no key can be hashed",
					   step->name);
		return;
	}
	trace_decision("local execution of %s is offered", step->name);
	add_path(state->rel, path);
	add_parallel_paths(step);
}

/*
 * DISTINCT ON needs its ORDER BY to choose rows.  A local path has chosen them
 * without, so it need not sort the result for a query that ignores the order.
 */
static void
add_unsorted_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	Query *query = root->parse;
	PathTarget *target = root->upper_targets[UPPERREL_ORDERED];

	if (!query->hasDistinctOn || query->hasTargetSRFs ||
		query->limitCount != NULL || query->limitOffset != NULL ||
		root->sort_pathkeys == NIL ||
		input->cheapest_total_path->pathkeys != NIL ||
		!output_order_is_ignored(root))
		return;

	add_path(output, (Path *) create_projection_path(
						 root, output, input->cheapest_total_path, target));
	if (output->consider_parallel && input->partial_pathlist != NIL &&
		is_parallel_safe(root, (Node *) target->exprs))
		add_partial_path(
			output,
			(Path *) create_projection_path(
				root, output, linitial(input->partial_pathlist), target));
}

/*
 * The create_upper_paths hook: offer local paths for windows, for GROUP BY with
 * DISTINCT or ordered aggregates, and for DISTINCT ON.
 */
void
add_local_paths(PlannerInfo *root, UpperRelationKind kind, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	Query *query = root->parse;
	Step step = {.kind = kind, .input = input, .state = {root, output}};

	if (!local_execution_enabled || IS_OTHER_REL(output) ||
		output->pathlist == NIL || IS_DUMMY_REL(output) || input == NULL)
		return;

	if (kind == UPPERREL_WINDOW)
	{
		step.name = "windows";
		step.clauses = active_windows(&step.state);
		if (list_length(step.clauses) == 1)
			step.keys =
				linitial_node(WindowClause, step.clauses)->partitionClause;
	}
	else if (kind == UPPERREL_GROUP_AGG && root->numOrderedAggs > 0 &&
			 query->groupClause != NIL && query->groupingSets == NIL)
	{
		step.name = "GROUP BY";
		step.keys = planned_group_clauses(root);
		step.clauses = (List *) ((GroupPathExtraData *) extra)->havingQual;
	}
	else if (kind == UPPERREL_DISTINCT && query->hasDistinctOn)
	{
		step.name = "DISTINCT ON";
		step.keys = query->distinctClause;
	}
	else if (kind == UPPERREL_ORDERED)
		add_unsorted_paths(root, input, output);

	if (step.name != NULL)
		add_step_paths(&step);
}

/* Define the setting, and register the plan nodes for parallel workers. */
void
local_execution_init(void)
{
	DefineCustomBoolVariable(
		"partexec.enable_local_execution",
		"Lets windows, DISTINCT and ordered aggregates, and DISTINCT ON run group by group.",
		NULL, &local_execution_enabled, true, PGC_USERSET, GUC_EXPLAIN, NULL,
		NULL, NULL);

	RegisterCustomScanMethods(&exchange_methods);
	RegisterCustomScanMethods(&distinct_methods);
	RegisterCustomScanMethods(&window_methods);
	RegisterCustomScanMethods(&aggregate_methods);
}
