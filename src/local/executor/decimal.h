/*
 * decimal.h
 *	  Sorting and adding everyday numerics as integers.
 *
 * The server keeps numeric's layout private, but cannot change it, since it is
 * on disk.  Only the short form is handled here: a 16-bit header, then digits
 * in base 10000 with no zero at either end.  For any other value these
 * functions fail, and the caller turns to the server's own.
 */
#ifndef PARTEXEC_DECIMAL_H
#define PARTEXEC_DECIMAL_H

#include <float.h>

#include "common/int.h"
#include "port/pg_bitutils.h"

#include "local/executor/rows.h"

#define DECIMAL_BASE 10000
#define DECIMAL_FORM_MASK 0xC000
#define DECIMAL_SHORT_FORM 0x8000
#define DECIMAL_NEGATIVE 0x2000
#define DECIMAL_SCALE_SHIFT 7
#define DECIMAL_SCALE_MASK 0x3F
#define DECIMAL_WEIGHT_MASK 0x7F /* in two's complement */
#define DECIMAL_WEIGHT_BIAS 0x40

/* So many digits always fit an int64. */
#define DECIMAL_DIGITS 4

typedef struct Decimal
{
	const char *digits; /* not aligned */
	int ndigits;
	int weight; /* the first digit counts DECIMAL_BASE ^ weight */
	int scale;	/* decimal places shown */
	bool negative;
} Decimal;

/* A sum, counted in units of the last base-10000 digit that its scale needs. */
typedef struct DecimalSum
{
	int64 units;
	int scale;
} DecimalSum;

/* Room for a DecimalSum as a numeric. */
typedef struct DecimalImage
{
	int32 varlena_header;
	uint16 header;
	int16 digits[DECIMAL_DIGITS];
} DecimalImage;

static const int64 decimal_powers[DECIMAL_DIGITS + 1] = {
	1, 10000, 100000000, INT64CONST(1000000000000),
	INT64CONST(10000000000000000)};

static inline uint16
decimal_word(const char *position)
{
	uint16 word;

	memcpy(&word, position, sizeof(word));
	return word;
}

/* Take a numeric apart.  Returns false unless it is plain and in short form. */
static pg_attribute_always_inline bool
decimal_read(const char *numeric, Decimal *decimal)
{
	uint16 header;

	if (unlikely(!varlena_is_plain(numeric)))
		return false;
	header = decimal_word(VARDATA_ANY(numeric));
	if (unlikely((header & DECIMAL_FORM_MASK) != DECIMAL_SHORT_FORM))
		return false;

	decimal->digits = VARDATA_ANY(numeric) + sizeof(header);
	decimal->ndigits = (int) (VARSIZE_ANY_EXHDR(numeric) / sizeof(int16)) - 1;
	decimal->weight = ((header & DECIMAL_WEIGHT_MASK) ^ DECIMAL_WEIGHT_BIAS) -
					  DECIMAL_WEIGHT_BIAS;
	decimal->scale = header >> DECIMAL_SCALE_SHIFT & DECIMAL_SCALE_MASK;
	decimal->negative = (header & DECIMAL_NEGATIVE) != 0;
	return true;
}

/* The first few digits as one integer. */
static pg_attribute_always_inline int64
decimal_leading(const Decimal *decimal, int ndigits)
{
	int64 result = 0;

	for (int i = 0; i < ndigits; i++)
		result = result * DECIMAL_BASE +
				 decimal_word(decimal->digits + i * sizeof(int16));
	return result;
}

/* Give a magnitude the decimal's sign, without a branch to mispredict. */
static inline int64
decimal_signed(const Decimal *decimal, int64 magnitude)
{
	return (magnitude ^ -(int64) decimal->negative) + decimal->negative;
}

/*
 * An integer that sorts as the value does.  It is odd if digits were left out,
 * and then says nothing about a value with the same key.
 */
static pg_attribute_always_inline int64
decimal_sort_key(const Decimal *decimal)
{
	int ndigits = (int) Min((unsigned) decimal->ndigits, DECIMAL_DIGITS);
	int64 digits = decimal_leading(decimal, ndigits) *
				   decimal_powers[DECIMAL_DIGITS - ndigits];

	if (ndigits == 0)
		return 0;
	return decimal_signed(
		decimal, (int64) (decimal->weight + DECIMAL_WEIGHT_BIAS) << 55 |
					 digits << 1 | (decimal->ndigits > ndigits));
}

/*
 * Convert a numeric to a double, or return false if that could be inexact.  One
 * operation on two exact doubles is rounded correctly, and so agrees with the
 * server, which goes through a string.
 */
static inline bool
decimal_to_double(const char *numeric, double *result)
{
	Decimal decimal;
	double digits;
	int exponent;

	if (FLT_EVAL_METHOD != 0 || !decimal_read(numeric, &decimal) ||
		decimal.ndigits >= DECIMAL_DIGITS)
		return false;
	exponent = decimal.weight + 1 - decimal.ndigits;
	if (abs(exponent) > DECIMAL_DIGITS)
		return false;

	digits = (double) decimal_signed(
		&decimal, decimal_leading(&decimal, decimal.ndigits));
	*result = exponent < 0 ? digits / (double) decimal_powers[-exponent]
						   : digits * (double) decimal_powers[exponent];
	return true;
}

/* How many base-10000 digits so many decimal places take. */
static inline int
decimal_fraction_digits(int scale)
{
	return (int) ((unsigned) (scale + 3) / 4);
}

/* Multiply by a power of the base.  Returns false if that does not fit. */
static inline bool
decimal_shift(int64 *value, int ndigits)
{
	return (unsigned) ndigits <= DECIMAL_DIGITS &&
		   !pg_mul_s64_overflow(*value, decimal_powers[ndigits], value);
}

/*
 * Add a numeric to a sum.  Returns false if either does not fit, and the sum is
 * then undefined.
 */
static pg_attribute_always_inline bool
decimal_add(DecimalSum *sum, const char *numeric)
{
	Decimal decimal;
	int64 units;

	if (!decimal_read(numeric, &decimal) || decimal.ndigits > DECIMAL_DIGITS)
		return false;
	if (decimal.scale > sum->scale)
	{
		if (!decimal_shift(&sum->units,
						   decimal_fraction_digits(decimal.scale) -
							   decimal_fraction_digits(sum->scale)))
			return false;
		sum->scale = decimal.scale;
	}

	units = decimal_leading(&decimal, decimal.ndigits);
	return decimal_shift(&units, decimal.weight + 1 - decimal.ndigits +
									 decimal_fraction_digits(sum->scale)) &&
		   !pg_add_s64_overflow(sum->units, decimal_signed(&decimal, units),
								&sum->units);
}

/* Four digits in one word, as they would lie in memory. */
static inline uint64
decimal_pack(uint64 value)
{
	uint32 high = value / 100000000;
	uint32 low = value % 100000000;
	uint64 first = high / DECIMAL_BASE;
	uint64 third = low / DECIMAL_BASE;
	uint64 second = high - first * DECIMAL_BASE;
	uint64 fourth = low - third * DECIMAL_BASE;

#ifdef WORDS_BIGENDIAN
	return first << 48 | second << 32 | third << 16 | fourth;
#else
	return first | second << 16 | third << 32 | fourth << 48;
#endif
}

/* Is the sum small enough for decimal_sum_value()? */
static inline bool
decimal_sum_fits(const DecimalSum *sum)
{
	return sum->units < decimal_powers[DECIMAL_DIGITS] &&
		   sum->units > -decimal_powers[DECIMAL_DIGITS];
}

/*
 * Write a sum into an image as a numeric, and return that.  The number of
 * digits is hard to predict, so nothing here branches on it.
 */
static inline Datum
decimal_sum_value(const DecimalSum *sum, DecimalImage *image)
{
	uint64 whole = sum->units < 0 ? -(uint64) sum->units : (uint64) sum->units;
	int ndigits = 0;
	int weight = 0;

	Assert(decimal_sum_fits(sum));

	if (whole != 0)
	{
		uint64 digits = decimal_pack(whole);
		int low_zeroes = pg_rightmost_one_pos64(digits) / 16;
		int high_zeroes = (63 - pg_leftmost_one_pos64(digits)) / 16;

#ifdef WORDS_BIGENDIAN
		int leading = high_zeroes;

		digits <<= 16 * leading;
#else
		int leading = low_zeroes;

		digits >>= 16 * leading;
#endif
		memcpy(image->digits, &digits, sizeof(digits));
		ndigits = DECIMAL_DIGITS - low_zeroes - high_zeroes;
		weight =
			DECIMAL_DIGITS - 1 - leading - decimal_fraction_digits(sum->scale);
	}

	image->header = DECIMAL_SHORT_FORM | (sum->units < 0) * DECIMAL_NEGATIVE |
					sum->scale << DECIMAL_SCALE_SHIFT |
					(weight & DECIMAL_WEIGHT_MASK);
	SET_VARSIZE(image,
				offsetof(DecimalImage, digits) + ndigits * sizeof(int16));
	return PointerGetDatum(image);
}

#endif
