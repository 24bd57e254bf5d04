/*
 * search.h
 *	  The choice among rewrites, by the cost of their plans.
 */
#ifndef PARTEXEC_PUSHDOWN_SEARCH_H
#define PARTEXEC_PUSHDOWN_SEARCH_H

#include "pushdown/trial.h"

/* The rewrites that every search starts from. */
typedef enum Strategy
{
	STRATEGY_NONE,
	STRATEGY_COPY,
	STRATEGY_SHARE,
	STRATEGY_COPY_KEYS,
	STRATEGY_SHARE_KEYS
} Strategy;

extern PlannedStmt *plan_with_pushdown(Query *query, const PlannerCall *call,
									   Strategy forced);

#endif
