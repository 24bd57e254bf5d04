/*
 * references.c
 *	  Foreign keys, as partitions come and go.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "utils/guc.h"

#include "support/sql.h"
#include "table/change.h"

/*
 * The tables that attaching or dropping a partition locks: foreign keys' ends.
 */
List *
related_tables(Oid relid)
{
	return query_oids(psprintf(
		"SELECT DISTINCT r FROM pg_constraint, unnest(ARRAY[conrelid, confrelid]) r"
		" WHERE contype = 'f' AND '%u' IN (conrelid, confrelid) AND '%u' NOT IN"
		" (SELECT r UNION SELECT pg_partition_ancestors(r)::oid) ORDER BY 1",
		relid, relid));
}

/*
 * A foreign key to the table has a branch for each partition, which would keep
 * it from being dropped.  The rows stay in the table, so the key stays true.
 */
void
drop_partition(Oid relid)
{
	ListCell *lc;

	foreach(lc, query_oids(psprintf(
					"SELECT c.oid FROM pg_constraint c, pg_constraint p"
					" WHERE c.confrelid = '%u' AND p.oid = c.conparentid"
					" AND p.confrelid <> c.confrelid",
					relid)))
	{
		ObjectAddress branch = {ConstraintRelationId, lfirst_oid(lc)};

		deleteDependencyRecordsForClass(ConstraintRelationId, branch.objectId,
										ConstraintRelationId,
										DEPENDENCY_INTERNAL);
		ConstraintSetParentConstraint(branch.objectId, InvalidOid, InvalidOid);
		CommandCounterIncrement();
		performDeletion(&branch, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	sql_command("DROP TABLE %s", relation_sql_name(relid));
}

/*
 * Drop the table's foreign keys that are in the way of a change of partitions,
 * and return the statements that bring them back.  One to the table itself need
 * not hold midway.  One that is not valid would be validated by ATTACH; but it
 * is not checked as it comes back, so it must stay if rows are to leave.
 */
List *
suspend_references(Oid relid, bool keeps_all_rows)
{
	char *keys = psprintf("FROM pg_constraint WHERE conrelid = '%u'"
						  " AND contype = 'f' AND conparentid = 0"
						  " AND (confrelid = conrelid %s convalidated)",
						  relid, keeps_all_rows ? "OR NOT" : "AND");
	List *statements = query_texts(psprintf(
		"SELECT format('ALTER TABLE %%1$s ADD CONSTRAINT %%2$I %%3$s;"
		" COMMENT ON CONSTRAINT %%2$I ON %%1$s IS %%4$L', conrelid::regclass,"
		" conname, pg_get_constraintdef(oid),"
		" obj_description(oid, 'pg_constraint')) %s",
		keys));

	run_generated(
		psprintf("SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I',"
				 " conrelid::regclass, conname) %s",
				 keys));
	return statements;
}

void
restore_references(List *statements)
{
	ListCell *lc;

	foreach(lc, statements)
		sql_command("%s", (char *) lfirst(lc));
}

/* An expired partition must not keep those of other tables from expiring. */
void
release_references(Oid detached)
{
	run_generated(psprintf(
		"SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass,"
		" conname) FROM pg_constraint, pg_class r WHERE conrelid = '%u'"
		" AND conparentid = 0 AND r.oid = confrelid AND relkind = 'p'",
		detached));
}

static void
add_after_referrers(Oid relid, List **left, List **ordered)
{
	ListCell *lc;

	if (!list_member_oid(*left, relid))
		return;
	*left = list_delete_oid(*left, relid);
	foreach(lc, query_oids(psprintf("SELECT conrelid FROM pg_constraint"
									" WHERE confrelid = '%u'",
									relid)))
		add_after_referrers(lfirst_oid(lc), left, ordered);
	*ordered = lappend_oid(*ordered, relid);
}

/* Rows can expire only once those that refer to them have. */
List *
referrers_first(List *relids)
{
	int nestlevel = NewGUCNestLevel();
	List *ordered = NIL;

	setting_push("search_path", "pg_catalog, pg_temp");
	while (relids != NIL)
		add_after_referrers(linitial_oid(relids), &relids, &ordered);
	settings_pop(nestlevel);
	return ordered;
}
