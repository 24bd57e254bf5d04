/*
 * layout.c
 *	  Reading a table's partitions from the catalogs, and comparing bounds.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "partitioning/predicate.h"
#include "table/layout.h"

/* The keys, or NIL unless they are columns that compare as their types do. */
static List *
read_keys(Relation rel)
{
	PartitionKey native = RelationGetPartitionKey(rel);
	bool hashed = native->strategy == PARTITION_STRATEGY_HASH;
	List *attnums = NIL;
	List *keys;

	if (native->partexprs != NIL || (hashed && native->partnatts > 1))
		return NIL;
	for (int i = 0; i < native->partnatts; i++)
		attnums = lappend_int(attnums, native->partattrs[i]);

	keys = keys_open(RelationGetRelid(rel), attnums);
	for (int i = 0; i < native->partnatts; i++)
	{
		Key *key = list_nth(keys, i);
		TypeCacheEntry *type =
			lookup_type_cache(key->type->type_id, TYPECACHE_BTREE_OPFAMILY |
													  TYPECACHE_HASH_OPFAMILY);

		if (native->partcollation[i] != key->collation ||
			native->partopfamily[i] !=
				(hashed ? type->hash_opf : type->btree_opf))
			return NIL;
	}
	return keys;
}

/* Returns false for an end that is open in some of its columns only. */
static bool
read_range_end(List *datums, NullableDatum **end)
{
	ListCell *lc;

	*end = NULL;
	if (linitial_node(PartitionRangeDatum, datums)->kind !=
		PARTITION_RANGE_DATUM_VALUE)
		return true;

	*end = palloc0(list_length(datums) * sizeof(NullableDatum));
	foreach(lc, datums)
	{
		PartitionRangeDatum *datum = lfirst(lc);

		if (datum->kind != PARTITION_RANGE_DATUM_VALUE)
			return false;
		(*end)[foreach_current_index(lc)].value =
			castNode(Const, datum->value)->constvalue;
	}
	return true;
}

static Term *
read_term(List *keys, const PartitionBoundSpec *bound)
{
	Span *range = span_make(SPAN_RANGE, NULL, NULL);
	List *values = NIL;
	ListCell *lc;

	if (bound->strategy == PARTITION_STRATEGY_HASH)
		return part_of_hash(bound->modulus, bound->remainder)->term;
	if (bound->strategy == PARTITION_STRATEGY_RANGE)
		return read_range_end(bound->lowerdatums, &range->low) &&
					   read_range_end(bound->upperdatums, &range->high)
				   ? term_of_span(range)
				   : NULL;

	foreach(lc, bound->listdatums)
	{
		NullableDatum *value = tuple_of_one(lfirst_node(Const, lc)->constvalue);

		value->isnull = lfirst_node(Const, lc)->constisnull;
		values = lappend(values, span_make(SPAN_VALUE, value, NULL));
	}
	return term_of_values(keys, values);
}

static PartitionBoundSpec *
read_bound(Oid partition)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
	bool isnull;
	char *bound;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", partition);
	bound = TextDatumGetCString(
		SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull));
	ReleaseSysCache(tuple);
	return stringToNode(bound);
}

/* NULL unless the table is partitioned, in a way that a definition can say. */
Layout *
layout_read(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	Layout *layout = palloc0(sizeof(Layout));
	List *children = NIL;
	ListCell *lc;

	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
	{
		PartitionDesc partitions = RelationGetPartitionDesc(rel, false);

		for (int i = 0; i < partitions->nparts; i++)
			children = lappend_oid(children, partitions->oids[i]);
		layout->strategy = RelationGetPartitionKey(rel)->strategy;
		layout->keys = read_keys(rel);
	}
	relation_close(rel, NoLock);
	if (layout->keys == NIL)
		return NULL;

	foreach(lc, children)
	{
		PartitionBoundSpec *bound = read_bound(lfirst_oid(lc));
		Part *part = palloc0(sizeof(Part));

		part->relid = lfirst_oid(lc);
		if (bound->is_default)
			layout->fallback = part;
		else if ((part->term = read_term(layout->keys, bound)) != NULL)
			layout->parts = lappend(layout->parts, part);
		else
			return NULL;
	}
	return layout;
}

/* The default comes last. */
List *
layout_all_parts(const Layout *layout)
{
	List *parts = list_copy(layout->parts);

	return layout->fallback ? lappend(parts, layout->fallback) : parts;
}

int
layout_count_leaves(const Layout *layout)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, layout_all_parts(layout))
	{
		Part *part = lfirst(lc);

		count += part->below ? layout_count_leaves(part->below) : 1;
	}
	return count;
}

/* Could a partition of the one be a partition of the other? */
bool
layouts_match(const Layout *a, const Layout *b)
{
	return a != NULL && b != NULL && a->strategy == b->strategy &&
		   strcmp(keys_sql(a->keys), keys_sql(b->keys)) == 0;
}

/* Is low < high, where NULL is an open end? */
bool
starts_before(List *keys, const NullableDatum *low, const NullableDatum *high)
{
	return low == NULL || high == NULL || tuple_compare(keys, low, high) < 0;
}

/* The pieces of a range that no part holds. */
List *
layout_gaps(const Layout *layout, const Span *range)
{
	NullableDatum *low = range->low;
	List *gaps = NIL;
	ListCell *lc;

	foreach(lc, layout->parts)
	{
		Span *taken = part_range(lfirst(lc));

		if (!starts_before(layout->keys, taken->low, range->high))
			break;
		if (!starts_before(layout->keys, low, taken->high))
			continue;
		if (taken->low != NULL && starts_before(layout->keys, low, taken->low))
			gaps = lappend(gaps, span_make(SPAN_RANGE, low, taken->low));
		if (taken->high == NULL)
			return gaps;
		low = taken->high;
	}
	return starts_before(layout->keys, low, range->high)
			   ? lappend(gaps, span_make(SPAN_RANGE, low, range->high))
			   : gaps;
}

static int
compare_ranges(const void *a, const void *b, void *keys)
{
	Span *left = part_range(lfirst((ListCell *) a));
	Span *right = part_range(lfirst((ListCell *) b));

	return starts_before(keys, right->low, left->high) -
		   starts_before(keys, left->low, right->high);
}

/* The ranges that there would be with the planned ones, which fill gaps. */
Layout *
layout_foresee(const Layout *existing, List *planned)
{
	Layout *layout = palloc(sizeof(Layout));

	*layout = *existing;
	layout->parts = list_concat_copy(existing->parts, planned);
	qsort_arg(list_head(layout->parts), list_length(layout->parts),
			  sizeof(ListCell), compare_ranges, layout->keys);
	return layout;
}

/* A key as it should read in a table's name. */
static char *
label_of(List *keys, const NullableDatum *key)
{
	char *label = key ? tuple_name(keys, key) : pstrdup("first");
	char *midnight = strstr(label, " 00:00:00");

	if (midnight != NULL && midnight[strlen(" 00:00:00")] != '.')
		*midnight = '\0';
	for (char *c = label; (c = strchr(c, ' ')) != NULL;)
		*c = '_';
	return label[0] == '-' ? psprintf("minus_%s", label + 1) : label;
}

/* Without a label, the part is named after its lowest key. */
Part *
part_make(List *keys, Term *term, const char *label)
{
	Part *part = palloc0(sizeof(Part));

	part->term = term;
	part->label =
		label ? pstrdup(label) : label_of(keys, part_range(part)->low);
	return part;
}

Part *
part_of_range(List *keys, NullableDatum *low, NullableDatum *high)
{
	return part_make(keys, term_of_span(span_make(SPAN_RANGE, low, high)),
					 NULL);
}

Part *
part_of_hash(int modulus, int remainder)
{
	Term *term = palloc0(sizeof(Term));

	term->modulus = modulus;
	term->remainder = remainder;
	return part_make(NIL, term, psprintf("%d", remainder + 1));
}

Span *
part_range(const Part *part)
{
	return linitial(part->term->spans);
}

char *
part_bound_sql(const Layout *layout, const Part *part)
{
	Cut cut = {.keys = layout->keys};

	return part->term ? partition_bound_sql(&cut, part->term) : "DEFAULT";
}

static int
compare_values(const void *a, const void *b, void *keys)
{
	return tuple_compare(keys, ((Span *) lfirst((ListCell *) a))->low,
						 ((Span *) lfirst((ListCell *) b))->low);
}

/* Sorts the list, which must not be empty. */
Term *
term_of_values(List *keys, List *spans)
{
	Term *term = palloc0(sizeof(Term));

	qsort_arg(list_head(spans), list_length(spans), sizeof(ListCell),
			  compare_values, keys);
	term->spans = spans;
	return term;
}

void
check_partition_count(int64 count)
{
	if (count > MAX_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the table would have more than %d partitions",
					   MAX_PARTITIONS),
				errhint("Use larger partitions, or give start and stop."));
}
