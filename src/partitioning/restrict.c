/*
 * restrict.c
 *	  Restricting partexec's own statements to a package, or by filters.
 *
 * A statement has one relation, whose columns are matched with keys by name.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "partitioning/predicate.h"

void
sql_add_condition(Sql *sql, Expr *condition)
{
	sql->query->jointree->quals =
		make_and_qual(sql->query->jointree->quals, (Node *) condition);
}

static Operands *
sql_operands(Sql *sql, List *keys)
{
	return relation_operands(rt_fetch(1, sql->query->rtable)->relid, 1, keys);
}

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

void
sql_add_package(Sql *sql, const Partitioning *partitioning,
				const Package *package)
{
	sql_add_condition(
		sql, package_predicate(partitioning, package,
							   sql_operands(sql, partitioning->keys), false));
}
