/*
 * create.c
 *	  Making a target, with a partition for each package of the first cut.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "partitioning/grid.h"
#include "target/target.h"

/* More would strain the lock table, and every query on the target. */
#define MAX_CREATED_PARTITIONS 1000

/* How to partition the new table. */
typedef struct TargetLayout
{
	char *key; /* what follows PARTITION BY */
	List *names;
	List *bounds;
} TargetLayout;

static char *
column_definitions(Query *query)
{
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, query->targetList)
	{
		TargetEntry *column = lfirst(lc);
		Node *expr = (Node *) column->expr;

		if (column->resjunk)
			continue;
		appendStringInfo(
			&sql, "%s%s %s", sql.len > 0 ? ", " : "",
			quote_identifier(column->resname),
			format_type_with_typemod(exprType(expr), exprTypmod(expr)));
		if (OidIsValid(exprCollation(expr)) &&
			exprCollation(expr) != get_typcollation(exprType(expr)))
			appendStringInfo(&sql, " COLLATE %s",
							 generate_collation_name(exprCollation(expr)));
	}
	return sql.data;
}

/* Bounds fit only a column of the key's own type and collation. */
static bool
query_has_keys(Query *query, List *keys)
{
	int found = 0;
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		TargetEntry *column = lfirst(lc);
		Key *key = column->resjunk ? NULL : key_named(keys, column->resname);

		found += key != NULL &&
				 exprType((Node *) column->expr) == key->declared_type &&
				 (exprTypmod((Node *) column->expr) == key->typmod ||
				  exprTypmod((Node *) column->expr) < 0) &&
				 exprCollation((Node *) column->expr) == key->collation;
	}
	return found == list_length(keys) && !keys_have_expression(keys);
}

static void
add_partition(TargetLayout *layout, const char *name, const char *bound)
{
	ListCell *lc;

	foreach(lc, layout->bounds)
	{
		if (strcmp(lfirst(lc), bound) == 0)
			return;
	}
	layout->names = lappend(layout->names, pstrdup(name));
	layout->bounds = lappend(layout->bounds, pstrdup(bound));
}

static void
copy_source_layout(TargetLayout *layout, Oid source)
{
	ListCell *lc;

	layout->key = TextDatumGetCString(
		DirectFunctionCall1(pg_get_partkeydef, ObjectIdGetDatum(source)));
	foreach(lc, find_inheritance_children(source, AccessShareLock))
	{
		HeapTuple tuple =
			SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(lc)));
		bool isnull;
		Datum bound =
			SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull);

		add_partition(
			layout, get_rel_name(lfirst_oid(lc)),
			TextDatumGetCString(DirectFunctionCall2(
				pg_get_expr, bound, ObjectIdGetDatum(lfirst_oid(lc)))));
		ReleaseSysCache(tuple);
	}
}

static bool
is_range(const Term *term)
{
	return term->spans != NIL &&
		   ((Span *) linitial(term->spans))->kind == SPAN_RANGE;
}

/*
 * Packages that no bound fits, such as that of NULL among ranges, share a
 * default.
 */
static void
lay_out_packages(TargetLayout *layout, const Cut *cut, List *packages)
{
	bool ranges = false;
	ListCell *lc;

	foreach(lc, packages)
		ranges |= !((Package *) lfirst(lc))->is_others &&
				  is_range(((Package *) lfirst(lc))->terms[0]);

	layout->key = psprintf(
		"%s (%s)", ranges ? "RANGE" : "LIST",
		keys_sql(ranges ? cut->keys : list_make1(linitial(cut->keys))));
	foreach(lc, packages)
	{
		Package *package = lfirst(lc);
		Term *term = package->terms[0];
		char *bound = !package->is_others && is_range(term) == ranges &&
							  partition_bound_problem(cut->keys, term) == NULL
						  ? partition_bound_sql(cut, term)
						  : NULL;

		if (bound != NULL &&
			list_length(layout->bounds) <= MAX_CREATED_PARTITIONS)
			add_partition(layout, package->name, bound);
	}
	add_partition(layout, "default", "DEFAULT");
}

static void
lay_out_hashes(TargetLayout *layout, const Cut *cut)
{
	layout->key = psprintf("HASH (%s)", keys_sql(cut->keys));
	for (int i = 0; i < Min(cut->size, MAX_CREATED_PARTITIONS + 1); i++)
	{
		Term term = {.modulus = (int) cut->size, .remainder = i};

		add_partition(layout, psprintf("%d", i + 1),
					  partition_bound_sql(cut, &term));
	}
}

/* A copy of the query whose columns have the names of the target's list. */
Query *
target_columns_named(const Target *target, Query *query)
{
	ListCell *lc;

	query = copyObject(query);
	if (target->columns != NIL &&
		list_length(target->columns) !=
			ExecCleanTargetListLength(query->targetList))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the target names %d columns, but the query returns %d",
					   list_length(target->columns),
					   ExecCleanTargetListLength(query->targetList)));
	foreach(lc, target->columns)
		list_nth_node(TargetEntry, query->targetList, foreach_current_index(lc))
			->resname = lfirst(lc);
	return query;
}

/* Makes the table for a query's rows.  "name" is SQL and has a schema. */
void
target_create(const char *name, bool unlogged, Query *query,
			  const Partitioning *partitioning, List *packages)
{
	const Cut *cut = &partitioning->cuts[0];
	const char *persistence = unlogged ? "UNLOGGED" : "";
	int nestlevel = cut_settings_push(cut);
	TargetLayout layout = {0};
	Oid parent;
	ListCell *lc;

	if (partitioning->ncuts > 0 && query_has_keys(query, cut->keys))
	{
		if (cut->method == METHOD_PARTITION)
			copy_source_layout(&layout, partitioning->source);
		else if (cut->method == METHOD_HASH)
			lay_out_hashes(&layout, cut);
		else
			lay_out_packages(&layout, cut, packages);
	}
	if (list_length(layout.bounds) > MAX_CREATED_PARTITIONS)
	{
		ereport(
			NOTICE,
			errmsg(
				"%s is not partitioned, as it would have more than %d partitions",
				name, MAX_CREATED_PARTITIONS));
		layout = (TargetLayout){0};
	}

	sql_command("CREATE %s TABLE %s (%s) %s%s", layout.key ? "" : persistence,
				name, column_definitions(query),
				layout.key ? "PARTITION BY " : "",
				layout.key ? layout.key : "");
	parent = target_relation(name, false);

	foreach(lc, layout.bounds)
	{
		Oid schema = get_rel_namespace(parent);

		sql_command(
			"CREATE %s TABLE %s PARTITION OF %s %s",
			get_rel_persistence(parent) == RELPERSISTENCE_TEMP ? ""
															   : persistence,
			quote_qualified_identifier(
				get_namespace_name_or_temp(schema),
				partition_name(
					parent, list_nth(layout.names, foreach_current_index(lc)))),
			name, (char *) lfirst(lc));
	}
	settings_pop(nestlevel);
}
