/*
 * pushdown.c
 *	  Push-down of filters and join keys: its settings and its planner hook.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "pushdown/prepare.h"
#include "pushdown/pushdown.h"
#include "pushdown/search.h"

static const struct config_enum_entry strategy_names[] = {
	{"none", STRATEGY_NONE, false},
	{"copy", STRATEGY_COPY, false},
	{"share", STRATEGY_SHARE, false},
	{"copy_keys", STRATEGY_COPY_KEYS, false},
	{"share_keys", STRATEGY_SHARE_KEYS, false},
	{NULL, 0, false}};

static bool enable_filter_pushdown = true;
static int forced_strategy = STRATEGY_NONE;

static planner_hook_type next_planner;

/* The planner hook: search among rewrites if the statement may gain by one. */
static PlannedStmt *
pushdown_planner(Query *query, const char *query_string, int cursor_options,
				 ParamListInfo params)
{
	PlannerCall call = {next_planner, query_string, cursor_options, params};

	if (!enable_filter_pushdown || !may_gain_from_pushdown(query))
		return next_planner(query, query_string, cursor_options, params);
	return plan_with_pushdown(query, &call, forced_strategy);
}

/* Wrap a planner in the hook of push-down. */
planner_hook_type
with_pushdown(planner_hook_type planner)
{
	next_planner = planner;
	return pushdown_planner;
}

/* Define the settings of push-down. */
void
pushdown_init(void)
{
	DefineCustomBoolVariable(
		"partexec.enable_filter_pushdown",
		"Pushes filters and join keys through shared CTEs, windows and groupings.",
		NULL, &enable_filter_pushdown, true, PGC_USERSET, GUC_EXPLAIN, NULL,
		NULL, NULL);
	DefineCustomEnumVariable(
		"partexec.debug_pushdown_strategy",
		"Forces one strategy of push-down, whatever it costs.", NULL,
		&forced_strategy, STRATEGY_NONE, strategy_names, PGC_USERSET,
		GUC_EXPLAIN | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}
