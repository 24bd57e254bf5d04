/*
 * locks.c
 *	  Taking strong locks without holding up others, and without deadlocks.
 *
 * A waiting lock request blocks all who come after it.  So a request stays in
 * the queue only for a moment, far less than deadlock_timeout, and then lets go
 * of the whole set.  A command that cannot let go, as it has begun its work,
 * gives way: table_work() undoes it and starts over.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/value.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "internals/compat.h"
#include "support/sql.h"
#include "table/managed.h"

#define QUEUE_MS 200
#define POLL_MS 10

typedef struct Request
{
	List *relids; /* the parent first */
	LOCKMODE mode;
	long wait_ms;
} Request;

static void
rest(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static void
queue_briefly(void *arg)
{
	Request *request = arg;
	TimestampTz start = GetCurrentTimestamp();
	long allowed = Min(request->wait_ms, DeadlockTimeout / 2);
	int nestlevel = NewGUCNestLevel();
	ListCell *lc;

	foreach(lc, request->relids)
	{
		long spent =
			TimestampDifferenceMilliseconds(start, GetCurrentTimestamp());

		setting_push("lock_timeout", psprintf("%ld", Max(allowed - spent, 1)));
		LockRelationOid(lfirst_oid(lc), request->mode);
	}
	settings_pop(nestlevel);
}

/* Take all of the locks or none, after a short wait in the queue. */
static bool
lock_soon(List *relids, LOCKMODE mode, long wait_ms)
{
	Request request = {relids, mode, wait_ms};
	ErrorData *error = try_in_subtransaction(queue_briefly, &request);

	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
		error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
		ReThrowError(error);
	return error == NULL;
}

pg_noreturn static void
not_available(const Managed *table)
{
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("could not obtain lock on table \"%s\"",
				   get_rel_name(table->relid)),
			errdetail("Other transactions have kept it in use."));
}

pg_noreturn static void
give_way(Managed *table)
{
	table->gave_way = true;
	not_available(table);
}

/*
 * Wait for VACUUM and DDL.  This request blocks no reader or writer, and may
 * last long enough to make autovacuum yield.
 */
void
lock_reserve(List *relids)
{
	ListCell *lc;

	foreach(lc, relids)
		LockRelationOid(lfirst_oid(lc), ShareUpdateExclusiveLock);
}

/* Shut out writers, and perhaps readers.  lock_timeout limits all tries. */
void
lock_out(Managed *table, List *relids, bool also_readers)
{
	TimestampTz start = GetCurrentTimestamp();

	while (!lock_soon(
		relids, also_readers ? AccessExclusiveLock : ExclusiveLock, QUEUE_MS))
	{
		if (LockTimeout > 0 && TimestampDifferenceExceeds(
								   start, GetCurrentTimestamp(), LockTimeout))
			not_available(table);
		if (table->locked)
			give_way(table);
		rest(QUEUE_MS);
	}
	table->locked |= also_readers;
}

/* The other transactions that hold locks on the relations. */
static List *
lock_holders(List *relids, bool *some_wait)
{
	List *holders = NIL;
	ListCell *lc;

	*some_wait = false;
	foreach(lc, query_texts(psprintf(
					"SELECT CASE WHEN bool_and(granted) THEN virtualtransaction"
					" ELSE '' END FROM pg_locks"
					" WHERE pid IS DISTINCT FROM pg_backend_pid()"
					" GROUP BY virtualtransaction HAVING bool_or(granted"
					" AND database = '%u' AND relation = ANY (%s))",
					MyDatabaseId, oids_sql(relids))))
	{
		*some_wait |= *(char *) lfirst(lc) == '\0';
		holders = lappend(holders, makeString(lfirst(lc)));
	}
	return holders;
}

/*
 * Shut out readers too, now that writers wait.
 *
 * A reader that goes on to write would deadlock with a waiting request.  So the
 * request is made when there is no reader, or if readers come and go without a
 * pause and none of them is waiting.
 */
void
lock_upgrade(Managed *table, List *relids, long patience_ms)
{
	TimestampTz start = GetCurrentTimestamp();
	List *earlier = NIL;

	for (;;)
	{
		bool some_wait;
		List *holders = lock_holders(relids, &some_wait);
		bool replaced =
			earlier != NIL && list_intersection(earlier, holders) == NIL;

		if (some_wait)
			give_way(table);
		if ((holders == NIL || replaced) &&
			lock_soon(relids, AccessExclusiveLock,
					  holders == NIL ? 1 : QUEUE_MS))
			break;
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(),
									   (int) patience_ms))
			give_way(table);
		if (earlier == NIL || replaced)
			earlier = holders;
		rest(POLL_MS);
	}
	table->locked = true;
}
