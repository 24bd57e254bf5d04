/*
 * definition.h
 *	  Partitionings: how a source is to be cut into packages.
 */
#ifndef PARTEXEC_DEFINITION_H
#define PARTEXEC_DEFINITION_H

#include "partitioning/key.h"

#define MAX_CUTS 2
#define MAX_PACKAGES 1000000

typedef enum Method
{
	METHOD_VALUE,
	METHOD_RANGE,
	METHOD_ROWS,
	METHOD_HASH,
	METHOD_PARTITION,
	METHOD_QUERY,
	METHOD_LIST
} Method;

extern const char *const method_names[];

/* What one constructor says.  Values are portable text; NULL is "not given". */
typedef struct Cut
{
	Method method;
	List *attnums; /* for each key its column, or zero for an expression */

	/* For each key a StoredExpression or NULL; NIL if all are columns. */
	List *expressions;

	char *step; /* by_range */
	char *start;
	char *stop;
	char *time_zone;
	int64 size;	  /* by_rows: rows; by_hash: packages */
	bool roughly; /* by_rows: a sample of pages will do */
	char *sql;	  /* by_query */
	char *search_path;
	char *list; /* by_list: the partitioning that has the entries */

	List *keys; /* set by partitioning_open() */
} Cut;

typedef struct Partitioning
{
	char *name;		/* if it is registered */
	bool reference; /* only the name is known so far */
	Oid source;
	int ncuts; /* none for whole(), two for subdivide() */
	Cut cuts[MAX_CUTS];

	int workers; /* registered defaults for runs, or zero */
	int64 max_rows;

	List *keys; /* of all cuts, each once; set by partitioning_open() */
} Partitioning;

/* definition.c */
extern Partitioning *partitioning_from_datum(Datum datum);
extern Datum partitioning_to_datum(const Partitioning *partitioning);
extern Partitioning *partitioning_of_cut(Oid source, const Cut *cut);
extern StoredExpression *cut_expression(const Cut *cut, int n);
extern void cut_add_key(Cut *cut, AttrNumber attnum,
						StoredExpression *expression);
extern bool has_method(const Partitioning *partitioning, Method method);

/* source.c */
extern void source_lock(Oid source);
extern List *cut_open_keys(const Cut *cut, Oid source);
extern void partitioning_open(Partitioning *partitioning);
extern List *leaf_partitions(Oid source);
extern Oid view_base_relation(Oid view, List **attnums);
extern Expr *beneath_simple_views(Expr *expr, Oid view, Oid base);

/* statistics.c */
extern double source_pages(Oid source);
extern double source_bytes(Oid source);
extern double source_rows(Oid source);
extern double column_correlation(Oid source, AttrNumber attnum);
extern double statistics_correlation(HeapTuple statistics, double otherwise);
extern double column_variety(Oid source, AttrNumber attnum);

/* registered.c */
extern Partitioning *partitioning_argument(FunctionCallInfo fcinfo, int n);
extern Partitioning *partitioning_or_name_argument(FunctionCallInfo fcinfo,
												   int n);
pg_noreturn extern void no_such_partitioning(const char *typed);
extern bool partitioning_is_registered(const char *typed);
extern List *list_entries(const Cut *cut);

#endif
