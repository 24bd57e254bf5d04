/*
 * leader.c
 *	  Taking a run from the queue to its end.
 *
 * Each run has one leader: the caller of run(), or a background worker.  It
 * prepares the run, opens its levels in turn, and records how it has ended.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "run/schedule/leader.h"

static void
take_from_queue(void *arg)
{
	Leader *leader = arg;
	Run *run;

	run_lock(leader->run_id);
	run = run_find(leader->run_id, NULL);
	if (run == NULL || unfinished_predecessor(run) != 0 ||
		!queue_remove(run->id))
		return;

	run->outcome.starts++;
	run->outcome.started = GetCurrentTimestamp();
	run_save(run);
	run->in_transaction = leader->host == HOST_NESTED;
	slot_begin(leader->slot, run->request.workers, run->request.pause_ms);
	leader->run = run;
}

/* A crash empties a stage, so then no package counts as done any more. */
void
restart_if_stage_is_lost(Run *run)
{
	ListCell *lc;

	if (run->target.mode != MODE_STAGE || !run_fills_target(run) ||
		!section_is_ready(run) || !stage_restart(&run->target, run->id))
		return;

	foreach(lc, log_entries(run->id, NULL))
	{
		if (((LogEntry *) lfirst(lc))->partition_id >
			run->plan.section.first_package)
			log_reset(run->id, lfirst(lc));
	}
	run->outcome.tally = log_tally(run->id, NULL, NULL);

	/* The list of a run that has succeeded is gone, so it is made anew. */
	if (run->status == STATUS_SUCCEEDED &&
		run->plan.section.strategy == STRATEGY_WORKLIST)
	{
		packages_forget(run);
		run->plan.section.list = (ListRecord){0};
	}
}

/* Only the catalog keeps the result. */
void
change_stored_run(int64 run_id, bool in_transaction, void (*change)(Run *))
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec preparation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	Run *run = run_load(run_id);

	run->in_transaction = in_transaction;
	change(run);
	run_save(run);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
}

/*
 * Get ready to run the current section's packages, after a change to the stored
 * run if one is given.  That has its own memory, as packages can take much.
 */
void
take_up_section(Leader *leader, void (*change)(Run *))
{
	Run *run = leader->run;
	Progress progress = {.weight_left = -leader->slot->progress.weight_left};

	if (change != NULL)
	{
		change_stored_run(run->id, run->in_transaction, change);
		*run = *run_load(run->id);
		run->in_transaction = leader->host == HOST_NESTED;
	}
	partitioning_open(run->plan.partitioning);
	leader->runner = runner_create(run, leader->slot);
	leader->end = run->plan.section.first_package;
	progress.weight_left += run->plan.weight;
	slot_count(leader->slot, &progress);
}

static void
prepare_quietly(Run *run)
{
	run_prepare(run, false);
}

static void
set_up(void *arg)
{
	Leader *leader = arg;
	Run *run = leader->run;
	Progress progress = {.began = GetCurrentTimestamp()};

	if (run->plan.partitioning == NULL)
		take_up_section(leader, prepare_quietly);
	else if (run->outcome.starts > 1 && run->plan.section.list.layout != NULL)
		take_up_section(leader, run_review_list);
	else
		take_up_section(leader, NULL);
	if (run->outcome.starts > 1)
		restart_if_stage_is_lost(run);

	progress.succeeded = run->outcome.tally.succeeded;
	progress.rows = run->outcome.tally.rows;
	progress.rows_deleted = run->outcome.tally.rows_deleted;
	slot_count(leader->slot, &progress);
}

/* A worker may have died just after its commit. */
static void
log_lost_packages(const Leader *leader)
{
	for (int i = 0; i < leader->slot->nlost; i++)
	{
		LogEntry entry = {.partition_id = leader->slot->lost[i]};

		if (log_find(leader->run_id, entry.partition_id, &entry) &&
			entry.status != STATUS_PENDING)
			continue;
		entry.status = STATUS_INTERRUPTED;
		entry.attempts++;
		entry.finished = GetCurrentTimestamp();
		log_write(leader->run_id, &entry, false);
	}
}

static char *
name_of_package(const Run *run, int partition_id)
{
	PackageReader *reader = package_reader_create(run->id, NULL, NULL);

	for (int ordinal = 0;; ordinal++)
	{
		Package *package = package_read(reader, ordinal);

		if (package->id == partition_id)
			return package_id(run->plan.partitioning->name, package->name);
	}
}

static bool
was_cancelled(const Leader *leader)
{
	return leader->slot->stop == STOP_CANCELLED ||
		   (leader->error != NULL &&
			leader->error->sqlerrcode == ERRCODE_QUERY_CANCELED);
}

/* The log decides, not what the leader believes to have happened. */
static Status
final_status(const Leader *leader, Run *run)
{
	LogEntry failed;

	run->outcome.tally = log_tally(run->id, NULL, &failed);
	if (section_is_ready(run) && run->plan.section.later_statements == 0 &&
		run->outcome.tally.succeeded == run->plan.packages &&
		run->target.method != MODE_PURGE && leader->runner != NULL &&
		(leader->runner->maintenance == NULL || leader->has_maintained) &&
		(leader->error == NULL || was_cancelled(leader)))
		return STATUS_SUCCEEDED;
	if (was_cancelled(leader))
		return leader->requeues && leader->slot->stop != STOP_CANCELLED
				   ? STATUS_RUNNING
				   : STATUS_CANCELLED;

	if (leader->error != NULL)
	{
		run->outcome.failure = failure_of_error(leader->error);
		messages_store_error(run->id, leader->error);
	}
	else if (run->plan.partitioning != NULL && run->outcome.tally.failed > 0)
	{
		run->outcome.failure = failed.failure;
		run->outcome.failed_package = name_of_package(run, failed.partition_id);
	}
	return run->outcome.failure.sqlstate ? STATUS_FAILED : STATUS_INTERRUPTED;
}

static void
finish(void *arg)
{
	Leader *leader = arg;
	Run *run = run_load(leader->run_id);

	log_lost_packages(leader);
	run->status = final_status(leader, run);
	run->request.workers = leader->slot->workers_wanted;
	run->request.pause_ms = leader->slot->pause_ms;

	if (run->status == STATUS_RUNNING)
	{
		log_reset_unsuccessful(run->id);
		run->outcome.tally.failed = 0;
		queue_add(run->id);
	}
	else
		run->outcome.finished = GetCurrentTimestamp();
	if (run->status == STATUS_SUCCEEDED &&
		run->plan.section.list.layout != NULL)
		worklist_delete(run->id);
	if (run->status == STATUS_SUCCEEDED && run->target.mode == MODE_STAGE)
		stage_finish(&run->target, run->id);
	run_save(run);
	leader->run = run;
}

static void
enqueue_what_is_next(void *arg)
{
	Run *run = ((Leader *) arg)->run;

	if (run->status == STATUS_SUCCEEDED)
		enqueue_successors(run->id);
	else if (run->status == STATUS_RUNNING)
		(void) pool_enqueue(run->id, run_login_role(run),
							run->request.worker_limit);
}

/* An error between two steps must not skip the end of the run either. */
static void
lead_sections_safely(Leader *leader)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		leader->error = lead_sections(leader);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		leader->error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
}

static ErrorData *
lead_to_end(Leader *leader)
{
	ErrorData *error;

	leader->error =
		transact(leader->host, leader->run, STEP_SNAPSHOT, set_up, leader);
	if (leader->error == NULL)
		lead_sections_safely(leader);
	if (leader->runner != NULL)
		runner_rest(leader->runner);
	if (leader->error != NULL)
		stop_own_workers(leader);
	level_detach();

	error = transact(leader->host, NULL,
					 STEP_SNAPSHOT | STEP_DURABLE | STEP_FINAL, finish, leader);
	if (error == NULL && leader->host != HOST_NESTED)
		error = transact(leader->host, NULL, STEP_SNAPSHOT | STEP_FINAL,
						 enqueue_what_is_next, leader);
	return error;
}

/*
 * Lead the run whose slot this process has taken, and leave the slot.  Returns
 * a cancel that was meant for this process, or an error that could not be
 * logged.
 */
ErrorData *
lead_run(Leader *leader)
{
	ErrorData *error;
	bool cancelled_from_outside;

	error =
		transact(leader->host, NULL, STEP_SNAPSHOT, take_from_queue, leader);
	if (error == NULL && leader->run != NULL)
		error = lead_to_end(leader);

	/* No signal of cancel() can arrive once the slot is left. */
	cancelled_from_outside = leader->slot->stopped_from_outside;
	if (error == NULL && leader->error != NULL &&
		leader->error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
		!cancelled_from_outside)
		error = leader->error;
	pool_leave();
	if (cancelled_from_outside)
		QueryCancelPending = false;
	return error;
}
