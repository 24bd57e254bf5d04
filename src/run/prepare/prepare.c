/*
 * prepare.c
 *	  Checking a run, and settling the strategy, packages and target of a section.
 *
 * The first section is prepared in one transaction, so a run that is refused has
 * done nothing.  A worklist is filled afterwards, by list.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/snapmgr.h"

#include "analysis/conflicts.h"
#include "partitioning/mask.h"
#include "run/log/log.h"
#include "run/prepare/maintenance.h"
#include "run/prepare/preparation.h"
#include "run/prepare/succession.h"

/* An open copy, so that the run's "by" stays as it was given. */
static Partitioning *
open_at_grain(const Run *run, int grain)
{
	Partitioning *partitioning = palloc(sizeof(Partitioning));

	*partitioning = *run->request.by;
	partitioning->ncuts = Min(partitioning->ncuts, grain);
	partitioning_open(partitioning);
	return partitioning;
}

static bool
target_has_keys(const Target *target, List *keys)
{
	List *among = target->method == MODE_UPSERT
					  ? target_upsert_key(target, MaxHeapAttributeNumber)
					  : NIL;

	return target_missing_key(target, keys, among) == NULL;
}

/* By default, the grain is the finest whose keys the target has. */
static Partitioning *
open_given(const Run *run)
{
	Partitioning *finest =
		open_at_grain(run, run->request.grain ? run->request.grain : MAX_CUTS);

	if (run->request.grain == 0 && finest->ncuts > 1 &&
		run->target.name != NULL && !target_is_made(&run->target) &&
		!target_has_keys(&run->target, finest->keys) &&
		target_has_keys(&run->target, finest->cuts[0].keys))
		return open_at_grain(run, 1);
	return finest;
}

static bool
has_filters(const Run *run)
{
	return run->request.masks != NIL || run->request.delta != NULL;
}

static void
open_filter_keys(void *arg)
{
	Preparation *preparation = arg;
	const RunRequest *request = &preparation->run->request;

	preparation->mask_keys = masks_keys(preparation->source, request->masks);
	preparation->delta_key =
		request->delta ? delta_key(preparation->source, request->delta) : NIL;
}

/* The first table that has the columns of the masks and the delta. */
static void
find_filter_source(Preparation *preparation)
{
	List *tables = tables_involved(preparation, preparation->previews, true);
	Oid previous = preparation->run->request.delta
					   ? delta_source_before(preparation->run)
					   : InvalidOid;
	ListCell *lc;

	if (tables == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s needs a source, and the statement shows no table",
					   preparation->run->request.delta ? "delta" : "mask"));
	if (list_member_oid(tables, previous))
		tables = lcons_oid(previous, tables);

	foreach(lc, tables)
	{
		preparation->source = lfirst_oid(lc);
		if (succeeds(open_filter_keys, preparation))
			return;
	}
	preparation->source = linitial_oid(tables);
}

/* Read the masks and move the delta.  Leaves a snapshot active that has its rows. */
static void
settle_filters(Preparation *preparation)
{
	Run *run = preparation->run;
	Filter *delta = NULL;

	if (preparation->given != NULL)
		preparation->source = preparation->given->source;
	else
		with_previews(preparation, find_filter_source);
	open_filter_keys(preparation);

	if (run->request.delta != NULL)
	{
		Partitioning of_source = {.source = preparation->source};

		run->request.delta = keys_sql(preparation->delta_key);
		run->plan.partitioning = &of_source;
		run->plan.position = delta_position_before(run);
		run->plan.partitioning = NULL;
	}
	if (run->request.delta != NULL && preparation->purpose == PURPOSE_BEGIN)
		delta = delta_advance(preparation->source, preparation->delta_key,
							  &run->plan.position);
	if (delta != NULL && IsolationUsesXactSnapshot())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a delta with in_transaction needs the isolation level READ COMMITTED"),
			errdetail(
				"The transaction would not see the rows that it has waited for."));

	PushActiveSnapshot(GetTransactionSnapshot());
	if (preparation->purpose != PURPOSE_CHECK)
		preparation->masks =
			masks_read(preparation->source, run->request.masks);
	preparation->filters = list_copy(preparation->masks);
	if (delta == NULL)
		return;
	delta_check_coverage(run, preparation->given, preparation->masks);
	preparation->filters = lappend(preparation->filters, delta);
}

/* Every package must fill the statements' $n, in the same types. */
static PackageValues *
parameter_values(const Partitioning *partitioning, List *packages, int needed)
{
	PackageValues *first = palloc0(sizeof(PackageValues));
	ListCell *lc;

	foreach(lc, packages)
	{
		Package *package = lfirst(lc);
		PackageValues values;

		package_values(partitioning, package, &values);
		if (foreach_current_index(lc) == 0)
			*first = values;
		if (values.count < needed ||
			memcmp(values.types, first->types, needed * sizeof(Oid)) != 0)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("package \"%s\" has no value for $%d", package->name,
					   values.missing ? Min(values.count + 1, needed) : needed),
				values.missing ? errdetail("It %s.", values.missing) : 0,
				errhint("Use partexec.in_package() instead."));
	}

	/* With no package at all, the keys' own types will do. */
	for (int i = 0; packages == NIL && i < Min(needed, MAX_PACKAGE_VALUES) &&
					partitioning->keys != NIL;
		 i++)
		first->types[first->count++] =
			partitioning->cuts[0].method == METHOD_PARTITION
				? REGCLASSOID
				: ((Key *) list_nth(
					   partitioning->keys,
					   Min(i, list_length(partitioning->keys) - 1)))
					  ->type->type_id;
	return first;
}

/* The statements cannot be analyzed before the packages say what $n are. */
static void
settle_parameters(Preparation *preparation)
{
	Choice *choice = &preparation->choice;

	choice->partitioning =
		preparation->given ? preparation->given : preparation->run->request.by;
	preparation->packages = packages_of(preparation, choice);
	preparation->values =
		parameter_values(choice->partitioning, preparation->packages,
						 preparation->script->parameters);
}

/* Would ON CONFLICT find each row that the statement has inserted before? */
static bool
meets_own_rows(Query *insert)
{
	OnConflictExpr *clause = insert->onConflict;
	List *primary = primary_key_columns(
		rt_fetch(insert->resultRelation, insert->rtable)->relid);
	ListCell *lc;

	if (clause == NULL || clause->arbiterElems != NIL ||
		OidIsValid(clause->constraint))
		return clause != NULL;

	foreach(lc, primary)
	{
		TargetEntry *column =
			get_tle_by_resno(insert->targetList, lfirst_int(lc));

		if (column == NULL || !contain_var_clause((Node *) column->expr))
			return false;
	}
	return primary != NIL;
}

/* Does some statement delete from the table, or look at what it holds? */
static bool
is_guarded_insert(const Preparation *preparation, const Access *insert)
{
	ListCell *preview;
	ListCell *lc;

	foreach(preview, preparation->previews)
	{
		Footprint *own = ((Preview *) lfirst(preview))->own;

		if (own == NULL || own->unknown_writer != NULL)
			return true;
		foreach(lc, own->reads)
		{
			if (relations_overlap(((Access *) lfirst(lc))->relid,
								  insert->relid) &&
				!relations_overlap(preparation->choice.partitioning->source,
								   insert->relid))
				return true;
		}
	}
	return false;
}

/* Would a package that ran a second time add its rows again? */
static bool
appends_rows(const Preparation *preparation)
{
	TargetMode method = preparation->run->target.method;
	ListCell *preview;
	ListCell *lc;

	if (preparation->run->target.name != NULL && method != MODE_REPLACE &&
		method != MODE_UPSERT)
		return true;
	foreach(preview, preparation->previews)
	{
		Footprint *own = ((Preview *) lfirst(preview))->own;

		if (own == NULL)
			continue;
		foreach(lc, own->writes)
		{
			Access *write = lfirst(lc);

			if (write->cause == CAUSE_STATEMENT &&
				write->query->commandType == CMD_INSERT &&
				!list_member_oid(preparation->own_tables, write->relid) &&
				!meets_own_rows(write->query) &&
				!is_guarded_insert(preparation, write))
				return true;
		}
	}
	return false;
}

/* In a script that names its package, that shows only when it runs. */
static void
check_filters_have_place(const Preparation *preparation)
{
	ListCell *preview;
	ListCell *lc;

	if (!has_filters(preparation->run) ||
		preparation->purpose == PURPOSE_CONTINUE ||
		preparation->choice.strategy == STRATEGY_AS_WRITTEN)
		return;
	foreach(preview, preparation->previews)
	{
		foreach(lc, ((Preview *) lfirst(preview))->queries)
		{
			if (select_by_filters(copyObject(lfirst_node(Query, lc)),
								  preparation->source, preparation->filters))
				return;
		}
	}
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("there is no place in the statement for the run's %s",
				   preparation->run->request.delta ? "delta" : "mask"),
			errdetail("No FROM clause that its rows stem from has \"%s\".",
					  get_rel_name(preparation->source)));
}

/* What needs the previews.  Nothing that it does to the database is kept. */
static void
settle_section(Preparation *preparation)
{
	Run *run = preparation->run;
	Choice *choice = &preparation->choice;
	Preview *last;

	if (run->target.name != NULL)
		check_target(preparation);
	decide(preparation);
	check_filters_have_place(preparation);
	if (preparation->purpose == PURPOSE_CHECK)
		return;

	last = llast(choice->previews);
	run->plan.section.later_statements =
		list_length(preparation->script->statements) - last->statement->number;
	run->target.keys = choice->target_keys;
	if (preparation->values == NULL && (choice->strategy != STRATEGY_WORKLIST ||
										choice->partitioning->ncuts > 0))
		preparation->packages = packages_of(preparation, choice);
	if (last->statement->fills_target)
		settle_scope(preparation);

	run->plan.commits = settle_commits(preparation);
	run->plan.appends |= appends_rows(preparation);
	if (preparation->purpose == PURPOSE_EXPLAIN)
		explain_choice(preparation);
}

static void
settle_maintenance(Preparation *preparation)
{
	Run *run = preparation->run;
	Choice *choice = &preparation->choice;

	choice->partitioning = run->plan.partitioning =
		maintenance_partitioning(run, preparation->maintenance);
	choice->strategy =
		choice->partitioning->ncuts > 0 ? STRATEGY_AS_WRITTEN : STRATEGY_WHOLE;
	run->plan.commits =
		run->request.all_or_nothing ? COMMITS_SERIAL : COMMITS_PER_PACKAGE;
	if (preparation->purpose != PURPOSE_CHECK)
		preparation->packages = maintenance_packages(
			run, preparation->maintenance, packages_of(preparation, choice));
	if (preparation->purpose == PURPOSE_EXPLAIN)
		explain_choice(preparation);
}

static void
check_request(const Preparation *preparation)
{
	const Partitioning *by = preparation->run->request.by;

	if (by != NULL && !by->reference)
		return;

	/* A column does not say what a package's values are. */
	if (preparation->script->parameters > 0 && by != NULL)
		no_such_partitioning(by->name);
	if (preparation->script->parameters > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a statement that uses $1 needs \"by\""));
	if (preparation->run->request.package_names != NIL && by == NULL &&
		preparation->maintenance == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("packages needs \"by\""));
}

/*
 * Work out the run's next section.  That sets fields of the run, but stores
 * nothing.  Needs an active snapshot.
 */
Preparation *
prepare_for(Run *run, Purpose purpose, bool warns)
{
	Preparation *preparation = palloc0(sizeof(Preparation));

	*preparation = (Preparation){run, script_parse(run), purpose, warns};
	preparation->maintenance = maintenance_statement(preparation->script);
	check_request(preparation);
	if (purpose != PURPOSE_CONTINUE)
	{
		run->plan.clock = GetCurrentTransactionStartTimestamp();
		if (!run->in_transaction)
			script_refuse_temporary(preparation->script);
		if (run->target.name != NULL)
			settle_target(run);
	}
	if (preparation->maintenance != NULL)
	{
		settle_maintenance(preparation);
		return preparation;
	}

	if (run->request.by != NULL && run->request.by->ncuts > 0)
		preparation->given = open_given(run);
	if (has_filters(run) && purpose != PURPOSE_CONTINUE)
		settle_filters(preparation);
	else
		PushActiveSnapshot(GetTransactionSnapshot());
	if (has_filters(run) && purpose == PURPOSE_CONTINUE)
	{
		preparation->source = run->plan.partitioning->source;
		preparation->filters = filters_load(run);
	}

	if (preparation->script->parameters > 0 && purpose != PURPOSE_CHECK)
		settle_parameters(preparation);
	if (preparation->script->parameters == 0 || purpose != PURPOSE_CHECK)
		with_previews(preparation, settle_section);
	PopActiveSnapshot();
	return preparation;
}

/* For a run that begins later.  Changes nothing that is stored. */
void
run_check(Run *run)
{
	Run copy = *run;

	(void) prepare_for(&copy, PURPOSE_CHECK, true);
}

/* A mask on keys of by_value has done its work once the packages are known. */
static List *
filters_to_keep(const Preparation *preparation)
{
	const Run *run = preparation->run;
	List *packages = preparation->packages;

	if (packages == NIL || ((Package *) llast(packages))->is_others ||
		run_has_sections(run) ||
		run->plan.section.strategy == STRATEGY_WORKLIST)
		return preparation->filters;
	return list_concat(
		masks_not_implied(preparation->masks, run->plan.partitioning),
		list_difference_ptr(preparation->filters, preparation->masks));
}

static void
store_section(Preparation *preparation)
{
	Run *run = preparation->run;
	const Choice *choice = &preparation->choice;
	Section *section = &run->plan.section;
	Strategy shown = choice->strategy == STRATEGY_AS_WRITTEN ? STRATEGY_SPLIT
															 : choice->strategy;

	section->strategy = choice->strategy;
	section->moves_rows = choice->moves_rows;
	section->first_package = run->plan.packages;
	section->list = (ListRecord){0};
	run->plan.strategy = preparation->purpose == PURPOSE_BEGIN
							 ? shown
							 : Max(run->plan.strategy, shown);
	run->plan.partitioning = choice->partitioning;
	run->plan.level_ends = NIL;
	run->plan.weight = 0;

	if (preparation->purpose == PURPOSE_BEGIN)
		filters_store(run, filters_to_keep(preparation));
	if (choice->strategy == STRATEGY_WORKLIST)
		return;
	if (run_fills_target(run))
		make_target(preparation);
	packages_number(run, preparation->packages);
	packages_store(run, preparation->packages);
}

/* Prepare the first section.  Needs an active snapshot; the caller saves the run. */
void
run_prepare(Run *run, bool warn)
{
	store_section(prepare_for(run, PURPOSE_BEGIN, warn));
}

/* The same for the next, once all packages of the current one have succeeded. */
void
run_prepare_next(Run *run)
{
	Section *section = &run->plan.section;

	Assert(section->later_statements > 0);
	worklist_delete(run->id);
	section->first_statement =
		list_length(script_parse(run)->statements) - section->later_statements;
	store_section(prepare_for(run, PURPOSE_CONTINUE, false));
}
