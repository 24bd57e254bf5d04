/*
 * partition_bounds.c
 *	  Planning a package's selection where it is the bound of a partition.
 *
 * The bound of a hash partition is a call of satisfies_hash_partition(), whose
 * arguments are the parent's OID, the modulus, the remainder and the keys.  The
 * planner does not prune by it.  postgres_fdw would ship it, to a server where
 * that OID is another table's or none.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "package/partition_bounds.h"
#include "support/catalog.h"

/* The server's function, under a name that no foreign server is sent. */
PG_FUNCTION_INFO_V1(partexec_in_hash_partition);
Datum
partexec_in_hash_partition(PG_FUNCTION_ARGS)
{
	return satisfies_hash_partition(fcinfo);
}

static bool
has_foreign_partition(Oid parent)
{
	ListCell *lc;

	foreach(lc, find_all_inheritors(parent, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return false;
}

static bool
rename_hash_bounds(Node *node, void *unused)
{
	FuncExpr *call = (FuncExpr *) node;

	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, rename_hash_bounds, unused, 0);
	if (is_funcclause(node) && call->funcid == F_SATISFIES_HASH_PARTITION &&
		IsA(linitial(call->args), Const) &&
		has_foreign_partition(
			DatumGetObjectId(linitial_node(Const, call->args)->constvalue)) &&
		OidIsValid(get_extension_oid("partexec", true)))
		call->funcid = catalog_function("in_hash_partition");
	return expression_tree_walker(node, rename_hash_bounds, unused);
}

/* Changes the statement in place. */
void
keep_hash_bounds_local(Query *statement)
{
	(void) rename_hash_bounds((Node *) statement, NULL);
}

/* NIL for any other condition. */
static List *
hash_bound_arguments(Node *condition)
{
	FuncExpr *call = (FuncExpr *) condition;

	return is_funcclause(condition) &&
				   (call->funcid == F_SATISFIES_HASH_PARTITION ||
					call->funcid == catalog_function("in_hash_partition"))
			   ? call->args
			   : NIL;
}

static bool
hash_bounds_exclude(Node *a, Node *b)
{
	List *left = hash_bound_arguments(a);
	List *right = left ? hash_bound_arguments(b) : NIL;

	return right != NIL && equal(linitial(left), linitial(right)) &&
		   equal(lsecond(left), lsecond(right)) && IsA(lthird(left), Const) &&
		   !equal(lthird(left), lthird(right)) &&
		   equal(list_copy_tail(left, 3), list_copy_tail(right, 3));
}

/* The conditions that all rows of a leaf partition meet, or NIL. */
static List *
leaf_bounds(RelOptInfo *rel, RangeTblEntry *rte)
{
	Node *bounds;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL ||
		rte->rtekind != RTE_RELATION || rte->inh)
		return NIL;

	bounds = eval_const_expressions(
		NULL, (Node *) get_partition_qual_relid(rte->relid));
	ChangeVarNodes(bounds, 1, (int) rel->relid, 0);
	return make_ands_implicit((Expr *) bounds);
}

void
prune_hash_partition(RelOptInfo *rel, RangeTblEntry *rte)
{
	ListCell *bound;
	ListCell *condition;

	foreach(bound, leaf_bounds(rel, rte))
	{
		foreach(condition, extract_actual_clauses(rel->baserestrictinfo, false))
		{
			if (hash_bounds_exclude(lfirst(bound), lfirst(condition)))
				mark_dummy_rel(rel);
		}
	}
}

/*
 * Spare the scan of a local partition the test of its own bounds on each row.
 */
void
skip_own_bounds(RelOptInfo *rel, RangeTblEntry *rte)
{
	List *bounds =
		rte->relkind == RELKIND_RELATION ? leaf_bounds(rel, rte) : NIL;
	List *needed = NIL;
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		if (!list_member(bounds, lfirst_node(RestrictInfo, lc)->clause))
			needed = lappend(needed, lfirst(lc));
	}
	rel->baserestrictinfo = needed;
}
