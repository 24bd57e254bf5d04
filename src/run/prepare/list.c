/*
 * list.c
 *	  Filling the worklist of a run's current section, and checking it on resume.
 *
 * The leader does that in a transaction of its own, so that the run can be seen
 * and cancelled meanwhile.  The list commits together with its packages.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "package/current.h"
#include "run/log/log.h"
#include "run/prepare/preparation.h"

#define PACKAGES_PER_WORKER 4

/* A package that changes rows holds their locks until it commits. */
#define MAX_CHANGED_ROWS 10000
#define MAX_INSERTED_ROWS 100000

/* Apply the section's SETs, and return its one other statement. */
static Statement *
statement_with_settings(const Script *script)
{
	ListCell *lc;

	foreach(lc, script->statements)
	{
		Statement *statement = lfirst(lc);

		if (!is_setting(statement))
			return statement;
		sql_utility(statement->raw->stmt, script->run->request.sql, NULL);
	}
	elog(ERROR, "a worklist has no statement");
}

/*
 * Take a section's statement apart.  It was judged when the run was prepared, but
 * its tables and their triggers may have changed since.
 */
Listing *
section_listing(const Script *script, Statement *statement, List *filters)
{
	const Run *run = script->run;
	List *queries = statement_rewrite(script, statement, NULL, true).queries;
	Listing *listing = list_length(queries) == 1
						   ? listing_of(run, linitial(queries),
										run->plan.partitioning->source, filters)
						   : NULL;
	const char *layout = run->plan.section.list.layout;

	if (listing == NULL || listing->problem != NULL ||
		(layout != NULL && strcmp(layout, listing_layout(listing)) != 0))
		ereport(
			ERROR, errcode_refused(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the statement no longer fits the worklist of run %lld",
				   (long long) run->id),
			listing && listing->problem
				? errdetail("Now %s.", listing->problem)
				: errdetail(
					  "A table, key, trigger, rule or function that it uses has changed."));
	return listing;
}

static List *
fill_own_packages(Preparation *preparation, const Worklist *list)
{
	const RunRequest *request = &preparation->run->request;
	int64 fewest = fewest_rows(preparation, list->listing->table);
	int64 most = list->listing->identity == IDENTITY_NONE ? MAX_INSERTED_ROWS
														  : MAX_CHANGED_ROWS;

	/* Wide rows make segments small, and packages stay in proportion. */
	if (list->listing->identity != IDENTITY_NONE)
		most = most * fewest / fewest_rows(preparation, InvalidOid);
	return worklist_fill(
		list, fewest,
		debug_package_rows > 0 ? fewest : Min(most, request->max_rows),
		Min(request->workers, MAX_PACKAGES) * PACKAGES_PER_WORKER);
}

/* The written rows can have keys that the source lacks, as after an outer join. */
static List *
fill_users_packages(Preparation *preparation, const Worklist *list,
					Listing *listing)
{
	const Run *run = preparation->run;
	const Partitioning *partitioning = run->plan.partitioning;
	List *packages = preparation->packages;
	List *keys = routes_of(run, listing, partitioning, run->target.keys);
	bool has_others =
		packages != NIL && ((Package *) llast(packages))->is_others;
	Package *rest =
		has_others || selects_some_packages(preparation, partitioning)
			? NULL
			: division_others(partitioning, packages);

	if (keys == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the rows that run %lld writes no longer have its key",
					   (long long) run->id));
	if (worklist_fill_packages(list, partitioning, packages,
							   routes_for_router(partitioning, packages, keys),
							   rest) == 0 ||
		rest == NULL)
		return packages;

	if (leaves_keys_out(partitioning) && run->request.others == OTHERS_ERROR &&
		preparation->purpose == PURPOSE_BEGIN)
		ereport(
			ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("the statement writes rows that no package covers"),
			errhint(
				"others => 'include' gives them a package, and others => 'skip' leaves them out."));
	return lappend(packages, rest);
}

/* The caller saves the run. */
void
run_fill_list(Run *run)
{
	int nestlevel = NewGUCNestLevel();
	Preparation preparation = {run, script_of_section(run),
							   run->plan.section.first_statement > 0
								   ? PURPOSE_CONTINUE
								   : PURPOSE_BEGIN};
	Preview preview = {statement_with_settings(preparation.script),
					   .is_analyzed = true};
	Worklist list = {run->id, run->request.sql, NULL, &run->plan.section.list};
	Listing *listing;

	Assert(run->plan.section.strategy == STRATEGY_WORKLIST &&
		   list.record->layout == NULL);
	partitioning_open(run->plan.partitioning);
	preparation.filters = filters_load(run);
	preparation.previews = list_make1(&preview);
	preparation.choice =
		(Choice){STRATEGY_WORKLIST, preparation.previews,
				 run->plan.partitioning, .target_keys = run->target.keys};
	if (run->plan.partitioning->ncuts > 0)
		preparation.packages = packages_of(&preparation, &preparation.choice);
	packages_number(run, preparation.packages);

	/* A stage that a crash has emptied is filled again as it is. */
	if (preview.statement->fills_target && target_is_made(&run->target) &&
		!(run->target.mode == MODE_STAGE && run->target.table != NULL &&
		  stage_is_being_filled(&run->target, run->id)))
	{
		preview.analyzed =
			statement_analyze(preparation.script, preview.statement->raw, NULL);
		make_target(&preparation);
	}

	/* The snapshot must be younger than the locks that analysis takes. */
	list.listing = listing = section_listing(
		preparation.script, preview.statement, preparation.filters);
	PushActiveSnapshot(GetTransactionSnapshot());
	list.record->census = census_take(listing, 0);
	preparation.packages =
		run->plan.partitioning->ncuts > 0
			? fill_users_packages(&preparation, &list, listing)
			: fill_own_packages(&preparation, &list);
	PopActiveSnapshot();

	packages_store(run, preparation.packages);
	AtEOXact_GUC(false, nestlevel);
}

/* The first of a package's segments. */
int
first_segment_of(const Run *run, const Package *package)
{
	return (package->id - 1 - run->plan.section.first_package) *
		   run->plan.section.list.segments;
}

/* The segments that are still to do.  Counts the rows that the others have deleted. */
static List *
pending_segments(const Run *run, const Listing *listing, int64 *deleted)
{
	List *segments = NIL;
	ListCell *lc;

	*deleted = 0;
	foreach(lc,
			packages_read(package_reader_create(run->id, NULL, NULL),
						  run->plan.section.first_package, run->plan.packages))
	{
		Package *package = lfirst(lc);
		LogEntry entry;

		if (log_find(run->id, package->id, &entry) &&
			entry.status == STATUS_SUCCEEDED)
			*deleted += listing->level == listing->statement ? entry.rows
															 : package->rows;
		else
		{
			for (int i = 0; i < run->plan.section.list.segments; i++)
				segments =
					lappend_int(segments, first_segment_of(run, package) + i);
		}
	}
	return segments;
}

/* Keep a resumed DELETE from taking rows that it would not take now. */
static void
review_deletion(Run *run)
{
	int nestlevel = NewGUCNestLevel();
	Script *script = script_of_section(run);
	Listing *listing = section_listing(script, statement_with_settings(script),
									   filters_load(run));
	Worklist list = {run->id, run->request.sql, listing,
					 &run->plan.section.list};
	int64 deleted;
	List *segments = pending_segments(run, listing, &deleted);
	int64 spared = 0;

	PushActiveSnapshot(GetTransactionSnapshot());
	if (!census_agrees(list.record->census, listing, deleted))
	{
		list.record->census = census_take(listing, deleted);
		spared = worklist_refill(&list, segments);
	}
	PopActiveSnapshot();
	AtEOXact_GUC(false, nestlevel);

	if (spared > 0)
		ereport(
			NOTICE,
			errmsg_plural(
				"%lld listed row no longer meets the conditions of the DELETE",
				"%lld listed rows no longer meet the conditions of the DELETE",
				spared, (long long) spared),
			errdetail(
				"Others have changed the data since run %lld has listed its rows.",
				(long long) run->id));
}

/* Before a resumed run goes on with its list.  The caller saves the run. */
void
run_review_list(Run *run)
{
	ListRecord *record = &run->plan.section.list;

	refuse_if_list_is_lost(run);
	if (record->census != NULL)
		review_deletion(run);

	/* Slices must not be replaced by what was computed from their older rows. */
	if (run->target.method == MODE_REPLACE && run->target.is_read &&
		log_tally(run->id, NULL, NULL).succeeded == 0)
	{
		worklist_delete(run->id);
		packages_forget(run);
		*record = (ListRecord){0};
	}
}

/* Addresses mean nothing in other files than those that they were taken from. */
void
refuse_if_list_is_lost(const Run *run)
{
	const char *storage = run->plan.section.list.storage;

	if (storage != NULL && !storage_is_intact(storage))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot find the listed rows of run %lld again",
				   (long long) run->id),
			errdetail(
				"Their table has no unique key, and has been rewritten or restored since."),
			errhint("Begin a new run for the rows that are left."));
}
