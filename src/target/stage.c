/*
 * stage.c
 *	  Stages: unlogged working copies that never pass for empty.
 *
 * A stage is a view of a table with unlogged partitions.  The view's one
 * condition looks for the table's row in partexec.stage, which is unlogged too.
 * So the crash that empties a stage also makes reading it an error, whether or
 * not this library was loaded at the time.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

#include "package/current.h"
#include "support/arguments.h"
#include "support/catalog.h"
#include "target/target.h"

enum StageColumn
{
	STAGE_TABLE,
	STAGE_RUN,
	STAGE_FILLED
};

/* The table beneath a stage; NULL if nothing has that name. */
char *
stage_table(const char *name)
{
	Oid view = target_relation(name, true);
	List *no_columns = NIL;
	Oid table =
		OidIsValid(view) ? view_base_relation(view, &no_columns) : InvalidOid;
	bool is_stage = false;

	if (!OidIsValid(view))
		return NULL;
	if (OidIsValid(table))
	{
		Relation rel = relation_open(view, NoLock);
		Node *condition = get_view_query(rel)->jointree->quals;

		is_stage =
			is_funcclause(condition) && ((FuncExpr *) condition)->funcid ==
											catalog_function("stage_is_filled");
		relation_close(rel, NoLock);
	}

	if (!is_stage)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("%s exists and is not a stage", name));
	return relation_sql_name(table);
}

static CatalogScan *
scan_stage(Oid table, Snapshot snapshot)
{
	Datum key = ObjectIdGetDatum(table);

	return catalog_scan("stage", "stage_pkey", 1, &key, snapshot);
}

static void
forget_stage(const char *table)
{
	Datum key = ObjectIdGetDatum(target_relation(table, false));

	catalog_delete_all("stage", "stage_pkey", 1, &key);
}

static void
mark_stage(const char *table, int64 run_id, bool filled)
{
	CatalogRow row = {0};

	forget_stage(table);
	row_set(&row, STAGE_TABLE, ObjectIdGetDatum(target_relation(table, false)));
	row_set(&row, STAGE_RUN, Int64GetDatum(run_id));
	row_set(&row, STAGE_FILLED, BoolGetDatum(filled));
	catalog_insert("stage", &row);
}

static void
require_filled(Oid table, Snapshot snapshot)
{
	CatalogScan *scan = scan_stage(table, snapshot);
	bool found = catalog_next(scan);
	int64 run_id = DatumGetInt64(scan->row.values[STAGE_RUN]);

	if (!found)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the stage has lost its rows"),
				errdetail("A crash empties stages."),
				errhint("Run or resume the run that fills it."));
	if (!DatumGetBool(scan->row.values[STAGE_FILLED]) &&
		(current_package == NULL || current_package->run_id != run_id))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the stage is not complete"),
			errhint("Wait for run %lld, or resume it.", (long long) run_id));
	catalog_end(scan);
}

static void
replace_view(void *arg)
{
	const Target *target = arg;

	sql_command(
		"CREATE OR REPLACE VIEW %s AS SELECT * FROM %s WHERE partexec.stage_is_filled(%s)",
		target->name, target->table, quote_literal_cstr(target->table));
}

/*
 * Packages may have changed, so a full refresh has a new table; the view stays.
 */
static void
make_stage(Target *target, Query *query, const Partitioning *partitioning,
		   List *packages)
{
	char *old_table = stage_table(target->name);
	RangeVar *name = makeRangeVarFromNameList(
		textToQualifiedNameList(cstring_to_text(target->name)));
	ErrorData *error;

	target->table = quote_qualified_identifier(
		name->schemaname,
		ChooseRelationName(name->relname, NULL, "stage",
						   RangeVarGetCreationNamespace(name), false));
	target_create(target->table, true, query, partitioning, packages);

	error = try_in_subtransaction(replace_view, target);
	if (error != NULL && error->sqlerrcode != ERRCODE_INVALID_TABLE_DEFINITION)
		ReThrowError(error);
	if (error != NULL)
	{
		/* The columns have changed. */
		sql_command("DROP VIEW %s", target->name);
		replace_view(target);
	}

	if (old_table != NULL)
	{
		forget_stage(old_table);
		sql_command("DROP TABLE %s", old_table);
	}
}

void
stage_prepare(Target *target, int64 run_id, Query *query,
			  const Partitioning *partitioning, List *packages)
{
	if (target->method == MODE_REPLACE)
		require_filled(target_relation(target->table, false), NULL);
	else if (target->method == MODE_STAGE)
	{
		make_stage(target, query, partitioning, packages);
		mark_stage(target->table, run_id, false);
	}
}

void
stage_finish(const Target *target, int64 run_id)
{
	if (target->method != MODE_REPLACE)
		mark_stage(target->table, run_id, true);
}

/* Has this run made the stage's table, or begun to fill that again? */
bool
stage_is_being_filled(const Target *target, int64 run_id)
{
	CatalogScan *scan = scan_stage(target_relation(target->table, true), NULL);
	bool is_own = catalog_next(scan) &&
				  DatumGetInt64(scan->row.values[STAGE_RUN]) == run_id;

	catalog_end(scan);
	return is_own;
}

/* Before a run goes on. Returns true if a crash has undone all its packages. */
bool
stage_restart(const Target *target, int64 run_id)
{
	Oid table = target_relation(target->table, false);
	CatalogScan *scan = scan_stage(table, NULL);
	bool found = catalog_next(scan);
	int64 filler = DatumGetInt64(scan->row.values[STAGE_RUN]);

	catalog_end(scan);
	if (target->method == MODE_REPLACE)
		require_filled(table, NULL);
	if (target->method == MODE_STAGE && found && filler != run_id)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("run %lld has filled the stage %s since",
					   (long long) filler, target->name));
	if (found)
		return false;

	(void) target_purge(target);
	mark_stage(target->table, run_id, false);
	return true;
}

PG_FUNCTION_INFO_V1(partexec_stage_is_filled);
Datum
partexec_stage_is_filled(PG_FUNCTION_ARGS)
{
	require_filled(PG_GETARG_OID(0), GetActiveSnapshot());
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(partexec_drop_stage);
Datum
partexec_drop_stage(PG_FUNCTION_ARGS)
{
	char *name;
	char *table;

	require_argument(fcinfo, 0, "name");
	name = relation_sql_name(target_relation(argument_text(fcinfo, 0), false));
	table = stage_table(name);

	sql_command("DROP VIEW %s", name);
	forget_stage(table);
	sql_command("DROP TABLE %s", table);
	PG_RETURN_VOID();
}
