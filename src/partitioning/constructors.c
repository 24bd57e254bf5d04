/*
 * constructors.c
 *	  by_value(), by_range() and the other functions that make a partitioning.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "partitioning/grid.h"
#include "support/arguments.h"
#include "support/sql.h"

/* Read and lock the source, which is every constructor's first argument. */
static Oid
source_argument(FunctionCallInfo fcinfo)
{
	require_argument(fcinfo, 0, "source");
	source_lock(PG_GETARG_OID(0));
	return PG_GETARG_OID(0);
}

/* Append a column or an expression to a cut's keys, unless it is among them. */
static void
add_distinct_key(Cut *cut, AttrNumber attnum, StoredExpression *expression)
{
	for (int i = 0; i < list_length(cut->attnums); i++)
	{
		if (list_nth_int(cut->attnums, i) == attnum &&
			stored_expressions_equal(cut_expression(cut, i), expression))
			return;
	}
	cut_add_key(cut, attnum, expression);
}

/* Add the columns that a text names, or else the one expression that it is. */
static void
add_spelled_keys(Cut *cut, Oid source, const char *spelling)
{
	List *attnums;
	char *problem;
	Expr *expr;
	ListCell *lc;

	if (find_columns_named(source, spelling, &attnums))
	{
		foreach(lc, attnums)
			add_distinct_key(cut, lfirst_int(lc), NULL);
		return;
	}

	expr = expression_from_user(source, spelling, &problem);
	if (expr == NULL)
		no_such_column(source, spelling, problem);
	if (IsA(expr, Var))
		add_distinct_key(cut, ((Var *) expr)->varattno, NULL);
	else
		add_distinct_key(cut, InvalidAttrNumber,
						 expression_store(source, expr));
}

/* Add the keys of argument number n, which is a text or an array, to a cut. */
static void
add_key_argument(Cut *cut, FunctionCallInfo fcinfo, int n)
{
	Oid source = source_argument(fcinfo);
	ListCell *lc;

	require_argument(fcinfo, n, "key");
	foreach(lc, argument_names(fcinfo, n, "key"))
		add_spelled_keys(cut, source, lfirst(lc));
}

/* Begin the cut of a constructor whose second argument is the key. */
static Cut
cut_with_key(FunctionCallInfo fcinfo, Method method)
{
	Cut cut = {.method = method};

	add_key_argument(&cut, fcinfo, 1);
	return cut;
}

/*
 * Make a constructor's result.  The cut is checked here, so that mistakes show
 * where they are made.
 */
static Datum
finish(FunctionCallInfo fcinfo, const Cut *cut)
{
	Partitioning *partitioning =
		partitioning_of_cut(source_argument(fcinfo), cut);
	Datum result = partitioning_to_datum(partitioning);

	partitioning_open(partitioning);
	if (cut->method == METHOD_RANGE)
		(void) grid_create(&partitioning->cuts[0]);
	return result;
}

/* SQL: by_value(source, key, more_keys...) */
PG_FUNCTION_INFO_V1(partexec_by_value);
Datum
partexec_by_value(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_VALUE};

	for (int n = 1; n < PG_NARGS(); n++)
		add_key_argument(&cut, fcinfo, n);
	return finish(fcinfo, &cut);
}

/* Read the text of a timestamptz as it would be read in a time zone. */
static TimestampTz
read_in_zone(Key *key, const char *text, const char *zone)
{
	int nestlevel = NewGUCNestLevel();
	Datum instant;

	setting_push("TimeZone", zone);
	instant = key_from_text(key, text);
	settings_pop(nestlevel);
	return DatumGetTimestampTz(instant);
}

/*
 * Read a start or stop.  For a timestamptz, a date or a midnight without an
 * offset means the first instant of that day in the current time zone.
 */
static Datum
read_bound(Key *key, const char *text)
{
	Datum value = key_from_text(key, text);
	Timestamp local;

	/* Text that has an offset means the same instant in any zone. */
	if (key->type->type_id != TIMESTAMPTZOID ||
		read_in_zone(key, text, "0") == read_in_zone(key, text, "1"))
		return value;

	local = DatumGetTimestamp(OidInputFunctionCall(
		F_TIMESTAMP_IN, unconstify(char *, text), InvalidOid, -1));
	if (local % USECS_PER_DAY != 0)
		return value;
	return TimestampTzGetDatum(start_of_day(session_timezone, local));
}

/*
 * Read a start or stop in the cut's time zone, and return it as portable text.
 */
static char *
portable_bound(const Cut *cut, Key *key, const char *text)
{
	int nestlevel;
	char *portable;

	if (text == NULL)
		return NULL;
	nestlevel = cut_settings_push(cut);
	portable = key_to_text(key, read_bound(key, text));
	settings_pop(nestlevel);
	return portable;
}

/*
 * The server's spelling of a zone's name, or of the session's zone if "name" is
 * NULL.  An unknown zone is an error.
 */
static char *
canonical_time_zone(const char *name)
{
	int nestlevel = NewGUCNestLevel();
	char *canonical;

	if (name != NULL)
		setting_push("TimeZone", name);
	canonical = pstrdup(pg_get_timezone_name(session_timezone));
	settings_pop(nestlevel);
	return canonical;
}

/* SQL: by_range(source, key, step, start, stop, time_zone) */
PG_FUNCTION_INFO_V1(partexec_by_range);
Datum
partexec_by_range(PG_FUNCTION_ARGS)
{
	Cut cut = cut_with_key(fcinfo, METHOD_RANGE);
	Key *key = linitial(cut_open_keys(&cut, PG_GETARG_OID(0)));

	require_argument(fcinfo, 2, "step");
	cut.step = argument_text(fcinfo, 2);
	cut.time_zone = canonical_time_zone(argument_text(fcinfo, 5));
	cut.start = portable_bound(&cut, key, argument_text(fcinfo, 3));
	cut.stop = portable_bound(&cut, key, argument_text(fcinfo, 4));

	/* Bounds of other types are the same in any zone. */
	if (key->type->type_id != TIMESTAMPTZOID && PG_ARGISNULL(5))
		cut.time_zone = NULL;
	return finish(fcinfo, &cut);
}

/* SQL: by_rows(source, rows, key) */
PG_FUNCTION_INFO_V1(partexec_by_rows);
Datum
partexec_by_rows(PG_FUNCTION_ARGS)
{
	Oid source = source_argument(fcinfo);
	Cut cut = {.method = METHOD_ROWS};

	require_argument(fcinfo, 1, "rows");
	cut.size = argument_count(fcinfo, 1, "rows", 1, PG_INT64_MAX, 0);
	if (PG_ARGISNULL(2))
		cut.attnums = primary_key_columns(source);
	else
		add_key_argument(&cut, fcinfo, 2);
	if (cut.attnums == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must be given, as \"%s\" has no primary key",
					   get_rel_name(source)));
	return finish(fcinfo, &cut);
}

/* SQL: by_hash(source, key, packages) */
PG_FUNCTION_INFO_V1(partexec_by_hash);
Datum
partexec_by_hash(PG_FUNCTION_ARGS)
{
	Cut cut = cut_with_key(fcinfo, METHOD_HASH);

	require_argument(fcinfo, 2, "packages");
	cut.size = argument_count(fcinfo, 2, "packages", 1, PG_INT64_MAX, 0);
	if (cut.size > MAX_PACKAGES)
		too_many_packages(psprintf(INT64_FORMAT, cut.size));
	return finish(fcinfo, &cut);
}

/* SQL: by_partition(source) */
PG_FUNCTION_INFO_V1(partexec_by_partition);
Datum
partexec_by_partition(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_PARTITION};

	return finish(fcinfo, &cut);
}

/* SQL: by_query(source, key, sql).  The query is analyzed, but not yet run. */
PG_FUNCTION_INFO_V1(partexec_by_query);
Datum
partexec_by_query(PG_FUNCTION_ARGS)
{
	Cut cut = cut_with_key(fcinfo, METHOD_QUERY);

	require_argument(fcinfo, 2, "sql");
	cut.sql = argument_text(fcinfo, 2);
	cut.search_path = pstrdup(namespace_search_path);
	(void) sql_analyze_queries(cut.sql, "sql");
	return finish(fcinfo, &cut);
}

/* SQL: by_list(source, key) */
PG_FUNCTION_INFO_V1(partexec_by_list);
Datum
partexec_by_list(PG_FUNCTION_ARGS)
{
	Cut cut = cut_with_key(fcinfo, METHOD_LIST);

	return finish(fcinfo, &cut);
}

/* SQL: subdivide(main, sub) */
PG_FUNCTION_INFO_V1(partexec_subdivide);
Datum
partexec_subdivide(PG_FUNCTION_ARGS)
{
	Partitioning *main;
	Partitioning *sub;

	require_argument(fcinfo, 0, "main");
	require_argument(fcinfo, 1, "sub");
	main = partitioning_argument(fcinfo, 0);
	sub = partitioning_argument(fcinfo, 1);

	if (main->ncuts + sub->ncuts > MAX_CUTS)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a partitioning can be subdivided only once"));
	if (main->ncuts > 0 && sub->ncuts > 0 && main->source != sub->source)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("main and sub must have the same source"));

	for (int i = 0; i < sub->ncuts; i++)
	{
		main->source = sub->source;
		main->cuts[main->ncuts++] = sub->cuts[i];
	}
	main->name = NULL;
	return partitioning_to_datum(main);
}

/* SQL: whole() */
PG_FUNCTION_INFO_V1(partexec_whole);
Datum
partexec_whole(PG_FUNCTION_ARGS)
{
	Partitioning whole = {0};

	return partitioning_to_datum(&whole);
}
