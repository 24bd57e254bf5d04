/*
 * run.h
 *	  A run: its options, and its record in the catalog.
 */
#ifndef PARTEXEC_RUN_H
#define PARTEXEC_RUN_H

#include "datatype/timestamp.h"
#include "partitioning/delta.h"
#include "partitioning/divide.h"
#include "target/target.h"
#include "utils/snapshot.h"

typedef enum Status
{
	STATUS_PENDING, /* packages only */
	STATUS_QUEUED,	/* runs only */
	STATUS_RUNNING,
	STATUS_SUCCEEDED,
	STATUS_FAILED,
	STATUS_CANCELLED,
	STATUS_INTERRUPTED
} Status;

extern const char *const status_names[];

typedef struct Failure
{
	char *sqlstate; /* NULL if there is no failure */
	char *message;
	char *detail;
} Failure;

typedef struct Tally
{
	int succeeded;
	int failed;
	int64 rows;
} Tally;

/* Lists hold C strings.  Zero and NULL stand for what is not given or known. */
typedef struct Run
{
	int64 id;
	Oid owner;
	char *name;

	/* Stored as "running" until it has ended; observe_run() has the truth. */
	Status status;

	/* What the caller has asked for. */
	char *sql;
	Partitioning *by;
	Oid session_role;
	Oid login_role;
	List *settings; /* names and values in turn */
	int workers;
	int worker_limit; /* partexec.max_workers */
	int64 max_rows;
	bool returns_errors;
	bool all_or_nothing; /* it was begun with in_transaction */
	Others others;
	List *package_names;
	int retries;
	int timeout_ms;
	int pause_ms;
	List *after;
	int grain; /* a number of cuts */
	List *masks;
	char *delta;
	Target target;

	/* Settled once, when it is prepared. */
	Partitioning *partitioning;
	int packages;
	int64 weight;	  /* of all packages, for the time left */
	List *level_ends; /* for each level, the ordinal after its last package */
	bool appends;	  /* a package that ran again would add its rows again */
	DeltaPosition position;

	/* How it has gone. */
	int starts; /* more than one if it has been resumed */
	TimestampTz created;
	TimestampTz started;
	TimestampTz finished;
	Tally tally;
	char *failed_package;
	Failure failure;

	bool in_transaction; /* not stored */
} Run;

/* store.c */
extern void run_insert(Run *run);
extern Run *run_find(int64 run_id, Snapshot snapshot);
extern Run *run_load(int64 run_id);
extern void run_save(const Run *run);
extern void run_delete(int64 run_id);
extern List *run_ids(Oid owner, const char *name, bool only_unfinished);
extern void run_lock(int64 run_id);
extern bool run_try_lock(int64 run_id);
extern void run_unlock(int64 run_id);
extern void queue_add(int64 run_id);
extern bool queue_remove(int64 run_id);
extern bool queue_has(int64 run_id, Snapshot snapshot);
extern List *queued_runs(void);

/* options.c */
extern Run *run_from_arguments(FunctionCallInfo fcinfo);
extern Oid run_login_role(const Run *run);
extern bool may_control_run(const Run *run);
extern bool may_watch_run(const Run *run);
extern Run *controlled_run(FunctionCallInfo fcinfo, int n);

/* settings.c */
extern List *settings_capture(void);
extern int settings_isolation(const Run *run);
extern void settings_apply(const Run *run, bool for_session);

/* prepare.c */
extern void run_check(Run *run);
extern void run_prepare(Run *run, bool warn);

#endif
