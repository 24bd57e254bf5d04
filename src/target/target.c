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

#include "analysis/constraints.h"
#include "analysis/footprint.h"
#include "package/current.h"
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
static char *
qualified_name(const char *typed, TargetMode mode)
{
	Oid relid = mode == MODE_CREATE ? InvalidOid : target_relation(typed, true);
	RangeVar *name = parse_name(typed);

	if (OidIsValid(relid))
		return relation_sql_name(relid);
	return quote_qualified_identifier(
		get_namespace_name_or_temp(RangeVarGetCreationNamespace(name)),
		name->relname);
}

/* Where a column list begins in the typed text, or NULL if it has none. */
static char *
column_list(char *typed)
{
	bool in_quotes = false;

	for (char *c = typed; *c != '\0'; c++)
	{
		in_quotes ^= *c == '"';
		if (*c == '(' && !in_quotes)
			return c;
	}
	return NULL;
}

/* Take in a name, and perhaps a list of columns, as INSERT has them. */
void
target_read_name(Target *target, const char *typed)
{
	char *name = pstrdup(typed);
	char *list = column_list(name);
	char *end = list ? strrchr(list, ')') : NULL;

	if (end != NULL)
		*list = *end = '\0';
	if (list != NULL &&
		(end == NULL || end[1 + strspn(end + 1, " \t\n\r")] != '\0' ||
		 !SplitIdentifierString(list + 1, ',', &target->columns) ||
		 target->columns == NIL))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid list of columns in target \"%s\"", typed),
				errhint("Write it as in INSERT: name (column, ...)."));
	target->name = qualified_name(name, target->mode);
}

bool
target_is_made(const Target *target)
{
	return target->method == MODE_CREATE || target->method == MODE_STAGE;
}

bool
target_is_cleared(const Target *target)
{
	return target->method == MODE_REPLACE || target->method == MODE_PURGE;
}

/* Does a rule turn an INSERT into the target, or into its table, into something else? */
bool
target_has_rules(const Target *target)
{
	List *no_columns = NIL;
	bool has_rules = false;

	for (Oid relid = target_relation(target->table, false); OidIsValid(relid);
		 relid = view_base_relation(relid, &no_columns))
	{
		Relation rel = relation_open(relid, AccessShareLock);

		for (int i = 0; rel->rd_rules != NULL && i < rel->rd_rules->numLocks;
			 i++)
			has_rules |= rel->rd_rules->rules[i]->event == CMD_INSERT;
		relation_close(rel, NoLock);
	}
	return has_rules;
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

/* The columns that a query with so many fills, as Strings. */
static List *
filled_columns(const Target *target, int count)
{
	List *names = NIL;
	ListCell *lc;

	if (target->columns == NIL)
		return list_truncate(
			column_names(target_relation(target->table, false)), count);
	foreach(lc, target->columns)
		names = lappend(names, makeString(lfirst(lc)));
	return names;
}

/*
 * The columns by which upsert finds a row, for a query with so many columns: the
 * primary key if they fill it, or else the one unique key that they fill.
 */
List *
target_upsert_key(const Target *target, int count)
{
	Oid relid = target_relation(target->table, false);
	List *primary = primary_key_columns(relid);
	Bitmapset *filled = NULL;
	List *found = NIL;
	ListCell *lc;

	foreach(lc, filled_columns(target, count))
	{
		if (get_attnum(relid, strVal(lfirst(lc))) > 0)
			filled =
				bms_add_member(filled, get_attnum(relid, strVal(lfirst(lc))));
	}
	filled = bms_union(filled, columns_generated_from(relid, filled));
	if (primary != NIL && bms_is_subset(column_set(primary), filled))
		return primary;

	foreach(lc, unique_keys_of(relid))
	{
		UniqueKey *key = lfirst(lc);

		if (!key->is_plain || !bms_is_subset(key->inputs, filled))
			continue;
		if (found != NIL && !bms_equal(column_set(found), key->inputs))
			ereport(
				ERROR, errcode_refused(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"cannot upsert into %s, as the query fills several of its unique keys",
					target->name),
				errhint("Use INSERT with ON CONFLICT, which can name one."));
		found = key->columns;
	}
	if (found == NIL && primary == NIL)
		ereport(
			ERROR, errcode_refused(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"cannot upsert into %s, which has no primary key and no unique key that the query fills",
				target->name));
	return found ? found : primary;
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
conflict_clause(const Target *target, List *filled)
{
	Oid relid = target_relation(target->table, false);
	List *key = target_upsert_key(target, list_length(filled));
	StringInfoData changes;
	ListCell *lc;

	initStringInfo(&changes);
	foreach(lc, filled)
	{
		const char *name = quote_identifier(strVal(lfirst(lc)));

		if (!list_member_int(key, get_attnum(relid, strVal(lfirst(lc)))))
			appendStringInfo(&changes, "%s%s = excluded.%s",
							 changes.len > 0 ? ", " : "", name, name);
	}
	return psprintf("ON CONFLICT (%s) DO %s%s", keys_sql(keys_open(relid, key)),
					changes.len > 0 ? "UPDATE SET " : "NOTHING", changes.data);
}

/* A WITH query that writes must stand at the top of its statement. */
static void
lift_writing_with(InsertStmt *insert, SelectStmt *query)
{
	ListCell *lc;

	if (query->withClause == NULL)
		return;
	foreach(lc, query->withClause->ctes)
	{
		if (!IsA(lfirst_node(CommonTableExpr, lc)->ctequery, SelectStmt))
			insert->withClause = query->withClause;
	}
	if (insert->withClause != NULL)
		query->withClause = NULL;
}

/*
 * The INSERT of a query's rows, which have so many columns.  Without a query,
 * one whose rows are to be supplied by sink_write().
 */
RawStmt *
target_insert(const Target *target, RawStmt *query, int columns)
{
	List *filled = filled_columns(target, columns);
	RawStmt *statement = query ? copyObject(query) : makeNode(RawStmt);
	InsertStmt *insert = (InsertStmt *) parse_one(psprintf(
		"INSERT INTO %s AS partexec_target DEFAULT VALUES %s", target->table,
		target->method == MODE_UPSERT ? conflict_clause(target, filled) : ""));
	ListCell *lc;

	insert->relation->location = -1;
	if (query == NULL)
	{
		statement->stmt = (Node *) insert;
		return statement;
	}

	foreach(lc, target->columns)
	{
		ResTarget *column = makeNode(ResTarget);

		column->name = lfirst(lc);
		column->location = -1;
		insert->cols = lappend(insert->cols, column);
	}
	lift_writing_with(insert, (SelectStmt *) statement->stmt);
	insert->selectStmt =
		target->order_by
			? (Node *) ordered_query((SelectStmt *) statement->stmt,
									 target->order_by, filled)
			: statement->stmt;
	statement->stmt = (Node *) insert;
	return statement;
}

static WithClause **
with_clause_of(Node *statement)
{
	if (IsA(statement, InsertStmt))
		return &((InsertStmt *) statement)->withClause;
	if (IsA(statement, UpdateStmt))
		return &((UpdateStmt *) statement)->withClause;
	if (IsA(statement, DeleteStmt))
		return &((DeleteStmt *) statement)->withClause;
	return &castNode(MergeStmt, statement)->withClause;
}

/* A SELECT of the rows that a statement with RETURNING returns. */
Node *
select_returned_rows(Node *statement)
{
	SelectStmt *select = (SelectStmt *) parse_one(
		"WITH partexec_returned AS (SELECT) SELECT * FROM partexec_returned");
	WithClause **own = with_clause_of(statement);

	linitial_node(CommonTableExpr, select->withClause->ctes)->ctequery =
		statement;
	if (*own != NULL)
	{
		select->withClause->ctes =
			list_concat((*own)->ctes, select->withClause->ctes);
		select->withClause->recursive = (*own)->recursive;
		*own = NULL;
	}
	return (Node *) select;
}
