/*
 * transition.c
 *	  Computing any aggregate with its transition and final functions.
 *
 * The functions are told that a window calls them, because that protocol asks
 * for nothing but a memory context.  It rules out the aggregates whose final
 * function changes the state.  The right to execute them has been checked by
 * the server's node, which is in the plan too.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "local/executor/transition.h"

struct Transition
{
	const Evaluator *evaluator;
	int narguments;
	Argument **arguments;
	FunctionCallInfo step;
	FunctionCallInfo final; /* NULL if the state is the result */

	WindowAggState caller; /* its curaggcontext holds the state */
	MemoryContext result_memory;

	int16 result_length;
	int16 state_length;
	bool state_byval;
	NullableDatum initial;
	NullableDatum state;
	bool awaits_first; /* a strict function's first input becomes the state */
};

/* An aggregate's row of pg_aggregate, which the caller must release. */
static HeapTuple
find_aggregate(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

/* Is this a normal aggregate whose final function leaves the state alone? */
bool
transition_is_supported(Oid function)
{
	HeapTuple tuple = find_aggregate(function);
	Form_pg_aggregate aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool supported = aggregate->aggkind == AGGKIND_NORMAL &&
					 aggregate->aggfinalmodify == AGGMODIFY_READ_ONLY;

	ReleaseSysCache(tuple);
	return supported;
}

/* Set up the calls of a transition or final function. */
static FunctionCallInfo
prepare_call(Transition *transition, Expr *expr, int narguments)
{
	FuncExpr *call = castNode(FuncExpr, expr);
	FunctionCallInfo fcinfo = palloc0(SizeForFunctionCallInfo(narguments));
	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	fmgr_info(call->funcid, function);
	fmgr_info_set_expr((Node *) call, function);
	InitFunctionCallInfoData(*fcinfo, function, narguments, call->inputcollid,
							 (Node *) &transition->caller, NULL);
	return fcinfo;
}

/* The initial condition in a row of pg_aggregate, as a value of this type. */
static NullableDatum
initial_state(HeapTuple tuple, Oid type)
{
	NullableDatum state;
	Oid input;
	Oid parameter;

	state.value = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval,
								  &state.isnull);
	if (!state.isnull)
	{
		getTypeInputInfo(type, &input, &parameter);
		state.value = OidInputFunctionCall(
			input, TextDatumGetCString(state.value), parameter, -1);
	}
	return state;
}

/* Resolve an aggregate's state type, and set up the calls of its functions. */
static void
prepare_functions(Transition *transition, const AggregateCall *call)
{
	HeapTuple tuple = find_aggregate(call->function);
	Form_pg_aggregate aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	int count = transition->narguments;
	Oid types[FUNC_MAX_ARGS];
	Oid state_type;
	Expr *expr;

	for (int i = 0; i < count; i++)
		types[i] = exprType(list_nth(call->arguments, i));
	state_type = resolve_aggregate_transtype(
		call->function, aggregate->aggtranstype, types, count);
	get_typlenbyval(state_type, &transition->state_length,
					&transition->state_byval);
	transition->initial = initial_state(tuple, state_type);

	build_aggregate_transfn_expr(types, count, 0, call->variadic, state_type,
								 call->collation, aggregate->aggtransfn,
								 InvalidOid, &expr, NULL);
	transition->step = prepare_call(transition, expr, count + 1);

	if (OidIsValid(aggregate->aggfinalfn))
	{
		int nfinal = aggregate->aggfinalextra ? count + 1 : 1;

		build_aggregate_finalfn_expr(types, nfinal, state_type,
									 call->result_type, call->collation,
									 aggregate->aggfinalfn, &expr);
		transition->final = prepare_call(transition, expr, nfinal);
	}
	ReleaseSysCache(tuple);
}

/* Prepare an aggregate for which transition_is_supported() holds. */
Transition *
transition_create(const Evaluator *evaluator, const AggregateCall *call)
{
	Transition *transition = palloc0(sizeof(Transition));

	transition->evaluator = evaluator;
	transition->narguments = list_length(call->arguments);
	transition->arguments = palloc(transition->narguments * sizeof(Argument *));
	for (int i = 0; i < transition->narguments; i++)
		transition->arguments[i] =
			argument_create(evaluator, list_nth(call->arguments, i));

	NodeSetTag(&transition->caller, T_WindowAggState);
	transition->caller.curaggcontext = AllocSetContextCreate(
		CurrentMemoryContext, "partexec state", ALLOCSET_DEFAULT_SIZES);
	transition->result_memory = AllocSetContextCreate(
		CurrentMemoryContext, "partexec result", ALLOCSET_DEFAULT_SIZES);
	transition->result_length = get_typlen(call->result_type);
	prepare_functions(transition, call);
	return transition;
}

/* The value, as one that lives as long as the state does. */
static NullableDatum
adopt(Transition *transition, NullableDatum value)
{
	MemoryContext memory = transition->caller.curaggcontext;
	MemoryContext caller;

	if (value.isnull)
		return (NullableDatum){0, true};
	if (transition->state_byval ||
		(DatumIsReadWriteExpandedObject(value.value, false,
										transition->state_length) &&
		 MemoryContextGetParent(DatumGetEOHP(value.value)->eoh_context) ==
			 memory))
		return value;

	caller = MemoryContextSwitchTo(memory);
	value.value = datumCopy(value.value, false, transition->state_length);
	MemoryContextSwitchTo(caller);
	return value;
}

/* Go back to the initial state, for a new group. */
void
transition_reset(Transition *transition)
{
	MemoryContextReset(transition->caller.curaggcontext);
	transition->state = adopt(transition, transition->initial);
	transition->awaits_first = transition->initial.isnull;
}

/* Make a transition function's result the state, and free the old one. */
static void
replace_state(Transition *transition, NullableDatum state)
{
	NullableDatum old = transition->state;

	if (transition->state_byval ||
		(!state.isnull && !old.isnull && state.value == old.value))
	{
		transition->state = state;
		return;
	}

	transition->state = adopt(transition, state);
	if (old.isnull)
		return;
	if (DatumIsReadWriteExpandedObject(old.value, false,
									   transition->state_length))
		DeleteExpandedObject(old.value);
	else
		pfree(DatumGetPointer(old.value));
}

/* Call a function in a memory context. */
static inline NullableDatum
invoke(FunctionCallInfo fcinfo, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);
	NullableDatum result;

	fcinfo->isnull = false;
	result.value = FunctionCallInvoke(fcinfo);
	result.isnull = fcinfo->isnull;
	MemoryContextSwitchTo(caller);
	return result;
}

/*
 * Add a row to the state.  A strict transition function is treated as in the
 * server's advance_windowaggregate().
 */
void
transition_advance(Transition *transition, const Row *row)
{
	FunctionCallInfo step = transition->step;
	ExprContext *econtext = transition->evaluator->econtext;
	bool has_null = false;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(econtext);
	for (int i = 0; i < transition->narguments; i++)
	{
		NullableDatum *argument = &step->args[i + 1];

		argument->value =
			argument_value(transition->arguments[i], row, &argument->isnull);
		has_null |= argument->isnull;
	}

	if (step->flinfo->fn_strict)
	{
		if (!has_null && transition->awaits_first)
		{
			transition->state = adopt(transition, step->args[1]);
			transition->awaits_first = false;
			return;
		}
		if (has_null || transition->state.isnull)
			return;
	}

	step->args[0] = transition->state;
	replace_state(transition, invoke(step, econtext->ecxt_per_tuple_memory));
}

/* The aggregate's result for the rows so far.  The state stays as it is. */
Datum
transition_result(Transition *transition, bool *isnull)
{
	FunctionCallInfo final = transition->final;
	NullableDatum result = transition->state;

	result.value = MakeExpandedObjectReadOnly(result.value, result.isnull,
											  transition->state_length);
	if (final != NULL && final->flinfo->fn_strict &&
		(result.isnull || final->nargs > 1))
		result = (NullableDatum){0, true};
	else if (final != NULL)
	{
		final->args[0] = result;
		for (int i = 1; i < final->nargs; i++)
			final->args[i] = (NullableDatum){0, true};
		MemoryContextReset(transition->result_memory);
		result = invoke(final, transition->result_memory);
		result.value = MakeExpandedObjectReadOnly(result.value, result.isnull,
												  transition->result_length);
	}
	*isnull = result.isnull;
	return result.value;
}
