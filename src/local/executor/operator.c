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

#include "local/executor/aggregate.h"
#include "local/executor/exchange.h"
#include "local/executor/operator.h"
#include "local/executor/window.h"

typedef struct Function
{
	WindowCall *window; /* one of these two */
	GroupCall *aggregate;
	int column; /* of the scan tuple */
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

	/*
	 * The buffer's rows are result tuples if those need no computing, else scan
	 * tuples.  "places" has each scan column's place in them, or -1.
	 */
	TupleTableSlot *slot;
	int *places;
	List *null_places;

	RowGroup group;
	ResultBuffer buffer;
	uint32 buffer_rows; /* at most */
	uint32 nwaiting;	/* the buffer's rows that are still to be returned */
} GroupOperator;

/* Add a function whose result is this column of the scan tuple. */
static Function *
add_function(GroupOperator *op, int column)
{
	Function *function = &op->functions[op->nfunctions++];

	function->column = column;
	return function;
}

/*
 * Prepare the functions that one of the server's nodes computes, which follow
 * its input's columns in its target list.
 *
 * Of aggregates, only those are taken that do, or do not, reorder a group's
 * rows.  The caller asks for those that do last, so that the others all see the
 * same order.
 */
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

/*
 * Try to lay out the buffer's rows as result tuples, which spares a projection.
 * That takes a plan with no conditions, whose outputs are distinct columns, or
 * the NULL constants that stand for a subquery's unused ones.
 */
static bool
place_in_result(GroupOperator *op, CustomScan *plan)
{
	ListCell *lc;

	if (plan->scan.plan.qual != NIL || plan->custom_exprs != NIL)
		return false;
	for (int i = 0; i < list_length(plan->custom_scan_tlist); i++)
		op->places[i] = -1;

	foreach(lc, plan->scan.plan.targetlist)
	{
		Expr *expr = lfirst_node(TargetEntry, lc)->expr;

		if (IsA(expr, Var) && op->places[((Var *) expr)->varattno - 1] < 0)
			op->places[((Var *) expr)->varattno - 1] =
				foreach_current_index(lc);
		else if (IsA(expr, Const) && ((Const *) expr)->constisnull)
			op->null_places =
				lappend_int(op->null_places, foreach_current_index(lc));
		else
			return false;
	}

	for (int i = 0; i < op->nfunctions; i++)
	{
		if (op->places[op->functions[i].column] < 0)
			return false;
	}
	return true;
}

/* Lay out the buffer's rows as scan tuples, leaving unused columns NULL. */
static void
place_in_scan_tuple(GroupOperator *op, CustomScan *plan)
{
	Bitmapset *used = NULL;

	pull_varattnos((Node *) list_make3(plan->scan.plan.targetlist,
									   plan->scan.plan.qual,
									   plan->custom_exprs),
				   INDEX_VAR, &used);
	op->null_places = NIL;
	for (int i = 0; i < list_length(plan->custom_scan_tlist); i++)
	{
		bool needed =
			i >= op->exchange->layout->ncolumns ||
			bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, used);

		op->places[i] = needed ? i : -1;
	}
}

/* Choose the result buffer's layout and its number of rows, and allocate it. */
static void
prepare_buffer(GroupOperator *op, CustomScan *plan)
{
	const RowLayout *layout = op->exchange->layout;
	Size size;

	op->places = palloc(list_length(plan->custom_scan_tlist) * sizeof(int));
	op->slot = op->node.ss.ps.ps_ResultTupleSlot;
	if (!place_in_result(op, plan))
	{
		place_in_scan_tuple(op, plan);
		op->slot = op->node.ss.ss_ScanTupleSlot;
	}

	op->fetched = palloc(layout->ncolumns * sizeof(RowColumn *));
	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (op->places[layout->stored[i]->number] >= 0)
			op->fetched[op->nfetched++] = layout->stored[i];
	}

	/* Nothing may be computed for the rows after a run condition has failed. */
	op->buffer_rows = RESULT_BUFFER_ROWS;
	if (!op->is_window ||
		(plan->custom_exprs != NIL && op->exchange->spec.limit == 0))
		op->buffer_rows = 1;
	for (int i = 0; op->is_window && i < op->nfunctions; i++)
	{
		if (window_call_is_bulky(op->functions[i].window))
			op->buffer_rows = 1;
	}

	op->buffer.width = op->slot->tts_tupleDescriptor->natts;
	size = (Size) op->buffer_rows * op->buffer.width;
	op->buffer.values = palloc0(size * sizeof(Datum));
	op->buffer.nulls = memset(palloc(size), true, size);
}

/* Initialize the nodes below, and take over the functions that they compute. */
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
	Assert(((CustomScan *) below->plan)->methods == &exchange_methods);

	op->output =
		(Evaluator){&node->ss.ps, op->exchange->layout,
					ExecInitExtraTupleSlot(estate, ExecGetResultType(below),
										   &TTSOpsVirtual),
					CreateExprContext(estate)};
	op->temporary = op->output;
	op->temporary.econtext = CreateExprContext(estate);

	op->functions =
		palloc0(list_length(plan->custom_scan_tlist) * sizeof(Function));
	for (Plan *core = outerPlan(plan); core != below->plan;
		 core = outerPlan(core))
		find_functions(op, core, false);
	if (!op->is_window)
		find_functions(op, outerPlan(plan), true);

	prepare_buffer(op, plan);
	op->run_condition = ExecInitQual(plan->custom_exprs, &node->ss.ps);
}

/* Do what ExecProcNode() would for the exchange, but for a whole group. */
static bool
next_group(GroupOperator *op)
{
	Instrumentation *instrument = op->exchange->node.ss.ps.instrument;

	if (instrument != NULL)
		InstrStartNode(instrument);
	op->buffer.end = 0;
	if (!exchange_next_group(op->exchange, &op->group))
		op->group.nrows = 0;
	if (instrument != NULL)
		InstrStopNode(instrument, op->group.nrows);
	return op->group.nrows > 0;
}

/*
 * Fill the buffer with the next row that the server's nodes compute from the
 * overflow.  Returns false if there is none.
 */
static bool
fill_from_overflow(GroupOperator *op)
{
	ResultBuffer *buffer = &op->buffer;
	TupleTableSlot *row = NULL;

	if (op->exchange->overflow != NULL)
		row = ExecProcNode(outerPlanState(op));
	if (TupIsNull(row))
		return false;

	slot_getallattrs(row);
	buffer->start = 0;
	buffer->end = 1;
	for (int i = 0; i < row->tts_nvalid; i++)
	{
		if (op->places[i] >= 0)
			result_buffer_fill(buffer, op->places[i], 0, 1, row->tts_values[i],
							   row->tts_isnull[i]);
	}
	return true;
}

/*
 * Copy the needed input columns into the buffer.  A varlena is found from the
 * one before it, if that has just been fetched.
 */
static void
fetch_columns(GroupOperator *op)
{
	ResultBuffer buffer = op->buffer;
	const RowEntry *entries = op->group.entries + buffer.start;
	uint32 nrows = buffer.end - buffer.start;

	for (int c = 0; c < op->nfetched; c++)
	{
		RowColumn column = *op->fetched[c];
		Size index = op->places[column.number];
		Size previous = c > 0 ? op->places[op->fetched[c - 1]->number] : 0;
		bool follows = c > 0 && column.skipped > 1 &&
					   op->fetched[c - 1]->skipped == column.skipped - 1;

		for (uint32 i = 0; i < nrows; i++)
		{
			const Row *row = entries[i].row;

			buffer.nulls[index] = row_is_null(row, &column);
			buffer.values[index] =
				follows
					? PointerGetDatum(varlena_after(
						  DatumGetPointer(buffer.values[previous]), &column))
					: row_value(row, &column);
			index += buffer.width;
			previous += buffer.width;
		}
	}
}

/* Fill the buffer with the results for the next rows of the current group. */
static void
fill_from_group(GroupOperator *op)
{
	ResultBuffer *buffer = &op->buffer;

	ResetExprContext(op->output.econtext);
	buffer->start = buffer->end;
	buffer->end = Min(op->group.nrows, buffer->start + op->buffer_rows);
	fetch_columns(op);

	for (int i = 0; i < op->nfunctions; i++)
	{
		Function *function = &op->functions[i];
		int place = op->places[function->column];
		NullableDatum result;

		if (op->is_window)
		{
			window_call_evaluate(function->window, &op->group, buffer, place);
			continue;
		}
		group_call_evaluate(function->aggregate, &op->group, &result);
		result_buffer_fill(buffer, place, 0, 1, result.value, result.isnull);
	}
	if (!op->is_window)
		op->group.nrows = 0;
}

/*
 * Fill the buffer from the groups in memory or, after the last of them, from
 * the overflow.  Returns false at the end.
 */
static pg_noinline bool
refill_buffer(GroupOperator *op)
{
	ResultBuffer *buffer = &op->buffer;
	ListCell *lc;

	if (buffer->end < op->group.nrows || next_group(op))
		fill_from_group(op);
	else if (!fill_from_overflow(op))
		return false;

	/* Even constants are set again, as a trigger may write to the slot. */
	foreach(lc, op->null_places)
		result_buffer_fill(buffer, lfirst_int(lc), buffer->start, buffer->end,
						   0, true);
	op->nwaiting = buffer->end - buffer->start;
	return true;
}

/*
 * Point the slot at the buffer's next row, or return NULL at the end.  The slot
 * has a fixed descriptor, so the server never frees its arrays.
 */
static inline TupleTableSlot *
next_row(GroupOperator *op)
{
	TupleTableSlot *slot = op->slot;
	ResultBuffer *buffer = &op->buffer;
	Size index;

	if (op->nwaiting == 0 && !refill_buffer(op))
		return NULL;
	if (unlikely(TTS_SHOULDFREE(slot)))
		ExecClearTuple(slot);

	index =
		(Size) (buffer->end - buffer->start - op->nwaiting--) * buffer->width;
	slot->tts_values = buffer->values + index;
	slot->tts_isnull = buffer->nulls + index;
	slot->tts_nvalid = buffer->width;
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	return slot;
}

/* Return the next row that passes the run conditions and quals, projected. */
static pg_noinline TupleTableSlot *
filter_and_project(GroupOperator *op)
{
	PlanState *state = &op->node.ss.ps;
	ExprContext *econtext = state->ps_ExprContext;

	while ((econtext->ecxt_scantuple = next_row(op)) != NULL)
	{
		ResetExprContext(econtext);
		if (!ExecQual(op->run_condition, econtext))
			op->group.nrows = op->nwaiting = 0;
		else if (!ExecQual(state->qual, econtext))
			InstrCountFiltered1(state, 1);
		else if (state->ps_ProjInfo != NULL)
			return ExecProject(state->ps_ProjInfo);
		else
			return op->slot;
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

/* Return the operator's next result row, or NULL at the end. */
static TupleTableSlot *
exec_operator(CustomScanState *node)
{
	GroupOperator *op = (GroupOperator *) node;

	if (op->slot == node->ss.ss_ScanTupleSlot)
		return filter_and_project(op);
	return next_row(op);
}

/*
 * Rescan the operator and, at once, the nodes down to the exchange.  The server
 * defers a rescan until a node is next executed, which these may never be.
 */
static void
rescan_operator(CustomScanState *node)
{
	GroupOperator *op = (GroupOperator *) node;
	PlanState *below = outerPlanState(node);

	op->group.nrows = op->nwaiting = 0;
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

/* Make the executor state of a PartExecWindow or a PartExecAggregate. */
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
