/*
 * clock.h
 *	  Doing something as if the transaction had begun at another time.
 */
#ifndef PARTEXEC_CLOCK_H
#define PARTEXEC_CLOCK_H

#include "datatype/timestamp.h"

extern void at_transaction_time(TimestampTz time, void (*action)(void *),
								void *arg);

#endif
