/*
 * window.c
 *	  How far the ranges of by_range reach: over the data, ahead, and back.
 *
 * Ranges have no gaps, so one stray key would call for thousands of empty
 * partitions.  Hence a few rows beyond a long gap stay in the default.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "partitioning/grid.h"
#include "partitioning/predicate.h"
#include "support/sql.h"
#include "table/layout.h"

/* A gap of so many ranges is always filled. */
#define SHORT_GAP 100

/* maintain() fills none that is longer than this, whatever lies beyond. */
#define LONG_GAP 1000

/* Outliers are at most a tenth of the rows, or this many. */
#define FEW_ROWS 3

typedef struct Window
{
	const Cut *cut;
	Key *key;
	Grid *grid;
	Span *extent; /* NULL while it covers nothing */
	int64 outliers;
	int longest_gap;
} Window;

static bool
follows_clock(const Key *key)
{
	Oid type = key->type->type_id;

	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* The least value of an integer key, or NULL for other types. */
static char *
least_integer(const Key *key)
{
	Oid type = key->type->type_id;

	if (type != INT2OID && type != INT4OID && type != INT8OID)
		return NULL;
	return psprintf(
		INT64_FORMAT,
		-(PG_INT64_MAX >> (64 - BITS_PER_BYTE * key->type->typlen)) - 1);
}

/* The value of an SQL expression as a key, or NULL. */
static NullableDatum *
evaluate(Key *key, const char *expression)
{
	List *texts = query_texts(psprintf("SELECT (%s)::%s::text", expression,
									   format_type_be(key->type->type_id)));

	return texts ? tuple_of_one(key_from_text(key, linitial(texts))) : NULL;
}

/* The level that "ahead" and "retention" apply to, or -1. */
int
window_level(const Managed *table)
{
	for (int i = 0; i < table->partitioning->ncuts; i++)
	{
		if (table->partitioning->cuts[i].method == METHOD_RANGE)
			return i;
	}
	return -1;
}

/*
 * Which date or local time is "now", and when a listed date begins, must not
 * depend on who maintains the table.  Unless the definition says, it goes by
 * the zone of the first to manage it.
 */
void
window_set_time_zones(Managed *table)
{
	const Managed *old = managed_find(table->relid);

	for (int i = 0; i < table->partitioning->ncuts; i++)
	{
		Cut *cut = &table->partitioning->cuts[i];

		if (cut->time_zone != NULL ||
			(cut->method != METHOD_RANGE && cut->method != METHOD_QUERY) ||
			!follows_clock(linitial(cut->keys)))
			continue;
		cut->time_zone = old ? managed_time_zone(old) : NULL;
		if (cut->time_zone == NULL)
			cut->time_zone = pstrdup(pg_get_timezone_name(session_timezone));
	}
}

void
window_check(const Managed *table)
{
	int level = window_level(table);
	const char *retention = table->retention;
	Key *key = level < 0
				   ? NULL
				   : linitial(design_cut(table, level, table->relid)->keys);

	if (table->ahead < 0 && retention == NULL)
		return;
	if (key == NULL || key->type->type_id == TIMEOID)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"ahead and retention need by_range() over numbers, dates or timestamps"));
	if (retention == NULL)
		return;

	/* As an interval, a bare number would mean seconds. */
	if (follows_clock(key) &&
		retention[strspn(retention, "0123456789+-. ")] == '\0')
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"retention must be an interval with a unit, such as '2 years'"));
	if (!follows_clock(key) &&
		retention[strspn(retention, "0123456789+-.eE_ ")] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("retention must be a number, as the key \"%s\" is",
					   key->name));
	if (query_texts(psprintf(follows_clock(key)
								 ? "SELECT '' WHERE %s::interval > '0'"
								 : "SELECT '' FROM CAST(%s AS numeric) n"
								   " WHERE n > 0 AND n < 'Infinity'",
							 quote_literal_cstr(retention))) == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("retention must be greater than zero"));
}

/*
 * A FROM clause, or NULL if there can be no rows.  Those of a part that is only
 * planned are in the default.
 */
static char *
rows_of(const Layout *layout, const Part *part)
{
	if (OidIsValid(part->relid))
		return relation_sql_name(part->relid);
	if (layout->fallback == NULL)
		return NULL;
	return psprintf("%s WHERE %s", relation_sql_name(layout->fallback->relid),
					term_sql(layout->keys, part->term));
}

/* The highest range that has a row, or NULL. */
static Part *
last_in_use(const Layout *layout)
{
	for (int i = list_length(layout->parts) - 1; i >= 0; i--)
	{
		Part *part = list_nth(layout->parts, i);
		char *rows = rows_of(layout, part);

		if (rows != NULL &&
			query_texts(psprintf("SELECT '' FROM %s LIMIT 1", rows)) != NIL)
			return part;
	}
	return NULL;
}

/* Keys below this have expired.  Numbers are measured from the highest one. */
NullableDatum *
window_cutoff(const Managed *table, const Layout *layout)
{
	Key *key = linitial(layout->keys);
	char *retention;
	Part *last;
	char *number;

	if (table->retention == NULL)
		return NULL;
	retention = quote_literal_cstr(table->retention);
	if (follows_clock(key))
		return evaluate(key, psprintf("now() - %s::interval", retention));

	if ((last = last_in_use(layout)) == NULL)
		return NULL;
	number =
		psprintf("(SELECT max(%s) FROM %s)::numeric - %s::numeric",
				 quote_identifier(key->name), rows_of(layout, last), retention);
	return evaluate(key, least_integer(key)
							 ? psprintf("greatest(floor(%s), %s)", number,
										least_integer(key))
							 : number);
}

/* The end of the range that holds the key, or NULL if it has none. */
static NullableDatum *
next_bound(const Window *window, const NullableDatum *key)
{
	Span *span = grid_span_of(window->grid, key);

	CHECK_FOR_INTERRUPTS();
	return span->kind == SPAN_RANGE &&
				   starts_before(window->cut->keys, key, span->high)
			   ? span->high
			   : NULL;
}

static bool
gap_within(const Window *window, const NullableDatum *from,
		   const NullableDatum *to, int ranges)
{
	for (int i = 0; i <= ranges; i++)
	{
		if (from == NULL || to == NULL ||
			!starts_before(window->cut->keys, from, to))
			return true;
		from = next_bound(window, from);
	}
	return false;
}

static void
cover(Window *window, const Span *span)
{
	List *keys = window->cut->keys;
	Span *extent = window->extent;

	if (extent == NULL)
	{
		window->extent = span_make(SPAN_RANGE, span->low, span->high);
		return;
	}
	if (extent->low != NULL && starts_before(keys, span->low, extent->low))
		extent->low = span->low;
	if (extent->high != NULL && starts_before(keys, extent->high, span->high))
		extent->high = span->high;
}

static Span *
range_of(const Package *package)
{
	return linitial(package->terms[0]->spans);
}

static int64
total_rows(List *packages)
{
	int64 rows = 0;
	ListCell *lc;

	foreach(lc, packages)
		rows += ((Package *) lfirst(lc))->rows;
	return rows;
}

/* Extend the window in one direction, until only outliers are left. */
static void
reach(Window *window, List *packages, bool upward)
{
	int count = list_length(packages);
	int64 beyond = total_rows(packages);

	for (int i = 0; i < count; i++)
	{
		Package *package = list_nth(packages, upward ? i : count - 1 - i);
		Span *span = range_of(package);
		NullableDatum *from = upward ? window->extent->high : span->high;
		NullableDatum *to = upward ? span->low : window->extent->low;

		if (!gap_within(window, from, to, SHORT_GAP) &&
			(beyond <= window->outliers ||
			 (window->longest_gap > 0 &&
			  !gap_within(window, from, to, window->longest_gap))))
			return;
		cover(window,
			  upward ? span_make(SPAN_RANGE, window->extent->low, span->high)
					 : span_make(SPAN_RANGE, span->low, window->extent->high));
		beyond -= package->rows;
	}
}

/* Grow from the partitions that exist, or else from the median row. */
static void
cover_data(Window *window, List *packages, const Layout *existing)
{
	int64 rows = total_rows(packages);
	int64 seen = 0;
	ListCell *lc;

	if (window->extent == NULL)
	{
		foreach(lc, packages)
		{
			seen += ((Package *) lfirst(lc))->rows;
			if (2 * seen < rows)
				continue;
			cover(window, range_of(lfirst(lc)));
			break;
		}
	}
	if (packages == NIL)
		return;

	foreach(lc, existing->parts)
		rows += (int64) source_rows(((Part *) lfirst(lc))->relid);
	window->outliers = Max(FEW_ROWS, rows / 10);
	reach(window, packages, true);
	reach(window, packages, false);
}

/* Cover the current range, and so many after it. */
static void
cover_ahead(Window *window, int ahead, bool grew, const Layout *existing)
{
	Span current = {SPAN_RANGE};

	if (follows_clock(window->key) && (ahead >= 0 || window->extent == NULL))
	{
		NullableDatum *now = evaluate(window->key, "now()");

		if (!grid_includes(window->grid, now) && window->extent == NULL)
			return;
		current = *grid_span_of(window->grid, now);
	}
	else if (ahead < 0 || window->extent == NULL)
		return;
	else if (grew || existing->parts == NIL)
		current = *window->extent;
	else
	{
		Part *last = last_in_use(existing);

		current = *part_range(last ? last : linitial(existing->parts));
	}

	for (int i = 0; i < ahead && current.high != NULL; i++)
	{
		NullableDatum *next = next_bound(window, current.high);

		if (next == NULL)
			break;
		current.high = next;
	}
	cover(window, &current);
}

static NullableDatum *
given_bound(const Window *window, const char *text)
{
	return text ? tuple_of_one(key_from_text(window->key, text)) : NULL;
}

static bool
is_rejected(const Window *window, const NullableDatum *bound)
{
	return bound != NULL && bound_as_stored(window->key, bound) == NULL;
}

/*
 * Ranges for what the window covers and no partition holds.  The outermost are
 * open where the column's type ends, as that of numeric(6) or a domain does.
 * Time has no such end: the last range would never expire.
 */
static List *
fill(const Window *window, const Layout *existing, const NullableDatum *cutoff)
{
	List *keys = window->cut->keys;
	List *parts = NIL;
	ListCell *lc;

	foreach(lc, layout_gaps(existing, window->extent))
	{
		Span *gap = lfirst(lc);
		bool is_lowest =
			existing->parts == NIL ||
			starts_before(keys, gap->low,
						  part_range(linitial(existing->parts))->high);
		bool ends_type = !follows_clock(window->key) &&
						 gap->high == window->extent->high &&
						 is_rejected(window, gap->high);
		NullableDatum *low =
			gap->low ? gap->low
					 : given_bound(window, least_integer(window->key));

		while (low != NULL && starts_before(keys, low, gap->high))
		{
			NullableDatum *high = next_bound(window, low);

			if (gap->high != NULL && starts_before(keys, gap->high, high))
				high = gap->high;
			if (ends_type && is_rejected(window, high) &&
				!is_rejected(window, low))
				high = NULL;
			else if (is_lowest && low == gap->low && is_rejected(window, low) &&
					 !is_rejected(window, high))
				low = NULL;
			if (cutoff == NULL || starts_before(keys, cutoff, high))
				parts = lappend(parts, part_of_range(keys, low, high));
			check_partition_count(list_length(parts));
			low = high;
		}
	}
	return parts;
}

/* The packages that are ranges and have not expired. */
static List *
current_packages(Managed *table, List *keys, List *found,
				 const Layout *existing, const NullableDatum *cutoff)
{
	List *packages = NIL;
	int64 late = 0;
	ListCell *lc;

	foreach(lc, found)
	{
		Package *package = lfirst(lc);

		if (range_of(package)->kind != SPAN_RANGE)
			continue;
		if (cutoff == NULL ||
			starts_before(keys, cutoff, range_of(package)->high))
			packages = lappend(packages, package);
		else
			late += package->rows;
	}
	if (late > 0)
		table->warnings = lappend(
			table->warnings,
			psprintf(
				"%s \"%s\" keeps rows that are older than the retention: " INT64_FORMAT,
				existing ? "partition" : "table",
				get_rel_name(existing ? existing->fallback->relid
									  : table->relid),
				late));
	return packages;
}

/*
 * The ranges that are missing, given the packages of the rows that have none.
 * Beside existing partitions, none is made that would expire at once.
 */
List *
window_parts(Managed *table, int level, const Cut *cut, List *found,
			 const Layout *existing)
{
	Window window = {cut, linitial(cut->keys), grid_create(cut)};
	bool rolls = level == window_level(table);
	Layout none = {PARTITION_STRATEGY_RANGE, cut->keys};
	NullableDatum *cutoff =
		rolls && (existing || table->extends)
			? window_cutoff(table, existing ? existing : &none)
			: NULL;
	NullableDatum *start = given_bound(&window, cut->start);
	NullableDatum *stop = given_bound(&window, cut->stop);
	List *packages =
		current_packages(table, cut->keys, found, existing, cutoff);
	NullableDatum *high = NULL;

	existing = existing ? existing : &none;
	if (existing->parts != NIL)
	{
		cover(&window, part_range(linitial(existing->parts)));
		cover(&window, part_range(llast(existing->parts)));
		window.longest_gap = LONG_GAP;
		high = window.extent->high;
	}
	else if (start != NULL)
		cover(&window, grid_span_of(window.grid, start));

	cover_data(&window, packages, existing);
	cover_ahead(&window, rolls ? table->ahead : -1,
				window.extent != NULL && window.extent->high != high, existing);
	if (window.extent == NULL)
		return NIL;

	window.extent->low = start ? start : window.extent->low;
	window.extent->high = stop ? stop : window.extent->high;
	return fill(&window, existing, cutoff);
}
