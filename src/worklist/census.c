/*
 * census.c
 *	  Whether a resumed DELETE should evaluate its conditions again.
 *
 * What was listed days ago may be needed by now, so in general it should.  But a
 * DELETE that looks at other rows of its own table cannot simply do that, as its
 * own deletions can have changed what it finds.  It does so only if others have
 * been at work, as by deleting the one copy of a duplicate that was to stay.
 *
 * The census counts the table's rows that are older than the list.  A later
 * insertion does not change that number, and an update or a deletion lowers it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "analysis/conflicts.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "worklist/worklist.h"

/* The census of a DELETE that can be evaluated again at any time. */
#define NOTHING_COUNTED ""

/* A text without spaces that no other database has, nor a restored copy. */
char *
database_identity(void)
{
	return psprintf(UINT64_FORMAT "/%u;", GetSystemIdentifier(), MyDatabaseId);
}

/* The visible rows, or if there is a horizon, those that were made before it. */
static int64
count_rows(Oid table, TransactionId horizon)
{
	int64 count = 0;
	ListCell *lc;

	foreach(lc, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(lc), NoLock);

		if (rel->rd_rel->relkind == RELKIND_RELATION)
		{
			TableScanDesc scan =
				table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
			HeapTuple tuple;

			while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
				count += !TransactionIdIsValid(horizon) ||
						 TransactionIdPrecedes(
							 HeapTupleHeaderGetXmin(tuple->t_data), horizon);
			table_endscan(scan);
		}
		table_close(rel, NoLock);
	}
	return count;
}

static char *
table_identity(Oid table)
{
	return psprintf("%s%u", database_identity(), table);
}

static bool
only_deletes(const Listing *listing)
{
	ListCell *lc;

	foreach(lc, listing->level->mergeActionList)
	{
		MergeAction *action = lfirst(lc);

		if (action->commandType != CMD_DELETE &&
			!(action->commandType == CMD_NOTHING &&
			  merge_action_rows(action) != ROWS_OF_SOURCE_ONLY))
			return false;
	}
	return listing->level->commandType == CMD_DELETE ||
		   listing->level->commandType == CMD_MERGE;
}

/* Would the query draw other values, write again, or find what triggers have done? */
static bool
is_unrepeatable(const Listing *listing, const Footprint *query)
{
	ListCell *read;
	ListCell *write;

	foreach(read, query->reads)
	{
		foreach(write, listing->footprint->writes)
		{
			if (((Access *) lfirst(write))->cause != CAUSE_STATEMENT &&
				write_affects(lfirst(write), lfirst(read)))
				return true;
		}
	}
	return query->draws || query->writes != NIL ||
		   query->unknown_writer != NULL;
}

/*
 * Under the list's snapshot, when the run has deleted so many rows already.  NULL
 * if the statement is no DELETE that could be evaluated again.
 */
char *
census_take(const Listing *listing, int64 rows_deleted)
{
	Query *query;
	Footprint *footprint;
	int readings = 0;
	ListCell *lc;

	if (!only_deletes(listing))
		return NULL;
	query = listing_query(listing, NIL, 0);
	footprint = footprint_in_depth((Node *) query);
	if (is_unrepeatable(listing, footprint))
		return NULL;

	foreach(lc, footprint->reads)
		readings +=
			relations_overlap(((Access *) lfirst(lc))->relid, listing->table);
	if (readings == 1 && footprint->unknown_reader == NULL &&
		listing->footprint->unknown_writer == NULL &&
		why_rows_may_vary(query) == NULL)
		return NOTHING_COUNTED;
	return psprintf("%s %u " INT64_FORMAT, table_identity(listing->table),
					GetActiveSnapshot()->xmax,
					count_rows(listing->table, InvalidTransactionId) +
						rows_deleted);
}

/* Has a row been written to another table that the list was made from? */
static bool
others_have_new_rows(const Listing *listing, TransactionId horizon)
{
	ListCell *lc;

	foreach(lc,
			footprint_in_depth((Node *) listing_query(listing, NIL, 0))->reads)
	{
		Oid relid = ((Access *) lfirst(lc))->relid;

		if (!relations_overlap(relid, listing->table) &&
			count_rows(relid, horizon) !=
				count_rows(relid, InvalidTransactionId))
			return true;
	}
	return false;
}

/* Is it known that nobody else has changed what the list was made from? */
bool
census_agrees(const char *census, const Listing *listing, int64 rows_deleted)
{
	char *identity = psprintf("%s ", table_identity(listing->table));
	TransactionId horizon = InvalidTransactionId;

	if (strcmp(census, NOTHING_COUNTED) == 0)
		return false;

	/* A restore makes all rows anew, so then only their number can tell. */
	if (strncmp(census, identity, strlen(identity)) == 0)
		horizon = (TransactionId) strtoul(strchr(census, ' '), NULL, 10);
	return count_rows(listing->table, horizon) + rows_deleted ==
			   pg_strtoint64(strrchr(census, ' ')) &&
		   !others_have_new_rows(listing, horizon);
}
