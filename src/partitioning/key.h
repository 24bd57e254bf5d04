/*
 * key.h
 *	  Keys, which are columns or expressions, and tuples of their values.
 *
 * Keys travel as a List of Key.  A tuple is an array with one NullableDatum for
 * each key of such a list.
 */
#ifndef PARTEXEC_KEY_H
#define PARTEXEC_KEY_H

#include "executor/tuptable.h"
#include "fmgr.h"
#include "nodes/primnodes.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "internals/compat.h"
#include "partitioning/expression.h"

/* A column or an expression, with what it takes to compare and print values. */
typedef struct Key
{
	char *name;			/* the column's name, or the deparsed expression */
	AttrNumber attnum;	/* in the source, or zero for an expression */
	Expr *expr;			/* over the source as varno 1; a Var for a column */
	char *sql;			/* the quoted name, or the deparsed expression */
	List *column_names; /* the names of key_columns(), as C strings */
	bool not_null;
	Oid declared_type; /* may be a domain */
	int32 typmod;
	Oid collation;
	TypeCacheEntry *type; /* the base type, in which values are held */
	SortSupportData order;
	FmgrInfo input;
	FmgrInfo output;
	Oid ioparam;
} Key;

extern bool find_columns_named(Oid relid, const char *spelling, List **attnums);
extern List *columns_named(Oid relid, const char *spelling);
pg_noreturn extern void no_such_column(Oid relid, const char *spelling,
									   const char *problem);
extern List *primary_key_columns(Oid relid);
extern List *unique_key_columns(Oid relid);
extern bool column_is_indexed(Oid relid, AttrNumber attnum);
extern bool column_exists(Oid relid, AttrNumber attnum);
extern bool column_is_readable(Oid relid, AttrNumber attnum);

extern List *keys_open(Oid relid, List *attnums);
extern Key *key_open_expression(Oid relid, const StoredExpression *stored);
extern List *key_columns(const Key *key);
extern List *key_columns_in(const Key *key, Oid relid);
extern bool key_is_indexed(Oid source, const Key *key);
extern bool keys_have_expression(List *keys);
extern void keys_require_order(List *keys);
extern bool key_collation_fits(const Key *key, Oid collation);
extern Key *key_named(List *keys, const char *name);
extern Key *key_spelled(Oid relid, List *keys, const char *spelling);
extern char *keys_sql(List *keys);

extern Datum key_from_text(Key *key, const char *text);
extern char *key_to_text(Key *key, Datum value);
extern int key_hash(Key *key, NullableDatum value, int modulus);

extern int tuple_compare(List *keys, const NullableDatum *a,
						 const NullableDatum *b);
extern bool tuple_has_null(List *keys, const NullableDatum *tuple);
extern NullableDatum *tuple_copy(List *keys, const NullableDatum *tuple);
extern NullableDatum *tuple_of_one(Datum value);
extern NullableDatum *tuple_from_texts(List *keys, List *texts);
extern void tuple_from_row(NullableDatum *tuple, TupleTableSlot *row,
						   int count);
extern NullableDatum *tuple_convert_columns(List *keys, TupleTableSlot *row,
											const int *positions);
extern NullableDatum *tuple_convert(List *keys, TupleTableSlot *row, int first);

#endif
