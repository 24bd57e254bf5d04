/*
 * semijoin.c
 *	  Building filters of the form "expression IN (subquery)".
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "analysis/errors.h"
#include "analysis/fence.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "pushdown/filter.h"
#include "pushdown/marks.h"
#include "pushdown/semijoin.h"

/* Append an expression to a subquery's target list. */
TargetEntry *
add_output(Query *subquery, Node *expr)
{
	TargetEntry *output =
		makeTargetEntry((Expr *) expr, list_length(subquery->targetList) + 1,
						pstrdup("key"), false);

	subquery->targetList = lappend(subquery->targetList, output);
	return output;
}

/* What stands for an output of the subquery in a semi-join's test. */
Node *
output_param(const TargetEntry *output)
{
	Param *param = makeNode(Param);

	param->paramkind = PARAM_SUBLINK;
	param->paramid = output->resno;
	param->paramtype = exprType((Node *) output->expr);
	param->paramtypmod = exprTypmod((Node *) output->expr);
	param->paramcollid = exprCollation((Node *) output->expr);
	param->location = -1;
	return (Node *) param;
}

/* Build an ANY SubLink.  The tests refer to the subquery by output_param(). */
Node *
make_semi_join(List *tests, Query *subquery)
{
	SubLink *sublink = makeNode(SubLink);

	sublink->subLinkType = ANY_SUBLINK;
	sublink->testexpr = (Node *) make_ands_explicit(tests);
	sublink->subselect = (Node *) subquery;
	sublink->location = -1;
	return (Node *) sublink;
}

/* A query with no entries and no output yet. */
Query *
make_select(FromExpr *from)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = from;
	query->hasSubLinks = true;
	return query;
}

/* The rows of a level's FROM and WHERE clauses.  Nothing is copied. */
Query *
input_of(Query *query)
{
	Query *input = make_select(query->jointree);

	adopt_range_table(input, query);
	input->cteList = query->cteList;
	return input;
}

/*
 * Mark the sole table of each SubLink's subquery, or else fence the subquery.
 */
static bool
mark_sources(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
	{
		Query *source = castNode(Query, ((SubLink *) node)->subselect);
		RangeTblEntry *table = sole_table(source);

		if (table != NULL && table->relkind == RELKIND_RELATION)
			mark_source(table);
		else
			add_fence(source);
	}
	return expression_tree_walker(node, mark_sources, context);
}

/*
 * Copy a filter for use in the query tree.  The sources of its semi-joins get a
 * mark or a fence, by which trial.c knows them.
 */
Node *
copy_for_tree(Node *filter)
{
	filter = copyObject(filter);
	mark_sources(filter, NULL);
	return filter;
}

/* Add conditions to WHERE, and keep the planner from taking them further. */
void
add_conditions(Query *query, List *conditions)
{
	ListCell *lc;

	foreach(lc, conditions)
		query->jointree->quals =
			make_and_qual(query->jointree->quals, copy_for_tree(lfirst(lc)));

	foreach(lc, vars_of(on_scanned_columns(query, (Node *) conditions)))
	{
		RangeTblEntry *rte =
			rt_fetch(((Var *) lfirst(lc))->varno, query->rtable);

		if (rte->rtekind == RTE_SUBQUERY)
			set_entry_fenced(rte, true);
	}
}

/* Why a subquery may not be evaluated once more, and in full; or NULL. */
const char *
why_not_reread(QueryLevel *level, Query *source)
{
	if (!level->rewrite->may_reread)
		return "the statement has a recursive or volatile CTE";
	if (can_fail((Node *) source, level->rewrite->params_known))
		return "it could fail on other rows";
	return why_not_repeatable(source);
}

/* As why_not_reread(), but puts the reason in the trace. */
bool
may_repeat(QueryLevel *level, Query *source, const char *target)
{
	const char *reason = why_not_reread(level, source);

	if (reason != NULL)
		remark(level->rewrite,
			   "the source of keys for \"%s\" is not read twice: %s", target,
			   reason);
	return reason == NULL;
}

/* Might a condition remove many rows?  IS NOT NULL and <> seldom do. */
static bool
may_be_selective(Node *expr)
{
	if (IsA(expr, NullTest))
		return ((NullTest *) expr)->nulltesttype == IS_NULL;
	return !is_opclause(expr) ||
		   get_oprrest(((OpExpr *) expr)->opno) != F_NEQSEL;
}

/* Those of the conditions that might remove many rows. */
List *
selective_among(List *conditions)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, conditions)
	{
		if (may_be_selective(lfirst(lc)))
			result = lappend(result, lfirst(lc));
	}
	return result;
}
