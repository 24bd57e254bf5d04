/*
 * copy.c
 *	  Copying rows into new partitions, in parallel.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tupconvert.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "partitioning/router.h"
#include "support/parallel.h"
#include "table/change.h"
#include "table/frozen.h"

/* Entries of the parallel context.  The scan of source n is at KEY_SCAN + n. */
enum
{
	KEY_LAYOUT = 1,
	KEY_SOURCES,
	KEY_COUNTS,
	KEY_SCAN
};

/* A new partition, or the table above several. */
typedef struct Destination
{
	Oid relid;

	List *keys;
	bool ranges; /* which hold no key that has a NULL */
	Router *router;
	struct Destination *fallback;

	/* The keys, in the current source. */
	AttrNumber columns[PARTITION_MAX_KEYS];

	FrozenWriter writer; /* of a leaf */
} Destination;

typedef struct Copier
{
	Destination *top;
	List *branches;
	List *leaves;
} Copier;

PGDLLEXPORT void partexec_copy_worker(dsm_segment *segment, shm_toc *toc);

static Destination *
make_target(Copier *copier, Oid relid, const Layout *layout)
{
	Destination *target = palloc0(sizeof(Destination));
	ListCell *lc;

	target->relid = relid;
	if (layout == NULL)
	{
		copier->leaves = lappend(copier->leaves, target);
		return target;
	}

	copier->branches = lappend(copier->branches, target);
	target->keys = layout->keys;
	target->ranges = layout->strategy == PARTITION_STRATEGY_RANGE;
	target->router = router_create(
		layout->strategy == PARTITION_STRATEGY_HASH ? METHOD_HASH : METHOD_LIST,
		layout->keys);
	foreach(lc, layout_all_parts(layout))
	{
		Part *part = lfirst(lc);
		Destination *child = make_target(copier, part->relid, part->below);

		if (part->term != NULL)
			router_add(target->router, part->term, child);
		else
			target->fallback = child;
	}
	return target;
}

static Copier *
make_copier(const Layout *layout)
{
	Copier *copier = palloc0(sizeof(Copier));

	copier->top = make_target(copier, InvalidOid, layout);
	return copier;
}

static void
find_columns(Copier *copier, Oid source)
{
	ListCell *lc;

	foreach(lc, copier->branches)
	{
		Destination *branch = lfirst(lc);

		for (int i = 0; i < list_length(branch->keys); i++)
			branch->columns[i] =
				get_attnum(source, ((Key *) list_nth(branch->keys, i))->name);
	}
}

/* The child that takes the row, or NULL. */
static inline Destination *
route(const Destination *branch, TupleTableSlot *row)
{
	NullableDatum key[PARTITION_MAX_KEYS];
	Destination *child;

	for (int i = 0; i < list_length(branch->keys); i++)
	{
		key[i].value = slot_getattr(row, branch->columns[i], &key[i].isnull);
		if (key[i].isnull && branch->ranges)
			return branch->fallback;
	}
	child = router_find(branch->router, key);
	return child ? child : branch->fallback;
}

static Destination *
leaf_for(const Copier *copier, TupleTableSlot *row)
{
	Destination *target = copier->top;

	while (target != NULL && target->router != NULL)
		target = route(target, row);
	if (target == NULL)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no new partition takes a row of \"%s\"",
					   get_rel_name(row->tts_tableOid)));
	return target;
}

/* All leaves have the same columns.  A source's may lie in other places. */
static void
copy_source(Copier *copier, Oid source, ParallelTableScanDesc shared)
{
	Relation rel = table_open(source, AccessShareLock);
	TupleDesc columns = RelationGetDescr(
		((Destination *) linitial(copier->leaves))->writer.rel);
	TupleConversionMap *map =
		convert_tuples_by_name(RelationGetDescr(rel), columns);
	TupleTableSlot *row = table_slot_create(rel, NULL);
	TableScanDesc scan =
		shared ? table_beginscan_parallel(rel, shared)
			   : table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec moved row", ALLOCSET_DEFAULT_SIZES);

	find_columns(copier, source);
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		Destination *leaf = leaf_for(copier, row);
		HeapTuple tuple = ExecFetchSlotHeapTuple(row, false, NULL);

		/* A row that is older than a column lacks that column's default. */
		if (map != NULL)
			tuple = execute_attr_map_tuple(tuple, map);
		else if (HeapTupleHeaderGetNatts(tuple->t_data) != columns->natts)
		{
			slot_getallattrs(row);
			tuple = heap_form_tuple(columns, row->tts_values, row->tts_isnull);
		}
		frozen_add(&leaf->writer, tuple);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(rel, NoLock);
}

/* One process's share.  Adds the rows that each leaf got to "counts". */
static void
copy_share(Copier *copier, List *sources, shm_toc *toc,
		   pg_atomic_uint64 *counts)
{
	ListCell *lc;

	foreach(lc, copier->leaves)
	{
		Destination *leaf = lfirst(lc);

		frozen_begin(&leaf->writer, leaf->relid);
	}
	foreach(lc, sources)
		copy_source(copier, lfirst_oid(lc),
					toc ? shm_toc_lookup(
							  toc, KEY_SCAN + foreach_current_index(lc), false)
						: NULL);
	foreach(lc, copier->leaves)
	{
		Destination *leaf = lfirst(lc);

		frozen_end(&leaf->writer);
		pg_atomic_fetch_add_u64(&counts[foreach_current_index(lc)],
								leaf->writer.rows);
	}
}

/* Its strategy, and for each part its OID, its term and what is below it. */
static List *
layout_to_list(const Layout *layout)
{
	List *list = list_make1(makeInteger(layout->strategy));
	ListCell *lc;

	foreach(lc, layout_all_parts(layout))
	{
		Part *part = lfirst(lc);
		Filter bound = {layout->keys, part->term};

		list = lappend(
			list, list_make3(list_make1_oid(part->relid),
							 makeString(filter_encode(&bound)),
							 part->below ? layout_to_list(part->below) : NIL));
	}
	return list;
}

static Layout *
layout_from_list(List *list)
{
	Layout *layout = palloc0(sizeof(Layout));
	ListCell *lc;

	layout->strategy = (char) intVal(linitial(list));
	for_each_from(lc, list, 1)
	{
		List *fields = lfirst(lc);
		Part *part = palloc0(sizeof(Part));
		Filter *bound;

		part->relid = linitial_oid(linitial(fields));
		bound = filter_decode(part->relid, strVal(lsecond(fields)));
		part->term = bound->term;
		part->below = lthird(fields) ? layout_from_list(lthird(fields)) : NULL;
		layout->keys = bound->keys;
		if (part->term != NULL)
			layout->parts = lappend(layout->parts, part);
		else
			layout->fallback = part;
	}
	return layout;
}

void
partexec_copy_worker(dsm_segment *segment, shm_toc *toc)
{
	copy_share(make_copier(layout_from_list(
				   stringToNode(shm_toc_lookup(toc, KEY_LAYOUT, false)))),
			   stringToNode(shm_toc_lookup(toc, KEY_SOURCES, false)), toc,
			   shm_toc_lookup(toc, KEY_COUNTS, false));
}

/* Workers cannot write to a TOAST table, so no row may need one. */
static bool
may_need_toast(Relation rel)
{
	Oid toast = rel->rd_rel->reltoastrelid;
	TupleConstr *constraints = RelationGetDescr(rel)->constr;
	Relation values;
	bool used;

	if (!OidIsValid(toast))
		return false;
	values = table_open(toast, AccessShareLock);
	used = RelationGetNumberOfBlocks(values) > 0;
	table_close(values, AccessShareLock);
	return used || (constraints != NULL && constraints->missing != NULL);
}

static int
count_workers(List *sources)
{
	int64 pages = 0;
	bool toasted = false;
	ListCell *lc;

	foreach(lc, sources)
	{
		Relation rel = table_open(lfirst_oid(lc), NoLock);

		pages += RelationGetNumberOfBlocks(rel);
		toasted |= may_need_toast(rel);
		table_close(rel, NoLock);
	}
	return toasted ? 0
				   : (int) Min(max_parallel_maintenance_workers,
							   pages / Max(min_parallel_table_scan_size, 1));
}

static void
copy_in_parallel(Copier *copier, const Layout *layout, List *sources,
				 int workers, pg_atomic_uint64 *counts)
{
	Size counts_size = list_length(copier->leaves) * sizeof(pg_atomic_uint64);
	Size scan_size = add_size(sizeof(ParallelBlockTableScanDescData),
							  EstimateSnapshotSpace(GetActiveSnapshot()));
	List *offers = parallel_offer(NIL, KEY_COUNTS, counts, counts_size);
	ParallelContext *context;
	pg_atomic_uint64 *shared;
	ListCell *lc;

	offers = parallel_offer_text(offers, KEY_LAYOUT,
								 nodeToString(layout_to_list(layout)));
	offers = parallel_offer_text(offers, KEY_SOURCES, nodeToString(sources));
	foreach(lc, sources)
		offers = parallel_offer(offers, KEY_SCAN + foreach_current_index(lc),
								NULL, scan_size);
	context = parallel_begin("partexec_copy_worker", workers, offers);

	shared = shm_toc_lookup(context->toc, KEY_COUNTS, false);
	foreach(lc, sources)
	{
		Relation rel = table_open(lfirst_oid(lc), NoLock);

		table_parallelscan_initialize(
			rel,
			shm_toc_lookup(context->toc, KEY_SCAN + foreach_current_index(lc),
						   false),
			GetActiveSnapshot());
		table_close(rel, NoLock);
	}

	LaunchParallelWorkers(context);
	copy_share(copier, sources, context->toc, shared);
	WaitForParallelWorkersToFinish(context);
	memcpy(counts, shared, counts_size);
	parallel_end(context);
}

/* Copy all rows of the sources, which no one can write to, and count them. */
int64
copy_rows(List *sources, const Layout *layout)
{
	Copier *copier = make_copier(layout);
	pg_atomic_uint64 *counts =
		palloc(list_length(copier->leaves) * sizeof(pg_atomic_uint64));
	int workers = count_workers(sources);
	int64 total = 0;
	ListCell *lc;

	for (int i = 0; i < list_length(copier->leaves); i++)
		pg_atomic_init_u64(&counts[i], 0);

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	if (workers > 0)
		copy_in_parallel(copier, layout, sources, workers, counts);
	else
		copy_share(copier, sources, NULL, counts);
	PopActiveSnapshot();

	/* So that autovacuum comes to analyze the new partitions. */
	foreach(lc, copier->leaves)
	{
		Relation rel = table_open(((Destination *) lfirst(lc))->relid, NoLock);
		int64 rows = pg_atomic_read_u64(&counts[foreach_current_index(lc)]);

		pgstat_count_heap_insert(rel, rows);
		table_close(rel, NoLock);
		total += rows;
	}
	return total;
}

/* Would any row of the relation go to one of the layout's parts? */
bool
holds_rows_for(Oid relid, const Layout *layout)
{
	Copier *copier = make_copier(layout);
	bool found = false;
	ListCell *lc;

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(lc, leaf_partitions(relid))
	{
		Relation rel = table_open(lfirst_oid(lc), AccessShareLock);

		if (rel->rd_tableam != NULL)
		{
			TupleTableSlot *row = table_slot_create(rel, NULL);
			TableScanDesc scan =
				table_beginscan(rel, GetActiveSnapshot(), 0, NULL);

			find_columns(copier, lfirst_oid(lc));
			while (!found &&
				   table_scan_getnextslot(scan, ForwardScanDirection, row))
				found = route(copier->top, row) != NULL;
			table_endscan(scan);
			ExecDropSingleTupleTableSlot(row);
		}
		table_close(rel, NoLock);
	}
	PopActiveSnapshot();
	return found;
}
