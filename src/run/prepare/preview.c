/*
 * preview.c
 *	  Analyzing a run's statements before any of them has run.
 *
 * A statement can depend on a SET or a temporary table ahead of it.  So those are
 * rehearsed, without rows, in a subtransaction that is rolled back.  Other
 * utility statements are not, and what follows them may then fail to analyze.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "catalog/objectaddress.h"
#include "executor/executor.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/snapmgr.h"

#include "analysis/conflicts.h"
#include "run/prepare/preparation.h"

typedef struct Previewing
{
	Preparation *preparation;
	void (*action)(Preparation *);
	Preview *preview;
} Previewing;

/* Can the statement be split, listed or repeated in each package at all? */
static const char *
opacity_of(const Statement *statement)
{
	Node *node = statement->raw->stmt;
	bool is_temporary = changes_only_temporary(node);

	if (is_setting(statement) ||
		(walkable_part(node) == node && table_created(node) == NULL) ||
		(is_temporary &&
		 (table_created(node) != NULL || IsA(node, VacuumStmt) ||
		  IsA(node, DropStmt) ||
		  (IsA(node, IndexStmt) && !((IndexStmt *) node)->unique))))
		return NULL;
	return psprintf("%s cannot be cut into packages", CreateCommandName(node));
}

static Footprint *
footprint_of_utility(Query *analyzed)
{
	Node *utility = analyzed->utilityStmt;
	Query *contained = UtilityContainsQuery(utility);
	ListCell *lc;

	if (IsA(utility, CallStmt))
		return footprint_in_depth((Node *) ((CallStmt *) utility)->funcexpr);
	if (contained != NULL)
		return footprint_in_depth((Node *) QueryRewrite(copyObject(contained)));
	if (IsA(utility, DoStmt))
	{
		foreach(lc, ((DoStmt *) utility)->args)
		{
			if (strcmp(lfirst_node(DefElem, lc)->defname, "as") == 0)
				return footprint_of_code(defGetString(lfirst(lc)));
		}
	}
	return footprint_of(NULL);
}

/* Rows come in no order but that of the statement's own ORDER BY. */
static List *
queries_as_run(const Preparation *preparation, Statement *statement)
{
	Run run = *preparation->run;
	Script script = *preparation->script;

	/* A wrong order_by is to show before the run starts. */
	if (statement->fills_target && run.target.order_by != NULL)
		(void) statement_rewrite(&script, statement, preparation->values,
								 !target_is_made(&run.target));
	run.target.order_by = NULL;
	script.run = &run;
	return statement_rewrite(&script, statement, preparation->values,
							 !target_is_made(&run.target))
		.queries;
}

static void
analyze_statement(void *arg)
{
	Previewing *previewing = arg;
	Preparation *preparation = previewing->preparation;
	Preview *preview = previewing->preview;
	Statement *statement = preview->statement;
	List *queries;
	ListCell *lc;

	preview->analyzed = statement_analyze(preparation->script, statement->raw,
										  preparation->values);
	queries = queries_as_run(preparation, statement);
	preview->queries = selectable_queries(queries);
	foreach(lc, preview->queries)
		preview->footprints =
			lappend(preview->footprints, footprint_in_depth(lfirst(lc)));

	if (preview->analyzed->commandType == CMD_UTILITY &&
		preview->queries == NIL)
		preview->own = footprint_of_utility(preview->analyzed);
	else if (statement->fills_target)
		preview->own = footprint_in_depth(
			(Node *) statement_rewrite(preparation->script, statement,
									   preparation->values, false)
				.queries);
	else
		preview->own = list_length(preview->queries) == 1
						   ? linitial(preview->footprints)
						   : footprint_in_depth((Node *) preview->queries);

	if (preview->opacity == NULL && preview->queries == NIL &&
		IsA(preview->analyzed->utilityStmt ? preview->analyzed->utilityStmt
										   : (Node *) preview->analyzed,
			CreateTableAsStmt))
		preview->opacity =
			"CREATE TABLE AS has a query that cannot be cut into packages";
	preview->is_analyzed = true;
}

static void
rehearse_statement(void *arg)
{
	Previewing *previewing = arg;
	Preview *preview = previewing->preview;
	Node *utility = copyObject(preview->analyzed->utilityStmt);
	const PackageValues *values = previewing->preparation->values;
	ParamListInfo parameters = makeParamList(values ? values->count : 0);

	for (int i = 0; values != NULL && i < values->count; i++)
		parameters->params[i] = (ParamExternData){0, true, 0, values->types[i]};
	if (IsA(utility, CreateTableAsStmt))
		((CreateTableAsStmt *) utility)->into->skipData = true;
	sql_utility(utility, previewing->preparation->run->request.sql, parameters);
	preview->created = temporary_created(preview->statement->raw->stmt);
}

static List *
temporary_relations(void)
{
	List *relids = NIL;
	ListCell *lc;

	foreach(lc, temporary_objects())
	{
		ObjectAddress *object = lfirst(lc);

		if (object->classId == RelationRelationId)
			relids = lappend_oid(relids, object->objectId);
	}
	return relids;
}

/* Does one of the caller's temporary tables hide a lasting one? */
static void
refuse_hiding_temporaries(List *callers)
{
	ListCell *lc;
	ListCell *schema;

	foreach(lc, callers)
	{
		foreach(schema, fetch_search_path(false))
		{
			if (!isTempNamespace(lfirst_oid(schema)) &&
				OidIsValid(get_relname_relid(get_rel_name(lfirst_oid(lc)),
											 lfirst_oid(schema))))
				refuse_temporary_relation(lfirst_oid(lc));
		}
	}
}

/* In a worker, a function would find another table of that name, or none. */
static void
refuse_callers_temporaries(List *callers, const Footprint *footprint)
{
	ListCell *lc;

	foreach(lc, list_concat_copy(footprint->reads, footprint->writes))
	{
		Access *access = lfirst(lc);

		if (list_member_oid(callers, access->relid) &&
			(access->cause == CAUSE_STATEMENT ||
			 RelationIsVisible(access->relid)))
			refuse_temporary_relation(access->relid);
	}
	if (footprint->unknown_reader != NULL || footprint->unknown_writer != NULL)
		refuse_hiding_temporaries(callers);
}

static bool
is_rehearsed(const Statement *statement)
{
	Node *node = statement->raw->stmt;

	return is_setting(statement) ||
		   ((table_created(node) != NULL || IsA(node, ViewStmt) ||
			 IsA(node, AlterTableStmt)) &&
			changes_only_temporary(node));
}

/* After a statement that is not rehearsed, an error may just come too early. */
static void
make_preview(Previewing *previewing, bool *is_certain)
{
	Preparation *preparation = previewing->preparation;
	Preview *preview = previewing->preview;
	Statement *statement = preview->statement;

	preview->opacity = opacity_of(statement);
	if (*is_certain)
		analyze_statement(previewing);
	else if (!succeeds(analyze_statement, previewing))
		*preview = (Preview){statement,
							 "a statement depends on what an earlier one does"};

	if (preview->is_analyzed && is_rehearsed(statement) &&
		!succeeds(rehearse_statement, previewing))
		preview->opacity = "a statement depends on what an earlier one does";
	if (OidIsValid(preview->created))
		preparation->own_tables =
			lappend_oid(preparation->own_tables, preview->created);

	/* A function can create a table too. */
	*is_certain = *is_certain && preview->opacity == NULL &&
				  preview->own->unknown_writer == NULL &&
				  !could_see_own_writes((Node *) preview->queries);
}

static void
preview_and_act(void *arg)
{
	Previewing *previewing = arg;
	Preparation *preparation = previewing->preparation;
	const Run *run = preparation->run;
	List *callers = temporary_relations();
	bool is_certain = true;
	ListCell *lc;
	ListCell *footprint;

	preparation->previews = preparation->own_tables = NIL;
	foreach(lc, preparation->script->statements)
	{
		Statement *statement = lfirst(lc);

		if (statement->number <= run->plan.section.first_statement &&
			!is_setting(statement))
			continue;
		previewing->preview = palloc0(sizeof(Preview));
		previewing->preview->statement = statement;
		make_preview(previewing, &is_certain);
		preparation->previews =
			lappend(preparation->previews, previewing->preview);
	}

	foreach(lc, preparation->previews)
	{
		Preview *preview = lfirst(lc);

		foreach(footprint,
				lappend(list_copy(preview->footprints), preview->own))
		{
			if (preview->is_analyzed && !run->in_transaction &&
				preparation->purpose != PURPOSE_CONTINUE)
				refuse_callers_temporaries(callers, lfirst(footprint));
		}
	}
	previewing->action(preparation);
}

/* Call the action while the previews, and the tables that they need, exist. */
void
with_previews(Preparation *preparation, void (*action)(Preparation *))
{
	Previewing previewing = {preparation, action};

	if (list_length(preparation->script->statements) > 1 ||
		is_rehearsed(linitial(preparation->script->statements)))
		rehearse(preview_and_act, &previewing);
	else
		preview_and_act(&previewing);
}

static void
start_without_running(void *arg)
{
	Sql *sql = arg;
	QueryDesc *query = CreateQueryDesc(
		pg_plan_query(sql->query, sql->text, 0, NULL), sql->text,
		GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, NULL, 0);

	ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

/*
 * A right that is missing must show before an earlier section has committed.
 * Other errors may just come too early.
 */
void
check_rights_ahead(const Preparation *preparation, const Preview *preview)
{
	ListCell *lc;

	foreach(lc, copyObject(preview->queries))
	{
		Sql sql = {preparation->run->request.sql, lfirst(lc)};
		ErrorData *error = try_in_subtransaction(start_without_running, &sql);

		if (error != NULL &&
			(error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ||
			 error->sqlerrcode == ERRCODE_QUERY_CANCELED))
			ReThrowError(error);
	}
}

/* Those that are no SET. */
List *
working_previews(List *previews)
{
	List *working = NIL;
	ListCell *lc;

	foreach(lc, previews)
	{
		if (!is_setting(((Preview *) lfirst(lc))->statement))
			working = lappend(working, lfirst(lc));
	}
	return working;
}

/* Is the footprint known to write other than the script's temporary tables? */
bool
writes_lasting_rows(const Preparation *preparation, const Footprint *footprint)
{
	ListCell *lc;

	foreach(lc, footprint->writes)
	{
		if (!list_member_oid(preparation->own_tables,
							 ((Access *) lfirst(lc))->relid))
			return true;
	}
	return false;
}

/* The tables whose rows a statement copies, or sums up, into another one. */
static List *
tables_copied(const Preview *preview)
{
	List *copied = NIL;
	ListCell *read;
	ListCell *write;

	foreach(read, preview->own->reads)
	{
		Access *access = lfirst(read);
		bool copies = OidIsValid(preview->created) ||
					  preview->own->unknown_writer != NULL;

		foreach(write, preview->own->writes)
		{
			Access *written = lfirst(write);

			copies |= written->command == CMD_INSERT ||
					  (written->command == CMD_UPDATE &&
					   !relations_overlap(written->relid, access->relid));
		}
		if (copies && access->cause == CAUSE_STATEMENT)
			copied = lappend_oid(copied, access->relid);
	}
	return copied;
}

/* Does a statement delete from a table whose rows an earlier one has copied? */
bool
moves_rows(const Preparation *preparation, List *previews)
{
	List *copied = NIL;
	ListCell *lc;
	ListCell *write;

	foreach(lc, previews)
	{
		Preview *preview = lfirst(lc);

		if (!preview->is_analyzed)
			continue;
		foreach(write, preview->own->writes)
		{
			Access *access = lfirst(write);

			if (access->command == CMD_DELETE &&
				access->cause <= CAUSE_FOREIGN_KEY &&
				any_overlaps(copied, access->relid) &&
				!list_member_oid(preparation->own_tables, access->relid))
				return true;
		}
		copied = list_concat(copied, tables_copied(preview));
	}
	return false;
}

static void
find_reach(Preparation *preparation)
{
	ListCell *lc;
	ListCell *access;

	for_each_from(lc, preparation->previews, 1)
	{
		Preview *preview = lfirst(lc);
		Footprint *own = preview->own;

		if (own == NULL || own->unknown_reader != NULL ||
			own->unknown_writer != NULL ||
			(preview->opacity != NULL &&
			 !changes_only_temporary(preview->statement->raw->stmt)))
			return;
		foreach(access, list_concat_copy(own->reads, own->writes))
		{
			if (any_overlaps(preparation->watched,
							 ((Access *) lfirst(access))->relid))
				return;
		}
	}
	preparation->watched = NIL;
}

/* Might a statement after the section's first use one of these relations? */
bool
later_statements_reach(Script *script, const PackageValues *values,
					   List *relids)
{
	Run run = *script->run;
	Preparation preparation = {&run, script, PURPOSE_CONTINUE, .values = values,
							   .watched = relids};

	if (list_length(script->statements) == 1)
		return false;
	with_previews(&preparation, find_reach);
	return preparation.watched != NIL;
}
