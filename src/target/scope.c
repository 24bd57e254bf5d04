/*
 * scope.c
 *	  Which rows of a target a query speaks for, under replace.
 *
 * A query that reads the last three days must not erase the years before them.
 * So the target's key columns are followed down to the tables that they come
 * from.  A row of the target is in scope if those tables have its key in a row
 * that meets the query's own conditions on that key.  The rest are "others".
 *
 * With a partitioning, the key is its own, and the packages decide which keys the
 * source has.  Without one, it is what tells the rows apart: the target's unique
 * key, or else the query's grouping columns, or else each table's primary key.
 * The answer depends on no statistics, and is SQL text that a run can store.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "analysis/constraints.h"
#include "analysis/footprint.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "internals/compat.h"
#include "support/catalog.h"
#include "target/target.h"

#define SOURCE_ALIAS "partexec_source"

/* An expression that is followed down: a target's column, or a condition. */
typedef struct Trail
{
	const char *column; /* NULL for a condition */
	Node *expr;
} Trail;

typedef struct Descent
{
	Oid target;
	bool only_conditions; /* a key that the source lacks is in scope as well */
	bool are_keys; /* the columns are known to tell the target's rows apart */
	List *levels;
} Descent;

static List *scope_of_query(const Descent *outer, List *trails);

static List *
add_trail(List *trails, const char *column, Node *expr)
{
	Trail *trail = palloc(sizeof(Trail));

	*trail = (Trail){column, expr};
	return lappend(trails, trail);
}

static bool
is_tied_to_rows(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return is_correlated((Query *) node) || footprint_of(node)->reads_cte;
	return IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		   IsA(node, WindowFunc) ||
		   (IsA(node, Var) && (((Var *) node)->varlevelsup > 0 ||
							   ((Var *) node)->varattno <= 0)) ||
		   (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN) ||
		   (IsA(node, FuncExpr) &&
			is_partexec_function(((FuncExpr *) node)->funcid, NULL)) ||
		   expression_tree_walker(node, is_tied_to_rows, unused);
}

/* The trails that are computed from columns of one entry alone, as varno 1. */
static List *
trails_into(Query *query, List *trails, Index rti)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, trails)
	{
		Trail *trail = lfirst(lc);
		Node *expr = copyObject(on_scanned_columns(query, trail->expr));

		if (is_tied_to_rows(expr, NULL) || contain_volatile_functions(expr) ||
			expression_returns_set(expr) ||
			!bms_equal(pull_varnos(NULL, expr), bms_make_singleton((int) rti)))
			continue;
		ChangeVarNodes(expr, (int) rti, 1, 0);
		result = add_trail(result, trail->column, expr);
	}
	return result;
}

static Node *
with_outputs(Node *node, List *outputs)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) copyObject(
			get_tle_by_resno(outputs, ((Var *) node)->varattno)->expr);
	return expression_tree_mutator(node, with_outputs, outputs);
}

/* Go on in the query that "levels" begins with, whose outputs the trails read. */
static List *
scope_beneath(const Descent *outer, List *levels, List *trails)
{
	Descent descent = *outer;
	Query *query = linitial(levels);
	List *inner = NIL;
	ListCell *lc;

	descent.levels = levels;
	if (query->commandType != CMD_SELECT)
		return NIL;
	if (query->setOperations != NULL)
		return scope_of_query(&descent, trails);

	foreach(lc, trails)
		inner = add_trail(
			inner, ((Trail *) lfirst(lc))->column,
			with_outputs(((Trail *) lfirst(lc))->expr, query->targetList));
	return scope_of_query(&descent, inner);
}

static char *
joined_terms(List *terms, const char *separator)
{
	char *text = NULL;
	ListCell *lc;

	foreach(lc, terms)
		text = text ? psprintf("%s %s %s", text, separator, (char *) lfirst(lc))
					: lfirst(lc);
	return text;
}

/* A row is in the scope of a UNION if it is in that of either branch. */
static List *
scope_of_branches(const Descent *descent, Node *branch, List *trails)
{
	Query *query = linitial(descent->levels);
	SetOperationStmt *operation = (SetOperationStmt *) branch;
	List *levels = descent->levels;
	List *left;
	List *right;

	if (IsA(branch, RangeTblRef))
	{
		Query *inner = query_of_entry(
			rt_fetch(((RangeTblRef *) branch)->rtindex, query->rtable),
			&levels);

		return tlist_same_datatypes(
				   inner->targetList,
				   ((SetOperationStmt *) query->setOperations)->colTypes, true)
				   ? scope_beneath(descent, levels, trails)
				   : NIL;
	}

	left = scope_of_branches(descent, operation->larg, trails);
	if (operation->op != SETOP_UNION || left == NIL)
		return left;
	right = scope_of_branches(descent, operation->rarg, trails);
	return right == NIL
			   ? NIL
			   : list_make1(psprintf("(%s OR %s)", joined_terms(left, "AND"),
									 joined_terms(right, "AND")));
}

/* The columns among the trails that are this table's key in the target. */
static List *
key_trails(const Descent *descent, Oid table, List *trails)
{
	List *primary = primary_key_columns(table);
	Bitmapset *restricted = NULL;
	Bitmapset *passed = NULL;
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, trails)
	{
		Trail *trail = lfirst(lc);

		if (trail->column == NULL)
			restricted = bms_union(restricted, columns_in(trail->expr, 1));
		else
			passed = bms_union(passed, columns_in(trail->expr, 1));
	}
	if (!bms_is_subset(column_set(primary), passed))
		primary = NIL;

	/* With no key at all, the first column serves, and any that is restricted. */
	foreach(lc, trails)
	{
		Trail *trail = lfirst(lc);
		Bitmapset *read = columns_in(trail->expr, 1);

		if (trail->column != NULL && !checkExprHasSubLink(trail->expr) &&
			OidIsValid(
				lookup_type_cache(exprType(trail->expr), TYPECACHE_EQ_OPR)
					->eq_opr) &&
			(descent->are_keys ||
			 (primary != NIL ? bms_is_subset(read, column_set(primary))
							 : keys == NIL || bms_overlap(read, restricted))))
			keys = lappend(keys, trail);
	}
	return keys;
}

static char *
source_sql(Oid table, Node *expr)
{
	return deparse_expression(expr, deparse_context_for(SOURCE_ALIAS, table),
							  true, true);
}

/* Arrays are equal also if both have a NULL, and can still be hashed. */
static char *
equal_key_sql(const Descent *descent, Oid table, const Trail *key)
{
	return psprintf(
		column_is_never_null(descent->target,
							 get_attnum(descent->target, key->column))
			? SCOPE_ALIAS ".%s = (%s)"
			: "ARRAY[" SCOPE_ALIAS ".%s] = ARRAY[%s]",
		quote_identifier(key->column), source_sql(table, key->expr));
}

/* One row that has the target's keys in the place of the table's columns. */
static char *
keys_as_row(Oid table, List *keys)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, keys)
	{
		Trail *key = lfirst(lc);
		Var *column = (Var *) strip_implicit_coercions(key->expr);

		if (!IsA(column, Var))
			return NULL;
		columns = lappend(
			columns,
			psprintf(
				SCOPE_ALIAS ".%s::%s AS %s", quote_identifier(key->column),
				format_type_be_qualified(getBaseType(column->vartype)),
				quote_identifier(get_attname(table, column->varattno, false))));
	}
	return psprintf("(SELECT %s)", joined_terms(columns, ","));
}

static List *
scope_of_table(const Descent *descent, const RangeTblEntry *rte, List *trails)
{
	Oid table = rte_relation(rte);
	List *keys = key_trails(descent, table, trails);
	Bitmapset *inputs = NULL;
	List *terms = NIL;
	char *from = NULL;
	int attnum = -1;
	ListCell *lc;

	foreach(lc, keys)
		inputs = bms_union(inputs, columns_in(((Trail *) lfirst(lc))->expr, 1));
	foreach(lc, trails)
	{
		Trail *trail = lfirst(lc);

		if (trail->column == NULL &&
			bms_is_subset(columns_in(trail->expr, 1), inputs))
			terms = lappend(terms,
							psprintf("(%s)", source_sql(table, trail->expr)));
	}
	if (keys == NIL || (descent->only_conditions && terms == NIL))
		return NIL;

	if (descent->only_conditions)
		from = keys_as_row(table, keys);
	if (from == NULL)
	{
		while ((attnum = bms_next_member(inputs, attnum)) >= 0)
		{
			if (!column_is_readable(table, (AttrNumber) attnum))
				return NIL;
		}
		from = relation_sql_name(table);
		foreach(lc, keys)
			terms = lappend(terms, equal_key_sql(descent, table, lfirst(lc)));
	}
	return list_make1(psprintf("EXISTS (SELECT FROM %s AS " SOURCE_ALIAS
							   " WHERE %s)",
							   from, joined_terms(terms, "AND")));
}

/* A view over tables that the user may not read stands for them. */
static List *
scope_of_entry(const Descent *descent, RangeTblEntry *rte, List *trails)
{
	List *levels = descent->levels;
	List *scope = NIL;

	if (trails == NIL)
		return NIL;
	if (query_of_entry(rte, &levels) != NULL)
		scope = scope_beneath(descent, levels, trails);
	if (scope == NIL && OidIsValid(rte_relation(rte)) &&
		(rte->rtekind == RTE_RELATION ||
		 !contain_volatile_functions((Node *) rte->subquery)))
		scope = scope_of_table(descent, rte, trails);
	return scope;
}

static Node *
with_other_side(Node *node, List *sides)
{
	if (equal(node, linitial(sides)))
		return copyObject(lsecond(sides));
	if (equal(node, lsecond(sides)))
		return copyObject(linitial(sides));
	return expression_tree_mutator(node, with_other_side, sides);
}

/* What holds for one column of an equality holds for the other, which may be the key. */
static List *
with_implied_conditions(Query *query, List *conditions)
{
	List *given = (List *) on_scanned_columns(query, (Node *) conditions);
	List *all = list_copy(given);
	ListCell *equality;
	ListCell *lc;

	foreach(equality, given)
	{
		OpExpr *op = lfirst(equality);

		if (!IsA(op, OpExpr) || list_length(op->args) != 2 ||
			!IsA(strip_relabel(linitial(op->args)), Var) ||
			!IsA(strip_relabel(lsecond(op->args)), Var) ||
			exprType(linitial(op->args)) != exprType(lsecond(op->args)) ||
			!op_mergejoinable(op->opno, exprType(linitial(op->args))))
			continue;
		foreach(lc, list_copy(all))
		{
			if (bms_num_members(pull_varnos(NULL, lfirst(lc))) == 1)
				all = list_append_unique(all,
										 with_other_side(lfirst(lc), op->args));
		}
	}
	return all;
}

static List *
scope_of_query(const Descent *outer, List *trails)
{
	Descent descent = *outer;
	Query *query = linitial(descent.levels);
	Bitmapset *entries = entries_read(query);
	List *conditions = conjuncts_of(query->havingQual);
	List *scope = NIL;
	int rti = -1;
	ListCell *lc;

	check_stack_depth();
	if (query->setOperations != NULL)
		return scope_of_branches(&descent, query->setOperations, trails);
	if (query->groupingSets != NIL)
		return NIL;

	descent.are_keys |= query->groupClause != NIL ||
						(query->distinctClause != NIL && !query->hasDistinctOn);
	(void) walk_joins((Node *) query->jointree, 0, &conditions);
	trails = list_copy(trails);
	foreach(lc, with_implied_conditions(query, conditions))
		trails = add_trail(trails, NULL, lfirst(lc));

	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		if (!is_nullable_entry(query, rti))
			scope = list_concat(
				scope, scope_of_entry(&descent, rt_fetch(rti, query->rtable),
									  trails_into(query, trails, rti)));
	}
	return scope;
}

/* The first unique key of the written table that the INSERT fills from its query. */
static Bitmapset *
filled_unique_key(Query *insert, Oid written)
{
	Bitmapset *filled = NULL;
	Bitmapset *found = NULL;
	ListCell *lc;

	foreach(lc, insert->targetList)
	{
		if (contain_var_clause(lfirst(lc)))
			filled =
				bms_add_member(filled, lfirst_node(TargetEntry, lc)->resno);
	}
	foreach(lc, unique_keys_of(written))
	{
		UniqueKey *key = lfirst(lc);

		if (key->is_plain && bms_is_subset(key->inputs, filled) &&
			(found == NULL || key->is_primary))
			found = key->inputs;
	}
	return found;
}

static bool
is_key_column(const Partitioning *slices, const char *name)
{
	ListCell *key;
	ListCell *lc;

	foreach(key, slices->keys)
	{
		foreach(lc, ((Key *) lfirst(key))->column_names)
		{
			if (strcmp(lfirst(lc), name) == 0)
				return true;
		}
	}
	return false;
}

/*
 * Conditions, as SQL, that a row of the target meets if the rewritten INSERT
 * speaks for it.  NIL stands for all rows.  "partitioning" is the user's, or NULL.
 */
List *
target_scope(const Target *target, Query *insert,
			 const Partitioning *partitioning, bool only_conditions)
{
	Oid written = rt_fetch(insert->resultRelation, insert->rtable)->relid;
	Bitmapset *unique =
		partitioning ? NULL : filled_unique_key(insert, written);
	Partitioning *slices =
		partitioning ? target_partitioning(target, partitioning) : NULL;
	Descent descent = {target_relation(target->table, false), only_conditions,
					   partitioning != NULL || unique != NULL,
					   list_make1(insert)};
	int nestlevel = portable_settings_push();
	List *trails = NIL;
	List *scope;
	ListCell *lc;

	foreach(lc, insert->targetList)
	{
		TargetEntry *column = lfirst(lc);
		const char *name = target_column_name(target, written, column->resno);

		if (name != NULL &&
			(slices ? is_key_column(slices, name)
					: unique == NULL || bms_is_member(column->resno, unique)))
			trails = add_trail(trails, name, (Node *) column->expr);
	}
	scope = scope_of_query(&descent, trails);
	settings_pop(nestlevel);
	return scope;
}

static bool
take_text(TupleTableSlot *row, void *arg)
{
	*(char **) arg = TextDatumGetCString(row->tts_values[0]);
	return false;
}

/* The beginning of a target's row that fails such a condition, or NULL. */
char *
row_outside_scope(const Target *target, const char *condition)
{
	bool may_show = pg_class_aclcheck(target_relation(target->table, false),
									  GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	char *row = NULL;

	sql_run(sql_analyze(psprintf("SELECT %s FROM %s AS " SCOPE_ALIAS
								 " WHERE NOT %s",
								 may_show ? "pg_catalog.left(" SCOPE_ALIAS
											"::pg_catalog.text, 60)"
										  : "'(...)'",
								 target->table, condition)),
			take_text, &row);
	return row;
}
