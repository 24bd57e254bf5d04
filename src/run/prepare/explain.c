/*
 * explain.c
 *	  partexec.explain(): how a run would be done, and why.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "funcapi.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "package/current.h"
#include "run/prepare/preparation.h"
#include "support/catalog.h"

static void add_line(Preparation *preparation, const char *format, ...)
	pg_attribute_printf(2, 3);

static void
add_line(Preparation *preparation, const char *format, ...)
{
	StringInfoData line;
	int needed;

	initStringInfo(&line);
	do
	{
		va_list args;

		va_start(args, format);
		needed = appendStringInfoVA(&line, format, args);
		va_end(args);
		enlargeStringInfo(&line, needed);
	} while (needed > 0);
	preparation->explanation = lappend(preparation->explanation, line.data);
}

static void
add_plan(Preparation *preparation, PlannedStmt *plan,
		 QueryEnvironment *environment)
{
	ExplainState *state = NewExplainState();
	QueryDesc *query = CreateQueryDesc(plan, preparation->run->request.sql,
									   GetActiveSnapshot(), InvalidSnapshot,
									   None_Receiver, NULL, environment, 0);
	char *rest = NULL;

	ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
	ExplainPrintPlan(state, query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	for (char *line = strtok_r(state->str->data, "\n", &rest); line != NULL;
		 line = strtok_r(NULL, "\n", &rest))
		add_line(preparation, "  %s", line);
}

static void
add_worklist_plans(Preparation *preparation, const Estimate *plain)
{
	Preview *preview = linitial(working_previews(preparation->choice.previews));
	const char *text = preparation->run->request.sql;
	bool is_query = preview->statement->fills_target &&
					target_is_made(&preparation->run->target);
	Listing *listing = listing_of(preparation->run, linitial(preview->queries),
								  preparation->source, preparation->filters);

	add_line(preparation, "Plan of the list:");
	add_plan(preparation,
			 pg_plan_query(is_query ? listing->statement
									: listing_query(listing, NIL, 0),
						   text, CURSOR_OPT_PARALLEL_OK, NULL),
			 NULL);
	if (is_query)
		return;
	add_line(preparation, "Plan of a package:");
	add_plan(
		preparation,
		worklist_plan(
			listing, text,
			(int64) Min(plain->rows, fewest_rows(preparation, listing->table)),
			false),
		listed_rows_create(listing_columns(listing, false))->environment);
}

static void
add_package_plans(Preparation *preparation)
{
	Package *package = list_nth(preparation->packages,
								(list_length(preparation->packages) - 1) / 2);
	List *plans = plans_for_package(preparation, &preparation->choice, package);
	ListCell *lc;

	if (plans != NIL)
		add_line(preparation, "Plan of package \"%s\" (%s):", package->name,
				 package->selection);
	foreach(lc, plans)
		add_plan(preparation, lfirst(lc), NULL);
}

static void
add_packages(Preparation *preparation, const Estimate *plain)
{
	const Choice *choice = &preparation->choice;
	const Partitioning *partitioning = choice->partitioning;
	List *tables = tables_involved(preparation, choice->previews, false);

	if (partitioning->ncuts > 0)
	{
		add_line(preparation, "Table: %s",
				 relation_sql_name(partitioning->source));
		add_line(preparation, "Key: %s", keys_sql(partitioning->keys));
	}
	else if (choice->strategy == STRATEGY_WORKLIST &&
			 changes_rows(choice->previews))
		add_line(preparation, "Table: %s",
				 relation_sql_name(linitial_oid(tables)));

	if (partitioning->ncuts > 0)
		add_line(preparation, "Packages: %d, by_%s",
				 list_length(preparation->packages),
				 method_names[partitioning->cuts[0].method]);
	else if (choice->strategy == STRATEGY_WORKLIST)
		add_line(
			preparation,
			"Packages: as many as the list needs, which is estimated at %.0f rows",
			plain->rows);
	else
		add_line(preparation, "Packages: 1");
}

static void
add_costs(Preparation *preparation, const Estimate *plain)
{
	Choice *choice = &preparation->choice;
	Cost cost = choice->strategy == STRATEGY_WHOLE
					? plain->reading + plain->writing
				: choice->strategy == STRATEGY_WORKLIST
					? cost_of_worklist(preparation, plain,
									   changes_rows(choice->previews))
					: cost_of_split(preparation, choice, plain);

	add_line(preparation,
			 "Cost: %.0f, and %.0f as plain SQL with its best parallel plan",
			 cost, plain->reading + plain->writing);
}

/* Describe the preparation's choice in its "explanation".  Needs the previews. */
void
explain_choice(Preparation *preparation)
{
	const Run *run = preparation->run;
	Choice *choice = &preparation->choice;
	bool is_written = choice->strategy == STRATEGY_AS_WRITTEN;
	Estimate plain = {0};
	ListCell *lc;

	/* A statement with $n means nothing outside a package. */
	if (preparation->values == NULL)
		plain = estimate_plain(preparation, choice->previews);

	add_line(preparation, "Strategy: %s%s",
			 strategy_names[is_written ? STRATEGY_SPLIT : choice->strategy],
			 is_written && preparation->maintenance == NULL ? ", as written"
															: "");
	if (run->plan.section.later_statements > 0)
		add_line(
			preparation,
			"Statements: number %d first, then each of the others in all packages",
			((Preview *) llast(choice->previews))->statement->number);
	add_packages(preparation, &plain);
	if (run->plan.commits != COMMITS_PER_PACKAGE)
		add_line(preparation, "Commits: once, at the end");
	foreach(lc, preparation->notes)
		add_line(preparation, "Rejected: %s", (char *) lfirst(lc));
	if (preparation->maintenance != NULL)
		return;

	if (preparation->values == NULL)
		add_costs(preparation, &plain);
	if (choice->strategy == STRATEGY_WORKLIST)
		add_worklist_plans(preparation, &plain);
	else if (preparation->packages != NIL)
		add_package_plans(preparation);
}

typedef struct Explaining
{
	Run *run;
	List *lines;
} Explaining;

static void
explain_run(void *arg)
{
	Explaining *explaining = arg;

	explaining->lines =
		prepare_for(explaining->run, PURPOSE_EXPLAIN, true)->explanation;
}

PG_FUNCTION_INFO_V1(partexec_explain);
Datum
partexec_explain(PG_FUNCTION_ARGS)
{
	Explaining explaining = {run_from_arguments(fcinfo)};
	ListCell *lc;

	refuse_inside_run("partexec.explain()");
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	rehearse(explain_run, &explaining);
	foreach(lc, explaining.lines)
	{
		CatalogRow row = {0};

		row_set_text(&row, 0, lfirst(lc));
		row_return(&row, fcinfo);
	}
	return (Datum) 0;
}
