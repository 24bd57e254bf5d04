/*
 * trial.c
 *	  Planning a query on trial, for a cost that is fair to compare.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "planner/pushdown/filter.h"
#include "planner/pushdown/marks.h"
#include "planner/pushdown/trial.h"
#include "trace.h"

/*
 * The planner charges less for grouping a row than for testing it against a
 * few filters, though it takes several times as long.  So each row that enters
 * a grouping or window costs this many cpu_tuple_costs more, up to a multiple
 * of the plan's cost: under LIMIT, not all of them are read.
 */
#define GROUPED_ROW_SURCHARGE 2.0
#define MAX_SURCHARGE 2.0

/* What the planner's hooks see of the query that is being planned. */
typedef struct Trial
{
	Query *query;
	RowEstimates *estimates;
	RelOptInfo *final_rel;
	double grouped_rows;
} Trial;

static Trial *current_trial = NULL;

/* The planner may evaluate a function that plans statements of its own. */
static Trial *
trial_of(PlannerInfo *root)
{
	while (root->parent_root != NULL)
		root = root->parent_root;
	if (current_trial == NULL || root->parse != current_trial->query)
		return NULL;
	return current_trial;
}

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

static void
scale_paths(List *paths, double factor)
{
	ListCell *lc;

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);

		path->rows = clamp_row_est(path->rows * factor);
	}
}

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
 * A pushed filter also stays where it was written.  If the planner counted its
 * selectivity twice, it would expect one row and choose nested loops.
 */
static double
rows_of_filtered(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	List *columns = filtered_columns(rte);
	List *others = NIL;
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		if (!is_applied_inside(lfirst(lc), columns))
			others = lappend(others, lfirst(lc));
	}
	return rel->tuples / entry_shares(rte) *
		   clauselist_selectivity(root, others, 0, JOIN_INNER, NULL);
}

/*
 * The planner knows nothing of a CTE's columns, and takes a filter on them to
 * be very selective.  Where a rewrite has shown that it is not, the statement
 * as written must not look cheaper for that mistake.
 */
void
correct_row_estimate(PlannerInfo *root, RelOptInfo *rel,
					 const RangeTblEntry *rte)
{
	Trial *trial;
	double *known;

	if (!is_marked(rte) || rte->inh || IS_DUMMY_REL(rel))
		return;
	if (filtered_columns(rte) != NIL)
		raise_estimate(rel, rows_of_filtered(root, rel, rte));

	trial = trial_of(root);
	if (trial == NULL || trial->estimates == NULL)
		return;
	known = &trial->estimates->rows[entry_id(rte)];
	if (trial->estimates->apply)
		raise_estimate(rel, *known);
	else if (filtered_columns(rte) != NIL)
		*known = Max(*known, rel->rows);
}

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

PlannedStmt *
call_planner(const PlannerCall *call, Query *query)
{
	return call->planner(query, call->query_string, call->cursor_options,
						 call->params);
}

/* Plan a copy of a query, with no trace of decisions that may not last. */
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
		trace_enabled = false;
		plan = call_planner(call, trial.query);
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
		*cost = Max(*cost, trial.final_rel->cheapest_total_path->total_cost);
	*cost += Min(trial.grouped_rows * GROUPED_ROW_SURCHARGE * cpu_tuple_cost,
				 *cost * MAX_SURCHARGE);
	return plan;
}
