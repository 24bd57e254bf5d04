/*
 * route.c
 *	  Deciding whether to spool a level's source and target, and doing so.
 *
 * A spool is as old as its level.  That is no concern under the level's
 * snapshot, but most runs take one for each package.  A statement that joined
 * the spool to newer rows could then return what never was true.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "analysis/conflicts.h"
#include "analysis/footprint.h"
#include "partitioning/limit.h"
#include "run/execute/runner.h"
#include "support/trace.h"

typedef enum Routable
{
	ROUTABLE_NEVER,
	ROUTABLE_UNDER_SNAPSHOT, /* that of the level */
	ROUTABLE_ALWAYS
} Routable;

typedef struct Probe
{
	Runner *runner;
	int first; /* ordinals of the level */
	int end;
	Routing found;

	/* Of the source: what the first statement is rewritten to, and how it depends on the package. */
	List *queries;
	PackageValues values;
	Dependence dependence;
} Probe;

/* The package in the middle is of a typical size. */
static void
plan_typical_package(void *arg)
{
	Probe *probe = arg;
	Runner *runner = probe->runner;

	package_enter(&runner->current,
				  package_read(runner->reader, (probe->first + probe->end) / 2),
				  0, false);
	probe->values = runner->current.values;
	if (probe->found.subject == SPOOL_SOURCE)
		probe->queries =
			script_probe(runner->script, &probe->found, &probe->dependence);
	else
		slice_probe(&runner->run->target, &probe->found);
}

/* Any error but a cancel is left for the packages to report. */
static bool
spool_pays(Probe *probe, SpoolLayout *layout)
{
	Runner *runner = probe->runner;
	int left =
		probe->end - Max(probe->first, runner->run->outcome.tally.succeeded);
	ErrorData *error;

	if (runner->maintenance != NULL ||
		runner->run->plan.partitioning->ncuts == 0 ||
		(probe->found.subject == SPOOL_SOURCE &&
		 runner->run->plan.section.strategy == STRATEGY_WORKLIST) ||
		!routing_may_pay(probe->found.relid, left))
		return false;

	error = try_in_subtransaction(plan_typical_package, probe);
	runner_rest(runner);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error == NULL &&
		   routing_pays(&probe->found, runner->run->plan.partitioning->keys,
						left, layout);
}

/* How often a statement reads tables other than "except". */
static int
tables_read(Query *query, Oid except)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, relations_read(query))
		count += get_rel_relkind(lfirst_oid(lc)) != RELKIND_VIEW &&
				 lfirst_oid(lc) != except;
	return count;
}

/*
 * Where each row of the result stems from a spooled one, it only lacks rows that
 * are newer than the level, as that of the plain statement would.
 */
static bool
spool_drives_statement(const Probe *probe, Query *query)
{
	Oid source = probe->found.relid;
	Oid changed =
		query->commandType == CMD_SELECT || query->commandType == CMD_INSERT
			? InvalidOid
			: rt_fetch(query->resultRelation, query->rtable)->relid;
	bool automatic = probe->dependence == DEPENDS_BY_SOURCE;

	if (overlapping_reads(query, source) != 1)
		return false;

	/* Rows that are fetched by address are as new as all others. */
	if (probe->found.by_address)
		return automatic ||
			   (query->commandType != CMD_MERGE && changed == source);
	return tables_read(query, automatic ? changed : InvalidOid) == 1;
}

static bool
reads_own_writes(Query *query)
{
	Footprint *footprint = footprint_of((Node *) query);

	return sees_writes_of(footprint, footprint);
}

static Routable
source_routability(const Probe *probe)
{
	const Run *run = probe->runner->run;
	int isolation =
		run->in_transaction ? XactIsoLevel : settings_isolation(run);
	Query *query;

	if (run_fills_target(run))
		return ROUTABLE_UNDER_SNAPSHOT;
	if (list_length(probe->queries) != 1 || isolation == XACT_SERIALIZABLE ||
		later_statements_reach(probe->runner->script, &probe->values,
							   relations_read(linitial(probe->queries))))
		return ROUTABLE_NEVER;

	query = linitial(probe->queries);
	if (spool_drives_statement(probe, query))
		return ROUTABLE_ALWAYS;

	/* The snapshot must not hide what other packages write. */
	return isolation == XACT_READ_COMMITTED &&
				   (query->commandType == CMD_SELECT ||
					query->commandType == CMD_INSERT) &&
				   !query->hasModifyingCTE && !probe->found.by_address &&
				   !reads_own_writes(query)
			   ? ROUTABLE_UNDER_SNAPSHOT
			   : ROUTABLE_NEVER;
}

static Routable
probe_source(Runner *runner, int first, int end, SpoolLayout *layout)
{
	const Run *run = runner->run;
	Probe probe = {
		runner, first, end, {SPOOL_SOURCE, run->plan.partitioning->source}};

	/* With $n, any condition may differ between packages. */
	probe.found.whole =
		runner->script->parameters > 0 ||
		selection_may_exceed(run->plan.partitioning, run->request.max_rows);
	return spool_pays(&probe, layout) ? source_routability(&probe)
									  : ROUTABLE_NEVER;
}

/* Should the packages of these ordinals share a snapshot?  Needs an active one. */
bool
route_needs_snapshot(Runner *runner, int first, int end)
{
	SpoolLayout unused;

	return probe_source(runner, first, end, &unused) == ROUTABLE_UNDER_SNAPSHOT;
}

static void
write_spool(Runner *runner, SpoolLayout *layout)
{
	Level *level = runner->level;

	trace_decision("routing the %s to %d packages in one pass%s",
				   layout->subject == SPOOL_SOURCE ? "source" : "target",
				   level->end - level->first,
				   layout->by_address ? ", by address" : "");
	spool_write(&level->files.fs, layout, runner->run->plan.partitioning,
				packages_read(runner->reader, level->first, level->end),
				runner->current.filters);
}

static void
route_source(Runner *runner)
{
	Level *level = runner->level;
	Routable routable =
		probe_source(runner, level->first, level->end, &level->source);

	if (routable == ROUTABLE_ALWAYS ||
		(routable == ROUTABLE_UNDER_SNAPSHOT && level->holder != NULL))
		write_spool(runner, &level->source);
}

/*
 * A statement before the last might add rows to its slice.  A run that reads its
 * target must notice those that others add.
 */
static void
route_target(Runner *runner)
{
	const Run *run = runner->run;
	Level *level = runner->level;
	Oid target = target_relation(run->target.table, false);
	Probe probe = {runner, level->first, level->end, {SPOOL_TARGET, target}};

	if (list_length(runner->script->statements) > 1 || run->target.is_read ||
		!slices_are_routable(&run->target, run->plan.partitioning) ||
		!spool_pays(&probe, &level->target))
		return;

	slices_lock_all(target);
	PushActiveSnapshot(GetTransactionSnapshot());
	write_spool(runner, &level->target);
	PopActiveSnapshot();
}

/* Spool what would be scanned again and again.  Needs an active snapshot. */
void
route_level(Runner *runner)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec routing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);

	route_source(runner);
	if (runner->run->target.method == MODE_REPLACE &&
		run_fills_target(runner->run))
		route_target(runner);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}
