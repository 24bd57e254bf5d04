/*
 * operands.c
 *	  The expressions that stand for keys in a condition.
 */
#include "postgres.h"

#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "partitioning/operands.h"

/* Add the operand for the key of this name. */
void
operands_add(Operands *operands, const char *name, Expr *expr)
{
	operands->names = lappend(operands->names, pstrdup(name));
	operands->exprs = lappend(operands->exprs, expr);
}

/* A copy of the operand for the key of this name, or NULL. */
Expr *
operand_named(const Operands *operands, const char *name)
{
	ListCell *lc;

	foreach(lc, operands->names)
	{
		if (strcmp(lfirst(lc), name) == 0)
			return copyObject(
				(Expr *) list_nth(operands->exprs, foreach_current_index(lc)));
	}
	return NULL;
}

/* Give an expression the type and collation of a column that a key reads. */
static Expr *
like_source_column(const Key *key, Expr *expr, const Var *column)
{
	Oid type = exprType((Node *) expr);
	Node *result = (Node *) expr;
	CollateExpr *collate;

	/* A cast that only drops a typmod would hide an index on the expression. */
	if (type != column->vartype)
		result =
			coerce_to_target_type(NULL, result, type, column->vartype, -1,
								  COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
	if (result == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot use type %s in place of %s in the key %s",
					   format_type_be(type), format_type_be(column->vartype),
					   key->name));
	if (exprCollation(result) == column->varcollid ||
		!OidIsValid(column->varcollid))
		return (Expr *) result;

	collate = makeNode(CollateExpr);
	collate->arg = (Expr *) result;
	collate->collOid = column->varcollid;
	collate->location = -1;
	return (Expr *) collate;
}

/*
 * A key's value, given an expression for each of key_columns().  The operand of
 * a column key keeps its own type, so that an index on it stays usable.
 */
static Expr *
key_over_columns(const Key *key, List *columns)
{
	List *originals = list_union(NIL, pull_var_clause((Node *) key->expr, 0));
	List *converted = NIL;
	ListCell *original;
	ListCell *column;

	Assert(list_length(columns) == list_length(originals));
	if (key->attnum != InvalidAttrNumber)
		return linitial(columns);

	forboth(original, originals, column, columns)
		converted = lappend(converted, like_source_column(key, lfirst(column),
														  lfirst(original)));
	return expression_with_columns(key->expr, converted);
}

/* Add a key's operand, given an expression for each of key_columns(). */
void
operands_add_key(Operands *operands, const Key *key, List *columns)
{
	operands_add(operands, key->name, key_over_columns(key, columns));
	operands->computed |= key->attnum == InvalidAttrNumber;
}

/* Vars for a relation's columns that are named like those that a key reads. */
static List *
same_named_columns(const Key *key, Oid relid, Index rti)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, key_columns_in(key, relid))
		columns = lappend(columns, column_var(relid, rti, lfirst_int(lc)));
	return columns;
}

/* A key over the same-named columns of a relation that is entry number rti. */
Expr *
key_over_relation(const Key *key, Oid relid, Index rti)
{
	return key_over_columns(key, same_named_columns(key, relid, rti));
}

/* The operands of key_over_relation() for all of the keys. */
Operands *
relation_operands(Oid relid, Index rti, List *keys)
{
	Operands *operands = palloc0(sizeof(Operands));
	ListCell *lc;

	foreach(lc, keys)
		operands_add_key(operands, lfirst(lc),
						 same_named_columns(lfirst(lc), relid, rti));
	return operands;
}

/* Give an expression a binary-compatible type and a collation. */
static Expr *
relabel(Expr *expr, Oid type, Oid collation)
{
	if (exprType((Node *) expr) == type &&
		exprCollation((Node *) expr) == collation)
		return expr;
	return (Expr *) makeRelabelType(expr, type, -1, collation,
									COERCE_IMPLICIT_CAST);
}

/* A copy of a key's operand, in the operand's own type. */
Expr *
operand_of(const Operands *operands, const Key *key)
{
	Expr *operand = operand_named(operands, key->name);

	if (operand == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("in_package needs the key \"%s\" as well", key->name),
				errdetail("The package is defined by several keys together."));
	if (operands->guarded && operands->computed &&
		key->attnum == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot evaluate the key %s with another role's rights",
					   key->name),
				errhint("Pass the key's value to partexec.in_package_as()."));
	return operand;
}

/* A key's operand, cast to the key's base type and in its collation. */
Expr *
operand_in_key_type(const Operands *operands, const Key *key)
{
	Node *operand = (Node *) operand_of(operands, key);
	Oid from = exprType(operand);
	Oid to = key->type->type_id;

	if (IsBinaryCoercible(from, to))
		return relabel((Expr *) operand, to, key->collation);

	operand = operands->guarded
				  ? NULL
				  : coerce_to_target_type(NULL, operand, from, to, -1,
										  COERCION_EXPLICIT,
										  COERCE_EXPLICIT_CAST, -1);
	if (operand == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot compare type %s with the key \"%s\" of type %s",
					   format_type_be(from), key->name, format_type_be(to)));
	return relabel((Expr *) operand, to, key->collation);
}

/* The type in which the key's operators take their arguments. */
Oid
compared_type(const Key *key)
{
	Oid declared = key->type->btree_opintype;

	return IsPolymorphicType(declared) || declared == RECORDOID
			   ? key->type->type_id
			   : declared;
}

/*
 * A key's operand, ready for the operator of a btree strategy, which is
 * returned in *opno.  Integers of all sizes compare without a cast, which keeps
 * indexes usable.
 */
Expr *
compared_operand(const Operands *operands, const Key *key, int strategy,
				 Oid *opno)
{
	Expr *operand = operand_of(operands, key);
	Oid type = getBaseType(exprType((Node *) operand));
	Oid family = key->type->btree_opf;
	Oid declared = key->type->btree_opintype;

	*opno = family == INTEGER_BTREE_FAM_OID
				? get_opfamily_member(family, type, declared, strategy)
				: InvalidOid;
	if (OidIsValid(*opno))
		return relabel(operand, type, InvalidOid);

	*opno = get_opfamily_member(family, declared, declared, strategy);
	return relabel(operand_in_key_type(operands, key), compared_type(key),
				   key->collation);
}
