/*
 * rows.h
 *	  The compact form in which rows pass through the exchange.
 *
 * A row is a header, the fixed-length columns at fixed offsets, the varlenas
 * one after another, and, only if it has a NULL, a bitmap that runs backwards
 * from its end.  A NULL still has its place, filled with zeroes or an empty
 * varlena.  All padding is zero, so rows of identical values are identical.
 */
#ifndef PARTEXEC_ROWS_H
#define PARTEXEC_ROWS_H

#include "access/htup_details.h"
#include "executor/tuptable.h"

/* Rows are read and formed this many at a time, at most: one heap page. */
#define VECTOR_SIZE MaxHeapTuplesPerPage

#ifdef __GNUC__
#define prefetch_memory(address) __builtin_prefetch(address)
#else
#define prefetch_memory(address) ((void) 0)
#endif

typedef struct Row
{
	uint32 hash;		  /* of the keys */
	uint32 size_and_flag; /* twice the size, plus 1 if there is a NULL */
} Row;

typedef enum ColumnStorage
{
	STORED_INT32, /* passed by value, in up to four bytes */
	STORED_INT64,
	STORED_FIXED, /* passed by reference */
	STORED_VARLENA
} ColumnStorage;

typedef struct RowColumn
{
	int number; /* in the tuple descriptor, from 0 */
	ColumnStorage storage;
	int length;	   /* in the row, unless it is a varlena */
	int offset;	   /* for a varlena, that of the row's first one */
	int skipped;   /* varlenas before this one */
	int alignment; /* of rows, and of varlenas with a long header */
	Oid collation;
} RowColumn;

typedef struct RowLayout
{
	int ncolumns;
	RowColumn *columns; /* by number */
	RowColumn **stored; /* in the order of their offsets */
	int nfixed;			/* leading entries of "stored" that are no varlenas */
	int fixed_size;		/* including the header */
	int alignment;
} RowLayout;

/* One column of some rows.  The value of a NULL is 0. */
typedef struct Vector
{
	bool has_nulls; /* if not, "nulls" is undefined */
	bool nulls[VECTOR_SIZE];
	Datum values[VECTOR_SIZE];
} Vector;

/* Rows that lie back to back. */
typedef struct RowBuffer
{
	char *data;
	Size used;
	Size capacity;
	uint32 nrows;
} RowBuffer;

extern RowLayout *row_layout_create(TupleDesc descriptor, List *hot_clauses);
extern void row_buffer_reserve(RowBuffer *buffer, Size more);
extern void rows_form(const RowLayout *layout, const Vector *vectors,
					  const uint32 *hashes, int nrows, RowBuffer *buffer);
extern void row_store(const RowLayout *layout, const Row *row,
					  TupleTableSlot *slot);

static inline uint32
row_size(const Row *row)
{
	return row->size_and_flag >> 1;
}

static inline const Row *
row_after(const Row *row)
{
	return (const Row *) ((const char *) row + row_size(row));
}

static inline bool
row_has_nulls(const Row *row)
{
	return row->size_and_flag & 1;
}

/* Is a column NULL?  The bitmap runs backwards from the row's end. */
static inline bool
row_is_null(const Row *row, const RowColumn *column)
{
	return unlikely(row_has_nulls(row)) &&
		   (((const uint8 *) row_after(row))[-1 - column->number / 8] >>
				(column->number % 8) &
			1);
}

static inline int32
row_int32(const Row *row, const RowColumn *column)
{
	return *(const int32 *) ((const char *) row + column->offset);
}

static inline int64
row_int64(const Row *row, const RowColumn *column)
{
	int64 value;

	memcpy(&value, (const char *) row + column->offset, sizeof(value));
	return value;
}

/*
 * Step over any padding before a varlena.  As in a heap tuple, no varlena
 * starts with a zero unless it is aligned.
 */
static inline const char *
skip_padding(const char *position, int alignment)
{
	if (likely(VARATT_NOT_PAD_BYTE(position)))
		return position;
	return (const char *) TYPEALIGN(alignment, position);
}

static inline const char *
varlena_after(const char *value, const RowColumn *column)
{
	return skip_padding(value + VARSIZE_ANY(value), column->alignment);
}

/* Find a varlena column by stepping over those before it. */
static inline const char *
row_varlena(const Row *row, const RowColumn *column)
{
	const char *value =
		skip_padding((const char *) row + column->offset, column->alignment);

	for (int i = column->skipped; i > 0; i--)
		value = varlena_after(value, column);
	return value;
}

/* A column's value as a Datum, which may point into the row. */
static pg_attribute_always_inline Datum
row_value(const Row *row, const RowColumn *column)
{
	if (column->storage == STORED_INT32)
		return Int32GetDatum(row_int32(row, column));
	if (column->storage == STORED_INT64)
		return (Datum) row_int64(row, column);
	if (column->storage == STORED_VARLENA)
		return PointerGetDatum(row_varlena(row, column));
	return PointerGetDatum((const char *) row + column->offset);
}

/* Can this varlena's bytes be read where they are? */
static inline bool
varlena_is_plain(const char *value)
{
	return VARATT_IS_1B(value) ? !VARATT_IS_1B_E(value) : VARATT_IS_4B_U(value);
}

/* Copy the first and the last "part" bytes, which between them are all. */
static pg_attribute_always_inline void
copy_ends(char *to, const char *from, Size size, Size part)
{
	memcpy(to, from, part);
	memcpy(to + size - part, from + size - part, part);
}

/* As memcpy(), but without a call for the few bytes of a typical value. */
static pg_attribute_always_inline void
copy_bytes(char *to, const char *from, Size size)
{
	if (size - 16 <= 16)
		copy_ends(to, from, size, 16);
	else if (size - 8 <= 8)
		copy_ends(to, from, size, 8);
	else if (size - 4 <= 4)
		copy_ends(to, from, size, 4);
	else if (size - 32 <= 32)
		copy_ends(to, from, size, 32);
	else
		memcpy(to, from, size);
}

static pg_attribute_always_inline bool
same_ends(const char *a, const char *b, Size size, Size part)
{
	return memcmp(a, b, part) == 0 &&
		   memcmp(a + size - part, b + size - part, part) == 0;
}

/* Are two strings of bytes equal?  Short ones are compared without a call. */
static pg_attribute_always_inline bool
same_bytes(const char *a, const char *b, Size size)
{
	if (size - 8 <= 8)
		return same_ends(a, b, size, 8);
	if (size - 4 <= 4)
		return same_ends(a, b, size, 4);
	if (size - 16 <= 16)
		return same_ends(a, b, size, 16);
	return memcmp(a, b, size) == 0;
}

/*
 * Are two values, neither of them NULL, stored alike?  If so, they are equal
 * under every operator class; if not, they may still be.
 */
static pg_attribute_always_inline bool
row_values_identical(const Row *a, const Row *b, const RowColumn *column)
{
	const char *x;
	const char *y;

	if (column->storage == STORED_INT32)
		return row_int32(a, column) == row_int32(b, column);
	if (column->storage == STORED_INT64)
		return row_int64(a, column) == row_int64(b, column);
	if (column->storage == STORED_FIXED)
		return same_bytes((const char *) a + column->offset,
						  (const char *) b + column->offset, column->length);

	x = row_varlena(a, column);
	y = row_varlena(b, column);
	return VARSIZE_ANY(x) == VARSIZE_ANY(y) && same_bytes(x, y, VARSIZE_ANY(x));
}

#endif
