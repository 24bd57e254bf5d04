/*
 * windows.c
 *	  A local path for the windows of a query.
 *
 * Windows with the same keys, whose orders begin alike, form a set; the server
 * has put the longest order first.  Each set gets one exchange, which also
 * gives its windows the same order of peers, as SQL requires.  A set that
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
#include "local/planner/step.h"

typedef struct WindowPlanner
{
	PathState *state;
	List **functions;	/* by window reference */
	List *conditions;	/* the run conditions of earlier sets */
	List *distribution; /* keys whose groups each lie in one participant */
} WindowPlanner;

typedef struct WindowSet
{
	List *windows;
	List *conditions;
	bool last;
} WindowSet;

/* Has the other window the first one's keys, and a prefix of its order? */
static bool
shares_exchange(WindowClause *first, WindowClause *other)
{
	int length = list_length(other->orderClause);

	return equal(first->partitionClause, other->partitionClause) &&
		   equal(list_truncate(list_copy(first->orderClause), length),
				 other->orderClause);
}

/* Remove from a list its first window, and all that can share its exchange. */
static WindowSet
take_set(const PathState *state, List **windows)
{
	WindowClause *first = linitial(*windows);
	WindowSet set = {NIL};
	ListCell *lc;

	foreach(lc, *windows)
	{
		WindowClause *window = lfirst(lc);

		if (!shares_exchange(first, window))
			continue;
		set.windows = lappend(set.windows, window);
		set.conditions =
			list_concat(set.conditions, state->run_conditions[window->winref]);
	}
	*windows = list_difference_ptr(*windows, set.windows);
	set.last = *windows == NIL;
	return set;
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

/*
 * Are all functions of a set row_number(), rank() or dense_rank()?  Rows can be
 * dropped early only if no function looks at later ones.
 */
static bool
only_counts_earlier_rows(WindowPlanner *planner, const WindowSet *set)
{
	ListCell *lc;
	ListCell *function;

	foreach(lc, set->windows)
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

/*
 * Turn a run condition such as "row_number() <= 3" into a limit of the
 * exchange.  Returns the condition that the limit enforces, or NULL.
 */
static Expr *
find_limit(WindowPlanner *planner, const WindowSet *set, ExchangeSpec *spec)
{
	WindowClause *first = linitial(set->windows);
	ListCell *lc;

	if (!set->last || !only_counts_earlier_rows(planner, set))
		return NULL;

	foreach(lc, set->conditions)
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
 * The operator's cost for each row, or -1 if it cannot compute the set.  It
 * cannot pass on rows that have failed a run condition, as later sets need.
 */
static Cost
operator_cost(WindowPlanner *planner, const WindowSet *set)
{
	Cost cost = 0;
	ListCell *lc;
	ListCell *cell;

	if ((!set->last && set->conditions != NIL) ||
		!can_evaluate_freely(
			(Node *) list_concat_copy(planner->conditions, set->conditions)))
		return -1;

	foreach(lc, set->windows)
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
						   planner->state->root);
			cost += cpu_operator_cost + arguments.per_tuple;
		}
	}
	return cost;
}

/*
 * Add a WindowAgg for each window of a set.  Each adds its functions to its
 * input's columns, except that the query's topmost gets the final target, if
 * one is given.
 */
static Path *
add_core_nodes(WindowPlanner *planner, const WindowSet *set, Path *path,
			   PathTarget *final)
{
	PathState *state = planner->state;
	List *conditions = list_copy(planner->conditions);
	ListCell *lc;

	foreach(lc, set->windows)
	{
		WindowClause *window = lfirst(lc);
		List *functions = planner->functions[window->winref];
		bool top = set->last && window == llast(set->windows);

		path = (Path *) create_windowagg_path(
			state->root, state->rel, path,
			top && final != NULL
				? final
				: extend_target(state->root, path->pathtarget, functions),
			functions, state->run_conditions[window->winref], window,
			top ? conditions : NIL, top);
		if (!top)
			conditions =
				list_concat(conditions, state->run_conditions[window->winref]);
	}
	return path;
}

/* Compute a set of windows as the server would, above a Gather and a Sort. */
static Path *
add_sorted_set(WindowPlanner *planner, const WindowSet *set, Path *path,
			   const ExchangeSpec *spec)
{
	PathState *state = planner->state;
	List *pathkeys = make_pathkeys_for_sortclauses(
		state->root, list_concat_copy(spec->keys, spec->order),
		state->root->processed_tlist);

	if (state->partial)
		path = gather_partial_path(state, path);
	state->partial = false;
	if (!pathkeys_contained_in(pathkeys, path->pathkeys))
		path = (Path *) create_sort_path(state->root, state->rel, path,
										 pathkeys, -1);
	return add_core_nodes(planner, set, path, state->target);
}

/* Compute a set of windows above an exchange, by the operator if possible. */
static Path *
add_local_set(WindowPlanner *planner, const WindowSet *set, Path *path,
			  ExchangeSpec *spec)
{
	PathState *state = planner->state;
	Cost cost = operator_cost(planner, set);
	bool across = planner->distribution == NIL ||
				  list_difference(planner->distribution, spec->keys) != NIL;
	List *conditions = list_delete_ptr(list_copy(set->conditions),
									   find_limit(planner, set, spec));
	Path *exchange = create_exchange_path(state, path, spec, across);
	Path *core;

	if (across)
		planner->distribution = spec->keys;
	if (cost < 0)
		return add_core_nodes(planner, set, exchange, state->target);

	core = add_core_nodes(planner, set, exchange, NULL);
	path = set->last ? create_operator_path(state, &window_methods, core,
											state->target, planner->conditions,
											conditions)
					 : create_operator_path(state, &window_methods, core,
											core->pathtarget, NIL, NIL);
	cost_operator(state, path, core, exchange,
				  cost * exchange->rows * state->kept, conditions);
	return path;
}

/*
 * Build a local path for the query's active windows, which are given in the
 * order of evaluation.  Returns NULL if none of them can have an exchange.
 */
Path *
build_window_path(PathState *state, Path *path, List *windows)
{
	PlannerInfo *root = state->root;
	WindowPlanner planner = {
		state, find_window_functions((Node *) root->processed_tlist,
									 list_length(root->parse->windowClause))
				   ->windowFuncs};
	bool exchanged = false;

	for (List *rest = windows; rest != NIL;)
	{
		WindowSet set = take_set(state, &rest);
		WindowClause *first = linitial(set.windows);
		ExchangeSpec spec = {first->partitionClause, first->orderClause};

		if (can_exchange(state, path, &spec))
		{
			path = add_local_set(&planner, &set, path, &spec);
			exchanged = true;
		}
		else
			path = add_sorted_set(&planner, &set, path, &spec);
		planner.conditions =
			list_concat_copy(planner.conditions, set.conditions);
	}
	return exchanged ? path : NULL;
}
