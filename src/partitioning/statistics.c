/*
 * statistics.c
 *	  A source's size, and what the planner knows of its columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_statistic.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "partitioning/definition.h"

/*
 * Sum the pages and the estimated rows of a source and its descendants.
 * Returns false if some of the rows are not stored here, as those of a view or
 * a foreign table.
 */
static bool
measure(Oid source, double *pages, double *rows)
{
	bool stored = true;
	ListCell *lc;

	*pages = *rows = 0;
	foreach(lc, find_all_inheritors(source, AccessShareLock, NULL))
	{
		Relation rel = try_relation_open(lfirst_oid(lc), AccessShareLock);
		BlockNumber estimated_pages;
		double estimated_rows;
		double visible;

		if (rel == NULL)
			continue;
		if (RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
			*pages += RelationGetNumberOfBlocks(rel);
		else if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
			stored = false;
		if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		{
			estimate_rel_size(rel, NULL, &estimated_pages, &estimated_rows,
							  &visible);
			*rows += Max(estimated_rows, 0);
		}
		relation_close(rel, NoLock);
	}
	return stored;
}

/*
 * The pages of a source with all partitions, or -1 if it is not all stored
 * here.
 */
double
source_pages(Oid source)
{
	double pages;
	double rows;

	return measure(source, &pages, &rows) ? pages : -1;
}

/* The bytes in the main forks of a relation and of its TOAST table. */
static double
relation_bytes(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	double bytes = 0;

	if (rel == NULL)
		return 0;
	if (RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
		bytes = (double) RelationGetNumberOfBlocks(rel) * BLCKSZ;
	if (OidIsValid(rel->rd_rel->reltoastrelid))
		bytes += relation_bytes(rel->rd_rel->reltoastrelid);
	relation_close(rel, AccessShareLock);
	return bytes;
}

/*
 * The size of a source with all its partitions and TOAST tables, but without
 * indexes.  Views and foreign tables count as zero.
 */
double
source_bytes(Oid source)
{
	double bytes = 0;
	ListCell *lc;

	foreach(lc, find_all_inheritors(source, AccessShareLock, NULL))
		bytes += relation_bytes(lfirst_oid(lc));
	return bytes;
}

/* The planner's estimate for a table with all partitions; zero for a view. */
double
source_rows(Oid source)
{
	double pages;
	double rows;

	measure(source, &pages, &rows);
	return rows;
}

/* A column's row of pg_statistic, which the caller must release, or NULL. */
static HeapTuple
column_statistics(Oid source, AttrNumber attnum)
{
	return SearchSysCache3(
		STATRELATTINH, ObjectIdGetDatum(source), Int16GetDatum(attnum),
		BoolGetDatum(get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE));
}

/*
 * The correlation of a column's order with the table's, or 1 if there are no
 * statistics.
 */
double
column_correlation(Oid source, AttrNumber attnum)
{
	HeapTuple tuple = column_statistics(source, attnum);
	double correlation = statistics_correlation(tuple, 1);

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return correlation;
}

/*
 * The correlation in a row of pg_statistic, or "otherwise" if the row is NULL
 * or has none.
 */
double
statistics_correlation(HeapTuple statistics, double otherwise)
{
	AttStatsSlot slot;
	double correlation;

	if (statistics == NULL ||
		!get_attstatsslot(&slot, statistics, STATISTIC_KIND_CORRELATION,
						  InvalidOid, ATTSTATSSLOT_NUMBERS))
		return otherwise;
	correlation = slot.numbers[0];
	free_attstatsslot(&slot);
	return correlation;
}

/* About how many values a column has, or zero if there are no statistics. */
double
column_variety(Oid source, AttrNumber attnum)
{
	HeapTuple tuple = column_statistics(source, attnum);
	double distinct;

	if (tuple == NULL)
		return 0;
	distinct = ((Form_pg_statistic) GETSTRUCT(tuple))->stadistinct;
	ReleaseSysCache(tuple);
	return distinct >= 0 ? distinct : -distinct * source_rows(source);
}
