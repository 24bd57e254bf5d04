/*
 * jointree.h
 *	  Adding conditions to a join tree.
 */
#ifndef PARTEXEC_JOINTREE_H
#define PARTEXEC_JOINTREE_H

#include "nodes/parsenodes.h"

extern void restrict_entry(Query *query, Index rti, List *conditions);

#endif
