/*
 * write.c
 *	  PartExecSpool: filling a spool, in parallel if the planner likes.
 *
 * The server plans an ordinary query for the rows, so rights and row security
 * apply.  The node is then put below the plan's Gather, where each participant
 * routes its own rows to a file, and returns one empty row to say so.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/parallel.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "internals/compat.h"
#include "partitioning/predicate.h"
#include "partitioning/router.h"
#include "routing/spool.h"
#include "support/scatter.h"

/* The node's private list. */
enum SpoolPrivate
{
	PRIVATE_DESTINATION,  /* a Const that holds a Destination */
	PRIVATE_PARTITIONING, /* a Const of that type */
	PRIVATE_PACKAGES,	  /* a String for each bucket */
	PRIVATE_PARALLEL	  /* a Boolean: it is below a Gather */
};

typedef struct Destination
{
	int32 vl_len_;
	FileSet files;
	SpoolLayout layout;
} Destination;

typedef struct Spooler
{
	CustomScanState base;
	bool done;
	const SpoolLayout *layout;
	TupleDesc descriptor;
	PackageRouter *router; /* the id of its packages is their bucket */
	ScatterWriter *writer;

	/* Of the last address. */
	Oid table;
	Oid file;
} Spooler;

/* Like heap_form_minimal_tuple(), but right in the bucket's buffer. */
static void
put_tuple(Spooler *spooler, int bucket, Datum *values, bool *nulls,
		  bool has_null)
{
	TupleDesc descriptor = spooler->descriptor;
	Size header = MAXALIGN(SizeofMinimalTupleHeader +
						   (has_null ? BITMAPLEN(descriptor->natts) : 0));
	Size data = heap_compute_data_size(descriptor, values, nulls);
	MinimalTuple tuple = (MinimalTuple) scatter_reserve(
		spooler->writer, bucket, MAXALIGN(header + data));

	memset(tuple, 0, MAXALIGN(header + data));
	tuple->t_len = header + data;
	tuple->t_hoff = header + MINIMAL_TUPLE_OFFSET;
	tuple->t_infomask2 = descriptor->natts;
	heap_fill_tuple(descriptor, values, nulls, (char *) tuple + header, data,
					&tuple->t_infomask, has_null ? tuple->t_bits : NULL);
}

/* The number of a table's file, which changes when the table is rewritten. */
static Oid
file_of(Spooler *spooler, Oid table)
{
	if (table != spooler->table)
	{
		Relation rel = table_open(table, AccessShareLock);

		spooler->table = table;
		spooler->file = rel->rd_rel->relfilenode;
		table_close(rel, NoLock);
	}
	return spooler->file;
}

/*
 * Write a row into the bucket of its package.  A row of no package is dropped.
 */
static void
spool_row(Spooler *spooler, TupleTableSlot *row)
{
	Package *package = package_router_find(spooler->router, row);
	Datum *values = row->tts_values + package_router_width(spooler->router);
	bool *nulls = row->tts_isnull + package_router_width(spooler->router);
	Datum *address = values + spooler->layout->ncolumns;
	bool has_null = false;

	if (package == NULL)
		return;
	if (spooler->layout->by_address)
		address[ADDRESS_FILE] = ObjectIdGetDatum(
			file_of(spooler, DatumGetObjectId(address[ADDRESS_TABLE])));

	/* The spool may outlive the snapshot that keeps TOAST values alive. */
	for (int i = 0; i < spooler->layout->ncolumns; i++)
	{
		has_null |= nulls[i];
		if (TupleDescAttr(spooler->descriptor, i)->attlen == -1 && !nulls[i] &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(detoast_external_attr(
				(struct varlena *) DatumGetPointer(values[i])));
	}
	put_tuple(spooler, package->id, values, nulls, has_null);
}

/*
 * Unpack the node's private list, build a router, and create this process's
 * file.
 */
static void
begin_writing(Spooler *spooler, List *private)
{
	Destination *destination = (Destination *) DatumGetPointer(
		list_nth_node(Const, private, PRIVATE_DESTINATION)->constvalue);
	Partitioning *partitioning = partitioning_from_datum(
		list_nth_node(Const, private, PRIVATE_PARTITIONING)->constvalue);
	List *packages = NIL;
	ListCell *lc;

	partitioning_open(partitioning);
	foreach(lc, list_nth_node(List, private, PRIVATE_PACKAGES))
	{
		Package *package = package_decode(partitioning, strVal(lfirst(lc)));

		CHECK_FOR_INTERRUPTS();
		package->id = foreach_current_index(lc);
		packages = lappend(packages, package);
	}

	spooler->layout = &destination->layout;
	spooler->descriptor = spool_descriptor(spooler->layout);
	spooler->router = package_router_create(partitioning, packages);
	spooler->writer = scatter_begin_write(
		&destination->files, spool_name(spooler->layout),
		boolVal(list_nth(private, PRIVATE_PARALLEL)) ? ParallelWorkerNumber + 1
													 : 0,
		list_length(packages), work_mem * (Size) 1024);
}

/* BeginCustomScan: start the plan that reads the rows. */
static void
spooler_begin(CustomScanState *node, EState *estate, int eflags)
{
	outerPlanState(node) =
		ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags);
}

/*
 * ExecCustomScan: write all rows, and return one empty row that counts the
 * writer.
 */
static TupleTableSlot *
spooler_exec(CustomScanState *node)
{
	Spooler *spooler = (Spooler *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;
	TupleTableSlot *row;

	if (spooler->done)
		return NULL;

	begin_writing(spooler, ((CustomScan *) node->ss.ps.plan)->custom_private);
	while (row = ExecProcNode(outerPlanState(node)), !TupIsNull(row))
	{
		MemoryContext old =
			MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

		slot_getallattrs(row);
		spool_row(spooler, row);
		MemoryContextSwitchTo(old);
		ResetExprContext(context);
	}
	scatter_end_write(spooler->writer);
	spooler->done = true;
	return ExecStoreVirtualTuple(node->ss.ps.ps_ResultTupleSlot);
}

/* EndCustomScan: end the plan that reads the rows. */
static void
spooler_end(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods spooler_exec_methods = {
	.CustomName = "PartExecSpool",
	.BeginCustomScan = spooler_begin,
	.ExecCustomScan = spooler_exec,
	.EndCustomScan = spooler_end,
};

/* CreateCustomScanState: allocate the node's state. */
static Node *
spooler_create(CustomScan *plan)
{
	Spooler *spooler = (Spooler *) newNode(sizeof(Spooler), T_CustomScanState);

	spooler->base.methods = &spooler_exec_methods;
	return (Node *) spooler;
}

static const CustomScanMethods spooler_methods = {
	.CustomName = "PartExecSpool",
	.CreateCustomScanState = spooler_create,
};

/* Register the node, so that parallel workers can read plans that have it. */
void
spool_init(void)
{
	RegisterCustomScanMethods(&spooler_methods);
}

/*
 * The query for a spool: the routing columns, the spooled ones, and any
 * address.
 */
static Sql *
spool_query(const SpoolLayout *layout, const Partitioning *partitioning)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s",
					 routing_columns(layout->relid, partitioning->cuts,
									 partitioning->ncuts));
	for (int i = 0; i < layout->ncolumns; i++)
		appendStringInfo(&sql, ", %s",
						 quote_identifier(get_attname(
							 layout->relid, layout->attnums[i], false)));
	appendStringInfo(&sql, "%s FROM %s",
					 layout->by_address ? ", tableoid, tableoid, ctid, xmin"
										: "",
					 relation_sql_name(layout->relid));
	return sql_analyze_with_keys(sql.data, partitioning->keys);
}

/* Wrap a varlena in a Const, so that it travels with a plan. */
static Const *
bytes_constant(Datum bytes)
{
	return makeConst(BYTEAOID, -1, InvalidOid, -1, bytes, false, false);
}

/* The node's private list, but for PRIVATE_PARALLEL. */
static List *
pack_private(const FileSet *files, const SpoolLayout *layout,
			 const Partitioning *partitioning, List *packages)
{
	Destination *destination = palloc0(sizeof(Destination));
	int nestlevel = portable_settings_push();
	List *encoded = NIL;
	ListCell *lc;

	SET_VARSIZE(destination, sizeof(Destination));
	destination->files = *files;
	destination->layout = *layout;
	foreach(lc, packages)
		encoded = lappend(encoded,
						  makeString(package_encode(partitioning, lfirst(lc))));
	settings_pop(nestlevel);

	return list_make3(bytes_constant(PointerGetDatum(destination)),
					  bytes_constant(partitioning_to_datum(partitioning)),
					  encoded);
}

/* Is this a Gather that only passes on what its participants return? */
static bool
is_plain_gather(Plan *plan)
{
	ListCell *lc;

	if (!IsA(plan, Gather) || ((Gather *) plan)->single_copy)
		return false;

	/* Of equal columns, it refers to the first. */
	foreach(lc, plan->targetlist)
	{
		TargetEntry *column = lfirst(lc);
		List *input = outerPlan(plan)->targetlist;

		if (!IsA(column->expr, Var) || column->resno > list_length(input) ||
			!equal(
				get_tle_by_resno(input, ((Var *) column->expr)->varattno)->expr,
				get_tle_by_resno(input, column->resno)->expr))
			return false;
	}
	return true;
}

/* Put the node into a plan: below a plain Gather, or else on top. */
static void
insert_spooler(PlannedStmt *statement, List *private)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *top = statement->planTree;
	bool parallel = is_plain_gather(top);
	Plan **place = parallel ? &outerPlan(top) : &statement->planTree;

	node->methods = &spooler_methods;
	node->custom_private = lappend(private, makeBoolean(parallel));

	/* Ids need only be unique among the nodes that workers run. */
	node->scan.plan.plan_node_id = top->plan_node_id;
	outerPlan(node) = *place;
	*place = &node->scan.plan;
	if (parallel)
		top->targetlist = NIL;
}

/*
 * Fill a bucket for each package, from the layout's relation under the active
 * snapshot.
 */
void
spool_write(FileSet *files, SpoolLayout *layout,
			const Partitioning *partitioning, List *packages, List *filters)
{
	Sql *sql = spool_query(layout, partitioning);
	int nestlevel = NewGUCNestLevel();
	PlannedStmt *statement;

	/* No row will be gathered, and the leader is to write file 0. */
	setting_push("parallel_tuple_cost", "0");
	setting_push("parallel_leader_participation", "on");

	sql_add_filters(sql, filters);
	sql_add_condition(sql, make_ands_explicit(spool_conditions(layout, 1)));
	statement = sql_plan(sql);
	insert_spooler(statement,
				   pack_private(files, layout, partitioning, packages));
	layout->writers = (int) sql_execute(sql, statement, NULL, NULL);
	settings_pop(nestlevel);
}
