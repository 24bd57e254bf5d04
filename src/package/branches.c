/*
 * branches.c
 *	  Following keys through UNION, INTERSECT and EXCEPT.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/footprint.h"
#include "analysis/groups.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "internals/compat.h"
#include "package/in_package.h"
#include "package/tracer.h"
#include "partitioning/operands.h"

/* The carriers of a relation whose columns take the place of the keys. */
static List **
stand_in_carriers(const Tracking *tracking, Oid relid, AttrNumber only_column)
{
	List **carriers = carriers_create(tracking);

	for (int n = 0; n < tracking->nkeys; n++)
	{
		Key *key = list_nth(tracking->tracked, n);
		AttrNumber attnum =
			only_column > 0 ? only_column : get_attnum(relid, key->name);

		if (attnum > 0 && column_exists(relid, attnum) &&
			getBaseType(get_atttype(relid, attnum)) == key->type->type_id &&
			column_is_readable(relid, attnum))
			carriers[n] =
				add_carrier(NIL, (Expr *) column_var(relid, 1, attnum), NULL);
	}
	return carriers;
}

/* Cut a branch by columns of one table, if they come out where "wanted" says. */
static List **
try_stand_in(Tracer *tracer, Query *branch, Oid relid, AttrNumber attnum,
			 List **wanted)
{
	List **carriers = stand_in_carriers(tracer->tracking, relid, attnum);
	List **outputs;
	Tracking exact;
	Savepoint before;

	if (!carries_keys(tracer->tracking, carriers) ||
		get_rel_relkind(relid) == RELKIND_VIEW)
		return NULL;

	before = begin_attempt(tracer, &exact);
	tracer->relid = relid;
	tracer->carriers = carriers;
	tracer->stands_in = true;
	outputs = drive_query(tracer, branch);
	return end_attempt(tracer, &before,
					   wanted ? is_joined_on_key(tracer, outputs, wanted)
							  : outputs != NULL)
			   ? outputs
			   : NULL;
}

/*
 * Cut a branch that does not read the source.  Best is the column that stands
 * where the other branches have the key, then one that is named like the key.
 * Failing both, one package runs all of the branch.
 */
static List **
drive_other_branch(Tracer *tracer, Query *branch, List **wanted)
{
	List *relids = list_concat_unique_oid(NIL, relations_read(branch));
	List **outputs = NULL;
	ListCell *lc;

	tracer->split->needs_all_keys = true;
	foreach(lc, relids)
	{
		int columns = tracer->tracking->nkeys == 1
						  ? columns_of_relation(lfirst_oid(lc))
						  : 0;

		for (int attnum = 0; attnum <= columns && outputs == NULL; attnum++)
		{
			if (wanted != NULL && carries_keys(tracer->tracking, wanted))
				outputs = try_stand_in(tracer, branch, lfirst_oid(lc), attnum,
									   wanted);
		}
	}
	foreach(lc, relids)
	{
		if (outputs == NULL)
			outputs = try_stand_in(tracer, branch, lfirst_oid(lc), 0, NULL);
	}
	if (outputs != NULL)
		return outputs;

	note_confinement(tracer, ROLE_GATED, branch, 0, NULL);
	return carriers_create(tracer->tracking);
}

static Query *
branch_query(Query *query, Node *branch)
{
	return rt_fetch(castNode(RangeTblRef, branch)->rtindex, query->rtable)
		->subquery;
}

bool
branch_leads(Tracer *tracer, Query *query, Node *branch)
{
	SetOperationStmt *operation = (SetOperationStmt *) branch;

	if (IsA(branch, RangeTblRef))
		return query_lead(tracer, branch_query(query, branch)) != LEADS_NOWHERE;
	return branch_leads(tracer, query, operation->larg) ||
		   branch_leads(tracer, query, operation->rarg);
}

/* The carriers that a set operation passes on: columns that it does not cast. */
static List **
passed_by_operation(const Tracking *tracking, SetOperationStmt *operation,
					List **carriers)
{
	List **passed = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, carriers[n])
		{
			Var *column = (Var *) ((Carrier *) lfirst(lc))->expr;

			if (IsA(column, Var) &&
				column->vartype ==
					list_nth_oid(operation->colTypes, column->varattno - 1) &&
				key_collation_fits(list_nth(tracking->tracked, n),
								   list_nth_oid(operation->colCollations,
												column->varattno - 1)))
				passed[n] = lappend(passed[n], lfirst(lc));
		}
	}
	return passed;
}

/* Returns the carriers of a set operation's output.  "wanted" may be NULL. */
static List **
drive_branches(Tracer *tracer, Query *query, Node *branch, List **wanted)
{
	const Tracking *tracking = tracer->tracking;
	SetOperationStmt *operation = (SetOperationStmt *) branch;
	bool left_first;
	List **first;
	List **both;

	if (IsA(branch, RangeTblRef))
		return branch_leads(tracer, query, branch)
				   ? drive_query(tracer, branch_query(query, branch))
				   : drive_other_branch(tracer, branch_query(query, branch),
										wanted);

	check_stack_depth();
	left_first = branch_leads(tracer, query, operation->larg);
	first = passed_by_operation(
		tracking, operation,
		drive_branches(tracer, query,
					   left_first ? operation->larg : operation->rarg, wanted));
	both = carriers_in_both(
		tracking, first,
		passed_by_operation(
			tracking, operation,
			drive_branches(tracer, query,
						   left_first ? operation->rarg : operation->larg,
						   carriers_of_entry(tracking, first, 1))));

	if (!(operation->op == SETOP_UNION && operation->all) &&
		!carries_keys_or_row(tracking, both) && tracer->split->spanning == NULL)
	{
		tracer->split->spanning = operation->op == SETOP_UNION	  ? "UNION"
								  : operation->op == SETOP_EXCEPT ? "EXCEPT"
																  : "INTERSECT";
		tracer->split->spanning_level = query;
	}
	return both;
}

/* The target list of a set operation refers to its leftmost branch. */
List **
drive_set_operation(Tracer *tracer, Query *query)
{
	Node *leftmost = query->setOperations;

	while (IsA(leftmost, SetOperationStmt))
		leftmost = ((SetOperationStmt *) leftmost)->larg;
	return carriers_in_level(
		tracer->tracking,
		drive_branches(tracer, query, query->setOperations, NULL),
		((RangeTblRef *) leftmost)->rtindex);
}
