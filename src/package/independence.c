/*
 * independence.c
 *	  Can a statement be run on one part of its source at a time?
 *
 * It can if every row that it returns or writes stems from source rows of one
 * key value.  The check follows the key from the source up through the levels
 * of the rewritten query, so it sees through views.  At each level it knows the
 * "carriers" of each key: the columns that are certain to equal it.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "analysis/groups.h"
#include "analysis/joins.h"
#include "analysis/reads.h"
#include "internals/compat.h"
#include "package/guard.h"
#include "package/independence.h"
#include "partitioning/definition.h"

typedef struct Tracer
{
	SourceUse *use;
	Oid source; /* as the caller names it */
	Oid relid;	/* as the statement reads it */

	/* The keys, then the primary key, which keeps rows apart just as well. */
	List *tracked;
	int nkeys;

	List *outer;  /* the enclosing queries, innermost first */
	List *barren; /* queries that are known not to lead to the source */
	List *ctes;	  /* the WITH queries that do lead there */
} Tracer;

/* One tracked key at one level. */
typedef struct Carriers
{
	Query *query;
	Key *key;
	List *vars;
} Carriers;

static List **trace_query(Tracer *tracer, Query *query);

static void
note_problem(Tracer *tracer, const char *problem)
{
	if (tracer->use->problem == NULL)
		tracer->use->problem = problem;
}

static Var *
plain_var(Query *query, Node *expr)
{
	expr = on_scanned_columns(query, expr);
	while (IsA(expr, RelabelType) || IsA(expr, CollateExpr))
		expr = (Node *) (IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg
												: ((CollateExpr *) expr)->arg);
	return IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0 &&
				   !var_is_old_or_new((Var *) expr)
			   ? (Var *) expr
			   : NULL;
}

static bool
is_carrier(const Carriers *carriers, Node *expr)
{
	Var *var = plain_var(carriers->query, expr);
	ListCell *lc;

	foreach(lc, var ? carriers->vars : NIL)
	{
		if (((Var *) lfirst(lc))->varno == var->varno &&
			((Var *) lfirst(lc))->varattno == var->varattno)
			return true;
	}
	return false;
}

/*
 * Are values that this operator calls equal also equal as keys?  Not with one
 * that goes by the time zone, where two local times can be one instant.
 */
static bool
equality_fits(const Key *key, Oid opno, Oid collation)
{
	return (opno == key->type->eq_opr ||
			get_op_opfamily_strategy(opno, key->type->btree_opf) ==
				BTEqualStrategyNumber) &&
		   op_volatile(opno) == PROVOLATILE_IMMUTABLE &&
		   key_collation_fits(key, collation);
}

static bool
matches_carrier(Expr *expr, Oid eqop, void *carriers)
{
	return is_carrier(carriers, (Node *) expr);
}

static bool
groups_by_carrier(Expr *expr, Oid eqop, void *arg)
{
	Carriers *carriers = arg;

	return is_carrier(carriers, (Node *) expr) &&
		   equality_fits(carriers->key, eqop, exprCollation((Node *) expr));
}

/* Add the columns that the conditions make equal to a carrier. */
static void
add_equal_columns(Carriers *carriers, List *conditions)
{
	int known;

	do
	{
		ListCell *lc;

		known = list_length(carriers->vars);
		foreach(lc, conditions)
		{
			OpExpr *op = lfirst(lc);
			Var *other;

			if (is_andclause(op))
				add_equal_columns(carriers, ((BoolExpr *) op)->args);
			if (!IsA(op, OpExpr) ||
				!equality_fits(carriers->key, op->opno, op->inputcollid) ||
				is_carrier(carriers, linitial(op->args)) ==
					is_carrier(carriers, lsecond(op->args)))
				continue;

			other = plain_var(carriers->query,
							  is_carrier(carriers, linitial(op->args))
								  ? lsecond(op->args)
								  : linitial(op->args));
			if (other != NULL)
				carriers->vars = lappend(carriers->vars, other);
		}
	} while (list_length(carriers->vars) > known);
}

/* Is the test true of all the keys, or of all columns of the primary key? */
static bool
holds_for_a_key(const Tracer *tracer, const bool *passed)
{
	bool keys = true;
	bool primary = list_length(tracer->tracked) > tracer->nkeys;

	for (int i = 0; i < list_length(tracer->tracked); i++)
	{
		if (i < tracer->nkeys)
			keys &= passed[i];
		else
			primary &= passed[i];
	}
	return keys || primary;
}

static void
check_clauses(Tracer *tracer, Query *query, Carriers *carriers)
{
	bool *passed = palloc(list_length(tracer->tracked) * sizeof(bool));
	const char *spanning = NULL;

	for (int i = 0; i < list_length(tracer->tracked); i++)
	{
		const char *clause =
			clause_spanning_groups(query, groups_by_carrier, &carriers[i]);

		passed[i] = clause == NULL;
		spanning = spanning ? spanning : clause;
	}

	if (!holds_for_a_key(tracer, passed) && tracer->use->spanning == NULL)
		tracer->use->spanning = spanning;
}

static bool
inserts_when_not_matched(Query *merge)
{
	ListCell *lc;

	foreach(lc, merge->mergeActionList)
	{
		if (((MergeAction *) lfirst(lc))->commandType == CMD_INSERT)
			return true;
	}
	return false;
}

/* A row of the table that is changed must meet the rows of one part only. */
static void
check_changed_table(Tracer *tracer, Query *query, Index rti, Carriers *carriers)
{
	bool *passed = palloc0(list_length(tracer->tracked) * sizeof(bool));
	ListCell *lc;

	if (query->commandType == CMD_MERGE && rti == query->resultRelation &&
		inserts_when_not_matched(query))
		note_problem(tracer,
					 "MERGE would insert rows that match in another package");
	if (rti != merge_target(query) && merge_changes_unmatched_rows(query))
		note_problem(
			tracer,
			"MERGE would take rows that match in another package as not matched by source");

	/* A row that two packages delete is gone all the same. */
	if (query->commandType != CMD_UPDATE && query->commandType != CMD_MERGE &&
		(query->commandType != CMD_DELETE || query->returningList == NIL))
		return;

	for (int i = 0; i < list_length(tracer->tracked); i++)
	{
		foreach(lc, carriers[i].vars)
		{
			Var *var = lfirst(lc);

			passed[i] |= var->varno == query->resultRelation &&
						 (rti == query->resultRelation ||
						  !assigns_column(query, var->varattno));
		}
	}
	if (!holds_for_a_key(tracer, passed))
		note_problem(
			tracer,
			"a row that it changes could be joined to several packages");
}

static List **
trace_cte(Tracer *tracer, RangeTblEntry *rte)
{
	List *outer = tracer->outer;
	List **columns = NULL;
	ListCell *lc;

	tracer->outer = list_copy_tail(outer, (int) rte->ctelevelsup);
	foreach(lc, ((Query *) linitial(tracer->outer))->cteList)
	{
		CommonTableExpr *cte = lfirst(lc);

		if (strcmp(cte->ctename, rte->ctename) != 0 || rte->self_reference)
			continue;
		columns = trace_query(tracer, (Query *) cte->ctequery);
		if (columns != NULL && cte->cterefcount > 1)
			note_problem(tracer,
						 "it reads the source twice, through a WITH query");
		if (columns != NULL)
			tracer->ctes = lappend(tracer->ctes, cte);
	}
	tracer->outer = outer;
	return columns;
}

/* For each tracked key, the numbers of the entry's columns that carry it. */
static List **
trace_entry(Tracer *tracer, Query *query, Index rti)
{
	RangeTblEntry *rte = rt_fetch(rti, query->rtable);
	List **columns;
	ListCell *lc;

	if (rte_relation(rte) != tracer->relid)
	{
		if (rte->rtekind == RTE_SUBQUERY)
			return trace_query(tracer, rte->subquery);
		return rte->rtekind == RTE_CTE ? trace_cte(tracer, rte) : NULL;
	}

	tracer->use->query = query;
	tracer->use->rti = rti;
	columns = palloc(list_length(tracer->tracked) * sizeof(List *));
	foreach(lc, tracer->tracked)
		columns[foreach_current_index(lc)] = list_make1_int(
			source_column(tracer->use, tracer->source, lfirst(lc)));
	return columns;
}

/* What MERGE returns need not come from rows that have matched. */
static List *
traceable_outputs(Query *query)
{
	if (query->commandType == CMD_MERGE)
		return NIL;
	return query->commandType == CMD_SELECT ? query->targetList
											: query->returningList;
}

/* Check the level whose entry rti leads to the source, and update "columns". */
static void
trace_level(Tracer *tracer, Query *query, Index rti, List **columns)
{
	Carriers *carriers =
		palloc0(list_length(tracer->tracked) * sizeof(Carriers));
	List *conditions =
		list_copy(make_ands_implicit((Expr *) merge_condition(query)));
	ListCell *lc;

	if (walk_joins((Node *) query->jointree, rti, &conditions))
		note_problem(tracer, "the source is on the nullable side of a join");

	for (int i = 0; i < list_length(tracer->tracked); i++)
	{
		carriers[i].query = query;
		carriers[i].key = list_nth(tracer->tracked, i);
		foreach(lc, columns[i])
			carriers[i].vars = lappend(
				carriers[i].vars,
				makeVar(rti, lfirst_int(lc), InvalidOid, -1, InvalidOid, 0));
		add_equal_columns(&carriers[i], conditions);

		/* In a subtotal, it would be NULL. */
		if (grouping_sets_omit_key(query, matches_carrier, &carriers[i]))
			carriers[i].vars = NIL;

		columns[i] = NIL;
		foreach(lc, traceable_outputs(query))
		{
			TargetEntry *output = lfirst(lc);

			if (is_carrier(&carriers[i], (Node *) output->expr))
				columns[i] = lappend_int(columns[i], output->resno);
		}
	}

	check_clauses(tracer, query, carriers);
	check_changed_table(tracer, query, rti, carriers);
}

/* Like trace_entry() for a query's output.  NULL if its FROM has no source. */
static List **
trace_query(Tracer *tracer, Query *query)
{
	Relids entries = entries_read(query);
	List **columns = NULL;
	int rti = -1;

	check_stack_depth();
	if (list_member_ptr(tracer->barren, query))
		return NULL;

	tracer->outer = lcons(query, tracer->outer);
	while (columns == NULL && (rti = bms_next_member(entries, rti)) >= 0)
		columns = trace_entry(tracer, query, rti);
	tracer->outer = list_delete_first(tracer->outer);

	if (columns != NULL)
		trace_level(tracer, query, rti, columns);
	else
		tracer->barren = lappend(tracer->barren, query);
	return columns;
}

/* The rewriter turns a change of a simple view into one of its table. */
static Oid
relation_as_read(Query *statement, Oid source, List *relids)
{
	List *no_columns = NIL;
	bool changes_source = false;
	ListCell *lc;

	if (statement->resultRelation == 0 ||
		statement->commandType == CMD_INSERT || list_member_oid(relids, source))
		return source;

	foreach(lc, statement->rtable)
		changes_source |= ((RangeTblEntry *) lfirst(lc))->relid == source;
	return changes_source && OidIsValid(view_base_relation(source, &no_columns))
			   ? rt_fetch(statement->resultRelation, statement->rtable)->relid
			   : source;
}

/* The number that a column of the source has in the entry that reads it. */
AttrNumber
source_column(const SourceUse *use, Oid source, const Key *key)
{
	Oid relid = rte_relation(rt_fetch(use->rti, use->query->rtable));
	List *attnums = list_make1_int(key->attnum);

	while (source != relid)
	{
		source = view_base_relation(source, &attnums);
		if (!OidIsValid(source))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot change a view by its computed column \"%s\"",
						   key->name),
					errhint("Use partexec.in_package() in the statement."));
	}
	return linitial_int(attnums);
}

static List *
usable_primary_key(Oid source)
{
	List *attnums = primary_key_columns(source);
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

SourceUse *
find_source(Query *statement, Oid source, List *keys)
{
	SourceUse *use = palloc0(sizeof(SourceUse));
	List *relids = relations_read(statement);
	Tracer tracer = {use, source, relation_as_read(statement, source, relids)};
	ListCell *lc;

	use->source = source;
	foreach(lc, relids)
		use->reads += lfirst_oid(lc) == tracer.relid;
	if (use->reads != 1)
	{
		use->problem = use->reads ? "it reads the source twice"
								  : "it does not read the source";
		return use;
	}

	tracer.nkeys = list_length(keys);
	tracer.tracked = list_concat_copy(keys, usable_primary_key(source));
	use->outputs = trace_query(&tracer, statement);
	if (use->outputs == NULL)
		note_problem(
			&tracer,
			"it reads the source in a subquery expression or a set operation");

	foreach(lc, statement->cteList)
	{
		CommonTableExpr *cte = lfirst(lc);

		if (((Query *) cte->ctequery)->commandType != CMD_SELECT &&
			!list_member_ptr(tracer.ctes, cte))
			note_problem(
				&tracer,
				psprintf(
					"every package would repeat the changes of WITH query \"%s\"",
					cte->ctename));
	}
	return use;
}
