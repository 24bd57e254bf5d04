/*
 * trial.h
 *	  Planning a query on trial, for a cost that is fair to compare.
 */
#ifndef PARTEXEC_PUSHDOWN_TRIAL_H
#define PARTEXEC_PUSHDOWN_TRIAL_H

#include "optimizer/planner.h"

/* A call of the planner, less the query. */
typedef struct PlannerCall
{
	planner_hook_type planner;
	const char *query_string;
	int cursor_options;
	ParamListInfo params;
	bool tracing; /* report the decisions of other modules? */
} PlannerCall;

/* The rows that rewrites have found their filtered entries to give. */
typedef struct RowEstimates
{
	double *rows; /* by the entry's id */
	bool apply;	  /* use them, rather than add to them */
} RowEstimates;

extern PlannedStmt *plan_on_trial(const PlannerCall *call, Query *query,
								  RowEstimates *estimates, Cost *cost);

/* The planner calls the following while there is one. */
extern struct Trial *current_trial;

extern void correct_row_estimate(PlannerInfo *root, RelOptInfo *rel,
								 const RangeTblEntry *rte);
extern void materialize_inner_subqueries(PlannerInfo *root, RelOptInfo *join);
extern void observe_upper_rel(PlannerInfo *root, UpperRelationKind stage,
							  RelOptInfo *input, RelOptInfo *output);

#endif
