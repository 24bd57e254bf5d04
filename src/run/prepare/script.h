/*
 * script.h
 *	  The statements of a run.
 */
#ifndef PARTEXEC_SCRIPT_H
#define PARTEXEC_SCRIPT_H

#include "package/selection.h"
#include "run/run.h"
#include "utils/plancache.h"

typedef struct Statement
{
	RawStmt *raw;
	int parameters; /* the highest $n */
	bool fills_target;
	Selection selection;

	CachedPlanSource *plans;
	int columns;		/* of the query for a target, once it is known */
	bool sees_deletion; /* it would find its slice of the target empty */
	bool consults;		/* it has consulted the package with the cached plans */
} Statement;

typedef struct Script
{
	const Run *run;
	List *statements;
	int parameters;
	Statement replay; /* writes the recorded rows of an atomic run */
} Script;

/* One package's pass through a script. */
typedef struct Execution
{
	bool plans_kept;	/* since the last package */
	Snapshot snapshot;	/* of the level, or NULL */
	Spool *spool;		/* of the source, or NULL */
	Spool *slice;		/* of the target, or NULL */
	BufFile *recording; /* takes the target's rows instead, or NULL */
	bool only_records;	/* it commits before its log row is written */
	uint64 rows;		/* the result */
} Execution;

/* script.c */
extern Script *script_parse(const Run *run);
extern void script_refuse_temporary(const Script *script);
extern List *script_relations(const Script *script, int first);
extern List *script_relations_written(const Script *script, int end);
extern bool script_returns_to(const Script *script, List *relids);
extern bool is_housekeeping(Node *statement);
extern List *script_foreseeable(const Script *script);
extern Query *statement_analyze(const Script *script, RawStmt *raw,
								const PackageValues *values);
extern List *statement_queries(Query *analyzed);
extern RawStmt *statement_to_run(const Script *script, Statement *statement,
								 const PackageValues *values);
extern bool changes_only_temporary(Node *statement);

/* execute.c */
extern void count_rows_written(const QueryDesc *query);
extern void script_execute(Script *script, Execution *execution);
extern void script_replay(Script *script, Execution *execution);
extern List *script_probe(Script *script, Routing *probe, Tie *tie);
extern void script_release(Script *script);

#endif
