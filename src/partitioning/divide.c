/*
 * divide.c
 *	  Working out the packages of a partitioning.
 *
 * Each cut takes at most one pass over the source, however many packages there
 * are, and less where an index or a sample will do.  The passes are ordinary
 * queries of the current user, so rights and row security apply.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "partitioning/cutter.h"
#include "partitioning/divide.h"

/*
 * Up to this many values, the executor groups them faster than we route rows.
 */
#define FEW_VALUES 20000

/* Rows read in key order before skipping to the next range. */
#define SKIP_BATCH 1000

/* by_rows looks at about this many rows of each package. */
#define SAMPLE_PER_PACKAGE 2000

const char *const others_names[] = {"error", "include", "skip", NULL};

/* The state of working out packages: one pass over the rows for each cut. */
typedef struct Pass
{
	const Partitioning *partitioning;
	Oid relid;
	const Partitioning *also; /* the same cuts, by another relation's columns */
	bool reads_also;		  /* in the current query */
	List *filters;
	Cutter *main;
	Pattern *sub; /* set in the pass for the second cut */
	bool grouped; /* rows end with a count */
	int64 excess; /* groups that came after the limit of packages */
	char *uncovered;
	bool uncovered_also;
	bool counts; /* the pieces' rows must be exact */
	int64 uncovered_rows;

	int64 rows;			 /* of the current query */
	NullableDatum *last; /* its key number SKIP_BATCH */
} Pass;

/* How many cuts' keys the rows of a pass have. */
static int
pass_cuts(const Pass *pass)
{
	return pass->sub ? 2 : 1;
}

/* A key's value as "key = value", for messages. */
static char *
describe_key(List *keys, const NullableDatum *key)
{
	return term_sql(
		keys, term_of_span(span_make(SPAN_VALUE,
									 unconstify(NullableDatum *, key), NULL)));
}

/* Count rows that no package holds, and remember the first such key. */
static void
note_uncovered(Pass *pass, const Cut *cut, const NullableDatum *key, int64 rows)
{
	pass->uncovered_rows += rows;
	if (pass->uncovered == NULL && cut->method != METHOD_PARTITION)
		pass->uncovered = describe_key(cut->keys, key);
}

/* A RowHandler that hands a row's key to the cutter that it belongs to. */
static bool
take_row(TupleTableSlot *row, void *arg)
{
	Pass *pass = arg;
	int width = row->tts_nvalid - (pass->grouped ? 1 : 0);
	int64 rows = pass->grouped ? DatumGetInt64(row->tts_values[width]) : 1;
	NullableDatum values[MAX_CUTS * INDEX_MAX_KEYS];
	NullableDatum *key = values;
	Cutter *cutter = pass->main;

	Assert(width <= lengthof(values));
	tuple_from_row(values, row, width);
	if (pass->sub != NULL)
	{
		Piece *piece = router_find(pass->main->router, key);

		if (piece == NULL)
		{
			pass->uncovered_rows += rows;
			return true;
		}
		key += routing_width(pass->main->pattern->cut);
		cutter = piece->sub;
	}

	/* Read on, so that the error can give the whole count. */
	if (cutter->pattern->cut->method == METHOD_VALUE &&
		cutter->pattern->pieces == MAX_PACKAGES)
		pass->excess += router_find(cutter->router, key) == NULL;
	else if (cutter_add(cutter, key, rows) == NULL)
		note_uncovered(pass, cutter->pattern->cut, key, rows);

	if (++pass->rows == SKIP_BATCH && pass->sub == NULL &&
		cutter->pattern->cut->method != METHOD_PARTITION)
		pass->last = tuple_copy(cutter->pattern->cut->keys, key);
	return true;
}

/*
 * Query the keys of the pass's relation, and hand them to the cutters.  "tail"
 * is SQL that follows the relation's name.  "term", if not NULL, restricts the
 * keys of the first cut.
 */
static void
scan(Pass *pass, bool grouped, const char *tail, Term *term)
{
	const Cut *cuts =
		pass->reads_also ? pass->also->cuts : pass->partitioning->cuts;
	char *columns = routing_columns(pass->relid, cuts, pass_cuts(pass));
	Sql *sql = sql_analyze_with_keys(
		psprintf("SELECT %s%s FROM %s %s %s%s", columns,
				 grouped ? ", pg_catalog.count(*)" : "",
				 relation_sql_name(pass->relid), tail,
				 grouped ? "GROUP BY " : "", grouped ? columns : ""),
		pass->partitioning->keys);
	Filter restriction = {cuts[0].keys, term};

	sql_add_filters(sql, pass->filters);
	if (term != NULL)
		sql_add_filters(sql, list_make1(&restriction));

	pass->grouped = grouped;
	pass->rows = 0;
	pass->last = NULL;
	sql_run(sql, take_row, pass);
	if (pass->excess > 0)
		too_many_packages(psprintf(INT64_FORMAT, MAX_PACKAGES + pass->excess));
}

/* Should the executor group a cut's keys before we route them? */
static bool
worth_grouping(const Partitioning *partitioning, const Cut *cut)
{
	double values;

	if (cut->method == METHOD_VALUE || cut->method == METHOD_PARTITION)
		return true;
	values = column_variety(partitioning->source, linitial_int(cut->attnums));
	return values > 0 && values <= FEW_VALUES;
}

/* Read the keys of all rows, in any order. */
static void
scan_all(Pass *pass)
{
	const Cut *cuts = pass->partitioning->cuts;

	scan(pass,
		 worth_grouping(pass->partitioning, &cuts[0]) &&
			 worth_grouping(pass->partitioning, &cuts[pass_cuts(pass) - 1]),
		 "", NULL);
}

/*
 * Look for one row with a NULL key, which a sample or an index walk would miss.
 */
static void
scan_for_null(Pass *pass)
{
	ListCell *lc;

	foreach(lc, pass->partitioning->cuts[0].keys)
	{
		if (!((Key *) lfirst(lc))->not_null)
		{
			scan(pass, false, "LIMIT 1",
				 term_of_span(span_make(SPAN_NULLS, NULL, NULL)));
			return;
		}
	}
}

/* Walk an index, and skip the rest of each range that has many rows. */
static void
scan_skipping(Pass *pass)
{
	Term *rest = term_of_span(span_make(SPAN_RANGE, NULL, NULL));
	Span *from = linitial(rest->spans);

	Assert(pass->sub == NULL &&
		   list_length(pass->partitioning->cuts[0].keys) == 1);
	scan_for_null(pass);
	for (;;)
	{
		Span *span;

		scan(pass, false, "ORDER BY 1 LIMIT " CppAsString2(SKIP_BATCH), rest);
		if (pass->last == NULL)
			return;

		span = router_find_span(pass->main->router, pass->last);
		if (span == NULL || span->kind != SPAN_RANGE)
			break;
		if (span->high == NULL)
			return;
		from->low = span->high;
	}

	from->low = pass->last;
	scan(pass, worth_grouping(pass->partitioning, &pass->partitioning->cuts[0]),
		 "", rest);
}

/* ORDER BY the keys of the cut that the pass is for. */
static char *
order_clause(const Pass *pass)
{
	return psprintf(
		"ORDER BY %s",
		routing_columns(pass->relid,
						&pass->partitioning->cuts[pass_cuts(pass) - 1], 1));
}

/* Multiply the row counts of the first cut's pieces. */
static void
scale_rows(Pass *pass, int64 factor)
{
	ListCell *lc;

	foreach(lc, pass->main->pieces)
		((Piece *) lfirst(lc))->package.rows *= factor;
}

/*
 * Find the bounds of by_rows from a sample.  Returns false if the packages are
 * too small for that, or the source cannot be sampled.
 */
static bool
scan_sample(Pass *pass)
{
	Pattern *pattern = pass->main->pattern;
	int64 stride = pattern->size / SAMPLE_PER_PACKAGE;

	if (stride < 20 || source_pages(pass->relid) < 0 ||
		source_rows(pass->relid) < pattern->size)
		return false;

	pattern->size = SAMPLE_PER_PACKAGE;
	scan(pass, false,
		 psprintf("TABLESAMPLE pg_catalog.%s (%.9g) REPEATABLE (0) %s",
				  pattern->cut->roughly ? "system" : "bernoulli",
				  100.0 * SAMPLE_PER_PACKAGE / pattern->cut->size,
				  order_clause(pass)),
		 NULL);
	pattern->size = pattern->cut->size;

	scale_rows(pass, pass->main->filling ? stride : 0);
	if (pass->main->filling == NULL)
		return false;
	scan_for_null(pass);
	return true;
}

/*
 * Count the rows of each piece exactly, keeping the bounds that a sample gave.
 */
static void
count_sampled_pieces(Pass *pass)
{
	cutter_end_order(pass->main);
	scale_rows(pass, 0);
	scan_all(pass);
}

/*
 * Read as little of the source as it takes to find the pieces of the pass's
 * cut.
 */
static void
scan_source(Pass *pass)
{
	const Cut *cut = &pass->partitioning->cuts[pass_cuts(pass) - 1];
	bool all_rows = pass->filters != NIL || pass->sub != NULL;
	bool counts = pass->counts && pass_cuts(pass) == pass->partitioning->ncuts;

	if (cut->method == METHOD_ROWS)
	{
		if (all_rows || !scan_sample(pass))
			scan(pass, false, order_clause(pass), NULL);
		else if (counts)
			count_sampled_pieces(pass);
	}
	else if (cut->method == METHOD_HASH || cut->method == METHOD_PARTITION)
	{
		if (pass->filters != NIL || counts)
			scan_all(pass);
	}
	else if (!all_rows && !counts && cut->method != METHOD_VALUE &&
			 list_length(cut->keys) == 1 &&
			 key_is_indexed(pass->relid, linitial(cut->keys)))
		scan_skipping(pass);
	else
		scan_all(pass);
}

/* The pass for one cut, over the source and then over the other relation. */
static void
cut_relations(Pass *pass, List *cutters)
{
	char *uncovered;
	ListCell *lc;

	pass->relid = pass->partitioning->source;
	scan_source(pass);
	foreach(lc, cutters)
		cutter_end_order(lfirst(lc));

	if (pass->also == NULL)
		return;
	uncovered = pass->uncovered;
	pass->relid = pass->also->source;
	pass->reads_also = true;
	scan_all(pass);
	pass->reads_also = false;
	pass->uncovered_also |= pass->uncovered != NULL;
	pass->uncovered = uncovered;
}

/*
 * Make the package for a piece of the second cut within a piece of the first.
 */
static Package *
combine(Package *main, const Package *sub)
{
	Package *package = package_of_term(main->terms[0]);

	package->terms[1] = sub->terms[0];
	package->name = psprintf("%s/%s", main->name, sub->name);
	package->description =
		main->description ? main->description : sub->description;
	package->level = Max(main->level, sub->level);
	package->rows = sub->rows;
	return package;
}

/* Cut each of the first cut's pieces by the second cut, in one pass for all. */
static List *
subdivide(Pass *pass, List *pieces)
{
	const Cut *cut = &pass->partitioning->cuts[1];
	int nestlevel = cut_settings_push(cut);
	List *cutters = NIL;
	List *packages = NIL;
	int64 count;
	ListCell *lc;
	ListCell *sub;

	pass->uncovered_rows = 0;
	pass->sub = pattern_create(cut, pass->partitioning->source);
	count = (int64) list_length(pieces) * list_length(pass->sub->seeds);
	if (count > MAX_PACKAGES)
		too_many_packages(psprintf(INT64_FORMAT, count));

	foreach(lc, pieces)
	{
		((Piece *) lfirst(lc))->sub = cutter_create(pass->sub);
		cutters = lappend(cutters, ((Piece *) lfirst(lc))->sub);
	}
	cut_relations(pass, cutters);

	foreach(lc, pieces)
	{
		foreach(sub, cutter_finish(((Piece *) lfirst(lc))->sub))
			packages = lappend(packages, combine(lfirst(lc), lfirst(sub)));
	}
	settings_pop(nestlevel);
	return packages;
}

/* The packages of a partitioning that has at least one cut, in key order. */
static List *
find_packages(Pass *pass)
{
	const Partitioning *partitioning = pass->partitioning;
	bool keep_empty = pass->filters == NIL;
	List *found;
	List *packages = NIL;
	ListCell *lc;

	/*
	 * Another table's rows do not tell which of the source's partitions is
	 * theirs.
	 */
	if (pass->also != NULL && has_method(partitioning, METHOD_PARTITION))
	{
		if (partitioning->ncuts > 1)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"cannot replace part of a target by subdivided partitions"),
				errhint("Use grain => 'main'."));
		pass->also = NULL;
		keep_empty = true;
	}

	pass->main = cutter_create(
		pattern_create(&partitioning->cuts[0], partitioning->source));
	cut_relations(pass, list_make1(pass->main));
	found = cutter_finish(pass->main);
	if (partitioning->ncuts > 1)
		found = subdivide(pass, found);

	foreach(lc, found)
	{
		Package *package = lfirst(lc);

		if (package->rows > 0 || keep_empty)
			packages = lappend(packages, package);
		if (package->rows == 0 && !pass->counts &&
			OidIsValid(package->terms[0]->partition))
			package->rows = (int64) source_rows(package->terms[0]->partition);
	}
	return packages;
}

/* Find the packages, number them, and write their selections. */
static Division *
make_division(Pass *pass)
{
	const Partitioning *partitioning = pass->partitioning;
	Division *division = palloc0(sizeof(Division));
	int nestlevel = cut_settings_push(&partitioning->cuts[0]);
	ListCell *lc;

	if (partitioning->ncuts > 0)
		division->packages = find_packages(pass);
	else
	{
		division->packages = list_make1(package_of_term(NULL));
		((Package *) linitial(division->packages))->name = "all";
	}
	division->uncovered = pass->uncovered;
	division->uncovered_rows = pass->uncovered_rows;
	division->uncovered_also = pass->uncovered_also;

	foreach(lc, division->packages)
	{
		Package *package = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		package->id = foreach_current_index(lc) + 1;
		package->selection = package_sql(partitioning, package);
	}
	settings_pop(nestlevel);
	return division;
}

/*
 * The packages of an open partitioning, under the active snapshot.
 *
 * Only rows that pass the filters count, and with filters, empty packages are
 * left out.  "also" may be the same partitioning of another relation, whose keys
 * then get packages too.
 */
Division *
divide(const Partitioning *partitioning, List *filters,
	   const Partitioning *also)
{
	Pass pass = {
		.partitioning = partitioning, .filters = filters, .also = also};

	return make_division(&pass);
}

/* Like divide() without filters, but each package's row count is exact. */
Division *
divide_and_count(const Partitioning *partitioning)
{
	Pass pass = {.partitioning = partitioning, .counts = true};

	return make_division(&pass);
}

/* The last package, for the rows that the others leave out. */
Package *
division_others(const Partitioning *partitioning, List *packages)
{
	Package *others = package_of_others(partitioning, packages);
	int nestlevel = cut_settings_push(&partitioning->cuts[0]);

	others->selection = package_sql(partitioning, others);
	settings_pop(nestlevel);
	return others;
}

/* A RowHandler that describes the key of the first row, and stops the query. */
static bool
take_key(TupleTableSlot *row, void *arg)
{
	Pass *pass = arg;
	List *keys = pass->partitioning->keys;
	int nestlevel = portable_settings_push();

	pass->uncovered = describe_key(keys, tuple_convert(keys, row, 0));
	settings_pop(nestlevel);
	return false;
}

/* "key = value" of some row of the relation that the package holds, or NULL. */
char *
key_in_package(Oid relid, const Partitioning *partitioning,
			   const Package *package)
{
	Pass pass = {.partitioning = partitioning};
	Sql *sql = sql_analyze_with_keys(
		psprintf("SELECT %s FROM %s",
				 keys_select_list(relid, partitioning->keys, false),
				 relation_sql_name(relid)),
		partitioning->keys);

	sql_add_package(sql, partitioning, package);
	sql_run(sql, take_key, &pass);
	return pass.uncovered;
}
