/*
 * window.c
 *	  Window functions on a sorted group that lies in memory.
 *
 * Of frames, only those are known here that start with the group and never
 * shrink.  The server's WindowAgg does the others.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "local/executor/accumulator.h"
#include "local/executor/window.h"

typedef enum WindowKind
{
	WINDOW_UNSUPPORTED,
	WINDOW_ROW_NUMBER,
	WINDOW_RANK,
	WINDOW_DENSE_RANK,
	WINDOW_PERCENT_RANK,
	WINDOW_CUME_DIST,
	WINDOW_NTILE,
	WINDOW_LAG,
	WINDOW_LEAD,
	WINDOW_FIRST_VALUE, /* this one and the rest depend on the frame */
	WINDOW_LAST_VALUE,
	WINDOW_AGGREGATE
} WindowKind;

/*
 * A group is gone through in steps: single rows, or runs of rows that are equal
 * in some order columns.  With no column, the whole group is one step.
 */
#define STEP_BY_ROW (-1)

struct WindowCall
{
	WindowKind kind;
	int step_columns;
	uint32 step_end;
	int64 steps;
	Ordering *ordering;
	NullableDatum result; /* of the current step */
	MemoryContext buffer_memory;
	bool bulky;

	int64 number; /* of tiles, or of rows to look ahead */
	Argument *value;
	Argument *otherwise;
	Accumulator *accumulator;
};

/* Classify a window function by its OID. */
static WindowKind
kind_of(WindowFunc *function)
{
	switch (function->winfnoid)
	{
		case F_ROW_NUMBER:
			return WINDOW_ROW_NUMBER;
		case F_RANK_:
			return WINDOW_RANK;
		case F_DENSE_RANK_:
			return WINDOW_DENSE_RANK;
		case F_PERCENT_RANK_:
			return WINDOW_PERCENT_RANK;
		case F_CUME_DIST_:
			return WINDOW_CUME_DIST;
		case F_NTILE:
			return WINDOW_NTILE;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return WINDOW_LAG;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return WINDOW_LEAD;
		case F_FIRST_VALUE:
			return WINDOW_FIRST_VALUE;
		case F_LAST_VALUE:
			return WINDOW_LAST_VALUE;
		default:
			return function->winagg ? WINDOW_AGGREGATE : WINDOW_UNSUPPORTED;
	}
}

/*
 * Find the number of tiles of ntile(), or the offset of lead() or lag(), which
 * is negated for lag().  Returns false unless it is a valid constant.
 */
static bool
find_number(WindowFunc *function, WindowKind kind, int64 *number)
{
	int index = kind == WINDOW_NTILE ? 0 : 1;

	*number = 1;
	if (kind != WINDOW_NTILE && kind != WINDOW_LAG && kind != WINDOW_LEAD)
		return true;
	if (list_length(function->args) > index)
	{
		Const *constant = list_nth(function->args, index);

		if (!IsA(constant, Const) || constant->constisnull)
			return false;
		*number = DatumGetInt32(constant->constvalue);
	}
	if (kind == WINDOW_LAG)
		*number = -*number;
	return kind != WINDOW_NTILE || *number > 0;
}

/* Can the operator compute this function in a frame with these options? */
bool
window_call_is_supported(WindowFunc *function, int frame_options)
{
	WindowKind kind = kind_of(function);
	int64 number;

	/* Results are kept from row to row, so they must need no memory. */
	if (!FLOAT8PASSBYVAL || kind == WINDOW_UNSUPPORTED ||
		!find_number(function, kind, &number) ||
		!can_evaluate_freely((Node *) function))
		return false;
	if (kind < WINDOW_FIRST_VALUE)
		return true;

	return (frame_options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   (frame_options & (FRAMEOPTION_END_CURRENT_ROW |
							 FRAMEOPTION_END_UNBOUNDED_FOLLOWING)) &&
		   !(frame_options & FRAMEOPTION_EXCLUSION) &&
		   (kind != WINDOW_AGGREGATE ||
			transition_is_supported(function->winfnoid));
}

/*
 * How many order columns the rows of one step of a function agree in, or
 * STEP_BY_ROW.  All rows of a step have the same result.
 */
static int
step_columns(WindowKind kind, WindowAgg *window)
{
	if (kind == WINDOW_LAST_VALUE || kind == WINDOW_AGGREGATE)
	{
		if (window->frameOptions & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
			return 0;
		if (window->frameOptions & FRAMEOPTION_ROWS)
			return STEP_BY_ROW;
		return window->ordNumCols;
	}
	if (kind >= WINDOW_RANK && kind <= WINDOW_CUME_DIST)
		return window->ordNumCols;
	return kind == WINDOW_FIRST_VALUE ? 0 : STEP_BY_ROW;
}

/* Prepare a function for which window_call_is_supported() holds. */
WindowCall *
window_call_create(WindowFunc *function, WindowAgg *window, Ordering *ordering,
				   const Evaluator *output, const Evaluator *temporary)
{
	WindowCall *call = palloc0(sizeof(WindowCall));

	call->kind = kind_of(function);
	call->step_columns = step_columns(call->kind, window);
	call->ordering = ordering;
	find_number(function, call->kind, &call->number);

	if (call->kind == WINDOW_AGGREGATE)
	{
		AggregateCall aggregate = {function->winfnoid, function->wintype,
								   function->inputcollid, function->args,
								   function->aggfilter};

		call->accumulator = accumulator_create(temporary, &aggregate);
		call->buffer_memory = output->econtext->ecxt_per_tuple_memory;
		call->bulky = call->step_columns != 0 &&
					  function->wintype != NUMERICOID &&
					  get_typlen(function->wintype) < 0;
	}
	else if (call->kind >= WINDOW_LAG)
	{
		call->value = argument_create(output, linitial(function->args));
		if (list_length(function->args) == 3)
			call->otherwise = argument_create(output, lthird(function->args));
	}
	return call;
}

bool
window_call_is_bulky(const WindowCall *call)
{
	return call->bulky;
}

/*
 * The result of ntile() at a position.  The first tiles each take one of the
 * rows that are left over.
 */
static int32
tile_of(int64 position, int64 nrows, int64 ntiles)
{
	int64 size = nrows / ntiles;
	int64 nlarger = nrows % ntiles;

	if (position < nlarger * (size + 1))
		return position / (size + 1) + 1;
	return (position - nlarger) / size + 1;
}

/* The result of lead() or lag() at a position. */
static inline Datum
shifted_value(WindowCall *call, const RowGroup *group, uint32 position,
			  bool *isnull)
{
	int64 other = position + call->number;

	if (other >= 0 && other < group->nrows)
		return argument_value(call->value, group->entries[other].row, isnull);
	if (call->otherwise != NULL)
		return argument_value(call->otherwise, group->entries[position].row,
							  isnull);
	*isnull = true;
	return (Datum) 0;
}

/* The result for the step that begins at "position". */
static pg_attribute_always_inline Datum
step_result(WindowKind kind, WindowCall *call, const RowGroup *group,
			uint32 position, bool *isnull)
{
	*isnull = false;
	switch (kind)
	{
		case WINDOW_ROW_NUMBER:
		case WINDOW_RANK:
			return Int64GetDatum((int64) position + 1);
		case WINDOW_DENSE_RANK:
			call->steps = position == 0 ? 1 : call->steps + 1;
			return Int64GetDatum(call->steps);
		case WINDOW_PERCENT_RANK:
			return Float8GetDatum((double) position / Max(group->nrows - 1, 1));
		case WINDOW_CUME_DIST:
			return Float8GetDatum((double) call->step_end / group->nrows);
		case WINDOW_NTILE:
			return Int32GetDatum(tile_of(position, group->nrows, call->number));
		case WINDOW_LAG:
		case WINDOW_LEAD:
			return shifted_value(call, group, position, isnull);
		case WINDOW_FIRST_VALUE:
			return argument_value(call->value, group->entries[0].row, isnull);
		case WINDOW_LAST_VALUE:
			return argument_value(
				call->value, group->entries[call->step_end - 1].row, isnull);
		default:
			return accumulate(call->accumulator, group->entries, position,
							  call->step_end, isnull);
	}
}

/*
 * Fill a column of the buffer, a step at a time.  "kind" is the call's; for the
 * most common ones it is a constant, so that the loop is specialized.
 */
static pg_attribute_always_inline void
evaluate_steps(WindowKind kind, WindowCall *call, const RowGroup *group,
			   const ResultBuffer *result, int column)
{
	ResultBuffer buffer = *result;
	uint32 end;

	for (uint32 position = buffer.start; position < buffer.end; position = end)
	{
		bool starts = position == 0 || position == call->step_end;
		Datum value;

		if (starts)
			call->step_end =
				call->step_columns == STEP_BY_ROW
					? position + 1
					: ordering_peers_end(call->ordering, call->step_columns,
										 group, position);

		/* An argument's value does not outlive the buffer. */
		if (starts || (kind >= WINDOW_LAG && kind <= WINDOW_LAST_VALUE))
			call->result.value =
				step_result(kind, call, group, position, &call->result.isnull);

		value = call->result.value;
		end = Min(call->step_end, buffer.end);
		if (kind == WINDOW_AGGREGATE && end < buffer.end &&
			!call->result.isnull)
			value =
				accumulator_keep(call->accumulator, value, call->buffer_memory);
		result_buffer_fill(&buffer, column, position, end, value,
						   call->result.isnull);
	}
}

/* Compute a function for the rows of a group that the buffer covers. */
void
window_call_evaluate(WindowCall *call, const RowGroup *group,
					 const ResultBuffer *buffer, int column)
{
	if (call->kind == WINDOW_AGGREGATE)
		evaluate_steps(WINDOW_AGGREGATE, call, group, buffer, column);
	else if (call->kind == WINDOW_ROW_NUMBER)
		evaluate_steps(WINDOW_ROW_NUMBER, call, group, buffer, column);
	else
		evaluate_steps(call->kind, call, group, buffer, column);
}
