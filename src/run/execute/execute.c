/*
 * execute.c
 *	  Executing the statements of a run's section for the current package.
 *
 * In a script that is run as written, a statement that writes without regard to
 * its package would do the same work once for each.  Where that has not shown in
 * the statement, it shows here, and the package is rolled back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "internals/compat.h"
#include "package/current.h"
#include "partitioning/limit.h"
#include "run/execute/execute.h"

/* What the statements of one package have done so far. */
typedef struct Pass
{
	Script *script;
	Execution *execution;
	ParamListInfo parameters;
	bool replays;
	bool rows_wait; /* in a recording of this pass's own */
	Temporaries temporaries;
	Snapshot shared_snapshot; /* of a script that moves rows */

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
plan_writes_lasting_rows(const PlannedStmt *plan)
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
	if (plan_writes_lasting_rows(query->plannedstmt))
		rows_written += query->estate->es_processed;
}

static void
attach_sink(const Pass *pass, const Statement *statement, const Ready *ready,
			QueryDesc *insert)
{
	BufFile *recording = pass->execution->recording;

	if (recording != NULL &&
		(list_length(ready->plans) > 1 || insert->operation != CMD_INSERT ||
		 target_has_rules(&pass->script->run->target)))
		refuse_target_with_rules(&pass->script->run->target);

	if (recording != NULL && !pass->replays)
	{
		BufFileWrite(recording, unconstify(int *, &statement->columns),
					 sizeof(int));
		sink_record(insert, recording);
	}
	else if (insert->operation == CMD_INSERT &&
			 insert->plannedstmt->canSetTag &&
			 !insert->plannedstmt->hasModifyingCTE)
		sink_write(insert, ready->evaluated, recording);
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
execute_plan(Pass *pass, const Statement *statement, const Ready *ready,
			 PlannedStmt *plan)
{
	const char *text = pass->script->run->request.sql;
	QueryDesc *query;
	uint64 rows;

	if (plan->commandType == CMD_UTILITY)
	{
		ProcessUtility(plan, text, true, PROCESS_UTILITY_QUERY,
					   pass->parameters, NULL, None_Receiver, NULL);
		return 0;
	}

	query = CreateQueryDesc(
		plan, text, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
		pass->parameters, ready->listed ? ready->listed->environment : NULL, 0);
	ExecutorStart(query, 0);
	if (statement->fills_target)
		attach_sink(pass, statement, ready, query);
	else if (inserts_query(plan))
		sink_write(query, ready->evaluated, NULL);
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
 * A script that copies rows and then deletes them must delete just those that it
 * has copied, so it has one snapshot.  If another transaction updates one in
 * between, the DELETE fails as under REPEATABLE READ.  The next attempt then keeps
 * writers off the table, and so cannot fail in that way, unless it is bound to the
 * level's snapshot.
 */
static bool
locks_out_writers(const Pass *pass)
{
	return pass->script->run->plan.section.moves_rows &&
		   current_package->attempt > 1 && pass->execution->snapshot == NULL;
}

static bool
deletes_as_copied(const Pass *pass, const PlannedStmt *plan)
{
	return pass->script->run->plan.section.moves_rows &&
		   !locks_out_writers(pass) &&
		   (plan->commandType == CMD_DELETE || plan->commandType == CMD_MERGE ||
			plan->hasModifyingCTE);
}

static void
keep_writers_off(const Script *script)
{
	ListCell *lc;

	foreach(lc, script->statements)
	{
		Node *node = ((Statement *) lfirst(lc))->raw->stmt;
		RangeVar *name = IsA(node, DeleteStmt) ? ((DeleteStmt *) node)->relation
						 : IsA(node, MergeStmt) ? ((MergeStmt *) node)->relation
												: NULL;
		Oid table =
			name ? RangeVarGetRelid(name, AccessShareLock, true) : InvalidOid;
		ListCell *member;

		if (!OidIsValid(table) ||
			pg_class_aclcheck(table, GetUserId(), ACL_DELETE) != ACLCHECK_OK)
			continue;
		foreach(member, find_all_inheritors(table, NoLock, NULL))
			LockRelationOid(lfirst_oid(member), ShareRowExclusiveLock);
	}
}

static uint64
execute_in_isolation(Pass *pass, const Statement *statement, const Ready *ready,
					 PlannedStmt *plan)
{
	int isolation = XactIsoLevel;
	volatile uint64 rows = 0;

	if (!deletes_as_copied(pass, plan))
		return execute_plan(pass, statement, ready, plan);

	XactIsoLevel = Max(isolation, XACT_REPEATABLE_READ);
	PG_TRY();
	{
		rows = execute_plan(pass, statement, ready, plan);
	}
	PG_FINALLY();
	{
		XactIsoLevel = isolation;
	}
	PG_END_TRY();
	return rows;
}

/*
 * The first statement keeps the command id of the level's snapshot, so it does
 * not see other packages even if they have run in the same transaction.  Without
 * a target, the level has a snapshot only for that statement's spool.
 */
static void
push_snapshot(Pass *pass, const Statement *statement)
{
	const Run *run = pass->script->run;
	bool is_first = statement == linitial(pass->script->statements);
	Snapshot shared = (is_first || run_fills_target(run)) &&
							  run->plan.section.list.storage == NULL
						  ? pass->execution->snapshot
						  : NULL;

	if (run->plan.section.moves_rows && !pass->replays &&
		walkable_part(statement->raw->stmt) != NULL)
	{
		if (pass->shared_snapshot == NULL)
			pass->shared_snapshot =
				RegisterSnapshot(shared ? shared : GetTransactionSnapshot());
		shared = pass->shared_snapshot;
	}

	PushCopiedSnapshot(shared ? shared : GetTransactionSnapshot());
	if (shared == NULL || !is_first)
		UpdateActiveSnapshotCommandId();
}

/* What triggers write is not the work of the statement that fires them. */
static void
count_rows(Pass *pass, const Statement *statement, const PlannedStmt *plan,
		   uint64 rows, uint64 nested)
{
	if (pass->script->run->plan.commits == COMMITS_RECORDED && !pass->replays &&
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
	if (statement->fills_target || plan_writes_lasting_rows(plan))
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

/* The query's snapshot still shows the slice; if not, its rows must wait. */
static void
make_room_in_target(Pass *pass, const Statement *statement, const Ready *ready)
{
	const Target *target = &pass->script->run->target;
	Execution *execution = pass->execution;
	Spool *source = spool_to_scan;

	if (!statement->fills_target || target->method != MODE_REPLACE)
		return;
	if (statement->sees_deletion && ready->feed == NULL &&
		execution->recording == NULL)
	{
		execution->recording = BufFileCreateTemp(false);
		pass->rows_wait = true;
	}
	if (execution->recording == NULL)
		execution->rows_deleted = slice_clear(target, execution->slice);
	spool_to_scan = source;
}

/* Later statements of a split must know what the temporary tables now hold. */
static void
note_temporaries(Pass *pass, const Statement *statement, const Ready *ready)
{
	Oid created =
		pass->replays ? InvalidOid : temporary_created(statement->raw->stmt);
	ListCell *lc;

	if (OidIsValid(created))
		pass->temporaries.tables =
			lappend_oid(pass->temporaries.tables, created);
	foreach(lc, ready->splits)
	{
		if (pass->temporaries.tables != NIL)
			(void) temporaries_note(&pass->temporaries, lfirst(lc), created);
	}
}

/* The statement's snapshot is taken once planning has locked its tables. */
static void
execute_statement(Pass *pass, Statement *statement)
{
	Spool *spool = statement == linitial(pass->script->statements)
					   ? pass->execution->spool
					   : NULL;
	Ready ready =
		statement_ready(pass->script, statement, spool, &pass->temporaries);
	ListCell *lc;

	push_snapshot(pass, statement);
	if (ready.feed != NULL)
		ready.listed = worklist_compute(
			ready.listing, pass->script->run->request.sql, ready.feed);
	make_room_in_target(pass, statement, &ready);

	foreach(lc, ready.plans)
	{
		PlannedStmt *plan = lfirst(lc);
		uint64 before = rows_written;
		uint64 rows;

		if (foreach_current_index(lc) > 0)
			UpdateActiveSnapshotCommandId();
		rows = execute_in_isolation(pass, statement, &ready, plan);
		if (plan->canSetTag)
			count_rows(pass, statement, plan, rows, rows_written - before);
		CommandCounterIncrement();
	}

	if (ready.cached != NULL)
		ReleaseCachedPlan(ready.cached, CurrentResourceOwner);
	if (ready.listed != NULL)
		tuplestore_end(ready.listed->rows);
	routing_expect(NULL, false);
	spool_to_scan = NULL;
	PopActiveSnapshot();
	note_temporaries(pass, statement, &ready);
}

pg_noreturn static void
refuse_repeated_work(const char *subject)
{
	ereport(ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s does not depend on its package", subject),
			errdetail("Every package would repeat the same work."),
			errhint("Leave out \"by\", and it is done once."));
}

/* For a script that is run as written. */
static void
execute_and_judge(Pass *pass, Statement *statement)
{
	bool several = list_length(pass->script->statements) > 1;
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
		   statement->dependence != DEPENDS_UNSEEN ||
		   (pass->tied_temporary && used_temporary);

	if (several && !tied && !statement->is_private && !pass->locked_rows &&
		GetCurrentCommandId(false) != command)
		refuse_repeated_work(
			psprintf("statement %d writes, but", statement->number));
	pass->tied |= tied;
	pass->tied_temporary |= tied && used_temporary;
}

static void
check_written_script(const Pass *pass)
{
	if (!pass->tied)
		refuse_repeated_work("the statement");
	if (current_package->filters_met !=
		(UINT64CONST(1) << list_length(current_package->filters)) - 1)
		ereport(
			ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("there is no place in the statement for the run's %s",
				   pass->script->run->request.delta ? "delta" : "mask"),
			errhint("Use partexec.in_package() on the source's own columns."));
}

/* Needs an active snapshot. */
void
script_execute(Script *script, Execution *execution)
{
	const Run *run = script->run;
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 run->request.sql};
	Pass pass = {script, execution, package_parameters(script)};
	bool is_written = run->plan.section.strategy == STRATEGY_AS_WRITTEN;
	ListCell *lc;

	if (locks_out_writers(&pass))
		keep_writers_off(script);

	error_context_stack = &callback;
	foreach(lc, script->statements)
	{
		if (is_written)
			execute_and_judge(&pass, lfirst(lc));
		else
			execute_statement(&pass, lfirst(lc));
	}
	error_context_stack = callback.previous;
	UnregisterSnapshot(pass.shared_snapshot);

	if (is_written)
		check_written_script(&pass);
	if (!pass.has_written)
		check_row_limit(current_package->package, "returns", pass.returned,
						run->request.max_rows);
	execution->rows = pass.has_written ? pass.written : pass.returned;

	if (pass.rows_wait)
	{
		BufFileSeek(execution->recording, 0, 0, SEEK_SET);
		execution->rows_deleted = script_clear(script, execution);
		script_replay(script, execution);
	}
}

/* Delete the slice that recorded rows will replace.  Returns how many rows it had. */
uint64
script_clear(Script *script, Execution *execution)
{
	Pass pass = {script, execution, NULL, true};
	uint64 rows;

	push_snapshot(&pass, &script->replay);
	rows = slice_clear(&script->run->target, execution->slice);
	PopActiveSnapshot();
	return rows;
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
