/*
 * load.c
 *	  Giving a package its listed rows, and the plan that writes them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "support/sql.h"
#include "worklist/worklist.h"

/*
 * Listed rows are found by a unique key or an address, mostly on pages that are
 * in memory.  At the usual cost, each package would scan the whole table.
 */
#define LISTED_PAGE_COST "0.05"

/* What it may cost for each row to test its conditions on other tables again. */
#define MAX_RECHECK_COST 5

typedef struct Loader
{
	ListedRows *rows;
	TupleDesc columns;
	Tracing *tracing;
} Loader;

/* An empty tuplestore that a Listing's queries can read. */
ListedRows *
listed_rows_create(TupleDesc columns)
{
	ListedRows *rows = palloc0(sizeof(ListedRows));
	EphemeralNamedRelation relation =
		palloc0(sizeof(EphemeralNamedRelationData));

	rows->rows = tuplestore_begin_heap(false, false, maintenance_work_mem);
	rows->environment = create_queryEnv();
	relation->md.name = LIST_NAME;
	relation->md.tupdesc = columns;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->reldata = rows->rows;
	register_ENR(rows->environment, relation);
	return rows;
}

static void
load_row(Datum *values, bool *nulls, void *arg)
{
	Loader *loader = arg;

	if (loader->tracing != NULL)
		trace_address(loader->tracing, values, nulls);
	tuplestore_putvalues(loader->rows->rows, loader->columns, values, nulls);
	loader->rows->count++;
}

/*
 * Rows that are listed by address are locked, and get the address that they have
 * now.  The statement's snapshot must be taken afterwards.
 */
ListedRows *
worklist_load(const Worklist *list, int first_segment, int segments)
{
	Loader loader = {.columns = listing_columns(list->listing, false)};

	loader.rows = listed_rows_create(loader.columns);
	if (list->record->storage != NULL)
		loader.tracing = tracing_begin(list->record->storage);
	for (int i = 0; i < segments; i++)
		worklist_read(list->run_id, first_segment + i, loader.columns, load_row,
					  &loader);
	if (loader.tracing != NULL)
		tracing_end(loader.tracing);
	return loader.rows;
}

static bool
load_computed_row(TupleTableSlot *row, void *arg)
{
	load_row(row->tts_values, row->tts_isnull, arg);
	return true;
}

/*
 * Run the plan of listing_query() for a list that this transaction writes, and
 * that therefore need not be stored.
 */
ListedRows *
worklist_compute(const Listing *listing, const char *text, PlannedStmt *plan)
{
	Loader loader = {.columns = listing_columns(listing, false)};
	Sql sql = {text};

	Assert(listing->identity == IDENTITY_NONE);
	loader.rows = listed_rows_create(loader.columns);
	(void) sql_execute(&sql, plan, load_computed_row, &loader);
	return loader.rows;
}

/*
 * While a run goes on, its list is no older than a plain statement's snapshot
 * would be, so conditions on other tables are tested again only where that is
 * cheap.  After a resume they always are.
 */
PlannedStmt *
worklist_plan(const Listing *listing, const char *text, int64 rows,
			  bool is_resumed)
{
	int nestlevel = NewGUCNestLevel();
	PlannedStmt *plan;

	/* Subqueries that only run for rows that others have changed look costly. */
	setting_push("jit", "off");
	setting_push("random_page_cost", LISTED_PAGE_COST);
	plan = pg_plan_query(listing_statement(listing, (double) rows, true), text,
						 0, NULL);
	if (listing->rechecks != NIL && !is_resumed &&
		plan->planTree->total_cost >
			MAX_RECHECK_COST * (double) Max(rows, 1000))
		plan = pg_plan_query(listing_statement(listing, (double) rows, false),
							 text, 0, NULL);
	settings_pop(nestlevel);
	return plan;
}
