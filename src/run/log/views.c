/*
 * views.c
 *	  The rows of the views "runs", "packages" and "workers", one run at a time.
 *
 * They join the log with the pool, and show the present at any isolation level.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "run/log/log.h"
#include "run/schedule/waiting.h"
#include "support/catalog.h"

/* Fills a row from left to right. */
typedef struct Columns
{
	CatalogRow row;
	int next;
} Columns;

static void
put(Columns *columns, Datum value)
{
	row_set(&columns->row, columns->next++, value);
}

static void
put_unless_zero(Columns *columns, Datum value)
{
	row_set_unless_zero(&columns->row, columns->next++, value);
}

static void
put_text(Columns *columns, const char *text)
{
	row_set_text(&columns->row, columns->next++, text);
}

/*
 * Packages commit without waiting for the disk.  A view waits for it instead,
 * so that no crash takes back a success that it has shown.
 */
static void
make_commits_durable(void)
{
	XLogRecPtr end = GetXLogInsertRecPtr();

	/* The header of an empty page is not written yet. */
	if (end % XLOG_BLCKSZ == SizeOfXLogShortPHD ||
		XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD)
		end -= end % XLOG_BLCKSZ;
	XLogFlush(end);
}

static Datum
return_rows(FunctionCallInfo fcinfo,
			void (*describe)(FunctionCallInfo, const Observation *))
{
	Observation observation;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC | MAT_SRF_BLESS);
	observe_run(PG_GETARG_INT64(0), &observation);
	if (observation.run != NULL && may_watch_run(observation.run))
	{
		if (observation.run->status == STATUS_RUNNING && !RecoveryInProgress())
			make_commits_durable();
		describe(fcinfo, &observation);
	}
	observation_end(&observation);
	return (Datum) 0;
}

/* A run that has lost its leader has nobody to keep its counts. */
static Tally
current_tally(const Observation *observation)
{
	const Progress *progress = &observation->liveness.progress;

	if (observation->status == STATUS_RUNNING && progress->began != 0)
		return (Tally){progress->succeeded, progress->failed, progress->rows,
					   progress->rows_deleted};
	if (observation->status == STATUS_INTERRUPTED &&
		observation->run->status == STATUS_RUNNING)
		return log_tally(observation->run->id, observation->snapshot, NULL);
	return observation->run->outcome.tally;
}

static double
current_percent(const Observation *observation, const Tally *tally)
{
	const Run *run = observation->run;

	if (observation->status == STATUS_RUNNING)
		return progress_percent(run, &observation->liveness.progress);
	return observation->status == STATUS_SUCCEEDED
			   ? 100
			   : 100.0 * tally->succeeded / Max(run->plan.packages, 1);
}

static void
describe_run(FunctionCallInfo fcinfo, const Observation *observation)
{
	const Run *run = observation->run;
	Tally tally = current_tally(observation);
	Columns columns = {0};

	put_text(&columns, run->name);
	put_text(&columns, status_names[observation->status]);
	put_text(&columns, run->request.sql);
	put(&columns, ObjectIdGetDatum(run->owner));
	put(&columns, Int32GetDatum(run->plan.packages));
	put(&columns, Int32GetDatum(tally.succeeded));
	put(&columns, Int32GetDatum(tally.failed));
	put(&columns, Int64GetDatum(tally.rows));
	put(&columns, NumericGetDatum(int64_div_fast_to_numeric(
					  (int64) (10 * current_percent(observation, &tally)), 1)));
	put_unless_zero(&columns, TimestampTzGetDatum(progress_eta(
								  &observation->liveness.progress)));
	put_unless_zero(&columns, TimestampTzGetDatum(run->outcome.started));
	put_unless_zero(&columns, TimestampTzGetDatum(run->outcome.finished));
	put(&columns, Int32GetDatum(observation->status == STATUS_RUNNING
									? observation->liveness.workers_wanted
									: run->request.workers));
	put_unless_zero(&columns,
					run->plan.partitioning
						? partitioning_to_datum(run->plan.partitioning)
						: (Datum) 0);
	put_text(&columns, run->target.name);
	put_text(&columns, run->target.name ? mode_names[run->target.mode] : NULL);
	put_text(&columns, run->outcome.failure.sqlstate);
	put_text(&columns, run->outcome.failure.message);
	put_text(&columns, run->plan.partitioning
						   ? strategy_names[run->plan.strategy]
						   : NULL);
	put(&columns, Int64GetDatum(run->target.rows_purged + tally.rows_deleted));
	row_return(&columns.row, fcinfo);
}

PG_FUNCTION_INFO_V1(partexec_run_state);
Datum
partexec_run_state(PG_FUNCTION_ARGS)
{
	return return_rows(fcinfo, describe_run);
}

static void
describe_package(FunctionCallInfo fcinfo, const Run *run,
				 const Package *package, const LogEntry *entry)
{
	Columns columns = {0};

	put(&columns, Int32GetDatum(package->id));
	put_text(&columns, package_id(run->plan.partitioning->name, package->name));
	put(&columns, Int32GetDatum(package->level));
	put_text(&columns, package->selection);
	put_text(&columns, status_names[entry->status]);
	put(&columns, Int32GetDatum(entry->attempts));
	put(&columns, Int64GetDatum(entry->rows));
	columns.row.present[columns.next - 1] = entry->status == STATUS_SUCCEEDED;
	put_unless_zero(&columns, Int32GetDatum(entry->pid));
	put_unless_zero(&columns, TimestampTzGetDatum(entry->started));
	put_unless_zero(&columns, TimestampTzGetDatum(entry->finished));
	put_text(&columns, entry->failure.sqlstate);
	put_text(&columns, entry->failure.message);
	row_return(&columns.row, fcinfo);
}

/* What the log says goes before what a process has published earlier. */
static void
show_as_running(List *members, int partition_id, LogEntry *entry)
{
	ListCell *lc;

	if (entry->status == STATUS_PENDING)
	{
		foreach(lc, members)
		{
			Member *member = lfirst(lc);

			if (member->activity.partition_id == partition_id)
				*entry = (LogEntry){
					partition_id, STATUS_RUNNING, member->activity.attempts,
					.pid = member->pid, .started = member->activity.started};
		}
	}
}

static void
describe_packages(FunctionCallInfo fcinfo, const Observation *observation)
{
	const Run *run = observation->run;
	List *packages = packages_read(
		package_reader_create(run->id, NULL, observation->snapshot), 0,
		run->plan.packages);
	List *entries = log_entries(run->id, observation->snapshot);
	ListCell *logged = list_head(entries);
	ListCell *lc;

	packages_sort_by_id(packages);
	foreach(lc, packages)
	{
		Package *package = lfirst(lc);
		LogEntry entry = {0};

		if (logged != NULL &&
			((LogEntry *) lfirst(logged))->partition_id == package->id)
		{
			entry = *(LogEntry *) lfirst(logged);
			logged = lnext(entries, logged);
		}
		show_as_running(observation->liveness.members, package->id, &entry);
		describe_package(fcinfo, run, package, &entry);
	}
}

PG_FUNCTION_INFO_V1(partexec_package_states);
Datum
partexec_package_states(PG_FUNCTION_ARGS)
{
	return return_rows(fcinfo, describe_packages);
}

/* A connection that only waits for its run is no worker. */
static void
describe_workers(FunctionCallInfo fcinfo, const Observation *observation)
{
	ListCell *lc;

	foreach(lc, observation->liveness.members)
	{
		Member *member = lfirst(lc);
		bool busy = member->activity.partition_id != 0;
		Columns columns = {0};

		if (!member->works && !busy)
			continue;
		put(&columns, Int32GetDatum(member->pid));
		put_unless_zero(&columns, Int32GetDatum(member->activity.partition_id));
		put_text(&columns, busy ? member->activity.package_id : NULL);
		put_unless_zero(
			&columns, TimestampTzGetDatum(busy ? member->activity.started : 0));
		put_text(&columns,
				 pgstat_get_wait_event(member->proc->wait_event_info));
		row_return(&columns.row, fcinfo);
	}
}

PG_FUNCTION_INFO_V1(partexec_worker_states);
Datum
partexec_worker_states(PG_FUNCTION_ARGS)
{
	return return_rows(fcinfo, describe_workers);
}
