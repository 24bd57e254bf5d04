/*
 * keys.h
 *	  Hashing rows by their keys, and bringing equal keys together.
 */
#ifndef PARTEXEC_KEYS_H
#define PARTEXEC_KEYS_H

#include "local/executor/rows.h"

/* What keys_group() needs for each row, besides the row. */
#define GROUPING_BYTES_PER_ROW 40

typedef struct Keys Keys;

typedef struct RowEntry
{
	uint64 key; /* working space for whoever arranges the entries */
	const Row *row;
} RowEntry;

/* The rows of one key. */
typedef struct RowGroup
{
	RowEntry *entries;
	RowEntry *scratch; /* room for as many more */
	uint32 nrows;
} RowGroup;

/* The groups of a buffer, valid until keys_group() is called again. */
typedef struct Batch
{
	RowEntry *entries; /* group by group, each in the buffer's order */
	RowEntry *scratch;
	uint32 *ends; /* of each group in "entries" */
	uint32 ngroups;
	Size memory; /* all that it takes, with the rows */
} Batch;

/* The SortGroupClauses refer to column numbers. */
extern Keys *keys_create(const RowLayout *layout, List *clauses);

/* Leaves garbage in the current memory context. */
extern void keys_hash(Keys *keys, const Vector *vectors, int nrows,
					  uint32 *hashes);
extern uint32 row_hash_image(const Row *row);

extern void keys_group(Keys *keys, const RowBuffer *rows, Batch *batch);

static inline RowGroup
batch_group(const Batch *batch, uint32 number)
{
	uint32 start = number == 0 ? 0 : batch->ends[number - 1];

	return (RowGroup){batch->entries + start, batch->scratch,
					  batch->ends[number] - start};
}

#endif
