/*
 * send.c
 *	  The exchange's first half: from the input into buckets.
 *
 * Rows are formed in a buffer, and scattered whenever it is full.  A process
 * that works alone and never fills the buffer needs no file.
 *
 * Where not all rows are needed, each bufferful is shrunk first.  That pays
 * only if there are few groups or few distinct rows, so after a poor attempt
 * there is a pause, each time twice as long.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "local/executor/exchange.h"

/* These sizes follow those of common processor caches. */
#define BUCKET_BYTES ((Size) 256 * 1024)
#define PASSING_BYTES ((Size) 16 * 1024)
#define SHRINKING_BYTES ((Size) 512 * 1024)
#define RESIDENT_BYTES ((Size) 8 * 1024 * 1024)

#define MAX_BUCKETS 2048
#define MIN_CHUNK_BYTES 2048
#define CHUNK_BYTES 8192
#define RECENT_ROWS 16384

typedef struct Sender
{
	Exchange *exchange;
	ScatterWriter *writer; /* NULL until it is needed */
	int nbuckets;
	uint64 bytes;
	uint64 pause;	   /* rows to pass before the next attempt to shrink */
	uint64 next_pause; /* its length in bufferfuls */
} Sender;

/*
 * How many buckets to scatter so many bytes into.  A bucket should fit the
 * processor's cache, and the write buffers of all must fit work_mem.
 */
int
choose_bucket_count(double bytes, int minimum)
{
	double size = Min(BUCKET_BYTES, get_hash_memory_limit() / 4);
	double most = Min(MAX_BUCKETS, work_mem * 1024.0 / MIN_CHUNK_BYTES);

	return (int) Min(Max(bytes / size, minimum), most);
}

/* Begin to write buckets: to shared files or, with none, to a private one. */
ScatterWriter *
begin_scatter(FileSet *files, int participant, int nbuckets)
{
	return scatter_begin_write(
		files, EXCHANGE_FILE_NAME, participant, nbuckets,
		Min((Size) work_mem * 1024,
			(Size) Max(nbuckets, 64) * CHUNK_BYTES * 5 / 4));
}

static inline void
send_row(Sender *sender, const Row *row)
{
	scatter_row(sender->writer, sender->nbuckets, row->hash, row);
	sender->bytes += row_size(row);
}

/* Scatter all rows of the buffer, and return their number. */
static uint32
send_all(Sender *sender, const RowBuffer *rows)
{
	ScatterWriter *writer = sender->writer;
	int nbuckets = sender->nbuckets;
	const Row *end = (const Row *) (rows->data + rows->used);

	for (const Row *row = (Row *) rows->data; row < end; row = row_after(row))
		scatter_row(writer, nbuckets, row->hash, row);
	sender->bytes += rows->used;
	return rows->nrows;
}

/*
 * Scatter only the rows of the buffer that are within the limit of their group.
 * Returns their number.
 */
static uint32
send_top_rows(Sender *sender)
{
	Exchange *exchange = sender->exchange;
	uint32 sent = 0;

	exchange_group_rows(exchange);
	for (uint32 number = 0; number < exchange->batch.ngroups; number++)
	{
		RowGroup group = exchange_arrange_group(exchange, number);

		for (uint32 i = 0; i < group.nrows; i++)
			send_row(sender, group.entries[i].row);
		sent += group.nrows;
	}
	return sent;
}

/*
 * Scatter the rows of the buffer without most duplicates, and return their
 * number.  Only one row is remembered for each of some hash values, so a few
 * duplicates get by.
 */
static uint32
send_distinct_rows(Sender *sender, const RowBuffer *rows)
{
	const Row **recent = palloc0(RECENT_ROWS * sizeof(Row *));
	const Row *row = (const Row *) rows->data;
	uint32 sent = 0;

	for (uint32 i = 0; i < rows->nrows; i++, row = row_after(row))
	{
		const Row **seen = &recent[row_hash_image(row) % RECENT_ROWS];

		if (*seen != NULL && row_size(*seen) == row_size(row) &&
			same_bytes((const char *) *seen, (const char *) row, row_size(row)))
			continue;
		*seen = row;
		send_row(sender, row);
		sent++;
	}
	pfree(recent);
	return sent;
}

/* Is the next bufferful to be rid of unneeded rows before it is scattered? */
static bool
is_shrinking(const Sender *sender)
{
	return sender->exchange->spec.keep != KEEP_ALL && sender->pause == 0;
}

/* Scatter the buffer's rows, and pause shrinking if that has not paid. */
static void
empty_buffer(Sender *sender)
{
	Exchange *exchange = sender->exchange;
	RowBuffer *rows = &exchange->rows;
	uint32 sent;

	if (sender->writer == NULL)
		sender->writer = begin_scatter(NULL, 0, sender->nbuckets);

	if (is_shrinking(sender))
	{
		sent = exchange->spec.keep == KEEP_DISTINCT
				   ? send_distinct_rows(sender, rows)
				   : send_top_rows(sender);
		if (sent > rows->nrows / 2)
		{
			sender->pause = sender->next_pause * rows->nrows;
			sender->next_pause *= 2;
		}
	}
	else
	{
		sent = send_all(sender, rows);
		sender->pause -= Min(sender->pause, sent);
	}

	exchange->pending.rows_sent += sent;
	rows->used = rows->nrows = 0;
}

/*
 * Is it time to scatter the buffer?  Until a file is needed, it may take all of
 * "memory"; from then on, it stays within the processor's cache.
 */
static bool
buffer_is_full(const Sender *sender, Size memory)
{
	const Exchange *exchange = sender->exchange;
	const RowBuffer *rows = &exchange->rows;

	if (batch_footprint(rows->used, rows->nrows) >= memory)
		return true;
	if (sender->writer == NULL)
		return false;
	return rows->used >=
		   (is_shrinking(sender) ? SHRINKING_BYTES : PASSING_BYTES);
}

/*
 * Read this process's input to its end.  If no writer has been needed, the rows
 * stay in the buffer; otherwise they are all scattered.
 */
static void
read_input(Sender *sender)
{
	Exchange *exchange = sender->exchange;
	ExprContext *econtext = exchange->node.ss.ps.ps_ExprContext;
	MemoryContext temporary = econtext->ecxt_per_tuple_memory;
	Vector *vectors = palloc(exchange->layout->ncolumns * sizeof(Vector));
	Size memory = Min(get_hash_memory_limit(), RESIDENT_BYTES);
	uint32 hashes[VECTOR_SIZE];
	int nrows;

	while ((nrows = source_read(exchange->source, vectors, temporary)) > 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(temporary);

		keys_hash(exchange->keys, vectors, nrows, hashes);
		MemoryContextSwitchTo(caller);
		rows_form(exchange->layout, vectors, hashes, nrows, &exchange->rows);
		MemoryContextReset(temporary);

		exchange->pending.rows_read += nrows;
		if (buffer_is_full(sender, memory))
			empty_buffer(sender);
	}
	pfree(vectors);
	if (sender->writer != NULL && exchange->rows.nrows > 0)
		empty_buffer(sender);
}

/* Read the input of an exchange that shares no state with other processes. */
static void
send_alone(Sender *sender)
{
	Exchange *exchange = sender->exchange;
	double expected = exchange->spec.kilobytes * 1024.0;

	/* If a file is needed after all, the estimate may be far too low. */
	sender->nbuckets = choose_bucket_count(expected, 128);
	if (expected > RESIDENT_BYTES)
		sender->writer = begin_scatter(NULL, 0, sender->nbuckets);
	read_input(sender);

	if (sender->writer == NULL)
	{
		exchange->pending.rows_sent += exchange->rows.nrows;
		return;
	}
	exchange->tiers[exchange->ntiers++] = (Tier){
		scatter_read_back(sender->writer), sender->nbuckets, 0, sender->bytes};
}

/*
 * Read the input into shared buckets, and wait until they are complete.
 *
 * Whoever attaches to the barrier in time helps to read the input; whoever is
 * late finds it exhausted.  Nobody returns a row while attached, so nobody can
 * be blocked by a full tuple queue while another waits here.
 */
static void
send_together(Sender *sender, SharedExchange *shared)
{
	Exchange *exchange = sender->exchange;
	FileSet *files = &shared->files.fs;

	sender->nbuckets = shared->nbuckets;
	if (BarrierAttach(&shared->sending) == 0)
	{
		sender->writer = begin_scatter(
			files, (int) pg_atomic_fetch_add_u32(&shared->nsenders, 1),
			sender->nbuckets);
		read_input(sender);
		scatter_end_write(sender->writer);
		pg_atomic_fetch_add_u64(&shared->bytes, (int64) sender->bytes);
		BarrierArriveAndWait(&shared->sending, PG_WAIT_EXTENSION);
	}
	BarrierDetach(&shared->sending);

	exchange->tiers[exchange->ntiers++] =
		(Tier){scatter_begin_read(files, EXCHANGE_FILE_NAME,
								  (int) pg_atomic_read_u32(&shared->nsenders)),
			   sender->nbuckets, 0, pg_atomic_read_u64(&shared->bytes)};
}

/*
 * Read the exchange's whole input.  The rows are left in tier 0 or, if there is
 * no tier, in the buffer.
 */
void
exchange_send(Exchange *exchange)
{
	Sender sender = {.exchange = exchange, .next_pause = 16};

	Assert(!exchange->sent);
	Assert(exchange->ntiers == 0);

	exchange->rows.used = exchange->rows.nrows = 0;
	if (exchange->shared != NULL)
		send_together(&sender, exchange->shared);
	else
		send_alone(&sender);
	exchange->pending.disk_bytes += sender.bytes;

	/* Groups that were formed for shrinking have been sent. */
	exchange->batch.ngroups = 0;
}
