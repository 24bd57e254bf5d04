/*
 * partition_bounds.h
 *	  Planning a package's selection where it is the bound of a partition.
 */
#ifndef PARTEXEC_PARTITION_BOUNDS_H
#define PARTEXEC_PARTITION_BOUNDS_H

#include "nodes/pathnodes.h"

extern void keep_hash_bounds_local(Query *statement);
extern void prune_hash_partition(RelOptInfo *rel, RangeTblEntry *rte);
extern void skip_own_bounds(RelOptInfo *rel, RangeTblEntry *rte);

#endif
