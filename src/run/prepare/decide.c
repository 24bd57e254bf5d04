/*
 * decide.c
 *	  Which of a run's statements come next, and by which strategy.
 *
 * Statements share each package's transaction where that is shown to be right.
 * Otherwise each is a section of its own, done in all packages before the next
 * begins.  Where a failure between two sections could leave harm behind, the
 * script runs whole.
 *
 * All of the script is judged before its first section runs, so that a run is
 * never refused after a change.  A later section is only chosen when its turn
 * comes, since it depends on the rows that are there by then.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "analysis/conflicts.h"
#include "package/in_package.h"
#include "run/prepare/preparation.h"

/* The first statement that is no SET, with the SETs around it if it is the last. */
static List *
first_section(List *previews)
{
	List *working = working_previews(previews);
	List *section = NIL;
	ListCell *lc;

	if (list_length(working) <= 1)
		return previews;
	foreach(lc, previews)
	{
		section = lappend(section, lfirst(lc));
		if (lfirst(lc) == linitial(working))
			break;
	}
	return section;
}

/* What could pass something to another statement by way of the connection, or NULL. */
static const char *
session_carrier(List *previews, const Preview *preview)
{
	const Footprint *own = preview->own;
	List *working = working_previews(previews);

	if (own->session_agent != NULL || is_setting(preview->statement))
		return own->session_agent;
	if (preview != linitial(working) && own->session_reader != NULL)
		return own->session_reader;
	if (preview == llast(working))
		return NULL;

	/* A call that stands alone is there for what it leaves behind. */
	return own->session_writer == NULL &&
				   relations_read(preview->analyzed) == NIL &&
				   preview->analyzed->commandType == CMD_SELECT
			   ? own->unknown_writer
			   : own->session_writer;
}

/* Why the statements must not be done in pieces at all, or NULL. */
static const char *
why_indivisible(const Preparation *preparation)
{
	List *previews = preparation->previews;
	bool has_several = list_length(working_previews(previews)) > 1;
	ListCell *lc;

	if (preparation->script->is_one_transaction)
		return "BEGIN and COMMIT ask for one transaction";
	foreach(lc, previews)
	{
		Preview *preview = lfirst(lc);

		if (preview->opacity != NULL)
			return preview->opacity;
		if (session_carrier(previews, preview) != NULL)
			return psprintf("%s depends on its connection",
							session_carrier(previews, preview));
		if (has_several && lfirst(lc) != llast(previews) &&
			needs_one_commit(preview->own))
			return "a deferred constraint may hold only after a later statement";
	}
	return NULL;
}

/* Why the statements must not be sections, or NULL. */
static const char *
why_inseparable(const Preparation *preparation)
{
	const Run *run = preparation->run;

	if (preparation->own_tables != NIL)
		return "a temporary table spans packages";
	if (moves_rows(preparation, preparation->previews))
		return "rows are copied and then deleted";
	if (run->request.all_or_nothing || run->target.atomic)
		return "the statements must commit together";
	if (run->target.method == MODE_REPLACE)
		return "replace depends on earlier statements";
	return NULL;
}

static void
check_whole_size(const Preparation *preparation, List *previews,
				 const char *reason)
{
	const Run *run = preparation->run;
	Oid table;

	if (reason == NULL || preparation->purpose == PURPOSE_CONTINUE ||
		run->request.all_or_nothing || run->target.atomic ||
		preparation->script->is_one_transaction)
		return;
	table = too_large_for_whole(preparation, previews);
	if (OidIsValid(table))
		refuse_large_whole(table, reason);
}

static void
run_whole(Preparation *preparation, const char *reason)
{
	note_rejection(preparation, "split and worklist", reason);
	check_whole_size(preparation, preparation->previews, reason);
	preparation->choice = whole_choice(preparation, preparation->previews);
}

/* A later statement that could only run whole is refused now, if it is large. */
static void
check_later_statement(Preparation *preparation, Preview *preview)
{
	Preparation quiet = *preparation;
	Choice choice = whole_choice(preparation, list_make1(preview));

	quiet.notes = NIL;
	if (changes_rows(choice.previews) &&
		judge_worklist(&quiet, &choice) != NULL)
	{
		choice = choose_strategy(&quiet, choice.previews);
		if (choice.strategy == STRATEGY_WHOLE)
			check_whole_size(preparation, choice.previews, choice.reason);
	}
}

static void
decide_freely(Preparation *preparation)
{
	List *working = working_previews(preparation->previews);
	const char *reason = why_indivisible(preparation);
	ListCell *lc;

	if (reason == NULL && list_length(working) > 1)
	{
		reason = why_inseparable(preparation);
		if (choose_shared_split(preparation, preparation->previews,
								reason != NULL, &preparation->choice))
			return;
	}
	if (reason != NULL || working == NIL)
	{
		run_whole(preparation, reason ? reason : "there is nothing to cut");
		return;
	}

	for_each_from(lc, working, 1)
	{
		if (preparation->purpose != PURPOSE_CONTINUE)
			check_later_statement(preparation, lfirst(lc));
	}
	preparation->choice =
		choose_strategy(preparation, first_section(preparation->previews));
	if (preparation->choice.strategy == STRATEGY_WHOLE)
		check_whole_size(preparation, preparation->choice.previews,
						 preparation->choice.reason);
}

/* No hint may lead to other rows than those that the caller has asked for. */
static const char *
hint_for(Preparation *preparation, List *previews)
{
	const char *key;
	Choice choice = whole_choice(preparation, previews);

	if (selects_some_packages(preparation, preparation->given) ||
		preparation->run->request.delta != NULL)
		return NULL;
	key = preparation->purpose == PURPOSE_CHECK
			  ? NULL
			  : working_key(preparation, preparation->previews);
	if (key != NULL)
		return psprintf("Use by => %s, or leave out \"by\".",
						quote_literal_cstr(key));

	if (list_length(working_previews(previews)) == 1 &&
		judge_worklist(preparation, &choice) != NULL &&
		OidIsValid(too_large_for_whole(preparation, previews)))
		return "Use by => partexec.whole(), which makes it one transaction.";
	return "Leave out \"by\".";
}

/* Where the target lacks the key, that is what the caller has to know. */
pg_noreturn static void
refuse_given(Preparation *preparation, List *previews, const char *problem)
{
	const Target *target = &preparation->run->target;
	Preview *last = llast(previews);

	if (strcmp(problem, KEY_NOT_IN_TARGET) == 0)
		target_check_slices(target, preparation->given->keys, NIL);
	if (list_length(preparation->previews) > list_length(previews))
		problem =
			psprintf("in statement %d, %s", last->statement->number, problem);
	refuse_split(preparation->given, problem, hint_for(preparation, previews));
}

/* Does one of the statements itself read or write the source? */
static bool
involves_source(const Preparation *preparation, List *previews)
{
	Oid source = preparation->given->source;
	Oid base = source;
	List *no_columns = NIL;
	ListCell *preview;
	ListCell *footprint;
	ListCell *lc;

	while (OidIsValid(view_base_relation(base, &no_columns)))
		base = view_base_relation(base, &no_columns);
	foreach(preview, previews)
	{
		foreach(footprint, ((Preview *) lfirst(preview))->footprints)
		{
			Footprint *of = lfirst(footprint);

			foreach(lc, list_concat_copy(of->reads, of->writes))
			{
				Access *access = lfirst(lc);

				if (access->cause == CAUSE_STATEMENT &&
					(access->relid == source ||
					 (access->relid == base && access->command != CMD_SELECT)))
					return true;
			}
		}
	}
	return false;
}

static bool
has_levels(Preparation *preparation, Choice *choice)
{
	ListCell *lc;

	if (!has_method(choice->partitioning, METHOD_QUERY) &&
		!has_method(choice->partitioning, METHOD_LIST))
		return false;
	if (preparation->purpose == PURPOSE_CHECK)
		return true;
	foreach(lc, division_of(preparation, choice)->packages)
	{
		if (((Package *) lfirst(lc))->level !=
			((Package *) linitial(choice->division->packages))->level)
			return true;
	}
	return false;
}

/* A split if that is right, and for one statement else a worklist; or why neither. */
static const char *
try_given(Preparation *preparation, List *previews, Choice *choice)
{
	Choice blank = {.previews = previews,
					.partitioning = preparation->given,
					.division = choice->division};
	const char *problem;
	const char *other;

	*choice = blank;
	problem = judge_split(preparation, choice);
	blank.division = choice->division;
	if (problem == NULL)
		return NULL;
	note_rejection(preparation,
				   psprintf("split of %s", cut_description(preparation->given)),
				   problem);
	if (list_length(working_previews(previews)) != 1 ||
		!involves_source(preparation, previews))
		return problem;

	*choice = blank;
	other = judge_worklist(preparation, choice);
	if (other == NULL)
		return NULL;
	note_rejection(preparation, "worklist", other);
	return problem;
}

/* Each statement must be able to follow the others as a section by the given keys. */
static void
decide_sections(Preparation *preparation, Division *division)
{
	List *section = first_section(preparation->previews);
	bool may_refuse = preparation->purpose != PURPOSE_CONTINUE;
	const char *problem;
	ListCell *lc;

	foreach(lc, working_previews(preparation->previews))
	{
		Choice choice = {.division = division};
		Preparation quiet = *preparation;
		List *alone = list_make1(lfirst(lc));

		quiet.notes = NIL;
		if (!may_refuse)
			break;
		problem = try_given(&quiet, alone, &choice);
		division = choice.division;
		if (problem != NULL &&
			(involves_source(preparation, alone) ||
			 selects_some_packages(preparation, preparation->given)))
			refuse_given(preparation, alone, problem);
		if (problem != NULL)
			check_later_statement(preparation, lfirst(lc));
	}

	preparation->choice.division = division;
	if (try_given(preparation, section, &preparation->choice) != NULL)
		preparation->choice = choose_strategy(preparation, section);
}

static void
decide_given(Preparation *preparation)
{
	List *previews = preparation->previews;
	Choice *choice = &preparation->choice;
	bool is_single = list_length(working_previews(previews)) <= 1;
	const char *reason = why_indivisible(preparation);
	const char *problem = reason;
	Choice blank = {.previews = previews,
					.partitioning = preparation->given,
					.division = choice->division};

	if (preparation->purpose != PURPOSE_CONTINUE &&
		script_names_package(preparation, preparation->given))
	{
		*choice = blank;
		problem = judge_as_written(preparation, choice);
		if (problem != NULL)
			refuse_split(preparation->given, problem, NULL);
		return;
	}
	if (reason == NULL &&
		(problem = try_given(preparation, previews, choice)) == NULL)
		return;

	/* Each level is meant to see what those before it have written. */
	blank.division = choice->division;
	if (reason == NULL && !is_single && has_levels(preparation, &blank) &&
		judge_as_written(preparation, &blank) == NULL)
	{
		*choice = blank;
		return;
	}

	if (preparation->purpose == PURPOSE_CONTINUE)
		decide_sections(preparation, blank.division);
	else if (is_single ||
			 (reason == NULL && !involves_source(preparation, previews)))
		refuse_given(preparation, previews, problem);
	else if (reason == NULL && (reason = why_inseparable(preparation)) == NULL)
		decide_sections(preparation, blank.division);
	else if (selects_some_packages(preparation, preparation->given) ||
			 preparation->run->target.method == MODE_REPLACE)
		refuse_given(preparation, previews, reason);
	else
	{
		run_whole(preparation, reason);
		if (preparation->warns)
			ereport(NOTICE,
					errmsg("the statements run as one package: %s", reason));
	}
}

/* For by => 'column': the table that has it, best one that it can split. */
static Partitioning *
partitioning_of_column(Preparation *preparation, const char *name)
{
	List *previews = preparation->previews;
	Partitioning *first = NULL;
	ListCell *lc;

	foreach(lc, OidIsValid(preparation->source)
					? list_make1_oid(preparation->source)
					: tables_involved(preparation, previews, true))
	{
		Choice choice = {.previews = previews};
		List *attnums;

		if (!find_columns_named(lfirst_oid(lc), name, &attnums))
			continue;
		keys_require_order(keys_open(lfirst_oid(lc), attnums));
		choice.partitioning =
			partitioning_by(preparation, previews, lfirst_oid(lc), attnums);
		if (judge_split(preparation, &choice) == NULL)
			return choice.partitioning;
		first = first ? first : choice.partitioning;
	}
	if (first == NULL && preparation->purpose != PURPOSE_CONTINUE)
		no_such_partitioning(name);
	return first;
}

/* Without "by" there is no key that the statement's own text could test. */
static void
refuse_unkeyed_text(const Preparation *preparation)
{
	ListCell *lc;

	foreach(lc, preparation->script->statements)
	{
		if (text_calls_in_package(((Statement *) lfirst(lc))->raw->stmt))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a statement that uses in_package needs \"by\""));
	}
}

/* Set the preparation's choice.  Needs its previews and its filters. */
void
decide(Preparation *preparation)
{
	const Partitioning *by = preparation->run->request.by;
	ListCell *lc;

	if (by != NULL && by->reference)
		preparation->given = partitioning_of_column(preparation, by->name);

	if (run_is_whole(preparation->run))
		preparation->choice = whole_choice(preparation, preparation->previews);
	else if (preparation->given != NULL)
		decide_given(preparation);
	else
	{
		refuse_unkeyed_text(preparation);
		if (preparation->purpose == PURPOSE_CHECK)
			preparation->choice =
				whole_choice(preparation, preparation->previews);
		else
			decide_freely(preparation);
	}

	for_each_from(lc, preparation->previews,
				  list_length(preparation->choice.previews))
	{
		if (preparation->purpose != PURPOSE_CONTINUE)
			check_rights_ahead(preparation, lfirst(lc));
	}
}
