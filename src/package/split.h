/*
 * split.h
 *	  Can a statement be run on one package of its source at a time?
 */
#ifndef PARTEXEC_SPLIT_H
#define PARTEXEC_SPLIT_H

#include "package/carriers.h"

/* Why an entry has only rows of the current package to do with. */
typedef enum Role
{
	ROLE_DRIVER,   /* the selection must be put on it */
	ROLE_PARTNER,  /* the same, and it is joined to a driver on the key */
	ROLE_FOLLOWER, /* joined on the key; the selection would only save work */
	ROLE_PART,	   /* it holds no other rows in the first place */
	ROLE_INSERTED, /* the new rows of the level's result relation */
	ROLE_GATED	   /* the whole level is run by one of the packages */
} Role;

typedef struct Confinement
{
	Role role;
	Query *query;
	Index rti;
	List **carriers; /* of the entry */
	bool is_source;
} Confinement;

/* A level whose rows each stem from one package. */
typedef struct DrivenLevel
{
	Query *query;
	List **carriers;
} DrivenLevel;

/* A temporary table that each package has filled with its own rows. */
typedef struct Part
{
	Oid relid;
	List **carriers;
} Part;

typedef struct Split
{
	Query *statement;
	Oid source;
	Tracking tracking;

	int reads;		/* how often the statement reads the source */
	bool is_driven; /* by the source or by a Part, through FROM */
	List *confinements;
	List *driven;	/* DrivenLevels */
	List *followed; /* other levels that keep the keys apart */
	List **outputs; /* the carriers of what the statement returns */

	/* A table that is not the source has a say in which keys there are. */
	bool needs_all_keys;

	/* Why the packages would not add up to the whole statement, or NULL. */
	const char *problem;

	/* The first clause that brings rows of several packages together. */
	const char *spanning;
	Query *spanning_level;
} Split;

/* The problem of a statement that has nothing to do with the source. */
#define SPLIT_DOES_NOT_READ "the statement does not read it"

/* split.c */
extern Split *split_statement(Query *statement, Oid source, List *keys,
							  List *parts, const Tracking *options);
extern bool any_bounds_fit(const Key *key, Expr *coarsening, void *arg);
extern Confinement *confinement_of(const Split *split, const Query *query,
								   Index rti, bool of_new_rows);
extern List **driven_carriers(const Split *split, const Query *query);
extern Confinement *sole_driver(const Split *split);

/* problems.c */
extern const char *split_problem(const Split *split);
extern const char *split_repetition(const Split *split);

#endif
