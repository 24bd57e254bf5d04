/*
 * package.c
 *	  Packages: which keys they hold.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "partitioning/package.h"
#include "partitioning/router.h"

/* Make a span.  The tuples are not copied. */
Span *
span_make(SpanKind kind, NullableDatum *low, NullableDatum *high)
{
	Span *span = palloc(sizeof(Span));

	Assert(kind != SPAN_VALUE || (low != NULL && high == NULL));
	Assert(kind != SPAN_NULLS || (low == NULL && high == NULL));
	span->kind = kind;
	span->low = low;
	span->high = high;
	return span;
}

/* Make a term of one span. */
Term *
term_of_span(Span *span)
{
	Term *term = palloc0(sizeof(Term));

	term->spans = list_make1(span);
	return term;
}

/* Make a package, as yet without a name, that has a term for the first cut. */
Package *
package_of_term(Term *term)
{
	Package *package = palloc0(sizeof(Package));

	package->terms[0] = term;
	return package;
}

/* A package's name, after that of its partitioning if that is registered. */
char *
package_id(const char *partitioning, const char *package)
{
	return partitioning ? psprintf("%s.%s", partitioning, package)
						: pstrdup(package);
}

/* Append one value to those of a package. */
static void
add_value(PackageValues *values, Datum value, Oid type)
{
	Assert(values->count < MAX_PACKAGE_VALUES);
	values->values[values->count] = value;
	values->types[values->count++] = type;
}

/*
 * Append a tuple's values.  Only those of by_value have the key's declared
 * type, as a bound or a listed value need not meet the constraints of a domain.
 */
static void
add_tuple(PackageValues *values, const Cut *cut, const NullableDatum *tuple)
{
	for (int i = 0; i < list_length(cut->keys); i++)
	{
		Key *key = list_nth(cut->keys, i);

		add_value(values, tuple[i].value,
				  cut->method == METHOD_VALUE ? key->declared_type
											  : key->type->type_id);
	}
}

/* Add a term's values, or return what keeps it from having any. */
static const char *
add_term(PackageValues *values, const Cut *cut, const Term *term)
{
	Span *span;

	if (OidIsValid(term->partition))
	{
		add_value(values, ObjectIdGetDatum(term->partition), REGCLASSOID);
		return NULL;
	}
	if (term->modulus > 0)
		return "is defined by a hash";
	if (list_length(term->spans) != 1)
		return "has several values or ranges";

	span = linitial(term->spans);
	if (span->kind == SPAN_NULLS ||
		(span->kind == SPAN_VALUE && tuple_has_null(cut->keys, span->low)))
		return "has a NULL key";
	if (span->kind == SPAN_RANGE && (span->low == NULL || span->high == NULL))
		return "has an open end";

	add_tuple(values, cut, span->low);
	if (span->kind == SPAN_RANGE)
		add_tuple(values, cut, span->high);
	return NULL;
}

/* Find the values that stand for $1, $2 and so on in a package. */
void
package_values(const Partitioning *partitioning, const Package *package,
			   PackageValues *values)
{
	values->count = 0;
	values->missing =
		package->is_others ? "holds the rows that no other covers" : NULL;

	for (int i = 0; i < partitioning->ncuts && values->missing == NULL; i++)
		values->missing =
			add_term(values, &partitioning->cuts[i], package->terms[i]);
}

/*
 * One term for the keys of all the packages in one cut, with adjacent ranges
 * joined.  Hashes and partitions leave no key out, which NULL stands for.
 */
static Term *
covering_term(const Cut *cut, List *packages, int n)
{
	Term *covering = palloc0(sizeof(Term));
	Router *router;
	Span *last = NULL;
	ListCell *lc;

	if (cut->method == METHOD_HASH || cut->method == METHOD_PARTITION)
		return NULL;

	router = router_create(cut->method, cut->keys);
	foreach(lc, packages)
		router_add(router, ((Package *) lfirst(lc))->terms[n], lfirst(lc));

	foreach(lc, router_spans(router))
	{
		Span *span = lfirst(lc);

		if (last != NULL && last->kind == SPAN_RANGE &&
			span->kind == SPAN_RANGE &&
			tuple_compare(cut->keys, last->high, span->low) == 0)
			last->high = span->high;
		else
		{
			last = span_make(span->kind, span->low, span->high);
			covering->spans = lappend(covering->spans, last);
		}
	}
	return covering;
}

/* The package of the rows that none of these, which are in key order, holds. */
Package *
package_of_others(const Partitioning *partitioning, List *packages)
{
	Package *others = palloc0(sizeof(Package));
	List *siblings = NIL;
	ListCell *lc;

	others->name = "others";
	others->is_others = true;
	foreach(lc, packages)
	{
		if (strcmp(((Package *) lfirst(lc))->name, "others") == 0)
			others->name = "(others)";
		others->id = Max(others->id, ((Package *) lfirst(lc))->id);
		others->level = Max(others->level, ((Package *) lfirst(lc))->level);
	}
	others->id++;

	/* Another table can have rows that no partition of the source would take. */
	if (partitioning->ncuts == 1 && has_method(partitioning, METHOD_PARTITION))
	{
		others->excluded = list_copy(packages);
		return others;
	}
	if (partitioning->ncuts == 1)
	{
		others->excluded = list_make1(package_of_term(
			covering_term(&partitioning->cuts[0], packages, 0)));
		return others;
	}

	foreach(lc, packages)
	{
		Term *main = ((Package *) lfirst(lc))->terms[0];
		ListCell *next = lnext(packages, lc);

		siblings = lappend(siblings, lfirst(lc));
		if (next == NULL || ((Package *) lfirst(next))->terms[0] != main)
		{
			Package *covering = package_of_term(main);

			covering->terms[1] =
				covering_term(&partitioning->cuts[1], siblings, 1);
			others->excluded = lappend(others->excluded, covering);
			siblings = NIL;
		}
	}
	return others;
}

/* A list_sort() comparator for packages by id. */
static int
compare_ids(const ListCell *a, const ListCell *b)
{
	return ((Package *) lfirst(a))->id - ((Package *) lfirst(b))->id;
}

/* Sort packages into key order, in place. */
void
packages_sort_by_id(List *packages)
{
	list_sort(packages, compare_ids);
}
