/*
 * pool.c
 *	  What is alive: runs, the processes that work on them, and the line of runs
 *	  that wait for a worker.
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
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "run/pool.h"

#define MAX_RUNS_IN_LINE 4096

typedef struct Pool
{
	LWLock lock;
	int background_workers;
	uint64 arrivals;
	int slots_used; /* none after these is in use */
	Member
		members[FLEXIBLE_ARRAY_MEMBER]; /* one for each backend; slots follow */
} Pool;

int max_workers_setting;

static Pool *pool = NULL;
static RunSlot *slots;
static Member *me;

#define SLOT_COUNT (MAX_RUNS_IN_LINE + MaxBackends)

void
pool_init(void)
{
	DefineCustomIntVariable(
		"partexec.max_workers",
		"Sets the most background workers that all runs together may use.",
		NULL, &max_workers_setting, max_worker_processes / 2, 0, MAX_BACKENDS,
		PGC_SUSET, 0, NULL, NULL, NULL);
}

static void
signal_members(const RunSlot *slot, int signal)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		Member *member = &pool->members[i];

		if (member->pid != 0 && member != me &&
			member->slot_number == slot - slots)
			kill(member->pid, member->is_background ? signal : SIGINT);
	}
}

static void
wake_waiters(void)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		if (pool->members[i].pid != 0 && pool->members[i].waits)
			SetLatch(&pool->members[i].proc->procLatch);
	}
}

/* The caller holds the lock. */
static void
leave_slot(bool died)
{
	RunSlot *slot = &slots[me->slot_number];

	slot->workers -= me->works;
	slot->worker_died |= died;
	if (died && me->activity.partition_id != 0 &&
		slot->nlost < MAX_LOST_PACKAGES)
		slot->lost[slot->nlost++] = me->activity.partition_id;
	pool->background_workers -= me->is_background;
	me->slot_number = -1;
	me->works = false;
	me->activity.partition_id = 0;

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
	while (pool->slots_used > 0 && slots[pool->slots_used - 1].run_id == 0)
		pool->slots_used--;
	wake_waiters();
}

/* By now, the exiting process has rolled back. */
static void
leave_at_exit(dsm_segment *segment, Datum arg)
{
	LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
	if (me->slot_number >= 0)
		leave_slot(true);
	me->pid = 0;
	me->waits = false;
	LWLockRelease(&pool->lock);
}

/* The handle alone is small enough for the main segment's spare room. */
static dsm_segment *
map_pool(Size size)
{
	dsm_segment *segment;
	dsm_handle *handle;
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = ShmemInitStruct("partexec", sizeof(dsm_handle), &found);
	if (!found)
		*handle = DSM_HANDLE_INVALID;

	if (*handle != DSM_HANDLE_INVALID)
		segment = dsm_attach(*handle);
	else
	{
		segment = dsm_create(size, 0);
		memset(dsm_segment_address(segment), 0, size);
		LWLockInitialize(&((Pool *) dsm_segment_address(segment))->lock,
						 LWLockNewTrancheId());
		dsm_pin_segment(segment);
		*handle = dsm_segment_handle(segment);
	}
	LWLockRelease(AddinShmemInitLock);
	return segment;
}

static void
lock_pool(LWLockMode mode)
{
	if (pool == NULL)
	{
		Size members =
			MAXALIGN(offsetof(Pool, members) + MaxBackends * sizeof(Member));
		dsm_segment *segment = map_pool(members + SLOT_COUNT * sizeof(RunSlot));

		dsm_pin_mapping(segment);
		pool = dsm_segment_address(segment);
		slots = (RunSlot *) ((char *) pool + members);
		LWLockRegisterTranche(pool->lock.tranche, "partexec");

		me = &pool->members[MyProc - ProcGlobal->allProcs];
		LWLockAcquire(&pool->lock, LW_EXCLUSIVE);
		*me = (Member){.pid = MyProcPid, .proc = MyProc, .slot_number = -1};
		SpinLockInit(&me->mutex);
		LWLockRelease(&pool->lock);
		on_dsm_detach(segment, leave_at_exit, (Datum) 0);
	}
	LWLockAcquire(&pool->lock, mode);
}

static void
unlock_pool(void)
{
	LWLockRelease(&pool->lock);
}

static RunSlot *
find_slot(int64 run_id)
{
	for (int i = 0; i < pool->slots_used; i++)
	{
		if (slots[i].run_id == run_id &&
			(run_id == 0 || slots[i].database == MyDatabaseId))
			return &slots[i];
	}
	return NULL;
}

/* NULL if the pool is full; the last slots are kept for runs that have a
 * leader. */
static RunSlot *
find_or_add_slot(int64 run_id, Oid login_role, int worker_limit, int capacity)
{
	RunSlot *slot = find_slot(run_id);

	if (slot != NULL)
		return slot;
	slot = find_slot(0);
	if (slot == NULL && pool->slots_used >= capacity)
		return NULL;
	if (slot == NULL)
		slot = &slots[pool->slots_used++];

	*slot = (RunSlot){.run_id = run_id,
					  .database = MyDatabaseId,
					  .login_role = login_role,
					  .worker_limit = worker_limit,
					  .arrival = pool->arrivals++};
	return slot;
}

/* Put a run in line for a worker that will lead it. */
bool
pool_enqueue(int64 run_id, Oid login_role, int worker_limit)
{
	RunSlot *slot;

	lock_pool(LW_EXCLUSIVE);
	slot = find_or_add_slot(run_id, login_role, worker_limit, MAX_RUNS_IN_LINE);
	if (slot != NULL)
	{
		slot->in_line = true;
		slot->login_role = login_role;
		slot->worker_limit = worker_limit;
	}
	unlock_pool();
	return slot != NULL;
}

static void
join_slot(RunSlot *slot, bool leads)
{
	if (leads)
	{
		*slot = (RunSlot){.run_id = slot->run_id,
						  .database = slot->database,
						  .login_role = slot->login_role,
						  .worker_limit = slot->worker_limit,
						  .arrival = slot->arrival,
						  .leader = MyProc};
		SpinLockInit(&slot->mutex);
		pg_atomic_init_u32(&slot->next_ordinal, 0);
	}
	slot->members++;
	me->slot_number = (int) (slot - slots);
	me->works = !leads;
	slot->workers += me->works;
	pool->background_workers += me->is_background;
}

/* Lead a run in this connection.  NULL if another process has it. */
RunSlot *
pool_lead(int64 run_id, Oid login_role, int worker_limit)
{
	RunSlot *slot;

	lock_pool(LW_EXCLUSIVE);
	slot = find_or_add_slot(run_id, login_role, worker_limit, SLOT_COUNT);
	if (slot != NULL && slot->members == 0)
	{
		slot->login_role = login_role;
		slot->worker_limit = worker_limit;
		join_slot(slot, true);
	}
	else
		slot = NULL;
	unlock_pool();
	return slot;
}

int
slot_unclaimed(RunSlot *slot)
{
	uint32 next = pg_atomic_read_u32(&slot->next_ordinal);

	return slot->stop == STOP_NONE && next < slot->level_end
			   ? (int) (slot->level_end - next)
			   : 0;
}

static int
workers_missing(RunSlot *slot)
{
	if (slot->leader == NULL || slot->worker_died ||
		slot->level == DSM_HANDLE_INVALID)
		return 0;
	return Min(Min(slot->workers_wanted - slot->workers, slot_unclaimed(slot)),
			   slot->worker_limit - pool->background_workers);
}

static bool
needs_leader(const RunSlot *slot)
{
	return slot->run_id != 0 && slot->in_line && slot->members == 0;
}

/* Runs that have no worker come first, then those in line, then all others. */
static int
urgency(RunSlot *slot)
{
	if (needs_leader(slot))
		return pool->background_workers < slot->worker_limit ? 2 : 0;
	if (slot->run_id == 0 || workers_missing(slot) <= 0)
		return 0;
	return slot->workers == 0 ? 3 : 1;
}

/* For a new background worker: the run to lead or to work for, or NULL. */
RunSlot *
pool_take_job(bool *leads)
{
	RunSlot *best = NULL;

	lock_pool(LW_EXCLUSIVE);
	for (RunSlot *slot = slots; slot < slots + pool->slots_used; slot++)
	{
		if (urgency(slot) > (best ? urgency(best) : 0) ||
			(best != NULL && urgency(slot) == urgency(best) &&
			 slot->arrival < best->arrival))
			best = slot;
	}
	if (best != NULL)
	{
		*leads = needs_leader(best);
		me->is_background = true;
		join_slot(best, *leads);
	}
	unlock_pool();
	return best;
}

void
pool_leave(void)
{
	lock_pool(LW_EXCLUSIVE);
	leave_slot(false);
	unlock_pool();
}

int
pool_workers_missing(RunSlot *slot)
{
	int missing;

	lock_pool(LW_SHARED);
	missing = workers_missing(slot);
	unlock_pool();
	return Max(missing, 0);
}

/* How many runs in line could have a worker now.  "*waiting" counts them all.
 */
int
pool_leaders_missing(int *waiting)
{
	int missing = 0;

	*waiting = 0;
	lock_pool(LW_SHARED);
	for (RunSlot *slot = slots; slot < slots + pool->slots_used; slot++)
	{
		*waiting += needs_leader(slot);
		missing += needs_leader(slot) &&
				   pool->background_workers + missing < slot->worker_limit;
	}
	unlock_pool();
	return missing;
}

bool
pool_has_room(void)
{
	int waiting;

	(void) pool_leaders_missing(&waiting);
	return waiting < MAX_RUNS_IN_LINE;
}

/* A waiting process has its latch set when any run ends. */
void
pool_set_waiting(bool waits)
{
	lock_pool(LW_EXCLUSIVE);
	me->waits = waits;
	unlock_pool();
}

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

bool
pool_is_waiting(int pid)
{
	return member_with_pid(pid).waits;
}

bool
pool_has_member(int pid)
{
	return member_with_pid(pid).slot_number >= 0;
}

/*
 * Returns a registered snapshot that agrees with the copy: a run has members
 * before it commits that it has begun, and until it has committed its end.
 */
Snapshot
pool_observe(int64 run_id, Liveness *liveness)
{
	RunSlot *slot;
	Snapshot snapshot;

	*liveness = (Liveness){0};
	lock_pool(LW_SHARED);
	slot = find_slot(run_id);
	liveness->led = slot != NULL && slot->members > 0;
	if (liveness->led)
	{
		SpinLockAcquire(&slot->mutex);
		liveness->progress = slot->progress;
		SpinLockRelease(&slot->mutex);
		liveness->workers_wanted = slot->workers_wanted;
	}

	for (int i = 0; liveness->led && i < MaxBackends; i++)
	{
		Member *member = &pool->members[i];

		if (member->pid == 0 || member->slot_number != slot - slots)
			continue;
		liveness->members = lappend(liveness->members, palloc(sizeof(Member)));
		SpinLockAcquire(&member->mutex);
		*(Member *) llast(liveness->members) = *member;
		SpinLockRelease(&member->mutex);
	}
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	unlock_pool();
	return snapshot;
}

/* Tell the run's other processes to stop.  Returns whether there are any. */
bool
pool_stop_run(int64 run_id, Stop stop, int signal)
{
	RunSlot *slot;
	bool others;

	lock_pool(LW_EXCLUSIVE);
	slot = find_slot(run_id);
	others = slot != NULL &&
			 slot->members > (me->slot_number == slot - slots ? 1 : 0);
	if (slot != NULL && slot->members > 0 && slot->stop < STOP_CANCELLED)
		slot->stop = stop;
	if (others && me->slot_number != slot - slots)
		slot->stopped_from_outside = true;
	if (others && signal != 0)
		signal_members(slot, signal);
	unlock_pool();
	return others;
}

/* A negative value changes nothing.  Returns false if the run has no leader. */
bool
pool_alter_run(int64 run_id, int workers, int pause_ms)
{
	RunSlot *slot;
	bool led;

	lock_pool(LW_EXCLUSIVE);
	slot = find_slot(run_id);
	led = slot != NULL && slot->leader != NULL;
	if (led)
	{
		slot->workers_wanted = workers >= 0 ? workers : slot->workers_wanted;
		slot->pause_ms = pause_ms >= 0 ? pause_ms : slot->pause_ms;
		SetLatch(&slot->leader->procLatch);
	}
	unlock_pool();
	return led;
}

/* With no segment, the level is for the leader alone. */
void
slot_open_level(RunSlot *slot, dsm_handle level, int first, int end)
{
	lock_pool(LW_EXCLUSIVE);
	slot->level = level;
	slot->level_end = end;
	pg_atomic_write_u32(&slot->next_ordinal, first);
	unlock_pool();
}

/* No more workers join. */
void
slot_close_level(RunSlot *slot)
{
	lock_pool(LW_EXCLUSIVE);
	slot->level = DSM_HANDLE_INVALID;
	unlock_pool();
}

/* For the leader, to take packages itself. */
bool
slot_start_working(RunSlot *slot)
{
	lock_pool(LW_EXCLUSIVE);
	if (!me->works && slot->workers < slot->workers_wanted)
	{
		me->works = true;
		slot->workers++;
	}
	unlock_pool();
	return me->works;
}

static void
stop_working(RunSlot *slot, bool only_if_spare)
{
	lock_pool(LW_EXCLUSIVE);
	if (me->works && (!only_if_spare || slot->workers > slot->workers_wanted))
	{
		me->works = false;
		slot->workers--;
	}
	unlock_pool();
}

void
slot_stop_working(RunSlot *slot)
{
	stop_working(slot, false);
}

/* The ordinal of a package that is now this process's alone, or -1. */
int
slot_claim(RunSlot *slot)
{
	uint32 ordinal;

	if (slot->workers > slot->workers_wanted)
		stop_working(slot, true);
	if (!me->works || slot_unclaimed(slot) == 0)
		return -1;

	ordinal = pg_atomic_fetch_add_u32(&slot->next_ordinal, 1);
	return ordinal < slot->level_end ? (int) ordinal : -1;
}

/* For the leader: how many other processes the run has. */
int
slot_others(RunSlot *slot)
{
	int others;

	lock_pool(LW_SHARED);
	others = slot->members - 1;
	unlock_pool();
	return others;
}

void
slot_publish(const Activity *activity)
{
	SpinLockAcquire(&me->mutex);
	me->activity = *activity;
	SpinLockRelease(&me->mutex);
}

void
slot_count(RunSlot *slot, const Progress *change)
{
	SpinLockAcquire(&slot->mutex);
	slot->progress.succeeded += change->succeeded;
	slot->progress.failed += change->failed;
	slot->progress.rows += change->rows;
	slot->progress.weight_done += change->weight_done;
	slot->progress.weight_left += change->weight_left;
	slot->progress.began += change->began;
	SpinLockRelease(&slot->mutex);
}
