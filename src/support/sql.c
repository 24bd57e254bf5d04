/*
 * sql.c
 *	  Running the SQL that partexec builds, with the current user's rights.
 *
 * A query is analyzed from text and may then be given more conditions as
 * expression trees, so values never pass through SQL text.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "internals/compat.h"
#include "support/sql.h"

typedef struct HandlerReceiver
{
	DestReceiver receiver;
	RowHandler handler;
	void *arg;
	MemoryContext context;
} HandlerReceiver;

/*
 * An error context callback: positions are in this text, not in the client's.
 */
void
sql_error_position(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

static List *
analyze_all(const char *text)
{
	ErrorContextCallback callback = {error_context_stack, sql_error_position,
									 unconstify(char *, text)};
	List *statements = NIL;
	ListCell *lc;

	error_context_stack = &callback;
	foreach(lc, pg_parse_query(text))
	{
		Sql *sql = palloc0(sizeof(Sql));

		sql->text = text;
		sql->query = parse_analyze_fixedparams(lfirst(lc), text, NULL, 0, NULL);
		statements = lappend(statements, sql);
	}
	error_context_stack = callback.previous;
	return statements;
}

Sql *
sql_analyze(const char *text)
{
	return linitial(analyze_all(text));
}

/* Analyze a user's text, which must hold only queries that change nothing. */
List *
sql_analyze_queries(const char *text, const char *what)
{
	List *queries = analyze_all(text);
	ListCell *lc;

	foreach(lc, queries)
	{
		Sql *sql = lfirst(lc);

		if (sql->query->commandType != CMD_SELECT ||
			sql->query->hasModifyingCTE)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must be a query that only reads", what));
	}
	if (queries == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be empty", what));
	return queries;
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *receiver)
{
	HandlerReceiver *self = (HandlerReceiver *) receiver;
	MemoryContext old;
	bool more;

	slot_getallattrs(row);
	old = MemoryContextSwitchTo(self->context);
	more = self->handler(row, self->arg);
	MemoryContextSwitchTo(old);
	return more;
}

static PlannedStmt *
plan_rewritten(const Sql *sql, Query *query)
{
	return pg_plan_query(query, sql->text, CURSOR_OPT_PARALLEL_OK, NULL);
}

/* For a statement that no rule turns into several, such as a SELECT. */
PlannedStmt *
sql_plan(Sql *sql)
{
	return plan_rewritten(sql, linitial(QueryRewrite(sql->query)));
}

/* Under the active snapshot.  Returns the row count; the handler may be NULL. */
uint64
sql_execute(const Sql *sql, PlannedStmt *plan, RowHandler handler, void *arg)
{
	HandlerReceiver dest = {*None_Receiver, handler, arg, CurrentMemoryContext};
	QueryDesc *desc =
		CreateQueryDesc(plan, sql->text, GetActiveSnapshot(), InvalidSnapshot,
						&dest.receiver, NULL, sql->environment, 0);
	uint64 rows;

	if (handler != NULL)
		dest.receiver.receiveSlot = receive_row;

	ExecutorStart(desc, 0);
	ExecutorRun(desc, ForwardScanDirection, 0, true);
	rows = desc->estate->es_processed;
	ExecutorFinish(desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	return rows;
}

/* Run a utility statement as a part of another command. */
void
sql_utility(Node *statement, const char *text, ParamListInfo parameters)
{
	PlannedStmt *plan = makeNode(PlannedStmt);

	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = statement;
	plan->stmt_location = -1;
	ProcessUtility(plan, text, true, PROCESS_UTILITY_QUERY, parameters, NULL,
				   None_Receiver, NULL);
	CommandCounterIncrement();
}

/*
 * Plan and execute a statement, in parallel if the planner likes.  Each action of
 * a rule sees what those before it have done.
 */
uint64
sql_run(Sql *sql, RowHandler handler, void *arg)
{
	List *queries = QueryRewrite(sql->query);
	uint64 rows = 0;
	ListCell *lc;

	if (list_length(queries) > 1)
		PushCopiedSnapshot(GetActiveSnapshot());
	foreach(lc, queries)
	{
		Query *query = lfirst(lc);
		uint64 processed = 0;

		if (foreach_current_index(lc) > 0)
		{
			CommandCounterIncrement();
			UpdateActiveSnapshotCommandId();
		}
		if (query->commandType == CMD_UTILITY)
			sql_utility(query->utilityStmt, sql->text, NULL);
		else
			processed =
				sql_execute(sql, plan_rewritten(sql, query), handler, arg);
		if (query->canSetTag)
			rows = processed;
	}
	if (list_length(queries) > 1)
		PopActiveSnapshot();
	return rows;
}

/* Run statements of any kind.  Names and values must be quoted already. */
void
sql_command(const char *format, ...)
{
	StringInfoData text;
	MemoryContext context = CurrentMemoryContext;
	int needed;

	initStringInfo(&text);
	do
	{
		va_list args;

		va_start(args, format);
		needed = appendStringInfoVA(&text, format, args);
		va_end(args);
		enlargeStringInfo(&text, needed);
	} while (needed > 0);

	SPI_connect();
	if (SPI_execute(text.data, false, 0) < 0)
		elog(ERROR, "could not execute \"%s\"", text.data);
	SPI_finish();
	MemoryContextSwitchTo(context);
	pfree(text.data);
}

/*
 * Call the action, and return NULL.  If it fails, undo it and return the error,
 * which is allocated in the caller's memory context.
 */
ErrorData *
try_in_subtransaction(void (*action)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		action(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* Call the action, and then undo all that it has done.  An error is passed on. */
void
rehearse(void (*action)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *error;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	error = try_in_subtransaction(action, arg);
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error != NULL)
		ReThrowError(error);
}

/* Like try_in_subtransaction(), but says just whether it has worked. */
bool
succeeds(void (*action)(void *), void *arg)
{
	ErrorData *error = try_in_subtransaction(action, arg);

	if (error != NULL && (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
						  error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
						  error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED))
		ReThrowError(error);
	return error == NULL;
}

char *
relation_sql_name(Oid relid)
{
	return quote_qualified_identifier(
		get_namespace_name_or_temp(get_rel_namespace(relid)),
		get_rel_name(relid));
}

/* Change a setting until settings_pop() ends the current nesting level. */
void
setting_push(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
}

/*
 * Begin a nesting level in which values are written so that they read back
 * exactly under any settings.
 */
int
portable_settings_push(void)
{
	int nestlevel = NewGUCNestLevel();

	setting_push("DateStyle", "ISO");
	setting_push("IntervalStyle", "postgres");
	setting_push("extra_float_digits", "3");
	return nestlevel;
}

void
settings_pop(int nestlevel)
{
	AtEOXact_GUC(true, nestlevel);
}

/* A reference to entry number rti, for a FROM clause. */
RangeTblRef *
entry_reference(Index rti)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = (int) rti;
	return reference;
}

/* A range table entry for a subquery. */
RangeTblEntry *
subquery_entry(Query *query, const char *name)
{
	return addRangeTableEntryForSubquery(make_parsestate(NULL), query,
										 makeAlias(name, NIL), false, true)
		->p_rte;
}

/* An entry that has one row and no columns. */
RangeTblEntry *
empty_entry(void)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RESULT;
	rte->eref = makeAlias("*RESULT*", NIL);
	return rte;
}

/* A SELECT from one entry, which the targets know as varno 1. */
Query *
select_from_entry(RangeTblEntry *rte, List *targets)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = list_make1(rte);
	query->jointree = makeFromExpr(list_make1(entry_reference(1)), NULL);
	query->targetList = targets;
	return query;
}
