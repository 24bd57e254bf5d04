/*
 * trial.c
 *	  Planning a query on trial, for a cost that is fair to compare.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "analysis/fence.h"
#include "internals/compat.h"
#include "pushdown/filter.h"
#include "pushdown/marks.h"
#include "pushdown/trial.h"
#include "support/trace.h"

/*
 * The planner charges less for grouping a row than for testing it against a
 * few filters, though it takes several times as long.  So each row that enters
 * a grouping or window costs this many cpu_tuple_costs more, up to a multiple
 * of the plan's cost: under LIMIT, not all of them are read.
 */
#define GROUPED_ROW_SURCHARGE 2.0
#define MAX_SURCHARGE 2.0

/*
 * A CTE is computed once, but a copy in a correlated subquery once per row.  It
 * must pay even if there are this many more rows than estimated.
 */
#define UNEXPECTED_RUNS 20

/* Statistics cannot tell a narrow range from an empty one. */
#define MIN_ROWS_IN_RANGE 10

/* What the planner's hooks see of the query that is being planned. */
typedef struct Trial
{
	Query *query;
	RowEstimates *estimates;
	RelOptInfo *final_rel;
	double grouped_rows;
	Cost risk;
} Trial;

Trial *current_trial = NULL;

/*
 * The current trial, if root belongs to its query, or else NULL.  The planner
 * may evaluate a function that plans statements of its own.
 */
static Trial *
trial_of(PlannerInfo *root)
{
	Assert(current_trial != NULL);

	while (root->parent_root != NULL)
		root = root->parent_root;
	return root->parse == current_trial->query ? current_trial : NULL;
}

/* Does a restriction read only columns that are filtered inside its entry? */
static bool
is_applied_inside(const RestrictInfo *restriction, const List *columns)
{
	ListCell *lc;

	foreach(lc, vars_of((Node *) restriction->clause))
	{
		if (!list_member_int(columns, ((Var *) lfirst(lc))->varattno))
			return false;
	}
	return true;
}

/* Multiply the row counts of the paths that have no parameters. */
static void
scale_paths(List *paths, double factor)
{
	ListCell *lc;

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);

		if (path->param_info == NULL)
			path->rows = clamp_row_est(path->rows * factor);
	}
}

/* Raise the row count of a relation and its paths to at least "rows". */
static void
raise_estimate(RelOptInfo *rel, double rows)
{
	if (rows <= rel->rows)
		return;
	scale_paths(rel->pathlist, rows / rel->rows);
	scale_paths(rel->partial_pathlist, rows / rel->rows);
	rel->rows = clamp_row_est(rows);
}

/*
 * Estimate the rows of a subquery or CTE into which filters have been pushed.
 *
 * A pushed filter also stays where it was written.  If the planner counted its
 * selectivity twice, it would expect one row and choose nested loops.
 */
static double
rows_of_filtered(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	List *columns = filtered_columns(rte);
	List *others = NIL;
	double rows = rel->tuples / entry_shares(rte);
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		RestrictInfo *restriction = lfirst(lc);

		if (!is_applied_inside(restriction, columns))
			others = lappend(others, restriction);
		else if (restriction->mergeopfamilies == NIL)
			rows = Max(rows, MIN_ROWS_IN_RANGE);
	}
	return rows * clauselist_selectivity(root, others, 0, JOIN_INNER, NULL);
}

/*
 * Correct the row count of a base relation that a rewrite has marked.
 *
 * The planner knows nothing of a CTE's columns, and takes a filter on them to
 * be very selective.  Where a rewrite has shown that it is not, the statement
 * as written must not look cheaper for that mistake.
 */
void
correct_row_estimate(PlannerInfo *root, RelOptInfo *rel,
					 const RangeTblEntry *rte)
{
	Trial *trial = trial_of(root);
	double *known;

	if (trial == NULL || trial->estimates == NULL || rte->inh ||
		IS_DUMMY_REL(rel))
		return;

	/* For a single row, the planner would scan a whole table in a loop. */
	if (is_marked_source(rte) ||
		(rte->rtekind == RTE_SUBQUERY && has_fence(rte->subquery)))
		raise_estimate(rel, 2);
	if (!is_marked(rte))
		return;
	if (entry_is_repeated(rte))
		trial->risk +=
			UNEXPECTED_RUNS * ((Path *) linitial(rel->pathlist))->total_cost;
	if (filtered_columns(rte) != NIL)
		raise_estimate(rel, rows_of_filtered(root, rel, rte));

	known = &trial->estimates->rows[entry_id(rte)];
	if (trial->estimates->apply)
		raise_estimate(rel, *known);
	else if (filtered_columns(rte) != NIL)
		*known = Max(*known, rel->rows);
}

/* Is one of these base relations a subquery? */
static bool
has_subquery(PlannerInfo *root, Relids relids)
{
	for (int rti = -1; (rti = bms_next_member(relids, rti)) >= 0;)
	{
		if (root->simple_rte_array[rti]->rtekind == RTE_SUBQUERY)
			return true;
	}
	return false;
}

/*
 * Put a Material node on each subquery at the inner side of a nested loop.
 *
 * Under an outer side that it takes for one row, the planner would compute a
 * subquery anew for each row that there really is.  A CTE was safe from that.
 */
void
materialize_inner_subqueries(PlannerInfo *root, RelOptInfo *join)
{
	Trial *trial = trial_of(root);
	ListCell *lc;

	if (trial == NULL || trial->estimates == NULL || !enable_material)
		return;
	foreach(lc, list_concat_copy(join->pathlist, join->partial_pathlist))
	{
		JoinPath *path = lfirst(lc);
		Path *inner = IsA(path, NestPath) ? path->innerjoinpath : NULL;

		if (inner != NULL && inner->param_info == NULL &&
			!ExecMaterializesOutput(inner->pathtype) &&
			has_subquery(root, inner->parent->relids))
			path->innerjoinpath =
				(Path *) create_material_path(inner->parent, inner);
	}
}

/* Note the trial's final relation, and the rows that enter each grouping. */
void
observe_upper_rel(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				  RelOptInfo *output)
{
	Trial *trial = trial_of(root);

	if (trial == NULL)
		return;
	if (stage == UPPERREL_FINAL && root->parent_root == NULL)
		trial->final_rel = output;
	else if ((stage == UPPERREL_GROUP_AGG || stage == UPPERREL_WINDOW ||
			  stage == UPPERREL_DISTINCT) &&
			 !IS_OTHER_REL(input) && input->cheapest_total_path != NULL)
		trial->grouped_rows += input->cheapest_total_path->rows;
}

/*
 * Plan a copy of a query, and set *cost to what it is compared by.  "estimates"
 * is NULL for the statement as written, which has no marks.
 */
PlannedStmt *
plan_on_trial(const PlannerCall *call, Query *query, RowEstimates *estimates,
			  Cost *cost)
{
	Trial trial = {copyObject(query), estimates};
	Trial *outer_trial = current_trial;
	bool tracing = trace_enabled;
	PlannedStmt *plan;

	PG_TRY();
	{
		current_trial = &trial;
		trace_enabled = call->tracing;
		plan = call->planner(trial.query, call->query_string,
							 call->cursor_options, call->params);
	}
	PG_FINALLY();
	{
		current_trial = outer_trial;
		trace_enabled = tracing;
	}
	PG_END_TRY();

	/* The top node of a plan may lack the cost of the CTEs; its path has it. */
	*cost = plan->planTree->total_cost;
	if (trial.final_rel != NULL)
		*cost = Max(*cost, trial.final_rel->cheapest_total_path->total_cost) +
				disabled_nodes_cost(trial.final_rel->cheapest_total_path);
	*cost += Min(trial.grouped_rows * GROUPED_ROW_SURCHARGE * cpu_tuple_cost,
				 *cost * MAX_SURCHARGE);
	*cost += trial.risk;
	return plan;
}
