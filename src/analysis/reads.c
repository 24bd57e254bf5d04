/*
 * reads.c
 *	  Which relations a rewritten statement reads, and what else it reaches.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "analysis/reads.h"
#include "internals/compat.h"
#include "support/catalog.h"

/* The entries that a level reads rows from. */
Bitmapset *
entries_read(Query *query)
{
	Relids entries = get_relids_in_jointree((Node *) query->jointree, false);

	return query->commandType == CMD_MERGE
			   ? bms_add_member(entries, merge_target(query))
			   : entries;
}

static bool
collect_reads(Node *node, List **relids)
{
	Query *query = (Query *) node;
	Relids entries;
	int rti = -1;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, collect_reads, relids);

	entries = entries_read(query);
	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		Oid relid = rte_relation(rt_fetch(rti, query->rtable));

		if (OidIsValid(relid))
			*relids = lappend_oid(*relids, relid);
	}
	return query_tree_walker(query, collect_reads, relids, 0);
}

/* Tables and views, each as often as it is read. */
List *
relations_read(Query *statement)
{
	List *relids = NIL;

	collect_reads((Node *) statement, &relids);
	return relids;
}

static bool
inherits_from(Oid child, Oid parent)
{
	if (get_rel_relispartition(child))
		return list_member_oid(get_partition_ancestors(child), parent);
	return has_superclass(child) &&
		   list_member_oid(find_all_inheritors(parent, NoLock, NULL), child);
}

/* Can one row be in both? */
bool
relations_overlap(Oid a, Oid b)
{
	return a == b || inherits_from(a, b) || inherits_from(b, a);
}

int
overlapping_reads(Query *statement, Oid relid)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, relations_read(statement))
		count += relations_overlap(lfirst_oid(lc), relid);
	return count;
}

bool
reads_relation(Query *statement, Oid relid)
{
	return overlapping_reads(statement, relid) > 0;
}

/* Packages with snapshots of their own would see what others have written. */
const char *
reads_own_writes(Query *statement)
{
	List *queries = list_make1(statement);
	ListCell *lc;

	foreach(lc, statement->cteList)
		queries = lappend(queries, ((CommonTableExpr *) lfirst(lc))->ctequery);

	foreach(lc, queries)
	{
		Query *query = lfirst(lc);
		Oid written =
			query->resultRelation
				? rt_fetch(query->resultRelation, query->rtable)->relid
				: InvalidOid;

		if (OidIsValid(written) &&
			overlapping_reads(statement, written) >
				(query->commandType == CMD_INSERT ? 0 : 1))
			return psprintf("it both writes and reads \"%s\"",
							get_rel_name(written));
	}
	return NULL;
}

/* The expressions that a cast to the domain evaluates. */
List *
domain_checks(Oid domain)
{
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	List *checks = NIL;
	ListCell *lc;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(lc, reference->constraints)
		checks =
			lappend(checks, ((DomainConstraintState *) lfirst(lc))->check_expr);
	return checks;
}

/* A relation, and if it is a view, all that it reads. */
List *
relations_beneath(Oid relid)
{
	List *relids = list_make1_oid(relid);
	Relation view;
	ListCell *lc;

	if (get_rel_relkind(relid) != RELKIND_VIEW)
		return relids;

	view = relation_open(relid, AccessShareLock);
	check_stack_depth();
	foreach(lc, relations_read(get_view_query(view)))
		relids = list_concat(relids, relations_beneath(lfirst_oid(lc)));
	relation_close(view, NoLock);
	return relids;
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

/* Is it a user's, and free to read tables? */
bool
function_may_read(Oid function)
{
	return function >= FirstNormalObjectId &&
		   func_volatile(function) != PROVOLATILE_IMMUTABLE &&
		   !is_partexec_function(function, NULL);
}

static bool
may_read_tables(Oid function, void *volatile_only)
{
	return function_may_read(function) &&
		   (!*(bool *) volatile_only ||
			func_volatile(function) == PROVOLATILE_VOLATILE);
}

static bool
find_reading_call(Node *node, bool *volatile_only)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_reading_call,
								 volatile_only, 0);
	if (IsA(node, CoerceToDomain) &&
		find_reading_call((Node *) domain_checks(exprType(node)),
						  volatile_only))
		return true;
	return check_functions_in_node(node, may_read_tables, volatile_only) ||
		   expression_tree_walker(node, find_reading_call, volatile_only);
}

/* Might a user's function read tables that do not show? */
bool
has_hidden_reads(Node *node)
{
	bool volatile_only = false;

	return find_reading_call(node, &volatile_only);
}

/* A user's volatile function sees what its statement has written so far. */
bool
could_see_own_writes(Node *node)
{
	bool volatile_only = true;

	return find_reading_call(node, &volatile_only);
}

static Oid
find_table(Query *statement, char (*property)(Oid), char value)
{
	ListCell *lc;
	ListCell *member;

	foreach(lc, relations_read(statement))
	{
		foreach(member,
				find_all_inheritors(lfirst_oid(lc), AccessShareLock, NULL))
		{
			if (property(lfirst_oid(member)) == value)
				return lfirst_oid(member);
		}
	}
	return InvalidOid;
}

/* These two count partitions and children as well. */
bool
reads_foreign_table(Query *statement)
{
	return OidIsValid(
		find_table(statement, get_rel_relkind, RELKIND_FOREIGN_TABLE));
}

Oid
temporary_table_read(Query *statement)
{
	return find_table(statement, get_rel_persistence, RELPERSISTENCE_TEMP);
}
