/*
 * worker.c
 *	  The background worker, which leads one run or works on one of its levels.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "internals/compat.h"
#include "run/schedule/leader.h"

typedef struct Worker
{
	RunSlot *slot;
	Run *run;
	Runner *runner;
} Worker;

PGDLLEXPORT void partexec_worker_main(Datum arg);

static void
load_run(void *arg)
{
	Worker *worker = arg;

	worker->run = run_load(worker->slot->run_id);
}

static void
join_level(void *arg)
{
	Worker *worker = arg;

	partitioning_open(worker->run->plan.partitioning);
	worker->runner = runner_create(worker->run, worker->slot);
	worker->runner->host = HOST_WORKER;
	worker->runner->phase = worker->run->plan.commits == COMMITS_RECORDED
								? PHASE_RECORD
								: PHASE_WRITE;
	worker->runner->level = level_attach(worker->slot->level);
}

static ErrorData *
work(RunSlot *slot)
{
	Worker worker = {slot};
	ErrorData *error =
		transact(HOST_WORKER, NULL, STEP_SNAPSHOT, load_run, &worker);

	if (error == NULL)
		error = transact(HOST_WORKER, worker.run, STEP_SNAPSHOT, join_level,
						 &worker);
	if (error == NULL)
		error = runner_work(worker.runner, DT_NOEND);

	/* To stay in the slot until the exit is to be counted as dead. */
	if (error != NULL && slot->stop < STOP_CANCELLED)
		return error;
	level_detach();
	pgstat_report_stat(true);
	pool_leave();
	return NULL;
}

static ErrorData *
lead(RunSlot *slot)
{
	Waiting waiting;
	Leader leader = {HOST_WORKER, slot, slot->run_id, false, &waiting};
	ErrorData *error;

	waiting_begin(&waiting);
	pool_set_waiting(true);
	error = lead_run(&leader);
	return error != NULL && error->sqlerrcode != ERRCODE_QUERY_CANCELED ? error
																		: NULL;
}

/* With no other slot free, this one is restarted for a run in line. */
pg_noreturn static void
pass_slot_on(void)
{
	proc_exit(launch_leaders() == LAUNCHED_TOO_FEW ? 1 : 0);
}

void
partexec_worker_main(Datum arg)
{
	RunSlot *slot;
	bool leads;
	ErrorData *error;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	slot = pool_take_job(&leads);
	if (DatumGetBool(arg))
		pool_expect_fewer(1);
	if (slot == NULL)
		pass_slot_on();

	/* A run in line may have counted on this worker. */
	(void) launch_leaders();

	HOLD_CANCEL_INTERRUPTS();
	BackgroundWorkerInitializeConnectionByOid(slot->database, slot->login_role,
											  0);
	RESUME_CANCEL_INTERRUPTS();
	pgstat_report_appname(psprintf("partexec run " INT64_FORMAT, slot->run_id));
	MemoryContextSwitchTo(AllocSetContextCreate(
		TopMemoryContext, "partexec worker", ALLOCSET_DEFAULT_SIZES));

	error = leads ? lead(slot) : work(slot);
	if (error != NULL)
		ReThrowError(error);
	pass_slot_on();
}
