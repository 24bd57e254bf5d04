/*
 * commands.c
 *	  The SQL calls on managed tables.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "support/arguments.h"
#include "support/sql.h"
#include "table/capacity.h"
#include "table/change.h"

/* How long one busy table may hold up the others, without a lock_timeout. */
#define ROUND_PATIENCE "30s"

static const char *const expiry_names[] = {"detach", "drop", NULL};
static const char *const limit_names[] = {"error", "split", NULL};

typedef struct Split
{
	Oid partition;
	char *at;
} Split;

static void
check_manageable(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if ((relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE) ||
		get_rel_relispartition(relid) || relid < FirstNormalObjectId ||
		get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" cannot be managed", get_rel_name(relid)),
			errdetail(
				"It must be a table, and not a partition, a temporary table or a catalog."));
}

/* A definition for another table applies to the columns of the same names. */
static void
bind_keys(Partitioning *partitioning, Oid relid)
{
	partitioning_open(partitioning);
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		Cut *cut = &partitioning->cuts[i];
		ListCell *lc;

		if (cut->expressions != NIL)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"a managed table cannot be partitioned by an expression"),
				errhint(
					"Store the expression's value in a column, and use that as the key."));
		if (cut->method == METHOD_QUERY && list_length(cut->keys) > 1)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"a managed table cannot be partitioned by a by_query() of several keys"),
				errhint("Use subdivide(), with one key for each level."));

		cut->attnums = NIL;
		if (cut->method != METHOD_PARTITION)
		{
			foreach(lc, cut->keys)
				cut->attnums = list_concat(
					cut->attnums,
					columns_named(
						relid, quote_identifier(((Key *) lfirst(lc))->name)));
		}
	}
	partitioning->source = relid;
	partitioning_open(partitioning);
}

static Partitioning *
table_definition(Partitioning *partitioning, Oid relid)
{
	Cut *cuts = partitioning->cuts;
	bool fits = partitioning->ncuts > 0;

	bind_keys(partitioning, relid);

	/* A list has one column, so a pair of values takes two levels. */
	if (partitioning->ncuts == 1 && cuts[0].method == METHOD_VALUE &&
		list_length(cuts[0].attnums) == 2)
	{
		cuts[partitioning->ncuts++] = cuts[0];
		cuts[1].attnums = list_make1_int(lsecond_int(cuts[0].attnums));
		cuts[0].attnums = list_make1_int(linitial_int(cuts[0].attnums));
	}

	for (int i = 0; i < partitioning->ncuts; i++)
		fits &= cuts[i].method == METHOD_PARTITION
					? partitioning->ncuts == 1
					: cuts[i].method != METHOD_VALUE ||
						  list_length(cuts[i].attnums) == 1;
	if (!fits)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a table cannot be partitioned by this definition"),
			errdetail(
				"It needs one or two levels, each key of by_value() is a level, and by_partition() must stand alone."));
	return partitioning;
}

PG_FUNCTION_INFO_V1(partexec_manage);
Datum
partexec_manage(PG_FUNCTION_ARGS)
{
	Managed table = {.definer = GetUserId()};

	require_argument(fcinfo, 0, "parent");
	require_argument(fcinfo, 1, "by");
	table.relid = PG_GETARG_OID(0);
	table_claim(table.relid, "manage()");
	check_manageable(table.relid);

	table.partitioning =
		table_definition(partitioning_argument(fcinfo, 1), table.relid);
	window_set_time_zones(&table);
	table.ahead = (int) argument_count(fcinfo, 2, "ahead", 0, PG_INT32_MAX, -1);
	check_partition_count(table.ahead);
	table.retention = argument_text(fcinfo, 3);
	table.drops_expired =
		argument_keyword(fcinfo, 4, "on_expiry", expiry_names, 0);
	table.max_rows = argument_count(fcinfo, 5, "max_rows", 1, PG_INT64_MAX,
									table.partitioning->max_rows);
	table.splits = argument_keyword(fcinfo, 6, "on_limit", limit_names, 0);

	table_work(&table, table_manage, NULL);
	PG_RETURN_VOID();
}

static void
maintain_one(Oid relid, bool dry_run)
{
	Managed *table;

	table_claim(relid, "maintain()");
	table = managed_load(relid);
	table->dry_run = dry_run;
	table_work(table, table_maintain, NULL);
}

/* One table's turn.  Only its relid and dry_run are set. */
static void
maintain_in_round(void *arg)
{
	const Managed *turn = arg;
	int nestlevel = NewGUCNestLevel();

	if (LockTimeout == 0)
		setting_push("lock_timeout", ROUND_PATIENCE);
	if (get_rel_relkind(turn->relid) != RELKIND_PARTITIONED_TABLE)
	{
		if (!turn->dry_run)
			managed_forget(turn->relid);
	}
	else if (has_privs_of_role(GetUserId(), relation_owner(turn->relid)))
		maintain_one(turn->relid, turn->dry_run);
	settings_pop(nestlevel);
}

/*
 * Maintain all of the user's tables, each in a transaction if the call may
 * commit.  If it may not, an error at the end would undo the work on the
 * others, so the warnings must do.
 */
static void
maintain_all(bool dry_run, bool may_commit)
{
	ErrorData *first = NULL;
	List *failed = NIL;
	ListCell *lc;

	foreach(lc, referrers_first(managed_relids()))
	{
		Managed turn = {.relid = lfirst_oid(lc), .dry_run = dry_run};
		ErrorData *error = try_in_subtransaction(maintain_in_round, &turn);

		if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		if (error != NULL && get_rel_name(turn.relid) != NULL)
		{
			failed = lappend(failed, get_rel_name(turn.relid));
			first = first ? first : error;
			ereport(WARNING, errcode(error->sqlerrcode),
					errmsg("could not maintain table \"%s\": %s",
						   (char *) llast(failed), error->message),
					error->detail ? errdetail_internal("%s", error->detail)
								  : 0);
		}
		if (may_commit)
			SPI_commit();
	}

	if (first != NULL && may_commit)
		ereport(ERROR, errcode(first->sqlerrcode),
				errmsg("could not maintain table \"%s\": %s",
					   (char *) linitial(failed), first->message),
				errdetail("Tables that failed: %d. The others are maintained.",
						  list_length(failed)));
}

PG_FUNCTION_INFO_V1(partexec_maintain);
Datum
partexec_maintain(PG_FUNCTION_ARGS)
{
	bool dry_run = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);
	bool may_commit = fcinfo->context != NULL &&
					  IsA(fcinfo->context, CallContext) &&
					  !castNode(CallContext, fcinfo->context)->atomic;

	if (!PG_ARGISNULL(0))
	{
		maintain_one(PG_GETARG_OID(0), dry_run);
		PG_RETURN_VOID();
	}

	PreventCommandIfReadOnly("maintain()");
	SPI_connect_ext(may_commit ? SPI_OPT_NONATOMIC : 0);
	maintain_all(dry_run, may_commit && !IsSubTransaction());
	SPI_finish();
	PG_RETURN_VOID();
}

static Oid
root_of(Oid partition)
{
	(void) relation_owner(partition);
	if (!get_rel_relispartition(partition) ||
		get_rel_relkind(partition) == RELKIND_INDEX ||
		get_rel_relkind(partition) == RELKIND_PARTITIONED_INDEX)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a partition", get_rel_name(partition)));
	return llast_oid(get_partition_ancestors(partition));
}

/* The managed table of a partition, which may be gone once that is claimed. */
static Managed *
claim_table_of(Oid partition, const char *command)
{
	Oid root;

	do
	{
		root = root_of(partition);
		table_claim(root, command);
	} while (root != root_of(partition));
	return managed_load(root);
}

/* The partitions beside one that is to be split or merged. */
static Layout *
require_layout(Oid partition)
{
	Oid parent = get_partition_parent(partition, false);
	Layout *layout = layout_read(parent);

	if (layout == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the partitions of \"%s\" cannot be split or merged",
				   get_rel_name(parent)),
			errdetail(
				"Its key is an expression, a hash of several columns, or has a collation or an operator class of its own; or a bound is open in only some columns."));
	return layout;
}

static void
split_or_fail(Managed *table, void *arg)
{
	const Split *split = arg;

	if (!split_one(table, split->partition, split->at, 0))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("partition \"%s\" cannot be split%s",
				   get_rel_name(split->partition), split->at ? " there" : ""),
			errdetail(
				"Both sides must have keys, and a default partition has no bounds to split."));
}

PG_FUNCTION_INFO_V1(partexec_split_partition);
Datum
partexec_split_partition(PG_FUNCTION_ARGS)
{
	Split split = {PG_GETARG_OID(0)};
	Managed *table;
	Layout *layout;

	require_argument(fcinfo, 0, "partition");
	table = claim_table_of(split.partition, "split_partition()");
	split.at = argument_text(fcinfo, 1);

	/* The value is written in the caller's date style and time zone. */
	layout = require_layout(split.partition);
	if (split.at != NULL)
	{
		Key *key = linitial(layout->keys);
		Datum value = key_from_text(key, split.at);
		int nestlevel = portable_settings_push();

		split.at = key_to_text(key, value);
		settings_pop(nestlevel);
	}
	table_work(table, split_or_fail, &split);
	PG_RETURN_VOID();
}

static void
merge_listed(Managed *table, void *partitions)
{
	(void) require_layout(linitial_oid(partitions));
	merge_parts(table, list_copy(partitions));
}

PG_FUNCTION_INFO_V1(partexec_merge_partitions);
Datum
partexec_merge_partitions(PG_FUNCTION_ARGS)
{
	List *partitions = NIL;
	ArrayIterator iterator;
	Datum value;
	bool isnull = false;

	require_argument(fcinfo, 0, "partitions");
	iterator = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	while (!isnull && array_iterate(iterator, &value, &isnull))
		partitions = lappend_oid(partitions, DatumGetObjectId(value));
	if (isnull || partitions == NIL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("partitions must not be empty or contain nulls"));

	table_work(claim_table_of(linitial_oid(partitions), "merge_partitions()"),
			   merge_listed, partitions);
	PG_RETURN_VOID();
}

static void
release(Managed *table, void *arg)
{
	List *all = find_all_inheritors(table->relid, NoLock, NULL);

	lock_reserve(all);
	lock_out(table, all, true);
	capacity_remove(table->relid);
	managed_forget(table->relid);
}

PG_FUNCTION_INFO_V1(partexec_unmanage);
Datum
partexec_unmanage(PG_FUNCTION_ARGS)
{
	require_argument(fcinfo, 0, "parent");
	table_claim(PG_GETARG_OID(0), "unmanage()");
	table_work(managed_load(PG_GETARG_OID(0)), release, NULL);
	PG_RETURN_VOID();
}
