/*
 * router.h
 *	  Finding the package that holds a key.
 */
#ifndef PARTEXEC_ROUTER_H
#define PARTEXEC_ROUTER_H

#include "partitioning/package.h"

/* Maps the keys of one cut to whatever was added with their term. */
typedef struct Router Router;

extern Router *router_create(Method method, List *keys);
extern void *router_add(Router *router, Term *term, void *owner);
extern void *router_find(Router *router, const NullableDatum *key);
extern Span *router_find_span(Router *router, const NullableDatum *key);
extern List *router_spans(Router *router);
extern List *router_owners(Router *router);

/* Maps rows that begin with the columns of routing_columns() to packages. */
typedef struct PackageRouter PackageRouter;

extern int routing_width(const Cut *cut);
extern char *routing_columns(Oid relid, const Cut *cuts, int ncuts);
extern PackageRouter *package_router_create(const Partitioning *partitioning,
											List *packages);
extern int package_router_width(const PackageRouter *router);
extern Package *package_router_find(PackageRouter *router, TupleTableSlot *row);

#endif
