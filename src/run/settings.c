/*
 * settings.c
 *	  Carrying the caller's settings to whoever runs the packages.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc_tables.h"

#include "internals/compat.h"
#include "run/run.h"
#include "support/arguments.h"

/* These are about the connection, or about the call itself. */
static const char *const connection_settings[] = {
	"client_encoding",
	"client_min_messages",
	"statement_timeout",
	"default_transaction_read_only",
	"default_transaction_deferrable",
	"default_transaction_isolation",
	"temp_buffers",
	NULL};

/* Has it been set for this database, role or connection? */
static bool
travels(const struct config_generic *setting)
{
	return setting->source >= PGC_S_GLOBAL &&
		   setting->source != PGC_S_OVERRIDE &&
		   (setting->context == PGC_USERSET || setting->context == PGC_SUSET) &&
		   !(setting->flags & GUC_NO_RESET_ALL) &&
		   keyword_index(setting->name, connection_settings) < 0;
}

static bool
may_set(const struct config_generic *setting, Oid role)
{
	return setting->context == PGC_USERSET ||
		   pg_parameter_aclcheck(setting->name, role, ACL_SET) == ACLCHECK_OK;
}

static List *
append_setting(List *settings, const char *name, const char *value)
{
	return lappend(lappend(settings, pstrdup(name)), pstrdup(value));
}

/* A setting that the current user could not make stays behind. */
List *
settings_capture(void)
{
	List *settings =
		append_setting(NIL, "default_transaction_isolation",
					   GetConfigOption("transaction_isolation", false, false));
	int count;
	struct config_generic **all = all_settings(&count);

	for (int i = 0; i < count; i++)
	{
		const char *value = travels(all[i])
								? GetConfigOption(all[i]->name, false, false)
								: NULL;

		if (value != NULL && may_set(all[i], GetUserId()))
			settings = append_setting(settings, all[i]->name, value);
		else if (value != NULL && all[i]->source == PGC_S_SESSION &&
				 strcmp(all[i]->name, "session_replication_role") == 0 &&
				 SessionReplicationRole != SESSION_REPLICATION_ROLE_ORIGIN)
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to set parameter \"%s\" for the run",
					   all[i]->name),
				errdetail(
					"Triggers would fire in packages that do not fire here."));
	}
	return settings;
}

/* The caller's isolation level, which is the first of the settings. */
int
settings_isolation(const Run *run)
{
	const char *level = lsecond(run->request.settings);

	return strcmp(level, "serializable") == 0	   ? XACT_SERIALIZABLE
		   : strcmp(level, "repeatable read") == 0 ? XACT_REPEATABLE_READ
												   : XACT_READ_COMMITTED;
}

static bool
run_has_setting(const Run *run, const char *name)
{
	for (int i = 0; i < list_length(run->request.settings); i += 2)
	{
		if (strcmp(list_nth(run->request.settings, i), name) == 0)
			return true;
	}
	return false;
}

/* A setting that has become forbidden or invalid since gives a warning. */
static void
apply(const Run *run, const char *name, const char *value, GucAction action)
{
	const char *current = GetConfigOption(name, true, false);

	if (value == NULL || current == NULL || strcmp(current, value) != 0 ||
		action == GUC_ACTION_SET)
		(void) set_config_option_ext(
			name, value, superuser_arg(run->owner) ? PGC_SUSET : PGC_USERSET,
			PGC_S_SESSION, run->owner, action, true, WARNING, false);
}

/* For a worker's whole life, or else for the current nesting level. */
void
settings_apply(const Run *run, bool for_session)
{
	int count = 0;
	struct config_generic **all = for_session ? NULL : all_settings(&count);

	for (int i = 0; i < count; i++)
	{
		if (all[i]->source == PGC_S_SESSION && travels(all[i]) &&
			may_set(all[i], run->owner) && !run_has_setting(run, all[i]->name))
			apply(run, all[i]->name, NULL, GUC_ACTION_SAVE);
	}

	for (int i = 0; i < list_length(run->request.settings); i += 2)
		apply(run, list_nth(run->request.settings, i),
			  list_nth(run->request.settings, i + 1),
			  for_session ? GUC_ACTION_SET : GUC_ACTION_SAVE);
}
