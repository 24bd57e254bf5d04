/*
 * connection.h
 *	  A connection to a postgres_fdw server that never blocks.
 */
#ifndef PARTEXEC_CONNECTION_H
#define PARTEXEC_CONNECTION_H

#include "datatype/timestamp.h"
#include "foreign/foreign.h"
#include "libpq-fe.h"

#include "internals/compat.h"

typedef struct Connection
{
	UserMapping *mapping;
	const char *server;
	PGconn *link;	  /* NULL once it is closed */
	PGresult *result; /* the latest; kept here so that an error frees it */
	bool established;
	int awaited;		  /* the socket event that lets it go on */
	TimestampTz deadline; /* for being established, or zero */
	MemoryContextCallback cleanup;
} Connection;

extern Connection *connection_open(UserMapping *mapping);
extern void connection_advance(Connection *connection);
pg_noreturn extern void connection_fail(const Connection *connection);
extern void connection_close(Connection *connection);

#endif
