/*
 * segment.c
 *	  Shared memory that lasts as long as the server, without preloading.
 *
 * The segment is a dynamic one.  Its handle alone is small enough for the spare
 * room of the main segment.
 */
#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "support/segment.h"

/*
 * Map the segment of this name until the process exits.  The first process to
 * ask creates it, and has "initialize" called on its zeroed memory.
 */
dsm_segment *
map_named_segment(const char *name, Size size,
				  void (*initialize)(void *address))
{
	dsm_segment *segment;
	dsm_handle *handle;
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = ShmemInitStruct(name, sizeof(dsm_handle), &found);
	if (!found)
		*handle = DSM_HANDLE_INVALID;

	if (*handle != DSM_HANDLE_INVALID)
		segment = dsm_attach(*handle);
	else
	{
		segment = dsm_create(size, 0);
		memset(dsm_segment_address(segment), 0, size);
		initialize(dsm_segment_address(segment));
		dsm_pin_segment(segment);
		*handle = dsm_segment_handle(segment);
	}
	LWLockRelease(AddinShmemInitLock);

	dsm_pin_mapping(segment);
	return segment;
}
