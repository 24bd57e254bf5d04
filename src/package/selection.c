/*
 * selection.c
 *	  Putting the current package's selection on a rewritten statement.
 *
 * Runs and blocks do that to their own statements before they plan them.  The
 * planner hook serves all queries inside a package, also those of functions: it
 * expands in_package(), and refuses to change a key.
 */
#include "postgres.h"

#include "catalog/pg_opfamily.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/footprint.h"
#include "analysis/joins.h"
#include "package/current.h"
#include "package/guard.h"
#include "package/in_package.h"
#include "package/selection.h"

static planner_hook_type next_planner;

Dependence
statement_dependence(const Split *split, bool has_parameters)
{
	if (has_parameters ||
		selects_by_in_package(split->statement, split->problem == NULL))
		return DEPENDS_AS_WRITTEN;
	if (split->reads > 0 || split->is_driven)
		return DEPENDS_BY_SOURCE;
	return asks_for_package(split->statement) ? DEPENDS_AS_WRITTEN
											  : DEPENDS_UNSEEN;
}

/* As in: "orders" by company, year */
char *
cut_description(const Partitioning *partitioning)
{
	return psprintf("\"%s\" by %s", get_rel_name(partitioning->source),
					keys_sql(partitioning->keys));
}

/* "hint" may be NULL. */
void
refuse_split(const Partitioning *partitioning, const char *problem,
			 const char *hint)
{
	ereport(
		ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot cut %s: %s", cut_description(partitioning), problem),
		errdetail("The result could differ from that of the statement alone."),
		hint ? errhint("%s", hint) : 0);
}

/*
 * The planner wants the source of MERGE to be one relation or one join.  So a
 * relation gets its condition from a join with a single empty row.
 */
static void
restrict_merge_source(Query *merge, Expr *condition)
{
	JoinExpr *join = makeNode(JoinExpr);

	merge->rtable = lappend(merge->rtable, empty_entry());
	join->jointype = JOIN_INNER;
	join->larg = linitial(merge->jointree->fromlist);
	join->rarg = (Node *) entry_reference(list_length(merge->rtable));
	join->quals = (Node *) condition;
	merge->jointree->fromlist = list_make1(join);
}

/* Let a level see only the rows of one entry that meet a condition. */
static void
restrict_reading(Query *query, Index rti, Expr *condition)
{
	/* The table that MERGE changes is not in the join tree yet. */
	if (rti == query->resultRelation || rti == merge_target(query))
		query->jointree->quals =
			make_and_qual(query->jointree->quals, (Node *) condition);
	else if (query->commandType == CMD_MERGE &&
			 IsA(linitial(query->jointree->fromlist), RangeTblRef))
		restrict_merge_source(query, condition);
	else
		restrict_entry(query, rti, list_make1(condition));
}

static Operands *
entry_operands(const Tracking *tracking, const Confinement *confinement)
{
	List **carriers =
		carriers_in_level(tracking, confinement->carriers, confinement->rti);
	Operands *operands = palloc0(sizeof(Operands));

	for (int n = 0; n < tracking->nkeys; n++)
		operands_add(operands, ((Key *) list_nth(tracking->tracked, n))->name,
					 ((Carrier *) linitial(carriers[n]))->expr);
	return operands;
}

/* Can the package's condition be put on these columns without a cast? */
static bool
takes_condition(const Split *split, const Confinement *follower)
{
	const Partitioning *partitioning = current_package->partitioning;
	bool only_compares = !has_method(partitioning, METHOD_HASH) &&
						 !has_method(partitioning, METHOD_PARTITION);

	/* NOT MATCHED BY SOURCE tests the whole row of a source that stands by itself. */
	if (merge_changes_unmatched_rows(follower->query) ||
		!carries_keys(&split->tracking, follower->carriers) ||
		rt_fetch(follower->rti, follower->query->rtable)->rtekind !=
			RTE_RELATION)
		return false;

	for (int n = 0; n < split->tracking.nkeys; n++)
	{
		Key *key = list_nth(split->tracking.tracked, n);
		Node *column =
			(Node *) ((Carrier *) linitial(follower->carriers[n]))->expr;

		if (!IsA(column, Var) ||
			(getBaseType(exprType(column)) != key->type->type_id &&
			 !(only_compares && key->type->btree_opf == INTEGER_BTREE_FAM_OID)))
			return false;
	}
	return true;
}

/* Let only the package that would hold a NULL key get rows from a level. */
static void
gate_level(const Tracking *tracking, Query *query)
{
	Operands nulls = {0};
	CaseExpr *limit = makeNode(CaseExpr);
	CaseWhen *holder = makeNode(CaseWhen);

	for (int n = 0; n < tracking->nkeys; n++)
	{
		Key *key = list_nth(tracking->tracked, n);

		operands_add(
			&nulls, key->name,
			(Expr *) makeNullConst(key->type->type_id, -1, key->collation));
	}
	holder->expr = current_predicate(&nulls);
	holder->result = query->limitCount
						 ? (Expr *) query->limitCount
						 : (Expr *) makeNullConst(INT8OID, -1, InvalidOid);
	limit->casetype = INT8OID;
	limit->args = list_make1(holder);
	limit->defresult =
		(Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
						   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	if (query->limitCount == NULL)
		query->limitOption = LIMIT_OPTION_COUNT;
	query->limitCount = (Node *) limit;
}

/* Let a statement that has no split_problem() see just the current package. */
void
select_package(const Split *split, bool with_followers)
{
	ListCell *lc;

	Assert(split->problem == NULL);
	foreach(lc, split->confinements)
	{
		Confinement *confinement = lfirst(lc);
		Role role = confinement->role;
		Expr *predicate;

		if (role == ROLE_GATED)
			gate_level(&split->tracking, confinement->query);
		if (role != ROLE_DRIVER && role != ROLE_PARTNER &&
			!(role == ROLE_FOLLOWER && with_followers &&
			  takes_condition(split, confinement)))
			continue;

		predicate =
			current_predicate(entry_operands(&split->tracking, confinement));
		if (role == ROLE_DRIVER &&
			confinement->rti == confinement->query->resultRelation)
			guard_against_triggers(confinement->query, predicate);
		restrict_reading(confinement->query, confinement->rti, predicate);
	}
	ignore_in_package(split->statement);
}

/* Expand the statement's calls of in_package(), which must test every key. */
void
select_as_written(Query *statement, bool has_parameters)
{
	List *tested = expand_in_package(statement);
	ListCell *lc;

	if (has_parameters || (tested == NIL && asks_for_package(statement)))
		return;
	foreach(lc, current_package->partitioning->keys)
	{
		if (!list_member_ptr(tested, lfirst(lc)))
			ereport(
				ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the statement does not test the key \"%s\"",
					   ((Key *) lfirst(lc))->name),
				errdetail(
					"Packages that differ only in that key would repeat the same work."),
				errhint("Pass every key to partexec.in_package()."));
	}
}

static Expr *
filter_condition(const Filter *filter, Oid source, const Confinement *driver)
{
	Oid relid = rte_relation(rt_fetch(driver->rti, driver->query->rtable));
	Operands operands = {0};
	ListCell *lc;

	foreach(lc, filter->keys)
	{
		Expr *column =
			beneath_simple_views(((Key *) lfirst(lc))->expr, source, relid);

		ChangeVarNodes((Node *) column, 1, (int) driver->rti, 0);
		operands_add(&operands, ((Key *) lfirst(lc))->name, column);
	}
	return term_predicate(filter->keys, filter->term, &operands);
}

/*
 * Put masks and a delta on the readings of the source that the statement's rows
 * stem from, whatever the strategy.  Returns whether there is such a reading.
 */
bool
select_by_filters(Query *statement, Oid source, List *filters)
{
	bool placed = false;
	ListCell *lc;
	ListCell *filter;

	foreach(lc,
			split_statement(statement, source, NIL, NIL, NULL)->confinements)
	{
		Confinement *driver = lfirst(lc);

		if (!driver->is_source)
			continue;
		if (merge_changes_unmatched_rows(driver->query) &&
			driver->rti != merge_target(driver->query))
			ereport(
				ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"MERGE would take the rows that a mask or a delta hides as not matched by source"));
		foreach(filter, filters)
			restrict_reading(driver->query, driver->rti,
							 filter_condition(lfirst(filter), source, driver));
		placed = true;
	}
	return placed;
}

static PlannedStmt *
selection_planner(Query *parse, const char *text, int options,
				  ParamListInfo parameters)
{
	const char *key;
	bool expanded;
	PlannedStmt *plan;

	if (current_package == NULL)
		return next_planner(parse, text, options, parameters);

	key = current_package->may_move_keys
			  ? NULL
			  : assigned_key(parse, current_package->partitioning);
	if (key != NULL)
		refuse_assigned_key(key);
	expanded = expand_in_package(parse) != NIL;
	plan = next_planner(parse, text, options, parameters);

	/*
	 * What in_package() may do depends on the current user.  A plan that reads
	 * no table has no inlined call to fear, and must stay unmarked, or PL/pgSQL
	 * would not evaluate its expressions the fast way.
	 */
	plan->dependsOnRole |= expanded || plan->relationOids != NIL;
	return plan;
}

planner_hook_type
with_selection(planner_hook_type planner)
{
	next_planner = planner;
	return selection_planner;
}
