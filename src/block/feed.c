/*
 * feed.c
 *	  Letting a foreign server compute what a package of a run reads.
 *
 * A SELECT, or the SELECT of an INSERT, that one server could compute becomes a
 * call of remote_rows().  That decides again when it is executed, since the
 * transaction may have written to the server by then.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "analysis/footprint.h"
#include "block/block.h"
#include "block/statement.h"
#include "internals/compat.h"
#include "package/in_package.h"
#include "remote/fetch.h"
#include "support/catalog.h"
#include "support/trace.h"

/* Try to ship a query of the current package.  The query is not changed. */
static Shipment
shipment_for(Query *query)
{
	Shipment shipment = {current_package->package};

	ship_query(&shipment,
			   select_from_query(copyObject(query),
								 ExecCleanTypeFromTL(query->targetList)));
	return shipment;
}

/*
 * Build a query with the same columns that gets its rows from remote_rows().
 * It keeps the tables in its range table, for rights and locks.
 */
static Query *
call_remote_rows(Query *query)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblFunction *function = makeNode(RangeTblFunction);
	FuncExpr *call = makeFuncExpr(
		catalog_function("remote_rows"), RECORDOID,
		list_make2(makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum),
							 (Datum) 0, false, true),
				   makeConst(TEXTOID, -1, InvalidOid, -1,
							 CStringGetTextDatum(nodeToString(query)), false,
							 false)),
		InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	Query *result = select_from_entry(rte, NIL);
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		TargetEntry *output = lfirst(lc);
		Var *column = makeVarFromTargetEntry(1, output);

		if (output->resjunk)
			continue;
		function->funccolnames = lappend(
			function->funccolnames, makeString(psprintf("c%d", output->resno)));
		function->funccoltypes =
			lappend_oid(function->funccoltypes, column->vartype);
		function->funccoltypmods =
			lappend_int(function->funccoltypmods, column->vartypmod);
		function->funccolcollations =
			lappend_oid(function->funccolcollations, column->varcollid);
		result->targetList = lappend(
			result->targetList, makeTargetEntry((Expr *) column, output->resno,
												output->resname, false));
	}

	call->funcretset = true;
	function->funcexpr = (Node *) call;
	function->funccolcount = list_length(function->funccolnames);
	rte->rtekind = RTE_FUNCTION;
	rte->functions = list_make1(function);
	rte->eref = makeAlias("remote_rows", function->funccolnames);
	rte->inFromCl = true;
	adopt_relations(result, query);
	result->canSetTag = query->canSetTag;
	result->queryId = query->queryId;
	return result;
}

/*
 * Replace outputs of type unknown by NULLs.  These are literals in the SELECT
 * of an INSERT, which the parser has copied into the INSERT's own target list.
 */
static void
blank_untyped_columns(Query *query)
{
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		TargetEntry *output = lfirst(lc);

		if (exprType((Node *) output->expr) == UNKNOWNOID)
			output->expr = (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
	}
}

/* Replace a SELECT by a call of remote_rows(), if one server can compute it. */
static Query *
feed_query(Query *query)
{
	Query *typed = copyObject(query);
	Shipment shipment;

	if (ExecCleanTargetListLength(query->targetList) == 0 ||
		overlapping_reads(query, current_package->partitioning->source) == 0)
		return query;

	blank_untyped_columns(typed);
	shipment = shipment_for(typed);
	if (shipment.why_local != NULL)
		trace_decision("package \"%s\" is not shipped: %s",
					   shipment.package->name, shipment.why_local);
	return shipment.mapping ? call_remote_rows(typed) : query;
}

/* The entry that is all of an INSERT's input, if that is a query by itself. */
static RangeTblEntry *
inserted_query(Query *statement)
{
	List *from = statement->jointree->fromlist;
	RangeTblEntry *rte;

	if (statement->commandType != CMD_INSERT || statement->cteList != NIL ||
		list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return NULL;
	rte =
		rt_fetch(linitial_node(RangeTblRef, from)->rtindex, statement->rtable);
	return rte->rtekind == RTE_SUBQUERY && !rte->lateral ? rte : NULL;
}

/*
 * Let a foreign server compute what a statement of the current package reads,
 * if one can.  The statement has its selection already.
 */
Query *
feed_from_server(Query *statement, ParamListInfo parameters)
{
	RangeTblEntry *input;

	if (current_package->partitioning->ncuts == 0 ||
		!OidIsValid(get_extension_oid("postgres_fdw", true)) ||
		!reads_foreign_table(statement))
		return statement;

	/*
	 * Not even postgres_fdw could ship a generic selection.  So the plan gets
	 * this package's values, and the next package needs one of its own.
	 */
	current_package->consulted |= asks_for_package(statement);
	current_package->in_plans = true;
	current_package->shape = 0;
	statement = (Query *) package_constants((Node *) statement, parameters);

	if (statement->commandType == CMD_SELECT)
		return feed_query(statement);
	if ((input = inserted_query(statement)) != NULL)
		input->subquery = feed_query(input->subquery);
	return statement;
}

/* Run a shipment, and store its rows as a function's result. */
static void
store_remote_rows(Shipment *shipment, ReturnSetInfo *result)
{
	TupleTableSlot *row =
		MakeSingleTupleTableSlot(result->setDesc, &TTSOpsVirtual);
	Remotes *remotes =
		remotes_begin(list_make1(shipment), result->setDesc, PG_INT64_MAX);

	trace_decision("package \"%s\" runs on server \"%s\"",
				   shipment->package->name, shipment_server(shipment));
	while (remotes_next(remotes, row))
		tuplestore_puttupleslot(result->setResult, row);
	ExecDropSingleTupleTableSlot(row);
}

/* Run a query on this server, and store its rows as a function's result. */
static void
store_local_rows(Query *query, ReturnSetInfo *result)
{
	DestReceiver *receiver = CreateTuplestoreDestReceiver();
	QueryDesc *local =
		CreateQueryDesc(plan_tied_query(query, "", 0), "", GetActiveSnapshot(),
						InvalidSnapshot, receiver, NULL, NULL, 0);

	SetTuplestoreDestReceiverParams(receiver, result->setResult,
									CurrentMemoryContext, false, NULL, NULL);
	ExecutorStart(local, 0);
	ExecutorRun(local, ForwardScanDirection, 0, true);
	ExecutorFinish(local);
	ExecutorEnd(local);
	FreeQueryDesc(local);
}

/*
 * remote_rows(): return the rows of a serialized query, from its foreign server
 * if it can still be shipped, and otherwise computed here.
 */
PG_FUNCTION_INFO_V1(partexec_remote_rows);
Datum
partexec_remote_rows(PG_FUNCTION_ARGS)
{
	Query *query = stringToNode(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	Shipment shipment = {0};

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	AcquireRewriteLocks(query, true, false);
	if (current_package != NULL)
		shipment = shipment_for(query);

	if (shipment.mapping != NULL)
		store_remote_rows(&shipment, (ReturnSetInfo *) fcinfo->resultinfo);
	else
		store_local_rows(query, (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}
