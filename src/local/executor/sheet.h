/*
 * sheet.h
 *	  The operator's results for some consecutive rows of a group.
 *
 * A sheet is filled a column at a time, and then a slot is pointed at each of
 * its rows in turn, which leaves almost nothing to do for a single row.
 */
#ifndef PARTEXEC_LOCAL_SHEET_H
#define PARTEXEC_LOCAL_SHEET_H

#include "local/executor/keys.h"

#define SHEET_ROWS 64

typedef struct Sheet
{
	Datum *values; /* row after row */
	bool *nulls;
	int width;
	uint32 start; /* the positions in the group that it covers */
	uint32 end;
} Sheet;

/* Set a column of the rows at some positions in the group. */
static inline void
sheet_fill(const Sheet *sheet, int column, uint32 from, uint32 to, Datum value,
		   bool isnull)
{
	Size width = sheet->width;
	Size index = (from - sheet->start) * width + column;
	Datum *values = sheet->values;
	bool *nulls = sheet->nulls;

	for (; from < to; from++, index += width)
	{
		values[index] = value;
		nulls[index] = isnull;
	}
}

#endif
