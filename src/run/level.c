/*
 * level.c
 *	  What the processes of one level share: a snapshot, spools and recordings.
 */
#include "postgres.h"

#include <fcntl.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "partitioning/limit.h"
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
	level->source.writers = level->target.writers = 0;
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

/* A package's bucket in one of the level's spools, or NULL if there is none. */
Spool *
level_spool(Level *level, const SpoolLayout *layout, int ordinal)
{
	Spool *spool;

	if (layout->writers == 0)
		return NULL;
	spool = palloc(sizeof(Spool));
	*spool = (Spool){&level->files.fs, layout, ordinal - level->first};
	return spool;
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
	if (probe->found.subject == SPOOL_SOURCE)
		script_probe(runner->script, &probe->found);
	else
		slice_probe(&runner->run->target, &probe->found);
}

/* Any error but a cancel is left for the packages to report. */
static bool
spool_pays(Runner *runner, Routing routing, SpoolLayout *layout)
{
	int packages = runner->level->end - runner->level->first;
	Probe probe = {runner, routing};
	ErrorData *error;

	if (packages < MIN_ROUTED_PACKAGES || runner->maintenance != NULL ||
		(source_pages(routing.relid) >= 0 &&
		 source_pages(routing.relid) < MIN_ROUTED_PAGES))
		return false;

	error = try_in_subtransaction(plan_typical_package, &probe);
	runner_rest(runner);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error == NULL && routing_pays(&probe.found, packages, layout);
}

static void
write_spool(Runner *runner, SpoolLayout *layout)
{
	Level *level = runner->level;

	trace_decision("routing the %s to %d packages in one pass%s",
				   layout->subject == SPOOL_SOURCE ? "source" : "target",
				   level->end - level->first,
				   layout->by_address ? ", by address" : "");
	spool_write(&level->files.fs, layout, runner->run->partitioning,
				packages_read(runner->reader, level->first, level->end),
				runner->current.filters);
}

/* A statement before the last might add rows to its slice. */
static void
route_target(Runner *runner)
{
	const Run *run = runner->run;
	Oid target = target_relation(run->target.table, false);

	if (list_length(runner->script->statements) > 1 ||
		!slices_are_routable(target, run->partitioning) ||
		!spool_pays(runner, (Routing){SPOOL_TARGET, target},
					&runner->level->target))
		return;

	slices_lock_all(target);
	PushActiveSnapshot(GetTransactionSnapshot());
	write_spool(runner, &runner->level->target);
	PopActiveSnapshot();
}

/* Spool what would be scanned again and again.  Needs an active snapshot. */
void
level_route(Runner *runner)
{
	const Run *run = runner->run;
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec routing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	Routing source = {SPOOL_SOURCE, run->partitioning->source};

	/* With $n, any condition may differ between packages. */
	source.whole = runner->script->parameters > 0 ||
				   selection_may_exceed(run->partitioning, run->max_rows);
	if (spool_pays(runner, source, &runner->level->source))
		write_spool(runner, &runner->level->source);
	if (run->target.method == MODE_REPLACE)
		route_target(runner);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}
