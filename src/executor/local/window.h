/*
 * window.h
 *	  Window functions on a sorted group that lies in memory.
 */
#ifndef PARTEXEC_WINDOW_H
#define PARTEXEC_WINDOW_H

#include "executor/local/argument.h"
#include "executor/local/ordering.h"

typedef struct WindowCall WindowCall;

extern bool window_call_is_supported(WindowFunc *function, int frame_options);

/*
 * Results of expressions are left in "output", and "temporary" is reset at
 * will.  The window's order is a prefix of "ordering".
 */
extern WindowCall *window_call_create(WindowFunc *function, WindowAgg *window,
									  Ordering *ordering,
									  const Evaluator *output,
									  const Evaluator *temporary);

/*
 * The result for a row.  Rows must come in turn from the first, and "result"
 * must still hold the previous one's.
 */
extern void window_call_evaluate(WindowCall *call, const RowGroup *group,
								 uint32 position, NullableDatum *result);

#endif
