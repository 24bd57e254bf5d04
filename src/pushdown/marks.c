/*
 * marks.c
 *	  What push-down notes on range table entries.
 *
 * The notes must survive copyObject(), here and in the planner.  They are a
 * list of integers in values_lists, which the server reads only for a VALUES
 * entry, and clears before an entry goes into a plan.
 */
#include "postgres.h"

#include "pushdown/filter.h"
#include "pushdown/marks.h"

typedef enum MarkSlot
{
	MARK_ID,	   /* the same in all copies of an entry */
	MARK_FENCED,   /* must the planner be kept from pushing into it? */
	MARK_REPEATED, /* is it a copy that may be computed many times? */
	MARK_SHARES,   /* the number of different filters that it serves */
	MARK_COLUMNS   /* from here on, the columns that are filtered inside */
} MarkSlot;

/* Is this a subquery or CTE reference that mark_entry() has given marks? */
bool
is_marked(const RangeTblEntry *rte)
{
	return (rte->rtekind == RTE_SUBQUERY || rte->rtekind == RTE_CTE) &&
		   rte->values_lists != NIL;
}

/* The address of one of an entry's marks. */
static int *
mark_slot(const RangeTblEntry *rte, MarkSlot slot)
{
	Assert(is_marked(rte));
	return &lfirst_int(list_nth_cell(rte->values_lists, slot));
}

/* Give an entry an id, and the initial values of the other marks. */
void
mark_entry(RangeTblEntry *rte, int id)
{
	Assert(rte->rtekind != RTE_VALUES);

	rte->values_lists = list_make4_int(id, false, false, 1);
}

int
entry_id(const RangeTblEntry *rte)
{
	return *mark_slot(rte, MARK_ID);
}

/*
 * Note whether an entry's subquery needs a fence.  The fence itself is added
 * when the subquery has been visited.
 */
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

/* Note that a table supplies the keys of a semi-join. */
void
mark_source(RangeTblEntry *table)
{
	mark_entry(table, 0);
}

bool
is_marked_source(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->values_lists != NIL;
}

/* Note that a copy of a CTE may be computed many times. */
void
mark_repeated(RangeTblEntry *rte)
{
	*mark_slot(rte, MARK_REPEATED) = true;
}

bool
entry_is_repeated(const RangeTblEntry *rte)
{
	return is_marked(rte) && *mark_slot(rte, MARK_REPEATED);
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

/* The columns that are filtered inside; NIL for an entry with no marks. */
List *
filtered_columns(const RangeTblEntry *rte)
{
	return is_marked(rte) ? list_copy_tail(rte->values_lists, MARK_COLUMNS)
						  : NIL;
}

int
entry_shares(const RangeTblEntry *rte)
{
	return *mark_slot(rte, MARK_SHARES);
}
