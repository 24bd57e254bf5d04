/*
 * managed.c
 *	  The stored settings of managed tables.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "partitioning/limit.h"
#include "support/catalog.h"
#include "table/managed.h"

enum ManagedColumn
{
	MANAGED_PARENT,
	MANAGED_DEFINER,
	MANAGED_PARTITIONING,
	MANAGED_AHEAD,
	MANAGED_RETENTION,
	MANAGED_DROPS_EXPIRED,
	MANAGED_MAX_ROWS,
	MANAGED_SPLITS
};

static CatalogScan *
scan_managed(Oid relid)
{
	Datum key = ObjectIdGetDatum(relid);

	return catalog_scan("managed_table", "managed_table_pkey",
						OidIsValid(relid) ? 1 : 0, &key, NULL);
}

static Managed *
from_row(const CatalogRow *row)
{
	Managed *table = palloc0(sizeof(Managed));

	table->relid = DatumGetObjectId(row->values[MANAGED_PARENT]);
	table->definer = DatumGetObjectId(row->values[MANAGED_DEFINER]);
	table->partitioning =
		partitioning_from_datum(row->values[MANAGED_PARTITIONING]);
	table->ahead = row->present[MANAGED_AHEAD]
					   ? DatumGetInt32(row->values[MANAGED_AHEAD])
					   : -1;
	table->retention = row_text(row, MANAGED_RETENTION);
	table->drops_expired = DatumGetBool(row->values[MANAGED_DROPS_EXPIRED]);
	table->max_rows = DatumGetInt64(row->values[MANAGED_MAX_ROWS]);
	table->splits = DatumGetBool(row->values[MANAGED_SPLITS]);
	return table;
}

/* Returns NULL if the table is not managed. */
Managed *
managed_find(Oid relid)
{
	CatalogScan *scan;
	Managed *table;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return NULL;
	scan = scan_managed(relid);
	table = catalog_next(scan) ? from_row(&scan->row) : NULL;
	catalog_end(scan);
	return table;
}

Managed *
managed_load(Oid relid)
{
	Managed *table = managed_find(relid);

	if (table == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not managed", get_rel_name(relid)),
				errhint("Call partexec.manage() first."));
	return table;
}

/* All that have settings, those that have been dropped since included. */
List *
managed_relids(void)
{
	CatalogScan *scan = scan_managed(InvalidOid);
	List *relids = NIL;

	while (catalog_next(scan))
		relids = lappend_oid(
			relids, DatumGetObjectId(scan->row.values[MANAGED_PARENT]));
	catalog_end(scan);
	return relids;
}

void
managed_forget(Oid relid)
{
	Datum key = ObjectIdGetDatum(relid);

	catalog_delete_all("managed_table", "managed_table_pkey", 1, &key);
}

void
managed_store(const Managed *table)
{
	CatalogRow row = {0};

	row_set(&row, MANAGED_PARENT, ObjectIdGetDatum(table->relid));
	row_set(&row, MANAGED_DEFINER, ObjectIdGetDatum(table->definer));
	row_set(&row, MANAGED_PARTITIONING,
			partitioning_to_datum(table->partitioning));
	if (table->ahead >= 0)
		row_set(&row, MANAGED_AHEAD, Int32GetDatum(table->ahead));
	row_set_text(&row, MANAGED_RETENTION, table->retention);
	row_set(&row, MANAGED_DROPS_EXPIRED, BoolGetDatum(table->drops_expired));
	row_set_unless_zero(&row, MANAGED_MAX_ROWS, Int64GetDatum(table->max_rows));
	row_set(&row, MANAGED_SPLITS, BoolGetDatum(table->splits));

	managed_forget(table->relid);
	catalog_insert("managed_table", &row);
}

/* The rows past which a write fails. */
int64
managed_hard_limit(const Managed *table)
{
	return row_limit(table->splits ? 0 : table->max_rows);
}

/* The zone in which all work on the table is done, or NULL if any will do. */
char *
managed_time_zone(const Managed *table)
{
	char *zone = NULL;

	for (int i = 0; i < table->partitioning->ncuts; i++)
	{
		const Cut *cut = &table->partitioning->cuts[i];

		if (cut->time_zone != NULL && cut->method == METHOD_RANGE)
			return cut->time_zone;
		zone = zone ? zone : cut->time_zone;
	}
	return zone;
}
