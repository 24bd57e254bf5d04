/*
 * carriers.c
 *	  The expressions of a query level that are known to hold a key.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "analysis/groups.h"
#include "analysis/relations.h"
#include "internals/compat.h"
#include "package/carriers.h"

/* No key has a carrier yet. */
List **
carriers_create(const Tracking *tracking)
{
	return palloc0((list_length(tracking->tracked) + 1) * sizeof(List *));
}

/* Two Vars of one column can differ in what a set operation says of its type. */
static bool
same_expression(const Expr *a, const Expr *b)
{
	if (IsA(a, Var) && IsA(b, Var))
		return ((Var *) a)->varno == ((Var *) b)->varno &&
			   ((Var *) a)->varattno == ((Var *) b)->varattno &&
			   ((Var *) a)->varlevelsup == ((Var *) b)->varlevelsup &&
			   !var_is_old_or_new((Var *) a) && !var_is_old_or_new((Var *) b);
	return equal(a, b);
}

static Carrier *
find_carrier(List *carriers, const Expr *expr)
{
	ListCell *lc;

	foreach(lc, carriers)
	{
		if (same_expression(((Carrier *) lfirst(lc))->expr, expr))
			return lfirst(lc);
	}
	return NULL;
}

/* Returns a new list, so arrays of carriers can share their lists. */
List *
add_carrier(List *carriers, Expr *expr, Expr *coarsening)
{
	Carrier *carrier = palloc(sizeof(Carrier));

	*carrier = (Carrier){expr, coarsening};
	return find_carrier(carriers, expr) ? carriers
										: lappend(list_copy(carriers), carrier);
}

static bool
carries_all(List **carriers, int first, int end)
{
	for (int n = first; n < end; n++)
	{
		if (carriers[n] == NIL)
			return false;
	}
	return true;
}

/* Has each key of the partitioning a carrier? */
bool
carries_keys(const Tracking *tracking, List **carriers)
{
	return carries_all(carriers, 0, tracking->nkeys);
}

/* Or else each column of the source's primary key? */
bool
carries_keys_or_row(const Tracking *tracking, List **carriers)
{
	int end = list_length(tracking->tracked);

	return carries_keys(tracking, carriers) ||
		   (end > tracking->nkeys &&
			carries_all(carriers, tracking->nkeys, end));
}

/* Does the function only convert an integer to another size? */
static bool
is_integer_cast(const FuncExpr *call)
{
	return call->funcid == F_INT8_INT4 || call->funcid == F_INT8_INT2 ||
		   call->funcid == F_INT4_INT2;
}

/* An expression of the level, without what leaves its value as it is. */
static Expr *
bare_expression(Query *query, Node *expr)
{
	expr = on_scanned_columns(query, expr);
	for (;;)
	{
		if (IsA(expr, RelabelType))
			expr = (Node *) ((RelabelType *) expr)->arg;
		else if (IsA(expr, CollateExpr))
			expr = (Node *) ((CollateExpr *) expr)->arg;
		else if (IsA(expr, FuncExpr) && is_integer_cast((FuncExpr *) expr))
			expr = linitial(((FuncExpr *) expr)->args);
		else
			return (Expr *) expr;
	}
}

/* The carrier of tracked key number n that an expression is, or NULL. */
Carrier *
carrier_for(const Tracking *tracking, Query *query, List **carriers, int n,
			Node *expr)
{
	Key *key = list_nth(tracking->tracked, n);
	Expr *bare = bare_expression(query, expr);
	Carrier *carrier = find_carrier(carriers[n], bare);
	Node **argument;
	Expr *coarsening;

	if (carrier == NULL)
		carrier =
			find_carrier(carriers[n], (Expr *) on_scanned_columns(query, expr));
	if (carrier != NULL || tracking->fits == NULL || n >= tracking->nkeys ||
		coarsened_argument((Node *) bare) == NULL)
		return carrier && (tracking->fits || !carrier->coarsening) ? carrier
																   : NULL;

	coarsening = copyObject(bare);
	argument = coarsened_argument((Node *) coarsening);
	carrier = carrier_for(tracking, query, carriers, n, *argument);
	if (carrier == NULL ||
		getBaseType(exprType(*argument)) !=
			getBaseType(
				exprType((Node *) (carrier->coarsening ? carrier->coarsening
													   : key->expr))))
		return NULL;

	*argument =
		(Node *) (carrier->coarsening ? carrier->coarsening : key->expr);
	if (!tracking->fits(key, coarsening, tracking->fits_arg))
		return NULL;
	return linitial(add_carrier(NIL, bare, coarsening));
}

/*
 * Are values that this operator calls equal also equal as keys?  Not with one
 * that goes by the time zone, where two local times can be one instant.
 */
bool
equality_fits(const Key *key, Oid opno, Oid collation)
{
	return (opno == key->type->eq_opr ||
			get_op_opfamily_strategy(opno, key->type->btree_opf) ==
				BTEqualStrategyNumber) &&
		   op_volatile(opno) == PROVOLATILE_IMMUTABLE &&
		   key_collation_fits(key, collation);
}

static Expr *
renumbered(Expr *expr, Index from, Index to)
{
	expr = copyObject(expr);
	ChangeVarNodes((Node *) expr, (int) from, (int) to, 0);
	return expr;
}

/* Restate the carriers of one entry for the level in which it has number rti. */
List **
carriers_in_level(const Tracking *tracking, List **of_entry, Index rti)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, of_entry[n])
			result[n] = add_carrier(
				result[n], renumbered(((Carrier *) lfirst(lc))->expr, 1, rti),
				((Carrier *) lfirst(lc))->coarsening);
	}
	return result;
}

static bool
reads_other_entry(Node *node, Index *rti)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varno != *rti || ((Var *) node)->varlevelsup > 0;
	return node != NULL &&
		   (IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
			expression_tree_walker(node, reads_other_entry, rti));
}

/* The exact carriers of a level that are made of one entry's columns alone. */
List **
carriers_of_entry(const Tracking *tracking, List **in_level, Index rti)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, in_level[n])
		{
			Carrier *carrier = lfirst(lc);

			if (carrier->coarsening == NULL &&
				contain_var_clause((Node *) carrier->expr) &&
				!reads_other_entry((Node *) carrier->expr, &rti))
				result[n] = add_carrier(
					result[n], renumbered(carrier->expr, rti, 1), NULL);
		}
	}
	return result;
}

typedef struct Restating
{
	Query *query;
	List *outputs;
	bool failed;
} Restating;

/* Replace each Var by the output column that passes it on. */
static Node *
restate_with_outputs(Node *node, Restating *restating)
{
	ListCell *lc;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, restate_with_outputs, restating);

	foreach(lc, restating->outputs)
	{
		TargetEntry *output = lfirst(lc);

		if (!output->resjunk &&
			same_expression((Expr *) node,
							(Expr *) on_scanned_columns(restating->query,
														(Node *) output->expr)))
			return (Node *) makeVarFromTargetEntry(1, output);
	}
	restating->failed = true;
	return node;
}

/* What carries the keys in the columns that a target list makes. */
List **
carriers_of_output(const Tracking *tracking, Query *query, List **in_level,
				   List *outputs)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, outputs)
		{
			TargetEntry *output = lfirst(lc);
			Carrier *carrier = output->resjunk
								   ? NULL
								   : carrier_for(tracking, query, in_level, n,
												 (Node *) output->expr);

			if (carrier != NULL)
				result[n] = add_carrier(
					result[n], (Expr *) makeVarFromTargetEntry(1, output),
					carrier->coarsening);
		}

		/* A key that is an expression also passes as the columns that it reads. */
		foreach(lc, in_level[n])
		{
			Carrier *carrier = lfirst(lc);
			Restating restating = {query, outputs};
			Node *restated =
				restate_with_outputs((Node *) carrier->expr, &restating);

			if (!restating.failed)
				result[n] = add_carrier(result[n], (Expr *) restated,
										carrier->coarsening);
		}
	}
	return result;
}

static Node *
restate_with_inputs(Node *node, Restating *restating)
{
	TargetEntry *output;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, restate_with_inputs, restating);

	output = get_tle_by_resno(restating->outputs, ((Var *) node)->varattno);
	restating->failed |= output == NULL;
	return output ? on_scanned_columns(restating->query, (Node *) output->expr)
				  : node;
}

/* The reverse: what those output columns are made of inside the level. */
List **
carriers_beneath(const Tracking *tracking, Query *query, List **of_output)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, of_output[n])
		{
			Restating restating = {query, query->targetList};
			Node *inner = restate_with_inputs(
				(Node *) ((Carrier *) lfirst(lc))->expr, &restating);

			if (!restating.failed && !contain_mutable_functions(inner))
				result[n] =
					add_carrier(result[n], bare_expression(query, inner), NULL);
		}
	}
	return result;
}

List **
carriers_in_both(const Tracking *tracking, List **a, List **b)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, a[n])
		{
			Carrier *carrier = lfirst(lc);
			Carrier *other = find_carrier(b[n], carrier->expr);

			if (other != NULL && equal(other->coarsening, carrier->coarsening))
				result[n] = lappend(result[n], carrier);
		}
	}
	return result;
}

List **
carriers_in_either(const Tracking *tracking, List **a, List **b)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		result[n] = a[n];
		foreach(lc, b[n])
			result[n] = add_carrier(result[n], ((Carrier *) lfirst(lc))->expr,
									((Carrier *) lfirst(lc))->coarsening);
	}
	return result;
}

static bool
is_exact_carrier(Query *query, List *carriers, Node *expr)
{
	Carrier *carrier = find_carrier(carriers, bare_expression(query, expr));

	return carrier != NULL && carrier->coarsening == NULL;
}

/* Add to the carriers of one key what a condition makes equal to one of them. */
static List *
add_equal_operand(const Key *key, Query *query, List *carriers, Node *condition)
{
	OpExpr *op = (OpExpr *) condition;
	Expr *other;

	if (!IsA(op, OpExpr) || !equality_fits(key, op->opno, op->inputcollid))
		return carriers;
	if (is_exact_carrier(query, carriers, linitial(op->args)))
		other = bare_expression(query, lsecond(op->args));
	else if (is_exact_carrier(query, carriers, lsecond(op->args)))
		other = bare_expression(query, linitial(op->args));
	else
		return carriers;

	/* Only a column is sure to be NULL where an outer join finds no row. */
	return IsA(other, Var) ? add_carrier(carriers, other, NULL) : carriers;
}

/* The carriers, with all columns that the conditions make equal to them. */
List **
carriers_with_equals(const Tracking *tracking, Query *query, List **carriers,
					 List *conditions)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		int known = 0;

		result[n] = carriers[n];
		while (list_length(result[n]) > known)
		{
			known = list_length(result[n]);
			foreach(lc, conditions)
				result[n] = add_equal_operand(list_nth(tracking->tracked, n),
											  query, result[n], lfirst(lc));
		}
	}
	return result;
}

/* The carriers of an entry that read none of these columns. */
List **
carriers_without_columns(const Tracking *tracking, List **of_entry,
						 const Bitmapset *columns)
{
	List **result = carriers_create(tracking);
	ListCell *lc;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, of_entry[n])
		{
			Node *expr = (Node *) ((Carrier *) lfirst(lc))->expr;

			if (!columns_overlap(InvalidOid, columns_in(expr, 1), InvalidOid,
								 columns))
				result[n] = lappend(result[n], lfirst(lc));
		}
	}
	return result;
}

typedef struct KeyInLevel
{
	const Tracking *tracking;
	Query *query;
	List **carriers;
	int n;
} KeyInLevel;

static bool
groups_by_carrier(Expr *expr, Oid eqop, void *arg)
{
	KeyInLevel *at = arg;
	Carrier *carrier = carrier_for(at->tracking, at->query, at->carriers, at->n,
								   (Node *) expr);

	return carrier != NULL &&
		   (carrier->coarsening != NULL ||
			equality_fits(list_nth(at->tracking->tracked, at->n), eqop,
						  exprCollation((Node *) expr)));
}

/* The level's first clause that brings rows of several packages together. */
const char *
clause_spanning_keys(const Tracking *tracking, Query *query, List **carriers)
{
	List **kept_apart = carriers_create(tracking);
	const char *first = NULL;

	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		KeyInLevel at = {tracking, query, carriers, n};
		const char *clause =
			clause_spanning_groups(query, groups_by_carrier, &at);

		if (clause == NULL)
			kept_apart[n] = list_make1(NULL);
		first = first ? first : clause;
	}
	return carries_keys_or_row(tracking, kept_apart) ? NULL : first;
}
