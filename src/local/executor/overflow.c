/*
 * overflow.c
 *	  The rows of groups that do not fit in memory.
 *
 * They are sorted by keys and order together, with a sample sort: some rows are
 * chosen as splitters, all are scattered into the ranges between those, and
 * each range is sorted in memory or split in turn.  Rows that equal a splitter
 * get a bucket of their own, which needs no sorting, so every split makes
 * progress.  Unlike tuplesort, this keeps the compact rows and their sort keys.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "local/executor/exchange.h"

#define RANGE_BYTES ((Size) 2 * 1024 * 1024)
#define MAX_SPLITTERS 255
#define SAMPLES_PER_RANGE 16

struct Overflow
{
	MemoryContext context;
	Ordering *ordering;
	int nkeys;
	int ncolumns; /* keys and order */
	bool first_only;
	RowBuffer first; /* of the current group, if first_only */

	ScatterWriter *writer; /* until all rows are put */
	List *tiers;		   /* a stack; odd buckets equal a splitter */
	bool streaming;		   /* is such a bucket open? */

	RowBuffer rows;
	RowGroup piece; /* the rows that are being returned */
	uint32 entry_space;
	uint32 position;
};

/* Add the keys, or the order within groups, to the overflow's ordering. */
static void
add_columns(Overflow *overflow, const RowLayout *layout, List *clauses,
			bool are_keys)
{
	ListCell *lc;

	foreach(lc, clauses)
	{
		SortGroupClause *clause = lfirst(lc);
		const RowColumn *column = &layout->columns[clause->tleSortGroupRef];

		ordering_add(overflow->ordering, column, clause,
					 are_keys ? grouping_collation(clause, column->collation)
							  : column->collation);
	}
}

/* Make an empty overflow, in a memory context of its own. */
Overflow *
overflow_begin(const RowLayout *layout, const ExchangeSpec *spec)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec overflow", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Overflow *overflow = palloc0(sizeof(Overflow));

	overflow->context = context;
	overflow->nkeys = list_length(spec->keys);
	overflow->ncolumns = overflow->nkeys + list_length(spec->order);
	overflow->first_only = spec->keep == KEEP_FIRST;
	overflow->ordering = ordering_create(overflow->ncolumns);
	add_columns(overflow, layout, spec->keys, true);
	add_columns(overflow, layout, spec->order, false);
	overflow->writer = begin_scatter(NULL, 0, 1);
	row_buffer_reserve(&overflow->first, sizeof(Row));
	MemoryContextSwitchTo(caller);
	return overflow;
}

/* Add a row.  All rows must be added before the first is fetched. */
void
overflow_put(Overflow *overflow, const Row *row)
{
	Assert(overflow->writer != NULL);

	scatter_row_to(overflow->writer, 0, row);
}

/* Finish writing some buckets, and make them the next to be read. */
static void
push_tier(Overflow *overflow, ScatterWriter *writer, int nbuckets)
{
	Tier *tier = palloc0(sizeof(Tier));

	tier->reader = scatter_read_back(writer);
	tier->nbuckets = nbuckets;
	overflow->tiers = lappend(overflow->tiers, tier);
}

/* Close the top tier, which deletes its file. */
static void
pop_tier(Overflow *overflow)
{
	Tier *tier = llast(overflow->tiers);

	scatter_end_read(tier->reader);
	pfree(tier);
	overflow->tiers = list_delete_last(overflow->tiers);
}

/* Make a piece of rows that lie back to back. */
static void
set_piece(Overflow *overflow, const char *data, Size size, bool sort)
{
	RowGroup *piece = &overflow->piece;
	const Row *end = (const Row *) (data + size);
	uint32 nrows = 0;

	for (const Row *row = (Row *) data; row < end; row = row_after(row))
		nrows++;
	if (nrows > overflow->entry_space)
	{
		if (piece->entries != NULL)
			pfree(piece->entries);
		piece->entries =
			palloc_extended(2 * sizeof(RowEntry) * nrows, MCXT_ALLOC_HUGE);
		piece->scratch = piece->entries + nrows;
		overflow->entry_space = nrows;
	}

	piece->nrows = overflow->position = 0;
	for (const Row *row = (Row *) data; row < end; row = row_after(row))
		piece->entries[piece->nrows++].row = row;
	if (sort)
		ordering_sort(overflow->ordering, piece, 0, nrows);
}

/* Copy a row to the end of a buffer. */
static void
append_row(RowBuffer *buffer, const Row *row)
{
	row_buffer_reserve(buffer, row_size(row));
	memcpy(buffer->data + buffer->used, row, row_size(row));
	buffer->used += row_size(row);
}

/* Leave a sorted sample of the open bucket as the piece.  It is never empty. */
static void
take_sample(Overflow *overflow, ScatterReader *reader, ScatterSize size,
			int wanted)
{
	Size memory = (Size) work_mem * 1024;
	uint64 stride = Max(size.rows / wanted, size.bytes / memory * 2) + 1;
	uint64 number = 0;
	const char *chunk;
	Size length;

	overflow->rows.used = 0;
	while ((chunk = scatter_next_chunk(reader, &length)) != NULL)
	{
		for (const Row *row = (Row *) chunk; (char *) row < chunk + length;
			 row = row_after(row), number++)
		{
			if (number == size.rows / 2 ||
				(murmurhash32(number + 1) < PG_UINT32_MAX / stride &&
				 overflow->rows.used < memory))
				append_row(&overflow->rows, row);
		}
	}
	set_piece(overflow, overflow->rows.data, overflow->rows.used, true);
}

/*
 * The bucket of a row: 2i + 1 if it equals splitter i, and 2i if it lies just
 * before that splitter.
 */
static int
find_range(Overflow *overflow, const Row **splitters, int nsplitters,
		   const Row *row)
{
	int low = 0;
	int high = nsplitters;

	while (low < high)
	{
		int middle = (low + high) / 2;
		int result = ordering_compare(overflow->ordering, overflow->ncolumns,
									  row, splitters[middle]);

		if (result == 0)
			return 2 * middle + 1;
		if (result < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return 2 * low;
}

/*
 * Scatter a bucket that is too big to sort into the ranges of a new tier.
 * Splitters may repeat, as equal rows all find the same one.
 */
static void
split_range(Overflow *overflow, ScatterReader *reader, int bucket,
			ScatterSize size)
{
	const Row *splitters[MAX_SPLITTERS];
	uint64 needed = batch_footprint(size.bytes, size.rows) /
					Min(RANGE_BYTES, (Size) work_mem * 1024 / 2);
	int count = (int) Min(needed, Min(MAX_SPLITTERS, work_mem / 8));
	RowGroup *sample = &overflow->piece;
	ScatterWriter *writer;
	const char *chunk;
	Size length;

	take_sample(overflow, reader, size, (count + 1) * SAMPLES_PER_RANGE);
	for (int i = 0; i < count; i++)
		splitters[i] =
			sample->entries[(uint64) sample->nrows * (i + 1) / (count + 1)].row;
	sample->nrows = 0;

	writer = begin_scatter(NULL, 0, 2 * count + 1);
	scatter_open_bucket(reader, bucket);
	while ((chunk = scatter_next_chunk(reader, &length)) != NULL)
	{
		for (const Row *row = (Row *) chunk; (char *) row < chunk + length;
			 row = row_after(row))
			scatter_row_to(writer, find_range(overflow, splitters, count, row),
						   row);
	}
	push_tier(overflow, writer, 2 * count + 1);
}

/* Take one step through the top tier, which may or may not give a piece. */
static void
advance_tier(Overflow *overflow, Tier *tier)
{
	int bucket = tier->next;
	ScatterSize size;

	if (overflow->streaming)
	{
		Size length;
		const char *chunk = scatter_next_chunk(tier->reader, &length);

		overflow->streaming = chunk != NULL;
		if (chunk != NULL)
			set_piece(overflow, chunk, length, false);
		return;
	}
	if (bucket == tier->nbuckets)
	{
		pop_tier(overflow);
		return;
	}

	size = scatter_open_bucket(tier->reader, tier->next++);
	if (bucket % 2 == 1 || size.rows <= 1)
		overflow->streaming = true;
	else if (bucket_fits(size, (Size) work_mem * 1024))
	{
		read_bucket(tier->reader, size, &overflow->rows);
		set_piece(overflow, overflow->rows.data, overflow->rows.used, true);
	}
	else
		split_range(overflow, tier->reader, bucket, size);
}

/* Make the next rows in order the current piece.  Returns false at the end. */
static bool
next_piece(Overflow *overflow)
{
	MemoryContext caller = MemoryContextSwitchTo(overflow->context);

	if (overflow->writer != NULL)
		push_tier(overflow, overflow->writer, 1);
	overflow->writer = NULL;

	overflow->piece.nrows = overflow->position = 0;
	while (overflow->piece.nrows == 0 && overflow->tiers != NIL)
		advance_tier(overflow, llast(overflow->tiers));
	MemoryContextSwitchTo(caller);
	return overflow->piece.nrows > 0;
}

/* Return the next row in order, or NULL at the end. */
const Row *
overflow_next(Overflow *overflow)
{
	RowBuffer *first = &overflow->first;

	while (overflow->position < overflow->piece.nrows || next_piece(overflow))
	{
		const Row *row = overflow->piece.entries[overflow->position++].row;

		if (!overflow->first_only)
			return row;
		if (first->used == 0 ||
			ordering_compare(overflow->ordering, overflow->nkeys, row,
							 (Row *) first->data) != 0)
		{
			first->used = 0;
			append_row(first, row);
			return row;
		}
	}
	return NULL;
}

/* Free an overflow and its files, however far it has been read. */
void
overflow_end(Overflow *overflow)
{
	/* A private file goes with its reader. */
	if (overflow->writer != NULL)
		scatter_end_read(scatter_read_back(overflow->writer));
	while (overflow->tiers != NIL)
		pop_tier(overflow);
	MemoryContextDelete(overflow->context);
}
