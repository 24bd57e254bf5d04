/*
 * ordering.h
 *	  Sorting the rows of a group.
 */
#ifndef PARTEXEC_ORDERING_H
#define PARTEXEC_ORDERING_H

#include "nodes/parsenodes.h"

#include "local/executor/keys.h"

typedef struct Ordering Ordering;

/* An ordering has room for so many columns, which are then added in turn. */
extern Ordering *ordering_create(int ncolumns);
extern void ordering_add(Ordering *ordering, const RowColumn *column,
						 const SortGroupClause *clause, Oid collation);

/* The cheapest collation that brings the same values together as this one. */
extern Oid grouping_collation(const SortGroupClause *clause, Oid collation);

/*
 * Put into positions "from" up to "to" the rows that a full sort would put
 * there, and next to them their peers.  The others end up on the correct side.
 */
extern void ordering_sort(Ordering *ordering, const RowGroup *group,
						  uint32 from, uint32 to);

/* Compare by the first columns, as qsort() expects. */
extern int ordering_compare(Ordering *ordering, int ncolumns, const Row *a,
							const Row *b);

/* Where the rows end that equal the one at "position" in the first columns. */
extern uint32 ordering_peers_end(Ordering *ordering, int ncolumns,
								 const RowGroup *group, uint32 position);

#endif
