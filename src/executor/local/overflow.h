/*
 * overflow.h
 *	  The rows of groups that do not fit in memory.
 */
#ifndef PARTEXEC_OVERFLOW_H
#define PARTEXEC_OVERFLOW_H

#include "executor/tuptable.h"

#include "executor/local/spec.h"

typedef struct Overflow Overflow;

extern Overflow *overflow_begin(TupleDesc descriptor, const ExchangeSpec *spec);
extern void overflow_put(Overflow *overflow, TupleTableSlot *slot);

/* Once all are put: the rows, group by group and in order; NULL at the end. */
extern TupleTableSlot *overflow_next(Overflow *overflow);
extern void overflow_end(Overflow *overflow);

#endif
