/*
 * fence.c
 *	  Optimization fences that the extension adds to subqueries.
 *
 * The planner neither pulls up a subquery with an OFFSET nor pushes conditions
 * into it.  OFFSET 0 makes no plan node, and leaves parallel plans possible.
 * An analysis must not take such a fence for a clause of the user's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"

#include "analysis/fence.h"

/* Tells our OFFSET 0 from a user's; any negative location is "unknown". */
#define FENCE_LOCATION (-2)

/* Give a query an OFFSET 0, unless it has a LIMIT or an OFFSET already. */
void
add_fence(Query *query)
{
	if (query->limitOffset != NULL || query->limitCount != NULL)
		return;
	query->limitOffset =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
						   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	((Const *) query->limitOffset)->location = FENCE_LOCATION;
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* Is the query's OFFSET one that add_fence() has put there? */
bool
has_fence(const Query *query)
{
	Const *offset = (Const *) query->limitOffset;

	return query->limitCount == NULL && offset != NULL && IsA(offset, Const) &&
		   offset->location == FENCE_LOCATION;
}
