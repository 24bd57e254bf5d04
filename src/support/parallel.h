/*
 * parallel.h
 *	  Setting up the server's parallel workers for a function of this library.
 */
#ifndef PARTEXEC_PARALLEL_H
#define PARTEXEC_PARALLEL_H

#include "access/parallel.h"
#include "nodes/pg_list.h"

extern List *parallel_offer(List *offers, uint64 key, const void *data,
							Size size);
extern List *parallel_offer_text(List *offers, uint64 key, const char *text);
extern ParallelContext *parallel_begin(const char *function, int workers,
									   List *offers);
extern void parallel_end(ParallelContext *context);

#endif
