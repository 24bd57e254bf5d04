/*
 * sortkey.c
 *	  Turning values into unsigned integers that sort as they do.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "port/pg_bswap.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"

#include "internals/compat.h"
#include "local/executor/decimal.h"
#include "local/executor/sortkey.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

/*
 * Which kind of sort key follows the order of an operator, if any.  The
 * comparison function tells what an order means, whatever it is called.
 */
SortKeyKind
sort_key_kind(Oid sortop, Oid collation)
{
	Oid family;
	Oid type;
	OrderingStrategy strategy;

	if (!FLOAT8PASSBYVAL ||
		!get_ordering_op_properties(sortop, &family, &type, &strategy))
		return SORT_KEY_NONE;

	switch (get_opfamily_proc(family, type, type, BTORDER_PROC))
	{
		case F_BTBOOLCMP:
		case F_BTINT2CMP:
		case F_BTINT4CMP:
		case F_DATE_CMP:
			return SORT_KEY_INT32;
		case F_BTINT8CMP:
		case F_CASH_CMP:
		case F_TIME_CMP:
		case F_TIMESTAMP_CMP:
		case F_TIMESTAMPTZ_CMP:
			return SORT_KEY_INT64;
		case F_BTFLOAT4CMP:
			return SORT_KEY_FLOAT4;
		case F_BTFLOAT8CMP:
			return SORT_KEY_FLOAT8;
		case F_NUMERIC_CMP:
			return SORT_KEY_NUMERIC;
		case F_BYTEACMP:
		case F_UUID_CMP:
			return SORT_KEY_STRING;
		case F_BTTEXTCMP:
			return OidIsValid(collation) && lc_collate_is_c(collation)
					   ? SORT_KEY_STRING
					   : SORT_KEY_NONE;
		default:
			return SORT_KEY_NONE;
	}
}

/* The sort key of a float.  NaNs are equal and greatest, and -0 equals 0. */
static inline uint64
float_key(double value)
{
	uint64 bits;

	if (isnan(value))
		return PG_UINT64_MAX;
	if (value == 0)
		return SIGN_BIT;
	memcpy(&bits, &value, sizeof(bits));
	return bits ^ (-(bits >> 63) | SIGN_BIT);
}

/*
 * The sort key of a string: its leading bytes, then their number, or one more
 * if the string goes on.
 */
static inline uint64
string_key(const char *bytes, Size size)
{
	uint64 key = 0;

	if (size > SORT_KEY_BYTES)
	{
		memcpy(&key, bytes, sizeof(key));
		return (pg_ntoh64(key) & ~(uint64) 0xFF) | (SORT_KEY_BYTES + 1);
	}
	for (Size i = 0; i < size; i++)
		key |= (uint64) (uint8) bytes[i] << (56 - 8 * i);
	return key | size;
}

/* Compute a value's ascending sort key.  Returns false if it has none. */
static pg_attribute_always_inline bool
key_of(SortKeyKind kind, const RowColumn *column, const Row *row, int depth,
	   uint64 *key)
{
	const char *value;
	Decimal decimal;

	switch (kind)
	{
		case SORT_KEY_INT32:
			*key = (uint64) (int64) row_int32(row, column) ^ SIGN_BIT;
			return true;
		case SORT_KEY_INT64:
			*key = (uint64) row_int64(row, column) ^ SIGN_BIT;
			return true;
		case SORT_KEY_FLOAT4:
			*key = float_key(
				DatumGetFloat4(Int32GetDatum(row_int32(row, column))));
			return true;
		case SORT_KEY_FLOAT8:
			*key = float_key(DatumGetFloat8((Datum) row_int64(row, column)));
			return true;
		case SORT_KEY_NUMERIC:
			if (!decimal_read(row_varlena(row, column), &decimal))
				return false;
			*key = (uint64) decimal_sort_key(&decimal) ^ SIGN_BIT;
			return true;
		case SORT_KEY_STRING:
			value = DatumGetPointer(row_value(row, column));
			if (column->storage == STORED_FIXED)
				*key = string_key(value + depth, column->length - depth);
			else if (varlena_is_plain(value))
				*key = string_key(VARDATA_ANY(value) + depth,
								  VARSIZE_ANY_EXHDR(value) - depth);
			else
				return false;
			return true;
		default:
			return false;
	}
}

/* The loop of sort_keys_load(), which is specialized for a constant kind. */
static pg_attribute_always_inline bool
load_loop(SortKeyKind kind, const SortKey *key, RowEntry *entries, uint32 count,
		  int depth)
{
	RowColumn column = key->column;
	uint64 flip = key->flip;

	for (uint32 i = 0; i < count; i++)
	{
		uint64 value;

		if (!key_of(kind, &column, entries[i].row, depth, &value))
			return false;
		entries[i].key = value ^ flip;
	}
	return true;
}

/* Set the entries' sort keys.  Returns false if some value has none. */
bool
sort_keys_load(const SortKey *key, RowEntry *entries, uint32 count, int depth)
{
	switch (key->kind)
	{
		case SORT_KEY_INT32:
			return load_loop(SORT_KEY_INT32, key, entries, count, depth);
		case SORT_KEY_INT64:
			return load_loop(SORT_KEY_INT64, key, entries, count, depth);
		case SORT_KEY_NUMERIC:
			return load_loop(SORT_KEY_NUMERIC, key, entries, count, depth);
		default:
			return load_loop(key->kind, key, entries, count, depth);
	}
}
