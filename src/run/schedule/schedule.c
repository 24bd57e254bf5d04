/*
 * schedule.c
 *	  Getting the levels of a run done, by workers or by the leader itself.
 *
 * A run into a target reads one snapshot per level, and so may one that is
 * routed.  Only an open transaction can keep a snapshot alive, so then the
 * leader stays in one and supervises.  If it gets no worker, it runs the
 * packages in that transaction, and they commit together at the end of the
 * level.  Otherwise a leader that is a background worker takes packages like
 * any other.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "run/prepare/maintenance.h"
#include "run/schedule/leader.h"

/* How long a leader takes packages before it looks after the run again. */
#define TURN_MSECS 100

/* Then a worker that ignores a cancel is terminated. */
#define CANCEL_PATIENCE_MSECS 600
#define CANCEL_POLL_MSECS 5
#define CANCEL_REPEAT_POLLS 20

typedef enum Turn
{
	TURN_WAIT,
	TURN_WORK,
	TURN_DONE
} Turn;

typedef struct Supervision
{
	Leader *leader;
	bool alone; /* the leader takes every package that is left */
	Turn turn;
} Supervision;

/* Returns when no other process works on the run, so none commits later. */
void
stop_workers(int64 run_id, Stop stop)
{
	for (int polls = 0;; polls++)
	{
		int signal = polls * CANCEL_POLL_MSECS < CANCEL_PATIENCE_MSECS
						 ? SIGINT
						 : SIGTERM;

		if (!pool_stop_run(run_id, stop,
						   polls % CANCEL_REPEAT_POLLS == 0 ? signal : 0))
			return;
		pg_usleep(CANCEL_POLL_MSECS * 1000L);

		/* A leader must get on to record the end; anyone else may give up. */
		if (ProcDiePending || !pool_has_member(MyProcPid))
			CHECK_FOR_INTERRUPTS();
	}
}

/* After an error of the leader. */
void
stop_own_workers(const Leader *leader)
{
	bool cancels = leader->error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
				   !leader->requeues;

	stop_workers(leader->run_id, cancels ? STOP_CANCELLED : STOP_ABANDONED);
}

/* Returns whether a worker is on its way, or a slot is about to be free. */
static bool
launch_missing_workers(Leader *leader)
{
	MemoryContext old =
		MemoryContextSwitchTo(GetMemoryChunkContext(leader->runner));
	ListCell *lc;

	foreach(lc, leader->launches)
	{
		pid_t pid;
		BgwHandleStatus status = GetBackgroundWorkerPid(lfirst(lc), &pid);

		if (status != BGWH_NOT_YET_STARTED &&
			(status != BGWH_STARTED || pool_has_member(pid)))
		{
			pfree(lfirst(lc));
			leader->launches = foreach_delete_current(leader->launches, lc);
		}
	}
	leader->launches = list_concat(
		leader->launches, launch_workers(pool_workers_missing(leader->slot) -
											 list_length(leader->launches),
										 true));
	MemoryContextSwitchTo(old);
	return leader->launches != NIL ||
		   (pool_workers_missing(leader->slot) > 0 && pool_worker_is_exiting());
}

static void
supervise(void *arg)
{
	Supervision *supervision = arg;
	Leader *leader = supervision->leader;
	RunSlot *slot = leader->slot;
	bool works = (leader->runner->host == HOST_WORKER || supervision->alone) &&
				 slot_start_working(slot);
	bool coming = !supervision->alone && launch_missing_workers(leader);

	/* In this order, as workers may join for as long as there is work. */
	bool has_work = slot_unclaimed(slot) > 0;
	int others = slot_others(slot);

	if (has_work && !works && others == 0 && !coming && !slot->worker_died &&
		!maintenance_commits(leader->runner->maintenance))
	{
		bool nested = leader->runner->host == HOST_NESTED;

		/* Workers could come to wait for rows that are not committed. */
		supervision->alone = nested && slot_close_level(slot);
		works = (!nested || supervision->alone) && slot_start_working(slot);
	}

	if (has_work && works)
		supervision->turn = TURN_WORK;
	else
		supervision->turn = others == 0 && (!has_work || slot->worker_died)
								? TURN_DONE
								: TURN_WAIT;
	waiting_check(leader->waiting, leader->run_id,
				  supervision->turn == TURN_WAIT);
}

/* Until the level's packages are all taken, and no process is left on one. */
static ErrorData *
work_off(Leader *leader, Host host, bool alone)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec turn", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	Supervision supervision = {leader, alone};
	ErrorData *error = NULL;

	leader->runner->host = host;
	slot_open_level(leader->slot,
					alone ? DSM_HANDLE_INVALID : leader->runner->level->handle,
					leader->first, leader->end);
	while (error == NULL && supervision.turn != TURN_DONE)
	{
		MemoryContextReset(scratch);
		error = transact(host, NULL, 0, supervise, &supervision);
		if (error == NULL && supervision.turn == TURN_WORK)
			error = runner_work(
				leader->runner,
				TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TURN_MSECS));
		if (host != HOST_WORKER && !supervision.alone)
			slot_stop_working(leader->slot);
	}
	slot_stop_working(leader->slot);
	runner_rest(leader->runner);

	MemoryContextSwitchTo(old);
	if (error == NULL)
		MemoryContextDelete(scratch);
	return error;
}

static bool
may_go_on(const Leader *leader)
{
	RunSlot *slot = leader->slot;

	return slot->stop == STOP_NONE && slot->progress.failed == 0 &&
		   !slot->worker_died;
}

/* Is the script one INSERT, after any SET, and does nothing else in it write? */
static bool
is_plain_insert(const Script *script)
{
	InsertStmt *insert = NULL;
	ListCell *lc;

	foreach(lc, script->statements)
	{
		Statement *statement = lfirst(lc);

		if (is_setting(statement))
			continue;
		if (insert != NULL || !IsA(statement->raw->stmt, InsertStmt))
			return false;
		insert = (InsertStmt *) statement->raw->stmt;
	}
	if (insert == NULL || insert->withClause == NULL)
		return insert != NULL;
	foreach(lc, insert->withClause->ctes)
	{
		if (!IsA(lfirst_node(CommonTableExpr, lc)->ctequery, SelectStmt))
			return false;
	}
	return true;
}

/* A key that partexec has chosen must not let others move a row between packages. */
static bool
inserts_by_changing_key(const Runner *runner)
{
	const Run *run = runner->run;
	const Partitioning *partitioning = run->plan.partitioning;
	ListCell *lc;

	if (run->request.by != NULL ||
		run->plan.section.strategy != STRATEGY_SPLIT || !run->plan.appends ||
		!is_plain_insert(runner->script))
		return false;
	foreach(lc, partitioning->keys)
	{
		if (list_difference_int(key_columns(lfirst(lc)),
								primary_key_columns(partitioning->source)) !=
			NIL)
			return true;
	}
	return false;
}

/* One package and a worklist have each read under one snapshot as it is. */
static void
decide_on_snapshot(void *arg)
{
	Leader *leader = arg;
	const Run *run = leader->run;
	Strategy strategy = run->plan.section.strategy;

	leader->holds_snapshot =
		(run_fills_target(run) && strategy != STRATEGY_WHOLE &&
		 (strategy != STRATEGY_WORKLIST ||
		  run->plan.commits != COMMITS_PER_PACKAGE)) ||
		inserts_by_changing_key(leader->runner) ||
		route_needs_snapshot(leader->runner, leader->first, leader->end);
}

static void
open_level(void *arg)
{
	Leader *leader = arg;

	leader->runner->level =
		level_create(leader->first, leader->end,
					 leader->holds_snapshot ? GetActiveSnapshot() : NULL);
	route_level(leader->runner);
}

/* From here on, the run only appends, also if it is resumed. */
static void
purge(void *arg)
{
	Run *run = ((Leader *) arg)->run;

	if (run->target.method != MODE_PURGE || !run_fills_target(run))
		return;
	run->target.rows_purged = (int64) target_purge(&run->target);
	run->target.method = MODE_APPEND;
	run_save(run);
}

/* Run a body whose packages succeed together; log only one that fails. */
static ErrorData *
all_or_nothing(Leader *leader, void (*body)(void *))
{
	Runner *runner = leader->runner;
	Progress failure = {.failed = 1};
	ErrorData *error;

	error = try_in_subtransaction(body, leader);
	if (error == NULL || runner->entry.status == STATUS_SUCCEEDED ||
		runner->entry.status == STATUS_PENDING)
		return error;

	transact_or_throw(HOST_NESTED, NULL, STEP_SNAPSHOT | STEP_FINAL,
					  runner_log_failure, runner);
	if (runner->entry.status != STATUS_FAILED)
		return error;
	slot_count(leader->slot, &failure);
	return NULL;
}

/* Inside all_or_nothing(), where only an error undoes the packages before. */
static void
work_off_or_throw(Leader *leader)
{
	ErrorData *error = work_off(leader, HOST_NESTED, true);

	if (error != NULL)
		ReThrowError(error);
	if (leader->slot->stop != STOP_NONE)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("the run has been stopped"));
}

/* Packages compute their rows, and the leader then writes them all. */
static bool
records_first(const Run *run)
{
	return (run->plan.commits == COMMITS_RECORDED ||
			run->plan.commits == COMMITS_SERIAL_RECORDED) &&
		   run->plan.level_ends != NIL;
}

/* All slices are deleted first, as a unique value may move from one to another. */
static void
replay(void *arg)
{
	Leader *leader = arg;
	Runner *runner = leader->runner;

	purge(leader);
	runner->rows_cleared = palloc0(leader->end * sizeof(uint64));
	if (leader->run->target.method == MODE_REPLACE)
	{
		runner->phase = PHASE_CLEAR;
		work_off_or_throw(leader);
	}
	runner->phase = PHASE_REPLAY;
	work_off_or_throw(leader);
}

/*
 * A rewrite of a table would make it look empty to an older snapshot, so those
 * that the query reads are locked first, for as long as the snapshot lives.
 */
static void
open_level_with_snapshot(Leader *leader)
{
	if (leader->holds_snapshot)
		(void) level_lock_relations(leader->runner, leader->first);
	PushActiveSnapshot(GetTransactionSnapshot());
	open_level(leader);
}

/* One step.  What the leader has finished commits even after a cancel. */
static void
hold_level(void *arg)
{
	Leader *leader = arg;
	bool records = records_first(leader->run);

	open_level_with_snapshot(leader);
	leader->runner->phase = records ? PHASE_RECORD : PHASE_WRITE;
	if (run_is_serial(leader->run))
		work_off_or_throw(leader);
	else
		leader->error = work_off(leader, HOST_NESTED, false);

	if (leader->error != NULL)
		stop_own_workers(leader);
	else if (records && run_is_serial(leader->run))
		replay(leader);
	else if (records && may_go_on(leader))
		leader->error = all_or_nothing(leader, replay);
	PopActiveSnapshot();
}

static ErrorData *
lead_level(Leader *leader)
{
	Progress *uncommitted = &leader->runner->uncommitted;
	ErrorData *error = transact(leader->host, leader->run, STEP_SNAPSHOT,
								decide_on_snapshot, leader);

	if (error != NULL)
		return error;
	if (!leader->holds_snapshot)
	{
		error = transact(leader->host, leader->run, STEP_SNAPSHOT, open_level,
						 leader);
		return error ? error : work_off(leader, leader->host, false);
	}

	error = transact(leader->host, leader->run, 0, hold_level, leader);
	if (error == NULL)
		slot_count(leader->slot, uncommitted);
	*uncommitted = (Progress){0};
	return error;
}

static bool
next_level(Leader *leader, int n)
{
	if (n == list_length(leader->run->plan.level_ends) || !may_go_on(leader))
		return false;
	leader->first = leader->end;
	leader->end = pg_strtoint32(list_nth(leader->run->plan.level_ends, n));
	return true;
}

static void
levels_in_one_go(void *arg)
{
	Leader *leader = arg;

	if (!records_first(leader->run))
		purge(leader);
	for (int n = 0; next_level(leader, n); n++)
	{
		decide_on_snapshot(leader);
		hold_level(leader);
	}
}

static void
levels_in_one_transaction(void *arg)
{
	Leader *leader = arg;

	leader->error = all_or_nothing(leader, levels_in_one_go);
}

static void
finish_maintenance(void *arg)
{
	Leader *leader = arg;

	maintain_parent(leader->run, leader->runner->maintenance);
	leader->has_maintained = true;
}

static ErrorData *
lead_section(Leader *leader)
{
	const Run *run = leader->run;
	ErrorData *error = NULL;

	if (run_is_serial(run))
		return transact(leader->host, run, STEP_SNAPSHOT,
						levels_in_one_transaction, leader);

	if (run->target.method == MODE_PURGE && !records_first(run))
		error = transact(leader->host, run, STEP_SNAPSHOT, purge, leader);
	for (int n = 0;
		 error == NULL && leader->error == NULL && next_level(leader, n); n++)
		error = lead_level(leader);
	return error;
}

static void
fill_list(void *arg)
{
	take_up_section(arg, run_fill_list);
}

/* The log decides whether a section is done. */
static void
go_to_next_section(void *arg)
{
	Leader *leader = arg;

	if (log_tally(leader->run_id, NULL, NULL).succeeded !=
		leader->run->plan.packages)
		elog(ERROR,
			 "a section of run " INT64_FORMAT " has ended before its packages",
			 leader->run_id);
	take_up_section(leader, run_prepare_next);
}

/* Returns an error of the run itself, or a cancel.  Packages log their own. */
ErrorData *
lead_sections(Leader *leader)
{
	const Run *run = leader->run;
	ErrorData *error = NULL;

	for (;;)
	{
		if (error == NULL && !section_is_ready(run))
			error =
				transact(leader->host, run, STEP_SNAPSHOT, fill_list, leader);
		if (error == NULL)
			error = lead_section(leader);
		if (error != NULL || leader->error != NULL || !may_go_on(leader))
			return error ? error : leader->error;
		if (run->plan.section.later_statements == 0)
			break;
		error = transact(leader->host, run, STEP_SNAPSHOT, go_to_next_section,
						 leader);
	}

	if (leader->runner->maintenance != NULL)
		error = transact(leader->host, run, STEP_SNAPSHOT, finish_maintenance,
						 leader);
	return error;
}
