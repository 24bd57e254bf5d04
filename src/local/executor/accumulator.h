/*
 * accumulator.h
 *	  An aggregate over the leading rows of a group, for windows and groupings.
 */
#ifndef PARTEXEC_ACCUMULATOR_H
#define PARTEXEC_ACCUMULATOR_H

#include "local/executor/results.h"
#include "local/executor/transition.h"

typedef struct Accumulator Accumulator;

extern Accumulator *accumulator_create(const Evaluator *evaluator,
									   const AggregateCall *call);

/*
 * The aggregate of the entries up to "end", valid until the next call.  "start"
 * is 0 for new entries, and otherwise the last call's "end".
 */
extern Datum accumulate(Accumulator *accumulator, const RowEntry *entries,
						uint32 start, uint32 end, bool *isnull);

/*
 * Return the last result in a form that lasts until its result buffer has been
 * read.  If that takes a copy, it is made in "memory".
 */
extern Datum accumulator_keep(Accumulator *accumulator, Datum result,
							  MemoryContext memory);

#endif
