/*
 * arrange.c
 *	  Deciding which packages a block has, and where each is computed.
 *
 * This happens at each execution, so a prepared statement or a view always has
 * the packages of its own snapshot.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/parallel.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "postmaster/bgworker_internals.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "analysis/footprint.h"
#include "block/execution.h"
#include "internals/compat.h"
#include "partitioning/divide.h"
#include "partitioning/limit.h"
#include "support/arguments.h"
#include "support/trace.h"

enum Argument
{
	ARGUMENT_QUERY,
	ARGUMENT_BY,
	ARGUMENT_WORKERS,
	ARGUMENT_MAX_ROWS,
	ARGUMENT_OTHERS
};

/* The SQL of a block, which is given as text or as the row type of a view. */
static char *
query_text(FunctionCallInfo call)
{
	Oid type = get_fn_expr_argtype(call->flinfo, ARGUMENT_QUERY);
	Oid view = get_typ_typrelid(type);

	if (type == TEXTOID && get_func_rettype(call->flinfo->fn_oid) == RECORDOID)
	{
		require_argument(call, ARGUMENT_QUERY, "sql");
		return argument_text(call, ARGUMENT_QUERY);
	}
	if (!OidIsValid(view) || get_rel_relkind(view) == RELKIND_COMPOSITE_TYPE)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg(
				"a block needs the text of a query, or a view given as NULL::view"));
	return psprintf("SELECT * FROM %s", relation_sql_name(view));
}

/*
 * Refuse a query that cannot be a block, and return its hazards.  It is judged
 * as for a package that holds no rows.
 */
static Hazards
check_statement(const Job *job)
{
	Term nothing = {0};
	Package empty = {.terms = {&nothing, &nothing}};
	CurrentPackage current = {.owner = GetUserId(),
							  .partitioning = job->partitioning,
							  .package = &empty};
	bool tied;
	Hazards hazards;

	if (expression_hazards((Node *) job->statement).blocks > 0)
		refuse_nested_block();
	hazards = expression_hazards(
		(Node *) statement_for_package(job->statement, &current, &tied));
	if (!tied && !hazards.opaque)
		refuse_untied_block();

	/* These hold even if every package is pruned or computed elsewhere. */
	check_rights_on_relations(job->statement);
	return hazards;
}

/* Divide the source into packages, and apply "others" to uncovered rows. */
static List *
find_packages(const Partitioning *partitioning, Others others)
{
	Division *division = divide(partitioning, NIL, NULL);

	if (division->uncovered == NULL || others == OTHERS_SKIP)
		return division->packages;
	if (others == OTHERS_ERROR)
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no package of the block covers the rows with %s",
					   division->uncovered),
				errhint("Pass others => 'include' or others => 'skip'."));
	return lappend(division->packages,
				   division_others(partitioning, division->packages));
}

/* Report which server computes a share, or why none does. */
static void
trace_shipping(const Share *share)
{
	if (share->shipment.mapping != NULL)
		trace_decision("package \"%s\" runs on server \"%s\"",
					   share->package->name, shipment_server(&share->shipment));
	else if (share->shipment.why_local != NULL)
		trace_decision("package \"%s\" is not shipped: %s",
					   share->package->name, share->shipment.why_local);
}

/* Make a share of each package, and sort them into local and remote ones. */
static void
place_shares(Block *block, List *packages)
{
	bool reads_foreign = reads_foreign_table(block->job.statement);
	List *servers = NIL;
	ListCell *lc;

	foreach(lc, packages)
	{
		Share *share =
			share_for_package(&block->job, lfirst(lc), reads_foreign);

		CHECK_FOR_INTERRUPTS();
		trace_shipping(share);

		block->shares = lappend(block->shares, share);
		if (share->shipment.mapping == NULL)
			block->local_shares = lappend(block->local_shares, share);
		else
		{
			block->remote_shares = lappend(block->remote_shares, share);
			servers = list_append_unique_oid(servers,
											 share->shipment.mapping->serverid);
		}
	}
	block->servers = list_length(servers);
}

/*
 * Why workers cannot read the tables of the local shares, or NULL.  On a
 * foreign server, they would not share the caller's transaction.
 */
static const char *
table_hazard(const Block *block)
{
	Oid source = block->job.partitioning->source;
	Oid temporary =
		OidIsValid(source) && get_rel_persistence(source) == RELPERSISTENCE_TEMP
			? source
			: temporary_table_read(block->job.statement);
	ListCell *lc;

	if (OidIsValid(temporary))
		return psprintf("\"%s\" is a temporary table", get_rel_name(temporary));
	foreach(lc, block->local_shares)
	{
		if (((Share *) lfirst(lc))->shipment.why_local != NULL)
			return "it reads foreign tables";
	}
	return NULL;
}

/*
 * Would the caller be done with the local shares before workers have started?
 * Costs cannot tell that for opaque or volatile functions.
 */
static bool
is_little_work(const Block *block)
{
	const Job *job = &block->job;
	int shares = list_length(block->local_shares);
	double pages;

	if (shares < 2 || job->opaque ||
		contain_volatile_functions((Node *) job->statement))
		return false;
	pages = source_pages(job->partitioning->source);
	return pages >= 0 && pages < min_parallel_table_scan_size &&
		   local_probe(job, block->local_shares).plan_cost * shares <
			   parallel_setup_cost;
}

/*
 * Decide how many local shares are computed at a time.  "workers" is zero if
 * the user has not said, and "hazard" is any known reason to use none.
 */
static void
choose_degree(Block *block, int workers, const char *hazard)
{
	int shares = list_length(block->local_shares);

	if (hazard == NULL && IsParallelWorker())
		hazard = "it is called in a parallel worker";
	if (hazard == NULL && workers == 0 && max_parallel_workers_per_gather == 0)
		hazard = "max_parallel_workers_per_gather is 0";
	if (hazard == NULL && workers == 0 && is_little_work(block))
		hazard = "it is too little work to start workers";
	if (workers == 0)
		workers = (int) Max(sysconf(_SC_NPROCESSORS_ONLN), 1);

	block->degree = Min(shares, hazard ? 1 : workers);
	block->why_serial = shares > 0 ? hazard : NULL;
	block->may_go_parallel = hazard == NULL && shares == 1 && workers > 1;

	trace_decision(
		"block of %d packages: %d pruned, %d on foreign servers, %d here with degree %d",
		list_length(block->shares) + block->pruned, block->pruned,
		list_length(block->remote_shares), shares, block->degree);
	if (block->why_serial != NULL)
		trace_decision("packages run one by one in the caller: %s",
					   block->why_serial);
}

/* Decide whether to route the source to the packages in one pass. */
static void
consider_spool(Block *block)
{
	const Partitioning *partitioning = block->job.partitioning;
	int shares = list_length(block->local_shares);
	Routing found;

	if (block->remote_shares != NIL ||
		!routing_may_pay(partitioning->source, shares) ||
		(partitioning->ncuts == 1 &&
		 has_method(partitioning, METHOD_PARTITION)))
		return;

	found = local_probe(&block->job, block->local_shares);
	block->spools =
		!found.by_address &&
		routing_pays(&found, partitioning->keys, shares, &block->layout);
	if (block->spools)
		trace_decision("routing the source to %d packages in one pass", shares);
}

/* The work of block_arrange(), under the block's snapshot. */
static void
arrange(Block *block, FunctionCallInfo call, List *filters)
{
	Job *job = &block->job;
	Partitioning *by = partitioning_argument(call, ARGUMENT_BY);
	int workers = (int) argument_count(call, ARGUMENT_WORKERS, "workers", 1,
									   MAX_PARALLEL_WORKER_LIMIT, by->workers);
	Others others = argument_keyword(call, ARGUMENT_OTHERS, "others",
									 others_names, OTHERS_ERROR);
	Hazards hazards;
	List *packages;
	List *remaining;

	job->max_rows = row_limit(argument_count(
		call, ARGUMENT_MAX_ROWS, "max_rows", 1, PG_INT64_MAX, by->max_rows));
	job->text = query_text(call);
	job->statement = statement_of_block(job->text, block->columns);
	job->partitioning = by;
	partitioning_open(by);

	hazards = check_statement(job);
	job->opaque = hazards.opaque;
	job->counts_selection = job_needs_count(job);

	packages = find_packages(by, others);
	remaining = prune_packages(job->statement, by, packages, filters);
	block->pruned = list_length(packages) - list_length(remaining);
	statement_add_filters(job->statement, filters);

	place_shares(block, remaining);
	choose_degree(block, workers,
				  hazards.not_in_worker ? hazards.not_in_worker
										: table_hazard(block));
	consider_spool(block);
}

/*
 * Find a block's packages, and decide where each is computed.
 *
 * "call" is one of partexec.query(), and "filters" are conditions that the
 * caller will apply to the rows.  The block lives in the current memory
 * context.
 */
Block *
block_arrange(FunctionCallInfo call, TupleDesc columns, List *filters,
			  Snapshot snapshot)
{
	Block *block = palloc0(sizeof(Block));

	if (current_package != NULL)
		refuse_nested_block();
	check_stack_depth();
	require_argument(call, ARGUMENT_BY, "by");

	block->context = CurrentMemoryContext;
	block->columns = CreateTupleDescCopy(columns);
	block->job.snapshot = snapshot;
	PushActiveSnapshot(snapshot);
	arrange(block, call, filters);
	PopActiveSnapshot();
	return block;
}
