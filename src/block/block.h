/*
 * block.h
 *	  Blocks: part of a query, run once for each package.
 */
#ifndef PARTEXEC_BLOCK_H
#define PARTEXEC_BLOCK_H

#include "executor/executor.h"
#include "optimizer/planner.h"

#include "internals/compat.h"

/* block.c */
extern bool blocks_in_use;

extern void block_init(void);
extern planner_hook_type with_blocks(planner_hook_type planner);
extern void add_block_path(RelOptInfo *rel, RangeTblEntry *rte);
extern void run_with_blocks(ExecutorRun_hook_type run, QueryDesc *query,
							ScanDirection direction,
							uint64 count EXECUTE_ONCE(bool once));
extern PlannedStmt *plan_tied_query(Query *query, const char *text,
									int options);
extern bool runs_to_completion(const EState *estate);

/* path.c */
extern void consider_block(RelOptInfo *rel, RangeTblEntry *rte, bool alone);

/* feed.c */
extern Query *feed_from_server(Query *statement, ParamListInfo parameters);

#endif
