/*
 * execution.h
 *	  One execution of a block, from its arguments to its last row.
 */
#ifndef PARTEXEC_EXECUTION_H
#define PARTEXEC_EXECUTION_H

#include "commands/explain.h"
#include "utils/tuplestore.h"

#include "block/share.h"
#include "remote/fetch.h"

typedef struct Block
{
	MemoryContext context;
	TupleDesc columns;
	Job job;

	/* What block_arrange() decides. */
	List *shares;		 /* of the packages that are not pruned, in key order */
	List *local_shares;	 /* those that this server computes */
	List *remote_shares; /* and the others */
	int pruned;
	int servers;
	int degree;				/* local shares at a time */
	const char *why_serial; /* if that is one, and more were asked for */
	bool may_go_parallel;	/* within the only local share */
	bool spools;
	SpoolLayout layout;

	/* How far it has come. */
	bool begun;
	int launched;
	dsm_segment *spool_segment;
	Team *team;
	Remotes *remotes;
	LocalShare *streaming;
	int next_local;
	Tuplestorestate *stored; /* rows that could not stream */
	TupleTableSlot *stored_row;
	TupleTableSlot *remote_row;
} Block;

/* arrange.c */
extern Block *block_arrange(FunctionCallInfo call, TupleDesc columns,
							List *filters, Snapshot snapshot);

/* execution.c */
extern void block_begin(Block *block, bool may_stay_parallel);
extern TupleTableSlot *block_next(Block *block);
extern void block_end(Block *block);

/* explain.c */
extern void block_explain(const Block *block, ExplainState *es);

#endif
