/*
 * keys.c
 *	  Hashing rows by their keys, and bringing equal keys together.
 *
 * Where a type's equality is that of its bytes, they are hashed here; other
 * types use their operator class.  Keys that are stored alike are equal
 * whatever their type, so the equality operator is seldom called.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "local/executor/keys.h"

#define MIN_SLOTS 256

typedef struct HashKey
{
	RowColumn column;
	bool bytewise; /* equal values have equal bytes, once detoasted */
	FmgrInfo hash; /* unless bytewise */
	FmgrInfo equal;
} HashKey;

/* An entry of a table with linear probing that is at most half full. */
typedef struct Slot
{
	const Row *row; /* the group's first; NULL if the slot is free */
	uint32 hash;
	uint32 group;
} Slot;

struct Keys
{
	MemoryContext context;
	MemoryContext temporary;
	Slot *slots;
	uint32 nslots;		/* in use: a power of two */
	uint32 slot_space;	/* allocated */
	uint32 entry_space; /* in a batch's arrays */
	int nkeys;
	HashKey keys[FLEXIBLE_ARRAY_MEMBER];
};

/* Is this equality function true exactly for values with the same bytes? */
static bool
equality_is_bytewise(Oid function, Oid collation)
{
	switch (function)
	{
		case F_BOOLEQ:
		case F_BYTEAEQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_OIDEQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
		case F_UUID_EQ:
			return true;
		case F_TEXTEQ:
			return OidIsValid(collation) &&
				   get_collation_isdeterministic(collation);
		default:
			return false;
	}
}

/* Prepare the hashing and comparing of the keys that the clauses name. */
Keys *
keys_create(const RowLayout *layout, List *clauses)
{
	Keys *keys =
		palloc0(offsetof(Keys, keys) + list_length(clauses) * sizeof(HashKey));
	ListCell *lc;

	keys->context = CurrentMemoryContext;
	keys->temporary = AllocSetContextCreate(
		CurrentMemoryContext, "partexec keys", ALLOCSET_SMALL_SIZES);
	foreach(lc, clauses)
	{
		SortGroupClause *clause = lfirst(lc);
		HashKey *key = &keys->keys[keys->nkeys++];
		Oid left;
		Oid right;

		key->column = layout->columns[clause->tleSortGroupRef];
		fmgr_info(get_opcode(clause->eqop), &key->equal);
		key->bytewise =
			equality_is_bytewise(key->equal.fn_oid, key->column.collation);
		if (key->bytewise)
			continue;
		if (!get_op_hash_functions(clause->eqop, &left, &right))
			elog(ERROR, "operator %u has no hash function", clause->eqop);
		fmgr_info(left, &key->hash);
	}
	return keys;
}

/* Add a word to the state of a hash. */
static inline uint64
mix(uint64 state, uint64 word)
{
	state = (state ^ word) * UINT64CONST(0x9E3779B97F4A7C15);
	return state ^ (state >> 32);
}

static inline uint32
finish_hash(uint64 state)
{
	return (state * UINT64CONST(0xD6E8FEB86659FD93)) >> 32;
}

/* Read up to eight bytes from an address that need not be aligned. */
static pg_attribute_always_inline uint64
load_word(const char *bytes, Size size)
{
	uint64 word = 0;

	memcpy(&word, bytes, size);
	return word;
}

/*
 * Add a string of bytes to the state of a hash.  The last word overlaps the one
 * before, so nothing is read past the end.
 */
static pg_attribute_always_inline uint64
mix_bytes(uint64 state, const char *bytes, Size size)
{
	state += size * UINT64CONST(0x9FB21C651E98DF25);
	if (size >= 8)
	{
		for (Size i = 0; i + 8 < size; i += 8)
			state = mix(state, load_word(bytes + i, 8));
		return mix(state, load_word(bytes + size - 8, 8));
	}
	if (size >= 4)
		return mix(state, load_word(bytes, 4) ^
							  pg_bswap64(load_word(bytes + size - 4, 4)));
	if (size == 0)
		return mix(state, 0);
	return mix(state, (uint8) bytes[0] << 16 | (uint8) bytes[size / 2] << 8 |
						  (uint8) bytes[size - 1]);
}

/* Add the bytes of a compressed or external varlena to the state of a hash. */
static uint64
mix_toasted(uint64 state, Datum value)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

	state = mix_bytes(state, VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain));
	pfree(plain);
	return state;
}

/*
 * Add one key column to the rows' hash states.  A NULL hashes as a zero does.
 */
static void
hash_column(HashKey *key, const Vector *vector, int nrows, uint64 *states)
{
	const Datum *values = vector->values;

	if (!key->bytewise)
	{
		for (int i = 0; i < nrows; i++)
			states[i] =
				mix(states[i],
					vector->has_nulls && vector->nulls[i]
						? 0
						: DatumGetUInt32(FunctionCall1Coll(
							  &key->hash, key->column.collation, values[i])));
	}
	else if (key->column.storage == STORED_INT32)
	{
		for (int i = 0; i < nrows; i++)
			states[i] = mix(states[i], DatumGetUInt32(values[i]));
	}
	else if (key->column.storage == STORED_INT64)
	{
		for (int i = 0; i < nrows; i++)
			states[i] = mix(states[i], values[i]);
	}
	else
	{
		for (int i = 0; i < nrows; i++)
		{
			const char *value = DatumGetPointer(values[i]);

			if (unlikely(value == NULL))
				states[i] = mix(states[i], 0);
			else if (key->column.storage == STORED_FIXED)
				states[i] = mix_bytes(states[i], value, key->column.length);
			else if (likely(varlena_is_plain(value)))
				states[i] = mix_bytes(states[i], VARDATA_ANY(value),
									  VARSIZE_ANY_EXHDR(value));
			else
				states[i] = mix_toasted(states[i], values[i]);
		}
	}
}

/* Compute the hash of each row's keys. */
void
keys_hash(Keys *keys, const Vector *vectors, int nrows, uint32 *hashes)
{
	uint64 states[VECTOR_SIZE];

	memset(states, 0, nrows * sizeof(uint64));
	for (int k = 0; k < keys->nkeys; k++)
		hash_column(&keys->keys[k], &vectors[keys->keys[k].column.number],
					nrows, states);
	for (int i = 0; i < nrows; i++)
		hashes[i] = finish_hash(states[i]);
}

/* A hash of all of a row's bytes. */
uint32
row_hash_image(const Row *row)
{
	return finish_hash(mix_bytes(0, (const char *) row, row_size(row)));
}

/* Compare one key of two rows by its equality operator.  Neither is NULL. */
static pg_noinline bool
equal_by_operator(Keys *keys, HashKey *key, const Row *a, const Row *b)
{
	MemoryContext caller = MemoryContextSwitchTo(keys->temporary);
	bool equal = DatumGetBool(FunctionCall2Coll(
		&key->equal, key->column.collation, row_value(a, &key->column),
		row_value(b, &key->column)));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(keys->temporary);
	CHECK_FOR_INTERRUPTS();
	return equal;
}

/* Do two rows belong to the same group?  NULLs count as equal. */
static pg_attribute_always_inline bool
keys_equal(Keys *keys, const Row *a, const Row *b)
{
	HashKey *key = keys->keys;
	HashKey *end = key + keys->nkeys;

	do
	{
		bool isnull = row_is_null(a, &key->column);

		if (isnull != row_is_null(b, &key->column))
			return false;
		if (!isnull && !row_values_identical(a, b, &key->column) &&
			!equal_by_operator(keys, key, a, b))
			return false;
	} while (++key < end);
	return true;
}

/* Allocate or enlarge an array that lives as long as the keys do. */
static void *
resize(Keys *keys, void *array, Size size)
{
	if (array == NULL)
		return MemoryContextAllocHuge(keys->context, size);
	return repalloc_huge(array, size);
}

/* Empty the hash table, and give it so many slots. */
static void
clear_table(Keys *keys, Batch *batch, uint32 nslots)
{
	Assert((nslots & (nslots - 1)) == 0);

	if (nslots > keys->slot_space)
	{
		keys->slots = resize(keys, keys->slots, nslots * sizeof(Slot));
		batch->ends =
			resize(keys, batch->ends, (nslots / 2 + 1) * sizeof(uint32));
		keys->slot_space = nslots;
	}
	keys->nslots = nslots;
	memset(keys->slots, 0, nslots * sizeof(Slot));
}

/*
 * Double the hash table.  The batch's entries are not yet in use, and hold the
 * slots meanwhile.
 */
static pg_noinline void
grow_table(Keys *keys, Batch *batch)
{
	Slot *saved = (Slot *) batch->entries;
	uint32 count = 0;
	uint32 mask = keys->nslots * 2 - 1;

	StaticAssertStmt(sizeof(Slot) <= sizeof(RowEntry), "slots must fit");
	for (uint32 i = 0; i < keys->nslots; i++)
	{
		if (keys->slots[i].row != NULL)
			saved[count++] = keys->slots[i];
	}

	clear_table(keys, batch, mask + 1);
	for (uint32 i = 0; i < count; i++)
	{
		uint32 index = saved[i].hash & mask;

		while (keys->slots[index].row != NULL)
			index = (index + 1) & mask;
		keys->slots[index] = saved[i];
	}
}

/* Note each row's group in "scratch", and each group's size in "ends". */
static void
assign_groups(Keys *keys, const RowBuffer *rows, Batch *batch)
{
	const Row *row = (const Row *) rows->data;
	RowEntry *entry = batch->scratch;
	RowEntry *end = entry + rows->nrows;
	uint32 ngroups = 0;

	for (; entry < end; entry++, row = row_after(row))
	{
		uint32 mask = keys->nslots - 1;
		uint32 hash = row->hash;
		Slot *slot = &keys->slots[hash & mask];

		for (uint32 i = hash + 1;
			 slot->row != NULL &&
			 (slot->hash != hash || !keys_equal(keys, row, slot->row));
			 i++)
			slot = &keys->slots[i & mask];

		if (slot->row != NULL)
		{
			*entry = (RowEntry){slot->group, row};
			batch->ends[slot->group]++;
			continue;
		}
		*slot = (Slot){row, hash, ngroups};
		*entry = (RowEntry){ngroups, row};
		batch->ends[ngroups++] = 1;
		if (ngroups > keys->nslots / 2)
			grow_table(keys, batch);
	}
	batch->ngroups = ngroups;
}

/*
 * Arrange a buffer's rows group by group in a batch.  The batch must be zeroed
 * at first, and be the same one on each call.
 */
void
keys_group(Keys *keys, const RowBuffer *rows, Batch *batch)
{
	uint32 nrows = rows->nrows;
	uint32 start = 0;
	uint32 nslots;

	if (nrows > keys->entry_space)
	{
		Size size = (Size) nrows * sizeof(RowEntry);

		keys->entry_space = nrows;
		batch->entries = resize(keys, batch->entries, size);
		batch->scratch = resize(keys, batch->scratch, size);
	}

	/*
	 * Expect as many groups as last time.  A sparse table saves mispredicted
	 * probes, so long as clearing it is cheap beside the rows.
	 */
	nslots = Min(batch->ngroups * (uint64) 8,
				 Max(nrows / 2, Min(batch->ngroups, nrows) * (uint64) 2));
	clear_table(keys, batch, pg_nextpower2_32(Max(nslots, MIN_SLOTS)));
	assign_groups(keys, rows, batch);
	batch->memory = rows->used + 2 * sizeof(RowEntry) * nrows +
					(sizeof(Slot) + sizeof(uint32) / 2) * keys->nslots;

	for (uint32 group = 0; group < batch->ngroups; group++)
	{
		uint32 size = batch->ends[group];

		batch->ends[group] = start;
		start += size;
	}
	for (uint32 i = 0; i < nrows; i++)
		batch->entries[batch->ends[batch->scratch[i].key]++].row =
			batch->scratch[i].row;
}
