/*
 * joins.c
 *	  The conditions of a join tree: finding them, and adding more.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "analysis/joins.h"
#include "internals/compat.h"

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

/* The conditions that must all hold for this one to, however AND is nested. */
List *
conjuncts_of(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *lc;

	check_stack_depth();
	if (!is_andclause(condition))
		return make_ands_implicit((Expr *) condition);
	foreach(lc, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, conjuncts_of(lfirst(lc)));
	return conjuncts;
}

/* Can an outer join put NULLs in the place of entry number rti? */
bool
is_nullable_entry(Query *query, Index rti)
{
	List *unused = NIL;

	return walk_joins((Node *) query->jointree, rti, &unused);
}

/*
 * Collect the conditions that all rows of a join tree meet.  Returns whether
 * entry number rti is on the nullable side of a join.
 */
bool
walk_joins(Node *node, Index rti, List **conditions)
{
	bool nullable = false;
	ListCell *lc;

	if (IsA(node, FromExpr))
	{
		*conditions =
			list_concat(*conditions, conjuncts_of(((FromExpr *) node)->quals));
		foreach(lc, ((FromExpr *) node)->fromlist)
			nullable |= walk_joins(lfirst(lc), rti, conditions);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;
		bool left =
			bms_is_member(rti, get_relids_in_jointree(join->larg, false));
		bool right =
			bms_is_member(rti, get_relids_in_jointree(join->rarg, false));

		if (join->jointype == JOIN_INNER)
			*conditions = list_concat(*conditions, conjuncts_of(join->quals));
		nullable =
			(left &&
			 (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL)) ||
			(right &&
			 (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL));
		nullable |= walk_joins(join->larg, rti, conditions);
		nullable |= walk_joins(join->rarg, rti, conditions);
	}
	return nullable;
}
