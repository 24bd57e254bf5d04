/*
 * mask.h
 *	  Masks: queries whose rows say which rows of a source to select.
 */
#ifndef PARTEXEC_MASK_H
#define PARTEXEC_MASK_H

#include "partitioning/package.h"

extern List *masks_keys(Oid source, List *texts);
extern List *masks_read(Oid source, List *texts);
extern List *masks_not_implied(List *masks, const Partitioning *partitioning);

#endif
