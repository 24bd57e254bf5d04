/*
 * slot.c
 *	  How the processes of one run share out its packages and count them.
 */
#include "postgres.h"

#include "run/schedule/pool_internal.h"

/* For the leader, before it commits that the run has left the queue. */
void
slot_begin(RunSlot *slot, int workers, int pause_ms)
{
	lock_pool(LW_EXCLUSIVE);
	slot->has_begun = true;
	slot->in_line = false;
	slot->workers_wanted = workers;
	slot->pause_ms = pause_ms;
	unlock_pool();
}

/* Keep the rest of the level for the leader, unless a worker has joined. */
bool
slot_close_level(RunSlot *slot)
{
	bool alone;

	lock_pool(LW_EXCLUSIVE);
	alone = slot->members == 1;
	if (alone)
		slot->level = DSM_HANDLE_INVALID;
	unlock_pool();
	return alone;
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

int
slot_unclaimed(RunSlot *slot)
{
	uint32 next = pg_atomic_read_u32(&slot->next_ordinal);

	return slot->stop == STOP_NONE && next < slot->level_end
			   ? (int) (slot->level_end - next)
			   : 0;
}

/* For the leader, to take packages itself. */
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
	if (!my_member->works || slot_unclaimed(slot) == 0)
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
	SpinLockAcquire(&my_member->mutex);
	my_member->activity = *activity;
	SpinLockRelease(&my_member->mutex);
}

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
