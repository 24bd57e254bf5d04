/*
 * predicate.h
 *	  A package as a condition on rows.
 */
#ifndef PARTEXEC_PREDICATE_H
#define PARTEXEC_PREDICATE_H

#include "partitioning/operands.h"
#include "partitioning/package.h"
#include "support/sql.h"

/* predicate.c */
extern Expr *package_predicate(const Partitioning *partitioning,
							   const Package *package, const Operands *operands,
							   bool generic);
extern int package_shape(const Partitioning *partitioning,
						 const Package *package);
extern Expr *term_predicate(List *keys, const Term *term,
							const Operands *operands);

/* restrict.c */
extern char *keys_select_list(Oid relid, List *keys, bool cast);
extern Sql *sql_analyze_with_keys(const char *text, List *keys);
extern void sql_add_condition(Sql *sql, Expr *condition);
extern void sql_add_filters(Sql *sql, List *filters);
extern void sql_add_package(Sql *sql, const Partitioning *partitioning,
							const Package *package);

/* bounds.c */
extern Expr *partition_predicate(Oid source, Oid partition,
								 const Operands *operands);
extern const NullableDatum *bound_as_stored(Key *key,
											const NullableDatum *bound);
extern char *partition_bound_problem(List *keys, const Term *term);
extern char *partition_bound_sql(const Cut *cut, const Term *term);
extern char *partition_name(Oid parent, const char *label);

#endif
