/*
 * block.h
 *	  Blocks: part of a query, run once for each package.
 */
#ifndef PARTEXEC_BLOCK_H
#define PARTEXEC_BLOCK_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

/* block.c */
extern void block_init(void);
extern PlannedStmt *plan_tied_query(Query *query, const char *text,
									int options);
extern bool runs_to_completion(const EState *estate);

/* path.c */
extern void consider_block(RelOptInfo *rel, RangeTblEntry *rte, bool alone);

/* feed.c */
extern Query *feed_from_server(Query *statement, ParamListInfo parameters);

#endif
