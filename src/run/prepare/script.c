/*
 * script.c
 *	  Parsing the statements of a run, and what their syntax tells.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "analysis/reads.h"
#include "run/prepare/script.h"

/*
 * The part of a statement that raw_expression_tree_walker() can walk, or NULL.
 */
static Node *
walkable_part(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_SelectStmt:
		case T_InsertStmt:
		case T_UpdateStmt:
		case T_DeleteStmt:
		case T_MergeStmt:
			return statement;
		case T_CreateTableAsStmt:
			return walkable_part(((CreateTableAsStmt *) statement)->query);
		case T_ExplainStmt:
			return walkable_part(((ExplainStmt *) statement)->query);
		case T_CallStmt:
			return (Node *) ((CallStmt *) statement)->funccall;
		default:
			return NULL;
	}
}

static bool
find_highest_parameter(Node *node, int *highest)
{
	if (node != NULL && IsA(node, ParamRef))
		*highest = Max(*highest, ((ParamRef *) node)->number);
	return raw_expression_tree_walker(node, find_highest_parameter, highest);
}

static IntoClause *
table_made_by(Node *statement)
{
	if (IsA(statement, CreateTableAsStmt))
		return ((CreateTableAsStmt *) statement)->into;
	return IsA(statement, SelectStmt) ? ((SelectStmt *) statement)->intoClause
									  : NULL;
}

static void
check_kind(const Run *run, Node *statement)
{
	bool one_package = run->request.by != NULL && run->request.by->ncuts == 0;

	if (IsA(statement, TransactionStmt))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
			errmsg("the statements of a run cannot begin or end transactions"),
			errdetail(
				"Each package is one transaction, together with its log row."));
	if (IsA(statement, CopyStmt) && ((CopyStmt *) statement)->filename == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a package cannot COPY to or from the client"));
	if (table_made_by(statement) != NULL &&
		!changes_only_temporary(statement) && !one_package)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("every package would create the table \"%s\"",
				   table_made_by(statement)->rel->relname),
			errhint("Pass the query alone, with target and mode => 'create'."));
}

Script *
script_parse(const Run *run)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 run->request.sql};
	Script *script = palloc0(sizeof(Script));
	Statement *last = NULL;
	ListCell *lc;

	script->run = run;
	error_context_stack = &callback;
	foreach(lc, pg_parse_query(run->request.sql))
	{
		last = palloc0(sizeof(Statement));
		last->raw = lfirst(lc);
		check_kind(run, last->raw->stmt);
		find_highest_parameter(walkable_part(last->raw->stmt),
							   &last->parameters);
		last->selection.has_parameters = last->parameters > 0;
		script->parameters = Max(script->parameters, last->parameters);
		script->statements = lappend(script->statements, last);
	}
	error_context_stack = callback.previous;

	if (last == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sql must not be empty"));
	last->fills_target = run->target.name != NULL;
	if (last->fills_target && (!IsA(last->raw->stmt, SelectStmt) ||
							   table_made_by(last->raw->stmt) != NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("with a target, the last statement must be a query"));
	return script;
}

static bool
is_temporary(RangeVar *name)
{
	Oid relid;

	if (name->relpersistence == RELPERSISTENCE_TEMP ||
		(name->schemaname && strcmp(name->schemaname, "pg_temp") == 0))
		return true;
	relid = RangeVarGetRelid(name, NoLock, true);
	return OidIsValid(relid) &&
		   get_rel_persistence(relid) == RELPERSISTENCE_TEMP;
}

static bool
find_temporary(Node *node, RangeVar **found)
{
	if (node != NULL && IsA(node, RangeVar) &&
		((RangeVar *) node)->relpersistence != RELPERSISTENCE_TEMP)
	{
		Oid relid = RangeVarGetRelid((RangeVar *) node, NoLock, true);

		if (OidIsValid(relid) &&
			get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
			*found = (RangeVar *) node;
	}
	return raw_expression_tree_walker(node, find_temporary, found);
}

static void
refuse_if_temporary(Oid relid)
{
	if (OidIsValid(relid) && get_rel_name(relid) != NULL &&
		get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("workers cannot see the temporary table \"%s\"",
					   get_rel_name(relid)),
				errhint("Use in_transaction => true, or an unlogged table."));
}

/* For a run that workers are to execute. */
void
script_refuse_temporary(const Script *script)
{
	const Run *run = script->run;
	RangeVar *found = NULL;
	ListCell *lc;

	foreach(lc, script->statements)
		find_temporary(walkable_part(((Statement *) lfirst(lc))->raw->stmt),
					   &found);
	refuse_if_temporary(found ? RangeVarGetRelid(found, NoLock, true)
							  : InvalidOid);
	refuse_if_temporary(run->request.by ? run->request.by->source : InvalidOid);

	if (run->target.name != NULL &&
		strncmp(run->target.name, "pg_temp.", strlen("pg_temp.")) == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("workers cannot write to the temporary table %s",
					   run->target.name),
				errhint("Use in_transaction => true, or an unlogged table."));
}

static List *
relations_changed(Node *statement)
{
	List *names = NIL;
	ListCell *lc;

	if (table_made_by(statement) != NULL)
		return list_make1(table_made_by(statement)->rel);

	switch (nodeTag(statement))
	{
		case T_InsertStmt:
			return list_make1(((InsertStmt *) statement)->relation);
		case T_UpdateStmt:
			return list_make1(((UpdateStmt *) statement)->relation);
		case T_DeleteStmt:
			return list_make1(((DeleteStmt *) statement)->relation);
		case T_MergeStmt:
			return list_make1(((MergeStmt *) statement)->relation);
		case T_CreateStmt:
			return list_make1(((CreateStmt *) statement)->relation);
		case T_ViewStmt:
			return list_make1(((ViewStmt *) statement)->view);
		case T_IndexStmt:
			return list_make1(((IndexStmt *) statement)->relation);
		case T_AlterTableStmt:
			return list_make1(((AlterTableStmt *) statement)->relation);
		case T_TruncateStmt:
			return ((TruncateStmt *) statement)->relations;
		case T_DropStmt:
			foreach(lc, ((DropStmt *) statement)->removeType == OBJECT_TABLE
							? ((DropStmt *) statement)->objects
							: NIL)
				names = lappend(names, makeRangeVarFromNameList(lfirst(lc)));
			return names;
		default:
			return NIL;
	}
}

/* Such a statement is the package's own business. */
bool
changes_only_temporary(Node *statement)
{
	List *names = relations_changed(statement);
	ListCell *lc;

	foreach(lc, names)
	{
		if (!is_temporary(lfirst(lc)))
			return false;
	}
	return names != NIL;
}

/* What the syntax of a statement names. */
typedef struct Names
{
	List *relations; /* RangeVars */
	List *functions; /* qualified names */
	List
		*shadowed; /* Strings that stand for a WITH query or a new table here */
} Names;

static WithClause *
with_clause(Node *node)
{
	switch (nodeTag(node))
	{
		case T_SelectStmt:
			return ((SelectStmt *) node)->withClause;
		case T_InsertStmt:
			return ((InsertStmt *) node)->withClause;
		case T_UpdateStmt:
			return ((UpdateStmt *) node)->withClause;
		case T_DeleteStmt:
			return ((DeleteStmt *) node)->withClause;
		default:
			return NULL;
	}
}

static bool
collect_names(Node *node, Names *names)
{
	WithClause *with = node ? with_clause(node) : NULL;
	List *outer = names->shadowed;
	ListCell *lc;

	if (node == NULL || IsA(node, WithClause))
		return false;
	if (IsA(node, FuncCall))
		names->functions =
			lappend(names->functions, ((FuncCall *) node)->funcname);
	if (IsA(node, RangeVar) &&
		(((RangeVar *) node)->schemaname != NULL ||
		 !list_member(outer, makeString(((RangeVar *) node)->relname))))
		names->relations = lappend(names->relations, node);

	foreach(lc, with ? with->ctes : NIL)
	{
		CommonTableExpr *cte = lfirst(lc);

		collect_names(cte->ctequery, names);
		names->shadowed =
			lappend(list_copy(names->shadowed), makeString(cte->ctename));
	}
	raw_expression_tree_walker(node, collect_names, names);
	names->shadowed = outer;
	return false;
}

static Names
names_from(const Script *script, int first)
{
	Names names = {NIL};
	ListCell *lc;

	foreach(lc, script->statements)
	{
		Node *statement = ((Statement *) lfirst(lc))->raw->stmt;

		if (foreach_current_index(lc) >= first)
			collect_names(walkable_part(statement), &names);
		if ((table_made_by(statement) != NULL || IsA(statement, CreateStmt)) &&
			changes_only_temporary(statement))
			names.shadowed = lappend(
				names.shadowed,
				makeString(linitial_node(RangeVar, relations_changed(statement))
							   ->relname));
	}
	return names;
}

static List *
existing_relations(List *names)
{
	List *relids = NIL;
	ListCell *lc;

	foreach(lc, names)
	{
		Oid relid = RangeVarGetRelid((RangeVar *) lfirst(lc), NoLock, true);

		if (OidIsValid(relid))
			relids = list_concat(relids, relations_beneath(relid));
	}
	return relids;
}

/* Those that the statements from number "first" on name, and those beneath. */
List *
script_relations(const Script *script, int first)
{
	return existing_relations(names_from(script, first).relations);
}

/* Those that the statements before number "end" are seen to write. */
List *
script_relations_written(const Script *script, int end)
{
	List *names = NIL;

	for (int i = 0; i < end; i++)
		names = list_concat(
			names,
			relations_changed(
				((Statement *) list_nth(script->statements, i))->raw->stmt));
	return existing_relations(names);
}

/* It does nothing to the rows of a lasting table. */
bool
is_housekeeping(Node *statement)
{
	return IsA(statement, VariableSetStmt) || IsA(statement, VacuumStmt) ||
		   changes_only_temporary(statement);
}

/* Might a statement after the first use one of these relations? */
bool
script_returns_to(const Script *script, List *relids)
{
	Names names = names_from(script, 1);
	List *named = existing_relations(names.relations);
	ListCell *lc;

	for_each_from(lc, script->statements, 1)
	{
		Node *statement = ((Statement *) lfirst(lc))->raw->stmt;

		if (walkable_part(statement) == NULL && !is_housekeeping(statement))
			return true;
	}
	foreach(lc, names.functions)
	{
		for (FuncCandidateList call = FuncnameGetCandidates(
				 lfirst(lc), -1, NIL, false, false, false, true);
			 call != NULL; call = call->next)
		{
			if (function_may_read(call->oid))
				return true;
		}
	}
	foreach(lc, relids)
	{
		if (any_overlaps(named, lfirst_oid(lc)))
			return true;
	}
	return false;
}

static bool
may_change_names(Node *statement)
{
	if (IsA(statement, VariableSetStmt))
		return ((VariableSetStmt *) statement)->name == NULL ||
			   pg_strcasecmp(((VariableSetStmt *) statement)->name,
							 "search_path") == 0;
	return table_made_by(statement) != NULL || IsA(statement, CallStmt) ||
		   (walkable_part(statement) == NULL && !IsA(statement, LockStmt));
}

/* The statements that can be analyzed before those ahead of them have run. */
List *
script_foreseeable(const Script *script)
{
	List *statements = NIL;
	ListCell *lc;

	foreach(lc, script->statements)
	{
		statements = lappend(statements, lfirst(lc));
		if (may_change_names(((Statement *) lfirst(lc))->raw->stmt))
			break;
	}
	return statements;
}

/* "values" gives the types of $n, and may be NULL if there is none. */
Query *
statement_analyze(const Script *script, RawStmt *raw,
				  const PackageValues *values)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 script->run->request.sql};
	Query *query;

	error_context_stack = &callback;
	query = parse_analyze_fixedparams(
		copyObject(raw), script->run->request.sql,
		values ? values->types : NULL,
		values ? Min(values->count, script->parameters) : 0, NULL);
	error_context_stack = callback.previous;
	return query;
}

/* What the planner would get of a statement. */
List *
statement_queries(Query *analyzed)
{
	Query *query = analyzed->commandType == CMD_UTILITY
					   ? UtilityContainsQuery(analyzed->utilityStmt)
					   : analyzed;
	List *queries = NIL;
	ListCell *lc;

	foreach(lc, query ? QueryRewrite(copyObject(query)) : NIL)
	{
		if (((Query *) lfirst(lc))->commandType != CMD_UTILITY)
			queries = lappend(queries, lfirst(lc));
	}
	return queries;
}

/* The statement itself, or the INSERT that takes its rows to the target. */
RawStmt *
statement_to_run(const Script *script, Statement *statement,
				 const PackageValues *values)
{
	const Target *target = &script->run->target;

	if (!statement->fills_target)
		return statement->raw;

	if (statement->raw != NULL)
		statement->columns = ExecCleanTargetListLength(
			statement_analyze(script, statement->raw, values)->targetList);
	statement->selection.target = target_relation(target->table, false);
	statement->selection.fills_slice =
		target->method == MODE_REPLACE ||
		(target->method == MODE_UPSERT && script->run->plan.packages > 1);
	return target_insert(target, statement->raw, statement->columns);
}
