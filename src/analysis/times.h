/*
 * times.h
 *	  Evaluating now() and its kin in a query, once and for all.
 */
#ifndef PARTEXEC_TIMES_H
#define PARTEXEC_TIMES_H

#include "nodes/parsenodes.h"

extern Node *with_times_as_constants(Node *node);

#endif
