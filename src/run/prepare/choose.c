/*
 * choose.c
 *	  The cheapest strategy that is right, for statements with no "by".
 *
 * An UPDATE, DELETE or MERGE is cut into short transactions unless its tables are
 * tiny.  Only a primary key can split it, as other connections may change any
 * other column meanwhile; a worklist does the rest.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgroids.h"
#include "utils/guc.h"

#include "run/prepare/preparation.h"

/* Of the splits that are right, so many are compared by their costs. */
#define MAX_SPLITS_COSTED 3

/* Below this, the plain statement is done before other workers would be up. */
#define SMALL_COST 1000

/* The planner overrates an index scan of rows that are in memory. */
#define SPLIT_ADVANTAGE 0.75

#define NO_PREFERENCE (-1)

static int debug_strategy = NO_PREFERENCE;

static const struct config_enum_entry debug_strategies[] = {
	{"none", NO_PREFERENCE, false},
	{"split", STRATEGY_SPLIT, false},
	{"worklist", STRATEGY_WORKLIST, false},
	{"whole", STRATEGY_WHOLE, false},
	{NULL, 0, false}};

void
choose_init(void)
{
	DefineCustomEnumVariable(
		"partexec.debug_strategy",
		"For tests: prefers a strategy for runs with no \"by\", where it is right.",
		NULL, &debug_strategy, NO_PREFERENCE, debug_strategies, PGC_USERSET,
		GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"partexec.debug_package_rows",
		"For tests: sets the rows of each package in runs with no \"by\".",
		NULL, &debug_package_rows, 0, 0, PG_INT32_MAX, PGC_USERSET,
		GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

/* For explain(). */
void
note_rejection(Preparation *preparation, const char *what, const char *why)
{
	preparation->notes =
		lappend(preparation->notes, psprintf("%s: %s", what, why));
}

/* It has no cut, but knows the source of the run's masks and delta. */
Choice
whole_choice(const Preparation *preparation, List *previews)
{
	Choice choice = {STRATEGY_WHOLE, previews, palloc0(sizeof(Partitioning))};

	choice.partitioning->source = preparation->source;
	if (run_is_whole(preparation->run))
		choice.partitioning->name = preparation->run->request.by->name;
	choice.moves_rows = moves_rows(preparation, previews);
	return choice;
}

static List *
sources_for(const Preparation *preparation, List *previews)
{
	return OidIsValid(preparation->source)
			   ? list_make1_oid(preparation->source)
			   : tables_involved(preparation, previews, false);
}

/* Would any other key of the same table meet the same problem? */
static bool
is_final_problem(const char *problem)
{
	return strcmp(problem, "LIMIT spans packages") == 0 ||
		   strcmp(problem, "an aggregate spans packages") == 0 ||
		   strcmp(problem, SPLIT_DOES_NOT_READ) == 0;
}

/* Find the table's best key under which the statements can be split. */
static bool
find_split(Preparation *preparation, List *previews, Oid source,
		   bool only_primary, Choice *choice)
{
	const char *last = "";
	ListCell *lc;

	foreach(lc, candidate_keys(source))
	{
		const char *problem;

		CHECK_FOR_INTERRUPTS();
		if (only_primary &&
			!bms_is_subset(column_set(lfirst(lc)),
						   column_set(primary_key_columns(source))))
			continue;
		*choice = (Choice){.previews = previews,
						   .partitioning = partitioning_by(
							   preparation, previews, source, lfirst(lc))};
		if (choice->partitioning == NULL)
			continue;
		problem = judge_split(preparation, choice);
		if (problem == NULL)
			return true;

		if (strcmp(problem, last) != 0)
			note_rejection(
				preparation,
				psprintf("split of %s", cut_description(choice->partitioning)),
				problem);
		if (is_final_problem(problem))
			break;
		last = problem;
	}
	return false;
}

static bool
is_tiny(const Preparation *preparation, Oid table)
{
	return source_pages(table) >= 0 &&
		   source_rows(table) <= (double) fewest_rows(preparation, table);
}

static bool
cheapest_split(Preparation *preparation, List *previews, const Estimate *plain,
			   bool only_primary, Choice *best)
{
	int costed = 0;
	ListCell *lc;

	foreach(lc, sources_for(preparation, previews))
	{
		Choice choice;

		/* A table of one package is as good as none, once there is another. */
		if (costed == MAX_SPLITS_COSTED ||
			(costed > 0 && is_tiny(preparation, lfirst_oid(lc))) ||
			!find_split(preparation, previews, lfirst_oid(lc), only_primary,
						&choice))
			continue;
		choice.cost = cost_of_split(preparation, &choice, plain);
		if (costed++ == 0 || choice.cost < SPLIT_ADVANTAGE * best->cost)
			*best = choice;
	}
	return costed > 0;
}

static bool
all_tables_are_tiny(const Preparation *preparation, List *previews)
{
	ListCell *lc;

	foreach(lc, tables_involved(preparation, previews, false))
	{
		if (!is_tiny(preparation, lfirst_oid(lc)))
			return false;
	}
	return true;
}

/* The planner does not know what users' functions and triggers cost. */
static bool
has_unknown_costs(List *previews)
{
	ListCell *lc;
	ListCell *footprint;
	ListCell *function;

	foreach(lc, previews)
	{
		foreach(footprint, ((Preview *) lfirst(lc))->footprints)
		{
			if (((Footprint *) lfirst(footprint))->row_trigger != NULL)
				return true;
			foreach(function, ((Footprint *) lfirst(footprint))->functions)
			{
				if (lfirst_oid(function) >= FirstNormalObjectId ||
					lfirst_oid(function) == F_PG_SLEEP)
					return true;
			}
		}
	}
	return false;
}

/*
 * Find a split in which several statements share each package's transaction.
 * Unless it is wanted at any cost, it must not be much slower than they are.
 */
bool
choose_shared_split(Preparation *preparation, List *previews, bool at_any_cost,
					Choice *choice)
{
	Estimate plain;

	if (debug_strategy == STRATEGY_WHOLE ||
		(debug_strategy == NO_PREFERENCE &&
		 all_tables_are_tiny(preparation, previews)))
	{
		*choice = whole_choice(preparation, previews);
		return true;
	}
	if (debug_strategy == STRATEGY_WORKLIST && !at_any_cost)
		return false;

	plain = estimate_plain(preparation, previews);
	if (!cheapest_split(preparation, previews, &plain,
						!at_any_cost && changes_rows(previews), choice))
		return false;
	if (at_any_cost || debug_strategy == STRATEGY_SPLIT ||
		SPLIT_ADVANTAGE * choice->cost < cost_of_whole(&plain) + SMALL_COST)
		return true;
	note_rejection(
		preparation,
		psprintf("split of %s", cut_description(choice->partitioning)),
		"it costs more");
	return false;
}

/* Keep the cheaper of two choices in *best, and say why the other has lost. */
static void
compare(Preparation *preparation, Choice *best, const Choice *rival)
{
	Cost weights[] = {[STRATEGY_WHOLE] = 1,
					  [STRATEGY_SPLIT] = SPLIT_ADVANTAGE,
					  [STRATEGY_WORKLIST] = 1};
	bool wins = best->strategy != debug_strategy &&
				(rival->strategy == debug_strategy ||
				 weights[rival->strategy] * rival->cost <
					 weights[best->strategy] * best->cost);
	const Choice *loser = wins ? best : rival;

	note_rejection(
		preparation,
		loser->strategy == STRATEGY_SPLIT
			? psprintf("split of %s", cut_description(loser->partitioning))
			: strategy_names[loser->strategy],
		isinf(loser->cost) ? "it would be one long transaction"
						   : psprintf("it would cost %.0f", loser->cost));
	if (wins)
		*best = *rival;
}

/* For one statement, after any SET.  Choice.reason says why only whole is right. */
Choice
choose_strategy(Preparation *preparation, List *previews)
{
	const Run *run = preparation->run;
	Choice best = whole_choice(preparation, previews);
	Choice rival = best;
	bool changes = changes_rows(previews);
	bool is_tiny_job;
	Estimate plain;

	best.reason = ((Preview *) llast(previews))->opacity;
	if (best.reason != NULL || debug_strategy == STRATEGY_WHOLE)
		return best;

	plain = estimate_plain(preparation, previews);
	is_tiny_job = all_tables_are_tiny(preparation, previews) &&
				  plain.rows <= (double) fewest_rows(preparation, InvalidOid);
	best.cost = cost_of_whole(&plain);
	if (debug_strategy == NO_PREFERENCE &&
		plain.rows <= (double) run->request.max_rows / 2 &&
		(is_tiny_job ||
		 (best.cost < SMALL_COST && !changes && !has_unknown_costs(previews))))
	{
		note_rejection(preparation, "split and worklist",
					   "the job is too small");
		return best;
	}
	if (changes || plain.rows > (double) run->request.max_rows / 2)
		best.cost = INFINITY;

	best.reason = judge_worklist(preparation, &rival);
	if (best.reason != NULL)
		note_rejection(preparation, "worklist", best.reason);
	else
	{
		rival.cost = cost_of_worklist(preparation, &plain, changes);
		compare(preparation, &best, &rival);
	}

	if (cheapest_split(preparation, previews, &plain,
					   changes && best.reason == NULL, &rival))
	{
		if (has_unknown_costs(previews) &&
			list_length(rival.division->packages) > 1)
			rival.cost = Min(rival.cost, best.cost);
		compare(preparation, &best, &rival);
	}
	return best;
}

/* A column that "by" could name for these statements, or NULL. */
const char *
working_key(Preparation *preparation, List *previews)
{
	Preparation without_by = *preparation;
	ListCell *lc;

	without_by.given = NULL;
	foreach(lc, sources_for(preparation, previews))
	{
		Choice choice;

		if (find_split(&without_by, previews, lfirst_oid(lc), false, &choice) &&
			!partitioning_is_registered(keys_sql(choice.partitioning->keys)))
			return keys_sql(choice.partitioning->keys);
	}
	return NULL;
}
