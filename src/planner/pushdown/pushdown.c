/*
 * pushdown.c
 *	  Push-down of filters and join keys: its settings and hooks.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/guc.h"

#include "planner/pushdown/prepare.h"
#include "planner/pushdown/pushdown.h"
#include "planner/pushdown/search.h"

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
static set_rel_pathlist_hook_type next_set_rel_pathlist;
static set_join_pathlist_hook_type next_set_join_pathlist;
static create_upper_paths_hook_type next_create_upper_paths;

static PlannedStmt *
pushdown_planner(Query *query, const char *query_string, int cursor_options,
				 ParamListInfo params)
{
	PlannerCall call = {next_planner, query_string, cursor_options, params};

	if (!enable_filter_pushdown || !may_gain_from_pushdown(query))
		return next_planner(query, query_string, cursor_options, params);
	return plan_with_pushdown(query, &call, forced_strategy);
}

static void
pushdown_set_rel_pathlist(PlannerInfo *root, RelOptInfo *rel, Index rti,
						  RangeTblEntry *rte)
{
	correct_row_estimate(root, rel, rte);
	if (next_set_rel_pathlist != NULL)
		next_set_rel_pathlist(root, rel, rti, rte);
}

static void
pushdown_set_join_pathlist(PlannerInfo *root, RelOptInfo *join,
						   RelOptInfo *outer, RelOptInfo *inner, JoinType type,
						   JoinPathExtraData *extra)
{
	materialize_inner_subqueries(root, join);
	if (next_set_join_pathlist != NULL)
		next_set_join_pathlist(root, join, outer, inner, type, extra);
}

static void
pushdown_create_upper_paths(PlannerInfo *root, UpperRelationKind stage,
							RelOptInfo *input, RelOptInfo *output, void *extra)
{
	observe_upper_rel(root, stage, input, output);
	if (next_create_upper_paths != NULL)
		next_create_upper_paths(root, stage, input, output, extra);
}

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

	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = pushdown_planner;
	next_set_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = pushdown_set_rel_pathlist;
	next_set_join_pathlist = set_join_pathlist_hook;
	set_join_pathlist_hook = pushdown_set_join_pathlist;
	next_create_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = pushdown_create_upper_paths;
}
