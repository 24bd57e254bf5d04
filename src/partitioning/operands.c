/*
 * operands.c
 *	  The expressions that stand for keys in a condition.
 */
#include "postgres.h"

#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "partitioning/operands.h"

void
operands_add(Operands *operands, const char *name, Expr *expr)
{
	operands->names = lappend(operands->names, pstrdup(name));
	operands->exprs = lappend(operands->exprs, expr);
}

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

Var *
column_var(Oid relid, Index rti, AttrNumber attnum)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, attnum, &type, &typmod, &collation);
	return makeVar(rti, attnum, type, typmod, collation, 0);
}

/* A relation's columns that are named like the keys. */
Operands *
relation_operands(Oid relid, Index rti, List *keys)
{
	Operands *operands = palloc0(sizeof(Operands));
	ListCell *lc;

	foreach(lc, keys)
	{
		Key *key = lfirst(lc);
		AttrNumber attnum = get_attnum(relid, key->name);

		if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist",
						   key->name, get_rel_name(relid)));
		operands_add(operands, key->name,
					 (Expr *) column_var(relid, rti, attnum));
	}
	return operands;
}

static Expr *
relabel(Expr *expr, Oid type, Oid collation)
{
	if (exprType((Node *) expr) == type &&
		exprCollation((Node *) expr) == collation)
		return expr;
	return (Expr *) makeRelabelType(expr, type, -1, collation,
									COERCE_IMPLICIT_CAST);
}

Expr *
operand_of(const Operands *operands, const Key *key)
{
	Expr *operand = operand_named(operands, key->name);

	if (operand == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("in_package needs the key \"%s\" as well", key->name),
				errdetail("The package is defined by several keys together."));
	return operand;
}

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

/* Integers of all sizes compare without a cast, which keeps indexes usable. */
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
