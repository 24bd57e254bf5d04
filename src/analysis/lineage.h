/*
 * lineage.h
 *	  Following a reference in a query to the thing that it stands for.
 */
#ifndef PARTEXEC_LINEAGE_H
#define PARTEXEC_LINEAGE_H

#include "nodes/parsenodes.h"

extern CommonTableExpr *cte_of_entry(const RangeTblEntry *rte, List **levels);
extern Node *strip_relabel(Node *expr);
extern Expr *output_for_var(Query *query, const Var *var);
extern bool is_never_null(Query *query, Expr *expr);
extern bool is_correlated(Query *query);
extern Query *query_of_entry(const RangeTblEntry *rte, List **levels);
extern List *outputs_of(const Query *query);
extern Var *column_origin(Node *expr, List **levels);
extern bool rows_are_ordered(List *levels);

#endif
