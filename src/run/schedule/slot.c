/*
 * slot.c
 *	  How the processes of one run share out its packages and count them.
 */
#include "postgres.h"

#include "run/schedule/pool_internal.h"

/*
 * Mark a run as begun.  Its leader calls this before it commits that the run
 * has left the queue.
 */
void
slot_begin(RunSlot *slot, int workers, int pause_ms)
{
	Assert(slot->leader == MyProc);

	lock_pool(LW_EXCLUSIVE);
	slot->has_begun = true;
	slot->in_line = false;
	slot->workers_wanted = workers;
	slot->pause_ms = pause_ms;
	unlock_pool();
}

/*
 * Keep the rest of the run's open level for the leader.  Returns false, and
 * changes nothing, if a worker has joined.
 */
bool
slot_close_level(RunSlot *slot)
{
	bool alone;

	Assert(slot->leader == MyProc);

	lock_pool(LW_EXCLUSIVE);
	alone = slot->members == 1;
	if (alone)
		slot->level = DSM_HANDLE_INVALID;
	unlock_pool();
	return alone;
}

/*
 * Offer the packages of one level of the partitioning, by their ordinals from
 * "first" up to "end".  Workers find the level's state in the given segment;
 * with none, the packages are for the leader alone.
 */
void
slot_open_level(RunSlot *slot, dsm_handle level, int first, int end)
{
	Assert(slot->leader == MyProc);

	lock_pool(LW_EXCLUSIVE);
	slot->level = level;
	slot->level_end = end;
	pg_atomic_write_u32(&slot->next_ordinal, first);
	unlock_pool();
}

/* How many packages of the open level are left; none if the run is stopped. */
int
slot_unclaimed(RunSlot *slot)
{
	uint32 next = pg_atomic_read_u32(&slot->next_ordinal);

	return slot->stop == STOP_NONE && next < slot->level_end
			   ? (int) (slot->level_end - next)
			   : 0;
}

/*
 * Let the leader take packages itself, unless the run has all the workers that
 * it wants.  Returns whether the leader now counts as one of them.
 */
bool
slot_start_working(RunSlot *slot)
{
	lock_pool(LW_EXCLUSIVE);
	if (!my_member->works && slot->workers < slot->workers_wanted)
	{
		my_member->works = true;
		slot->workers++;
	}
	unlock_pool();
	return my_member->works;
}

/*
 * Stop counting this process as one that takes packages.  With only_if_spare,
 * do so only if the run has more workers than it wants.
 */
static void
stop_working(RunSlot *slot, bool only_if_spare)
{
	lock_pool(LW_EXCLUSIVE);
	if (my_member->works &&
		(!only_if_spare || slot->workers > slot->workers_wanted))
	{
		my_member->works = false;
		slot->workers--;
	}
	unlock_pool();
}

/* Take no more packages in this process, which stays a member of the run. */
void
slot_stop_working(RunSlot *slot)
{
	stop_working(slot, false);
}

/*
 * Claim a package for this process alone, and return its ordinal.  Returns -1
 * if none is left, or if the run now wants fewer workers.
 */
int
slot_claim(RunSlot *slot)
{
	uint32 ordinal;

	if (slot->workers > slot->workers_wanted)
		stop_working(slot, true);
	if (!my_member->works || slot_unclaimed(slot) == 0)
		return -1;

	ordinal = pg_atomic_fetch_add_u32(&slot->next_ordinal, 1);
	return ordinal < slot->level_end ? (int) ordinal : -1;
}

/* How many processes a run has besides the calling one. */
int
slot_others(RunSlot *slot)
{
	int others;

	lock_pool(LW_SHARED);
	others = slot->members - 1;
	unlock_pool();
	return others;
}

/* Show other processes which package this one is working on. */
void
slot_publish(const Activity *activity)
{
	SpinLockAcquire(&my_member->mutex);
	my_member->activity = *activity;
	SpinLockRelease(&my_member->mutex);
}

/* Add a change to each field of a run's progress. */
void
slot_count(RunSlot *slot, const Progress *change)
{
	SpinLockAcquire(&slot->mutex);
	slot->progress.succeeded += change->succeeded;
	slot->progress.failed += change->failed;
	slot->progress.rows += change->rows;
	slot->progress.rows_deleted += change->rows_deleted;
	slot->progress.weight_done += change->weight_done;
	slot->progress.weight_left += change->weight_left;
	slot->progress.began += change->began;
	SpinLockRelease(&slot->mutex);
}
