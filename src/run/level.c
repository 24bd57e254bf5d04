/*
 * level.c
 *	  What the processes of one level share: a snapshot, a spool and recordings.
 */
#include "postgres.h"

#include <fcntl.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "run/runner.h"
#include "trace.h"

/* With fewer packages or pages, a spool cannot pay. */
#define MIN_ROUTED_PACKAGES 4
#define MIN_ROUTED_PAGES 16

/* Of the level that this process is on. */
static dsm_segment *segment = NULL;

void
level_detach(void)
{
	if (segment != NULL)
		dsm_detach(segment);
	segment = NULL;
}

static void
detach_at_exit(int code, Datum arg)
{
	level_detach();
}

/*
 * The last process to detach removes the files, and counts them in the
 * statistics.  At an exit, those shut down before the server detaches anything.
 */
static Level *
keep_segment(dsm_segment *mapped)
{
	static bool registered = false;

	if (!registered)
		before_shmem_exit(detach_at_exit, (Datum) 0);
	registered = true;

	level_detach();
	dsm_pin_mapping(mapped);
	segment = mapped;
	return dsm_segment_address(segment);
}

pg_noreturn static void
report_leader_gone(void)
{
	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("the process that leads the run is gone"));
}

Level *
level_attach(dsm_handle handle)
{
	dsm_segment *mapped = dsm_attach(handle);
	Level *level;

	if (mapped == NULL)
		report_leader_gone();
	level = keep_segment(mapped);
	SharedFileSetAttach(&level->files, segment);
	return level;
}

/*
 * The level lives until it is detached.  A snapshot that workers are to use
 * must come from a transaction that had not written when it was taken, or they
 * would take that transaction's rows for aborted ones.
 */
Level *
level_create(int first, int end, Snapshot snapshot)
{
	Level *level = keep_segment(dsm_create(
		sizeof(Level) + (snapshot ? EstimateSnapshotSpace(snapshot) : 0), 0));

	SharedFileSetInit(&level->files, segment);
	level->handle = dsm_segment_handle(segment);
	level->first = first;
	level->end = end;
	level->has_spool = false;
	level->holder = snapshot ? MyProc : NULL;
	if (snapshot != NULL)
		SerializeSnapshot(snapshot, level->snapshot);
	return level;
}

/* Registered, or NULL.  This process's xmin goes back to the snapshot's. */
Snapshot
level_snapshot(const Level *level)
{
	Snapshot snapshot;

	if (level->holder == NULL)
		return NULL;

	/* A transaction must take a snapshot of its own before it registers one. */
	(void) GetTransactionSnapshot();
	snapshot = RestoreSnapshot(unconstify(char *, &level->snapshot[0]));
	if (level->holder != MyProc &&
		!ProcArrayInstallRestoredXmin(snapshot->xmin, level->holder))
		report_leader_gone();
	return RegisterSnapshot(snapshot);
}

BufFile *
level_recording(Level *level, int ordinal, bool create)
{
	char *name = psprintf("recording%d", ordinal);

	if (!create)
		return BufFileOpenFileSet(&level->files.fs, name, O_RDONLY, false);
	return BufFileCreateFileSet(&level->files.fs, name);
}

typedef struct Probe
{
	Runner *runner;
	Routing found;
} Probe;

/* The package in the middle is of a typical size. */
static void
plan_typical_package(void *arg)
{
	Probe *probe = arg;
	Runner *runner = probe->runner;

	package_enter(&runner->current,
				  package_read(runner->reader,
							   (runner->level->first + runner->level->end) / 2),
				  0, false);
	script_probe(runner->script, &probe->found);
}

/* Any error but a cancel is left for the packages to report. */
static bool
spool_pays(Runner *runner)
{
	const Partitioning *partitioning = runner->run->partitioning;
	int packages = runner->level->end - runner->level->first;
	Probe probe = {runner};
	ErrorData *error;

	if (packages < MIN_ROUTED_PACKAGES || runner->maintenance != NULL ||
		(source_pages(partitioning->source) >= 0 &&
		 source_pages(partitioning->source) < MIN_ROUTED_PAGES))
		return false;

	error = try_in_subtransaction(plan_typical_package, &probe);
	runner_rest(runner);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error == NULL && routing_pays(&probe.found, partitioning, packages,
										 &runner->level->layout);
}

/* Spool the source under the active snapshot, if that saves scans. */
void
level_route(Runner *runner)
{
	Level *level = runner->level;
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec routing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	Spool spool = {&level->files.fs, &level->layout};

	if (spool_pays(runner))
	{
		trace_decision("routing the source to %d packages in one pass%s",
					   level->end - level->first,
					   level->layout.by_key ? ", by primary key" : "");
		spool_write(&spool, runner->run->partitioning,
					packages_read(runner->reader, level->first, level->end),
					runner->current.filters);
		level->has_spool = true;
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}
