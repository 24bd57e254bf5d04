/*
 * semijoin.h
 *	  Building filters of the form "expression IN (subquery)".
 */
#ifndef PARTEXEC_PUSHDOWN_SEMIJOIN_H
#define PARTEXEC_PUSHDOWN_SEMIJOIN_H

#include "planner/pushdown/rewrite.h"

extern Query *make_select(List *rtable, FromExpr *from);
extern void add_conditions(Query *query, List *conditions);
extern Node *add_output(Query *subquery, Node *expr);
extern Node *make_semi_join(List *tests, Query *subquery);
extern bool may_repeat(Level *level, Query *source, const char *target);
extern bool may_be_selective(Node *expr);

#endif
