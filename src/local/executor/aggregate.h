/*
 * aggregate.h
 *	  Aggregates on a group that lies in memory.
 */
#ifndef PARTEXEC_AGGREGATE_H
#define PARTEXEC_AGGREGATE_H

#include "local/executor/argument.h"
#include "local/executor/keys.h"

typedef struct GroupCall GroupCall;

/*
 * Can the operator compute this aggregate?  If so, the expressions by which it
 * sorts are added to "columns", and the exchange must provide them.
 */
extern bool group_call_is_supported(Aggref *aggref, List **columns);

/* Prepare an aggregate.  The evaluator's memory is reset at will. */
extern GroupCall *group_call_create(Aggref *aggref, const Evaluator *evaluator);

/* Does evaluating the aggregate change the order of the group's rows? */
extern bool group_call_reorders(Aggref *aggref);

/* The result is valid until the next call, and as long as the group is. */
extern void group_call_evaluate(GroupCall *call, const RowGroup *group,
								NullableDatum *result);

#endif
