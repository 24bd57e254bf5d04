/*
 * spec.c
 *	  An exchange's specification as a plan's private list.
 */
#include "postgres.h"

#include "nodes/value.h"

#include "local/executor/spec.h"

enum SpecIndex
{
	SPEC_KEYS,
	SPEC_ORDER,
	SPEC_KEEP,
	SPEC_LIMIT,
	SPEC_KILOBYTES
};

/* Turn a specification into a list that can be copied and serialized. */
List *
exchange_spec_pack(const ExchangeSpec *spec)
{
	return list_make5(spec->keys, spec->order, makeInteger(spec->keep),
					  makeInteger(spec->limit), makeInteger(spec->kilobytes));
}

/* The reverse of exchange_spec_pack(). */
ExchangeSpec
exchange_spec_unpack(List *packed)
{
	return (ExchangeSpec){
		.keys = list_nth(packed, SPEC_KEYS),
		.order = list_nth(packed, SPEC_ORDER),
		.keep = intVal(list_nth(packed, SPEC_KEEP)),
		.limit = intVal(list_nth(packed, SPEC_LIMIT)),
		.kilobytes = intVal(list_nth(packed, SPEC_KILOBYTES)),
	};
}
