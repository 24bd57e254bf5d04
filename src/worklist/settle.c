/*
 * settle.c
 *	  Moving parts of an expression from the packages into the list.
 *
 * Under READ COMMITTED, the server keeps the other tables' rows of an UPDATE,
 * and evaluates the changed row's own conditions and assignments on its newest
 * version.  A package does the same: the other tables' columns come from the
 * list, and the row's own from the table.
 *
 * What a package would compute differently, such as a subquery on the table that
 * the run changes, is settled: it is computed once, into the list.  That value
 * holds for as long as the row's columns that it was computed from are the same.
 * If another connection has changed those, it is computed anew.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "analysis/conflicts.h"
#include "analysis/lineage.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "worklist/codec.h"
#include "worklist/settle.h"

/* Make an expression of the level a column of the list, and refer to that. */
Var *
listed_value(Listing *listing, Node *expr)
{
	int number = 0;
	ListCell *lc;

	foreach(lc, listing->values)
	{
		if (equal(lfirst(lc), expr) && !contain_volatile_functions(expr))
			number = foreach_current_index(lc) + 1;
	}
	if (number == 0)
	{
		listing->values = lappend(listing->values, copyObject(expr));
		number = list_length(listing->values);
	}

	if (!type_can_be_listed(exprType(expr)))
		listing->problem = psprintf("a list cannot hold a value of type %s",
									format_type_be(exprType(expr)));
	if (number >= MaxHeapAttributeNumber)
		listing->problem = "a list cannot hold so many columns";
	return makeVar((int) listing->list_rti, (AttrNumber) number, exprType(expr),
				   exprTypmod(expr), exprCollation(expr), 0);
}

/* Does a package read the column from its table? */
static bool
is_live(const Settler *settler, const Var *var)
{
	if (var->varno != settler->changed)
		return bms_is_member(var->varno, settler->live);
	return var->varattno >= 0 &&
		   !columns_overlap(InvalidOid, settler->drifting, InvalidOid,
							bms_make_singleton(var->varattno));
}

static Node *
list_column(Var *var, Settler *settler)
{
	Var *at_level = copyObject(var);
	Var *listed;

	at_level->varlevelsup = 0;
	listed = listed_value(settler->listing, (Node *) at_level);
	listed->varlevelsup = var->varlevelsup;
	return (Node *) listed;
}

typedef struct Replacing
{
	Settler *settler;
	Index depth;
} Replacing;

static Node *
replace_columns(Node *node, Replacing *replacing)
{
	Replacing inside = {replacing->settler, replacing->depth + 1};
	Var *var = (Var *) node;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, replace_columns,
										   &inside, 0);
	if (node != NULL && IsA(node, Var) &&
		var->varlevelsup == replacing->depth &&
		!is_live(replacing->settler, var))
		return list_column(var, replacing->settler);
	return expression_tree_mutator(node, replace_columns, replacing);
}

/* A copy that takes from the list all columns which packages do not read. */
Node *
with_listed_columns(Settler *settler, Node *expr)
{
	Replacing replacing = {settler};

	return replace_columns(expr, &replacing);
}

static bool
has_varying_subquery(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Query))
		return contain_volatile_functions(node) ||
			   why_rows_may_vary((Query *) node) != NULL;
	return expression_tree_walker(node, has_varying_subquery, unused);
}

/* Could a package get another value for it than the statement alone would? */
bool
must_be_settled(const Settler *settler, Node *expr)
{
	Footprint *footprint;

	if (expr == NULL || IsA(expr, Var) || IsA(expr, Const))
		return false;
	footprint = footprint_in_depth(expr);
	return (settler->draws && footprint->is_volatile) || footprint->reads_cte ||
		   footprint->locks_rows || has_varying_subquery(expr, NULL) ||
		   sees_writes_of(footprint, settler->listing->footprint);
}

static Expr *
row_of(List *values)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = values;
	row->row_typeid = RECORDOID;
	row->location = -1;
	for (int i = 0; i < list_length(values); i++)
		row->colnames =
			lappend(row->colnames, makeString(psprintf("f%d", i + 1)));
	return (Expr *) row;
}

/*
 * A condition that the changed row's columns in an expression are what they were
 * when it was listed.  NULL if the expression has none.
 */
Node *
inputs_are_as_listed(Settler *settler, Node *expr)
{
	List *now = NIL;
	List *then = NIL;
	ListCell *lc;

	foreach(lc, pull_vars_of_level(expr, 0))
	{
		Var *var = copyObject(lfirst_node(Var, lc));

		var->varlevelsup = 0;
		if (var->varno == settler->changed && is_live(settler, var) &&
			!list_member(now, var))
		{
			now = lappend(now, var);
			then = lappend(then, listed_value(settler->listing, (Node *) var));
		}
	}
	if (now == NIL)
		return NULL;

	/* This compares values of any type, and takes NULL for equal to NULL. */
	return (Node *) makeFuncExpr(F_RECORD_IMAGE_EQ, BOOLOID,
								 list_make2(row_of(now), row_of(then)),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* CASE WHEN condition THEN value ELSE otherwise END; "otherwise" may be NULL. */
static Node *
choice_of(Node *condition, Node *value, Node *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *branch = makeNode(CaseWhen);

	branch->expr = (Expr *) copyObject(condition);
	branch->result = (Expr *) value;
	choice->casetype = exprType(value);
	choice->casecollid = exprCollation(value);
	choice->args = list_make1(branch);
	choice->defresult =
		otherwise ? (Expr *) otherwise
				  : (Expr *) makeNullConst(exprType(value), exprTypmod(value),
										   exprCollation(value));
	choice->location = branch->location = -1;
	return (Node *) choice;
}

static Node *
settle_whole(Settler *settler, Node *expr)
{
	Listing *listing = settler->listing;
	Node *holds = inputs_are_as_listed(settler, expr);
	Node *listed;

	if (settler->guard == NULL)
		listed = (Node *) listed_value(listing, expr);
	else
	{
		if (contain_volatile_functions(settler->guard))
			listing->problem = "a condition of MERGE calls a volatile function";
		listed = (Node *) listed_value(listing,
									   choice_of(settler->guard, expr, NULL));
		holds = make_and_qual((Node *) listed_value(listing, settler->guard),
							  holds);
	}
	return holds ? choice_of(holds, listed, with_listed_columns(settler, expr))
				 : listed;
}

/* Is every argument evaluated, and is the node harmless apart from them? */
static bool
can_stay_in_package(const Settler *settler, Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
		{
			FuncExpr call = *(FuncExpr *) node;
			ListCell *lc;

			/* Constants can name tables to a function in C. */
			call.args = NIL;
			foreach(lc, ((FuncExpr *) node)->args)
			{
				if (IsA(lfirst(lc), Const))
					call.args = lappend(call.args, lfirst(lc));
			}
			return !must_be_settled(settler, (Node *) &call);
		}
		case T_OpExpr:
		{
			OpExpr op = *(OpExpr *) node;

			op.args = NIL;
			return !must_be_settled(settler, (Node *) &op);
		}
		case T_ArrayExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_List:
		case T_NamedArgExpr:
		case T_RelabelType:
		case T_RowExpr:
		case T_TargetEntry:
			return true;
		default:
			return false;
	}
}

/* A subquery with one value for all rows is better not repeated either. */
static bool
has_constant_subquery(Node *node, void *unused)
{
	if (node != NULL && IsA(node, SubLink))
		return ((SubLink *) node)->subLinkType != MULTIEXPR_SUBLINK &&
			   !contain_vars_of_level(node, 0);
	return expression_tree_walker(node, has_constant_subquery, unused);
}

/* The expression as packages evaluate it.  This is a mutator. */
Node *
settle(Node *expr, Settler *settler)
{
	if (expr == NULL)
		return NULL;
	if (!must_be_settled(settler, expr) &&
		!(has_constant_subquery(expr, NULL) &&
		  (IsA(expr, SubLink) || can_stay_in_package(settler, expr))))
		return with_listed_columns(settler, expr);
	if (can_stay_in_package(settler, expr))
		return expression_tree_mutator(expr, settle, settler);
	return settle_whole(settler, expr);
}
