/*
 * reads.c
 *	  Which relations a rewritten statement reads, and what else it reaches.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "planner/reads.h"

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
