/*
 * targets.c
 *	  What preparing a run means for its target, and so for how it commits.
 */
#include "postgres.h"

#include "rewrite/rewriteHandler.h"

#include "analysis/conflicts.h"
#include "run/prepare/preparation.h"

/* Settle what packages write to, and how. */
void
settle_target(Run *run)
{
	Target *target = &run->target;

	target->method = target->mode;
	target->table =
		target->mode == MODE_STAGE ? stage_table(target->name) : target->name;

	/* A stage that exists keeps its table unless all of it is made anew. */
	if (target->mode == MODE_STAGE && target->table != NULL &&
		(run->request.masks != NIL || run->request.package_names != NIL))
		target->method = MODE_REPLACE;
	else if (target->mode == MODE_STAGE && target->table != NULL &&
			 target->atomic)
		target->method = MODE_PURGE;

	if (target->mode == MODE_CREATE &&
		OidIsValid(target_relation(target->name, true)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists", target->name));
}

static bool
reads_any(const Footprint *footprint, List *relids)
{
	ListCell *lc;

	foreach(lc, footprint->reads)
	{
		if (any_overlaps(relids, ((Access *) lfirst(lc))->relid))
			return true;
	}
	return false;
}

static List *
relations_written(const Footprint *footprint)
{
	List *relids = NIL;
	ListCell *lc;

	foreach(lc, footprint->writes)
		relids = lappend_oid(relids, ((Access *) lfirst(lc))->relid);
	return relids;
}

/* Could a statement read these tables?  With "if_unknown", also one that hides it. */
static bool
script_reads(const Preparation *preparation, List *relids, bool if_unknown)
{
	ListCell *lc;

	foreach(lc, preparation->previews)
	{
		Preview *preview = lfirst(lc);

		if (preview->is_analyzed && reads_any(preview->own, relids))
			return true;
		if (if_unknown &&
			(!preview->is_analyzed || preview->own->unknown_reader != NULL ||
			 preview->own->unknown_writer != NULL))
			return true;
	}
	return false;
}

/* The tables that hold the target's rows. */
static List *
target_tables(const Preparation *preparation)
{
	List *relids =
		list_make1_oid(target_base_table(preparation->run->target.table));

	return preparation->deletion
			   ? list_concat(relids, relations_written(preparation->deletion))
			   : relids;
}

/* Do the rows of a statement go to the target, perhaps by way of other tables? */
static bool
feeds_target(const Preparation *preparation, const Preview *preview)
{
	List *written =
		lappend_oid(relations_written(preview->own), preview->created);
	ListCell *lc;

	foreach(lc, preparation->previews)
	{
		Preview *later = lfirst(lc);

		if (later->statement->number > preview->statement->number &&
			reads_any(later->own, written))
			return true;
	}
	return preview->statement->fills_target;
}

static void
check_groupings(const Preparation *preparation, List *keys, bool is_delta)
{
	const Target *target = &preparation->run->target;
	List *written = list_copy(preparation->own_tables);
	ListCell *lc;
	ListCell *query;

	foreach(lc, preparation->previews)
	{
		if (!((Preview *) lfirst(lc))->is_analyzed)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"cannot %s under a %s with a statement that depends on what an earlier one creates",
					mode_names[target->method], is_delta ? "delta" : "mask"),
				errdetail(
					"Results for whole groups could be lost to results for some rows alone."));
	}
	foreach(lc, preparation->previews)
	{
		Preview *preview = lfirst(lc);

		if (feeds_target(preparation, preview))
		{
			foreach(query, preview->queries)
				target_check_grouping(target, lfirst(query),
									  reads_any(preview->own, written),
									  preparation->source, keys, is_delta);
		}
		written = list_concat(written, relations_written(preview->own));
	}
}

/* The checks that hold for any strategy.  Needs the previews. */
void
check_target(Preparation *preparation)
{
	Run *run = preparation->run;
	Target *target = &run->target;
	Preview *last = llast(preparation->previews);
	ListCell *lc;

	target_check_options(target, preparation->mask_keys,
						 preparation->delta_key != NIL,
						 run->request.package_names != NIL);
	if (target_is_cleared(target))
		preparation->deletion = footprint_in_depth(
			(Node *) QueryRewrite(target_deletion(target)->query));
	foreach(lc, last->queries)
	{
		if (preparation->deletion != NULL &&
			lfirst_node(Query, lc)->commandType != CMD_INSERT)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"cannot %s %s, where a rule turns INSERT into another command",
					mode_names[target->mode], target->name));
	}

	if (preparation->deletion != NULL && list_length(last->queries) > 1 &&
		reads_any(last->own, target_tables(preparation)))
		refuse_target_with_rules(target);

	if (target->method == MODE_STAGE && target->table != NULL &&
		script_reads(preparation, target_tables(preparation), false))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot refresh the stage %s from itself", target->name),
				errdetail("Its rows would be deleted before they are read."));
	if (target->method == MODE_STAGE && !last->is_analyzed)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot make a stage for a query that depends on what earlier statements create"));
	if (target->method != MODE_REPLACE && target->method != MODE_UPSERT)
		return;

	foreach(lc, preparation->mask_keys)
		check_groupings(preparation, lfirst(lc), false);
	if (preparation->delta_key != NIL)
		check_groupings(preparation, preparation->delta_key, true);
}

static Query *
insert_of(const Preview *last)
{
	ListCell *lc;

	foreach(lc, last->queries)
	{
		if (lfirst_node(Query, lc)->canSetTag &&
			lfirst_node(Query, lc)->commandType == CMD_INSERT)
			return lfirst(lc);
	}
	return NULL;
}

/*
 * Under replace, refuse or spare the target's rows that the query does not speak
 * for.  A mask and a list of packages say themselves which keys are meant.
 */
void
settle_scope(Preparation *preparation)
{
	Run *run = preparation->run;
	const RunRequest *request = &run->request;
	bool is_users = request->by != NULL && !request->by->reference;
	bool is_partial = request->masks != NIL || request->package_names != NIL;
	Query *insert = insert_of(llast(preparation->previews));
	char *scope = NULL;
	bool has_others = false;
	ListCell *lc;

	if (run->target.mode != MODE_REPLACE || request->others == OTHERS_INCLUDE ||
		run_is_whole(run) || insert == NULL)
		return;

	foreach(lc, target_scope(&run->target, insert,
							 is_users ? preparation->choice.partitioning : NULL,
							 is_users || is_partial))
	{
		char *row =
			is_partial ? "" : row_outside_scope(&run->target, lfirst(lc));

		if (row != NULL && !is_partial && request->others == OTHERS_ERROR)
			ereport(
				ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg(
					"%s has rows whose keys the query does not read, such as %s",
					run->target.name, row),
				errhint(
					"others => 'include' deletes them, and others => 'skip' keeps them."));
		has_others |= row != NULL;
		scope = scope ? psprintf("%s AND %s", scope, (char *) lfirst(lc))
					  : lfirst(lc);
	}
	run->target.scope = has_others ? scope : NULL;
}

/* A statement that is run as written must find the key in the target by name. */
static void
check_written_slices(const Preparation *preparation)
{
	const Target *target = &preparation->run->target;
	Preview *last = llast(preparation->previews);

	if (target->method == MODE_UPSERT)
		target_check_slices(
			target, preparation->choice.partitioning->keys,
			target_upsert_key(target, last->is_analyzed
										  ? last->statement->columns
										  : MaxHeapAttributeNumber));
}

/* Does anything but the INSERT into the target write, or may it? */
static bool
writes_besides_target(const Preparation *preparation)
{
	ListCell *lc;

	foreach(lc, preparation->choice.previews)
	{
		Preview *preview = lfirst(lc);
		Node *node = preview->statement->raw->stmt;

		if (!preview->is_analyzed ||
			writes_lasting_rows(preparation, preview->own) ||
			(preview->opacity != NULL && !changes_only_temporary(node) &&
			 !IsA(node, VacuumStmt)))
			return true;
	}
	return false;
}

static bool
has_several_levels(List *packages)
{
	ListCell *lc;

	foreach(lc, packages)
	{
		if (((Package *) lfirst(lc))->level !=
			((Package *) linitial(packages))->level)
			return true;
	}
	return false;
}

/* Could the deletion of one slice, by a trigger or a rule, take new rows of another? */
static bool
deletion_spills_over(const Preparation *preparation)
{
	Oid table = target_base_table(preparation->run->target.table);
	List *filled = list_make1_oid(table);
	ListCell *lc;
	ListCell *write;

	foreach(lc, ((Preview *) llast(preparation->previews))->footprints)
	{
		foreach(write, ((Footprint *) lfirst(lc))->writes)
		{
			if (((Access *) lfirst(write))->command == CMD_INSERT)
				filled = lappend_oid(filled, ((Access *) lfirst(write))->relid);
		}
	}
	foreach(write, preparation->deletion->writes)
	{
		Access *access = lfirst(write);

		if (access->command != CMD_INSERT &&
			any_overlaps(filled, access->relid) &&
			(access->cause != CAUSE_STATEMENT || access->relid != table))
			return true;
	}
	return preparation->deletion->unknown_writer != NULL;
}

/* Must the target stay as it is until all of its new rows have been computed? */
static bool
must_write_last(const Preparation *preparation)
{
	const Choice *choice = &preparation->choice;
	const Target *target = &preparation->run->target;
	bool purges = target->method == MODE_PURGE;

	if (target_is_made(target))
		return false;
	if (choice->strategy == STRATEGY_WHOLE)
		return purges &&
			   (script_reads(preparation, target_tables(preparation), true) ||
				writes_besides_target(preparation));
	if (target->method == MODE_REPLACE && deletion_spills_over(preparation))
		return true;
	if (choice->strategy != STRATEGY_AS_WRITTEN)
		return choice->reads_target;

	/* A package that is refused must not find the target purged. */
	if (purges && (list_length(choice->previews) > 1 ||
				   statement_may_consult(llast(choice->previews))))
		return true;
	return script_reads(preparation, target_tables(preparation), purges);
}

/* How the packages of the preparation's choice commit.  Needs the packages. */
Commits
settle_commits(Preparation *preparation)
{
	Run *run = preparation->run;
	Target *target = &run->target;
	const Choice *choice = &preparation->choice;
	Preview *last = llast(choice->previews);
	bool has_levels = has_several_levels(preparation->packages);
	bool writes_last;
	bool is_serial = run->request.all_or_nothing;

	if (!last->statement->fills_target)
		return is_serial ? COMMITS_SERIAL : COMMITS_PER_PACKAGE;
	if (choice->strategy == STRATEGY_AS_WRITTEN)
		check_written_slices(preparation);

	target->is_read =
		!target_is_made(target) &&
		script_reads(preparation, target_tables(preparation), false);
	writes_last = must_write_last(preparation);
	if (writes_last && has_levels && target->method == MODE_PURGE &&
		target->is_read)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"cannot purge %s, which the query reads, by packages of several levels",
				target->name),
			errdetail("Its rows would be deleted before they are read."));

	/* One package is one step as it is, but for a purge before it. */
	if (choice->strategy == STRATEGY_WHOLE && !writes_last)
		return is_serial || target->method == MODE_PURGE ? COMMITS_SERIAL
														 : COMMITS_PER_PACKAGE;
	if (!target->atomic &&
		(!writes_last || (has_levels && target->method != MODE_PURGE)))
		return is_serial ? COMMITS_SERIAL : COMMITS_PER_PACKAGE;

	/* Rows for a rule cannot be recorded.  The level's snapshot hides them as well. */
	if (has_levels || (last->is_analyzed && !target_is_made(target) &&
					   target_has_rules(target) &&
					   !(writes_last && target->method == MODE_PURGE)))
		return COMMITS_SERIAL;
	return is_serial || writes_besides_target(preparation) ||
				   choice->strategy == STRATEGY_WHOLE
			   ? COMMITS_SERIAL_RECORDED
			   : COMMITS_RECORDED;
}

/* Create a new target or stage, if its query is known.  Else its package does. */
void
make_target(Preparation *preparation)
{
	Run *run = preparation->run;
	Target *target = &run->target;
	Preview *last = llast(preparation->previews);
	Partitioning plain = {0};
	const Partitioning *layout =
		run->request.by == NULL && target->mode == MODE_CREATE
			? &plain
			: run->plan.partitioning;
	Query *query;

	if (!last->is_analyzed && target->mode == MODE_CREATE &&
		run->plan.section.strategy != STRATEGY_WHOLE)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot make a target for a query that depends on what earlier statements create"),
			errhint("Create the table first."));
	query = last->is_analyzed && target_is_made(target)
				? target_columns_named(target, last->analyzed)
				: NULL;
	if (target->mode == MODE_STAGE)
		stage_prepare(target, run->id, query, layout, preparation->packages);
	else if (query != NULL)
		target_create(target->name, false, query, layout,
					  preparation->packages);
}
