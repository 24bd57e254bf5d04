/*
 * spec.h
 *	  What the planner asks of an exchange, and how that travels in a plan.
 */
#ifndef PARTEXEC_SPEC_H
#define PARTEXEC_SPEC_H

#include "nodes/pg_list.h"

/* Which of a group's rows are needed. */
typedef enum Keep
{
	KEEP_ALL,
	KEEP_DISTINCT,		/* copies of a row may be dropped */
	KEEP_TOP,			/* rows after the first "limit" may be dropped */
	KEEP_TOP_WITH_TIES, /* unless they tie with one of those */
	KEEP_FIRST			/* all but the first row must be dropped */
} Keep;

typedef struct ExchangeSpec
{
	/* SortGroupClauses whose tleSortGroupRef is a column number, from 0 */
	List *keys;
	List *order;

	Keep keep;
	int limit;	   /* 0 if there is none */
	int kilobytes; /* expected of all participants' rows together */
} ExchangeSpec;

extern List *exchange_spec_pack(const ExchangeSpec *spec);
extern ExchangeSpec exchange_spec_unpack(List *packed);

#endif
