/*
 * scan.c
 *	  PartExecBlock: the plan node of a block.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "block/block.h"
#include "block/execution.h"
#include "block/scan.h"
#include "internals/compat.h"

typedef struct BlockScanState
{
	CustomScanState base;
	FuncExpr *call;
	List *arguments;	   /* of ExprState */
	MemoryContext context; /* of the block */
	Block *block;		   /* NULL until it is needed */

	/* The rows so far, if a loop is likely to ask for them again. */
	Tuplestorestate *kept;
	TupleTableSlot *kept_row;
} BlockScanState;

/* Initialize the node.  The block itself is arranged when a row is needed. */
static void
block_scan_begin(CustomScanState *node, EState *estate, int eflags)
{
	BlockScanState *state = (BlockScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	TupleDesc columns = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	/* Each share is planned by the process that computes it. */
	Assert(outerPlan(plan) == NULL && plan->custom_plans == NIL);

	blocks_in_use = true;
	state->call = linitial(plan->custom_exprs);
	state->arguments = ExecInitExprList(state->call->args, &node->ss.ps);
	state->context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec block", ALLOCSET_DEFAULT_SIZES);
	ExecTypeSetColNames(columns, list_nth(plan->custom_private, BLOCK_COLUMNS));
	if (eflags & EXEC_FLAG_REWIND)
	{
		state->kept = tuplestore_begin_heap(false, false, work_mem);
		state->kept_row =
			ExecInitExtraTupleSlot(estate, columns, &TTSOpsMinimalTuple);
	}

	/* The function is never called, so the executor does not check this. */
	if (pg_proc_aclcheck(state->call->funcid, GetUserId(), ACL_EXECUTE) !=
		ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION,
					   get_func_name(state->call->funcid));
}

/*
 * Does an expression need a value from another plan node?  Plain EXPLAIN does
 * not have those.
 */
static bool
needs_execution(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) ||
		(IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN))
		return true;
	return expression_tree_walker(node, needs_execution, unused);
}

/*
 * Copy a qual so that it means the same in any process: parameters become
 * constants, and Vars refer to the first range table entry.
 */
static Node *
detach_filter(Node *node, PlanState *parent)
{
	if (node != NULL && IsA(node, Var))
	{
		Var *var = (Var *) node;

		return (Node *) makeVar(1, var->varattno, var->vartype, var->vartypmod,
								var->varcollid, 0);
	}
	if (node != NULL && IsA(node, Param))
	{
		Const *value = makeNullConst(exprType(node), exprTypmod(node),
									 exprCollation(node));

		value->constvalue =
			ExecEvalExpr(ExecInitExpr((Expr *) node, parent),
						 parent->ps_ExprContext, &value->constisnull);
		if (!value->constisnull)
			value->constvalue =
				value->constlen == -1
					? PointerGetDatum(PG_DETOAST_DATUM_COPY(value->constvalue))
					: datumCopy(value->constvalue, value->constbyval,
								value->constlen);
		return (Node *) value;
	}
	return expression_tree_mutator(node, detach_filter, parent);
}

/* The node's quals that packages can apply as well. */
static List *
outer_filters(PlanState *node, bool executing)
{
	List *filters = NIL;
	ListCell *lc;

	foreach(lc, node->plan->qual)
	{
		Node *qual = lfirst(lc);
		Hazards hazards = expression_hazards(qual);

		if (!hazards.opaque && hazards.not_in_worker == NULL &&
			!contain_subplans(qual) && !contain_volatile_functions(qual) &&
			(executing || !needs_execution(qual, NULL)))
			filters = lappend(filters, eval_const_expressions(
										   NULL, detach_filter(qual, node)));
	}
	return filters;
}

/* Evaluate the arguments of partexec.query(), and arrange the block. */
static void
arrange_block(BlockScanState *state, bool executing)
{
	PlanState *node = &state->base.ss.ps;
	MemoryContext old = MemoryContextSwitchTo(state->context);
	int nargs = list_length(state->arguments);
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(nargs));
	FmgrInfo function;

	fmgr_info(state->call->funcid, &function);
	fmgr_info_set_expr((Node *) state->call, &function);
	InitFunctionCallInfoData(*call, &function, nargs, InvalidOid, NULL, NULL);
	for (int i = 0; i < nargs; i++)
		call->args[i].value =
			ExecEvalExpr(list_nth(state->arguments, i), node->ps_ExprContext,
						 &call->args[i].isnull);

	state->block = block_arrange(
		call, state->base.ss.ss_ScanTupleSlot->tts_tupleDescriptor,
		outer_filters(node, executing), node->state->es_snapshot);
	MemoryContextSwitchTo(old);
}

/* The next row: a kept one after a rescan, or else a new one of the block. */
static TupleTableSlot *
next_row(BlockScanState *state)
{
	TupleTableSlot *row;

	if (state->kept != NULL && !tuplestore_ateof(state->kept) &&
		tuplestore_gettupleslot(state->kept, true, false, state->kept_row))
		return state->kept_row;

	row = block_next(state->block);
	if (row != NULL && state->kept != NULL)
		tuplestore_puttupleslot(state->kept, row);
	return row;
}

/*
 * The access method for ExecScan(), which begins the block on its first call.
 */
static TupleTableSlot *
block_scan_next(ScanState *node)
{
	BlockScanState *state = (BlockScanState *) node;
	TupleTableSlot *result = ExecClearTuple(node->ss_ScanTupleSlot);
	int natts = result->tts_tupleDescriptor->natts;
	TupleTableSlot *row;

	if (state->block == NULL)
	{
		List *options = ((CustomScan *) node->ps.plan)->custom_private;

		arrange_block(state, true);
		block_begin(state->block, boolVal(list_nth(options, BLOCK_ALONE)) &&
									  runs_to_completion(node->ps.state));
	}

	row = next_row(state);
	if (row == NULL)
		return result;
	slot_getallattrs(row);
	memcpy(result->tts_values, row->tts_values, natts * sizeof(Datum));
	memcpy(result->tts_isnull, row->tts_isnull, natts * sizeof(bool));
	return ExecStoreVirtualTuple(result);
}

/*
 * The recheck method for ExecScan(), with nothing to check.  A statement that
 * locks rows reads whole rows, and so has a function scan instead.
 */
static bool
block_scan_recheck(ScanState *node, TupleTableSlot *row)
{
	return true;
}

static TupleTableSlot *
block_scan_exec(CustomScanState *node)
{
	return ExecScan(&node->ss, block_scan_next, block_scan_recheck);
}

static void
block_scan_end(CustomScanState *node)
{
	BlockScanState *state = (BlockScanState *) node;

	if (state->block != NULL)
		block_end(state->block);
	if (state->kept != NULL)
		tuplestore_end(state->kept);
}

/*
 * End the block if its workers still run, so that parallel mode ends with the
 * statement.  This is also called after each FETCH of a cursor, which has no
 * workers left.
 */
static void
block_scan_shutdown(CustomScanState *node)
{
	BlockScanState *state = (BlockScanState *) node;

	if (state->block != NULL && state->block->team != NULL)
		block_end(state->block);
}

/* Go back to the kept rows if no argument has changed, or else start afresh. */
static void
block_scan_rescan(CustomScanState *node)
{
	BlockScanState *state = (BlockScanState *) node;

	ExecScanReScan(&node->ss);
	if (state->kept != NULL && node->ss.ps.chgParam == NULL)
	{
		tuplestore_rescan(state->kept);
		return;
	}

	if (state->kept != NULL)
		tuplestore_clear(state->kept);
	if (state->block != NULL)
		block_end(state->block);
	state->block = NULL;
	MemoryContextReset(state->context);
}

/*
 * Explain the block.  Plain EXPLAIN arranges it for that, if its arguments can
 * be evaluated without executing anything.
 */
static void
block_scan_explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	BlockScanState *state = (BlockScanState *) node;
	Node *arguments = (Node *) state->call->args;

	if (state->block == NULL && !es->analyze &&
		!needs_execution(arguments, NULL) &&
		!contain_volatile_functions(arguments))
		arrange_block(state, false);
	if (state->block != NULL)
		block_explain(state->block, es);
}

static const CustomExecMethods block_exec_methods = {
	.CustomName = "PartExecBlock",
	.BeginCustomScan = block_scan_begin,
	.ExecCustomScan = block_scan_exec,
	.EndCustomScan = block_scan_end,
	.ReScanCustomScan = block_scan_rescan,
	.ShutdownCustomScan = block_scan_shutdown,
	.ExplainCustomScan = block_scan_explain,
};

static Node *
block_scan_create(CustomScan *plan)
{
	BlockScanState *state =
		(BlockScanState *) newNode(sizeof(BlockScanState), T_CustomScanState);

	state->base.methods = &block_exec_methods;
	return (Node *) state;
}

const CustomScanMethods block_scan_methods = {
	.CustomName = "PartExecBlock",
	.CreateCustomScanState = block_scan_create,
};
