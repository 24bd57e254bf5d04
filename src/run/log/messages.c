/*
 * messages.c
 *	  The table partexec.message_log: what packages have had to say.
 *
 * Messages wait in memory until the package's log row is written, so they
 * survive a rollback of its work.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "run/log/log.h"
#include "support/catalog.h"

/* Of one package; errors are kept in any case. */
#define MAX_MESSAGES 100
#define MAX_MESSAGE_BYTES 4000

typedef struct Message
{
	TimestampTz logged;
	int elevel;
	int sqlerrcode;
	char *text;
} Message;

static emit_log_hook_type previous_hook = NULL;
static MemoryContext message_context = NULL;
static List *messages = NIL;
static uint64 omitted = 0;

static bool capturing = false;
static bool to_client = false;
static int server_min_messages;

static void
add_message(int elevel, int sqlerrcode, const char *text)
{
	MemoryContext old = MemoryContextSwitchTo(message_context);
	Message *message = palloc(sizeof(Message));

	message->logged = GetCurrentTimestamp();
	message->elevel = elevel;
	message->sqlerrcode = sqlerrcode;
	message->text = pnstrdup(
		text, pg_mbcliplen(text, (int) strlen(text), MAX_MESSAGE_BYTES));
	messages = lappend(messages, message);
	MemoryContextSwitchTo(old);
}

void
messages_add(const ErrorData *error)
{
	add_message(error->elevel, error->sqlerrcode,
				error->message ? error->message : "");
}

static void
capture_message(ErrorData *error)
{
	if (capturing && error->elevel >= INFO && error->elevel <= WARNING)
	{
		if (list_length(messages) < MAX_MESSAGES)
			messages_add(error);
		else
			omitted++;
		error->output_to_server =
			server_min_messages != LOG && error->elevel >= server_min_messages;
		error->output_to_client &= to_client;
	}
	if (previous_hook != NULL && error->output_to_server)
		previous_hook(error);
}

void
messages_init(void)
{
	previous_hook = emit_log_hook;
	emit_log_hook = capture_message;
}

/* The hook sees only what is bound for the server log, so that is widened. */
void
messages_capture(MemoryContext context, bool also_to_client)
{
	message_context = context;
	to_client = also_to_client;
	server_min_messages = log_min_messages;
	if (log_min_messages >= LOG)
		log_min_messages = INFO;
	capturing = true;
}

void
messages_end_capture(void)
{
	log_min_messages = server_min_messages;
	capturing = false;
}

static const char *
severity_name(int elevel)
{
	return elevel == INFO	  ? "INFO"
		   : elevel == NOTICE ? "NOTICE"
		   : elevel < ERROR	  ? "WARNING"
							  : "ERROR";
}

static void
store_message(int64 run_id, int partition_id, const Message *message)
{
	CatalogRow row = {0};

	row_set(&row, 0, Int64GetDatum(run_id));
	row_set_unless_zero(&row, 1, Int32GetDatum(partition_id));
	row_set(&row, 2, TimestampTzGetDatum(message->logged));
	row_set_text(&row, 3, severity_name(message->elevel));
	row_set_text(&row, 4, unpack_sql_state(message->sqlerrcode));
	row_set_text(&row, 5, message->text);
	catalog_insert("message_log", &row);
}

/* The messages stay, in case this transaction does not commit. */
void
messages_store(int64 run_id, int partition_id)
{
	ListCell *lc;

	foreach(lc, messages)
		store_message(run_id, partition_id, lfirst(lc));

	if (omitted > 0)
	{
		Message note = {
			GetCurrentTimestamp(), NOTICE, ERRCODE_SUCCESSFUL_COMPLETION,
			psprintf(UINT64_FORMAT " more messages are not kept", omitted)};

		store_message(run_id, partition_id, &note);
	}
}

/* An error of the run itself. */
void
messages_store_error(int64 run_id, const ErrorData *error)
{
	Message message = {GetCurrentTimestamp(), error->elevel, error->sqlerrcode,
					   error->message};

	store_message(run_id, 0, &message);
}

/* Must come before their memory context is reset. */
void
messages_forget(void)
{
	messages = NIL;
	omitted = 0;
}
