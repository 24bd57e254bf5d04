/*
 * tuple.c
 *	  Tuples of the values of keys: comparing, copying and converting them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_attribute.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "internals/compat.h"
#include "partitioning/key.h"
#include "support/arguments.h"

/* Compare two tuples in key order, in which NULL comes last. */
int
tuple_compare(List *keys, const NullableDatum *a, const NullableDatum *b)
{
	for (int i = 0; i < list_length(keys); i++)
	{
		Key *key = list_nth(keys, i);
		int order = ApplySortComparator(a[i].value, a[i].isnull, b[i].value,
										b[i].isnull, &key->order);

		if (order != 0)
			return order;
	}
	return 0;
}

/* Is one of the tuple's values NULL? */
bool
tuple_has_null(List *keys, const NullableDatum *tuple)
{
	for (int i = 0; i < list_length(keys); i++)
	{
		if (tuple[i].isnull)
			return true;
	}
	return false;
}

/* Copy a tuple and its values.  The copy depends on no TOAST table. */
NullableDatum *
tuple_copy(List *keys, const NullableDatum *tuple)
{
	NullableDatum *copy = palloc0(list_length(keys) * sizeof(NullableDatum));

	for (int i = 0; i < list_length(keys); i++)
	{
		TypeCacheEntry *type = ((Key *) list_nth(keys, i))->type;

		copy[i].isnull = tuple[i].isnull;
		if (tuple[i].isnull)
			continue;
		copy[i].value =
			type->typlen == -1
				? PointerGetDatum(PG_DETOAST_DATUM_COPY(tuple[i].value))
				: datumCopy(tuple[i].value, type->typbyval, type->typlen);
	}
	return copy;
}

/* Make a tuple of one value that is not NULL. */
NullableDatum *
tuple_of_one(Datum value)
{
	NullableDatum *tuple = palloc0(sizeof(NullableDatum));

	tuple->value = value;
	return tuple;
}

/* Read a tuple from a list of C strings and NULLs. */
NullableDatum *
tuple_from_texts(List *keys, List *texts)
{
	NullableDatum *tuple = palloc0(list_length(keys) * sizeof(NullableDatum));

	for (int i = 0; i < list_length(keys); i++)
	{
		tuple[i].isnull = list_nth(texts, i) == NULL;
		if (!tuple[i].isnull)
			tuple[i].value =
				key_from_text(list_nth(keys, i), list_nth(texts, i));
	}
	return tuple;
}

/* Point the tuple at the first columns of a row. */
void
tuple_from_row(NullableDatum *tuple, TupleTableSlot *row, int count)
{
	Assert(count <= row->tts_nvalid);
	for (int i = 0; i < count; i++)
	{
		tuple[i].value = row->tts_values[i];
		tuple[i].isnull = row->tts_isnull[i];
	}
}

/*
 * Copy columns of a user's query into a tuple.  "positions" has the column for
 * each key, counted from zero.  Other types than the key's go through text,
 * which refuses what a cast would round.  Needs portable_settings_push().
 */
NullableDatum *
tuple_convert_columns(List *keys, TupleTableSlot *row, const int *positions)
{
	NullableDatum *tuple = palloc(list_length(keys) * sizeof(NullableDatum));
	NullableDatum *copy;

	for (int i = 0; i < list_length(keys); i++)
	{
		Key *key = list_nth(keys, i);
		Oid type =
			TupleDescAttr(row->tts_tupleDescriptor, positions[i])->atttypid;
		Oid output;
		bool is_varlena;

		tuple[i].value = row->tts_values[positions[i]];
		tuple[i].isnull = row->tts_isnull[positions[i]];
		if (tuple[i].isnull || type == key->type->type_id)
			continue;

		getTypeOutputInfo(type, &output, &is_varlena);
		tuple[i].value =
			type == BPCHAROID
				? key_from_text(key, TextDatumGetCString(DirectFunctionCall1(
										 rtrim1, tuple[i].value)))
				: key_from_text(key,
								OidOutputFunctionCall(output, tuple[i].value));
	}
	copy = tuple_copy(keys, tuple);
	pfree(tuple);
	return copy;
}

/* Like tuple_convert_columns(), for consecutive columns from number "first". */
NullableDatum *
tuple_convert(List *keys, TupleTableSlot *row, int first)
{
	int *positions = palloc(list_length(keys) * sizeof(int));
	NullableDatum *tuple;

	for (int i = 0; i < list_length(keys); i++)
		positions[i] = first + i;
	tuple = tuple_convert_columns(keys, row, positions);
	pfree(positions);
	return tuple;
}
