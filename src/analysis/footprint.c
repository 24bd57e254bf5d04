/*
 * footprint.c
 *	  What a rewritten statement reads, writes and calls.
 *
 * This is the one walk over a query that answers those questions.  In depth, it
 * goes on to what the writes set off (effects.c), and to what the functions
 * name (bodies.c).
 */
#include "postgres.h"

#include "catalog/pg_language.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "analysis/survey.h"
#include "internals/compat.h"
#include "support/catalog.h"

/* One query level while it is walked. */
typedef struct Walk
{
	Survey survey;
	List *readings; /* for each of survey.queries, an Access * for each entry */
} Walk;

static bool walk_node(Node *node, Walk *walk);

/* The entries that a query level reads rows from. */
Bitmapset *
entries_read(Query *query)
{
	Relids entries = get_relids_in_jointree((Node *) query->jointree, false);

	return query->commandType == CMD_MERGE
			   ? bms_add_member(entries, merge_target(query))
			   : entries;
}

/* Add an Access without columns to the footprint. */
Access *
survey_access(const Survey *survey, Oid relid, CmdType command)
{
	Access *access = palloc0(sizeof(Access));
	List **list = command == CMD_SELECT ? &survey->footprint->reads
										: &survey->footprint->writes;

	access->relid = relid;
	access->command = command;
	access->cause = survey->cause;
	access->agent = survey->agent;
	survey->footprint->triggers_keep_state |= survey->in_trigger;
	*list = lappend(*list, access);
	return access;
}

static Bitmapset *
add_assigned(Bitmapset *columns, List *assignments)
{
	ListCell *lc;

	foreach(lc, assignments)
	{
		if (!lfirst_node(TargetEntry, lc)->resjunk)
			columns = add_column(columns, ((TargetEntry *) lfirst(lc))->resno);
	}
	return columns;
}

/* The columns that a query level sets in existing rows of its result relation. */
Bitmapset *
columns_assigned(Query *query)
{
	Bitmapset *columns = NULL;
	ListCell *lc;

	if (query->commandType == CMD_UPDATE)
		columns = add_assigned(columns, query->targetList);
	if (query->onConflict != NULL)
		columns = add_assigned(columns, query->onConflict->onConflictSet);
	foreach(lc, query->mergeActionList)
	{
		MergeAction *action = lfirst(lc);

		if (action->commandType == CMD_UPDATE)
			columns = add_assigned(columns, action->targetList);
	}
	return columns;
}

static List *
commands_of(Query *query)
{
	List *commands = NIL;
	ListCell *lc;

	if (query->commandType != CMD_MERGE)
		commands = list_make1_int(query->commandType);
	if (query->onConflict != NULL && query->onConflict->onConflictSet != NIL)
		commands = lappend_int(commands, CMD_UPDATE);
	foreach(lc, query->mergeActionList)
	{
		CmdType command = ((MergeAction *) lfirst(lc))->commandType;

		if (command != CMD_NOTHING)
			commands = list_append_unique_int(commands, command);
	}
	return commands;
}

static void
note_writes(const Survey *survey, Query *query)
{
	Oid relid = rt_fetch(query->resultRelation, query->rtable)->relid;
	ListCell *lc;

	foreach(lc, commands_of(query))
	{
		Bitmapset *columns =
			lfirst_int(lc) == CMD_UPDATE ? columns_assigned(query) : NULL;
		Access *write;

		if (survey->cause != CAUSE_STATEMENT)
		{
			survey_hidden_write(survey, relid, lfirst_int(lc), columns,
								InvalidOid);
			continue;
		}
		write = survey_access(survey, relid, lfirst_int(lc));
		write->columns = columns;
		write->query = query;
		write->rti = query->resultRelation;
		if (survey->in_depth)
			survey_effects(survey, write);
	}
}

/* Returns the Accesses by the numbers of their entries. */
static Access **
note_reads(const Survey *survey, Query *query)
{
	Access **readings =
		palloc0((list_length(query->rtable) + 1) * sizeof(Access *));
	Relids entries = entries_read(query);
	int rti = -1;

	while ((rti = bms_next_member(entries, rti)) >= 0)
	{
		Oid relid = rte_relation(rt_fetch(rti, query->rtable));

		survey->footprint->reads_cte |=
			survey->cause == CAUSE_STATEMENT &&
			rt_fetch(rti, query->rtable)->rtekind == RTE_CTE;
		if (OidIsValid(relid) && survey->cause != CAUSE_STATEMENT)
			survey_hidden_read(survey, relid);
		else if (OidIsValid(relid))
		{
			readings[rti] = survey_access(survey, relid, CMD_SELECT);
			readings[rti]->query = query;
			readings[rti]->rti = rti;
		}
	}
	return readings;
}

static void
walk_query(Query *query, const Walk *outer)
{
	Walk walk = *outer;

	if (query->commandType == CMD_UTILITY || query->commandType == CMD_NOTHING)
	{
		walk.survey.footprint->unknown = "a utility statement";
		return;
	}

	walk.survey.queries = lcons(query, list_copy(outer->survey.queries));
	walk.readings =
		lcons(note_reads(&walk.survey, query), list_copy(outer->readings));
	walk.survey.footprint->locks_rows |= query->rowMarks != NIL;
	if (query->resultRelation != 0)
		note_writes(&walk.survey, query);
	query_tree_walker(query, walk_node, &walk, QTW_IGNORE_JOINALIASES);
}

/* A Var of a query that encloses the walked node is not the footprint's. */
static void
note_column(const Var *var, const Walk *walk)
{
	Walk at_level = *walk;
	RangeTblEntry *rte;
	Access *reading;

	if (var->varlevelsup >= list_length(walk->readings))
		return;

	at_level.readings = list_copy_tail(walk->readings, (int) var->varlevelsup);
	at_level.survey.queries =
		list_copy_tail(walk->survey.queries, (int) var->varlevelsup);
	rte = rt_fetch(var->varno,
				   linitial_node(Query, at_level.survey.queries)->rtable);
	reading = ((Access **) linitial(at_level.readings))[var->varno];

	if (reading != NULL)
		reading->columns = add_column(reading->columns, var->varattno);
	else if (rte->rtekind == RTE_JOIN)
		walk_node(var->varattno > 0
					  ? list_nth(rte->joinaliasvars, var->varattno - 1)
					  : (Node *) rte->joinaliasvars,
				  &at_level);
}

static bool
note_function(Oid function, void *arg)
{
	const Survey *survey = arg;
	Footprint *footprint = survey->footprint;

	if (survey->cause == CAUSE_STATEMENT)
	{
		footprint->functions = lappend_oid(footprint->functions, function);
		footprint->is_volatile |=
			func_volatile(function) == PROVOLATILE_VOLATILE;
	}
	if (survey->in_depth)
		survey_function(survey, function);
	return false;
}

static bool
is_written_in_c(Oid function)
{
	return GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang,
						   ObjectIdGetDatum(function)) == ClanguageId;
}

/* An extension's C function reaches the tables that its constants name. */
static void
note_constant_arguments(const Survey *outer, const FuncExpr *call)
{
	Survey survey = *outer;
	ListCell *lc;

	if (call->funcid < FirstNormalObjectId || !is_written_in_c(call->funcid) ||
		func_volatile(call->funcid) == PROVOLATILE_IMMUTABLE ||
		is_partexec_function(call->funcid, "in_package_as"))
		return;

	survey.agent = psprintf("function \"%s\"", get_func_name(call->funcid));
	if (survey.cause == CAUSE_STATEMENT)
		survey.cause = func_volatile(call->funcid) == PROVOLATILE_VOLATILE
						   ? CAUSE_VOLATILE
						   : CAUSE_STABLE;
	foreach(lc, call->args)
	{
		Const *argument = lfirst(lc);

		if (!IsA(argument, Const) || argument->constisnull)
			continue;
		if (argument->consttype == TEXTOID)
			survey_text(&survey, TextDatumGetCString(argument->constvalue));
		else if (argument->consttype == REGCLASSOID)
			survey_hidden_read(&survey, DatumGetObjectId(argument->constvalue));
	}
}

/* A cast to a domain evaluates the domain's checks. */
static void
walk_domain_checks(Oid domain, Walk *walk)
{
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	ListCell *lc;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(lc, reference->constraints)
		walk_node((Node *) ((DomainConstraintState *) lfirst(lc))->check_expr,
				  walk);
}

/* Does the node do nothing that its children and its functions do not show? */
static bool
is_transparent(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_Aggref:
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_CoerceToDomainValue:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_Const:
		case T_ConvertRowtypeExpr:
		case T_CTECycleClause:
		case T_CTESearchClause:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FieldStore:
		case T_FromExpr:
		case T_FuncExpr:
		case T_GroupingFunc:
		case T_InferenceElem:
		case T_JoinExpr:
		case T_List:
		case T_MergeAction:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NextValueExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OnConflictExpr:
		case T_OpExpr:
		case T_Param:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_ScalarArrayOpExpr:
		case T_SetOperationStmt:
		case T_SetToDefault:
		case T_SortGroupClause:
		case T_SQLValueFunction:
		case T_SubLink:
		case T_SubscriptingRef:
		case T_TableFunc:
		case T_TableSampleClause:
		case T_TargetEntry:
		case T_Var:
		case T_WindowClause:
		case T_WindowFunc:
		case T_WithCheckOption:
		case T_XmlExpr:
			return true;
		default:
			return is_newer_transparent_node(node);
	}
}

static bool
walk_node(Node *node, Walk *walk)
{
	Footprint *footprint = walk->survey.footprint;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		walk_query((Query *) node, walk);
		return false;
	}

	if (!is_transparent(node))
		footprint->unknown = IsA(node, CurrentOfExpr)
								 ? "WHERE CURRENT OF"
								 : "an expression of an unknown kind";
	if (IsA(node, Var))
		note_column((Var *) node, walk);
	else if (IsA(node, CoerceToDomain))
		walk_domain_checks(exprType(node), walk);
	else if (IsA(node, NextValueExpr) && walk->survey.cause == CAUSE_STATEMENT)
		footprint->is_volatile = footprint->draws_identity = true;
	else if (IsA(node, FuncExpr) && walk->survey.in_depth)
		note_constant_arguments(&walk->survey, (FuncExpr *) node);

	(void) check_functions_in_node(node, note_function, &walk->survey);
	return expression_tree_walker(node, walk_node, walk);
}

/* Add a query, an expression or a list of either, which stands by itself. */
void
survey_node(const Survey *survey, Node *node)
{
	Walk walk = {*survey};

	walk.survey.queries = NIL;
	walk_node(node, &walk);
}

static Footprint *
make_footprint(Node *node, bool in_depth)
{
	List *followed[CAUSE_VOLATILE + 1] = {NIL};
	Survey survey = {palloc0(sizeof(Footprint)), in_depth,
					 .followed = followed};

	survey_node(&survey, node);
	return survey.footprint;
}

/* What a query or an expression shows by itself.  This is cheap. */
Footprint *
footprint_of(Node *node)
{
	return make_footprint(node, false);
}

/* The same, with what its functions, triggers and foreign keys add. */
Footprint *
footprint_in_depth(Node *node)
{
	return make_footprint(node, true);
}

/* What a block of PL/pgSQL could do. */
Footprint *
footprint_of_code(const char *text)
{
	List *followed[CAUSE_VOLATILE + 1] = {NIL};
	Survey survey = {palloc0(sizeof(Footprint)), true, .cause = CAUSE_VOLATILE,
					 .agent = "DO", .followed = followed};

	survey_text(&survey, text);
	return survey.footprint;
}

/* Tables and views, each as often as the statement itself reads it. */
List *
relations_read(Query *statement)
{
	List *relids = NIL;
	ListCell *lc;

	foreach(lc, footprint_of((Node *) statement)->reads)
		relids = lappend_oid(relids, ((Access *) lfirst(lc))->relid);
	return relids;
}

/* How often the statement itself reads rows of a relation. */
int
overlapping_reads(Query *statement, Oid relid)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, relations_read(statement))
		count += relations_overlap(lfirst_oid(lc), relid);
	return count;
}

/* Partitions and children count as well. */
static Oid
relation_read_with(Query *statement, char (*property)(Oid), char value)
{
	ListCell *lc;

	foreach(lc, relations_read(statement))
	{
		if (has_member_with(lfirst_oid(lc), property, value))
			return lfirst_oid(lc);
	}
	return InvalidOid;
}

bool
reads_foreign_table(Query *statement)
{
	return OidIsValid(
		relation_read_with(statement, get_rel_relkind, RELKIND_FOREIGN_TABLE));
}

static bool
calls_users_function(Node *node, bool must_be_volatile)
{
	ListCell *lc;

	foreach(lc, footprint_of(node)->functions)
	{
		Oid function = lfirst_oid(lc);

		if (function >= FirstNormalObjectId &&
			(must_be_volatile
				 ? func_volatile(function) == PROVOLATILE_VOLATILE
				 : func_volatile(function) != PROVOLATILE_IMMUTABLE) &&
			!is_partexec_function(function, NULL))
			return true;
	}
	return false;
}

/* Might a user's function read tables that do not show? */
bool
has_hidden_reads(Node *node)
{
	return calls_users_function(node, false);
}

/* A user's volatile function sees what its statement has written so far. */
bool
could_see_own_writes(Node *node)
{
	return calls_users_function(node, true);
}

/* Is it a MERGE with an action that inserts? */
bool
merge_inserts(Query *query)
{
	return query->commandType == CMD_MERGE &&
		   list_member_int(commands_of(query), CMD_INSERT);
}

/* A relation that the statement reads and that has temporary rows, or InvalidOid. */
Oid
temporary_table_read(Query *statement)
{
	return relation_read_with(statement, get_rel_persistence,
							  RELPERSISTENCE_TEMP);
}

/* Could a user's function in the footprint ask for the current package? */
bool
may_consult(const Footprint *footprint)
{
	return footprint->consults || footprint->unknown_reader != NULL ||
		   footprint->unknown_writer != NULL;
}
