/*
 * path.c
 *	  Turning a call of partexec.query() in FROM into a PartExecBlock.
 *
 * What the node does not cover, such as WITH ORDINALITY or a reference to the
 * whole row, stays a function scan, which runs the block to its end at once.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"

#include "block/block.h"
#include "block/scan.h"
#include "block/statement.h"
#include "internals/compat.h"
#include "support/catalog.h"

static FuncExpr *
call_of(RangeTblEntry *rte)
{
	return (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)
		->funcexpr;
}

/* Make the CustomScan of a block's path, in the form that scan.h describes. */
static Plan *
block_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		   List *clauses, List *children)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	CustomScan *plan = makeNode(CustomScan);
	List *names;
	List *columns;
	ListCell *lc;

	expandRTE(rte, (int) rel->relid, 0, -1, false, &names, &columns);
	foreach(lc, columns)
		plan->custom_scan_tlist = lappend(
			plan->custom_scan_tlist,
			makeTargetEntry(lfirst(lc),
							(AttrNumber) (foreach_current_index(lc) + 1), NULL,
							false));

	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->flags = path->flags;
	plan->custom_exprs = list_make1(call_of(rte));
	plan->custom_private = list_make2(linitial(path->custom_private), names);
	plan->methods = &block_scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods block_path_methods = {
	.CustomName = "PartExecBlock",
	.PlanCustomPath = block_plan,
};

/* Has the call no dropped column, and is its whole row never referred to? */
static bool
reads_plain_columns(RelOptInfo *rel, RangeTblEntry *rte)
{
	Bitmapset *used = NULL;
	List *names;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos(
		(Node *) extract_actual_clauses(rel->baserestrictinfo, false),
		rel->relid, &used);
	expandRTE(rte, (int) rel->relid, 0, -1, false, &names, NULL);
	return !bms_is_member(-FirstLowInvalidHeapAttributeNumber, used) &&
		   list_length(names) == list_length(rte->eref->colnames);
}

/*
 * Replace the function scan of partexec.query() by a PartExecBlock, where that
 * can do the job.  "alone" is what the plan keeps as BLOCK_ALONE.
 */
void
consider_block(RelOptInfo *rel, RangeTblEntry *rte, bool alone)
{
	CustomPath *path;

	if (list_length(rte->functions) != 1 || !IsA(call_of(rte), FuncExpr) ||
		!is_partexec_function(call_of(rte)->funcid, "query"))
		return;
	if (current_package != NULL)
		refuse_nested_block();
	if (rte->funcordinality || IS_DUMMY_REL(rel) ||
		!reads_plain_columns(rel, rte))
		return;

	/* The function scan's estimates and parameters stay. */
	path = makeNode(CustomPath);
	path->path = *(Path *) linitial(rel->pathlist);
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_private = list_make1(makeBoolean(alone));
	path->methods = &block_path_methods;
	rel->pathlist = NIL;
	add_path(rel, &path->path);
}
