/*
 * semijoin.h
 *	  Building filters of the form "expression IN (subquery)".
 */
#ifndef PARTEXEC_PUSHDOWN_SEMIJOIN_H
#define PARTEXEC_PUSHDOWN_SEMIJOIN_H

#include "pushdown/rewrite.h"

extern Query *make_select(FromExpr *from);
extern Query *input_of(Query *query);
extern Node *copy_for_tree(Node *filter);
extern void add_conditions(Query *query, List *conditions);
extern TargetEntry *add_output(Query *subquery, Node *expr);
extern Node *output_param(const TargetEntry *output);
extern Node *make_semi_join(List *tests, Query *subquery);
extern const char *why_not_reread(QueryLevel *level, Query *source);
extern bool may_repeat(QueryLevel *level, Query *source, const char *target);
extern List *selective_among(List *conditions);

#endif
