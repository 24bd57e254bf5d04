/*
 * joins.h
 *	  The conditions of a join tree: finding them, and adding more.
 */
#ifndef PARTEXEC_JOINS_H
#define PARTEXEC_JOINS_H

#include "nodes/parsenodes.h"

extern void restrict_entry(Query *query, Index rti, List *conditions);
extern bool walk_joins(Node *node, Index rti, List **conditions);
extern List *conjuncts_of(Node *condition);
extern bool is_nullable_entry(Query *query, Index rti);

#endif
