/*
 * store.c
 *	  The tables partexec.run and partexec.queue.
 *
 * A run is queued while it has a row in the queue.  That table is not dumped,
 * so no run comes back from a dump as active.
 *
 * Whoever changes a run that is not being led holds run_lock().  Its leader
 * holds that lock only to take it off the queue.
 */
#include "postgres.h"

#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "run/run.h"
#include "support/arguments.h"
#include "support/catalog.h"

const char *const status_names[] = {"pending",	   "queued", "running",
									"succeeded",   "failed", "cancelled",
									"interrupted", NULL};

const char *const strategy_names[] = {"whole", "split", "worklist",
									  "as written", NULL};

static const char *const commits_names[] = {"per package", "recorded", "serial",
											"serial recorded", NULL};

typedef enum FieldType
{
	FIELD_BOOL,
	FIELD_INT32, /* also OIDs */
	FIELD_INT64,
	FIELD_TIME,
	FIELD_TEXT,
	FIELD_TEXTS,
	FIELD_KEYWORD,
	FIELD_PARTITIONING
} FieldType;

#define STATUS_COLUMN 3

/* In the order of the table's columns. */
static const struct
{
	size_t offset;
	FieldType type;
	const char *const *keywords;
} fields[] = {
	{offsetof(Run, id), FIELD_INT64},
	{offsetof(Run, owner), FIELD_INT32},
	{offsetof(Run, name), FIELD_TEXT},
	{offsetof(Run, status), FIELD_KEYWORD, status_names},
	{offsetof(Run, request.sql), FIELD_TEXT},
	{offsetof(Run, request.by), FIELD_PARTITIONING},
	{offsetof(Run, request.session_role), FIELD_INT32},
	{offsetof(Run, request.login_role), FIELD_INT32},
	{offsetof(Run, request.settings), FIELD_TEXTS},
	{offsetof(Run, request.workers), FIELD_INT32},
	{offsetof(Run, request.worker_limit), FIELD_INT32},
	{offsetof(Run, request.max_rows), FIELD_INT64},
	{offsetof(Run, request.returns_errors), FIELD_BOOL},
	{offsetof(Run, request.all_or_nothing), FIELD_BOOL},
	{offsetof(Run, request.others), FIELD_KEYWORD, others_names},
	{offsetof(Run, request.package_names), FIELD_TEXTS},
	{offsetof(Run, request.retries), FIELD_INT32},
	{offsetof(Run, request.timeout_ms), FIELD_INT32},
	{offsetof(Run, request.pause_ms), FIELD_INT32},
	{offsetof(Run, request.after), FIELD_TEXTS},
	{offsetof(Run, request.grain), FIELD_INT32},
	{offsetof(Run, request.masks), FIELD_TEXTS},
	{offsetof(Run, request.delta), FIELD_TEXT},
	{offsetof(Run, target.name), FIELD_TEXT},
	{offsetof(Run, target.mode), FIELD_KEYWORD, mode_names},
	{offsetof(Run, target.order_by), FIELD_TEXT},
	{offsetof(Run, target.atomic), FIELD_BOOL},
	{offsetof(Run, target.table), FIELD_TEXT},
	{offsetof(Run, target.method), FIELD_KEYWORD, mode_names},
	{offsetof(Run, target.is_read), FIELD_BOOL},
	{offsetof(Run, plan.partitioning), FIELD_PARTITIONING},
	{offsetof(Run, plan.packages), FIELD_INT32},
	{offsetof(Run, plan.weight), FIELD_INT64},
	{offsetof(Run, plan.level_ends), FIELD_TEXTS},
	{offsetof(Run, plan.appends), FIELD_BOOL},
	{offsetof(Run, plan.position.next), FIELD_TEXT},
	{offsetof(Run, plan.position.sequence), FIELD_TEXT},
	{offsetof(Run, plan.position.coverage), FIELD_TEXT},
	{offsetof(Run, outcome.starts), FIELD_INT32},
	{offsetof(Run, created), FIELD_TIME},
	{offsetof(Run, outcome.started), FIELD_TIME},
	{offsetof(Run, outcome.finished), FIELD_TIME},
	{offsetof(Run, outcome.tally.succeeded), FIELD_INT32},
	{offsetof(Run, outcome.tally.failed), FIELD_INT32},
	{offsetof(Run, outcome.tally.rows), FIELD_INT64},
	{offsetof(Run, outcome.failed_package), FIELD_TEXT},
	{offsetof(Run, outcome.failure.sqlstate), FIELD_TEXT},
	{offsetof(Run, outcome.failure.message), FIELD_TEXT},
	{offsetof(Run, outcome.failure.detail), FIELD_TEXT},
	{offsetof(Run, plan.strategy), FIELD_KEYWORD, strategy_names},
	{offsetof(Run, plan.commits), FIELD_KEYWORD, commits_names},
	{offsetof(Run, plan.clock), FIELD_TIME},
	{offsetof(Run, plan.section.strategy), FIELD_KEYWORD, strategy_names},
	{offsetof(Run, plan.section.first_statement), FIELD_INT32},
	{offsetof(Run, plan.section.later_statements), FIELD_INT32},
	{offsetof(Run, plan.section.first_package), FIELD_INT32},
	{offsetof(Run, plan.section.moves_rows), FIELD_BOOL},
	{offsetof(Run, plan.section.list.layout), FIELD_TEXT},
	{offsetof(Run, plan.section.list.storage), FIELD_TEXT},
	{offsetof(Run, plan.section.list.census), FIELD_TEXT},
	{offsetof(Run, plan.section.list.segments), FIELD_INT32},
	{offsetof(Run, target.columns), FIELD_TEXTS},
	{offsetof(Run, target.keys), FIELD_TEXTS},
	{offsetof(Run, target.scope), FIELD_TEXT},
	{offsetof(Run, target.rows_purged), FIELD_INT64},
	{offsetof(Run, outcome.tally.rows_deleted), FIELD_INT64},
};

StaticAssertDecl(lengthof(fields) <= CATALOG_MAX_COLUMNS,
				 "a run must fit in a CatalogRow");

static void
write_field(CatalogRow *row, int i, const void *field)
{
	switch (fields[i].type)
	{
		case FIELD_BOOL:
			row_set(row, i, BoolGetDatum(*(bool *) field));
			break;
		case FIELD_INT32:
			row_set(row, i, Int32GetDatum(*(int32 *) field));
			break;
		case FIELD_INT64:
		case FIELD_TIME:
			row_set(row, i, Int64GetDatum(*(int64 *) field));
			row->present[i] =
				fields[i].type == FIELD_INT64 || *(int64 *) field != 0;
			break;
		case FIELD_TEXT:
			row_set_text(row, i, *(char **) field);
			break;
		case FIELD_TEXTS:
			row_set_texts(row, i, *(List **) field);
			break;
		case FIELD_KEYWORD:
			row_set_text(row, i, fields[i].keywords[*(int *) field]);
			break;
		case FIELD_PARTITIONING:
			row_set_unless_zero(
				row, i,
				*(Partitioning **) field
					? partitioning_to_datum(*(Partitioning **) field)
					: 0);
			break;
	}
}

static void
read_field(const CatalogRow *row, int i, void *field)
{
	switch (fields[i].type)
	{
		case FIELD_BOOL:
			*(bool *) field = DatumGetBool(row->values[i]);
			break;
		case FIELD_INT32:
			*(int32 *) field = DatumGetInt32(row->values[i]);
			break;
		case FIELD_INT64:
		case FIELD_TIME:
			*(int64 *) field = DatumGetInt64(row->values[i]);
			break;
		case FIELD_TEXT:
			*(char **) field = row_text(row, i);
			break;
		case FIELD_TEXTS:
			*(List **) field = row_texts(row, i);
			break;
		case FIELD_KEYWORD:
			*(int *) field =
				keyword_index(row_text(row, i), fields[i].keywords);
			break;
		case FIELD_PARTITIONING:
			*(Partitioning **) field = partitioning_from_datum(row->values[i]);
			break;
	}
}

static void
run_to_row(const Run *run, CatalogRow *row)
{
	for (int i = 0; i < lengthof(fields); i++)
		write_field(row, i, (const char *) run + fields[i].offset);
}

static CatalogScan *
scan_run(const char *table, int64 run_id, Snapshot snapshot)
{
	Datum key = Int64GetDatum(run_id);

	return catalog_scan(table, psprintf("%s_pkey", table), 1, &key, snapshot);
}

void
run_insert(Run *run)
{
	CatalogRow row = {0};

	run->id = nextval_internal(catalog_relation("run_id_sequence"), false);
	run_to_row(run, &row);
	catalog_insert("run", &row);
}

/* NULL if there is no such run. */
Run *
run_find(int64 run_id, Snapshot snapshot)
{
	CatalogScan *scan = scan_run("run", run_id, snapshot);
	Run *run = catalog_next(scan) ? palloc0(sizeof(Run)) : NULL;

	for (int i = 0; run != NULL && i < lengthof(fields); i++)
	{
		if (scan->row.present[i])
			read_field(&scan->row, i, (char *) run + fields[i].offset);
	}
	catalog_end(scan);
	return run;
}

Run *
run_load(int64 run_id)
{
	Run *run = run_find(run_id, NULL);

	if (run == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("run %lld does not exist", (long long) run_id));
	return run;
}

void
run_save(const Run *run)
{
	CatalogScan *scan = scan_run("run", run->id, NULL);

	if (!catalog_next(scan))
		elog(ERROR, "run " INT64_FORMAT " has vanished", run->id);
	run_to_row(run, &scan->row);
	catalog_update(scan);
	catalog_end(scan);
}

/* With its packages, their log and their messages. */
void
run_delete(int64 run_id)
{
	Datum key = Int64GetDatum(run_id);

	worklist_delete(run_id);
	catalog_delete_all("message_log", "message_log_run", 1, &key);
	catalog_delete_all("package_log", "package_log_pkey", 1, &key);
	catalog_delete_all("package_chunk", "package_chunk_pkey", 1, &key);
	catalog_delete_all("run", "run_pkey", 1, &key);
}

static List *
collect_ids(CatalogScan *scan, bool only_unfinished)
{
	List *ids = NIL;

	while (catalog_next(scan))
	{
		int64 *id;

		if (only_unfinished && strcmp(row_text(&scan->row, STATUS_COLUMN),
									  status_names[STATUS_RUNNING]) != 0)
			continue;
		id = palloc(sizeof(int64));
		*id = DatumGetInt64(scan->row.values[0]);
		ids = lappend(ids, id);
	}
	catalog_end(scan);
	return ids;
}

/* Pointers to the ids of an owner's runs of one name, or of all, in order. */
List *
run_ids(Oid owner, const char *name, bool only_unfinished)
{
	Datum keys[] = {ObjectIdGetDatum(owner),
					name ? CStringGetTextDatum(name) : (Datum) 0};

	return collect_ids(name ? catalog_scan("run", "run_name", 2, keys, NULL)
							: catalog_scan("run", "run_pkey", 0, NULL, NULL),
					   only_unfinished);
}

void
run_lock(int64 run_id)
{
	LockDatabaseObject(catalog_relation("run"), (Oid) run_id, 0, ExclusiveLock);
}

bool
run_try_lock(int64 run_id)
{
	return ConditionalLockDatabaseObject(catalog_relation("run"), (Oid) run_id,
										 0, ExclusiveLock);
}

void
run_unlock(int64 run_id)
{
	UnlockDatabaseObject(catalog_relation("run"), (Oid) run_id, 0,
						 ExclusiveLock);
}

void
queue_add(int64 run_id)
{
	CatalogRow row = {0};

	row_set(&row, 0, Int64GetDatum(run_id));
	catalog_insert("queue", &row);
}

/* Returns whether the run was queued. */
bool
queue_remove(int64 run_id)
{
	Datum key = Int64GetDatum(run_id);

	return catalog_delete_all("queue", "queue_pkey", 1, &key) > 0;
}

bool
queue_has(int64 run_id, Snapshot snapshot)
{
	return collect_ids(scan_run("queue", run_id, snapshot), false) != NIL;
}

/* As pointers to their ids. */
List *
queued_runs(void)
{
	return collect_ids(catalog_scan("queue", "queue_pkey", 0, NULL, NULL),
					   false);
}
