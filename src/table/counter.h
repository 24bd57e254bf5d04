/*
 * counter.h
 *	  Upper bounds on the rows of partitions, shared by all connections.
 */
#ifndef PARTEXEC_COUNTER_H
#define PARTEXEC_COUNTER_H

#define BOUND_UNKNOWN PG_INT64_MAX

/* Whatever lets rows in unnoticed, or brings rows back, changes the key. */
typedef struct CounterKey
{
	Oid database;
	Oid trigger;
	Oid file;
} CounterKey;

typedef struct Counter
{
	CounterKey key;
	struct CounterSet *set;
} Counter;

/* The state of a counter just before its partition is measured. */
typedef struct CounterMark
{
	uint64 generation;
	int64 added;
} CounterMark;

extern void counter_open(Counter *counter, Oid trigger, Oid file);
extern int64 counter_add(const Counter *counter, int rows);
extern void counter_forget(const Counter *counter);
extern CounterMark counter_mark(const Counter *counter);
extern void counter_correct(const Counter *counter, CounterMark mark,
							int64 bound);

#endif
