/*
 * pool_internal.h
 *	  The pool's shared memory, for pool.c, dispatch.c and slot.c alone.
 */
#ifndef PARTEXEC_POOL_INTERNAL_H
#define PARTEXEC_POOL_INTERNAL_H

#include "run/schedule/pool.h"
#include "storage/lwlock.h"

#define MAX_RUNS_IN_LINE 4096
#define SLOT_COUNT (MAX_RUNS_IN_LINE + MaxBackends)

/* There is a member for each backend, and the slots follow. */
typedef struct Pool
{
	LWLock lock;
	int background_workers;
	TimestampTz last_departure; /* of one of them */
	int leaders_coming;			/* launched for the line, and not up yet */
	uint64 arrivals;
	int slots_used; /* none after these is in use */
	Member members[FLEXIBLE_ARRAY_MEMBER];
} Pool;

/* Set by the first lock_pool(). */
extern Pool *pool;
extern RunSlot *pool_slots;
extern Member *my_member;

extern void lock_pool(LWLockMode mode);
extern void unlock_pool(void);
extern RunSlot *find_slot(int64 run_id);

#endif
