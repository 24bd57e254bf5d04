/*
 * source.c
 *	  Binding a partitioning to its source.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "partitioning/definition.h"
#include "partitioning/operands.h"

/* Lock a source, and check that it exists and has rows to read. */
void
source_lock(Oid source)
{
	char relkind;

	if (OidIsValid(source))
		LockRelationOid(source, AccessShareLock);

	relkind = get_rel_relkind(source);
	if (relkind == '\0')
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("the source of the partitioning no longer exists"),
			errhint(
				"Define the partitioning again, with replace => true if it is registered."));
	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE &&
		relkind != RELKIND_VIEW && relkind != RELKIND_MATVIEW &&
		relkind != RELKIND_FOREIGN_TABLE)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a table or a view", get_rel_name(source)));
}

/*
 * The leaf partitions of a table in the order of their bounds, or the relation
 * itself if it is not partitioned.
 */
List *
leaf_partitions(Oid source)
{
	Relation rel;
	PartitionDesc partitions;
	List *children = NIL;
	List *leaves = NIL;
	ListCell *lc;

	if (get_rel_relkind(source) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(source);

	rel = relation_open(source, AccessShareLock);
	partitions = RelationGetPartitionDesc(rel, true);
	for (int i = 0; i < partitions->nparts; i++)
		children = lappend_oid(children, partitions->oids[i]);
	relation_close(rel, NoLock);

	foreach(lc, children)
		leaves = list_concat(leaves, leaf_partitions(lfirst_oid(lc)));
	return leaves;
}

/* The source's columns that decide on a row's partition, at any depth. */
static List *
partition_key_columns(Oid source)
{
	List *attnums = NIL;
	ListCell *lc;

	foreach(lc, find_all_inheritors(source, NoLock, NULL))
	{
		Relation rel;
		PartitionKey key;
		Bitmapset *used = NULL;
		int member = -1;

		if (get_rel_relkind(lfirst_oid(lc)) != RELKIND_PARTITIONED_TABLE)
			continue;

		rel = relation_open(lfirst_oid(lc), AccessShareLock);
		key = RelationGetPartitionKey(rel);
		pull_varattnos((Node *) key->partexprs, 1, &used);
		for (int i = 0; i < key->partnatts; i++)
			used = bms_add_member(used, key->partattrs[i] -
											FirstLowInvalidHeapAttributeNumber);

		while ((member = bms_next_member(used, member)) >= 0)
		{
			AttrNumber attnum = member + FirstLowInvalidHeapAttributeNumber;

			if (attnum > 0)
				attnums = list_append_unique_int(
					attnums, get_attnum(source, get_attname(lfirst_oid(lc),
															attnum, false)));
		}
		relation_close(rel, NoLock);
	}
	return attnums;
}

/*
 * The relation beneath a view that only picks rows and columns of it, or
 * InvalidOid.  The view's columns in *attnums must come straight from there,
 * and are then replaced by that relation's.
 */
Oid
view_base_relation(Oid view, List **attnums)
{
	Relation rel;
	Query *query;
	List *base_attnums = NIL;
	ListCell *lc;

	if (get_rel_relkind(view) != RELKIND_VIEW)
		return InvalidOid;

	rel = relation_open(view, AccessShareLock);
	query = copyObject(get_view_query(rel));
	relation_close(rel, NoLock);
	if (view_query_is_auto_updatable(query, false) != NULL)
		return InvalidOid;

	foreach(lc, *attnums)
	{
		Expr *column =
			get_tle_by_resno(query->targetList, lfirst_int(lc))->expr;

		if (!IsA(column, Var) || ((Var *) column)->varattno <= 0)
			return InvalidOid;
		base_attnums = lappend_int(base_attnums, ((Var *) column)->varattno);
	}
	*attnums = base_attnums;
	return rt_fetch(
			   linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex,
			   query->rtable)
		->relid;
}

/* Does a cut have the keys and arguments that its method needs? */
static bool
cut_is_complete(const Cut *cut)
{
	bool one_key = list_length(cut->attnums) == 1;

	switch (cut->method)
	{
		case METHOD_VALUE:
			return cut->attnums != NIL;
		case METHOD_RANGE:
			return one_key && cut->step != NULL;
		case METHOD_ROWS:
			return cut->attnums != NIL && cut->size > 0;
		case METHOD_HASH:
			return one_key && cut->size > 0;
		case METHOD_PARTITION:
			return cut->attnums == NIL;
		case METHOD_QUERY:
			return cut->attnums != NIL && cut->sql != NULL &&
				   cut->search_path != NULL;
		case METHOD_LIST:
			return one_key;
	}
	return false;
}

/* Refuse a definition that reads a column that has been dropped. */
static void
require_key_columns(Oid source, List *attnums)
{
	ListCell *lc;

	foreach(lc, attnums)
	{
		if (!column_exists(source, lfirst_int(lc)))
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg(
					"a key column of the partitioning no longer exists in \"%s\"",
					get_rel_name(source)),
				errhint(
					"Define the partitioning again, with replace => true if it is registered."));
	}
}

/* Make a Key of each column and expression that a cut names. */
List *
cut_open_keys(const Cut *cut, Oid source)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, cut->attnums)
	{
		StoredExpression *expression =
			cut_expression(cut, foreach_current_index(lc));
		List *attnums =
			expression ? expression->attnums : list_make1_int(lfirst_int(lc));

		require_key_columns(source, attnums);
		keys =
			lappend(keys, expression ? key_open_expression(source, expression)
									 : linitial(keys_open(source, attnums)));
	}
	return keys;
}

/* Check a cut against its source, and set its keys. */
static void
cut_open(Cut *cut, Oid source)
{
	if (!cut_is_complete(cut) || list_length(cut->attnums) > INDEX_MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrong number of keys or arguments for by_%s",
					   method_names[cut->method]));

	if (cut->method == METHOD_PARTITION)
	{
		if (get_rel_relkind(source) != RELKIND_PARTITIONED_TABLE)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is not a partitioned table",
						   get_rel_name(source)));
		cut->keys = keys_open(source, partition_key_columns(source));
		return;
	}

	cut->keys = cut_open_keys(cut, source);
	if (cut->method != METHOD_HASH)
		keys_require_order(cut->keys);
	else if (!OidIsValid(
				 ((Key *) linitial(cut->keys))->type->hash_extended_proc))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				keys_have_expression(cut->keys)
					? errmsg("the type of expression %s has no hash function",
							 keys_sql(cut->keys))
					: errmsg("the type of column %s has no hash function",
							 keys_sql(cut->keys)));
}

/* Lock the source, check the definition against it, and look up the keys. */
void
partitioning_open(Partitioning *partitioning)
{
	Assert(partitioning->ncuts <= MAX_CUTS);
	if (partitioning->ncuts == 0)
		return;

	source_lock(partitioning->source);

	/* A stage is a view, whose partitions are those of the table beneath. */
	if (partitioning->ncuts == 1 &&
		partitioning->cuts[0].method == METHOD_PARTITION)
	{
		List *attnums = NIL;
		Oid base = view_base_relation(partitioning->source, &attnums);

		if (get_rel_relkind(base) == RELKIND_PARTITIONED_TABLE)
			partitioning->source = base;
	}

	partitioning->keys = NIL;
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		ListCell *lc;

		cut_open(&partitioning->cuts[i], partitioning->source);
		foreach(lc, partitioning->cuts[i].keys)
		{
			if (key_named(partitioning->keys, ((Key *) lfirst(lc))->name) ==
				NULL)
				partitioning->keys = lappend(partitioning->keys, lfirst(lc));
		}
	}
}

typedef struct Descent
{
	Oid view;
	Oid base;
} Descent;

static Node *
column_beneath(Node *node, Descent *descent)
{
	Oid relid = descent->view;
	List *attnums;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, column_beneath, descent);

	attnums = list_make1_int(((Var *) node)->varattno);
	while (relid != descent->base)
	{
		relid = view_base_relation(relid, &attnums);
		if (!OidIsValid(relid) || attnums == NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change a view by its computed column \"%s\"",
						   get_attname(descent->view, ((Var *) node)->varattno,
									   false)),
					errhint("Use partexec.in_package() in the statement."));
	}
	return (Node *) column_var(relid, 1, linitial_int(attnums));
}

/*
 * Restate an expression over a view, as varno 1, for the relation that the
 * rewriter changes in the view's place.  The two may be the same.
 */
Expr *
beneath_simple_views(Expr *expr, Oid view, Oid base)
{
	Descent descent = {view, base};

	return (Expr *) column_beneath((Node *) expr, &descent);
}
