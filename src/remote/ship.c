/*
 * ship.c
 *	  Writing a package's query for the foreign server that holds its rows.
 *
 * The query's conditions tell which partitions of each table it reads.  If all
 * are on one server, each table becomes a WITH query over the remote tables, in
 * the local names and types, and the server's own deparser writes the rest.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "internals/compat.h"
#include "remote/leaves.h"
#include "remote/server.h"
#include "remote/ship.h"
#include "remote/shippable.h"
#include "support/sql.h"

/* One place where the query reads a table. */
typedef struct Reading
{
	Query *query;
	RangeTblEntry *rte;
	List *leaves;		/* the tables that may hold its rows */
	Bitmapset *columns; /* offset as by pull_varattnos() */
} Reading;

typedef struct Survey
{
	List *queries; /* the enclosing ones, innermost first */
	List *readings;
	List *names; /* of the query's own WITH queries */
} Survey;

/*
 * Move the conditions that restrict_entry() has put inside an item of FROM to
 * the query's WHERE clause, and return the item without them.  SQL has no place
 * for a selection inside FROM, and it holds for all rows anyway.
 */
static Node *
hoist_selection(Node *node, FromExpr *top)
{
	if (IsA(node, FromExpr))
	{
		top->quals = make_and_qual(top->quals, ((FromExpr *) node)->quals);
		return hoist_selection(linitial(((FromExpr *) node)->fromlist), top);
	}
	if (IsA(node, JoinExpr))
	{
		((JoinExpr *) node)->larg =
			hoist_selection(((JoinExpr *) node)->larg, top);
		((JoinExpr *) node)->rarg =
			hoist_selection(((JoinExpr *) node)->rarg, top);
	}
	return node;
}

/* Note a Reading for entry rti, within an item of FROM, if it is a table. */
static void
survey_entry(Survey *survey, Query *query, Node *item, int rti)
{
	RangeTblEntry *rte = rt_fetch(rti, query->rtable);
	Reading *reading;

	/* A view that has been expanded has no alias yet. */
	if (rte->rtekind == RTE_SUBQUERY)
		rte->alias = copyObject(rte->eref);
	if (rte->rtekind != RTE_RELATION)
		return;

	reading = palloc(sizeof(Reading));
	reading->query = query;
	reading->rte = rte;
	reading->columns = bms_copy(rte_selected_columns(query, rte));
	reading->leaves = leaves_read(query, item, rti);
	survey->readings = lappend(survey->readings, reading);
}

/* Note the CTE names and the tables of one query level. */
static void
survey_level(Survey *survey, Query *query)
{
	ListCell *lc;

	foreach(lc, query->cteList)
		survey->names =
			lappend(survey->names,
					makeString(((CommonTableExpr *) lfirst(lc))->ctename));
	foreach(lc, query->jointree->fromlist)
		lfirst(lc) = hoist_selection(lfirst(lc), query->jointree);
	foreach(lc, query->jointree->fromlist)
	{
		Relids entries = get_relids_in_jointree(lfirst(lc), false);
		int rti = -1;

		while ((rti = bms_next_member(entries, rti)) >= 0)
			survey_entry(survey, query, lfirst(lc), rti);
	}
}

/*
 * Add a Var's column to those that are read from its table.  A selection reads
 * columns that the parser has not seen.
 */
static void
note_column(Survey *survey, const Var *var)
{
	Query *query = list_nth(survey->queries, (int) var->varlevelsup);
	ListCell *lc;

	foreach(lc, survey->readings)
	{
		Reading *reading = lfirst(lc);

		if (reading->rte == rt_fetch(var->varno, query->rtable))
			reading->columns = bms_add_member(
				reading->columns,
				var->varattno - FirstLowInvalidHeapAttributeNumber);
	}
}

/* Find the tables and columns that a query reads, at all its levels. */
static bool
survey_node(Node *node, Survey *survey)
{
	if (node != NULL && IsA(node, Var) && survey->queries != NIL)
		note_column(survey, (Var *) node);
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, survey_node, survey);

	survey->queries = lcons(node, survey->queries);
	survey_level(survey, (Query *) node);
	query_tree_walker((Query *) node, survey_node, survey,
					  QTW_IGNORE_JOINALIASES);
	survey->queries = list_delete_first(survey->queries);
	return false;
}

/* Why the leaf cannot be read through *mapping, which the first leaf sets. */
static const char *
leaf_obstacle(const Reading *reading, Oid leaf, UserMapping **mapping)
{
	Oid user = rte_check_as_user(reading->query, reading->rte);
	ForeignServer *server;
	UserMapping *own;

	if (get_rel_relkind(leaf) != RELKIND_FOREIGN_TABLE)
		return psprintf("it reads the local table \"%s\"", get_rel_name(leaf));
	server = GetForeignServer(GetForeignTable(leaf)->serverid);
	if (!is_postgres_fdw(server))
		return psprintf("server \"%s\" does not use postgres_fdw",
						server->servername);

	own =
		GetUserMapping(OidIsValid(user) ? user : GetUserId(), server->serverid);
	if (*mapping == NULL)
		*mapping = own;
	if (own->serverid != (*mapping)->serverid)
		return "it reads from several servers";
	return own->userid != (*mapping)->userid ? "it reads as several roles"
											 : NULL;
}

/*
 * Find the one user mapping through which all tables can be read, or return why
 * there is none.  If no foreign table is read, there is neither a mapping nor
 * an obstacle.
 */
static const char *
find_mapping(List *readings, UserMapping **mapping)
{
	const char *obstacle = NULL;
	bool foreign = false;
	ListCell *lc;
	ListCell *leaf;

	foreach(lc, readings)
	{
		Reading *reading = lfirst(lc);

		if (reading->leaves == NIL && obstacle == NULL)
			obstacle = psprintf("no partition of \"%s\" has rows for it",
								get_rel_name(reading->rte->relid));
		foreach(leaf, reading->leaves)
		{
			foreign |=
				get_rel_relkind(lfirst_oid(leaf)) == RELKIND_FOREIGN_TABLE;
			if (obstacle == NULL)
				obstacle = leaf_obstacle(reading, lfirst_oid(leaf), mapping);
		}
	}
	return foreign ? obstacle : NULL;
}

/*
 * Write a column by its remote name, cast to its local type if that is built
 * in.
 */
static void
append_column(StringInfo sql, Oid leaf, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);
	List *options = GetForeignColumnOptions(leaf, get_attnum(leaf, name));

	appendStringInfoString(
		sql, quote_identifier(option_value(options, "column_name", name)));
	if (column->atttypid >= FirstGenbkiObjectId)
		return;
	appendStringInfo(
		sql, "::%s",
		format_type_with_typemod(column->atttypid, column->atttypmod));
	if (column->attcollation == C_COLLATION_OID)
		appendStringInfoString(sql, " COLLATE \"C\"");
}

/* Write the SELECT from one remote table, with NULL for the unused columns. */
static void
append_leaf(StringInfo sql, const Reading *reading, Oid leaf)
{
	Relation table = relation_open(reading->rte->relid, NoLock);
	List *options = GetForeignTable(leaf)->options;
	const char *separator = "";

	appendStringInfoString(sql, "SELECT ");
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (column->attisdropped)
			continue;
		appendStringInfoString(sql, separator);
		if (bms_is_member(column->attnum - FirstLowInvalidHeapAttributeNumber,
						  reading->columns))
			append_column(sql, leaf, column);
		else
			appendStringInfoString(sql, "NULL");
		appendStringInfo(sql, " AS %s",
						 quote_identifier(NameStr(column->attname)));
		separator = ", ";
	}
	relation_close(table, NoLock);
	appendStringInfo(sql, " FROM %s.%s",
					 quote_identifier(option_value(
						 options, "schema_name",
						 get_namespace_name(get_rel_namespace(leaf)))),
					 quote_identifier(option_value(options, "table_name",
												   get_rel_name(leaf))));
}

/* Write the WITH query for a reading, and make its entry refer to that. */
static void
append_reading(StringInfo sql, const Reading *reading, const char *name)
{
	RangeTblEntry *rte = reading->rte;
	ListCell *lc;

	appendStringInfo(sql, "%s AS NOT MATERIALIZED (", name);
	foreach(lc, reading->leaves)
	{
		if (foreach_current_index(lc) > 0)
			appendStringInfoString(sql, " UNION ALL ");
		append_leaf(sql, reading, lfirst_oid(lc));
	}
	appendStringInfoString(sql, ")");

	/* With a list of aliases, the names that the deparser uses are certain. */
	rte->rtekind = RTE_CTE;
	rte->ctename = pstrdup(name);
	rte->relid = InvalidOid;
	rte->alias = rte->eref;
}

/*
 * Remove the casts to a length from a statement's outputs.  In SQL such a cast
 * would truncate, whereas the column's input function refuses a long value.
 */
static void
drop_length_casts(Query *statement)
{
	ListCell *lc;

	foreach(lc, statement->targetList)
	{
		TargetEntry *column = lfirst(lc);

		if (is_funcclause(column->expr) &&
			exprIsLengthCoercion((Node *) column->expr, NULL))
			column->expr = linitial(((FuncExpr *) column->expr)->args);
	}
}

/* Deparse a surveyed statement, with a WITH query for each table it reads. */
static char *
remote_sql(Query *statement, const Survey *survey)
{
	StringInfo sql = makeStringInfo();
	int nestlevel = portable_settings_push();
	int number = 0;
	ListCell *lc;

	setting_push("search_path", "pg_catalog");
	setting_push("standard_conforming_strings", "on");
	foreach(lc, survey->readings)
	{
		char *name;

		do
			name = psprintf("shard_%d", ++number);
		while (list_member(survey->names, makeString(name)));
		appendStringInfoString(sql, sql->len == 0 ? "WITH " : ", ");
		append_reading(sql, lfirst(lc), name);
	}
	appendStringInfoString(sql, pg_get_querydef(statement, false));
	settings_pop(nestlevel);
	return sql->data;
}

/*
 * Give a shipment a server and its SQL, or else the reason why it stays here.
 *
 * The statement is changed in place, and is of no use afterwards.  It must
 * select from the package's query as a subquery.  Its own conditions are
 * filters that the caller applies again, so they may be left out.  The caller
 * checks the rights on the statement's tables.
 */
void
ship_query(Shipment *shipment, Query *statement)
{
	Survey survey = {0};
	UserMapping *mapping = NULL;
	ForeignServer *server;

	Assert(shipment->mapping == NULL && !shipment->sent);

	survey_node((Node *) statement, &survey);
	shipment->why_local = find_mapping(survey.readings, &mapping);
	if (shipment->why_local != NULL || mapping == NULL)
		return;

	server = GetForeignServer(mapping->serverid);
	statement->jointree->quals =
		shippable_filters(statement->jointree->quals, server);
	shipment->why_local = query_obstacle(statement, server);
	if (shipment->why_local == NULL)
		shipment->why_local = server_obstacle(server);
	if (shipment->why_local != NULL)
		return;

	drop_length_casts(statement);
	shipment->mapping = mapping;
	shipment->sql = remote_sql(statement, &survey);
}

/* The name of the foreign server that computes a shipment. */
const char *
shipment_server(const Shipment *shipment)
{
	Assert(shipment->mapping != NULL);
	return GetForeignServer(shipment->mapping->serverid)->servername;
}
