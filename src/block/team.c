/*
 * team.c
 *	  Parallel workers that compute the shares of a block.
 *
 * The server's parallel context gives them the caller's snapshot, transaction,
 * role and settings.  Each claims a share, plans it, and sends its rows through
 * a queue of its own.  The caller only reads: if it computed shares too, the
 * workers would wait on full queues for as long as it sorts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/tqueue.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "rewrite/rewriteHandler.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "block/share.h"
#include "support/parallel.h"

#define QUEUE_SIZE ((Size) 256 * 1024)

enum TeamKey
{
	KEY_SHARED = 1,
	KEY_QUEUES,
	KEY_TEXT,
	KEY_STATEMENT,
	KEY_PARTITIONING,
	KEY_PACKAGES
};

/* One share, as the workers see it. */
typedef struct Assignment
{
	int position; /* in the list of shares */
	int64 weight; /* the heaviest are claimed first */
	Size package; /* where its encoding begins in KEY_PACKAGES */
	Outcome outcome;
} Assignment;

/* The fixed-size part of a job, and its shares, in shared memory. */
typedef struct SharedTeam
{
	int64 max_rows;
	bool counts_selection;
	bool opaque;
	bool has_spool;
	FileSet files;
	SpoolLayout layout;

	pg_atomic_uint32 next; /* the first assignment that is not claimed */
	uint32 count;
	Assignment assignments[FLEXIBLE_ARRAY_MEMBER];
} SharedTeam;

struct Team
{
	ParallelContext *context;
	SharedTeam *shared;
	List *shares;
	shm_mq_handle **queues; /* of the workers that may still send */
	int nqueues;
	int turn;
};

PGDLLEXPORT void partexec_block_worker(dsm_segment *segment, shm_toc *toc);

/* Order assignments by falling weight, and then by position. */
static int
heaviest_first(const void *a, const void *b)
{
	const Assignment *left = a;
	const Assignment *right = b;

	if (left->weight != right->weight)
		return left->weight > right->weight ? -1 : 1;
	return left->position - right->position;
}

static Size
shared_team_size(int count)
{
	return offsetof(SharedTeam, assignments) + count * sizeof(Assignment);
}

/*
 * Build a SharedTeam in local memory, and append the encoded packages to
 * "packages".
 */
static SharedTeam *
shared_team_create(const Job *job, List *shares, StringInfo packages)
{
	SharedTeam *shared = palloc0(shared_team_size(list_length(shares)));
	int nestlevel = portable_settings_push();
	ListCell *lc;

	shared->max_rows = job->max_rows;
	shared->counts_selection = job->counts_selection;
	shared->opaque = job->opaque;
	shared->has_spool = job->spool != NULL;
	if (job->spool != NULL)
	{
		shared->files = *job->spool->files;
		shared->layout = *job->spool->layout;
	}

	foreach(lc, shares)
	{
		Package *package = ((Share *) lfirst(lc))->package;

		shared->assignments[shared->count++] = (Assignment){
			foreach_current_index(lc), package->rows, packages->len};
		appendStringInfoString(packages,
							   package_encode(job->partitioning, package));
		appendStringInfoChar(packages, '\0');
	}
	qsort(shared->assignments, shared->count, sizeof(Assignment),
		  heaviest_first);
	settings_pop(nestlevel);
	return shared;
}

/*
 * Enter parallel mode, and put the job and its shares into a parallel context.
 */
static void
create_context(Team *team, const Job *job, int workers)
{
	StringInfo packages = makeStringInfo();
	SharedTeam *shared = shared_team_create(job, team->shares, packages);
	char *statement = nodeToString(list_make2(
		job->statement,
		job->partitioning->name ? makeString(job->partitioning->name) : NULL));
	Pointer partitioning =
		DatumGetPointer(partitioning_to_datum(job->partitioning));
	List *offers = parallel_offer(NIL, KEY_SHARED, shared,
								  shared_team_size(list_length(team->shares)));

	offers =
		parallel_offer(offers, KEY_QUEUES, NULL, mul_size(QUEUE_SIZE, workers));
	offers = parallel_offer_text(offers, KEY_TEXT, job->text);
	offers = parallel_offer_text(offers, KEY_STATEMENT, statement);
	offers = parallel_offer(offers, KEY_PARTITIONING, partitioning,
							VARSIZE_ANY(partitioning));
	offers =
		parallel_offer(offers, KEY_PACKAGES, packages->data, packages->len);

	PushActiveSnapshot(job->snapshot);
	team->context = parallel_begin("partexec_block_worker", workers, offers);
	PopActiveSnapshot();

	team->shared = shm_toc_lookup(team->context->toc, KEY_SHARED, false);
	pg_atomic_init_u32(&team->shared->next, 0);
}

/* The queue through which a worker sends its rows. */
static shm_mq *
queue_of(shm_toc *toc, int worker)
{
	return (shm_mq *) ((char *) shm_toc_lookup(toc, KEY_QUEUES, false) +
					   worker * QUEUE_SIZE);
}

/*
 * Launch workers for some shares, and stay in parallel mode until team_end().
 * Returns NULL, outside that mode again, if no worker is to be had.
 */
Team *
team_launch(const Job *job, List *shares, int workers, int *launched)
{
	Team *team = palloc0(sizeof(Team));
	ParallelContext *context;

	workers = Min(workers, max_parallel_workers);
	team->shares = shares;
	create_context(team, job, workers);
	context = team->context;

	team->queues = palloc(workers * sizeof(shm_mq_handle *));
	for (int i = 0; i < context->nworkers; i++)
		shm_mq_set_receiver(
			shm_mq_create(queue_of(context->toc, i), QUEUE_SIZE), MyProc);
	LaunchParallelWorkers(context);

	*launched = team->nqueues = context->nworkers_launched;
	for (int i = 0; i < team->nqueues; i++)
		team->queues[i] = shm_mq_attach(queue_of(context->toc, i), context->seg,
										context->worker[i].bgwhandle);
	if (team->nqueues > 0)
		return team;
	team_end(team);
	return NULL;
}

/*
 * Return the next row of any worker, or NULL at the end.  The row is valid
 * until the next call.
 */
MinimalTuple
team_next(Team *team)
{
	int empty = 0;

	Assert(IsInParallelMode());

	while (team->nqueues > 0)
	{
		shm_mq_result result;
		Size size;
		void *row;

		CHECK_FOR_INTERRUPTS();
		team->turn %= team->nqueues;
		result = shm_mq_receive(team->queues[team->turn], &size, &row, true);
		if (result == SHM_MQ_SUCCESS)
			return row;

		if (result == SHM_MQ_DETACHED)
		{
			shm_mq_detach(team->queues[team->turn]);
			team->queues[team->turn] = team->queues[--team->nqueues];
			empty = 0;
			continue;
		}

		team->turn++;
		if (++empty >= team->nqueues)
		{
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0,
							 WAIT_EVENT_EXECUTE_GATHER);
			ResetLatch(MyLatch);
			empty = 0;
		}
	}

	/* A worker that has failed must not pass for one that has finished. */
	WaitForParallelWorkersToFinish(team->context);
	return NULL;
}

/*
 * Stop the workers, copy the outcomes to the shares, and leave parallel mode.
 */
void
team_end(Team *team)
{
	SharedTeam *shared = team->shared;

	pg_atomic_write_u32(&shared->next, shared->count);
	for (int i = 0; i < team->nqueues; i++)
		shm_mq_detach(team->queues[i]);
	WaitForParallelWorkersToFinish(team->context);

	for (uint32 i = 0; i < shared->count; i++)
		((Share *) list_nth(team->shares, shared->assignments[i].position))
			->outcome = shared->assignments[i].outcome;
	parallel_end(team->context);
}

/* Rebuild the job in a worker, from what create_context() has stored. */
static Job *
restore_job(shm_toc *toc, SharedTeam *shared)
{
	Job *job = palloc0(sizeof(Job));
	List *statement = stringToNode(shm_toc_lookup(toc, KEY_STATEMENT, false));

	job->text = pstrdup(shm_toc_lookup(toc, KEY_TEXT, false));
	job->statement = linitial(statement);
	AcquireRewriteLocks(job->statement, true, false);
	job->partitioning = partitioning_from_datum(
		PointerGetDatum(shm_toc_lookup(toc, KEY_PARTITIONING, false)));
	job->partitioning->name =
		lsecond(statement) ? strVal(lsecond(statement)) : NULL;
	partitioning_open(job->partitioning);

	job->snapshot = GetActiveSnapshot();
	job->max_rows = shared->max_rows;
	job->counts_selection = shared->counts_selection;
	job->opaque = shared->opaque;
	if (shared->has_spool)
	{
		job->spool = palloc(sizeof(Spool));
		*job->spool = (Spool){&shared->files, &shared->layout};
	}
	return job;
}

/*
 * An rShutdown callback that does nothing.  That of the server's tuple queue
 * receiver would leave the queue at the end of the first share.
 */
static void
stay_attached(DestReceiver *receiver)
{
}

/* The main function of a parallel worker: compute shares until none is left. */
void
partexec_block_worker(dsm_segment *segment, shm_toc *toc)
{
	SharedTeam *shared = shm_toc_lookup(toc, KEY_SHARED, false);
	char *packages = shm_toc_lookup(toc, KEY_PACKAGES, false);
	shm_mq *queue = queue_of(toc, ParallelWorkerNumber);
	Job *job = restore_job(toc, shared);
	DestReceiver *receiver;
	uint32 claimed;

	debug_query_string = job->text;
	pgstat_report_activity(STATE_RUNNING, job->text);
	shm_mq_set_sender(queue, MyProc);
	receiver =
		CreateTupleQueueDestReceiver(shm_mq_attach(queue, segment, NULL));
	receiver->rShutdown = stay_attached;

	while ((claimed = pg_atomic_fetch_add_u32(&shared->next, 1)) <
		   shared->count)
	{
		Assignment *assignment = &shared->assignments[claimed];
		LocalShare *share = local_begin(
			job,
			package_decode(job->partitioning, packages + assignment->package),
			assignment->position, &assignment->outcome, false);

		local_send_all(share, receiver);
		local_end(share);
	}
	receiver->rDestroy(receiver);
}
