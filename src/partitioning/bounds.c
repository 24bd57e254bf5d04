/*
 * bounds.c
 *	  Between packages and native partitions.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "partitioning/partbounds.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "partitioning/predicate.h"
#include "support/arguments.h"
#include "support/sql.h"

typedef struct Substitution
{
	Oid parent;
	const Operands *operands;
} Substitution;

/*
 * Replace the columns in a partition's constraint by the operands of their
 * names.
 */
static Node *
substitute_operands(Node *node, Substitution *context)
{
	Var *var = (Var *) node;
	char *name;
	Node *operand;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, substitute_operands, context);

	name = get_attname(context->parent, var->varattno, false);
	operand = (Node *) operand_named(context->operands, name);
	if (operand != NULL && exprType(operand) != var->vartype)
		operand = context->operands->guarded
					  ? NULL
					  : coerce_to_target_type(
							NULL, operand, exprType(operand), var->vartype, -1,
							COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
	if (operand == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("in_package needs the key \"%s\", of type %s", name,
					   format_type_be(var->vartype)));
	return operand;
}

/* The conditions that a partition's own bound puts on its parent's rows. */
static List *
bound_conditions(Oid parent, Oid partition, const Operands *operands)
{
	Substitution context = {parent, operands};
	Relation rel = relation_open(parent, AccessShareLock);
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
	bool isnull;
	Datum bound =
		SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull);
	List *conditions =
		get_qual_from_partbound(rel, stringToNode(TextDatumGetCString(bound)));

	if (operands->guarded && RelationGetPartitionKey(rel)->partexprs != NIL)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"cannot evaluate the partition key of \"%s\" with another role's rights",
				RelationGetRelationName(rel)));

	ReleaseSysCache(tuple);
	relation_close(rel, NoLock);
	return (List *) substitute_operands((Node *) conditions, &context);
}

/* The condition that the rows of one partition of the source meet. */
Expr *
partition_predicate(Oid source, Oid partition, const Operands *operands)
{
	List *conditions = NIL;

	while (partition != source)
	{
		Oid parent;

		if (!get_rel_relispartition(partition))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the package's partition is no longer part of \"%s\"",
					   get_rel_name(source)));
		parent = get_partition_parent(partition, true);
		conditions = list_concat(bound_conditions(parent, partition, operands),
								 conditions);
		partition = parent;
	}
	return make_ands_explicit(conditions);
}

/*
 * One end of FOR VALUES FROM ... TO.  An open end is "open" once for each key.
 */
static char *
range_end_sql(List *keys, const NullableDatum *end, const char *open)
{
	char *sql = pstrdup(open);

	if (end != NULL)
		return tuple_sql(keys, end);
	for (int i = 1; i < list_length(keys); i++)
		sql = psprintf("%s, %s", sql, open);
	return sql;
}

typedef struct Assignment
{
	Key *key;
	NullableDatum value;
} Assignment;

/* Convert an Assignment's value as storing it in the key's column would. */
static void
assign(void *arg)
{
	Assignment *assignment = arg;
	Key *key = assignment->key;
	Oid input;
	Oid ioparam;

	getTypeInputInfo(key->declared_type, &input, &ioparam);
	assignment->value.value = OidInputFunctionCall(
		input, key_to_text(key, assignment->value.value), ioparam, key->typmod);
}

/*
 * The server stores a bound as it would a row's value, rounded and checked by
 * the column's type.  Returns the outcome, or NULL if the value is rejected.
 * Needs portable_settings_push().
 */
const NullableDatum *
bound_as_stored(Key *key, const NullableDatum *bound)
{
	Assignment assignment = {key, *bound};
	ErrorData *error;

	if (bound->isnull ||
		(key->typmod < 0 && key->declared_type == key->type->type_id))
		return bound;
	if ((error = try_in_subtransaction(assign, &assignment)) == NULL)
		return tuple_of_one(assignment.value.value);
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
		error->sqlerrcode != ERRCODE_CHECK_VIOLATION)
		ReThrowError(error);
	return NULL;
}

/*
 * A sentence on the first value of the tuple that its column cannot hold, or
 * NULL.
 */
static char *
unfit_value(List *keys, const NullableDatum *tuple)
{
	for (int i = 0; tuple != NULL && i < list_length(keys); i++)
	{
		Key *key = list_nth(keys, i);
		const NullableDatum *stored = bound_as_stored(key, &tuple[i]);

		if (stored == NULL ||
			tuple_compare(list_make1(key), stored, &tuple[i]) != 0)
			return psprintf(
				"Column \"%s\" has type %s, which cannot hold %s.", key->name,
				format_type_with_typemod(key->declared_type, key->typmod),
				key_to_text(key, tuple[i].value));
	}
	return NULL;
}

/* Why a partition with this bound would not hold the term's keys, or NULL. */
char *
partition_bound_problem(List *keys, const Term *term)
{
	char *problem = NULL;
	ListCell *lc;

	foreach(lc, term->spans)
	{
		Span *span = lfirst(lc);

		problem = problem ? problem : unfit_value(keys, span->low);
		problem = problem ? problem : unfit_value(keys, span->high);
	}
	return problem;
}

/*
 * FOR VALUES of a partition that holds the term's keys: a hash, one range, or a
 * list, which covers only the first key.  NULL if there is no such bound. Needs
 * portable_settings_push().
 */
char *
partition_bound_sql(const Cut *cut, const Term *term)
{
	StringInfoData list;
	ListCell *lc;

	if (term->modulus > 0)
		return psprintf("FOR VALUES WITH (MODULUS %d, REMAINDER %d)",
						term->modulus, term->remainder);

	/* Packages of several tuples can overlap in their first key. */
	if (list_length(cut->keys) > 1 && list_length(term->spans) > 1)
		return NULL;

	initStringInfo(&list);
	foreach(lc, term->spans)
	{
		Span *span = lfirst(lc);

		if (span->kind == SPAN_RANGE && list_length(term->spans) == 1)
			return psprintf("FOR VALUES FROM (%s) TO (%s)",
							range_end_sql(cut->keys, span->low, "MINVALUE"),
							range_end_sql(cut->keys, span->high, "MAXVALUE"));
		if (span->kind != SPAN_VALUE)
			return NULL;
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "",
						 tuple_sql(list_make1(linitial(cut->keys)), span->low));
	}
	return list.len > 0 ? psprintf("FOR VALUES IN (%s)", list.data) : NULL;
}

/*
 * A free name for a partition: its parent's, then a label without punctuation.
 */
char *
partition_name(Oid parent, const char *label)
{
	char *suffix = loose_spelling(label);
	char *name;

	for (char *c = suffix; *c != '\0'; c++)
	{
		if (!IS_HIGHBIT_SET(*c) && !isalnum((unsigned char) *c))
			*c = '_';
	}

	name = makeObjectName(get_rel_name(parent), suffix, NULL);
	for (int n = 2;
		 OidIsValid(get_relname_relid(name, get_rel_namespace(parent))); n++)
		name = makeObjectName(get_rel_name(parent), suffix, psprintf("%d", n));
	return name;
}

/* The remainder of the native hash partition that would hold the value. */
PG_FUNCTION_INFO_V1(partexec_hash_remainder);
Datum
partexec_hash_remainder(PG_FUNCTION_ARGS)
{
	Key *key = fcinfo->flinfo->fn_extra;

	if (key == NULL)
	{
		Oid type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 0));

		key = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Key));
		key->type = lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC_FINFO);
		key->collation = PG_GET_COLLATION();
		if (!OidIsValid(key->type->hash_extended_proc))
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("type %s has no hash function", format_type_be(type)));
		fcinfo->flinfo->fn_extra = key;
	}

	if (PG_ARGISNULL(1) || PG_GETARG_INT32(1) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("modulus must be at least 1"));
	PG_RETURN_INT32(key_hash(key, fcinfo->args[0], PG_GETARG_INT32(1)));
}
