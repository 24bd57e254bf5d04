/*
 * fetch.c
 *	  Running shipments on their foreign servers, all servers at once.
 *
 * A server gets one connection, and runs its shipments one after the other in
 * one read-only snapshot.  Input is read only when no row is left in any
 * buffer, so a slow consumer holds the servers back and memory stays bounded.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "partitioning/limit.h"
#include "remote/connection.h"
#include "remote/fetch.h"

/* What the protocol adds to a row, and to each of its values. */
#define ROW_OVERHEAD 7
#define VALUE_OVERHEAD 4

/* Results of shippable functions depend on these. */
static const char *const shipped_settings[] = {"TimeZone", "bytea_output",
											   "xmlbinary"};

typedef struct Remote
{
	Connection *connection;
	List *shipments;   /* those not yet sent */
	Shipment *running; /* NULL between shipments */
	bool in_transaction;
	TimestampTz began;
} Remote;

struct Remotes
{
	List *active; /* of Remote */
	int turn;
	int64 max_rows;
	AttInMetadata *input;
	MemoryContext row_context;
};

/* Find or open the connection for a user mapping. */
static Remote *
remote_for(Remotes *remotes, UserMapping *mapping)
{
	Remote *remote;
	ListCell *lc;

	foreach(lc, remotes->active)
	{
		remote = lfirst(lc);
		if (remote->connection->mapping->serverid == mapping->serverid &&
			remote->connection->mapping->userid == mapping->userid)
			return remote;
	}
	remote = palloc0(sizeof(Remote));
	remote->connection = connection_open(mapping);
	remotes->active = lappend(remotes->active, remote);
	return remote;
}

/*
 * Begin to connect to the servers of some shipments, which all return these
 * columns.  It is an error for a shipment to return more than max_rows.
 */
Remotes *
remotes_begin(List *shipments, TupleDesc columns, int64 max_rows)
{
	Remotes *remotes = palloc0(sizeof(Remotes));
	ListCell *lc;

	remotes->max_rows = max_rows;
	remotes->input = TupleDescGetAttInMetadata(columns);
	remotes->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "partexec remote row", ALLOCSET_DEFAULT_SIZES);
	foreach(lc, shipments)
	{
		Remote *remote =
			remote_for(remotes, ((Shipment *) lfirst(lc))->mapping);

		remote->shipments = lappend(remote->shipments, lfirst(lc));
	}
	return remotes;
}

/*
 * The commands that begin a remote transaction.  They make values travel in
 * forms that read back exactly under any local settings.
 */
static char *
opening_sql(void)
{
	StringInfo sql = makeStringInfo();

	appendStringInfoString(
		sql,
		"START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; "
		"SET LOCAL search_path = pg_catalog; SET LOCAL DateStyle = ISO; "
		"SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; "
		"SET LOCAL standard_conforming_strings = on; SET LOCAL array_nulls = on; "
		"SET LOCAL transform_null_equals = off");
	for (int i = 0; i < lengthof(shipped_settings); i++)
		appendStringInfo(sql, "; SET LOCAL %s = %s", shipped_settings[i],
						 quote_literal_cstr(GetConfigOption(shipped_settings[i],
															false, false)));
	return sql->data;
}

/*
 * Send the commands that open the transaction, or else the next shipment.  The
 * former go by themselves, as their settings govern how a query is parsed.
 */
static void
send_next(Remote *remote)
{
	PGconn *link = remote->connection->link;

	if (!remote->in_transaction)
	{
		remote->in_transaction = true;
		if (!PQsendQuery(link, opening_sql()))
			connection_fail(remote->connection);
		return;
	}

	remote->running = linitial(remote->shipments);
	remote->shipments = list_delete_first(remote->shipments);
	Assert(remote->running->sql != NULL && !remote->running->sent);
	remote->running->sent = true;
	remote->began = GetCurrentTimestamp();
	if (!PQsendQuery(link, remote->running->sql) || !PQsetSingleRowMode(link))
		connection_fail(remote->connection);
}

/*
 * Go on as far as is possible without waiting.  Returns true if the
 * connection's result is a row.  The connection is closed after the last shipment.
 */
static bool
remote_step(Remote *remote)
{
	Connection *connection = remote->connection;

	while (connection->established && !PQisBusy(connection->link))
	{
		ExecStatusType status;

		PQclear(connection->result);
		connection->result = PQgetResult(connection->link);
		if (connection->result == NULL && remote->shipments == NIL)
		{
			connection_close(connection);
			break;
		}
		if (connection->result == NULL)
		{
			send_next(remote);
			break;
		}

		status = PQresultStatus(connection->result);
		if (status == PGRES_SINGLE_TUPLE)
			return true;
		if (status == PGRES_TUPLES_OK)
			remote->running->milliseconds =
				(double) (GetCurrentTimestamp() - remote->began) / 1000;
		else if (status != PGRES_COMMAND_OK)
			connection_fail(connection);
	}
	return false;
}

/*
 * The milliseconds until the first connect_timeout, or -1 if there is none.
 * Raises an error if one has passed.
 */
static long
time_to_wait(List *remotes)
{
	long timeout = -1;
	ListCell *lc;

	foreach(lc, remotes)
	{
		Connection *connection = ((Remote *) lfirst(lc))->connection;
		long left;

		if (connection->deadline == 0)
			continue;
		left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
											   connection->deadline);
		if (left == 0)
			ereport(
				ERROR,
				errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg(
					"could not connect to server \"%s\" within its connect_timeout",
					connection->server));
		timeout = timeout < 0 ? left : Min(timeout, left);
	}
	return timeout;
}

/* Wait until some of the connections can go on, and advance those. */
static void
await_servers(List *remotes)
{
	int size = list_length(remotes) + 2;
	long timeout = time_to_wait(remotes);
	WaitEvent *events = palloc(size * sizeof(WaitEvent));
	WaitEventSet *set = CreateWaitEventSet(CurrentMemoryContext, size);
	volatile int count = 0;

	PG_TRY();
	{
		AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL,
						  NULL);
		for (int i = 0; i < list_length(remotes); i++)
		{
			Connection *connection =
				((Remote *) list_nth(remotes, i))->connection;

			if (PQsocket(connection->link) < 0)
				connection_fail(connection);
			AddWaitEventToSet(set, connection->awaited,
							  PQsocket(connection->link), NULL, connection);
		}
		count = WaitEventSetWait(set, timeout, events, size, PG_WAIT_EXTENSION);
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();

	for (int i = 0; i < count; i++)
	{
		if (events[i].events & WL_LATCH_SET)
			ResetLatch(MyLatch);
		else
			connection_advance(events[i].user_data);
	}
	pfree(events);
	CHECK_FOR_INTERRUPTS();
}

/* Return when every server has been sent its first shipment. */
void
remotes_dispatch(Remotes *remotes)
{
	List *idle = list_copy(remotes->active);
	ListCell *lc;

	while (idle != NIL)
	{
		await_servers(idle);
		foreach(lc, idle)
		{
			(void) remote_step(lfirst(lc));
			if (((Remote *) lfirst(lc))->running != NULL)
				idle = foreach_delete_current(idle, lc);
		}
	}
}

/* Convert the row that a server has sent into a virtual slot, and count it. */
static void
store_row(Remotes *remotes, Remote *remote, TupleTableSlot *row)
{
	PGresult *result = remote->connection->result;
	AttInMetadata *input = remotes->input;
	Shipment *shipment = remote->running;
	MemoryContext old = MemoryContextSwitchTo(remotes->row_context);

	if (PQnfields(result) != input->tupdesc->natts)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("server \"%s\" has sent the wrong number of columns",
					   remote->connection->server));
	check_row_limit(shipment->package, "returns", ++shipment->rows,
					remotes->max_rows);

	ExecClearTuple(row);
	MemoryContextReset(remotes->row_context);
	shipment->bytes += ROW_OVERHEAD;
	for (int i = 0; i < input->tupdesc->natts; i++)
	{
		row->tts_isnull[i] = PQgetisnull(result, 0, i);
		if (!row->tts_isnull[i])
			row->tts_values[i] = InputFunctionCall(
				&input->attinfuncs[i], PQgetvalue(result, 0, i),
				input->attioparams[i], input->atttypmods[i]);
		shipment->bytes += VALUE_OVERHEAD + PQgetlength(result, 0, i);
	}
	ExecStoreVirtualTuple(row);
	MemoryContextSwitchTo(old);
}

/*
 * Store the next row from any server in a virtual slot.  Returns false once all
 * shipments are complete.
 */
bool
remotes_next(Remotes *remotes, TupleTableSlot *row)
{
	while (remotes->active != NIL)
	{
		Remote *remote;

		if (remotes->turn == list_length(remotes->active))
		{
			await_servers(remotes->active);
			remotes->turn = 0;
		}

		remote = list_nth(remotes->active, remotes->turn);
		if (remote_step(remote))
		{
			store_row(remotes, remote, row);
			return true;
		}
		if (remote->connection->link == NULL)
			remotes->active =
				list_delete_nth_cell(remotes->active, remotes->turn);
		else
			remotes->turn++;
	}
	return false;
}

/* Close the remaining connections, which cancels their queries. */
void
remotes_end(Remotes *remotes)
{
	ListCell *lc;

	foreach(lc, remotes->active)
		connection_close(((Remote *) lfirst(lc))->connection);
	remotes->active = NIL;
}
