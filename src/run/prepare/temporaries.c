/*
 * temporaries.c
 *	  Temporary tables in a run.
 *
 * Workers cannot see those of the caller.  Those that the run's statements make
 * exist once for each package.  Such a table is either shared, with the same rows
 * in every package, or a part, with the rows of one.  Later statements must read a
 * part by the key, as they would the source.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "analysis/constraints.h"
#include "analysis/footprint.h"
#include "run/prepare/script.h"

/* For a relation that workers would have to see. */
void
refuse_temporary_relation(Oid relid)
{
	if (OidIsValid(relid) && get_rel_name(relid) != NULL &&
		get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("workers cannot see the temporary table \"%s\"",
					   get_rel_name(relid)),
				errhint("Use in_transaction => true, or an unlogged table."));
}

static bool
refuse_named_temporary(Node *node, void *unused)
{
	if (node != NULL && IsA(node, RangeVar) &&
		((RangeVar *) node)->relpersistence != RELPERSISTENCE_TEMP)
		refuse_temporary_relation(
			RangeVarGetRelid((RangeVar *) node, NoLock, true));
	return raw_expression_tree_walker(node, refuse_named_temporary, unused);
}

/* What can be told without analyzing the statements. */
void
script_refuse_temporary(const Script *script)
{
	const Run *run = script->run;
	ListCell *lc;

	foreach(lc, script->statements)
		refuse_named_temporary(
			walkable_part(((Statement *) lfirst(lc))->raw->stmt), NULL);
	refuse_temporary_relation(run->request.by ? run->request.by->source
											  : InvalidOid);

	if (run->target.name != NULL &&
		strncmp(run->target.name, "pg_temp.", strlen("pg_temp.")) == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("workers cannot write to the temporary table %s",
					   run->target.name),
				errhint("Use in_transaction => true, or an unlogged table."));
}

/* The temporary table that a statement has just created, or InvalidOid. */
Oid
temporary_created(Node *statement)
{
	Oid schema = LookupNamespaceNoError("pg_temp");

	if (table_created(statement) == NULL ||
		!changes_only_temporary(statement) || !OidIsValid(schema))
		return InvalidOid;
	return get_relname_relid(table_created(statement)->relname, schema);
}

/* Does the query itself write nothing but the script's temporary tables? */
bool
is_private_query(const Temporaries *temporaries, Query *query)
{
	ListCell *lc;

	foreach(lc, footprint_of((Node *) query)->writes)
	{
		if (!list_member_oid(temporaries->tables,
							 ((Access *) lfirst(lc))->relid))
			return false;
	}
	return true;
}

static Part *
part_of(const Temporaries *temporaries, Oid relid)
{
	ListCell *lc;

	foreach(lc, temporaries->parts)
	{
		if (((Part *) lfirst(lc))->relid == relid)
			return lfirst(lc);
	}
	return NULL;
}

static void
add_rows_of_package(Temporaries *temporaries, const Split *split, Oid relid,
					List **carriers)
{
	Part *part = part_of(temporaries, relid);

	if (part != NULL)
		part->carriers =
			carriers_in_both(&split->tracking, part->carriers, carriers);
	else
	{
		part = palloc(sizeof(Part));
		*part = (Part){relid, carriers};
		temporaries->parts = lappend(temporaries->parts, part);
	}
}

/* Returns whether the table is still either shared or a part. */
static bool
note_write(Temporaries *temporaries, const Split *split, const Access *write)
{
	Part *part = part_of(temporaries, write->relid);
	Confinement *inserted =
		confinement_of(split, write->query, write->rti, true);

	if (!split->is_driven)
	{
		temporaries->shared =
			list_append_unique_oid(temporaries->shared, write->relid);
		return part == NULL;
	}
	if (list_member_oid(temporaries->shared, write->relid))
		return false;

	if (write->command != CMD_INSERT)
	{
		if (part != NULL)
			part->carriers = carriers_without_columns(
				&split->tracking, part->carriers,
				bms_union(write->columns, columns_generated_from(
											  write->relid, write->columns)));
		return part != NULL;
	}

	/* A unique index or a sequence of its own would know one package only. */
	if (inserted != NULL)
		add_rows_of_package(temporaries, split, write->relid,
							inserted->carriers);
	return inserted != NULL && unique_keys_of(write->relid) == NIL &&
		   !contain_volatile_functions((Node *) write->query->targetList);
}

/*
 * Take note of a query that has been traced, and of the table that it has filled
 * by CREATE TABLE AS, if any.  Says why a table would span packages, or gives NULL.
 */
const char *
temporaries_note(Temporaries *temporaries, const Split *split, Oid created)
{
	ListCell *lc;

	if (OidIsValid(created) && split->is_driven)
		add_rows_of_package(temporaries, split, created, split->outputs);
	else if (OidIsValid(created))
		temporaries->shared = lappend_oid(temporaries->shared, created);

	foreach(lc, footprint_of((Node *) split->statement)->writes)
	{
		Access *write = lfirst(lc);

		if (list_member_oid(temporaries->tables, write->relid) &&
			!note_write(temporaries, split, write))
			return psprintf("the temporary table \"%s\" spans packages",
							get_rel_name(write->relid));
	}
	return NULL;
}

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
