/*
 * in_package.c
 *	  Turning calls of in_package() into plain predicates.
 *
 * The planner hook expands the calls that a query shows, while its columns
 * still have the names that its author saw.  The support function gets the
 * rest: calls in functions that the planner inlines, and calls outside any
 * package, which are simply true.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "analysis/footprint.h"
#include "analysis/joins.h"
#include "analysis/lineage.h"
#include "internals/compat.h"
#include "package/current.h"
#include "package/guard.h"
#include "package/in_package.h"
#include "support/catalog.h"

typedef struct Expansion
{
	Oid functions[2]; /* in_package and in_package_as */
	List *queries;	  /* the enclosing ones, innermost first */
	bool guarded;
	List *tested; /* the keys that the calls name */
	bool ignores; /* every call is true */

	/* Predicates that select the rows which the current query changes. */
	List *guards;
} Expansion;

static bool
is_call(Node *node, const Oid *functions)
{
	return node != NULL && IsA(node, FuncExpr) &&
		   (((FuncExpr *) node)->funcid == functions[0] ||
			((FuncExpr *) node)->funcid == functions[1]);
}

static bool
find_call(Node *node, Oid *functions)
{
	if (is_call(node, functions))
		return true;
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, find_call, functions, 0);
	return expression_tree_walker(node, find_call, functions);
}

static bool
calls_either(Query *statement, const char *first, const char *second)
{
	Oid functions[] = {catalog_function(first), catalog_function(second)};

	return find_call((Node *) statement, functions);
}

bool
calls_in_package(Query *statement)
{
	return calls_either(statement, "in_package", "in_package_as");
}

typedef struct Position
{
	Oid functions[2];
	List *queries; /* the enclosing ones, innermost first */
	bool aside;	   /* the statement has rows even where this part has none */
} Position;

static bool find_deciding_call(Node *node, Position *outer);

static bool
entry_has_deciding_call(RangeTblEntry *rte, Position *position)
{
	Position at_cte = *position;

	if (rte->rtekind == RTE_SUBQUERY)
		return !(position->aside && OidIsValid(rte_relation(rte))) &&
			   find_deciding_call((Node *) rte->subquery, position);
	return rte->rtekind == RTE_CTE && !rte->self_reference &&
		   find_deciding_call(cte_of_entry(rte, &at_cte.queries)->ctequery,
							  &at_cte);
}

static bool
query_has_deciding_call(Query *query, const Position *outer)
{
	Position position = *outer;
	ListCell *lc;

	position.queries = lcons(query, list_copy(outer->queries));
	foreach(lc, query->rtable)
	{
		position.aside =
			outer->aside ||
			is_nullable_entry(query, foreach_current_index(lc) + 1);
		if (entry_has_deciding_call(lfirst(lc), &position))
			return true;
	}
	position.aside = outer->aside;
	return (query->hasModifyingCTE &&
			find_call((Node *) query->cteList, position.functions)) ||
		   query_tree_walker(query, find_deciding_call, &position,
							 QTW_IGNORE_RC_SUBQUERIES);
}

static bool
find_deciding_call(Node *node, Position *outer)
{
	Position position = *outer;

	if (node == NULL || is_call(node, outer->functions))
		return node != NULL;
	if (IsA(node, Query))
		return query_has_deciding_call((Query *) node, outer);

	if (IsA(node, SubLink))
		position.aside |= ((SubLink *) node)->subLinkType != EXISTS_SUBLINK &&
						  ((SubLink *) node)->subLinkType != ANY_SUBLINK;
	else
		position.aside |= !IsA(node, List) && !IsA(node, FromExpr) &&
						  !IsA(node, JoinExpr) && !is_andclause(node);
	return expression_tree_walker(node, find_deciding_call, &position);
}

/*
 * Is in_package() the statement's selection?  Not if it only stands in views in
 * which rows of the source are looked up: each package would handle them all.
 * The source then gets the selection, provided that it can.
 */
bool
selects_by_in_package(Query *statement, bool source_can_be_selected)
{
	Position top = {
		{catalog_function("in_package"), catalog_function("in_package_as")}};

	return calls_in_package(statement) &&
		   (!source_can_be_selected ||
			find_deciding_call((Node *) statement, &top));
}

/* Is this node itself a call of in_package() or in_package_as()? */
bool
is_in_package_call(Node *node)
{
	return is_funcclause(node) &&
		   (is_partexec_function(((FuncExpr *) node)->funcid, "in_package") ||
			is_partexec_function(((FuncExpr *) node)->funcid, "in_package_as"));
}

bool
asks_for_package(Query *statement)
{
	return calls_either(statement, "partition_id", "current_package");
}

/*
 * The entry that a column belongs to, or NULL if there is no query around it.
 */
static RangeTblEntry *
entry_of(const Expansion *expansion, const Var *var)
{
	if (var->varlevelsup >= list_length(expansion->queries))
		return NULL;
	return rt_fetch(
		var->varno,
		((Query *) list_nth(expansion->queries, var->varlevelsup))->rtable);
}

/* What an argument stands for, be it coerced or a key of GROUP BY. */
static Node *
bare_argument(const Expansion *expansion, Node *argument)
{
	Var *var = (Var *) strip_implicit_coercions(argument);

	if (!IsA(var, Var) || entry_of(expansion, var) == NULL)
		return (Node *) var;
	return strip_implicit_coercions(
		ungrouped_var(entry_of(expansion, var), var));
}

pg_noreturn static void
not_a_key(const char *what)
{
	ereport(
		ERROR, errcode_refused(ERRCODE_DATATYPE_MISMATCH),
		errmsg("%s is not a key of the run", what),
		errdetail("Its keys are: %s.",
				  keys_sql(current_package->partitioning->keys)),
		errhint(
			"For a column of another name or an expression, use partexec.in_package_as(key, expression)."));
}

/*
 * A variable has no name here, so variables stand for the keys in their order.
 */
static Key *
key_of_argument(const Expansion *expansion, FuncExpr *call, int n)
{
	List *keys = current_package->partitioning->keys;
	Node *argument = bare_argument(expansion, list_nth(call->args, n));
	RangeTblEntry *rte =
		IsA(argument, Var) ? entry_of(expansion, (Var *) argument) : NULL;
	char *name;

	if (rte == NULL)
	{
		if (list_length(keys) == 1 && keys_have_expression(keys))
			return linitial(keys);
		if (contain_var_clause(argument) ||
			list_length(call->args) != list_length(keys))
			not_a_key("an argument of in_package");
		return list_nth(keys, n);
	}

	name = get_rte_attribute_name(rte, ((Var *) argument)->varattno);
	if (key_named(keys, name) == NULL)
		not_a_key(psprintf("column \"%s\"", name));
	return key_named(keys, name);
}

static Key *
key_of_name(Node *argument)
{
	const Partitioning *partitioning = current_package->partitioning;
	Const *constant = (Const *) eval_const_expressions(NULL, argument);
	char *name;
	Key *key;

	if (!IsA(constant, Const) || constant->constisnull)
		ereport(
			ERROR, errcode_refused(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the first argument of in_package_as must be a constant"));

	name = TextDatumGetCString(constant->constvalue);
	key = key_spelled(partitioning->source, partitioning->keys, name);
	if (key == NULL)
		not_a_key(psprintf("\"%s\"", name));
	return key;
}

/* Is the entry's column the source's own, perhaps passed on by a subquery? */
static bool
comes_from_source(RangeTblEntry *rte, const Var *column)
{
	Oid source = current_package->partitioning->source;
	TargetEntry *output =
		rte->rtekind == RTE_SUBQUERY && rte->subquery != NULL
			? get_tle_by_resno(rte->subquery->targetList, column->varattno)
			: NULL;

	if (OidIsValid(rte_relation(rte)) &&
		relations_overlap(rte_relation(rte), source))
		return true;
	if (output == NULL)
		return false;
	column = (Var *) ungrouped(rte->subquery, (Node *) output->expr);
	if (!IsA(column, Var) || column->varlevelsup != 0)
		return false;
	return comes_from_source(rt_fetch(column->varno, rte->subquery->rtable),
							 column);
}

/* The column beside "tested" that is named like a filter's key, or NULL. */
static Expr *
sibling_column(const Expansion *expansion, Var *tested, const Filter *filter,
			   const Key *key)
{
	RangeTblEntry *rte = entry_of(expansion, tested);
	List *names;
	List *columns = columns_beside(rte, tested, &names);
	ListCell *lc;

	foreach(lc, names)
	{
		Var *column = list_nth(columns, foreach_current_index(lc));

		if (strcmp(strVal(lfirst(lc)), key->name) != 0 || !IsA(column, Var) ||
			(filter->source_only && !comes_from_source(rte, column)))
			continue;

		/* This checks the right to read it. */
		if (OidIsValid(rte_relation(rte)))
			(void) keys_open(rte_relation(rte),
							 list_make1_int(column->varattno));
		return (Expr *) column;
	}
	return NULL;
}

/*
 * The run's masks and delta, on the table that is tested, if it has their
 * columns.
 */
static List *
filter_conditions(const Expansion *expansion, const Operands *tested)
{
	Var *first = (Var *) bare_argument(expansion, linitial(tested->exprs));
	List *conditions = NIL;
	ListCell *lc;

	if (IsA(first, Var) && first->varlevelsup == 0 && expansion->queries != NIL)
		first = (Var *) strip_implicit_coercions(flatten_join_alias_vars(
			linitial(expansion->queries), (Node *) first));
	if (!IsA(first, Var) || entry_of(expansion, first) == NULL ||
		entry_of(expansion, first)->rtekind == RTE_JOIN)
		first = NULL;

	foreach(lc, current_package->filters)
	{
		Filter *filter = lfirst(lc);
		Operands operands = {.guarded = tested->guarded};
		ListCell *key;

		foreach(key, filter->keys)
		{
			char *name = ((Key *) lfirst(key))->name;
			Expr *column = operand_named(tested, name);

			if (column == NULL && first != NULL)
				column = sibling_column(expansion, first, filter, lfirst(key));
			if (column != NULL)
				operands_add(&operands, name, column);
		}
		if (list_length(operands.names) == list_length(filter->keys))
			conditions = lappend(
				conditions,
				current_filter_predicate(foreach_current_index(lc), &operands));
	}
	return conditions;
}

/*
 * If the call selects the rows that its query changes, they must keep their
 * keys.
 */
static void
guard_keys(Expansion *expansion, const Operands *operands, Expr *predicate)
{
	Query *query = expansion->queries ? linitial(expansion->queries) : NULL;
	ListCell *lc;

	if (query == NULL || query->resultRelation == 0)
		return;

	foreach(lc, operands->exprs)
	{
		List *vars = pull_vars_of_level(lfirst(lc), 0);
		ListCell *var;

		if (vars == NIL)
			return;
		foreach(var, vars)
		{
			if (!IsA(lfirst(var), Var) ||
				((Var *) lfirst(var))->varno != query->resultRelation)
				return;
			if (assigns_column(query, ((Var *) lfirst(var))->varattno))
				refuse_assigned_key(
					list_nth(operands->names, foreach_current_index(lc)));
		}
	}
	expansion->guards = lappend(expansion->guards, predicate);
}

static Node *
expand_call(Expansion *expansion, FuncExpr *call)
{
	bool is_as = call->funcid == expansion->functions[1];
	Operands operands = {0};
	Expr *predicate;

	if (expansion->ignores || current_package->partitioning->ncuts == 0 ||
		current_package->is_chosen)
		return makeBoolConst(true, false);

	operands.guarded =
		expansion->guarded || GetUserId() != current_package->owner;
	for (int n = is_as ? 1 : 0; n < list_length(call->args); n++)
	{
		Key *key = is_as ? key_of_name(linitial(call->args))
						 : key_of_argument(expansion, call, n);

		if (operand_named(&operands, key->name) != NULL)
			ereport(
				ERROR, errcode_refused(ERRCODE_DATATYPE_MISMATCH),
				errmsg("in_package is given the key \"%s\" twice", key->name),
				errhint("Call it once for each table."));
		operands_add(&operands, key->name, list_nth(call->args, n));
		expansion->tested = list_append_unique_ptr(expansion->tested, key);
	}

	predicate = current_predicate(&operands);
	guard_keys(expansion, &operands, predicate);
	return (Node *) make_ands_explicit(
		lcons(predicate, filter_conditions(expansion, &operands)));
}

static Node *expand_node(Node *node, Expansion *expansion);

/* Barrier views and policies see rows that the run's owner may not see. */
static void
expand_guarded_parts(Query *query, Expansion *expansion)
{
	bool guarded = expansion->guarded;
	ListCell *lc;

	expansion->guarded = true;
	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		rte->securityQuals =
			(List *) expand_node((Node *) rte->securityQuals, expansion);
		if (rte->security_barrier)
			expand_node((Node *) rte->subquery, expansion);
	}
	expansion->guarded = guarded;
}

/* Queries are changed in place. */
static Node *
expand_node(Node *node, Expansion *expansion)
{
	Query *query = (Query *) node;
	List *outer_guards = expansion->guards;
	ListCell *lc;

	if (is_call(node, expansion->functions))
		return expand_call(expansion, (FuncExpr *) node);
	if (node == NULL || !IsA(node, Query))
		return expression_tree_mutator(node, expand_node, expansion);

	expansion->queries = lcons(query, expansion->queries);
	expansion->guards = NIL;
	expand_guarded_parts(query, expansion);
	query_tree_mutator(query, expand_node, expansion, QTW_DONT_COPY_QUERY);
	foreach(lc, expansion->guards)
		guard_against_triggers(query, lfirst(lc));
	expansion->guards = outer_guards;
	expansion->queries = list_delete_first(expansion->queries);
	return node;
}

static Expansion *
expansion_create(void)
{
	Expansion *expansion = palloc0(sizeof(Expansion));

	expansion->functions[0] = catalog_function("in_package");
	expansion->functions[1] = catalog_function("in_package_as");
	return expansion;
}

/* Replace the calls in a statement, and return the keys that they test. */
List *
expand_in_package(Query *statement)
{
	Expansion *expansion = expansion_create();

	if (find_call((Node *) statement, expansion->functions))
		expand_node((Node *) statement, expansion);
	return expansion->tested;
}

/* Make the calls in a statement true, as they are outside any package. */
void
ignore_in_package(Query *statement)
{
	Expansion *expansion = expansion_create();

	expansion->ignores = true;
	if (find_call((Node *) statement, expansion->functions))
		expand_node((Node *) statement, expansion);
}

PG_FUNCTION_INFO_V1(partexec_in_package_support);
Datum
partexec_in_package_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request =
		(SupportRequestSimplify *) PG_GETARG_POINTER(0);
	Expansion *expansion;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	if (current_package == NULL)
		PG_RETURN_POINTER(makeBoolConst(true, false));

	/* An inlined function may be anywhere, also beneath a barrier. */
	expansion = expansion_create();
	for (PlannerInfo *root = request->root; root != NULL && root->parse != NULL;
		 root = root->parent_root)
	{
		ListCell *lc;

		expansion->queries = lappend(expansion->queries, root->parse);
		foreach(lc, root->parse->rtable)
			expansion->guarded |=
				((RangeTblEntry *) lfirst(lc))->security_barrier ||
				((RangeTblEntry *) lfirst(lc))->securityQuals != NIL;
	}
	PG_RETURN_POINTER(eval_const_expressions(
		request->root, expand_call(expansion, request->fcall)));
}

/* Only reached by an expression that has not been planned. */
PG_FUNCTION_INFO_V1(partexec_in_package);
Datum
partexec_in_package(PG_FUNCTION_ARGS)
{
	if (current_package != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("in_package cannot be used here"));
	PG_RETURN_BOOL(true);
}
