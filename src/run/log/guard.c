/*
 * guard.c
 *	  The trigger that keeps SQL from writing the extension's tables.
 *
 * partexec's own writes fire no triggers.  A restore is a superuser's work.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/rel.h"

PG_FUNCTION_INFO_V1(partexec_guard_table);
Datum
partexec_guard_table(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("partexec.guard_table() must be called as a trigger"));
	if (!superuser())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for table %s",
				   RelationGetRelationName(
					   ((TriggerData *) fcinfo->context)->tg_relation)),
			errdetail("Only superusers can change the tables of partexec."));
	return PointerGetDatum(NULL);
}
