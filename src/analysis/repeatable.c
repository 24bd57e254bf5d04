/*
 * repeatable.c
 *	  Does a query give the same rows under every plan?
 *
 * All references to a shared CTE see the same rows, even where ties or the
 * order of a sum leave the server a choice.  Two copies could choose
 * differently, and so give a result that the statement cannot have.  Hence
 * only a query that leaves no choice is ever evaluated twice.
 *
 * A reference to a CTE outside the query needs no look: that CTE stays shared
 * unless it passes this test itself.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "analysis/fence.h"
#include "analysis/repeatable.h"

typedef struct Inspection
{
	Query *query;
	const char *reason;

	/* Rounding, the spelling of equal values and changing data do not count. */
	bool is_lenient;
} Inspection;

/* The table that a query level reads, if it reads nothing else. */
RangeTblEntry *
sole_table(Query *query)
{
	List *from = query->jointree->fromlist;
	RangeTblEntry *rte;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return NULL;
	rte = rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
	return rte->rtekind == RTE_RELATION ? rte : NULL;
}

static bool
covers(Query *query, List *exprs, List *clauses)
{
	return list_difference(get_sortgrouplist_exprs(clauses, query->targetList),
						   exprs) == NIL;
}

/* Do these sort clauses leave no two rows of the level tied? */
static bool
is_total_order(Query *query, List *clauses)
{
	List *exprs = get_sortgrouplist_exprs(clauses, query->targetList);
	RangeTblEntry *table = sole_table(query);
	List *constraints = NIL;

	if (query->groupingSets != NIL || query->hasTargetSRFs)
		return false;
	if (query->groupClause != NIL || query->hasAggs)
		return covers(query, exprs, query->groupClause);

	/* A primary key does not reach across plain inheritance. */
	if (table == NULL || (table->inh && table->relkind == RELKIND_RELATION &&
						  has_subclass(table->relid)))
		return false;
	return check_functional_grouping(
		table->relid,
		linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, 0,
		exprs, &constraints);
}

/*
 * Of several equal values the server keeps any one.  That is harmless where
 * they differ at most in notation, as 1.0 and 1.00 do.
 */
static bool
equal_values_differ(Oid type, Oid collation)
{
	type = getBaseType(type);
	return (OidIsValid(collation) &&
			!get_collation_isdeterministic(collation)) ||
		   (type >= FirstGenbkiObjectId && !type_is_enum(type));
}

static bool
keys_differ(Query *query, List *clauses)
{
	ListCell *lc;

	foreach(lc, get_sortgrouplist_exprs(clauses, query->targetList))
	{
		if (equal_values_differ(exprType(lfirst(lc)),
								exprCollation(lfirst(lc))))
			return true;
	}
	return false;
}

static bool
is_one_of(const char *name, const char *const *names)
{
	for (; *names != NULL; names++)
	{
		if (strcmp(name, *names) == 0)
			return true;
	}
	return false;
}

/* Is the aggregate's result the same for any order of its input? */
static bool
ignores_order(Oid function, Oid type, Oid collation)
{
	static const char *const always[] = {
		"count",   "min",	 "max",		"bool_and", "bool_or",
		"bit_and", "bit_or", "bit_xor", "every",	NULL};
	static const char *const if_exact[] = {
		"sum",		"avg",	   "stddev",   "stddev_pop", "stddev_samp",
		"variance", "var_pop", "var_samp", NULL};
	const char *name;

	if (function >= FirstGenbkiObjectId || equal_values_differ(type, collation))
		return false;
	name = get_func_name(function);
	return is_one_of(name, always) || (is_one_of(name, if_exact) &&
									   type != FLOAT4OID && type != FLOAT8OID);
}

static bool
aggregate_is_repeatable(Aggref *aggregate)
{
	ListCell *lc;

	if (ignores_order(aggregate->aggfnoid, aggregate->aggtype,
					  aggregate->aggcollid))
		return true;

	/* Otherwise it must sort its input by every argument. */
	foreach(lc, aggregate->args)
	{
		TargetEntry *arg = lfirst(lc);

		if (!IsA(arg->expr, Const) &&
			(arg->ressortgroupref == 0 ||
			 equal_values_differ(exprType((Node *) arg->expr),
								 exprCollation((Node *) arg->expr))))
			return false;
	}
	return aggregate->aggorder != NIL;
}

static bool
window_is_repeatable(Query *query, WindowFunc *call)
{
	ListCell *lc;

	if (call->winfnoid == F_RANK_ || call->winfnoid == F_DENSE_RANK_ ||
		call->winfnoid == F_PERCENT_RANK_ || call->winfnoid == F_CUME_DIST_)
		return true;

	foreach(lc, query->windowClause)
	{
		WindowClause *window = lfirst(lc);

		if (window->winref != call->winref)
			continue;
		if (!(window->frameOptions & FRAMEOPTION_ROWS) &&
			ignores_order(call->winfnoid, call->wintype, call->wincollid))
			return true;
		return is_total_order(query, list_concat_copy(window->partitionClause,
													  window->orderClause));
	}
	return false;
}

static const char *
why_level_chooses(Query *query)
{
	if ((query->limitCount != NULL || query->limitOffset != NULL) &&
		!has_fence(query) && !is_total_order(query, query->sortClause))
		return "LIMIT may choose among tied rows";
	if (query->hasDistinctOn && !is_total_order(query, query->sortClause))
		return "DISTINCT ON may choose among tied rows";
	return NULL;
}

static const char *
why_level_varies(Query *query)
{
	if (why_level_chooses(query) == NULL &&
		(keys_differ(query, query->groupClause) ||
		 keys_differ(query, query->distinctClause)))
		return "equal keys may be spelled differently";
	return why_level_chooses(query);
}

static const char *
why_setop_varies(SetOperationStmt *setop)
{
	ListCell *type;
	ListCell *collation;

	if (setop->groupClauses == NIL)
		return NULL;
	forboth(type, setop->colTypes, collation, setop->colCollations)
	{
		if (equal_values_differ(lfirst_oid(type), lfirst_oid(collation)))
			return "equal keys may be spelled differently";
	}
	return NULL;
}

static const char *
why_entry_varies(RangeTblEntry *rte)
{
	if (rte->tablesample != NULL)
		return "it reads a sample";
	if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_FOREIGN_TABLE)
		return "it reads a foreign table";
	if (rte->rtekind == RTE_CTE && rte->self_reference)
		return "it is recursive";
	return NULL;
}

static const char *
why_node_varies(Node *node, Query *query)
{
	switch (nodeTag(node))
	{
		case T_Query:
			return why_level_varies((Query *) node);
		case T_RangeTblEntry:
			return why_entry_varies((RangeTblEntry *) node);
		case T_SetOperationStmt:
			return why_setop_varies((SetOperationStmt *) node);
		case T_Aggref:
			return aggregate_is_repeatable((Aggref *) node)
					   ? NULL
					   : "an aggregate depends on the order of rows";
		case T_WindowFunc:
			return window_is_repeatable(query, (WindowFunc *) node)
					   ? NULL
					   : "a window function depends on the order of tied rows";
		case T_SubLink:
			return ((SubLink *) node)->subLinkType != ARRAY_SUBLINK
					   ? NULL
					   : "an array depends on the order of rows";
		default:
			return NULL;
	}
}

/* Like why_node_varies(), for what picks some rows over others. */
static const char *
why_node_chooses(Node *node, Query *query)
{
	ListCell *lc;

	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->tablesample ? "it reads a sample"
													 : NULL;
	if (IsA(node, SetOperationStmt) ||
		(IsA(node, Aggref) &&
		 ignores_order(((Aggref *) node)->aggfnoid, NUMERICOID, InvalidOid)))
		return NULL;
	if (!IsA(node, Query))
		return why_node_varies(node, query);

	foreach(lc, ((Query *) node)->rowMarks)
	{
		if (lfirst_node(RowMarkClause, lc)->waitPolicy == LockWaitSkip)
			return "it skips locked rows";
	}
	return why_level_chooses((Query *) node);
}

static bool
inspect(Node *node, Inspection *inspection)
{
	Inspection below = {(Query *) node, NULL, inspection->is_lenient};

	if (node == NULL)
		return false;
	inspection->reason = inspection->is_lenient
							 ? why_node_chooses(node, inspection->query)
							 : why_node_varies(node, inspection->query);
	if (inspection->reason != NULL)
		return true;
	if (IsA(node, RangeTblEntry))
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, inspect, inspection);

	query_tree_walker(below.query, inspect, &below, QTW_EXAMINE_RTES_BEFORE);
	inspection->reason = below.reason;
	return below.reason != NULL;
}

/* Returns NULL if the query may be evaluated twice. */
const char *
why_not_repeatable(Query *query)
{
	Inspection inspection = {query, NULL};

	if (contain_volatile_functions((Node *) query))
		return "it calls a volatile function";
	inspect((Node *) query, &inspection);
	return inspection.reason;
}

/*
 * The same for a query without volatile functions that several packages would
 * each evaluate.  Returns NULL unless they could get other rows than each other.
 */
const char *
why_rows_may_vary(Query *query)
{
	Inspection inspection = {query, NULL, true};

	inspect((Node *) query, &inspection);
	return inspection.reason;
}
