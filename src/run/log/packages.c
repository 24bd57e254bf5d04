/*
 * packages.c
 *	  The table partexec.package_chunk: the fixed packages of each run.
 *
 * Many packages share a row, as a row for each would take longer to write than
 * small packages take to run.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "run/log/log.h"
#include "support/catalog.h"

#define CHUNK_SIZE 256

/* The chunk that holds a run's filters instead of packages. */
#define FILTER_CHUNK (-1)

static void
store_chunk(int64 run_id, int chunk, List *texts)
{
	CatalogRow row = {0};

	row_set(&row, 0, Int64GetDatum(run_id));
	row_set(&row, 1, Int32GetDatum(chunk));
	row_set_texts(&row, 2, texts);
	catalog_insert("package_chunk", &row);
}

static List *
load_chunk(int64 run_id, int chunk, Snapshot snapshot)
{
	Datum keys[] = {Int64GetDatum(run_id), Int32GetDatum(chunk)};
	CatalogScan *scan =
		catalog_scan("package_chunk", "package_chunk_pkey", 2, keys, snapshot);
	List *texts = catalog_next(scan) ? row_texts(&scan->row, 2) : NIL;

	catalog_end(scan);
	return texts;
}

/* Packages that are within a factor of two keep the order of their keys. */
static int
size_class(const Package *package)
{
	return pg_leftmost_one_pos64(package->rows + 1);
}

/* By level, and the largest first, so that none runs alone at the end. */
static int
compare_turns(const ListCell *left, const ListCell *right)
{
	const Package *a = lfirst(left);
	const Package *b = lfirst(right);

	if (a->level != b->level)
		return a->level < b->level ? -1 : 1;
	if (size_class(a) != size_class(b))
		return size_class(b) - size_class(a);
	return a->id - b->id;
}

void
filters_store(const Run *run, List *filters)
{
	int nestlevel = portable_settings_push();
	List *texts = NIL;
	ListCell *lc;

	foreach(lc, filters)
		texts = lappend(texts, filter_encode(lfirst(lc)));
	if (texts != NIL)
		store_chunk(run->id, FILTER_CHUNK, texts);
	settings_pop(nestlevel);
}

/* With several sections, ids have no gaps, so that the next can go on from them. */
void
packages_number(const Run *run, List *packages)
{
	ListCell *lc;

	foreach(lc, packages)
	{
		if (run_has_sections(run))
			((Package *) lfirst(lc))->id = foreach_current_index(lc) + 1;
	}
}

/* Remove a chunk, and return what it had. */
static List *
take_chunk(int64 run_id, int chunk)
{
	Datum keys[] = {Int64GetDatum(run_id), Int32GetDatum(chunk)};
	List *texts = load_chunk(run_id, chunk, NULL);

	catalog_delete_all("package_chunk", "package_chunk_pkey", 2, keys);
	return texts;
}

/* A section's packages are named after its statement, and follow those before. */
static char *
encode_in_section(const Run *run, const Package *package)
{
	Package stored = *package;

	stored.id += run->plan.section.first_package;
	if (run_has_sections(run))
		stored.name = psprintf("%d: %s", run->plan.section.first_statement + 1,
							   package->name);
	return package_encode(run->plan.partitioning, &stored);
}

/* Add the current section's packages, and set what the run's row says about them. */
void
packages_store(Run *run, List *packages)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec chunk", ALLOCSET_DEFAULT_SIZES);
	int nestlevel = portable_settings_push();
	int first = run->plan.packages;
	List *texts = packages != NIL && first % CHUNK_SIZE != 0
					  ? take_chunk(run->id, first / CHUNK_SIZE)
					  : NIL;
	ListCell *lc;

	Assert(first == run->plan.section.first_package);
	list_sort(packages, compare_turns);
	run->plan.packages += list_length(packages);
	foreach(lc, packages)
	{
		Package *package = lfirst(lc);
		ListCell *next = lnext(packages, lc);
		int end = first + foreach_current_index(lc) + 1;
		MemoryContext old;

		run->plan.weight += package->rows + 1;
		if (next == NULL || ((Package *) lfirst(next))->level != package->level)
			run->plan.level_ends =
				lappend(run->plan.level_ends, psprintf("%d", end));

		old = MemoryContextSwitchTo(scratch);
		texts = lappend(texts, encode_in_section(run, package));
		if (next == NULL || end % CHUNK_SIZE == 0)
		{
			CHECK_FOR_INTERRUPTS();
			store_chunk(run->id, (end - 1) / CHUNK_SIZE, texts);
			MemoryContextReset(scratch);
			texts = NIL;
		}
		MemoryContextSwitchTo(old);
	}
	settings_pop(nestlevel);
	MemoryContextDelete(scratch);
}

/* Remove the packages of the current section, and their log. */
void
packages_forget(Run *run)
{
	int first = run->plan.section.first_package;

	for (int chunk = first / CHUNK_SIZE;
		 chunk * CHUNK_SIZE < run->plan.packages; chunk++)
	{
		List *kept = list_truncate(take_chunk(run->id, chunk),
								   Max(first - chunk * CHUNK_SIZE, 0));

		if (kept != NIL)
			store_chunk(run->id, chunk, kept);
	}
	log_delete_after(run->id, first);
	run->plan.packages = first;
	run->plan.weight = 0;
	run->plan.level_ends = NIL;
}

PackageReader *
package_reader_create(int64 run_id, const Partitioning *partitioning,
					  Snapshot snapshot)
{
	PackageReader *reader = palloc0(sizeof(PackageReader));

	reader->run_id = run_id;
	reader->partitioning = partitioning;
	reader->snapshot = snapshot;
	reader->context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec chunk", ALLOCSET_DEFAULT_SIZES);
	return reader;
}

Package *
package_read(PackageReader *reader, int ordinal)
{
	if (reader->texts == NIL || reader->chunk != ordinal / CHUNK_SIZE)
	{
		MemoryContext old = MemoryContextSwitchTo(reader->context);

		reader->texts = NIL;
		MemoryContextReset(reader->context);
		reader->chunk = ordinal / CHUNK_SIZE;
		reader->texts =
			load_chunk(reader->run_id, reader->chunk, reader->snapshot);
		MemoryContextSwitchTo(old);
	}

	if (ordinal % CHUNK_SIZE >= list_length(reader->texts))
		elog(ERROR, "run " INT64_FORMAT " has no package number %d",
			 reader->run_id, ordinal);
	return package_decode(reader->partitioning,
						  list_nth(reader->texts, ordinal % CHUNK_SIZE));
}

List *
packages_read(PackageReader *reader, int first, int end)
{
	List *packages = NIL;

	for (int ordinal = first; ordinal < end; ordinal++)
	{
		CHECK_FOR_INTERRUPTS();
		packages = lappend(packages, package_read(reader, ordinal));
	}
	return packages;
}

List *
filters_load(const Run *run)
{
	List *filters = run->request.masks || run->request.delta
						? load_chunk(run->id, FILTER_CHUNK, NULL)
						: NIL;
	ListCell *lc;

	foreach(lc, filters)
		lfirst(lc) = filter_decode(run->plan.partitioning->source, lfirst(lc));
	return filters;
}
