/*
 * store.c
 *	  The table partexec.worklist: the listed rows of each run.
 *
 * A segment is a stream of MinimalTuples, cut into chunks that each fill at
 * most a page.  So a list costs one heap and one index insertion for each page,
 * and nothing is left in a TOAST table for others to read.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "internals/compat.h"
#include "support/catalog.h"
#include "worklist/codec.h"
#include "worklist/store.h"

enum WorklistColumn
{
	WORKLIST_RUN_ID,
	WORKLIST_SEGMENT,
	WORKLIST_CHUNK,
	WORKLIST_ROWS
};

/* A value of the type partexec.listed_rows. */
typedef struct Chunk
{
	int32 vl_len_;
	uint16 format;	   /* CHUNK_FORMAT */
	uint16 is_secured; /* row security has had a say in the rows */
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

/* It reads differently on a machine that lays out tuples in another way. */
#define CHUNK_FORMAT (0x0100 | MAXIMUM_ALIGNOF)

#define CHUNK_HEADER offsetof(Chunk, bytes)
#define CHUNK_BYTES ((int) (MaxHeapTupleSize - 64 - CHUNK_HEADER))

typedef struct OpenSegment
{
	StringInfoData bytes; /* not stored yet; without memory if there are none */
	int chunks;			  /* stored so far */
} OpenSegment;

struct ListWriter
{
	int64 run_id;
	Relation table;
	Relation index;
	BulkInsertState bulk;
	Chunk *chunk;
	Codec *codec;

	MemoryContext buffers; /* of the segments' bytes */
	MemoryContext row_context;
	OpenSegment *segments;
	int nsegments;
};

/* Must precede the query that yields the rows, which may run in parallel. */
ListWriter *
worklist_writer_begin(int64 run_id, TupleDesc columns, bool is_secured)
{
	ListWriter *writer = palloc0(sizeof(ListWriter));

	(void) GetCurrentTransactionId();
	(void) GetCurrentCommandId(true);

	writer->run_id = run_id;
	writer->table = table_open(catalog_relation("worklist"), RowExclusiveLock);
	writer->index =
		index_open(catalog_relation("worklist_pkey"), RowExclusiveLock);
	writer->bulk = GetBulkInsertState();
	writer->chunk = palloc(CHUNK_HEADER + CHUNK_BYTES);
	writer->chunk->format = CHUNK_FORMAT;
	writer->chunk->is_secured = is_secured;
	writer->codec = codec_create(columns);
	writer->buffers = AllocSetContextCreate(
		CurrentMemoryContext, "partexec segments", ALLOCSET_DEFAULT_SIZES);
	writer->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec listed row", ALLOCSET_DEFAULT_SIZES);
	writer->segments = palloc0(sizeof(OpenSegment));
	writer->nsegments = 1;
	return writer;
}

static void
store_chunk(ListWriter *writer, int segment, const char *bytes, int size)
{
	Datum values[] = {Int64GetDatum(writer->run_id), Int32GetDatum(segment),
					  Int32GetDatum(writer->segments[segment].chunks++),
					  PointerGetDatum(writer->chunk)};
	bool nulls[lengthof(values)] = {false};
	HeapTuple tuple;

	Assert(size > 0 && size <= CHUNK_BYTES);
	memcpy(writer->chunk->bytes, bytes, size);
	SET_VARSIZE(writer->chunk, CHUNK_HEADER + size);
	tuple = heap_form_tuple(RelationGetDescr(writer->table), values, nulls);
	heap_insert(writer->table, tuple, GetCurrentCommandId(false),
				HEAP_INSERT_NO_LOGICAL, writer->bulk);
	index_insert(writer->index, values, nulls, &tuple->t_self, writer->table,
				 UNIQUE_CHECK_NO, false, NULL);
	heap_freetuple(tuple);
}

/* Store what is left of a segment, and free its memory. */
void
worklist_end_segment(ListWriter *writer, int segment)
{
	StringInfo bytes = &writer->segments[segment].bytes;

	if (bytes->len > 0)
		store_chunk(writer, segment, bytes->data, bytes->len);
	if (bytes->data != NULL)
		pfree(bytes->data);
	*bytes = (StringInfoData){0};
}

static void
end_all_segments(ListWriter *writer)
{
	for (int segment = 0; segment < writer->nsegments; segment++)
		worklist_end_segment(writer, segment);
	MemoryContextReset(writer->buffers);
}

static StringInfo
segment_bytes(ListWriter *writer, int segment)
{
	MemoryContext old;

	while (segment >= writer->nsegments)
	{
		Size size = writer->nsegments * sizeof(OpenSegment);

		writer->segments = repalloc_huge(writer->segments, 2 * size);
		memset(writer->segments + writer->nsegments, 0, size);
		writer->nsegments *= 2;
	}
	if (writer->segments[segment].bytes.data != NULL)
		return &writer->segments[segment].bytes;

	if (MemoryContextMemAllocated(writer->buffers, false) >
		(Size) maintenance_work_mem * 1024)
		end_all_segments(writer);
	old = MemoryContextSwitchTo(writer->buffers);
	initStringInfo(&writer->segments[segment].bytes);
	MemoryContextSwitchTo(old);
	return &writer->segments[segment].bytes;
}

/* A row as it is stored, with no pointer into a TOAST table. */
static MinimalTuple
stored_tuple(TupleDesc columns, Datum *values, bool *nulls)
{
	HeapTuple tuple = heap_form_tuple(columns, values, nulls);

	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, columns);
	return minimal_tuple_from_heap_tuple(tuple);
}

/* Add a row, of the columns that the writer has been given, to a segment. */
void
worklist_write(ListWriter *writer, int segment, Datum *values, bool *nulls)
{
	MemoryContext old = MemoryContextSwitchTo(writer->row_context);
	MinimalTuple tuple =
		stored_tuple(writer->codec->stored,
					 codec_encode(writer->codec, values, nulls), nulls);
	StringInfo bytes = segment_bytes(writer, segment);
	const char *next = (const char *) tuple;
	int left = (int) tuple->t_len;

	while (left > 0)
	{
		int size = Min(left, CHUNK_BYTES - bytes->len);

		appendBinaryStringInfoNT(bytes, next, size);
		next += size;
		left -= size;
		if (bytes->len == CHUNK_BYTES)
		{
			store_chunk(writer, segment, bytes->data, bytes->len);
			bytes->len = 0;
		}
	}
	MemoryContextSwitchTo(old);
	MemoryContextReset(writer->row_context);
}

void
worklist_writer_end(ListWriter *writer)
{
	end_all_segments(writer);
	FreeBulkInsertState(writer->bulk);
	index_close(writer->index, NoLock);
	table_close(writer->table, NoLock);
	MemoryContextDelete(writer->buffers);
	MemoryContextDelete(writer->row_context);
	CommandCounterIncrement();
}

typedef struct ListReader
{
	Codec *codec;
	StringInfoData bytes; /* read, and not handed over yet */
	TupleTableSlot *slot;
	MemoryContext row_context;
	ListedRowHandler take;
	void *arg;
} ListReader;

/* Hand over the whole tuples at the front of the bytes, and keep the rest. */
static void
take_tuples(ListReader *reader)
{
	StringInfo bytes = &reader->bytes;
	TupleTableSlot *slot = reader->slot;
	MemoryContext old = MemoryContextSwitchTo(reader->row_context);
	int done = 0;
	uint32 length;

	while (bytes->len - done >= sizeof(length))
	{
		memcpy(&length, bytes->data + done, sizeof(length));
		if (length > bytes->len - done)
			break;
		ExecStoreMinimalTuple(
			memcpy(palloc(length), bytes->data + done, length), slot, false);
		slot_getallattrs(slot);
		reader->take(
			codec_decode(reader->codec, slot->tts_values, slot->tts_isnull),
			slot->tts_isnull, reader->arg);
		done += (int) length;
	}
	MemoryContextSwitchTo(old);
	MemoryContextReset(reader->row_context);
	bytes->len -= done;
	memmove(bytes->data, bytes->data + done, bytes->len);
}

/*
 * Pass each row of a segment to "take".  A list does not change while packages
 * read it, so the scan can do without MVCC, under which serializable packages
 * would conflict.
 */
void
worklist_read(int64 run_id, int segment, TupleDesc columns,
			  ListedRowHandler take, void *arg)
{
	Datum keys[] = {Int64GetDatum(run_id), Int32GetDatum(segment)};
	CatalogScan *scan =
		catalog_scan("worklist", "worklist_pkey", 2, keys, SnapshotSelf);
	ListReader reader = {codec_create(columns), .take = take, .arg = arg};

	initStringInfo(&reader.bytes);
	reader.slot =
		MakeSingleTupleTableSlot(reader.codec->stored, &TTSOpsMinimalTuple);
	reader.row_context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec listed rows", ALLOCSET_DEFAULT_SIZES);
	while (catalog_next(scan))
	{
		Chunk *chunk =
			(Chunk *) DatumGetPointer(scan->row.values[WORKLIST_ROWS]);

		CHECK_FOR_INTERRUPTS();
		if (VARSIZE(chunk) < CHUNK_HEADER || chunk->format != CHUNK_FORMAT)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the worklist of run %lld has not been restored",
					   (long long) run_id),
				errdetail(
					"It was dumped by a role that is subject to row security, or on a machine of another kind."));
		appendBinaryStringInfoNT(&reader.bytes, chunk->bytes,
								 (int) (VARSIZE(chunk) - CHUNK_HEADER));
		take_tuples(&reader);
	}
	catalog_end(scan);
	Assert(reader.bytes.len == 0);
	pfree(reader.bytes.data);
	ExecDropSingleTupleTableSlot(reader.slot);
	MemoryContextDelete(reader.row_context);
}

void
worklist_delete(int64 run_id)
{
	Datum key = Int64GetDatum(run_id);

	catalog_delete_all("worklist", "worklist_pkey", 1, &key);
}

PG_FUNCTION_INFO_V1(partexec_listed_rows_in);
Datum
partexec_listed_rows_in(PG_FUNCTION_ARGS)
{
	return DirectFunctionCall1(byteain, PG_GETARG_DATUM(0));
}

/*
 * pg_read_all_data can read the table, but must not get round row security by
 * it.  A subscriber has no use for the rows, and may not be meant to see them.
 */
PG_FUNCTION_INFO_V1(partexec_listed_rows_out);
Datum
partexec_listed_rows_out(PG_FUNCTION_ARGS)
{
	Chunk *chunk = (Chunk *) PG_DETOAST_DATUM(PG_GETARG_DATUM(0));

	if (am_walsender || VARSIZE(chunk) < CHUNK_HEADER ||
		(chunk->is_secured && !has_bypassrls_privilege(GetUserId())))
		PG_RETURN_CSTRING(pstrdup(""));
	return DirectFunctionCall1(byteaout, PointerGetDatum(chunk));
}
