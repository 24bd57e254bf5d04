/*
 * semijoin.c
 *	  Building filters of the form "expression IN (subquery)".
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "planner/pushdown/errors.h"
#include "planner/pushdown/filter.h"
#include "planner/pushdown/marks.h"
#include "planner/pushdown/repeatable.h"
#include "planner/pushdown/semijoin.h"

/* Make the subquery output an expression, and return the Param for it. */
Node *
add_output(Query *subquery, Node *expr)
{
	Param *param = makeNode(Param);

	param->paramkind = PARAM_SUBLINK;
	param->paramid = list_length(subquery->targetList) + 1;
	param->paramtype = exprType(expr);
	param->paramtypmod = exprTypmod(expr);
	param->paramcollid = exprCollation(expr);
	param->location = -1;
	subquery->targetList = lappend(
		subquery->targetList,
		makeTargetEntry((Expr *) expr, param->paramid, pstrdup("key"), false));
	return (Node *) param;
}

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

/* A query with no output yet. */
Query *
make_select(List *rtable, FromExpr *from)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = rtable;
	query->jointree = from;
	query->hasSubLinks = true;
	return query;
}

/* Add conditions to WHERE, and keep the planner from taking them further. */
void
add_conditions(Query *query, List *conditions)
{
	ListCell *lc;

	foreach(lc, conditions)
		query->jointree->quals =
			make_and_qual(query->jointree->quals, copyObject(lfirst(lc)));

	foreach(lc, vars_of(flatten_join_alias_vars(query, (Node *) conditions)))
	{
		RangeTblEntry *rte =
			rt_fetch(((Var *) lfirst(lc))->varno, query->rtable);

		if (rte->rtekind == RTE_SUBQUERY)
			set_entry_fenced(rte, true);
	}
}

/* May a subquery that supplies keys be evaluated once more, and in full? */
bool
may_repeat(Level *level, Query *source, const char *target)
{
	const char *reason = why_not_repeatable(source);

	if (reason == NULL &&
		can_fail((Node *) source, level->rewrite->params_known))
		reason = "it could fail on other rows";
	if (reason == NULL && !level->rewrite->may_reread)
		reason = "the statement has a recursive or volatile CTE";
	if (reason != NULL)
		remark(level->rewrite,
			   "the source of keys for \"%s\" is not read twice: %s", target,
			   reason);
	return reason == NULL;
}

/* IS NOT NULL and <> seldom remove much. */
bool
may_be_selective(Node *expr)
{
	if (IsA(expr, NullTest))
		return ((NullTest *) expr)->nulltesttype == IS_NULL;
	return !is_opclause(expr) ||
		   get_oprrest(((OpExpr *) expr)->opno) != F_NEQSEL;
}
