/*
 * rows.c
 *	  Laying out and forming the exchange's rows.
 *
 * Rows are formed a column at a time, so that each loop knows its column's
 * type and has little to decide.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"
#include "utils/memutils.h"

#include "local/executor/rows.h"

/* How the values of an attribute are stored in a row. */
static ColumnStorage
storage_of(Form_pg_attribute attribute)
{
	if (attribute->attbyval)
		return attribute->attlen <= 4 ? STORED_INT32 : STORED_INT64;
	Assert(attribute->attlen != -2);
	return attribute->attlen > 0 ? STORED_FIXED : STORED_VARLENA;
}

/* Give the fixed-length columns their offsets. */
static void
place_fixed_columns(RowLayout *layout, TupleDesc descriptor)
{
	int offset = sizeof(Row);

	for (int i = 0; i < layout->ncolumns; i++)
	{
		RowColumn *column = &layout->columns[i];

		if (column->storage == STORED_VARLENA)
			continue;
		if (column->storage == STORED_FIXED)
		{
			offset = TYPEALIGN(layout->alignment, offset);
			column->length = TupleDescAttr(descriptor, i)->attlen;
		}
		else
			column->length = column->storage == STORED_INT32 ? 4 : 8;
		column->offset = offset;
		offset += INTALIGN(column->length);
		layout->stored[layout->nfixed++] = column;
	}
	layout->fixed_size = offset;
}

/* Make a column the next varlena of a row, unless it has its place already. */
static void
place_varlena(RowLayout *layout, int number, int *nplaced)
{
	RowColumn *column = &layout->columns[number];

	if (column->offset != 0)
		return;
	column->offset = layout->fixed_size;
	column->skipped = (*nplaced)++;
	layout->stored[layout->nfixed + column->skipped] = column;
}

/*
 * Lay out the rows for a tuple descriptor.
 *
 * The hot clauses are SortGroupClauses that refer to column numbers.  Their
 * varlenas come first, where they are quickest to reach.
 */
RowLayout *
row_layout_create(TupleDesc descriptor, List *hot_clauses)
{
	RowLayout *layout = palloc0(sizeof(RowLayout));
	int nplaced = 0;
	ListCell *lc;

	layout->ncolumns = descriptor->natts;
	layout->columns = palloc0(layout->ncolumns * sizeof(RowColumn));
	layout->stored = palloc(layout->ncolumns * sizeof(RowColumn *));
	layout->alignment = ALIGNOF_INT;
	for (int i = 0; i < layout->ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);

		layout->columns[i].number = i;
		layout->columns[i].storage = storage_of(attribute);
		layout->columns[i].collation = attribute->attcollation;
		if (!attribute->attbyval && attribute->attalign == TYPALIGN_DOUBLE)
			layout->alignment = MAXIMUM_ALIGNOF;
	}
	for (int i = 0; i < layout->ncolumns; i++)
		layout->columns[i].alignment = layout->alignment;

	place_fixed_columns(layout, descriptor);
	foreach(lc, hot_clauses)
		place_varlena(layout,
					  (int) lfirst_node(SortGroupClause, lc)->tleSortGroupRef,
					  &nplaced);
	for (int i = 0; i < layout->ncolumns; i++)
		place_varlena(layout, i, &nplaced);
	return layout;
}

/*
 * Make room for more bytes in a buffer, which may move its rows.  The first
 * call allocates in the current memory context.
 */
void
row_buffer_reserve(RowBuffer *buffer, Size more)
{
	if (buffer->data != NULL && buffer->used + more <= buffer->capacity)
		return;

	buffer->capacity = Max(buffer->used + more, buffer->used * 2);
	if (buffer->data == NULL)
		buffer->data = palloc_extended(buffer->capacity, MCXT_ALLOC_HUGE);
	else
		buffer->data = repalloc_huge(buffer->data, buffer->capacity);
}

static inline bool
is_null(const Vector *vector, int i)
{
	return unlikely(vector->has_nulls) && vector->nulls[i];
}

/* Add one varlena column, with its padding, to the sizes of the rows. */
static void
measure_varlenas(const Vector *vector, int alignment, int nrows, Size *sizes)
{
	for (int i = 0; i < nrows; i++)
	{
		const char *value = DatumGetPointer(vector->values[i]);

		if (unlikely(value == NULL))
			sizes[i] += VARHDRSZ_SHORT;
		else if (VARATT_IS_1B(value))
			sizes[i] += VARSIZE_ANY(value);
		else
			sizes[i] = TYPEALIGN(alignment, sizes[i]) + VARSIZE_4B(value);
	}
}

/* Find each row's size and whether it has a NULL.  Returns the total size. */
static Size
measure_rows(const RowLayout *layout, const Vector *vectors, int nrows,
			 Size *sizes, bool *has_nulls)
{
	Size bitmap_size = BITMAPLEN(layout->ncolumns);
	Size total = 0;

	memset(has_nulls, 0, nrows);
	for (int i = 0; i < nrows; i++)
		sizes[i] = layout->fixed_size;

	for (int c = 0; c < layout->ncolumns; c++)
	{
		const Vector *vector = &vectors[layout->stored[c]->number];

		if (c >= layout->nfixed)
			measure_varlenas(vector, layout->alignment, nrows, sizes);
		for (int i = 0; vector->has_nulls && i < nrows; i++)
			has_nulls[i] |= vector->nulls[i];
	}

	for (int i = 0; i < nrows; i++)
	{
		sizes[i] =
			TYPEALIGN(layout->alignment, sizes[i] + has_nulls[i] * bitmap_size);
		if (unlikely(sizes[i] > MaxAllocSize))
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("row is too big: size %zu, maximum size %zu",
						   sizes[i], MaxAllocSize));
		total += sizes[i];
	}
	return total;
}

/* Write one fixed-length column of some rows. */
static void
write_fixed(const RowColumn *column, const Vector *vector, int nrows,
			char *const *rows)
{
	int offset = column->offset;

	if (column->storage == STORED_INT32)
	{
		for (int i = 0; i < nrows; i++)
			*(int32 *) (rows[i] + offset) = DatumGetInt32(vector->values[i]);
	}
	else if (column->storage == STORED_INT64)
	{
		for (int i = 0; i < nrows; i++)
			memcpy(rows[i] + offset, &vector->values[i], sizeof(Datum));
	}
	else
	{
		for (int i = 0; i < nrows; i++)
		{
			if (!is_null(vector, i))
				copy_bytes(rows[i] + offset, DatumGetPointer(vector->values[i]),
						   column->length);
		}
	}
}

/*
 * Write one varlena column of some rows.  "ends" tells where each row's last
 * varlena ends, and is advanced.
 */
static void
write_varlenas(const Vector *vector, int alignment, int nrows, char **ends)
{
	for (int i = 0; i < nrows; i++)
	{
		const char *value = DatumGetPointer(vector->values[i]);
		char *to = ends[i];
		Size size;

		if (unlikely(value == NULL))
		{
			SET_VARSIZE_SHORT(to, VARHDRSZ_SHORT);
			ends[i] = to + VARHDRSZ_SHORT;
			continue;
		}
		if (!VARATT_IS_1B(value))
			to = (char *) TYPEALIGN(alignment, to);
		size = VARSIZE_ANY(value);
		copy_bytes(to, value, size);
		ends[i] = to + size;
	}
}

/* Set one column's bit in the NULL bitmaps of some rows. */
static void
write_nulls(const RowColumn *column, const Vector *vector, int nrows,
			char *const *rows)
{
	for (int i = 0; i < nrows; i++)
	{
		uint8 *end = (uint8 *) rows[i] + row_size((Row *) rows[i]);

		if (vector->nulls[i])
			end[-1 - column->number / 8] |= 1 << (column->number % 8);
	}
}

/* Append rows to a buffer.  There is one vector for each column. */
void
rows_form(const RowLayout *layout, const Vector *vectors, const uint32 *hashes,
		  int nrows, RowBuffer *buffer)
{
	Size sizes[VECTOR_SIZE];
	bool has_nulls[VECTOR_SIZE];
	char *rows[VECTOR_SIZE];
	char *ends[VECTOR_SIZE];
	Size total = measure_rows(layout, vectors, nrows, sizes, has_nulls);
	int fixed_size = layout->fixed_size;
	char *next;

	Assert(nrows <= VECTOR_SIZE);

	row_buffer_reserve(buffer, total);
	next = buffer->data + buffer->used;
	memset(next, 0, total);
	buffer->used += total;
	buffer->nrows += nrows;

	for (int i = 0; i < nrows; i++)
	{
		*(Row *) next = (Row){hashes[i], sizes[i] * 2 + has_nulls[i]};
		rows[i] = next;
		ends[i] = next + fixed_size;
		next += sizes[i];
	}

	for (int c = 0; c < layout->ncolumns; c++)
	{
		const RowColumn *column = layout->stored[c];
		const Vector *vector = &vectors[column->number];

		if (c < layout->nfixed)
			write_fixed(column, vector, nrows, rows);
		else
			write_varlenas(vector, layout->alignment, nrows, ends);
		if (vector->has_nulls)
			write_nulls(column, vector, nrows, rows);
	}
}

/*
 * Put a row into the leading columns of a virtual slot, which points into it.
 */
void
row_store(const RowLayout *layout, const Row *row, TupleTableSlot *slot)
{
	Datum *values = slot->tts_values;
	bool *nulls = slot->tts_isnull;

	ExecClearTuple(slot);
	for (int i = 0; i < layout->ncolumns; i++)
	{
		const RowColumn *column = layout->stored[i];

		values[column->number] =
			column->skipped > 0
				? PointerGetDatum(varlena_after(
					  DatumGetPointer(values[layout->stored[i - 1]->number]),
					  column))
				: row_value(row, column);
		nulls[column->number] = row_is_null(row, column);
	}
	ExecStoreVirtualTuple(slot);
}
