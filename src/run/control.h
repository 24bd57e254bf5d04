/*
 * control.h
 *	  Changing the course of a run from outside.
 */
#ifndef PARTEXEC_CONTROL_H
#define PARTEXEC_CONTROL_H

#include "run/run.h"

typedef struct Resumption
{
	Run *run;
	List *package_names; /* to run again */
	bool was_idle;		 /* the result: nobody else has set it going */
} Resumption;

extern void resume_run(void *arg); /* a Resumption */
extern bool cancel_run(int64 run_id);

#endif
