/*
 * explain.c
 *	  What EXPLAIN shows of a block.
 */
#include "postgres.h"

#include "block/execution.h"
#include "internals/compat.h"

/* Where a share is computed, in words. */
static const char *
share_place(const Share *share)
{
	if (share->shipment.mapping != NULL)
		return psprintf("server %s", shipment_server(&share->shipment));
	if (share->outcome.place == PLACE_WORKER)
		return psprintf("worker %d", share->outcome.worker);
	return share->outcome.place == PLACE_CALLER ? "caller" : "local";
}

/* Show a share as one line, for text format. */
static void
explain_share_line(const Share *share, const char *name, ExplainState *es)
{
	Outcome outcome = share_outcome(share);
	StringInfo line = makeStringInfo();

	appendStringInfo(line, "%s, place=%s", name, share_place(share));
	if (es->analyze && outcome.place == PLACE_NONE)
		appendStringInfoString(line, " (never executed)");
	else if (es->analyze)
		appendStringInfo(line, " rows=" UINT64_FORMAT, outcome.rows);
	if (es->analyze && es->timing && outcome.place != PLACE_NONE)
		appendStringInfo(line, " time=%.3f ms", outcome.milliseconds);
	ExplainPropertyText(psprintf("Package %d", share->package->id), line->data,
						es);
}

/* Show one package of a block, for EXPLAIN VERBOSE. */
static void
explain_share(const Block *block, const Share *share, ExplainState *es)
{
	char *name =
		package_id(block->job.partitioning->name, share->package->name);
	Outcome outcome = share_outcome(share);
	int indent = es->format == EXPLAIN_FORMAT_TEXT ? 1 : 0;

	ExplainOpenGroup("Package", NULL, true, es);
	if (es->format == EXPLAIN_FORMAT_TEXT)
		explain_share_line(share, name, es);
	else
	{
		ExplainPropertyInteger("Partition Id", NULL, share->package->id, es);
		ExplainPropertyText("Package Id", name, es);
		ExplainPropertyText("Place", share_place(share), es);
		if (es->analyze)
			ExplainPropertyUInteger("Rows", NULL, outcome.rows, es);
		if (es->analyze && es->timing)
			ExplainPropertyFloat("Time", "ms", outcome.milliseconds, 3, es);
	}

	es->indent += indent;
	if (share->shipment.mapping != NULL)
		ExplainPropertyText("Remote SQL", share->shipment.sql, es);
	es->indent -= indent;
	ExplainCloseGroup("Package", NULL, true, es);
}

/* Show what foreign servers compute, and why other packages are not shipped. */
static void
explain_shipping(const Block *block, ExplainState *es)
{
	List *seen = NIL;
	List *reasons = NIL;
	uint64 rows = 0;
	uint64 bytes = 0;
	ListCell *lc;

	foreach(lc, block->remote_shares)
	{
		rows += ((Share *) lfirst(lc))->shipment.rows;
		bytes += ((Share *) lfirst(lc))->shipment.bytes;
	}
	if (block->remote_shares != NIL)
	{
		ExplainPropertyInteger("Packages Shipped", NULL,
							   list_length(block->remote_shares), es);
		ExplainPropertyInteger("Servers", NULL, block->servers, es);
	}
	if (block->remote_shares != NIL && es->analyze)
	{
		ExplainPropertyUInteger("Rows Transferred", NULL, rows, es);
		ExplainPropertyUInteger("Bytes Transferred", NULL, bytes, es);
	}

	foreach(lc, block->local_shares)
	{
		char *reason =
			unconstify(char *, ((Share *) lfirst(lc))->shipment.why_local);

		if (reason == NULL || list_member(seen, makeString(reason)))
			continue;
		seen = lappend(seen, makeString(reason));
		reasons = lappend(reasons, reason);
	}
	if (reasons != NIL)
		ExplainPropertyList("Not Shipped", reasons, es);
}

/* Show a block's packages, its degree of parallelism and its shipping. */
void
block_explain(const Block *block, ExplainState *es)
{
	ListCell *lc;

	ExplainPropertyInteger("Packages", NULL, list_length(block->shares), es);
	if (block->pruned > 0)
		ExplainPropertyInteger("Packages Pruned", NULL, block->pruned, es);
	ExplainPropertyInteger("Degree", NULL, block->degree + block->servers, es);
	if (block->begun && block->degree > 1)
		ExplainPropertyInteger("Workers Launched", NULL, block->launched, es);
	if (block->why_serial != NULL)
		ExplainPropertyText("Not Parallel", block->why_serial, es);
	if (block->spools)
		ExplainPropertyText("Source", "routed in one pass", es);
	explain_shipping(block, es);

	if (!es->verbose)
		return;
	ExplainOpenGroup("Package List", "Package List", false, es);
	foreach(lc, block->shares)
		explain_share(block, lfirst(lc), es);
	ExplainCloseGroup("Package List", "Package List", false, es);
}
