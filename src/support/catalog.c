/*
 * catalog.c
 *	  Access to the extension's own tables and functions.
 *
 * The tables are read and written as the server treats its catalogs: without
 * SQL and without checks of rights.  So no role needs a privilege on them, and
 * none can forge a row.  Callers check ownership.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "support/catalog.h"

static bool version_checked = false;

static Oid
require_object(Oid object, const char *name)
{
	if (!OidIsValid(object))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("\"partexec.%s\" does not exist", name),
			errhint("Check that the extension is installed in this database."));
	return object;
}

static void
forget_version(Datum arg, Oid relid)
{
	version_checked = false;
}

static char *
installed_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum("partexec"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1,
							  &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion,
						 RelationGetDescr(extensions), &isnull));
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

/*
 * The code knows the tables by the positions of their columns.  An update that
 * changes one invalidates it, so the check is repeated after any invalidation.
 */
static void
check_version(void)
{
	static bool registered = false;
	char *version;

	if (version_checked || creating_extension)
		return;
	if (!registered)
		CacheRegisterRelcacheCallback(forget_version, (Datum) 0);
	registered = true;

	version = installed_version();
	if (version == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("extension \"partexec\" is not installed in this database"));
	if (strcmp(version, PARTEXEC_VERSION) != 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"the partexec library is version %s, but the extension in this database is version %s",
				PARTEXEC_VERSION, version),
			errhint(
				"Run ALTER EXTENSION partexec UPDATE, or reconnect to load the new library."));
	version_checked = true;
}

Oid
catalog_relation(const char *name)
{
	check_version();
	return require_object(
		get_relname_relid(name, get_namespace_oid("partexec", false)), name);
}

/* Only a superuser can make a C function, so the result is really ours. */
Oid
catalog_function(const char *name)
{
	Oid schema = get_namespace_oid("partexec", false);
	CatCList *candidates =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid function = InvalidOid;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc proc =
			(Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (proc->pronamespace == schema && proc->prolang == ClanguageId)
			function = proc->oid;
	}
	ReleaseSysCacheList(candidates);
	return require_object(function, name);
}

/*
 * Unlike catalog_function(), this works where the extension is not installed.
 * Without a name, any of its functions will do.
 */
bool
is_partexec_function(Oid function, const char *name)
{
	return function >= FirstNormalObjectId &&
		   (name == NULL || strcmp(get_func_name(function), name) == 0) &&
		   strcmp(get_namespace_name(get_func_namespace(function)),
				  "partexec") == 0;
}

/*
 * Scan the rows whose first nkeys index columns equal the keys, in the order of
 * the index.  Without a snapshot, the scan sees all that is committed now, at
 * any isolation level.
 */
CatalogScan *
catalog_scan(const char *table, const char *index, int nkeys, const Datum *keys,
			 Snapshot snapshot)
{
	CatalogScan *scan = palloc0(sizeof(CatalogScan));
	ScanKeyData conditions[INDEX_MAX_KEYS];
	Relation indexrel;

	scan->table = table_open(catalog_relation(table), AccessShareLock);
	scan->snapshot = snapshot ? snapshot : GetLatestSnapshot();
	if (IsMVCCSnapshot(scan->snapshot))
		scan->snapshot = RegisterSnapshot(scan->snapshot);

	indexrel = index_open(catalog_relation(index), AccessShareLock);
	for (int i = 0; i < nkeys; i++)
	{
		Oid type = indexrel->rd_opcintype[i];
		Oid equal = get_opfamily_member(indexrel->rd_opfamily[i], type, type,
										BTEqualStrategyNumber);

		ScanKeyInit(&conditions[i], indexrel->rd_index->indkey.values[i],
					BTEqualStrategyNumber, get_opcode(equal), keys[i]);
	}
	scan->scan = systable_beginscan(scan->table, RelationGetRelid(indexrel),
									true, scan->snapshot, nkeys, conditions);
	index_close(indexrel, AccessShareLock);
	return scan;
}

bool
catalog_next(CatalogScan *scan)
{
	TupleDesc descriptor = RelationGetDescr(scan->table);

	scan->tuple = systable_getnext(scan->scan);
	if (scan->tuple == NULL)
		return false;

	heap_deform_tuple(scan->tuple, descriptor, scan->row.values,
					  scan->row.present);
	for (int i = 0; i < descriptor->natts; i++)
		scan->row.present[i] = !scan->row.present[i];
	return true;
}

static void
invert(const CatalogRow *row, bool *nulls)
{
	for (int i = 0; i < CATALOG_MAX_COLUMNS; i++)
		nulls[i] = !row->present[i];
}

HeapTuple
row_to_tuple(const CatalogRow *row, TupleDesc descriptor)
{
	bool nulls[CATALOG_MAX_COLUMNS];

	invert(row, nulls);
	return heap_form_tuple(descriptor, unconstify(Datum *, &row->values[0]),
						   nulls);
}

/*
 * Add the row to the result of a function that has called InitMaterializedSRF.
 */
void
row_return(const CatalogRow *row, FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool nulls[CATALOG_MAX_COLUMNS];

	invert(row, nulls);
	tuplestore_putvalues(result->setResult, result->setDesc,
						 unconstify(Datum *, &row->values[0]), nulls);
}

/* Store the changes that the caller has made to scan->row. */
void
catalog_update(CatalogScan *scan)
{
	Relation table =
		table_open(RelationGetRelid(scan->table), RowExclusiveLock);

	CatalogTupleUpdate(table, &scan->tuple->t_self,
					   row_to_tuple(&scan->row, RelationGetDescr(table)));
	table_close(table, NoLock);
	CommandCounterIncrement();
}

void
catalog_delete(CatalogScan *scan)
{
	Relation table =
		table_open(RelationGetRelid(scan->table), RowExclusiveLock);

	CatalogTupleDelete(table, &scan->tuple->t_self);
	table_close(table, NoLock);
	CommandCounterIncrement();
}

void
catalog_end(CatalogScan *scan)
{
	systable_endscan(scan->scan);
	if (IsMVCCSnapshot(scan->snapshot))
		UnregisterSnapshot(scan->snapshot);
	table_close(scan->table, AccessShareLock);
	pfree(scan);
}

void
catalog_insert(const char *table, const CatalogRow *row)
{
	Relation rel = table_open(catalog_relation(table), RowExclusiveLock);
	HeapTuple tuple = row_to_tuple(row, RelationGetDescr(rel));

	CatalogTupleInsert(rel, tuple);
	heap_freetuple(tuple);
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

int64
catalog_delete_all(const char *table, const char *index, int nkeys,
				   const Datum *keys)
{
	CatalogScan *scan = catalog_scan(table, index, nkeys, keys, NULL);
	int64 deleted = 0;

	for (; catalog_next(scan); deleted++)
		catalog_delete(scan);
	catalog_end(scan);
	return deleted;
}

void
row_set(CatalogRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->present[column] = true;
}

/* Zero becomes NULL, as NULL reads back as zero. */
void
row_set_unless_zero(CatalogRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->present[column] = value != (Datum) 0;
}

void
row_set_text(CatalogRow *row, int column, const char *value)
{
	row_set_unless_zero(row, column,
						value ? CStringGetTextDatum(value) : (Datum) 0);
}

/* Store a list of C strings as text[]. */
void
row_set_texts(CatalogRow *row, int column, List *values)
{
	Datum *elements = palloc(list_length(values) * sizeof(Datum));
	ListCell *lc;

	foreach(lc, values)
		elements[foreach_current_index(lc)] = CStringGetTextDatum(lfirst(lc));
	row_set(row, column,
			PointerGetDatum(construct_array(elements, list_length(values),
											TEXTOID, -1, false, TYPALIGN_INT)));
}

char *
row_text(const CatalogRow *row, int column)
{
	return row->present[column] ? TextDatumGetCString(row->values[column])
								: NULL;
}

List *
row_texts(const CatalogRow *row, int column)
{
	List *values = NIL;
	Datum *elements;
	int count;

	if (!row->present[column])
		return NIL;

	deconstruct_array(DatumGetArrayTypeP(row->values[column]), TEXTOID, -1,
					  false, TYPALIGN_INT, &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		values = lappend(values, TextDatumGetCString(elements[i]));
	return values;
}
