/*
 * block.h
 *	  The operator's results for some consecutive rows of a group.
 *
 * A block is filled a column at a time, and then a slot is pointed at each of
 * its rows in turn, which leaves almost nothing to do for a single row.
 */
#ifndef PARTEXEC_LOCAL_BLOCK_H
#define PARTEXEC_LOCAL_BLOCK_H

#include "executor/local/keys.h"

#define BLOCK_ROWS 64

typedef struct Block
{
	Datum *values; /* row after row */
	bool *nulls;
	int width;
	uint32 start; /* the positions in the group that it covers */
	uint32 end;
} Block;

/* Set a column of the rows at some positions in the group. */
static inline void
block_fill(const Block *block, int column, uint32 from, uint32 to, Datum value,
		   bool isnull)
{
	Size width = block->width;
	Size index = (from - block->start) * width + column;
	Datum *values = block->values;
	bool *nulls = block->nulls;

	for (; from < to; from++, index += width)
	{
		values[index] = value;
		nulls[index] = isnull;
	}
}

#endif
