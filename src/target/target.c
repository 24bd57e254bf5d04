/*
 * target.c
 *	  A target's name, and the statement that writes to it.
 *
 * That is an ordinary INSERT, so the target behaves as it does for anyone:
 * defaults, constraints, triggers, row security and partitions.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "target/target.h"

const char *const mode_names[] = {"append", "replace", "upsert", "purge",
								  "create", "stage",   NULL};

static RangeVar *
parse_name(const char *name)
{
	return makeRangeVarFromNameList(
		textToQualifiedNameList(cstring_to_text(name)));
}

Oid
target_relation(const char *name, bool missing_ok)
{
	return RangeVarGetRelid(parse_name(name), AccessShareLock, missing_ok);
}

/* Settle which relation is meant, whatever the search path is later. */
char *
target_qualified_name(const char *typed, TargetMode mode)
{
	Oid relid = mode == MODE_CREATE ? InvalidOid : target_relation(typed, true);
	RangeVar *name = parse_name(typed);

	if (OidIsValid(relid))
		return relation_sql_name(relid);
	return quote_qualified_identifier(
		get_namespace_name_or_temp(RangeVarGetCreationNamespace(name)),
		name->relname);
}

/* The names of the columns that an INSERT without a list fills, in order. */
static List *
column_names(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (!column->attisdropped)
			names =
				lappend(names, makeString(pstrdup(NameStr(column->attname))));
	}
	relation_close(rel, NoLock);
	return names;
}

static Node *
parse_one(const char *sql)
{
	List *statements = pg_parse_query(sql);

	return list_length(statements) == 1
			   ? linitial_node(RawStmt, statements)->stmt
			   : NULL;
}

/* The name of a target's column stands for the query's column in its place. */
static void
sort_by_position(SortBy *item, List *filled)
{
	ListCell *lc;

	foreach(lc, filled)
	{
		if (IsA(item->node, ColumnRef) &&
			equal(((ColumnRef *) item->node)->fields, list_make1(lfirst(lc))))
		{
			A_Const *position = makeNode(A_Const);

			position->val.ival = *makeInteger(foreach_current_index(lc) + 1);
			position->location = -1;
			item->node = (Node *) position;
		}
	}
}

static SelectStmt *
ordered_query(SelectStmt *query, const char *order_by, List *filled)
{
	SelectStmt *outer = (SelectStmt *) parse_one(
		psprintf("SELECT * FROM (SELECT) AS query ORDER BY %s", order_by));
	ListCell *lc;

	if (outer == NULL || outer->sortClause == NIL ||
		outer->limitCount != NULL || outer->limitOffset != NULL ||
		outer->lockingClause != NIL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("order_by must be a list of sort keys, as after ORDER BY"));
	foreach(lc, outer->sortClause)
		sort_by_position(lfirst(lc), filled);

	/*
	 * A subquery's untyped literals become text, so avoid one where possible.
	 */
	if (query->distinctClause == NIL && query->limitCount == NULL &&
		query->limitOffset == NULL)
	{
		query->sortClause = outer->sortClause;
		return query;
	}
	linitial_node(RangeSubselect, outer->fromClause)->subquery = (Node *) query;
	return outer;
}

static char *
conflict_clause(Oid relid, List *filled)
{
	List *primary = primary_key_columns(relid);
	StringInfoData changes;
	ListCell *lc;

	initStringInfo(&changes);
	foreach(lc, filled)
	{
		const char *name = quote_identifier(strVal(lfirst(lc)));

		if (!list_member_int(primary, get_attnum(relid, strVal(lfirst(lc)))))
			appendStringInfo(&changes, "%s%s = excluded.%s",
							 changes.len > 0 ? ", " : "", name, name);
	}
	return psprintf("ON CONFLICT (%s) DO %s%s",
					keys_sql(keys_open(relid, primary)),
					changes.len > 0 ? "UPDATE SET " : "NOTHING", changes.data);
}

/*
 * The INSERT of a query's rows, which have so many columns.  Without a query,
 * one whose rows are to be supplied by sink_write().
 */
RawStmt *
target_insert(const Target *target, RawStmt *query, int columns)
{
	Oid relid = target_relation(target->table, false);
	List *filled = list_truncate(column_names(relid), columns);
	RawStmt *statement = query ? copyObject(query) : makeNode(RawStmt);
	InsertStmt *insert = (InsertStmt *) parse_one(psprintf(
		"INSERT INTO %s AS partexec_target DEFAULT VALUES %s", target->table,
		target->method == MODE_UPSERT ? conflict_clause(relid, filled) : ""));

	insert->relation->location = -1;
	insert->selectStmt = statement->stmt;
	if (query != NULL && target->order_by != NULL)
		insert->selectStmt = (Node *) ordered_query(
			(SelectStmt *) statement->stmt, target->order_by, filled);
	statement->stmt = (Node *) insert;
	return statement;
}
