/*
 * bodies.c
 *	  The relations that a function can read and write.
 *
 * What a function does cannot be worked out, but what it could do can be
 * bounded.  A body in SQL or PL/pgSQL reaches only the relations and functions
 * that it names, unless it has EXECUTE.  So its words are looked up, and any
 * that could be a relation's name is taken for one.  That errs on the safe side
 * for every branch, and unlike a trial it runs none of the user's code.
 *
 * A body with EXECUTE, or in another language, could do anything.  A function
 * in C is taken to reach what its constant arguments name.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "analysis/survey.h"
#include "internals/scanner.h"
#include "support/arguments.h"
#include "support/catalog.h"
#include "support/sql.h"

/* The server's functions that run a query of their own. */
static const char *const querying_functions[] = {
	"cursor_to_xml",
	"database_to_xml",
	"database_to_xml_and_xmlschema",
	"query_to_xml",
	"query_to_xml_and_xmlschema",
	"schema_to_xml",
	"schema_to_xml_and_xmlschema",
	"table_to_xml",
	"table_to_xml_and_xmlschema",
	"ts_rewrite",
	"ts_stat",
	NULL};

/* Those that read or set what lasts for a connection or a transaction. */
static const char *const session_functions[] = {
	"currval", "lastval", "set_config", "setseed", "setval", NULL};

const char *const package_functions[] = {"current_package", "in_package",
										 "in_package_as", "partition_id", NULL};

/* Commands that can change any relation that they name. */
static const char *const sweeping_commands[] = {
	"alter", "cluster", "copy", "drop", "merge", "refresh", "truncate", NULL};

/* The words after which relations are read. */
static const char *const reading_words[] = {"from", "table", "using", NULL};

/* Those after which a statement of PL/pgSQL can begin. */
static const char *const opening_words[] = {"begin", "else", "loop", "then",
											NULL};

static const Token *
token_at(List *tokens, int n)
{
	static const Token none = {';', ""};

	return n >= 0 && n < list_length(tokens) ? list_nth(tokens, n) : &none;
}

static bool
is_word(List *tokens, int n, const char *word)
{
	return strcmp(token_at(tokens, n)->word, word) == 0;
}

static bool
is_among(List *tokens, int n, const char *const *words)
{
	return keyword_index(token_at(tokens, n)->word, words) >= 0;
}

static bool
begins_statement(List *tokens, int n)
{
	return token_at(tokens, n - 1)->kind == ';' ||
		   is_among(tokens, n - 1, opening_words);
}

static List *
relations_in_any_schema(const char *name)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	List *relids = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_relname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(name));
	scan =
		systable_beginscan(classes, ClassNameNspIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (!isOtherTempNamespace(form->relnamespace))
			relids = lappend_oid(relids, form->oid);
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return relids;
}

/* The tables and views that word number n could name. */
static List *
relations_named(const Survey *survey, List *tokens, int n)
{
	const char *name = token_at(tokens, n)->word;
	List *relids;
	ListCell *lc;

	if (token_at(tokens, n - 1)->kind == '.' &&
		!is_word(tokens, n - 2, "pg_temp"))
		relids = list_make1_oid(get_relname_relid(
			name, get_namespace_oid(token_at(tokens, n - 2)->word, true)));
	else if (survey->in_any_schema || token_at(tokens, n - 1)->kind == '.')
		relids = relations_in_any_schema(name);
	else
		relids = list_make1_oid(RelnameGetRelid(name));

	foreach(lc, relids)
	{
		char kind = get_rel_relkind(lfirst_oid(lc));

		if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE &&
			kind != RELKIND_VIEW && kind != RELKIND_MATVIEW &&
			kind != RELKIND_FOREIGN_TABLE)
			relids = foreach_delete_current(relids, lc);
	}
	return relids;
}

/* The columns that a SET clause after token number n could assign. */
static Bitmapset *
columns_set(List *tokens, int n, Oid relid)
{
	Bitmapset *columns = NULL;
	bool in_clause = false;
	int depth = 0;

	for (; token_at(tokens, n)->kind != ';' && depth >= 0; n++)
	{
		int before = token_at(tokens, n - 1)->kind;
		AttrNumber attnum = get_attnum(relid, token_at(tokens, n)->word);

		depth += (token_at(tokens, n)->kind == '(') -
				 (token_at(tokens, n)->kind == ')');
		if (is_word(tokens, n - 1, "set"))
			in_clause = true;
		else if (depth == 0 && is_word(tokens, n, "where"))
			in_clause = false;

		if (in_clause && attnum > 0 &&
			(before == ',' || before == '(' || is_word(tokens, n - 1, "set")))
			columns = bms_add_member(columns, attnum);
	}
	return columns;
}

/* The command that writes the relation which word number n names, if any. */
static CmdType
command_before(List *tokens, int n)
{
	while (token_at(tokens, n - 1)->kind == '.')
		n -= 2;
	n -= token_at(tokens, n - 1)->kind == '(' && is_word(tokens, n - 2, "only");
	n -= is_word(tokens, n - 1, "only");

	if (is_word(tokens, n - 1, "update"))
		return CMD_UPDATE;
	if (is_word(tokens, n - 1, "into") && is_word(tokens, n - 2, "insert"))
		return CMD_INSERT;
	if (is_word(tokens, n - 1, "from") && is_word(tokens, n - 2, "delete"))
		return CMD_DELETE;
	return CMD_SELECT;
}

static void
note_relation(const Survey *survey, List *tokens, int n, Oid relid, bool sweeps)
{
	CmdType command = command_before(tokens, n);
	Bitmapset *assigned = sweeps ? bms_make_singleton(ALL_COLUMNS)
						  : command == CMD_INSERT || command == CMD_UPDATE
							  ? columns_set(tokens, n, relid)
							  : NULL;

	if (command != CMD_INSERT)
		survey_hidden_read(survey, relid);
	if (sweeps || command == CMD_INSERT)
		survey_hidden_write(survey, relid, CMD_INSERT, NULL, InvalidOid);
	if (sweeps || command == CMD_DELETE)
		survey_hidden_write(survey, relid, CMD_DELETE, NULL, InvalidOid);
	if (assigned != NULL)
		survey_hidden_write(survey, relid, CMD_UPDATE, assigned, InvalidOid);
}

static void
survey_functions(const Survey *survey, List *functions)
{
	ListCell *lc;

	foreach(lc, functions)
		survey_function(survey, lfirst_oid(lc));
}

/* Without parentheses, as in "row.name", only a function of a row can be called. */
static List *
functions_named(const char *name, bool has_parentheses)
{
	CatCList *found =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	List *functions = NIL;

	for (int i = 0; i < found->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&found->members[i]->tuple);

		if (has_parentheses ||
			(form->pronargs > 0 &&
			 (type_is_rowtype(form->proargtypes.values[0]) ||
			  IsPolymorphicType(form->proargtypes.values[0]))))
			functions = lappend_oid(functions, form->oid);
	}
	ReleaseSysCacheList(found);
	return functions;
}

/* The functions of the users' operators that have this name. */
static List *
functions_of_operators(const char *name)
{
	CatCList *found = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));
	List *functions = NIL;

	for (int i = 0; i < found->n_members; i++)
	{
		Oid function =
			((Form_pg_operator) GETSTRUCT(&found->members[i]->tuple))->oprcode;

		if (function >= FirstNormalObjectId)
			functions = lappend_oid(functions, function);
	}
	ReleaseSysCacheList(found);
	return functions;
}

/* Note that the current agent could do anything. */
void
survey_unknown(const Survey *survey)
{
	survey->footprint->triggers_keep_state |= survey->in_trigger;
	if (survey->cause == CAUSE_STABLE)
		survey->footprint->unknown_reader = survey->agent;
	else
		survey->footprint->unknown_writer = survey->agent;
}

static void
survey_tokens(const Survey *outer, List *tokens)
{
	Survey survey = *outer;
	bool reads = false; /* these two hold up to the next semicolon */
	bool sweeps = false;

	for (int n = 0; n < list_length(tokens); n++)
	{
		const Token *token = token_at(tokens, n);
		ListCell *lc;

		if (token->kind == ';')
			reads = sweeps = false;
		if (token->kind != TOKEN_WORD && token->word[0] != '\0')
			survey_functions(&survey, functions_of_operators(token->word));
		if (token->kind != TOKEN_WORD)
			continue;

		survey.in_any_schema |= is_word(tokens, n, "search_path") ||
								is_word(tokens, n, "set_config");
		if (is_word(tokens, n, "execute") ||
			(is_word(tokens, n, "do") && begins_statement(tokens, n)))
			survey_unknown(&survey);
		if ((is_word(tokens, n, "set") || is_word(tokens, n, "reset")) &&
			begins_statement(tokens, n))
			survey.footprint->session_writer = survey.agent;
		if (token_at(tokens, n + 1)->kind == '(' ||
			token_at(tokens, n - 1)->kind == '.')
			survey_functions(
				&survey, functions_named(token->word,
										 token_at(tokens, n + 1)->kind == '('));

		if ((reads || sweeps || command_before(tokens, n) != CMD_SELECT) &&
			token_at(tokens, n + 1)->kind != '.' &&
			token_at(tokens, n + 1)->kind != '%')
		{
			foreach(lc, relations_named(&survey, tokens, n))
				note_relation(&survey, tokens, n, lfirst_oid(lc), sweeps);
		}
		reads |= is_among(tokens, n, reading_words);
		sweeps |= is_among(tokens, n, sweeping_commands);
	}
}

typedef struct Scanning
{
	const char *text;
	List *tokens;
} Scanning;

static void
scan_text(void *arg)
{
	Scanning *scanning = arg;

	scanning->tokens = scan_tokens(scanning->text);
}

/* Text that is not SQL has no tokens: no query can come of it. */
static List *
tokens_of(const char *text)
{
	Scanning scanning = {text};

	return succeeds(scan_text, &scanning) ? scanning.tokens : NIL;
}

/* Follow what a text in SQL or PL/pgSQL names. */
void
survey_text(const Survey *survey, const char *text)
{
	Assert(survey->cause != CAUSE_STATEMENT);
	survey_tokens(survey, tokens_of(text));
}

typedef enum Language
{
	LANGUAGE_C,
	LANGUAGE_READABLE,
	LANGUAGE_OTHER
} Language;

typedef struct Body
{
	Language language;
	char *text;		   /* if it is readable */
	Node *defaults;	   /* of its arguments, which the planner adds to a call */
	bool has_own_path; /* it may look up names in other schemas */
} Body;

static Body
body_of(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	Body body = {LANGUAGE_OTHER};
	bool isnull;

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	body.has_own_path =
		form->prosecdef || !heap_attisnull(tuple, Anum_pg_proc_proconfig, NULL);

	if (form->pronargdefaults > 0)
		body.defaults = stringToNode(TextDatumGetCString(SysCacheGetAttr(
			PROCOID, tuple, Anum_pg_proc_proargdefaults, &isnull)));

	if (form->prolang == INTERNALlanguageId || form->prolang == ClanguageId)
		body.language = LANGUAGE_C;
	else if (form->prolang == SQLlanguageId ||
			 strcmp(get_language_name(form->prolang, false), "plpgsql") == 0)
	{
		body.language = LANGUAGE_READABLE;
		body.text = TextDatumGetCString(
			heap_attisnull(tuple, Anum_pg_proc_prosqlbody, NULL)
				? SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull)
				: DirectFunctionCall1(pg_get_function_sqlbody,
									  ObjectIdGetDatum(function)));
	}
	ReleaseSysCache(tuple);
	return body;
}

/* Inside a function, the connection's state matters only to other statements. */
static void
note_own_function(const Survey *survey, Oid function)
{
	Footprint *footprint = survey->footprint;
	const char *name = get_func_name(function);

	if (keyword_index(name, querying_functions) >= 0)
		footprint->unknown_reader = psprintf("function \"%s\"", name);
	footprint->triggers_keep_state |=
		survey->in_trigger && function == F_NEXTVAL;
	footprint->draws |= func_volatile(function) == PROVOLATILE_VOLATILE &&
						function != F_CLOCK_TIMESTAMP;

	if (keyword_index(name, session_functions) < 0)
		return;
	if (survey->cause == CAUSE_STATEMENT)
		footprint->session_agent = psprintf("function \"%s\"", name);
	else if (function == F_CURRVAL || function == F_LASTVAL)
		footprint->session_reader = survey->agent;
	else
		footprint->session_writer = survey->agent;
}

/* An aggregate does its work through other functions. */
static void
survey_aggregate(const Survey *survey, Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	List *parts = NIL;

	if (tuple != NULL)
	{
		Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);

		parts =
			list_concat(list_make3_oid(form->aggtransfn, form->aggfinalfn,
									   form->aggcombinefn),
						list_make3_oid(form->aggmtransfn, form->aggminvtransfn,
									   form->aggmfinalfn));
		ReleaseSysCache(tuple);
	}
	survey_functions(survey,
					 list_difference_oid(parts, list_make1_oid(InvalidOid)));
}

/* Follow a function that the statement, or the current agent, calls. */
void
survey_function(const Survey *outer, Oid function)
{
	Survey survey = *outer;
	Body body;

	if (function < FirstNormalObjectId)
	{
		note_own_function(outer, function);
		return;
	}

	/* A volatile function takes its own snapshot, whoever calls it. */
	if (func_volatile(function) == PROVOLATILE_VOLATILE)
		survey.cause = CAUSE_VOLATILE;
	else if (outer->cause == CAUSE_STATEMENT)
		survey.cause = CAUSE_STABLE;
	if (outer->cause == CAUSE_STATEMENT || outer->agent == NULL)
		survey.agent = psprintf("function \"%s\"", get_func_name(function));

	check_stack_depth();
	if (list_member_oid(survey.followed[survey.cause], function))
		return;
	survey.followed[survey.cause] =
		lappend_oid(survey.followed[survey.cause], function);

	body = body_of(function);
	survey_node(&survey, body.defaults);
	survey_aggregate(&survey, function);
	survey.in_any_schema |= body.has_own_path;
	if (is_partexec_function(function, NULL))
		survey.footprint->consults |=
			outer->cause != CAUSE_STATEMENT &&
			keyword_index(get_func_name(function), package_functions) >= 0;
	else if (body.language == LANGUAGE_READABLE)
		survey_text(&survey, body.text);
	else if (body.language == LANGUAGE_C)
		survey.footprint->draws |=
			func_volatile(function) == PROVOLATILE_VOLATILE;
	else if (func_volatile(function) != PROVOLATILE_IMMUTABLE)
		survey_unknown(&survey);
}

/* Is the word NEW at token number n assigned to, as a whole or in one field? */
static bool
is_assigned(List *tokens, int n)
{
	if (begins_statement(tokens, n) || is_word(tokens, n - 1, "foreach") ||
		is_word(tokens, n - 1, "for") || is_word(tokens, n - 1, "diagnostics"))
		return token_at(tokens, n + 1)->kind != '.' ||
			   token_at(tokens, n + 3)->kind == TOKEN_ASSIGN ||
			   token_at(tokens, n + 3)->kind == '[' ||
			   token_at(tokens, n + 3)->kind == '.' ||
			   !begins_statement(tokens, n);

	/* Go back through the list that follows INTO or FOR, or the arguments of CALL. */
	for (n--; token_at(tokens, n)->kind != ';'; n--)
	{
		if (is_word(tokens, n, "into") || is_word(tokens, n, "call"))
			return !is_word(tokens, n - 1, "insert");
		if (token_at(tokens, n)->kind == TOKEN_WORD &&
			(is_word(tokens, n, "from") || is_word(tokens, n, "where") ||
			 is_word(tokens, n, "select") ||
			 is_among(tokens, n, opening_words)))
			return false;
	}
	return false;
}

/* Does RETURN, at token number n, give back anything but NEW or no row? */
static bool
returns_other_row(List *tokens, int n)
{
	static const char *const usual[] = {"new", "null", "old", NULL};

	if (is_word(tokens, n + 1, "coalesce"))
		return !is_word(tokens, n + 3, "new");
	return !is_among(tokens, n + 1, usual) ||
		   token_at(tokens, n + 2)->kind != ';';
}

/*
 * The columns that a BEFORE ROW trigger could give other values.  One in C is
 * taken to set those that its arguments name.
 */
Bitmapset *
columns_set_by_trigger(Oid function, Oid relid, char **arguments, int count)
{
	Body body = body_of(function);
	List *tokens = body.text ? tokens_of(body.text) : NIL;
	Bitmapset *columns = NULL;

	if (body.language == LANGUAGE_OTHER)
		return bms_make_singleton(ALL_COLUMNS);
	for (int i = 0; body.language == LANGUAGE_C && i < count; i++)
	{
		if (get_attnum(relid, arguments[i]) > 0)
			columns = bms_add_member(columns, get_attnum(relid, arguments[i]));
	}

	for (int n = 0; n < list_length(tokens); n++)
	{
		bool has_field = token_at(tokens, n + 1)->kind == '.';
		AttrNumber field = get_attnum(relid, token_at(tokens, n + 2)->word);

		if (is_word(tokens, n, "return") && returns_other_row(tokens, n))
			columns = bms_add_member(columns, ALL_COLUMNS);
		else if ((is_word(tokens, n, "new") || is_word(tokens, n, "old")) &&
				 (!has_field || field > 0) && is_assigned(tokens, n))
			columns = bms_add_member(columns, has_field ? field : ALL_COLUMNS);
	}
	return columns;
}
