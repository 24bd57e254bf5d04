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
#include "worklist/store.h"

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
	int64 rows_deleted; /* from the target, by replace */
} Tally;

/* How the statements of a run, or of one section of it, become packages. */
typedef enum Strategy
{
	STRATEGY_WHOLE,	   /* one package runs them as they are */
	STRATEGY_SPLIT,	   /* each package reads and writes its own rows */
	STRATEGY_WORKLIST, /* packages write rows that have been listed once */

	/* A split whose statements name the package; the view shows it as a split. */
	STRATEGY_AS_WRITTEN
} Strategy;

extern const char *const strategy_names[];

/* When the work of a run's packages commits. */
typedef enum Commits
{
	/* Each package commits by itself, in whichever process has run it. */
	COMMITS_PER_PACKAGE,

	/* Workers record the target's rows, and the leader writes them at once. */
	COMMITS_RECORDED,

	/* The leader runs all packages in one transaction. */
	COMMITS_SERIAL,

	/* The same, but it records all of the target's rows before it writes any. */
	COMMITS_SERIAL_RECORDED
} Commits;

/*
 * In the structs that follow, lists hold C strings, and zero and NULL stand for
 * what is not given or not known.
 */

/* What the caller has asked for. */
typedef struct RunRequest
{
	char *sql;
	Partitioning *by;
	Oid session_role;
	Oid login_role;
	List *settings; /* names and values in turn */
	int workers;
	int worker_limit; /* partexec.max_workers */
	int64 max_rows;
	bool returns_errors;
	bool all_or_nothing; /* the run was begun with in_transaction */
	Others others;
	List *package_names;
	int retries;
	int timeout_ms;
	int pause_ms;
	List *after;
	int grain; /* a number of cuts */
	List *masks;
	char *delta;
} RunRequest;

/*
 * Statements that share the transaction of each package.  A run has one section
 * at a time, and plans the next when all packages of this one have succeeded.
 */
typedef struct Section
{
	Strategy strategy;
	int first_statement;  /* from zero */
	int later_statements; /* how many follow the section's last */
	int first_package;	  /* an ordinal */
	bool moves_rows;	  /* it copies rows and then deletes them */
	ListRecord list;	  /* of a worklist */
} Section;

/* What preparation has settled. */
typedef struct RunPlan
{
	Strategy
		strategy; /* worklist if any section has had one, else split if any */
	Commits commits;
	TimestampTz clock; /* the value of now() in the run's statements */
	bool appends;	   /* a package that ran again would add its rows again */
	DeltaPosition position;
	int packages; /* of all sections so far */

	/* The rest describes the current section. */
	Section section;
	Partitioning *partitioning; /* NULL until the run is prepared */
	int64 weight;				/* of its packages, for the time left */
	List *level_ends; /* for each level, the ordinal after its last package */
} RunPlan;

/* How the run has gone. */
typedef struct RunOutcome
{
	int starts; /* more than one if it has been resumed */
	TimestampTz started;
	TimestampTz finished;
	Tally tally;
	char *failed_package;
	Failure failure;
} RunOutcome;

typedef struct Run
{
	int64 id;
	Oid owner;
	char *name;
	TimestampTz created;

	/* Stored as "running" until it has ended; observe_run() has the truth. */
	Status status;

	RunRequest request;
	Target target;
	RunPlan plan;
	RunOutcome outcome;

	/* This process leads it in its caller's transaction.  Not stored. */
	bool in_transaction;
} Run;

/* Has the caller asked for one package? */
static inline bool
run_is_whole(const Run *run)
{
	return run->request.by != NULL && !run->request.by->reference &&
		   run->request.by->ncuts == 0;
}

static inline bool
run_has_sections(const Run *run)
{
	return run->plan.section.first_statement > 0 ||
		   run->plan.section.later_statements > 0;
}

/* Are the packages of the current section known? */
static inline bool
section_is_ready(const Run *run)
{
	return run->plan.partitioning != NULL &&
		   (run->plan.section.strategy != STRATEGY_WORKLIST ||
			run->plan.section.list.layout != NULL);
}

/* Does the current section end with the query for a target? */
static inline bool
run_fills_target(const Run *run)
{
	return run->target.name != NULL && run->plan.section.later_statements == 0;
}

/* Does the leader run all packages itself, in one transaction? */
static inline bool
run_is_serial(const Run *run)
{
	return run->plan.commits == COMMITS_SERIAL ||
		   run->plan.commits == COMMITS_SERIAL_RECORDED;
}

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
extern void run_prepare_next(Run *run);

/* list.c */
extern void run_fill_list(Run *run);
extern void run_review_list(Run *run);
extern void refuse_if_list_is_lost(const Run *run);
extern int first_segment_of(const Run *run, const Package *package);

/* choose.c */
extern void choose_init(void);

/* commands.c */
extern void refuse_inside_run(const char *command);

#endif
