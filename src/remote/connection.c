/*
 * connection.c
 *	  A connection to a postgres_fdw server that never blocks.
 *
 * It is made with the options of the foreign server and the user mapping, under
 * postgres_fdw's rule that only superusers may connect without a password.  It
 * ends with its memory context, so an error or a cancel reaches the server.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "remote/connection.h"
#include "remote/server.h"

#define CANCEL_MESSAGE_SIZE 256

/* Must a connection through this user mapping use a password? */
static bool
needs_password(const UserMapping *mapping)
{
	bool required = true;

	(void) parse_bool(
		option_value(mapping->options, "password_required", "true"), &required);
	return required && !superuser_arg(mapping->userid);
}

/* Raise the error for a connection that lacks a required password. */
pg_noreturn static void
refuse_without_password(const char *server, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			errmsg("password is required for server \"%s\"", server),
			errdetail_internal("%s", detail));
}

/* Does libpq know this option?  The others are postgres_fdw's own. */
static bool
is_libpq_option(const char *name)
{
	static PQconninfoOption *known = NULL;

	if (known == NULL && (known = PQconndefaults()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	for (const PQconninfoOption *option = known; option->keyword != NULL;
		 option++)
	{
		if (strcmp(option->keyword, name) == 0)
			return true;
	}
	return false;
}

/* Have libpq begin to connect, with those of the options that it knows. */
static PGconn *
start_link(List *options)
{
	const char **keywords =
		palloc0((list_length(options) + 3) * sizeof(char *));
	const char **values = palloc0((list_length(options) + 3) * sizeof(char *));
	int count = 0;
	ListCell *lc;

	foreach(lc, options)
	{
		if (!is_libpq_option(lfirst_node(DefElem, lc)->defname))
			continue;
		keywords[count] = lfirst_node(DefElem, lc)->defname;
		values[count++] = defGetString(lfirst(lc));
	}
	keywords[count] = "fallback_application_name";
	values[count++] = "partexec";
	keywords[count] = "client_encoding";
	values[count] = GetDatabaseEncodingName();
	return PQconnectStartParams(keywords, values, false);
}

/*
 * Cancel any running query, and close the connection if it is still open.  This
 * raises no error, as it also runs during an abort.
 */
void
connection_close(Connection *connection)
{
	if (connection->link == NULL)
		return;

	if (PQtransactionStatus(connection->link) == PQTRANS_ACTIVE)
	{
		PGcancel *cancel = PQgetCancel(connection->link);
		char message[CANCEL_MESSAGE_SIZE];

		if (cancel != NULL)
			(void) PQcancel(cancel, message, sizeof(message));
		PQfreeCancel(cancel);
	}
	PQclear(connection->result);
	PQfinish(connection->link);
	ReleaseExternalFD();
	connection->result = NULL;
	connection->link = NULL;
}

static void
close_with_context(void *connection)
{
	connection_close(connection);
}

/* Raise the error of the latest result, or else that of the connection. */
void
connection_fail(const Connection *connection)
{
	const char *state =
		PQresultErrorField(connection->result, PG_DIAG_SQLSTATE);
	const char *message =
		PQresultErrorField(connection->result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail =
		PQresultErrorField(connection->result, PG_DIAG_MESSAGE_DETAIL);

	if (!connection->established)
		ereport(
			ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
			errmsg("could not connect to server \"%s\"", connection->server),
			errdetail_internal("%s", pchomp(PQerrorMessage(connection->link))));
	if (state == NULL || message == NULL || strlen(state) != 5)
		ereport(
			ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("lost the connection to server \"%s\"", connection->server),
			errdetail_internal("%s", pchomp(PQerrorMessage(connection->link))));
	ereport(ERROR,
			errcode(MAKE_SQLSTATE(state[0], state[1], state[2], state[3],
								  state[4])),
			errmsg("server \"%s\": %s", connection->server, message),
			detail ? errdetail_internal("%s", detail) : 0);
}

/*
 * Begin to connect through a user mapping; connection_advance() does the rest.
 * The connection ends with the current memory context at the latest.
 */
Connection *
connection_open(UserMapping *mapping)
{
	ForeignServer *server = GetForeignServer(mapping->serverid);
	List *options = list_concat_copy(server->options, mapping->options);
	long timeout =
		strtol(option_value(options, "connect_timeout", "0"), NULL, 10);
	Connection *connection = palloc0(sizeof(Connection));

	if (needs_password(mapping) &&
		option_value(options, "password", "")[0] == '\0')
		refuse_without_password(
			server->servername,
			"Roles other than superusers must have one in their user mapping.");

	connection->mapping = mapping;
	connection->server = server->servername;
	connection->awaited = WL_SOCKET_WRITEABLE;
	if (timeout > 0)
		connection->deadline = TimestampTzPlusMilliseconds(
			GetCurrentTimestamp(), Min(timeout, INT_MAX) * 1000);
	connection->cleanup.func = close_with_context;
	connection->cleanup.arg = connection;
	MemoryContextRegisterResetCallback(CurrentMemoryContext,
									   &connection->cleanup);

	connection->link = start_link(options);
	if (connection->link != NULL)
		ReserveExternalFD();
	if (PQstatus(connection->link) == CONNECTION_BAD)
		connection_fail(connection);
	return connection;
}

/*
 * Go on connecting, or read the input that has arrived.  Call this when the
 * socket event in connection->awaited has occurred.
 */
void
connection_advance(Connection *connection)
{
	PostgresPollingStatusType status;

	Assert(connection->link != NULL);

	if (connection->established)
	{
		if (!PQconsumeInput(connection->link))
			connection_fail(connection);
		return;
	}

	status = PQconnectPoll(connection->link);
	if (status == PGRES_POLLING_FAILED)
		connection_fail(connection);
	connection->awaited = status == PGRES_POLLING_WRITING ? WL_SOCKET_WRITEABLE
														  : WL_SOCKET_READABLE;
	if (status != PGRES_POLLING_OK)
		return;

	if (needs_password(connection->mapping) &&
		!PQconnectionUsedPassword(connection->link))
		refuse_without_password(
			connection->server,
			"Roles other than superusers cannot use a server that does not ask for one.");
	connection->established = true;
	connection->deadline = 0;
}
