/*
 * obstacles.c
 *	  What a move of rows could not keep, and is therefore refused.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "table/change.h"

/*
 * Queries that describe obstacles.  "t" is the table's row of pg_class, and
 * "given" has the numbers of the key columns.
 */
static const char *const of_tables[] = {
	"SELECT 'It takes part in table inheritance.' FROM pg_inherits"
	" WHERE t.oid IN (inhrelid, inhparent) AND t.relkind = 'r'",

	"SELECT 'It does not use the access method heap.' FROM pg_am a"
	" WHERE a.oid = t.relam AND amname <> 'heap'",

	"SELECT format('Constraint \"%s\" is %s.', conname, CASE"
	" WHEN contype = 'x' THEN 'an exclusion constraint'"
	" WHEN pg_get_constraintdef(oid) LIKE '% NOT ENFORCED' THEN 'NOT ENFORCED'"
	" WHEN convalidated THEN 'NO INHERIT' ELSE 'NOT VALID' END)"
	" FROM pg_constraint WHERE conrelid = t.oid AND (contype = 'x'"
	" OR NOT convalidated OR contype = 'c' AND connoinherit)",

	"SELECT format('Index %s is invalid.', indexrelid::regclass) FROM pg_index"
	" WHERE indrelid = t.oid AND NOT indisvalid AND t.relkind = 'r'",

	"SELECT format('Row trigger \"%s\" has a transition table.', tgname)"
	" FROM pg_trigger WHERE tgrelid = t.oid AND tgtype & 1 = 1"
	" AND coalesce(tgoldtable, tgnewtable) IS NOT NULL",

	"SELECT format('Publication \"%s\" lacks publish_via_partition_root.', pubname)"
	" FROM pg_publication_tables JOIN pg_publication USING (pubname)"
	" WHERE t.relkind = 'r' AND NOT pubviaroot AND tablename = t.relname"
	" AND schemaname = (SELECT nspname FROM pg_namespace WHERE oid = t.relnamespace)",

	"SELECT format('Unique index %s lacks the partition key \"%s\".',"
	" indexrelid::regclass, attname) FROM pg_index, pg_attribute"
	" WHERE indrelid = t.oid AND indisunique AND attrelid = t.oid"
	" AND attnum::oid = ANY (given) AND NOT EXISTS (SELECT FROM"
	" generate_series(0, indnkeyatts - 1) i"
	" WHERE indkey[i] = attnum AND indcollation[i] = attcollation)",

	"SELECT format('The partition key \"%s\" is a generated column.', attname)"
	" FROM pg_attribute WHERE attrelid = t.oid AND attnum::oid = ANY (given)"
	" AND attgenerated <> ''",
	NULL};

/*
 * What a partition has of its own would be dropped with it, except for the
 * indexes that are "given".
 */
static const char *const of_partitions[] = {
	"SELECT format('Partition %s is not a plain table.', t.oid::regclass)"
	" WHERE t.relkind = 'f' OR t.relam NOT IN"
	" (SELECT 0 UNION SELECT oid FROM pg_am WHERE amname = 'heap')",

	"SELECT format('The %s belongs to partition %s alone.',"
	" pg_describe_object(classid, objid, 0), t.oid::regclass) FROM pg_depend d"
	" WHERE refclassid = 'pg_class'::regclass AND refobjid = t.oid"
	" AND deptype IN ('a', 'n') AND classid <> 'pg_attrdef'::regclass"
	" AND NOT (classid = 'pg_class'::regclass AND objid = ANY (given))"
	" AND NOT EXISTS (SELECT FROM pg_inherits"
	" WHERE classid = 'pg_class'::regclass AND inhrelid = objid)"
	" AND NOT EXISTS (SELECT FROM pg_constraint c WHERE c.oid = objid"
	" AND classid = 'pg_constraint'::regclass"
	" AND (conparentid <> 0 OR coninhcount > 0 OR contype IN ('n', 't')"
	" OR contype <> 'f' AND conindid = ANY (given)))"
	" AND NOT EXISTS (SELECT FROM pg_trigger g WHERE g.oid = objid"
	" AND classid = 'pg_trigger'::regclass AND (tgparentid <> 0 OR tgisinternal))",

	"SELECT format('Column \"%s\" is NOT NULL in partition %s alone.', a.attname,"
	" t.oid::regclass) FROM pg_attribute a, pg_inherits, pg_attribute p"
	" WHERE a.attrelid = t.oid AND inhrelid = t.oid AND p.attrelid = inhparent"
	" AND p.attname = a.attname AND a.attnotnull AND NOT p.attnotnull"
	" AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid"
	" AND indisprimary AND a.attnum = ANY (indkey))",
	NULL};

static char *
join(List *texts, const char *separator)
{
	StringInfoData joined;
	ListCell *lc;

	initStringInfo(&joined);
	foreach(lc, texts)
		appendStringInfo(&joined, "%s%s", joined.len > 0 ? separator : "",
						 (char *) lfirst(lc));
	return joined.data;
}

static List *
find_obstacles(const char *const *queries, List *relids, List *given)
{
	List *found = NIL;

	for (int i = 0; relids != NIL && queries[i] != NULL; i++)
		found = list_concat(
			found,
			query_texts(psprintf(
				"SELECT DISTINCT o FROM pg_class t, (SELECT %s) g (given),"
				" LATERAL (%s) q (o) WHERE t.oid = ANY (%s) ORDER BY 1",
				oids_sql(given), queries[i], oids_sql(relids))));
	return found;
}

static bool
names_only(Query *query, Oid relid)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);
		bool is_changed =
			foreach_current_index(lc) + 1 == query->resultRelation &&
			query->commandType != CMD_INSERT;

		/* A rule's OLD and NEW are not in a FROM clause. */
		if (rte->rtekind == RTE_RELATION && rte->relid == relid && !rte->inh &&
			(rte->inFromCl || is_changed))
			return true;
	}
	return false;
}

static bool
uses_only(Node *node, Oid *relid)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, uses_only, relid);
	return names_only((Query *) node, *relid) ||
		   query_tree_walker((Query *) node, uses_only, relid, 0);
}

/* ONLY would find no row in a partitioned table. */
static List *
objects_using_only(Oid relid)
{
	List *found = NIL;

	/* Descriptions and trees in turn. */
	List *texts = query_texts(psprintf(
		"SELECT unnest(ARRAY[name, tree]) FROM (SELECT DISTINCT"
		" coalesce(r.ev_class::regclass::text, pg_describe_object(classid, objid, 0)),"
		" tree::text FROM pg_depend"
		" LEFT JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid"
		" LEFT JOIN pg_policy p ON classid = p.tableoid AND objid = p.oid"
		" LEFT JOIN pg_proc f ON classid = f.tableoid AND objid = f.oid,"
		" LATERAL (VALUES (ev_action), (polqual), (polwithcheck), (prosqlbody)) v (tree)"
		" WHERE refclassid = 'pg_class'::regclass AND refobjid = '%u'"
		" AND tree IS NOT NULL ORDER BY 1) o (name, tree)",
		relid));

	for (int i = 0; i < list_length(texts); i += 2)
	{
		if (uses_only(stringToNode(list_nth(texts, i + 1)), &relid))
			found = lappend(found, psprintf("%s reads it with ONLY.",
											(char *) list_nth(texts, i)));
	}
	return found;
}

void
refuse_unfit_table(const Managed *table)
{
	List *attnums = NIL;
	List *found;

	for (int i = 0; i < table->partitioning->ncuts; i++)
	{
		ListCell *lc;

		foreach(lc, table->partitioning->cuts[i].attnums)
			attnums = lappend_oid(attnums, lfirst_int(lc));
	}
	found = find_obstacles(of_tables, list_make1_oid(table->relid), attnums);
	if (get_rel_relkind(table->relid) == RELKIND_RELATION)
		found = list_concat(found, objects_using_only(table->relid));

	if (found != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"%s\" cannot be partitioned this way",
					   get_rel_name(table->relid)),
				errdetail_internal("%s", join(found, "\n")));
}

void
refuse_unfit_partitions(List *relids, List *kept_indexes)
{
	List *found = find_obstacles(of_partitions, relids, kept_indexes);

	if (found != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot move rows without losing other objects"),
			errdetail_internal("%s", join(found, "\n")),
			errhint("Define them on the managed table instead, or drop them."));
}
