/*
 * assignments.c
 *	  Settling SET clauses and the actions of MERGE.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "support/sql.h"
#include "worklist/settle.h"

typedef struct Multiple
{
	Listing *listing;
	SubLink *sublink;
} Multiple;

/* Put a subquery for one column in the place of each of SET (a, b) = (...). */
static Node *
separate_assignment(Node *node, Multiple *multiple)
{
	Param *param = (Param *) node;
	Query *inner;
	SubLink *single;
	Var *column;

	if (node == NULL || !IsA(node, Param) ||
		param->paramkind != PARAM_MULTIEXPR ||
		param->paramid >> 16 != multiple->sublink->subLinkId)
		return expression_tree_mutator(node, separate_assignment, multiple);

	inner = (Query *) copyObject(multiple->sublink->subselect);
	if (contain_volatile_functions((Node *) inner) ||
		why_rows_may_vary(inner) != NULL)
		multiple->listing->problem =
			"the subquery that sets several columns cannot be repeated for each";
	IncrementVarSublevelsUp((Node *) inner, 1, 1);
	column =
		makeVar(1, (AttrNumber) (param->paramid & 0xFFFF), param->paramtype,
				param->paramtypmod, param->paramcollid, 0);

	single = makeNode(SubLink);
	single->subLinkType = EXPR_SUBLINK;
	single->location = -1;
	single->subselect = (Node *) select_from_entry(
		subquery_entry(inner, "assigned"),
		list_make1(makeTargetEntry((Expr *) column, 1, "value", false)));
	return (Node *) single;
}

List *
settle_assignments(Settler *settler, List *assignments)
{
	List *kept = list_copy(assignments);
	ListCell *lc;

	foreach(lc, assignments)
	{
		Multiple multiple = {settler->listing,
							 (SubLink *) lfirst_node(TargetEntry, lc)->expr};

		if (IsA(multiple.sublink, SubLink) &&
			multiple.sublink->subLinkType == MULTIEXPR_SUBLINK &&
			must_be_settled(settler, (Node *) multiple.sublink))
			kept = (List *) separate_assignment(
				(Node *) list_delete(kept, lfirst(lc)), &multiple);
	}
	return (List *) settle((Node *) kept, settler);
}

static Node *
is_not_true(Node *condition)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = (Expr *) condition;
	test->booltesttype = IS_NOT_TRUE;
	test->location = -1;
	return (Node *) test;
}

/* The list evaluates a part of an action only for rows that get so far. */
void
settle_merge_actions(Settler *settler, List *actions)
{
	Node *reached[ROWS_OF_TARGET_ONLY + 1];
	ListCell *lc;

	for (int rows = 0; rows < lengthof(reached); rows++)
	{
		NullTest *test = makeNode(NullTest);

		test->arg = copyObject(linitial(settler->listing->identity_columns));
		test->nulltesttype =
			rows == ROWS_OF_SOURCE_ONLY ? IS_NULL : IS_NOT_NULL;
		test->location = -1;
		reached[rows] = (Node *) test;
	}

	foreach(lc, actions)
	{
		MergeAction *action = lfirst(lc);
		Node **guard = &reached[merge_action_rows(action)];
		Node *condition = action->qual;

		settler->guard = *guard;
		action->qual = settle(condition, settler);
		settler->guard = make_and_qual(*guard, condition);
		action->targetList = settle_assignments(settler, action->targetList);
		if (condition != NULL)
			*guard = make_and_qual(*guard, is_not_true(condition));
	}
	settler->guard = NULL;
}
