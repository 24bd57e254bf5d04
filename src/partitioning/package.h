/*
 * package.h
 *	  Packages: which keys they hold.
 */
#ifndef PARTEXEC_PACKAGE_H
#define PARTEXEC_PACKAGE_H

#include "partitioning/definition.h"

typedef enum SpanKind
{
	SPAN_VALUE, /* the tuple "low", which may have NULLs */
	SPAN_RANGE, /* low <= key < high, without NULLs; either end may be open */
	SPAN_NULLS	/* every tuple that has a NULL */
} SpanKind;

/* A value or a range of keys. */
typedef struct Span
{
	SpanKind kind;
	NullableDatum *low;
	NullableDatum *high;
} Span;

/* What a package holds of one cut.  One of the three forms is set. */
typedef struct Term
{
	List *spans; /* disjoint; with nothing set at all, the term holds no key */
	int modulus;
	int remainder;
	Oid partition;
} Term;

/* A part of the source that is handled as one unit of work. */
typedef struct Package
{
	int id; /* partition_id: from 1, in key order */
	char *name;
	char *description;
	char *selection; /* as SQL, for people */
	int level;
	int64 rows; /* an estimate, except in plan() */

	/* The package holds the rows that match every term that is set. */
	Term *terms[MAX_CUTS];

	/* Or, with is_others, those that match none of the excluded packages. */
	bool is_others;
	List *excluded;
} Package;

/* A further condition on a run's rows: a mask or a delta. */
typedef struct Filter
{
	List *keys;
	Term *term;
	bool source_only; /* columns of these names mean nothing in other tables */
} Filter;

/* The most filters that a run can have: its masks and a delta. */
#define MAX_FILTERS 63

#define MAX_PACKAGE_VALUES (MAX_CUTS * 2 * INDEX_MAX_KEYS)

/* The values that define a package: $1, $2 and so on. */
typedef struct PackageValues
{
	int count;
	Datum values[MAX_PACKAGE_VALUES];
	Oid types[MAX_PACKAGE_VALUES];
	const char *missing; /* why there are no more, if not for lack of terms */
} PackageValues;

/* package.c */
extern Span *span_make(SpanKind kind, NullableDatum *low, NullableDatum *high);
extern Term *term_of_span(Span *span);
extern Package *package_of_term(Term *term);
extern void package_values(const Partitioning *partitioning,
						   const Package *package, PackageValues *values);
extern Package *package_of_others(const Partitioning *partitioning,
								  List *packages);
extern void packages_sort_by_id(List *packages);
extern char *package_id(const char *partitioning, const char *package);

/* describe.c; these need portable_settings_push() */
extern char *tuple_sql(List *keys, const NullableDatum *tuple);
extern char *tuple_name(List *keys, const NullableDatum *tuple);
extern char *term_sql(List *keys, const Term *term);
extern char *package_sql(const Partitioning *partitioning,
						 const Package *package);

/* encode.c; writing needs portable_settings_push() */
extern char *package_encode(const Partitioning *partitioning,
							const Package *package);
extern Package *package_decode(const Partitioning *partitioning,
							   const char *text);
extern char *filter_encode(const Filter *filter);
extern Filter *filter_decode(Oid source, const char *text);

#endif
