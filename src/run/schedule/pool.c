/*
 * pool.c
 *	  What is alive: runs, and the processes that work on them.
 *
 * The pool is a dynamic segment that the first user creates, so nothing needs
 * preloading.  A process that exits takes itself out, and a crash takes the
 * whole pool with it.  So what the pool says is running is running.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "run/schedule/pool_internal.h"
#include "support/segment.h"

int max_workers_setting;

Pool *pool = NULL;
RunSlot *pool_slots;
Member *my_member;

/* Define the setting that limits the pool's background workers. */
void
pool_init(void)
{
	DefineCustomIntVariable(
		"partexec.max_workers",
		"Sets the most background workers that all runs together may use.",
		NULL, &max_workers_setting, max_worker_processes / 2, 0, MAX_BACKENDS,
		PGC_SUSET, 0, NULL, NULL, NULL);
}

/*
 * Signal the other processes of a run.  A user's connection only ever gets
 * SIGINT, so that it survives.
 */
static void
signal_members(const RunSlot *slot, int signal)
{
	Assert(LWLockHeldByMe(&pool->lock));

	for (int i = 0; i < MaxBackends; i++)
	{
		Member *member = &pool->members[i];

		if (member->pid != 0 && member != my_member &&
			member->slot_number == slot - pool_slots)
			kill(member->pid, member->is_background ? signal : SIGINT);
	}
}

/* Set the latches of the processes that wait for some run to end. */
static void
wake_waiters(void)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		if (pool->members[i].pid != 0 && pool->members[i].waits)
			SetLatch(&pool->members[i].proc->procLatch);
	}
}

/*
 * Take this process out of its run.  If it is the leader, the run is abandoned;
 * if it is the last member, the slot is freed, unless the run is in line again.
 * "died" means that the process is exiting without having left.
 */
static void
leave_slot(bool died)
{
	RunSlot *slot = &pool_slots[my_member->slot_number];

	Assert(LWLockHeldByMeInMode(&pool->lock, LW_EXCLUSIVE));
	Assert(my_member->slot_number >= 0);

	slot->workers -= my_member->works;
	slot->worker_died |= died;
	if (died && my_member->activity.partition_id != 0 &&
		slot->nlost < MAX_LOST_PACKAGES)
		slot->lost[slot->nlost++] = my_member->activity.partition_id;
	pool->background_workers -= my_member->is_background;
	if (my_member->is_background)
		pool->last_departure = GetCurrentTimestamp();
	my_member->slot_number = -1;
	my_member->works = false;
	my_member->activity.partition_id = 0;

	if (slot->leader == MyProc)
	{
		slot->leader = NULL;
		slot->stop = Max(slot->stop, STOP_ABANDONED);
		signal_members(slot, SIGINT);
	}
	else if (slot->leader != NULL)
		SetLatch(&slot->leader->procLatch);

	if (--slot->members > 0)
		return;
	if (!slot->in_line)
		slot->run_id = 0;
	while (pool->slots_used > 0 && pool_slots[pool->slots_used - 1].run_id == 0)
		pool->slots_used--;
	wake_waiters();
}

/* Take an exiting process out of the pool.  By now, it has rolled back. */
static void
leave_at_exit(dsm_segment *segment, Datum arg)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	if (my_member->slot_number >= 0)
		leave_slot(true);
	my_member->pid = 0;
	my_member->waits = false;
	LWLockRelease(&pool->lock);
}

/* Initialize the pool's segment, which is zeroed, for its first user. */
static void
initialize_pool(void *address)
{
	LWLockInitialize(&((Pool *) address)->lock, LWLockNewTrancheId());
}

/*
 * Acquire the pool's lock.  The first call in a process maps the pool, and
 * registers the process as a member without a run.
 */
void
lock_pool(LWLockMode mode)
{
	if (pool == NULL)
	{
		Size members =
			MAXALIGN(offsetof(Pool, members) + MaxBackends * sizeof(Member));
		dsm_segment *segment = map_named_segment(
			"partexec " PARTEXEC_VERSION,
			members + SLOT_COUNT * sizeof(RunSlot), initialize_pool);

		pool = dsm_segment_address(segment);
		pool_slots = (RunSlot *) ((char *) pool + members);
		LWLockRegisterTranche(pool->lock.tranche, "partexec");

		my_member = &pool->members[MyProc - ProcGlobal->allProcs];
		LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
		*my_member =
			(Member){.pid = MyProcPid, .proc = MyProc, .slot_number = -1};
		SpinLockInit(&my_member->mutex);
		LWLockRelease(&pool->lock);
		on_dsm_detach(segment, leave_at_exit, (Datum) 0);
	}
	LWLockAcquire(&pool->lock, mode);
}

void
unlock_pool(void)
{
	LWLockRelease(&pool->lock);
}

/*
 * The slot of a run of this database, or NULL.  With a run_id of zero, find a
 * free slot among those that have been in use.
 */
RunSlot *
find_slot(int64 run_id)
{
	Assert(LWLockHeldByMe(&pool->lock));

	for (int i = 0; i < pool->slots_used; i++)
	{
		if (pool_slots[i].run_id == run_id &&
			(run_id == 0 || pool_slots[i].database == MyDatabaseId))
			return &pool_slots[i];
	}
	return NULL;
}

/* Take this process out of the run that it leads or works for. */
void
pool_leave(void)
{
	lock_pool(LW_EXCLUSIVE);
	leave_slot(false);
	unlock_pool();
}

/*
 * Say whether this process waits for a run.  While it does, its latch is set
 * whenever any run ends.
 */
void
pool_set_waiting(bool waits)
{
	lock_pool(LW_EXCLUSIVE);
	my_member->waits = waits;
	unlock_pool();
}

/* A copy of a process's entry, or an entry without a run if it has none. */
static Member
member_with_pid(int pid)
{
	Member found = {.slot_number = -1};

	lock_pool(LW_SHARED);
	for (int i = 0; i < MaxBackends; i++)
	{
		if (pool->members[i].pid == pid)
			found = pool->members[i];
	}
	unlock_pool();
	return found;
}

/* Is this process waiting for a run to end? */
bool
pool_is_waiting(int pid)
{
	return member_with_pid(pid).waits;
}

/* Does this process lead a run, or work for one? */
bool
pool_has_member(int pid)
{
	return member_with_pid(pid).slot_number >= 0;
}

/* Copy a process's entry, with a consistent view of its activity. */
static Member *
copy_member(Member *member)
{
	Member *copy = palloc(sizeof(Member));

	SpinLockAcquire(&member->mutex);
	*copy = *member;
	SpinLockRelease(&member->mutex);
	return copy;
}

/* Copies of the background workers of all runs. */
List *
pool_background_members(void)
{
	List *members = NIL;

	lock_pool(LW_SHARED);
	for (int i = 0; i < MaxBackends; i++)
	{
		Member *member = &pool->members[i];

		if (member->pid != 0 && member->is_background &&
			member->slot_number >= 0)
			members = lappend(members, copy_member(member));
	}
	unlock_pool();
	return members;
}

/*
 * Copy what the pool knows of a run, and return a registered snapshot that
 * agrees with the copy.
 *
 * A run has members before it commits that it has begun, and until it has
 * committed its end.  So the snapshot is taken under the pool's lock.
 */
Snapshot
pool_observe(int64 run_id, Liveness *liveness)
{
	RunSlot *slot;
	Snapshot snapshot;

	*liveness = (Liveness){0};
	lock_pool(LW_SHARED);
	slot = find_slot(run_id);
	liveness->led = slot != NULL && slot->members > 0 && slot->has_begun;
	if (liveness->led)
	{
		SpinLockAcquire(&slot->mutex);
		liveness->progress = slot->progress;
		SpinLockRelease(&slot->mutex);
		liveness->workers_wanted = slot->workers_wanted;
	}

	for (int i = 0; slot != NULL && i < MaxBackends; i++)
	{
		Member *member = &pool->members[i];

		if (member->pid != 0 && member->slot_number == slot - pool_slots)
			liveness->members = lappend(liveness->members, copy_member(member));
	}
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	unlock_pool();
	return snapshot;
}

/*
 * Tell a run to stop, and send its other processes a signal unless that is
 * zero.  Returns whether there are any.
 */
bool
pool_stop_run(int64 run_id, Stop stop, int signal)
{
	RunSlot *slot;
	bool others;

	lock_pool(LW_EXCLUSIVE);
	slot = find_slot(run_id);
	others =
		slot != NULL &&
		slot->members > (my_member->slot_number == slot - pool_slots ? 1 : 0);
	if (slot != NULL && slot->members > 0 && slot->stop < STOP_CANCELLED)
		slot->stop = stop;
	if (others && slot->leader != MyProc)
		slot->stopped_from_outside = true;
	if (others && signal != 0)
		signal_members(slot, signal);
	unlock_pool();
	return others;
}
