/*
 * dispatch.c
 *	  The line of runs that wait for a leader, and which job a worker gets.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "run/schedule/pool_internal.h"

/* How long a worker may take from leaving the pool to freeing its slot. */
#define DEPARTURE_MSECS 250

/*
 * Find a run's slot, or give it one.  Returns NULL if all of the first
 * "capacity" slots are taken; those after MAX_RUNS_IN_LINE are for runs with a
 * leader.
 */
static RunSlot *
find_or_add_slot(int64 run_id, Oid login_role, int worker_limit, int capacity)
{
	RunSlot *slot = find_slot(run_id);

	Assert(LWLockHeldByMeInMode(&pool->lock, LW_EXCLUSIVE));

	if (slot != NULL)
		return slot;
	slot = find_slot(0);
	if (slot == NULL && pool->slots_used >= capacity)
		return NULL;
	if (slot == NULL)
		slot = &pool_slots[pool->slots_used++];

	*slot = (RunSlot){.run_id = run_id,
					  .database = MyDatabaseId,
					  .login_role = login_role,
					  .worker_limit = worker_limit,
					  .arrival = pool->arrivals++};
	return slot;
}

/*
 * Put a run in line for a worker that will lead it.  Returns false if the line
 * is full, or if the run may have no workers.
 */
bool
pool_enqueue(int64 run_id, Oid login_role, int worker_limit)
{
	RunSlot *slot;

	/* The run would stay in line for ever, even if it is cancelled or dropped. */
	if (worker_limit == 0)
		return false;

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

/* Make this process a member of a run.  A leader starts the slot afresh. */
static void
join_slot(RunSlot *slot, bool leads)
{
	Assert(LWLockHeldByMeInMode(&pool->lock, LW_EXCLUSIVE));
	Assert(!leads || slot->members == 0);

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
	my_member->slot_number = (int) (slot - pool_slots);
	my_member->works = !leads;
	slot->workers += my_member->works;
	pool->background_workers += my_member->is_background;
}

/*
 * Make this connection a run's leader.  Returns NULL if another process has the
 * run.
 */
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

/* How many more workers a run could use now.  The result may be negative. */
static int
workers_missing(RunSlot *slot)
{
	Assert(LWLockHeldByMe(&pool->lock));

	if (slot->leader == NULL || slot->worker_died ||
		slot->level == DSM_HANDLE_INVALID)
		return 0;
	return Min(Min(slot->workers_wanted - slot->workers, slot_unclaimed(slot)),
			   slot->worker_limit - pool->background_workers);
}

/* Is a run in line, with no process left from an earlier attempt? */
static bool
needs_leader(const RunSlot *slot)
{
	return slot->run_id != 0 && slot->in_line && slot->members == 0;
}

/*
 * How badly a run needs a new worker, or zero if it can use none.  Runs with a
 * leader but no worker come first, then those in line, then all others.
 */
static int
urgency(RunSlot *slot)
{
	if (needs_leader(slot))
		return pool->background_workers < slot->worker_limit ? 2 : 0;
	if (slot->run_id == 0 || workers_missing(slot) <= 0)
		return 0;
	return slot->workers == 0 ? 3 : 1;
}

/*
 * Make a new background worker a member of the most urgent run, or of the
 * oldest among equals, and set *leads.  Returns NULL if no run needs it.
 */
RunSlot *
pool_take_job(bool *leads)
{
	RunSlot *best = NULL;

	lock_pool(LW_EXCLUSIVE);
	for (RunSlot *slot = pool_slots; slot < pool_slots + pool->slots_used;
		 slot++)
	{
		if (urgency(slot) > (best ? urgency(best) : 0) ||
			(best != NULL && urgency(slot) == urgency(best) &&
			 slot->arrival < best->arrival))
			best = slot;
	}
	if (best != NULL)
	{
		*leads = needs_leader(best);
		my_member->is_background = true;
		join_slot(best, *leads);
	}
	else
		pool->last_departure = GetCurrentTimestamp();
	unlock_pool();
	return best;
}

/* How many more workers a run could use now. */
int
pool_workers_missing(RunSlot *slot)
{
	int missing;

	lock_pool(LW_SHARED);
	missing = workers_missing(slot);
	unlock_pool();
	return Max(missing, 0);
}

/*
 * Count the runs that need a leader, and in *within_limit those of them whose
 * worker limit allows one now.
 */
static int
runs_in_line(int *within_limit)
{
	int count = 0;

	Assert(LWLockHeldByMe(&pool->lock));

	*within_limit = 0;
	for (RunSlot *slot = pool_slots; slot < pool_slots + pool->slots_used;
		 slot++)
	{
		count += needs_leader(slot);
		*within_limit +=
			needs_leader(slot) &&
			pool->background_workers + *within_limit < slot->worker_limit;
	}
	return count;
}

/*
 * Return how many workers to launch for the runs in line, and count on those
 * from now on.  *at_limit is set if some run must wait for its worker limit.
 */
int
pool_expect_leaders(bool *at_limit)
{
	int in_line;
	int within_limit;
	int missing;

	lock_pool(LW_EXCLUSIVE);
	in_line = runs_in_line(&within_limit);
	*at_limit = in_line > within_limit;
	missing = Max(within_limit - pool->leaders_coming, 0);
	pool->leaders_coming += missing;
	unlock_pool();
	return missing;
}

/*
 * Stop counting on workers that have started or have failed to start.  One that
 * the server restarts is taken off twice, so the count stops at zero.
 */
void
pool_expect_fewer(int count)
{
	lock_pool(LW_EXCLUSIVE);
	pool->leaders_coming = Max(pool->leaders_coming - count, 0);
	unlock_pool();
}

/* Is there room in the line for another run? */
bool
pool_has_room(void)
{
	int within_limit;
	bool has_room;

	lock_pool(LW_SHARED);
	has_room = runs_in_line(&within_limit) < MAX_RUNS_IN_LINE;
	unlock_pool();
	return has_room;
}

/*
 * Has a worker left the pool so lately that its background worker slot may not
 * be free yet?
 */
bool
pool_worker_is_exiting(void)
{
	TimestampTz departure;

	lock_pool(LW_SHARED);
	departure = pool->last_departure;
	unlock_pool();
	return !TimestampDifferenceExceeds(departure, GetCurrentTimestamp(),
									   DEPARTURE_MSECS);
}

/*
 * Change the number of workers and the pause of a run that has a leader; a
 * negative value changes nothing.  Returns how many more workers can join.
 */
int
pool_alter_run(int64 run_id, int workers, int pause_ms)
{
	RunSlot *slot;
	int missing = 0;

	lock_pool(LW_EXCLUSIVE);
	slot = find_slot(run_id);
	if (slot != NULL && slot->leader != NULL)
	{
		slot->workers_wanted = workers >= 0 ? workers : slot->workers_wanted;
		slot->pause_ms = pause_ms >= 0 ? pause_ms : slot->pause_ms;
		missing = Max(workers_missing(slot), 0);
		SetLatch(&slot->leader->procLatch);
	}
	unlock_pool();
	return missing;
}
