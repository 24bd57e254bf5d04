/*
 * succession.c
 *	  Runs that go on from earlier ones, or take their place.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datum.h"

#include "analysis/footprint.h"
#include "partitioning/grid.h"
#include "partitioning/listed.h"
#include "partitioning/names.h"
#include "run/log/history.h"
#include "run/log/log.h"
#include "run/prepare/succession.h"
#include "support/arguments.h"

/* Runs that are refused when their turn comes have no position. */
static Run *
latest_delta_run(const Run *of_name, bool must_have_succeeded)
{
	List *ids = run_ids(of_name->owner, of_name->name, false);

	for (int i = list_length(ids) - 1; i >= 0; i--)
	{
		Run *run = run_find(*(int64 *) list_nth(ids, i), NULL);

		if (run != NULL && run->request.delta != NULL &&
			run->plan.partitioning != NULL &&
			(!must_have_succeeded || run->status == STATUS_SUCCEEDED))
			return run;
	}
	return NULL;
}

/* The source of the last run of this delta, or InvalidOid. */
Oid
delta_source_before(const Run *run)
{
	Run *last = latest_delta_run(run, false);

	return last ? last->plan.partitioning->source : InvalidOid;
}

/* Can the next run of its name go on from this one? */
bool
delta_needs(const Run *run)
{
	Run *latest = latest_delta_run(run, run->status == STATUS_SUCCEEDED);

	return latest != NULL && latest->id == run->id;
}

static bool
same_spellings(List *a, List *b)
{
	ListCell *left;
	ListCell *right;

	forboth(left, a, right, b)
	{
		if (strcmp(loose_spelling(lfirst(left)),
				   loose_spelling(lfirst(right))) != 0)
			return false;
	}
	return list_length(a) == list_length(b);
}

/* No "by", a column and whole() all cover every row. */
static bool
same_packages(const Partitioning *a, const Partitioning *b)
{
	if (a == NULL || a->ncuts == 0 || b == NULL || b->ncuts == 0)
		return (a == NULL || a->ncuts == 0) && (b == NULL || b->ncuts == 0);
	return datum_image_eq(partitioning_to_datum(a), partitioning_to_datum(b),
						  false, -1);
}

static bool
same_selection(const Run *a, const Run *b)
{
	return a->plan.partitioning->source == b->plan.partitioning->source &&
		   strcmp(a->request.delta, b->request.delta) == 0 &&
		   same_packages(a->request.by, b->request.by) &&
		   same_spellings(a->request.package_names, b->request.package_names) &&
		   same_spellings(a->request.masks, b->request.masks) &&
		   (a->request.others == OTHERS_SKIP) ==
			   (b->request.others == OTHERS_SKIP);
}

pg_noreturn static void
refuse_other_selection(const Run *run)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("the source and selection of the delta \"%s\" cannot change",
			   run->name),
		errdetail(
			"Its position says nothing about rows that its runs did not select."),
		errhint("Use another name."));
}

static void
refuse_if_loaded_since(const Run *run, const Run *last)
{
	if (last != NULL && run->id != 0 && last->id > run->id)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("run %lld has loaded the delta \"%s\" since",
					   (long long) last->id, run->name));
}

/* A run that has loaded nothing gives way to one with a corrected statement. */
static bool
gives_way(const Run *last, const Run *run)
{
	return last->status != STATUS_SUCCEEDED &&
		   strcmp(last->request.sql, run->request.sql) != 0 &&
		   log_tally(last->id, NULL, NULL).succeeded == 0;
}

/* Where the last run of this name has left off. */
DeltaPosition
delta_position_before(const Run *run)
{
	Run *last = latest_delta_run(run, false);

	refuse_if_loaded_since(run, last);
	if (last != NULL && gives_way(last, run))
		last = latest_delta_run(run, true);
	if (last == NULL)
		return (DeltaPosition){0};

	if (last->status != STATUS_SUCCEEDED)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("run %lld of the delta \"%s\" has not finished",
				   (long long) last->id, run->name),
			errhint("CALL partexec.resume(%lld) first.", (long long) last->id));
	if (!same_selection(run, last))
		refuse_other_selection(run);
	return last->plan.position;
}

/* Does not depend on the order of the spans, or on how they are grouped. */
static uint64
term_checksum(List *keys, const Term *term)
{
	uint64 sum = 0;
	ListCell *lc;

	foreach(lc, term->spans)
	{
		Filter part = {keys, term_of_span(lfirst(lc))};
		char *text = filter_encode(&part);

		sum +=
			hash_bytes_extended((unsigned char *) text, (int) strlen(text), 0);
	}
	return sum;
}

/* Where rows outside its packages are left out, a list is a selection too. */
static uint64
list_checksum(const Run *run, const Partitioning *given, const Cut *cut)
{
	uint64 sum = 0;
	List *packages;
	int nestlevel;
	ListCell *lc;

	if ((cut->method != METHOD_LIST && cut->method != METHOD_QUERY) ||
		(run->request.others != OTHERS_SKIP &&
		 run->request.package_names == NIL))
		return 0;

	nestlevel = cut_settings_push(cut);
	packages = listed_packages(cut);
	if (run->request.package_names != NIL && given->ncuts == 1)
		packages =
			packages_named(given, packages, run->request.package_names, true);
	foreach(lc, packages)
		sum += term_checksum(cut->keys, ((Package *) lfirst(lc))->terms[0]);
	settings_pop(nestlevel);
	return sum;
}

/* The same list or mask must also still select the same keys. */
void
delta_check_coverage(Run *run, const Partitioning *given, List *masks)
{
	int nestlevel = portable_settings_push();
	uint64 sum = 0;
	char *coverage;
	ListCell *lc;

	foreach(lc, masks)
		sum += term_checksum(((Filter *) lfirst(lc))->keys,
							 ((Filter *) lfirst(lc))->term);
	for (int i = 0; given != NULL && i < given->ncuts; i++)
		sum += list_checksum(run, given, &given->cuts[i]);
	settings_pop(nestlevel);

	coverage = psprintf(UINT64_FORMAT, sum);
	if (run->plan.position.coverage != NULL &&
		strcmp(run->plan.position.coverage, coverage) != 0)
		refuse_other_selection(run);
	run->plan.position.coverage = coverage;
}

/* Does it begin with an empty target, and fill that? */
static bool
fills_anew(const Run *run)
{
	return run->target.name != NULL && run->target.method != MODE_REPLACE &&
		   run->target.mode != MODE_APPEND && run->target.mode != MODE_UPSERT;
}

static bool
same_target(const Target *a, const Target *b)
{
	return strcmp(a->name, b->name) == 0 ||
		   (OidIsValid(target_relation(a->name, true)) &&
			OidIsValid(target_relation(b->name, true)) &&
			relations_overlap(target_base_table(a->name),
							  target_base_table(b->name)));
}

/* Has it deleted rows of its target, or made that anew? */
static bool
has_cleared_target(const Run *run)
{
	const Target *target = &run->target;

	if (run->plan.partitioning == NULL || !run_fills_target(run) ||
		target->mode == MODE_APPEND || target->mode == MODE_UPSERT)
		return false;
	return (target->method != MODE_PURGE && target->method != MODE_REPLACE) ||
		   log_tally(run->id, NULL, NULL).succeeded > 0;
}

/* Before a run is resumed: it must not add what a later one has loaded. */
void
refuse_if_superseded(const Run *run)
{
	ListCell *lc;

	if (run->request.delta != NULL && run->status != STATUS_SUCCEEDED)
		refuse_if_loaded_since(run, latest_delta_run(run, false));

	if (fills_anew(run))
	{
		foreach(lc, run_ids(InvalidOid, NULL, false))
		{
			int64 id = *(int64 *) lfirst(lc);
			Run *later = id > run->id ? run_find(id, NULL) : NULL;

			if (later != NULL && has_cleared_target(later) &&
				same_target(&run->target, &later->target) &&
				(fills_anew(later) || run->status != STATUS_SUCCEEDED))
				ereport(ERROR,
						errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("run %lld has filled %s since", (long long) id,
							   run->target.name),
						errhint("Begin a new run."));
		}
	}
}
