/*
 * listed.c
 *	  Packages that a user lists: by_query and by_list.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "partitioning/grid.h"
#include "partitioning/listed.h"
#include "partitioning/router.h"
#include "support/arguments.h"
#include "support/sql.h"

enum QueryColumn
{
	COLUMN_VALUE,
	COLUMN_LOW,
	COLUMN_HIGH,
	COLUMN_NAME,
	COLUMN_LEVEL,
	COLUMN_DESCRIPTION,
	QUERY_COLUMNS
};

static const char *const column_names[] = {
	"value", "low", "high", "name", "level", "description", NULL};

typedef struct QueryReader
{
	const Cut *cut;
	int position[QUERY_COLUMNS];	  /* in the query's rows, or -1 */
	int key_position[INDEX_MAX_KEYS]; /* the same for each of several keys */
	List *packages;					  /* one for each row */
	int64 rows;
} QueryReader;

/*
 * Make the span of a listed range, which must not be empty.  NULL is an open
 * end.
 */
Span *
listed_range(const Cut *cut, NullableDatum *low, NullableDatum *high)
{
	if (low != NULL && high != NULL && tuple_compare(cut->keys, low, high) >= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("low must be less than high, but %s is not less than %s",
					   tuple_sql(cut->keys, low), tuple_sql(cut->keys, high)),
				errdetail("A range includes low and excludes high."));
	return span_make(SPAN_RANGE, low, high);
}

/* Refuse a list of packages if two of them hold the same key. */
void
check_no_overlap(const Cut *cut, List *packages)
{
	Router *router = router_create(cut->method, cut->keys);
	ListCell *lc;

	foreach(lc, packages)
	{
		Package *package = lfirst(lc);
		Package *other = router_add(router, package->terms[0], package);

		if (other != NULL)
			ereport(ERROR, errcode(ERRCODE_EXCLUSION_VIOLATION),
					errmsg("packages \"%s\" and \"%s\" overlap", other->name,
						   package->name),
					errdetail("One selects %s, the other %s.",
							  term_sql(cut->keys, other->terms[0]),
							  term_sql(cut->keys, package->terms[0])));
	}
}

/* Find the roles of the columns of a query that lists packages of one key. */
static void
find_columns_for_one_key(QueryReader *reader, Query *query)
{
	int *position = reader->position;
	int count = 0;
	const char *unknown = NULL;
	ListCell *lc;

	memset(reader->position, -1, sizeof(reader->position));
	foreach(lc, query->targetList)
	{
		TargetEntry *column = lfirst(lc);
		int role =
			column->resjunk ? -1 : keyword_index(column->resname, column_names);

		if (column->resjunk)
			continue;
		if (role < 0 && key_named(reader->cut->keys, column->resname) != NULL)
			role = COLUMN_VALUE;
		if (role < 0 || position[role] >= 0)
			unknown = column->resname;
		else
			position[role] = count;
		count++;
	}

	if (count == 1)
	{
		memset(reader->position, -1, sizeof(reader->position));
		position[COLUMN_VALUE] = 0;
	}
	else if (unknown != NULL ||
			 (position[COLUMN_LOW] >= 0) != (position[COLUMN_HIGH] >= 0) ||
			 (position[COLUMN_VALUE] < 0 && position[COLUMN_LOW] < 0))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			unknown
				? errmsg(
					  "the query of by_query has an unexpected column \"%s\"",
					  unknown)
				: errmsg("the query of by_query lacks a column"),
			errhint(
				"It needs \"value\", or \"low\" and \"high\", and may have \"name\", \"level\" and \"description\"."));
}

/* The position of the key that a query's column is named like, or -1. */
static int
key_number(List *keys, const char *name)
{
	for (int i = 0; i < list_length(keys); i++)
	{
		if (strcmp(((Key *) list_nth(keys, i))->name, name) == 0)
			return i;
	}
	return -1;
}

/*
 * Find the optional columns of a query that lists packages of several keys, and
 * return the TargetEntries of the rest.  A column is not an optional one if a
 * key has its name, or if the query has no more columns than there are keys.
 */
static List *
find_optional_columns(QueryReader *reader, Query *query)
{
	List *keys = reader->cut->keys;
	bool has_more =
		ExecCleanTargetListLength(query->targetList) > list_length(keys);
	List *rest = NIL;
	ListCell *lc;

	memset(reader->position, -1, sizeof(reader->position));
	foreach(lc, query->targetList)
	{
		TargetEntry *column = lfirst(lc);
		int role;

		if (column->resjunk)
			continue;
		role = keyword_index(column->resname, column_names);
		if (has_more && role >= COLUMN_NAME && reader->position[role] < 0 &&
			key_number(keys, column->resname) < 0)
			reader->position[role] = column->resno - 1;
		else
			rest = lappend(rest, column);
	}
	return rest;
}

/*
 * Find the column for each of several keys: by name if each key has one of its
 * name, and otherwise by position.  In that case, a column that is named like a
 * key in another position is most likely a mistake, and is refused.
 */
static void
find_columns_for_keys(QueryReader *reader, Query *query)
{
	List *keys = reader->cut->keys;
	List *columns = find_optional_columns(reader, query);
	Bitmapset *named = NULL;
	bool by_name;
	ListCell *lc;

	if (list_length(columns) != list_length(keys))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"the query of by_query must have one column for each of its %d keys",
				list_length(keys)),
			errhint(
				"It needs %s, and may have \"name\", \"level\" and \"description\".",
				keys_sql(keys)));

	foreach(lc, columns)
	{
		int n = key_number(keys, lfirst_node(TargetEntry, lc)->resname);

		if (n >= 0)
			named = bms_add_member(named, n);
	}
	by_name = bms_num_members(named) == list_length(keys);

	foreach(lc, columns)
	{
		TargetEntry *column = lfirst(lc);
		int n = key_number(keys, column->resname);

		if (!by_name && n >= 0 && n != foreach_current_index(lc))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"column \"%s\" of the query of by_query is in the place of another key",
					column->resname),
				errhint(
					"Name all columns like their keys, or put them in the order %s.",
					keys_sql(keys)));
		reader->key_position[by_name ? n : foreach_current_index(lc)] =
			column->resno - 1;
	}
}

/* Does the query have a column of this role, and is it not null in the row? */
static bool
has_value(const QueryReader *reader, TupleTableSlot *row, int role)
{
	return reader->position[role] >= 0 &&
		   !row->tts_isnull[reader->position[role]];
}

/* The row's column of this role as text, or NULL. */
static char *
column_text(const QueryReader *reader, TupleTableSlot *row, int role)
{
	Oid output;
	bool is_varlena;

	if (!has_value(reader, row, role))
		return NULL;
	getTypeOutputInfo(
		TupleDescAttr(row->tts_tupleDescriptor, reader->position[role])
			->atttypid,
		&output, &is_varlena);
	return OidOutputFunctionCall(output,
								 row->tts_values[reader->position[role]]);
}

/* The row's column "low" or "high" as a tuple, or NULL for an open end. */
static NullableDatum *
column_bound(const QueryReader *reader, TupleTableSlot *row, int role)
{
	return has_value(reader, row, role)
			   ? tuple_convert(reader->cut->keys, row, reader->position[role])
			   : NULL;
}

/*
 * The value or range that a row lists.  A query that has "value", "low" and
 * "high" gives a range wherever it has a bound.
 */
static Span *
read_span(const QueryReader *reader, TupleTableSlot *row)
{
	NullableDatum *low = column_bound(reader, row, COLUMN_LOW);
	NullableDatum *high = column_bound(reader, row, COLUMN_HIGH);

	if (list_length(reader->cut->keys) > 1)
		return span_make(
			SPAN_VALUE,
			tuple_convert_columns(reader->cut->keys, row, reader->key_position),
			NULL);
	if (reader->position[COLUMN_VALUE] >= 0 && low == NULL && high == NULL)
		return span_make(SPAN_VALUE,
						 tuple_convert(reader->cut->keys, row,
									   reader->position[COLUMN_VALUE]),
						 NULL);
	if (has_value(reader, row, COLUMN_VALUE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a row of by_query has both a value and a range"));
	return listed_range(reader->cut, low, high);
}

/* A RowHandler that makes a package of each row of by_query's query. */
static bool
read_row(TupleTableSlot *row, void *arg)
{
	QueryReader *reader = arg;
	Span *span;
	Package *package;
	char *level;

	if (++reader->rows > MAX_PACKAGES)
		too_many_packages(psprintf("at least " INT64_FORMAT, reader->rows));

	span = read_span(reader, row);
	package = package_of_term(term_of_span(span));
	package->name = column_text(reader, row, COLUMN_NAME);
	if (package->name == NULL)
		package->name =
			span->low ? tuple_name(reader->cut->keys, span->low) : "first";
	package->description = column_text(reader, row, COLUMN_DESCRIPTION);

	level = column_text(reader, row, COLUMN_LEVEL);
	package->level = level ? pg_strtoint32(level) : 0;
	if (package->level < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the level of package \"%s\" must be at least 0",
					   package->name));

	reader->packages = lappend(reader->packages, package);
	return true;
}

/* A list_sort() comparator for packages by name. */
static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(((Package *) lfirst(a))->name, ((Package *) lfirst(b))->name);
}

/* Join packages of the same name into one that has the spans of all. */
static List *
merge_by_name(List *rows)
{
	List *packages = NIL;
	ListCell *lc;

	list_sort(rows, compare_names);
	foreach(lc, rows)
	{
		Package *row = lfirst(lc);
		Package *last = packages ? llast(packages) : NULL;

		if (last == NULL || strcmp(last->name, row->name) != 0)
			packages = lappend(packages, row);
		else if (last->level != row->level)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("package \"%s\" has more than one level", row->name));
		else
		{
			last->terms[0]->spans =
				list_concat(last->terms[0]->spans, row->terms[0]->spans);
			if (last->description == NULL)
				last->description = row->description;
		}
	}
	return packages;
}

/* Run by_query's query under its stored search_path, for a package per row. */
static List *
query_packages(const Cut *cut)
{
	QueryReader reader = {cut};
	int nestlevel = NewGUCNestLevel();
	List *queries;

	setting_push("search_path", cut->search_path);
	queries = sql_analyze_queries(cut->sql, "sql");
	if (list_length(queries) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sql of by_query must be one query"));

	if (list_length(cut->keys) == 1)
		find_columns_for_one_key(&reader, ((Sql *) linitial(queries))->query);
	else
		find_columns_for_keys(&reader, ((Sql *) linitial(queries))->query);
	sql_run(linitial(queries), read_row, &reader);
	settings_pop(nestlevel);
	return reader.packages;
}

/*
 * The packages of by_query or by_list, of one term each and not in key order.
 * Needs portable_settings_push().
 */
List *
listed_packages(const Cut *cut)
{
	List *packages =
		cut->method == METHOD_LIST ? list_entries(cut) : query_packages(cut);

	check_no_overlap(cut, packages);
	return merge_by_name(packages);
}
