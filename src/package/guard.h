/*
 * guard.h
 *	  Keeping rows in their package.
 */
#ifndef PARTEXEC_GUARD_H
#define PARTEXEC_GUARD_H

#include "internals/compat.h"
#include "nodes/parsenodes.h"
#include "partitioning/definition.h"

typedef enum Guard
{
	GUARD_KEY,		   /* an updated row keeps to its package */
	GUARD_SLICE,	   /* a row for a target belongs to the package's slice */
	GUARD_MASKED_SLICE /* and meets the masks */
} Guard;

extern bool assigns_column(Query *query, AttrNumber attnum);
extern const char *assigned_key(Query *statement,
								const Partitioning *partitioning);
pg_noreturn extern void refuse_assigned_key(const char *key);
extern void guard_written_rows(Query *query, Guard guard, Expr *condition);
extern void guard_against_triggers(Query *query, Expr *predicate);

#endif
