/*
 * operands.h
 *	  The expressions that stand for keys in a condition.
 */
#ifndef PARTEXEC_OPERANDS_H
#define PARTEXEC_OPERANDS_H

#include "nodes/primnodes.h"
#include "partitioning/key.h"

/* They are matched with keys by name. */
typedef struct Operands
{
	List *names;
	List *exprs;

	/* They see rows that the key's author may not: run none of their code. */
	bool guarded;
} Operands;

extern void operands_add(Operands *operands, const char *name, Expr *expr);
extern Expr *operand_named(const Operands *operands, const char *name);
extern Var *column_var(Oid relid, Index rti, AttrNumber attnum);
extern Operands *relation_operands(Oid relid, Index rti, List *keys);

/* These fail if the key has no operand, or one that does not fit. */
extern Expr *operand_of(const Operands *operands, const Key *key);
extern Expr *operand_in_key_type(const Operands *operands, const Key *key);
extern Expr *compared_operand(const Operands *operands, const Key *key,
							  int strategy, Oid *opno);

extern Oid compared_type(const Key *key);

#endif
