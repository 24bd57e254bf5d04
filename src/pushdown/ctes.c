/*
 * ctes.c
 *	  Private copies of shared CTEs, and the OR of filters for the rest.
 *
 * A CTE's body stays untouched, ready to be copied, until everything that can
 * refer to it has been visited: the rest of its level and the CTEs after it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "analysis/errors.h"
#include "analysis/groups.h"
#include "analysis/lineage.h"
#include "analysis/repeatable.h"
#include "pushdown/ctes.h"
#include "pushdown/filter.h"
#include "pushdown/levels.h"
#include "pushdown/marks.h"
#include "pushdown/prepare.h"

/* Through nested CTEs, the OR could otherwise double at every level. */
#define MAX_SHARED_CONDITIONS 100

/* A reference that has got no copy. */
typedef struct Reference
{
	CommonTableExpr *cte;
	QueryLevel *level;
	RangeTblEntry *rte;
	List *filters; /* those that need no other relation */
} Reference;

/* Why a CTE may be neither filtered nor copied, or NULL. */
static const char *
why_left_alone(CommonTableExpr *cte)
{
	if (castNode(Query, cte->ctequery)->commandType != CMD_SELECT)
		return "it modifies data";
	if (cte->cterecursive)
		return "it is recursive";
	if (cte->ctematerialized == CTEMaterializeAlways)
		return "it is MATERIALIZED";
	if (contain_volatile_functions(cte->ctequery))
		return "it calls a volatile function";
	return NULL;
}

/* Is a copy for this reference safe, chosen by the rewrite, and affordable? */
static bool
may_copy(Rewrite *rewrite, const Reference *reference)
{
	CommonTableExpr *cte = reference->cte;
	const char *reason = why_not_repeatable((Query *) cte->ctequery);

	if (reason != NULL)
	{
		remark(rewrite, "CTE \"%s\" is not copied: %s", cte->ctename, reason);
		return false;
	}
	return step_is_chosen(rewrite, entry_id(reference->rte), STEP_COPY) &&
		   afford_copy(rewrite, cte->ctequery);
}

/*
 * Does the copy of a CTE need an OFFSET 0?  It is fenced as the CTE was, unless
 * nothing that the planner might move across its boundary can split a group, or
 * fail on a row that it hid.
 */
static bool
needs_fence(const Rewrite *rewrite, Query *body)
{
	if (contains_combining_level(body, false))
		return true;
	if (sole_table(body) != NULL && body->jointree->quals == NULL &&
		!can_fail((Node *) body, rewrite->params_known))
		return false;
	return !rewrite->may_flatten;
}

/* May the reference run many times for one run of the level with the CTE? */
static bool
is_read_repeatedly(const Reference *reference)
{
	QueryLevel *level = reference->level;

	for (Index up = 0; up < reference->rte->ctelevelsup; up++)
	{
		if (level->repeated)
			return true;
		level = level->parent;
	}
	return false;
}

/*
 * Turn a reference into a subquery with a copy of the CTE, if the copy gains a
 * filter or no other reference is left.  Returns whether that was done.
 */
static bool
make_private_copy(const Reference *reference, List *filters, bool last)
{
	Rewrite *rewrite = reference->level->rewrite;
	RangeTblEntry *rte = reference->rte;
	QueryLevel *level;
	List *inherited;

	if (!may_copy(rewrite, reference))
		return false;

	level = make_level(reference->level, copy_of_cte(reference->cte, rte), rte);
	level->computed_whole = needs_fence(rewrite, level->query);
	inherited = filters_on_input(level, rte, filters);
	if (inherited == NIL && !last)
		return false;

	remark(rewrite, "\"%s\" gets a private copy of CTE \"%s\"",
		   rte->eref->aliasname, reference->cte->ctename);
	rewrite->changed = true;
	if (is_read_repeatedly(reference))
		mark_repeated(rte);
	turn_into_subquery(rte, level->query);
	set_entry_fenced(rte, level->computed_whole);
	visit_subquery(level, rte, inherited);
	return true;
}

/* A ConditionMapper that gives up conditions on subqueries or outer rows. */
static Node *
if_self_contained(Node *condition, void *arg)
{
	if (checkExprHasSubLink(condition) || has_outer_vars(condition))
		return NULL;
	return condition;
}

/* A copy of the body that an entry refers to; NULL if it is left alone. */
Query *
body_of_reference(QueryLevel *level, const RangeTblEntry *rte)
{
	List *queries = level->queries;
	CommonTableExpr *cte = cte_of_entry(rte, &queries);

	return why_left_alone(cte) == NULL ? copy_of_cte(cte, rte) : NULL;
}

/*
 * Give a filtered reference a private copy of its CTE.  Failing that, note it
 * and its filters at the level that has the CTE, for visit_shared_ctes().
 */
void
visit_cte_reference(QueryLevel *level, RangeTblEntry *rte, List *filters)
{
	Reference *reference;
	List *queries = level->queries;
	QueryLevel *owner = level;
	const char *reason;
	ListCell *lc;

	Assert(rte->rtekind == RTE_CTE);

	if (rte->self_reference)
		return;

	reference = palloc0(sizeof(Reference));
	reference->cte = cte_of_entry(rte, &queries);
	reference->level = level;
	reference->rte = rte;

	if (filters != NIL && (reason = why_left_alone(reference->cte)) != NULL)
		remark(level->rewrite, "CTE \"%s\" is left alone: %s", rte->ctename,
			   reason);
	else if (filters != NIL && make_private_copy(reference, filters, false))
		return;

	foreach(lc, filters)
	{
		Condition *filter = lfirst(lc);

		reference->filters =
			add_filter(reference->filters, filter,
					   weaken(filter->expr, if_self_contained, NULL));
	}

	for (Index up = 0; up < rte->ctelevelsup; up++)
		owner = owner->parent;
	Assert(owner->query == linitial(queries));
	owner->references = lappend(owner->references, reference);
}

/* A ConditionMapper that only counts. */
static Node *
count_condition(Node *condition, void *count)
{
	(*(int *) count)++;
	return condition;
}

/* The distinct filters of the references; NIL if one needs all rows. */
static List *
filters_of_references(List *references)
{
	List *arms = NIL;
	ListCell *lc;

	foreach(lc, references)
	{
		Reference *reference = lfirst(lc);
		Node *arm;

		if (reference->filters == NIL)
		{
			remark(
				reference->level->rewrite,
				"CTE \"%s\" is computed in full: \"%s\" has no filter to push",
				reference->cte->ctename, reference->rte->eref->aliasname);
			return NIL;
		}
		arm = (Node *) make_ands_explicit(filter_exprs(reference->filters));
		arm = move_down(arm, NIL);
		arms =
			list_concat_unique(arms, is_orclause(arm) ? ((BoolExpr *) arm)->args
													  : list_make1(arm));
	}
	return arms;
}

/* The OR of all references' filters, on the input of the CTE's body. */
static List *
shared_filters(QueryLevel *body, List *references)
{
	RangeTblEntry *first = ((Reference *) linitial(references))->rte;
	List *arms = filters_of_references(references);
	Condition any = {.derived = true};
	int conditions = 0;
	List *inherited;
	Node *expr;
	ListCell *lc;

	if (arms == NIL)
		return NIL;
	expr =
		list_length(arms) > 1 ? (Node *) make_orclause(arms) : linitial(arms);
	weaken(expr, count_condition, &conditions);
	if (conditions > MAX_SHARED_CONDITIONS)
	{
		remark(body->rewrite, "CTE \"%s\" has too many different filters",
			   body->name);
		return NIL;
	}

	inherited = filters_on_input(body, first, add_filter(NIL, &any, expr));
	if (inherited == NIL)
		return NIL;

	remark(body->rewrite,
		   "CTE \"%s\" stays shared, and gets the OR of its filters",
		   body->name);
	foreach(lc, references)
		mark_shared(((Reference *) lfirst(lc))->rte, first,
					Min(list_length(arms), list_length(references)));
	return inherited;
}

/*
 * Visit the body of a CTE, with the OR of its references' filters.  Returns
 * false if nothing needs the CTE any more.
 */
static bool
visit_shared_cte(QueryLevel *owner, CommonTableExpr *cte)
{
	Query *query = castNode(Query, cte->ctequery);
	QueryLevel *body = make_level(owner, query, NULL);
	List *references = NIL;
	List *inherited = NIL;
	ListCell *lc;

	foreach(lc, owner->references)
	{
		if (((Reference *) lfirst(lc))->cte == cte)
			references = lappend(references, lfirst(lc));
	}
	if (references == NIL && query->commandType == CMD_SELECT)
		return false;

	body->name = cte->ctename;
	body->repeated = cte->cterecursive;
	if (why_left_alone(cte) == NULL)
	{
		Reference *first = linitial(references);

		if (list_length(references) == 1 &&
			make_private_copy(first, first->filters, true))
			return false;
		body->id = entry_id(first->rte);
		body->computed_whole = true;
		inherited = shared_filters(body, references);
	}

	cte->ctematerialized = CTEMaterializeAlways;
	cte->cterefcount = list_length(references);
	visit_level(body, inherited);
	return true;
}

/* Visit the CTEs of a level, when the rest of the level has been visited. */
void
visit_shared_ctes(QueryLevel *level)
{
	Query *query = level->query;

	for (int i = list_length(query->cteList) - 1; i >= 0; i--)
	{
		if (!visit_shared_cte(level, list_nth(query->cteList, i)))
			query->cteList = list_delete_nth_cell(query->cteList, i);
	}
}
