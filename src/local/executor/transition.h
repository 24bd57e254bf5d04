/*
 * transition.h
 *	  Computing any aggregate with its transition and final functions.
 */
#ifndef PARTEXEC_TRANSITION_H
#define PARTEXEC_TRANSITION_H

#include "local/executor/argument.h"

/* What an Aggref and a WindowFunc have in common. */
typedef struct AggregateCall
{
	Oid function;
	Oid result_type;
	Oid collation;
	List *arguments; /* bare expressions */
	Expr *filter;
	bool variadic;
} AggregateCall;

typedef struct Transition Transition;

extern bool transition_is_supported(Oid function);

/* The call's filter is left to the caller. */
extern Transition *transition_create(const Evaluator *evaluator,
									 const AggregateCall *call);
extern void transition_reset(Transition *transition);
extern void transition_advance(Transition *transition, const Row *row);

/* The result is valid until the next call on this transition. */
extern Datum transition_result(Transition *transition, bool *isnull);

#endif
