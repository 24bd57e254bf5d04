/*
 * maintain.c
 *	  Bringing a table's partitions in line with its definition.
 *
 * Repartitioning keeps only the partitions that the definition would make.
 * Maintenance keeps all, so that splits, merges and adopted bounds last, and
 * adds what is missing.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/comment.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "partitioning/limit.h"
#include "support/sql.h"
#include "table/capacity.h"
#include "table/change.h"

#define WARNING_SHARE 0.75

static bool
is_adopted_as_it_is(const Managed *table)
{
	return table->partitioning->cuts[0].method == METHOD_PARTITION;
}

static bool
has_level(const Managed *table, int level)
{
	return level < table->partitioning->ncuts;
}

static void
take_away(Managed *table, Oid relid, const Layout *layout, List *expired)
{
	List *locked = list_append_unique_oid(list_make1_oid(table->relid), relid);
	List *restore;
	ListCell *lc;

	locked = list_concat(locked, with_descendants(expired));
	if (layout->fallback != NULL)
		locked = lappend_oid(locked, layout->fallback->relid);
	locked = list_concat(locked, related_tables(table->relid));
	lock_reserve(locked);
	lock_out(table, locked, true);

	/* Unlike DROP, DETACH checks that no foreign key refers to the rows. */
	restore = suspend_references(table->relid, false);
	foreach(lc, expired)
	{
		char *name = relation_sql_name(lfirst_oid(lc));

		sql_command("ALTER TABLE %s DETACH PARTITION %s",
					relation_sql_name(relid), name);
		if (table->drops_expired)
			sql_command("DROP TABLE %s", name);
		else
			release_references(lfirst_oid(lc));
	}
	restore_references(restore);
}

static void
expire(Managed *table, Oid relid, const Layout *layout)
{
	NullableDatum *cutoff = window_cutoff(table, layout);
	List *expired = NIL;
	ListCell *lc;

	if (cutoff != NULL)
	{
		foreach(lc, layout->parts)
		{
			Part *part = lfirst(lc);

			if (starts_before(layout->keys, cutoff, part_range(part)->high))
				break;
			expired = lappend_oid(expired, part->relid);
			table_report(
				table, table->drops_expired ? "dropped" : "detached",
				table->drops_expired ? "drop" : "detach",
				psprintf("expired partition \"%s\"",
						 part->name ? part->name : get_rel_name(part->relid)));
		}
	}
	if (expired != NIL && !table->dry_run)
		take_away(table, relid, layout, expired);
}

/* Returns the new parts, less the default. */
static List *
add_missing(Managed *table, int level, Oid relid, const Layout *existing)
{
	Change change = {relid, NIL, design_layout(table, level, relid, existing)};
	char *fallback =
		existing->fallback ? get_rel_name(existing->fallback->relid) : NULL;
	List *parts = layout_all_parts(change.fresh);
	ListCell *lc;

	if (parts == NIL)
		return NIL;
	foreach(lc, parts)
	{
		if (OidIsValid(((Part *) lfirst(lc))->relid))
			change.dissolved =
				lappend_oid(change.dissolved, ((Part *) lfirst(lc))->relid);
	}
	design_below(table, level, relid, change.fresh, false);
	change_apply(table, &change);

	foreach(lc, parts)
		table_report(table, "created", "create",
					 psprintf("partition \"%s\"", ((Part *) lfirst(lc))->name));
	if (fallback != NULL && change.fresh->fallback != NULL)
		table_report(table, "moved", "move",
					 psprintf("rows out of partition \"%s\"", fallback));
	return change.fresh->parts;
}

/* A partition that is not cut as the definition says is left as it is. */
static void
extend(Managed *table, int level, Oid relid, bool expires)
{
	Layout *existing = layout_read(relid);
	List *added;
	ListCell *lc;

	if (!layouts_match(existing, design_shape(table, level, relid)))
	{
		if (level > 0)
			return;
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not partitioned as its definition says",
					   get_rel_name(relid)),
				errhint("Call partexec.manage() again."));
	}

	table->extends = true;
	added = add_missing(table, level, relid, existing);
	if (expires && table->retention != NULL && level == window_level(table))
		expire(table, relid,
			   table->dry_run && added != NIL ? layout_foresee(existing, added)
											  : layout_read(relid));

	/* Those that have just been made or have expired need nothing. */
	if (has_level(table, level + 1))
	{
		foreach(lc, existing->parts)
		{
			Oid child = ((Part *) lfirst(lc))->relid;

			if (get_rel_relispartition(child))
				extend(table, level + 1, child, expires);
		}
	}
}

/* Is the partition itself partitioned as those of its level should be? */
static bool
has_shape(Managed *table, int level, Oid partition)
{
	if (!has_level(table, level + 1))
		return get_rel_relkind(partition) != RELKIND_PARTITIONED_TABLE;
	return layouts_match(layout_read(partition),
						 design_shape(table, level + 1, partition));
}

/* Take out of the change what exists already, and return those partitions. */
static List *
keep_equal_parts(Managed *table, int level, Change *change,
				 const Layout *existing)
{
	List *bounds = NIL;
	List *kept = NIL;
	ListCell *lc;
	ListCell *bound;

	foreach(lc, existing->parts)
		bounds = lappend(bounds, part_bound_sql(existing, lfirst(lc)));
	foreach(lc, change->fresh->parts)
	{
		Part *wanted = lfirst(lc);
		char *sql = part_bound_sql(existing, wanted);
		Part *same = NULL;

		foreach(bound, bounds)
		{
			if (strcmp(lfirst(bound), sql) == 0)
				same = list_nth(existing->parts, foreach_current_index(bound));
		}
		if (same == NULL || !has_shape(table, level, same->relid))
			continue;
		if (wanted->description != NULL)
			CreateComments(same->relid, RelationRelationId, 0,
						   wanted->description);
		kept = lappend_oid(kept, same->relid);
		change->fresh->parts = foreach_delete_current(change->fresh->parts, lc);
	}

	change->dissolved = list_difference_oid(change->dissolved, kept);
	if (existing->fallback != NULL)
	{
		change->dissolved =
			list_delete_oid(change->dissolved, existing->fallback->relid);
		if (change->dissolved == NIL)
			change->fresh->fallback = NULL;
	}
	return kept;
}

static void
repartition(Managed *table, int level, Oid relid)
{
	Layout *existing = layout_read(relid);
	Change change = {relid, find_inheritance_children(relid, NoLock),
					 design_layout(table, level, relid, NULL)};
	List *kept = NIL;
	ListCell *lc;

	change.rekeys = !layouts_match(existing, change.fresh);
	if (!change.rekeys)
		kept = keep_equal_parts(table, level, &change, existing);

	if (change.dissolved != NIL || layout_all_parts(change.fresh) != NIL)
	{
		design_below(table, level, relid, change.fresh, change.rekeys);
		change_apply(table, &change);
		table_report(table, "created", "create",
					 psprintf("%d partitions and moved " INT64_FORMAT " rows",
							  layout_count_leaves(change.fresh), change.moved));
	}
	if (has_level(table, level + 1))
	{
		foreach(lc, kept)
			repartition(table, level + 1, lfirst_oid(lc));
	}
}

/* The rows past which a partition is split, or zero. */
static int64
split_threshold(const Managed *table, int64 *piece_rows)
{
	const Cut *last =
		&table->partitioning->cuts[table->partitioning->ncuts - 1];
	int64 threshold = table->splits ? row_limit(table->max_rows) : 0;

	*piece_rows = Max(threshold / 2, 1);
	if (last->method == METHOD_ROWS && last->size < row_limit(0) &&
		(threshold == 0 || 2 * last->size < threshold))
	{
		*piece_rows = last->size;
		return 2 * last->size;
	}
	return threshold;
}

/* Pieces can still be too large, so go on until no split helps. */
static void
split_large(Managed *table)
{
	int64 piece_rows;
	int64 threshold = split_threshold(table, &piece_rows);
	List *seen = NIL;
	List *leaves;
	ListCell *lc;

	while (threshold > 0 && (leaves = list_difference_oid(
								 leaf_partitions(table->relid), seen)) != NIL)
	{
		seen = list_concat(seen, leaves);
		foreach(lc, leaves)
		{
			if (capacity_rows_from(lfirst_oid(lc), threshold + 1) >= 0)
				(void) split_one(table, lfirst_oid(lc), NULL, piece_rows);
		}
	}
}

static void
warn_of_full(Managed *table)
{
	int64 limit = row_limit(table->max_rows);
	ListCell *lc;

	foreach(lc, leaf_partitions(table->relid))
	{
		int64 rows = capacity_rows_from(lfirst_oid(lc),
										(int64) ceil(limit * WARNING_SHARE));

		if (rows >= 0)
			table->warnings =
				lappend(table->warnings,
						psprintf("partition \"%s\" has " INT64_FORMAT
								 " rows, " INT64_FORMAT "%% of its limit",
								 get_rel_name(lfirst_oid(lc)), rows,
								 100 * rows / limit));
	}
}

static void
install_limit(Managed *table)
{
	List *all = find_all_inheritors(table->relid, NoLock, NULL);

	lock_reserve(all);
	lock_out(table, all, true);
	capacity_install(table);
}

/* DISABLE TRIGGER is common around a load, and ENABLE does not undo it whole. */
static void
restore_limit(Managed *table)
{
	if (!capacity_needs_repair(table->relid))
		return;
	table_report(table, "restored", "restore", "the trigger " LIMIT_TRIGGER);
	if (!table->dry_run)
		install_limit(table);
}

void
table_maintain(Managed *table, void *arg)
{
	restore_limit(table);
	if (!is_adopted_as_it_is(table))
		extend(table, 0, table->relid, true);
	split_large(table);
	warn_of_full(table);
}

/* A call that changes other settings, and not the definition, moves no rows. */
static bool
changes_only_settings(const Managed *table, const Managed *old)
{
	return datumIsEqual(partitioning_to_datum(table->partitioning),
						partitioning_to_datum(old->partitioning), false, -1) &&
		   (table->ahead != old->ahead || table->max_rows != old->max_rows ||
			table->splits != old->splits ||
			table->drops_expired != old->drops_expired ||
			strcmp(table->retention ? table->retention : "",
				   old->retention ? old->retention : "") != 0);
}

static bool
keeps_partitions(Managed *table)
{
	Managed *old = managed_find(table->relid);
	Layout *existing = layout_read(table->relid);

	if (!layouts_match(existing, design_shape(table, 0, table->relid)))
		return false;
	if (old != NULL)
		return changes_only_settings(table, old);
	return existing->strategy != PARTITION_STRATEGY_HASH &&
		   (!has_level(table, 1) || existing->parts == NIL ||
			has_shape(table, 0, ((Part *) linitial(existing->parts))->relid));
}

/*
 * Convert, adopt or repartition.  Nothing expires before maintain() is called.
 */
void
table_manage(Managed *table, void *arg)
{
	window_check(table);
	if (!is_adopted_as_it_is(table))
	{
		refuse_unfit_table(table);
		if (keeps_partitions(table))
			extend(table, 0, table->relid, false);
		else
			repartition(table, 0, table->relid);
	}
	split_large(table);

	install_limit(table);
	capacity_check(table, table->relid);
	managed_store(table);
}
