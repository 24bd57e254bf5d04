/*
 * routing.c
 *	  Reading a package's rows from a spool, instead of scanning for them.
 *
 * Any scan of the relation whose conditions imply the package's may be served
 * from the spool; the conditions are all applied again.  The same test serves a
 * probe, which plans a typical package to learn whether a spool would pay and
 * what it must hold.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "compat.h"
#include "planner/current.h"
#include "planner/partition_bounds.h"
#include "planner/reads.h"
#include "planner/routing.h"

/* What routing costs in all, in scans of the relation. */
#define SPOOL_COST_IN_SCANS 6
#define ADDRESS_SPOOL_COST_IN_SCANS 12

/* What it costs to set one up, in the planner's units. */
#define SPOOL_SETUP_COST 10000

/* Opening the spool costs each package about as much as a short index scan. */
#define BUCKET_READ_COST 10

static Routing *offered = NULL;

Routing
routing_through(Spool *spool)
{
	return (Routing){spool->layout->subject, spool->layout->relid, spool};
}

/* Applies to the planner call that follows.  Returns the previous offer. */
Routing *
routing_offer(Routing *routing)
{
	Routing *previous = offered;

	offered = routing;
	return previous;
}

/* Only the run's own statements have generic conditions. */
static bool
selects_package(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	const CurrentPackage *current = current_package;
	List *conditions = list_make1(package_predicate(
		current->partitioning, current->package,
		relation_operands(rte->relid, rel->relid, current->partitioning->keys),
		current->shape != 0 && offered->subject == SPOOL_SOURCE));
	ListCell *lc;

	foreach(lc, current->filters)
	{
		Filter *filter = lfirst(lc);

		conditions = lappend(
			conditions, term_predicate(filter->keys, filter->term,
									   relation_operands(rte->relid, rel->relid,
														 filter->keys)));
	}
	return predicate_implied_by(
		(List *) eval_const_expressions(root, (Node *) conditions),
		extract_actual_clauses(rel->baserestrictinfo, false), false);
}

/* The columns that a scan reads, offset as by pull_varattnos(). */
static Bitmapset *
columns_read(RelOptInfo *rel)
{
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &columns);
	pull_varattnos(
		(Node *) extract_actual_clauses(rel->baserestrictinfo, false),
		rel->relid, &columns);
	return columns;
}

/* A scan that changes or locks rows needs them as they are in the table. */
static bool
needs_real_rows(PlannerInfo *root, RelOptInfo *rel, Bitmapset *columns)
{
	return bms_is_member(rel->relid, root->all_result_relids) ||
		   get_plan_rowmark(root->rowMarks, rel->relid) != NULL ||
		   (columns != NULL &&
			bms_next_member(columns, -1) + FirstLowInvalidHeapAttributeNumber <=
				0);
}

static void
note_scan(Routing *probe, RelOptInfo *rel, Bitmapset *columns, bool by_address)
{
	ListCell *lc;

	/* Paths are in the order of their cost. */
	foreach(lc, rel->pathlist)
	{
		if (((Path *) lfirst(lc))->param_info == NULL)
		{
			probe->cost += ((Path *) lfirst(lc))->total_cost;
			break;
		}
	}
	probe->scans++;
	probe->by_address |= by_address;
	probe->columns = bms_union(probe->columns, by_address ? NULL : columns);
}

static void
add_spool_path(RelOptInfo *rel, const SpoolLayout *layout)
{
	CustomPath *path = makeNode(CustomPath);
	Cost per_row = cpu_tuple_cost + rel->baserestrictcost.per_tuple +
				   (layout->by_address ? cpu_index_tuple_cost : 0);

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.rows = rel->rows;
	path->path.total_cost = per_row * rel->rows;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &spool_path_methods;
	add_path(rel, &path->path);

	/* Or the planner would later build the paths anew from the partitions. */
	rel->nparts = 0;
}

/* Children by inheritance do not share their parent's primary key. */
static bool
is_leaf_of(Oid relid, Oid source)
{
	return get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE
			   ? get_rel_relispartition(relid)
			   : relid == source && !has_subclass(source);
}

static void
consider_routing(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	Oid source = offered->relid;
	Bitmapset *columns;
	bool by_address;

	if (rte->rtekind != RTE_RELATION || rte->tablesample != NULL ||
		rel->lateral_relids != NULL || IS_DUMMY_REL(rel) ||
		!relations_overlap(rte->relid, source))
		return;

	/* The spool holds the rows that a plain SELECT of the run's owner sees. */
	if (check_enable_rls(source, InvalidOid, true) == RLS_ENABLED &&
		(OidIsValid(rte_check_as_user(root->parse, rte)) ||
		 rte->relid != source))
		return;

	columns = columns_read(rel);
	by_address = needs_real_rows(root, rel, columns);
	if (by_address
			? rte->relkind != RELKIND_RELATION || rte->inh ||
				  !is_leaf_of(rte->relid, source)
			: rte->relid != source || rel->reloptkind != RELOPT_BASEREL ||
				  rte->inh != has_subclass(source))
		return;
	if (!selects_package(root, rel, rte))
		return;

	if (offered->spool == NULL)
		note_scan(offered, rel, columns, by_address);
	else if (offered->spool->layout->by_address == by_address &&
			 spool_layout_serves(offered->spool->layout, columns))
		add_spool_path(rel, offered->spool->layout);
}

/* Addresses are the heap's, and reading them takes a right to the table. */
static bool
has_addresses(Oid relid)
{
	ListCell *lc;

	foreach(lc, leaf_partitions(relid))
	{
		Relation rel = relation_open(lfirst_oid(lc), AccessShareLock);
		bool is_heap = rel->rd_rel->relam == HEAP_TABLE_AM_OID;

		relation_close(rel, NoLock);
		if (!is_heap)
			return false;
	}
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* Decide on a probe's findings, and if a spool pays, say what it must hold. */
bool
routing_pays(const Routing *probe, int packages, SpoolLayout *layout)
{
	Oid source = probe->relid;
	double rows = source_rows(source);
	Cost scan = Max(source_pages(source), 0) * seq_page_cost +
				rows * (cpu_tuple_cost + cpu_operator_cost);
	List *attnums = probe->by_address ? unique_key_columns(source) : NIL;
	int member = -1;
	ListCell *lc;

	if (probe->scans == 0 || (probe->by_address && !has_addresses(source)) ||
		(probe->cost - BUCKET_READ_COST) * packages <
			SPOOL_SETUP_COST + scan * (probe->by_address
										   ? ADDRESS_SPOOL_COST_IN_SCANS
										   : SPOOL_COST_IN_SCANS))
		return false;

	while (!probe->by_address &&
		   (member = bms_next_member(probe->columns, member)) >= 0)
		attnums =
			lappend_int(attnums, member + FirstLowInvalidHeapAttributeNumber);

	layout->subject = probe->subject;
	layout->relid = source;
	layout->by_address = probe->by_address;
	layout->ncolumns = 0;
	foreach(lc, attnums)
	{
		if (!column_is_readable(source, lfirst_int(lc)))
			return false;
		layout->attnums[layout->ncolumns] = lfirst_int(lc);
		layout->types[layout->ncolumns++] = get_atttype(source, lfirst_int(lc));
	}
	return true;
}

/* For each relation that is planned inside a package. */
void
add_package_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	prune_hash_partition(rel, rte);
	if (offered != NULL)
		consider_routing(root, rel, rte);
	if (current_package->in_block)
		skip_own_bounds(rel, rte);
}
