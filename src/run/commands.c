/*
 * commands.c
 *	  run(), start(), wait() and resume(): the calls that set a run going.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "run/control.h"
#include "run/schedule/leader.h"
#include "support/arguments.h"

/* A wait for a run to end, during which this process may come to lead it. */
typedef struct Follower
{
	Host host;
	int64 run_id;
	bool owns; /* the run begins and is cancelled with this call */
	Waiting waiting;

	bool has_ended;
	RunSlot *slot; /* of the run, or of one that it waits for, to be led now */
} Follower;

static int64 last_run_id = 0;

static bool
can_commit(FunctionCallInfo fcinfo)
{
	return fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
		   !((CallContext *) fcinfo->context)->atomic;
}

static void
check_may_begin(const char *command)
{
	PreventCommandDuringRecovery(command);
	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	if (InSecurityRestrictedOperation())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot call %s within a security-restricted operation",
					   command));
}

/* A leader also runs users' code outside packages, such as that of a mask. */
void
refuse_inside_run(const char *command)
{
	if (current_package != NULL || pool_has_member(MyProcPid))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a package cannot call %s", command));
}

static void
require_commits(FunctionCallInfo fcinfo, const char *command, const char *hint)
{
	if (!can_commit(fcinfo))
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg(
				"%s cannot run inside a transaction block, a function or an EXCEPTION block",
				command),
			errdetail("It commits as it goes."), errhint("%s", hint));
}

/* What the call allocates from here on outlives its commits. */
static void
connect_to_spi(FunctionCallInfo fcinfo)
{
	SPI_connect_ext(can_commit(fcinfo) ? SPI_OPT_NONATOMIC : 0);
}

/* The run, or the earliest active one that it waits for, directly or not. */
static Run *
run_in_turn(Run *run)
{
	int64 predecessor;

	while ((predecessor = unfinished_predecessor(run)) != 0 &&
		   is_active(run_status(predecessor)))
		run = run_load(predecessor);
	return run;
}

/* Another role's packages never run in this connection. */
static void
get_going(Follower *follower, const Run *run)
{
	bool is_own = follower->owns && run->id == follower->run_id;
	bool may_lead = run->owner == GetUserId() &&
					(follower->host == HOST_PROCEDURE || is_own);
	Oid login_role = run_login_role(run);

	if ((!may_lead || !is_own) &&
		pool_enqueue(run->id, login_role, run->request.worker_limit))
		may_lead &= launch_leaders() != LAUNCHED_ALL;
	if (may_lead)
		follower->slot =
			pool_lead(run->id, login_role, run->request.worker_limit);
}

static void
look(void *arg)
{
	Follower *follower = arg;
	Run *run;

	follower->has_ended = !is_active(run_status(follower->run_id));
	if (follower->has_ended)
		return;

	run = run_in_turn(run_load(follower->run_id));
	if (unfinished_predecessor(run) == 0 &&
		run_status(run->id) == STATUS_QUEUED)
		get_going(follower, run);
	if (follower->slot == NULL)
		waiting_check(&follower->waiting, run->id, true);
}

static ErrorData *
lead_here(Follower *follower)
{
	Leader leader = {follower->host, follower->slot, follower->slot->run_id,
					 .waiting = &follower->waiting};
	ErrorData *error;

	leader.requeues = !follower->owns || leader.run_id != follower->run_id;
	error = lead_run(&leader);
	follower->slot = NULL;
	(void) launch_leaders();
	return error;
}

static void
withdraw(void *arg)
{
	(void) cancel_run(((Follower *) arg)->run_id);
}

/* Returns the error that has cut the wait short, if any. */
static ErrorData *
follow(Follower *follower)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	ErrorData *error = NULL;

	waiting_begin(&follower->waiting);
	pool_set_waiting(true);
	while (error == NULL && !follower->has_ended)
	{
		MemoryContextReset(scratch);
		error = transact(follower->host, NULL, 0, look, follower);
		if (follower->slot != NULL && error != NULL)
			pool_leave();
		else if (follower->slot != NULL)
			error = lead_here(follower);
	}
	pool_set_waiting(false);

	if (error != NULL && follower->owns)
		(void) transact(follower->host, NULL,
						STEP_SNAPSHOT | STEP_DURABLE | STEP_FINAL, withdraw,
						follower);
	MemoryContextSwitchTo(old);
	return error;
}

static void
report(void *arg)
{
	Follower *follower = arg;

	report_outcome(follower->run_id,
				   follower->owns && follower->host == HOST_NESTED);
}

static Datum
follow_to_end(Follower *follower, int timeout_ms)
{
	ErrorData *error;

	alarm_start(ALARM_WAIT, timeout_ms);
	error = follow(follower);
	if (alarm_stop(ALARM_WAIT) && error != NULL &&
		error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for run %lld",
					   (long long) follower->run_id),
				errdetail("The run goes on."));
	if (error != NULL)
		ReThrowError(error);

	transact_or_throw(follower->host, NULL, STEP_SNAPSHOT, report, follower);
	SPI_finish();
	return (Datum) 0;
}

static void
prepare_aloud(Run *run)
{
	run_prepare(run, true);
}

/* Its objects may not exist before the runs that it comes after have ended. */
static void
enter_run(Run *run, bool prepare)
{
	claim_run_name(run);
	run_insert(run);
	queue_add(run->id);

	if (unfinished_predecessor(run) != 0)
		script_refuse_temporary(script_parse(run));
	else if (!prepare)
		run_check(run);
	else
		change_stored_run(run->id, run->in_transaction, prepare_aloud);
	last_run_id = run->id;
}

static void
enter_and_prepare(void *arg)
{
	enter_run(arg, true);
}

PG_FUNCTION_INFO_V1(partexec_run);
Datum
partexec_run(PG_FUNCTION_ARGS)
{
	Follower follower = {.owns = true};
	Run *run;

	check_may_begin("partexec.run()");
	connect_to_spi(fcinfo);
	run = run_from_arguments(fcinfo);
	follower.host = run->in_transaction ? HOST_NESTED : HOST_PROCEDURE;

	if (!run->in_transaction)
		require_commits(fcinfo, "partexec.run()",
						"Use in_transaction => true, or partexec.start().");
	refuse_inside_run("partexec.run()");
	if (!run->in_transaction)
		SPI_commit();

	transact_or_throw(follower.host, run, STEP_SNAPSHOT, enter_and_prepare,
					  run);
	follower.run_id = run->id;
	return follow_to_end(&follower, 0);
}

PG_FUNCTION_INFO_V1(partexec_start);
Datum
partexec_start(PG_FUNCTION_ARGS)
{
	Run *run;

	check_may_begin("partexec.start()");
	run = run_from_arguments(fcinfo);
	if (run->in_transaction)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("partexec.start() cannot run in the caller's transaction"),
			errhint("Use CALL partexec.run()."));

	/* No statement of the caller's is there to time out instead. */
	if (run->request.timeout_ms == 0)
		run->request.timeout_ms = StatementTimeout;

	enter_run(run, false);
	enqueue_at_commit(run->id, run_login_role(run), run->request.worker_limit,
					  unfinished_predecessor(run) == 0);
	PG_RETURN_INT64(run->id);
}

PG_FUNCTION_INFO_V1(partexec_last_run);
Datum
partexec_last_run(PG_FUNCTION_ARGS)
{
	if (last_run_id == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(last_run_id);
}

PG_FUNCTION_INFO_V1(partexec_wait);
Datum
partexec_wait(PG_FUNCTION_ARGS)
{
	Follower follower = {can_commit(fcinfo) && !XactReadOnly ? HOST_PROCEDURE
															 : HOST_NESTED,
						 controlled_run(fcinfo, 0)->id};
	int timeout_ms = (int) argument_milliseconds(fcinfo, 1, "timeout", -1);

	if (enqueued_by_this_transaction(follower.run_id))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot wait for run %lld in the transaction that has started it",
				(long long) follower.run_id),
			errdetail("It begins only when this transaction commits."),
			errhint("COMMIT first, or use CALL partexec.run()."));
	refuse_inside_run("partexec.wait()");

	/* A standby cannot tell whether the primary's workers are alive. */
	PreventCommandDuringRecovery("partexec.wait()");

	connect_to_spi(fcinfo);
	if (follower.host == HOST_PROCEDURE)
		SPI_commit();
	return follow_to_end(
		&follower, timeout_ms < 0 || !is_active(run_status(follower.run_id))
					   ? 0
					   : Max(timeout_ms, 1));
}

PG_FUNCTION_INFO_V1(partexec_resume);
Datum
partexec_resume(PG_FUNCTION_ARGS)
{
	Follower follower = {HOST_PROCEDURE};
	bool waits = PG_ARGISNULL(2) || PG_GETARG_BOOL(2);
	Resumption resumption;

	check_may_begin("partexec.resume()");
	if (waits)
		require_commits(fcinfo, "partexec.resume()", "Use wait => false.");

	connect_to_spi(fcinfo);
	resumption = (Resumption){controlled_run(fcinfo, 0),
							  argument_names(fcinfo, 1, "packages")};
	follower.run_id = resumption.run->id;
	if (waits)
		SPI_commit();

	transact_or_throw(waits ? HOST_PROCEDURE : HOST_NESTED, resumption.run,
					  STEP_SNAPSHOT, resume_run, &resumption);
	last_run_id = follower.run_id;
	follower.owns = resumption.was_idle;
	if (waits)
		return follow_to_end(&follower, 0);

	if (run_status(follower.run_id) == STATUS_QUEUED)
		enqueue_at_commit(follower.run_id, run_login_role(resumption.run),
						  max_workers_setting,
						  unfinished_predecessor(resumption.run) == 0);
	SPI_finish();
	PG_RETURN_VOID();
}
