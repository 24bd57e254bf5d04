/*
 * grid.h
 *	  The equal steps of by_range.
 */
#ifndef PARTEXEC_GRID_H
#define PARTEXEC_GRID_H

#include "datatype/timestamp.h"
#include "pgtime.h"

#include "internals/compat.h"
#include "partitioning/package.h"

typedef struct Grid Grid;

extern Grid *grid_create(const Cut *cut);
extern bool grid_includes(const Grid *grid, const NullableDatum *key);
extern Span *grid_span_of(const Grid *grid, const NullableDatum *key);
extern List *grid_spans(const Grid *grid);
extern TimestampTz start_of_day(pg_tz *zone, Timestamp midnight);
extern int cut_settings_push(const Cut *cut);

pg_noreturn extern void too_many_packages(const char *count);

#endif
