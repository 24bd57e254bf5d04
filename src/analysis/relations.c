/*
 * relations.c
 *	  Which relations, and which of their columns, hold the same data.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "analysis/relations.h"

static bool
is_beneath(Oid partition, Oid parent)
{
	return get_rel_relispartition(partition) &&
		   list_member_oid(get_partition_ancestors(partition), parent);
}

/* The table with all that inherit from it, if that is plain inheritance. */
static List *
family_of(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_RELATION ||
				   get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE
			   ? find_all_inheritors(relid, NoLock, NULL)
			   : NIL;
}

/* Can one row be in both relations?  A child can have several parents. */
bool
relations_overlap(Oid a, Oid b)
{
	List *family;
	ListCell *lc;

	if (a == b || is_beneath(a, b) || is_beneath(b, a))
		return true;
	family = family_of(a);
	foreach(lc, family_of(b))
	{
		if (list_member_oid(family, lfirst_oid(lc)))
			return true;
	}
	return false;
}

bool
any_overlaps(List *relids, Oid relid)
{
	ListCell *lc;

	foreach(lc, relids)
	{
		if (relations_overlap(lfirst_oid(lc), relid))
			return true;
	}
	return false;
}

/* Does the relation, or any of its partitions or children, have the value? */
bool
has_member_with(Oid relid, char (*property)(Oid), char value)
{
	ListCell *lc;

	foreach(lc, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		if (property(lfirst_oid(lc)) == value)
			return true;
	}
	return false;
}

/* A column's number in a parent or a child; ALL_COLUMNS if it has none there. */
AttrNumber
same_column(Oid from, AttrNumber attnum, Oid to)
{
	if (from == to || attnum == ALL_COLUMNS)
		return attnum;
	return get_attnum(to, get_attname(from, attnum, false));
}

Bitmapset *
same_columns(Oid from, const Bitmapset *columns, Oid to)
{
	Bitmapset *result = NULL;
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) >= 0)
		result = bms_add_member(result, same_column(from, attnum, to));
	return result;
}

/* Have two sets of columns, of relations that overlap, one in common? */
bool
columns_overlap(Oid a, const Bitmapset *of_a, Oid b, const Bitmapset *of_b)
{
	if (bms_is_empty(of_a) || bms_is_empty(of_b))
		return false;
	of_a = same_columns(a, of_a, b);
	return bms_is_member(ALL_COLUMNS, of_a) ||
		   bms_is_member(ALL_COLUMNS, of_b) || bms_overlap(of_a, of_b);
}

/* A system column, such as ctid, changes whenever any other column does. */
Bitmapset *
add_column(Bitmapset *columns, AttrNumber attnum)
{
	if (attnum == TableOidAttributeNumber)
		return columns;
	return bms_add_member(columns, Max(attnum, ALL_COLUMNS));
}

/* The columns of one entry that an expression without subqueries reads. */
Bitmapset *
columns_in(Node *expr, Index rti)
{
	Bitmapset *offsets = NULL;
	Bitmapset *columns = NULL;
	int offset = -1;

	pull_varattnos(expr, rti, &offsets);
	while ((offset = bms_next_member(offsets, offset)) >= 0)
		columns =
			add_column(columns, offset + FirstLowInvalidHeapAttributeNumber);
	return columns;
}

Bitmapset *
column_set(List *attnums)
{
	Bitmapset *columns = NULL;
	ListCell *lc;

	foreach(lc, attnums)
		columns = add_column(columns, lfirst_int(lc));
	return columns;
}

/* A Var for a column of a relation that is range table entry number rti. */
Var *
column_var(Oid relid, Index rti, AttrNumber attnum)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, attnum, &type, &typmod, &collation);
	return makeVar(rti, attnum, type, typmod, collation, 0);
}

/* The highest number that a column of the relation can have. */
int
columns_of_relation(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	int count = RelationGetNumberOfAttributes(rel);

	relation_close(rel, NoLock);
	return count;
}
