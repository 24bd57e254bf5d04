/*
 * limit.h
 *	  The limit on the rows of a partition or package.
 */
#ifndef PARTEXEC_LIMIT_H
#define PARTEXEC_LIMIT_H

#include "partitioning/package.h"

extern void limit_init(void);
extern int64 row_limit(int64 requested);
extern bool estimate_may_exceed(double rows, int64 limit);
extern bool selection_may_exceed(const Partitioning *partitioning, int64 limit);
extern uint64 count_selection(const Partitioning *partitioning,
							  const Package *package, List *filters,
							  int64 limit);
extern void check_row_limit(const Package *package, const char *verb,
							uint64 rows, int64 limit);

#endif
