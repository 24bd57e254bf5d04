/*
 * router.c
 *	  Finding the package that holds a key.
 *
 * Spans are kept in a tree in which two that overlap count as equal.  That one
 * structure finds a key's span, detects overlaps and gives the key order.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/rbtree.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#include "partitioning/predicate.h"
#include "partitioning/router.h"

/* A router that is used often remembers this many keys, by their bytes. */
#define CACHE_SIZE 8192

typedef struct Route
{
	RBTNode node;
	Span span;
	void *owner;
} Route;

typedef struct CacheEntry
{
	Datum key;
	Route *route;
} CacheEntry;

struct Router
{
	Method method;
	List *keys;
	MemoryContext context;
	RBTree *tree; /* remainders and partitions are stored as values */
	Route *nulls; /* a SPAN_NULLS, which is not contiguous */
	int modulus;
	Route *last; /* the range that was found last */
	uint64 lookups;
	uint64 hits; /* of the cache */
	uint64 misses;
	CacheEntry *cache;
};

struct PackageRouter
{
	const Partitioning *partitioning;
	Router *main; /* leads to packages, or to a Router for the second cut */
	Package *rest;
	int width;
};

/* Is all of a before all of b? */
static bool
span_precedes(List *keys, const Span *a, const Span *b)
{
	if (b->low == NULL)
		return false;
	if (a->kind == SPAN_VALUE)
		return tuple_compare(keys, a->low, b->low) < 0;
	if (a->high == NULL)
		return b->low->isnull;
	return tuple_compare(keys, a->high, b->low) <= 0;
}

/* Does the tree hold remainders or partitions' OIDs, and not spans of keys? */
static bool
routes_by_number(const Router *router)
{
	return router->method == METHOD_HASH || router->method == METHOD_PARTITION;
}

/* The tree's comparator, to which two spans that overlap are equal. */
static int
compare_routes(const RBTNode *left, const RBTNode *right, void *arg)
{
	const Router *router = arg;
	const Span *a = &((const Route *) left)->span;
	const Span *b = &((const Route *) right)->span;

	if (routes_by_number(router))
		return (a->low->value > b->low->value) -
			   (a->low->value < b->low->value);
	if (a->kind == SPAN_VALUE && b->kind == SPAN_VALUE)
		return tuple_compare(router->keys, a->low, b->low);
	return span_precedes(router->keys, a, b)
			   ? -1
			   : span_precedes(router->keys, b, a);
}

/* The tree's combiner: of two routes that overlap, the first stays. */
static void
keep_first(RBTNode *existing, const RBTNode *newcomer, void *arg)
{
}

/* The tree's allocator. */
static RBTNode *
allocate_route(void *arg)
{
	return MemoryContextAlloc(((Router *) arg)->context, sizeof(Route));
}

/* Make an empty router in the current memory context. */
Router *
router_create(Method method, List *keys)
{
	Router *router = palloc0(sizeof(Router));

	router->method = method;
	router->keys = keys;
	router->context = CurrentMemoryContext;
	router->tree = rbt_create(sizeof(Route), compare_routes, keep_first,
							  allocate_route, NULL, router);
	return router;
}

/*
 * Route the keys of a term to "owner".  Returns NULL, or the owner of a span
 * that overlaps one of the term's, in which case the rest of the term is not
 * added.
 */
void *
router_add(Router *router, Term *term, void *owner)
{
	List *spans = term->spans;
	ListCell *lc;

	router->modulus = term->modulus;
	if (routes_by_number(router))
		spans = list_make1(span_make(
			SPAN_VALUE,
			tuple_of_one(term->modulus > 0 ? Int32GetDatum(term->remainder)
										   : ObjectIdGetDatum(term->partition)),
			NULL));

	foreach(lc, spans)
	{
		Route route = {.span = *(Span *) lfirst(lc), .owner = owner};
		Route *stored;
		bool is_new;

		if (route.span.kind == SPAN_NULLS)
		{
			if (router->nulls != NULL)
				return router->nulls->owner;
			router->nulls = (Route *) allocate_route(router);
			*router->nulls = route;
			continue;
		}
		stored = (Route *) rbt_insert(router->tree, &route.node, &is_new);
		if (!is_new)
			return stored->owner;
	}
	return NULL;
}

/* Find the route of a key in the tree, or return NULL. */
static Route *
search(Router *router, const NullableDatum *key)
{
	Route probe = {
		.span = {SPAN_VALUE, unconstify(NullableDatum *, key), NULL}};
	NullableDatum remainder = {0};
	Route *route;

	if (router->method == METHOD_ROWS && tuple_has_null(router->keys, key) &&
		list_length(router->keys) > 1)
		return router->nulls;
	if (router->method == METHOD_HASH && router->modulus > 0)
	{
		remainder.value = Int32GetDatum(
			key_hash(linitial(router->keys), *key, router->modulus));
		probe.span.low = &remainder;
	}

	/* Keys often come in order, above all times. */
	if (router->last != NULL &&
		compare_routes(&probe.node, &router->last->node, router) == 0)
		return router->last;

	route = (Route *) rbt_find(router->tree, &probe.node);
	if (route != NULL && route->span.kind == SPAN_RANGE)
		router->last = route;
	return route;
}

/*
 * Like search() for a single key that is not NULL, but through the cache.
 * Comparisons are slow, above all in a collation, and most keys repeat.
 */
static Route *
search_cached(Router *router, const NullableDatum *key)
{
	TypeCacheEntry *type = ((Key *) linitial(router->keys))->type;
	CacheEntry *entry;
	Route *route;
	MemoryContext old;

	Assert(list_length(router->keys) == 1 && !key->isnull);
	if (router->cache == NULL)
		router->cache = MemoryContextAllocZero(router->context,
											   CACHE_SIZE * sizeof(CacheEntry));

	entry = &router->cache[(type->typbyval ? murmurhash32((uint32) key->value)
										   : datum_image_hash(key->value, false,
															  type->typlen)) %
						   CACHE_SIZE];
	if (entry->route != NULL &&
		(type->typbyval
			 ? entry->key == key->value
			 : datum_image_eq(entry->key, key->value, false, type->typlen)))
	{
		router->hits++;
		return entry->route;
	}

	router->misses++;
	route = search(router, key);
	if (route == NULL)
		return NULL;

	if (!type->typbyval && entry->route != NULL)
		pfree(DatumGetPointer(entry->key));
	old = MemoryContextSwitchTo(router->context);
	entry->key = datumCopy(key->value, type->typbyval, type->typlen);
	entry->route = route;
	MemoryContextSwitchTo(old);
	return route;
}

/*
 * Find the route of a key.  The cache is used once there have been many
 * lookups, and is given up for good once most of them have missed it.
 */
static Route *
find_route(Router *router, const NullableDatum *key)
{
	if (++router->lookups > 2 * CACHE_SIZE && list_length(router->keys) == 1 &&
		router->method != METHOD_PARTITION && !key->isnull &&
		router->misses < 4 * CACHE_SIZE + router->hits)
		return search_cached(router, key);
	return search(router, key);
}

/*
 * The owner of the term that holds a key, or NULL.  The key is a tuple; for
 * by_partition, it is the row's tableoid.
 */
void *
router_find(Router *router, const NullableDatum *key)
{
	Route *route = find_route(router, key);

	return route ? route->owner : NULL;
}

/* The span that holds a key, or NULL. */
Span *
router_find_span(Router *router, const NullableDatum *key)
{
	Route *route = find_route(router, key);

	return route ? &route->span : NULL;
}

/* All routes of a router, in key order. */
static List *
routes_in_order(Router *router)
{
	List *routes = NIL;
	RBTreeIterator iterator;
	RBTNode *node;

	rbt_begin_iterate(router->tree, LeftRightWalk, &iterator);
	while ((node = rbt_iterate(&iterator)) != NULL)
		routes = lappend(routes, node);
	return router->nulls ? lappend(routes, router->nulls) : routes;
}

/* All spans of a router, in key order. */
List *
router_spans(Router *router)
{
	List *list = routes_in_order(router);
	ListCell *lc;

	foreach(lc, list)
		lfirst(lc) = &((Route *) lfirst(lc))->span;
	return list;
}

/* The owners of a router's terms in key order, once for each of their spans. */
List *
router_owners(Router *router)
{
	List *list = routes_in_order(router);
	ListCell *lc;

	foreach(lc, list)
		lfirst(lc) = ((Route *) lfirst(lc))->owner;
	return list;
}

/* How many columns routing_columns() has for a cut. */
int
routing_width(const Cut *cut)
{
	return cut->method == METHOD_PARTITION ? 1 : list_length(cut->keys);
}

/*
 * The select list, for sql_analyze_with_keys(), that gives the values by which
 * the cuts route a relation's rows.  They are cast to the keys' types, as the
 * relation's columns may only be named like the source's.
 */
char *
routing_columns(Oid relid, const Cut *cuts, int ncuts)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (int i = 0; i < ncuts; i++)
		appendStringInfo(&sql, "%s%s", i > 0 ? ", " : "",
						 cuts[i].method == METHOD_PARTITION
							 ? "tableoid"
							 : keys_select_list(relid, cuts[i].keys, true));
	return sql.data;
}

/* Route the keys of a package's terms to the package. */
static void
add_package(PackageRouter *router, Package *package)
{
	const Partitioning *partitioning = router->partitioning;
	Router *sub;
	Router *existing;

	Assert(!package->is_others && package->terms[0] != NULL);
	if (partitioning->ncuts == 1)
	{
		router_add(router->main, package->terms[0], package);
		return;
	}

	sub =
		router_create(partitioning->cuts[1].method, partitioning->cuts[1].keys);
	existing = router_add(router->main, package->terms[0], sub);
	router_add(existing ? existing : sub, package->terms[1], package);
}

/*
 * Make a router that leads from rows to these packages.  A package of others
 * gets every row that the rest do not hold, which is more than its own if some
 * packages are left out.
 */
PackageRouter *
package_router_create(const Partitioning *partitioning, List *packages)
{
	PackageRouter *router = palloc0(sizeof(PackageRouter));
	ListCell *lc;

	router->partitioning = partitioning;
	router->main =
		router_create(partitioning->cuts[0].method, partitioning->cuts[0].keys);
	for (int i = 0; i < partitioning->ncuts; i++)
		router->width += routing_width(&partitioning->cuts[i]);

	foreach(lc, packages)
	{
		Package *package = lfirst(lc);

		if (package->is_others || partitioning->ncuts == 0)
			router->rest = package;
		else
			add_package(router, package);
	}
	return router;
}

/* How many columns of a row the router reads. */
int
package_router_width(const PackageRouter *router)
{
	return router->width;
}

/* The package that holds a deformed row, or NULL. */
Package *
package_router_find(PackageRouter *router, TupleTableSlot *row)
{
	NullableDatum key[MAX_CUTS * INDEX_MAX_KEYS];
	void *found = NULL;

	tuple_from_row(key, row, router->width);
	if (router->partitioning->ncuts > 0)
		found = router_find(router->main, key);
	if (router->partitioning->ncuts > 1 && found != NULL)
		found = router_find(
			found, key + routing_width(&router->partitioning->cuts[0]));
	return found ? found : router->rest;
}
