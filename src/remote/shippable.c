/*
 * shippable.c
 *	  What is safe to compute on a foreign server.
 *
 * The rules are those of postgres_fdw: functions must be immutable, and they,
 * operators and types must be built in or belong to an extension that the
 * server's options list.  Functions that vary only with the time zone may go
 * too, as the server is given the caller's.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "common/string.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "internals/compat.h"
#include "remote/server.h"
#include "remote/shippable.h"

typedef struct Inspection
{
	List *extensions;
	bool only_default_collation;
	const char *obstacle;
} Inspection;

/*
 * Note what keeps the query from being shipped.  Returns true, to end the walk.
 */
static bool
found(Inspection *inspection, const char *what, const char *name)
{
	inspection->obstacle =
		name ? psprintf("%s %s is not safe to ship", what, name)
			 : psprintf("%s is not safe to ship", what);
	return true;
}

/* Is an object built in, or part of an extension that the server has too? */
static bool
exists_there(const Inspection *inspection, Oid catalog, Oid object)
{
	return object < FirstGenbkiObjectId ||
		   (inspection->extensions != NIL &&
			list_member_oid(inspection->extensions,
							getExtensionOfObject(catalog, object)));
}

/*
 * Is this a built-in function on dates and times that is stable only for the
 * time zone?  Casts, comparisons, arithmetic and fields are; I/O is not.
 */
static bool
varies_only_with_time_zone(Oid function)
{
	char *name = get_func_name(function);

	return function < FirstGenbkiObjectId && !pg_str_endswith(name, "_in") &&
		   !pg_str_endswith(name, "_out") &&
		   (strncmp(name, "date", strlen("date")) == 0 ||
			strncmp(name, "timestamp", strlen("timestamp")) == 0 ||
			strcmp(name, "extract") == 0);
}

/*
 * Must a function be computed here?  This and the other functions named "stays"
 * note the obstacle when they return true.
 */
static bool
function_stays(Oid function, void *arg)
{
	if (exists_there(arg, ProcedureRelationId, function) &&
		function != F_INTERVAL_OUT &&
		(func_volatile(function) == PROVOLATILE_IMMUTABLE ||
		 varies_only_with_time_zone(function)))
		return false;
	return found(arg, "function", get_func_name(function));
}

/* Must an operator be computed here? */
static bool
operator_stays(Inspection *inspection, Oid operator)
{
	return !exists_there(inspection, OperatorRelationId, operator) &&
		   found(inspection, "operator", get_opname(operator));
}

/*
 * Must values of a type be computed here?  Money and the names of objects read
 * differently on another server.
 */
static bool
type_stays(Inspection *inspection, Oid type)
{
	char *name = format_type_be(type);

	return (!exists_there(inspection, TypeRelationId, type) ||
			(type < FirstGenbkiObjectId &&
			 (strncmp(name, "reg", strlen("reg")) == 0 ||
			  strncmp(name, "money", strlen("money")) == 0))) &&
		   found(inspection, "type", name);
}

/* Might a collation be missing on the foreign server, or differ there? */
static bool
collation_stays(Inspection *inspection, Oid collation)
{
	return OidIsValid(collation) && collation != DEFAULT_COLLATION_OID &&
		   (collation != C_COLLATION_OID ||
			inspection->only_default_collation) &&
		   found(inspection, "collation", get_collation_name(collation));
}

/* Must an expression node stay for its type, collations or functions? */
static bool
value_stays(Inspection *inspection, Node *value)
{
	return type_stays(inspection, exprType(value)) ||
		   collation_stays(inspection, exprCollation(value)) ||
		   collation_stays(inspection, exprInputCollation(value)) ||
		   check_functions_in_node(value, function_stays, inspection);
}

/* Must a range table entry be read here? */
static bool
entry_stays(Inspection *inspection, const RangeTblEntry *rte)
{
	if (rte->securityQuals != NIL || rte->security_barrier)
		return found(inspection, "row security or a security barrier", NULL);
	if (rte->rtekind == RTE_JOIN && rte->alias != NULL)
		return found(inspection, "a join with an alias", NULL);
	if (rte->tablesample != NULL || rte->rtekind == RTE_NAMEDTUPLESTORE)
		return found(inspection, "a sample or transition table", NULL);
	return false;
}

/*
 * Is an output a plain column that is neither sorted nor grouped?  Such a
 * column needs no type or collation on the foreign server.
 */
static bool
is_passed_on(const TargetEntry *output)
{
	return IsA(output->expr, Var) && ((Var *) output->expr)->varattno > 0 &&
		   output->ressortgroupref == 0;
}

/* Does any part of a query or an expression have to be computed here? */
static bool
node_stays(Node *node, Inspection *inspection)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Query:
			if (((Query *) node)->rowMarks != NIL ||
				((Query *) node)->commandType != CMD_SELECT)
				return found(inspection, "a query that locks or changes rows",
							 NULL);
			if (virtual_columns_read((Query *) node) != NIL)
				return found(inspection, "a virtual column", NULL);
			return query_tree_walker((Query *) node, node_stays, inspection,
									 QTW_EXAMINE_RTES_BEFORE |
										 QTW_EXAMINE_SORTGROUP |
										 QTW_IGNORE_JOINALIASES);
		case T_RangeTblEntry:
			return entry_stays(inspection, (RangeTblEntry *) node);
		case T_SortGroupClause:
			return operator_stays(inspection,
								  ((SortGroupClause *) node)->sortop);
		case T_TargetEntry:
			if (is_passed_on((TargetEntry *) node))
				return false;
			break;
		case T_Var:
			if (((Var *) node)->varattno <= 0)
				return found(inspection, "a system column or a whole row",
							 NULL);
			return value_stays(inspection, node);
		case T_Param:
			return ((Param *) node)->paramkind != PARAM_SUBLINK &&
				   found(inspection, "a parameter", NULL);
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			if (operator_stays(inspection, ((OpExpr *) node)->opno) ||
				value_stays(inspection, node))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (operator_stays(inspection,
							   ((ScalarArrayOpExpr *) node)->opno) ||
				value_stays(inspection, node))
				return true;
			break;
		case T_List:
		case T_FromExpr:
		case T_JoinExpr:
		case T_RangeTblRef:
		case T_RangeTblFunction:
		case T_WindowClause:
		case T_CommonTableExpr:
		case T_SetOperationStmt:
		case T_NamedArgExpr:
			break;
		case T_CoerceToDomain:
		case T_XmlExpr:
		case T_TableFunc:
			return found(inspection, "a cast to a domain or an XML expression",
						 NULL);
		case T_SQLValueFunction:
			return found(inspection, "the current time or user", NULL);
		default:
			if (value_stays(inspection, node))
				return true;
	}
	return expression_tree_walker(node, node_stays, inspection);
}

/* Begin an inspection, with the extensions that the server's options list. */
static Inspection
inspection_for(const ForeignServer *server)
{
	Inspection inspection = {0};
	List *names;
	ListCell *lc;

	(void) SplitIdentifierString(
		pstrdup(option_value(server->options, "extensions", "")), ',', &names);
	foreach(lc, names)
	{
		Oid extension = get_extension_oid(lfirst(lc), true);

		if (OidIsValid(extension))
			inspection.extensions =
				lappend_oid(inspection.extensions, extension);
	}
	return inspection;
}

/* Why the server cannot compute the query, or NULL. */
const char *
query_obstacle(Query *query, const ForeignServer *server)
{
	Inspection inspection = inspection_for(server);

	(void) node_stays((Node *) query, &inspection);
	return inspection.obstacle;
}

/*
 * Those of the outer filters that the server can apply.  The planner has
 * removed their COLLATE clauses, so their text is right only for the default
 * collation.
 */
Node *
shippable_filters(Node *filters, const ForeignServer *server)
{
	Inspection inspection = inspection_for(server);
	Node *shippable = NULL;
	ListCell *lc;

	inspection.only_default_collation = true;
	foreach(lc, make_ands_implicit((Expr *) filters))
	{
		if (!node_stays(lfirst(lc), &inspection))
			shippable = make_and_qual(shippable, lfirst(lc));
	}
	return shippable;
}
