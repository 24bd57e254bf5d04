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
#include "local/planner/stage.h"

/* How many of all groups one participant gets. */
static double
groups_in_share(const Stage *stage)
{
	return clamp_row_est(stage->groups * stage->share_rows / stage->input_rows);
}

/* Can the operator compute them all?  Also tells what columns it would need. */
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

static Path *
add_columns(Stage *stage, Path *input, List *columns)
{
	PathTarget *target = extend_target(stage->root, input->pathtarget, columns);

	if (list_length(target->exprs) == list_length(input->pathtarget->exprs))
		return input;
	return (Path *) create_projection_path(stage->root, input->parent, input,
										   target);
}

Path *
build_aggregate_path(Stage *stage, Path *input, List *having)
{
	PlannerInfo *root = stage->root;
	ExchangeSpec spec = {planned_group_clauses(root)};
	List *aggregates = query_aggregates(root);
	List *columns = NIL;
	bool own = operator_can_aggregate(aggregates, &columns);
	AggClauseCosts costs = {0};
	Path *exchange;
	Path *stock;
	Path *path;

	if (own)
		input = add_columns(stage, input, columns);
	if (!can_exchange(stage, input, &spec))
		return NULL;
	if (ignores_copies(aggregates))
		spec.keep = KEEP_DISTINCT;
	exchange = create_exchange_path(stage, input, &spec, true);

	get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
	stock = (Path *) create_agg_path(
		root, stage->rel, exchange,
		own ? extend_target(root, input->pathtarget, aggregates)
			: stage->target,
		AGG_SORTED, AGGSPLIT_SIMPLE, spec.keys, own ? NIL : having, &costs,
		groups_in_share(stage));
	if (!own)
		return stock;

	path = create_operator_path(stage, &aggregate_methods, stock, stage->target,
								having, NIL);
	cost_operator(stage, path, stock, exchange,
				  costs.transCost.per_tuple * exchange->rows +
					  costs.finalCost.per_tuple * stock->rows,
				  having);
	path->rows =
		clamp_row_est(stock->rows * clauselist_selectivity(root, having, 0,
														   JOIN_INNER, NULL));
	return path;
}

/*
 * Might the result be sorted after all, with hardly a row less?  Then an
 * exchange in one process only adds to a sort that is cheap.  The usual
 * estimate will not do here, as it takes several keys to be correlated.
 */
static bool
may_gain_nothing(Stage *stage, List *keys)
{
	PlannerInfo *root = stage->root;
	double groups = 1;
	ListCell *lc;

	if (stage->partial || root->parse->sortClause == NIL ||
		output_order_is_ignored(root))
		return false;

	foreach(lc, keys)
	{
		SortGroupClause *clause = lfirst(lc);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (sort_key_kind(clause->sortop, exprCollation(key)) == SORT_KEY_NONE)
			return false;
		groups *= estimate_num_groups(root, list_make1(key), stage->input_rows,
									  NULL, NULL);
	}
	return groups > stage->input_rows * 0.75;
}

Path *
build_distinct_path(Stage *stage, Path *input)
{
	Query *query = stage->root->parse;
	ExchangeSpec spec = {query->distinctClause, NIL, KEEP_FIRST, 1};
	Path *path;

	/* ORDER BY begins with the keys, as far as it has them. */
	spec.order = list_difference(query->sortClause, query->distinctClause);
	if (!can_exchange(stage, input, &spec))
		return NULL;

	path = create_exchange_path(stage, input, &spec, true);
	path->rows = may_gain_nothing(stage, spec.keys) ? input->rows
													: groups_in_share(stage);
	stage->kept = 1;
	return path;
}
