/*
 * ship.h
 *	  Writing a package's query for the foreign server that holds its rows.
 */
#ifndef PARTEXEC_REMOTE_SHIP_H
#define PARTEXEC_REMOTE_SHIP_H

#include "foreign/foreign.h"
#include "nodes/parsenodes.h"

#include "partitioning/package.h"

/* One package's query, as a foreign server is to compute it. */
typedef struct Shipment
{
	Package *package;

	/* Set by ship_query(). */
	UserMapping *mapping; /* of the server; NULL if the query stays here */
	char *sql;			  /* what that server is sent */
	const char
		*why_local; /* if it stays here, though it reads foreign tables */

	/* Set while its rows are fetched. */
	bool sent;
	uint64 rows;
	uint64 bytes;
	double milliseconds;
} Shipment;

extern void ship_query(Shipment *shipment, Query *statement);
extern const char *shipment_server(const Shipment *shipment);

#endif
