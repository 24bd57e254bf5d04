/*
 * server.c
 *	  The options of a foreign server, and whether it can be used at all.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "remote/server.h"

/* The value of an option in a list of DefElems, or else the default. */
const char *
option_value(List *options, const char *name, const char *otherwise)
{
	ListCell *lc;

	foreach(lc, options)
	{
		if (strcmp(lfirst_node(DefElem, lc)->defname, name) == 0)
			return defGetString(lfirst(lc));
	}
	return otherwise;
}

/* Does the server's wrapper have postgres_fdw's handler? */
bool
is_postgres_fdw(const ForeignServer *server)
{
	Oid handler = GetForeignDataWrapper(server->fdwid)->fdwhandler;

	return OidIsValid(handler) &&
		   strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}

/*
 * May this transaction have written to a table?  It keeps the lock that it
 * takes to write or truncate one.
 */
static bool
may_have_written(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return LockHeldByMe(&tag, RowExclusiveLock) ||
		   LockHeldByMe(&tag, AccessExclusiveLock);
}

/* May this transaction have written to a foreign table of the server? */
static bool
may_have_written_to(const ForeignServer *server)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;
	bool written = false;

	while (!written && (tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_foreign_table table = (Form_pg_foreign_table) GETSTRUCT(tuple);

		written = table->ftserver == server->serverid &&
				  may_have_written(table->ftrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return written;
}

/*
 * Why a connection of our own would not see what postgres_fdw's does, or NULL.
 */
const char *
server_obstacle(const ForeignServer *server)
{
	if (IsolationUsesXactSnapshot())
		return "the isolation level needs the remote snapshot of postgres_fdw";
	if (may_have_written_to(server))
		return psprintf("the transaction writes to server \"%s\"",
						server->servername);
	if (extra_float_digits <= 0)
		return "extra_float_digits would round the results";
	return NULL;
}
