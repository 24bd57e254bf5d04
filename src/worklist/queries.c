/*
 * queries.c
 *	  The two halves of a Listing, as queries for the planner.
 *
 * A package's rows are a named tuplestore, so no SQL can refer to them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_clause.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "internals/compat.h"
#include "partitioning/operands.h"
#include "support/sql.h"
#include "worklist/listing.h"

/* The columns of the list.  One more can say in which segment each row is. */
TupleDesc
listing_columns(const Listing *listing, bool with_segment)
{
	List *values = list_copy(listing->values);
	TupleDesc columns;

	if (with_segment)
		values = lappend(values, makeNullConst(INT4OID, -1, InvalidOid));
	columns = ExecTypeFromExprList(values);
	for (int i = 0; i < columns->natts; i++)
		snprintf(NameStr(TupleDescAttr(columns, i)->attname), NAMEDATALEN,
				 "c%d", i + 1);
	return columns;
}

/* A text that differs if the statement is taken apart in another way. */
char *
listing_layout(const Listing *listing)
{
	StringInfoData layout;
	ListCell *lc;

	initStringInfo(&layout);
	appendStringInfo(&layout, "%d", list_length(listing->identity_columns));
	foreach(lc, listing->values)
	{
		Var *var = lfirst(lc);
		bool is_own = IsA(var, Var) &&
					  var->varno == listing->level->resultRelation &&
					  var->varattno != 0;

		appendStringInfo(
			&layout, ", %s %s",
			is_own ? get_attname(listing->table, var->varattno, false) : "-",
			format_type_be_qualified(exprType((Node *) var)));
	}
	return layout.data;
}

static RangeTblEntry *
list_entry(TupleDesc columns, double rows)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = LIST_NAME;
	rte->enrtuples = rows;
	rte->inFromCl = true;
	rte->eref = makeAlias(LIST_NAME, NIL);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		rte->eref->colnames = lappend(
			rte->eref->colnames, makeString(pstrdup(NameStr(column->attname))));
		rte->coltypes = lappend_oid(rte->coltypes, column->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, column->atttypmod);
		rte->colcollations =
			lappend_oid(rte->colcollations, column->attcollation);
	}
	return rte;
}

static Expr *
as_compared(Var *column, Oid type)
{
	if (IsPolymorphicType(type) || type == RECORDOID)
		type = getBaseType(column->vartype);
	if (type == column->vartype)
		return (Expr *) column;
	return (Expr *) makeRelabelType((Expr *) column, type, -1,
									column->varcollid, COERCE_IMPLICIT_CAST);
}

/* The conditions that join the changed table to the list. */
static List *
identity_conditions(const Listing *listing, Index list_rti)
{
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, listing->identity_columns)
	{
		Var *own = copyObject(lfirst_node(Var, lc));
		Var *listed = makeVar((int) list_rti,
							  (AttrNumber) (foreach_current_index(lc) + 1),
							  own->vartype, own->vartypmod, own->varcollid, 0);
		TypeCacheEntry *type =
			lookup_type_cache(getBaseType(own->vartype),
							  TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);

		if (listing->identity == IDENTITY_ADDRESS &&
			foreach_current_index(lc) == LISTED_XMIN)
			break;
		conditions = lappend(
			conditions, make_opclause(type->eq_opr, BOOLOID, false,
									  as_compared(own, type->btree_opintype),
									  as_compared(listed, type->btree_opintype),
									  InvalidOid, own->varcollid));
	}
	return conditions;
}

/* Turn a copy of the level into a SELECT, and restate the expressions for it. */
static List *
become_select(Query *query, List *exprs)
{
	if (query->commandType == CMD_MERGE)
	{
		JoinExpr *join;

		transform_MERGE_to_join(query);
		join = linitial_node(JoinExpr, query->jointree->fromlist);
		if (join->jointype != JOIN_INNER)
			exprs = (List *) nullable_by_join(
				(Node *) exprs, query->resultRelation, join->rtindex);
	}
	forget_merge(query);
	query->commandType = CMD_SELECT;
	query->resultRelation = 0;
	query->onConflict = NULL;
	query->returningList = query->withCheckOptions = query->targetList = NIL;
	query->canSetTag = true;
	return exprs;
}

/* Join a DELETE's query to the rows that are still listed, which give the route. */
static Var *
join_pending(const Listing *listing, Query *query, double rows)
{
	TupleDesc columns = listing_columns(listing, true);
	Index rti = list_length(query->rtable) + 1;

	query->rtable = lappend(query->rtable, list_entry(columns, rows));
	query->jointree->fromlist =
		lappend(query->jointree->fromlist, entry_reference(rti));
	query->jointree->quals = make_and_qual(
		query->jointree->quals,
		(Node *) make_ands_explicit(identity_conditions(listing, rti)));
	return makeVar((int) rti, (AttrNumber) columns->natts, INT4OID, -1,
				   InvalidOid, 0);
}

static SortGroupClause *
order_by(Query *query, TargetEntry *column)
{
	SortGroupClause *order = makeNode(SortGroupClause);

	order->tleSortGroupRef = assignSortGroupRef(column, query->targetList);
	get_sort_group_operators(exprType((Node *) column->expr), true, true, false,
							 &order->sortop, &order->eqop, NULL,
							 &order->hashable);
	return order;
}

/* A query with a row for each row that a level changes, up to a limit. */
Query *
changed_rows_query(Query *level, int64 limit)
{
	Query *query = copyObject(level);
	Oid table = rt_fetch(level->resultRelation, level->rtable)->relid;

	(void) become_select(query, NIL);
	query->limitCount =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
						   Int64GetDatum(limit), false, FLOAT8PASSBYVAL);
	query->limitOption = LIMIT_OPTION_COUNT;
	if (level->commandType == CMD_MERGE ||
		list_length(level->jointree->fromlist) == 1 ||
		get_rel_relkind(table) == RELKIND_VIEW)
		return query;

	for (int n = 1; n <= 2; n++)
	{
		query->targetList = lappend(
			query->targetList,
			makeTargetEntry(
				(Expr *) column_var(table, level->resultRelation,
									n == 1 ? TableOidAttributeNumber
										   : SelfItemPointerAttributeNumber),
				(AttrNumber) n, "address", false));
		query->distinctClause = lappend(
			query->distinctClause, order_by(query, llast(query->targetList)));
	}
	return query;
}

/*
 * The query that makes the list.  Its columns are the routes, the list's own,
 * and then Listing.together, by which it is sorted.  With pending rows, the one
 * route is their segment.
 */
Query *
listing_query(const Listing *listing, List *routes, double pending_rows)
{
	Query *query = copyObject(listing->level);
	List *exprs;
	int first_sorted;
	ListCell *lc;

	Assert(listing->problem == NULL);
	exprs = list_concat(list_concat_copy(routes, listing->values),
						listing->together);
	exprs = become_select(query, copyObject(exprs));
	if (pending_rows > 0)
		exprs = lcons(join_pending(listing, query, pending_rows), exprs);
	first_sorted = list_length(exprs) - list_length(listing->together);

	foreach(lc, exprs)
	{
		int n = foreach_current_index(lc);
		TargetEntry *column =
			makeTargetEntry(lfirst(lc), (AttrNumber) (n + 1), "listed", false);

		query->targetList = lappend(query->targetList, column);
		if (n >= first_sorted)
			query->sortClause =
				lappend(query->sortClause, order_by(query, column));
	}
	query->hasSubLinks |= checkExprHasSubLink((Node *) query->targetList);
	query->hasRowSecurity |= listing->statement->hasRowSecurity;
	return query;
}

/* The planner would still look at the entries that have left the FROM clause. */
static void
replace_from_clause(Query *query, List *items)
{
	Bitmapset *gone = bms_difference(
		get_relids_in_jointree((Node *) query->jointree, true),
		get_relids_in_jointree((Node *) makeFromExpr(items, NULL), true));
	int rti = -1;

	while ((rti = bms_next_member(gone, rti)) >= 0)
		lfirst(list_nth_cell(query->rtable, rti - 1)) = empty_entry();
	query->jointree = makeFromExpr(items, NULL);
}

static Query *
written_level(const Listing *listing, double rows, bool rechecks)
{
	Query *query = copyObject(listing->written);
	List *items = list_make1(entry_reference(listing->list_rti));
	List *conditions = list_concat(
		identity_conditions(listing, listing->list_rti), listing->conditions);

	Assert(list_length(query->rtable) + 1 == listing->list_rti);
	query->rtable = lappend(query->rtable,
							list_entry(listing_columns(listing, false), rows));
	if (query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE)
		items = lcons(entry_reference(query->resultRelation), items);
	if (rechecks)
		items = list_concat(items, copyObject(listing->rechecked_items));
	conditions = list_concat(conditions,
							 rechecks ? listing->rechecks : listing->settled);

	replace_from_clause(query, items);
	if (query->commandType == CMD_MERGE)
		set_merge_condition(
			query, (Node *) make_ands_explicit(copyObject(conditions)));
	else if (conditions != NIL)
		query->jointree->quals =
			(Node *) make_ands_explicit(copyObject(conditions));

	query->cteList = NIL;
	if (footprint_of((Node *) query)->reads_cte)
		query->cteList = copyObject(listing->written->cteList);
	query->hasSubLinks =
		query->hasSubLinks || checkExprHasSubLink((Node *) query->targetList);
	return query;
}

/*
 * The statement that a package runs on so many listed rows.  With "rechecks", it
 * tests again its conditions on tables that the run does not change.
 */
Query *
listing_statement(const Listing *listing, double rows, bool rechecks)
{
	Query *level =
		written_level(listing, rows, rechecks && listing->rechecks != NIL);
	Query *statement;

	if (listing->level == listing->statement)
		return level;
	statement = copyObject(listing->statement);
	linitial_node(CommonTableExpr, statement->cteList)->ctequery =
		(Node *) level;
	return statement;
}
