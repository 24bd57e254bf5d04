/*
 * joins.h
 *	  What a join tree implies about each of its relations.
 */
#ifndef PARTEXEC_PUSHDOWN_JOINS_H
#define PARTEXEC_PUSHDOWN_JOINS_H

#include "pushdown/rewrite.h"

extern List **filters_on_relations(QueryLevel *level, List *inherited);
extern List *plain_filters(QueryLevel *level, List *facts, int rti);
extern OpExpr *as_join_equality(QueryLevel *level, Node *expr, int rti,
								int *other);

#endif
