/*
 * execute.c
 *	  Executing the statements of a run for the current package.
 *
 * A statement that writes without regard to its package would do the same work
 * once for each.  Where that does not show in the statement, it shows here, and
 * the package is rolled back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "analysis/reads.h"
#include "internals/compat.h"
#include "package/current.h"
#include "partitioning/limit.h"
#include "run/prepare/script.h"

/* What the statements of one package have done so far. */
typedef struct Pass
{
	Script *script;
	Execution *execution;
	ParamListInfo parameters;
	bool replays;
	bool rows_wait; /* in a recording of this pass's own */

	int position;		 /* of the current statement, from 1 */
	bool tied;			 /* some statement is tied to the package */
	bool tied_temporary; /* and has used a temporary table */
	bool has_written;
	uint64 written;
	uint64 returned;
	bool locked_rows; /* by the current statement, which counts as a write */
} Pass;

/* Rows that all statements in this process have written inside packages. */
static uint64 rows_written = 0;

static bool
writes_lasting_rows(const PlannedStmt *plan)
{
	return plan->commandType != CMD_SELECT && plan->resultRelations != NIL &&
		   get_rel_persistence(
			   rt_fetch(linitial_int(plan->resultRelations), plan->rtable)
				   ->relid) != RELPERSISTENCE_TEMP;
}

/* At the end of each statement inside a package, however deeply nested. */
void
count_rows_written(const QueryDesc *query)
{
	if (writes_lasting_rows(query->plannedstmt))
		rows_written += query->estate->es_processed;
}

static ParamListInfo
package_parameters(const Script *script)
{
	const PackageValues *values = &current_package->values;
	ParamListInfo list = makeParamList(Min(script->parameters, values->count));

	for (int i = 0; i < list->numParams; i++)
		list->params[i] = (ParamExternData){values->values[i], false,
											PARAM_FLAG_CONST, values->types[i]};
	return list;
}

/* Do the rows of statement number n go to the target, perhaps by way of a table? */
static bool
feeds_target(const Script *script, int n)
{
	Statement *statement = list_nth(script->statements, n);
	List *later = script_relations(script, n + 1);
	ListCell *lc;

	foreach(lc, list_difference_oid(script_relations_written(script, n + 1),
									script_relations_written(script, n)))
	{
		if (any_overlaps(later, lfirst_oid(lc)))
			return true;
	}
	return statement->fills_target ||
		   changes_only_temporary(statement->raw->stmt);
}

static void
check_groupings(const Script *script, int n, List *queries)
{
	const Run *run = script->run;
	ListCell *lc;

	foreach(lc, feeds_target(script, n) ? queries : NIL)
	{
		Query *query = lfirst(lc);
		ListCell *inner;

		foreach(inner, query->commandType == CMD_UTILITY
						   ? statement_queries(query)
						   : list_make1(query))
			target_check_grouping(&run->target, lfirst(inner),
								  script_relations_written(script, n),
								  run->plan.partitioning,
								  current_package->filters);
	}
}

/* A function may take a new snapshot, and a foreign server knows of none. */
static bool
sees_deletion(List *queries)
{
	return has_hidden_reads((Node *) queries) ||
		   (queries != NIL && reads_foreign_table(linitial(queries)));
}

static bool
replaces_slice(const Pass *pass, const Statement *statement)
{
	return statement->fills_target &&
		   pass->script->run->target.method == MODE_REPLACE;
}

/* Not before it is due, as it may need what earlier statements create. */
static void
prepare(const Pass *pass, Statement *statement)
{
	const char *sql = pass->script->run->request.sql;
	Oid *types = current_package->values.types;
	int count = pass->parameters->numParams;
	RawStmt *raw =
		statement_to_run(pass->script, statement, &current_package->values);
	CachedPlanSource *plans =
		CreateCachedPlan(raw, sql, CreateCommandTag(raw->stmt));
	List *queries = pg_analyze_and_rewrite_fixedparams(copyObject(raw), sql,
													   types, count, NULL);

	if (current_package->filters != NIL &&
		list_length(pass->script->statements) > 1 && !pass->replays)
		check_groupings(pass->script, pass->position - 1, queries);
	statement->sees_deletion = replaces_slice(pass, statement) &&
							   !pass->replays && sees_deletion(queries);

	CompleteCachedPlan(plans, queries, NULL, types, count, NULL, NULL, 0,
					   false);
	SaveCachedPlan(plans);
	statement->plans = plans;
	statement->selection.text = plans->query_string;
}

static void
attach_sink(const Pass *pass, const Statement *statement, QueryDesc *insert)
{
	BufFile *recording = pass->execution->recording;

	if (recording != NULL && list_length(statement->plans->query_list) > 1)
		ereport(ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change a target that has rules in one step"));

	if (recording != NULL && !pass->replays)
	{
		BufFileWrite(recording, unconstify(int *, &statement->columns),
					 sizeof(int));
		sink_record(insert, recording);
	}
	else if (insert->operation == CMD_INSERT && insert->plannedstmt->canSetTag)
		sink_write(insert, statement->plans->query_list, recording);
}

/* A user's own INSERT of many rows is written like that into a target. */
static bool
inserts_query(const PlannedStmt *plan)
{
	const Plan *rows = outerPlan(plan->planTree);

	return plan->commandType == CMD_INSERT && !plan->hasReturning &&
		   !plan->hasModifyingCTE && IsA(plan->planTree, ModifyTable) &&
		   !(IsA(rows, Result) && outerPlan(rows) == NULL);
}

/* Returns the rows that it has processed. */
static uint64
execute_plan(Pass *pass, const Statement *statement, PlannedStmt *plan)
{
	QueryDesc *query;
	uint64 rows;

	if (plan->commandType == CMD_UTILITY)
	{
		ProcessUtility(plan, statement->selection.text, true,
					   PROCESS_UTILITY_QUERY, pass->parameters, NULL,
					   None_Receiver, NULL);
		return 0;
	}

	query = CreateQueryDesc(plan, statement->selection.text,
							GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
							pass->parameters, NULL, 0);
	ExecutorStart(query, 0);
	if (statement->fills_target)
		attach_sink(pass, statement, query);
	else if (inserts_query(plan))
		sink_write(query, statement->plans->query_list, NULL);
	ExecutorRun(query, ForwardScanDirection, 0, true);
	rows = plan->canSetTag ? query->estate->es_processed : 0;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);

	pass->locked_rows = plan->commandType == CMD_SELECT &&
						plan->rowMarks != NIL && !plan->hasModifyingCTE;
	return rows;
}

/*
 * The first statement keeps the command id of the level's snapshot, so it does
 * not see other packages even if they have run in the same transaction.  Without
 * a target, the level has a snapshot only for that statement's spool.
 */
static void
push_snapshot(const Pass *pass, const Statement *statement)
{
	bool is_first = statement == linitial(pass->script->statements);
	Snapshot level = is_first || pass->script->run->target.name
						 ? pass->execution->snapshot
						 : NULL;

	PushCopiedSnapshot(level ? level : GetTransactionSnapshot());
	if (level == NULL || !is_first)
		UpdateActiveSnapshotCommandId();
}

/* What triggers write is not the work of the statement that fires them. */
static void
count_rows(Pass *pass, const Statement *statement, const PlannedStmt *plan,
		   uint64 rows, uint64 nested)
{
	if (pass->execution->only_records &&
		(plan->hasModifyingCTE ||
		 nested > (statement->fills_target ? rows : 0)))
		ereport(
			ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the query of an atomic run cannot write to other tables"),
			errdetail("A resumed run would write those rows again."),
			errhint(
				"Write in a statement of its own, or use in_transaction => true."));
	if (plan->commandType == CMD_SELECT)
		pass->returned = rows;
	if (statement->fills_target)
		pass->written = 0;
	if (statement->fills_target || writes_lasting_rows(plan))
	{
		pass->has_written = true;
		pass->written += rows;
	}
	else if (nested > 0)
	{
		pass->has_written = true;
		pass->written += nested;
	}
	check_row_limit(current_package->package, "writes", pass->written,
					pass->script->run->request.max_rows);
}

static void
execute_statement(Pass *pass, Statement *statement)
{
	const Run *run = pass->script->run;
	CachedPlan *plans;
	ListCell *lc;

	push_snapshot(pass, statement);
	if (statement->plans == NULL)
		prepare(pass, statement);

	/* The query's snapshot still shows the slice; if not, its rows must wait. */
	if (statement->sees_deletion && pass->execution->recording == NULL)
	{
		pass->execution->recording = BufFileCreateTemp(false);
		pass->rows_wait = true;
	}
	if (replaces_slice(pass, statement) &&
		(pass->execution->recording == NULL || pass->replays))
		slice_clear(&run->target, pass->execution->slice);

	selection_expect(&statement->selection,
					 statement == linitial(pass->script->statements)
						 ? pass->execution->spool
						 : NULL);
	plans = GetCachedPlan(statement->plans, pass->parameters,
						  CurrentResourceOwner, NULL);

	foreach(lc, plans->stmt_list)
	{
		uint64 before = rows_written;
		uint64 rows;

		if (foreach_current_index(lc) > 0)
			UpdateActiveSnapshotCommandId();
		rows = execute_plan(pass, statement, lfirst(lc));
		if (((PlannedStmt *) lfirst(lc))->canSetTag)
			count_rows(pass, statement, lfirst(lc), rows,
					   rows_written - before);
		CommandCounterIncrement();
	}

	ReleaseCachedPlan(plans, CurrentResourceOwner);
	selection_expect(NULL, NULL);
	PopActiveSnapshot();
}

pg_noreturn static void
refuse_repeated_work(const char *subject)
{
	ereport(
		ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("%s does not depend on its package", subject),
		errdetail("Every package would repeat the same work."),
		errhint(
			"Read the source, or use $1, partexec.in_package() or partexec.partition_id()."));
}

static void
execute_and_judge(Pass *pass, Statement *statement)
{
	bool several = list_length(pass->script->statements) > 1;
	bool is_private = several && (IsA(statement->raw->stmt, VacuumStmt) ||
								  changes_only_temporary(statement->raw->stmt));
	CommandId command = GetCurrentCommandId(false);
	int flags = MyXactFlags;
	bool used_temporary;
	bool tied;

	MyXactFlags &= ~XACT_FLAGS_ACCESSEDTEMPNAMESPACE;
	current_package->consulted = false;
	pass->locked_rows = false;
	execute_statement(pass, statement);
	used_temporary = MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE;
	MyXactFlags |= flags;

	statement->consults = current_package->consulted ||
						  (statement->consults && pass->execution->plans_kept);
	tied = statement->consults || statement->parameters > 0 ||
		   statement->selection.tie != TIE_NONE ||
		   current_package->partitioning->ncuts == 0 ||
		   (pass->tied_temporary && used_temporary);

	if (several && !tied && !is_private && !pass->locked_rows &&
		GetCurrentCommandId(false) != command)
		refuse_repeated_work(
			psprintf("statement %d writes, but", pass->position));
	pass->tied |= tied;
	pass->tied_temporary |= tied && used_temporary;
}

/* Needs an active snapshot. */
void
script_execute(Script *script, Execution *execution)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 script->run->request.sql};
	Pass pass = {script, execution, package_parameters(script)};
	uint64 all_filters =
		(UINT64CONST(1) << list_length(current_package->filters)) - 1;
	ListCell *lc;

	error_context_stack = &callback;
	foreach(lc, script->statements)
	{
		pass.position++;
		execute_and_judge(&pass, lfirst(lc));
	}
	error_context_stack = callback.previous;

	if (!pass.tied)
		refuse_repeated_work("the statement");
	if (current_package->filters_met != all_filters)
		ereport(
			ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("there is no place in the statement for the run's %s",
				   script->run->request.delta ? "delta" : "mask"),
			errhint("Use partexec.in_package() on the source's own columns."));

	if (!pass.has_written)
		check_row_limit(current_package->package, "returns", pass.returned,
						script->run->request.max_rows);
	execution->rows = pass.has_written ? pass.written : pass.returned;

	if (pass.rows_wait)
	{
		BufFileSeek(execution->recording, 0, 0, SEEK_SET);
		script_replay(script, execution);
	}
}

/* Write to the target what script_execute() has recorded. */
void
script_replay(Script *script, Execution *execution)
{
	Pass pass = {script, execution, makeParamList(0), true};

	buffile_read(execution->recording, &script->replay.columns, sizeof(int),
				 false);
	script->replay.fills_target = true;
	execute_statement(&pass, &script->replay);
	execution->rows = pass.written;
}

/*
 * Plan the first statement for the current package, and execute nothing.
 * Returns the queries that it is rewritten to.
 */
List *
script_probe(Script *script, Routing *probe, Tie *tie)
{
	Statement *first = linitial(script->statements);
	RawStmt *raw = statement_to_run(script, first, &current_package->values);
	List *queries = statement_queries(
		statement_analyze(script, raw, &current_package->values));
	Selection selection = first->selection;

	selection.text = script->run->request.sql;
	selection_probe(&selection, queries, package_parameters(script), probe);
	*tie = selection.tie;
	return queries;
}

static void
release_statement(Statement *statement)
{
	if (statement->plans != NULL)
		DropCachedPlan(statement->plans);
	statement->plans = NULL;
}

/* Drop the cached plans, also after an error. */
void
script_release(Script *script)
{
	ListCell *lc;

	selection_expect(NULL, NULL);
	foreach(lc, script->statements)
		release_statement(lfirst(lc));
	release_statement(&script->replay);
}
