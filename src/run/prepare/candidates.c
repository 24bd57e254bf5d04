/*
 * candidates.c
 *	  The tables and keys that a run with no "by" could be cut by, best first.
 */
#include "postgres.h"

#include <math.h>

#include "utils/typcache.h"

#include "run/prepare/preparation.h"

/* Ranges: enough to keep all workers busy to the end, in short transactions. */
#define RANGES_PER_WORKER 4
#define MIN_RANGE_ROWS 1000
#define MAX_RANGE_ROWS 100000
#define MAX_RANGES 100000

/* Wide rows fill a package of the least size by their bytes. */
#define MIN_RANGE_BYTES (8 * 1024 * 1024)

/* Below this, a range of keys has rows in most pages. */
#define MIN_CORRELATION 0.5

/* Where each package scans the table or a spool of it, few are best. */
#define MAX_SCANNING_ROWS 10000000

int debug_package_rows = 0;

static int
compare_sizes(const ListCell *a, const ListCell *b)
{
	double left = source_rows(lfirst_oid(a));
	double right = source_rows(lfirst_oid(b));

	return (left < right) - (left > right);
}

static bool
is_change(const Access *write)
{
	return write->cause == CAUSE_STATEMENT && write->command != CMD_INSERT &&
		   write->query->onConflict == NULL;
}

/* Does a statement update or delete rows that it has looked for? */
bool
changes_rows(List *previews)
{
	ListCell *lc;
	ListCell *write;

	foreach(lc, previews)
	{
		Preview *preview = lfirst(lc);

		if (preview->is_analyzed)
		{
			foreach(write, preview->own->writes)
			{
				if (is_change(lfirst(write)))
					return true;
			}
		}
	}
	return false;
}

/* The tables that the statements change, then those that they read by size. */
List *
tables_involved(const Preparation *preparation, List *previews, bool with_views)
{
	List *changed = NIL;
	List *read = NIL;
	ListCell *preview;
	ListCell *lc;

	foreach(preview, previews)
	{
		Footprint *footprint = ((Preview *) lfirst(preview))->own;

		if (footprint == NULL)
			continue;
		foreach(lc, list_concat_copy(footprint->writes, footprint->reads))
		{
			Access *access = lfirst(lc);

			if (access->cause != CAUSE_STATEMENT ||
				list_member_oid(preparation->own_tables, access->relid) ||
				(!with_views && get_rel_relkind(access->relid) == RELKIND_VIEW))
				continue;
			if (access->command == CMD_SELECT)
				read = list_append_unique_oid(read, access->relid);
			else if (is_change(access))
				changed = list_append_unique_oid(changed, access->relid);
		}
	}
	list_sort(read, compare_sizes);
	return list_concat_unique_oid(changed, read);
}

/* The source's columns, those with the most values first. */
static List *
columns_by_variety(Oid source)
{
	List *attnums = NIL;

	for (int attnum = 1; attnum <= columns_of_relation(source); attnum++)
	{
		int position = 0;

		if (!column_exists(source, attnum))
			continue;
		while (position < list_length(attnums) &&
			   column_variety(source, list_nth_int(attnums, position)) >=
				   column_variety(source, attnum))
			position++;
		attnums = list_insert_nth_int(attnums, position, attnum);
	}
	return attnums;
}

/* Lists of columns: the primary key, each indexed column, and then each other. */
List *
candidate_keys(Oid source)
{
	List *primary = primary_key_columns(source);
	List *keys = primary ? list_make1(primary) : NIL;
	List *others = NIL;
	ListCell *lc;

	foreach(lc, columns_by_variety(source))
	{
		List *column = list_make1_int(lfirst_int(lc));

		if (column_is_indexed(source, lfirst_int(lc)))
			keys = list_append_unique(keys, column);
		else
			others = lappend(others, column);
	}
	return list_concat(keys, others);
}

/* How many rows of a table are worth a package of their own. */
int64
fewest_rows(const Preparation *preparation, Oid source)
{
	double row_bytes = OidIsValid(source)
						   ? source_bytes(source) / Max(source_rows(source), 1)
						   : 0;
	double rows = Min(MIN_RANGE_ROWS, MIN_RANGE_BYTES / Max(row_bytes, 1));

	if (debug_package_rows > 0)
		return debug_package_rows;
	return (int64) Max(
		Min(rows, (double) preparation->run->request.max_rows / 2), 1);
}

/* Short transactions matter where rows are locked. */
static bool
only_adds_rows(const Preparation *preparation, List *previews)
{
	TargetMode method = preparation->run->target.method;
	ListCell *lc;
	ListCell *query;

	foreach(lc, previews)
	{
		Preview *preview = lfirst(lc);

		if (!preview->is_analyzed || preview->own->locks_rows ||
			preview->own->is_volatile)
			return false;
		foreach(query, preview->queries)
		{
			if (lfirst_node(Query, query)->onConflict != NULL)
				return false;
		}
	}
	return !changes_rows(previews) && method != MODE_REPLACE;
}

static int64
fewest_packages(const Preparation *preparation, Oid source)
{
	int workers = Min(preparation->run->request.workers, MAX_RANGES);
	double most =
		Min(MAX_SCANNING_ROWS, preparation->run->request.max_rows / 2.0);

	return Min(workers * (1 + (int64) (source_rows(source) / most / workers)),
			   MAX_RANGES);
}

static int64
range_rows(const Preparation *preparation, List *previews, Oid source,
		   AttrNumber attnum)
{
	double rows = source_rows(source);
	double size = rows / RANGES_PER_WORKER / preparation->run->request.workers;
	double most = Min(MAX_RANGE_ROWS, preparation->run->request.max_rows / 2.0);

	if (debug_package_rows > 0)
		return debug_package_rows;

	/* A little more than a share, as the last range gets what is left. */
	if (size > MAX_RANGE_ROWS && only_adds_rows(preparation, previews) &&
		fabs(column_correlation(source, attnum)) < MIN_CORRELATION)
		return (int64) (1.05 * rows /
						(double) fewest_packages(preparation, source));

	/* Whoever names a column wants to see packages. */
	if (preparation->run->request.by == NULL)
		size = Max(size, (double) fewest_rows(preparation, source));
	return (int64) Max(Max(Min(size, most), rows / MAX_RANGES), 1);
}

static int64
hash_packages(const Preparation *preparation, List *previews, Oid source)
{
	double size = debug_package_rows > 0   ? debug_package_rows
				  : changes_rows(previews) ? MAX_RANGE_ROWS
										   : INFINITY;

	return Max(fewest_packages(preparation, source),
			   (int64) Min(source_rows(source) / size,
						   debug_package_rows > 0 ? 8 : MAX_RANGES));
}

/*
 * An open partitioning by these columns: ranges if an index has them in order, or
 * else a hash.  NULL if the user may not read them, or their type allows neither.
 */
Partitioning *
partitioning_by(const Preparation *preparation, List *previews, Oid source,
				List *attnums)
{
	Cut cut = {.attnums = attnums, .roughly = true};
	bool has_order = true;
	bool has_hash = list_length(attnums) == 1;
	Partitioning *partitioning;
	ListCell *lc;

	foreach(lc, attnums)
	{
		TypeCacheEntry *type =
			lookup_type_cache(getBaseType(get_atttype(source, lfirst_int(lc))),
							  TYPECACHE_LT_OPR | TYPECACHE_HASH_EXTENDED_PROC);

		if (!column_is_readable(source, lfirst_int(lc)))
			return NULL;
		has_order &= OidIsValid(type->lt_opr);
		has_hash &= OidIsValid(type->hash_extended_proc);
	}
	if (!has_order && !has_hash)
		return NULL;

	cut.method = has_order && (!has_hash ||
							   column_is_indexed(source, linitial_int(attnums)))
					 ? METHOD_ROWS
					 : METHOD_HASH;
	cut.size =
		cut.method == METHOD_HASH
			? hash_packages(preparation, previews, source)
			: range_rows(preparation, previews, source, linitial_int(attnums));
	partitioning = partitioning_of_cut(source, &cut);
	partitioning_open(partitioning);
	return partitioning;
}
