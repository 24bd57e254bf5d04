/*
 * accumulator.c
 *	  An aggregate over the leading rows of a group, for windows and groupings.
 *
 * Counts, and sums and averages of exact numbers, are kept in an int64.  When a
 * value or the sum does not fit, the group starts over with the aggregate's own
 * functions, so they alone deal with overflow, NaN and infinity.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "local/executor/accumulator.h"
#include "local/executor/decimal.h"

typedef enum Input
{
	INPUT_OTHER,  /* only the transition function knows */
	INPUT_ROWS,	  /* counted */
	INPUT_VALUES, /* counted unless NULL */
	INPUT_INT32,  /* these three are added too */
	INPUT_INT64,
	INPUT_NUMERIC
} Input;

typedef enum Output
{
	OUTPUT_COUNT,
	OUTPUT_INT64_SUM,
	OUTPUT_NUMERIC_SUM, /* these two need the sum as a numeric */
	OUTPUT_AVERAGE
} Output;

typedef struct Shortcut
{
	Oid function;
	Input input;
	Output output;
} Shortcut;

static const Shortcut shortcuts[] = {
	{F_COUNT_, INPUT_ROWS, OUTPUT_COUNT},
	{F_COUNT_ANY, INPUT_VALUES, OUTPUT_COUNT},
	{F_SUM_INT2, INPUT_INT32, OUTPUT_INT64_SUM},
	{F_SUM_INT4, INPUT_INT32, OUTPUT_INT64_SUM},
	{F_SUM_INT8, INPUT_INT64, OUTPUT_NUMERIC_SUM},
	{F_SUM_NUMERIC, INPUT_NUMERIC, OUTPUT_NUMERIC_SUM},
	{F_AVG_INT2, INPUT_INT32, OUTPUT_AVERAGE},
	{F_AVG_INT4, INPUT_INT32, OUTPUT_AVERAGE},
	{F_AVG_INT8, INPUT_INT64, OUTPUT_AVERAGE},
	{F_AVG_NUMERIC, INPUT_NUMERIC, OUTPUT_AVERAGE},
};

struct Accumulator
{
	Shortcut shortcut;
	bool on_shortcut; /* in this group, so far */
	int64 count;
	DecimalSum sum;
	DecimalImage images[RESULT_BUFFER_ROWS]; /* used in turn */
	uint32 nimages;

	const Evaluator *evaluator;
	Argument *filter;
	Argument *argument;
	MemoryContext context;
	MemoryContext average_memory;
	AggregateCall call;
	int16 result_length;
	bool result_byval;
	Transition *transition; /* NULL until it is needed */
};

/* Prepare an aggregate, with its shortcut if it has one. */
Accumulator *
accumulator_create(const Evaluator *evaluator, const AggregateCall *call)
{
	Accumulator *accumulator = palloc0(sizeof(Accumulator));

	for (int i = 0; i < lengthof(shortcuts); i++)
	{
		if (shortcuts[i].function == call->function)
			accumulator->shortcut = shortcuts[i];
	}
	accumulator->evaluator = evaluator;
	accumulator->context = CurrentMemoryContext;
	accumulator->call = *call;
	get_typlenbyval(call->result_type, &accumulator->result_length,
					&accumulator->result_byval);
	accumulator->filter = argument_create(evaluator, call->filter);
	if (accumulator->shortcut.input > INPUT_ROWS)
		accumulator->argument =
			argument_create(evaluator, linitial(call->arguments));
	if (accumulator->shortcut.output == OUTPUT_AVERAGE)
		accumulator->average_memory = AllocSetContextCreate(
			CurrentMemoryContext, "partexec average", ALLOCSET_SMALL_SIZES);
	return accumulator;
}

/* Add a value to a sum.  Returns false if either does not fit. */
static pg_attribute_always_inline bool
add_value(Input input, DecimalSum *sum, Datum value)
{
	switch (input)
	{
		case INPUT_INT32:
			return !pg_add_s64_overflow(sum->units, DatumGetInt32(value),
										&sum->units);
		case INPUT_INT64:
			return !pg_add_s64_overflow(sum->units, DatumGetInt64(value),
										&sum->units);
		case INPUT_NUMERIC:
			return decimal_add(sum, DatumGetPointer(value));
		default:
			return true;
	}
}

/*
 * Count and add the entries from "start" up to "end" as integers.  Returns
 * false if the group must start over with the aggregate's own functions.
 */
static pg_attribute_always_inline bool
advance_shortcut(Accumulator *accumulator, const RowEntry *entries,
				 uint32 start, uint32 end)
{
	Input input = accumulator->shortcut.input;
	const Argument *argument = accumulator->argument;

	if (input == INPUT_ROWS && accumulator->filter == NULL)
	{
		accumulator->count = end;
		return true;
	}

	for (uint32 i = start; i < end; i++)
	{
		if (!row_passes(accumulator->filter, entries[i].row))
			continue;
		if (argument != NULL)
		{
			bool isnull;
			Datum value;

			if (argument->expression != NULL)
				ResetExprContext(accumulator->evaluator->econtext);
			value = argument_value(argument, entries[i].row, &isnull);
			if (isnull)
				continue;
			if (!add_value(input, &accumulator->sum, value))
				return false;
		}
		accumulator->count++;
	}
	return accumulator->shortcut.output < OUTPUT_NUMERIC_SUM ||
		   decimal_sum_fits(&accumulator->sum);
}

/* Divide a numeric sum by the count, as the server's avg() does. */
static Datum
average(Accumulator *accumulator, Datum sum)
{
	MemoryContext caller = MemoryContextSwitchTo(accumulator->average_memory);
	Datum result;

	MemoryContextReset(accumulator->average_memory);
	result = DirectFunctionCall2(
		numeric_div, sum,
		NumericGetDatum(int64_to_numeric(accumulator->count)));
	MemoryContextSwitchTo(caller);
	return result;
}

/* The aggregate's result, from the count and the sum so far. */
static pg_attribute_always_inline Datum
shortcut_result(Accumulator *accumulator, bool *isnull)
{
	Output output = accumulator->shortcut.output;
	Datum sum;

	*isnull = output != OUTPUT_COUNT && accumulator->count == 0;
	if (*isnull)
		return (Datum) 0;
	if (output == OUTPUT_COUNT)
		return Int64GetDatum(accumulator->count);
	if (output == OUTPUT_INT64_SUM)
		return Int64GetDatum(accumulator->sum.units);

	sum = decimal_sum_value(
		&accumulator->sum,
		&accumulator->images[accumulator->nimages++ % RESULT_BUFFER_ROWS]);
	return output == OUTPUT_AVERAGE ? average(accumulator, sum) : sum;
}

/* As accumulate(), but with the aggregate's transition and final functions. */
static pg_noinline Datum
accumulate_fully(Accumulator *accumulator, const RowEntry *entries,
				 uint32 start, uint32 end, bool *isnull)
{
	if (accumulator->transition == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(accumulator->context);

		accumulator->transition =
			transition_create(accumulator->evaluator, &accumulator->call);
		MemoryContextSwitchTo(caller);
	}

	if (start == 0)
		transition_reset(accumulator->transition);
	for (uint32 i = start; i < end; i++)
	{
		if (row_passes(accumulator->filter, entries[i].row))
			transition_advance(accumulator->transition, entries[i].row);
	}
	return transition_result(accumulator->transition, isnull);
}

/*
 * Advance an aggregate over the entries from "start" up to "end", and return
 * its result so far.  A "start" of 0 begins a new group.
 */
Datum
accumulate(Accumulator *accumulator, const RowEntry *entries, uint32 start,
		   uint32 end, bool *isnull)
{
	if (start == 0)
	{
		accumulator->on_shortcut =
			FLOAT8PASSBYVAL && accumulator->shortcut.input != INPUT_OTHER;
		accumulator->count = 0;
		accumulator->sum = (DecimalSum){0, 0};
	}

	if (accumulator->on_shortcut)
	{
		if (advance_shortcut(accumulator, entries, start, end))
			return shortcut_result(accumulator, isnull);
		accumulator->on_shortcut = false;
		start = 0;
	}
	return accumulate_fully(accumulator, entries, start, end, isnull);
}

/*
 * Make the last result outlast further calls for the same result buffer.  A
 * shortcut's sum needs no copy, as there is an image for each row of a buffer.
 */
Datum
accumulator_keep(Accumulator *accumulator, Datum result, MemoryContext memory)
{
	MemoryContext caller;

	if (accumulator->result_byval ||
		(accumulator->on_shortcut &&
		 accumulator->shortcut.output != OUTPUT_AVERAGE))
		return result;

	caller = MemoryContextSwitchTo(memory);
	result = datumCopy(result, false, accumulator->result_length);
	MemoryContextSwitchTo(caller);
	return result;
}
