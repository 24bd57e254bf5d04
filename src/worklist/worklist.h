/*
 * worklist.h
 *	  Filling a run's worklist, and giving a package its rows.
 */
#ifndef PARTEXEC_WORKLIST_H
#define PARTEXEC_WORKLIST_H

#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

#include "partitioning/package.h"
#include "worklist/listing.h"
#include "worklist/store.h"

/* A run's list. */
typedef struct Worklist
{
	int64 run_id;
	const char *text; /* of the run, for errors */
	const Listing *listing;
	ListRecord *record;
} Worklist;

/* A package's rows, ready for the executor. */
typedef struct ListedRows
{
	QueryEnvironment *environment;
	Tuplestorestate *rows;
	int64 count;
} ListedRows;

/* fill.c */
extern List *worklist_fill(const Worklist *list, int64 segment_rows,
						   int64 package_rows, int packages_wanted);
extern int64 worklist_fill_packages(const Worklist *list,
									const Partitioning *partitioning,
									List *packages, List *routes,
									Package *rest);
extern int64 worklist_refill(const Worklist *list, List *segments);

/* routes.c */
extern List *listing_routes(Listing *listing, const Partitioning *partitioning,
							List *slice_keys);
extern List *routes_for_router(const Partitioning *partitioning, List *packages,
							   List *keys);

/* load.c */
extern ListedRows *listed_rows_create(TupleDesc columns);
extern ListedRows *worklist_load(const Worklist *list, int first_segment,
								 int segments);
extern ListedRows *worklist_compute(const Listing *listing, const char *text,
									PlannedStmt *plan);
extern PlannedStmt *worklist_plan(const Listing *listing, const char *text,
								  int64 rows, bool is_resumed);

/* addresses.c */
typedef struct Tracing Tracing;

extern char *storage_of(Oid table);
extern bool storage_is_intact(const char *storage);
extern Tracing *tracing_begin(const char *storage);
extern void trace_address(Tracing *tracing, Datum *values, bool *nulls);
extern void tracing_end(Tracing *tracing);

/* census.c */
extern char *census_take(const Listing *listing, int64 rows_deleted);
extern bool census_agrees(const char *census, const Listing *listing,
						  int64 rows_deleted);
extern char *database_identity(void);

#endif
