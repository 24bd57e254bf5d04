/*
 * predicate.h
 *	  A package as a condition on rows.
 */
#ifndef PARTEXEC_PREDICATE_H
#define PARTEXEC_PREDICATE_H

#include "nodes/primnodes.h"
#include "partitioning/package.h"
#include "support/sql.h"

/* The expressions that stand for keys, which are matched by name. */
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

extern Expr *package_predicate(const Partitioning *partitioning,
							   const Package *package, const Operands *operands,
							   bool generic);
extern int package_shape(const Partitioning *partitioning,
						 const Package *package);
extern Expr *term_predicate(List *keys, const Term *term,
							const Operands *operands);

extern void sql_add_filters(Sql *sql, List *filters);
extern void sql_add_package(Sql *sql, const Partitioning *partitioning,
							const Package *package);

/* bounds.c */
extern Expr *partition_predicate(Oid source, Oid partition,
								 const Operands *operands);
extern char *partition_bound_sql(const Cut *cut, const Term *term);
extern char *partition_name(Oid parent, const char *label);

#endif
