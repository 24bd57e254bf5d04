/*
 * cleanup.c
 *	  Removing what a package leaves in its process, before the next one comes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "commands/prepare.h"
#include "miscadmin.h"
#include "utils/portal.h"

#include "internals/compat.h"
#include "run/execute/runner.h"

static void
drop_new_temporary_objects(List *before)
{
	ObjectAddresses *old = new_object_addresses();
	ObjectAddresses *new = new_object_addresses();
	ListCell *lc;

	foreach(lc, before)
		add_exact_object_address(lfirst(lc), old);
	foreach(lc, temporary_objects())
	{
		if (!object_address_present(lfirst(lc), old))
			add_exact_object_address(lfirst(lc), new);
	}
	performMultipleDeletions(new, DROP_CASCADE,
							 PERFORM_DELETION_INTERNAL |
								 PERFORM_DELETION_QUIETLY);
	CommandCounterIncrement();
}

/* In the package's transaction.  The rest of a caller's connection stays. */
void
clean_up_after_package(List *temporary)
{
	if (IsBackgroundWorker)
	{
		PortalHashTableDeleteAll();
		DropAllPreparedStatements();
	}
	if (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE)
		drop_new_temporary_objects(temporary);
}
