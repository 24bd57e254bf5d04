/*
 * encode.c
 *	  The form in which packages and filters are stored with a run.
 *
 * It is the server's notation for nested lists of strings and integers, with
 * key values as portable text, so it survives a dump and an upgrade:
 *
 *	package	(id level "rows" "name" "selection" is_others terms (terms ...))
 *	terms	(term term), where <> is a term that is not set
 *	term	(modulus remainder "partition" (span ...))
 *	span	(kind tuple tuple), where <> is an open end
 *	tuple	("value" ...), where <> is NULL
 *	filter	(("column" ...) source_only term)
 */
#include "postgres.h"

#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "partitioning/package.h"

enum PackageField
{
	FIELD_ID,
	FIELD_LEVEL,
	FIELD_ROWS,
	FIELD_NAME,
	FIELD_SELECTION,
	FIELD_IS_OTHERS,
	FIELD_TERMS,
	FIELD_EXCLUDED
};

/* A tuple as a list of Strings and NULLs.  An open end gives NIL. */
static List *
tuple_to_list(List *keys, const NullableDatum *tuple)
{
	List *list = NIL;

	for (int i = 0; tuple != NULL && i < list_length(keys); i++)
		list = lappend(list, tuple[i].isnull
								 ? NULL
								 : makeString(key_to_text(list_nth(keys, i),
														  tuple[i].value)));
	return list;
}

/* Read what tuple_to_list() has made.  The list is changed in place. */
static NullableDatum *
tuple_from_list(List *keys, List *list)
{
	ListCell *lc;

	foreach(lc, list)
		lfirst(lc) = lfirst(lc) ? strVal(lfirst(lc)) : NULL;
	return list ? tuple_from_texts(keys, list) : NULL;
}

/* A term as a list.  A term that is not set gives NIL. */
static List *
term_to_list(List *keys, const Term *term)
{
	List *spans = NIL;
	ListCell *lc;

	if (term == NULL)
		return NIL;

	foreach(lc, term->spans)
	{
		Span *span = lfirst(lc);

		spans = lappend(spans, list_make3(makeInteger(span->kind),
										  tuple_to_list(keys, span->low),
										  tuple_to_list(keys, span->high)));
	}
	return list_make4(makeInteger(term->modulus), makeInteger(term->remainder),
					  makeString(psprintf("%u", term->partition)), spans);
}

/* Read what term_to_list() has made. */
static Term *
term_from_list(List *keys, List *list)
{
	Term *term;
	ListCell *lc;

	if (list == NIL)
		return NULL;

	term = palloc0(sizeof(Term));
	term->modulus = intVal(linitial(list));
	term->remainder = intVal(lsecond(list));
	term->partition = atooid(strVal(lthird(list)));
	foreach(lc, lfourth(list))
	{
		List *span = lfirst(lc);

		term->spans = lappend(term->spans,
							  span_make(intVal(linitial(span)),
										tuple_from_list(keys, lsecond(span)),
										tuple_from_list(keys, lthird(span))));
	}
	return term;
}

/* A package's terms as a list, with one item for each cut. */
static List *
terms_to_list(const Partitioning *partitioning, const Package *package)
{
	List *list = NIL;

	for (int i = 0; i < partitioning->ncuts; i++)
		list = lappend(
			list, term_to_list(partitioning->cuts[i].keys, package->terms[i]));
	return list;
}

/* Make a package of what terms_to_list() has made. */
static Package *
package_from_terms(const Partitioning *partitioning, List *list)
{
	Package *package = palloc0(sizeof(Package));

	for (int i = 0; partitioning != NULL && i < partitioning->ncuts; i++)
		package->terms[i] =
			term_from_list(partitioning->cuts[i].keys, list_nth(list, i));
	return package;
}

/* The stored form of a package.  Needs portable_settings_push(). */
char *
package_encode(const Partitioning *partitioning, const Package *package)
{
	List *excluded = NIL;
	ListCell *lc;

	foreach(lc, package->excluded)
		excluded = lappend(excluded, terms_to_list(partitioning, lfirst(lc)));

	return nodeToString(list_concat(
		list_make5(makeInteger(package->id), makeInteger(package->level),
				   makeString(psprintf(INT64_FORMAT, package->rows)),
				   makeString(package->name), makeString(package->selection)),
		list_make3(makeInteger(package->is_others),
				   terms_to_list(partitioning, package), excluded)));
}

/*
 * Read the stored form of a package.  If "partitioning" is NULL, the result has
 * everything but its terms.
 */
Package *
package_decode(const Partitioning *partitioning, const char *text)
{
	List *fields = stringToNode(text);
	Package *package =
		package_from_terms(partitioning, list_nth(fields, FIELD_TERMS));
	ListCell *lc;

	package->id = intVal(list_nth(fields, FIELD_ID));
	package->level = intVal(list_nth(fields, FIELD_LEVEL));
	package->rows = pg_strtoint64(strVal(list_nth(fields, FIELD_ROWS)));
	package->name = strVal(list_nth(fields, FIELD_NAME));
	package->selection = strVal(list_nth(fields, FIELD_SELECTION));
	package->is_others = intVal(list_nth(fields, FIELD_IS_OTHERS));
	foreach(lc, list_nth(fields, FIELD_EXCLUDED))
		package->excluded = lappend(
			package->excluded, package_from_terms(partitioning, lfirst(lc)));
	return package;
}

/* The stored form of a filter.  Needs portable_settings_push(). */
char *
filter_encode(const Filter *filter)
{
	List *names = NIL;
	ListCell *lc;

	foreach(lc, filter->keys)
	{
		Key *key = lfirst(lc);

		Assert(key->attnum != InvalidAttrNumber);
		names = lappend(names, makeString(key->name));
	}
	return nodeToString(list_make3(names, makeInteger(filter->source_only),
								   term_to_list(filter->keys, filter->term)));
}

/*
 * Read the stored form of a filter, and find its columns in the source by name.
 */
Filter *
filter_decode(Oid source, const char *text)
{
	List *fields = stringToNode(text);
	Filter *filter = palloc0(sizeof(Filter));
	List *attnums = NIL;
	ListCell *lc;

	foreach(lc, linitial(fields))
		attnums = list_concat(
			attnums,
			columns_named(source, quote_identifier(strVal(lfirst(lc)))));

	filter->keys = keys_open(source, attnums);
	filter->source_only = intVal(lsecond(fields));
	filter->term = term_from_list(filter->keys, lthird(fields));
	return filter;
}
