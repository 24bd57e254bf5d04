/*
 * selection.c
 *	  The planner hook that ties a package's statements to the package.
 *
 * Outside a package the hook does nothing.  Inside, it expands in_package() in
 * every query.  To the run's own statements, which it knows by their text's
 * address, it adds the selection unless they name the package themselves.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "analysis/joins.h"
#include "analysis/reads.h"
#include "internals/compat.h"
#include "package/current.h"
#include "package/guard.h"
#include "package/in_package.h"
#include "package/selection.h"

static planner_hook_type next_planner;
static Selection *expected = NULL;

/* Announce the statement that is about to run, and its spool, if it has one. */
void
selection_expect(Selection *selection, Spool *spool)
{
	expected = selection;
	spool_to_scan = spool;
	if (selection != NULL)
		selection->routing = spool ? routing_through(spool) : (Routing){0};
}

/* Plan a statement's rewritten queries, to learn what a spool could do for it. */
void
selection_probe(Selection *selection, List *queries, ParamListInfo parameters,
				Routing *probe)
{
	Cost cost = 0;
	ListCell *lc;

	expected = selection;
	selection->routing = *probe;
	foreach(lc, copyObject(queries))
		cost += pg_plan_query(lfirst(lc), selection->text, 0, parameters)
					->planTree->total_cost;
	expected = NULL;

	*probe = selection->routing;
	probe->plan_cost = cost;
}

/*
 * Packages are made for the rows that a SELECT shows.  A view's owner may see
 * more, and so may an UPDATE or DELETE that reads no column.
 */
static bool
reaches_hidden_rows(const SourceUse *use)
{
	RangeTblEntry *rte = rt_fetch(use->rti, use->query->rtable);
	Query *select;
	List *policies;

	if (rte->rtekind != RTE_RELATION ||
		check_enable_rls(rte->relid, InvalidOid, true) != RLS_ENABLED)
		return false;
	if (OidIsValid(rte_check_as_user(use->query, rte)) &&
		rte_check_as_user(use->query, rte) != GetUserId())
		return rte->relid == use->source;

	select = linitial(QueryRewrite(
		sql_analyze(psprintf("SELECT FROM %s", relation_sql_name(rte->relid)))
			->query));
	policies = rt_fetch(1, select->rtable)->securityQuals;
	ChangeVarNodes((Node *) policies, 1, (int) use->rti, 0);
	return !predicate_implied_by(policies, rte->securityQuals, false);
}

/* Why the selection cannot be put on the source, or NULL. */
const char *
selection_problem(Query *statement, const SourceUse *use, bool has_target)
{

	if (use->problem != NULL)
		return use->problem;
	if (use->spanning != NULL)
		return psprintf("%s spans packages", use->spanning);

	if (reaches_hidden_rows(use))
		return "it can reach rows of the source that row security hides from a SELECT";

	/* A run into a target has one snapshot for all packages. */
	return has_target ? NULL : reads_own_writes(statement);
}

void
refuse_selection(const char *problem)
{
	ereport(
		ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot run the statement in packages: %s", problem),
		errdetail("The result could differ from that of the statement alone."),
		errhint(
			"Choose another key, or write partexec.in_package() where the selection belongs."));
}

static Operands *
source_operands(const SourceUse *use, List *keys)
{
	Oid relid = rte_relation(rt_fetch(use->rti, use->query->rtable));
	Operands *operands = palloc0(sizeof(Operands));
	ListCell *lc;

	foreach(lc, keys)
	{
		AttrNumber attnum = source_column(
			use, current_package->partitioning->source, lfirst(lc));

		operands_add(operands, ((Key *) lfirst(lc))->name,
					 (Expr *) column_var(relid, use->rti, attnum));
	}
	return operands;
}

/*
 * The planner wants the source of MERGE to be one relation or one join.  So a
 * relation gets its condition from a join with a single empty row.
 */
static void
restrict_merge_source(Query *merge, Expr *condition)
{
	RangeTblEntry *one_row = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	JoinExpr *join = makeNode(JoinExpr);

	one_row->rtekind = RTE_RESULT;
	one_row->eref = makeAlias("*RESULT*", NIL);
	merge->rtable = lappend(merge->rtable, one_row);
	reference->rtindex = list_length(merge->rtable);

	join->jointype = JOIN_INNER;
	join->larg = linitial(merge->jointree->fromlist);
	join->rarg = (Node *) reference;
	join->quals = (Node *) condition;
	merge->jointree->fromlist = list_make1(join);
}

/* Let the statement see only the current package's rows of the source. */
void
select_on_source(const SourceUse *use, bool filters_only)
{
	Query *query = use->query;
	List *conditions = NIL;
	ListCell *lc;

	if (!filters_only)
	{
		conditions = list_make1(current_predicate(
			source_operands(use, current_package->partitioning->keys)));
		if (use->rti == query->resultRelation)
			guard_against_triggers(query, linitial(conditions));
	}
	foreach(lc, current_package->filters)
		conditions =
			lappend(conditions,
					current_filter_predicate(
						foreach_current_index(lc),
						source_operands(use, ((Filter *) lfirst(lc))->keys)));

	/* The table that MERGE changes is not in the join tree yet. */
	if (use->rti == query->resultRelation || use->rti == merge_target(query))
		query->jointree->quals = make_and_qual(
			query->jointree->quals, (Node *) make_ands_explicit(conditions));
	else if (merge_changes_unmatched_rows(query))
		refuse_selection(
			"MERGE would take the rows that a mask or a delta hides as not matched by source");
	else if (query->commandType == CMD_MERGE &&
			 IsA(linitial(query->jointree->fromlist), RangeTblRef))
		restrict_merge_source(query, make_ands_explicit(conditions));
	else
		restrict_entry(query, use->rti, conditions);
}

/*
 * The target's columns for keys, in a statement that the rewriter has finished.
 */
static Operands *
target_operands(Query *insert, Oid target, List *keys)
{
	SourceUse written = {.query = insert, .rti = insert->resultRelation};
	Oid relid = rt_fetch(insert->resultRelation, insert->rtable)->relid;
	Operands *operands = palloc0(sizeof(Operands));
	ListCell *lc;

	foreach(lc, keys)
	{
		Key column = {((Key *) lfirst(lc))->name,
					  get_attnum(target, ((Key *) lfirst(lc))->name)};

		operands_add(
			operands, column.name,
			(Expr *) column_var(relid, written.rti,
								source_column(&written, target, &column)));
	}
	return operands;
}

static void
guard_slice(Query *insert, Oid target)
{
	bool consulted = current_package->consulted;
	List *conditions = list_make1(current_predicate(
		target_operands(insert, target, current_package->partitioning->keys)));
	ListCell *lc;

	/* An upsert deletes nothing; it must only keep off other packages' rows. */
	foreach(lc, insert->onConflict == NULL ? current_package->filters : NIL)
	{
		Filter *mask = lfirst(lc);

		conditions = lappend(
			conditions,
			term_predicate(mask->keys, mask->term,
						   target_operands(insert, target, mask->keys)));
	}
	guard_written_rows(
		insert, list_length(conditions) > 1 ? GUARD_MASKED_SLICE : GUARD_SLICE,
		make_ands_explicit(conditions));
	current_package->consulted = consulted;
}

static void
select_as_written(Query *statement, Selection *selection, const SourceUse *use)
{
	List *tested;
	ListCell *lc;

	selection->tie = TIE_WRITTEN;
	selection->spanning = use->spanning;

	/* $n cannot say where a mask or a delta belongs. */
	if (!calls_in_package(statement) && use->query != NULL &&
		current_package->filters != NIL)
		select_on_source(use, true);

	tested = expand_in_package(statement);
	foreach(lc, selection->has_parameters ? NIL
										  : current_package->partitioning->keys)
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

/* Judge one of the run's statements, and tie it to the current package. */
void
select_package(Query *statement, Selection *selection)
{
	const Partitioning *partitioning = current_package->partitioning;
	SourceUse *use;
	const char *problem;

	if (partitioning->ncuts == 0)
	{
		selection->tie = TIE_WRITTEN;
		return;
	}

	use = find_source(statement, partitioning->source, partitioning->keys);
	if (selection->has_parameters || selects_by_in_package(statement, use))
		select_as_written(statement, selection, use);
	else if (use->reads == 0)
		selection->tie = asks_for_package(statement) ? TIE_WRITTEN : TIE_NONE;
	else if ((problem = selection_problem(
				  statement, use, OidIsValid(selection->target))) != NULL)
		refuse_selection(problem);
	else
	{
		select_on_source(use, false);
		ignore_in_package(statement);
		selection->tie = TIE_AUTOMATIC;
	}

	if (selection->fills_slice && statement->commandType == CMD_INSERT &&
		statement->canSetTag)
		guard_slice(statement, selection->target);
}

static PlannedStmt *
selection_planner(Query *parse, const char *text, int options,
				  ParamListInfo parameters)
{
	Selection *selection;
	const char *key;
	bool expanded;
	Routing *outer;
	PlannedStmt *plan;

	if (current_package == NULL)
		return next_planner(parse, text, options, parameters);

	selection = expected && expected->text == text ? expected : NULL;
	key = assigned_key(parse, current_package->partitioning);
	if (key != NULL)
		refuse_assigned_key(key);
	if (selection != NULL && !selection->is_selected)
		select_package(parse, selection);
	expanded = expand_in_package(parse) != NIL;

	outer = routing_offer(selection && OidIsValid(selection->routing.relid)
							  ? &selection->routing
							  : NULL);
	PG_TRY();
	{
		plan = next_planner(parse, text, options, parameters);
	}
	PG_FINALLY();
	{
		routing_offer(outer);
	}
	PG_END_TRY();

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
