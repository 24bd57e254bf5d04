/*
 * leaves.h
 *	  Which partitions a query reads, judged by its conditions.
 */
#ifndef PARTEXEC_REMOTE_LEAVES_H
#define PARTEXEC_REMOTE_LEAVES_H

#include "nodes/parsenodes.h"

extern List *leaves_read(Query *query, Node *item, int rti);

#endif
