/*
 * listing.h
 *	  A statement, taken apart into a query that lists rows and a statement that
 *	  writes them.
 */
#ifndef PARTEXEC_LISTING_H
#define PARTEXEC_LISTING_H

#include "access/tupdesc.h"

#include "analysis/footprint.h"

/* How a package finds the rows that it is to change.  These columns come first. */
typedef enum Identity
{
	IDENTITY_NONE,	 /* it only inserts or calls */
	IDENTITY_KEY,	 /* by the columns of a unique key */
	IDENTITY_ADDRESS /* by the columns that follow */
} Identity;

enum ListedAddress
{
	LISTED_TABLE,
	LISTED_TID,
	LISTED_XMIN,
	LISTED_ADDRESS_COLUMNS
};

#define LIST_NAME "worklist"

typedef struct Listing
{
	const char *problem; /* why the statement cannot be listed, or NULL */

	Query *statement;
	Footprint *footprint;

	/* The level that the list feeds: the statement, or its one WITH that writes. */
	Query *level;
	Oid table;		/* whose rows it changes, if any */
	Index list_rti; /* which the list gets in that level */

	Identity identity;
	List *identity_columns; /* Vars of the level */
	List *values; /* the list's columns, as expressions of the level */

	/* Rows on which these expressions agree must be in one package. */
	List *together;

	/* The level as packages run it, without its FROM clause and the list. */
	Query *written;
	List *conditions;	   /* that they always test */
	List *settled;		   /* and those that they test unless they test again */
	List *rechecks;		   /* on tables that the run does not change */
	List *rechecked_items; /* of FROM, which those conditions need */
} Listing;

/* What listing_create() is told. */
#define LISTING_KEEPS_CALLS 0x01 /* packages call none of a query's functions */
#define LISTING_IN_ONE_PIECE                                                   \
	0x02 /* one transaction writes all rows, in order */

/* listing.c */
extern Listing *listing_create(Query *statement, int flags);
extern RangeTblEntry *flat_input(Query *insert);
extern void name_new_outputs(RangeTblEntry *rte);

/* queries.c */
extern TupleDesc listing_columns(const Listing *listing, bool with_segment);
extern char *listing_layout(const Listing *listing);
extern Query *listing_query(const Listing *listing, List *routes,
							double pending_rows);
extern Query *listing_statement(const Listing *listing, double rows,
								bool rechecks);
extern Query *changed_rows_query(Query *level, int64 limit);

#endif
