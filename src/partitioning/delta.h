/*
 * delta.h
 *	  Deltas: the rows of a source that have been added since a position.
 */
#ifndef PARTEXEC_DELTA_H
#define PARTEXEC_DELTA_H

#include "partitioning/package.h"

typedef struct DeltaPosition
{
	char *next;		/* rows below it are loaded; NULL before any is */
	char *sequence; /* the last value that the column's sequence had given */
	char *coverage; /* a checksum of what lists and masks have selected */
} DeltaPosition;

extern List *delta_key(Oid source, const char *column);
extern Filter *delta_advance(Oid source, List *key, DeltaPosition *position);

#endif
