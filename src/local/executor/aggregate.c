/*
 * aggregate.c
 *	  Aggregates on a group that lies in memory.
 *
 * One with DISTINCT or WITHIN GROUP rearranges the group in place: the rows
 * that count move to the front, and are sorted there.  One with ORDER BY alone
 * does that to a copy, so that all with the same ORDER BY break ties alike.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "analysis/lineage.h"
#include "local/executor/accumulator.h"
#include "local/executor/aggregate.h"
#include "local/executor/decimal.h"
#include "local/executor/ordering.h"

struct GroupCall
{
	Aggref *aggref;
	const Evaluator *evaluator;
	Argument *filter;	/* applied before sorting */
	Ordering *ordering; /* NULL for a plain aggregate */
	int nsorted;
	Accumulator *accumulator; /* NULL for a percentile */

	/* for a percentile */
	const RowColumn *column;
	double fraction;
	FmgrInfo cast; /* to float8, if fn_oid is valid */
};

/* Is this one of the percentiles that are found by selection? */
static bool
is_percentile(Aggref *aggref)
{
	return aggref->aggfnoid == F_PERCENTILE_CONT_FLOAT8_FLOAT8 ||
		   aggref->aggfnoid == F_PERCENTILE_DISC_FLOAT8_ANYELEMENT;
}

/*
 * The clauses that an aggregate's input is sorted by.  Those of DISTINCT begin
 * with those of any ORDER BY.
 */
static List *
sort_clauses(Aggref *aggref)
{
	return aggref->aggdistinct != NIL ? aggref->aggdistinct : aggref->aggorder;
}

/* Does evaluating the aggregate change the order of the group's rows? */
bool
group_call_reorders(Aggref *aggref)
{
	return aggref->aggdistinct != NIL || is_percentile(aggref);
}

/*
 * Return the cast on a percentile's input if it can wait until after the sort,
 * or else NULL.
 *
 * percentile_cont() casts its input to float8, which is slow for a numeric.
 * These casts keep the order, so it is enough to cast the values selected.
 */
static FuncExpr *
postponed_cast(Aggref *aggref, SortGroupClause *clause, bool *descending)
{
	FuncExpr *cast =
		(FuncExpr *) get_sortgroupclause_expr(clause, aggref->args);
	TypeCacheEntry *type;

	if (aggref->aggfnoid != F_PERCENTILE_CONT_FLOAT8_FLOAT8 ||
		!IsA(cast, FuncExpr) ||
		(cast->funcid != F_FLOAT8_NUMERIC && cast->funcid != F_FLOAT8_INT2 &&
		 cast->funcid != F_FLOAT8_INT4 && cast->funcid != F_FLOAT8_INT8 &&
		 cast->funcid != F_FLOAT8_FLOAT4))
		return NULL;

	type = lookup_type_cache(FLOAT8OID, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	*descending = clause->sortop == type->gt_opr;
	return *descending || clause->sortop == type->lt_opr ? cast : NULL;
}

/* The expression that is really sorted for one of an aggregate's clauses. */
static Expr *
sorted_expression(Aggref *aggref, SortGroupClause *clause)
{
	bool descending;
	FuncExpr *cast = postponed_cast(aggref, clause, &descending);

	return (Expr *) strip_relabel(
		cast != NULL ? linitial(cast->args)
					 : get_sortgroupclause_expr(clause, aggref->args));
}

/*
 * Find a percentile's fraction.  Returns false unless it is a valid constant;
 * the server's function deals with any other.
 */
static bool
find_fraction(Aggref *aggref, double *fraction)
{
	Const *constant = linitial(aggref->aggdirectargs);

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	*fraction = DatumGetFloat8(constant->constvalue);
	return *fraction >= 0 && *fraction <= 1;
}

/*
 * Can the operator compute this aggregate?  If so, the expressions that it
 * sorts by are added to *columns.
 */
bool
group_call_is_supported(Aggref *aggref, List **columns)
{
	double fraction;
	ListCell *lc;

	if (!FLOAT8PASSBYVAL || !can_evaluate_freely((Node *) aggref) ||
		!(is_percentile(aggref) ? find_fraction(aggref, &fraction)
								: transition_is_supported(aggref->aggfnoid)))
		return false;

	foreach(lc, sort_clauses(aggref))
	{
		Expr *expr = sorted_expression(aggref, lfirst(lc));

		if (IsA(expr, Const) && !is_percentile(aggref))
			continue;

		/* A column is computed for all rows, also those that FILTER guards. */
		if (!contain_var_clause((Node *) expr) ||
			(aggref->aggfilter != NULL && !IsA(expr, Var)))
			return false;
		*columns = list_append_unique(*columns, expr);
	}
	return true;
}

/*
 * The collation to sort an aggregate's input by.  A count needs equal values
 * side by side, but in no particular order.
 */
static Oid
sort_collation(Aggref *aggref, SortGroupClause *clause)
{
	Oid collation =
		exprCollation(get_sortgroupclause_expr(clause, aggref->args));

	if (aggref->aggfnoid == F_COUNT_ANY)
		return grouping_collation(clause, collation);
	return collation;
}

/* Add a clause to the call's ordering, unless it sorts a constant. */
static void
add_sort_column(GroupCall *call, SortGroupClause clause)
{
	Aggref *aggref = call->aggref;
	Expr *expr = sorted_expression(aggref, &clause);
	bool descending;
	FuncExpr *cast = postponed_cast(aggref, &clause, &descending);

	if (IsA(expr, Const))
		return;
	call->column = column_of(call->evaluator, expr);
	if (call->column == NULL)
		elog(ERROR, "sorted expression is not a column of the exchange");

	if (cast != NULL)
	{
		TypeCacheEntry *type =
			lookup_type_cache(exprType(linitial(cast->args)),
							  TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		clause.sortop = descending ? type->gt_opr : type->lt_opr;
		fmgr_info(cast->funcid, &call->cast);
	}
	ordering_add(call->ordering, call->column, &clause,
				 sort_collation(aggref, &clause));
	call->nsorted++;
}

/* Prepare an aggregate for which group_call_is_supported() holds. */
GroupCall *
group_call_create(Aggref *aggref, const Evaluator *evaluator)
{
	GroupCall *call = palloc0(sizeof(GroupCall));
	AggregateCall aggregate = {aggref->aggfnoid,	aggref->aggtype,
							   aggref->inputcollid, NIL,
							   aggref->aggfilter,	aggref->aggvariadic};
	ListCell *lc;

	call->aggref = aggref;
	call->evaluator = evaluator;
	if (sort_clauses(aggref) != NIL)
	{
		call->filter = argument_create(evaluator, aggref->aggfilter);
		aggregate.filter = NULL;
		call->ordering = ordering_create(list_length(sort_clauses(aggref)));
		foreach(lc, sort_clauses(aggref))
			add_sort_column(call, *lfirst_node(SortGroupClause, lc));
	}

	if (is_percentile(aggref))
		find_fraction(aggref, &call->fraction);
	else
	{
		aggregate.arguments = get_tlist_exprs(aggref->args, false);
		call->accumulator = accumulator_create(evaluator, &aggregate);
	}
	return call;
}

/* Swap a row with the first one after the *nmoved that are at the front. */
static inline void
move_to_front(RowGroup *group, uint32 position, uint32 *nmoved)
{
	const Row *row = group->entries[position].row;

	group->entries[position].row = group->entries[*nmoved].row;
	group->entries[(*nmoved)++].row = row;
}

/* Cut a group to the rows that pass the aggregate's FILTER. */
static void
keep_passing(GroupCall *call, RowGroup *group)
{
	uint32 kept = 0;

	for (uint32 i = 0; i < group->nrows; i++)
	{
		if (row_passes(call->filter, group->entries[i].row))
			move_to_front(group, i, &kept);
	}
	group->nrows = kept;
}

/* Cut a sorted group to one row for each distinct value. */
static void
keep_distinct(GroupCall *call, RowGroup *group)
{
	uint32 kept = 0;
	uint32 next;

	for (uint32 i = 0; i < group->nrows; i = next)
	{
		next = ordering_peers_end(call->ordering, call->nsorted, group, i);
		move_to_front(group, i, &kept);
	}
	group->nrows = kept;
}

/* A row's input to percentile_cont(), after any postponed cast. */
static double
as_float8(GroupCall *call, const Row *row)
{
	ExprContext *econtext = call->evaluator->econtext;
	Datum value = row_value(row, call->column);
	MemoryContext caller;
	double result;

	if (!OidIsValid(call->cast.fn_oid))
		return DatumGetFloat8(value);
	if (call->cast.fn_oid == F_FLOAT8_NUMERIC &&
		decimal_to_double(DatumGetPointer(value), &result))
		return result;

	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	result = DatumGetFloat8(FunctionCall1(&call->cast, value));
	MemoryContextSwitchTo(caller);
	ResetExprContext(econtext);
	return result;
}

/*
 * Cut a group to the rows whose input to a percentile is not NULL.  A numeric
 * that may be out of range is cast now, to fail as it would in the server.
 */
static void
keep_values(GroupCall *call, RowGroup *group)
{
	bool may_fail = call->cast.fn_oid == F_FLOAT8_NUMERIC;
	uint32 kept = 0;

	for (uint32 i = 0; i < group->nrows; i++)
	{
		const Row *row = group->entries[i].row;
		Decimal decimal;

		if (row_is_null(row, call->column))
			continue;
		if (may_fail && !decimal_read(row_varlena(row, call->column), &decimal))
			as_float8(call, row);
		move_to_front(group, i, &kept);
	}
	group->nrows = kept;
}

/* Compute percentile_disc() on a group that has rows, and no NULLs. */
static Datum
discrete_percentile(GroupCall *call, const RowGroup *group)
{
	uint32 place = Max(1, (uint32) ceil(call->fraction * group->nrows));

	ordering_sort(call->ordering, group, place - 1, place);
	return row_value(group->entries[place - 1].row, call->column);
}

/* Compute percentile_cont() on a group that has rows, and no NULLs. */
static Datum
continuous_percentile(GroupCall *call, const RowGroup *group)
{
	double position = call->fraction * (group->nrows - 1);
	uint32 below = (uint32) floor(position);
	uint32 above = (uint32) ceil(position);
	double low;
	double high;

	ordering_sort(call->ordering, group, below, above + 1);
	low = as_float8(call, group->entries[below].row);
	if (below == above)
		return Float8GetDatum(low);
	high = as_float8(call, group->entries[above].row);
	return Float8GetDatum(low + (position - below) * (high - low));
}

/* Compute an aggregate on a whole group. */
void
group_call_evaluate(GroupCall *call, const RowGroup *group,
					NullableDatum *result)
{
	RowGroup rows = *group;

	if (call->ordering != NULL && !group_call_reorders(call->aggref))
	{
		Size size = rows.nrows * sizeof(RowEntry);

		rows.entries = memcpy(palloc_extended(size, MCXT_ALLOC_HUGE),
							  group->entries, size);
	}
	if (call->filter != NULL)
		keep_passing(call, &rows);

	if (call->accumulator != NULL)
	{
		if (call->ordering != NULL)
			ordering_sort(call->ordering, &rows, 0, rows.nrows);
		if (call->aggref->aggdistinct != NIL)
			keep_distinct(call, &rows);
		result->value = accumulate(call->accumulator, rows.entries, 0,
								   rows.nrows, &result->isnull);
		if (rows.entries != group->entries)
			pfree(rows.entries);
		return;
	}

	keep_values(call, &rows);
	result->isnull = rows.nrows == 0;
	if (result->isnull)
		result->value = (Datum) 0;
	else if (call->aggref->aggfnoid == F_PERCENTILE_CONT_FLOAT8_FLOAT8)
		result->value = continuous_percentile(call, &rows);
	else
		result->value = discrete_percentile(call, &rows);
}
