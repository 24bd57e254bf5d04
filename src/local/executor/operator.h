/*
 * operator.h
 *	  The plan node that computes windows or aggregates group by group.
 */
#ifndef PARTEXEC_OPERATOR_H
#define PARTEXEC_OPERATOR_H

#include "nodes/extensible.h"

extern const CustomScanMethods window_methods;
extern const CustomScanMethods aggregate_methods;

#endif
