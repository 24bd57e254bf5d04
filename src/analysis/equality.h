/*
 * equality.h
 *	  Does a filter treat equal values alike?
 */
#ifndef PARTEXEC_EQUALITY_H
#define PARTEXEC_EQUALITY_H

#include "nodes/parsenodes.h"

/* A notion of equality on one type, as a grouping or a join has. */
typedef struct Equality
{
	Oid opno;
	Oid collation;
} Equality;

extern bool treats_equals_alike(Node *expr, const Var *var, Equality equality);
extern bool equal_means_identical(Oid type, Equality equality);

#endif
