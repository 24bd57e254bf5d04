/*
 * overflow.h
 *	  The rows of groups that do not fit in memory.
 */
#ifndef PARTEXEC_OVERFLOW_H
#define PARTEXEC_OVERFLOW_H

#include "local/executor/rows.h"
#include "local/executor/spec.h"

typedef struct Overflow Overflow;

extern Overflow *overflow_begin(const RowLayout *layout,
								const ExchangeSpec *spec);
extern void overflow_put(Overflow *overflow, const Row *row);

/*
 * Once all are put: the rows, group by group and in order, each valid until the
 * next call; NULL at the end.
 */
extern const Row *overflow_next(Overflow *overflow);
extern void overflow_end(Overflow *overflow);

#endif
