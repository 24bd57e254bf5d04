/*
 * runner.h
 *	  Running packages of one level, one after another, in one process.
 */
#ifndef PARTEXEC_RUNNER_H
#define PARTEXEC_RUNNER_H

#include "package/current.h"
#include "run/log/log.h"
#include "run/execute/execute.h"
#include "run/schedule/pool.h"
#include "run/schedule/transact.h"
#include "storage/sharedfileset.h"

/* What the processes of one level share.  It fills a dynamic segment. */
typedef struct Level
{
	dsm_handle handle;
	SharedFileSet files; /* the spools, and an atomic run's recordings */
	int first;			 /* ordinals */
	int end;
	SpoolLayout source;
	SpoolLayout target; /* the rows that replace is to delete */

	/* If set, it keeps the snapshot that follows from being vacuumed away. */
	PGPROC *holder;
	char snapshot[FLEXIBLE_ARRAY_MEMBER];
} Level;

typedef enum Phase
{
	PHASE_WRITE,
	PHASE_RECORD, /* an atomic run computes its rows */
	PHASE_CLEAR,  /* then deletes all slices that it replaces */
	PHASE_REPLAY  /* and then writes the rows */
} Phase;

typedef struct Runner
{
	Run *run;
	RunSlot *slot;
	Level *level;
	Host host;
	Phase phase;
	uint64 *rows_cleared; /* by ordinal, from PHASE_CLEAR */

	LogEntry entry;
	bool is_logged;		  /* the package has a row from before a resume */
	Progress uncommitted; /* counts once the leader's transaction commits */

	CurrentPackage current;
	PackageReader *reader;
	Script *script;
	Node *maintenance; /* its statement, if it is one for whole partitions */
	List *temporary;   /* objects that were there before any package */
	MemoryContext context; /* of one package */
	bool quick;			   /* was the last package? */
	bool must_count;	   /* could a package exceed the row limit? */
	int deadlocks;		   /* that its packages have lost */
	bool keeps_locks;	   /* those of the level */
} Runner;

/* runner.c */
extern Runner *runner_create(Run *run, RunSlot *slot);
extern ErrorData *runner_work(Runner *runner, TimestampTz until);
extern void runner_log_failure(void *arg); /* a Runner */
extern void runner_rest(Runner *runner);
extern bool runner_commits_together(const Runner *runner);

/* level.c */
extern Level *level_create(int first, int end, Snapshot snapshot);
extern Level *level_attach(dsm_handle handle);
extern void level_detach(void);
extern Spool *level_spool(Level *level, const SpoolLayout *layout, int ordinal);
extern List *level_lock_relations(Runner *runner, int ordinal);
extern void level_keep_locks(Runner *runner);
extern Snapshot level_snapshot(const Level *level);
extern BufFile *level_recording(Level *level, int ordinal, bool create);

/* route.c */
extern bool route_needs_snapshot(Runner *runner, int first, int end);
extern void route_level(Runner *runner);

/* cleanup.c */
extern void clean_up_after_package(List *temporary);

#endif
