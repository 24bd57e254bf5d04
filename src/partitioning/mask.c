/*
 * mask.c
 *	  Masks: queries whose rows say which rows of a source to select.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "partitioning/mask.h"
#include "partitioning/router.h"
#include "support/sql.h"

#define MAX_MASK_ROWS 1000000

typedef struct MaskReader
{
	Filter *filter;
	Router *seen;
	int rows;
	MemoryContext row_context;
} MaskReader;

/* Analyze the texts of masks, each of which may hold several queries. */
static List *
analyze_masks(List *texts)
{
	List *queries = NIL;
	ListCell *lc;

	foreach(lc, texts)
		queries =
			list_concat(queries, sql_analyze_queries(lfirst(lc), "a mask"));
	if (list_length(queries) >= MAX_FILTERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a run can have at most %d masks", MAX_FILTERS - 1));
	return queries;
}

/* The source's columns that a mask's columns are named like, as keys. */
static List *
mask_keys(Oid source, const Sql *mask)
{
	List *attnums = NIL;
	List *keys;
	ListCell *lc;

	foreach(lc, mask->query->targetList)
	{
		TargetEntry *column = lfirst(lc);

		if (!column->resjunk)
			attnums = list_concat(
				attnums,
				columns_named(source, quote_identifier(column->resname)));
	}
	if (attnums == NIL || list_length(attnums) > INDEX_MAX_KEYS ||
		list_length(list_concat_unique_int(NIL, attnums)) !=
			list_length(attnums))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"a mask must have between 1 and %d columns of different names",
				INDEX_MAX_KEYS));

	keys = keys_open(source, attnums);
	keys_require_order(keys);
	return keys;
}

/* For each mask, the source's columns that it names.  No mask is run. */
List *
masks_keys(Oid source, List *texts)
{
	List *lists = NIL;
	ListCell *lc;

	foreach(lc, analyze_masks(texts))
		lists = lappend(lists, mask_keys(source, lfirst(lc)));
	return lists;
}

/* A RowHandler that remembers each distinct row of a mask. */
static bool
read_mask_row(TupleTableSlot *row, void *arg)
{
	MaskReader *reader = arg;
	List *keys = reader->filter->keys;
	MemoryContext old = MemoryContextSwitchTo(reader->row_context);
	NullableDatum *tuple = tuple_convert(keys, row, 0);

	MemoryContextSwitchTo(old);
	if (router_find(reader->seen, tuple) == NULL)
	{
		Span span = {SPAN_VALUE, tuple_copy(keys, tuple)};
		Term term = {list_make1(&span)};

		if (++reader->rows > MAX_MASK_ROWS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("a mask can have at most %d different rows",
						   MAX_MASK_ROWS),
					errhint("Use a mask on a coarser column, or none."));
		router_add(reader->seen, &term, reader);
		list_free(term.spans);
	}
	MemoryContextReset(reader->row_context);
	return true;
}

/* Run the masks under the active snapshot, and return a Filter for each. */
List *
masks_read(Oid source, List *texts)
{
	int nestlevel = portable_settings_push();
	List *filters = NIL;
	ListCell *lc;

	foreach(lc, analyze_masks(texts))
	{
		MaskReader reader = {palloc0(sizeof(Filter))};

		reader.filter->keys = mask_keys(source, lfirst(lc));
		reader.seen = router_create(METHOD_VALUE, reader.filter->keys);
		reader.row_context = AllocSetContextCreate(
			CurrentMemoryContext, "partexec mask row", ALLOCSET_SMALL_SIZES);
		sql_run(lfirst(lc), read_mask_row, &reader);

		reader.filter->term = palloc0(sizeof(Term));
		reader.filter->term->spans = router_spans(reader.seen);
		filters = lappend(filters, reader.filter);
	}
	settings_pop(nestlevel);
	return filters;
}

/* Does each package have a single value of this key? */
static bool
packages_fix_key(const Partitioning *partitioning, const Key *key)
{
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		if (partitioning->cuts[i].method == METHOD_VALUE &&
			key_named(partitioning->cuts[i].keys, key->name))
			return true;
	}
	return false;
}

/*
 * The masks that packages must still apply.  A mask on keys of by_value has
 * done its work once the packages are known.
 */
List *
masks_not_implied(List *masks, const Partitioning *partitioning)
{
	List *needed = NIL;
	ListCell *lc;
	ListCell *key;

	foreach(lc, masks)
	{
		foreach(key, ((Filter *) lfirst(lc))->keys)
		{
			if (!packages_fix_key(partitioning, lfirst(key)))
				needed = list_append_unique_ptr(needed, lfirst(lc));
		}
	}
	return needed;
}
