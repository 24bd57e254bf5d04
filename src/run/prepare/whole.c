/*
 * whole.c
 *	  Refusing to make one long transaction of a large change, unless asked to.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"

#include "run/prepare/preparation.h"

#define MAX_WHOLE_ROWS 100000

/* A query with side effects is not run, so the planner's estimate must do. */
static bool
changes_too_many(const Preparation *preparation, Query *level)
{
	Sql sql = {preparation->run->request.sql};
	Query *query = copyObject(level);
	PlannedStmt *plan;
	bool can_count;

	if (footprint_of((Node *) query)->reads_cte &&
		(query->cteList == NIL || query->hasModifyingCTE))
		return false;
	if (preparation->filters != NIL)
		(void) select_by_filters(query, preparation->source,
								 preparation->filters);

	query = changed_rows_query(query, MAX_WHOLE_ROWS + 1);
	query->hasModifyingCTE = false;
	query->cteList =
		footprint_of((Node *) query)->writes != NIL ? NIL : query->cteList;
	can_count = !contain_volatile_functions((Node *) query) &&
				!footprint_of((Node *) query)->locks_rows;
	plan = pg_plan_query(query, sql.text, CURSOR_OPT_PARALLEL_OK, NULL);
	return (can_count ? (double) sql_execute(&sql, plan, NULL, NULL)
					  : plan->planTree->plan_rows) > MAX_WHOLE_ROWS;
}

/* Estimates can be too low, but a table much smaller than the limit is safe. */
static bool
may_be_large(Oid table)
{
	return source_pages(table) < 0 ||
		   source_rows(table) > MAX_WHOLE_ROWS / 10.0;
}

static Oid
large_change_in(const Preparation *preparation, const Footprint *footprint)
{
	ListCell *lc;

	foreach(lc, footprint->writes)
	{
		Access *write = lfirst(lc);

		if (write->cause == CAUSE_STATEMENT && write->command != CMD_INSERT &&
			write->query->onConflict == NULL && may_be_large(write->relid) &&
			changes_too_many(preparation, write->query))
			return write->relid;
	}
	return InvalidOid;
}

typedef struct Guess
{
	const Preparation *preparation;
	RawStmt *raw;
	Oid table;
} Guess;

static void
count_as_deletion(void *arg)
{
	Guess *guess = arg;

	guess->table =
		large_change_in(guess->preparation,
						footprint_of((Node *) QueryRewrite(statement_analyze(
							guess->preparation->script, guess->raw, NULL))));
}

/*
 * An UPDATE of a column that an earlier statement adds cannot be analyzed.  Its
 * WHERE clause perhaps can; if not, it is taken to select all rows.
 */
static Oid
large_unforeseen_update(const Preparation *preparation, UpdateStmt *update)
{
	DeleteStmt *deletion = makeNode(DeleteStmt);
	Guess guess = {preparation, makeNode(RawStmt)};
	Oid table = RangeVarGetRelid(update->relation, AccessShareLock, true);

	if (!OidIsValid(table) || source_rows(table) <= MAX_WHOLE_ROWS)
		return InvalidOid;
	deletion->relation = update->relation;
	deletion->usingClause = update->fromClause;
	deletion->whereClause = update->whereClause;
	deletion->withClause = update->withClause;
	guess.raw->stmt = (Node *) deletion;
	return succeeds(count_as_deletion, &guess) ? guess.table : table;
}

/* A table in which the statements update or delete too many rows, or InvalidOid. */
Oid
too_large_for_whole(const Preparation *preparation, List *previews)
{
	Oid table = InvalidOid;
	ListCell *lc;

	foreach(lc, previews)
	{
		Preview *preview = lfirst(lc);
		Node *node = preview->statement->raw->stmt;

		/* What is there now says nothing about the statements after these. */
		if (preparation->purpose == PURPOSE_CHECK || OidIsValid(table) ||
			IsA(node, TruncateStmt) ||
			(IsA(node, DropStmt) && !changes_only_temporary(node)))
			break;
		if (preview->is_analyzed && preview->queries != NIL)
			table = large_change_in(preparation, preview->own);
		else if (IsA(node, UpdateStmt))
			table = large_unforeseen_update(preparation, (UpdateStmt *) node);
	}
	return table;
}

void
refuse_large_whole(Oid table, const char *reason)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot change over %d rows of \"%s\" in short transactions: %s",
			   MAX_WHOLE_ROWS, get_rel_name(table), reason),
		errhint("Use by => partexec.whole(), which makes it one transaction."));
}
