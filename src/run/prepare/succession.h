/*
 * succession.h
 *	  Runs that go on from earlier ones, or take their place.
 */
#ifndef PARTEXEC_SUCCESSION_H
#define PARTEXEC_SUCCESSION_H

#include "run/run.h"

extern DeltaPosition delta_position_before(const Run *run);
extern Oid delta_source_before(const Run *run);
extern void delta_check_coverage(Run *run, const Partitioning *given,
								 List *masks);
extern bool delta_needs(const Run *run);
extern void refuse_if_superseded(const Run *run);

#endif
