/*
 * execution.c
 *	  Gathering the rows of a block from workers, servers and the caller itself.
 *
 * While workers run, the transaction is in parallel mode, where it can neither
 * write nor start another statement.  Unless the rest of the statement
 * tolerates that, all of the workers' rows are stored before the first is
 * returned.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/sharedfileset.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "block/execution.h"
#include "support/trace.h"

/* Route the source into a spool, with a bucket for each local share. */
static void
write_spool(Block *block)
{
	Spool *spool = palloc0(sizeof(Spool));
	SharedFileSet *files;
	List *packages = NIL;
	ListCell *lc;

	/* The files go with the segment, also after an error. */
	block->spool_segment = dsm_create(sizeof(SharedFileSet), 0);
	files = dsm_segment_address(block->spool_segment);
	SharedFileSetInit(files, block->spool_segment);
	spool->files = &files->fs;
	spool->layout = &block->layout;

	foreach(lc, block->local_shares)
		packages = lappend(packages, ((Share *) lfirst(lc))->package);
	spool_write(spool->files, &block->layout, block->job.partitioning, packages,
				NIL);
	block->job.spool = spool;
}

/*
 * Connect to the foreign servers.  If there are local shares too, set the
 * servers going now, so that they work meanwhile.
 */
static void
begin_remote_shares(Block *block)
{
	const Job *job = &block->job;
	List *shipments = NIL;
	ListCell *lc;

	if (job->counts_selection)
		check_remote_selections(job, block->remote_shares);
	foreach(lc, block->remote_shares)
		shipments = lappend(shipments, &((Share *) lfirst(lc))->shipment);
	block->remote_row =
		MakeSingleTupleTableSlot(block->columns, &TTSOpsVirtual);
	block->remotes = remotes_begin(shipments, block->columns, job->max_rows);
	if (block->local_shares != NIL)
		remotes_dispatch(block->remotes);
}

/* The workers' next row.  At the end, leave parallel mode and return NULL. */
static TupleTableSlot *
next_from_team(Block *block)
{
	MinimalTuple row = team_next(block->team);

	if (row != NULL)
		return ExecStoreMinimalTuple(row, block->stored_row, false);
	ExecClearTuple(block->stored_row);
	team_end(block->team);
	block->team = NULL;
	return NULL;
}

/*
 * Hand all local shares to parallel workers, if any start.  Unless the
 * statement may stay in parallel mode, store all their rows now.
 */
static void
launch_team(Block *block, bool may_stay_parallel)
{
	TupleTableSlot *row;

	Assert(block->why_serial == NULL);

	block->team = team_launch(&block->job, block->local_shares, block->degree,
							  &block->launched);
	trace_decision("%d of %d workers have started", block->launched,
				   block->degree);
	if (block->team == NULL)
		return;

	block->next_local = list_length(block->local_shares);
	while (!may_stay_parallel && (row = next_from_team(block)) != NULL)
		tuplestore_puttupleslot(block->stored, row);
}

/*
 * Start the foreign servers and the workers of an arranged block.
 * may_stay_parallel says that the caller tolerates parallel mode between rows.
 */
void
block_begin(Block *block, bool may_stay_parallel)
{
	MemoryContext old = MemoryContextSwitchTo(block->context);

	Assert(!block->begun);

	block->begun = true;
	block->stored = tuplestore_begin_heap(false, false, work_mem);
	block->stored_row =
		MakeSingleTupleTableSlot(block->columns, &TTSOpsMinimalTuple);

	PushActiveSnapshot(block->job.snapshot);
	if (block->remote_shares != NIL)
		begin_remote_shares(block);
	if (block->spools)
		write_spool(block);
	PopActiveSnapshot();

	if (block->degree > 1)
		launch_team(block, may_stay_parallel);
	MemoryContextSwitchTo(old);
}

/*
 * Begin the next local share in this process.  If it cannot stream, run it to
 * its end and store its rows.
 */
static void
begin_local_share(Block *block)
{
	int position = block->next_local++;
	Share *share = list_nth(block->local_shares, position);
	LocalShare *local = local_begin(&block->job, share->package, position,
									&share->outcome, block->may_go_parallel);
	DestReceiver *receiver;

	Assert(block->team == NULL && block->streaming == NULL);

	ExecClearTuple(block->stored_row);
	tuplestore_clear(block->stored);
	if (local_can_stream(local))
	{
		block->streaming = local;
		return;
	}

	receiver = CreateTuplestoreDestReceiver();
	SetTuplestoreDestReceiverParams(receiver, block->stored, block->context,
									false, NULL, NULL);
	local_send_all(local, receiver);
	local_end(local);
	receiver->rDestroy(receiver);
}

/* The next row of the workers, else of this process, else of the servers. */
static TupleTableSlot *
next_row(Block *block)
{
	TupleTableSlot *row;

	if (block->team != NULL && (row = next_from_team(block)) != NULL)
		return row;

	for (;;)
	{
		if (block->streaming != NULL)
		{
			if ((row = local_next(block->streaming)) != NULL)
				return row;
			local_end(block->streaming);
			block->streaming = NULL;
		}
		if (tuplestore_gettupleslot(block->stored, true, false,
									block->stored_row))
			return block->stored_row;
		if (block->next_local == list_length(block->local_shares))
			break;
		CHECK_FOR_INTERRUPTS();
		begin_local_share(block);
	}

	return block->remotes != NULL &&
				   remotes_next(block->remotes, block->remote_row)
			   ? block->remote_row
			   : NULL;
}

/*
 * Return a block's next row, or NULL at the end.  The row is valid until the
 * next call.
 */
TupleTableSlot *
block_next(Block *block)
{
	MemoryContext old;
	TupleTableSlot *row;

	if (block->stored == NULL)
		return NULL;
	old = MemoryContextSwitchTo(block->context);
	row = next_row(block);
	MemoryContextSwitchTo(old);
	return row;
}

/* Stop whatever still runs for a block.  What EXPLAIN shows of it stays. */
void
block_end(Block *block)
{
	if (block->stored == NULL)
		return;
	if (block->remotes != NULL)
		remotes_end(block->remotes);
	if (block->team != NULL)
		team_end(block->team);
	if (block->streaming != NULL)
		local_end(block->streaming);
	if (block->spool_segment != NULL)
		dsm_detach(block->spool_segment);
	tuplestore_end(block->stored);
	block->stored = NULL;
}

/*
 * partexec.query() as a set-returning function, for calls that have not become
 * a plan node.  It runs the block to its end at once.
 */
PG_FUNCTION_INFO_V1(partexec_query);
Datum
partexec_query(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Snapshot snapshot = RegisterSnapshot(GetActiveSnapshot());
	TupleTableSlot *row;
	Block *block;

	if (result == NULL || result->expectedDesc == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a block must stand in FROM, with a list of its columns"));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	block = block_arrange(fcinfo, result->setDesc, NIL, snapshot);
	block_begin(block, true);
	while ((row = block_next(block)) != NULL)
		tuplestore_puttupleslot(result->setResult, row);
	block_end(block);
	UnregisterSnapshot(snapshot);
	return (Datum) 0;
}
