/*
 * jointree.c
 *	  Adding conditions to a join tree.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "planner/jointree.h"

static Node *
wrap_entry(Node *node, Index rti, Node *condition)
{
	ListCell *lc;

	if (IsA(node, FromExpr))
	{
		foreach(lc, ((FromExpr *) node)->fromlist)
			lfirst(lc) = wrap_entry(lfirst(lc), rti, condition);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		join->larg = wrap_entry(join->larg, rti, condition);
		join->rarg = wrap_entry(join->rarg, rti, condition);
	}
	else if (castNode(RangeTblRef, node)->rtindex == rti)
		return (Node *) makeFromExpr(list_make1(node), condition);
	return node;
}

/* Put a WHERE clause right around one entry, in whatever join that stands. */
void
restrict_entry(Query *query, Index rti, List *conditions)
{
	wrap_entry((Node *) query->jointree, rti,
			   (Node *) make_ands_explicit(conditions));
}
