/*
 * groups.h
 *	  Does one level of a query keep the groups of a key apart?
 */
#ifndef PARTEXEC_GROUPS_H
#define PARTEXEC_GROUPS_H

#include "nodes/parsenodes.h"

/* Is this expression, grouped by this equality operator, the caller's key? */
typedef bool (*KeyMatcher)(Expr *expr, Oid eqop, void *arg);

extern bool combines_rows(const Query *query);
extern bool contains_combining_level(Query *query, bool or_cte);
extern bool grouping_sets_omit_key(Query *query, KeyMatcher is_key, void *arg);
extern const char *clause_spanning_groups(Query *query, KeyMatcher is_key,
										  void *arg);

#endif
