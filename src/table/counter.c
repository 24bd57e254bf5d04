/*
 * counter.c
 *	  Upper bounds on the rows of partitions, shared by all connections.
 *
 * A bound is what a partition was once measured to have, plus every row that
 * has been added since, committed or not.  Deletes and rollbacks only make it
 * looser, so nothing here is transactional.  It is a cache: a counter that is
 * evicted, or lost in a restart, is measured again.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/spin.h"

#include "support/segment.h"
#include "table/counter.h"

#define SETS 4096
#define WAYS 4

typedef struct Slot
{
	CounterKey key;
	bool measured;
	uint64 generation; /* tells this use of the slot from all others */
	int64 added;
	int64 base; /* the bound, less "added" */
} Slot;

typedef struct CounterSet
{
	slock_t mutex;
	uint64 generations;
	Slot slots[WAYS];
} CounterSet;

static CounterSet *sets = NULL;

static void
initialize_sets(void *address)
{
	for (int i = 0; i < SETS; i++)
		SpinLockInit(&((CounterSet *) address)[i].mutex);
}

void
counter_open(Counter *counter, Oid trigger, Oid file)
{
	if (sets == NULL)
		sets = dsm_segment_address(map_named_segment("partexec row counters",
													 SETS * sizeof(CounterSet),
													 initialize_sets));
	counter->key = (CounterKey){MyDatabaseId, trigger, file};
	counter->set =
		&sets[hash_bytes((unsigned char *) &counter->key, sizeof(CounterKey)) %
			  SETS];
}

/*
 * Lock the counter's set and return its slot, evicting the oldest if need be.
 */
static inline Slot *
acquire(const Counter *counter)
{
	CounterSet *set = counter->set;
	Slot *slot;

	SpinLockAcquire(&set->mutex);
	for (slot = set->slots; slot < set->slots + WAYS; slot++)
	{
		if (memcmp(&slot->key, &counter->key, sizeof(CounterKey)) == 0)
			return slot;
	}
	slot = &set->slots[set->generations % WAYS];
	*slot = (Slot){.key = counter->key, .generation = ++set->generations};
	return slot;
}

/* Note rows that are in the heap already, and return the new bound. */
int64
counter_add(const Counter *counter, int rows)
{
	Slot *slot = acquire(counter);
	int64 bound;

	slot->added += rows;
	bound = slot->measured ? slot->base + slot->added : BOUND_UNKNOWN;
	SpinLockRelease(&counter->set->mutex);
	return bound;
}

void
counter_forget(const Counter *counter)
{
	acquire(counter)->measured = false;
	SpinLockRelease(&counter->set->mutex);
}

CounterMark
counter_mark(const Counter *counter)
{
	Slot *slot = acquire(counter);
	CounterMark mark = {slot->generation, slot->added};

	SpinLockRelease(&counter->set->mutex);
	return mark;
}

/* "bound" covers at least the rows that were in the heap at the mark. */
void
counter_correct(const Counter *counter, CounterMark mark, int64 bound)
{
	Slot *slot = acquire(counter);
	int64 base = bound - mark.added;

	if (slot->generation == mark.generation &&
		(!slot->measured || base < slot->base))
	{
		slot->base = base;
		slot->measured = true;
	}
	SpinLockRelease(&counter->set->mutex);
}
