/*
 * sortkey.h
 *	  Turning values into unsigned integers that sort as they do.
 */
#ifndef PARTEXEC_SORTKEY_H
#define PARTEXEC_SORTKEY_H

#include "local/executor/keys.h"

/* A key holds this many bytes of a string. */
#define SORT_KEY_BYTES 7

typedef enum SortKeyKind
{
	SORT_KEY_NONE, /* only the operator class can tell */
	SORT_KEY_INT32,
	SORT_KEY_INT64,
	SORT_KEY_FLOAT4,
	SORT_KEY_FLOAT8,
	SORT_KEY_NUMERIC,
	SORT_KEY_STRING
} SortKeyKind;

typedef struct SortKey
{
	RowColumn column;
	SortKeyKind kind;
	uint64 flip; /* all ones for a descending order */
} SortKey;

extern SortKeyKind sort_key_kind(Oid sortop, Oid collation);

/*
 * Set the keys of rows that are not NULL in the column; for strings, from byte
 * "depth" on.  Fails if some value has no key.
 */
extern bool sort_keys_load(const SortKey *key, RowEntry *entries, uint32 count,
						   int depth);

/* Are all values with this key equal? */
static inline bool
sort_key_is_exact(const SortKey *key, uint64 value)
{
	if (key->kind == SORT_KEY_NUMERIC)
		return ((value ^ key->flip) & 1) == 0;
	if (key->kind == SORT_KEY_STRING)
		return (uint8) (value ^ key->flip) <= SORT_KEY_BYTES;
	return true;
}

#endif
