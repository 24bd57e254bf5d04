/*
 * operator.c
 *	  The plan node that computes windows or aggregates group by group.
 *
 * Below it are the server's nodes for the same job, an Agg or some WindowAggs,
 * and below those is an exchange.  Each of the server's nodes returns its
 * input's columns followed by its own functions, and the last of them has the
 * shape of this node's scan tuple.
 *
 * The operator takes the groups that lie in memory straight from the exchange,
 * and computes the functions that it finds in the nodes between.  Those nodes
 * run only afterwards, on the exchange's overflow, if there is any.
 *
 * custom_exprs holds run conditions: once they fail, the group is finished.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "executor/local/aggregate.h"
#include "executor/local/exchange.h"
#include "executor/local/operator.h"
#include "executor/local/window.h"

typedef struct Function
{
	WindowCall *window; /* one of these two */
	GroupCall *aggregate;
	int column; /* of the scan tuple */
	NullableDatum result;
} Function;

typedef struct GroupOperator
{
	CustomScanState node;
	Exchange *exchange;
	bool is_window;
	ExprState *run_condition;
	Evaluator output;
	Evaluator temporary;

	Function *functions;
	int nfunctions;
	RowColumn **fetched; /* the input columns that are used above */
	int nfetched;

	/* each result column's place in the scan tuple, if that is all it takes */
	int *projection;

	RowGroup group;
	uint32 position;
} GroupOperator;

static Function *
add_function(GroupOperator *op, int column)
{
	Function *function = &op->functions[op->nfunctions++];

	function->column = column;
	return function;
}

/* Those that reorder rows go last, so that the others see the same order. */
static void
find_functions(GroupOperator *op, Plan *plan, bool reordering)
{
	ListCell *lc;

	for_each_from(lc, plan->targetlist,
				  list_length(outerPlan(plan)->targetlist))
	{
		Expr *expr = lfirst_node(TargetEntry, lc)->expr;
		int column = foreach_current_index(lc);

		if (op->is_window)
			add_function(op, column)->window = window_call_create(
				castNode(WindowFunc, expr), castNode(WindowAgg, plan),
				op->exchange->ordering, &op->output, &op->temporary);
		else if (group_call_reorders(castNode(Aggref, expr)) == reordering)
			add_function(op, column)->aggregate =
				group_call_create((Aggref *) expr, &op->temporary);
	}
}

static void
find_fetched_columns(GroupOperator *op, CustomScan *plan)
{
	const RowLayout *layout = op->exchange->layout;
	Bitmapset *used = NULL;

	pull_varattnos((Node *) list_make3(plan->scan.plan.targetlist,
									   plan->scan.plan.qual,
									   plan->custom_exprs),
				   INDEX_VAR, &used);
	op->fetched = palloc(layout->ncolumns * sizeof(RowColumn *));
	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (bms_is_member(layout->stored[i]->number + 1 -
							  FirstLowInvalidHeapAttributeNumber,
						  used))
			op->fetched[op->nfetched++] = layout->stored[i];
	}
}

/* A subquery's unused columns are NULL constants, which are marked with -1. */
static int *
simple_projection(List *targetlist)
{
	int *projection = palloc(list_length(targetlist) * sizeof(int));
	ListCell *lc;

	foreach(lc, targetlist)
	{
		Expr *expr = lfirst_node(TargetEntry, lc)->expr;

		if (IsA(expr, Var))
			projection[foreach_current_index(lc)] =
				((Var *) expr)->varattno - 1;
		else if (IsA(expr, Const) && ((Const *) expr)->constisnull)
			projection[foreach_current_index(lc)] = -1;
		else
			return NULL;
	}
	return projection;
}

static void
begin_operator(CustomScanState *node, EState *estate, int eflags)
{
	GroupOperator *op = (GroupOperator *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	PlanState *below = ExecInitNode(outerPlan(plan), estate, eflags);

	outerPlanState(node) = below;
	op->is_window = IsA(below, WindowAggState);
	while (!IsA(below, CustomScanState))
		below = outerPlanState(below);
	op->exchange = (Exchange *) below;

	op->output =
		(Evaluator){&node->ss.ps, op->exchange->layout,
					ExecInitExtraTupleSlot(estate, ExecGetResultType(below),
										   &TTSOpsVirtual),
					node->ss.ps.ps_ExprContext};
	op->temporary = op->output;
	op->temporary.econtext = CreateExprContext(estate);

	op->functions =
		palloc0(list_length(plan->custom_scan_tlist) * sizeof(Function));
	for (Plan *stock = outerPlan(plan); stock != below->plan;
		 stock = outerPlan(stock))
		find_functions(op, stock, false);
	if (!op->is_window)
		find_functions(op, outerPlan(plan), true);

	find_fetched_columns(op, plan);
	op->run_condition = ExecInitQual(plan->custom_exprs, &node->ss.ps);
	op->projection = simple_projection(plan->scan.plan.targetlist);

	/* Columns that are never fetched stay NULL. */
	ExecStoreAllNullTuple(node->ss.ss_ScanTupleSlot);
	node->ss.ps.ps_ExprContext->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
}

/* Do what ExecProcNode() would for the exchange, but for a whole group. */
static bool
next_group(GroupOperator *op)
{
	Instrumentation *instrument = op->exchange->node.ss.ps.instrument;

	if (instrument != NULL)
		InstrStartNode(instrument);
	op->position = 0;
	if (!exchange_next_group(op->exchange, &op->group))
		op->group.nrows = 0;
	if (instrument != NULL)
		InstrStopNode(instrument, op->group.nrows);
	return op->group.nrows > 0;
}

static pg_noinline bool
scan_overflow(GroupOperator *op, TupleTableSlot *slot)
{
	TupleTableSlot *result;

	if (op->exchange->overflow == NULL)
		return false;
	result = ExecProcNode(outerPlanState(op));
	if (TupIsNull(result))
		return false;

	slot_getallattrs(result);
	memcpy(slot->tts_values, result->tts_values,
		   slot->tts_nvalid * sizeof(Datum));
	memcpy(slot->tts_isnull, result->tts_isnull,
		   slot->tts_nvalid * sizeof(bool));
	return true;
}

/* The scan tuple never leaves this node, so it is simply overwritten. */
static inline bool
scan_next(GroupOperator *op, TupleTableSlot *slot)
{
	Function *end = op->functions + op->nfunctions;

	if (op->position >= op->group.nrows && !next_group(op))
		return scan_overflow(op, slot);

	row_fetch(op->group.entries[op->position].row, op->fetched, op->nfetched,
			  slot->tts_values, slot->tts_isnull);
	for (Function *function = op->functions; function < end; function++)
	{
		if (op->is_window)
			window_call_evaluate(function->window, &op->group, op->position,
								 &function->result);
		else
			group_call_evaluate(function->aggregate, &op->group,
								&function->result);
		slot->tts_values[function->column] = function->result.value;
		slot->tts_isnull[function->column] = function->result.isnull;
	}
	op->position = op->is_window ? op->position + 1 : op->group.nrows;
	return true;
}

static inline TupleTableSlot *
project(GroupOperator *op, TupleTableSlot *scan)
{
	TupleTableSlot *result = op->node.ss.ps.ps_ResultTupleSlot;
	int ncolumns = result->tts_tupleDescriptor->natts;

	if (op->projection == NULL)
		return ExecProject(op->node.ss.ps.ps_ProjInfo);

	if (unlikely(TTS_SHOULDFREE(result)))
		ExecClearTuple(result);
	for (int i = 0; i < ncolumns; i++)
	{
		int from = op->projection[i];

		result->tts_values[i] = from < 0 ? (Datum) 0 : scan->tts_values[from];
		result->tts_isnull[i] = from < 0 || scan->tts_isnull[from];
	}
	result->tts_flags &= ~TTS_FLAG_EMPTY;
	result->tts_nvalid = ncolumns;
	return result;
}

static TupleTableSlot *
exec_operator(CustomScanState *node)
{
	GroupOperator *op = (GroupOperator *) node;
	ExprContext *econtext = node->ss.ps.ps_ExprContext;
	TupleTableSlot *scan = node->ss.ss_ScanTupleSlot;

	for (;;)
	{
		if (!econtext->ecxt_per_tuple_memory->isReset)
			ResetExprContext(econtext);
		if (!scan_next(op, scan))
			return NULL;

		if (!ExecQual(op->run_condition, econtext))
			op->position = op->group.nrows;
		else if (ExecQual(node->ss.ps.qual, econtext))
			return project(op, scan);
		else
			InstrCountFiltered1(node, 1);
		CHECK_FOR_INTERRUPTS();
	}
}

/* The nodes below may never be executed, so they cannot wait until then. */
static void
rescan_operator(CustomScanState *node)
{
	GroupOperator *op = (GroupOperator *) node;
	PlanState *below = outerPlanState(node);

	op->group.nrows = 0;
	ExecReScan(below);
	while (below != (PlanState *) op->exchange)
	{
		below = outerPlanState(below);
		if (below->chgParam != NULL)
			ExecReScan(below);
	}
}

static void
end_operator(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {
	.CustomName = "PartExecOperator",
	.BeginCustomScan = begin_operator,
	.ExecCustomScan = exec_operator,
	.EndCustomScan = end_operator,
	.ReScanCustomScan = rescan_operator,
};

static Node *
create_operator(CustomScan *plan)
{
	GroupOperator *op = palloc0(sizeof(GroupOperator));

	NodeSetTag(op, T_CustomScanState);
	op->node.methods = &exec_methods;
	return (Node *) op;
}

const CustomScanMethods window_methods = {"PartExecWindow", create_operator};
const CustomScanMethods aggregate_methods = {"PartExecAggregate",
											 create_operator};
