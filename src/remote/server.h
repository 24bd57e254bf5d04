/*
 * server.h
 *	  The options of a foreign server, and whether it can be used at all.
 */
#ifndef PARTEXEC_REMOTE_SERVER_H
#define PARTEXEC_REMOTE_SERVER_H

#include "foreign/foreign.h"

extern const char *option_value(List *options, const char *name,
								const char *otherwise);
extern bool is_postgres_fdw(const ForeignServer *server);
extern const char *server_obstacle(const ForeignServer *server);

#endif
