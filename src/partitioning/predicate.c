/*
 * predicate.c
 *	  A package as a condition on rows.
 *
 * The condition is built of the operators of the key's own operator class, as
 * the parser would build it, so indexes, pruning and statistics apply, and no
 * search path has a say.  A generic condition fetches the package's values when
 * it is executed, so that one plan serves many packages.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "partitioning/predicate.h"
#include "support/catalog.h"

/* From this many tuples on, a hash table beats comparing one by one. */
#define MIN_HASHED_TUPLES 9

typedef struct Builder
{
	List *keys;
	const Operands *operands;
	int next_value; /* in a generic condition, from 0; otherwise -1 */
} Builder;

/* The OR of a list of conditions, which is false if the list is empty. */
static Expr *
disjunction(List *conditions)
{
	if (conditions == NIL)
		return (Expr *) makeBoolConst(false, false);
	return list_length(conditions) == 1 ? linitial(conditions)
										: make_orclause(conditions);
}

/*
 * A key's value as a Const, or in a generic condition as a call that fetches
 * it.
 */
static Expr *
value_expr(Builder *builder, const Key *key, Datum value)
{
	Const *constant =
		makeConst(compared_type(key), -1, key->collation, key->type->typlen,
				  value, false, key->type->typbyval);

	if (builder->next_value < 0)
		return (Expr *) copyObject(constant);

	constant->constisnull = true;
	return (Expr *) makeFuncExpr(
		catalog_function("package_value"), constant->consttype,
		list_make2(makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							 Int32GetDatum(builder->next_value++), false, true),
				   constant),
		key->collation, key->collation, COERCE_EXPLICIT_CALL);
}

/* Compare a key's operand with a value, by the operator of a btree strategy. */
static Expr *
comparison(Builder *builder, const Key *key, int strategy, Datum value)
{
	Oid opno;
	Expr *operand = compared_operand(builder->operands, key, strategy, &opno);
	Expr *clause = make_opclause(opno, BOOLOID, false, operand,
								 value_expr(builder, key, value), InvalidOid,
								 key->collation);

	set_opfuncid((OpExpr *) clause);
	return clause;
}

/* Test a key's operand for NULL.  A row of NULLs is a value, and not NULL. */
static Expr *
null_test(const Builder *builder, const Key *key, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = operand_of(builder->operands, key);
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* Build "operand op ANY (elements)" with a constant array. */
static Expr *
any_of_array(Expr *operand, Oid opno, Oid collation, Oid type, Datum *elements,
			 int count)
{
	ScalarArrayOpExpr *any = makeNode(ScalarArrayOpExpr);
	int16 typlen;
	bool typbyval;
	char typalign;

	get_typlenbyvalalign(type, &typlen, &typbyval, &typalign);
	any->opno = opno;
	any->opfuncid = get_opcode(opno);
	any->useOr = true;
	any->inputcollid = collation;
	any->location = -1;
	any->args = list_make2(
		operand,
		makeConst(get_array_type(type), -1, collation, -1,
				  PointerGetDatum(construct_array(elements, count, type, typlen,
												  typbyval, typalign)),
				  false, false));
	return (Expr *) any;
}

/* Key number n equals what one of the spans, all of them values, has there. */
static Expr *
key_among(Builder *builder, int n, List *spans)
{
	Key *key = list_nth(builder->keys, n);
	Datum *values = palloc(list_length(spans) * sizeof(Datum));
	int count = 0;
	List *alternatives = NIL;
	ListCell *lc;

	foreach(lc, spans)
	{
		if (!((Span *) lfirst(lc))->low[n].isnull)
			values[count++] = ((Span *) lfirst(lc))->low[n].value;
	}

	if (count > 1 && OidIsValid(get_array_type(compared_type(key))))
	{
		Oid opno;
		Expr *operand = compared_operand(builder->operands, key,
										 BTEqualStrategyNumber, &opno);

		alternatives = list_make1(any_of_array(
			operand, opno, key->collation, compared_type(key), values, count));
	}
	else
	{
		for (int i = 0; i < count; i++)
			alternatives = lappend(
				alternatives,
				comparison(builder, key, BTEqualStrategyNumber, values[i]));
	}

	if (count < list_length(spans))
		alternatives = lappend(alternatives, null_test(builder, key, IS_NULL));
	return disjunction(alternatives);
}

/* For each key that has an operand, the condition of key_among(). */
static List *
keys_among(Builder *builder, List *spans)
{
	List *conditions = NIL;

	for (int n = 0; n < list_length(builder->keys); n++)
	{
		if (operand_named(builder->operands,
						  ((Key *) list_nth(builder->keys, n))->name))
			conditions = lappend(conditions, key_among(builder, n, spans));
		else if (builder->next_value >= 0)
			builder->next_value++;
	}
	return conditions;
}

/* ROW(keys) = ANY (tuples), where NULL equals NULL. */
static Expr *
row_among(Builder *builder, List *spans)
{
	int nkeys = list_length(builder->keys);
	RowExpr *row = makeNode(RowExpr);
	TupleDesc descriptor;
	Datum *records = palloc(list_length(spans) * sizeof(Datum));
	ListCell *lc;

	foreach(lc, builder->keys)
	{
		row->args = lappend(row->args,
							operand_in_key_type(builder->operands, lfirst(lc)));
		row->colnames =
			lappend(row->colnames, makeString(((Key *) lfirst(lc))->name));
	}
	row->row_typeid = RECORDOID;
	row->location = -1;
	descriptor = BlessTupleDesc(ExecTypeFromExprList(row->args));

	foreach(lc, spans)
	{
		CatalogRow record = {0};

		for (int i = 0; i < nkeys; i++)
		{
			record.values[i] = ((Span *) lfirst(lc))->low[i].value;
			record.present[i] = !((Span *) lfirst(lc))->low[i].isnull;
		}
		records[foreach_current_index(lc)] =
			HeapTupleGetDatum(row_to_tuple(&record, descriptor));
	}
	return any_of_array((Expr *) row, RECORD_EQ_OP, InvalidOid, RECORDOID,
						records, list_length(spans));
}

/*
 * The condition that the keys equal one of the spans, all of which are values.
 */
static Expr *
values_predicate(Builder *builder, List *spans)
{
	bool hashable = list_length(spans) >= MIN_HASHED_TUPLES;
	List *alternatives = NIL;
	ListCell *lc;

	if (list_length(builder->keys) == 1)
		return key_among(builder, 0, spans);

	foreach(lc, builder->keys)
	{
		Key *key = lfirst(lc);

		hashable &= OidIsValid(key->type->hash_extended_proc) &&
					operand_named(builder->operands, key->name) != NULL;
	}
	if (hashable)
		return make_ands_explicit(list_make2(key_among(builder, 0, spans),
											 row_among(builder, spans)));

	foreach(lc, spans)
		alternatives = lappend(
			alternatives,
			make_ands_explicit(keys_among(builder, list_make1(lfirst(lc)))));
	return disjunction(alternatives);
}

/*
 * Conditions for one end of a range, on the keys from number "first" on.  The
 * planner cannot see that two row comparisons make a range, so the first of
 * several keys is also bounded alone.
 */
static List *
bound_conditions(Builder *builder, int first, int strategy,
				 const NullableDatum *bound)
{
	RowCompareExpr *row = makeNode(RowCompareExpr);
	ListCell *lc;

	if (bound == NULL)
		return NIL;
	if (first == list_length(builder->keys) - 1)
		return list_make1(comparison(builder, llast(builder->keys), strategy,
									 bound[first].value));

	row->rctype = (RowCompareType) strategy;
	for_each_from(lc, builder->keys, first)
	{
		Key *key = lfirst(lc);
		Oid opno;

		row->largs =
			lappend(row->largs,
					compared_operand(builder->operands, key, strategy, &opno));
		row->rargs = lappend(
			row->rargs,
			value_expr(builder, key, bound[foreach_current_index(lc)].value));
		row->opnos = lappend_oid(row->opnos, opno);
		row->opfamilies = lappend_oid(row->opfamilies, key->type->btree_opf);
		row->inputcollids = lappend_oid(row->inputcollids, key->collation);
	}
	return list_make2(row, comparison(builder, list_nth(builder->keys, first),
									  strategy == BTLessStrategyNumber
										  ? BTLessEqualStrategyNumber
										  : strategy,
									  bound[first].value));
}

/* The condition that the keys lie in a range, and that none of them is NULL. */
static Expr *
range_predicate(Builder *builder, const Span *span)
{
	List *conditions = NIL;
	int first = 0;
	ListCell *lc;

	Assert(span->kind == SPAN_RANGE);
	/* Leading keys on which both ends agree. */
	for (; span->low != NULL && span->high != NULL &&
		   first < list_length(builder->keys) - 1;
		 first++)
	{
		Key *key = list_nth(builder->keys, first);

		if (tuple_compare(list_make1(key), &span->low[first],
						  &span->high[first]) != 0)
			break;
		conditions =
			lappend(conditions, comparison(builder, key, BTEqualStrategyNumber,
										   span->low[first].value));
	}

	conditions = list_concat(
		conditions, bound_conditions(builder, first,
									 BTGreaterEqualStrategyNumber, span->low));
	conditions = list_concat(
		conditions,
		bound_conditions(builder, first, BTLessStrategyNumber, span->high));

	/* A row comparison can be decided before it gets to a NULL. */
	for_each_from(lc, builder->keys, conditions == NIL ? 0 : first + 1)
		conditions =
			lappend(conditions, null_test(builder, lfirst(lc), IS_NOT_NULL));
	return make_ands_explicit(conditions);
}

/* The condition that the key's hash leaves the term's remainder. */
static Expr *
hash_predicate(Builder *builder, const Term *term)
{
	Key *key = linitial(builder->keys);
	Const *modulus = makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							   Int32GetDatum(term->modulus), false, true);
	Const *remainder = copyObject(modulus);

	Assert(term->remainder >= 0 && term->remainder < term->modulus);
	remainder->constvalue = Int32GetDatum(term->remainder);
	return make_opclause(
		Int4EqualOperator, BOOLOID, false,
		(Expr *) makeFuncExpr(
			catalog_function("hash_remainder"), INT4OID,
			list_make2(operand_in_key_type(builder->operands, key), modulus),
			InvalidOid, key->collation, COERCE_EXPLICIT_CALL),
		(Expr *) remainder, InvalidOid, InvalidOid);
}

/* The condition of a term that is not a partition. */
static Expr *
build_term(Builder *builder, const Term *term)
{
	List *values = NIL;
	List *alternatives = NIL;
	ListCell *lc;

	Assert(!OidIsValid(term->partition));
	if (term->modulus > 0)
		return hash_predicate(builder, term);

	foreach(lc, term->spans)
	{
		Span *span = lfirst(lc);
		ListCell *key;

		if (span->kind == SPAN_VALUE)
			values = lappend(values, span);
		else if (span->kind == SPAN_RANGE)
			alternatives =
				lappend(alternatives, range_predicate(builder, span));
		else
		{
			foreach(key, builder->keys)
				alternatives = lappend(
					alternatives, null_test(builder, lfirst(key), IS_NULL));
		}
	}
	if (values != NIL)
		alternatives = lappend(alternatives, values_predicate(builder, values));
	return disjunction(alternatives);
}

/* The condition, with constant values, of a term that is not a partition. */
Expr *
term_predicate(List *keys, const Term *term, const Operands *operands)
{
	Builder builder = {keys, operands, -1};

	return build_term(&builder, term);
}

/* Does at least one of the keys have an operand? */
static bool
has_any_operand(const Operands *operands, List *keys)
{
	ListCell *lc;

	foreach(lc, keys)
	{
		if (operand_named(operands, ((Key *) lfirst(lc))->name) != NULL)
			return true;
	}
	return false;
}

/*
 * The condition that a row is in none of the packages that "others" excludes.
 */
static Expr *
others_predicate(const Partitioning *partitioning, const Package *package,
				 const Operands *operands)
{
	BooleanTest *test = makeNode(BooleanTest);
	List *covered = NIL;
	ListCell *lc;

	foreach(lc, partitioning->keys)
		(void) operand_of(operands, lfirst(lc));
	foreach(lc, package->excluded)
		covered = lappend(covered, package_predicate(partitioning, lfirst(lc),
													 operands, false));

	test->arg = disjunction(covered);
	test->booltesttype = IS_NOT_TRUE;
	test->location = -1;
	return (Expr *) test;
}

/*
 * The condition that the rows of a package meet.  Keys without an operand are
 * left out where that has a meaning.  "generic" is for packages that
 * package_shape() gives a shape.
 */
Expr *
package_predicate(const Partitioning *partitioning, const Package *package,
				  const Operands *operands, bool generic)
{
	Builder builder = {NIL, operands, generic ? 0 : -1};
	List *conditions = NIL;

	if (package->is_others)
		return others_predicate(partitioning, package, operands);

	for (int i = 0; i < partitioning->ncuts; i++)
	{
		const Term *term = package->terms[i];

		builder.keys = partitioning->cuts[i].keys;
		if (term == NULL)
			continue;
		if (!has_any_operand(operands, builder.keys))
		{
			if (generic)
				builder.next_value +=
					list_length(builder.keys) *
					(((Span *) linitial(term->spans))->kind == SPAN_RANGE ? 2
																		  : 1);
		}
		else if (OidIsValid(term->partition))
			conditions = lappend(
				conditions, partition_predicate(partitioning->source,
												term->partition, operands));
		else
			conditions = lappend(conditions, build_term(&builder, term));
	}
	return make_ands_explicit(conditions);
}

/*
 * Packages of the same shape have the same generic condition.  Zero means that
 * the package has none.
 */
int
package_shape(const Partitioning *partitioning, const Package *package)
{
	PackageValues values;
	int shape = 1;

	package_values(partitioning, package, &values);
	if (values.missing != NULL)
		return 0;

	for (int i = 0; i < partitioning->ncuts; i++)
	{
		const Cut *cut = &partitioning->cuts[i];

		if (cut->method == METHOD_PARTITION ||
			(cut->method == METHOD_ROWS && list_length(cut->keys) > 1))
			return 0;
		shape =
			2 * shape +
			(((Span *) linitial(package->terms[i]->spans))->kind == SPAN_RANGE);
	}
	return shape;
}
