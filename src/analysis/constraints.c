/*
 * constraints.c
 *	  The constraints of a table that tie one row to others.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "analysis/constraints.h"
#include "analysis/relations.h"

/* Does this ON DELETE or ON UPDATE action write the referencing table? */
bool
action_changes_rows(char action)
{
	return action != FKCONSTR_ACTION_NOACTION &&
		   action != FKCONSTR_ACTION_RESTRICT;
}

/* The constraint as it was declared, of which partitions have copies. */
static HeapTuple
declared_constraint(Oid constraint)
{
	for (;;)
	{
		HeapTuple tuple =
			SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));

		if (tuple == NULL)
			elog(ERROR, "cache lookup failed for constraint %u", constraint);
		constraint = ((Form_pg_constraint) GETSTRUCT(tuple))->conparentid;
		if (!OidIsValid(constraint))
			return tuple;
		ReleaseSysCache(tuple);
	}
}

static ForeignKey *
read_foreign_key(HeapTuple tuple)
{
	Form_pg_constraint form = (Form_pg_constraint) GETSTRUCT(tuple);
	ForeignKey *key = palloc0(sizeof(ForeignKey));
	AttrNumber referencing[INDEX_MAX_KEYS];
	AttrNumber referenced[INDEX_MAX_KEYS];
	int count;

	key->oid = form->oid;
	key->name = pstrdup(NameStr(form->conname));
	key->referencing = form->conrelid;
	key->referenced = form->confrelid;
	key->on_delete = form->confdeltype;
	key->on_update = form->confupdtype;
	key->is_deferred = form->condeferred;
	DeconstructFkConstraintRow(tuple, &count, referencing, referenced, NULL,
							   NULL, NULL, NULL, NULL);
	for (int i = 0; i < count; i++)
	{
		key->referencing_columns =
			lappend_int(key->referencing_columns, referencing[i]);
		key->referenced_columns =
			lappend_int(key->referenced_columns, referenced[i]);
	}
	return key;
}

/*
 * The foreign keys that point into or out of a table or its children.  Each has
 * triggers on both of its tables.
 */
List *
foreign_keys_of(Oid relid)
{
	List *keys = NIL;
	List *seen = NIL;
	ListCell *lc;

	foreach(lc, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation rel = relation_open(lfirst_oid(lc), NoLock);

		for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
		{
			const Trigger *trigger = &rel->trigdesc->triggers[i];
			HeapTuple tuple;

			if (!OidIsValid(trigger->tgconstraint) ||
				RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_NONE)
				continue;
			tuple = declared_constraint(trigger->tgconstraint);
			if (!list_member_oid(seen,
								 ((Form_pg_constraint) GETSTRUCT(tuple))->oid))
			{
				keys = lappend(keys, read_foreign_key(tuple));
				seen = lappend_oid(seen, ((ForeignKey *) llast(keys))->oid);
			}
			ReleaseSysCache(tuple);
		}
		relation_close(rel, NoLock);
	}
	return keys;
}

static bool
is_initially_deferred(Relation index)
{
	HeapTuple tuple;
	bool deferred;

	if (index->rd_index->indimmediate)
		return false;
	tuple = declared_constraint(get_index_constraint(RelationGetRelid(index)));
	deferred = ((Form_pg_constraint) GETSTRUCT(tuple))->condeferred;
	ReleaseSysCache(tuple);
	return deferred;
}

/* Does the index compare column number i as the column's type does? */
static bool
compares_as_declared(Relation table, Relation index, int i)
{
	AttrNumber attnum = index->rd_index->indkey.values[i];
	Form_pg_attribute column;
	Oid class;

	if (attnum <= 0)
		return false;
	column = TupleDescAttr(RelationGetDescr(table), attnum - 1);
	class = GetDefaultOpClass(column->atttypid, BTREE_AM_OID);
	return OidIsValid(class) &&
		   index->rd_opfamily[i] == get_opclass_family(class) &&
		   index->rd_indcollation[i] == column->attcollation;
}

/* Column numbers are those of "relid", of which "table" may be a child. */
static UniqueKey *
read_unique_key(Oid relid, Relation table, Relation index)
{
	Form_pg_index form = index->rd_index;
	UniqueKey *key = palloc0(sizeof(UniqueKey));
	Bitmapset *inputs =
		columns_in((Node *) list_make2(RelationGetIndexExpressions(index),
									   RelationGetIndexPredicate(index)),
				   1);

	key->name = pstrdup(RelationGetRelationName(index));
	key->is_primary = form->indisprimary;
	key->is_exclusion = form->indisexclusion;
	key->is_deferrable = !form->indimmediate;
	key->is_deferred = is_initially_deferred(index);
	key->is_plain = form->indisvalid && form->indimmediate &&
					!form->indisexclusion && inputs == NULL &&
					RelationGetIndexPredicate(index) == NIL &&
					RelationGetRelid(table) == relid;

	for (int i = 0; i < form->indnkeyatts; i++)
	{
		AttrNumber attnum = form->indkey.values[i];

		key->is_loose |=
			OidIsValid(index->rd_indcollation[i]) &&
			!get_collation_isdeterministic(index->rd_indcollation[i]);
		key->is_plain &= compares_as_declared(table, index, i);
		key->columns = lappend_int(
			key->columns, same_column(RelationGetRelid(table), attnum, relid));
		if (attnum > 0)
			inputs = bms_add_member(inputs, attnum);
	}
	key->inputs = same_columns(RelationGetRelid(table), inputs, relid);
	return key;
}

/* Those of a table, and those that only some of its children have. */
List *
unique_keys_of(Oid relid)
{
	List *keys = NIL;
	ListCell *member;
	ListCell *lc;

	foreach(member, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation table = relation_open(lfirst_oid(member), NoLock);

		foreach(lc, RelationGetIndexList(table))
		{
			Relation index;

			if (lfirst_oid(member) != relid &&
				get_rel_relispartition(lfirst_oid(lc)))
				continue;
			index = index_open(lfirst_oid(lc), AccessShareLock);
			if (index->rd_index->indisunique || index->rd_index->indisexclusion)
				keys = lappend(keys, read_unique_key(relid, table, index));
			index_close(index, AccessShareLock);
		}
		relation_close(table, NoLock);
	}
	return keys;
}
