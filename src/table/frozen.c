/*
 * frozen.c
 *	  Writing rows into a new table, a page at a time.
 *
 * The table was created in this transaction and vanishes if that fails, so rows
 * are written frozen.  They then need no transaction id, which lets parallel
 * workers write them, and an old snapshot does not find the table empty.  Pages
 * are logged as images, so logical decoding sees no new rows.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "table/frozen.h"

static void
write_page(FrozenWriter *writer)
{
	Buffer buffer;
	Page page = writer->page;

	LockRelationForExtension(writer->rel, ExclusiveLock);
	buffer = ReadBufferExtended(writer->rel, MAIN_FORKNUM, P_NEW,
								RBM_ZERO_AND_LOCK, NULL);
	UnlockRelationForExtension(writer->rel, ExclusiveLock);

	for (OffsetNumber i = PageGetMaxOffsetNumber(page); i > 0; i--)
		ItemPointerSet(
			&((HeapTupleHeader) PageGetItem(page, PageGetItemId(page, i)))
				 ->t_ctid,
			BufferGetBlockNumber(buffer), i);

	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), page, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(writer->rel))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();

	UnlockReleaseBuffer(buffer);
	PageInit(page, BLCKSZ, 0);
}

static void
freeze(HeapTupleHeader header)
{
	header->t_infomask &= ~HEAP_XACT_MASK;
	header->t_infomask2 &= ~HEAP2_XACT_MASK;
	header->t_infomask |= HEAP_XMAX_INVALID;
	HeapTupleHeaderSetXmin(header, FrozenTransactionId);
	HeapTupleHeaderSetXminFrozen(header);
	HeapTupleHeaderSetXmax(header, InvalidTransactionId);
	HeapTupleHeaderSetCmin(header, FirstCommandId);
}

/* The writer lives in the current memory context. */
void
frozen_begin(FrozenWriter *writer, Oid relid)
{
	*writer = (FrozenWriter){table_open(relid, RowExclusiveLock),
							 CurrentMemoryContext};
	writer->reserve =
		RelationGetTargetPageFreeSpace(writer->rel, HEAP_DEFAULT_FILLFACTOR);
}

/* A parallel participant cannot write to a TOAST table, and must not need to. */
void
frozen_add(FrozenWriter *writer, HeapTuple tuple)
{
	Page page = writer->page;
	OffsetNumber offset;

	if (page == NULL)
	{
		page = writer->page = MemoryContextAlloc(writer->context, BLCKSZ);
		PageInit(page, BLCKSZ, 0);
	}
	if (!IsInParallelMode() &&
		(HeapTupleHasExternal(tuple) || tuple->t_len > TOAST_TUPLE_THRESHOLD))
		tuple = heap_toast_insert_or_update(writer->rel, tuple, NULL,
											HEAP_INSERT_FROZEN |
												HEAP_INSERT_NO_LOGICAL);

	if (!PageIsEmpty(page) &&
		PageGetHeapFreeSpace(page) < MAXALIGN(tuple->t_len) + writer->reserve)
		write_page(writer);
	offset = PageAddItem(page, (Item) tuple->t_data, tuple->t_len,
						 InvalidOffsetNumber, false, true);
	if (offset == InvalidOffsetNumber)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("row is too big for partition \"%s\"",
					   RelationGetRelationName(writer->rel)));
	freeze((HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset)));
	writer->rows++;
}

void
frozen_end(FrozenWriter *writer)
{
	if (writer->page != NULL)
	{
		write_page(writer);
		pfree(writer->page);
	}
	table_close(writer->rel, NoLock);
}
