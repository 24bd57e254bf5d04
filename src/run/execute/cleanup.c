/*
 * cleanup.c
 *	  Removing what a package leaves in its process, before the next one comes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "commands/prepare.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/portal.h"

#include "internals/compat.h"
#include "run/execute/runner.h"

/* The ObjectAddress of all that is in this connection's temporary schema. */
List *
temporary_objects(void)
{
	List *objects = NIL;
	Oid schema;
	Oid toast_schema;
	ScanKeyData keys[2];
	Relation depend;
	SysScanDesc scan;
	HeapTuple tuple;

	GetTempNamespaceState(&schema, &toast_schema);
	if (!OidIsValid(schema))
		return NIL;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(NamespaceRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(schema));
	depend = table_open(DependRelationId, AccessShareLock);
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL,
							  lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		ObjectAddress *object = palloc(sizeof(ObjectAddress));

		ObjectAddressSet(*object, ((Form_pg_depend) GETSTRUCT(tuple))->classid,
						 ((Form_pg_depend) GETSTRUCT(tuple))->objid);
		objects = lappend(objects, object);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return objects;
}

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
