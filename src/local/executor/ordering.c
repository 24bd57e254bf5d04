/*
 * ordering.c
 *	  Sorting the rows of a group.
 *
 * Rows are sorted by one column at a time, and only those that tie look at the
 * next.  A column that has sort keys is sorted on their leading bits, then on
 * further bits where those tie.  Any other column is sorted by comparisons.
 * Each step thus divides a range into smaller ones, and skips those that hold
 * no wanted position, which makes top-k and percentiles take linear time.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "local/executor/ordering.h"
#include "local/executor/sortkey.h"

#define INSERTION_LIMIT 4
#define RANKING_BITS 6
#define RANKING_LIMIT (1 << RANKING_BITS)
#define RANKING_LANES 16
#define MAX_RADIX_BITS 11

/* Strings that agree on so many bytes are left to comparisons. */
#define MAX_DEPTH (8 * SORT_KEY_BYTES)

typedef struct OrderColumn
{
	SortKey key;
	SortSupportData support;
	struct Ordering *ordering;
} OrderColumn;

struct Ordering
{
	/* of the sort in progress */
	RowEntry *wanted;
	RowEntry *wanted_end;
	RowEntry *scratch;

	MemoryContext temporary; /* for what comparison functions leak */
	OrderColumn *end;
	OrderColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static void sort_by_column(OrderColumn *column, RowEntry *entries,
						   uint32 count);
static void sort_by_keys(OrderColumn *column, int depth, RowEntry *entries,
						 uint32 count);

/* Make an ordering with room for so many columns. */
Ordering *
ordering_create(int ncolumns)
{
	Ordering *ordering =
		palloc0(offsetof(Ordering, columns) + ncolumns * sizeof(OrderColumn));

	ordering->end = ordering->columns;
	ordering->temporary = AllocSetContextCreate(
		CurrentMemoryContext, "partexec ordering", ALLOCSET_SMALL_SIZES);
	return ordering;
}

/* Append a column to an ordering. */
void
ordering_add(Ordering *ordering, const RowColumn *column,
			 const SortGroupClause *clause, Oid collation)
{
	OrderColumn *added = ordering->end++;

	added->ordering = ordering;
	added->support.ssup_cxt = CurrentMemoryContext;
	added->support.ssup_collation = collation;
	added->support.ssup_nulls_first = clause->nulls_first;
	PrepareSortSupportFromOrderingOp(clause->sortop, &added->support);

	added->key.column = *column;
	added->key.kind = sort_key_kind(clause->sortop, collation);
	added->key.flip = added->support.ssup_reverse ? PG_UINT64_MAX : 0;
}

/*
 * Return "C" in place of a collation that brings the same strings together, for
 * a sort that only has to put equal values side by side.
 */
Oid
grouping_collation(const SortGroupClause *clause, Oid collation)
{
	if (OidIsValid(collation) && get_opcode(clause->eqop) == F_TEXTEQ &&
		get_collation_isdeterministic(collation))
		return C_COLLATION_OID;
	return collation;
}

/* Has this range several rows, and does it hold a wanted position? */
static inline bool
needs_sorting(const OrderColumn *column, const RowEntry *entries, uint32 count)
{
	return count > 1 && entries < column->ordering->wanted_end &&
		   entries + count > column->ordering->wanted;
}

static inline void
swap_entries(RowEntry *a, RowEntry *b)
{
	RowEntry saved = *a;

	*a = *b;
	*b = saved;
}

/* Compare two rows in one column, by its operator class. */
static int
compare_column(OrderColumn *column, const Row *a, const Row *b)
{
	const RowColumn *stored = &column->key.column;
	MemoryContext temporary = column->ordering->temporary;
	MemoryContext caller = MemoryContextSwitchTo(temporary);
	int result = ApplySortComparator(
		row_value(a, stored), row_is_null(a, stored), row_value(b, stored),
		row_is_null(b, stored), &column->support);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(temporary);
	return result;
}

/* Compare by this column and all that follow. */
static inline int
compare_entries(const RowEntry *a, const RowEntry *b, OrderColumn *column)
{
	OrderColumn *end = column->ordering->end;
	int result;

	do
		result = compare_column(column, a->row, b->row);
	while (result == 0 && ++column < end);
	return result;
}

#define ST_SORT quicksort_entries
#define ST_ELEMENT_TYPE RowEntry
#define ST_COMPARE(a, b, column) compare_entries(a, b, column)
#define ST_COMPARE_ARG_TYPE OrderColumn
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/*
 * Sort a range with the comparison functions, from this column on.  While only
 * a small part of it is wanted, partition around a pivot and skip the rest.
 */
static void
sort_by_comparisons(OrderColumn *column, RowEntry *entries, uint32 count)
{
	Ordering *ordering = column->ordering;
	uint32 less = 0;
	uint32 greater = count;
	RowEntry pivot;

	if (!needs_sorting(column, entries, count))
		return;
	if (count <= 4 * (ordering->wanted_end - ordering->wanted))
	{
		quicksort_entries(entries, count, column);
		return;
	}

	check_stack_depth();
	pivot = entries[(uint64) murmurhash32(count) * count >> 32];
	for (uint32 i = 0; i < greater;)
	{
		int result = compare_entries(&entries[i], &pivot, column);

		CHECK_FOR_INTERRUPTS();
		if (result < 0)
			swap_entries(&entries[less++], &entries[i++]);
		else if (result > 0)
			swap_entries(&entries[--greater], &entries[i]);
		else
			i++;
	}
	sort_by_comparisons(column, entries, less);
	sort_by_comparisons(column, entries + greater, count - greater);
}

/* Sort rows that are not NULL in this column. */
static void
sort_values(OrderColumn *column, int depth, RowEntry *entries, uint32 count)
{
	if (depth < MAX_DEPTH &&
		sort_keys_load(&column->key, entries, count, depth))
		sort_by_keys(column, depth, entries, count);
	else
		sort_by_comparisons(column, entries, count);
}

/* Sort rows that tie in this column by the following ones, if there are any. */
static void
sort_by_next_column(OrderColumn *column, RowEntry *entries, uint32 count)
{
	if (column + 1 == column->ordering->end)
		return;
	check_stack_depth();
	sort_by_column(column + 1, entries, count);
}

/* Sort rows that have the same sort key, whose values may yet differ. */
static void
sort_equal_keys(OrderColumn *column, int depth, RowEntry *entries, uint32 count)
{
	if (sort_key_is_exact(&column->key, entries[0].key))
		sort_by_next_column(column, entries, count);
	else if (column->key.kind == SORT_KEY_STRING)
		sort_values(column, depth + SORT_KEY_BYTES, entries, count);
	else
		sort_by_comparisons(column, entries, count);
}

/* The entries are in order of (key - base) >> shift; sort where that ties. */
static inline void
sort_runs(OrderColumn *column, int depth, RowEntry *entries, uint32 count,
		  uint64 base, int shift)
{
	uint32 start = 0;

	while (start + 1 < count && entries + start < column->ordering->wanted_end)
	{
		uint64 prefix = (entries[start].key - base) >> shift;
		uint32 end = start + 1;

		while (end < count && (entries[end].key - base) >> shift == prefix)
			end++;
		if (needs_sorting(column, entries + start, end - start))
		{
			if (shift == 0)
				sort_equal_keys(column, depth, entries + start, end - start);
			else
				sort_by_keys(column, depth, entries + start, end - start);
		}
		start = end;
	}
}

/* Sort a handful of entries by their sort keys. */
static void
insertion_sort(RowEntry *entries, uint32 count)
{
	for (uint32 i = 1; i < count; i++)
	{
		for (uint32 j = i; j > 0 && entries[j].key < entries[j - 1].key; j--)
			swap_entries(&entries[j], &entries[j - 1]);
	}
}

/* For each of RANKING_LANES tags, count the smaller ones among all. */
static inline void
count_smaller(const int32 *own, const int32 *tags, uint32 count, int32 *ranks)
{
#ifdef __GNUC__
	typedef int32 Lanes __attribute__((vector_size(16), aligned(4), may_alias));
	const Lanes *lanes = (const Lanes *) own;
	Lanes sums[4] = {{0}};

	/* True is -1 here. */
	for (uint32 i = 0; i < count; i++)
	{
		sums[0] -= lanes[0] > tags[i];
		sums[1] -= lanes[1] > tags[i];
		sums[2] -= lanes[2] > tags[i];
		sums[3] -= lanes[3] > tags[i];
	}
	memcpy(ranks, sums, sizeof(sums));
#else
	for (int lane = 0; lane < RANKING_LANES; lane++)
	{
		ranks[lane] = 0;
		for (uint32 i = 0; i < count; i++)
			ranks[lane] += own[lane] > tags[i];
	}
#endif
}

/*
 * Place each entry by counting the smaller ones.  That is quadratic, but it has
 * no branch to mispredict, and takes many entries at once.
 */
static void
ranking_sort(RowEntry *entries, uint32 count, uint64 base, int shift)
{
	int32 tags[RANKING_LIMIT + RANKING_LANES];
	int32 ranks[RANKING_LIMIT];
	RowEntry copies[RANKING_LIMIT];

	for (uint32 i = 0; i < count; i++)
	{
		copies[i] = entries[i];
		tags[i] =
			(int32) ((entries[i].key - base) >> shift << RANKING_BITS | i);
	}
	memset(tags + count, 0, RANKING_LANES * sizeof(int32));

	for (uint32 first = 0; first < count; first += RANKING_LANES)
		count_smaller(tags + first, tags, count, ranks + first);
	for (uint32 i = 0; i < count; i++)
		entries[ranks[i]] = copies[i];
}

/* Distribute by the leading bits of key - base, which has "width" bits. */
static pg_noinline void
radix_sort(OrderColumn *column, int depth, RowEntry *entries, uint32 count,
		   uint64 base, int width)
{
	RowEntry *scratch = column->ordering->scratch;
	int bits = Min(MAX_RADIX_BITS, pg_leftmost_one_pos32(count) - 3);
	int shift = width <= Min(MAX_RADIX_BITS, bits + 4) ? 0 : width - bits;
	uint32 nparts = 1 << (width - shift);
	uint32 ends[1 << MAX_RADIX_BITS];
	uint32 start = 0;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	memset(ends, 0, nparts * sizeof(uint32));
	for (uint32 i = 0; i < count; i++)
		ends[(entries[i].key - base) >> shift]++;
	for (uint32 part = 0; part < nparts; part++)
	{
		uint32 size = ends[part];

		ends[part] = start;
		start += size;
	}
	for (uint32 i = 0; i < count; i++)
		scratch[ends[(entries[i].key - base) >> shift]++] = entries[i];
	memcpy(entries, scratch, count * sizeof(RowEntry));

	start = 0;
	for (uint32 part = 0; part < nparts; start = ends[part++])
	{
		if (needs_sorting(column, entries + start, ends[part] - start))
			sort_by_keys(column, depth, entries + start, ends[part] - start);
	}
}

/*
 * Bring the entries with the least key to the front, and sort only those.  This
 * is for a range of which just the first position is wanted.
 */
static void
select_least(OrderColumn *column, int depth, RowEntry *entries, uint32 count,
			 uint64 least)
{
	uint32 found = 0;

	for (uint32 i = 0; i < count; i++)
	{
		if (entries[i].key == least)
			swap_entries(&entries[found++], &entries[i]);
	}
	if (found > 1)
		sort_equal_keys(column, depth, entries, found);
}

/*
 * Sort entries whose sort keys are loaded, by the method that suits their
 * number.  For strings, the keys begin at byte "depth".
 */
static void
sort_by_keys(OrderColumn *column, int depth, RowEntry *entries, uint32 count)
{
	uint64 least = PG_UINT64_MAX;
	uint64 greatest = 0;
	int width;

	if (count <= INSERTION_LIMIT)
	{
		insertion_sort(entries, count);
		sort_runs(column, depth, entries, count, 0, 0);
		return;
	}

	for (uint32 i = 0; i < count; i++)
	{
		least = Min(least, entries[i].key);
		greatest = Max(greatest, entries[i].key);
	}
	if (least == greatest)
	{
		sort_equal_keys(column, depth, entries, count);
		return;
	}

	width = pg_leftmost_one_pos64(greatest - least) + 1;
	if (column->ordering->wanted_end == entries + 1)
		select_least(column, depth, entries, count, least);
	else if (count <= RANKING_LIMIT)
	{
		int shift = Max(0, width - (31 - RANKING_BITS));

		ranking_sort(entries, count, least, shift);
		sort_runs(column, depth, entries, count, least, shift);
	}
	else
		radix_sort(column, depth, entries, count, least, width);
}

/* Move the NULLs to their end of the range, and return how many there are. */
static uint32
separate_nulls(const OrderColumn *column, RowEntry *entries, uint32 count)
{
	bool nulls_first = column->support.ssup_nulls_first;
	uint32 flags = 0;
	uint32 nfront = 0;

	for (uint32 i = 0; i < count; i++)
		flags |= row_has_nulls(entries[i].row);
	if (flags == 0)
		return 0;

	for (uint32 i = 0; i < count; i++)
	{
		if (row_is_null(entries[i].row, &column->key.column) == nulls_first)
			swap_entries(&entries[nfront++], &entries[i]);
	}
	return nulls_first ? nfront : count - nfront;
}

/* Sort a range by this column and all that follow. */
static void
sort_by_column(OrderColumn *column, RowEntry *entries, uint32 count)
{
	uint32 nnulls = separate_nulls(column, entries, count);
	bool nulls_first = column->support.ssup_nulls_first;
	RowEntry *nulls = nulls_first ? entries : entries + count - nnulls;
	RowEntry *values = nulls_first ? entries + nnulls : entries;

	if (needs_sorting(column, nulls, nnulls))
		sort_by_next_column(column, nulls, nnulls);
	if (needs_sorting(column, values, count - nnulls))
		sort_values(column, 0, values, count - nnulls);
}

/* Sort a group as far as the positions from "from" up to "to" require. */
void
ordering_sort(Ordering *ordering, const RowGroup *group, uint32 from, uint32 to)
{
	Assert(from <= to && to <= group->nrows);

	if (ordering->end == ordering->columns || group->nrows < 2)
		return;

	ordering->wanted = group->entries + from;
	ordering->wanted_end = group->entries + to;
	ordering->scratch = group->scratch;
	sort_by_column(ordering->columns, group->entries, group->nrows);
}

/* Compare by sort keys if they can tell.  Neither value is NULL. */
static pg_noinline int
compare_values(OrderColumn *column, const Row *a, const Row *b)
{
	RowEntry pair[2] = {{0, a}, {0, b}};

	if (sort_keys_load(&column->key, pair, 2, 0) && pair[0].key != pair[1].key)
		return pair[0].key < pair[1].key ? -1 : 1;
	return compare_column(column, a, b);
}

/* Compare two rows in one column, if possible without its operator class. */
static pg_attribute_always_inline int
compare_quickly(OrderColumn *column, const Row *a, const Row *b)
{
	const RowColumn *stored = &column->key.column;
	bool less;

	if (row_is_null(a, stored) || row_is_null(b, stored))
		return compare_column(column, a, b);
	if (row_values_identical(a, b, stored))
		return 0;

	if (column->key.kind == SORT_KEY_INT32)
		less = row_int32(a, stored) < row_int32(b, stored);
	else if (column->key.kind == SORT_KEY_INT64)
		less = row_int64(a, stored) < row_int64(b, stored);
	else
		return compare_values(column, a, b);
	return less != column->support.ssup_reverse ? -1 : 1;
}

/* Compare two rows by the ordering's first columns, as qsort() expects. */
int
ordering_compare(Ordering *ordering, int ncolumns, const Row *a, const Row *b)
{
	int result = 0;

	for (int i = 0; i < ncolumns && result == 0; i++)
		result = compare_quickly(&ordering->columns[i], a, b);
	return result;
}

/* The general case of ordering_peers_end(), which compares row by row. */
static pg_noinline uint32
scan_peers(Ordering *ordering, int ncolumns, const RowGroup *group,
		   uint32 position)
{
	const Row *row = group->entries[position].row;

	while (++position < group->nrows)
	{
		for (int i = ncolumns - 1; i >= 0; i--)
		{
			if (compare_quickly(&ordering->columns[i], row,
								group->entries[position].row) != 0)
				return position;
		}
	}
	return position;
}

/*
 * The first position after a row of a sorted group whose row differs from that
 * one in the first columns.
 */
uint32
ordering_peers_end(Ordering *ordering, int ncolumns, const RowGroup *group,
				   uint32 position)
{
	const RowEntry *pair = group->entries + position;
	const SortKey *last;

	if (ncolumns == 0 || position + 1 == group->nrows)
		return group->nrows;

	/* Most rows have no peer, and most often the last column shows that. */
	last = &ordering->columns[ncolumns - 1].key;
	if ((last->kind == SORT_KEY_INT32 &&
		 row_int32(pair[0].row, &last->column) !=
			 row_int32(pair[1].row, &last->column)) ||
		(last->kind == SORT_KEY_INT64 &&
		 row_int64(pair[0].row, &last->column) !=
			 row_int64(pair[1].row, &last->column)))
		return position + 1;
	return scan_peers(ordering, ncolumns, group, position);
}
