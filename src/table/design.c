/*
 * design.c
 *	  Working out the partitions that a definition asks for.
 *
 * Writers are not held up for this, so the rows may have changed by the time
 * that they are moved.  The default partition takes what no design foresaw.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "partitioning/divide.h"
#include "partitioning/listed.h"
#include "partitioning/router.h"
#include "table/layout.h"

/* The definition's cut for a level, open on the table or on a partition. */
Cut *
design_cut(const Managed *table, int level, Oid relid)
{
	Partitioning *own =
		partitioning_of_cut(relid, &table->partitioning->cuts[level]);
	ListCell *lc;

	own->cuts[0].attnums = list_copy(own->cuts[0].attnums);
	if (relid != table->relid)
	{
		foreach(lc, own->cuts[0].attnums)
			lfirst_int(lc) = get_attnum(
				relid, get_attname(table->relid, lfirst_int(lc), false));
	}
	partitioning_open(own);
	return &own->cuts[0];
}

static List *
divide_now(const Partitioning *partitioning, List *filters)
{
	List *packages;

	PushActiveSnapshot(GetLatestSnapshot());
	packages = divide(partitioning, filters, NULL)->packages;
	PopActiveSnapshot();
	return packages;
}

/* The packages of the rows that are committed now. */
List *
design_divide(Oid relid, const Cut *cut, List *filters)
{
	return divide_now(partitioning_of_cut(relid, cut), filters);
}

static bool
is_listed(const Cut *cut)
{
	return cut->method == METHOD_QUERY || cut->method == METHOD_LIST;
}

/*
 * A query runs with the rights of the role that gave it, and a list is theirs.
 */
static List *
packages_listed(Managed *table, int level, const Cut *cut)
{
	Oid user;
	int context;
	int nestlevel;

	if (table->listed[level] != NIL)
		return table->listed[level];

	if (GetUserNameFromId(table->definer, true) == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg(
				"the role that has defined the partitions of \"%s\" no longer exists",
				get_rel_name(table->relid)),
			errhint("Call partexec.manage() again."));

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(table->definer, context & ~SECURITY_NOFORCE_RLS);
	nestlevel = NewGUCNestLevel();
	table->listed[level] = listed_packages(cut);
	AtEOXact_GUC(false, nestlevel);
	SetUserIdAndSecContext(user, context);
	return table->listed[level];
}

/* NULL may stand among ranges, as the default partition takes it. */
static char
listed_strategy(List *packages)
{
	bool ranges = false;
	bool values = false;
	ListCell *lc;
	ListCell *each;

	foreach(lc, packages)
	{
		foreach(each, ((Package *) lfirst(lc))->terms[0]->spans)
		{
			Span *span = lfirst(each);

			ranges |= span->kind == SPAN_RANGE;
			values |= span->kind == SPAN_VALUE && !span->low->isnull;
		}
	}
	if (ranges && values)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a table cannot be partitioned by both values and ranges"),
			errhint("Give each package a range, or each a list of values."));
	return ranges ? PARTITION_STRATEGY_RANGE : PARTITION_STRATEGY_LIST;
}

/* The strategy and keys of a level, without any part. */
Layout *
design_shape(Managed *table, int level, Oid relid)
{
	Cut *cut = design_cut(table, level, relid);
	Layout *layout = palloc0(sizeof(Layout));

	layout->keys = cut->keys;
	if (is_listed(cut) && packages_listed(table, level, cut) == NIL)
	{
		Layout *present = layout_read(relid);

		/* An empty list says nothing against the ranges that there are. */
		layout->strategy =
			present && present->strategy == PARTITION_STRATEGY_RANGE
				? PARTITION_STRATEGY_RANGE
				: PARTITION_STRATEGY_LIST;
	}
	else if (is_listed(cut))
		layout->strategy = listed_strategy(packages_listed(table, level, cut));
	else if (cut->method == METHOD_HASH)
		layout->strategy = PARTITION_STRATEGY_HASH;
	else if (cut->method == METHOD_VALUE)
		layout->strategy = PARTITION_STRATEGY_LIST;
	else
		layout->strategy = PARTITION_STRATEGY_RANGE;
	return layout;
}

static void
add_part(Layout *layout, const Cut *cut, const Package *package, Term *term)
{
	NullableDatum *low = ((Span *) linitial(term->spans))->low;
	bool named =
		is_listed(cut) &&
		(low == NULL || strcmp(package->name, tuple_name(cut->keys, low)) != 0);
	Part *part = part_make(layout->keys, term, named ? package->name : NULL);

	part->description = package->description;
	layout->parts = lappend(layout->parts, part);
	check_partition_count(list_length(layout->parts));
}

static void
add_ranges(Layout *layout, const Cut *cut, List *packages,
		   const Layout *existing)
{
	ListCell *lc;
	ListCell *span;
	ListCell *gap;

	foreach(lc, packages)
	{
		foreach(span, ((Package *) lfirst(lc))->terms[0]->spans)
		{
			if (((Span *) lfirst(span))->kind != SPAN_RANGE)
				continue;
			foreach(gap, layout_gaps(existing, lfirst(span)))
				add_part(layout, cut, lfirst(lc), term_of_span(lfirst(gap)));
		}
	}
}

/*
 * A part for the values of a package that no partition holds.  If one partition
 * holds the package's other values and nothing else, the part replaces it.
 */
static void
add_values(Layout *layout, const Cut *cut, const Package *package, Router *held)
{
	List *all = package->terms[0]->spans;
	List *missing = NIL;
	List *holders = NIL;
	Part *replaced = NULL;
	ListCell *lc;

	foreach(lc, all)
	{
		Part *holder = router_find(held, ((Span *) lfirst(lc))->low);

		if (holder == NULL)
			missing = lappend(missing, lfirst(lc));
		else
			holders = list_append_unique_ptr(holders, holder);
	}
	if (missing == NIL)
		return;

	if (list_length(holders) == 1 &&
		list_length(((Part *) linitial(holders))->term->spans) ==
			list_length(all) - list_length(missing))
		replaced = linitial(holders);
	add_part(layout, cut, package,
			 term_of_values(layout->keys, replaced ? list_copy(all) : missing));
	((Part *) llast(layout->parts))->relid =
		replaced ? replaced->relid : InvalidOid;
}

static void
add_lists(Layout *layout, const Cut *cut, List *packages,
		  const Layout *existing)
{
	Router *held = router_create(METHOD_VALUE, layout->keys);
	ListCell *lc;

	if (packages != NIL)
	{
		foreach(lc, existing->parts)
			router_add(held, ((Part *) lfirst(lc))->term, lfirst(lc));
	}
	foreach(lc, packages)
		add_values(layout, cut, lfirst(lc), held);
}

/* The remainders that no partition takes a share of. */
static void
add_hashes(Layout *layout, const Cut *cut, const Layout *existing)
{
	check_partition_count(cut->size);
	for (int remainder = 0; remainder < cut->size; remainder++)
	{
		bool taken = false;
		ListCell *lc;

		foreach(lc, existing->parts)
		{
			Term *term = ((Part *) lfirst(lc))->term;
			int modulus = Min(term->modulus, cut->size);

			taken |= term->remainder % modulus == remainder % modulus;
		}
		if (!taken)
			layout->parts = lappend(layout->parts,
									part_of_hash((int) cut->size, remainder));
	}
}

static bool
depends_on_rows(const Cut *cut)
{
	return !is_listed(cut) && cut->method != METHOD_HASH;
}

/* Of a table that has its partitions, only the default can hold news. */
static List *
packages_found(Managed *table, int level, Oid relid, List *filters,
			   const Layout *existing)
{
	Cut *cut;

	if (existing != NULL)
		relid = existing->fallback ? existing->fallback->relid : InvalidOid;
	if (!depends_on_rows(&table->partitioning->cuts[level]) ||
		!OidIsValid(relid) || source_pages(relid) == 0)
		return NIL;

	cut = design_cut(table, level, relid);
	if (cut->method == METHOD_RANGE)
	{
		Filter *every_row = palloc0(sizeof(Filter));

		if (cut->start != NULL && cut->stop != NULL && existing == NULL)
			return NIL;

		/* With a filter, rows are counted exactly. */
		every_row->keys = cut->keys;
		every_row->term = term_of_span(span_make(SPAN_RANGE, NULL, NULL));
		filters = lappend(list_copy(filters), every_row);
	}
	return design_divide(relid, cut, filters);
}

/* The parts for the packages that rows were found in, or that are listed. */
static Layout *
lay_out(Managed *table, int level, Oid relid, List *packages,
		const Layout *existing)
{
	Cut *cut = design_cut(table, level, relid);
	Layout *layout = design_shape(table, level, relid);
	Layout none = *layout;
	const Layout *present = existing ? existing : &none;

	if (cut->method == METHOD_HASH)
	{
		add_hashes(layout, cut, present);
		return layout;
	}

	if (is_listed(cut))
		packages = packages_listed(table, level, cut);
	else if (cut->method == METHOD_ROWS && packages == NIL)
		packages = list_make1(
			package_of_term(term_of_span(span_make(SPAN_RANGE, NULL, NULL))));

	if (cut->method == METHOD_RANGE)
		layout->parts = window_parts(table, level, cut, packages, existing);
	else if (layout->strategy == PARTITION_STRATEGY_RANGE)
		add_ranges(layout, cut, packages, present);
	else
		add_lists(layout, cut, packages, present);

	if (present->fallback == NULL)
		layout->fallback = part_make(NIL, NULL, "default");
	return layout;
}

/*
 * The parts that the relation needs, beyond the existing ones if those are
 * given.  A part that has a relid replaces that partition.
 */
Layout *
design_layout(Managed *table, int level, Oid relid, const Layout *existing)
{
	return lay_out(table, level, relid,
				   packages_found(table, level, relid, NIL, existing),
				   existing);
}

/*
 * For each part of the first level, the packages of the second, from one
 * division of the whole table.  Each part must be made of whole packages.
 */
static List **
divide_all_parts(Managed *table, const Layout *layout)
{
	List **found = palloc0((list_length(layout->parts) + 1) * sizeof(List *));
	Partitioning both = *table->partitioning;
	Router *router = router_create(METHOD_LIST, layout->keys);
	ListCell *lc;

	foreach(lc, layout->parts)
	{
		Term *term = ((Part *) lfirst(lc))->term;

		if (term->modulus == 0)
			router_add(router, term, &found[foreach_current_index(lc)]);
	}

	partitioning_open(&both);
	foreach(lc, divide_now(&both, NIL))
	{
		Package *package = lfirst(lc);
		Term *term = package->terms[0];
		Span *span = term->modulus == 0 ? linitial(term->spans) : NULL;
		List **own = span == NULL				? &found[term->remainder]
					 : span->low != NULL		? router_find(router, span->low)
					 : span->kind == SPAN_RANGE ? &found[0]
												: NULL;

		package->terms[0] = package->terms[1];
		if (own != NULL)
			*own = lappend(*own, package);
	}
	return found;
}

/*
 * Subdivide the parts that are planned for a relation, if the definition does.
 * "is_whole" says that they are all that design_layout() has made for a new
 * key, so that a query for each would read the whole table each time.
 */
void
design_below(Managed *table, int level, Oid relid, Layout *layout,
			 bool is_whole)
{
	const Cut *cuts = table->partitioning->cuts;
	List **found = NULL;
	int64 leaves = 0;
	ListCell *lc;

	if (level + 1 == table->partitioning->ncuts)
		return;
	if (is_whole && !is_listed(&cuts[0]) && cuts[0].method != METHOD_ROWS &&
		depends_on_rows(&cuts[1]))
		found = divide_all_parts(table, layout);

	foreach(lc, layout->parts)
	{
		Part *part = lfirst(lc);
		Filter own = {layout->keys, part->term};

		part->below = lay_out(table, level + 1, relid,
							  found ? found[foreach_current_index(lc)]
									: packages_found(table, level + 1, relid,
													 list_make1(&own), NULL),
							  NULL);
		leaves += layout_count_leaves(part->below);
		check_partition_count(leaves);
	}
}
