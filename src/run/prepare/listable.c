/*
 * listable.c
 *	  Would a worklist give a statement's plain result?
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/conflicts.h"
#include "package/in_package.h"
#include "run/prepare/preparation.h"

/* Take apart a copy of a rewritten query, with the run's masks and delta on it. */
Listing *
listing_of(const Run *run, Query *query, Oid source, List *filters)
{
	bool has_target = run_fills_target(run);

	query = copyObject(query);
	if (filters != NIL)
		(void) select_by_filters(query, source, filters);
	ignore_in_package(query);
	return listing_create(query, has_target &&
										 run->target.mode != MODE_APPEND &&
										 run->target.mode != MODE_CREATE
									 ? LISTING_KEEPS_CALLS
									 : 0);
}

/* As listing_routes(), for a run. */
List *
routes_of(const Run *run, Listing *listing, const Partitioning *partitioning,
		  List *target_keys)
{
	Target target = run->target;
	Oid written;
	List *keys;

	if (target.method != MODE_REPLACE || !run_fills_target(run))
		return listing_routes(listing, partitioning, NIL);

	target.keys = target_keys;
	if (listing->level->commandType != CMD_INSERT ||
		(target_keys == NIL &&
		 target_missing_key(&target, partitioning->keys, NIL) != NULL))
		return NIL;
	written =
		rt_fetch(listing->level->resultRelation, listing->level->rtable)->relid;
	keys = target_partitioning(&target, partitioning)->keys;
	return written == target_relation(target.table, false)
			   ? listing_routes(listing, partitioning, keys)
			   : NIL;
}

/* The query as packages run it: the INSERT, also if its table is still to be made. */
static const char *
unmade_target_problem(const Preview *preview, const Partitioning *partitioning)
{
	Query *query = linitial(preview->queries);
	Split *split;
	ListCell *key;
	ListCell *lc;

	if (query->hasModifyingCTE)
		return "WITH changes rows";
	if (partitioning->ncuts == 0)
		return NULL;

	split = split_statement(query, partitioning->source, partitioning->keys,
							NIL, NULL);
	if (split->is_driven && carries_keys(&split->tracking, split->outputs))
		return NULL;
	foreach(key, partitioning->keys)
	{
		bool is_there = false;

		foreach(lc, query->targetList)
		{
			TargetEntry *column = lfirst(lc);

			is_there |=
				!column->resjunk &&
				strcmp(column->resname, ((Key *) lfirst(key))->name) == 0 &&
				getBaseType(exprType((Node *) column->expr)) ==
					((Key *) lfirst(key))->type->type_id;
		}
		if (!is_there)
			return "the written rows do not have the key";
	}
	return NULL;
}

/* Why the choice's one statement cannot be run from a worklist, or NULL. */
const char *
judge_worklist(Preparation *preparation, Choice *choice)
{
	const Run *run = preparation->run;
	Preview *preview = linitial(working_previews(choice->previews));
	Partitioning *partitioning = choice->partitioning;
	bool fills_target = preview->statement->fills_target;
	Run for_statement = *run;
	Listing *listing;

	choice->strategy = STRATEGY_WORKLIST;
	if (preview->opacity != NULL || OidIsValid(preview->created))
		return preview->opacity ? preview->opacity
								: "the statement creates a table";
	if (list_length(statement_rewrite(preparation->script, preview->statement,
									  NULL, !target_is_made(&run->target))
						.queries) != 1)
		return "a rule turns the statement into several";
	if (fills_target && target_is_made(&run->target))
		return unmade_target_problem(preview, partitioning);
	if (fills_target && preparation->deletion != NULL &&
		needs_one_commit(preparation->deletion))
		return "a deferred constraint needs the old and the new rows in one transaction";
	if (fills_target && run->target.method == MODE_REPLACE &&
		partitioning->ncuts == 0)
		return "replace needs slices";

	for_statement.plan.section.later_statements = fills_target ? 0 : 1;
	listing = listing_of(&for_statement, linitial(preview->queries),
						 preparation->source, preparation->filters);
	if (listing->problem != NULL || partitioning->ncuts == 0)
		return listing->problem;

	if (fills_target && run->target.method == MODE_REPLACE &&
		listing->level->commandType == CMD_INSERT)
	{
		List *names = keys_in_target(
			&run->target,
			split_statement(listing->statement, partitioning->source,
							partitioning->keys, NIL, NULL),
			listing->level);

		choice->target_keys =
			are_named_alike(names, partitioning->keys) ? NIL : names;
		choice->reads_target =
			sees_writes_of(preview->own, preparation->deletion);
	}
	if (routes_of(&for_statement, listing, partitioning, choice->target_keys) ==
		NIL)
		return "the written rows do not have the key";
	if (fills_target && run->target.method == MODE_REPLACE)
		return slice_trigger_problem(&run->target, choice, listing->level);
	return NULL;
}
