/*
 * script.c
 *	  Parsing, analyzing and rewriting the statements of a run.
 *
 * Every process does that for itself, at the time that the run has stored, so
 * that now() and 'today' are the same in all packages.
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

#include "analysis/footprint.h"
#include "analysis/times.h"
#include "internals/clock.h"
#include "run/prepare/script.h"
#include "support/arguments.h"

/*
 * The part of a statement that raw_expression_tree_walker() can walk, or NULL.
 */
Node *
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

static bool
find_call_by_name(Node *node, const char *const *names)
{
	if (node != NULL && IsA(node, FuncCall) &&
		keyword_index(strVal(llast(((FuncCall *) node)->funcname)), names) >= 0)
		return true;
	return raw_expression_tree_walker(node, find_call_by_name, (void *) names);
}

/* These two go by the statement's own text, and need no analysis. */
bool
text_calls_in_package(Node *statement)
{
	static const char *const names[] = {"in_package", "in_package_as", NULL};

	return find_call_by_name(walkable_part(statement), names);
}

bool
text_names_package(Node *statement)
{
	return find_call_by_name(walkable_part(statement), package_functions);
}

/* The name of the table that a statement creates, or NULL. */
RangeVar *
table_created(Node *statement)
{
	if (IsA(statement, CreateStmt))
		return ((CreateStmt *) statement)->relation;
	if (IsA(statement, CreateTableAsStmt))
		return ((CreateTableAsStmt *) statement)->into->rel;
	if (IsA(statement, SelectStmt) &&
		((SelectStmt *) statement)->intoClause != NULL)
		return ((SelectStmt *) statement)->intoClause->rel;
	return NULL;
}

static void
check_kind(Node *statement)
{
	if (IsA(statement, TransactionStmt))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
			errmsg("the statements of a run cannot begin or end transactions"),
			errdetail(
				"Each package is one transaction, together with its log row."),
			errhint(
				"A plain BEGIN and COMMIT around all statements make them one package."));
	if (IsA(statement, CopyStmt) && ((CopyStmt *) statement)->filename == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a package cannot COPY to or from the client"));
}

static bool
is_plain_transaction_command(RawStmt *raw, TransactionStmtKind kind)
{
	TransactionStmt *command = (TransactionStmt *) raw->stmt;

	return IsA(command, TransactionStmt) && command->options == NIL &&
		   !command->chain &&
		   (command->kind == TRANS_STMT_START ? TRANS_STMT_BEGIN
											  : command->kind) == kind;
}

/* The statements, without a BEGIN and a COMMIT around them all. */
static List *
parse_statements(Script *script)
{
	List *raws = pg_parse_query(script->run->request.sql);

	script->is_one_transaction =
		raws != NIL &&
		is_plain_transaction_command(linitial(raws), TRANS_STMT_BEGIN) &&
		is_plain_transaction_command(llast(raws), TRANS_STMT_COMMIT);
	return script->is_one_transaction
			   ? list_delete_first(list_delete_last(raws))
			   : raws;
}

static void
send_to_target(Statement *last)
{
	last->fills_target = true;
	if (has_returning_clause(last->raw->stmt))
		last->raw->stmt = select_returned_rows(last->raw->stmt);
	if (!IsA(last->raw->stmt, SelectStmt) ||
		table_created(last->raw->stmt) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"with a target, the last statement must be a query or have RETURNING"));
}

/* All statements of the run. */
Script *
script_parse(const Run *run)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 run->request.sql};
	Script *script = palloc0(sizeof(Script));
	ListCell *lc;

	script->run = run;
	error_context_stack = &callback;
	foreach(lc, parse_statements(script))
	{
		Statement *statement = palloc0(sizeof(Statement));

		statement->raw = lfirst(lc);
		statement->number = foreach_current_index(lc) + 1;
		check_kind(statement->raw->stmt);
		find_highest_parameter(walkable_part(statement->raw->stmt),
							   &statement->parameters);
		script->parameters = Max(script->parameters, statement->parameters);
		script->statements = lappend(script->statements, statement);
	}
	error_context_stack = callback.previous;

	if (script->statements == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sql must not be empty"));
	if (run->target.name != NULL)
		send_to_target(llast(script->statements));
	return script;
}

/* Is it a SET, which each package repeats for the statements after it? */
bool
is_setting(const Statement *statement)
{
	Node *node = statement->raw->stmt;

	return IsA(node, VariableSetStmt) &&
		   ((VariableSetStmt *) node)->kind != VAR_SET_MULTI;
}

/* The statements of the run's current section, after any earlier SET. */
Script *
script_of_section(const Run *run)
{
	const Section *section = &run->plan.section;
	Script *script = script_parse(run);
	ListCell *lc;

	script->statements =
		list_truncate(script->statements, list_length(script->statements) -
											  section->later_statements);
	foreach(lc, script->statements)
	{
		Statement *statement = lfirst(lc);

		if (statement->number <= section->first_statement &&
			!is_setting(statement))
			script->statements = foreach_delete_current(script->statements, lc);
	}
	return script;
}

static bool
is_temporary(RangeVar *name, bool if_missing)
{
	Oid relid;

	if (name->relpersistence == RELPERSISTENCE_TEMP ||
		(name->schemaname && strcmp(name->schemaname, "pg_temp") == 0))
		return true;
	relid = RangeVarGetRelid(name, NoLock, true);
	return OidIsValid(relid) ? get_rel_persistence(relid) == RELPERSISTENCE_TEMP
							 : if_missing;
}

/* The relations that a utility statement makes or changes, if its kind is known. */
static List *
relations_changed(Node *statement)
{
	List *names = NIL;
	ListCell *lc;

	switch (nodeTag(statement))
	{
		case T_ViewStmt:
			return list_make1(((ViewStmt *) statement)->view);
		case T_IndexStmt:
			return list_make1(((IndexStmt *) statement)->relation);
		case T_AlterTableStmt:
			return list_make1(((AlterTableStmt *) statement)->relation);
		case T_TruncateStmt:
			return ((TruncateStmt *) statement)->relations;
		case T_VacuumStmt:
			foreach(lc, ((VacuumStmt *) statement)->rels)
				names =
					lappend(names, lfirst_node(VacuumRelation, lc)->relation);
			return names;
		case T_DropStmt:
			if (((DropStmt *) statement)->removeType != OBJECT_TABLE)
				return NIL;
			foreach(lc, ((DropStmt *) statement)->objects)
				names = lappend(names, makeRangeVarFromNameList(lfirst(lc)));
			return names;
		default:
			return table_created(statement)
					   ? list_make1(table_created(statement))
					   : NIL;
	}
}

/* Is it a utility statement on temporary tables, and so the package's own business? */
bool
changes_only_temporary(Node *statement)
{
	List *names = relations_changed(statement);
	ListCell *lc;

	foreach(lc, names)
	{
		if (!is_temporary(lfirst(lc), IsA(statement, DropStmt)))
			return false;
	}
	return names != NIL;
}

typedef struct Analysis
{
	const Script *script;
	RawStmt *raw;
	const PackageValues *values;
	bool rewrites;
	List *queries;
} Analysis;

/*
 * Where a query has one that a selection can be put on: itself, or the SELECT of
 * CREATE TABLE AS, which the server can rewrite again without harm.  Else NULL.
 */
Query **
selectable_query(Query **query)
{
	CreateTableAsStmt *create = (CreateTableAsStmt *) (*query)->utilityStmt;

	if ((*query)->commandType != CMD_UTILITY)
		return query;
	return IsA(create, CreateTableAsStmt) && create->objtype == OBJECT_TABLE &&
				   castNode(Query, create->query)->commandType == CMD_SELECT &&
				   !((Query *) create->query)->hasModifyingCTE
			   ? (Query **) &create->query
			   : NULL;
}

List *
selectable_queries(List *queries)
{
	List *selectable = NIL;
	ListCell *lc;

	foreach(lc, queries)
	{
		Query **query = selectable_query((Query **) &lfirst(lc));

		if (query != NULL)
			selectable = lappend(selectable, *query);
	}
	return selectable;
}

/* A run that version 0.1.0 has prepared has no time of its own. */
static void
settle_times(const Run *run, Query **rewritten)
{
	Query **query = selectable_query(rewritten);
	CallStmt *call = (CallStmt *) (*rewritten)->utilityStmt;

	if (query != NULL && query != rewritten)
		*query = linitial(QueryRewrite(*query));
	if (run->plan.clock == 0)
		return;
	if (query != NULL)
		*query = (Query *) with_times_as_constants((Node *) *query);
	else if (IsA(call, CallStmt))
		call->funcexpr =
			(FuncExpr *) with_times_as_constants((Node *) call->funcexpr);
}

static void
analyze(void *arg)
{
	Analysis *analysis = arg;
	const Script *script = analysis->script;
	const PackageValues *values = analysis->values;
	Query *query = parse_analyze_fixedparams(
		copyObject(analysis->raw), script->run->request.sql,
		values ? values->types : NULL,
		values ? Min(values->count, script->parameters) : 0, NULL);
	ListCell *lc;

	analysis->queries =
		analysis->rewrites ? pg_rewrite_query(query) : list_make1(query);
	if (!analysis->rewrites)
		return;
	foreach(lc, analysis->queries)
		settle_times(script->run, (Query **) &lfirst(lc));
}

static List *
analyze_at_run_time(const Script *script, RawStmt *raw,
					const PackageValues *values, bool rewrites)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 script->run->request.sql};
	Analysis analysis = {script, raw, values, rewrites};

	error_context_stack = &callback;
	at_transaction_time(script->run->plan.clock, analyze, &analysis);
	error_context_stack = callback.previous;
	return analysis.queries;
}

/* "values" gives the types of $n, and may be NULL if there is none. */
Query *
statement_analyze(const Script *script, RawStmt *raw,
				  const PackageValues *values)
{
	return linitial(analyze_at_run_time(script, raw, values, false));
}

/* The statement itself, or else the INSERT that takes its rows to the target. */
Rewritten
statement_rewrite(const Script *script, Statement *statement,
				  const PackageValues *values, bool into_target)
{
	Rewritten rewritten = {statement->raw};

	if (statement->fills_target && into_target)
	{
		if (statement->raw != NULL)
			statement->columns = ExecCleanTargetListLength(
				statement_analyze(script, statement->raw, values)->targetList);
		rewritten.raw = target_insert(&script->run->target, statement->raw,
									  statement->columns);
	}
	rewritten.queries =
		analyze_at_run_time(script, rewritten.raw, values, true);
	return rewritten;
}
