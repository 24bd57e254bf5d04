/*
 * level.c
 *	  What the processes of one level share: a snapshot, locks and files.
 */
#include "postgres.h"

#include <fcntl.h>

#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "analysis/footprint.h"
#include "internals/compat.h"
#include "run/execute/runner.h"

/* Of the level that this process is on. */
static dsm_segment *segment = NULL;
static bool has_session_locks = false;

void
level_detach(void)
{
	/* Not even an exit would release them. */
	if (has_session_locks)
		LockReleaseSession(DEFAULT_LOCKMETHOD);
	has_session_locks = false;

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

static List *
lock_with_children(List *locked, Oid relid)
{
	return list_concat(locked,
					   find_all_inheritors(relid, AccessShareLock, NULL));
}

/* Lock the target, and what a package is seen to read.  Returns their OIDs. */
List *
level_lock_relations(Runner *runner, int ordinal)
{
	const Run *run = runner->run;
	List *locked = NIL;
	PackageValues values;
	ListCell *lc;

	if (run_fills_target(run))
		locked = list_make1_oid(target_relation(run->target.table, false));
	if (run->plan.partitioning->ncuts > 0)
	{
		source_lock(run->plan.partitioning->source);
		locked = lappend_oid(locked, run->plan.partitioning->source);
	}
	package_values(run->plan.partitioning,
				   package_read(runner->reader, ordinal), &values);

	/* A statement after one that is no query may not be fit for analysis yet. */
	foreach(lc, runner->script->statements)
	{
		Statement *statement = lfirst(lc);
		List *queries =
			statement_rewrite(runner->script, statement, &values, false)
				.queries;
		ListCell *read;

		foreach(read, footprint_of((Node *) selectable_queries(queries))->reads)
			locked =
				lock_with_children(locked, ((Access *) lfirst(read))->relid);
		if (queries == NIL ||
			linitial_node(Query, queries)->commandType == CMD_UTILITY)
			break;
	}
	return locked;
}

/*
 * DDL that waits for the leader's locks would make each package queue behind it.
 * So a worker holds the same until it leaves the level, or a failure releases them.
 */
void
level_keep_locks(Runner *runner)
{
	ListCell *lc;

	if (runner->keeps_locks || runner->host != HOST_WORKER ||
		runner->level->holder == NULL)
		return;

	has_session_locks = true;
	foreach(lc, level_lock_relations(runner, runner->level->first))
	{
		LockRelId id = {lfirst_oid(lc), IsSharedRelation(lfirst_oid(lc))
											? InvalidOid
											: MyDatabaseId};

		LockRelationIdForSession(&id, AccessShareLock);
	}
	runner->keeps_locks = true;
}
