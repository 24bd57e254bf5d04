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

#include "pushdown/prepare.h"
#include "pushdown/rewrite.h"
#include "pushdown/search.h"
#include "support/trace.h"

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
	PlannerCall call;
	Query *prepared;
	Rewrite start; /* what all rewrites have in common */
	RowEstimates estimates;
	Candidate *best;
	List *candidates;
	List *remarks; /* of the rewrites that changed nothing */
	int rewrites;
	int planned_relations;
} Search;

/* Plan a query on trial, and count the effort. */
static PlannedStmt *
plan_query(Search *search, Query *query, Cost *cost)
{
	RowEstimates *estimates = search->prepared ? &search->estimates : NULL;
	PlannedStmt *plan = plan_on_trial(&search->call, query, estimates, cost);

	search->planned_relations += list_length(plan->rtable);
	return plan;
}

/* Is the best plan so far costly enough to repay planning another rewrite? */
static bool
is_worth_going_on(const Search *search)
{
	return search->rewrites < MAX_REWRITES &&
		   search->best->cost >
			   search->planned_relations * COST_PER_PLANNED_RELATION;
}

/* Rewrite a copy of the prepared statement under a choice. */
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
 * Plan a candidate, and set its cost with a margin for semi-joins.
 *
 * The planner takes "IS NULL OR IN (subquery)" to keep half of the rows,
 * whatever the subquery.  The bare semi-join shows if that is too hopeful.
 */
static void
estimate_candidate(Search *search, Candidate *candidate)
{
	Choice choice = candidate->rewrite.choice;
	Cost cost;

	candidate->plan = plan_query(search, candidate->query, &candidate->cost);
	cost = candidate->cost;
	if (candidate->rewrite.keeps_nulls && cost < search->best->cost)
	{
		choice.ignore_nulls = true;
		plan_query(search, make_candidate(search, choice)->query, &cost);
	}
	if (candidate->rewrite.uses_keys)
		candidate->cost = Max(candidate->cost, cost * SEMI_JOIN_RISK);
}

/* Make a candidate the best one, if it is clearly cheaper. */
static void
keep_if_best(Search *search, Candidate *candidate)
{
	if (candidate->cost * REQUIRED_GAIN < search->best->cost)
		search->best = candidate;
}

/*
 * Rewrite and plan the statement under a choice.  Returns NULL if that leads to
 * nothing new.
 */
static Candidate *
try_choice(Search *search, Choice choice)
{
	Candidate *candidate = make_candidate(search, choice);
	ListCell *lc;

	search->rewrites++;
	if (!candidate->rewrite.changed)
	{
		search->remarks =
			list_concat_unique(search->remarks, candidate->rewrite.remarks);
		return NULL;
	}
	foreach(lc, search->candidates)
	{
		if (equal(((Candidate *) lfirst(lc))->query, candidate->query))
			return NULL;
	}

	estimate_candidate(search, candidate);
	search->candidates = lappend(search->candidates, candidate);
	keep_if_best(search, candidate);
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

/* The choice that a strategy makes at every site. */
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

/* Cost the statement as written with the rewrites' better row estimates. */
static void
reconsider_written(Search *search)
{
	Candidate *written = search->best;
	Cost cost;
	ListCell *lc;

	search->estimates.apply = true;
	plan_query(search, search->prepared, &cost);
	search->estimates.apply = false;

	written->cost = Max(written->cost, cost);
	foreach(lc, search->candidates)
		keep_if_best(search, lfirst(lc));
}

static void
try_strategy(Search *search, Strategy strategy)
{
	if (is_worth_going_on(search))
		try_choice(search, choice_of(strategy));
}

/* Try the strategies, and then improve their rewrites, cheapest first. */
static void
search_rewrites(Search *search)
{
	List *starts;
	ListCell *lc;

	try_choice(search, choice_of(STRATEGY_COPY));
	if (!search->best->rewrite.changed || is_worth_going_on(search))
		try_choice(search, choice_of(STRATEGY_SHARE));
	if (search->candidates != NIL && !search->best->rewrite.changed)
		reconsider_written(search);
	try_strategy(search, STRATEGY_COPY_KEYS);
	try_strategy(search, STRATEGY_SHARE_KEYS);

	starts = list_copy(search->candidates);
	list_sort(starts, compare_costs);
	foreach(lc, starts)
		improve(search, lfirst(lc));
}

/* Report what the winning rewrite has done, or why there is none. */
static void
trace_outcome(const Search *search)
{
	const Rewrite *rewrite = &search->best->rewrite;
	List *remarks = search->remarks;
	ListCell *lc;

	if (rewrite->changed)
		remarks = rewrite->remarks;
	foreach(lc, remarks)
		trace_decision("%s", strVal(lfirst(lc)));
	if (rewrite->changed)
		return;
	if (search->candidates != NIL)
		trace_decision("no push-down: the plan as written costs no more");
	else if (search->rewrites == 0 && search->prepared == NULL)
		trace_decision("no push-down: the plan as written is cheap");
	else if (search->rewrites == 0)
		trace_decision("no push-down: the statement locks rows, inlines a "
					   "recursion, or reads a virtual column that could fail");
}

/* Plan the cheapest rewrite of a statement, or else the forced one. */
PlannedStmt *
plan_with_pushdown(Query *query, const PlannerCall *call, Strategy forced)
{
	Candidate written = {.query = query};
	Search search = {.call = *call, .best = &written};

	search.start.params_known = call->params != NULL;
	search.start.tracing = trace_enabled;
	written.plan = plan_query(&search, query, &written.cost);

	if (forced != STRATEGY_NONE || is_worth_going_on(&search))
		search.prepared = copyObject(query);
	if (search.prepared && prepare_statement(search.prepared, &search.start))
	{
		search.estimates.rows =
			palloc0((search.start.entries + 1) * sizeof(double));
		if (forced == STRATEGY_NONE)
			search_rewrites(&search);
		else
		{
			Candidate *candidate = try_choice(&search, choice_of(forced));

			search.best = candidate != NULL ? candidate : &written;
		}
	}

	/* A rewrite that drops NULL groups would lose rows. */
	Assert(!search.best->rewrite.choice.ignore_nulls);

	if (!trace_enabled)
		return search.best->plan;
	trace_outcome(&search);

	/* Only the winner's planning is traced. */
	search.call.tracing = true;
	return plan_on_trial(&search.call, search.best->query,
						 search.best == &written ? NULL : &search.estimates,
						 &written.cost);
}
