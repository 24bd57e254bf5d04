/*
 * step.h
 *	  The planning of one step of a query: its windows, grouping or DISTINCT ON.
 */
#ifndef PARTEXEC_LOCAL_STEP_H
#define PARTEXEC_LOCAL_STEP_H

#include "nodes/extensible.h"
#include "nodes/pathnodes.h"

#include "local/executor/spec.h"

/*
 * The state of building one local path.  A step has its path built twice: on a
 * complete input, and on a partial one.
 */
typedef struct PathState
{
	PlannerInfo *root;
	RelOptInfo *rel;
	PathTarget *target; /* of the step's result */
	double input_rows;	/* in all participants together */
	double share_rows;	/* in each participant */
	bool partial;		/* is the path so far a partial one? */
	bool presorted;		/* can the server's plan do without a sort? */

	/* Left by the last exchange. */
	double groups;	 /* in all participants together */
	double overflow; /* the share of rows in groups too big for memory */
	double kept;	 /* the share of rows within the limit */

	List **run_conditions; /* of windows, by their reference */
} PathState;

/* These return NULL if the step cannot be done locally. */
extern Path *build_window_path(PathState *state, Path *path, List *windows);
extern Path *build_aggregate_path(PathState *state, Path *input, List *having);
extern Path *build_distinct_path(PathState *state, Path *input);

/* paths.c.  Here a specification's clauses refer to the query's target list. */
extern bool can_exchange(const PathState *state, const Path *input,
						 const ExchangeSpec *spec);
extern Path *create_exchange_path(PathState *state, Path *input,
								  const ExchangeSpec *spec, bool across);
extern Path *create_operator_path(PathState *state,
								  const CustomScanMethods *methods, Path *core,
								  PathTarget *target, List *filter,
								  List *run_condition);
extern Path *gather_partial_path(PathState *state, Path *partial);
extern PathTarget *extend_target(PlannerInfo *root, PathTarget *target,
								 List *exprs);

/* cost.c */
extern double exchanged_bytes(const PathState *state, const Path *input);
extern Cost least_exchange_cost(const Path *input);
extern void cost_exchange(PathState *state, Path *path, const Path *input,
						  const ExchangeSpec *spec);
extern void cost_operator(const PathState *state, Path *path, Path *core,
						  const Path *exchange, Cost own, List *filter);

/* jit.c */
extern Cost uncompiled_cost(const Path *exchange, Plan *input);
extern void reconsider_jit(PlannedStmt *statement, Cost uncompiled);

/* order.c */
extern List *query_aggregates(PlannerInfo *root);
extern bool input_order_may_matter(PlannerInfo *root);
extern bool output_order_is_ignored(PlannerInfo *root);
extern bool stored_in_result_order(PlannerInfo *root, List *keys);

#endif
