/*
 * settle.h
 *	  Moving parts of an expression from the packages into the list.
 */
#ifndef PARTEXEC_SETTLE_H
#define PARTEXEC_SETTLE_H

#include "worklist/listing.h"

typedef struct Settler
{
	Listing *listing;
	Index changed;		 /* the entry whose newest version is read, or zero */
	Bitmapset *live;	 /* other entries that packages read again */
	Bitmapset *drifting; /* columns that the run changes on the side */
	bool draws;			 /* volatile functions are called while listing */
	Node *guard;		 /* when the expression is evaluated, if not always */
} Settler;

/* assignments.c */
extern List *settle_assignments(Settler *settler, List *assignments);
extern void settle_merge_actions(Settler *settler, List *actions);

/* settle.c */
extern Var *listed_value(Listing *listing, Node *expr);
extern bool must_be_settled(const Settler *settler, Node *expr);
extern Node *with_listed_columns(Settler *settler, Node *expr);
extern Node *inputs_are_as_listed(Settler *settler, Node *expr);
extern Node *settle(Node *expr, Settler *settler);

#endif
