/*
 * keys.h
 *	  Key reduction: a join with a small side as a filter on the large one.
 */
#ifndef PARTEXEC_PUSHDOWN_KEYS_H
#define PARTEXEC_PUSHDOWN_KEYS_H

#include "pushdown/rewrite.h"

extern bool is_reducible(RangeTblEntry *rte);
extern bool may_push_subquery_test(QueryLevel *level, Node *condition);
extern List *add_key_filters(QueryLevel *level, List *facts, int rti,
							 List *filters);

#endif
