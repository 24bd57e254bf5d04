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

/* NULL if the pool is full.  The last slots are for runs with a leader. */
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
		slot = &pool_slots[pool->slots_used++];

	*slot = (RunSlot){.run_id = run_id,
					  .database = MyDatabaseId,
					  .login_role = login_role,
					  .worker_limit = worker_limit,
					  .arrival = pool->arrivals++};
	return slot;
}

/* Put a run in line for a worker that will lead it.  False if none will. */
bool
pool_enqueue(int64 run_id, Oid login_role, int worker_limit)
{
	RunSlot *slot;

	/* It would stay in line for ever, also if it is cancelled or dropped. */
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
	my_member->slot_number = (int) (slot - pool_slots);
	my_member->works = !leads;
	slot->workers += my_member->works;
	pool->background_workers += my_member->is_background;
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

int
pool_workers_missing(RunSlot *slot)
{
	int missing;

	lock_pool(LW_SHARED);
	missing = workers_missing(slot);
	unlock_pool();
	return Max(missing, 0);
}

static int
runs_in_line(int *within_limit)
{
	int count = 0;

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

/* How many workers to launch for the line.  From now on they are coming. */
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

/* They have come, or cannot.  One that is restarted is taken off twice. */
void
pool_expect_fewer(int count)
{
	lock_pool(LW_EXCLUSIVE);
	pool->leaders_coming = Max(pool->leaders_coming - count, 0);
	unlock_pool();
}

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

/* Has one left so lately that its slot of the server may not be free yet? */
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

/* A negative value changes nothing.  Returns how many more workers can join. */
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
