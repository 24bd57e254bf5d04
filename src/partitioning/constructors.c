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

#include "partitioning/grid.h"
#include "support/arguments.h"
#include "support/sql.h"

static Oid
source_argument(FunctionCallInfo fcinfo)
{
	require_argument(fcinfo, 0, "source");
	source_lock(PG_GETARG_OID(0));
	return PG_GETARG_OID(0);
}

static List *
key_argument(FunctionCallInfo fcinfo, int n)
{
	Oid source = source_argument(fcinfo);
	List *attnums = NIL;
	ListCell *lc;

	require_argument(fcinfo, n, "key");
	foreach(lc, argument_names(fcinfo, n, "key"))
		attnums =
			list_concat_unique_int(attnums, columns_named(source, lfirst(lc)));
	return attnums;
}

/* Check the cut now, so that mistakes show where they are made. */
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

PG_FUNCTION_INFO_V1(partexec_by_value);
Datum
partexec_by_value(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_VALUE};

	for (int n = 1; n < PG_NARGS(); n++)
		cut.attnums =
			list_concat_unique_int(cut.attnums, key_argument(fcinfo, n));
	return finish(fcinfo, &cut);
}

/* Read a bound as the caller spells it, in the cut's time zone. */
static char *
portable_bound(const Cut *cut, Key *key, const char *text)
{
	int nestlevel;
	char *portable;

	if (text == NULL)
		return NULL;
	nestlevel = cut_settings_push(cut);
	portable = key_to_text(key, key_from_text(key, text));
	settings_pop(nestlevel);
	return portable;
}

/* The zone's own spelling; an unknown zone is an error. */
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

PG_FUNCTION_INFO_V1(partexec_by_range);
Datum
partexec_by_range(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_RANGE, .attnums = key_argument(fcinfo, 1)};
	Key *key = linitial(keys_open(PG_GETARG_OID(0), cut.attnums));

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

PG_FUNCTION_INFO_V1(partexec_by_rows);
Datum
partexec_by_rows(PG_FUNCTION_ARGS)
{
	Oid source = source_argument(fcinfo);
	Cut cut = {.method = METHOD_ROWS};

	require_argument(fcinfo, 1, "rows");
	cut.size = argument_count(fcinfo, 1, "rows", 1, PG_INT64_MAX, 0);
	cut.attnums =
		PG_ARGISNULL(2) ? primary_key_columns(source) : key_argument(fcinfo, 2);
	if (cut.attnums == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must be given, as \"%s\" has no primary key",
					   get_rel_name(source)));
	return finish(fcinfo, &cut);
}

PG_FUNCTION_INFO_V1(partexec_by_hash);
Datum
partexec_by_hash(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_HASH, .attnums = key_argument(fcinfo, 1)};

	require_argument(fcinfo, 2, "packages");
	cut.size = argument_count(fcinfo, 2, "packages", 1, PG_INT64_MAX, 0);
	if (cut.size > MAX_PACKAGES)
		too_many_packages(psprintf(INT64_FORMAT, cut.size));
	return finish(fcinfo, &cut);
}

PG_FUNCTION_INFO_V1(partexec_by_partition);
Datum
partexec_by_partition(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_PARTITION};

	return finish(fcinfo, &cut);
}

PG_FUNCTION_INFO_V1(partexec_by_query);
Datum
partexec_by_query(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_QUERY, .attnums = key_argument(fcinfo, 1)};

	require_argument(fcinfo, 2, "sql");
	cut.sql = argument_text(fcinfo, 2);
	cut.search_path = pstrdup(namespace_search_path);
	(void) sql_analyze_queries(cut.sql, "sql");
	return finish(fcinfo, &cut);
}

PG_FUNCTION_INFO_V1(partexec_by_list);
Datum
partexec_by_list(PG_FUNCTION_ARGS)
{
	Cut cut = {.method = METHOD_LIST, .attnums = key_argument(fcinfo, 1)};

	return finish(fcinfo, &cut);
}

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

PG_FUNCTION_INFO_V1(partexec_whole);
Datum
partexec_whole(PG_FUNCTION_ARGS)
{
	Partitioning whole = {0};

	return partitioning_to_datum(&whole);
}
