/*
 * marks.c
 *	  What push-down notes on subqueries and CTE references.
 *
 * The notes must survive copyObject(), here and in the planner.  They are a
 * list of integers in values_lists, which the server reads only for a VALUES
 * entry, and clears before an entry goes into a plan.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"

#include "planner/pushdown/filter.h"
#include "planner/pushdown/marks.h"

typedef enum MarkSlot
{
	MARK_ID,	 /* the same in all copies of an entry */
	MARK_FENCED, /* must the planner be kept from pushing into it? */
	MARK_SHARES, /* the number of different filters that it serves */
	MARK_COLUMNS /* from here on, the columns that are filtered inside */
} MarkSlot;

static bool
is_marked(const RangeTblEntry *rte)
{
	return (rte->rtekind == RTE_SUBQUERY || rte->rtekind == RTE_CTE) &&
		   rte->values_lists != NIL;
}

static int *
mark_slot(const RangeTblEntry *rte, MarkSlot slot)
{
	Assert(is_marked(rte));
	return &lfirst_int(list_nth_cell(rte->values_lists, slot));
}

void
mark_entry(RangeTblEntry *rte, int id)
{
	rte->values_lists = list_make3_int(id, false, 1);
}

int
entry_id(const RangeTblEntry *rte)
{
	return *mark_slot(rte, MARK_ID);
}

/* The fence itself is added when the subquery has been visited. */
void
set_entry_fenced(RangeTblEntry *rte, bool fenced)
{
	*mark_slot(rte, MARK_FENCED) = fenced;
}

bool
entry_is_fenced(const RangeTblEntry *rte)
{
	return *mark_slot(rte, MARK_FENCED);
}

/* OFFSET 0 makes no plan node, and leaves parallel plans possible. */
void
add_fence(Query *query)
{
	if (query->limitOffset != NULL || query->limitCount != NULL)
		return;
	query->limitOffset =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
						   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* Note that a filter on the entry's columns is also applied inside it. */
void
mark_filtered(RangeTblEntry *rte, Node *filter)
{
	ListCell *lc;

	foreach(lc, vars_of(filter))
		rte->values_lists =
			lappend_int(rte->values_lists, ((Var *) lfirst(lc))->varattno);
}

/* Note that a reference needs one share of a CTE filtered like another's. */
void
mark_shared(RangeTblEntry *rte, const RangeTblEntry *like, int shares)
{
	int id = entry_id(rte);

	rte->values_lists = list_copy(like->values_lists);
	*mark_slot(rte, MARK_ID) = id;
	*mark_slot(rte, MARK_SHARES) = shares;
}

static bool
is_applied_inside(const RestrictInfo *restriction, const List *columns)
{
	ListCell *lc;

	foreach(lc, vars_of((Node *) restriction->clause))
	{
		if (!list_member_int(columns, ((Var *) lfirst(lc))->varattno))
			return false;
	}
	return true;
}

static void
scale_paths(List *paths, double factor)
{
	ListCell *lc;

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);

		path->rows = clamp_row_est(path->rows * factor);
	}
}

/*
 * A pushed filter also stays where it was written.  If the planner counted its
 * selectivity twice, it would expect one row and choose nested loops.
 */
void
correct_row_estimate(PlannerInfo *root, RelOptInfo *rel,
					 const RangeTblEntry *rte)
{
	List *columns;
	List *others = NIL;
	double rows;
	ListCell *lc;

	if (!is_marked(rte) || list_length(rte->values_lists) == MARK_COLUMNS ||
		rte->inh || IS_DUMMY_REL(rel))
		return;

	columns = list_copy_tail(rte->values_lists, MARK_COLUMNS);
	foreach(lc, rel->baserestrictinfo)
	{
		if (!is_applied_inside(lfirst(lc), columns))
			others = lappend(others, lfirst(lc));
	}
	rows = rel->tuples / *mark_slot(rte, MARK_SHARES) *
		   clauselist_selectivity(root, others, 0, JOIN_INNER, NULL);
	if (rows <= rel->rows)
		return;

	scale_paths(rel->pathlist, rows / rel->rows);
	scale_paths(rel->partial_pathlist, rows / rel->rows);
	rel->rows = clamp_row_est(rows);
}
