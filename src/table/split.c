/*
 * split.c
 *	  Splitting and merging partitions.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "support/sql.h"
#include "table/change.h"

/* The partitions beside one, and their parent. */
static Layout *
siblings_of(Oid partition, Change *change)
{
	Layout *layout;

	change->relid = get_partition_parent(partition, false);
	lock_reserve(list_make1_oid(change->relid));
	if ((layout = layout_read(change->relid)) == NULL)
		return NULL;
	change->fresh = palloc0(sizeof(Layout));
	change->fresh->strategy = layout->strategy;
	change->fresh->keys = layout->keys;
	return layout;
}

/* NULL for the default. */
static Part *
part_among(const Layout *layout, Oid partition)
{
	ListCell *lc;

	if (layout != NULL)
	{
		foreach(lc, layout->parts)
		{
			if (((Part *) lfirst(lc))->relid == partition)
				return lfirst(lc);
		}
	}
	return NULL;
}

static void
apply(Managed *table, Change *change)
{
	if (change->relid == table->relid)
		design_below(table, 0, change->relid, change->fresh, false);
	change_apply(table, change);
}

/*
 * The keys at which pieces of about so many rows begin.  A key that many rows
 * share is not cut, so it ends its piece, or begins the last one.
 */
static List *
find_cuts(Oid partition, List *keys, int64 piece_rows)
{
	Cut cut = {.method = METHOD_ROWS, .size = piece_rows};
	List *cuts = NIL;
	ListCell *lc;

	foreach(lc, keys)
		cut.attnums = lappend_int(
			cut.attnums, get_attnum(partition, ((Key *) lfirst(lc))->name));
	cut.keys = keys_open(partition, cut.attnums);

	foreach(lc, design_divide(partition, &cut, NIL))
	{
		Span *span = linitial(((Package *) lfirst(lc))->terms[0]->spans);

		if (span->kind == SPAN_RANGE && span->low != NULL)
			cuts = lappend(cuts, span->low);
	}
	if (cuts != NIL || piece_rows == 1)
		return cuts;
	cuts = find_cuts(partition, keys, Max(piece_rows / 8, 1));
	return cuts != NIL ? list_make1(llast(cuts)) : NIL;
}

static List *
cut_range(List *keys, const Span *range, List *cuts)
{
	NullableDatum *low = range->low;
	List *parts = NIL;
	ListCell *lc;

	foreach(lc, cuts)
	{
		if (!starts_before(keys, low, lfirst(lc)) ||
			!starts_before(keys, lfirst(lc), range->high))
			continue;
		parts = lappend(parts, part_of_range(keys, low, lfirst(lc)));
		low = lfirst(lc);
	}
	return lappend(parts, part_of_range(keys, low, range->high));
}

static List *
cut_values(List *keys, List *values, List *cuts)
{
	List *parts = NIL;
	List *piece = NIL;
	ListCell *lc;

	foreach(lc, values)
	{
		Span *value = lfirst(lc);

		for (; cuts != NIL && !starts_before(keys, value->low, linitial(cuts));
			 cuts = list_delete_first(cuts))
		{
			if (piece != NIL)
				parts = lappend(
					parts, part_make(keys, term_of_values(keys, piece), NULL));
			piece = NIL;
		}
		piece = lappend(piece, value);
	}
	return lappend(parts, part_make(keys, term_of_values(keys, piece), NULL));
}

static List *
cuts_at(List *keys, const char *at)
{
	if (list_length(keys) > 1)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a key of several columns can be split only at its median"));
	return list_make1(tuple_of_one(key_from_text(linitial(keys), at)));
}

static List *
median_cut(Oid partition, List *keys)
{
	int64 rows = pg_strtoint64(linitial(query_texts(psprintf(
		"SELECT count(*)::text FROM %s", relation_sql_name(partition)))));

	return list_truncate(find_cuts(partition, keys, Max(rows / 2, 1)), 1);
}

/* Halves of a hash are of use only if they can differ in their rows. */
static List *
cut_hash(const Layout *layout, const Part *part, const char *at,
		 bool needs_gain)
{
	const Term *term = part->term;

	if (at != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a hash partition cannot be split at a value"));
	if (term->modulus > MAX_PARTITIONS ||
		(needs_gain &&
		 query_texts(psprintf(
			 "SELECT '' FROM (SELECT DISTINCT %s FROM %s) k OFFSET 1 LIMIT 1",
			 keys_sql(layout->keys), relation_sql_name(part->relid))) == NIL))
		return NIL;
	return list_make2(
		part_of_hash(2 * term->modulus, term->remainder),
		part_of_hash(2 * term->modulus, term->remainder + term->modulus));
}

static char *
names_of(List *parts)
{
	char *names = NULL;
	ListCell *lc;

	foreach(lc, parts)
		names = psprintf("%s%s\"%s\"", names ? names : "", names ? ", " : "",
						 ((Part *) lfirst(lc))->name);
	return names;
}

/*
 * Split at a key, or into pieces of about so many rows, or else at the median.
 * Returns false if that leaves one piece.
 */
bool
split_one(Managed *table, Oid partition, const char *at, int64 piece_rows)
{
	Change change = {.dissolved = list_make1_oid(partition)};
	Layout *layout = siblings_of(partition, &change);
	Part *part = part_among(layout, partition);
	char *name = get_rel_name(partition);
	List *parts;
	ListCell *lc;

	if (part == NULL)
		return false;
	if (layout->strategy == PARTITION_STRATEGY_HASH)
		parts = cut_hash(layout, part, at, piece_rows > 0);
	else if (layout->strategy == PARTITION_STRATEGY_LIST &&
			 list_length(part->term->spans) == 1)
		return false;
	else
	{
		List *keys = layout->keys;
		List *cuts = at				  ? cuts_at(keys, at)
					 : piece_rows > 0 ? find_cuts(partition, keys, piece_rows)
									  : median_cut(partition, keys);

		parts = layout->strategy == PARTITION_STRATEGY_RANGE
					? cut_range(keys, part_range(part), cuts)
					: cut_values(keys, part->term->spans, cuts);
	}
	if (list_length(parts) < 2)
		return false;

	foreach(lc, parts)
		((Part *) lfirst(lc))->description =
			GetComment(partition, RelationRelationId, 0);
	change.fresh->parts = parts;
	apply(table, &change);
	table_report(table, "split", "split",
				 psprintf("partition \"%s\" into %s", name, names_of(parts)));
	return true;
}

pg_noreturn static void
cannot_merge(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("these partitions cannot be merged"),
			errdetail_internal("%s", reason));
}

static Part *
merge_ranges(List *keys, List *parts)
{
	for (int i = 1; i < list_length(parts); i++)
	{
		if (starts_before(keys, part_range(list_nth(parts, i - 1))->high,
						  part_range(list_nth(parts, i))->low))
			cannot_merge("Their ranges are not adjacent.");
	}
	return part_of_range(keys, part_range(linitial(parts))->low,
						 part_range(llast(parts))->high);
}

static Part *
merge_values(List *keys, List *parts)
{
	List *values = NIL;
	ListCell *lc;

	foreach(lc, parts)
		values = list_concat(values, ((Part *) lfirst(lc))->term->spans);
	return part_make(keys, term_of_values(keys, values), NULL);
}

static Part *
merge_hashes(List *parts)
{
	const Term *first = ((Part *) linitial(parts))->term;
	int modulus = first->modulus / list_length(parts);
	ListCell *lc;

	foreach(lc, parts)
	{
		const Term *term = ((Part *) lfirst(lc))->term;

		if (term->modulus != modulus * list_length(parts) ||
			term->remainder % modulus != first->remainder % modulus)
			cannot_merge(
				"Together they are not one remainder of a smaller modulus.");
	}
	return part_of_hash(modulus, first->remainder % modulus);
}

void
merge_parts(Managed *table, List *partitions)
{
	Change change = {.dissolved = partitions};
	Layout *layout = siblings_of(linitial_oid(partitions), &change);
	List *parts = NIL;
	Part *merged;
	ListCell *lc;

	if (layout != NULL)
	{
		foreach(lc, layout->parts)
		{
			Part *part = lfirst(lc);

			part->name = get_rel_name(part->relid);
			if (list_member_oid(partitions, part->relid))
				parts = lappend(parts, part);
		}
	}
	if (list_length(parts) < Max(list_length(partitions), 2))
		cannot_merge(
			"It takes two or more partitions of one parent, none of them the default.");

	merged = layout->strategy == PARTITION_STRATEGY_HASH ? merge_hashes(parts)
			 : layout->strategy == PARTITION_STRATEGY_LIST
				 ? merge_values(layout->keys, parts)
				 : merge_ranges(layout->keys, parts);
	merged->description =
		GetComment(((Part *) linitial(parts))->relid, RelationRelationId, 0);
	change.fresh->parts = list_make1(merged);
	apply(table, &change);
	table_report(
		table, "merged", "merge",
		psprintf("partitions %s into \"%s\"", names_of(parts), merged->name));
}
