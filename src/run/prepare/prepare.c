/*
 * prepare.c
 *	  Checking a run, and settling its packages and its target.
 *
 * All of it happens in one transaction, so a run that is refused has done
 * nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "analysis/reads.h"
#include "package/current.h"
#include "package/guard.h"
#include "partitioning/divide.h"
#include "partitioning/mask.h"
#include "partitioning/names.h"
#include "run/log/history.h"
#include "run/log/log.h"
#include "run/prepare/maintenance.h"
#include "run/prepare/succession.h"

#define OTHERS_IN_TARGET                                                       \
	"others => 'include' deletes them, and others => 'skip' keeps them."

typedef struct Preparation
{
	Run *run;
	Script *script;
	Node *maintenance;
	TargetUse use;
	List *named;	  /* those of use.reads that are no guess */
	bool hides_reads; /* a function gets at the package's rows */

	/* For the target, as analyzed; NULL if that cannot be done yet. */
	Query *query;
} Preparation;

static void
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
makes_table(const Target *target)
{
	return target->method == MODE_CREATE || target->method == MODE_STAGE;
}

static Partitioning *
choose(const Preparation *preparation)
{
	const Run *run = preparation->run;
	List *columns = run->target.name ? target_key_columns(&run->target) : NIL;
	List *queries = NIL;
	Query *upserted = NULL;
	ListCell *lc;

	if (preparation->script->parameters > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a statement that uses $1 needs \"by\""));

	foreach(lc, script_foreseeable(preparation->script))
	{
		Statement *statement = lfirst(lc);

		queries = list_concat(queries,
							  statement_queries(statement_analyze(
								  preparation->script, statement->raw, NULL)));
		if (statement->fills_target && run->target.method == MODE_UPSERT)
			upserted = llast(queries);
	}
	return choose_partitioning(
		queries, run->request.workers,
		columns ? target_relation(run->target.table, false) : InvalidOid,
		columns, upserted);
}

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

static Partitioning *
open_given(const Run *run)
{
	Partitioning *finest =
		open_at_grain(run, run->request.grain ? run->request.grain : MAX_CUTS);

	if (run->request.grain == 0 && finest->ncuts > 1 &&
		run->target.name != NULL && !makes_table(&run->target) &&
		!target_has_keys(&run->target, finest->keys) &&
		target_has_keys(&run->target, finest->cuts[0].keys))
		return open_at_grain(run, 1);
	return finest;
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

/* One that is run as written may follow a DELETE, or skip what is there. */
static bool
appends_rows(const Script *script, const Statement *statement, Query *query)
{
	ListCell *lc;

	if (query->commandType != CMD_INSERT || meets_own_rows(query) ||
		changes_only_temporary(statement->raw->stmt))
		return false;
	if (statement->selection.tie == TIE_AUTOMATIC)
		return true;

	foreach(lc, script->statements)
	{
		if (lfirst(lc) != statement &&
			!is_housekeeping(((Statement *) lfirst(lc))->raw->stmt))
			return false;
	}
	return !query->hasModifyingCTE && reads_own_writes(query) == NULL;
}

static void
check_query(Preparation *preparation, Statement *statement, Query *query)
{
	const char *key = assigned_key(query, preparation->run->plan.partitioning);

	if (key != NULL)
		refuse_assigned_key(key);
	select_package(query, &statement->selection);

	preparation->run->plan.appends |=
		appends_rows(preparation->script, statement, query);
	preparation->use.reads =
		list_concat(preparation->use.reads, relations_read(query));
	preparation->hides_reads |= statement->selection.tie != TIE_AUTOMATIC &&
								has_hidden_reads((Node *) query);
}

static void
check_statement(Preparation *preparation, Statement *statement,
				const PackageValues *values, bool warn)
{
	Query *analyzed =
		statement_analyze(preparation->script, statement->raw, values);
	const char *spanning;
	ListCell *lc;

	if (statement->fills_target)
	{
		preparation->query = analyzed;
		preparation->use.query = linitial(statement_queries(analyzed));
	}
	foreach(lc, statement_queries(analyzed))
		check_query(preparation, statement, lfirst(lc));

	/*
	 * A total for each package is what such a statement is usually written for.
	 */
	spanning = statement->selection.spanning;
	if (warn && spanning != NULL && strcmp(spanning, "an aggregate") != 0)
		ereport(
			WARNING, errmsg("%s spans packages", spanning),
			errdetail(
				"It is computed for each package apart, so the result can differ from that of the statement alone."));
}

/* What is not analyzed is likely to read the source, and what it names. */
static void
note_unseen_reads(Preparation *preparation)
{
	const Script *script = preparation->script;
	const Partitioning *partitioning = preparation->run->plan.partitioning;
	int foreseeable = list_length(script_foreseeable(script));
	List **reads = &preparation->use.reads;

	*reads = list_concat(*reads, script_relations(script, foreseeable));
	preparation->named = list_copy(*reads);
	if (partitioning->ncuts > 0 &&
		(preparation->hides_reads ||
		 foreseeable < list_length(script->statements)))
		*reads = list_concat(*reads, relations_beneath(partitioning->source));
}

/* Judge the statements as a package would, for one that holds no rows. */
static void
check_statements(Preparation *preparation, const PackageValues *values,
				 bool warn)
{
	Run *run = preparation->run;
	Term nothing = {0};
	Package empty = {.terms = {&nothing, &nothing}};
	CurrentPackage current = {.owner = run->owner,
							  .partitioning = run->plan.partitioning};
	CurrentPackage *outer = current_package;
	ListCell *lc;

	/* No plan is made, so the plan cache need not know. */
	current.package = &empty;
	current_package = &current;
	PG_TRY();
	{
		foreach(lc, script_foreseeable(preparation->script))
			check_statement(preparation, lfirst(lc), values, warn);
	}
	PG_FINALLY();
	{
		current_package = outer;
	}
	PG_END_TRY();

	note_unseen_reads(preparation);
	if (run->target.name != NULL)
		target_check(&run->target, &preparation->use);
	if (makes_table(&run->target) && preparation->query == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot make a target for a query that depends on what earlier statements create"),
			errhint("Create the table first."));
}

/* The checks that need no look at the data. */
static Preparation *
begin_preparation(Run *run, bool warn)
{
	Preparation *preparation = palloc0(sizeof(Preparation));
	TargetUse *use = &preparation->use;

	preparation->run = run;
	preparation->script = script_parse(run);
	if (!run->in_transaction)
		script_refuse_temporary(preparation->script);
	if (run->target.name != NULL)
		settle_target(run);

	preparation->maintenance = maintenance_statement(preparation->script);
	if (preparation->maintenance != NULL)
		run->plan.partitioning =
			maintenance_partitioning(run, preparation->maintenance);
	else
		run->plan.partitioning =
			run->request.by ? open_given(run) : choose(preparation);
	use->partitioning = run->plan.partitioning;
	use->masks = masks_keys(run->plan.partitioning->source, run->request.masks);
	use->delta = run->request.delta ? delta_key(run->plan.partitioning->source,
												run->request.delta)
									: NIL;
	use->some_packages = run->request.package_names != NIL;
	if (use->some_packages && run->request.by == NULL &&
		preparation->maintenance == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("packages needs \"by\""));

	if (preparation->script->parameters == 0)
		check_statements(preparation, NULL, warn);
	if (run->request.delta != NULL)
	{
		run->request.delta = keys_sql(use->delta);
		run->plan.position = delta_position_before(run);
	}
	return preparation;
}

/* For a run that begins later.  Changes nothing that is stored. */
void
run_check(Run *run)
{
	Run copy = *run;

	(void) begin_preparation(&copy, true);
}

/* Every package must fill the statements' $n, in the same types. */
static void
check_parameters(Preparation *preparation, List *packages)
{
	const Partitioning *partitioning = preparation->run->plan.partitioning;
	int needed = preparation->script->parameters;
	PackageValues first = {0};
	ListCell *lc;

	foreach(lc, packages)
	{
		Package *package = lfirst(lc);
		PackageValues values;

		package_values(partitioning, package, &values);
		if (foreach_current_index(lc) == 0)
			first = values;
		if (values.count < needed ||
			memcmp(values.types, first.types, needed * sizeof(Oid)) != 0)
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
		first.types[first.count++] =
			partitioning->cuts[0].method == METHOD_PARTITION
				? REGCLASSOID
				: ((Key *) list_nth(
					   partitioning->keys,
					   Min(i, list_length(partitioning->keys) - 1)))
					  ->type->type_id;
	check_statements(preparation, &first, true);
}

static void
refuse_uncovered(const char *relation, const char *key, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("%s has rows that no package covers, such as one with %s",
				   relation, key),
			errhint("%s", hint));
}

/* Is a last package needed for the rows that no other holds? */
static bool
needs_others(const Run *run, const Division *division)
{
	bool replaces = run->target.method == MODE_REPLACE &&
					run->request.package_names == NIL &&
					run->plan.partitioning->ncuts > 0;
	char *key;

	if (division->uncovered != NULL && run->request.others == OTHERS_ERROR &&
		run->request.package_names == NIL)
		refuse_uncovered(
			relation_sql_name(run->plan.partitioning->source),
			division->uncovered,
			"others => 'include' gives them a package, and others => 'skip' leaves them out.");
	if (run->request.others == OTHERS_SKIP)
		return false;
	if (!replaces || run->request.masks != NIL)
		return run->request.others == OTHERS_INCLUDE &&
			   (division->uncovered != NULL || division->uncovered_also);

	key = key_in_package(
		target_relation(run->target.table, false), run->plan.partitioning,
		package_of_others(run->plan.partitioning, division->packages));
	if (key != NULL && run->request.others == OTHERS_ERROR)
		refuse_uncovered(run->target.name, key, OTHERS_IN_TARGET);
	return key != NULL || division->uncovered != NULL;
}

/*
 * A partitioning that partexec has chosen covers any key, which the user has not
 * asked for.  So the target's keys that the source lacks count as others.
 */
static void
spare_other_keys(Preparation *preparation)
{
	Run *run = preparation->run;
	const Partitioning *partitioning = run->plan.partitioning;
	char *key;

	if (run->request.by != NULL || run->target.mode != MODE_REPLACE ||
		run->request.masks != NIL || run->request.others == OTHERS_INCLUDE)
		return;

	key = key_not_in_source(target_relation(run->target.table, false),
							partitioning);
	if (key != NULL && run->request.others == OTHERS_ERROR)
		refuse_uncovered(run->target.name, key, OTHERS_IN_TARGET);
	if (key != NULL)
		run->request.masks = list_make1(
			psprintf("SELECT DISTINCT %s FROM %s", keys_sql(partitioning->keys),
					 relation_sql_name(partitioning->source)));
}

static List *
find_packages(const Run *run, List *filters)
{
	bool replaces_part =
		run->target.method == MODE_REPLACE &&
		(run->request.masks != NIL || run->request.package_names != NIL);
	Division *division = divide(
		run->plan.partitioning, filters,
		replaces_part ? target_relation(run->target.table, false) : InvalidOid);
	List *packages = division->packages;

	if (needs_others(run, division))
		packages = lappend(packages,
						   division_others(run->plan.partitioning, packages));
	if (run->request.package_names != NIL)
		packages = packages_named(run->plan.partitioning, packages,
								  run->request.package_names, filters != NIL);
	return packages;
}

/*
 * After a failure, packages that resume would read what the others have
 * written. That does no harm only if each reads just the slice that it
 * rewrites.
 */
static bool
reads_own_output(const Preparation *preparation)
{
	const Run *run = preparation->run;
	Oid table = target_relation(run->target.table, false);
	Statement *last = llast(preparation->script->statements);

	if (!target_is_among(run->target.table, preparation->named))
		return false;
	return run->plan.appends || table != run->plan.partitioning->source ||
		   last->selection.tie != TIE_AUTOMATIC;
}

static void
prepare_target(const Preparation *preparation, List *packages,
			   const PackageValues *values)
{
	Run *run = preparation->run;
	Target *target = &run->target;
	Statement *last = llast(preparation->script->statements);

	if (target->mode == MODE_CREATE)
		target_create(target->name, false, preparation->query,
					  run->plan.partitioning, packages);
	else if (target->mode == MODE_STAGE)
		stage_prepare(target, run->id, preparation->query,
					  run->plan.partitioning, packages);

	/* Columns that do not fit had better show now than in every package. */
	if (preparation->query != NULL &&
		(packages != NIL || last->parameters == 0))
		(void) statement_queries(statement_analyze(
			preparation->script,
			statement_to_run(preparation->script, last, values), values));

	run->plan.appends |=
		target->method != MODE_REPLACE && target->method != MODE_UPSERT;
	target->is_read = target_is_among(target->table, preparation->use.reads);
}

/* Needs an active snapshot.  The caller saves the run. */
void
run_prepare(Run *run, bool warn)
{
	Preparation *preparation = begin_preparation(run, warn);
	Oid source = run->plan.partitioning->source;
	List *delta = run->request.delta
					  ? list_make1(delta_advance(source, preparation->use.delta,
												 &run->plan.position))
					  : NIL;
	List *masks;
	List *packages;
	PackageValues values = {0};

	if (delta != NIL && IsolationUsesXactSnapshot())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a delta with in_transaction needs the isolation level READ COMMITTED"),
			errdetail(
				"The transaction would not see the rows that it has waited for."));

	/* The rows of a delta are visible only after the wait for their writers. */
	PushActiveSnapshot(GetTransactionSnapshot());
	spare_other_keys(preparation);
	masks = masks_read(source, run->request.masks);
	if (delta != NIL)
		delta_check_coverage(run, masks);
	packages = find_packages(run, list_concat_copy(masks, delta));
	if (preparation->script->parameters > 0)
		check_parameters(preparation, packages);

	if (preparation->maintenance != NULL)
		packages =
			maintenance_packages(run, preparation->maintenance, packages);

	if (packages != NIL)
		package_values(run->plan.partitioning, linitial(packages), &values);
	if (run->target.name != NULL)
		prepare_target(preparation, packages, &values);
	if (packages != NIL && !((Package *) llast(packages))->is_others)
		masks = masks_not_implied(masks, run->plan.partitioning);

	run->plan.strategy = run->plan.section.strategy =
		run->plan.partitioning->ncuts > 0 ? STRATEGY_SPLIT : STRATEGY_WHOLE;
	packages_store(run, packages, list_concat(masks, delta));
	if (run->target.name != NULL && list_length(run->plan.level_ends) == 1 &&
		reads_own_output(preparation))
		run->target.atomic = true;
	PopActiveSnapshot();
}
