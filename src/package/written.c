/*
 * written.c
 *	  Would every package repeat a part of a statement that names the package?
 *
 * A statement with in_package() or $n is run as written, and what it means is
 * its author's business.  But one that changes a table, or has a branch of a
 * UNION, with nothing to tie that to the package is a mistake, and often one
 * that destroys rows.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/footprint.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "package/selection.h"
#include "support/arguments.h"
#include "support/catalog.h"

typedef struct Inspection
{
	List *own_tables; /* temporary ones, which each package fills for itself */
	List *levels;	  /* the enclosing queries, innermost first */
	List **tied;	  /* queries whose answer is known already */
	List **untied;
	const char **loose_branch; /* a set operation with only one side tied */
} Inspection;

static bool query_is_tied(Inspection *inspection, Query *query);

/* Is it a test for the absence of a subquery's rows? */
static bool
is_negated_subquery(Node *node)
{
	return (IsA(node, SubLink) &&
			((SubLink *) node)->subLinkType == ALL_SUBLINK) ||
		   (is_notclause(node) && IsA(get_notclausearg(node), SubLink));
}

/* Does the expression have another value in each package, to some purpose? */
static bool
names_package(Node *node, Inspection *inspection)
{
	if (node == NULL || is_negated_subquery(node))
		return false;
	if (IsA(node, Query))
		return query_is_tied(inspection, (Query *) node);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		return true;
	if (IsA(node, FuncExpr) &&
		((FuncExpr *) node)->funcid >= FirstNormalObjectId &&
		(is_partexec_function(((FuncExpr *) node)->funcid, NULL)
			 ? keyword_index(get_func_name(((FuncExpr *) node)->funcid),
							 package_functions) >= 0
			 : may_consult(footprint_in_depth(node))))
		return true;
	return expression_tree_walker(node, names_package, inspection);
}

static bool
entry_is_tied(Inspection *inspection, RangeTblEntry *rte)
{
	Inspection inner = *inspection;
	Query *query = query_of_entry(rte, &inner.levels);

	/* A recursive WITH query is as tied as the branch that it begins with. */
	if (query == NULL)
		return rte->self_reference ||
			   list_member_oid(inspection->own_tables, rte_relation(rte)) ||
			   names_package((Node *) list_make3(rte->functions,
												 rte->values_lists,
												 rte->securityQuals),
							 inspection);
	inner.levels = list_delete_first(inner.levels);
	return query_is_tied(&inner, query);
}

/* The entries of its own level that a condition reads, also in subqueries. */
static Bitmapset *
entries_in(Query *query, Node *condition)
{
	Bitmapset *entries = NULL;
	ListCell *lc;

	foreach(lc, pull_vars_of_level(on_scanned_columns(query, condition), 0))
		entries = bms_add_member(entries, lfirst_node(Var, lc)->varno);
	return entries;
}

/* The entries of a level of which each package has other rows. */
static Bitmapset *
tied_entries(Inspection *inspection, Query *query)
{
	Bitmapset *entries = entries_read(query);
	List *conditions = conjuncts_of(merge_condition(query));
	Bitmapset *tied = NULL;
	int known = -1;
	int rti = -1;
	ListCell *lc;

	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		if (entry_is_tied(inspection, rt_fetch(rti, query->rtable)))
			tied = bms_add_member(tied, rti);
	}

	(void) walk_joins((Node *) query->jointree, 0, &conditions);
	while (bms_num_members(tied) > known)
	{
		known = bms_num_members(tied);
		foreach(lc, conditions)
		{
			Bitmapset *read = entries_in(query, lfirst(lc));

			if (names_package(lfirst(lc), inspection))
				tied = bms_add_members(tied, read ? read : entries);
			else if (bms_overlap(read, tied) &&
					 !is_negated_subquery(lfirst(lc)))
				tied = bms_add_members(tied, read);
		}
	}
	return tied;
}

/* An outer join keeps all rows of its other side, however its nullable side is tied. */
static bool
rows_are_tied(Inspection *inspection, Query *query)
{
	Bitmapset *tied = tied_entries(inspection, query);
	int rti = -1;

	while ((rti = bms_next_member(tied, rti)) >= 0)
	{
		if (!is_nullable_entry(query, rti))
			return true;
	}
	return tied != NULL &&
		   (bms_is_subset(entries_read(query), tied) ||
			bms_overlap(entries_in(query, query->jointree->quals), tied));
}

static bool
branches_are_tied(Inspection *inspection, Query *query, Node *branch)
{
	SetOperationStmt *operation = (SetOperationStmt *) branch;
	bool left;
	bool right;

	if (IsA(branch, RangeTblRef))
		return entry_is_tied(
			inspection,
			rt_fetch(((RangeTblRef *) branch)->rtindex, query->rtable));

	left = branches_are_tied(inspection, query, operation->larg);
	right = branches_are_tied(inspection, query, operation->rarg);
	if (operation->op == SETOP_INTERSECT)
		return left || right;
	if (operation->op == SETOP_EXCEPT ? !left && right : left != right)
		*inspection->loose_branch =
			operation->op == SETOP_UNION ? "UNION" : "EXCEPT";
	return left && (right || operation->op == SETOP_EXCEPT);
}

static bool
query_is_tied(Inspection *inspection, Query *query)
{
	Inspection inner = *inspection;
	bool tied;

	check_stack_depth();
	if (list_member_ptr(*inspection->tied, query))
		return true;
	if (list_member_ptr(*inspection->untied, query))
		return false;

	inner.levels = lcons(query, list_copy(inspection->levels));
	if (query->setOperations != NULL)
		tied = branches_are_tied(&inner, query, query->setOperations);
	else
		tied = rows_are_tied(&inner, query) ||
			   names_package((Node *) list_make5(
								 query->targetList, query->jointree->quals,
								 query->havingQual, query->limitOffset,
								 query->mergeActionList),
							 &inner);

	if (tied)
		*inspection->tied = lappend(*inspection->tied, query);
	else
		*inspection->untied = lappend(*inspection->untied, query);
	return tied;
}

static bool
only_inserts(Query *query)
{
	ListCell *lc;

	foreach(lc, query->mergeActionList)
	{
		CmdType command = ((MergeAction *) lfirst(lc))->commandType;

		if (command == CMD_UPDATE || command == CMD_DELETE)
			return false;
	}
	return query->commandType == CMD_INSERT || query->commandType == CMD_MERGE;
}

static bool
actions_name_package(Inspection *inspection, Query *merge)
{
	ListCell *lc;

	foreach(lc, merge->mergeActionList)
	{
		if (names_package(((MergeAction *) lfirst(lc))->qual, inspection))
			return true;
	}
	return false;
}

/* The same for one level that writes. */
static const char *
write_repeated(Inspection *outer, Query *query)
{
	Oid relid = rt_fetch(query->resultRelation, query->rtable)->relid;
	Inspection inner = *outer;

	*outer->loose_branch = NULL;
	inner.levels = lcons(query, list_copy(outer->levels));
	if (list_member_oid(outer->own_tables, relid))
		return NULL;
	if (only_inserts(query)
			? query_is_tied(outer, query)
			: bms_is_member(merge_target(query) ? merge_target(query)
												: query->resultRelation,
							tied_entries(&inner, query)) ||
				  actions_name_package(&inner, query))
		return NULL;

	if (*outer->loose_branch != NULL)
		return psprintf("a branch of %s", *outer->loose_branch);
	return psprintf(only_inserts(query) ? "the insertion into \"%s\""
										: "the change of \"%s\"",
					get_rel_name(relid));
}

/* Name a part of the statement that nothing ties to the package, or give NULL. */
const char *
part_repeated(Query *statement, List *own_tables)
{
	List *tied = NIL;
	List *untied = NIL;
	const char *loose_branch = NULL;
	Inspection top = {own_tables, NIL, &tied, &untied, &loose_branch};
	Inspection in_with = top;
	const char *part = NULL;
	ListCell *lc;

	in_with.levels = list_make1(statement);
	foreach(lc, statement->cteList)
	{
		Query *query = (Query *) ((CommonTableExpr *) lfirst(lc))->ctequery;

		if (part == NULL && query->commandType != CMD_SELECT)
			part = write_repeated(&in_with, query);
	}
	if (part != NULL || statement->commandType != CMD_SELECT)
		return part ? part : write_repeated(&top, statement);

	loose_branch = NULL;
	if (query_is_tied(&top, statement) || loose_branch == NULL)
		return NULL;
	return psprintf("a branch of %s", loose_branch);
}
