/*
 * cutter.h
 *	  Collecting the pieces of one cut from the keys that a scan finds.
 */
#ifndef PARTEXEC_CUTTER_H
#define PARTEXEC_CUTTER_H

#include "partitioning/grid.h"
#include "partitioning/router.h"

/* What all cutters of one cut have in common. */
typedef struct Pattern
{
	const Cut *cut;
	Grid *grid;
	List *seeds;  /* packages that exist whatever the data is */
	int64 pieces; /* made so far */
	int64 size;	  /* by_rows: how many of the scanned rows make a piece */
} Pattern;

/* The pieces of one cut, within one piece of the cut above if there is one. */
typedef struct Cutter
{
	Pattern *pattern;
	Router *router;
	List *pieces; /* in the order of their making */

	/* by_rows, as long as keys arrive in order */
	bool in_order;
	struct Piece *filling;
	NullableDatum *last; /* the key that filled it */
} Cutter;

/* A package of one cut, before it is subdivided. */
typedef struct Piece
{
	Package package; /* of one term */
	Cutter *sub;	 /* cuts its rows by the second cut */
} Piece;

extern Pattern *pattern_create(const Cut *cut, Oid source);
extern Cutter *cutter_create(Pattern *pattern);
extern Piece *cutter_add(Cutter *cutter, const NullableDatum *key, int64 rows);
extern void cutter_end_order(Cutter *cutter);
extern List *cutter_finish(Cutter *cutter);

#endif
