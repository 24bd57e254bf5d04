/*
 * transact.h
 *	  Steps of a run, each in a transaction, in whatever process takes them.
 */
#ifndef PARTEXEC_TRANSACT_H
#define PARTEXEC_TRANSACT_H

#include "run/run.h"

typedef enum Host
{
	HOST_WORKER,	/* a background worker, between transactions */
	HOST_PROCEDURE, /* a procedure that may commit, connected to SPI */
	HOST_NESTED /* inside a transaction that goes on: steps are savepoints */
} Host;

#define STEP_SNAPSHOT 0x01 /* the action needs an active snapshot */
#define STEP_DURABLE 0x02  /* commit under synchronous_commit, not without */
#define STEP_FINAL 0x04	   /* it records an outcome, so a cancel must wait */
#define STEP_PACKAGE 0x08  /* it has the caller's isolation level */

/*
 * The action commits by itself, which needs a worker.  It must not run a user's
 * code other than in a security-restricted operation.
 */
#define STEP_COMMITS 0x10

extern ErrorData *transact(Host host, const Run *run, int flags,
						   void (*action)(void *), void *arg);
extern void transact_or_throw(Host host, const Run *run, int flags,
							  void (*action)(void *), void *arg);

/* A timer that cancels what this process is doing. */
typedef enum Alarm
{
	ALARM_PACKAGE,
	ALARM_WAIT
} Alarm;

extern void alarm_start(Alarm alarm, int milliseconds);
extern bool alarm_stop(Alarm alarm);

#endif
