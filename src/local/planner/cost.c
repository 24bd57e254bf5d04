/*
 * cost.c
 *	  What the exchange and the operator cost.
 *
 * The weights are multiples of cpu_operator_cost, in proportion to what
 * profiles show beside a sequential scan.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "local/executor/exchange.h"
#include "local/executor/sortkey.h"
#include "local/planner/step.h"

#define SETUP_WEIGHT 4000 /* once, so a tiny input gains nothing */
#define SEND_WEIGHT 0.5	  /* these five for each row */
#define COLUMN_WEIGHT 0.25
#define KEY_WEIGHT 0.5
#define GROUP_WEIGHT 1.0
#define OVERFLOW_WEIGHT 6.0
#define SORT_KEY_WEIGHT 0.2 /* these three for each comparison */
#define COMPARISON_WEIGHT 2.0
#define COLLATION_WEIGHT 12.0

/* The estimated size of an input row in the exchange's format. */
static int
row_bytes(const Path *input)
{
	return INTALIGN(sizeof(Row) + input->pathtarget->width);
}

/* The estimated size of the rows of all participants together. */
double
exchanged_bytes(const PathState *state, const Path *input)
{
	return state->input_rows * row_bytes(input);
}

/* The cost of writing an input to its buckets, or of reading it back. */
static Cost
file_cost(const Path *input)
{
	return seq_page_cost * input->rows * row_bytes(input) / BLCKSZ / 2;
}

/* The cost of computing an input, hashing its keys and scattering its rows. */
static Cost
sending_cost(const Path *input, int keys)
{
	int columns = list_length(input->pathtarget->exprs);

	return input->total_cost + file_cost(input) +
		   cpu_operator_cost *
			   (SETUP_WEIGHT + input->rows * (SEND_WEIGHT + KEY_WEIGHT * keys +
											  COLUMN_WEIGHT * columns));
}

/* What any exchange costs on this input, without a look at the statistics. */
Cost
least_exchange_cost(const Path *input)
{
	return sending_cost(input, 1) + file_cost(input) +
		   cpu_operator_cost * input->rows * GROUP_WEIGHT;
}

/* The share of all rows that the most common key has, as far as is known. */
static double
largest_share(const PathState *state, List *keys)
{
	double share = 1;
	ListCell *lc;

	foreach(lc, keys)
	{
		VariableStatData variable;
		Selectivity most_common;
		Selectivity unused;

		estimate_hash_bucket_stats(state->root, lfirst(lc), 1, &most_common,
								   &unused);
		examine_variable(state->root, lfirst(lc), 0, &variable);
		if (HeapTupleIsValid(variable.statsTuple))
			most_common =
				Max(most_common,
					((Form_pg_statistic) GETSTRUCT(variable.statsTuple))
						->stanullfrac);
		ReleaseVariableStats(variable);
		share *= most_common;
	}
	return Max(share, 1 / state->groups);
}

/*
 * The cost per row of sorting groups of this size, in cpu_operator_costs.
 *
 * The server charges its sorts the same for every comparison, though one by a
 * collation takes far longer.  Against a sort the same rate is fair; against a
 * plan that needs none, only the true one is.
 */
static double
sort_weight(const PathState *state, const ExchangeSpec *spec, double group_rows)
{
	double comparisons = log2(group_rows + 1);
	SortGroupClause *first;
	Oid collation;

	if (spec->order == NIL)
		return 0;
	if (spec->limit > 0)
		comparisons = Min(comparisons, 2 + log2(spec->limit));

	first = linitial(spec->order);
	collation = exprCollation(
		get_sortgroupclause_expr(first, state->root->processed_tlist));
	if (sort_key_kind(first->sortop, collation) != SORT_KEY_NONE)
		return comparisons * SORT_KEY_WEIGHT;
	return comparisons *
		   (state->presorted ? COLLATION_WEIGHT : COMPARISON_WEIGHT);
}

/* The share of rows in groups that do not fit in memory. */
static double
overflow_share(const PathState *state, const Path *input, double largest)
{
	double footprint = exchanged_bytes(state, input) +
					   state->input_rows * GROUPING_BYTES_PER_ROW;
	double memory = (double) group_memory_limit();

	if (footprint / state->groups > memory)
		return 1;
	return footprint * largest > memory ? largest : 0;
}

/*
 * Set the costs of an exchange's path.  The estimates that the nodes above it
 * need are left in the state.
 */
void
cost_exchange(PathState *state, Path *path, const Path *input,
			  const ExchangeSpec *spec)
{
	List *keys =
		get_sortgrouplist_exprs(spec->keys, state->root->processed_tlist);
	double group_rows;
	double largest;
	double received;

	state->groups =
		estimate_num_groups(state->root, keys, state->input_rows, NULL, NULL);
	group_rows = state->input_rows / state->groups;
	largest = largest_share(state, keys);
	state->kept = spec->limit > 0 ? Min(1, spec->limit / group_rows) : 1;

	/* A limit shrinks big groups before they are sent. */
	if (spec->limit > 0 && spec->limit < 100)
		largest = state->overflow = 0;
	else
		state->overflow = overflow_share(state, input, largest);

	/* One participant gets all of the largest group. */
	received = Max(input->rows, state->input_rows * largest);

	path->startup_cost = sending_cost(input, list_length(keys));
	path->total_cost =
		path->startup_cost + file_cost(input) * (1 + 4 * state->overflow) +
		cpu_operator_cost * received *
			(GROUP_WEIGHT + OVERFLOW_WEIGHT * state->overflow +
			 sort_weight(state, spec,
						 Max(group_rows,
							 state->input_rows * state->overflow * largest)));
}

/*
 * Set the costs of an operator's path.
 *
 * "own" is what the operator's functions would cost for all rows.  The server's
 * nodes below it see only the overflow, so their costs are cut to match.
 */
void
cost_operator(const PathState *state, Path *path, Path *core,
			  const Path *exchange, Cost own, List *filter)
{
	QualCost *target = &path->pathtarget->cost;
	QualCost qual;

	for (Path *node = core; node != exchange;
		 node = IsA(node, AggPath) ? ((AggPath *) node)->subpath
								   : ((WindowAggPath *) node)->subpath)
		node->total_cost =
			exchange->total_cost +
			(node->total_cost - exchange->total_cost) * state->overflow;

	cost_qual_eval(&qual, filter, state->root);
	path->startup_cost =
		exchange->startup_cost + qual.startup + target->startup;
	path->total_cost =
		core->total_cost + own * (1 - state->overflow) + qual.startup +
		target->startup +
		(cpu_operator_cost + qual.per_tuple + target->per_tuple) * core->rows *
			state->kept;
}
