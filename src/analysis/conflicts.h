/*
 * conflicts.h
 *	  Where a part of a statement would notice that other parts have been done.
 */
#ifndef PARTEXEC_CONFLICTS_H
#define PARTEXEC_CONFLICTS_H

#include "analysis/constraints.h"
#include "analysis/footprint.h"

/*
 * Is it known that these two Accesses meet only inside one package?  The lists
 * have columns of each that must hold the key in like places, or are both NIL.
 */
typedef bool (*ApartTest)(const Access *a, List *a_columns, const Access *b,
						  List *b_columns, void *arg);

/* The one result of order_sensitivity() that drawing values beforehand mends. */
#define ORDER_OF_DRAWS "a sequence or a volatile function"

extern bool write_affects(const Access *write, const Access *read);
extern bool sees_writes_of(const Footprint *reader, const Footprint *writer);
extern const char *describe_conflict(const Access *write, const Access *read);
extern const char *order_problem(const Footprint *footprint, Query *statement,
								 ApartTest are_apart, void *arg);
extern const char *interference(const Footprint *earlier,
								const Footprint *later, ApartTest are_apart,
								void *arg);
extern bool draws_new_values(const Access *write, Oid relid, List *attnums);
extern bool needs_one_commit(const Footprint *footprint);
extern List *arbiter_expressions(Query *insert);
extern const char *order_sensitivity(const Footprint *footprint,
									 Query *statement);

#endif
