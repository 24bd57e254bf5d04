/*
 * overflow.c
 *	  The rows of groups that do not fit in memory.
 *
 * They are sorted by the server's external sort, as they would be without an
 * exchange.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "executor/local/overflow.h"

struct Overflow
{
	MemoryContext context;
	Tuplesortstate *sort;
	bool sorted;
	TupleTableSlot *current;

	/* to drop all but the first row of a group; else "first" is NULL */
	TupleTableSlot *first;
	MemoryContext temporary;
	SortSupport keys;
	int nkeys;
};

static Tuplesortstate *
begin_sort(TupleDesc descriptor, List *clauses)
{
	int count = list_length(clauses);
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));
	bool *nulls_first = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		SortGroupClause *clause = list_nth(clauses, i);

		columns[i] = clause->tleSortGroupRef + 1;
		operators[i] = clause->sortop;
		collations[i] = TupleDescAttr(descriptor, columns[i] - 1)->attcollation;
		nulls_first[i] = clause->nulls_first;
	}
	return tuplesort_begin_heap(descriptor, count, columns, operators,
								collations, nulls_first, work_mem, NULL,
								TUPLESORT_NONE);
}

static void
prepare_keys(Overflow *overflow, TupleDesc descriptor, List *clauses)
{
	overflow->first = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	overflow->temporary = AllocSetContextCreate(
		overflow->context, "partexec overflow keys", ALLOCSET_SMALL_SIZES);
	overflow->nkeys = list_length(clauses);
	overflow->keys = palloc0(overflow->nkeys * sizeof(SortSupportData));
	for (int i = 0; i < overflow->nkeys; i++)
	{
		SortGroupClause *clause = list_nth(clauses, i);
		SortSupport key = &overflow->keys[i];

		key->ssup_cxt = overflow->context;
		key->ssup_attno = clause->tleSortGroupRef + 1;
		key->ssup_collation =
			TupleDescAttr(descriptor, key->ssup_attno - 1)->attcollation;
		PrepareSortSupportFromOrderingOp(clause->sortop, key);
	}
}

Overflow *
overflow_begin(TupleDesc descriptor, const ExchangeSpec *spec)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec overflow", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Overflow *overflow = palloc0(sizeof(Overflow));

	overflow->context = context;
	overflow->sort =
		begin_sort(descriptor, list_concat_copy(spec->keys, spec->order));
	overflow->current =
		MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	if (spec->keep == KEEP_FIRST)
		prepare_keys(overflow, descriptor, spec->keys);
	MemoryContextSwitchTo(caller);
	return overflow;
}

void
overflow_put(Overflow *overflow, TupleTableSlot *slot)
{
	tuplesort_puttupleslot(overflow->sort, slot);
}

static bool
starts_group(Overflow *overflow)
{
	MemoryContext caller = MemoryContextSwitchTo(overflow->temporary);
	bool differs = TTS_EMPTY(overflow->first);

	for (int i = 0; i < overflow->nkeys && !differs; i++)
	{
		SortSupport key = &overflow->keys[i];
		bool a_null;
		bool b_null;
		Datum a = slot_getattr(overflow->first, key->ssup_attno, &a_null);
		Datum b = slot_getattr(overflow->current, key->ssup_attno, &b_null);

		differs = ApplySortComparator(a, a_null, b, b_null, key) != 0;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(overflow->temporary);
	return differs;
}

TupleTableSlot *
overflow_next(Overflow *overflow)
{
	if (!overflow->sorted)
		tuplesort_performsort(overflow->sort);
	overflow->sorted = true;

	while (tuplesort_gettupleslot(overflow->sort, true, false,
								  overflow->current, NULL))
	{
		if (overflow->first == NULL)
			return overflow->current;
		if (starts_group(overflow))
			return ExecCopySlot(overflow->first, overflow->current);
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

void
overflow_end(Overflow *overflow)
{
	tuplesort_end(overflow->sort);
	MemoryContextDelete(overflow->context);
}
