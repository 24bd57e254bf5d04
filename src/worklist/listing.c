/*
 * listing.c
 *	  A statement, taken apart into a query that lists rows and a statement that
 *	  writes them.
 *
 * The list takes the place of the statement's FROM clause.  It has each changed
 * row's identity, and whatever else packages cannot compute for themselves
 * (settle.c).  The leader and each package do this anew, and must find the same
 * columns; listing_layout() checks that.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "analysis/conflicts.h"
#include "analysis/groups.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "analysis/repeatable.h"
#include "internals/compat.h"
#include "support/sql.h"
#include "worklist/settle.h"

static RangeTblEntry *
only_entry(Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return NULL;
	return rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
}

/* Is each of the level's rows made from one row of its FROM clause, in any order? */
static bool
is_flat(Query *query)
{
	return !combines_rows(query) && !query->hasTargetSRFs &&
		   query->sortClause == NIL && query->limitCount == NULL &&
		   query->limitOffset == NULL && query->rowMarks == NIL;
}

/* Does the statement do nothing but pass on the rows of that WITH query? */
static bool
only_passes_on(Query *statement, const CommonTableExpr *cte)
{
	Query *reader = statement;
	RangeTblEntry *rte = only_entry(statement);

	if (statement->commandType == CMD_INSERT && rte != NULL &&
		rte->rtekind == RTE_SUBQUERY)
	{
		reader = rte->subquery;
		rte = only_entry(reader);
		if (statement->onConflict != NULL || statement->hasSubLinks ||
			!is_flat(reader) || reader->cteList != NIL ||
			has_hidden_reads((Node *) statement->targetList) ||
			has_hidden_reads((Node *) reader))
			return false;
	}
	else if (statement->commandType != CMD_SELECT ||
			 contain_volatile_functions((Node *) statement->targetList))
		return false;

	return !reader->hasSubLinks && rte != NULL && rte->rtekind == RTE_CTE &&
		   strcmp(rte->ctename, cte->ctename) == 0 && cte->cterefcount == 1;
}

/* Make the one WITH query that writes the level, and move the others into it. */
static void
find_level(Listing *listing)
{
	Query *statement = listing->statement;
	CommonTableExpr *writing = NULL;
	ListCell *lc;

	listing->level = statement;
	foreach(lc, statement->cteList)
	{
		CommonTableExpr *cte = lfirst(lc);

		if (castNode(Query, cte->ctequery)->commandType == CMD_SELECT)
			continue;
		if (writing != NULL ||
			foreach_current_index(lc) + 1 < list_length(statement->cteList) ||
			!only_passes_on(statement, cte) ||
			(((Query *) cte->ctequery)->cteList != NIL &&
			 foreach_current_index(lc) > 0))
			listing->problem = psprintf(
				"WITH query \"%s\" changes rows beside another part of the statement",
				cte->ctename);
		writing = cte;
	}
	if (writing == NULL || listing->problem != NULL)
		return;

	listing->level = (Query *) writing->ctequery;
	IncrementVarSublevelsUp((Node *) listing->level, -1, 1);
	listing->level->cteList = list_concat(listing->level->cteList,
										  list_delete_last(statement->cteList));
	statement->cteList = list_make1(writing);
}

/* The columns of the changed table that triggers and foreign keys update. */
static Bitmapset *
drifting_columns(const Listing *listing, bool *any_write)
{
	Bitmapset *columns = NULL;
	ListCell *lc;

	foreach(lc, listing->footprint->writes)
	{
		Access *write = lfirst(lc);

		if (write->cause == CAUSE_STATEMENT || write->command == CMD_INSERT ||
			!relations_overlap(write->relid, listing->table))
			continue;
		*any_write = true;
		columns = bms_union(columns, same_columns(write->relid, write->columns,
												  listing->table));
	}
	return columns;
}

/* A key that the statement leaves alone is best, and then the primary key. */
static List *
identifying_columns(const Listing *listing, const Bitmapset *drifting)
{
	Oid table = listing->table;
	Bitmapset *assigned = columns_assigned(listing->level);
	List *best = NIL;
	int best_rank = 0;
	ListCell *lc;
	ListCell *column;

	if (get_rel_relkind(table) == RELKIND_RELATION && has_subclass(table) &&
		rt_fetch(listing->level->resultRelation, listing->level->rtable)->inh)
		return NIL;

	foreach(lc, unique_keys_of(table))
	{
		UniqueKey *key = lfirst(lc);
		bool fits = key->is_plain &&
					!columns_overlap(table, key->inputs, table, drifting);
		int rank =
			1 + key->is_primary + 2 * !bms_overlap(key->inputs, assigned);

		foreach(column, key->columns)
			fits = fits && column_is_never_null(table, lfirst_int(column));
		if (fits && rank > best_rank)
		{
			best = key->columns;
			best_rank = rank;
		}
	}
	return best;
}

static bool
is_all_heap(Oid table)
{
	bool all_heap = true;
	ListCell *lc;

	foreach(lc, find_all_inheritors(table, AccessShareLock, NULL))
	{
		Relation rel = relation_open(lfirst_oid(lc), NoLock);

		all_heap &= rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
					rel->rd_rel->relam == HEAP_TABLE_AM_OID;
		relation_close(rel, NoLock);
	}
	return all_heap;
}

static void
list_identity(Settler *settler)
{
	Listing *listing = settler->listing;
	bool written_on_the_side = false;
	List *attnums;
	ListCell *lc;

	settler->drifting = drifting_columns(listing, &written_on_the_side);
	attnums = identifying_columns(listing, settler->drifting);
	listing->identity = attnums != NIL ? IDENTITY_KEY : IDENTITY_ADDRESS;
	if (attnums == NIL)
		attnums = list_make3_int(TableOidAttributeNumber,
								 SelfItemPointerAttributeNumber,
								 MinTransactionIdAttributeNumber);

	if (!is_all_heap(listing->table))
		listing->problem = psprintf("the rows of \"%s\" cannot be found again",
									get_rel_name(listing->table));
	else if (listing->identity == IDENTITY_ADDRESS && written_on_the_side)
		listing->problem = psprintf(
			"\"%s\" has no unique key that stays as it is while its rows change",
			get_rel_name(listing->table));
	if (listing->problem != NULL)
		return;

	foreach(lc, attnums)
	{
		Var *column =
			column_var(listing->table, settler->changed, lfirst_int(lc));

		listing->identity_columns = lappend(listing->identity_columns, column);
		(void) listed_value(listing, (Node *) column);
	}

	/* A join can find a row more than once. */
	if (bms_num_members(entries_read(listing->level)) > 1)
		listing->together =
			list_make2(column_var(listing->table, settler->changed,
								  TableOidAttributeNumber),
					   column_var(listing->table, settler->changed,
								  SelfItemPointerAttributeNumber));
}

/* Can packages join this item of FROM again, and get what the list has got? */
static bool
can_be_joined_again(const Settler *settler, Node *item)
{
	const Listing *listing = settler->listing;
	JoinExpr *join = (JoinExpr *) item;
	RangeTblEntry *rte;
	ListCell *read;
	ListCell *write;

	if (IsA(item, JoinExpr))
		return can_be_joined_again(settler, join->larg) &&
			   can_be_joined_again(settler, join->rarg) &&
			   !contain_volatile_functions(join->quals) &&
			   !must_be_settled(settler, join->quals);
	if (!IsA(item, RangeTblRef) || listing->footprint->unknown_writer != NULL)
		return false;

	foreach(read, listing->footprint->reads)
	{
		Access *access = lfirst(read);

		if (access->query != listing->level ||
			access->rti != ((RangeTblRef *) item)->rtindex)
			continue;
		foreach(write, listing->footprint->writes)
		{
			if (write_affects(lfirst(write), access))
				return false;
		}
	}
	rte = rt_fetch(((RangeTblRef *) item)->rtindex, listing->level->rtable);
	return rte->rtekind == RTE_RELATION && rte->tablesample == NULL &&
		   !must_be_settled(settler, (Node *) rte->securityQuals);
}

/* File one condition of WHERE, or of MERGE's ON, which all listed rows have met. */
static void
list_condition(Settler *settler, Node *condition, Bitmapset *rejoined)
{
	Listing *listing = settler->listing;
	bool settles = contain_volatile_functions(condition) ||
				   must_be_settled(settler, condition);
	bool has_subquery = checkExprHasSubLink(condition);
	Settler again = *settler;
	Node *unchanged;

	again.live = rejoined;
	if (!settles &&
		(has_subquery || bms_overlap(pull_varnos(NULL, condition), rejoined)))
		listing->rechecks =
			lappend(listing->rechecks, with_listed_columns(&again, condition));

	if (!settles && !has_subquery)
	{
		if (bms_is_member((int) settler->changed, pull_varnos(NULL, condition)))
			listing->conditions = lappend(
				listing->conditions, with_listed_columns(settler, condition));
		return;
	}

	unchanged = inputs_are_as_listed(settler, condition);
	if (unchanged == NULL)
		return;
	unchanged = (Node *) make_orclause(
		list_make2(unchanged, with_listed_columns(settler, condition)));
	if (settles)
		listing->conditions = lappend(listing->conditions, unchanged);
	else
		listing->settled = lappend(listing->settled, unchanged);
}

static void
list_conditions(Settler *settler)
{
	Listing *listing = settler->listing;
	Query *level = listing->level;
	Bitmapset *rejoined = NULL;
	ListCell *lc;

	foreach(lc, level->jointree->fromlist)
	{
		Node *item = lfirst(lc);
		Bitmapset *entries = get_relids_in_jointree(item, true);

		if (level->commandType != CMD_MERGE &&
			!bms_is_member((int) settler->changed, entries) &&
			can_be_joined_again(settler, item))
		{
			listing->rechecked_items = lappend(listing->rechecked_items, item);
			rejoined = bms_union(rejoined, entries);
		}
	}
	foreach(lc, list_concat(conjuncts_of(level->jointree->quals),
							conjuncts_of(merge_condition(level))))
		list_condition(settler, lfirst(lc), rejoined);

	/* MERGE would insert a row whose match has failed such a test. */
	if (level->commandType == CMD_MERGE)
		listing->rechecks = NIL;
}

typedef struct Hoisting
{
	Query *inner;
	Index rti;
} Hoisting;

/* Make each column that an expression of the subquery reads an output of it. */
static Node *
through_outputs(Node *node, Hoisting *hoisting)
{
	Query *inner = hoisting->inner;
	TargetEntry *output;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, through_outputs, hoisting);
	output = makeTargetEntry((Expr *) copyObject(node),
							 (AttrNumber) (list_length(inner->targetList) + 1),
							 "input", false);
	inner->targetList = lappend(inner->targetList, output);
	return (Node *) makeVarFromTargetEntry((int) hoisting->rti, output);
}

static Node *
hoist_calls(Node *node, Hoisting *hoisting)
{
	TargetEntry *output;
	Node *call;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, hoist_calls, hoisting);

	output =
		get_tle_by_resno(hoisting->inner->targetList, ((Var *) node)->varattno);
	call = (Node *) output->expr;
	if (!could_see_own_writes(call) || checkExprHasSubLink(call))
		return node;
	output->expr = (Expr *) makeNullConst(exprType(call), exprTypmod(call),
										  exprCollation(call));
	return through_outputs(call, hoisting);
}

/* Give a subquery's entry a name for each output that has been added to it. */
void
name_new_outputs(RangeTblEntry *rte)
{
	while (list_length(rte->eref->colnames) <
		   list_length(rte->subquery->targetList))
		rte->eref->colnames = lappend(rte->eref->colnames, makeString("input"));
}

/* The flat subquery that an INSERT takes its rows from, or NULL. */
RangeTblEntry *
flat_input(Query *insert)
{
	RangeTblEntry *rte = only_entry(insert);

	return insert->commandType == CMD_INSERT && rte != NULL &&
				   rte->rtekind == RTE_SUBQUERY && is_flat(rte->subquery)
			   ? rte
			   : NULL;
}

/* Leave the volatile functions of an INSERT's query to the packages. */
static void
hoist_volatile_calls(Query *insert)
{
	RangeTblEntry *rte = flat_input(insert);
	Hoisting hoisting;

	if (rte == NULL)
		return;
	hoisting = (Hoisting){
		rte->subquery,
		linitial_node(RangeTblRef, insert->jointree->fromlist)->rtindex};
	insert->targetList =
		(List *) hoist_calls((Node *) insert->targetList, &hoisting);
	name_new_outputs(rte);
}

/* ON CONFLICT DO UPDATE must meet two rows of one key in one package, to fail. */
static void
keep_conflicting_together(Listing *listing)
{
	Query *insert = listing->level;
	RangeTblEntry *rte = rt_fetch(insert->resultRelation, insert->rtable);
	List *arbiter = arbiter_expressions(insert);
	Bitmapset *columns = columns_in((Node *) arbiter, insert->resultRelation);
	ListCell *lc;

	foreach(lc, listing->footprint->writes)
	{
		Access *write = lfirst(lc);

		if (write->query == insert && write->command == CMD_INSERT &&
			columns_overlap(rte->relid, columns, rte->relid, write->altered))
			listing->problem =
				"the rows that ON CONFLICT finds are not known beforehand";
	}

	foreach(lc, arbiter)
	{
		Node *value = ReplaceVarsFromTargetList(
			lfirst(lc), insert->resultRelation, 0, rte, insert->targetList,
			REPLACEVARS_SUBSTITUTE_NULL, 0, NULL);

		if (!contain_volatile_functions(value))
			listing->together = lappend(listing->together, value);
		else if (!IsA(strip_implicit_coercions(value), NextValueExpr) &&
				 contain_var_clause(value))
			listing->problem =
				"the rows that ON CONFLICT finds are not known beforehand";
	}
}

/* What stays in the packages as it is must not read what the run writes. */
static void
check_what_remains(Settler *settler)
{
	Listing *listing = settler->listing;
	Query *level = listing->level;
	List *remains = list_make2(level->onConflict, level->withCheckOptions);

	if (level->resultRelation != 0)
		remains = lappend(
			remains,
			rt_fetch(level->resultRelation, level->rtable)->securityQuals);
	if (level != listing->statement)
		remains = lappend(remains, level->returningList);

	settler->draws = false;
	if (must_be_settled(settler, (Node *) remains))
		listing->problem =
			"ON CONFLICT, RETURNING, a policy or a check option reads what the statement writes";
}

static const char *
kind_problem(Query *level)
{
	if (merge_changes_unmatched_rows(level))
		return "MERGE has WHEN NOT MATCHED BY SOURCE";
	if (level->jointree->fromlist == NIL || level->hasTargetSRFs)
		return "the statement takes its rows from no FROM clause";
	if (level->commandType == CMD_SELECT &&
		!(is_flat(level) &&
		  contain_volatile_functions((Node *) level->targetList)))
		return "the statement writes nothing row by row";
	return NULL;
}

static void
take_level_apart(Listing *listing, const char *sensitivity, int flags)
{
	Query *level = listing->level;
	Settler settler = {listing, .draws = sensitivity != NULL};
	Query *written;

	listing->list_rti = list_length(level->rtable) + 1;
	if (level->commandType == CMD_SELECT || level->commandType == CMD_INSERT)
	{
		if (!settler.draws && !(flags & LISTING_KEEPS_CALLS) &&
			level->onConflict == NULL)
			hoist_volatile_calls(level);
		if (level->onConflict != NULL &&
			level->onConflict->action == ONCONFLICT_UPDATE &&
			!(flags & LISTING_IN_ONE_PIECE))
			keep_conflicting_together(listing);
	}
	else
	{
		settler.changed = level->resultRelation;
		listing->table = rt_fetch(settler.changed, level->rtable)->relid;
		list_identity(&settler);
		if (listing->problem != NULL)
			return;
		list_conditions(&settler);
	}

	listing->written = written = copyObject(level);
	written->targetList = settle_assignments(&settler, written->targetList);
	if (level->commandType == CMD_MERGE)
		settle_merge_actions(&settler, written->mergeActionList);
	check_what_remains(&settler);

	/* RETURNING is about the row as it has been written. */
	settler.changed = 0;
	settler.live = bms_make_singleton(level->resultRelation);
	written->returningList =
		(List *) with_listed_columns(&settler, (Node *) written->returningList);
}

/* For a rewritten statement, which is left as it is.  See "problem" first. */
Listing *
listing_create(Query *statement, int flags)
{
	Listing *listing = palloc0(sizeof(Listing));
	const char *sensitivity;

	listing->statement = copyObject(statement);
	find_level(listing);
	listing->footprint = footprint_in_depth((Node *) listing->statement);
	sensitivity =
		flags & LISTING_IN_ONE_PIECE
			? NULL
			: order_sensitivity(listing->footprint, listing->statement);

	if (listing->problem == NULL)
		listing->problem = kind_problem(listing->level);
	if (listing->problem == NULL && !(flags & LISTING_IN_ONE_PIECE))
		listing->problem =
			order_problem(listing->footprint, listing->statement, NULL, NULL);
	if (listing->problem == NULL && sensitivity != NULL &&
		(strcmp(sensitivity, ORDER_OF_DRAWS) != 0 ||
		 listing->level->commandType != CMD_INSERT ||
		 listing->level != listing->statement))
		listing->problem =
			psprintf("the order of the rows matters to %s", sensitivity);

	if (listing->problem == NULL)
		take_level_apart(listing, sensitivity, flags);
	return listing;
}
