/*
 * execute.h
 *	  Executing the statements of a run's section for the current package.
 */
#ifndef PARTEXEC_EXECUTE_H
#define PARTEXEC_EXECUTE_H

#include "run/prepare/script.h"
#include "worklist/worklist.h"

/* One package's pass through a script. */
typedef struct Execution
{
	bool plans_kept;	/* since the last package */
	Snapshot snapshot;	/* of the level, or NULL */
	Spool *spool;		/* of the source, or NULL */
	Spool *slice;		/* of the target, or NULL */
	BufFile *recording; /* takes the target's rows instead, or NULL */

	/* The result. */
	uint64 rows;
	uint64 rows_deleted;
} Execution;

/* A statement that is ready to be executed. */
typedef struct Ready
{
	List *plans;		/* PlannedStmts */
	Node *evaluated;	/* what they evaluate, for the bulk writer to look at */
	CachedPlan *cached; /* which they belong to, if any */
	ListedRows *listed; /* that they read, if any */
	List *splits;		/* for temporaries_note() */

	/* For a whole INSERT, the plan that is to compute its rows first. */
	Listing *listing;
	PlannedStmt *feed;
} Ready;

/* execute.c */
extern void count_rows_written(const QueryDesc *query);
extern void script_execute(Script *script, Execution *execution);
extern uint64 script_clear(Script *script, Execution *execution);
extern void script_replay(Script *script, Execution *execution);

/* plans.c */
extern Ready statement_ready(Script *script, Statement *statement, Spool *spool,
							 const Temporaries *temporaries);
extern List *script_probe(Script *script, Routing *probe,
						  Dependence *dependence);
extern void script_release(Script *script);

#endif
