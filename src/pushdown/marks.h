/*
 * marks.h
 *	  What push-down notes on range table entries.
 */
#ifndef PARTEXEC_PUSHDOWN_MARKS_H
#define PARTEXEC_PUSHDOWN_MARKS_H

#include "nodes/parsenodes.h"

extern void mark_entry(RangeTblEntry *rte, int id);
extern bool is_marked(const RangeTblEntry *rte);
extern int entry_id(const RangeTblEntry *rte);

extern void set_entry_fenced(RangeTblEntry *rte, bool fenced);
extern bool entry_is_fenced(const RangeTblEntry *rte);

extern void mark_source(RangeTblEntry *table);
extern bool is_marked_source(const RangeTblEntry *rte);

extern void mark_repeated(RangeTblEntry *rte);
extern bool entry_is_repeated(const RangeTblEntry *rte);

extern void mark_filtered(RangeTblEntry *rte, Node *filter);
extern void mark_shared(RangeTblEntry *rte, const RangeTblEntry *like,
						int shares);
extern List *filtered_columns(const RangeTblEntry *rte);
extern int entry_shares(const RangeTblEntry *rte);

#endif
