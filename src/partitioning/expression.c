/*
 * expression.c
 *	  Keys that are expressions: reading, checking and storing them.
 *
 * A user's text is parsed once, under the user's settings.  What is kept is the
 * server's deparsed form of it, which is only written and read under the fixed
 * settings of expression_settings_push(), so no later search_path has a say.
 * Text survives a dump and an upgrade, which a node tree would not.  Columns
 * are kept apart from the text, by number, so that a key follows their renames.
 *
 * In all trees here, the relation is range table entry number 1.
 */
#include "postgres.h"

#include "access/relation.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "partitioning/expression.h"
#include "partitioning/operands.h"
#include "support/sql.h"

/* What expression_with_columns() puts in the place of which column. */
typedef struct Replacement
{
	List *attnums;
	List *columns;
} Replacement;

/*
 * Begin a nesting level of settings under which a deparsed expression has the
 * same text and the same meaning in every session.  settings_pop() ends it.
 */
int
expression_settings_push(void)
{
	int nestlevel = portable_settings_push();

	setting_push("search_path", "pg_catalog, pg_temp");
	setting_push("standard_conforming_strings", "on");
	setting_push("quote_all_identifiers", "off");
	setting_push("array_nulls", "on");
	setting_push("bytea_output", "hex");
	setting_push("lc_monetary", "C");
	setting_push("TimeZone", "UTC");
	return nestlevel;
}

/* The numbers of the columns that an expression reads, each once. */
List *
expression_columns(Expr *expr)
{
	List *attnums = NIL;
	ListCell *lc;

	foreach(lc, pull_var_clause((Node *) expr, 0))
		attnums =
			list_append_unique_int(attnums, lfirst_node(Var, lc)->varattno);
	return attnums;
}

/* The mutator of expression_with_columns(). */
static Node *
replace_columns(Node *node, Replacement *replacement)
{
	ListCell *attnum;
	ListCell *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, replace_columns, replacement);

	forboth(attnum, replacement->attnums, column, replacement->columns)
	{
		if (lfirst_int(attnum) == ((Var *) node)->varattno)
			return copyObject((Node *) lfirst(column));
	}
	elog(ERROR, "no replacement for column %d", ((Var *) node)->varattno);
}

/*
 * Copy an expression, with other expressions in the place of its columns.
 * "columns" has one for each of expression_columns(), in that order.
 */
Expr *
expression_with_columns(Expr *expr, List *columns)
{
	Replacement replacement = {expression_columns(expr), columns};

	Assert(list_length(columns) == list_length(replacement.attnums));
	return (Expr *) replace_columns((Node *) expr, &replacement);
}

/*
 * Deparse an expression over a relation's columns.  The text can be the operand
 * of any operator, and must be read under expression_settings_push().
 */
char *
expression_sql(Oid relid, Expr *expr)
{
	int nestlevel = expression_settings_push();
	char *sql = deparse_expression(
		(Node *) expr, deparse_context_for(get_rel_name(relid), relid), false,
		true);

	settings_pop(nestlevel);
	return sql;
}

/* Run the grammar.  A syntax error gives NULL, and its message in *problem. */
static SelectStmt *
parse_select_list(const char *text, char **problem)
{
	MemoryContext context = CurrentMemoryContext;
	List *volatile statements = NIL;

	/* The grammar holds no resource that a subtransaction would release. */
	PG_TRY();
	{
		statements = raw_parser(text, RAW_PARSE_PLPGSQL_EXPR);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_SYNTAX_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		*problem = CopyErrorData()->message;
		FlushErrorState();
	}
	PG_END_TRY();

	if (statements == NIL)
		return NULL;
	return castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
}

/*
 * The raw tree of a text that is exactly one expression, or NULL.  The grammar
 * also accepts a list, an alias and the clauses of a SELECT.
 */
static Node *
parse_one_expression(const char *text, char **problem)
{
	SelectStmt *select = parse_select_list(text, problem);
	SelectStmt *bare = makeNode(SelectStmt);

	if (select == NULL)
		return NULL;
	bare->targetList = select->targetList;
	if (!equal(select, bare) || list_length(select->targetList) != 1 ||
		linitial_node(ResTarget, select->targetList)->name != NULL)
		return NULL;
	return linitial_node(ResTarget, select->targetList)->val;
}

/* The server refuses subqueries, and aggregate, window and set functions. */
static Expr *
analyze_expression(ParseState *pstate, Node *raw)
{
	Node *expr = transformExpr(pstate, raw, EXPR_KIND_PARTITION_EXPRESSION);
	ListCell *lc;

	assign_expr_collations(pstate, expr);
	foreach(lc, expression_columns((Expr *) expr))
	{
		if (lfirst_int(lc) <= 0)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"a key expression cannot read a system column or a whole row"));
	}
	return (Expr *) expr;
}

/* Is the raw tree a single word or number, and so meant as a column's name? */
static bool
is_single_token(Node *raw)
{
	return IsA(raw, A_Const) || IsA(raw, SQLValueFunction) ||
		   (IsA(raw, ColumnRef) &&
			list_length(((ColumnRef *) raw)->fields) == 1);
}

/*
 * Analyze a user's text as an expression over the source's columns, under the
 * current settings.  No function is run, and the expression is not yet known to
 * be fit for a key.
 *
 * Returns NULL if the text is not one expression, or is a mere name.  *problem
 * is then the message of the syntax error, or NULL if there was none.
 */
Expr *
expression_from_user(Oid source, const char *text, char **problem)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 unconstify(char *, text)};
	ParseState *pstate = make_parsestate(NULL);
	Relation rel;
	Node *raw;
	Expr *expr;

	*problem = NULL;
	raw = parse_one_expression(text, problem);
	if (raw == NULL || is_single_token(raw))
		return NULL;

	rel = relation_open(source, AccessShareLock);
	pstate->p_sourcetext = text;
	addNSItemToQuery(pstate,
					 addRangeTableEntryForRelation(pstate, rel, AccessShareLock,
												   NULL, false, true),
					 false, true, true);
	relation_close(rel, NoLock);

	error_context_stack = &callback;
	expr = analyze_expression(pstate, raw);
	error_context_stack = callback.previous;
	return expr;
}

/*
 * Refuse an expression that cannot be a key.  As for an index, immutability is
 * judged after default arguments are filled in and SQL functions are inlined.
 */
static void
check_fit_for_key(Oid source, Expr *expr)
{
	Oid type = exprType((Node *) expr);

	if (contain_mutable_functions(
			(Node *) expression_planner(copyObject(expr))))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("key expression %s is not immutable",
				   expression_sql(source, expr)),
			errdetail(
				"A row must stay in its package, whatever the time and the settings are."));
	if (expression_columns(expr) == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("key expression %s reads no column of \"%s\"",
					   expression_sql(source, expr), get_rel_name(source)));
	if (get_typtype(type) == TYPTYPE_PSEUDO)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("key expression %s has pseudo-type %s",
					   expression_sql(source, expr), format_type_be(type)),
				errhint("Give several keys as an array of texts."));
	if (type_is_collatable(type) && !OidIsValid(exprCollation((Node *) expr)))
		ereport(
			ERROR, errcode(ERRCODE_INDETERMINATE_COLLATION),
			errmsg("could not determine the collation of key expression %s",
				   expression_sql(source, expr)),
			errhint("Use the COLLATE clause to set the collation explicitly."));
}

/* A parser hook that turns $n into the nth of a list of Vars. */
static Node *
column_for_parameter(ParseState *pstate, ParamRef *parameter)
{
	List *columns = pstate->p_ref_hook_state;

	if (parameter->number < 1 || parameter->number > list_length(columns))
		return NULL;
	return copyObject((Node *) list_nth(columns, parameter->number - 1));
}

/* An error context callback that names the stored expression being read. */
static void
stored_expression_context(void *sql)
{
	errcontext("key expression %s of the partitioning", (char *) sql);
}

/* Analyze a stored expression, all of whose columns exist. */
static Expr *
analyze_stored(Oid source, const StoredExpression *stored)
{
	ErrorContextCallback callback = {error_context_stack,
									 stored_expression_context,
									 stored_expression_sql(source, stored)};
	int nestlevel = expression_settings_push();
	ParseState *pstate = make_parsestate(NULL);
	char *problem = NULL;
	List *columns = NIL;
	Node *raw = parse_one_expression(stored->text, &problem);
	Expr *expr;
	ListCell *lc;

	Assert(callback.arg != NULL);
	error_context_stack = &callback;
	if (raw == NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a key must be exactly one expression"));

	foreach(lc, stored->attnums)
		columns = lappend(columns, column_var(source, 1, lfirst_int(lc)));
	pstate->p_paramref_hook = column_for_parameter;
	pstate->p_ref_hook_state = columns;
	expr = analyze_expression(pstate, raw);

	error_context_stack = callback.previous;
	settings_pop(nestlevel);
	return expr;
}

/* Deparse an expression with parameters in the place of its columns. */
static StoredExpression *
stored_form(Oid source, Expr *expr)
{
	StoredExpression *stored = palloc(sizeof(StoredExpression));
	List *parameters = NIL;
	ListCell *lc;

	stored->attnums = expression_columns(expr);
	foreach(lc, stored->attnums)
	{
		Param *parameter = makeNode(Param);

		parameter->paramkind = PARAM_EXTERN;
		parameter->paramid = foreach_current_index(lc) + 1;
		parameter->location = -1;
		get_atttypetypmodcoll(source, lfirst_int(lc), &parameter->paramtype,
							  &parameter->paramtypmod, &parameter->paramcollid);
		parameters = lappend(parameters, parameter);
	}
	stored->text =
		expression_sql(source, expression_with_columns(expr, parameters));
	return stored;
}

/*
 * Check a user's expression, and put it into the form that a definition keeps.
 *
 * NULLIF, IS DISTINCT FROM and a simple CASE have no syntax for the schema of
 * their operator, so the deparsed text can mean something else.  That is found
 * by reading it back.
 */
StoredExpression *
expression_store(Oid source, Expr *expr)
{
	StoredExpression *stored;

	check_fit_for_key(source, expr);
	stored = stored_form(source, expr);
	if (!equal(expression_planner(copyObject(expr)),
			   expression_planner(analyze_stored(source, stored))))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("key expression %s depends on search_path",
				   expression_sql(source, expr)),
			errhint(
				"Write its comparisons with operators, instead of NULLIF, IS DISTINCT FROM or CASE with an operand."));
	return stored;
}

/*
 * Turn a stored expression, all of whose columns exist, into a tree.  It is
 * checked again, as it can have been typed in, and functions can be altered.
 */
Expr *
expression_load(Oid source, const StoredExpression *stored)
{
	Expr *expr = analyze_stored(source, stored);

	check_fit_for_key(source, expr);
	return expr;
}

/*
 * The name of the key that an expression makes: its text, once it has been
 * stored and read back, which can move a cast.  Keys are matched with columns
 * by name, so the result is never the name of one of the source's columns.
 */
char *
expression_name(Oid source, Expr *expr)
{
	char *name = expression_sql(
		source, analyze_stored(source, stored_form(source, expr)));

	while (strlen(name) < NAMEDATALEN &&
		   get_attnum(source, name) != InvalidAttrNumber)
		name = psprintf("(%s)", name);
	return name;
}

/* Are two stored expressions the same?  NULL equals only NULL. */
bool
stored_expressions_equal(const StoredExpression *a, const StoredExpression *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return strcmp(a->text, b->text) == 0 && equal(a->attnums, b->attnums);
}

/*
 * A stored expression with the current names of its columns, for people to
 * read, or NULL if a column has been dropped.
 *
 * The text is not parsed: that could fail, or run the checks of a domain with
 * the rights of a role that only looks at another's definition.
 */
char *
stored_expression_sql(Oid source, const StoredExpression *stored)
{
	StringInfoData sql;
	char quote = '\0';
	ListCell *lc;

	foreach(lc, stored->attnums)
	{
		if (!column_exists(source, lfirst_int(lc)))
			return NULL;
	}

	initStringInfo(&sql);
	for (char *c = stored->text; *c != '\0';)
	{
		char *end = c;
		long n = *c == '$' && quote == '\0' ? strtol(c + 1, &end, 10) : 0;

		if (n >= 1 && n <= list_length(stored->attnums))
		{
			AttrNumber attnum = list_nth_int(stored->attnums, (int) n - 1);

			appendStringInfoString(
				&sql, quote_identifier(get_attname(source, attnum, false)));
			c = end;
			continue;
		}
		if (*c == quote)
			quote = '\0';
		else if (quote == '\0' && (*c == '\'' || *c == '"'))
			quote = *c;
		appendStringInfoChar(&sql, *c++);
	}
	return sql.data;
}
