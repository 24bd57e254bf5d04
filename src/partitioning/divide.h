/*
 * divide.h
 *	  Working out the packages of a partitioning.
 */
#ifndef PARTEXEC_DIVIDE_H
#define PARTEXEC_DIVIDE_H

#include "partitioning/predicate.h"

typedef struct Division
{
	List *packages; /* in key order */
	char *
		uncovered; /* "key = value" of a row that none of them holds, or NULL */
	bool uncovered_also; /* the other relation has such a row */
} Division;

extern Division *divide(const Partitioning *partitioning, List *filters,
						Oid also);
extern Package *division_others(const Partitioning *partitioning,
								List *packages);
extern char *key_in_package(Oid relid, const Partitioning *partitioning,
							const Package *package);

#endif
