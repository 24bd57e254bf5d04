/*
 * leaves.c
 *	  Which partitions a query reads, judged by its conditions.
 *
 * The planner would know, but it may ask the foreign servers for estimates, and
 * does not tell which partition it has kept for which entry.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "internals/compat.h"
#include "partitioning/predicate.h"
#include "remote/leaves.h"

/*
 * Add the addresses of a condition's conjuncts to a list, so that they can be
 * replaced.  Those with subqueries are left out.
 */
static List *
add_conjuncts(List *places, Node **condition)
{
	ListCell *lc;

	if (*condition == NULL || !is_andclause(*condition))
		return *condition && !checkExprHasSubLink(*condition)
				   ? lappend(places, condition)
				   : places;
	foreach(lc, ((BoolExpr *) *condition)->args)
		places = add_conjuncts(places, (Node **) &lfirst(lc));
	return places;
}

/*
 * The addresses of the conjuncts that a row of entry rti must meet to have any
 * effect, given those that hold above this node of the join tree.
 */
static List *
conditions_on(Node *node, int rti, List *above)
{
	JoinExpr *join = (JoinExpr *) node;
	bool left;
	bool kept;

	if (!IsA(node, JoinExpr))
		return above;

	left = bms_is_member(rti, get_relids_in_jointree(join->larg, false));
	kept = join->jointype == (left ? JOIN_LEFT : JOIN_RIGHT);
	if (join->jointype != JOIN_INNER && !kept)
		above = NIL;
	if (join->jointype != JOIN_FULL && !kept)
		above = add_conjuncts(above, &join->quals);
	return conditions_on(left ? join->larg : join->rarg, rti, above);
}

/* The constraint of a leaf partition, as conditions on its root's entry. */
static List *
leaf_bounds(Oid parent, Oid leaf, int rti)
{
	Relation table = relation_open(parent, NoLock);
	Operands columns = {0};

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped)
			operands_add(&columns, NameStr(column->attname),
						 (Expr *) column_var(parent, rti, column->attnum));
	}
	relation_close(table, NoLock);
	return make_ands_implicit(partition_predicate(parent, leaf, &columns));
}

/*
 * Do the conditions spell out a partition's bounds?  Then they have done their
 * work, and are removed: the bounds of a hash mean nothing on another server.
 */
static bool
take_bounds(List *places, List *conditions, List *bounds)
{
	List *conjuncts = NIL;
	ListCell *lc;

	foreach(lc, bounds)
		conjuncts = list_concat(conjuncts, is_andclause(lfirst(lc))
											   ? ((BoolExpr *) lfirst(lc))->args
											   : list_make1(lfirst(lc)));
	if (conjuncts == NIL || list_difference(conjuncts, conditions) != NIL)
		return false;
	foreach(lc, places)
	{
		if (list_member(conjuncts,
						list_nth(conditions, foreach_current_index(lc))))
			*(Node **) lfirst(lc) = makeBoolConst(true, false);
	}
	return true;
}

/* Do two tables have partition keys that hash the same values alike? */
static bool
hash_alike(Oid a, Oid b)
{
	Relation left = relation_open(a, AccessShareLock);
	Relation right = relation_open(b, NoLock);
	PartitionKey one = RelationGetPartitionKey(left);
	PartitionKey other = RelationGetPartitionKey(right);
	bool alike = one != NULL && one->strategy == other->strategy &&
				 one->partnatts == other->partnatts;

	for (int i = 0; alike && i < one->partnatts; i++)
		alike = one->partsupfunc[i].fn_oid == other->partsupfunc[i].fn_oid &&
				one->partcollation[i] == other->partcollation[i] &&
				one->parttypid[i] == other->parttypid[i];
	relation_close(left, NoLock);
	relation_close(right, NoLock);
	return alike;
}

/*
 * Restate a call of satisfies_hash_partition() for this table.  Such a bound
 * names its own table, but holds for any other that hashes alike.
 */
static Node *
as_condition_of(Oid table, Node *condition)
{
	FuncExpr *bound = (FuncExpr *) condition;
	Const *parent;

	if (!IsA(condition, FuncExpr) ||
		bound->funcid != F_SATISFIES_HASH_PARTITION)
		return condition;

	bound = copyObject(bound);
	parent = linitial(bound->args);
	if (IsA(parent, Const) && !parent->constisnull &&
		hash_alike(DatumGetObjectId(parent->constvalue), table))
		parent->constvalue = ObjectIdGetDatum(table);
	return (Node *) bound;
}

/*
 * The tables that may hold rows for entry number rti, which is within "item" of
 * the query's FROM.  Conditions that select one partition may become true.
 */
List *
leaves_read(Query *query, Node *item, int rti)
{
	List *places =
		conditions_on(item, rti, add_conjuncts(NIL, &query->jointree->quals));
	RangeTblEntry *rte = rt_fetch(rti, query->rtable);
	List *conditions = NIL;
	List *simplified;
	List *leaves = NIL;
	ListCell *lc;

	if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		return rte->inh ? find_all_inheritors(rte->relid, AccessShareLock, NULL)
						: list_make1_oid(rte->relid);

	foreach(lc, places)
		conditions = lappend(
			conditions,
			as_condition_of(rte->relid,
							on_scanned_columns(query, *(Node **) lfirst(lc))));
	simplified = (List *) eval_const_expressions(NULL, (Node *) conditions);

	/* ONLY on a partitioned table reads no rows. */
	if (!rte->inh)
		return NIL;

	foreach(lc, leaf_partitions(rte->relid))
	{
		List *bounds = leaf_bounds(rte->relid, lfirst_oid(lc), rti);

		if (take_bounds(places, conditions, bounds))
			return list_make1_oid(lfirst_oid(lc));
		if (!predicate_refuted_by(
				(List *) eval_const_expressions(NULL, (Node *) bounds),
				simplified, false))
			leaves = lappend_oid(leaves, lfirst_oid(lc));
	}
	return leaves;
}
