/*
 * internals/compat.c
 *	  What the versions of the server represent in different ways.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"

#include "internals/compat.h"

/* The table or view behind an entry of a rewritten query, or InvalidOid. */
Oid
rte_relation(const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	if (rte->rtekind == RTE_SUBQUERY)
		return rte->relid;
#else
	/* The query of a view begins with an entry for the view itself. */
	if (rte->rtekind == RTE_SUBQUERY && rte->subquery != NULL &&
		rte->subquery->rtable != NIL)
	{
		const RangeTblEntry *first = linitial(rte->subquery->rtable);

		if (first->rtekind == RTE_RELATION && first->relkind == RELKIND_VIEW)
			return first->relid;
	}
#endif
	return rte->rtekind == RTE_RELATION ? rte->relid : InvalidOid;
}

#if PG_VERSION_NUM >= 160000
static RTEPermissionInfo *
permissions_of(const Query *query, const RangeTblEntry *rte)
{
	return getRTEPermissionInfo(query->rteperminfos,
								unconstify(RangeTblEntry *, rte));
}
#endif

/* The role whose rights apply to a table's entry, if not the current user. */
Oid
rte_check_as_user(const Query *query, const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	return rte->perminfoindex != 0 ? permissions_of(query, rte)->checkAsUser
								   : InvalidOid;
#else
	return rte->checkAsUser;
#endif
}

/*
 * Give a query that groups nothing the entries of another, with their rights.
 */
void
adopt_range_table(Query *query, const Query *owner)
{
	query->rtable = list_copy(owner->rtable);
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = owner->rteperminfos;
#endif
#if PG_VERSION_NUM >= 180000
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		RangeTblEntry *unused;

		if (rte->rtekind != RTE_GROUP)
			continue;
		unused = makeNode(RangeTblEntry);
		unused->rtekind = RTE_RESULT;
		unused->eref = makeAlias("*RESULT*", NIL);
		lfirst(list_nth_cell(query->rtable, foreach_current_index(rte))) =
			unused;
	}
#endif
}

/* Append the copy of another query's entry, with its rights. */
void
adopt_entry(Query *query, const Query *owner, RangeTblEntry *rte)
{
	query->rtable = lappend(query->rtable, rte);
#if PG_VERSION_NUM >= 160000
	if (rte->perminfoindex == 0)
		return;
	query->rteperminfos =
		lappend(query->rteperminfos, copyObject(permissions_of(owner, rte)));
	rte->perminfoindex = list_length(query->rteperminfos);
#endif
}

static bool
adopt_relations_walker(Node *node, Query *query)
{
	Query *level = (Query *) node;
	ListCell *lc;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, adopt_relations_walker, query);

	foreach(lc, level->rtable)
	{
		RangeTblEntry rte = *lfirst_node(RangeTblEntry, lc);

		/*
		 * From 16 on, an expanded view has no other entry to hold its rights.
		 */
		if (rte.rtekind == RTE_SUBQUERY && OidIsValid(rte.relid))
		{
			rte.rtekind = RTE_RELATION;
			rte.subquery = NULL;
			rte.security_barrier = false;
		}
		if (rte.rtekind == RTE_RELATION)
			adopt_entry(query, level, copyObject(&rte));
	}
	return query_tree_walker(level, adopt_relations_walker, query, 0);
}

/*
 * Append the tables and views of all levels of a statement, for their rights.
 */
void
adopt_relations(Query *query, Query *statement)
{
	adopt_relations_walker((Node *) statement, query);
}

/* What the executor would check for a rewritten statement. */
void
check_rights_on_relations(Query *statement)
{
	Query *all = makeNode(Query);

	adopt_relations(all, statement);
#if PG_VERSION_NUM >= 160000
	ExecCheckPermissions(all->rtable, all->rteperminfos, true);
#else
	ExecCheckRTPerms(all->rtable, true);
#endif
}

Bitmapset *
rte_selected_columns(const Query *query, const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	return permissions_of(query, rte)->selectedCols;
#else
	return rte->selectedCols;
#endif
}

/* The expressions that the planner will put in the place of a level's Vars. */
List *
virtual_columns_read(const Query *query)
{
	List *exprs = NIL;

#if PG_VERSION_NUM >= 180000
	foreach_node(RTEPermissionInfo, table, query->rteperminfos)
	{
		Relation rel = relation_open(table->relid, AccessShareLock);
		int offset = -FirstLowInvalidHeapAttributeNumber;

		for (int n = 1; n <= RelationGetNumberOfAttributes(rel); n++)
		{
			if (TupleDescAttr(RelationGetDescr(rel), n - 1)->attgenerated ==
					ATTRIBUTE_GENERATED_VIRTUAL &&
				(bms_is_member(offset, table->selectedCols) ||
				 bms_is_member(offset + n, table->selectedCols)))
				exprs = lappend(exprs, build_generation_expression(rel, n));
		}
		relation_close(rel, NoLock);
	}
#endif
	return exprs;
}

/*
 * From 18 on, the output of a grouped query refers to its keys by Vars of their
 * own.  Put the keys' expressions in their place.
 */
Node *
ungrouped(Query *query, Node *expr)
{
#if PG_VERSION_NUM >= 180000
	if (query->hasGroupRTE)
		return flatten_group_exprs(NULL, query, expr);
#endif
	return expr;
}

/* The same for one Var of any level, given its entry. */
Node *
ungrouped_var(const RangeTblEntry *rte, Var *var)
{
#if PG_VERSION_NUM >= 180000
	if (rte->rtekind == RTE_GROUP)
	{
		Node *key = copyObject(list_nth(rte->groupexprs, var->varattno - 1));

		IncrementVarSublevelsUp(key, (int) var->varlevelsup, 0);
		return key;
	}
#endif
	return (Node *) var;
}

/* From 16 on, a Var lists the outer joins below it that can make it NULL. */
static Node *
below_outer_joins(const Query *query, Node *expr)
{
#if PG_VERSION_NUM >= 160000
	return remove_nulling_relids(
		expr, bms_add_range(NULL, 1, list_length(query->rtable)), NULL);
#else
	return expr;
#endif
}

/*
 * Restate an expression with the columns as the level's scans return them.  It
 * can then be compared with others, or put on a scan, but not above a join.
 */
Node *
on_scanned_columns(Query *query, Node *expr)
{
	expr = below_outer_joins(query, ungrouped(query, expr));
	return below_outer_joins(query, flatten_join_alias_vars(query, expr));
}

/* All columns of a Var's entry, fit to stand where that Var does. */
List *
columns_beside(RangeTblEntry *rte, const Var *var, List **names)
{
	List *columns;

	expandRTE(rte, var->varno, (int) var->varlevelsup, -1, false, names,
			  &columns);
#if PG_VERSION_NUM >= 160000
	for (int i = 0; i < list_length(columns); i++)
	{
		Var *column = list_nth(columns, i);

		if (!IsA(column, Var))
			continue;
		column->varnullingrels = bms_copy(var->varnullingrels);
#if PG_VERSION_NUM >= 180000
		column->varreturningtype = var->varreturningtype;
#endif
	}
#endif
	return columns;
}

/* In RETURNING, such a column is NULL if there is no old or no new row. */
bool
var_is_old_or_new(const Var *var)
{
#if PG_VERSION_NUM >= 180000
	return var->varreturningtype != VAR_RETURNING_DEFAULT;
#else
	return false;
#endif
}

/* The entry that MERGE joins to its join tree; 0 for other statements. */
int
merge_target(const Query *query)
{
	if (query->commandType != CMD_MERGE)
		return 0;
#if PG_VERSION_NUM >= 170000
	return query->mergeTargetRelation;
#else
	return query->resultRelation;
#endif
}

/* The ON clause of MERGE, unless the join tree has it. */
Node *
merge_condition(const Query *query)
{
#if PG_VERSION_NUM >= 170000
	return query->mergeJoinCondition;
#else
	return NULL;
#endif
}

/* Replace the ON clause of MERGE, wherever this version has it. */
void
set_merge_condition(Query *query, Node *condition)
{
#if PG_VERSION_NUM >= 170000
	query->mergeJoinCondition = condition;
#else
	query->jointree->quals = condition;
#endif
}

/* Remove from a query what only MERGE has, once its join has been made. */
void
forget_merge(Query *query)
{
	query->mergeActionList = NIL;
#if PG_VERSION_NUM >= 170000
	query->mergeTargetRelation = 0;
	query->mergeJoinCondition = NULL;
#else
	query->mergeUseOuterJoin = false;
#endif
}

MergeRows
merge_action_rows(const MergeAction *action)
{
#if PG_VERSION_NUM >= 170000
	if (action->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
		return ROWS_OF_TARGET_ONLY;
	return action->matchKind == MERGE_WHEN_MATCHED ? ROWS_MATCHED
												   : ROWS_OF_SOURCE_ONLY;
#else
	return action->matched ? ROWS_MATCHED : ROWS_OF_SOURCE_ONLY;
#endif
}

/* Restate an expression for use above an outer join that can lack entry rti. */
Node *
nullable_by_join(Node *expr, Index rti, Index join)
{
#if PG_VERSION_NUM >= 160000
	return add_nulling_relids(expr, bms_make_singleton((int) rti),
							  bms_make_singleton((int) join));
#else
	return expr;
#endif
}

/* Is it a kind of node, added after 15, that only computes from its children? */
bool
is_newer_transparent_node(const Node *node)
{
	switch (nodeTag(node))
	{
#if PG_VERSION_NUM >= 160000
		case T_JsonConstructorExpr:
		case T_JsonIsPredicate:
		case T_JsonValueExpr:
#endif
#if PG_VERSION_NUM >= 170000
		case T_JsonBehavior:
		case T_JsonExpr:
		case T_MergeSupportFunc:
		case T_WindowFuncRunCondition:
#endif
#if PG_VERSION_NUM >= 180000
		case T_ReturningExpr:
#endif
#if PG_VERSION_NUM >= 160000
			return true;
#endif
		default:
			return false;
	}
}

/* Is there an action WHEN NOT MATCHED BY SOURCE? */
bool
merge_changes_unmatched_rows(const Query *query)
{
#if PG_VERSION_NUM >= 170000
	foreach_node(MergeAction, action, query->mergeActionList)
	{
		if (action->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE &&
			action->commandType != CMD_NOTHING)
			return true;
	}
#endif
	return false;
}

/* GROUP BY, less the keys that the planner has found to be redundant. */
List *
planned_group_clauses(const PlannerInfo *root)
{
#if PG_VERSION_NUM >= 160000
	return root->processed_groupClause;
#else
	return root->parse->groupClause;
#endif
}

/*
 * From 16 on, the planner marks the aggregates whose input all of its own paths
 * sort.  Make them sort for themselves.  All paths share these nodes, so this
 * must wait until one is chosen.
 */
void
forget_presorted_aggregates(PlannerInfo *root)
{
#if PG_VERSION_NUM >= 160000
	List *found = pull_var_clause(
		(Node *) list_make2(root->processed_tlist, root->parse->havingQual),
		PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
			PVC_RECURSE_PLACEHOLDERS);
	ListCell *lc;

	foreach(lc, found)
	{
		if (IsA(lfirst(lc), Aggref))
			((Aggref *) lfirst(lc))->aggpresorted = false;
	}
#endif
}

List *
window_run_condition(const WindowAggPath *path)
{
#if PG_VERSION_NUM >= 170000
	return path->runCondition;
#else
	return path->winclause->runCondition;
#endif
}

/* From 18 on, nodes that a setting disables are counted apart from the cost. */
void
inherit_disabled_nodes(Path *path, const Path *child)
{
#if PG_VERSION_NUM >= 180000
	path->disabled_nodes = child->disabled_nodes;
#endif
}

/* What to add to a path's cost, to compare it with others by cost alone. */
Cost
disabled_nodes_cost(const Path *path)
{
#if PG_VERSION_NUM >= 180000
	return path->disabled_nodes * disable_cost;
#else
	return 0;
#endif
}

/* Is the column NOT NULL?  From 18 on, such a constraint can be NOT VALID. */
bool
column_is_never_null(Oid relid, AttrNumber attnum)
{
	Relation rel = relation_open(relid, AccessShareLock);
	TupleDesc columns = RelationGetDescr(rel);
	bool result = attnum > 0 && TupleDescAttr(columns, attnum - 1)->attnotnull;

#if PG_VERSION_NUM >= 180000
	result =
		result && TupleDescCompactAttr(columns, attnum - 1)->attnullability ==
					  ATTNULLABLE_VALID;
#endif
	relation_close(rel, NoLock);
	return result;
}

/*
 * Read all of "size" bytes.  Returns false at the end of the file, if allowed.
 */
bool
buffile_read(BufFile *file, void *data, size_t size, bool may_end)
{
	size_t got = BufFileRead(file, data, size);

	if (got != size && (got > 0 || !may_end))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read from a temporary file"));
	return got > 0;
}

/* Entry number n, from 1, of this transaction's view of pg_stat_activity. */
PgBackendStatus *
backend_status(int n)
{
#if PG_VERSION_NUM >= 160000
	return &pgstat_get_local_beentry_by_index(n)->backendStatus;
#else
	return &pgstat_fetch_stat_local_beentry(n)->backendStatus;
#endif
}

struct config_generic **
all_settings(int *count)
{
#if PG_VERSION_NUM >= 160000
	return get_guc_variables(count);
#else
	*count = GetNumConfigOptions();
	return get_guc_variables();
#endif
}

/* Is it an INSERT, UPDATE, DELETE or MERGE, as parsed, with RETURNING? */
bool
has_returning_clause(const Node *statement)
{
#if PG_VERSION_NUM >= 180000
#define RETURNS(type) (((const type *) statement)->returningClause != NULL)
#else
#define RETURNS(type) (((const type *) statement)->returningList != NIL)
#endif
#if PG_VERSION_NUM >= 170000
	if (IsA(statement, MergeStmt))
		return RETURNS(MergeStmt);
#endif
	return (IsA(statement, InsertStmt) && RETURNS(InsertStmt)) ||
		   (IsA(statement, UpdateStmt) && RETURNS(UpdateStmt)) ||
		   (IsA(statement, DeleteStmt) && RETURNS(DeleteStmt));
}
