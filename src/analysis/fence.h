/*
 * fence.h
 *	  Optimization fences that the extension adds to subqueries.
 */
#ifndef PARTEXEC_FENCE_H
#define PARTEXEC_FENCE_H

#include "nodes/parsenodes.h"

extern void add_fence(Query *query);
extern bool has_fence(const Query *query);

#endif
