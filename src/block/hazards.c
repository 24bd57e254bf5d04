/*
 * hazards.c
 *	  What keeps a query from running in a parallel worker.
 *
 * The planner's own test does not serve: it holds windows and subqueries to be
 * restricted, which they are not when one process runs the whole query.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "utils/lsyscache.h"

#include "analysis/footprint.h"
#include "block/statement.h"
#include "support/catalog.h"

static void
note_function(Hazards *hazards, Oid function)
{
	char parallel = func_parallel(function);

	hazards->opaque |= function >= FirstNormalObjectId;
	if (parallel == PROPARALLEL_SAFE)
		return;

	if (is_partexec_function(function, "query"))
		hazards->blocks++;
	else if (!is_partexec_function(function, "current_package"))
	{
		hazards->unsafe |= parallel == PROPARALLEL_UNSAFE;
		if (hazards->not_in_worker == NULL)
			hazards->not_in_worker = psprintf(
				"function %s is not parallel safe", get_func_name(function));
	}
}

/* For an expression or a whole query. */
Hazards
expression_hazards(Node *node)
{
	Footprint *footprint = footprint_of(node);
	Hazards hazards = {0};
	ListCell *lc;

	if (footprint->locks_rows || footprint->writes != NIL)
		hazards = (Hazards){"it locks rows", .unsafe = true};
	foreach(lc, footprint->functions)
		note_function(&hazards, lfirst_oid(lc));
	return hazards;
}
