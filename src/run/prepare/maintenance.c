/*
 * maintenance.c
 *	  VACUUM, ANALYZE, REINDEX and CREATE INDEX, one partition at a time.
 *
 * Each package runs the statement on its partition.  The leader then does what
 * is left for the parent: its statistics, or its index, which adopts those of
 * the partitions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "internals/compat.h"
#include "run/prepare/maintenance.h"

typedef struct Command
{
	const Run *run;
	Node *statement;
} Command;

/* The script's only statement, if it is of these kinds. */
Node *
maintenance_statement(const Script *script)
{
	Node *statement = ((Statement *) linitial(script->statements))->raw->stmt;

	return list_length(script->statements) == 1 &&
				   (IsA(statement, VacuumStmt) || IsA(statement, ReindexStmt) ||
					IsA(statement, IndexStmt) ||
					(IsA(statement, DropStmt) &&
					 ((DropStmt *) statement)->concurrent))
			   ? statement
			   : NULL;
}

static bool
has_option(List *options, const char *name)
{
	ListCell *lc;

	foreach(lc, options)
	{
		if (strcmp(((DefElem *) lfirst(lc))->defname, name) == 0)
			return defGetBoolean(lfirst(lc));
	}
	return false;
}

/* Then only a background worker can run it. */
bool
maintenance_commits(Node *statement)
{
	if (statement == NULL)
		return false;
	if (IsA(statement, VacuumStmt))
		return ((VacuumStmt *) statement)->is_vacuumcmd;
	if (IsA(statement, IndexStmt))
		return ((IndexStmt *) statement)->concurrent;
	if (IsA(statement, DropStmt))
		return true;
	return ((ReindexStmt *) statement)->relation == NULL ||
		   has_option(((ReindexStmt *) statement)->params, "concurrently");
}

/* Where the statement names its one table or index; NULL if it does not. */
static RangeVar **
relation_field(Node *statement)
{
	if (IsA(statement, IndexStmt))
		return &((IndexStmt *) statement)->relation;
	if (IsA(statement, ReindexStmt) &&
		((ReindexStmt *) statement)->relation != NULL)
		return &((ReindexStmt *) statement)->relation;
	if (IsA(statement, VacuumStmt) &&
		list_length(((VacuumStmt *) statement)->rels) == 1)
		return &linitial_node(VacuumRelation, ((VacuumStmt *) statement)->rels)
					->relation;
	return NULL;
}

static Oid
named_relation(Node *statement)
{
	return RangeVarGetRelid(*relation_field(statement), AccessShareLock, false);
}

/* The partitioned table whose partitions the statement is about, if any. */
static Oid
partitioned_table(Node *statement)
{
	Oid named;
	Oid table;

	if (relation_field(statement) == NULL || !(*relation_field(statement))->inh)
		return InvalidOid;
	named = named_relation(statement);
	table = OidIsValid(IndexGetRelation(named, true))
				? IndexGetRelation(named, true)
				: named;
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE ? table
															   : InvalidOid;
}

/* A package for each partition, or one for a statement on anything else. */
Partitioning *
maintenance_partitioning(const Run *run, Node *statement)
{
	const Partitioning *by = run->request.by;
	Oid table = run_is_whole(run) ? InvalidOid : partitioned_table(statement);
	Cut cut = {.method = METHOD_PARTITION};
	Partitioning *partitioning = OidIsValid(table)
									 ? partitioning_of_cut(table, &cut)
									 : palloc0(sizeof(Partitioning));

	if (run->request.masks != NIL || run->request.delta != NULL ||
		(by != NULL && !run_is_whole(run) &&
		 (by->ncuts != 1 || by->cuts[0].method != METHOD_PARTITION ||
		  by->source != table)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s can only be run on the whole partitions of its table",
				   CreateCommandName(statement)));
	if (maintenance_commits(statement) &&
		(run->in_transaction || run->request.worker_limit == 0))
		ereport(
			ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg("this %s needs background workers",
				   CreateCommandName(statement)),
			errdetail(
				"It cannot run inside a transaction block or a procedure."));

	partitioning->name = by ? by->name : NULL;
	partitioning_open(partitioning);
	return partitioning;
}

/* Statements that commit take the snapshot off the stack. */
static void
execute_command(const Run *run, Node *statement)
{
	PlannedStmt *plan = makeNode(PlannedStmt);
	MemoryContext context = CurrentMemoryContext;
	MemoryContext portal = PortalContext;
	bool commits = maintenance_commits(statement);

	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = statement;
	plan->stmt_location = -1;

	PushActiveSnapshot(GetTransactionSnapshot());
	PortalContext = portal ? portal : context;
	PG_TRY();
	{
		ProcessUtility(plan, run->request.sql, false,
					   commits ? PROCESS_UTILITY_TOPLEVEL
							   : PROCESS_UTILITY_QUERY,
					   NULL, NULL, None_Receiver, NULL);
	}
	PG_FINALLY();
	{
		PortalContext = portal;
	}
	PG_END_TRY();
	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommandCounterIncrement();
	MemoryContextSwitchTo(context);
}

/* Find out now what the server would say to the parent's index in the end. */
static void
rehearse_index(void *arg)
{
	Command *command = arg;
	IndexStmt *index = copyObject((IndexStmt *) command->statement);

	index->relation->inh = false;
	index->concurrent = false;
	execute_command(command->run, (Node *) index);
}

/* The packages that have something to do. */
List *
maintenance_packages(Run *run, Node *statement, List *packages)
{
	IndexStmt *index =
		IsA(statement, IndexStmt) ? (IndexStmt *) statement : NULL;
	Command command = {run, statement};

	run->plan.appends = index != NULL;
	if (index == NULL || run->plan.partitioning->ncuts == 0)
		return packages;
	rehearse(rehearse_index, &command);
	if (run->request.package_names != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("CREATE INDEX needs all packages"));

	return index->if_not_exists &&
				   OidIsValid(get_relname_relid(
					   index->idxname,
					   get_rel_namespace(run->plan.partitioning->source)))
			   ? NIL
			   : packages;
}

static Oid
index_of_partition(Oid parent_index, Oid partition)
{
	ListCell *lc;

	foreach(lc, find_all_inheritors(parent_index, NoLock, NULL))
	{
		if (IndexGetRelation(lfirst_oid(lc), true) == partition)
			return lfirst_oid(lc);
	}
	return InvalidOid;
}

/* Analysis can run a user's code, which must not get to change role. */
static Node *
index_for_partition(const Run *run, IndexStmt *index, Oid partition)
{
	Oid user;
	int context;

	index->idxname = NULL;
	index->if_not_exists = false;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(user, context | SECURITY_LOCAL_USERID_CHANGE);
	LockRelationOid(partition,
					index->concurrent ? ShareUpdateExclusiveLock : ShareLock);
	PushActiveSnapshot(GetTransactionSnapshot());
	index = transformIndexStmt(partition, index, run->request.sql);
	PopActiveSnapshot();
	SetUserIdAndSecContext(user, context);
	return (Node *) index;
}

/* Run the statement for one package: on its partition, or else as it is. */
void
maintain_package(const Run *run, Node *statement, const Package *package)
{
	Node *copy = copyObject(statement);
	Oid partition =
		package->terms[0] ? package->terms[0]->partition : InvalidOid;
	Oid relid = partition;

	if (!OidIsValid(partition))
	{
		execute_command(run, copy);
		return;
	}
	if (IsA(copy, ReindexStmt) &&
		((ReindexStmt *) copy)->kind == REINDEX_OBJECT_INDEX)
		relid = index_of_partition(named_relation(statement), partition);
	if (get_rel_name(relid) == NULL ||
		(get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		 !IsA(copy, VacuumStmt)))
		return;

	*relation_field(copy) = makeRangeVar(
		get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	execute_command(run,
					IsA(copy, IndexStmt)
						? index_for_partition(run, (IndexStmt *) copy, relid)
						: copy);
}

/* A relation that is given by its OID is analyzed without its partitions. */
static void
analyze_parents(const Run *run, VacuumStmt *vacuum)
{
	VacuumStmt *analyze = makeNode(VacuumStmt);
	ListCell *lc;

	foreach(lc,
			find_all_inheritors(run->plan.partitioning->source, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_PARTITIONED_TABLE)
			analyze->rels = lappend(
				analyze->rels,
				makeVacuumRelation(
					NULL, lfirst_oid(lc),
					linitial_node(VacuumRelation, vacuum->rels)->va_cols));
	}
	execute_command(run, (Node *) analyze);
}

/* When all packages have succeeded. */
void
maintain_parent(Run *run, Node *statement)
{
	if (run->plan.partitioning->ncuts == 0)
		return;
	if (IsA(statement, VacuumStmt) &&
		(!((VacuumStmt *) statement)->is_vacuumcmd ||
		 has_option(((VacuumStmt *) statement)->options, "analyze")))
		analyze_parents(run, (VacuumStmt *) statement);

	/* A run that has no levels left has done this already. */
	if (IsA(statement, IndexStmt) &&
		(run->plan.level_ends != NIL || run->outcome.starts == 1))
	{
		IndexStmt *index = copyObject((IndexStmt *) statement);

		index->concurrent = false;
		execute_command(run, (Node *) index);
		run->plan.level_ends = NIL;
		run_save(run);
	}
}
