/*
 * segment.h
 *	  Shared memory that lasts as long as the server, without preloading.
 */
#ifndef PARTEXEC_SEGMENT_H
#define PARTEXEC_SEGMENT_H

#include "storage/dsm.h"

extern dsm_segment *map_named_segment(const char *name, Size size,
									  void (*initialize)(void *address));

#endif
