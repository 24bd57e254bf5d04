/*
 * written.c
 *	  Judging statements that name their package, and so are run as written.
 *
 * What in_package() and $n mean is the author's business.  All statements of such
 * a script share each package's transaction, and each is judged by itself.  One
 * that says nothing about the package gets the selection on its source.
 */
#include "postgres.h"

#include "tcop/utility.h"

#include "analysis/conflicts.h"
#include "package/current.h"
#include "package/guard.h"
#include "package/in_package.h"
#include "run/prepare/preparation.h"

static bool
calls_code(const Preview *preview)
{
	Node *node = preview->statement->raw->stmt;

	return IsA(node, DoStmt) || IsA(node, CallStmt) ||
		   has_hidden_reads((Node *) preview->queries);
}

/* Could a function that the statement calls, or a DO block, ask for the package? */
bool
statement_may_consult(const Preview *preview)
{
	return !preview->is_analyzed ||
		   (calls_code(preview) && may_consult(preview->own));
}

static Split *
trace(Query *query, const Partitioning *partitioning, const Tracking *options)
{
	return split_statement(query, partitioning->source, partitioning->keys, NIL,
						   options);
}

/* The strongest way in which one of the statement's queries depends on the package. */
static Dependence
dependence_of(const Preview *preview, const Partitioning *partitioning)
{
	Statement *statement = preview->statement;
	Dependence strongest = DEPENDS_UNSEEN;
	ListCell *lc;

	foreach(lc, preview->queries)
	{
		Dependence dependence = statement_dependence(
			trace(lfirst(lc), partitioning, NULL), statement->parameters > 0);

		strongest = Max(strongest, dependence);
	}
	if (strongest == DEPENDS_UNSEEN &&
		(statement->parameters > 0 ||
		 text_names_package(statement->raw->stmt) ||
		 (preview->is_analyzed && calls_code(preview) &&
		  preview->own->consults)))
		return DEPENDS_AS_WRITTEN;
	return strongest;
}

/*
 * Is the script one that means "per package"?  Code that cannot be read is taken
 * to ask for the package only if nothing else could have it.
 */
bool
script_names_package(const Preparation *preparation,
					 const Partitioning *partitioning)
{
	bool reads_source = false;
	bool may_name = false;
	ListCell *lc;

	foreach(lc, preparation->previews)
	{
		Preview *preview = lfirst(lc);
		Dependence dependence = dependence_of(preview, partitioning);

		if (dependence == DEPENDS_AS_WRITTEN)
			return true;
		reads_source |= dependence == DEPENDS_BY_SOURCE;
		may_name |= preview->is_analyzed && statement_may_consult(preview);
	}
	return may_name && !reads_source;
}

/* Is it only presumed that code which cannot be read asks for the package? */
static bool
is_only_presumed(List *previews, const Partitioning *partitioning)
{
	ListCell *lc;

	foreach(lc, previews)
	{
		if (dependence_of(lfirst(lc), partitioning) != DEPENDS_UNSEEN)
			return false;
	}
	return true;
}

typedef struct Judging
{
	Preparation *preparation;
	Choice *choice;
	const char *problem;
} Judging;

static bool
bounds_of_choice_fit(const Key *key, Expr *coarsening, void *arg)
{
	Judging *judging = arg;

	return bounds_fit_choice(judging->preparation, judging->choice, key,
							 coarsening);
}

pg_noreturn static void
refuse_repeated_part(const char *part)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("every package would repeat %s", part),
		errdetail("Nothing in the statement ties that to the package."),
		errhint(
			"Leave out in_package() and $1: partexec then finds the place for the selection."));
}

/* A total for each package is what such a statement is usually written for. */
static void
warn_if_spanning(const Split *split)
{
	if (split->spanning != NULL && strcmp(split->spanning, "an aggregate") != 0)
		ereport(
			WARNING, errmsg("%s spans packages", split->spanning),
			errdetail(
				"It is computed for each package apart, so the result can differ from that of the statement alone."));
}

static void
judge_written_query(const Judging *judging, const Preview *preview,
					const Split *split)
{
	Preparation *preparation = judging->preparation;
	const char *part = part_repeated(split->statement, preparation->own_tables);

	if (part != NULL)
		refuse_repeated_part(part);
	select_as_written(copyObject(split->statement),
					  preview->statement->parameters > 0);
	if (preparation->warns)
		warn_if_spanning(split);
}

/* Temporary tables and the slices of the target are the author's business too. */
static const char *
automatic_query_problem(const Judging *judging, const Preview *preview)
{
	Choice alone = {STRATEGY_AS_WRITTEN,
					list_make1(unconstify(Preview *, preview)),
					.partitioning = judging->choice->partitioning,
					.division = judging->choice->division};
	Preparation without_deletion = *judging->preparation;
	const char *problem;

	without_deletion.deletion = NULL;
	without_deletion.own_tables = NIL;
	problem = judge_split(&without_deletion, &alone);
	judging->choice->division = alone.division;
	judging->choice->needs_all_keys |= alone.needs_all_keys;
	return problem;
}

/* A statement that cannot know its package must not write, nor be all there is. */
static void
check_untied(const Preparation *preparation, const Preview *preview)
{
	Node *node = preview->statement->raw->stmt;
	ListCell *lc;

	if (table_created(node) != NULL && !changes_only_temporary(node))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("every package would create the table \"%s\"",
				   table_created(node)->relname),
			errhint("Pass the query alone, with target and mode => 'create'."));
	if (statement_may_consult(preview) || table_created(node) != NULL)
		return;

	foreach(lc, preview->queries)
	{
		const char *part = part_repeated(lfirst(lc), preparation->own_tables);

		if (part != NULL)
			refuse_repeated_part(psprintf("%s in statement %d", part,
										  preview->statement->number));
	}
}

/* A condition on $n cannot be checked again as in_package() is, once triggers have run. */
static const char *
key_set_by_trigger(const Footprint *footprint, const Partitioning *partitioning)
{
	ListCell *lc;
	ListCell *key;

	foreach(lc, footprint->writes)
	{
		Access *write = lfirst(lc);

		foreach(key, partitioning->keys)
		{
			if (write->cause == CAUSE_STATEMENT &&
				write->command == CMD_UPDATE &&
				relations_overlap(partitioning->source, write->relid) &&
				columns_overlap(partitioning->source,
								column_set(key_columns(lfirst(key))),
								write->relid, write->altered))
				return ((Key *) lfirst(key))->name;
		}
	}
	return NULL;
}

static void
judge_statements(void *arg)
{
	Judging *judging = arg;
	Preparation *preparation = judging->preparation;
	const Partitioning *partitioning = judging->choice->partitioning;
	Tracking options = {bounds_of_choice_fit, judging, .trusts_calls = true};
	ListCell *lc;
	ListCell *query;

	foreach(lc, judging->choice->previews)
	{
		Preview *preview = lfirst(lc);
		bool is_automatic = false;
		bool is_written = false;

		foreach(query, preview->queries)
		{
			Split *split = trace(lfirst(query), partitioning, &options);
			Dependence dependence =
				statement_dependence(split, preview->statement->parameters > 0);
			const char *key = assigned_key(lfirst(query), partitioning);

			if (key == NULL && preview->statement->parameters > 0)
				key = key_set_by_trigger(
					list_nth(preview->footprints, foreach_current_index(query)),
					partitioning);
			if (key != NULL)
				refuse_assigned_key(key);
			if (dependence == DEPENDS_AS_WRITTEN)
				judge_written_query(judging, preview, split);
			is_written |= dependence == DEPENDS_AS_WRITTEN;
			is_automatic |= dependence == DEPENDS_BY_SOURCE;
		}

		if (is_automatic && !is_written && judging->problem == NULL)
			judging->problem = automatic_query_problem(judging, preview);
		if (table_created(preview->statement->raw->stmt) != NULL ||
			(!is_automatic && !is_written))
			check_untied(preparation, preview);
	}
}

/*
 * Refuse what every package would repeat.  Returns why a statement that does not
 * name its package cannot get the selection, or NULL.
 */
const char *
judge_as_written(Preparation *preparation, Choice *choice)
{
	Judging judging = {preparation, choice};
	Term nothing = {0};
	Package empty = {.terms = {&nothing, &nothing}};
	CurrentPackage current = {.owner = preparation->run->owner,
							  .partitioning = choice->partitioning,
							  .package = &empty};

	/* The packages are worked out by queries that no package must show in. */
	if (preparation->purpose != PURPOSE_CHECK)
		(void) division_of(preparation, choice);

	/* It takes a package, if only an empty one, to find out whether it does. */
	if (choice->division != NULL && choice->division->packages == NIL &&
		preparation->filters == NIL &&
		is_only_presumed(choice->previews, choice->partitioning))
		choice->needs_all_keys = true;
	choice->strategy = STRATEGY_AS_WRITTEN;
	choice->moves_rows = moves_rows(preparation, choice->previews);
	within_package(&current, judge_statements, &judging);
	return judging.problem;
}
