/*
 * prepare.h
 *	  Bringing a statement into the form that all rewrites start from.
 */
#ifndef PARTEXEC_PUSHDOWN_PREPARE_H
#define PARTEXEC_PUSHDOWN_PREPARE_H

#include "pushdown/rewrite.h"

extern bool may_gain_from_pushdown(Query *query);
extern bool prepare_statement(Query *query, Rewrite *rewrite);
extern Query *copy_of_cte(CommonTableExpr *cte, const RangeTblEntry *reference);
extern void turn_into_subquery(RangeTblEntry *reference, Query *subquery);

#endif
