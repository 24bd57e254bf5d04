/*
 * clock.c
 *	  Doing something as if the transaction had begun at another time.
 *
 * Follows ParallelWorkerMain() in src/backend/access/transam/parallel.c, which
 * gives a parallel worker its leader's times.  Only the server's own clock
 * reaches literals such as 'today', which the parser evaluates.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"

#include "internals/clock.h"

/* The server asserts that only a parallel worker sets these. */
static void
set_start_times(TimestampTz transaction, TimestampTz statement)
{
	int number = ParallelWorkerNumber;

	ParallelWorkerNumber = 0;
	SetParallelStartTimestamps(transaction, statement);
	ParallelWorkerNumber = number;
}

/* A time of zero leaves the clock as it is. */
void
at_transaction_time(TimestampTz time, void (*action)(void *), void *arg)
{
	TimestampTz transaction = GetCurrentTransactionStartTimestamp();
	TimestampTz statement = GetCurrentStatementStartTimestamp();

	if (time != 0)
		set_start_times(time, time);
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		set_start_times(transaction, statement);
	}
	PG_END_TRY();
}
