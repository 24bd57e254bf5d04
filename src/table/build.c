/*
 * build.c
 *	  Making new partitions aside, and attaching them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "nodes/makefuncs.h"
#include "parser/parse_utilcmd.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "internals/compat.h"
#include "partitioning/predicate.h"
#include "support/sql.h"
#include "table/change.h"

#define BOUND_CONSTRAINT "partexec_bound"

/* The clauses that store a new partition like an old one. */
typedef struct Storage
{
	const char *persistence;
	char *options;
	char *tablespace;
} Storage;

static Storage
storage_like(Oid parent, Oid model)
{
	Oid tablespace = get_rel_tablespace(parent);
	List *options = query_texts(psprintf(
		"SELECT 'WITH (' || string_agg(format('%%s%%I = %%L',"
		" CASE WHEN t.oid <> c.oid THEN 'toast.' END, option_name, option_value),"
		" ', ') || ')' FROM pg_class c, pg_class t,"
		" pg_options_to_table(t.reloptions)"
		" WHERE c.oid = '%u' AND t.oid IN (c.oid, c.reltoastrelid)",
		model));

	if (!OidIsValid(tablespace))
		tablespace = get_rel_tablespace(model);
	return (Storage){
		get_rel_persistence(model) == RELPERSISTENCE_UNLOGGED ? "UNLOGGED" : "",
		options ? linitial(options) : "",
		OidIsValid(tablespace)
			? psprintf("TABLESPACE %s",
					   quote_identifier(get_tablespace_name(tablespace)))
			: ""};
}

static char *
partition_key_sql(const Layout *layout)
{
	return psprintf("PARTITION BY %s (%s)",
					layout->strategy == PARTITION_STRATEGY_RANGE  ? "RANGE"
					: layout->strategy == PARTITION_STRATEGY_LIST ? "LIST"
																  : "HASH",
					keys_sql(layout->keys));
}

/*
 * A condition that implies the part's bound, which spares ATTACH its scan while
 * readers wait.  It is never evaluated.  NULL where there is no simple one.
 */
static char *
bound_condition(Oid parent, const Layout *layout, const Part *part)
{
	Key *key = linitial(layout->keys);
	const char *column = quote_identifier(key->name);
	char *condition;

	if (part->term == NULL || list_length(layout->keys) > 1 ||
		key->type->type_id >= FirstNormalObjectId)
		return NULL;
	if (part->term->modulus > 0)
		return psprintf("satisfies_hash_partition('%u', %d, %d, %s)", parent,
						part->term->modulus, part->term->remainder, column);

	condition = term_sql(layout->keys, part->term);
	if (layout->strategy == PARTITION_STRATEGY_LIST &&
		((Span *) llast(part->term->spans))->low->isnull)
		return condition;
	return psprintf("%s IS NOT NULL AND %s", column, condition);
}

/* "body" is what follows the name in CREATE TABLE. */
static void
create_part(Oid parent, Part *part, const char *body, const Storage *storage)
{
	Oid schema = get_rel_namespace(parent);
	char *name = partition_name(parent, part->label);
	ListCell *lc;

	sql_command("CREATE %s TABLE %s %s %s %s", storage->persistence,
				quote_qualified_identifier(get_namespace_name(schema), name),
				body,
				part->below ? partition_key_sql(part->below)
							: psprintf("USING heap %s", storage->options),
				storage->tablespace);
	part->relid = get_relname_relid(name, schema);
	if (part->description != NULL)
		CreateComments(part->relid, RelationRelationId, 0, part->description);

	/* Default privileges would let their holders pass the parent's policies. */
	run_generated(psprintf(
		"SELECT DISTINCT format('REVOKE ALL ON %%s FROM %%s', oid::regclass,"
		" coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'))"
		" FROM pg_class, aclexplode(relacl)"
		" WHERE oid = '%u' AND grantee <> relowner",
		part->relid));

	if (part->below != NULL)
	{
		foreach(lc, layout_all_parts(part->below))
			create_part(part->relid, lfirst(lc),
						psprintf("PARTITION OF %s %s",
								 relation_sql_name(part->relid),
								 part_bound_sql(part->below, lfirst(lc))),
						storage);
	}
}

/* LIKE makes every constraint valid, but the rows that come are not checked. */
static void
keep_not_valid(Oid parent, Oid relid)
{
	run_generated(psprintf(
		"SELECT format('ALTER TABLE %%1$s DROP CONSTRAINT %%2$I;"
		" ALTER TABLE %%1$s ADD CONSTRAINT %%2$I %%3$s', '%u'::regclass,"
		" conname, pg_get_constraintdef(oid)) FROM pg_constraint"
		" WHERE conrelid = '%u' AND contype IN ('c', 'n') AND NOT convalidated",
		relid, parent));
}

/* Create the parts as empty tables, without indexes. */
void
build_tables(Oid parent, Layout *layout, Oid model)
{
	Storage storage = storage_like(parent, model);
	ListCell *lc;

	foreach(lc, layout_all_parts(layout))
	{
		char *condition = bound_condition(parent, layout, lfirst(lc));

		create_part(parent, lfirst(lc),
					psprintf("(LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS"
							 " INCLUDING GENERATED INCLUDING STORAGE"
							 " INCLUDING COMPRESSION%s)",
							 relation_sql_name(parent),
							 condition
								 ? psprintf(", CONSTRAINT " BOUND_CONSTRAINT
											" CHECK (%s)",
											condition)
								 : ""),
					&storage);
		keep_not_valid(parent, ((Part *) lfirst(lc))->relid);
	}
}

static void
clone_index(Oid index, Oid target)
{
	Relation model = index_open(index, AccessShareLock);
	Relation indexed = relation_open(model->rd_index->indrelid, NoLock);
	Relation rel = relation_open(target, NoLock);
	PlannedStmt *statement = makeNode(PlannedStmt);

	statement->commandType = CMD_UTILITY;
	statement->stmt_location = -1;
	statement->utilityStmt = (Node *) generateClonedIndexStmt(
		makeRangeVar(get_namespace_name(RelationGetNamespace(rel)),
					 get_rel_name(target), -1),
		model,
		build_attrmap_by_name(RelationGetDescr(rel), RelationGetDescr(indexed)),
		NULL);
	relation_close(rel, NoLock);
	relation_close(indexed, NoLock);
	index_close(model, NoLock);

	ProcessUtility(statement, "CREATE INDEX", false, PROCESS_UTILITY_QUERY,
				   NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

/* The parent need not have the NOT NULL that a primary key rests on. */
static void
clone_local_index(Oid index, Oid target)
{
	run_generated(psprintf(
		"SELECT format('ALTER TABLE %%s ALTER %%I SET NOT NULL', '%u'::regclass,"
		" attname) FROM pg_index, pg_attribute WHERE indexrelid = '%u'"
		" AND indisprimary AND attrelid = indrelid AND attnum = ANY (indkey)"
		" AND attnotnull",
		target, index));
	clone_index(index, target);
}

/*
 * The indexes that the parent lacks, but all of these partitions have alike.
 * pg_partman leaves primary keys so.
 */
List *
common_local_indexes(List *partitions)
{
	if (partitions == NIL)
		return NIL;
	return query_oids(psprintf(
		"SELECT unnest(array_agg(indexrelid)) FROM pg_index, pg_class c"
		" WHERE indrelid = ANY (%s) AND c.oid = indexrelid AND indisvalid"
		" AND NOT relispartition AND NOT indisexclusion"
		" GROUP BY indisunique, indisprimary, indimmediate,"
		" split_part(pg_get_indexdef(indexrelid),"
		" format(' ON %%s ', indrelid::regclass), 2)"
		" HAVING count(DISTINCT indrelid) = %d ORDER BY 1",
		oids_sql(partitions), list_length(partitions)));
}

/*
 * Give the filled parts the parent's indexes, which ATTACH then takes over, and
 * one of each set of common local indexes.
 */
void
build_indexes(Oid parent, const Layout *layout, List *local_indexes)
{
	Relation rel = relation_open(parent, NoLock);
	List *indexes = RelationGetIndexList(rel);
	List *own = NIL;
	ListCell *lc;
	ListCell *index;
	ListCell *leaf;

	relation_close(rel, NoLock);
	foreach(index, local_indexes)
	{
		if (IndexGetRelation(lfirst_oid(index), false) ==
			IndexGetRelation(linitial_oid(local_indexes), false))
			own = lappend_oid(own, lfirst_oid(index));
	}

	foreach(lc, layout_all_parts(layout))
	{
		Oid relid = ((Part *) lfirst(lc))->relid;

		foreach(index, indexes)
			clone_index(lfirst_oid(index), relid);
		foreach(index, own)
		{
			foreach(leaf, leaf_partitions(relid))
				clone_local_index(lfirst_oid(index), lfirst_oid(leaf));
		}
	}
}

/* The name that a part should have may have been in use until now. */
static void
take_name(Oid parent, Part *part)
{
	char *old = get_rel_name(part->relid);
	ListCell *lc;

	part->name = partition_name(parent, part->label);
	if (strlen(part->name) >= strlen(old))
		part->name = old;
	else
	{
		RenameRelationInternal(part->relid, part->name, true, false);
		run_generated(psprintf(
			"SELECT format('ALTER INDEX %%s RENAME TO %%I', i.oid::regclass, new)"
			" FROM pg_index, pg_class i,"
			" concat(%s, substr(relname, length(%s) + 1)) new"
			" WHERE indrelid = '%u' AND i.oid = indexrelid"
			" AND starts_with(relname, %s) AND NOT EXISTS (SELECT FROM pg_class"
			" WHERE relname = new::name AND relnamespace = i.relnamespace)",
			quote_literal_cstr(part->name), quote_literal_cstr(old),
			part->relid, quote_literal_cstr(old)));
	}
	if (part->below != NULL)
	{
		foreach(lc, layout_all_parts(part->below))
			take_name(part->relid, lfirst(lc));
	}
}

/*
 * The server does not hand the replica identity down.  Take that of the first
 * of the models that has one.  An index is known by its columns.
 */
void
build_replica_identity(const Layout *layout, List *models)
{
	List *chosen = query_oids(psprintf(
		"SELECT oid FROM unnest(%s) WITH ORDINALITY m (oid, n)"
		" JOIN pg_class USING (oid) WHERE relreplident <> 'd' ORDER BY n LIMIT 1",
		oids_sql(models)));
	ListCell *lc;

	if (chosen != NIL)
	{
		foreach(lc, layout_all_parts(layout))
			run_generated(psprintf(
				"SELECT 'ALTER TABLE ' || t::regclass || ' REPLICA IDENTITY ' ||"
				" CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' ELSE"
				" (SELECT format('USING INDEX %%I', i.relname)"
				" FROM pg_index r, pg_index x, pg_class i"
				" WHERE r.indrelid = c.oid AND r.indisreplident AND x.indrelid = t"
				" AND i.oid = x.indexrelid AND x.indisunique AND x.indimmediate"
				" AND x.indpred IS NULL AND x.indnkeyatts = r.indnkeyatts"
				" AND NOT EXISTS (SELECT FROM generate_series(1, r.indnkeyatts) k"
				" WHERE pg_get_indexdef(x.indexrelid, k, false) <>"
				" pg_get_indexdef(r.indexrelid, k, false) OR NOT (SELECT attnotnull"
				" FROM pg_attribute WHERE attrelid = t AND attnum = x.indkey[k - 1]))"
				" LIMIT 1) END"
				" FROM pg_class c, unnest(%s) t WHERE c.oid = '%u'",
				oids_sql(leaf_partitions(((Part *) lfirst(lc))->relid)),
				linitial_oid(chosen)));
	}
}

/* The default comes last, as every ATTACH after it would scan it. */
void
build_attach(Oid parent, const Layout *layout)
{
	ListCell *lc;

	foreach(lc, layout_all_parts(layout))
	{
		Part *part = lfirst(lc);

		take_name(parent, part);
		sql_command("ALTER TABLE %s ATTACH PARTITION %s %s",
					relation_sql_name(parent), relation_sql_name(part->relid),
					part_bound_sql(layout, part));
		if (bound_condition(parent, layout, part) != NULL)
			sql_command("ALTER TABLE %s DROP CONSTRAINT " BOUND_CONSTRAINT,
						relation_sql_name(part->relid));
	}
}
