/*
 * cost.c
 *	  How long each strategy would take, in the planner's units.
 *
 * The planner says what reading costs: once for the plain statement, and once for
 * a typical package.  It has no cost for writing, so that is added here.
 */
#include "postgres.h"

#include "access/relation.h"
#include "optimizer/cost.h"
#include "tcop/tcopprot.h"
#include "utils/rel.h"

#include "package/current.h"
#include "package/in_package.h"
#include "run/prepare/preparation.h"

/* For each row: in a table, in each of its indexes, and in its row triggers. */
#define INSERT_COST 0.06
#define CHANGE_COST 0.3
#define INDEX_COST 0.25
#define TRIGGER_COST 1.0

/* For each row of a worklist: to store it, to load it, and to find it again. */
#define STORE_COST 0.04
#define STORE_COST_PER_BYTE 0.0005
#define LOAD_COST 0.03
#define FIND_COST 0.3

#define WORKER_COST 500
#define PACKAGE_COST 80

/* From here on, it is worth something that a failure does not undo all the work. */
#define LONG_TRANSACTION_ROWS 100000
#define LONG_TRANSACTION_PENALTY 1.2

static Cost
cost_per_row(const Footprint *footprint)
{
	Cost cost = footprint->row_trigger != NULL ? TRIGGER_COST : 0;
	ListCell *lc;

	foreach(lc, footprint->writes)
	{
		Access *write = lfirst(lc);
		Relation rel;

		if (write->cause != CAUSE_STATEMENT)
			continue;
		rel = relation_open(write->relid, NoLock);
		cost += (write->command == CMD_INSERT ? INSERT_COST : CHANGE_COST) +
				INDEX_COST * list_length(RelationGetIndexList(rel));
		relation_close(rel, NoLock);
	}
	return Max(cost, footprint->writes != NIL ? INSERT_COST : 0);
}

/* The node that makes the rows which a plan writes or returns. */
static const Plan *
rows_of(const PlannedStmt *plan)
{
	return IsA(plan->planTree, ModifyTable) ? outerPlan(plan->planTree)
											: plan->planTree;
}

static void
add_query(Estimate *estimate, const Preparation *preparation, Query *query,
		  const Footprint *footprint, bool is_written)
{
	Listing *listing;
	PlannedStmt *plan;

	query = copyObject(query);
	if (preparation->filters != NIL)
		(void) select_by_filters(query, preparation->source,
								 preparation->filters);
	ignore_in_package(query);

	/* The server gives no parallel workers to a statement that writes. */
	listing =
		query->commandType != CMD_SELECT
			? listing_create(query, LISTING_IN_ONE_PIECE | LISTING_KEEPS_CALLS)
			: NULL;
	if (listing != NULL && listing->problem == NULL)
		query = listing_query(listing, NIL, 0);
	plan = pg_plan_query(query, preparation->run->request.sql,
						 CURSOR_OPT_PARALLEL_OK, NULL);

	estimate->reading += plan->planTree->total_cost;
	estimate->writing +=
		rows_of(plan)->plan_rows *
		Max(cost_per_row(footprint), is_written ? INSERT_COST : 0);
	estimate->rows = Max(estimate->rows, rows_of(plan)->plan_rows);
	estimate->width = Max(estimate->width, rows_of(plan)->plan_width);
}

/* For the statements as they are.  Those that are not analyzed count for nothing. */
Estimate
estimate_plain(const Preparation *preparation, List *previews)
{
	Estimate estimate = {0};
	ListCell *lc;
	ListCell *query;
	ListCell *footprint;

	foreach(lc, previews)
	{
		Preview *preview = lfirst(lc);

		forboth(query, preview->queries, footprint, preview->footprints)
			add_query(&estimate, preparation, lfirst(query), lfirst(footprint),
					  preview->statement->fills_target);
	}
	return estimate;
}

Cost
cost_of_whole(const Estimate *plain)
{
	return (plain->reading + plain->writing) *
		   (plain->rows > LONG_TRANSACTION_ROWS && plain->writing > 0
				? LONG_TRANSACTION_PENALTY
				: 1);
}

static int
processes(const Run *run)
{
	return run->in_transaction
			   ? 1
			   : Max(Min(run->request.workers, run->request.worker_limit), 1);
}

/* One process writes all rows of an atomic run. */
static Cost
shared_writing(const Run *run, const Estimate *plain, bool is_atomic)
{
	return is_atomic ? plain->writing + plain->rows * LOAD_COST
					 : plain->writing / processes(run);
}

Cost
cost_of_worklist(const Preparation *preparation, const Estimate *plain,
				 bool finds_rows)
{
	const Run *run = preparation->run;

	return plain->reading + WORKER_COST +
		   plain->rows * (STORE_COST + STORE_COST_PER_BYTE * plain->width) +
		   plain->rows * (LOAD_COST + (finds_rows ? FIND_COST : 0)) /
			   processes(run) +
		   shared_writing(run, plain, run->target.atomic);
}

typedef struct Planning
{
	Preparation *preparation;
	Choice *choice;
	List *plans;
} Planning;

static void
plan_queries(void *arg)
{
	Planning *planning = arg;
	const Preparation *preparation = planning->preparation;
	Strategy strategy = planning->choice->strategy;
	Temporaries temporaries = {preparation->own_tables};
	ParamListInfo parameters = package_parameters(preparation->script);
	ListCell *lc;
	ListCell *query;

	foreach(lc, planning->choice->previews)
	{
		Preview *preview = lfirst(lc);

		foreach(query, copyObject(preview->queries))
		{
			Split *split = select_for_package(strategy, preview->statement,
											  lfirst(query), &temporaries);

			if (split != NULL)
				(void) temporaries_note(&temporaries, split, preview->created);
			planning->plans = lappend(
				planning->plans,
				pg_plan_query(
					lfirst(query), preparation->run->request.sql,
					strategy == STRATEGY_WHOLE ? CURSOR_OPT_PARALLEL_OK : 0,
					parameters));
		}
	}
}

/* The plans of the choice's statements in one package, without routing. */
List *
plans_for_package(Preparation *preparation, Choice *choice, Package *package)
{
	Planning planning = {preparation, choice};
	CurrentPackage current = {.owner = preparation->run->owner,
							  .partitioning = choice->partitioning,
							  .filters = preparation->filters,
							  .is_chosen =
								  preparation->run->request.by == NULL};

	/* Planning can run functions, which would keep their plans for this package. */
	PG_TRY();
	{
		(void) package_enter(&current, package, 0, false);
		plan_queries(&planning);
	}
	PG_FINALLY();
	{
		package_drop_plans();
	}
	PG_END_TRY();
	return planning.plans;
}

/* The largest package takes longest, but one in the middle is typical. */
Cost
cost_of_split(Preparation *preparation, Choice *choice, const Estimate *plain)
{
	const Run *run = preparation->run;
	List *packages = division_of(preparation, choice)->packages;
	int count = list_length(packages);
	Cost each = PACKAGE_COST;
	ListCell *lc;

	if (count == 0)
		return WORKER_COST;
	foreach(lc, plans_for_package(preparation, choice,
								  list_nth(packages, (count - 1) / 2)))
		each += lfirst_node(PlannedStmt, lc)->planTree->total_cost;
	return WORKER_COST + each * count / Min(processes(run), count) +
		   (count == 1
				? plain->writing
				: shared_writing(run, plain,
								 run->target.atomic || choice->reads_target));
}
