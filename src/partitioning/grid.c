/*
 * grid.c
 *	  The equal steps of by_range.
 *
 * Bound number n is origin + n * step, computed from the origin each time, so
 * months do not drift.  All arithmetic is in numeric and cannot overflow.  A
 * key's range is first guessed by division and then found by comparing it with
 * real bounds, so ranges tile exactly whatever the rounding or the calendar
 * does.  A key that no range can hold, such as infinity, is a span of its own.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "partitioning/grid.h"
#include "support/sql.h"

/* The mean length of a month, and room for a guess made with it to be off. */
#define MEAN_MONTH (365.2425 / MONTHS_PER_YEAR * USECS_PER_DAY)
#define CALENDAR_MARGIN (10.0 * USECS_PER_DAY)

struct Grid
{
	List *keys;
	Key *key;
	Oid type;
	NullableDatum *start;
	NullableDatum *stop;

	/* Positions are numbers; for dates and times, microseconds. */
	Numeric origin;
	Numeric step; /* for a calendar step, its mean length */
	Numeric min;  /* the limits of the type, or NULL */
	Numeric max;

	/* Steps of days or months are taken on the wall clock. */
	Interval *calendar;
	Timestamp local_origin;
	pg_tz *time_zone;
};

/* Read a numeric. */
static Numeric
numeric_from_text(const char *text)
{
	return DatumGetNumeric(OidInputFunctionCall(
		F_NUMERIC_IN, unconstify(char *, text), InvalidOid, -1));
}

/* Write a numeric. */
static char *
numeric_to_text(Numeric value)
{
	return OidOutputFunctionCall(F_NUMERIC_OUT, NumericGetDatum(value));
}

/* Convert a numeric that is known to fit into 64 bits. */
static int64
numeric_to_int64(Numeric value)
{
	return DatumGetInt64(
		DirectFunctionCall1(numeric_int8, NumericGetDatum(value)));
}

/* Compare two numerics, as a btree support function does. */
static int
numeric_compare(Numeric a, Numeric b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, NumericGetDatum(a),
											 NumericGetDatum(b)));
}

/* Apply one of the server's binary functions on numerics. */
static Numeric
numeric_apply(PGFunction operator, Numeric a, Numeric b)
{
	return DatumGetNumeric(
		DirectFunctionCall2(operator, NumericGetDatum(a), NumericGetDatum(b)));
}

/* Add an integer to a numeric. */
static Numeric
numeric_plus(Numeric value, int64 addend)
{
	return numeric_apply(numeric_add, value, int64_to_numeric(addend));
}

/* Is the type one of the three integer types? */
static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Is the type one whose steps are intervals? */
static bool
is_temporal(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID ||
		   type == TIMEOID;
}

/* Where a value lies, or NULL for infinities and NaN. */
static Numeric
position_of(const Grid *grid, Datum value)
{
	Numeric position;

	if (grid->type == DATEOID)
		return DATE_NOT_FINITE(DatumGetDateADT(value))
				   ? NULL
				   : numeric_apply(numeric_mul,
								   int64_to_numeric(DatumGetDateADT(value)),
								   int64_to_numeric(USECS_PER_DAY));
	if (is_temporal(grid->type))
		return TIMESTAMP_NOT_FINITE(DatumGetInt64(value))
				   ? NULL
				   : int64_to_numeric(DatumGetInt64(value));

	position = numeric_from_text(key_to_text(grid->key, value));
	return numeric_is_nan(position) || numeric_is_inf(position) ? NULL
																: position;
}

/*
 * The first instant at which a zone's clock shows this midnight or a later
 * time.  A cast would take the second of two midnights, and would pass the
 * start of a day whose midnight is skipped by a jump from before it.
 *
 * Like DetermineTimeZoneOffset(), this relies on offsets of under a day, and on
 * changes of the clock that are at least two days apart.
 */
TimestampTz
start_of_day(pg_tz *zone, Timestamp midnight)
{
	const int64 epoch =
		(int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
	pg_time_t local = midnight / USECS_PER_SEC + epoch;
	pg_time_t day_before = local - SECS_PER_DAY;
	pg_time_t change;
	pg_time_t start;
	long before;
	long after;
	int is_dst;
	int found;

	Assert(midnight % USECS_PER_DAY == 0);
	found = pg_next_dst_boundary(&day_before, &before, &is_dst, &change, &after,
								 &is_dst, zone);
	if (found < 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));

	start = local - before;
	if (found > 0 && start >= change)
		start = Max(local - after, change);
	return (start - epoch) * USECS_PER_SEC;
}

/*
 * The instant of a time on the grid's wall clock.  AT TIME ZONE would not do,
 * as it takes a zone such as CET for an abbreviation without summer time.
 */
static TimestampTz
instant_of(const Grid *grid, Timestamp local)
{
	struct pg_tm tm;
	fsec_t fraction;

	if (local % USECS_PER_DAY == 0)
		return start_of_day(grid->time_zone, local);
	if (timestamp2tm(local, NULL, &tm, &fraction, NULL, NULL) != 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	return local +
		   DetermineTimeZoneOffset(&tm, grid->time_zone) * USECS_PER_SEC;
}

/*
 * The time on the grid's wall clock at an instant.  The first instant of a day
 * counts as midnight even if the clock skips that, so that steps from there are
 * whole days.
 */
static Timestamp
wall_clock_at(const Grid *grid, TimestampTz instant)
{
	struct pg_tm tm;
	fsec_t fraction;
	int offset;
	Timestamp midnight;

	if (timestamp2tm(instant, &offset, &tm, &fraction, NULL, grid->time_zone) !=
		0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	midnight =
		(date2j(tm.tm_year, tm.tm_mon, tm.tm_mday) - POSTGRES_EPOCH_JDATE) *
		USECS_PER_DAY;
	if (start_of_day(grid->time_zone, midnight) == instant)
		return midnight;
	return instant - offset * USECS_PER_SEC;
}

/* Bound number n of a grid whose steps are taken on the wall clock. */
static Datum
calendar_bound(const Grid *grid, int64 n)
{
	Interval offset = {grid->calendar->time * n, grid->calendar->day * n,
					   grid->calendar->month * n};
	Datum local = DirectFunctionCall2(timestamp_pl_interval,
									  TimestampGetDatum(grid->local_origin),
									  IntervalPGetDatum(&offset));

	if (grid->type == DATEOID)
		return DirectFunctionCall1(timestamp_date, local);
	if (grid->type != TIMESTAMPTZOID)
		return local;

	/* The clock may show the time of "start" twice. */
	if (n == 0 && grid->start != NULL)
		return grid->start->value;
	return TimestampTzGetDatum(instant_of(grid, DatumGetTimestamp(local)));
}

/* Bound number n, or NULL if the type cannot hold it. */
static NullableDatum *
bound(const Grid *grid, Numeric n)
{
	Numeric position = numeric_apply(numeric_add, grid->origin,
									 numeric_apply(numeric_mul, n, grid->step));

	if (grid->min != NULL && (numeric_compare(position, grid->min) < 0 ||
							  numeric_compare(position, grid->max) > 0))
		return NULL;
	if (grid->calendar != NULL)
		return tuple_of_one(calendar_bound(grid, numeric_to_int64(n)));
	if (is_temporal(grid->type))
		return tuple_of_one(Int64GetDatum(numeric_to_int64(position)));
	return tuple_of_one(key_from_text(grid->key, numeric_to_text(position)));
}

/*
 * The number of the range at a position: exact unless the step is of the
 * calendar.
 */
static Numeric
guess_range(const Grid *grid, Numeric position)
{
	Numeric offset = numeric_apply(numeric_sub, position, grid->origin);
	Numeric n = numeric_apply(numeric_div_trunc, offset, grid->step);

	return numeric_compare(numeric_apply(numeric_mul, n, grid->step), offset) >
				   0
			   ? numeric_plus(n, -1)
			   : n;
}

/* Make a range, and end it at the grid's stop if it would reach further. */
static Span *
range_until_stop(const Grid *grid, NullableDatum *low, NullableDatum *high)
{
	if (grid->stop != NULL &&
		(high == NULL || tuple_compare(grid->keys, high, grid->stop) > 0))
		high = grid->stop;
	return span_make(SPAN_RANGE, low, high);
}

/* Does the key lie between the grid's start and stop?  NULL always does. */
bool
grid_includes(const Grid *grid, const NullableDatum *key)
{
	return key->isnull || ((grid->start == NULL ||
							tuple_compare(grid->keys, key, grid->start) >= 0) &&
						   (grid->stop == NULL ||
							tuple_compare(grid->keys, key, grid->stop) < 0));
}

/* The span of a key that the grid includes.  Needs portable_settings_push(). */
Span *
grid_span_of(const Grid *grid, const NullableDatum *key)
{
	Numeric position = key->isnull ? NULL : position_of(grid, key->value);
	Numeric n = position ? guess_range(grid, position) : NULL;

	/* These types have no infinity, so their last ranges can be open. */
	bool open_ends = is_integer(grid->type) || grid->type == TIMEOID;

	for (int tries = 0; n != NULL && tries < 8; tries++)
	{
		NullableDatum *low = bound(grid, n);
		NullableDatum *high = bound(grid, numeric_plus(n, 1));

		if (low != NULL && tuple_compare(grid->keys, key, low) < 0)
			n = numeric_plus(n, -1);
		else if (high != NULL && tuple_compare(grid->keys, key, high) >= 0)
			n = numeric_plus(n, 1);
		else if (open_ends || (low != NULL && high != NULL))
			return range_until_stop(grid, low, high);
		else
			break;
	}
	return span_make(SPAN_VALUE, tuple_copy(grid->keys, key), NULL);
}

/* Report a count of packages that is over the limit. */
void
too_many_packages(const char *count)
{
	ereport(
		ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		errmsg(
			"the partitioning would make %s packages, but at most %d are allowed",
			count, MAX_PACKAGES),
		errhint("Use larger packages, as by_rows() and by_hash() make them."));
}

/* Refuse a grid that has too many ranges between its start and its stop. */
static void
check_range_count(const Grid *grid)
{
	Numeric stop = position_of(grid, grid->stop->value);
	Numeric count = guess_range(grid, stop);
	NullableDatum *last = bound(grid, count);

	if (last == NULL || tuple_compare(grid->keys, last, grid->stop) < 0)
		count = numeric_plus(count, 1);
	if (numeric_compare(count, int64_to_numeric(MAX_PACKAGES)) > 0)
		too_many_packages(numeric_to_text(count));
}

/*
 * All ranges from start to stop, or NIL if one of the two is left to the data.
 */
List *
grid_spans(const Grid *grid)
{
	NullableDatum *low = grid->start;
	List *spans = NIL;

	if (grid->start == NULL || grid->stop == NULL)
		return NIL;

	for (int64 n = 1; tuple_compare(grid->keys, low, grid->stop) < 0; n++)
	{
		Span *span =
			range_until_stop(grid, low, bound(grid, int64_to_numeric(n)));

		CHECK_FOR_INTERRUPTS();

		/* A day that a time zone skips, or a step below a float's precision. */
		if (tuple_compare(grid->keys, low, span->high) >= 0)
			continue;
		spans = lappend(spans, span);
		low = span->high;
	}
	return spans;
}

/* Report a step that is not what "demand" says it must be. */
pg_noreturn static void
invalid_step(const Grid *grid, const char *demand)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("step must be %s", demand),
			errdetail("The key \"%s\" has type %s.", grid->key->name,
					  format_type_be(grid->type)));
}

/* Set up steps over numbers, and the limits of their type. */
static void
set_number_step(Grid *grid, const char *step)
{
	grid->step = numeric_from_text(step);
	grid->origin = int64_to_numeric(0);
	if (numeric_is_nan(grid->step) || numeric_is_inf(grid->step) ||
		numeric_compare(grid->step, grid->origin) <= 0)
		invalid_step(grid, "greater than zero");

	if (is_integer(grid->type))
	{
		int64 max =
			PG_INT64_MAX >> (64 - BITS_PER_BYTE * grid->key->type->typlen);
		Numeric whole =
			numeric_apply(numeric_div_trunc, grid->step, int64_to_numeric(1));

		if (numeric_compare(whole, grid->step) != 0)
			invalid_step(grid, "a whole number");
		grid->step = whole;
		grid->min = int64_to_numeric(-max - 1);
		grid->max = int64_to_numeric(max);
	}
	else if (grid->type != NUMERICOID)
	{
		grid->min = numeric_from_text(grid->type == FLOAT4OID ? "-3.4e38"
															  : "-1.79e308");
		grid->max =
			numeric_from_text(grid->type == FLOAT4OID ? "3.4e38" : "1.79e308");
	}
}

/* Read the step for a date or a time, and check that it suits the type. */
static Interval *
read_interval(const Grid *grid, const char *text)
{
	Interval *step;

	/* As an interval, a bare number would mean seconds. */
	if (text[strspn(text, "0123456789+-. ")] == '\0')
	{
		if (grid->type != DATEOID)
			invalid_step(grid, "an interval with a unit, such as '1 day'");
		text = psprintf("%s days", text);
	}

	step = DatumGetIntervalP(OidInputFunctionCall(
		F_INTERVAL_IN, unconstify(char *, text), InvalidOid, -1));
	if (step->month < 0 || step->day < 0 || step->time < 0 ||
		(step->month == 0 && step->day == 0 && step->time == 0))
		invalid_step(grid, "greater than zero");
	if (step->month * MEAN_MONTH + (double) step->day * USECS_PER_DAY +
			step->time >
		10000 * MONTHS_PER_YEAR * MEAN_MONTH)
		invalid_step(grid, "at most 10000 years");
	if (grid->type == DATEOID && step->time % USECS_PER_DAY != 0)
		invalid_step(grid, "a whole number of days");
	if (grid->type == TIMEOID && step->month + step->day > 0)
		invalid_step(grid, "given in hours, minutes or seconds");
	return step;
}

/* Set up steps over dates or times.  Needs cut_settings_push(). */
static void
set_time_step(Grid *grid, const Cut *cut)
{
	Interval *step = read_interval(grid, cut->step);
	bool zoned = grid->type == TIMESTAMPTZOID;
	bool weeks = step->month == 0 && step->time == 0 && step->day % 7 == 0;

	grid->step = int64_to_numeric((int64) (step->month * MEAN_MONTH) +
								  step->day * USECS_PER_DAY + step->time);
	if (step->month + step->day > 0 || grid->type == DATEOID)
		grid->calendar = step;
	grid->time_zone = cut->time_zone ? session_timezone : pg_tzset("GMT");

	/* Zero is 2000-01-01, a Saturday. */
	grid->local_origin = weeks ? 2 * USECS_PER_DAY : 0;
	grid->origin = int64_to_numeric(zoned ? instant_of(grid, grid->local_origin)
										  : grid->local_origin);

	grid->min = int64_to_numeric(
		grid->type == TIMEOID ? 0 : MIN_TIMESTAMP + (int64) CALENDAR_MARGIN);
	grid->max = int64_to_numeric(grid->type == TIMEOID ? USECS_PER_DAY
													   : END_TIMESTAMP / 2);
}

/* Read a start or a stop, which must be finite.  No text gives NULL. */
static NullableDatum *
read_limit(const Grid *grid, const char *text, const char *name)
{
	NullableDatum *limit =
		text ? tuple_of_one(key_from_text(grid->key, text)) : NULL;

	if (limit != NULL && position_of(grid, limit->value) == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be finite", name));
	return limit;
}

/* Make the grid's start its origin. */
static void
count_from_start(Grid *grid)
{
	Datum start = grid->start->value;

	grid->origin = position_of(grid, start);
	if (grid->type == DATEOID)
		start = DirectFunctionCall1(date_timestamp, start);
	else if (grid->type == TIMESTAMPTZOID)
		start =
			TimestampGetDatum(wall_clock_at(grid, DatumGetTimestampTz(start)));
	if (grid->calendar != NULL)
		grid->local_origin = DatumGetTimestamp(start);
}

/* Check an open by_range cut, and set up its arithmetic. */
Grid *
grid_create(const Cut *cut)
{
	Grid *grid = palloc0(sizeof(Grid));
	int nestlevel = cut_settings_push(cut);

	Assert(cut->method == METHOD_RANGE);
	grid->keys = cut->keys;
	grid->key = linitial(cut->keys);
	grid->type = grid->key->type->type_id;

	if (is_temporal(grid->type))
		set_time_step(grid, cut);
	else if (is_integer(grid->type) || grid->type == NUMERICOID ||
			 grid->type == FLOAT4OID || grid->type == FLOAT8OID)
		set_number_step(grid, cut->step);
	else
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"by_range needs a number, a date or a time, but \"%s\" has type %s",
				grid->key->name, format_type_be(grid->key->declared_type)),
			errhint("by_rows() makes ranges of any type."));

	grid->start = read_limit(grid, cut->start, "start");
	grid->stop = read_limit(grid, cut->stop, "stop");
	if (grid->start != NULL)
		count_from_start(grid);
	if (grid->start != NULL && grid->stop != NULL)
	{
		if (tuple_compare(grid->keys, grid->start, grid->stop) >= 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("start must be before stop"));
		check_range_count(grid);
	}
	settings_pop(nestlevel);
	return grid;
}

/* Portable settings, and the time zone that the cut's values belong to. */
int
cut_settings_push(const Cut *cut)
{
	int nestlevel = portable_settings_push();

	if (cut->time_zone != NULL)
		setting_push("TimeZone", cut->time_zone);
	return nestlevel;
}
