/*
 * equality.c
 *	  Does a filter treat equal values alike?
 *
 * 1.0 equals 1.00, and under some collations 'a' equals 'A'.  A filter that
 * can tell such values apart would split a group, or lose a join partner.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "analysis/equality.h"
#include "analysis/lineage.h"

typedef struct VarUses
{
	const Var *var;
	Equality equality;
} VarUses;

/* Does a collation, if there is one, take only identical strings as equal? */
static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Are values of a type that are equal in this sense known to be identical? */
bool
equal_means_identical(Oid type, Equality equality)
{
	type = getBaseType(type);
	if (!is_deterministic(equality.collation) ||
		lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr != equality.opno)
		return false;

	switch (type)
	{
		case BOOLOID:
		case BYTEAOID:
		case DATEOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NAMEOID:
		case OIDOID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		default:
			return type_is_enum(type);
	}
}

/* Is an operator known to give one result for all values that are equal? */
static bool
operator_agrees(Oid opno, Oid collation, Equality equality)
{
	Oid negator = get_negator(opno);

	if (collation != equality.collation &&
		!is_deterministic(equality.collation))
		return false;
	return equality_ops_are_compatible(opno, equality.opno) ||
		   (OidIsValid(negator) &&
			equality_ops_are_compatible(negator, equality.opno));
}

static bool tells_apart(Node *node, VarUses *uses);

/*
 * As tells_apart(), for the operands of a test that agrees with the equality.
 * There the Var may stand as an operand, though not within one.
 */
static bool
operands_tell_apart(List *operands, VarUses *uses)
{
	ListCell *lc;

	foreach(lc, operands)
	{
		if (!IsA(strip_relabel(lfirst(lc)), Var) &&
			tells_apart(lfirst(lc), uses))
			return true;
	}
	return false;
}

/* Might an expression give different results for equal values of the Var? */
static bool
tells_apart(Node *node, VarUses *uses)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return equal(node, uses->var);

	if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
	{
		OpExpr *op = (OpExpr *) node;

		if (operator_agrees(op->opno, op->inputcollid, uses->equality))
			return operands_tell_apart(op->args, uses);
	}
	else if (IsA(node, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) node;

		if (operator_agrees(op->opno, op->inputcollid, uses->equality))
			return operands_tell_apart(list_make1(linitial(op->args)), uses) ||
				   tells_apart(lsecond(op->args), uses);
	}
	else if (IsA(node, NullTest))
		return operands_tell_apart(list_make1(((NullTest *) node)->arg), uses);

	return expression_tree_walker(node, tells_apart, uses);
}

/* Is the expression's value the same for all equal values of the Var? */
bool
treats_equals_alike(Node *expr, const Var *var, Equality equality)
{
	VarUses uses = {var, equality};

	return equal_means_identical(var->vartype, equality) ||
		   !tells_apart(expr, &uses);
}
