/*
 * statement.c
 *	  The query of a block: its analysis, and its tie to a package.
 *
 * A block's statement is a SELECT around the user's rewritten query.  That
 * level casts the columns to their declared types and takes the outer filters,
 * which the planner then pushes as far down as is safe.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "block/statement.h"
#include "internals/compat.h"
#include "package/in_package.h"
#include "package/selection.h"
#include "support/catalog.h"

void
refuse_nested_block(void)
{
	ereport(ERROR, errcode_refused(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot run a block inside a block or a package"),
			errhint("Use partexec.subdivide() to cut by two keys."));
}

void
refuse_untied_block(void)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("the query of the block does not depend on its package"),
		errdetail("Every package would return the same rows."),
		errhint(
			"Read the source, or use partexec.in_package() or partexec.partition_id()."));
}

static Expr *
cast_to_column(ParseState *parser, Node *value, Form_pg_attribute column)
{
	Node *cast = coerce_to_target_type(
		parser, value, exprType(value), column->atttypid, column->atttypmod,
		COERCION_ASSIGNMENT, COERCE_EXPLICIT_CAST, -1);

	if (cast == NULL)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"column \"%s\" of the block is declared as %s, but its query returns %s",
				NameStr(column->attname), format_type_be(column->atttypid),
				format_type_be(exprType(value))));
	assign_expr_collations(parser, cast);
	return (Expr *) cast;
}

/* A SELECT of all of a query's columns, in the given types. */
Query *
select_from_query(Query *query, TupleDesc columns)
{
	ParseState *parser = make_parsestate(NULL);
	RangeTblEntry *rte = subquery_entry(query, "block");
	List *values;
	List *targets = NIL;
	int used = 0;
	int declared = 0;

	expandRTE(rte, 1, 0, -1, false, NULL, &values);
	for (int i = 0; i < columns->natts; i++)
		declared += !TupleDescAttr(columns, i)->attisdropped;
	if (declared != list_length(values))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("the block declares %d columns, but its query returns %d",
				   declared, list_length(values)));

	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Expr *value =
			column->attisdropped
				? (Expr *) makeNullConst(INT4OID, -1, InvalidOid)
				: cast_to_column(parser, list_nth(values, used++), column);

		targets =
			lappend(targets, makeTargetEntry(value, (AttrNumber) (i + 1),
											 psprintf("c%d", i + 1), false));
	}
	return select_from_entry(rte, targets);
}

Query *
statement_of_block(const char *text, TupleDesc columns)
{
	List *queries = sql_analyze_queries(text, "the query of a block");
	Query *query = ((Sql *) linitial(queries))->query;

	if (list_length(queries) > 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a block takes one query"));
	if (query->rowMarks != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the query of a block must not lock rows"));
	return select_from_query(linitial(QueryRewrite(query)), columns);
}

static Node *
constant_like(Node *node, Datum value, bool isnull)
{
	int16 length;
	bool by_value;

	get_typlenbyval(exprType(node), &length, &by_value);
	return (Node *) makeConst(
		exprType(node), exprTypmod(node), exprCollation(node), length,
		isnull ? value : datumCopy(value, by_value, length), isnull, by_value);
}

/*
 * A copy that holds the current package's number and values, and the given
 * parameters, as constants.  It means the same on a server without partexec.
 */
Node *
package_constants(Node *node, ParamListInfo parameters)
{
	FuncExpr *call = (FuncExpr *) node;
	Param *parameter = (Param *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, package_constants,
										   parameters, 0);
	if (IsA(node, FuncExpr) &&
		is_partexec_function(call->funcid, "partition_id"))
		return constant_like(node, Int32GetDatum(current_package->package->id),
							 false);
	if (IsA(node, FuncExpr) &&
		is_partexec_function(call->funcid, "package_value") &&
		IsA(linitial(call->args), Const))
		return (Node *) evaluate_expr((Expr *) node, exprType(node), -1,
									  exprCollation(node));
	if (IsA(node, Param) && parameter->paramkind == PARAM_EXTERN &&
		parameters != NULL && parameters->paramFetch == NULL &&
		parameter->paramid <= parameters->numParams)
	{
		ParamExternData *given = &parameters->params[parameter->paramid - 1];

		if (given->ptype == parameter->paramtype &&
			(given->pflags & PARAM_FLAG_CONST))
			return constant_like(node, given->value, given->isnull);
	}
	return expression_tree_mutator(node, package_constants, parameters);
}

typedef struct Tying
{
	Query *statement;
	bool tied; /* something that shows depends on the package */
} Tying;

static void
tie_to_package(void *arg)
{
	Tying *tying = arg;
	const Partitioning *partitioning = current_package->partitioning;
	Split *split = partitioning->ncuts > 0
					   ? split_statement(tying->statement, partitioning->source,
										 partitioning->keys, NIL, NULL)
					   : NULL;

	tying->tied = true;
	if (split == NULL)
		ignore_in_package(tying->statement);
	else if (selects_by_in_package(tying->statement,
								   sole_driver(split) != NULL &&
									   split->problem == NULL))
		select_as_written(tying->statement, false);
	else if (split->reads == 0)
		tying->tied = asks_for_package(tying->statement);
	else
	{
		/* A block means "per package", so a clause may span packages. */
		split->spanning = NULL;
		if (split->problem == NULL && sole_driver(split) == NULL)
			split->problem = split->reads > 1 ? "the query reads it twice"
											  : "it is read in a set operation";
		if (split_problem(split) != NULL)
			refuse_split(
				partitioning, split_problem(split),
				"Choose another key, or use partexec.in_package() on each table that is to be cut.");
		select_package(split, false);
	}
	tying->statement =
		(Query *) package_constants((Node *) tying->statement, NULL);
}

/* A copy of a block's statement for current->package. */
Query *
statement_for_package(Query *statement, CurrentPackage *current, bool *tied)
{
	Tying tying = {copyObject(statement)};

	within_package(current, tie_to_package, &tying);
	*tied = tying.tied;
	return tying.statement;
}
