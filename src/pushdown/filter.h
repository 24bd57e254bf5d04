/*
 * filter.h
 *	  Operations on the expressions of filters.
 */
#ifndef PARTEXEC_PUSHDOWN_FILTER_H
#define PARTEXEC_PUSHDOWN_FILTER_H

#include "pushdown/rewrite.h"

/* Returns what takes the place of a condition, or NULL to give it up. */
typedef Node *(*ConditionMapper)(Node *condition, void *arg);

extern List *add_filter(List *filters, const Condition *filter, Node *expr);
extern List *filter_exprs(List *filters);

extern Node *weaken(Node *expr, ConditionMapper map, void *arg);
extern Node *move_down(Node *expr, List *columns);
extern Node *replace_vars(Node *expr, Var *replacement);
extern List *vars_of(Node *expr);
extern int sole_relation(Node *expr);
extern bool has_outer_vars(Node *expr);

#endif
