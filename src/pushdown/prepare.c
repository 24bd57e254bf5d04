/*
 * prepare.c
 *	  Bringing a statement into the form that all rewrites start from.
 *
 * The CTEs that the planner would inline are inlined here.  Each CTE that is
 * left is then computed once, with no filter from outside, and stays so
 * however many references a rewrite adds or removes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "analysis/errors.h"
#include "analysis/groups.h"
#include "internals/compat.h"
#include "pushdown/marks.h"
#include "pushdown/prepare.h"

/* A rewrite may copy this many query levels for each of the statement's. */
#define COPIES_PER_LEVEL 8

typedef struct Inlining
{
	CommonTableExpr *cte;
	int depth; /* below the level that has the CTE */
} Inlining;

/* Does may_gain_from_pushdown() hold for a subquery in this expression? */
static bool
has_promising_sublink(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return may_gain_from_pushdown((Query *) node);
	return expression_tree_walker(node, has_promising_sublink, context);
}

/*
 * Has the query a CTE, or a subquery in FROM that combines rows?  This runs for
 * many short statements, so it looks at little but range tables.
 */
bool
may_gain_from_pushdown(Query *query)
{
	ListCell *lc;

	check_stack_depth();
	if (query->cteList != NIL)
		return true;
	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind == RTE_SUBQUERY &&
			((combines_rows(rte->subquery) && query->setOperations == NULL) ||
			 may_gain_from_pushdown(rte->subquery)))
			return true;
	}
	return query->hasSubLinks &&
		   query_tree_walker(query, has_promising_sublink, NULL,
							 QTW_IGNORE_RC_SUBQUERIES);
}

/* The body of a CTE, fit to stand in the place of a reference. */
Query *
copy_of_cte(CommonTableExpr *cte, const RangeTblEntry *reference)
{
	Node *body = copyObject(cte->ctequery);

	IncrementVarSublevelsUp(body, reference->ctelevelsup, 1);
	return castNode(Query, body);
}

/* Make a CTE's range table entry one of a subquery, as inline_cte() does. */
void
turn_into_subquery(RangeTblEntry *reference, Query *subquery)
{
	Assert(reference->rtekind == RTE_CTE);

	reference->rtekind = RTE_SUBQUERY;
	reference->subquery = subquery;
	reference->ctename = NULL;
	reference->ctelevelsup = 0;
	reference->coltypes = NIL;
	reference->coltypmods = NIL;
	reference->colcollations = NIL;
}

/* Replace each reference to a CTE by a copy of its body. */
static bool
inline_references(Node *node, Inlining *inlining)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;
	Inlining below = {inlining->cte, inlining->depth + 1};

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, inline_references, &below,
								 QTW_EXAMINE_RTES_AFTER);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, inline_references, inlining);

	if (rte->rtekind == RTE_CTE && rte->ctelevelsup == inlining->depth &&
		strcmp(rte->ctename, inlining->cte->ctename) == 0)
		turn_into_subquery(rte, copy_of_cte(inlining->cte, rte));
	return false;
}

/* Does a tree hold the self-reference of a recursive CTE? */
static bool
has_recursion(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->self_reference;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_recursion, context,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, has_recursion, context);
}

/*
 * Inline those CTEs of a query level that the planner would.  Returns false if
 * it takes the planner to tell whether one is inlined.
 */
static bool
inline_ctes(Query *query, Rewrite *rewrite)
{
	ListCell *lc;

	foreach(lc, query->cteList)
	{
		CommonTableExpr *cte = lfirst(lc);
		Inlining inlining = {cte, -1};

		if (castNode(Query, cte->ctequery)->commandType != CMD_SELECT)
			continue;
		if (cte->cterecursive || contain_volatile_functions(cte->ctequery))
			rewrite->may_reread = false;
		else if (cte->ctematerialized == CTEMaterializeNever ||
				 (cte->ctematerialized == CTEMaterializeDefault &&
				  cte->cterefcount == 1))
		{
			if (cte->cterefcount > 1 && has_recursion(cte->ctequery, NULL))
				return false;
			inline_references((Node *) query, &inlining);
			query->cteList = foreach_delete_current(query->cteList, lc);
		}
	}
	return true;
}

/*
 * Inline the CTEs of all query levels, and give each subquery and CTE reference
 * an id.  Returns true if the statement must not be rewritten.
 */
static bool
prepare_levels(Node *node, Rewrite *rewrite)
{
	Query *query = (Query *) node;
	ListCell *lc;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, prepare_levels, rewrite);

	/* Which rows get locked must not depend on a rewrite. */
	if (query->rowMarks != NIL || !inline_ctes(query, rewrite))
		return true;

	/* Everywhere else, reading a column is taken to be safe. */
	if (can_fail((Node *) virtual_columns_read(query), false))
		return true;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind == RTE_SUBQUERY || rte->rtekind == RTE_CTE)
			mark_entry(rte, ++rewrite->entries);
	}
	return query_tree_walker(query, prepare_levels, rewrite, 0);
}

/*
 * Prepare a statement in place, and note what holds for all its rewrites.
 * Returns false if it is to be left alone.
 */
bool
prepare_statement(Query *query, Rewrite *rewrite)
{
	rewrite->may_reread = true;
	if (prepare_levels((Node *) query, rewrite))
		return false;

	rewrite->may_flatten =
		!can_fail_before_output(query, rewrite->params_known);
	rewrite->budget = COPIES_PER_LEVEL * count_levels((Node *) query);
	return true;
}
