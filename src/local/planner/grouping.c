/*
 * grouping.c
 *	  Local paths for GROUP BY and DISTINCT ON.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "internals/compat.h"
#include "local/executor/aggregate.h"
#include "local/executor/operator.h"
#include "local/executor/sortkey.h"
#include "local/planner/step.h"

/* How many of all groups one participant gets. */
static double
groups_in_share(const PathState *state)
{
	return clamp_row_est(state->groups * state->share_rows / state->input_rows);
}

/*
 * Can the operator compute all these aggregates?  The expressions that it needs
 * as columns of the exchange are added to *columns.
 */
static bool
operator_can_aggregate(List *aggregates, List **columns)
{
	ListCell *lc;

	foreach(lc, aggregates)
	{
		if (!IsA(lfirst(lc), Aggref) ||
			!group_call_is_supported(lfirst(lc), columns))
			return false;
	}
	return true;
}

/* Do all these aggregates give the same result without duplicate rows? */
static bool
ignores_copies(List *aggregates)
{
	ListCell *lc;

	foreach(lc, aggregates)
	{
		Aggref *aggref = lfirst(lc);

		if (!IsA(aggref, Aggref) || aggref->aggdistinct == NIL ||
			contain_volatile_functions((Node *) aggref))
			return false;
	}
	return true;
}

/* Put a projection on a path, if it lacks some of these expressions. */
static Path *
add_columns(PathState *state, Path *input, List *columns)
{
	PathTarget *target = extend_target(state->root, input->pathtarget, columns);

	if (list_length(target->exprs) == list_length(input->pathtarget->exprs))
		return input;
	return (Path *) create_projection_path(state->root, input->parent, input,
										   target);
}

/*
 * Build a local path for GROUP BY: an exchange, a sorted Agg and, if it can
 * compute the aggregates, the operator.  Returns NULL if the input cannot be
 * exchanged.
 */
Path *
build_aggregate_path(PathState *state, Path *input, List *having)
{
	PlannerInfo *root = state->root;
	ExchangeSpec spec = {planned_group_clauses(root)};
	List *aggregates = query_aggregates(root);
	List *columns = NIL;
	bool own = operator_can_aggregate(aggregates, &columns);
	AggClauseCosts costs = {0};
	Path *exchange;
	Path *core;
	Path *path;

	if (own)
		input = add_columns(state, input, columns);
	if (!can_exchange(state, input, &spec))
		return NULL;
	if (ignores_copies(aggregates))
		spec.keep = KEEP_DISTINCT;
	exchange = create_exchange_path(state, input, &spec, true);

	get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
	core = (Path *) create_agg_path(
		root, state->rel, exchange,
		own ? extend_target(root, input->pathtarget, aggregates)
			: state->target,
		AGG_SORTED, AGGSPLIT_SIMPLE, spec.keys, own ? NIL : having, &costs,
		groups_in_share(state));
	if (!own)
		return core;

	path = create_operator_path(state, &aggregate_methods, core, state->target,
								having, NIL);
	cost_operator(state, path, core, exchange,
				  costs.transCost.per_tuple * exchange->rows +
					  costs.finalCost.per_tuple * core->rows,
				  having);
	path->rows = clamp_row_est(
		core->rows * clauselist_selectivity(root, having, 0, JOIN_INNER, NULL));
	return path;
}

/*
 * Might the result be sorted after all, with hardly a row less?  Then an
 * exchange in one process only adds to a sort that is cheap.  The usual
 * estimate will not do here, as it takes several keys to be correlated.
 */
static bool
may_gain_nothing(PathState *state, List *keys)
{
	PlannerInfo *root = state->root;
	double groups = 1;
	ListCell *lc;

	if (state->partial || root->parse->sortClause == NIL ||
		output_order_is_ignored(root))
		return false;

	foreach(lc, keys)
	{
		SortGroupClause *clause = lfirst(lc);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (sort_key_kind(clause->sortop, exprCollation(key)) == SORT_KEY_NONE)
			return false;
		groups *= estimate_num_groups(root, list_make1(key), state->input_rows,
									  NULL, NULL);
	}
	return groups > state->input_rows * 0.75;
}

/*
 * Build a local path for DISTINCT ON: an exchange that keeps the first row of
 * each group.  Returns NULL if the input cannot be exchanged.
 */
Path *
build_distinct_path(PathState *state, Path *input)
{
	Query *query = state->root->parse;
	ExchangeSpec spec = {query->distinctClause, NIL, KEEP_FIRST, 1};
	Path *path;

	/* ORDER BY begins with the keys, as far as it has them. */
	spec.order = list_difference(query->sortClause, query->distinctClause);
	if (!can_exchange(state, input, &spec))
		return NULL;

	path = create_exchange_path(state, input, &spec, true);
	path->rows = may_gain_nothing(state, spec.keys) ? input->rows
													: groups_in_share(state);
	state->kept = 1;
	return path;
}
