/*
 * options.c
 *	  The arguments of run() and start(), and who may do what with a run.
 */
#include "postgres.h"

#include <unistd.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "partitioning/limit.h"
#include "run/run.h"
#include "run/schedule/pool.h"
#include "support/arguments.h"

#define MAX_RETRIES 1000

enum RunArgument
{
	ARG_SQL,
	ARG_BY,
	ARG_NAME,
	ARG_WORKERS,
	ARG_IN_TRANSACTION,
	ARG_MAX_ROWS,
	ARG_ON_ERROR,
	ARG_OTHERS,
	ARG_PACKAGES,
	ARG_RETRIES,
	ARG_TIMEOUT,
	ARG_PAUSE,
	ARG_AFTER,
	ARG_GRAIN,
	ARG_MASK,
	ARG_DELTA,
	ARG_TARGET,
	ARG_MODE,
	ARG_ATOMIC,
	ARG_ORDER_BY
};

static const char *const on_error_names[] = {"raise", "return", NULL};
static const char *const grain_names[] = {"main", "main,sub", NULL};

bool
may_control_run(const Run *run)
{
	return has_privs_of_role(GetUserId(), run->owner);
}

bool
may_watch_run(const Run *run)
{
	return may_control_run(run) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

static bool
can_log_in(Oid role)
{
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));
	bool can =
		tuple != NULL && ((Form_pg_authid) GETSTRUCT(tuple))->rolcanlogin;

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return can &&
		   DatumGetBool(DirectFunctionCall3(
			   has_database_privilege_id_id, ObjectIdGetDatum(role),
			   ObjectIdGetDatum(MyDatabaseId), CStringGetTextDatum("CONNECT")));
}

/* The role that workers connect as.  It lends them none of its rights. */
Oid
run_login_role(const Run *run)
{
	if (can_log_in(run->request.session_role))
		return run->request.session_role;
	return can_log_in(run->request.login_role) ? run->request.login_role
											   : GetAuthenticatedUserId();
}

static Run *
load_controlled(int64 run_id)
{
	Run *run = run_load(run_id);

	if (!may_control_run(run))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for run %lld", (long long) run_id));
	return run;
}

/* The run that a run_id argument names. */
Run *
controlled_run(FunctionCallInfo fcinfo, int n)
{
	require_argument(fcinfo, n, "run_id");
	return load_controlled(PG_GETARG_INT64(n));
}

static bool
flag_argument(FunctionCallInfo fcinfo, int n)
{
	return !PG_ARGISNULL(n) && PG_GETARG_BOOL(n);
}

static void
read_target(FunctionCallInfo fcinfo, Target *target)
{
	char *typed = argument_text(fcinfo, ARG_TARGET);

	target->mode =
		argument_keyword(fcinfo, ARG_MODE, "mode", mode_names, MODE_APPEND);
	target->atomic = flag_argument(fcinfo, ARG_ATOMIC);
	target->order_by = argument_text(fcinfo, ARG_ORDER_BY);
	if (typed != NULL)
		target_read_name(target, typed);
	else if (target->mode != MODE_APPEND || target->atomic ||
			 target->order_by != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s needs a target", target->atomic	   ? "atomic"
										: target->order_by ? "order_by"
														   : "mode"),
			target->atomic
				? errhint(
					  "in_transaction => true makes any run all or nothing.")
				: 0);
}

static void
read_selection(FunctionCallInfo fcinfo, Run *run)
{
	run->request.by = partitioning_or_name_argument(fcinfo, ARG_BY);
	run->request.others = argument_keyword(fcinfo, ARG_OTHERS, "others",
										   others_names, OTHERS_ERROR);
	run->request.package_names =
		argument_names(fcinfo, ARG_PACKAGES, "packages");
	run->request.grain =
		argument_keyword(fcinfo, ARG_GRAIN, "grain", grain_names, -1) + 1;
	run->request.masks = argument_names(fcinfo, ARG_MASK, "mask");
	run->request.delta = argument_text(fcinfo, ARG_DELTA);

	if (run->request.grain >
		Max(run->request.by ? run->request.by->ncuts : 1, 1))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"grain 'main,sub' needs a partitioning made with subdivide"));
	if (run->request.delta != NULL && run->name == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("delta needs a name, under which its position is kept"));
}

static void
read_scheduling(FunctionCallInfo fcinfo, Run *run)
{
	int workers = run->request.by && run->request.by->workers
					  ? run->request.by->workers
					  : (int) Max(sysconf(_SC_NPROCESSORS_ONLN), 1);
	ListCell *lc;

	run->request.workers = (int) argument_count(fcinfo, ARG_WORKERS, "workers",
												1, PG_INT32_MAX, workers);
	run->request.worker_limit = max_workers_setting;
	run->in_transaction = run->request.all_or_nothing =
		flag_argument(fcinfo, ARG_IN_TRANSACTION);
	run->request.max_rows = row_limit(
		argument_count(fcinfo, ARG_MAX_ROWS, "max_rows", 1, PG_INT64_MAX,
					   run->request.by ? run->request.by->max_rows : 0));
	run->request.returns_errors =
		argument_keyword(fcinfo, ARG_ON_ERROR, "on_error", on_error_names, 0) ==
		1;
	run->request.retries =
		(int) argument_count(fcinfo, ARG_RETRIES, "retries", 0, MAX_RETRIES, 0);
	run->request.timeout_ms =
		(int) argument_milliseconds(fcinfo, ARG_TIMEOUT, "timeout", 0);
	run->request.pause_ms =
		(int) argument_milliseconds(fcinfo, ARG_PAUSE, "pause", 0);

	foreach(lc, argument_names(fcinfo, ARG_AFTER, "after"))
		run->request.after =
			lappend(run->request.after,
					psprintf(INT64_FORMAT,
							 load_controlled(pg_strtoint64(lfirst(lc)))->id));
}

/* A new run, which is not stored yet. */
Run *
run_from_arguments(FunctionCallInfo fcinfo)
{
	Run *run = palloc0(sizeof(Run));

	require_argument(fcinfo, ARG_SQL, "sql");
	run->request.sql = text_to_cstring(PG_GETARG_TEXT_PP(ARG_SQL));
	run->name =
		PG_ARGISNULL(ARG_NAME) ? NULL : argument_name(fcinfo, ARG_NAME, "name");
	run->status = STATUS_RUNNING;
	run->created = GetCurrentTimestamp();
	run->owner = GetUserId();
	run->request.session_role = GetSessionUserId();
	run->request.login_role = GetAuthenticatedUserId();
	run->request.settings = settings_capture();

	read_selection(fcinfo, run);
	read_scheduling(fcinfo, run);
	read_target(fcinfo, &run->target);
	return run;
}
