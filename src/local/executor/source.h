/*
 * source.h
 *	  Reading the exchange's input, a vector of rows at a time.
 */
#ifndef PARTEXEC_SOURCE_H
#define PARTEXEC_SOURCE_H

#include "nodes/execnodes.h"

#include "local/executor/rows.h"

typedef struct Source Source;

extern Source *source_create(PlanState *input);

/*
 * Fill one vector for each column, and return the number of rows: 0 at the end,
 * after which the input must be rescanned first.  The values stay valid until
 * the next call, provided that "memory" is not reset.
 */
extern int source_read(Source *source, Vector *vectors, MemoryContext memory);

#endif
