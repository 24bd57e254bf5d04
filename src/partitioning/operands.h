/*
 * operands.h
 *	  The expressions that stand for keys in a condition.
 */
#ifndef PARTEXEC_OPERANDS_H
#define PARTEXEC_OPERANDS_H

#include "analysis/relations.h"
#include "nodes/primnodes.h"
#include "partitioning/key.h"

/* Expressions that stand for keys, each under the name of its key. */
typedef struct Operands
{
	List *names;
	List *exprs;

	/*
	 * The operands see rows that the author of the partitioning may not, so no
	 * cast, partition key or key expression of that author may be applied.
	 */
	bool guarded;

	/* One of the operands is a key's own expression, applied to columns. */
	bool computed;
} Operands;

extern void operands_add(Operands *operands, const char *name, Expr *expr);
extern void operands_add_key(Operands *operands, const Key *key, List *columns);
extern Expr *operand_named(const Operands *operands, const char *name);
extern Expr *key_over_relation(const Key *key, Oid relid, Index rti);
extern Operands *relation_operands(Oid relid, Index rti, List *keys);

/* These fail if the key has no operand, or one that does not fit. */
extern Expr *operand_of(const Operands *operands, const Key *key);
extern Expr *operand_in_key_type(const Operands *operands, const Key *key);
extern Expr *compared_operand(const Operands *operands, const Key *key,
							  int strategy, Oid *opno);

extern Oid compared_type(const Key *key);

#endif
