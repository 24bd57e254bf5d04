/*
 * control.c
 *	  Changing the course of a run from outside.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/timestamp.h"

#include "partitioning/names.h"
#include "run/control.h"
#include "run/prepare/succession.h"
#include "run/schedule/leader.h"
#include "support/arguments.h"

/* The ids of the named packages, and of all in later levels. */
static Bitmapset *
packages_to_repeat(Run *run, List *names)
{
	List *packages = packages_read(package_reader_create(run->id, NULL, NULL),
								   0, run->plan.packages);
	Bitmapset *ids = NULL;
	int level = PG_INT32_MAX;
	ListCell *lc;

	if (run->plan.partitioning == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("run %lld has no packages yet", (long long) run->id));
	if (run->plan.section.strategy == STRATEGY_WORKLIST ||
		run_has_sections(run))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("cannot run packages of run %lld again, as %s",
				   (long long) run->id,
				   run_has_sections(run)
					   ? "its statements have followed each other"
					   : "its rows were computed once"),
			errhint(
				"Begin a new run, with \"by\" if it is to have only some packages."));
	partitioning_open(run->plan.partitioning);

	foreach(lc, packages_named(run->plan.partitioning, packages, names, false))
	{
		ids = bms_add_member(ids, ((Package *) lfirst(lc))->id);
		level = Min(level, ((Package *) lfirst(lc))->level);
	}
	foreach(lc, packages)
	{
		if (((Package *) lfirst(lc))->level > level)
			ids = bms_add_member(ids, ((Package *) lfirst(lc))->id);
	}
	return ids;
}

static void
reset_packages(Run *run, List *names)
{
	Bitmapset *repeated = names ? packages_to_repeat(run, names) : NULL;
	ListCell *lc;

	restart_if_stage_is_lost(run);
	log_reset_unsuccessful(run->id);
	if (repeated != NULL)
	{
		foreach(lc, log_entries(run->id, NULL))
		{
			LogEntry *entry = lfirst(lc);

			if (entry->status != STATUS_SUCCEEDED ||
				!bms_is_member(entry->partition_id, repeated))
				continue;
			if (run->plan.appends)
				ereport(
					ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg(
						"cannot run packages of run %lld again, as they would append their rows twice",
						(long long) run->id),
					errhint(
						"Begin a new run with mode => 'replace' and these packages."));
			log_reset(run->id, entry);
		}
	}
	run->outcome.tally = log_tally(run->id, NULL, NULL);
}

/* A step that queues a run again, unless it is active or has nothing to do. */
void
resume_run(void *arg)
{
	Resumption *resumption = arg;
	int64 run_id = resumption->run->id;
	Status status;
	Run *run;

	run_lock(run_id);
	status = run_status(run_id);
	if (is_active(status) && resumption->package_names != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("run %lld is still active", (long long) run_id),
				errhint("Wait for it, or cancel it."));
	if (is_active(status))
		return;

	run = run_load(run_id);
	if (status != STATUS_SUCCEEDED || run->target.mode == MODE_STAGE)
		refuse_if_superseded(run);
	if (status != STATUS_SUCCEEDED)
		refuse_if_list_is_lost(run);
	reset_packages(run, resumption->package_names);
	if (status == STATUS_SUCCEEDED &&
		run->outcome.tally.succeeded == run->plan.packages &&
		run->target.mode != MODE_STAGE)
		return;

	claim_run_name(run);
	run->status = STATUS_RUNNING;
	run->outcome.finished = 0;
	run->outcome.failed_package = NULL;
	run->outcome.failure = (Failure){0};
	run->request.worker_limit = max_workers_setting;
	run_save(run);
	queue_add(run_id);
	resumption->was_idle = true;
}

/* Returns whether the run was active.  No package commits afterwards. */
bool
cancel_run(int64 run_id)
{
	Status status;
	Run *run;

	run_lock(run_id);
	status = run_status(run_id);
	if (!is_active(status))
		return false;

	/* A leader may put the run back in the queue until it has stopped. */
	if (status == STATUS_RUNNING)
		stop_workers(run_id, STOP_CANCELLED);
	(void) queue_remove(run_id);

	/* Unless its leader has recorded the end. */
	run = run_load(run_id);
	if (run->status == STATUS_RUNNING)
	{
		run->status = STATUS_CANCELLED;
		run->outcome.finished = GetCurrentTimestamp();
		run->outcome.tally = log_tally(run_id, NULL, NULL);
		run_save(run);
	}
	return true;
}

PG_FUNCTION_INFO_V1(partexec_cancel);
Datum
partexec_cancel(PG_FUNCTION_ARGS)
{
	int64 run_id = controlled_run(fcinfo, 0)->id;

	PreventCommandIfReadOnly("partexec.cancel()");
	if (current_package != NULL && current_package->run_id == run_id)
	{
		(void) pool_stop_run(run_id, STOP_CANCELLED, SIGINT);
		PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(cancel_run(run_id));
}

/* A running run's leader stores the new values when it ends. */
PG_FUNCTION_INFO_V1(partexec_alter_run);
Datum
partexec_alter_run(PG_FUNCTION_ARGS)
{
	int64 run_id = controlled_run(fcinfo, 0)->id;
	int workers =
		(int) argument_count(fcinfo, 1, "workers", 1, PG_INT32_MAX, -1);
	int pause_ms = (int) argument_milliseconds(fcinfo, 2, "pause", -1);
	Run *run;

	PreventCommandIfReadOnly("partexec.alter_run()");
	run_lock(run_id);
	if (run_status(run_id) == STATUS_RUNNING)
	{
		/* The leader may be deep in a package of its own. */
		(void) launch_workers(pool_alter_run(run_id, workers, pause_ms), false);
		run_unlock(run_id);
		PG_RETURN_VOID();
	}

	run = run_load(run_id);
	run->request.workers = workers >= 0 ? workers : run->request.workers;
	run->request.pause_ms = pause_ms >= 0 ? pause_ms : run->request.pause_ms;
	run_save(run);
	PG_RETURN_VOID();
}
