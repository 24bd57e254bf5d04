/*
 * constraints.h
 *	  The constraints of a table that tie one row to others.
 */
#ifndef PARTEXEC_CONSTRAINTS_H
#define PARTEXEC_CONSTRAINTS_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef struct ForeignKey
{
	Oid oid;
	char *name;
	Oid referencing;
	Oid referenced;
	List *referencing_columns;
	List *referenced_columns;
	char on_delete; /* as in pg_constraint */
	char on_update;
	bool is_deferred; /* initially */
} ForeignKey;

/* A unique index, or the index of an exclusion constraint. */
typedef struct UniqueKey
{
	char *name;
	List *columns;	   /* zero stands for an expression */
	Bitmapset *inputs; /* the columns that its keys and its predicate read */
	bool is_primary;
	bool is_exclusion;
	bool is_loose; /* its collation takes different strings for equal */
	bool is_deferrable;
	bool is_deferred; /* initially */

	/* A valid B-tree on plain columns of all rows, which is never deferred. */
	bool is_plain;
} UniqueKey;

extern List *foreign_keys_of(Oid relid);
extern List *unique_keys_of(Oid relid);
extern bool action_changes_rows(char action);

#endif
