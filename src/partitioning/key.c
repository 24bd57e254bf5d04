/*
 * key.c
 *	  Keys, which are columns or expressions.
 *
 * Keys are compared by their type's default btree operator class, in the
 * collation of the column or expression.  NULL equals NULL and comes last.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_attribute.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "internals/compat.h"
#include "partitioning/key.h"
#include "support/arguments.h"

/*
 * The one column whose name differs from the spelling only in case and spaces,
 * or InvalidAttrNumber.
 */
static AttrNumber
column_spelled_loosely(Oid relid, const char *spelling)
{
	Relation rel = relation_open(relid, AccessShareLock);
	char *wanted = loose_spelling(spelling);
	AttrNumber found = InvalidAttrNumber;
	int matches = 0;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (!column->attisdropped &&
			strcmp(loose_spelling(NameStr(column->attname)), wanted) == 0)
		{
			found = column->attnum;
			matches++;
		}
	}
	relation_close(rel, NoLock);
	return matches == 1 ? found : InvalidAttrNumber;
}

/* The columns of a list of SQL names, or NIL if the text is no such list. */
static List *
columns_spelled_as_sql(Oid relid, const char *spelling)
{
	List *names;
	List *attnums = NIL;
	ListCell *lc;

	if (!SplitIdentifierString(pstrdup(spelling), ',', &names))
		return NIL;
	foreach(lc, names)
	{
		AttrNumber attnum = get_attnum(relid, lfirst(lc));

		if (attnum <= 0)
			return NIL;
		attnums = lappend_int(attnums, attnum);
	}
	return attnums;
}

/*
 * The name that a spelling stands for if it is one SQL identifier, or else
 * itself.
 */
static const char *
unquoted(const char *spelling)
{
	List *names;

	return SplitIdentifierString(pstrdup(spelling), ',', &names) &&
				   list_length(names) == 1
			   ? linitial(names)
			   : spelling;
}

/*
 * Find the numbers of the columns that a user names, as in SQL or as stored.
 * Returns false if one of them does not exist.  An ambiguous name is an error.
 */
bool
find_columns_named(Oid relid, const char *spelling, List **attnums)
{
	AttrNumber stored = get_attnum(relid, spelling);

	*attnums = columns_spelled_as_sql(relid, spelling);
	if (stored > 0 && *attnums != NIL && linitial_int(*attnums) != stored)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("column name \"%s\" is ambiguous", spelling),
				errhint("Write %s or %s.", quote_identifier(spelling),
						quote_identifier(get_attname(
							relid, linitial_int(*attnums), false))));
	if (*attnums != NIL)
		return true;

	if (stored <= 0)
		stored = column_spelled_loosely(relid, unquoted(spelling));
	if (stored > 0)
		*attnums = list_make1_int(stored);
	return stored > 0;
}

/*
 * Report that a text names no column.  "problem" is NULL, or the syntax error
 * that keeps the text from being read as an expression.
 */
void
no_such_column(Oid relid, const char *spelling, const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" does not exist",
				   unquoted(spelling), get_rel_name(relid)),
			problem
				? errdetail("The key is not an expression either: %s.", problem)
				: 0);
}

/* Like find_columns_named(), but a missing column is an error. */
List *
columns_named(Oid relid, const char *spelling)
{
	List *attnums;

	if (!find_columns_named(relid, spelling, &attnums))
		no_such_column(relid, spelling, NULL);
	return attnums;
}

/*
 * The columns of the primary key, or NIL.  Unless "any_kind" is set, a key that
 * is deferrable or WITHOUT OVERLAPS does not count.
 */
static List *
primary_index_columns(Oid relid, bool any_kind)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *attnums = NIL;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(rel))
	{
		HeapTuple tuple =
			SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(lc)));
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
		bool fit =
			index->indisprimary &&
			(any_kind || (index->indimmediate && !index->indisexclusion));

		for (int i = 0; fit && i < index->indnkeyatts; i++)
			attnums = lappend_int(attnums, index->indkey.values[i]);
		ReleaseSysCache(tuple);
	}
	relation_close(rel, NoLock);
	return attnums;
}

/* The columns of the primary key, or NIL if there is none. */
List *
primary_key_columns(Oid relid)
{
	return primary_index_columns(relid, true);
}

/* The primary key, if it is a B-tree that is unique at all times. */
List *
unique_key_columns(Oid relid)
{
	return primary_index_columns(relid, false);
}

/* Does a btree index on all rows begin with the column? */
bool
column_is_indexed(Oid relid, AttrNumber attnum)
{
	Relation rel = relation_open(relid, AccessShareLock);
	bool indexed = false;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		indexed |=
			index->rd_rel->relam == BTREE_AM_OID &&
			index->rd_index->indisvalid &&
			index->rd_index->indkey.values[0] == attnum &&
			index->rd_indcollation[0] == attnumCollationId(rel, attnum) &&
			RelationGetIndexPredicate(index) == NIL;
		index_close(index, AccessShareLock);
	}
	relation_close(rel, NoLock);
	return indexed;
}

/* Simplify an expression as the planner does before it looks for an index. */
static Node *
as_indexed(Expr *expr)
{
	expr = expression_planner(copyObject(expr));
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return (Node *) expr;
}

/* Does a btree index on all rows of the source begin with the key? */
bool
key_is_indexed(Oid source, const Key *key)
{
	Relation rel;
	Node *wanted;
	bool indexed = false;
	ListCell *lc;

	if (key->attnum != InvalidAttrNumber)
		return column_is_indexed(source, key->attnum);

	wanted = as_indexed(key->expr);
	rel = relation_open(source, AccessShareLock);
	foreach(lc, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		indexed |=
			index->rd_rel->relam == BTREE_AM_OID &&
			index->rd_index->indisvalid &&
			index->rd_index->indkey.values[0] == InvalidAttrNumber &&
			index->rd_indcollation[0] == key->collation &&
			index->rd_opfamily[0] == key->type->btree_opf &&
			RelationGetIndexPredicate(index) == NIL &&
			equal(as_indexed(linitial(RelationGetIndexExpressions(index))),
				  wanted);
		index_close(index, AccessShareLock);
	}
	relation_close(rel, NoLock);
	return indexed;
}

/* Is this the number of a user column that has not been dropped? */
bool
column_exists(Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = attnum > 0 ? SearchSysCacheAttNum(relid, attnum) : NULL;

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return tuple != NULL;
}

/* May the current user select the column? */
bool
column_is_readable(Oid relid, AttrNumber attnum)
{
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(relid, attnum, GetUserId(), ACL_SELECT) ==
			   ACLCHECK_OK;
}

/*
 * Make a key, as yet without a name, of an expression over a relation.
 *
 * Selections are put into a statement after the server has noted which columns
 * it reads, so the right to read the key's columns is checked here.
 */
static Key *
key_make(Oid relid, Expr *expr)
{
	Key *key = palloc0(sizeof(Key));
	Oid function;
	bool is_varlena;
	ListCell *lc;

	foreach(lc, expression_columns(expr))
	{
		if (!column_is_readable(relid, lfirst_int(lc)))
			aclcheck_error(ACLCHECK_NO_PRIV,
						   get_relkind_objtype(get_rel_relkind(relid)),
						   get_rel_name(relid));
		key->column_names = lappend(key->column_names,
									get_attname(relid, lfirst_int(lc), false));
	}

	key->expr = expr;
	key->declared_type = exprType((Node *) expr);
	key->typmod = exprTypmod((Node *) expr);
	key->collation = exprCollation((Node *) expr);
	key->type = lookup_type_cache(getBaseType(key->declared_type),
								  TYPECACHE_BTREE_OPFAMILY | TYPECACHE_LT_OPR |
									  TYPECACHE_EQ_OPR |
									  TYPECACHE_HASH_EXTENDED_PROC_FINFO);

	getTypeInputInfo(key->type->type_id, &function, &key->ioparam);
	fmgr_info(function, &key->input);
	getTypeOutputInfo(key->type->type_id, &function, &is_varlena);
	fmgr_info(function, &key->output);

	key->order.ssup_cxt = CurrentMemoryContext;
	key->order.ssup_collation = key->collation;
	if (OidIsValid(key->type->lt_opr))
		PrepareSortSupportFromOrderingOp(key->type->lt_opr, &key->order);
	return key;
}

/* Make a key of a column. */
static Key *
key_open_column(Relation rel, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	Key *key =
		key_make(RelationGetRelid(rel),
				 (Expr *) makeVar(1, attnum, column->atttypid,
								  column->atttypmod, column->attcollation, 0));

	key->name = pstrdup(NameStr(column->attname));
	key->sql = pstrdup(quote_identifier(key->name));
	key->attnum = attnum;

	/* Foreign tables and children by inheritance need not obey NOT NULL. */
	key->not_null = column_is_never_null(RelationGetRelid(rel), attnum) &&
					(rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
					 (rel->rd_rel->relkind == RELKIND_RELATION &&
					  !rel->rd_rel->relhassubclass));
	return key;
}

/* Make a key of each of these columns, which the user must be able to read. */
List *
keys_open(Oid relid, List *attnums)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, attnums)
	{
		Assert(lfirst_int(lc) > 0);
		keys = lappend(keys, key_open_column(rel, lfirst_int(lc)));
	}
	relation_close(rel, NoLock);
	return keys;
}

/* Make a key of a stored expression, all of whose columns exist. */
Key *
key_open_expression(Oid relid, const StoredExpression *stored)
{
	Expr *expr = expression_load(relid, stored);
	Key *key;

	if (IsA(expr, Var))
		return linitial(keys_open(relid, expression_columns(expr)));
	key = key_make(relid, expr);
	key->name = key->sql = expression_name(relid, expr);
	return key;
}

/* The numbers of the source's columns that a key reads, each once. */
List *
key_columns(const Key *key)
{
	return expression_columns(key->expr);
}

/*
 * The numbers of a relation's columns that are named like key_columns(), in the
 * same order.  A column that the relation lacks is an error.
 */
List *
key_columns_in(const Key *key, Oid relid)
{
	List *attnums = NIL;
	ListCell *lc;

	foreach(lc, key->column_names)
	{
		AttrNumber attnum = get_attnum(relid, lfirst(lc));

		if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist",
						   (char *) lfirst(lc), get_rel_name(relid)));
		attnums = lappend_int(attnums, attnum);
	}
	return attnums;
}

/* Is one of the keys an expression, and not a column? */
bool
keys_have_expression(List *keys)
{
	ListCell *lc;

	foreach(lc, keys)
	{
		if (((Key *) lfirst(lc))->attnum == InvalidAttrNumber)
			return true;
	}
	return false;
}

/* Refuse keys whose type has no default btree operator class. */
void
keys_require_order(List *keys)
{
	ListCell *lc;

	foreach(lc, keys)
	{
		Key *key = lfirst(lc);

		if (OidIsValid(key->type->lt_opr))
			continue;
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			key->attnum != InvalidAttrNumber
				? errmsg(
					  "column \"%s\" cannot be a key, as type %s has no ordering",
					  key->name, format_type_be(key->declared_type))
				: errmsg(
					  "expression %s cannot be a key, as type %s has no ordering",
					  key->name, format_type_be(key->declared_type)));
	}
}

/* Are values that are equal in this collation also equal as keys? */
bool
key_collation_fits(const Key *key, Oid collation)
{
	return collation == key->collation || !OidIsValid(collation) ||
		   get_collation_isdeterministic(collation);
}

/* The key that has exactly this name, or NULL. */
Key *
key_named(List *keys, const char *name)
{
	ListCell *lc;

	foreach(lc, keys)
	{
		if (strcmp(((Key *) lfirst(lc))->name, name) == 0)
			return lfirst(lc);
	}
	return NULL;
}

/*
 * The key that a user means by a column's name or an expression's text, or
 * NULL.  The text is only compared with the keys, and never evaluated.
 */
Key *
key_spelled(Oid relid, List *keys, const char *spelling)
{
	List *attnums = columns_spelled_as_sql(relid, spelling);
	AttrNumber attnum = attnums ? linitial_int(attnums)
								: column_spelled_loosely(relid, spelling);
	char *problem;
	Expr *expr;

	if (key_named(keys, spelling) != NULL)
		return key_named(keys, spelling);
	if (attnum > 0)
		return key_named(keys, get_attname(relid, attnum, false));
	if (!keys_have_expression(keys))
		return NULL;

	expr = expression_from_user(relid, spelling, &problem);
	if (expr == NULL)
		return NULL;
	return key_named(keys,
					 IsA(expr, Var)
						 ? get_attname(relid, ((Var *) expr)->varattno, false)
						 : expression_name(relid, expr));
}

/*
 * The keys as SQL, with commas.  For a query that is to be run, expressions
 * need keys_select_list() and sql_analyze_with_keys() instead.
 */
char *
keys_sql(List *keys)
{
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, keys)
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "",
						 ((Key *) lfirst(lc))->sql);
	return sql.data;
}

/* Read a value of a key's base type. */
Datum
key_from_text(Key *key, const char *text)
{
	return InputFunctionCall(&key->input, unconstify(char *, text),
							 key->ioparam, -1);
}

/*
 * Write a key's value.  Text that is to be read back needs
 * portable_settings_push().
 */
char *
key_to_text(Key *key, Datum value)
{
	return OutputFunctionCall(&key->output, value);
}

/* The remainder of the native hash partition that would hold the value. */
int
key_hash(Key *key, NullableDatum value, int modulus)
{
	uint64 hash;

	Assert(modulus > 0);
	if (value.isnull)
		return 0;
	hash = DatumGetUInt64(
		FunctionCall2Coll(&key->type->hash_extended_proc_finfo, key->collation,
						  value.value, UInt64GetDatum(HASH_PARTITION_SEED)));
	return (int) (hash_combine64(0, hash) % modulus);
}
