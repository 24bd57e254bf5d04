/*
 * matching.h
 *	  Computing only the groups that have a matching row.
 */
#ifndef PARTEXEC_PUSHDOWN_MATCHING_H
#define PARTEXEC_PUSHDOWN_MATCHING_H

#include "pushdown/rewrite.h"

extern List *add_group_filter(QueryLevel *level, List *filters, List *on_rows);

#endif
