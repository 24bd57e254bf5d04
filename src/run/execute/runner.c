/*
 * runner.c
 *	  Running packages of one level, one after another, in one process.
 *
 * An attempt is one step, which does the package's work and writes its log row.
 * If it fails, another step logs the failure.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "partitioning/limit.h"
#include "run/execute/runner.h"
#include "run/prepare/maintenance.h"
#include "run/schedule/waiting.h"
#include "support/catalog.h"

/* A package this short is not worth a plan of its own for the next one. */
#define QUICK_MSECS 20

/* After a deadlock or a serialization failure. */
#define CONFLICT_RETRIES 5
#define CONFLICT_BACKOFF_MSECS 10

#define BACKOFF_MSECS 100
#define MAX_BACKOFF_MSECS 30000

typedef struct Task
{
	Runner *runner;
	int ordinal;
	Package *package;
	Activity activity;
	int attempts;  /* since the run was last started */
	bool was_done; /* before that */
	bool lost_deadlock;
	int backoff_ms;
} Task;

/* Needs a transaction, and an open partitioning in the run. */
Runner *
runner_create(Run *run, RunSlot *slot)
{
	Runner *runner = palloc0(sizeof(Runner));

	runner->run = run;
	runner->slot = slot;
	runner->current.run_id = run->id;
	runner->current.owner = run->owner;
	runner->current.partitioning = run->plan.partitioning;
	runner->current.filters = filters_load(run);
	runner->current.may_move_keys =
		run->plan.section.strategy == STRATEGY_WORKLIST ||
		run->plan.section.strategy == STRATEGY_WHOLE;
	runner->current.is_chosen = run->request.by == NULL ||
								run_has_sections(run) ||
								runner->current.may_move_keys;
	runner->reader =
		package_reader_create(run->id, run->plan.partitioning, NULL);
	runner->script = script_of_section(run);
	runner->maintenance =
		run_has_sections(run) ? NULL : maintenance_statement(runner->script);
	runner->temporary = temporary_objects();
	runner->context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec package", ALLOCSET_DEFAULT_SIZES);
	return runner;
}

/* If so, the first failure ends the work, and is left for the caller to log. */
bool
runner_commits_together(const Runner *runner)
{
	return run_is_serial(runner->run) || runner->phase >= PHASE_CLEAR;
}

static bool
completes_packages(const Runner *runner)
{
	return runner->phase == PHASE_WRITE || runner->phase == PHASE_REPLAY;
}

/* Before the process does anything but packages. */
void
runner_rest(Runner *runner)
{
	script_release(runner->script);
	package_drop_plans();
	runner->quick = false;
}

static void
describe_package(void *arg)
{
	Task *task = arg;

	if (task->package != NULL)
		errcontext("package \"%s\" of partexec run %lld",
				   task->activity.package_id,
				   (long long) task->runner->run->id);
}

static void
read_package(Task *task)
{
	Runner *runner = task->runner;
	Package *package = package_read(runner->reader, task->ordinal);
	char *id = package_id(runner->run->plan.partitioning->name, package->name);

	runner->entry = (LogEntry){.partition_id = package->id};
	task->activity.partition_id = package->id;
	strlcpy(task->activity.package_id, id,
			pg_mbcliplen(id, (int) strlen(id), PACKAGE_ID_BYTES - 1) + 1);
	task->package = package;
}

/* A step apart, as serializable packages that read the log would conflict. */
static void
look_up_package(void *arg)
{
	Task *task = arg;
	Runner *runner = task->runner;

	read_package(task);
	runner->is_logged =
		log_find(runner->run->id, task->package->id, &runner->entry);
	task->was_done = runner->entry.status == STATUS_SUCCEEDED;
}

static void
announce_attempt(Task *task)
{
	LogEntry *entry = &task->runner->entry;

	task->attempts++;
	task->activity.attempts = ++entry->attempts;
	task->activity.started = entry->started = GetCurrentTimestamp();
	entry->pid = MyProcPid;
	slot_publish(&task->activity);

	if (IsBackgroundWorker)
	{
		pgstat_report_appname(
			psprintf("partexec run " INT64_FORMAT " package %d",
					 task->runner->run->id, entry->partition_id));
		pgstat_report_activity(STATE_RUNNING, task->runner->run->request.sql);
	}
}

static void
check_rows_selected(Runner *runner, const Package *package, const Spool *spool)
{
	const Run *run = runner->run;

	if (run->plan.section.strategy == STRATEGY_WORKLIST)
	{
		check_row_limit(package, "selects", package->rows,
						run->request.max_rows);
		return;
	}

	/* A table that has grown a little is still far from a limit of billions. */
	if (!runner->quick || run->request.max_rows < row_limit(0))
		runner->must_count =
			selection_may_exceed(run->plan.partitioning, run->request.max_rows);
	if (runner->must_count)
		check_row_limit(package, "selects",
						rows_selected(spool, run->plan.partitioning, package,
									  runner->current.filters,
									  run->request.max_rows),
						run->request.max_rows);
}

/* A recording begins with the log entry of the attempt that has made it. */
static uint64
execute(Task *task, Execution *execution)
{
	Runner *runner = task->runner;

	if (runner->phase != PHASE_WRITE)
		execution->recording = level_recording(runner->level, task->ordinal,
											   runner->phase == PHASE_RECORD);

	if (runner->phase >= PHASE_CLEAR)
		buffile_read(execution->recording, &runner->entry,
					 offsetof(LogEntry, failure), false);

	if (runner->phase == PHASE_CLEAR)
		runner->rows_cleared[task->ordinal] =
			script_clear(runner->script, execution);
	else if (runner->phase == PHASE_REPLAY)
	{
		execution->rows_deleted = runner->rows_cleared[task->ordinal];
		script_replay(runner->script, execution);
	}
	else
	{
		if (runner->phase == PHASE_RECORD)
			BufFileWrite(execution->recording, &runner->entry,
						 offsetof(LogEntry, failure));
		check_rows_selected(runner, task->package, execution->spool);
		script_execute(runner->script, execution);
	}

	if (execution->recording != NULL)
		BufFileClose(execution->recording);
	return execution->rows;
}

static void
log_outcome(Runner *runner, Status status)
{
	runner->entry.status = status;
	runner->entry.finished = GetCurrentTimestamp();
	log_write(runner->run->id, &runner->entry, !runner->is_logged);
}

/*
 * Packages that cascade or count into the same rows can deadlock with each other.
 * One that has lost is tried again while no other runs, so it cannot lose again.
 */
static void
wait_for_turn(const Task *task)
{
	const Runner *runner = task->runner;

	if (runner->host == HOST_WORKER)
		LockDatabaseObject(catalog_relation("queue"), (Oid) runner->run->id, 0,
						   task->lost_deadlock || runner->deadlocks > 1
							   ? ExclusiveLock
							   : ShareLock);
}

static void
attempt(void *arg)
{
	Task *task = arg;
	Runner *runner = task->runner;
	Level *level = runner->level;
	Execution execution = {
		.snapshot = level_snapshot(level),
		.spool = level_spool(level, &level->source, task->ordinal),
		.slice = level_spool(level, &level->target, task->ordinal)};
	int nestlevel = NewGUCNestLevel();

	PushActiveSnapshot(execution.snapshot ? execution.snapshot
										  : GetTransactionSnapshot());
	if (task->package == NULL)
		read_package(task);
	level_keep_locks(runner);
	wait_for_turn(task);

	/* Packages use all cores, and parallel workers would know no package. */
	if (runner->run->plan.section.strategy != STRATEGY_WHOLE)
		max_parallel_workers_per_gather = 0;

	announce_attempt(task);
	execution.plans_kept = package_enter(&runner->current, task->package,
										 runner->entry.attempts, runner->quick);
	alarm_start(ALARM_PACKAGE, runner->phase >= PHASE_CLEAR
								   ? 0
								   : runner->run->request.timeout_ms);
	runner->entry.rows = (int64) execute(task, &execution);
	runner->entry.rows_deleted = (int64) execution.rows_deleted;
	if (!runner_commits_together(runner))
		AfterTriggerFireDeferred();
	(void) alarm_stop(ALARM_PACKAGE);
	clean_up_after_package(runner->temporary);

	runner->entry.failure = (Failure){0};
	if (completes_packages(runner))
		log_outcome(runner, STATUS_SUCCEEDED);
	messages_store(runner->run->id, task->package->id);

	/* This undoes the package's own SETs. */
	AtEOXact_GUC(false, nestlevel);
	PopActiveSnapshot();
	UnregisterSnapshot(execution.snapshot);

	if (runner->slot->stop >= STOP_CANCELLED)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("the run has been stopped"));
}

/* The statement may commit, but then it does no harm if it is repeated. */
static void
attempt_maintenance(void *arg)
{
	Task *task = arg;
	Runner *runner = task->runner;

	PushActiveSnapshot(GetTransactionSnapshot());
	if (task->package == NULL)
		read_package(task);
	PopActiveSnapshot();

	announce_attempt(task);
	alarm_start(ALARM_PACKAGE, runner->run->request.timeout_ms);
	maintain_package(runner->run, runner->maintenance, task->package);
	(void) alarm_stop(ALARM_PACKAGE);

	PushActiveSnapshot(GetTransactionSnapshot());
	runner->entry.failure = (Failure){0};
	log_outcome(runner, STATUS_SUCCEEDED);
	messages_store(runner->run->id, task->package->id);
	PopActiveSnapshot();
}

static ErrorData *
try_package(Task *task)
{
	Runner *runner = task->runner;
	ErrorContextCallback callback = {error_context_stack, describe_package,
									 task};
	int parallel_workers = max_parallel_workers_per_gather;
	ErrorData *error;

	error_context_stack = &callback;
	messages_capture(runner->context, runner->run->in_transaction);

	if (runner->maintenance != NULL)
		error = transact(runner->host, runner->run,
						 maintenance_commits(runner->maintenance) ? STEP_COMMITS
																  : 0,
						 attempt_maintenance, task);
	else
		error =
			transact(runner->host, runner->run,
					 runner->level->holder ? 0 : STEP_PACKAGE, attempt, task);

	runner->keeps_locks &= error == NULL;
	messages_end_capture();
	error_context_stack = callback.previous;
	max_parallel_workers_per_gather = parallel_workers;
	package_leave();
	routing_expect(NULL, false);
	spool_to_scan = NULL;
	if (IsBackgroundWorker)
		LockReleaseSession(USER_LOCKMETHOD);
	return error;
}

/* Returns whether the error is the package's own, not a cancel of the run. */
static bool
note_error(Task *task, ErrorData *error)
{
	Runner *runner = task->runner;
	Stop stop = runner->slot->stop;
	bool timed_out = alarm_stop(ALARM_PACKAGE) &&
					 error->sqlerrcode == ERRCODE_QUERY_CANCELED;

	runner->entry.rows = runner->entry.rows_deleted = 0;
	task->lost_deadlock |= error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
	runner->deadlocks += error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
	if (stop >= STOP_CANCELLED ||
		(error->sqlerrcode == ERRCODE_QUERY_CANCELED && !timed_out &&
		 !IsBackgroundWorker))
	{
		runner->entry.status =
			stop == STOP_ABANDONED ? STATUS_INTERRUPTED : STATUS_CANCELLED;
		runner->entry.failure = (Failure){0};
		return false;
	}

	if (timed_out)
		error->message =
			psprintf("the package took longer than its timeout of %d ms",
					 runner->run->request.timeout_ms);
	runner->entry.status = STATUS_FAILED;
	runner->entry.failure = failure_of_error(error);
	messages_add(error);

	/* No step is open that could catch a cancel. */
	HOLD_CANCEL_INTERRUPTS();
	ereport(LOG_SERVER_ONLY, errcode(error->sqlerrcode),
			errmsg("package \"%s\" of partexec run %lld failed: %s",
				   task->activity.package_id, (long long) runner->run->id,
				   error->message),
			error->context ? errdetail_internal("%s", error->context) : 0,
			errhidestmt(true));
	RESUME_CANCEL_INTERRUPTS();

	if (runner->current.refused)
		(void) pool_stop_run(runner->run->id, STOP_REFUSED, 0);
	return true;
}

/* Sets the time to wait, random in part so that rivals do not meet again. */
static bool
deserves_retry(Task *task, const ErrorData *error)
{
	const Runner *runner = task->runner;
	bool conflict = error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
					error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE;
	int64 backoff = (int64) (conflict ? CONFLICT_BACKOFF_MSECS : BACKOFF_MSECS)
					<< Min(task->attempts - 1, 16);

	task->backoff_ms = (int) (Min(backoff, MAX_BACKOFF_MSECS) *
							  (1 + pg_prng_double(&pg_global_prng_state) / 2));
	return !runner->current.refused &&
		   task->attempts <= Max(runner->run->request.retries,
								 conflict ? CONFLICT_RETRIES : 0);
}

static void
back_off(void *arg)
{
	Task *task = arg;
	TimestampTz until =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), task->backoff_ms);

	while (task->runner->slot->stop == STOP_NONE &&
		   GetCurrentTimestamp() < until)
		nap(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until));
}

/* The pause can be changed while it lasts. */
static void
take_pause(void *arg)
{
	Runner *runner = arg;
	TimestampTz began = GetCurrentTimestamp();
	long left;

	while ((left = runner->slot->pause_ms - TimestampDifferenceMilliseconds(
												began, GetCurrentTimestamp())) >
			   0 &&
		   slot_unclaimed(runner->slot) > 0)
		nap(left);
}

/* A step. */
void
runner_log_failure(void *arg)
{
	Runner *runner = arg;

	log_outcome(runner, runner->entry.status);
	messages_store(runner->run->id, runner->entry.partition_id);
}

static void
count_package(const Task *task)
{
	Runner *runner = task->runner;
	int64 weight = runner->phase >= PHASE_CLEAR ? 0 : task->package->rows + 1;
	Progress change = {.failed = !task->was_done &&
								 runner->entry.status == STATUS_FAILED,
					   .weight_done = task->was_done ? 0 : weight,
					   .weight_left = -weight};
	Progress *successes =
		runner->host == HOST_NESTED ? &runner->uncommitted : &change;

	if (!task->was_done && runner->phase == PHASE_WRITE &&
		runner->entry.status == STATUS_SUCCEEDED)
	{
		successes->succeeded++;
		successes->rows += runner->entry.rows;
		successes->rows_deleted += runner->entry.rows_deleted;
	}
	slot_count(runner->slot, &change);
}

/* Returns an error only if the work is to end here. */
static ErrorData *
run_package(Task *task)
{
	Runner *runner = task->runner;
	ErrorData *error = NULL;
	ErrorData *unlogged;
	bool own_fault = true;

	if (runner->run->outcome.starts > 1)
		error = transact(runner->host, runner->run, STEP_SNAPSHOT,
						 look_up_package, task);
	if (error != NULL)
		return error;

	while (!task->was_done && (error = try_package(task)) != NULL)
	{
		ErrorData *cancel;

		if (task->package == NULL)
			return error;
		own_fault = note_error(task, error);
		if (!own_fault || !deserves_retry(task, error))
			break;

		cancel = transact(runner->host, NULL, 0, back_off, task);
		if (cancel != NULL || runner->slot->stop != STOP_NONE)
		{
			error = cancel ? cancel : error;
			own_fault = cancel == NULL;
			break;
		}
	}

	if (error != NULL && runner_commits_together(runner))
		return error;
	if (error == NULL && !completes_packages(runner))
		runner->entry.status = STATUS_PENDING;

	unlogged = error ? transact(runner->host, NULL, STEP_SNAPSHOT | STEP_FINAL,
								runner_log_failure, runner)
					 : NULL;
	count_package(task);
	return unlogged ? unlogged : own_fault ? NULL : error;
}

/*
 * Claim and run packages until none is left for this process, or the time has
 * come.  An error that is returned lives until the runner works again.
 */
ErrorData *
runner_work(Runner *runner, TimestampTz until)
{
	MemoryContext old = MemoryContextSwitchTo(runner->context);
	TimestampTz now = GetCurrentTimestamp();
	ErrorData *error = NULL;
	int ordinal;

	while (error == NULL && now < until &&
		   (ordinal = slot_claim(runner->slot)) >= 0)
	{
		Task task = {runner, ordinal};
		Activity idle = {0};
		TimestampTz began = now;

		messages_forget();
		MemoryContextReset(runner->context);
		runner->entry = (LogEntry){0};
		runner->is_logged = false;
		error = run_package(&task);
		slot_publish(&idle);

		now = GetCurrentTimestamp();
		runner->quick = !TimestampDifferenceExceeds(began, now, QUICK_MSECS);
		if (error == NULL && runner->slot->pause_ms > 0 && !task.was_done &&
			runner->phase < PHASE_CLEAR)
			error = transact(runner->host, NULL, 0, take_pause, runner);
	}
	MemoryContextSwitchTo(old);
	return error;
}
