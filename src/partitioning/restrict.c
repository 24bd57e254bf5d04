/*
 * restrict.c
 *	  Restricting partexec's own statements to a package, or by filters.
 *
 * A statement has one relation, whose columns are matched by name with those
 * that the keys read.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "partitioning/predicate.h"

/*
 * The keys over a relation's same-named columns, as a select list for
 * sql_analyze_with_keys().  With "cast", each has the base type of its key.
 */
char *
keys_select_list(Oid relid, List *keys, bool cast)
{
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, keys)
	{
		Key *key = lfirst(lc);

		appendStringInfoString(&sql, sql.len > 0 ? ", " : "");
		if (key->attnum != InvalidAttrNumber)
			appendStringInfoString(&sql, key->sql);
		else
			appendStringInfo(
				&sql, "(%s)",
				expression_sql(relid, key_over_relation(key, relid, 1)));
		if (cast)
			appendStringInfo(
				&sql, "::%s",
				format_type_extended(key->type->type_id, -1,
									 FORMAT_TYPE_TYPEMOD_GIVEN |
										 FORMAT_TYPE_FORCE_QUALIFY));
	}
	return sql.data;
}

/*
 * Analyze a query that contains keys_select_list() of these keys, and names all
 * else in full.  An expression's text is read under the settings that wrote it.
 */
Sql *
sql_analyze_with_keys(const char *text, List *keys)
{
	int nestlevel;
	Sql *sql;

	if (!keys_have_expression(keys))
		return sql_analyze(text);
	nestlevel = expression_settings_push();
	sql = sql_analyze(text);
	settings_pop(nestlevel);
	return sql;
}

/* Add a condition to the WHERE clause of a statement. */
void
sql_add_condition(Sql *sql, Expr *condition)
{
	sql->query->jointree->quals =
		make_and_qual(sql->query->jointree->quals, (Node *) condition);
}

/* The keys over the one relation of a statement. */
static Operands *
sql_operands(Sql *sql, List *keys)
{
	Assert(rt_fetch(1, sql->query->rtable)->rtekind == RTE_RELATION);
	return relation_operands(rt_fetch(1, sql->query->rtable)->relid, 1, keys);
}

/* Restrict a statement to the rows that pass all of the filters. */
void
sql_add_filters(Sql *sql, List *filters)
{
	ListCell *lc;

	foreach(lc, filters)
	{
		Filter *filter = lfirst(lc);

		sql_add_condition(sql, term_predicate(filter->keys, filter->term,
											  sql_operands(sql, filter->keys)));
	}
}

/* Restrict a statement to the rows of a package. */
void
sql_add_package(Sql *sql, const Partitioning *partitioning,
				const Package *package)
{
	sql_add_condition(
		sql, package_predicate(partitioning, package,
							   sql_operands(sql, partitioning->keys), false));
}
