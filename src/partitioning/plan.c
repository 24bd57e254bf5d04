/*
 * plan.c
 *	  plan(): the packages that a run would have, with exact counts and advice.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "partitioning/divide.h"
#include "partitioning/limit.h"
#include "support/arguments.h"
#include "support/catalog.h"

#define BAR_WIDTH 40

/* A package is outsized if it has this many times the mean of the others. */
#define SKEW_FACTOR 4

/* Below this mean size, many packages cost more than their work. */
#define TINY_ROWS 100
#define MANY_PACKAGES 100

typedef struct Totals
{
	int64 total;
	Package *largest;
} Totals;

/*
 * Sum the rows of packages, that of the others included, and find the largest.
 */
static Totals
add_up(List *packages)
{
	Totals tally = {0, linitial(packages)};
	ListCell *lc;

	foreach(lc, packages)
	{
		Package *package = lfirst(lc);

		tally.total += package->rows;
		if (package->rows > tally.largest->rows)
			tally.largest = package;
	}
	return tally;
}

/*
 * Raise NOTICEs on skew, on tiny packages, and on packages over the row limit.
 */
static void
advise(const Totals *tally, List *packages, int64 limit)
{
	const Package *largest = tally->largest;
	int count = list_length(packages);
	int oversized = 0;
	const Package *example = NULL;
	ListCell *lc;

	if (count > 1 && !largest->is_others && largest->rows >= TINY_ROWS &&
		largest->rows * (count - 1) >=
			SKEW_FACTOR * (tally->total - largest->rows) &&
		largest->rows * 20 >= tally->total)
		ereport(
			NOTICE,
			errmsg("the packages are skewed: \"%s\" holds %.0f%% of the rows",
				   largest->name, 100.0 * largest->rows / tally->total),
			errdetail(
				"No run can be more than %.1f times as fast as on one core.",
				(double) tally->total / largest->rows),
			errhint("Use subdivide(), or a key with more even values."));

	if (count > MANY_PACKAGES && tally->total < (int64) count * TINY_ROWS)
		ereport(
			NOTICE,
			errmsg(
				"there are too many tiny packages: %d, with %.1f rows on average",
				count, (double) tally->total / count),
			errhint(
				"Unless each row is much work, use by_rows() or by_hash()."));

	foreach(lc, packages)
	{
		Package *package = lfirst(lc);

		if (package->rows > limit && oversized++ == 0)
			example = package;
	}
	if (example != NULL)
		ereport(
			NOTICE,
			errmsg(
				"package \"%s\" has %lld rows, which is over the limit of %lld",
				example->name, (long long) example->rows, (long long) limit),
			errdetail_plural("%d package would fail.",
							 "%d packages would fail.", oversized, oversized),
			errhint("Use a finer partitioning, or raise max_rows."));
}

/* Add a package's line to the result of plan(). */
static void
return_package(FunctionCallInfo fcinfo, const Partitioning *partitioning,
			   const Package *package, const Totals *tally)
{
	CatalogRow row = {0};
	char bar[BAR_WIDTH + 1] = {0};

	if (!package->is_others)
	{
		row_set(&row, 0, Int32GetDatum(package->id));
		row_set_text(&row, 1, package_id(partitioning->name, package->name));
		row_set(&row, 2, Int32GetDatum(package->level));
	}
	row_set_text(&row, 3, package->selection);

	/* whole() has no source to count. */
	if (tally->largest != NULL)
	{
		int64 most = Max(tally->largest->rows, 1);

		memset(bar, '#', (package->rows * BAR_WIDTH + most - 1) / most);
		row_set(&row, 4, Int64GetDatum(package->rows));
		row_set(
			&row, 5,
			NumericGetDatum(int64_div_fast_to_numeric(
				(int64) (10000.0 * package->rows / Max(tally->total, 1) + 0.5),
				4)));
		row_set_text(&row, 6, bar);
	}
	row_return(&row, fcinfo);
}

/* SQL: plan(by) */
PG_FUNCTION_INFO_V1(partexec_plan);
Datum
partexec_plan(PG_FUNCTION_ARGS)
{
	Partitioning *partitioning = partitioning_argument(fcinfo, 0);
	Totals tally = {0};
	Division *division;
	List *packages;
	ListCell *lc;

	require_argument(fcinfo, 0, "by");
	InitMaterializedSRF(fcinfo, 0);
	partitioning_open(partitioning);
	division = divide_and_count(partitioning);
	packages = division->packages;

	if (partitioning->ncuts > 0)
	{
		Package *others = division_others(partitioning, packages);

		others->rows = division->uncovered_rows;
		tally = add_up(lappend(list_copy(packages), others));
		advise(&tally, packages, row_limit(partitioning->max_rows));
		if (others->rows > 0)
			packages = lappend(packages, others);
	}

	foreach(lc, packages)
		return_package(fcinfo, partitioning, lfirst(lc), &tally);
	return (Datum) 0;
}
