/*
 * order.c
 *	  Where the order of rows matters, which an exchange does not keep.
 *
 * SQL promises nothing about the order in which a subquery's rows reach the
 * query around it, but PostgreSQL has always kept it, and people rely on that.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "local/planner/step.h"
#include "partitioning/definition.h"

/* The Aggrefs and GroupingFuncs of a query level, each once. */
List *
query_aggregates(PlannerInfo *root)
{
	List *found = pull_var_clause(
		(Node *) list_make2(root->processed_tlist, root->parse->havingQual),
		PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
			PVC_RECURSE_PLACEHOLDERS);
	List *aggregates = NIL;
	ListCell *lc;

	foreach(lc, found)
	{
		if (!IsA(lfirst(lc), Var))
			aggregates = list_append_unique(aggregates, lfirst(lc));
	}
	return aggregates;
}

/* Has the aggregate a sort operator, as min() and max() have? */
static bool
is_minimum_or_maximum(Oid function)
{
	return OidIsValid(GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggsortop,
									  ObjectIdGetDatum(function)));
}

/* Is the aggregate known not to depend on the order of its input? */
static bool
aggregate_ignores_order(Aggref *aggref)
{
	switch (aggref->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return true;
		default:
			return is_minimum_or_maximum(aggref->aggfnoid);
	}
}

/*
 * Is this a subquery in FROM whose rows only go into aggregates to which their
 * order is all the same?  Sublinks and CTEs are told apart by being planned
 * before their parent has collected its base relations.
 */
bool
output_order_is_ignored(PlannerInfo *root)
{
	PlannerInfo *parent = root->parent_root;
	ListCell *lc;

	if (parent == NULL || parent->all_baserels == NULL ||
		!parent->parse->hasAggs ||
		contain_volatile_functions((Node *) parent->parse))
		return false;

	foreach(lc, query_aggregates(parent))
	{
		if (!IsA(lfirst(lc), Aggref) || !aggregate_ignores_order(lfirst(lc)))
			return false;
	}
	return true;
}

static bool reads_ordered_query(Query *query, PlannerInfo *root);

/*
 * Are a query's rows sorted on purpose, by itself or by a subquery?  The ORDER
 * BY of DISTINCT ON does not count, as it is there to choose rows.
 */
static bool
is_ordered(Query *query, PlannerInfo *root)
{
	if (query->sortClause != NIL)
		return !query->hasDistinctOn;
	return reads_ordered_query(query, root);
}

/* Is any CTE of this query level, or of one above it, sorted on purpose? */
static bool
any_cte_is_ordered(PlannerInfo *root)
{
	ListCell *lc;

	for (; root != NULL; root = root->parent_root)
	{
		foreach(lc, root->parse->cteList)
		{
			Node *query = lfirst_node(CommonTableExpr, lc)->ctequery;

			if (is_ordered(castNode(Query, query), NULL))
				return true;
		}
	}
	return false;
}

/*
 * Might a query read a subquery or CTE that is sorted on purpose?  A reference
 * to a CTE is taken to read any CTE that root can see.
 */
static bool
reads_ordered_query(Query *query, PlannerInfo *root)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, query->rtable)
	{
		RangeTblEntry *entry = lfirst(lc);

		if (entry->rtekind == RTE_SUBQUERY && entry->subquery != NULL &&
			is_ordered(entry->subquery, root))
			return true;
		if (entry->rtekind == RTE_CTE && any_cte_is_ordered(root))
			return true;
	}
	return false;
}

/* Has the input been sorted on purpose?  An exchange would undo that. */
bool
input_order_may_matter(PlannerInfo *root)
{
	return reads_ordered_query(root->parse, root);
}

/* The correlation of an expression with its table's physical order. */
static double
physical_correlation(PlannerInfo *root, Node *expr)
{
	VariableStatData variable;
	double correlation;

	examine_variable(root, expr, 0, &variable);
	correlation = statistics_correlation(variable.statsTuple, 0);
	ReleaseVariableStats(variable);
	return correlation;
}

/*
 * Does the result go in the order of these keys, and the table lie that way
 * already?  Then the server's sort has far less to do than its cost says, while
 * one above an exchange would get shuffled rows.
 */
bool
stored_in_result_order(PlannerInfo *root, List *keys)
{
	List *order = root->parse->sortClause;

	return keys != NIL && order != NIL &&
		   equal(linitial(keys), linitial(order)) &&
		   physical_correlation(
			   root, get_sortgroupclause_expr(linitial(keys),
											  root->processed_tlist)) > 0.99 &&
		   !(root->parse->hasDistinctOn && output_order_is_ignored(root));
}
