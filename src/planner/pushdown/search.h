/*
 * search.h
 *	  The choice among rewrites, by the cost of their plans.
 */
#ifndef PARTEXEC_PUSHDOWN_SEARCH_H
#define PARTEXEC_PUSHDOWN_SEARCH_H

#include "nodes/params.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "optimizer/planner.h"

/* The rewrites that every search starts from. */
typedef enum Strategy
{
	STRATEGY_NONE,
	STRATEGY_COPY,
	STRATEGY_SHARE,
	STRATEGY_COPY_KEYS,
	STRATEGY_SHARE_KEYS
} Strategy;

/* A call of the planner, less the query. */
typedef struct PlannerCall
{
	planner_hook_type planner;
	const char *query_string;
	int cursor_options;
	ParamListInfo params;
} PlannerCall;

extern PlannedStmt *plan_with_pushdown(Query *query, const PlannerCall *call,
									   Strategy forced);
extern void note_final_rel(PlannerInfo *root, RelOptInfo *rel);

#endif
