/*
 * routing.h
 *	  Reading a package's rows from a spool, instead of scanning for them.
 */
#ifndef PARTEXEC_ROUTING_H
#define PARTEXEC_ROUTING_H

#include "optimizer/planner.h"
#include "routing/spool.h"

typedef struct Routing
{
	SpoolSubject subject;
	Oid relid;

	/* The spool that is there to be read, or NULL while probing. */
	Spool *spool;

	/* The spool must have all rows of a package, as when they are counted. */
	bool whole;

	/* What a probe finds out about the scans that a spool could replace. */
	int scans;
	Cost cost;
	Cost plan_cost; /* of the whole statement */
	bool by_address;
	Bitmapset *columns;
	List *conditions; /* of the only scan, that a spool can apply for it */
	Selectivity selectivity;
} Routing;

extern void consider_routing(PlannerInfo *root, RelOptInfo *rel,
							 RangeTblEntry *rte);
extern Routing routing_through(Spool *spool);
extern Routing *routing_offer(Routing *routing);
extern void routing_expect(Routing *routing, bool once);
extern planner_hook_type with_routing(planner_hook_type planner);
extern void routing_probe(Routing *probe, List *queries, const char *text,
						  ParamListInfo parameters);
extern bool routing_may_pay(Oid relid, int packages);
extern bool routing_pays(const Routing *probe, List *keys, int packages,
						 SpoolLayout *layout);

#endif
