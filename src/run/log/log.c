/*
 * log.c
 *	  The table partexec.package_log: what became of each package.
 *
 * A package without a row is pending.  The row that says "succeeded" commits in
 * the transaction of the package's work, and the primary key admits only one.
 * That is the whole reason why each package takes effect exactly once.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "run/log/log.h"
#include "support/arguments.h"
#include "support/catalog.h"

enum LogColumn
{
	LOG_RUN_ID,
	LOG_PARTITION_ID,
	LOG_STATUS,
	LOG_ATTEMPTS,
	LOG_PID,
	LOG_ROWS,
	LOG_STARTED,
	LOG_FINISHED,
	LOG_SQLSTATE,
	LOG_ERROR,
	LOG_DETAIL,
	LOG_ROWS_DELETED
};

/* Of one package, or with zero of all. */
static CatalogScan *
scan_log(int64 run_id, int partition_id, Snapshot snapshot)
{
	Datum keys[] = {Int64GetDatum(run_id), Int32GetDatum(partition_id)};

	return catalog_scan("package_log", "package_log_pkey",
						partition_id > 0 ? 2 : 1, keys, snapshot);
}

static void
entry_from_row(const CatalogRow *row, LogEntry *entry)
{
	char status[NAMEDATALEN];

	text_to_cstring_buffer(DatumGetTextPP(row->values[LOG_STATUS]), status,
						   sizeof(status));
	entry->partition_id = DatumGetInt32(row->values[LOG_PARTITION_ID]);
	entry->status = keyword_index(status, status_names);
	entry->attempts = DatumGetInt32(row->values[LOG_ATTEMPTS]);
	entry->pid = DatumGetInt32(row->values[LOG_PID]);
	entry->rows = DatumGetInt64(row->values[LOG_ROWS]);
	entry->rows_deleted = DatumGetInt64(row->values[LOG_ROWS_DELETED]);
	entry->started = DatumGetTimestampTz(row->values[LOG_STARTED]);
	entry->finished = DatumGetTimestampTz(row->values[LOG_FINISHED]);
	entry->failure.sqlstate = row_text(row, LOG_SQLSTATE);
	entry->failure.message = row_text(row, LOG_ERROR);
	entry->failure.detail = row_text(row, LOG_DETAIL);
}

static void
entry_to_row(int64 run_id, const LogEntry *entry, CatalogRow *row)
{
	row_set(row, LOG_RUN_ID, Int64GetDatum(run_id));
	row_set(row, LOG_PARTITION_ID, Int32GetDatum(entry->partition_id));
	row_set_text(row, LOG_STATUS, status_names[entry->status]);
	row_set(row, LOG_ATTEMPTS, Int32GetDatum(entry->attempts));
	row_set(row, LOG_PID, Int32GetDatum(entry->pid));
	row_set(row, LOG_ROWS, Int64GetDatum(entry->rows));
	row_set(row, LOG_ROWS_DELETED, Int64GetDatum(entry->rows_deleted));
	row_set(row, LOG_STARTED, TimestampTzGetDatum(entry->started));
	row_set(row, LOG_FINISHED, TimestampTzGetDatum(entry->finished));
	row_set_text(row, LOG_SQLSTATE, entry->failure.sqlstate);
	row_set_text(row, LOG_ERROR, entry->failure.message);
	row_set_text(row, LOG_DETAIL, entry->failure.detail);
}

bool
log_find(int64 run_id, int partition_id, LogEntry *entry)
{
	CatalogScan *scan = scan_log(run_id, partition_id, NULL);
	bool found = catalog_next(scan);

	if (found)
		entry_from_row(&scan->row, entry);
	catalog_end(scan);
	return found;
}

/*
 * "is_first" promises that the package has no row yet, which saves a lookup.
 * Only one process writes a package's row at a time, so the lookup can do
 * without MVCC, under which serializable packages would conflict over the index.
 */
void
log_write(int64 run_id, const LogEntry *entry, bool is_first)
{
	CatalogScan *scan =
		is_first ? NULL : scan_log(run_id, entry->partition_id, SnapshotSelf);

	if (scan != NULL && catalog_next(scan))
	{
		entry_to_row(run_id, entry, &scan->row);
		catalog_update(scan);
	}
	else
	{
		CatalogRow row = {0};

		entry_to_row(run_id, entry, &row);
		catalog_insert("package_log", &row);
	}
	if (scan != NULL)
		catalog_end(scan);
}

/* Make a package pending again.  Its attempts go on counting. */
void
log_reset(int64 run_id, const LogEntry *entry)
{
	LogEntry pending = {entry->partition_id, STATUS_PENDING, entry->attempts};

	log_write(run_id, &pending, false);
}

void
log_reset_unsuccessful(int64 run_id)
{
	CatalogScan *scan = scan_log(run_id, 0, NULL);

	while (catalog_next(scan))
	{
		LogEntry entry;

		entry_from_row(&scan->row, &entry);
		if (entry.status != STATUS_SUCCEEDED && entry.status != STATUS_PENDING)
			log_reset(run_id, &entry);
	}
	catalog_end(scan);
}

/* Remove the rows of the packages with higher ids than this. */
void
log_delete_after(int64 run_id, int partition_id)
{
	CatalogScan *scan = scan_log(run_id, 0, NULL);

	while (catalog_next(scan))
	{
		if (DatumGetInt32(scan->row.values[LOG_PARTITION_ID]) > partition_id)
			catalog_delete(scan);
	}
	catalog_end(scan);
}

/* In the order of partition_id. */
List *
log_entries(int64 run_id, Snapshot snapshot)
{
	CatalogScan *scan = scan_log(run_id, 0, snapshot);
	List *entries = NIL;

	while (catalog_next(scan))
	{
		entries = lappend(entries, palloc(sizeof(LogEntry)));
		entry_from_row(&scan->row, llast(entries));
	}
	catalog_end(scan);
	return entries;
}

/* Also finds the failed package that is first in key order, if asked to. */
Tally
log_tally(int64 run_id, Snapshot snapshot, LogEntry *first_failure)
{
	CatalogScan *scan = scan_log(run_id, 0, snapshot);
	Tally tally = {0};

	while (catalog_next(scan))
	{
		LogEntry entry;

		entry_from_row(&scan->row, &entry);
		if (entry.status == STATUS_SUCCEEDED)
		{
			tally.succeeded++;
			tally.rows += entry.rows;
			tally.rows_deleted += entry.rows_deleted;
		}
		else if (entry.status == STATUS_FAILED && tally.failed++ == 0 &&
				 first_failure != NULL)
			*first_failure = entry;
	}
	catalog_end(scan);
	return tally;
}

/* The hint joins the detail, as a run's error has a hint of its own. */
Failure
failure_of_error(const ErrorData *error)
{
	Failure failure = {pstrdup(unpack_sql_state(error->sqlerrcode)),
					   error->message ? error->message : "unknown error",
					   error->detail};

	if (error->hint != NULL)
		failure.detail = error->detail
							 ? psprintf("%s %s", error->detail, error->hint)
							 : error->hint;
	return failure;
}
