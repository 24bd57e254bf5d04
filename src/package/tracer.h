/*
 * tracer.h
 *	  Following keys through a statement, for split.c and follow.c alone.
 */
#ifndef PARTEXEC_TRACER_H
#define PARTEXEC_TRACER_H

#include "package/split.h"

/* A WITH query that has been cut, so that every reference gets just a part. */
typedef struct DrivenCte
{
	CommonTableExpr *cte;
	List **outputs;
} DrivenCte;

/* An attempt is undone by putting a copy of this, and of the Split, back. */
typedef struct Tracer
{
	Split *split;
	const Tracking *tracking;
	List *parts;

	/* The relation that is to drive, and its carriers. */
	Oid relid;
	List **carriers;
	bool stands_in; /* for the source, which a branch does not read */
	Role role;

	List *levels;	 /* the enclosing queries, innermost first */
	List *ctes;		 /* DrivenCtes */
	List *accounted; /* the entries of those and of Parts that are in order */
	List **leads;	 /* what is known of which queries lead where */
} Tracer;

/* split.c */
extern List *appended(List *list, void *item);
extern void note_confinement(Tracer *tracer, Role role, Query *query, Index rti,
							 List **carriers);
extern List **carriers_of_part(const Tracer *tracer, const RangeTblEntry *rte);
extern List **drive_partner(Tracer *tracer, Query *query, Index rti,
							List **joined);
extern bool drive_partner_query(Tracer *tracer, Query *query, List **joined);

/* follow.c */
extern List **follow_level(Tracer *tracer, Query *query, List **carriers,
						   Index driver);
extern void follow_output(Tracer *tracer, Query *query, List **outputs);

#endif
