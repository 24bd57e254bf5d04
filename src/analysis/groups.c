/*
 * groups.c
 *	  Does one level of a query keep the groups of a key apart?
 *
 * If it does, each output row depends only on input rows with one value of
 * the key, so a filter on the key gives the same rows whether it is applied to
 * the level's input or to its output.  Joins and set operations are the
 * caller's business.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"

#include "analysis/groups.h"
#include "internals/compat.h"

typedef struct KeySearch
{
	Query *query;
	KeyMatcher is_key;
	void *arg;
} KeySearch;

/* Does a query level compute an output row from several input rows? */
bool
combines_rows(const Query *query)
{
	return query->hasAggs || query->hasWindowFuncs ||
		   query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL || query->distinctClause != NIL ||
		   query->setOperations != NULL;
}

/*
 * Does combines_rows() hold for a query, or for a subquery in its FROM clause?
 * With or_cte, a reference to a CTE counts too.
 */
bool
contains_combining_level(Query *query, bool or_cte)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if ((rte->rtekind == RTE_CTE && or_cte) ||
			(rte->rtekind == RTE_SUBQUERY &&
			 contains_combining_level(rte->subquery, or_cte)))
			return true;
	}
	return combines_rows(query);
}

/* Does a clause of GROUP BY, PARTITION BY or DISTINCT name the key? */
static bool
clause_is_key(const KeySearch *search, SortGroupClause *clause)
{
	Node *expr = get_sortgroupclause_expr(clause, search->query->targetList);

	return search->is_key((Expr *) ungrouped(search->query, expr), clause->eqop,
						  search->arg);
}

/* Does one of these SortGroupClauses name the key? */
static bool
clauses_have_key(const KeySearch *search, List *clauses)
{
	ListCell *lc;

	foreach(lc, clauses)
	{
		if (clause_is_key(search, lfirst(lc)))
			return true;
	}
	return false;
}

/* Is every window of the query partitioned by the key? */
static bool
windows_have_key(const KeySearch *search)
{
	ListCell *lc;

	foreach(lc, search->query->windowClause)
	{
		WindowClause *window = lfirst(lc);

		if (!clauses_have_key(search, window->partitionClause))
			return false;
	}
	return true;
}

/* Does some grouping set leave out a column that is the key? */
bool
grouping_sets_omit_key(Query *query, KeyMatcher is_key, void *arg)
{
	KeySearch search = {query, is_key, arg};
	List *sets = expand_grouping_sets(query->groupingSets, false, -1);
	ListCell *lc;
	ListCell *set;

	if (sets == NIL)
		return false;

	foreach(lc, query->groupClause)
	{
		SortGroupClause *clause = lfirst(lc);

		if (!clause_is_key(&search, clause))
			continue;
		foreach(set, sets)
		{
			if (!list_member_int(lfirst(set), (int) clause->tleSortGroupRef))
				return true;
		}
	}
	return false;
}

/*
 * Name the first clause of the query, in the order of evaluation, that brings
 * rows with different keys together.  Returns NULL if there is none.
 */
const char *
clause_spanning_groups(Query *query, KeyMatcher is_key, void *arg)
{
	KeySearch search = {query, is_key, arg};
	bool grouped = query->groupClause != NIL || query->groupingSets != NIL;

	if (grouped && (!clauses_have_key(&search, query->groupClause) ||
					grouping_sets_omit_key(query, is_key, arg)))
		return "GROUP BY";
	if (!grouped && (query->hasAggs || query->havingQual != NULL))
		return "an aggregate";

	if (query->hasWindowFuncs && !windows_have_key(&search))
		return "a window";
	if (query->distinctClause != NIL &&
		!clauses_have_key(&search, query->distinctClause))
		return "DISTINCT";
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return "LIMIT";
	return NULL;
}
