/*
 * plans.c
 *	  The plans of a run's statements for the current package.
 *
 * A split statement's plans are cached, with the selection in their queries, so
 * that small packages can share them.  The plan cache would analyze a statement
 * again by itself after an invalidation, and so without the selection.  It calls
 * the parser's hook when it does, and such a result is thrown away.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "parser/parse_param.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"

#include "package/current.h"
#include "run/execute/execute.h"

/* A list of up to so many rows costs less than planning the statement again. */
#define SMALL_FEED_ROWS 10000

static bool
guards_slice(const Run *run, const Statement *statement)
{
	if (!statement->fills_target)
		return false;
	if (run->target.method == MODE_UPSERT)
		return run->plan.section.strategy == STRATEGY_AS_WRITTEN &&
			   run->plan.packages > 1;
	return run->target.method == MODE_REPLACE &&
		   (run->plan.partitioning->ncuts > 0 ||
			current_package->filters != NIL);
}

static void
guard_slice(const Run *run, const Statement *statement, Query *query)
{
	if (guards_slice(run, statement) && query->commandType == CMD_INSERT &&
		query->canSetTag)
		slice_guard(query, &run->target);
}

/* A function may take a new snapshot, and a foreign server knows of none. */
static bool
sees_deletion(List *queries)
{
	return has_hidden_reads((Node *) queries) ||
		   (queries != NIL && reads_foreign_table(linitial(queries)));
}

/* A script that depends on its own DDL makes its target when that is due. */
static void
make_missing_target(const Script *script, const Statement *statement)
{
	const Run *run = script->run;
	Partitioning plain = {0};

	if (statement->fills_target && run->target.mode == MODE_CREATE &&
		run->plan.section.strategy == STRATEGY_WHOLE &&
		!OidIsValid(target_relation(run->target.name, true)))
		target_create(
			run->target.name, false,
			target_columns_named(
				&run->target, statement_analyze(script, statement->raw, NULL)),
			&plain, NIL);
}

/* The statement with the current package's selection.  Adds to *splits. */
static Rewritten
selected_statement(Script *script, Statement *statement,
				   const Temporaries *temporaries, List **splits)
{
	const Run *run = script->run;
	Rewritten rewritten;
	ListCell *lc;

	make_missing_target(script, statement);
	rewritten =
		statement_rewrite(script, statement, &current_package->values, true);
	statement->dependence = DEPENDS_UNSEEN;
	statement->is_private = changes_only_temporary(rewritten.raw->stmt) ||
							IsA(rewritten.raw->stmt, VacuumStmt);
	foreach(lc, selectable_queries(rewritten.queries))
	{
		Query *query = lfirst(lc);
		Split *split = statement == &script->replay
						   ? NULL
						   : select_for_package(run->plan.section.strategy,
												statement, query, temporaries);

		if (split != NULL)
			*splits = lappend(*splits, split);
		if (query->resultRelation != 0 && !query->hasModifyingCTE)
			statement->is_private =
				get_rel_persistence(
					rt_fetch(query->resultRelation, query->rtable)->relid) ==
				RELPERSISTENCE_TEMP;
		guard_slice(run, statement, query);
	}

	statement->sees_deletion =
		statement->fills_target && statement != &script->replay &&
		run->target.method == MODE_REPLACE && sees_deletion(rewritten.queries);
	return rewritten;
}

static void
note_staleness(ParseState *parser, void *arg)
{
	Statement *statement = arg;

	statement->is_stale = true;
	setup_parse_fixed_parameters(parser, statement->plans->param_types,
								 statement->plans->num_params);
}

static void
release_statement(Statement *statement)
{
	if (statement->plans != NULL)
		DropCachedPlan(statement->plans);
	statement->plans = NULL;
}

static void
cache_statement(Script *script, Statement *statement,
				const Temporaries *temporaries, Ready *ready)
{
	Rewritten rewritten;
	CachedPlanSource *plans;

	release_statement(statement);
	ready->splits = NIL;
	rewritten =
		selected_statement(script, statement, temporaries, &ready->splits);
	plans = CreateCachedPlan(rewritten.raw, script->run->request.sql,
							 CreateCommandTag(rewritten.raw->stmt));
	CompleteCachedPlan(plans, rewritten.queries, NULL,
					   current_package->values.types,
					   Min(script->parameters, current_package->values.count),
					   note_staleness, statement, 0, false);
	SaveCachedPlan(plans);
	statement->plans = plans;
	statement->is_stale = false;
}

/* A utility statement is planned when it is executed, so the offer waits for that. */
static void
offer_spool(const Statement *statement, Spool *spool)
{
	Routing *routing = spool ? palloc(sizeof(Routing)) : NULL;

	if (spool != NULL)
		*routing = routing_through(spool);
	spool_to_scan = spool;
	routing_expect(
		routing,
		statement->plans->query_list != NIL &&
			linitial_node(Query, statement->plans->query_list)->commandType ==
				CMD_UTILITY);
}

static void
ready_from_cache(Script *script, Statement *statement, Spool *spool,
				 const Temporaries *temporaries, Ready *ready)
{
	/* What a temporary table holds is found out anew along with the plans. */
	bool is_valid = statement->plans != NULL &&
					CachedPlanIsValid(statement->plans) &&
					!statement->is_stale && temporaries->tables == NIL &&
					(statement == &script->replay ||
					 table_created(statement->raw->stmt) == NULL);

	for (;; is_valid = false)
	{
		if (!is_valid)
			cache_statement(script, statement, temporaries, ready);
		offer_spool(statement, spool);
		ready->cached =
			GetCachedPlan(statement->plans, package_parameters(script),
						  CurrentResourceOwner, NULL);
		if (!statement->is_stale)
			break;
		ReleaseCachedPlan(ready->cached, CurrentResourceOwner);
		CHECK_FOR_INTERRUPTS();
	}

	ready->plans = ready->cached->stmt_list;
	ready->evaluated = (Node *) statement->plans->query_list;
	if (ready->plans == NIL ||
		linitial_node(PlannedStmt, ready->plans)->commandType != CMD_UTILITY)
		routing_expect(NULL, false);
}

static void
ready_from_listing(const Run *run, Listing *listing, int64 rows, Ready *ready)
{
	ready->plans = list_make1(worklist_plan(listing, run->request.sql, rows,
											run->outcome.starts > 1));
	ready->evaluated = (Node *) list_make2(listing->written->targetList,
										   listing->written->withCheckOptions);
}

static void
ready_from_worklist(Script *script, Statement *statement, Ready *ready)
{
	const Run *run = script->run;
	ListRecord record = run->plan.section.list;
	Listing *listing =
		section_listing(script, statement, current_package->filters);
	Worklist list = {run->id, run->request.sql, listing, &record};

	guard_slice(run, statement,
				listing->level == listing->statement ? listing->written
													 : listing->statement);
	ready->listed =
		worklist_load(&list, first_segment_of(run, current_package->package),
					  record.segments);
	ready_from_listing(run, listing, ready->listed->count, ready);
}

/*
 * The server gives no parallel workers to a statement that writes.  So the query
 * of an INSERT runs first, by itself, unless a function could tell the difference.
 */
static bool
ready_with_feed(const Run *run, Query *insert, Ready *ready)
{
	Listing *listing;
	PlannedStmt *feed;

	if (insert->commandType != CMD_INSERT || insert->hasModifyingCTE ||
		could_see_own_writes((Node *) insert) ||
		max_parallel_workers_per_gather == 0)
		return false;
	listing =
		listing_create(insert, LISTING_IN_ONE_PIECE | LISTING_KEEPS_CALLS);
	if (listing->problem != NULL)
		return false;
	feed = pg_plan_query(listing_query(listing, NIL, 0), run->request.sql,
						 CURSOR_OPT_PARALLEL_OK, NULL);
	if (!feed->parallelModeNeeded &&
		feed->planTree->plan_rows > SMALL_FEED_ROWS)
		return false;

	ready->listing = listing;
	ready->feed = feed;
	ready_from_listing(run, listing, (int64) feed->planTree->plan_rows, ready);
	return true;
}

static void
ready_as_whole(Script *script, Statement *statement, Ready *ready)
{
	const Run *run = script->run;
	Temporaries none = {0};
	List *queries =
		selected_statement(script, statement, &none, &ready->splits).queries;

	if (list_length(queries) == 1 &&
		ready_with_feed(run, linitial(queries), ready))
		return;
	ready->evaluated = copyObject((Node *) queries);
	ready->plans = pg_plan_queries(queries, run->request.sql,
								   CURSOR_OPT_PARALLEL_OK, NULL);
}

/*
 * Plan a statement.  That must wait until it is due, as it may need what earlier
 * statements create.  "spool" has the package's rows of the source, or is NULL.
 */
Ready
statement_ready(Script *script, Statement *statement, Spool *spool,
				const Temporaries *temporaries)
{
	Strategy strategy = script->run->plan.section.strategy;
	Ready ready = {0};

	if (statement == &script->replay || is_setting(statement) ||
		strategy == STRATEGY_SPLIT || strategy == STRATEGY_AS_WRITTEN)
		ready_from_cache(script, statement, spool, temporaries, &ready);
	else if (strategy == STRATEGY_WORKLIST)
		ready_from_worklist(script, statement, &ready);
	else
		ready_as_whole(script, statement, &ready);
	return ready;
}

/*
 * Plan the first statement for the current package, and execute nothing.
 * Returns the queries that it is rewritten to, without the selection.
 */
List *
script_probe(Script *script, Routing *probe, Dependence *dependence)
{
	Statement first = *(Statement *) linitial(script->statements);
	Temporaries none = {0};
	List *splits = NIL;

	routing_probe(
		probe,
		selectable_queries(
			selected_statement(script, &first, &none, &splits).queries),
		script->run->request.sql, package_parameters(script));
	*dependence = first.dependence;
	return selectable_queries(
		statement_rewrite(script, &first, &current_package->values, true)
			.queries);
}

/* Drop the cached plans, also after an error. */
void
script_release(Script *script)
{
	ListCell *lc;

	routing_expect(NULL, false);
	spool_to_scan = NULL;
	foreach(lc, script->statements)
		release_statement(lfirst(lc));
	release_statement(&script->replay);
}
