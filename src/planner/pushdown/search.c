/*
 * search.c
 *	  The choice among rewrites, by the cost of their plans.
 *
 * The statement is planned as written, then under a few strategies, and then
 * with single steps of those changed.  The search ends as soon as the best
 * plan is too cheap to repay more planning.
 */
#include "postgres.h"

#include "nodes/value.h"

#include "planner/pushdown/prepare.h"
#include "planner/pushdown/rewrite.h"
#include "planner/pushdown/search.h"
#include "trace.h"

/* The most rewrites that are tried for one statement. */
#define MAX_REWRITES 24

/*
 * Planning takes about as long as 5 cost units for each relation.  It may add
 * a twentieth to the best plan's cost.
 */
#define COST_PER_PLANNED_RELATION (5.0 * 20)

/* Estimates are rough, and those of semi-joins more so. */
#define REQUIRED_GAIN 1.05
#define SEMI_JOIN_RISK 1.4

typedef struct Candidate
{
	Rewrite rewrite;
	Query *query; /* not planned on */
	PlannedStmt *plan;
	Cost cost;
} Candidate;

typedef struct Search
{
	const PlannerCall *call;
	Query *prepared;
	Rewrite start; /* what all rewrites have in common */
	Candidate *best;
	List *candidates;
	List *remarks; /* of the rewrites that changed nothing */
	int rewrites;
	int planned_relations;
} Search;

/* The query that is being planned on trial, and where its final rel goes. */
typedef struct Trial
{
	Query *query;
	RelOptInfo *final_rel;
} Trial;

static Trial *current_trial = NULL;

/* The top node of a plan may lack the cost of the CTEs; its path has it. */
void
note_final_rel(PlannerInfo *root, RelOptInfo *rel)
{
	if (current_trial != NULL && root->parse == current_trial->query)
		current_trial->final_rel = rel;
}

static PlannedStmt *
call_planner(const PlannerCall *call, Query *query)
{
	return call->planner(query, call->query_string, call->cursor_options,
						 call->params);
}

/* Plan a copy of a query, with no trace of decisions that may not last. */
static PlannedStmt *
plan_on_trial(Search *search, Query *query, Cost *cost)
{
	Trial trial = {copyObject(query), NULL};
	Trial *outer_trial = current_trial;
	bool tracing = trace_enabled;
	PlannedStmt *plan;

	PG_TRY();
	{
		current_trial = &trial;
		trace_enabled = false;
		plan = call_planner(search->call, trial.query);
	}
	PG_FINALLY();
	{
		current_trial = outer_trial;
		trace_enabled = tracing;
	}
	PG_END_TRY();

	*cost = plan->planTree->total_cost;
	if (trial.final_rel != NULL)
		*cost = Max(*cost, trial.final_rel->cheapest_total_path->total_cost);
	search->planned_relations += list_length(plan->rtable);
	return plan;
}

static bool
is_worth_going_on(const Search *search)
{
	return search->rewrites < MAX_REWRITES &&
		   search->best->cost >
			   search->planned_relations * COST_PER_PLANNED_RELATION;
}

static Candidate *
make_candidate(const Search *search, Choice choice)
{
	Candidate *candidate = palloc0(sizeof(Candidate));

	candidate->rewrite = search->start;
	candidate->rewrite.choice = choice;
	candidate->query = copyObject(search->prepared);
	rewrite_statement(&candidate->rewrite, candidate->query);
	return candidate;
}

/*
 * The planner takes "IS NULL OR IN (subquery)" to keep half of the rows,
 * whatever the subquery.  The bare semi-join shows if that is too hopeful.
 */
static void
estimate_candidate(Search *search, Candidate *candidate)
{
	Choice choice = candidate->rewrite.choice;
	Cost cost;

	candidate->plan = plan_on_trial(search, candidate->query, &candidate->cost);
	cost = candidate->cost;
	if (candidate->rewrite.keeps_nulls && cost < search->best->cost)
	{
		choice.ignore_nulls = true;
		plan_on_trial(search, make_candidate(search, choice)->query, &cost);
	}
	if (candidate->rewrite.uses_keys)
		candidate->cost = Max(candidate->cost, cost * SEMI_JOIN_RISK);
}

/* Returns NULL if the choice leads to nothing new. */
static Candidate *
try_choice(Search *search, Choice choice)
{
	Candidate *candidate = make_candidate(search, choice);
	ListCell *lc;

	search->rewrites++;
	search->remarks = list_concat_unique(
		search->remarks,
		candidate->rewrite.changed ? NIL : candidate->rewrite.remarks);
	if (!candidate->rewrite.changed)
		return NULL;
	foreach(lc, search->candidates)
	{
		if (equal(((Candidate *) lfirst(lc))->query, candidate->query))
			return NULL;
	}

	estimate_candidate(search, candidate);
	search->candidates = lappend(search->candidates, candidate);
	if (candidate->cost * REQUIRED_GAIN < search->best->cost)
		search->best = candidate;
	return candidate;
}

/* Do the opposite at each site in turn, and keep the changes that help. */
static void
improve(Search *search, Candidate *candidate)
{
	ListCell *lc;

	foreach(lc, candidate->rewrite.sites)
	{
		Choice choice = candidate->rewrite.choice;
		Candidate *changed;

		if (!is_worth_going_on(search))
			return;
		choice.exceptions =
			lappend_int(list_copy(choice.exceptions), lfirst_int(lc));
		changed = try_choice(search, choice);
		if (changed != NULL && changed->cost < candidate->cost)
			candidate = changed;
	}
}

static Choice
choice_of(Strategy strategy)
{
	return (Choice){.copies = strategy == STRATEGY_COPY ||
							  strategy == STRATEGY_COPY_KEYS,
					.keys = strategy == STRATEGY_COPY_KEYS ||
							strategy == STRATEGY_SHARE_KEYS};
}

static int
compare_costs(const ListCell *a, const ListCell *b)
{
	Cost first = ((Candidate *) lfirst(a))->cost;
	Cost second = ((Candidate *) lfirst(b))->cost;

	return (first > second) - (first < second);
}

static void
search_rewrites(Search *search)
{
	List *starts;
	ListCell *lc;

	for (Strategy strategy = STRATEGY_COPY;
		 strategy <= STRATEGY_SHARE_KEYS && is_worth_going_on(search);
		 strategy++)
		try_choice(search, choice_of(strategy));

	starts = list_copy(search->candidates);
	list_sort(starts, compare_costs);
	foreach(lc, starts)
		improve(search, lfirst(lc));
}

static void
trace_outcome(const Search *search)
{
	const Rewrite *rewrite = &search->best->rewrite;
	ListCell *lc;

	foreach(lc, rewrite->changed ? rewrite->remarks : search->remarks)
		trace_decision("%s", strVal(lfirst(lc)));
	if (rewrite->changed)
		return;
	if (search->candidates != NIL)
		trace_decision("no push-down: the plan as written costs no more");
	else if (search->rewrites == 0 && search->prepared == NULL)
		trace_decision("no push-down: the plan as written is cheap");
	else if (search->rewrites == 0)
		trace_decision("no push-down: the statement locks rows, or inlines "
					   "a recursion");
}

/* Plan the cheapest rewrite of a statement, or else the forced one. */
PlannedStmt *
plan_with_pushdown(Query *query, const PlannerCall *call, Strategy forced)
{
	Candidate written = {.query = query};
	Search search = {.call = call, .best = &written};

	search.start.params_known = call->params != NULL;
	search.start.tracing = trace_enabled;
	written.plan = plan_on_trial(&search, query, &written.cost);

	if (forced != STRATEGY_NONE || is_worth_going_on(&search))
		search.prepared = copyObject(query);
	if (search.prepared && prepare_statement(search.prepared, &search.start))
	{
		if (forced == STRATEGY_NONE)
			search_rewrites(&search);
		else
		{
			Candidate *candidate = try_choice(&search, choice_of(forced));

			search.best = candidate != NULL ? candidate : &written;
		}
	}

	if (!trace_enabled)
		return search.best->plan;
	trace_outcome(&search);
	return call_planner(call, search.best->query);
}
