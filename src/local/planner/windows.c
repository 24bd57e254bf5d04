/*
 * windows.c
 *	  A local path for the windows of a query.
 *
 * Windows with the same keys, whose orders begin alike, form a run; the server
 * has put the longest order first.  Each run gets one exchange, which also
 * gives its windows the same order of peers, as SQL requires.  A run that
 * cannot have one is left to a Sort, above any Gather.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "local/executor/operator.h"
#include "local/executor/window.h"
#include "local/planner/stage.h"

typedef struct WindowPlanner
{
	Stage *stage;
	List **functions;	/* by window reference */
	List *conditions;	/* the run conditions of earlier runs */
	List *distribution; /* keys whose groups each lie in one participant */
} WindowPlanner;

typedef struct WindowRun
{
	List *windows;
	List *conditions;
	bool last;
} WindowRun;

static bool
shares_exchange(WindowClause *first, WindowClause *other)
{
	int length = list_length(other->orderClause);

	return equal(first->partitionClause, other->partitionClause) &&
		   equal(list_truncate(list_copy(first->orderClause), length),
				 other->orderClause);
}

/* Remove from a list its first window, and all that can share its exchange. */
static WindowRun
take_run(const Stage *stage, List **windows)
{
	WindowClause *first = linitial(*windows);
	WindowRun run = {NIL};
	ListCell *lc;

	foreach(lc, *windows)
	{
		WindowClause *window = lfirst(lc);

		if (!shares_exchange(first, window))
			continue;
		run.windows = lappend(run.windows, window);
		run.conditions =
			list_concat(run.conditions, stage->run_conditions[window->winref]);
	}
	*windows = list_difference_ptr(*windows, run.windows);
	run.last = *windows == NIL;
	return run;
}

/* The greatest value that "function < constant" or the like allows, or 0. */
static int64
condition_bound(OpExpr *condition, WindowFunc **function)
{
	bool commuted = !IsA(linitial(condition->args), WindowFunc);
	Const *constant = list_nth(condition->args, commuted ? 0 : 1);
	int64 value;

	*function = list_nth(condition->args, commuted ? 1 : 0);
	if (!IsA(*function, WindowFunc) || !IsA(constant, Const) ||
		constant->constisnull)
		return 0;

	if (constant->consttype == INT8OID)
		value = Max(DatumGetInt64(constant->constvalue), 0);
	else if (constant->consttype == INT4OID)
		value = DatumGetInt32(constant->constvalue);
	else
		return 0;

	switch (get_opcode(commuted ? get_commutator(condition->opno)
								: condition->opno))
	{
		case F_INT8LE:
		case F_INT84LE:
			return value;
		case F_INT8LT:
		case F_INT84LT:
			return value - 1;
		default:
			return 0;
	}
}

/* Rows can be dropped early only if no function looks at later ones. */
static bool
only_counts_earlier_rows(WindowPlanner *planner, const WindowRun *run)
{
	ListCell *lc;
	ListCell *function;

	foreach(lc, run->windows)
	{
		foreach(function,
				planner->functions[lfirst_node(WindowClause, lc)->winref])
		{
			Oid oid = lfirst_node(WindowFunc, function)->winfnoid;

			if (oid != F_ROW_NUMBER && oid != F_RANK_ && oid != F_DENSE_RANK_)
				return false;
		}
	}
	return true;
}

/* Returns the run condition that the limit enforces, if there is one. */
static Expr *
find_limit(WindowPlanner *planner, const WindowRun *run, ExchangeSpec *spec)
{
	WindowClause *first = linitial(run->windows);
	ListCell *lc;

	if (!run->last || !only_counts_earlier_rows(planner, run))
		return NULL;

	foreach(lc, run->conditions)
	{
		WindowFunc *function;
		int64 bound = IsA(lfirst(lc), OpExpr)
						  ? condition_bound(lfirst(lc), &function)
						  : 0;

		if (bound <= 0 || bound > PG_INT32_MAX)
			continue;
		if (function->winfnoid == F_ROW_NUMBER)
			spec->keep = KEEP_TOP;
		else if (function->winref == first->winref &&
				 (function->winfnoid == F_RANK_ || bound == 1))
			spec->keep = KEEP_TOP_WITH_TIES;
		else
			continue;
		spec->limit = (int) bound;
		return lfirst(lc);
	}
	return NULL;
}

/*
 * The operator's cost for each row, or -1 if it cannot compute the run.  It
 * cannot pass on rows that have failed a run condition, as later runs need.
 */
static Cost
operator_cost(WindowPlanner *planner, const WindowRun *run)
{
	Cost cost = 0;
	ListCell *lc;
	ListCell *cell;

	if ((!run->last && run->conditions != NIL) ||
		!can_evaluate_freely(
			(Node *) list_concat_copy(planner->conditions, run->conditions)))
		return -1;

	foreach(lc, run->windows)
	{
		WindowClause *window = lfirst(lc);

		/* An offset is checked only when the server's node runs. */
		if (window->startOffset != NULL || window->endOffset != NULL)
			return -1;
		foreach(cell, planner->functions[window->winref])
		{
			WindowFunc *function = lfirst(cell);
			QualCost arguments;

			if (!window_call_is_supported(function, window->frameOptions))
				return -1;
			cost_qual_eval(&arguments,
						   list_make2(function->args, function->aggfilter),
						   planner->stage->root);
			cost += cpu_operator_cost + arguments.per_tuple;
		}
	}
	return cost;
}

/* Each node adds its functions to its input, unless it has the final target. */
static Path *
add_stock_nodes(WindowPlanner *planner, const WindowRun *run, Path *path,
				PathTarget *final)
{
	Stage *stage = planner->stage;
	List *conditions = list_copy(planner->conditions);
	ListCell *lc;

	foreach(lc, run->windows)
	{
		WindowClause *window = lfirst(lc);
		List *functions = planner->functions[window->winref];
		bool top = run->last && window == llast(run->windows);

		path = (Path *) create_windowagg_path(
			stage->root, stage->rel, path,
			top && final != NULL
				? final
				: extend_target(stage->root, path->pathtarget, functions),
			functions, stage->run_conditions[window->winref], window,
			top ? conditions : NIL, top);
		if (!top)
			conditions =
				list_concat(conditions, stage->run_conditions[window->winref]);
	}
	return path;
}

static Path *
add_sorted_run(WindowPlanner *planner, const WindowRun *run, Path *path,
			   const ExchangeSpec *spec)
{
	Stage *stage = planner->stage;
	List *pathkeys = make_pathkeys_for_sortclauses(
		stage->root, list_concat_copy(spec->keys, spec->order),
		stage->root->processed_tlist);

	if (stage->partial)
		path = gather_stage(stage, path);
	stage->partial = false;
	if (!pathkeys_contained_in(pathkeys, path->pathkeys))
		path = (Path *) create_sort_path(stage->root, stage->rel, path,
										 pathkeys, -1);
	return add_stock_nodes(planner, run, path, stage->target);
}

static Path *
add_local_run(WindowPlanner *planner, const WindowRun *run, Path *path,
			  ExchangeSpec *spec)
{
	Stage *stage = planner->stage;
	Cost cost = operator_cost(planner, run);
	bool across = planner->distribution == NIL ||
				  list_difference(planner->distribution, spec->keys) != NIL;
	List *conditions = list_delete_ptr(list_copy(run->conditions),
									   find_limit(planner, run, spec));
	Path *exchange = create_exchange_path(stage, path, spec, across);
	Path *stock;

	if (across)
		planner->distribution = spec->keys;
	if (cost < 0)
		return add_stock_nodes(planner, run, exchange, stage->target);

	stock = add_stock_nodes(planner, run, exchange, NULL);
	path = run->last ? create_operator_path(stage, &window_methods, stock,
											stage->target, planner->conditions,
											conditions)
					 : create_operator_path(stage, &window_methods, stock,
											stock->pathtarget, NIL, NIL);
	cost_operator(stage, path, stock, exchange,
				  cost * exchange->rows * stage->kept, conditions);
	return path;
}

/* The windows are the query's active ones, in the order of evaluation. */
Path *
build_window_path(Stage *stage, Path *path, List *windows)
{
	PlannerInfo *root = stage->root;
	WindowPlanner planner = {
		stage, find_window_functions((Node *) root->processed_tlist,
									 list_length(root->parse->windowClause))
				   ->windowFuncs};
	bool exchanged = false;

	for (List *rest = windows; rest != NIL;)
	{
		WindowRun run = take_run(stage, &rest);
		WindowClause *first = linitial(run.windows);
		ExchangeSpec spec = {first->partitionClause, first->orderClause};

		if (can_exchange(stage, path, &spec))
		{
			path = add_local_run(&planner, &run, path, &spec);
			exchanged = true;
		}
		else
			path = add_sorted_run(&planner, &run, path, &spec);
		planner.conditions =
			list_concat_copy(planner.conditions, run.conditions);
	}
	return exchanged ? path : NULL;
}
