/*
 * coarse.c
 *	  Expressions that coarsen a key, and whether packages keep them apart.
 *
 * date_trunc(), a cast to date and a division of integers never decrease when
 * their argument increases.  So the keys that give one result form a range, and
 * all of them are in one package unless a package's bound lies inside it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/partcache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "internals/compat.h"
#include "package/carriers.h"

/* A clock that is set back can undo the change of a day for at most so long. */
#define SETBACK_SECS (3 * SECS_PER_HOUR)

static bool
is_constant(Node *node)
{
	return IsA(node, Const) && !((Const *) node)->constisnull;
}

static int64
integer_value(Datum value, Oid type)
{
	return type == INT2OID	 ? DatumGetInt16(value)
		   : type == INT4OID ? DatumGetInt32(value)
							 : DatumGetInt64(value);
}

static Node **
dividend(OpExpr *op)
{
	Const *divisor = llast(op->args);

	switch (get_opcode(op->opno))
	{
		case F_INT2DIV:
		case F_INT4DIV:
		case F_INT8DIV:
		case F_INT24DIV:
		case F_INT28DIV:
		case F_INT42DIV:
		case F_INT48DIV:
		case F_INT82DIV:
		case F_INT84DIV:
			if (is_constant((Node *) divisor) &&
				integer_value(divisor->constvalue, divisor->consttype) > 0)
				return (Node **) &linitial(op->args);
			return NULL;
		default:
			return NULL;
	}
}

/* If the expression coarsens one of its arguments, where that one stands. */
Node **
coarsened_argument(Node *expr)
{
	FuncExpr *call = (FuncExpr *) expr;

	if (IsA(expr, OpExpr))
		return dividend((OpExpr *) expr);
	if (!IsA(expr, FuncExpr))
		return NULL;

	switch (call->funcid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMPTZ_DATE:
			return (Node **) &linitial(call->args);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return is_constant(linitial(call->args))
					   ? (Node **) &lsecond(call->args)
					   : NULL;
		default:
			return NULL;
	}
}

/* A coarsening that is ready to be evaluated for any key. */
typedef struct Coarsening
{
	Oid key_type;
	Oid type;
	ExprState *state;
	ExprContext *context;
	bool starts_at_zero; /* no package has a negative key */
} Coarsening;

/* Put the value that CASE would test in the place of the key. */
static Node *
with_key_as_test_value(Node *expr, const Key *key)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);

	if (!equal(expr, key->expr))
	{
		Node **argument;

		expr = copyObject(expr);
		argument = coarsened_argument(expr);
		*argument = with_key_as_test_value(*argument, key);
		return expr;
	}
	value->typeId = key->type->type_id;
	value->typeMod = -1;
	return (Node *) value;
}

static Datum
datum_of(int64 value, Oid type)
{
	if (type == INT2OID)
		return Int16GetDatum((int16) value);
	return type == INT4OID || type == DATEOID ? Int32GetDatum((int32) value)
											  : Int64GetDatum(value);
}

/* All types that can be coarsened are integers inside. */
static int64
number_of(Datum value, Oid type)
{
	return integer_value(value, type == DATEOID ? INT4OID : type);
}

static int64
coarsen(const Coarsening *coarsening, int64 key)
{
	bool isnull;

	coarsening->context->caseValue_datum = datum_of(key, coarsening->key_type);
	coarsening->context->caseValue_isNull = false;
	return number_of(
		ExecEvalExpr(coarsening->state, coarsening->context, &isnull),
		coarsening->type);
}

/* Could the coarsening fail on this key's neighbour, or has it none? */
static bool
is_extreme(int64 key, Oid type)
{
	switch (type)
	{
		case INT2OID:
			return key == PG_INT16_MIN || key == PG_INT16_MAX;
		case INT4OID:
			return key == PG_INT32_MIN || key == PG_INT32_MAX;
		case INT8OID:
			return key == PG_INT64_MIN || key == PG_INT64_MAX;
		case DATEOID:
			return key < -700000 || key > 100000000;
		default:
			return key < -700000 * USECS_PER_DAY ||
				   key > 100000000 * USECS_PER_DAY;
	}
}

/* Does the time zone set the clock back over a bound, or just before one? */
static bool
goes_back_near(const Coarsening *coarsening, TimestampTz bound)
{
	pg_time_t from = timestamptz_to_time_t(bound) - SETBACK_SECS;
	pg_time_t change;
	long before;
	long after;
	int was_dst;
	int is_dst;

	if (pg_next_dst_boundary(&from, &before, &was_dst, &change, &after, &is_dst,
							 session_timezone) != 1 ||
		change > from + 2 * SETBACK_SECS)
		return false;
	return coarsen(coarsening, time_t_to_timestamptz(change) - 1) >
		   coarsen(coarsening, time_t_to_timestamptz(change));
}

/* Do all keys below this one give a lesser result than it does? */
static bool
begins_a_result(const Coarsening *coarsening, int64 key)
{
	/* A quotient of zero comes from both sides of zero. */
	if (key == 0 && coarsening->starts_at_zero)
		return true;
	return !is_extreme(key, coarsening->key_type) &&
		   coarsen(coarsening, key - 1) < coarsen(coarsening, key) &&
		   !(coarsening->key_type == TIMESTAMPTZOID &&
			 goes_back_near(coarsening, key));
}

/* NULL and the infinities are results of their own. */
static bool
span_fits(const Coarsening *coarsening, const Span *span)
{
	Oid type = coarsening->key_type;
	int64 low = span->low ? number_of(span->low->value, type) : 0;

	if (span->kind == SPAN_NULLS || (span->low && span->low->isnull))
		return true;
	if (span->kind == SPAN_VALUE)
		return (type == DATEOID && DATE_NOT_FINITE(low)) ||
			   (type != INT8OID && TIMESTAMP_NOT_FINITE(low)) ||
			   (begins_a_result(coarsening, low) &&
				begins_a_result(coarsening, low + 1));
	return (span->low == NULL || begins_a_result(coarsening, low)) &&
		   (span->high == NULL ||
			begins_a_result(coarsening, number_of(span->high->value, type)));
}

static NullableDatum *
range_bound(List *datums)
{
	PartitionRangeDatum *datum = linitial(datums);

	return datum->kind == PARTITION_RANGE_DATUM_VALUE
			   ? tuple_of_one(castNode(Const, datum->value)->constvalue)
			   : NULL;
}

/* Only a range of the plain column, right beneath the source, is looked into. */
static bool
partition_fits(const Coarsening *coarsening, Oid source, Oid partition)
{
	Relation parent = relation_open(source, AccessShareLock);
	PartitionKey key = RelationGetPartitionKey(parent);
	bool is_plain = key->strategy == PARTITION_STRATEGY_RANGE &&
					key->partnatts == 1 && key->partexprs == NIL;
	HeapTuple tuple;
	PartitionBoundSpec *bound;
	bool isnull;

	relation_close(parent, NoLock);
	if (!is_plain || get_partition_parent(partition, true) != source)
		return false;

	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
	bound = stringToNode(TextDatumGetCString(
		SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull)));
	ReleaseSysCache(tuple);
	return bound->is_default ||
		   span_fits(coarsening,
					 span_make(SPAN_RANGE, range_bound(bound->lowerdatums),
							   range_bound(bound->upperdatums)));
}

static bool
starts_at_zero(List *packages, int cut, Oid type)
{
	ListCell *package;
	ListCell *lc;

	foreach(package, packages)
	{
		Term *term = ((Package *) lfirst(package))->terms[cut];

		if (term == NULL || OidIsValid(term->partition))
			return false;
		foreach(lc, term->spans)
		{
			Span *span = lfirst(lc);

			if (span->kind != SPAN_NULLS &&
				(span->low == NULL ||
				 (!span->low->isnull && number_of(span->low->value, type) < 0)))
				return false;
		}
	}
	return true;
}

/* Are all keys with the same coarsened value in one of these packages? */
bool
bounds_fit(const Partitioning *partitioning, List *packages, const Key *key,
		   Expr *expr)
{
	Coarsening coarsening = {key->type->type_id, exprType((Node *) expr)};
	bool fit = true;
	ListCell *package;
	ListCell *lc;

	coarsening.state = ExecInitExpr(
		expression_planner((Expr *) with_key_as_test_value((Node *) expr, key)),
		NULL);
	coarsening.context = CreateStandaloneExprContext();

	for (int i = 0; i < partitioning->ncuts; i++)
	{
		const Cut *cut = &partitioning->cuts[i];

		if (key_named(cut->keys, key->name) == NULL)
			continue;
		fit &= list_length(cut->keys) == 1 && cut->method != METHOD_HASH;
		coarsening.starts_at_zero =
			fit && IsA(expr, OpExpr) &&
			starts_at_zero(packages, i, coarsening.key_type);
		foreach(package, packages)
		{
			Term *term = ((Package *) lfirst(package))->terms[i];

			CHECK_FOR_INTERRUPTS();
			if (!fit || term == NULL)
				continue;
			if (OidIsValid(term->partition))
				fit = partition_fits(&coarsening, partitioning->source,
									 term->partition);
			foreach(lc, term->spans)
				fit &= span_fits(&coarsening, lfirst(lc));
		}
	}
	FreeExprContext(coarsening.context, true);
	return fit;
}
