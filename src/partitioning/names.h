/*
 * names.h
 *	  Finding packages by the names that users type.
 */
#ifndef PARTEXEC_NAMES_H
#define PARTEXEC_NAMES_H

#include "partitioning/package.h"

extern List *packages_named(const Partitioning *partitioning, List *packages,
							List *typed_names, bool missing_ok);

#endif
