/*
 * problems.c
 *	  Why a statement whose keys have been traced must not be split after all.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/rls.h"

#include "analysis/lineage.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "package/split.h"
#include "support/sql.h"

/*
 * Packages are made for the rows that a SELECT shows.  A view's owner may see
 * more, and so may an UPDATE or DELETE that reads no column.
 */
static bool
reaches_hidden_rows(const Confinement *driver, Oid source)
{
	RangeTblEntry *rte = rt_fetch(driver->rti, driver->query->rtable);
	Query *select;
	List *policies;

	if (rte->rtekind != RTE_RELATION ||
		check_enable_rls(rte->relid, InvalidOid, true) != RLS_ENABLED)
		return false;
	if (OidIsValid(rte_check_as_user(driver->query, rte)) &&
		rte_check_as_user(driver->query, rte) != GetUserId())
		return rte->relid == source;

	select = linitial(QueryRewrite(
		sql_analyze(psprintf("SELECT FROM %s", relation_sql_name(rte->relid)))
			->query));
	policies = rt_fetch(1, select->rtable)->securityQuals;
	ChangeVarNodes((Node *) policies, 1, (int) driver->rti, 0);
	return !predicate_implied_by(policies, rte->securityQuals, false);
}

static const char *
column_name(Query *query, const Var *var)
{
	return quote_identifier(get_rte_attribute_name(
		rt_fetch(var->varno, query->rtable), var->varattno));
}

static const char *
describe_entry(Query *query, const TargetEntry *entry)
{
	Node *expr = strip_relabel(on_scanned_columns(query, (Node *) entry->expr));
	List *vars = pull_vars_of_level(expr, 0);

	if (vars == NIL)
		return "an expression";
	if (IsA(expr, Var))
		return column_name(query, linitial(vars));
	return psprintf("an expression of %s", column_name(query, linitial(vars)));
}

/* The columns of GROUP BY, DISTINCT or PARTITION BY, for a message. */
static char *
clause_columns(Query *query, List *clauses)
{
	char *names = NULL;
	ListCell *lc;

	foreach(lc, clauses)
	{
		const char *name = describe_entry(
			query, get_sortgroupclause_tle(lfirst(lc), query->targetList));

		names = names ? psprintf("%s, %s", names, name) : pstrdup(name);
	}
	return names;
}

static const char *
describe_spanning(const Split *split)
{
	Query *query = split->spanning_level;
	List *clauses =
		strcmp(split->spanning, "GROUP BY") == 0   ? query->groupClause
		: strcmp(split->spanning, "DISTINCT") == 0 ? query->distinctClause
												   : NIL;

	if (clauses == NIL)
		return psprintf("%s spans packages", split->spanning);
	return psprintf("%s%s %s spans packages", split->spanning,
					clauses == query->distinctClause ? " on" : "",
					clause_columns(query, clauses));
}

/* Why the selection cannot be put on the statement, or NULL. */
const char *
split_problem(const Split *split)
{
	ListCell *lc;

	if (split->problem != NULL)
		return split->problem;
	if (split->spanning != NULL)
		return describe_spanning(split);

	foreach(lc, split->confinements)
	{
		Confinement *confinement = lfirst(lc);

		if (confinement->is_source &&
			reaches_hidden_rows(confinement, split->source))
			return "the statement can reach rows that row security hides from a SELECT";
	}
	return NULL;
}

typedef struct Repetition
{
	const Split *split;
	const char *reason;
} Repetition;

static bool
is_gated(const Split *split, Query *query)
{
	return confinement_of(split, query, 0, false) != NULL;
}

static const char *
entry_repetition(const Split *split, RangeTblEntry *rte)
{
	Node *inputs =
		(Node *) list_make3(rte->functions, rte->values_lists, rte->tablefunc);
	ListCell *lc;

	if (!rte->lateral && contain_volatile_functions(inputs))
		return "it calls a volatile function in FROM";
	if (rte->tablesample == NULL)
		return NULL;

	foreach(lc, split->confinements)
	{
		Confinement *driver = lfirst(lc);

		if (driver->role == ROLE_DRIVER &&
			rt_fetch(driver->rti, driver->query->rtable) == rte)
			return NULL;
	}
	return "it reads a sample";
}

static bool
find_repetition(Node *node, Repetition *found)
{
	const Split *split = found->split;
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		found->reason = entry_repetition(split, (RangeTblEntry *) node);
		return found->reason != NULL;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_repetition, found);
	if (is_gated(split, query))
		return false;

	/* A correlated subquery is evaluated for each row in any case. */
	if (driven_carriers(split, query) == NULL && !is_correlated(query))
	{
		if (contain_volatile_functions(node))
			found->reason = "it calls a volatile function";
		else if (!list_member_ptr(split->followed, query))
			found->reason = why_rows_may_vary(query);
		if (found->reason != NULL || !list_member_ptr(split->followed, query))
			return found->reason != NULL;
	}
	return query_tree_walker(query, find_repetition, found,
							 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
}

/*
 * Every package evaluates anew what no driver leads to.  Says why that could
 * give each of them another result, or returns NULL.
 */
const char *
split_repetition(const Split *split)
{
	Repetition found = {split};

	if (!find_repetition((Node *) split->statement, &found))
		return NULL;
	return psprintf(
		"every package would evaluate a part of the statement anew, and %s",
		found.reason);
}
