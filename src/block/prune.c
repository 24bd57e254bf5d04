/*
 * prune.c
 *	  Outer filters: leaving out the packages whose rows cannot pass them.
 *
 * A filter is a condition on the block's columns, which are entry number 1.  It
 * says something about packages where a column is a key of the source, passed
 * up unchanged, or partition_id().
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "block/statement.h"
#include "internals/compat.h"
#include "package/in_package.h"
#include "package/split.h"
#include "support/catalog.h"

typedef struct Pruner
{
	const Partitioning *partitioning;
	List *filters;
	Operands columns;	/* the block's columns that are keys */
	Operands constants; /* the values that filters pin keys to */
	Bitmapset *numbers; /* the block's columns that are partition_id() */
	int id;				/* of the package that is being tested */
} Pruner;

/*
 * The block's column need not have the collation of the query's.  The server
 * would move a filter below a grouping whose equal values it tells apart.
 */
static bool
reads_loosely_equal_text(Node *filter)
{
	ListCell *lc;

	foreach(lc, pull_var_clause(filter, 0))
	{
		Oid collation = lfirst_node(Var, lc)->varcollid;

		if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
			return true;
	}
	return false;
}

void
statement_add_filters(Query *statement, List *filters)
{
	List *added = NIL;
	ListCell *lc;

	foreach(lc, filters)
	{
		Node *filter = ReplaceVarsFromTargetList(
			lfirst(lc), 1, 0, linitial(statement->rtable),
			statement->targetList, REPLACEVARS_REPORT_ERROR, 0, NULL);

		if (!reads_loosely_equal_text(filter))
			added = lappend(added, filter);
	}
	if (added != NIL)
		statement->jointree->quals = (Node *) make_ands_explicit(added);
}

static bool
has_outer_join(Query *query)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind == RTE_JOIN && rte->jointype != JOIN_INNER)
			return true;
	}
	return false;
}

/*
 * Follow an output column down through subqueries, as far as the source or an
 * expression.  *query becomes the level reached.  NULL if the trail is lost.
 */
static Node *
output_origin(Query **query, AttrNumber column, const Confinement *use,
			  bool *nullable)
{
	for (;;)
	{
		TargetEntry *output = get_tle_by_resno((*query)->targetList, column);
		Var *var;

		if (output == NULL || (*query)->groupingSets != NIL ||
			(*query)->setOperations != NULL)
			return NULL;
		var = (Var *) on_scanned_columns(*query, (Node *) output->expr);
		if (IsA(var, RelabelType) && IsA(((RelabelType *) var)->arg, Var))
			var = (Var *) ((RelabelType *) var)->arg;
		if (!IsA(var, Var) || var->varlevelsup != 0 ||
			(use != NULL && *query == use->query && var->varno == use->rti) ||
			rt_fetch(var->varno, (*query)->rtable)->rtekind != RTE_SUBQUERY)
			return (Node *) var;

		*nullable |= has_outer_join(*query);
		column = var->varattno;
		*query = rt_fetch(var->varno, (*query)->rtable)->subquery;
	}
}

static void
find_columns(Pruner *pruner, Query *statement)
{
	const Partitioning *partitioning = pruner->partitioning;
	Split *split = split_statement(statement, partitioning->source,
								   partitioning->keys, NIL, NULL);
	Confinement *use = sole_driver(split);
	bool selected =
		use != NULL && split->problem == NULL && !calls_in_package(statement);
	ListCell *lc;
	ListCell *key;

	foreach(lc, statement->targetList)
	{
		TargetEntry *column = lfirst(lc);
		Query *level = statement;
		bool nullable = false;
		Node *origin = output_origin(&level, column->resno, use, &nullable);
		Var *var = (Var *) origin;

		if (is_funcclause(origin) && !nullable &&
			exprType((Node *) column->expr) == INT4OID &&
			is_partexec_function(((FuncExpr *) origin)->funcid, "partition_id"))
			pruner->numbers = bms_add_member(pruner->numbers, column->resno);

		if (origin == NULL || !selected || !IsA(origin, Var) ||
			level != use->query || var->varno != use->rti ||
			var->varlevelsup != 0)
			continue;
		foreach(key, partitioning->keys)
		{
			if (var->varattno > 0 &&
				((Key *) lfirst(key))->attnum == var->varattno)
				operands_add(&pruner->columns, ((Key *) lfirst(key))->name,
							 (Expr *) makeVarFromTargetEntry(1, column));
		}
	}
}

/*
 * Nothing can be proved about a hash, but that of a constant can be computed.
 */
static void
find_constant(Pruner *pruner, const Key *key)
{
	Node *column = (Node *) operand_named(&pruner->columns, key->name);
	ListCell *lc;

	if (column != NULL)
	{
		foreach(lc, pruner->filters)
		{
			OpExpr *op = lfirst(lc);
			bool flipped;
			Node *value;

			if (!IsA(op, OpExpr) || op->opno != key->type->eq_opr ||
				op->inputcollid != key->collation)
				continue;
			flipped = IsA(linitial(op->args), Const);
			value = list_nth(op->args, flipped ? 0 : 1);
			if (IsA(value, Const) && exprType(value) == exprType(column) &&
				equal(list_nth(op->args, flipped ? 1 : 0), column))
			{
				operands_add(&pruner->constants, key->name, (Expr *) value);
				return;
			}
		}
	}
}

static Node *
insert_number(Node *node, Pruner *pruner)
{
	if (node != NULL && IsA(node, Var) &&
		bms_is_member(((Var *) node)->varattno, pruner->numbers))
		return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
								  Int32GetDatum(pruner->id), false, true);
	return expression_tree_mutator(node, insert_number, pruner);
}

static bool
is_never_true(Node *condition)
{
	Const *value = (Const *) eval_const_expressions(NULL, condition);

	return IsA(value, Const) &&
		   (value->constisnull || !DatumGetBool(value->constvalue));
}

/* The package's condition, as far as there are operands for whole cuts. */
static Node *
known_predicate(const Pruner *pruner, const Package *package,
				const Operands *operands)
{
	Package known = *package;
	ListCell *lc;

	for (int i = 0; i < pruner->partitioning->ncuts; i++)
	{
		foreach(lc, pruner->partitioning->cuts[i].keys)
		{
			if (operand_named(operands, ((Key *) lfirst(lc))->name) == NULL)
				known.terms[i] = NULL;
		}
	}
	known.is_others &= list_length(operands->names) ==
						   list_length(pruner->partitioning->keys) &&
					   operands == &pruner->constants;
	return (Node *) package_predicate(pruner->partitioning, &known, operands,
									  false);
}

static bool
is_excluded(Pruner *pruner, const Package *package)
{
	Node *predicate = eval_const_expressions(
		NULL, known_predicate(pruner, package, &pruner->columns));

	pruner->id = package->id;
	return is_never_true(insert_number(
			   (Node *) make_ands_explicit(pruner->filters), pruner)) ||
		   is_never_true(
			   known_predicate(pruner, package, &pruner->constants)) ||
		   predicate_refuted_by(make_ands_implicit((Expr *) predicate),
								pruner->filters, false);
}

/* The packages that remain. */
List *
prune_packages(Query *statement, const Partitioning *partitioning,
			   List *packages, List *filters)
{
	Pruner pruner = {partitioning, filters};
	MemoryContext context;
	List *remaining = NIL;
	ListCell *lc;

	if (filters == NIL || partitioning->ncuts == 0)
		return packages;

	find_columns(&pruner, statement);
	foreach(lc, partitioning->keys)
		find_constant(&pruner, lfirst(lc));

	context = AllocSetContextCreate(CurrentMemoryContext, "partexec pruning",
									ALLOCSET_DEFAULT_SIZES);
	foreach(lc, packages)
	{
		MemoryContext old = MemoryContextSwitchTo(context);
		bool excluded = is_excluded(&pruner, lfirst(lc));

		MemoryContextSwitchTo(old);
		MemoryContextReset(context);
		CHECK_FOR_INTERRUPTS();
		if (!excluded)
			remaining = lappend(remaining, lfirst(lc));
	}
	MemoryContextDelete(context);
	return remaining;
}
