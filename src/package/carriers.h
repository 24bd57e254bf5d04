/*
 * carriers.h
 *	  The expressions of a query level that are known to hold a key.
 *
 * A carrier of a key is an expression whose value, in every row, is that row's
 * key.  A coarse carrier holds less, such as the key's day, but still tells the
 * package.  The carriers of all tracked keys are an array of Lists.
 *
 * Inside a level, carriers are written with its Vars.  Those of a level's
 * output, or of one range table entry, are written with varno 1.
 */
#ifndef PARTEXEC_CARRIERS_H
#define PARTEXEC_CARRIERS_H

#include "nodes/parsenodes.h"
#include "partitioning/package.h"

typedef struct Carrier
{
	Expr *expr;
	Expr
		*coarsening; /* the same value as made from Key.expr, if it is coarse */
} Carrier;

/* Does no package's bound lie inside a run of keys with one such value? */
typedef bool (*FitTest)(const Key *key, Expr *coarsening, void *arg);

typedef struct Tracking
{
	FitTest fits; /* NULL rules out coarse carriers */
	void *fits_arg;
	bool trusts_calls; /* what in_package() tests is a carrier */

	/* The keys, then the primary key, which keeps rows apart just as well. */
	List *tracked;
	int nkeys;
} Tracking;

/* carriers.c */
extern List **carriers_create(const Tracking *tracking);
extern List *add_carrier(List *carriers, Expr *expr, Expr *coarsening);
extern bool carries_keys(const Tracking *tracking, List **carriers);
extern bool carries_keys_or_row(const Tracking *tracking, List **carriers);
extern Carrier *carrier_for(const Tracking *tracking, Query *query,
							List **carriers, int n, Node *expr);
extern bool equality_fits(const Key *key, Oid opno, Oid collation);

extern List **carriers_in_level(const Tracking *tracking, List **of_entry,
								Index rti);
extern List **carriers_of_entry(const Tracking *tracking, List **in_level,
								Index rti);
extern List **carriers_of_output(const Tracking *tracking, Query *query,
								 List **in_level, List *outputs);
extern List **carriers_beneath(const Tracking *tracking, Query *query,
							   List **of_output);
extern List **carriers_in_both(const Tracking *tracking, List **a, List **b);
extern List **carriers_in_either(const Tracking *tracking, List **a, List **b);
extern List **carriers_with_equals(const Tracking *tracking, Query *query,
								   List **carriers, List *conditions);
extern List **carriers_without_columns(const Tracking *tracking,
									   List **of_entry,
									   const Bitmapset *columns);
extern const char *clause_spanning_keys(const Tracking *tracking, Query *query,
										List **carriers);

/* coarse.c */
extern Node **coarsened_argument(Node *expr);
extern bool bounds_fit(const Partitioning *partitioning, List *packages,
					   const Key *key, Expr *expr);

#endif
