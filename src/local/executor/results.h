/*
 * results.h
 *	  The operator's results for some consecutive rows of a group.
 *
 * A result buffer is filled a column at a time, and then a slot is pointed at
 * each of its rows in turn, which leaves almost nothing to do for a single row.
 */
#ifndef PARTEXEC_LOCAL_RESULTS_H
#define PARTEXEC_LOCAL_RESULTS_H

#include "local/executor/keys.h"

#define RESULT_BUFFER_ROWS 64

typedef struct ResultBuffer
{
	Datum *values; /* row after row */
	bool *nulls;
	int width;
	uint32 start; /* the positions in the group that it covers */
	uint32 end;
} ResultBuffer;

/* Set a column of the rows at some positions in the group. */
static inline void
result_buffer_fill(const ResultBuffer *buffer, int column, uint32 from,
				   uint32 to, Datum value, bool isnull)
{
	Size width = buffer->width;
	Size index = (from - buffer->start) * width + column;
	Datum *values = buffer->values;
	bool *nulls = buffer->nulls;

	Assert(column >= 0 && column < buffer->width);
	Assert(from >= buffer->start && to <= buffer->end);

	for (; from < to; from++, index += width)
	{
		values[index] = value;
		nulls[index] = isnull;
	}
}

#endif
