/*
 * receive.c
 *	  The exchange's second half: from buckets to groups.
 *
 * Participants claim one bucket at a time, and group it in memory.  One that is
 * too big for that is split by another hash.  If splitting does not help, it is
 * mostly one group, and goes to the overflow.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "local/executor/exchange.h"

/* A bucket is large if it is this many times the average. */
#define LARGE_FACTOR 4

/* Group the rows of the buffer, which become the current batch. */
void
exchange_group_rows(Exchange *exchange)
{
	keys_group(exchange->keys, &exchange->rows, &exchange->batch);
	exchange->next_group = 0;
	exchange->pending.peak_bytes =
		Max(exchange->pending.peak_bytes, exchange->batch.memory);
}

/* Sort a group of the batch, and cut it to the rows that are needed. */
RowGroup
exchange_arrange_group(Exchange *exchange, uint32 number)
{
	const ExchangeSpec *spec = &exchange->spec;
	RowGroup group = batch_group(&exchange->batch, number);
	uint32 needed = group.nrows;

	Assert(number < exchange->batch.ngroups);

	if (spec->limit > 0)
		needed = Min(needed, (uint32) spec->limit);
	ordering_sort(exchange->ordering, &group, 0, needed);
	if (spec->keep == KEEP_TOP_WITH_TIES)
		needed = ordering_peers_end(
			exchange->ordering, list_length(spec->order), &group, needed - 1);
	group.nrows = needed;
	return group;
}

/*
 * Claim and open a shared bucket.  Returns false if none is left.
 *
 * The buckets are gone through twice, first for the large ones, so that no
 * participant starts on one of those when the others are about to finish.
 */
static bool
claim_shared_bucket(SharedExchange *shared, Tier *tier, ScatterSize *size)
{
	uint32 nbuckets = tier->nbuckets;
	uint32 claim;

	while ((claim = pg_atomic_fetch_add_u32(&shared->next_claim, 1)) <
		   2 * nbuckets)
	{
		*size = scatter_open_bucket(tier->reader, (int) (claim % nbuckets));
		if ((size->bytes > tier->bytes / nbuckets * LARGE_FACTOR) ==
			(claim < nbuckets))
			return true;
	}
	return false;
}

/* Open the next bucket of the deepest tier that has one left. */
static bool
claim_bucket(Exchange *exchange, ScatterSize *size)
{
	for (;;)
	{
		Tier *tier = &exchange->tiers[exchange->ntiers - 1];

		if (exchange->ntiers == 1 && exchange->shared != NULL)
			return claim_shared_bucket(exchange->shared, tier, size);
		if (tier->next < tier->nbuckets)
		{
			*size = scatter_open_bucket(tier->reader, tier->next++);
			return true;
		}
		if (exchange->ntiers == 1)
			return false;
		exchange_close_tiers(exchange, exchange->ntiers - 1);
	}
}

/* Replace a buffer's contents by the rows of the open bucket. */
void
read_bucket(ScatterReader *reader, ScatterSize size, RowBuffer *rows)
{
	rows->used = 0;
	row_buffer_reserve(rows, size.bytes);
	scatter_read_bucket(reader, rows->data);
	rows->used = size.bytes;
	rows->nrows = size.rows;
}

/* Scatter the open bucket by another hash, into a new tier. */
static void
split_bucket(Exchange *exchange, ScatterReader *reader, ScatterSize size)
{
	int nbuckets = choose_bucket_count((double) size.bytes, 8);
	ScatterWriter *writer = begin_scatter(NULL, 0, nbuckets);
	const char *chunk;
	Size length;

	Assert(exchange->ntiers < MAX_TIERS);

	while ((chunk = scatter_next_chunk(reader, &length)) != NULL)
	{
		for (const Row *row = (Row *) chunk; (char *) row < chunk + length;
			 row = row_after(row))
			scatter_row(writer, nbuckets,
						murmurhash32(row->hash + exchange->ntiers), row);
	}
	exchange->tiers[exchange->ntiers++] =
		(Tier){scatter_read_back(writer), nbuckets, 0, size.bytes};
	exchange->pending.splits++;
	exchange->pending.disk_bytes += size.bytes;
}

/* Move the rows of the open bucket to the overflow. */
static void
overflow_bucket(Exchange *exchange, ScatterReader *reader, ScatterSize size)
{
	const char *chunk;
	Size length;

	if (exchange->overflow == NULL)
		exchange->overflow = overflow_begin(exchange->layout, &exchange->spec);

	while ((chunk = scatter_next_chunk(reader, &length)) != NULL)
	{
		for (const Row *row = (Row *) chunk; (char *) row < chunk + length;
			 row = row_after(row))
			overflow_put(exchange->overflow, row);
	}
	exchange->pending.overflow_rows += size.rows;
	exchange->pending.disk_bytes += size.bytes;
}

/* Make the next bucket the current batch.  Returns false if none is left. */
bool
exchange_receive(Exchange *exchange)
{
	ExchangeStatistics *statistics = &exchange->pending;
	ScatterSize size;

	while (exchange->ntiers > 0 && claim_bucket(exchange, &size))
	{
		Tier *tier = &exchange->tiers[exchange->ntiers - 1];
		bool splittable;

		if (exchange->ntiers == 1)
		{
			statistics->buckets++;
			statistics->largest_bucket =
				Max(statistics->largest_bucket, size.rows);
		}

		if (size.rows == 0)
			continue;
		splittable =
			exchange->ntiers < MAX_TIERS && size.bytes <= tier->bytes / 2;
		if (bucket_fits(size, splittable ? get_hash_memory_limit()
										 : group_memory_limit()))
		{
			read_bucket(tier->reader, size, &exchange->rows);
			exchange_group_rows(exchange);
			return true;
		}
		if (splittable)
			split_bucket(exchange, tier->reader, size);
		else
			overflow_bucket(exchange, tier->reader, size);
	}
	return false;
}

/* Close all tiers but the first nkept. */
void
exchange_close_tiers(Exchange *exchange, int nkept)
{
	while (exchange->ntiers > nkept)
		scatter_end_read(exchange->tiers[--exchange->ntiers].reader);
}
