/*
 * local.h
 *	  Partition-local execution of windows and aggregates.
 */
#ifndef PARTEXEC_LOCAL_H
#define PARTEXEC_LOCAL_H

#include "optimizer/planner.h"

/* local.c */
extern void local_execution_init(void);
extern void add_local_paths(PlannerInfo *root, UpperRelationKind kind,
							RelOptInfo *input, RelOptInfo *output, void *extra);

/* paths.c */
extern planner_hook_type with_local_execution(planner_hook_type planner);

#endif
