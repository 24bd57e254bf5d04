/*
 * split.c
 *	  Can a statement be run on one package of its source at a time?
 *
 * It can if every row that it returns or writes stems from source rows of one
 * package.  The check picks a reading of the source as the driver, and follows
 * the keys from there up through the levels of the rewritten query, so it sees
 * through views.  Each branch of a set operation has a driver of its own.  What
 * is joined to a driver on the key is found by follow.c.
 *
 * Packages repeat this to learn where their selection belongs.  They take all
 * bounds to fit, so no choice of an entry may depend on a coarse carrier.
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

/* Like lappend(), but a Savepoint's copy of the list stays as it is. */
List *
appended(List *list, void *item)
{
	return lappend(list_copy(list), item);
}

static void
note_problem(Tracer *tracer, const char *problem)
{
	if (tracer->split->problem == NULL)
		tracer->split->problem = problem;
}

void
note_confinement(Tracer *tracer, Role role, Query *query, Index rti,
				 List **carriers)
{
	Confinement *confinement = palloc(sizeof(Confinement));

	*confinement = (Confinement){role, query, rti, carriers,
								 role == ROLE_DRIVER && !tracer->stands_in};
	tracer->split->confinements =
		appended(tracer->split->confinements, confinement);
}

/* The carriers of an entry that holds one package's rows only, or NULL. */
List **
carriers_of_part(const Tracer *tracer, const RangeTblEntry *rte)
{
	List *levels = tracer->levels;
	CommonTableExpr *cte =
		rte->rtekind == RTE_CTE ? cte_of_entry(rte, &levels) : NULL;
	ListCell *lc;

	foreach(lc, tracer->ctes)
	{
		if (((DrivenCte *) lfirst(lc))->cte == cte)
			return ((DrivenCte *) lfirst(lc))->outputs;
	}
	foreach(lc, tracer->parts)
	{
		if (((Part *) lfirst(lc))->relid == rte_relation(rte))
			return ((Part *) lfirst(lc))->carriers;
	}
	return NULL;
}

/* "levels" begins with the query that has the WITH clause. */
static List **
drive_cte(Tracer *tracer, CommonTableExpr *cte, List *levels)
{
	DrivenCte *driven = palloc(sizeof(DrivenCte));
	List *outer = tracer->levels;

	if (cte->cterecursive)
		note_problem(tracer,
					 psprintf("WITH query \"%s\" is recursive", cte->ctename));
	if (cte->cterefcount > 1 &&
		(tracer->role != ROLE_DRIVER || tracer->stands_in))
		note_problem(tracer, "another part of it shares a WITH query");

	tracer->levels = levels;
	*driven = (DrivenCte){cte, drive_query(tracer, (Query *) cte->ctequery)};
	tracer->levels = outer;
	if (driven->outputs == NULL)
	{
		note_problem(
			tracer,
			psprintf(
				"every package would repeat the changes of WITH query \"%s\"",
				cte->ctename));
		driven->outputs = carriers_create(tracer->tracking);
	}
	tracer->ctes = appended(tracer->ctes, driven);
	return driven->outputs;
}

/* Returns the carriers of an entry that leads to the source. */
static List **
drive_entry(Tracer *tracer, Query *query, Index rti)
{
	RangeTblEntry *rte = rt_fetch(rti, query->rtable);
	List **carriers = carriers_of_part(tracer, rte);

	if (carriers == NULL && rte->rtekind == RTE_CTE)
	{
		List *levels = tracer->levels;
		CommonTableExpr *cte = cte_of_entry(rte, &levels);

		carriers = drive_cte(tracer, cte, levels);
	}
	if (carriers != NULL)
	{
		tracer->accounted = appended(tracer->accounted, rte);
		note_confinement(tracer, ROLE_PART, query, rti, carriers);
		return carriers;
	}
	if (rte_relation(rte) != tracer->relid)
		return drive_query(tracer, rte->subquery);

	note_confinement(tracer, tracer->role, query, rti, tracer->carriers);
	if (rte->rtekind == RTE_SUBQUERY)
		follow_output(tracer, rte->subquery, tracer->carriers);
	return tracer->carriers;
}

/* Begin an attempt, whose own problems are then all that the Split shows. */
Savepoint
begin_attempt(Tracer *tracer, Tracking *exact)
{
	Savepoint before = {*tracer, *tracer->split};

	*exact = *tracer->tracking;
	exact->fits = NULL;
	tracer->tracking = exact;
	tracer->split->problem = tracer->split->spanning = NULL;
	return before;
}

/* Keep what the attempt has found if it has met no problem and is wanted. */
bool
end_attempt(Tracer *tracer, const Savepoint *before, bool is_wanted)
{
	Split *split = tracer->split;
	Tracer after = *tracer;
	bool keeps = is_wanted && split->problem == NULL && split->spanning == NULL;

	*tracer = before->tracer;
	if (!keeps)
	{
		*split = before->split;
		return false;
	}
	tracer->ctes = after.ctes;
	tracer->accounted = after.accounted;
	split->problem = before->split.problem;
	split->spanning = before->split.spanning;
	split->spanning_level = before->split.spanning_level;
	return true;
}

bool
is_joined_on_key(const Tracer *tracer, List **carriers, List **joined)
{
	return carriers != NULL &&
		   carries_keys_or_row(
			   tracer->tracking,
			   carriers_in_both(tracer->tracking, carriers, joined));
}

/*
 * Cut a second reading of the source as well, if only its rows of the driver's
 * package can meet the driver's.  "joined" has the entry's columns that equal
 * the driver's carriers.  Returns the entry's carriers, or NULL.
 */
List **
drive_partner(Tracer *tracer, Query *query, Index rti, List **joined)
{
	Tracking exact;
	Savepoint before;
	List **carriers;

	if (!carries_keys_or_row(tracer->tracking, joined) ||
		entry_lead(tracer, rt_fetch(rti, query->rtable)) == LEADS_NOWHERE)
		return NULL;

	before = begin_attempt(tracer, &exact);
	tracer->role = ROLE_PARTNER;
	carriers = drive_entry(tracer, query, rti);
	return end_attempt(tracer, &before,
					   is_joined_on_key(tracer, carriers, joined))
			   ? carriers
			   : NULL;
}

/* The same for the subquery of IN. */
bool
drive_partner_query(Tracer *tracer, Query *query, List **joined)
{
	Tracking exact;
	Savepoint before;

	if (!carries_keys_or_row(tracer->tracking, joined) ||
		query_lead(tracer, query) == LEADS_NOWHERE)
		return false;

	before = begin_attempt(tracer, &exact);
	tracer->role = ROLE_PARTNER;
	return end_attempt(
		tracer, &before,
		is_joined_on_key(tracer, drive_query(tracer, query), joined));
}

/* A row of the table that is changed must meet the rows of one package only. */
static void
check_changed_table(Tracer *tracer, Query *query, Index driver, List **carriers)
{
	Index changed = query->commandType == CMD_MERGE ? merge_target(query)
													: query->resultRelation;

	if (driver == changed && merge_inserts(query))
		note_problem(tracer,
					 "MERGE would insert rows that match in another package");
	if (driver != changed && merge_changes_unmatched_rows(query))
		note_problem(
			tracer,
			"MERGE would take rows that match in another package as not matched by source");

	/* A row that two packages delete is gone all the same. */
	if (driver == changed || query->commandType == CMD_SELECT ||
		query->commandType == CMD_INSERT ||
		(query->commandType == CMD_DELETE && query->returningList == NIL))
		return;

	if (!carries_keys_or_row(
			tracer->tracking,
			carriers_without_columns(
				tracer->tracking,
				carriers_of_entry(tracer->tracking, carriers, changed),
				columns_assigned(query))))
		note_problem(
			tracer,
			psprintf(
				"a row of \"%s\" could be joined to several packages",
				get_rel_name(
					rt_fetch(query->resultRelation, query->rtable)->relid)));
}

/* Note which columns of the rows that a level inserts get the keys. */
static void
note_inserted(Tracer *tracer, Query *query, List **carriers)
{
	List **inserted = NULL;
	ListCell *lc;

	if (query->commandType == CMD_INSERT)
		inserted = carriers_of_output(tracer->tracking, query, carriers,
									  query->targetList);
	foreach(lc, query->mergeActionList)
	{
		MergeAction *action = lfirst(lc);
		List **of_action = carriers_of_output(tracer->tracking, query, carriers,
											  action->targetList);

		if (action->commandType == CMD_INSERT)
			inserted = inserted ? carriers_in_both(tracer->tracking, inserted,
												   of_action)
								: of_action;
	}
	if (inserted != NULL)
		note_confinement(tracer, ROLE_INSERTED, query, query->resultRelation,
						 inserted);
}

static List **
drive_from_clause(Tracer *tracer, Query *query, Index driver)
{
	List *conditions = NIL;
	List **carriers = carriers_in_level(
		tracer->tracking, drive_entry(tracer, query, driver), driver);
	ListCell *lc;

	if (walk_joins((Node *) query->jointree, driver, &conditions))
		note_problem(tracer, "it is on the nullable side of a join");

	/* What the statement's own text tests with in_package() is a key too. */
	foreach(lc, conditions)
	{
		FuncExpr *call = lfirst(lc);

		if (tracer->tracking->nkeys == 1 && tracer->tracking->trusts_calls &&
			is_in_package_call((Node *) call))
			carriers[0] = add_carrier(
				carriers[0],
				(Expr *) on_scanned_columns(query, llast(call->args)), NULL);
	}

	carriers = follow_level(tracer, query, carriers, driver);
	check_changed_table(tracer, query, driver, carriers);
	note_inserted(tracer, query, carriers);
	return carriers;
}

static bool
is_grouping_key(Expr *expr, Oid eqop, void *carrier)
{
	return equal(expr, carrier);
}

/* In a subtotal, a column that its grouping set leaves out is NULL. */
static List *
outputs_in_every_row(Query *query)
{
	List *outputs = NIL;
	ListCell *lc;

	if (query->commandType != CMD_SELECT)
		return query->returningList;

	foreach(lc, query->targetList)
	{
		TargetEntry *output = lfirst(lc);

		if (query->groupingSets == NIL ||
			(output->ressortgroupref != 0 &&
			 get_sortgroupref_clause_noerr(output->ressortgroupref,
										   query->groupClause) != NULL &&
			 !grouping_sets_omit_key(query, is_grouping_key,
									 ungrouped(query, (Node *) output->expr))))
			outputs = lappend(outputs, output);
	}
	return outputs;
}

/* RETURNING shows new values, and MERGE also rows that have matched nothing. */
static List **
carriers_after_change(const Tracking *tracking, Query *query, List **carriers)
{
	if (query->commandType == CMD_SELECT || query->commandType == CMD_DELETE)
		return carriers;
	if (query->commandType != CMD_UPDATE)
		return carriers_create(tracking);
	return carriers_in_level(
		tracking,
		carriers_without_columns(
			tracking,
			carriers_of_entry(tracking, carriers, query->resultRelation),
			((Access *) linitial(footprint_in_depth((Node *) query)->writes))
				->columns),
		query->resultRelation);
}

/* Returns the carriers of a query's output, or NULL if nothing drives it. */
List **
drive_query(Tracer *tracer, Query *query)
{
	Split *split = tracer->split;
	List *outer = tracer->levels;
	DrivenLevel *level = palloc0(sizeof(DrivenLevel));
	const char *spanning;
	Index driver;
	ListCell *lc;

	check_stack_depth();
	tracer->levels = lcons(query, list_copy(outer));
	foreach(lc, query->cteList)
	{
		CommonTableExpr *cte = lfirst(lc);

		if (castNode(Query, cte->ctequery)->commandType != CMD_SELECT)
			(void) drive_cte(tracer, cte, tracer->levels);
	}

	level->query = query;
	if (query->setOperations != NULL &&
		branch_leads(tracer, query, query->setOperations))
		level->carriers = drive_set_operation(tracer, query);
	else if ((driver = choose_driver(tracer, query)) != 0)
		level->carriers = drive_from_clause(tracer, query, driver);
	tracer->levels = outer;
	if (level->carriers == NULL)
		return NULL;

	split->driven = appended(split->driven, level);
	spanning = clause_spanning_keys(tracer->tracking, query, level->carriers);
	if (spanning != NULL && split->spanning == NULL)
	{
		split->spanning = spanning;
		split->spanning_level = query;
	}
	if (outputs_in_every_row(query) == NIL)
		return carriers_create(tracer->tracking);
	return carriers_of_output(
		tracer->tracking, query,
		carriers_after_change(tracer->tracking, query, level->carriers),
		outputs_in_every_row(query));
}

/* Every reference to what holds one package's rows must need just those. */
static void
check_parts_accounted(Tracer *tracer, const Footprint *footprint)
{
	ListCell *driven;
	ListCell *lc;

	foreach(driven, tracer->ctes)
	{
		CommonTableExpr *cte = ((DrivenCte *) lfirst(driven))->cte;
		int references = 0;

		foreach(lc, tracer->split->confinements)
			references += ((Confinement *) lfirst(lc))->role == ROLE_PART &&
						  ((Confinement *) lfirst(lc))->carriers ==
							  ((DrivenCte *) lfirst(driven))->outputs;
		if (references < cte->cterefcount)
			note_problem(
				tracer,
				psprintf(
					"it reads WITH query \"%s\" other than by the key as well",
					cte->ctename));
	}

	foreach(lc, footprint->reads)
	{
		Access *read = lfirst(lc);
		RangeTblEntry *rte = rt_fetch(read->rti, read->query->rtable);

		if (carriers_of_part(tracer, rte) != NULL &&
			!list_member_ptr(tracer->accounted, rte))
			note_problem(tracer,
						 psprintf("the temporary table \"%s\" spans packages",
								  get_rel_name(read->relid)));
	}
}

/* The rewriter turns a change of a simple view into one of its table. */
static Oid
relation_as_read(Query *statement, Oid source, const Footprint *footprint)
{
	List *no_columns = NIL;
	bool changes_source = false;
	ListCell *lc;

	if (statement->resultRelation == 0 || statement->commandType == CMD_INSERT)
		return source;
	foreach(lc, footprint->reads)
	{
		if (((Access *) lfirst(lc))->relid == source)
			return source;
	}

	foreach(lc, statement->rtable)
		changes_source |= ((RangeTblEntry *) lfirst(lc))->relid == source;
	return changes_source && OidIsValid(view_base_relation(source, &no_columns))
			   ? rt_fetch(statement->resultRelation, statement->rtable)->relid
			   : source;
}

static List *
usable_primary_key(Oid source)
{
	List *attnums = unique_key_columns(source);
	List *keys;
	ListCell *lc;

	foreach(lc, attnums)
	{
		if (!column_is_readable(source, lfirst_int(lc)))
			return NIL;
	}

	/* Children by inheritance need not obey it. */
	keys = keys_open(source, attnums);
	return keys != NIL && ((Key *) linitial(keys))->not_null ? keys : NIL;
}

/* The test for bounds that were found to fit when the run was prepared. */
bool
any_bounds_fit(const Key *key, Expr *coarsening, void *arg)
{
	return true;
}

/*
 * Trace the keys of a source through a rewritten statement, which must not
 * change while the result is in use.  "options" has the first fields of a
 * Tracking, or is NULL.
 */
Split *
split_statement(Query *statement, Oid source, List *keys, List *parts,
				const Tracking *options)
{
	Footprint *footprint = footprint_of((Node *) statement);
	Split *split = palloc0(sizeof(Split));
	List *leads = NIL;
	Tracer tracer = {split,
					 &split->tracking,
					 parts,
					 relation_as_read(statement, source, footprint),
					 .role = ROLE_DRIVER,
					 .leads = &leads};
	ListCell *lc;

	split->statement = statement;
	split->source = source;
	if (options != NULL)
		split->tracking = *options;
	split->tracking.tracked =
		list_concat_copy(keys, usable_primary_key(source));
	split->tracking.nkeys = list_length(keys);
	foreach(lc, footprint->reads)
		split->reads += ((Access *) lfirst(lc))->relid == tracer.relid;

	tracer.carriers = carriers_create(&split->tracking);
	foreach(lc, split->tracking.tracked)
	{
		Expr *expr = beneath_simple_views(((Key *) lfirst(lc))->expr, source,
										  tracer.relid);

		tracer.carriers[foreach_current_index(lc)] =
			add_carrier(NIL, expr, NULL);
	}

	split->outputs = drive_query(&tracer, statement);
	split->is_driven = split->outputs != NULL;
	check_parts_accounted(&tracer, footprint);

	/* What a SELECT makes of the rows that WITH has changed is not kept. */
	if (statement->hasModifyingCTE && statement->commandType == CMD_SELECT &&
		!footprint->is_volatile && split->spanning_level == statement)
		split->spanning = NULL;
	if (!split->is_driven)
		note_problem(&tracer, split->reads > 0
								  ? "it is read only in a subquery expression"
								  : SPLIT_DOES_NOT_READ);
	return split;
}

/* What confines an entry's rows, or those inserted into it; or NULL. */
Confinement *
confinement_of(const Split *split, const Query *query, Index rti,
			   bool of_new_rows)
{
	ListCell *lc;

	foreach(lc, split->confinements)
	{
		Confinement *confinement = lfirst(lc);

		if (confinement->query == query && confinement->rti == rti &&
			(confinement->role == ROLE_INSERTED) == of_new_rows)
			return confinement;
	}
	return NULL;
}

/* The carriers inside a level, or NULL if nothing drives it. */
List **
driven_carriers(const Split *split, const Query *query)
{
	ListCell *lc;

	foreach(lc, split->driven)
	{
		if (((DrivenLevel *) lfirst(lc))->query == query)
			return ((DrivenLevel *) lfirst(lc))->carriers;
	}
	return NULL;
}

/* The reading of the source, if there is just one and that drives; or NULL. */
Confinement *
sole_driver(const Split *split)
{
	ListCell *lc;

	foreach(lc, split->confinements)
	{
		if (((Confinement *) lfirst(lc))->is_source && split->reads == 1 &&
			!split->needs_all_keys)
			return lfirst(lc);
	}
	return NULL;
}
