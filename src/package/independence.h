/*
 * independence.h
 *	  Can a statement be run on one part of its source at a time?
 */
#ifndef PARTEXEC_INDEPENDENCE_H
#define PARTEXEC_INDEPENDENCE_H

#include "nodes/parsenodes.h"
#include "partitioning/key.h"

/* Where a rewritten statement reads a source. */
typedef struct SourceUse
{
	Oid source;
	int reads; /* how often; the next two describe the only one */
	Query *query;
	Index rti;

	/* For each key, the numbers of the statement's columns that equal it. */
	List **outputs;

	/* Why the parts would not add up to the whole statement, or NULL. */
	const char *problem;

	/* The clause that brings rows of several parts together, or NULL. */
	const char *spanning;
} SourceUse;

extern SourceUse *find_source(Query *statement, Oid source, List *keys);
extern AttrNumber source_column(const SourceUse *use, Oid source,
								const Key *key);

#endif
