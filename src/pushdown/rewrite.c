/*
 * rewrite.c
 *	  The descent through a statement that carries filters to its scans.
 *
 * Every range table entry of the finished tree is visited exactly once, those
 * of added subqueries included: ctes.c relies on it to know all references to
 * a CTE.  So whatever is to be copied is copied before it is visited.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/ruleutils.h"

#include "analysis/fence.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "pushdown/ctes.h"
#include "pushdown/filter.h"
#include "pushdown/joins.h"
#include "pushdown/levels.h"
#include "pushdown/marks.h"
#include "pushdown/rewrite.h"
#include "pushdown/semijoin.h"

/* A site is an entry's id and a step.  A collision only ties two choices. */
#define STEPS_PER_ENTRY 256

/*
 * Does this rewrite take an optional step at the entry with this id?  The site
 * is noted, so that the search can try the opposite there.
 */
bool
step_is_chosen(Rewrite *rewrite, int id, int step)
{
	const Choice *choice = &rewrite->choice;
	int site = id * STEPS_PER_ENTRY + step % STEPS_PER_ENTRY;
	bool usual = step == STEP_COPY ? choice->copies : choice->keys;

	rewrite->sites = list_append_unique_int(rewrite->sites, site);
	return usual != list_member_int(choice->exceptions, site);
}

static bool
count_levels_walker(Node *node, int *count)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, count_levels_walker, count);
	(*count)++;
	return query_tree_walker((Query *) node, count_levels_walker, count, 0);
}

/* The number of query levels in a query or an expression. */
int
count_levels(Node *node)
{
	int count = 0;

	count_levels_walker(node, &count);
	return count;
}

/*
 * Charge a copy of a tree to the rewrite's budget, or return false if that is
 * used up.  The budget keeps copies of copies from growing exponentially.
 */
bool
afford_copy(Rewrite *rewrite, Node *node)
{
	int levels = Max(count_levels(node), 1);

	if (levels > rewrite->budget)
	{
		remark(rewrite, "the statement is too large for further copies");
		return false;
	}
	rewrite->budget -= levels;
	return true;
}

/* Note a decision for partexec.trace, which shows it if this rewrite wins. */
void
remark(Rewrite *rewrite, const char *format, ...)
{
	char text[1024];
	va_list args;

	if (!rewrite->tracing)
		return;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text[pg_mbcliplen(text, strlen(text), sizeof(text) - 2)] = '\0';
	rewrite->remarks =
		list_append_unique(rewrite->remarks, makeString(pstrdup(text)));
}

/* Note for the trace which filter a scan has gained. */
static void
remark_on_scan(QueryLevel *level, int rti, Node *expr)
{
	RangeTblEntry *rte = rt_fetch(rti, level->query->rtable);
	const char *name = rte->eref->aliasname;
	const char *what = "a filter";

	if (checkExprHasSubLink(expr))
		what =
			is_opclause(expr) ? "a comparison with a subquery" : "a semi-join";
	else if (rte->rtekind == RTE_RELATION && !has_outer_vars(expr))
	{
		expr = copyObject(expr);
		ChangeVarNodes(expr, rti, 1, 0);
		what = deparse_expression(expr, deparse_context_for(name, rte->relid),
								  false, false);
	}
	remark(level->rewrite, "the scan of \"%s\" in \"%s\" gets %s", name,
		   level->name, what);
}

/* Is this an IS NOT NULL test of a column that is never NULL? */
static bool
is_redundant(Query *query, Node *expr)
{
	NullTest *test = (NullTest *) expr;

	return IsA(expr, NullTest) && test->nulltesttype == IS_NOT_NULL &&
		   is_never_null(query, test->arg);
}

/*
 * Add the pending filters to the scan of a range table entry.
 *
 * Filters enter the tree only here, at a scan.  From the WHERE clause above a
 * subquery, the planner would take them further by its own, laxer rules.
 */
static void
add_to_scan(QueryLevel *level, int rti, List *filters)
{
	Query *query = level->query;
	List *quals = NIL;
	ListCell *lc;

	Assert(!is_marked(rt_fetch(rti, query->rtable)));

	foreach(lc, filters)
	{
		Condition *filter = lfirst(lc);

		if (!filter->pending || is_redundant(query, filter->expr))
			continue;
		if (checkExprHasSubLink(filter->expr))
		{
			if (!afford_copy(level->rewrite, filter->expr))
				continue;
			query->hasSubLinks = true;
			level->rewrite->uses_keys = true;
		}
		if (level->rewrite->tracing)
			remark_on_scan(level, rti, filter->expr);
		quals = lappend(quals, copy_for_tree(filter->expr));
	}
	if (quals == NIL)
		return;

	restrict_entry(query, rti, quals);
	level->rewrite->changed = true;
}

/* The level of a subquery or CTE that an entry leads to, or of a sublink. */
QueryLevel *
make_level(QueryLevel *parent, Query *query, RangeTblEntry *rte)
{
	QueryLevel *level = palloc0(sizeof(QueryLevel));

	level->rewrite = parent->rewrite;
	level->query = query;
	level->parent = parent;
	level->queries = lcons(query, list_copy(parent->queries));
	level->name = parent->name;
	level->below_barrier = parent->below_barrier;
	if (rte == NULL || rte->lateral)
		level->repeated = contain_vars_of_level((Node *) query, 1);
	if (rte != NULL)
	{
		/* The arms of a set operation have no names of the user's. */
		if (parent->query->setOperations == NULL)
			level->name = rte->eref->aliasname;
		level->id = entry_id(rte);
		level->below_barrier |= rte->security_barrier;
	}
	return level;
}

/* Visit the subquery of an entry, given the filters on its input. */
void
visit_subquery(QueryLevel *level, RangeTblEntry *rte, List *inherited)
{
	visit_level(level, inherited);
	if (entry_is_fenced(rte))
		add_fence(rte->subquery);
}

/* Take the filters on a range table entry into its subquery, CTE or scan. */
static void
visit_entry(QueryLevel *level, int rti, List *filters)
{
	RangeTblEntry *rte = rt_fetch(rti, level->query->rtable);

	if (rte->rtekind == RTE_SUBQUERY)
	{
		QueryLevel *below = make_level(level, rte->subquery, rte);

		visit_subquery(below, rte, filters_on_input(below, rte, filters));
	}
	else if (rte->rtekind == RTE_CTE)
		visit_cte_reference(level, rte, filters);
	else
		add_to_scan(level, rti, filters);
}

/* Visit the subqueries of a level's SubLinks, which inherit no filters. */
static bool
visit_sublinks(Node *node, QueryLevel *level)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, visit_sublinks, level);
	visit_level(make_level(level, (Query *) node, NULL), NIL);
	return false;
}

/*
 * Rewrite a query level and all below it, given the filters on its input.  Its
 * CTEs come last, when all references to them are known.
 */
void
visit_level(QueryLevel *level, List *inherited)
{
	Query *query = level->query;
	List **filters;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();

	if (query->setOperations != NULL)
		filters = filters_on_arms(level, inherited);
	else
		filters = filters_on_relations(level, inherited);

	for (int rti = 1; rti <= list_length(query->rtable); rti++)
		visit_entry(level, rti, filters[rti]);
	query_tree_walker(query, visit_sublinks, level, QTW_IGNORE_RC_SUBQUERIES);
	visit_shared_ctes(level);
}

/* Rewrite, in place, a statement that prepare_statement() has accepted. */
void
rewrite_statement(Rewrite *rewrite, Query *query)
{
	QueryLevel top = {.rewrite = rewrite,
					  .query = query,
					  .queries = list_make1(query),
					  .name = "the statement"};

	visit_level(&top, NIL);
}
