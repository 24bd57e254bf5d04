/*
 * hazards.c
 *	  What keeps a query from running in a parallel worker.
 *
 * The planner's own test does not serve: it holds windows and subqueries to be
 * restricted, which they are not when one process runs the whole query.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "analysis/reads.h"
#include "block/statement.h"
#include "support/catalog.h"

static bool
note_function(Oid function, void *arg)
{
	Hazards *hazards = arg;
	char parallel = func_parallel(function);

	hazards->opaque |= function >= FirstNormalObjectId;
	if (parallel == PROPARALLEL_SAFE)
		return false;

	if (is_partexec_function(function, "query"))
		hazards->blocks++;
	else if (!is_partexec_function(function, "current_package"))
	{
		hazards->unsafe |= parallel == PROPARALLEL_UNSAFE;
		if (hazards->not_in_worker == NULL)
			hazards->not_in_worker = psprintf(
				"function %s is not parallel safe", get_func_name(function));
	}
	return false;
}

static bool
note_hazards(Node *node, Hazards *hazards)
{
	if (node == NULL)
		return false;
	(void) check_functions_in_node(node, note_function, hazards);

	if (IsA(node, CoerceToDomain))
		note_hazards((Node *) domain_checks(exprType(node)), hazards);
	if (!IsA(node, Query))
		return expression_tree_walker(node, note_hazards, hazards);

	if (((Query *) node)->rowMarks != NIL ||
		((Query *) node)->commandType != CMD_SELECT)
	{
		hazards->unsafe = true;
		hazards->not_in_worker = "it locks rows";
	}
	return query_tree_walker((Query *) node, note_hazards, hazards, 0);
}

/* For an expression or a whole query. */
Hazards
expression_hazards(Node *node)
{
	Hazards hazards = {0};

	note_hazards(node, &hazards);
	return hazards;
}
