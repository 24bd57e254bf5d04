/*
 * tracer.h
 *	  Following keys through a statement, for the files that make a Split.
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

/* What an entry gets its rows from, through FROM clauses alone. */
typedef enum Lead
{
	LEADS_NOWHERE,
	LEADS_TO_SOURCE,
	LEADS_TO_PART /* which must drive, or be joined on the key to what does */
} Lead;

/* The state before an attempt. */
typedef struct Savepoint
{
	Tracer tracer;
	Split split;
} Savepoint;

/* leads.c */
extern Lead entry_lead(Tracer *tracer, const RangeTblEntry *rte);
extern Lead query_lead(Tracer *tracer, Query *query);
extern Index choose_driver(Tracer *tracer, Query *query);

/* branches.c */
extern bool branch_leads(Tracer *tracer, Query *query, Node *branch);
extern List **drive_set_operation(Tracer *tracer, Query *query);

/* split.c */
extern Savepoint begin_attempt(Tracer *tracer, Tracking *exact);
extern bool end_attempt(Tracer *tracer, const Savepoint *before,
						bool is_wanted);
extern bool is_joined_on_key(const Tracer *tracer, List **carriers,
							 List **joined);
extern List **drive_query(Tracer *tracer, Query *query);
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
