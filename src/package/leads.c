/*
 * leads.c
 *	  Which entries of a query get their rows from the source, and which is to drive.
 */
#include "postgres.h"

#include "parser/parsetree.h"

#include "analysis/footprint.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "internals/compat.h"
#include "package/tracer.h"

typedef struct KnownLead
{
	Query *query;
	Oid relid;
	Lead lead;
} KnownLead;

Lead
entry_lead(Tracer *tracer, const RangeTblEntry *rte)
{
	Tracer at_cte = *tracer;
	CommonTableExpr *cte;

	if (rte_relation(rte) == tracer->relid)
		return LEADS_TO_SOURCE;
	if (rte->rtekind == RTE_SUBQUERY)
		return query_lead(tracer, rte->subquery);
	if (rte->rtekind != RTE_CTE)
		return carriers_of_part(tracer, rte) ? LEADS_TO_PART : LEADS_NOWHERE;
	if (rte->self_reference)
		return LEADS_NOWHERE;

	cte = cte_of_entry(rte, &at_cte.levels);
	if (castNode(Query, cte->ctequery)->commandType != CMD_SELECT)
		return LEADS_TO_PART;
	return query_lead(&at_cte, (Query *) cte->ctequery);
}

/* The entries of a level's FROM clause, or the branches of its set operation. */
static Bitmapset *
entries_of(Query *query)
{
	Bitmapset *entries = entries_read(query);
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		if (query->setOperations != NULL &&
			lfirst_node(RangeTblEntry, lc)->rtekind == RTE_SUBQUERY)
			entries = bms_add_member(entries, foreach_current_index(lc) + 1);
	}
	return entries;
}

/* The answer is kept, as a chain of WITH queries has very many paths. */
Lead
query_lead(Tracer *tracer, Query *query)
{
	Tracer inside = *tracer;
	Bitmapset *entries;
	KnownLead *known;
	int rti = -1;
	ListCell *lc;

	check_stack_depth();
	foreach(lc, *tracer->leads)
	{
		known = lfirst(lc);
		if (known->query == query && known->relid == tracer->relid)
			return known->lead;
	}

	known = palloc(sizeof(KnownLead));
	*known = (KnownLead){query, tracer->relid, LEADS_NOWHERE};
	inside.levels = lcons(query, list_copy(tracer->levels));
	entries = entries_of(query);
	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		Lead lead = entry_lead(&inside, rt_fetch(rti, query->rtable));

		known->lead = Max(known->lead, lead);
	}
	*tracer->leads = lappend(*tracer->leads, known);
	return known->lead;
}

/* The higher, the better an entry serves as the driver of its level. */
static int
driver_rank(Tracer *tracer, Query *query, Index rti)
{
	Lead lead = entry_lead(tracer, rt_fetch(rti, query->rtable));
	bool is_changed =
		rti == query->resultRelation || rti == merge_target(query);

	if (lead == LEADS_NOWHERE)
		return 0;
	if (is_nullable_entry(query, rti) || (is_changed && merge_inserts(query)))
		return 1;
	return 2 * lead + is_changed;
}

/* Zero if no entry leads to the source. */
Index
choose_driver(Tracer *tracer, Query *query)
{
	Bitmapset *entries = entries_read(query);
	Index best = 0;
	int best_rank = 0;
	int rti = -1;

	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		int rank = driver_rank(tracer, query, rti);

		if (rank > best_rank)
		{
			best = rti;
			best_rank = rank;
		}
	}
	return best;
}
