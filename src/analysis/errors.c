/*
 * errors.c
 *	  Could evaluating something on more rows raise an error?
 *
 * A pushed filter sees rows that the statement as written removes before it.
 * So only what is known to succeed on every value may move.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "analysis/errors.h"
#include "analysis/lineage.h"
#include "internals/compat.h"

/*
 * Can an expression's value differ between rows, or between executions of a
 * plan that was made without the parameters' values?
 */
static bool
varies(Node *node, bool *params_known)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Param:
			return ((Param *) node)->paramkind != PARAM_EXTERN ||
				   !*params_known;
		case T_Var:
		case T_Aggref:
		case T_GroupingFunc:
		case T_WindowFunc:
		case T_SubLink:
		case T_CurrentOfExpr:
			return true;
		default:
			return expression_tree_walker(node, varies, params_known);
	}
}

/*
 * Has an expression one value, which is known when the statement is planned?
 * The planner evaluates such an operand of a comparison for its estimate.
 */
static bool
is_pseudo_constant(Node *expr, bool params_known)
{
	return !varies(expr, &params_known) && !contain_volatile_functions(expr);
}

/* The string of a text constant, or NULL for any other expression. */
static char *
text_constant(Node *expr)
{
	Const *constant = (Const *) strip_relabel(expr);

	if (!IsA(constant, Const) || constant->constisnull ||
		constant->consttype != TEXTOID)
		return NULL;
	return TextDatumGetCString(constant->constvalue);
}

/*
 * Is a LIKE pattern known not to fail?  LIKE fails when it comes upon an escape
 * character that ends the pattern.
 */
static bool
is_safe_pattern(const char *pattern)
{
	return pattern != NULL &&
		   (pattern[0] == '\0' || pattern[strlen(pattern) - 1] != '\\');
}

/* Is this a unit that extract() accepts for dates and timestamps alike? */
static bool
is_calendar_unit(const char *unit)
{
	static const char *const units[] = {"year", "quarter", "month", "week",
										"day"};

	for (size_t i = 0; unit != NULL && i < lengthof(units); i++)
	{
		if (pg_strcasecmp(unit, units[i]) == 0)
			return true;
	}
	return false;
}

/*
 * Is a call known to succeed on all values?  A leakproof function raises no
 * error that depends on its arguments, and a few others are listed here.
 */
static bool
is_safe_function(Oid function, List *args, Oid collation)
{
	if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
		return false;

	switch (function)
	{
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
		case F_TEXT_BPCHAR:
			return true;
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
			return is_safe_pattern(text_constant(lsecond(args)));
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			return is_calendar_unit(text_constant(linitial(args)));
		default:
			return get_func_leakproof(function) && !get_func_retset(function);
	}
}

/*
 * Is an operator a comparison that cannot fail?  A B-tree operator must order
 * all values of its type, but one on arrays or rows fails if their elements
 * have no order.
 */
bool
is_safe_comparison(Oid opno)
{
	Oid left;
	Oid right;

	op_input_types(opno, &left, &right);
	return (left == ANYENUMOID || get_typtype(left) != TYPTYPE_PSEUDO) &&
		   get_op_btree_interpretation(opno) != NIL;
}

/* Would a call fail because no collation could be chosen for its strings? */
static bool
lacks_collation(List *args, Oid collation)
{
	return args != NIL && !OidIsValid(collation) &&
		   type_is_collatable(exprType(linitial(args)));
}

static bool can_fail_walker(Node *node, bool *params_known);

/* Can an operator, or one of its arguments, raise an error? */
static bool
operator_can_fail(Oid opno, List *args, Oid collation, bool *params_known)
{
	ListCell *lc;

	if (lacks_collation(args, collation))
		return true;
	if (!is_safe_comparison(opno))
		return !is_safe_function(get_opcode(opno), args, collation) ||
			   can_fail_walker((Node *) args, params_known);

	foreach(lc, args)
	{
		if (!is_pseudo_constant(lfirst(lc), *params_known) &&
			can_fail_walker(lfirst(lc), params_known))
			return true;
	}
	return false;
}

/* Can the node itself fail, whatever its children do? */
static bool
node_can_fail(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) node;

			return lacks_collation(call->args, call->inputcollid) ||
				   !is_safe_function(call->funcid, call->args,
									 call->inputcollid);
		}
		case T_SubLink:
			return ((SubLink *) node)->subLinkType != ANY_SUBLINK &&
				   ((SubLink *) node)->subLinkType != EXISTS_SUBLINK;
		case T_JoinExpr:
			/* Some can be planned only when a filter makes them one-sided. */
			return ((JoinExpr *) node)->jointype == JOIN_FULL;
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims;
		case T_CaseExpr:
			return ((CaseExpr *) node)->arg != NULL;
		case T_Aggref:
			return ((Aggref *) node)->aggfnoid >= FirstGenbkiObjectId ||
				   ((Aggref *) node)->aggdirectargs != NIL;
		case T_WindowFunc:
			return ((WindowFunc *) node)->winfnoid >= FirstGenbkiObjectId;
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_Const:
		case T_FromExpr:
		case T_List:
		case T_NullTest:
		case T_Param:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_SetOperationStmt:
		case T_TargetEntry:
		case T_Var:
			return false;
		default:
			return true;
	}
}

/* The walker of can_fail().  A node that is not listed is taken to fail. */
static bool
can_fail_walker(Node *node, bool *params_known)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Query:
			return query_tree_walker((Query *) node, can_fail_walker,
									 params_known, 0);
		case T_RangeTblFunction:
			/* It is called once, whatever the plan. */
			return !is_pseudo_constant(((RangeTblFunction *) node)->funcexpr,
									   true);
		case T_OpExpr:
		case T_DistinctExpr:
		{
			OpExpr *op = (OpExpr *) node;

			if (!operator_can_fail(op->opno, op->args, op->inputcollid,
								   params_known))
				return false;
			break;
		}
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) node;

			if (!operator_can_fail(op->opno, op->args, op->inputcollid,
								   params_known))
				return false;
			break;
		}
		default:
			if (!node_can_fail(node))
				return expression_tree_walker(node, can_fail_walker,
											  params_known);
	}

	/* What the planner folds to a constant fails there, or never. */
	return !is_pseudo_constant(node, *params_known) ||
		   contain_mutable_functions(node) || expression_returns_set(node);
}

/* Can some part of an expression or a query raise an error? */
bool
can_fail(Node *node, bool params_known)
{
	return can_fail_walker(node, &params_known);
}

/*
 * Has an expression an aggregate, a window function or a subquery?  Those
 * cannot be evaluated at another query level.
 */
static bool
is_tied_to_level(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		   IsA(node, WindowFunc) || IsA(node, SubLink) ||
		   expression_tree_walker(node, is_tied_to_level, context);
}

/* May an expression be evaluated once more, on any row of its relations? */
bool
can_move(Node *expr, bool params_known)
{
	return !is_tied_to_level(expr, NULL) && !can_fail(expr, params_known) &&
		   !contain_volatile_functions(expr) && !expression_returns_set(expr);
}

/* As can_fail(), less the expressions that see only the finished rows. */
bool
can_fail_before_output(Query *query, bool params_known)
{
	Query rest = *query;

	if (!checkExprHasSubLink((Node *) query->targetList))
		rest.targetList = NIL;
	return can_fail((Node *) &rest, params_known) ||
		   contain_volatile_functions((Node *) &rest);
}
