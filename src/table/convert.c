/*
 * convert.c
 *	  Giving a table a partition key, in place.
 *
 * The server has no command for this.  But a partitioned table differs from a
 * plain one only in having a key and no storage, and so do its indexes.  As the
 * table keeps its OID, all that refers to it stays as it is: views, grants,
 * policies, triggers, foreign keys, sequences, comments and its row type.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "catalog/storage.h"
#include "commands/cluster.h"
#include "commands/defrem.h"
#include "pgstat.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "internals/compat.h"
#include "table/change.h"

/* Drop the files of a table or an index, at commit, and change its kind. */
static void
shed_storage(Oid relid, char relkind)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	Relation rel = relation_open(relid, AccessExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Datum values[Natts_pg_class] = {0};
	bool nulls[Natts_pg_class] = {0};
	bool replace[Natts_pg_class] = {0};
	Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

	RelationDropStorage(rel);

	form->relkind = relkind;
	form->relfilenode = InvalidOid;
	form->reltoastrelid = InvalidOid;
	form->relfrozenxid = InvalidTransactionId;
	form->relminmxid = InvalidMultiXactId;
	form->relpages = 0;
	form->relallvisible = 0;
	if (relkind == RELKIND_PARTITIONED_TABLE)
	{
		form->relam = InvalidOid;
		nulls[Anum_pg_class_reloptions - 1] = true;
		replace[Anum_pg_class_reloptions - 1] = true;
	}
	CatalogTupleUpdate(classes, &tuple->t_self,
					   heap_modify_tuple(tuple, RelationGetDescr(classes),
										 values, nulls, replace));
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();

	/* The cache entry of an open index is updated, but keeps these. */
	pgstat_unlink_relation(rel);
	memset(&rel->rd_node, 0, sizeof(rel->rd_node));
	relation_close(rel, NoLock);
}

/* The rows are the same, but are now those of the table's children. */
static void
keep_statistics(Oid relid, int columns)
{
	Relation statistics = table_open(StatisticRelationId, RowExclusiveLock);

	for (int attnum = 1; attnum <= columns; attnum++)
	{
		HeapTuple tuple =
			SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(relid),
								Int16GetDatum(attnum), BoolGetDatum(false));

		if (tuple == NULL ||
			SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(relid),
								  Int16GetDatum(attnum), BoolGetDatum(true)))
			continue;
		((Form_pg_statistic) GETSTRUCT(tuple))->stainherit = true;
		CatalogTupleUpdate(statistics, &tuple->t_self, tuple);
	}
	table_close(statistics, RowExclusiveLock);
}

static void
make_partitioned(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	ObjectAddress toast = {RelationRelationId, rel->rd_rel->reltoastrelid};
	List *indexes = RelationGetIndexList(rel);
	ListCell *lc;

	mark_index_clustered(rel, InvalidOid, true);
	keep_statistics(relid, RelationGetNumberOfAttributes(rel));
	table_close(rel, NoLock);

	if (OidIsValid(toast.objectId))
	{
		deleteDependencyRecordsFor(RelationRelationId, toast.objectId, false);
		CommandCounterIncrement();
		performDeletion(&toast, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	foreach(lc, indexes)
		shed_storage(lfirst_oid(lc), RELKIND_PARTITIONED_INDEX);
	shed_storage(relid, RELKIND_PARTITIONED_TABLE);
}

/*
 * Did StorePartitionKey() record this?  It ties the key's columns to the table,
 * and the table to what the key uses.
 */
static bool
is_key_dependency(Form_pg_depend entry)
{
	if (entry->objsubid != 0)
		return entry->deptype == DEPENDENCY_INTERNAL &&
			   entry->refobjid == entry->objid;
	return entry->deptype == DEPENDENCY_NORMAL &&
		   entry->refclassid != NamespaceRelationId &&
		   entry->refclassid != TypeRelationId;
}

static void
remove_key(Oid relid)
{
	Relation depend = table_open(DependRelationId, RowExclusiveLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan =
		systable_beginscan(depend, DependDependerIndexId, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (is_key_dependency((Form_pg_depend) GETSTRUCT(tuple)))
			CatalogTupleDelete(depend, &tuple->t_self);
	}
	systable_endscan(scan);
	table_close(depend, RowExclusiveLock);
	RemovePartitionKeyByRelId(relid);
}

static void
store_key(Relation rel, const Layout *layout)
{
	AttrNumber attnums[PARTITION_MAX_KEYS];
	Oid classes[PARTITION_MAX_KEYS];
	Oid collations[PARTITION_MAX_KEYS];
	int count = list_length(layout->keys);

	for (int i = 0; i < count; i++)
	{
		Key *key = list_nth(layout->keys, i);

		attnums[i] = key->attnum;
		collations[i] = key->collation;
		classes[i] = GetDefaultOpClass(
			key->declared_type, layout->strategy == PARTITION_STRATEGY_HASH
									? HASH_AM_OID
									: BTREE_AM_OID);
	}
	StorePartitionKey(rel, layout->strategy, (int16) count, attnums, NIL,
					  classes, collations);
}

/*
 * The server keeps a partition key across the rebuilds of a cache entry, as it
 * never changes one, and the entry of a table that is new in this transaction
 * is always rebuilt.  So a rollback to a savepoint would not bring the old key
 * back.
 */
static void
check_key_can_change(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);

	if (rel->rd_createSubid != InvalidSubTransactionId ||
		rel->rd_firstRelfilenodeSubid != InvalidSubTransactionId)
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg(
				"cannot change the partition key of \"%s\" in the transaction that has created or truncated it",
				RelationGetRelationName(rel)));
	relation_close(rel, NoLock);
}

/*
 * Leaves an empty partitioned table.  A partitioned one must be empty already.
 */
void
convert_to_partitioned(Oid relid, const Layout *layout)
{
	Relation rel;

	if (get_rel_relkind(relid) == RELKIND_RELATION)
		make_partitioned(relid);
	else
	{
		check_key_can_change(relid);
		remove_key(relid);
		CommandCounterIncrement();
	}

	rel = relation_open(relid, NoLock);
	store_key(rel, layout);

	/* It could be left from a conversion that was rolled back. */
	rel->rd_partkey = NULL;
	relation_close(rel, NoLock);
	CommandCounterIncrement();
}
