/*
 * limit.c
 *	  The limit on the rows of a partition or package.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/guc.h"

#include "partitioning/limit.h"
#include "partitioning/predicate.h"

#define DEFAULT_MAX_ROWS 2000000000

/* How far too low the estimate for a view or foreign table is allowed to be. */
#define ESTIMATE_MARGIN 100

static int max_partition_rows = DEFAULT_MAX_ROWS;

/* Define the setting partexec.max_partition_rows. */
void
limit_init(void)
{
	DefineCustomIntVariable(
		"partexec.max_partition_rows",
		"Sets the most rows that a package or a managed partition may have.",
		NULL, &max_partition_rows, DEFAULT_MAX_ROWS, 1, PG_INT32_MAX, PGC_SUSET,
		0, NULL, NULL, NULL);
}

/* The lower of the requested limit and the setting.  Zero requests no limit. */
int64
row_limit(int64 requested)
{
	return requested > 0 ? Min(requested, max_partition_rows)
						 : max_partition_rows;
}

/* Analyze a query for a source's rows, without columns. */
static Sql *
select_from(Oid source, const char *tail)
{
	return sql_analyze(
		psprintf("SELECT FROM %s %s", relation_sql_name(source), tail));
}

/*
 * Must rows be counted, given an estimate of them?  An estimate proves nothing,
 * so it spares a count only where the limit is in the billions, and the
 * estimate nowhere near.
 */
bool
estimate_may_exceed(double rows, int64 limit)
{
	return limit < DEFAULT_MAX_ROWS || rows * ESTIMATE_MARGIN > (double) limit;
}

/*
 * Can a package have more rows than the limit, so that they must be counted?
 * The size of a table proves how many rows it can have.
 */
bool
selection_may_exceed(const Partitioning *partitioning, int64 limit)
{
	double pages;
	Sql *sql;

	if (partitioning->ncuts == 0)
		return false;

	pages = source_pages(partitioning->source);
	if (pages >= 0)
		return pages * MaxHeapTuplesPerPage > limit;

	sql = select_from(partitioning->source, "");
	return estimate_may_exceed(sql_plan(sql)->planTree->plan_rows, limit);
}

/*
 * The rows of the source in a package; the count stops once it is past the
 * limit.
 */
uint64
count_selection(const Partitioning *partitioning, const Package *package,
				List *filters, int64 limit)
{
	Sql *sql = select_from(partitioning->source,
						   psprintf("LIMIT " INT64_FORMAT, limit + 1));

	sql_add_package(sql, partitioning, package);
	sql_add_filters(sql, filters);
	return sql_run(sql, NULL, NULL);
}

/*
 * Fail a package that has more rows than the limit.  "verb" says what it does
 * with them.
 */
void
check_row_limit(const Package *package, const char *verb, uint64 rows,
				int64 limit)
{
	if (rows > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("package \"%s\" %s more than %lld rows", package->name,
					   verb, (long long) limit),
				errhint("Use a finer partitioning, or raise max_rows."));
}
