/*
 * catalog.h
 *	  Access to the extension's own tables and functions.
 */
#ifndef PARTEXEC_CATALOG_H
#define PARTEXEC_CATALOG_H

#include "access/genam.h"
#include "access/htup.h"
#include "nodes/pg_list.h"

#define CATALOG_MAX_COLUMNS 72

/* One row.  Columns are numbered from zero. */
typedef struct CatalogRow
{
	Datum values[CATALOG_MAX_COLUMNS];
	bool present[CATALOG_MAX_COLUMNS]; /* false stands for NULL */
} CatalogRow;

typedef struct CatalogScan
{
	CatalogRow row; /* the current row, valid until the next one */
	Relation table;
	SysScanDesc scan;
	Snapshot snapshot;
	HeapTuple tuple;
} CatalogScan;

extern Oid catalog_relation(const char *name);
extern Oid catalog_function(const char *name);
extern bool is_partexec_function(Oid function, const char *name);

extern CatalogScan *catalog_scan(const char *table, const char *index,
								 int nkeys, const Datum *keys,
								 Snapshot snapshot);
extern bool catalog_next(CatalogScan *scan);
extern void catalog_update(CatalogScan *scan);
extern void catalog_delete(CatalogScan *scan);
extern void catalog_end(CatalogScan *scan);

extern void catalog_insert(const char *table, const CatalogRow *row);
extern int64 catalog_delete_all(const char *table, const char *index, int nkeys,
								const Datum *keys);

extern void row_set(CatalogRow *row, int column, Datum value);
extern void row_set_text(CatalogRow *row, int column, const char *value);
extern void row_set_texts(CatalogRow *row, int column, List *values);
extern void row_set_unless_zero(CatalogRow *row, int column, Datum value);
extern char *row_text(const CatalogRow *row, int column);
extern List *row_texts(const CatalogRow *row, int column);
extern HeapTuple row_to_tuple(const CatalogRow *row, TupleDesc descriptor);
extern void row_return(const CatalogRow *row, FunctionCallInfo fcinfo);

#endif
