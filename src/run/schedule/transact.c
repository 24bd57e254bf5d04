/*
 * transact.c
 *	  Steps of a run, each in a transaction, in whatever process takes them.
 *
 * A step for a run has its owner's identity and its caller's settings.  The
 * identity is set as for a SECURITY DEFINER function, so the step cannot change
 * role, not even back to the one that the process has logged in as.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timeout.h"

#include "internals/compat.h"
#include "run/schedule/transact.h"

typedef struct Step
{
	const Run *run;
	int flags;
	void (*action)(void *);
	void *arg;
} Step;

/* A worker takes on a run's roles and settings once, for good. */
static bool worker_is_set_up = false;

static struct
{
	bool registered;
	TimeoutId timeout;
} alarms[2];

static void
act(const Step *step)
{
	if (step->flags & STEP_SNAPSHOT)
		PushActiveSnapshot(GetTransactionSnapshot());
	step->action(step->arg);
	if (step->flags & STEP_SNAPSHOT)
		PopActiveSnapshot();
}

/* Bookkeeping must see what others commit, and must not fail to serialize. */
static void
set_isolation(const Step *step)
{
	if (!FirstSnapshotSet)
		XactIsoLevel = step->flags & STEP_PACKAGE
						   ? settings_isolation(step->run)
						   : XACT_READ_COMMITTED;
}

/* The last step of a run is durable, and that covers all before it. */
static void
commit(const Step *step, void (*commit_function)(void))
{
	int setting = synchronous_commit;

	if (!(step->flags & STEP_DURABLE))
		synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
	PG_TRY();
	{
		commit_function();
	}
	PG_FINALLY();
	{
		if (!(step->flags & STEP_DURABLE))
			synchronous_commit = setting;
	}
	PG_END_TRY();
}

static void
set_up_worker(const Run *run)
{
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(run->owner)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the owner of the run no longer exists"));

	if (run->request.session_role != GetSessionUserId())
	{
		Oid role = SearchSysCacheExists1(
					   AUTHOID, ObjectIdGetDatum(run->request.session_role))
					   ? run->request.session_role
					   : run->owner;

		SetSessionAuthorization(role, superuser_arg(role));
	}
	SetCurrentRoleId(run->owner, superuser_arg(run->owner));
	settings_apply(run, true);

	pgstat_report_appname(psprintf("partexec run " INT64_FORMAT, run->id));
	pgstat_report_activity(STATE_RUNNING, run->request.sql);
}

/* The identity lasts through the commit, which can run the user's code too. */
static void
step_in_worker(const Step *step)
{
	MemoryContext context = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);
	set_isolation(step);

	/* The caller could write, whatever the defaults of the role say. */
	XactReadOnly = false;

	if (step->run != NULL && !worker_is_set_up)
		set_up_worker(step->run);
	if (step->run != NULL && !(step->flags & STEP_COMMITS))
		SetUserIdAndSecContext(step->run->owner, SECURITY_LOCAL_USERID_CHANGE);
	act(step);
	commit(step, CommitTransactionCommand);

	SetUserIdAndSecContext(GetUserId(), 0);
	worker_is_set_up |= step->run != NULL;
	pgstat_report_stat(false);
}

/* Another role's code must not leave anything behind in this connection. */
static void
step_in_subtransaction(void *arg)
{
	const Step *step = arg;
	int nestlevel = NewGUCNestLevel();
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	if (step->run != NULL)
	{
		SetUserIdAndSecContext(
			step->run->owner,
			context | SECURITY_LOCAL_USERID_CHANGE |
				(user == step->run->owner ? 0 : SECURITY_RESTRICTED_OPERATION));
		if (!IsBackgroundWorker)
			settings_apply(step->run, false);
	}
	act(step);
	AtEOXact_GUC(false, nestlevel);
	SetUserIdAndSecContext(user, context);
}

static ErrorData *
step_in_procedure(Step *step)
{
	ErrorData *error;

	set_isolation(step);
	error = try_in_subtransaction(step_in_subtransaction, step);
	commit(step, SPI_commit);
	return error;
}

/*
 * Call the action in the current memory context, and commit.  If anything
 * fails, roll back and return the error.  "run" may be NULL, for mere
 * bookkeeping.
 */
ErrorData *
transact(Host host, const Run *run, int flags, void (*action)(void *),
		 void *arg)
{
	Step step = {run, flags, action, arg};
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoff = QueryCancelHoldoffCount;
	ErrorData *volatile error = NULL;

	if (flags & STEP_FINAL)
		HOLD_CANCEL_INTERRUPTS();
	PG_TRY();
	{
		if (host == HOST_WORKER)
			step_in_worker(&step);
		else
			error = host == HOST_PROCEDURE
						? step_in_procedure(&step)
						: try_in_subtransaction(step_in_subtransaction, &step);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();

		/* SPI_commit() has rolled back by itself. */
		if (host == HOST_WORKER)
			AbortOutOfAnyTransaction();
	}
	PG_END_TRY();
	QueryCancelHoldoffCount = holdoff;
	MemoryContextSwitchTo(context);
	return error;
}

void
transact_or_throw(Host host, const Run *run, int flags, void (*action)(void *),
				  void *arg)
{
	ErrorData *error = transact(host, run, flags, action, arg);

	if (error != NULL)
		ReThrowError(error);
}

static void
ring(void)
{
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

/* Zero sets no alarm. */
void
alarm_start(Alarm alarm, int milliseconds)
{
	if (milliseconds == 0)
		return;
	if (!alarms[alarm].registered)
		alarms[alarm].timeout = RegisterTimeout(USER_TIMEOUT, ring);
	alarms[alarm].registered = true;
	enable_timeout_after(alarms[alarm].timeout, milliseconds);
}

/* Returns whether it has rung.  A cancel that has not struck is withdrawn. */
bool
alarm_stop(Alarm alarm)
{
	if (!alarms[alarm].registered)
		return false;
	if (get_timeout_active(alarms[alarm].timeout))
		disable_timeout(alarms[alarm].timeout, true);
	if (!get_timeout_indicator(alarms[alarm].timeout, true))
		return false;
	QueryCancelPending = false;
	return true;
}
