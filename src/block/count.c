/*
 * count.c
 *	  The row limit on packages that foreign servers compute.
 *
 * Counting through postgres_fdw would fetch every row, so the servers count.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "block/share.h"
#include "internals/compat.h"
#include "partitioning/limit.h"
#include "remote/fetch.h"

/* Like selection_may_exceed(), but asks no server: some may not be needed. */
bool
job_needs_count(const Job *job)
{
	Oid source = job->partitioning->source;

	if (job->partitioning->ncuts == 0 ||
		get_rel_relkind(source) == RELKIND_VIEW || source_pages(source) >= 0)
		return selection_may_exceed(job->partitioning, job->max_rows);
	return estimate_may_exceed(source_rows(source), job->max_rows);
}

/*
 * For each share, make a shipment that returns its package's id and the number
 * of rows that it selects.  A package whose count cannot be shipped is checked
 * here and now.
 */
static List *
ship_counts(const Job *job, List *shares, TupleDesc columns)
{
	Job counting = *job;
	List *counts = NIL;
	ListCell *lc;

	counting.statement = statement_of_block(
		psprintf("SELECT partexec.partition_id(), pg_catalog.count(*) FROM %s",
				 relation_sql_name(job->partitioning->source)),
		columns);
	check_rights_on_relations(counting.statement);

	foreach(lc, shares)
	{
		Package *package = ((Share *) lfirst(lc))->package;
		Shipment *count =
			&share_for_package(&counting, package, true)->shipment;

		if (count->mapping != NULL)
			counts = lappend(counts, count);
		else
			check_row_limit(
				package, "selects",
				count_selection(job->partitioning, package, NIL, job->max_rows),
				job->max_rows);
	}
	return counts;
}

/* Fail if the package of a remote share selects more than max_rows. */
void
check_remote_selections(const Job *job, List *shares)
{
	TupleDesc columns = CreateTemplateTupleDesc(2);
	TupleTableSlot *row;
	Remotes *remotes;
	ListCell *lc;

	TupleDescInitEntry(columns, 1, "id", INT4OID, -1, 0);
	TupleDescInitEntry(columns, 2, "rows", INT8OID, -1, 0);
	row = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	remotes = remotes_begin(ship_counts(job, shares, columns), columns, 1);

	while (remotes_next(remotes, row))
	{
		int64 rows = DatumGetInt64(row->tts_values[1]);

		if (rows <= job->max_rows)
			continue;
		foreach(lc, shares)
		{
			Package *package = ((Share *) lfirst(lc))->package;

			if (package->id == DatumGetInt32(row->tts_values[0]))
				check_row_limit(package, "selects", rows, job->max_rows);
		}
	}
}
