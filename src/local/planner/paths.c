/*
 * paths.c
 *	  Paths for the exchange and the operator, and their plans.
 *
 * Both nodes have their child as an ordinary outer plan, so the server passes
 * parameters down and fixes references for them.  Their scan tuple is that
 * child's result.  Neither claims any order.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "local/executor/exchange.h"
#include "local/planner/local.h"
#include "local/planner/step.h"

typedef struct LocalPath
{
	CustomPath custom;
	const CustomScanMethods *methods;
	List *filter;
	List *run_condition;
} LocalPath;

/* What is left to do when the planner is done with a statement. */
typedef struct Planning
{
	List *nodes;
	Cost uncompiled;
} Planning;

static planner_hook_type next_planner;

/* Of the plan that is being made, unless the hook was bypassed. */
static Planning *planning = NULL;

/* Make the CustomScan for the path of an exchange or an operator. */
static Plan *
create_local_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path,
				  List *targetlist, List *clauses, List *children)
{
	LocalPath *local = (LocalPath *) path;
	CustomScan *plan = makeNode(CustomScan);
	Plan *child = linitial(children);

	if (list_member_ptr(root->upper_rels[UPPERREL_GROUP_AGG], rel))
		forget_presorted_aggregates(root);

	/* An exchange destroys the order of its input. */
	Assert(path->path.pathkeys == NIL);

	outerPlan(plan) = child;
	plan->scan.plan.targetlist = targetlist;
	plan->scan.plan.qual = local->filter;
	plan->flags = path->flags;
	plan->methods = local->methods;
	plan->custom_exprs = local->run_condition;
	plan->custom_private = path->custom_private;
	plan->custom_scan_tlist = copyObject(child->targetlist);

	if (planning != NULL)
	{
		planning->nodes = lappend(planning->nodes, plan);
		if (local->methods == &exchange_methods ||
			local->methods == &distinct_methods)
			planning->uncompiled += uncompiled_cost(&path->path, child);
	}
	return &plan->scan.plan;
}

/*
 * EXPLAIN can show a window function only at the node that computes it.  So
 * once the planner has matched the scan tuple's columns by their expressions,
 * these become references to the child.
 */
static void
refer_to_child(CustomScan *plan)
{
	ListCell *lc;

	foreach(lc, plan->custom_scan_tlist)
	{
		TargetEntry *column = lfirst(lc);

		if (contain_window_function((Node *) column->expr))
			column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
	}
}

/*
 * The planner hook: plan a statement, and then finish its local nodes and
 * reconsider JIT, neither of which can be done before setrefs.c has run.
 */
static PlannedStmt *
plan_statement(Query *query, const char *text, int options,
			   ParamListInfo parameters)
{
	Planning *outer = planning;
	Planning own = {NIL};
	PlannedStmt *statement;

	planning = &own;
	PG_TRY();
	{
		statement = next_planner(query, text, options, parameters);
	}
	PG_FINALLY();
	{
		planning = outer;
	}
	PG_END_TRY();

	for (int i = 0; i < list_length(own.nodes); i++)
		refer_to_child(list_nth(own.nodes, i));
	if (own.uncompiled > 0)
		reconsider_jit(statement, own.uncompiled);
	return statement;
}

/* Wrap a planner in the hook of local execution. */
planner_hook_type
with_local_execution(planner_hook_type planner)
{
	next_planner = planner;
	return plan_statement;
}

static const CustomPathMethods path_methods = {
	.CustomName = "PartExecLocal",
	.PlanCustomPath = create_local_plan,
};

/* Make a path with one child, without costs and without pathkeys. */
static LocalPath *
create_local_path(PathState *state, const CustomScanMethods *methods,
				  Path *child, PathTarget *target)
{
	LocalPath *local = palloc0(sizeof(LocalPath));
	Path *path = &local->custom.path;

	NodeSetTag(local, T_CustomPath);
	path->pathtype = T_CustomScan;
	path->parent = state->rel;
	path->pathtarget = target;
	path->rows = child->rows;
	inherit_disabled_nodes(path, child);
	path->parallel_safe = state->rel->consider_parallel && child->parallel_safe;
	path->parallel_workers = child->parallel_workers;
	local->custom.custom_paths = list_make1(child);
	local->custom.methods = &path_methods;
	local->methods = methods;
	return local;
}

/* The column of a target that a clause refers to, or -1. */
static int
find_column(const PathTarget *target, const SortGroupClause *clause)
{
	for (int i = 0; i < list_length(target->exprs); i++)
	{
		if (get_pathtarget_sortgroupref(target, i) == clause->tleSortGroupRef)
			return i;
	}
	return -1;
}

/* Copy SortGroupClauses, with column numbers in place of their references. */
static List *
refer_to_columns(const PathTarget *target, List *clauses)
{
	List *copies = copyObject(clauses);
	ListCell *lc;

	foreach(lc, copies)
	{
		SortGroupClause *clause = lfirst(lc);

		Assert(find_column(target, clause) >= 0);
		clause->tleSortGroupRef = find_column(target, clause);
	}
	return copies;
}

/* How often an expression occurs in a list. */
static int
count_equal(List *exprs, Node *expr)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, exprs)
		count += equal(lfirst(lc), expr);
	return count;
}

/*
 * Can an exchange group this input as specified?  The keys must be hashable,
 * and for the overflow also sortable.
 */
bool
can_exchange(const PathState *state, const Path *input,
			 const ExchangeSpec *spec)
{
	List *exprs = input->pathtarget->exprs;
	ListCell *lc;

	if (spec->keys == NIL || !grouping_is_hashable(spec->keys) ||
		!grouping_is_sortable(spec->keys))
		return false;

	foreach(lc, list_concat_copy(spec->keys, spec->order))
	{
		if (find_column(input->pathtarget, lfirst(lc)) < 0)
			return false;
	}

	/*
	 * Nodes above find columns by expression, and not constants at all.  That
	 * goes wrong where a column need not have its expression's value.
	 */
	foreach(lc, exprs)
	{
		Node *expr = lfirst(lc);
		bool may_differ =
			contain_volatile_functions(expr) ||
			(state->root->parse->groupingSets != NIL &&
			 get_pathtarget_sortgroupref(input->pathtarget,
										 foreach_current_index(lc)) != 0);

		if (get_typlen(exprType(expr)) == -2 ||
			(may_differ && (IsA(expr, Const) || count_equal(exprs, expr) > 1)))
			return false;
	}
	return true;
}

/*
 * Make and cost the path of an exchange, for which can_exchange() must hold.
 * "across" is whether rows must move between the participants.
 */
Path *
create_exchange_path(PathState *state, Path *input, const ExchangeSpec *spec,
					 bool across)
{
	LocalPath *local = create_local_path(
		state, spec->keep == KEEP_FIRST ? &distinct_methods : &exchange_methods,
		input, input->pathtarget);
	Path *path = &local->custom.path;
	ExchangeSpec planned = *spec;
	double bytes = exchanged_bytes(state, input);

	path->parallel_aware = state->partial && across;
	cost_exchange(state, path, input, spec);

	if (state->partial && !across)
		bytes *= input->rows / state->input_rows;
	planned.keys = refer_to_columns(input->pathtarget, spec->keys);
	planned.order = refer_to_columns(input->pathtarget, spec->order);
	planned.kilobytes = (int) Min(bytes / 1024, PG_INT32_MAX);
	local->custom.custom_private = exchange_spec_pack(&planned);
	return path;
}

/*
 * Put the operator on the server's nodes for the same job.  The caller must
 * cost the path with cost_operator().
 */
Path *
create_operator_path(PathState *state, const CustomScanMethods *methods,
					 Path *core, PathTarget *target, List *filter,
					 List *run_condition)
{
	LocalPath *local = create_local_path(state, methods, core, target);

	local->custom.flags = CUSTOMPATH_SUPPORT_PROJECTION;
	local->filter = filter;
	local->run_condition = run_condition;
	return &local->custom.path;
}

/*
 * Put a Gather on a partial local path.
 *
 * The server's row count ignores a window's run condition.  It is kept, so that
 * the plan above stays the same, but only rows that get by are charged for.
 */
Path *
gather_partial_path(PathState *state, Path *partial)
{
	double rows =
		clamp_row_est(partial->rows * state->input_rows / state->share_rows);
	Path *path = (Path *) create_gather_path(state->root, state->rel, partial,
											 partial->pathtarget, NULL, &rows);

	path->total_cost -= parallel_tuple_cost * rows * (1 - state->kept);
	return path;
}

/* A copy of the target, with those expressions appended that it lacks. */
PathTarget *
extend_target(PlannerInfo *root, PathTarget *target, List *exprs)
{
	PathTarget *extended = copy_pathtarget(target);

	add_new_columns_to_pathtarget(extended, exprs);
	return set_pathtarget_cost_width(root, extended);
}
