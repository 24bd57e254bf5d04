/*
 * explain.c
 *	  What EXPLAIN shows of an exchange.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "internals/compat.h"
#include "local/executor/explain.h"

/* What follows a sort key in EXPLAIN, such as " DESC". */
static char *
describe_direction(const SortGroupClause *clause)
{
	bool descending = false;

	get_equality_op_for_ordering_op(clause->sortop, &descending);
	if (clause->nulls_first == descending)
		return descending ? " DESC" : "";
	return descending ? " DESC NULLS LAST" : " NULLS FIRST";
}

/* Show the columns that some clauses refer to, as a list with a label. */
static void
explain_columns(const char *label, List *clauses, bool ordered,
				CustomScan *plan, List *ancestors, ExplainState *es)
{
	List *context =
		set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, ancestors);
	bool qualified = explained_entries(es) > 1 || es->verbose;
	List *names = NIL;
	ListCell *lc;

	foreach(lc, clauses)
	{
		SortGroupClause *clause = lfirst(lc);
		TargetEntry *entry =
			list_nth(plan->scan.plan.targetlist, (int) clause->tleSortGroupRef);

		names = lappend(names,
						psprintf("%s%s",
								 deparse_expression((Node *) entry->expr,
													context, qualified, true),
								 ordered ? describe_direction(clause) : ""));
	}
	if (names != NIL)
		ExplainPropertyList(label, names, es);
}

/* Show an exchange's keys, its order, and which rows it keeps. */
void
explain_exchange_spec(Exchange *exchange, List *ancestors, ExplainState *es)
{
	CustomScan *plan = (CustomScan *) exchange->node.ss.ps.plan;
	const ExchangeSpec *spec = &exchange->spec;

	explain_columns("Group Key", spec->keys, false, plan, ancestors, es);
	explain_columns("Sort Key", spec->order, true, plan, ancestors, es);
	if (spec->keep == KEEP_DISTINCT)
		ExplainPropertyText("Keeps", "distinct rows", es);
	else if (spec->keep == KEEP_TOP || spec->keep == KEEP_TOP_WITH_TIES)
		ExplainPropertyText(
			"Keeps",
			psprintf("top %d%s", spec->limit,
					 spec->keep == KEEP_TOP ? "" : " with ties"),
			es);
}

/* Show a count.  As in the server's nodes, only text format omits a zero. */
static void
explain_count(const char *label, const char *unit, uint64 count,
			  ExplainState *es)
{
	if (count > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyUInteger(label, unit, count, es);
}

/* Show what an exchange has done, for EXPLAIN ANALYZE. */
void
explain_exchange_statistics(const ExchangeStatistics *statistics,
							ExplainState *es)
{
	double skew = 1;

	if (statistics->buckets > 0 && statistics->rows_sent > 0)
		skew = (double) statistics->largest_bucket * statistics->buckets /
			   statistics->rows_sent;

	explain_count("Buckets", NULL, statistics->buckets, es);
	if (statistics->buckets > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyFloat("Skew", NULL, skew, 1, es);
	explain_count("Rows Dropped Early", NULL,
				  statistics->rows_read - statistics->rows_sent, es);
	explain_count("Buckets Split", NULL, statistics->splits, es);
	explain_count("Overflow Rows", NULL, statistics->overflow_rows, es);
	explain_count("Memory Usage", "kB", (statistics->peak_bytes + 1023) / 1024,
				  es);
	explain_count("Disk Usage", "kB", (statistics->disk_bytes + 1023) / 1024,
				  es);
}
