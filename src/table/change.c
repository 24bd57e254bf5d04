/*
 * change.c
 *	  Replacing some partitions of a table by others.
 *
 * Every move of rows is this one step.  The new partitions are built and filled
 * aside, then the old ones are dropped whole and the new ones attached.  No row
 * is deleted or inserted, so no trigger or referential action fires.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "common/string.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "partitioning/predicate.h"
#include "support/sql.h"
#include "table/capacity.h"
#include "table/change.h"

/* So little is copied in a moment, and readers may as well wait for it. */
#define FEW_PAGES 128

/* After the copy, readers get as long as it took to leave, and this much. */
#define READER_GRACE_MS 2000

List *
with_descendants(List *relids)
{
	List *all = NIL;
	ListCell *lc;

	foreach(lc, relids)
		all =
			list_concat(all, find_all_inheritors(lfirst_oid(lc), NoLock, NULL));
	return all;
}

static bool
converts(const Change *change)
{
	return get_rel_relkind(change->relid) == RELKIND_RELATION;
}

/* The tables whose rows move. */
static List *
sources_of(const Change *change)
{
	List *sources = converts(change) ? list_make1_oid(change->relid) : NIL;
	ListCell *lc;

	foreach(lc, change->dissolved)
		sources = list_concat(sources, leaf_partitions(lfirst_oid(lc)));
	return sources;
}

/* From the top down, as the server's own statements lock them. */
static List *
affected_tables(const Managed *table, const Change *change, Oid fallback)
{
	List *relids =
		list_append_unique_oid(list_make1_oid(table->relid), change->relid);
	List *children = list_copy(change->dissolved);

	if (OidIsValid(fallback))
		children = list_append_unique_oid(children, fallback);
	lock_reserve(list_concat_copy(relids, children));
	relids = list_concat(relids, with_descendants(children));
	lock_reserve(relids);
	return relids;
}

static bool
is_small(const Change *change, Oid fallback)
{
	double pages = OidIsValid(fallback) ? source_pages(fallback) : 0;
	ListCell *lc;

	foreach(lc, sources_of(change))
		pages += source_pages(lfirst_oid(lc));
	return pages <= FEW_PAGES;
}

/* The default is built anew if it gains rows, or must give some up. */
static void
settle_fallback(Change *change, Oid fallback)
{
	if (!OidIsValid(fallback) || change->rekeys ||
		(change->fresh->fallback == NULL &&
		 !holds_rows_for(fallback, change->fresh)))
		return;
	change->dissolved = lappend_oid(change->dissolved, fallback);
	change->fresh->fallback = part_make(NIL, NULL, "default");
}

/* An open cursor or a pending trigger would refer to rows that have moved. */
static void
check_not_in_use(List *relids)
{
	ListCell *lc;

	foreach(lc, relids)
	{
		Relation rel = relation_open(lfirst_oid(lc), NoLock);

		CheckTableNotInUse(rel, "repartition");
		relation_close(rel, NoLock);
	}
}

static void
swap(const Managed *table, const Change *change, bool moves_rows)
{
	List *restore = moves_rows ? suspend_references(table->relid, true) : NIL;
	ListCell *lc;

	foreach(lc, change->dissolved)
		drop_partition(lfirst_oid(lc));
	if (change->rekeys)
		convert_to_partitioned(change->relid, change->fresh);
	build_attach(change->relid, change->fresh);
	restore_references(restore);
}

/* Whose storage parameters the new partitions take. */
static Oid
model_of(const Managed *table, List *sources)
{
	List *leaves = sources != NIL ? sources : leaf_partitions(table->relid);

	return leaves != NIL ? linitial_oid(leaves) : table->relid;
}

static void
count_partitions(const Managed *table, const Change *change)
{
	check_partition_count(list_length(leaf_partitions(table->relid)) -
						  list_length(sources_of(change)) +
						  layout_count_leaves(change->fresh));
}

static void
check_bounds(const Layout *layout)
{
	ListCell *lc;

	foreach(lc, layout->parts)
	{
		Part *part = lfirst(lc);
		char *problem = partition_bound_problem(layout->keys, part->term);

		if (problem != NULL)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the bound of a partition must be a value of its key"),
				errdetail_internal("%s", problem));
		if (part->below != NULL)
			check_bounds(part->below);
	}
}

/* A name that is taken gets a number, unless its holder is about to go. */
static void
foresee_name(const Change *change, Part *part)
{
	ListCell *lc;

	part->name = partition_name(change->relid, part->label);
	foreach(lc, change->dissolved)
	{
		char *name = get_rel_name(lfirst_oid(lc));

		if (strcmp(part->name, psprintf("%s_2", name)) == 0 &&
			!pg_str_endswith(part->label, "2"))
			part->name = name;
	}
}

/*
 * Make the change, and name its parts.  If it has a new default, that takes the
 * place of the old one.  A dry run only names the parts.
 */
void
change_apply(Managed *table, Change *change)
{
	Oid fallback = get_default_partition_oid(change->relid);
	TimestampTz start;
	List *affected;
	List *with_related;
	List *sources;
	List *local_indexes;
	Oid model;
	bool at_once;
	ListCell *lc;

	count_partitions(table, change);
	check_bounds(change->fresh);
	if (table->dry_run)
	{
		foreach(lc, layout_all_parts(change->fresh))
			foresee_name(change, lfirst(lc));
		settle_fallback(change, fallback);
		return;
	}

	affected = affected_tables(table, change, fallback);
	with_related = list_concat_copy(affected, related_tables(table->relid));
	lock_reserve(with_related);
	at_once = table->locked || table->is_retry || is_small(change, fallback);
	lock_out(table, at_once ? with_related : affected, at_once);
	start = GetCurrentTimestamp();

	check_not_in_use(affected);
	settle_fallback(change, fallback);
	sources = sources_of(change);
	local_indexes = converts(change) ? NIL : common_local_indexes(sources);
	refuse_unfit_partitions(with_descendants(change->dissolved), local_indexes);

	model = model_of(table, sources);
	build_tables(change->relid, change->fresh, model);
	change->moved = copy_rows(sources, change->fresh);
	foreach(lc, layout_all_parts(change->fresh))
		capacity_check(table, ((Part *) lfirst(lc))->relid);
	build_indexes(change->relid, change->fresh, local_indexes);
	build_replica_identity(
		change->fresh,
		list_concat_copy(sources, list_make2_oid(table->relid, model)));

	if (!at_once)
		lock_upgrade(table, with_related,
					 READER_GRACE_MS + TimestampDifferenceMilliseconds(
										   start, GetCurrentTimestamp()));
	swap(table, change, sources != NIL);
}
