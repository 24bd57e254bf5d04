/*
 * exchange.h
 *	  The exchange: it reads its whole input, and hands it out in groups.
 *
 * This is the state that its parts share: send.c reads the input, receive.c
 * finds the groups, and exchange.c makes a plan node of them.
 */
#ifndef PARTEXEC_EXCHANGE_H
#define PARTEXEC_EXCHANGE_H

#include "miscadmin.h"
#include "nodes/extensible.h"
#include "storage/barrier.h"
#include "storage/sharedfileset.h"

#include "local/executor/ordering.h"
#include "local/executor/overflow.h"
#include "local/executor/source.h"
#include "support/scatter.h"

#define EXCHANGE_FILE_NAME "exchange"

/* A bucket that is too big is split again, but not for ever. */
#define MAX_TIERS 8

typedef struct ExchangeStatistics
{
	uint64 rows_read;
	uint64 rows_sent; /* what was left of them after shrinking */
	uint64 buckets;	  /* that were received; splits are not counted */
	uint64 largest_bucket;
	uint64 splits;
	uint64 overflow_rows;
	uint64 disk_bytes;
	uint64 peak_bytes; /* of a batch */
} ExchangeStatistics;

typedef struct SharedExchange
{
	dsm_handle segment;
	int nbuckets;
	SharedFileSet files;
	Barrier sending; /* in phase 0 until all rows are in the files */
	pg_atomic_uint32 nsenders;
	pg_atomic_uint64 bytes;
	pg_atomic_uint32 next_claim;
	slock_t mutex; /* for the statistics */
	ExchangeStatistics statistics;
} SharedExchange;

/* A scatter that is being received: all rows, or those of a split bucket. */
typedef struct Tier
{
	ScatterReader *reader;
	int nbuckets;
	int next;
	uint64 bytes;
} Tier;

typedef struct Exchange
{
	CustomScanState node;
	ExchangeSpec spec;
	RowLayout *layout;
	Keys *keys;
	Ordering *ordering;
	Source *source;
	SharedExchange *shared; /* NULL if this process works alone */

	bool sent;
	bool received; /* only the overflow is left */
	int ntiers;	   /* 0 if all rows stayed in "rows" */
	Tier tiers[MAX_TIERS];
	Overflow *overflow;

	RowBuffer rows;
	Batch batch;
	uint32 next_group;
	RowGroup group; /* what the node has yet to return of the current one */

	ExchangeStatistics pending; /* not yet added to a total */
	ExchangeStatistics total;
} Exchange;

/* exchange.c */
extern const CustomScanMethods exchange_methods;
extern const CustomScanMethods distinct_methods;

/*
 * The next group that lies in memory, sorted and cut to the rows that are
 * needed.  It is valid until the next call.  After the last one, executing the
 * node returns the rows of the overflow, if there is one.
 */
extern bool exchange_next_group(Exchange *exchange, RowGroup *group);

/* send.c */
extern int choose_bucket_count(double bytes, int minimum);
extern ScatterWriter *begin_scatter(FileSet *files, int participant,
									int nbuckets);
extern void exchange_send(Exchange *exchange);

/* receive.c */
extern void read_bucket(ScatterReader *reader, ScatterSize size,
						RowBuffer *rows);
extern void exchange_group_rows(Exchange *exchange);
extern RowGroup exchange_arrange_group(Exchange *exchange, uint32 number);
extern bool exchange_receive(Exchange *exchange);
extern void exchange_close_tiers(Exchange *exchange, int nkept);

/* The memory that it takes to group some rows. */
static inline uint64
batch_footprint(uint64 bytes, uint64 nrows)
{
	return bytes + nrows * GROUPING_BYTES_PER_ROW;
}

/* A big group may also take the memory that the overflow's sort would. */
static inline Size
group_memory_limit(void)
{
	return get_hash_memory_limit() + (Size) work_mem * 1024;
}

static inline bool
bucket_fits(ScatterSize size, Size memory)
{
	return batch_footprint(size.bytes, size.rows) <= memory &&
		   size.rows <= PG_INT32_MAX / 4;
}

static pg_attribute_always_inline void
scatter_row_to(ScatterWriter *writer, int bucket, const Row *row)
{
	uint32 size = row_size(row);
	char *room = scatter_reserve(writer, bucket, size);

	copy_bytes(room, (const char *) row, size);

	/* There are more buckets than streams that the processor can follow. */
	prefetch_memory(room + size + 64);
}

/* The bucket comes from the hash's high bits; its low ones find the group. */
static pg_attribute_always_inline void
scatter_row(ScatterWriter *writer, int nbuckets, uint32 hash, const Row *row)
{
	scatter_row_to(writer, (int) ((uint64) hash * nbuckets >> 32), row);
}

#endif
