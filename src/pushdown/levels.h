/*
 * levels.h
 *	  Taking filters from the output of a query level to its input.
 */
#ifndef PARTEXEC_PUSHDOWN_LEVELS_H
#define PARTEXEC_PUSHDOWN_LEVELS_H

#include "pushdown/rewrite.h"

extern List *filters_on_input(QueryLevel *level, RangeTblEntry *rte,
							  List *filters);
extern List **filters_on_arms(QueryLevel *level, List *filters);
extern Node *on_input_row(Query *query, Node *expr, bool params_known);

#endif
