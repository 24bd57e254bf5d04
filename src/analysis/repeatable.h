/*
 * repeatable.h
 *	  Does a query give the same rows under every plan?
 */
#ifndef PARTEXEC_REPEATABLE_H
#define PARTEXEC_REPEATABLE_H

#include "nodes/parsenodes.h"

extern const char *why_not_repeatable(Query *query);
extern const char *why_rows_may_vary(Query *query);
extern RangeTblEntry *sole_table(Query *query);

#endif
