/*
 * frozen.h
 *	  Writing rows into a new table, a page at a time.
 */
#ifndef PARTEXEC_FROZEN_H
#define PARTEXEC_FROZEN_H

#include "access/htup.h"
#include "storage/bufpage.h"
#include "utils/relcache.h"

typedef struct FrozenWriter
{
	Relation rel;
	MemoryContext context;
	Size reserve; /* to be left free in a page */
	Page page;
	int64 rows;
} FrozenWriter;

extern void frozen_begin(FrozenWriter *writer, Oid relid);
extern void frozen_add(FrozenWriter *writer, HeapTuple tuple);
extern void frozen_end(FrozenWriter *writer);

#endif
