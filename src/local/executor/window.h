/*
 * window.h
 *	  Window functions on a sorted group that lies in memory.
 */
#ifndef PARTEXEC_WINDOW_H
#define PARTEXEC_WINDOW_H

#include "local/executor/argument.h"
#include "local/executor/ordering.h"
#include "local/executor/results.h"

typedef struct WindowCall WindowCall;

extern bool window_call_is_supported(WindowFunc *function, int frame_options);

/*
 * Prepare a window function.  The values in a result buffer are allocated in
 * "output", and "temporary" is reset at will.  The window's order is a prefix
 * of "ordering".
 */
extern WindowCall *window_call_create(WindowFunc *function, WindowAgg *window,
									  Ordering *ordering,
									  const Evaluator *output,
									  const Evaluator *temporary);

/* Can the function's results be large, and new for each row? */
extern bool window_call_is_bulky(const WindowCall *call);

/* Fill a column of a buffer.  A group's rows must be covered in order. */
extern void window_call_evaluate(WindowCall *call, const RowGroup *group,
								 const ResultBuffer *buffer, int column);

#endif
