/*
 * divide.h
 *	  Working out the packages of a partitioning.
 */
#ifndef PARTEXEC_DIVIDE_H
#define PARTEXEC_DIVIDE_H

#include "partitioning/predicate.h"

/* What becomes of rows that no package holds. */
typedef enum Others
{
	OTHERS_ERROR,
	OTHERS_INCLUDE,
	OTHERS_SKIP
} Others;

extern const char *const others_names[];

typedef struct Division
{
	List *packages; /* in key order */

	/* "key = value" of a row that none of them holds, or NULL. */
	char *uncovered;
	int64 uncovered_rows; /* set by divide_and_count() */
	bool uncovered_also;  /* the other relation has such a row */
} Division;

extern Division *divide(const Partitioning *partitioning, List *filters,
						const Partitioning *also);
extern Division *divide_and_count(const Partitioning *partitioning);
extern Package *division_others(const Partitioning *partitioning,
								List *packages);
extern char *key_in_package(Oid relid, const Partitioning *partitioning,
							const Package *package);

#endif
