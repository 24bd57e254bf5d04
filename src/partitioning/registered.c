/*
 * registered.c
 *	  Partitionings that are stored under a name, and the entries of lists.
 *
 * Each role has names of its own.  A definition can hold a query, which runs
 * with the rights of whoever uses it, so no role uses another's by name.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"

#include "partitioning/listed.h"
#include "partitioning/router.h"
#include "support/arguments.h"
#include "support/catalog.h"
#include "support/sql.h"

enum DefinitionColumn
{
	DEFINITION_OWNER,
	DEFINITION_NAME,
	DEFINITION_PARTITIONING,
	DEFINITION_WORKERS,
	DEFINITION_MAX_ROWS,
	DEFINITION_DESCRIPTION
};

enum EntryColumn
{
	ENTRY_OWNER,
	ENTRY_PARTITIONING,
	ENTRY_NAME,
	ENTRY_LEVEL,
	ENTRY_DESCRIPTION,
	ENTRY_VALUES,
	ENTRY_HAS_NULL,
	ENTRY_LOW,
	ENTRY_HIGH
};

/*
 * Scan the current user's rows: all, or those with this name after the owner.
 */
static CatalogScan *
scan_own(const char *table, const char *name)
{
	Datum keys[] = {ObjectIdGetDatum(GetUserId()),
					name ? CStringGetTextDatum(name) : (Datum) 0};

	return catalog_scan(table, psprintf("%s_pkey", table), name ? 2 : 1, keys,
						NULL);
}

/*
 * Among the scan's rows, the name that is meant: spelled exactly, or loosely.
 */
static char *
stored_name(CatalogScan *scan, int column, const char *typed)
{
	char *wanted = loose_spelling(typed);
	char *found = NULL;
	int matches = 0;

	while (catalog_next(scan))
	{
		char *name = row_text(&scan->row, column);

		if (strcmp(name, typed) == 0)
		{
			found = name;
			matches = 1;
			break;
		}
		if (strcmp(loose_spelling(name), wanted) == 0)
		{
			found = name;
			matches++;
		}
	}
	catalog_end(scan);

	if (matches > 1)
		ereport(
			ERROR, errcode(ERRCODE_AMBIGUOUS_PARAMETER),
			errmsg("name \"%s\" is ambiguous", typed),
			errhint(
				"Several names differ from it only in case or spaces. Spell it exactly."));
	return found;
}

/* The current user's partitioning of exactly this name, or NULL. */
static Partitioning *
find_exactly(const char *name)
{
	CatalogScan *scan = scan_own("definition", name);
	Partitioning *partitioning = NULL;

	if (catalog_next(scan))
	{
		partitioning =
			partitioning_from_datum(scan->row.values[DEFINITION_PARTITIONING]);
		partitioning->workers =
			DatumGetInt32(scan->row.values[DEFINITION_WORKERS]);
		partitioning->max_rows =
			DatumGetInt64(scan->row.values[DEFINITION_MAX_ROWS]);
	}
	catalog_end(scan);
	return partitioning;
}

/* The current user's partitioning that a typed name means, or NULL. */
static Partitioning *
find_loosely(const char *typed)
{
	Partitioning *partitioning = find_exactly(typed);
	char *name = partitioning ? NULL
							  : stored_name(scan_own("definition", NULL),
											DEFINITION_NAME, typed);

	return name != NULL ? find_exactly(name) : partitioning;
}

/* Report that the current user has registered nothing under a name. */
void
no_such_partitioning(const char *typed)
{
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
		errmsg("partitioning \"%s\" does not exist", typed),
		errhint(
			"Each role registers its own, with partexec.create_partitioning()."));
}

/* Like find_loosely(), but an unknown name is an error. */
static Partitioning *
find_partitioning(const char *typed)
{
	Partitioning *partitioning = find_loosely(typed);

	if (partitioning == NULL)
		no_such_partitioning(typed);
	return partitioning;
}

/*
 * Read a "by" argument, or return NULL if it is null.  A registered name is
 * replaced by its definition.  Any other name comes back with "reference" set.
 */
Partitioning *
partitioning_or_name_argument(FunctionCallInfo fcinfo, int n)
{
	Partitioning *partitioning;
	Partitioning *registered;

	if (PG_ARGISNULL(n))
		return NULL;
	partitioning = partitioning_from_datum(PG_GETARG_DATUM(n));
	if (!partitioning->reference)
		return partitioning;
	registered = find_loosely(partitioning->name);
	return registered != NULL ? registered : partitioning;
}

/* Like partitioning_or_name_argument(), but an unknown name is an error. */
Partitioning *
partitioning_argument(FunctionCallInfo fcinfo, int n)
{
	Partitioning *partitioning = partitioning_or_name_argument(fcinfo, n);

	if (partitioning != NULL && partitioning->reference)
		no_such_partitioning(partitioning->name);
	return partitioning;
}

/* Let one transaction at a time change a role's definitions. */
static void
lock_definitions(const char *command)
{
	PreventCommandIfReadOnly(command);
	LockDatabaseObject(catalog_relation("definition"), GetUserId(), 0,
					   ExclusiveLock);
}

/* Delete the current user's rows for a partitioning from one of our tables. */
static void
delete_rows(const char *table, const char *name)
{
	CatalogScan *scan = scan_own(table, name);

	while (catalog_next(scan))
		catalog_delete(scan);
	catalog_end(scan);
}

/* The cut whose entries are stored under the partitioning's own name. */
static Cut *
own_list(Partitioning *partitioning)
{
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		Cut *cut = &partitioning->cuts[i];

		if (cut->method == METHOD_LIST &&
			(cut->list == NULL || strcmp(cut->list, partitioning->name) == 0))
			return cut;
	}
	return NULL;
}

/* A list's entries outlive a replacement only if its key stays the same. */
static bool
lists_same_key(Partitioning *old, Partitioning *replacement)
{
	Cut *a = own_list(old);
	Cut *b = own_list(replacement);

	return a != NULL && b != NULL && old->source == replacement->source &&
		   equal(a->attnums, b->attnums) &&
		   stored_expressions_equal(cut_expression(a, 0), cut_expression(b, 0));
}

/*
 * SQL: create_partitioning(name, by, workers, max_rows, description, replace)
 */
PG_FUNCTION_INFO_V1(partexec_create_partitioning);
Datum
partexec_create_partitioning(PG_FUNCTION_ARGS)
{
	char *name = argument_name(fcinfo, 0, "name");
	Partitioning *partitioning;
	Partitioning *old;
	CatalogRow row = {0};

	require_argument(fcinfo, 1, "by");
	lock_definitions("create_partitioning()");
	partitioning = partitioning_argument(fcinfo, 1);
	partitioning->name = name;
	if (own_list(partitioning) != NULL)
		own_list(partitioning)->list = name;

	old = find_exactly(name);
	if (old != NULL && (PG_ARGISNULL(5) || !PG_GETARG_BOOL(5)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("partitioning \"%s\" already exists", name),
				errhint("Use replace => true to define it anew."));
	if (old != NULL && !lists_same_key(old, partitioning))
		delete_rows("list_entry", name);
	delete_rows("definition", name);

	row_set(&row, DEFINITION_OWNER, ObjectIdGetDatum(GetUserId()));
	row_set_text(&row, DEFINITION_NAME, name);
	row_set(&row, DEFINITION_PARTITIONING, partitioning_to_datum(partitioning));
	row_set_unless_zero(&row, DEFINITION_WORKERS,
						Int32GetDatum(argument_count(fcinfo, 2, "workers", 1,
													 PG_INT32_MAX, 0)));
	row_set_unless_zero(&row, DEFINITION_MAX_ROWS,
						Int64GetDatum(argument_count(fcinfo, 3, "max_rows", 1,
													 PG_INT64_MAX, 0)));
	row_set_text(&row, DEFINITION_DESCRIPTION, argument_text(fcinfo, 4));

	partitioning_open(partitioning);
	catalog_insert("definition", &row);
	PG_RETURN_VOID();
}

/* SQL: drop_partitioning(name) */
PG_FUNCTION_INFO_V1(partexec_drop_partitioning);
Datum
partexec_drop_partitioning(PG_FUNCTION_ARGS)
{
	char *name;

	lock_definitions("drop_partitioning()");
	name = find_partitioning(argument_name(fcinfo, 0, "name"))->name;
	delete_rows("list_entry", name);
	delete_rows("definition", name);
	PG_RETURN_VOID();
}

/* Read one end of an entry's range.  No text is an open end. */
static NullableDatum *
read_bound(const Cut *cut, const char *text)
{
	return text ? tuple_from_texts(cut->keys,
								   list_make1(unconstify(char *, text)))
				: NULL;
}

/*
 * Drop repeats from the spans of an entry, whose list may name a value twice.
 */
static List *
distinct_spans(const Cut *cut, List *spans)
{
	Router *seen = router_create(cut->method, cut->keys);
	List *distinct = NIL;
	ListCell *lc;

	foreach(lc, spans)
	{
		if (router_add(seen, term_of_span(lfirst(lc)), seen) == NULL)
			distinct = lappend(distinct, lfirst(lc));
	}
	return distinct;
}

/* Make a package of a row of the table list_entry. */
static Package *
entry_from_row(const Cut *cut, const CatalogRow *row)
{
	Package *package = package_of_term(palloc0(sizeof(Term)));
	List *values = row_texts(row, ENTRY_VALUES);
	List *spans = NIL;
	ListCell *lc;

	if (DatumGetBool(row->values[ENTRY_HAS_NULL]))
		values = lappend(values, NULL);
	foreach(lc, values)
		spans = lappend(spans, span_make(SPAN_VALUE,
										 tuple_from_texts(
											 cut->keys, list_make1(lfirst(lc))),
										 NULL));
	if (values == NIL)
		spans = list_make1(
			listed_range(cut, read_bound(cut, row_text(row, ENTRY_LOW)),
						 read_bound(cut, row_text(row, ENTRY_HIGH))));

	package->terms[0]->spans = distinct_spans(cut, spans);
	package->name = row_text(row, ENTRY_NAME);
	package->level = DatumGetInt32(row->values[ENTRY_LEVEL]);
	package->description = row_text(row, ENTRY_DESCRIPTION);
	return package;
}

/* The entries of an open by_list cut, as packages of one term. */
List *
list_entries(const Cut *cut)
{
	CatalogScan *scan;
	List *packages = NIL;

	if (cut->list == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a by_list partitioning must be registered"),
			errhint(
				"Use partexec.create_partitioning(), then partexec.add_package()."));

	scan = scan_own("list_entry", find_partitioning(cut->list)->name);
	while (catalog_next(scan))
		packages = lappend(packages, entry_from_row(cut, &scan->row));
	catalog_end(scan);
	return packages;
}

/*
 * Find the partitioning that the first argument names, and return its by_list
 * cut.
 */
static Cut *
list_argument(FunctionCallInfo fcinfo, Partitioning **partitioning)
{
	*partitioning = find_partitioning(argument_name(fcinfo, 0, "partitioning"));
	if (own_list(*partitioning) == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("partitioning \"%s\" was not made with by_list",
					   (*partitioning)->name));
	return own_list(*partitioning);
}

/* Read a value as the caller spells it. */
static char *
portable_value(const Cut *cut, const char *text)
{
	Key *key = linitial(cut->keys);

	return text ? key_to_text(key, key_from_text(key, text)) : NULL;
}

/* The arguments value, in_list, low and high of add_package(). */
static void
read_entry_keys(FunctionCallInfo fcinfo, const Cut *cut, CatalogRow *row)
{
	bool is_range = !PG_ARGISNULL(4) || !PG_ARGISNULL(5);
	List *typed = argument_given(fcinfo, 2)
					  ? list_make1(argument_text(fcinfo, 2))
					  : argument_list(fcinfo, 3);
	List *values = NIL;
	ListCell *lc;

	if (is_range == (typed != NIL) ||
		(argument_given(fcinfo, 2) && !PG_ARGISNULL(3)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"a package needs exactly one of value, in_list, or low and high"));

	foreach(lc, typed)
	{
		if (lfirst(lc) != NULL)
			values = lappend(values, portable_value(cut, lfirst(lc)));
	}
	row_set_texts(row, ENTRY_VALUES, values);
	row_set(row, ENTRY_HAS_NULL, BoolGetDatum(list_member_ptr(typed, NULL)));
	row_set_text(row, ENTRY_LOW, portable_value(cut, argument_text(fcinfo, 4)));
	row_set_text(row, ENTRY_HIGH,
				 portable_value(cut, argument_text(fcinfo, 5)));
}

/*
 * SQL: add_package(partitioning, name, value, in_list, low, high, level,
 * description)
 */
PG_FUNCTION_INFO_V1(partexec_add_package);
Datum
partexec_add_package(PG_FUNCTION_ARGS)
{
	char *name = argument_name(fcinfo, 1, "name");
	Partitioning *partitioning;
	Cut *cut;
	CatalogRow row = {0};
	List *entries;
	int nestlevel;
	ListCell *lc;

	lock_definitions("add_package()");
	cut = list_argument(fcinfo, &partitioning);
	partitioning_open(partitioning);

	entries = list_entries(cut);
	foreach(lc, entries)
	{
		if (strcmp(((Package *) lfirst(lc))->name, name) == 0)
			ereport(
				ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("package \"%s\" already exists in partitioning \"%s\"",
					   name, partitioning->name));
	}

	row_set(&row, ENTRY_OWNER, ObjectIdGetDatum(GetUserId()));
	row_set_text(&row, ENTRY_PARTITIONING, partitioning->name);
	row_set_text(&row, ENTRY_NAME, name);
	row_set(
		&row, ENTRY_LEVEL,
		Int32GetDatum(argument_count(fcinfo, 6, "level", 0, PG_INT32_MAX, 0)));
	row_set_text(&row, ENTRY_DESCRIPTION, argument_text(fcinfo, 7));

	nestlevel = portable_settings_push();
	read_entry_keys(fcinfo, cut, &row);
	check_no_overlap(cut, lappend(entries, entry_from_row(cut, &row)));
	settings_pop(nestlevel);

	catalog_insert("list_entry", &row);
	PG_RETURN_VOID();
}

/* SQL: drop_package(partitioning, name) */
PG_FUNCTION_INFO_V1(partexec_drop_package);
Datum
partexec_drop_package(PG_FUNCTION_ARGS)
{
	char *typed = argument_name(fcinfo, 1, "name");
	Partitioning *partitioning;
	char *name;
	Datum keys[3];

	lock_definitions("drop_package()");
	(void) list_argument(fcinfo, &partitioning);
	name = stored_name(scan_own("list_entry", partitioning->name), ENTRY_NAME,
					   typed);
	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("package \"%s\" does not exist in partitioning \"%s\"",
					   typed, partitioning->name));

	keys[0] = ObjectIdGetDatum(GetUserId());
	keys[1] = CStringGetTextDatum(partitioning->name);
	keys[2] = CStringGetTextDatum(name);
	catalog_delete_all("list_entry", "list_entry_pkey", lengthof(keys), keys);
	PG_RETURN_VOID();
}

/* Would "by" take the name for one of the current user's partitionings? */
bool
partitioning_is_registered(const char *typed)
{
	return stored_name(scan_own("definition", NULL), DEFINITION_NAME, typed) !=
		   NULL;
}
