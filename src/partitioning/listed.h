/*
 * listed.h
 *	  Packages that a user lists: by_query and by_list.
 */
#ifndef PARTEXEC_LISTED_H
#define PARTEXEC_LISTED_H

#include "partitioning/package.h"

extern List *listed_packages(const Cut *cut);
extern Span *listed_range(const Cut *cut, NullableDatum *low,
						  NullableDatum *high);
extern void check_no_overlap(const Cut *cut, List *packages);

#endif
