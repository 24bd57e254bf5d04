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
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "analysis/errors.h"
#include "analysis/footprint.h"
#include "internals/compat.h"
#include "package/current.h"
#include "routing/routing.h"

/* With fewer packages or pages, a spool cannot pay. */
#define MIN_PACKAGES 4
#define MIN_PAGES 16

/* What routing costs beyond its own scan, in scans of the rows that it takes. */
#define SPOOL_COST_IN_SCANS 5
#define ADDRESS_SPOOL_COST_IN_SCANS 8

/* What it costs to set one up, in the planner's units. */
#define SPOOL_SETUP_COST 10000

/* Opening the spool costs each package about as much as a short index scan. */
#define BUCKET_READ_COST 10

static planner_hook_type next_planner;

/* The offer to the planner call in progress, and to the next one at its depth. */
static Routing *offered = NULL;
static Routing *expected = NULL;
static bool expected_once = false;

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

/*
 * Make the offer to the statement that is about to come through the planner
 * hook, but not to those that the planning of it runs.  NULL withdraws it.  Where
 * the caller cannot do so before the plan is executed, it says "once".
 */
void
routing_expect(Routing *routing, bool once)
{
	expected = routing;
	expected_once = once;
}

static PlannedStmt *
routing_planner(Query *parse, const char *text, int options,
				ParamListInfo parameters)
{
	Routing *routing = expected;
	bool once = expected_once;
	Routing *outer;
	PlannedStmt *plan;

	if (routing == NULL && offered == NULL)
		return next_planner(parse, text, options, parameters);

	outer = routing_offer(routing);
	expected = NULL;
	PG_TRY();
	{
		plan = next_planner(parse, text, options, parameters);
	}
	PG_FINALLY();
	{
		routing_offer(outer);
	}
	PG_END_TRY();
	routing_expect(once ? NULL : routing, false);
	return plan;
}

planner_hook_type
with_routing(planner_hook_type planner)
{
	next_planner = planner;
	return routing_planner;
}

/* Plan rewritten queries that have their selection, to fill in a probe. */
void
routing_probe(Routing *probe, List *queries, const char *text,
			  ParamListInfo parameters)
{
	ListCell *lc;

	foreach(lc, queries)
	{
		routing_expect(probe, true);
		probe->plan_cost += pg_plan_query(copyObject(lfirst_node(Query, lc)),
										  text, 0, parameters)
								->planTree->total_cost;
	}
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

static Bitmapset *
add_key_columns(Bitmapset *columns, Oid relid, List *keys)
{
	ListCell *lc;

	foreach(lc, keys)
		pull_varattnos((Node *) key_over_relation(lfirst(lc), relid, 1), 1,
					   &columns);
	return columns;
}

/* The scan's conditions that are the same for all packages, and cannot fail. */
static List *
common_conditions(RelOptInfo *rel, Oid relid)
{
	Bitmapset *keys =
		add_key_columns(NULL, relid, current_package->partitioning->keys);
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, current_package->filters)
		keys = add_key_columns(keys, relid, ((Filter *) lfirst(lc))->keys);

	foreach(lc, extract_actual_clauses(rel->baserestrictinfo, false))
	{
		Node *condition = lfirst(lc);
		Bitmapset *columns = NULL;

		pull_varattnos(condition, rel->relid, &columns);
		if (!bms_overlap(columns, keys) && !contain_subplans(condition) &&
			pull_paramids((Expr *) condition) == NULL &&
			!contain_mutable_functions(condition) && can_move(condition, false))
			conditions = lappend(conditions, condition);
	}
	return conditions;
}

static void
note_conditions(Routing *probe, PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	List *conditions =
		probe->scans == 1 && relid == probe->relid && !probe->whole
			? common_conditions(rel, relid)
			: NIL;

	probe->selectivity =
		clauselist_selectivity(root, conditions, 0, JOIN_INNER, NULL);
	probe->conditions = copyObject(conditions);
	ChangeVarNodes((Node *) probe->conditions, (int) rel->relid, 1, 0);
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

static bool
spool_serves(const SpoolLayout *layout, RelOptInfo *rel, RangeTblEntry *rte,
			 Bitmapset *columns, bool by_address)
{
	List *conditions = spool_conditions(layout, rel->relid);

	return layout->by_address == by_address &&
		   spool_layout_serves(layout, columns) &&
		   (conditions == NIL ||
			(rte->relid == layout->relid &&
			 predicate_implied_by(
				 conditions,
				 extract_actual_clauses(rel->baserestrictinfo, false), false)));
}

/* For each relation that is planned inside a package. */
void
consider_routing(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	Oid source = offered ? offered->relid : InvalidOid;
	Bitmapset *columns;
	bool by_address;

	if (offered == NULL || rte->rtekind != RTE_RELATION ||
		rte->tablesample != NULL || rel->lateral_relids != NULL ||
		IS_DUMMY_REL(rel) || !relations_overlap(rte->relid, source))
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
	{
		note_scan(offered, rel, columns, by_address);
		note_conditions(offered, root, rel, rte->relid);
	}
	else if (spool_serves(offered->spool->layout, rel, rte, columns,
						  by_address))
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

/* Is a probe worth its time? */
bool
routing_may_pay(Oid relid, int packages)
{
	return packages >= MIN_PACKAGES &&
		   (source_pages(relid) < 0 || source_pages(relid) >= MIN_PAGES);
}

static Cost
spool_cost(const Routing *probe, bool has_conditions)
{
	Cost scan =
		Max(source_pages(probe->relid), 0) * seq_page_cost +
		source_rows(probe->relid) * (cpu_tuple_cost + cpu_operator_cost);
	double scans =
		probe->by_address ? ADDRESS_SPOOL_COST_IN_SCANS : SPOOL_COST_IN_SCANS;

	return SPOOL_SETUP_COST +
		   scan * (1 + scans * (has_conditions ? probe->selectivity : 1));
}

/* Decide on a probe's findings, and if a spool pays, say what it must hold. */
bool
routing_pays(const Routing *probe, List *keys, int packages,
			 SpoolLayout *layout)
{
	Oid source = probe->relid;
	List *attnums = probe->by_address ? unique_key_columns(source) : NIL;
	char *conditions = nodeToString(probe->conditions);
	bool fit = strlen(conditions) < sizeof(layout->conditions);
	int member = -1;
	ListCell *lc;

	/* A join may get at the rows in a cheaper way than any scan. */
	if (probe->scans == 0 || (probe->by_address && !has_addresses(source)) ||
		(Min(probe->cost, probe->plan_cost) - BUCKET_READ_COST) * packages <
			spool_cost(probe, fit))
		return false;

	layout->nprimary = list_length(attnums);
	if (attnums != NIL)
	{
		foreach(lc, keys)
			attnums = list_concat_unique_int(
				attnums, key_columns_in(lfirst(lc), source));
	}
	while (!probe->by_address &&
		   (member = bms_next_member(probe->columns, member)) >= 0)
		attnums =
			lappend_int(attnums, member + FirstLowInvalidHeapAttributeNumber);

	layout->subject = probe->subject;
	layout->relid = source;
	layout->by_address = probe->by_address;
	strlcpy(layout->conditions, fit ? conditions : nodeToString(NIL),
			sizeof(layout->conditions));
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
