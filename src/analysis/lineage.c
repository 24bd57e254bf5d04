/*
 * lineage.c
 *	  Following a reference in a query to the thing that it stands for.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/lineage.h"
#include "internals/compat.h"

/*
 * Find the CTE that a range table entry refers to.
 *
 * *levels has the enclosing Querys, innermost first, beginning with the one
 * whose range table has the entry.  It is replaced by a new list that begins
 * with the Query that owns the CTE; the caller's list is left as it is.
 *
 * The self-reference of a recursive CTE finds that CTE, so a caller that
 * descends into the result must look at rte->self_reference.
 */
CommonTableExpr *
cte_of_entry(const RangeTblEntry *rte, List **levels)
{
	ListCell *lc;

	Assert(rte->rtekind == RTE_CTE);

	*levels = list_copy_tail(*levels, (int) rte->ctelevelsup);
	if (*levels == NIL)
		elog(ERROR, "bad levelsup for CTE \"%s\"", rte->ctename);

	foreach(lc, linitial_node(Query, *levels)->cteList)
	{
		CommonTableExpr *cte = lfirst_node(CommonTableExpr, lc);

		if (strcmp(cte->ctename, rte->ctename) == 0)
			return cte;
	}
	elog(ERROR, "could not find CTE \"%s\"", rte->ctename);
}

/*
 * Look through binary-compatible casts and COLLATE clauses, which hand a value
 * on as it is.  The result may have another type and collation than expr.
 */
Node *
strip_relabel(Node *expr)
{
	for (;;)
	{
		if (IsA(expr, RelabelType))
			expr = (Node *) ((RelabelType *) expr)->arg;
		else if (IsA(expr, CollateExpr))
			expr = (Node *) ((CollateExpr *) expr)->arg;
		else
			return expr;
	}
}

/*
 * The expression in a subquery's target list that a Var on that subquery stands
 * for.  Returns NULL for a whole row, or if the Var has another type.
 */
Expr *
output_for_var(Query *query, const Var *var)
{
	TargetEntry *entry = get_tle_by_resno(query->targetList, var->varattno);

	if (entry == NULL || exprType((Node *) entry->expr) != var->vartype)
		return NULL;
	return (Expr *) ungrouped(query, (Node *) entry->expr);
}

/*
 * Is an expression a NOT NULL column of a table, in a query level that has no
 * outer join?
 */
bool
is_never_null(Query *query, Expr *expr)
{
	Var *var = (Var *) strip_relabel((Node *) expr);
	RangeTblEntry *rte;
	ListCell *lc;

	if (!IsA(var, Var) || var->varlevelsup != 0)
		return false;
	foreach(lc, query->rtable)
	{
		rte = lfirst(lc);
		if (rte->rtekind == RTE_JOIN && rte->jointype != JOIN_INNER)
			return false;
	}

	/*
	 * An inheritance child can drop the constraint; a foreign table ignores it.
	 */
	rte = rt_fetch(var->varno, query->rtable);
	if (rte->rtekind != RTE_RELATION || rte->relkind == RELKIND_FOREIGN_TABLE ||
		(rte->relkind != RELKIND_PARTITIONED_TABLE && has_subclass(rte->relid)))
		return false;

	return column_is_never_null(rte->relid, var->varattno);
}

/* Has the node a Var of a query that is more than "depth" levels outside it? */
static bool
looks_outside(Node *node, int *depth)
{
	int inner = *depth + 1;

	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varlevelsup > *depth;
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, looks_outside, &inner, 0);
	return expression_tree_walker(node, looks_outside, depth);
}

/* Does a subquery use columns of a query around it? */
bool
is_correlated(Query *query)
{
	int depth = -1;

	return looks_outside((Node *) query, &depth);
}

/*
 * The query in which an entry's rows are made, or NULL for a table or function.
 * *levels is as for cte_of_entry(), and on return begins with that query.
 */
Query *
query_of_entry(const RangeTblEntry *rte, List **levels)
{
	Query *query;

	if (rte->rtekind == RTE_SUBQUERY)
		query = rte->subquery;
	else if (rte->rtekind == RTE_CTE && !rte->self_reference)
		query = (Query *) cte_of_entry(rte, levels)->ctequery;
	else
		return NULL;
	*levels = lcons(query, list_copy(*levels));
	return query;
}

/* What a query returns: its target list, or the RETURNING clause. */
List *
outputs_of(const Query *query)
{
	return query->commandType == CMD_SELECT ? query->targetList
											: query->returningList;
}

/*
 * Follow an expression that is just a column through subqueries and WITH, to the
 * Var of a table.  *levels is as for query_of_entry().  Returns NULL if the
 * value is computed on the way.
 */
Var *
column_origin(Node *expr, List **levels)
{
	for (;;)
	{
		Query *query = linitial(*levels);
		Var *var = (Var *) strip_relabel(on_scanned_columns(query, expr));
		RangeTblEntry *rte;
		TargetEntry *output;

		if (!IsA(var, Var) || var->varlevelsup != 0 ||
			query->setOperations != NULL)
			return NULL;
		rte = rt_fetch(var->varno, query->rtable);
		if (rte->rtekind == RTE_RELATION)
			return var;

		query = query_of_entry(rte, levels);
		output =
			query ? get_tle_by_resno(outputs_of(query), var->varattno) : NULL;
		if (output == NULL)
			return NULL;
		expr = (Node *) output->expr;
	}
}

/* Do the level's rows come in an order that an ORDER BY, here or beneath, sets? */
static bool
level_is_ordered(List *levels, List **seen)
{
	Query *query = linitial(levels);
	ListCell *lc;

	check_stack_depth();
	if (query->sortClause != NIL || list_member_ptr(*seen, query))
		return query->sortClause != NIL;

	*seen = lappend(*seen, query);
	foreach(lc, query->rtable)
	{
		List *inner = levels;

		if (query_of_entry(lfirst(lc), &inner) && level_is_ordered(inner, seen))
			return true;
	}
	return false;
}

/* "levels" has the query, and then those around it. */
bool
rows_are_ordered(List *levels)
{
	List *seen = NIL;

	return level_is_ordered(levels, &seen);
}
