/*
 * ctes.h
 *	  Private copies of shared CTEs, and the OR of filters for the rest.
 */
#ifndef PARTEXEC_PUSHDOWN_CTES_H
#define PARTEXEC_PUSHDOWN_CTES_H

#include "pushdown/rewrite.h"

extern Query *body_of_reference(QueryLevel *level, const RangeTblEntry *rte);
extern void visit_cte_reference(QueryLevel *level, RangeTblEntry *rte,
								List *filters);
extern void visit_shared_ctes(QueryLevel *level);

#endif
