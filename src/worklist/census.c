/*
 * census.c
 *	  Noticing that others have taken rows from a table since it was listed.
 *
 * A DELETE of duplicates lists all copies but one.  If another connection then
 * deletes that one, a resumed run would delete the last.  It cannot simply
 * evaluate its conditions again, as its own deletions can have changed what they
 * find.  So it does that only if rows are missing which it has not deleted.
 *
 * The census counts the rows that are older than the list.  A later insertion
 * does not change that number, and an update or a deletion lowers it.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "worklist/worklist.h"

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

/* Under the list's snapshot, when the run has deleted so many rows already. */
char *
census_take(Oid table, int64 rows_deleted)
{
	return psprintf("%s %u " INT64_FORMAT, table_identity(table),
					GetActiveSnapshot()->xmax,
					count_rows(table, InvalidTransactionId) + rows_deleted);
}

/* Are all rows there that the run has not deleted? */
bool
census_agrees(const char *census, Oid table, int64 rows_deleted)
{
	char *identity = psprintf("%s ", table_identity(table));
	TransactionId horizon =
		(TransactionId) strtoul(strchr(census, ' '), NULL, 10);

	/* A restore makes all rows anew, so then only their number can tell. */
	if (strncmp(census, identity, strlen(identity)) != 0)
		horizon = InvalidTransactionId;
	return count_rows(table, horizon) + rows_deleted ==
		   pg_strtoint64(strrchr(census, ' '));
}
