/*
 * waiting.c
 *	  Waiting for a run, and telling the user about it.
 *
 * A waiter sleeps on its latch, where the deadlock detector cannot see it.  So
 * it looks now and then whether some process of the run is stuck behind a lock
 * that leads back to a waiter.  If so, it waits for that process's transaction
 * as for a lock, and the detector reorders the queue or raises its error.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "run/log/log.h"
#include "run/schedule/waiting.h"

#define NAP_MSECS 100
#define CHECK_MSECS 250
#define FIRST_REPORT_MSECS 3000
#define MIN_REPORT_MSECS 5000
#define MAX_REPORT_MSECS 60000

/* Sleeps at most this long, and holds back no vacuum meanwhile. */
void
nap(long milliseconds)
{
	InvalidateCatalogSnapshotConditionally();
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 Min(milliseconds, NAP_MSECS), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static bool
is_blocked_by_waiter(int pid)
{
	List *pids = list_make1_int(pid);

	for (int next = 0; next < list_length(pids); next++)
	{
		ArrayType *blockers = DatumGetArrayTypeP(DirectFunctionCall1(
			pg_blocking_pids, Int32GetDatum(list_nth_int(pids, next))));

		for (int i = 0;
			 i < ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers)); i++)
		{
			int blocker = ((int32 *) ARR_DATA_PTR(blockers))[i];

			if (blocker != pid && pool_is_waiting(blocker))
				return true;
			pids = list_append_unique_int(pids, blocker);
		}
	}
	return false;
}

/* Its own check for a deadlock must be over, so that the waiter fails. */
static bool
is_stuck(const Member *member)
{
	TimestampTz since =
		(TimestampTz) pg_atomic_read_u64(&member->proc->waitStart);

	return member->pid != MyProcPid && member->proc->waitLock != NULL &&
		   since != 0 &&
		   TimestampDifferenceExceeds(since, GetCurrentTimestamp(),
									  DeadlockTimeout + NAP_MSECS) &&
		   is_blocked_by_waiter(member->pid);
}

static void
expose_deadlock(List *members)
{
	ListCell *lc;

	foreach(lc, members)
	{
		Member *member = lfirst(lc);
		VirtualTransactionId transaction;

		GET_VXID_FROM_PGPROC(transaction, *member->proc);
		if (VirtualTransactionIdIsValid(transaction) && is_stuck(member))
			(void) VirtualXactLock(transaction, true);
	}
}

/* A queued run waits for any worker to end.  Returns them all if none can. */
static List *
workers_if_all_are_stuck(void)
{
	List *members = pool_background_members();
	ListCell *lc;

	foreach(lc, members)
	{
		Member *member = lfirst(lc);

		if (member->works && !is_stuck(member))
			return NIL;
	}
	return members;
}

/* Weighs packages by their rows, where those are known. */
double
progress_percent(const Run *run, const Progress *progress)
{
	return run->plan.weight > 0 && progress->began != 0
			   ? 100.0 * (run->plan.weight - progress->weight_left) /
					 run->plan.weight
			   : 0;
}

/* Zero if there is nothing to go by yet. */
TimestampTz
progress_eta(const Progress *progress)
{
	TimestampTz now = GetCurrentTimestamp();

	if (progress->weight_done == 0)
		return 0;
	return now + (int64) Min((double) (now - progress->began) *
								 progress->weight_left / progress->weight_done,
							 1e17);
}

static char *
duration_text(long milliseconds)
{
	if (milliseconds < 100 * 1000L)
		return psprintf("%.*f s", milliseconds < 10 * 1000L ? 2 : 0,
						milliseconds / 1000.0);
	if (milliseconds < 100L * SECS_PER_MINUTE * 1000)
		return psprintf("%.0f min", milliseconds / 1000.0 / SECS_PER_MINUTE);
	return psprintf("%.1f h", milliseconds / 1000.0 / SECS_PER_HOUR);
}

static void
report_progress(const Observation *observation)
{
	const Run *run = observation->run;
	const Progress *progress = &observation->liveness.progress;
	TimestampTz eta = progress_eta(progress);
	int64 predecessor = unfinished_predecessor(run);

	if (observation->status == STATUS_QUEUED && predecessor != 0)
		ereport(NOTICE,
				errmsg("run %lld waits for run %lld, which is %s",
					   (long long) run->id, (long long) predecessor,
					   status_names[run_status(predecessor)]),
				errhidecontext(true));
	else if (observation->status == STATUS_QUEUED)
		ereport(
			NOTICE, errmsg("run %lld waits for a worker", (long long) run->id),
			errhint(
				"Its owner can do without, by calling partexec.wait() outside a transaction block."),
			errhidecontext(true));
	else if (observation->status == STATUS_RUNNING)
		ereport(
			NOTICE,
			errmsg("run %lld: %.0f%% done, %d of %d packages%s, %s",
				   (long long) run->id, progress_percent(run, progress),
				   progress->succeeded, run->plan.packages,
				   progress->failed > 0
					   ? psprintf(" (%d failed)", progress->failed)
					   : "",
				   eta ? psprintf("about %s left",
								  duration_text(TimestampDifferenceMilliseconds(
									  GetCurrentTimestamp(), eta)))
					   : "time left unknown"),
			errhidecontext(true));
}

void
waiting_begin(Waiting *waiting)
{
	waiting->began = GetCurrentTimestamp();
	waiting->next_report =
		TimestampTzPlusMilliseconds(waiting->began, FIRST_REPORT_MSECS);
	waiting->next_check =
		TimestampTzPlusMilliseconds(waiting->began, CHECK_MSECS);
}

/* One turn of a wait, inside a transaction. */
void
waiting_check(Waiting *waiting, int64 run_id, bool sleep)
{
	TimestampTz now = GetCurrentTimestamp();
	Observation observation;

	if (now >= waiting->next_check)
	{
		waiting->next_check = TimestampTzPlusMilliseconds(now, CHECK_MSECS);
		observe_run(run_id, &observation);
		observation_end(&observation);

		if (observation.run != NULL && now >= waiting->next_report &&
			!IsBackgroundWorker)
		{
			long interval =
				TimestampDifferenceMilliseconds(waiting->began, now) / 10;

			waiting->next_report = TimestampTzPlusMilliseconds(
				now, Min(Max(interval, MIN_REPORT_MSECS), MAX_REPORT_MSECS));
			report_progress(&observation);
		}
		expose_deadlock(observation.liveness.members);
		if (observation.run != NULL && observation.status == STATUS_QUEUED &&
			observation.liveness.members == NIL &&
			unfinished_predecessor(observation.run) == 0)
			expose_deadlock(workers_if_all_are_stuck());
	}
	if (sleep)
		nap(NAP_MSECS);
}

static int
failure_code(const Run *run, Status status)
{
	const char *state = run->outcome.failure.sqlstate;

	if (status == STATUS_FAILED && state != NULL)
		return MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
	return status == STATUS_CANCELLED ? ERRCODE_QUERY_CANCELED
									  : ERRCODE_OPERATOR_INTERVENTION;
}

static char *
failure_text(const Run *run, Status status)
{
	if (status != STATUS_FAILED)
		return psprintf("was %s", status_names[status]);
	if (run->outcome.failed_package == NULL)
		return psprintf("failed: %s", run->outcome.failure.message);
	return psprintf("failed in package \"%s\": %s", run->outcome.failed_package,
					run->outcome.failure.message);
}

/* The one-line summary of a run that has ended, or its error. */
void
report_outcome(int64 run_id, bool in_transaction)
{
	Status status = run_status(run_id);
	Run *run = run_load(run_id);
	int64 deleted = run->target.rows_purged + run->outcome.tally.rows_deleted;
	bool is_undone = in_transaction && !run->request.returns_errors;

	if (status == STATUS_SUCCEEDED)
	{
		ereport(NOTICE,
				errmsg("run %lld succeeded: %d package%s, %lld row%s%s, %s",
					   (long long) run_id, run->plan.packages,
					   run->plan.packages == 1 ? "" : "s",
					   (long long) run->outcome.tally.rows,
					   run->outcome.tally.rows == 1 ? "" : "s",
					   deleted > 0
						   ? psprintf(" (%lld deleted)", (long long) deleted)
						   : "",
					   duration_text(TimestampDifferenceMilliseconds(
						   run->outcome.starts > 1 ? run->outcome.started
												   : run->created,
						   run->outcome.finished))),
				errhidecontext(true));
		return;
	}

	if (run->status == STATUS_RUNNING)
		run->outcome.tally = log_tally(run_id, NULL, NULL);
	ereport(
		run->request.returns_errors ? NOTICE : ERROR,
		errcode(failure_code(run, status)),
		errmsg("run %lld %s", (long long) run_id, failure_text(run, status)),
		errdetail("%s%s%d of %d packages have succeeded, and %d have failed.",
				  run->outcome.failure.detail ? run->outcome.failure.detail
											  : "",
				  run->outcome.failure.detail ? "\n" : "",
				  run->outcome.tally.succeeded, run->plan.packages,
				  run->outcome.tally.failed),
		is_undone
			? 0
			: errhint(
				  "See partexec.packages, and go on with CALL partexec.resume(%lld).",
				  (long long) run_id));
}
