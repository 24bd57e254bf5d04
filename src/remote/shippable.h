/*
 * shippable.h
 *	  What is safe to compute on a foreign server.
 */
#ifndef PARTEXEC_REMOTE_SHIPPABLE_H
#define PARTEXEC_REMOTE_SHIPPABLE_H

#include "foreign/foreign.h"
#include "nodes/parsenodes.h"

extern const char *query_obstacle(Query *query, const ForeignServer *server);
extern Node *shippable_filters(Node *filters, const ForeignServer *server);

#endif
