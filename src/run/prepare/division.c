/*
 * division.c
 *	  The packages of a section, and what becomes of the rows that are in none.
 */
#include "postgres.h"

#include "partitioning/names.h"
#include "run/prepare/preparation.h"

/* Does it have packages for the keys that its author has listed, and no more? */
bool
leaves_keys_out(const Partitioning *partitioning)
{
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		const Cut *cut = &partitioning->cuts[i];

		if (cut->method == METHOD_LIST || cut->method == METHOD_QUERY ||
			cut->start != NULL || cut->stop != NULL)
			return true;
	}
	return false;
}

/* Has the caller asked for a part of the plain result only? */
bool
selects_some_packages(const Preparation *preparation,
					  const Partitioning *partitioning)
{
	const RunRequest *request = &preparation->run->request;

	return request->package_names != NIL ||
		   (request->others == OTHERS_SKIP && leaves_keys_out(partitioning));
}

static bool
replaces_slices(const Preparation *preparation, const Choice *choice)
{
	return preparation->run->target.method == MODE_REPLACE &&
		   choice->partitioning->ncuts > 0 &&
		   run_fills_target(preparation->run);
}

/* The choice's partitioning, with the target as its source. */
static Partitioning *
slices_of(const Preparation *preparation, const Choice *choice)
{
	Target target = preparation->run->target;
	Partitioning *slices;

	target.keys = choice->target_keys;
	slices = target_partitioning(&target, choice->partitioning);
	slices->source = target_relation(target.table, false);
	return slices;
}

/* The source's packages, which are worked out once. */
Division *
division_of(const Preparation *preparation, Choice *choice)
{
	if (choice->division == NULL)
		choice->division =
			divide(choice->partitioning, preparation->filters, NULL);
	return choice->division;
}

/* A FitTest's answer for the choice's packages. */
bool
bounds_fit_choice(const Preparation *preparation, Choice *choice,
				  const Key *key, Expr *coarsening)
{
	return preparation->purpose == PURPOSE_CHECK ||
		   (!has_method(choice->partitioning, METHOD_HASH) &&
			bounds_fit(choice->partitioning,
					   division_of(preparation, choice)->packages, key,
					   coarsening));
}

void
refuse_uncovered(const char *relation, const char *row, bool in_target)
{
	ereport(
		ERROR, errcode(ERRCODE_CHECK_VIOLATION),
		errmsg("%s has rows that no package covers, such as %s", relation, row),
		in_target
			? errhint(
				  "others => 'include' deletes them, and others => 'skip' keeps them.")
			: errhint(
				  "others => 'include' gives them a package, and others => 'skip' leaves them out."));
}

/* Is a last package needed for the rows that no other holds? */
static bool
needs_others(const Preparation *preparation, const Choice *choice,
			 const Division *division)
{
	const Run *run = preparation->run;
	bool is_users = run->request.by != NULL && !run->request.by->reference;
	Others others = run->request.others;
	char *key;

	/* What partexec has cut by itself covers all keys, and has a scope instead. */
	if (!is_users ||
		(others == OTHERS_ERROR && preparation->purpose == PURPOSE_CONTINUE))
		others = OTHERS_INCLUDE;

	if (division->uncovered != NULL && others == OTHERS_ERROR &&
		run->request.package_names == NIL)
		refuse_uncovered(relation_sql_name(choice->partitioning->source),
						 psprintf("one with %s", division->uncovered), false);
	if (choice->needs_all_keys)
		return choice->partitioning->ncuts > 1 ||
			   !has_method(choice->partitioning, METHOD_HASH);
	if (others == OTHERS_SKIP)
		return false;
	if (!replaces_slices(preparation, choice) ||
		run->request.package_names != NIL || run->request.masks != NIL)
		return others == OTHERS_INCLUDE &&
			   (division->uncovered != NULL || division->uncovered_also);

	key = key_in_package(
		target_relation(run->target.table, false),
		target_partitioning(&run->target, choice->partitioning),
		package_of_others(choice->partitioning, division->packages));
	if (key != NULL && others == OTHERS_ERROR)
		refuse_uncovered(run->target.name, psprintf("one with %s", key), true);
	return key != NULL || division->uncovered != NULL;
}

/* The packages that are to run.  The run's target must have the choice's keys. */
List *
packages_of(Preparation *preparation, Choice *choice)
{
	const RunRequest *request = &preparation->run->request;
	Partitioning *partitioning = choice->partitioning;
	Division *division;
	List *packages;

	if (replaces_slices(preparation, choice) && choice->target_keys == NIL)
		target_check_slices(&preparation->run->target, partitioning->keys, NIL);

	/* Under a mask or a list of names, a slice is replaced even by nothing. */
	if (replaces_slices(preparation, choice) &&
		(request->masks != NIL || request->package_names != NIL))
		division = divide(partitioning, preparation->filters,
						  slices_of(preparation, choice));
	else
		division = division_of(preparation, choice);

	packages = list_copy(division->packages);
	if (partitioning->ncuts > 0 && needs_others(preparation, choice, division))
		packages = lappend(packages, division_others(partitioning, packages));
	if (request->package_names != NIL)
		packages =
			packages_named(partitioning, packages, request->package_names,
						   preparation->filters != NIL ||
							   preparation->purpose == PURPOSE_CONTINUE);
	return packages;
}
