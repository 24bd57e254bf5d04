/*
 * definition.c
 *	  The type partexec.partitioning.
 *
 * A value is a jsonb object.  Like regclass, it holds the source and its
 * columns by number, so that it follows renames, and shows them by name, so
 * that it survives a dump.  What has been dropped is left out of the text, and
 * what does not exist is ignored on input: neither may break a dump or a
 * restore.  Any text can be typed in, so nothing is trusted before
 * partitioning_open() has checked it.
 *
 * A key is a column, or an object with the fields "expression" and "columns".
 *
 * Text that is not a JSON object is the name of a registered partitioning.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "internals/compat.h"
#include "partitioning/definition.h"
#include "support/arguments.h"
#include "support/catalog.h"

const char *const method_names[] = {"value",	 "range", "rows", "hash",
									"partition", "query", "list", NULL};

static const char *const cut_fields[MAX_CUTS] = {"main", "sub"};

/* The text fields of a cut. */
static const struct
{
	const char *name;
	size_t offset;
} text_fields[] = {
	{"step", offsetof(Cut, step)}, {"start", offsetof(Cut, start)},
	{"stop", offsetof(Cut, stop)}, {"time_zone", offsetof(Cut, time_zone)},
	{"sql", offsetof(Cut, sql)},   {"search_path", offsetof(Cut, search_path)},
	{"list", offsetof(Cut, list)},
};

#define TEXT_FIELD(cut, i) (*(char **) ((char *) (cut) + text_fields[i].offset))

/* Add a string to a jsonb value, as a key, a value or an array element. */
static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *text)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = unconstify(char *, text);
	value.val.string.len = strlen(text);
	pushJsonbValue(state, token, &value);
}

/* Add a field to a jsonb object, unless its text is NULL. */
static void
push_field(JsonbParseState **state, const char *name, const char *text)
{
	if (text == NULL)
		return;
	push_string(state, WJB_KEY, name);
	push_string(state, WJB_VALUE, text);
}

/* Add a column to an array.  By name, a dropped column is an empty string. */
static void
push_column(JsonbParseState **state, Oid source, AttrNumber attnum,
			bool by_name)
{
	if (!by_name)
		push_string(state, WJB_ELEM, psprintf("%d", attnum));
	else if (column_exists(source, attnum))
		push_string(state, WJB_ELEM, get_attname(source, attnum, false));
	else
		push_string(state, WJB_ELEM, "");
}

/* Add the object of an expression key to an array. */
static void
push_expression(JsonbParseState **state, Oid source,
				const StoredExpression *expression, bool by_name)
{
	ListCell *lc;

	pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	push_field(state, "expression", expression->text);
	push_string(state, WJB_KEY, "columns");
	pushJsonbValue(state, WJB_BEGIN_ARRAY, NULL);
	foreach(lc, expression->attnums)
		push_column(state, source, lfirst_int(lc), by_name);
	pushJsonbValue(state, WJB_END_ARRAY, NULL);
	pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

/* Add the object of a cut, with its columns by name or by number. */
static void
push_cut(JsonbParseState **state, const Cut *cut, Oid source, bool by_name)
{
	ListCell *lc;

	pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	push_field(state, "method", method_names[cut->method]);
	push_field(state, "size",
			   cut->size ? psprintf(INT64_FORMAT, cut->size) : NULL);
	push_field(state, "roughly", cut->roughly ? "yes" : NULL);
	for (int i = 0; i < lengthof(text_fields); i++)
		push_field(state, text_fields[i].name, TEXT_FIELD(cut, i));

	push_string(state, WJB_KEY, "keys");
	pushJsonbValue(state, WJB_BEGIN_ARRAY, NULL);
	foreach(lc, cut->attnums)
	{
		StoredExpression *expression =
			cut_expression(cut, foreach_current_index(lc));

		if (expression != NULL)
			push_expression(state, source, expression, by_name);
		else
			push_column(state, source, lfirst_int(lc), by_name);
	}
	pushJsonbValue(state, WJB_END_ARRAY, NULL);
	pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

/*
 * A partitioning as jsonb: with names for output, or with numbers for storage.
 */
static Jsonb *
to_json_object(const Partitioning *partitioning, bool by_name)
{
	JsonbParseState *state = NULL;
	Oid source = partitioning->source;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	push_field(&state, partitioning->reference ? "registered" : "name",
			   partitioning->name);
	if (by_name)
	{
		push_field(&state, "schema",
				   get_namespace_name(get_rel_namespace(source)));
		push_field(&state, "source", get_rel_name(source));
	}
	else
		push_field(&state, "source", psprintf("%u", source));

	for (int i = 0; i < Min(partitioning->ncuts, MAX_CUTS); i++)
	{
		push_string(&state, WJB_KEY, cut_fields[i]);
		push_cut(&state, &partitioning->cuts[i], source, by_name);
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

/* Report a field that is missing or has the wrong form. */
pg_noreturn static void
malformed(const char *field)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid \"%s\" in a partitioning", field),
		errhint(
			"Use a constructor, such as partexec.by_value(), or the name of a registered partitioning."));
}

/* The text of a jsonb value, which must be a string. */
static char *
string_of(JsonbValue *value, const char *field)
{
	if (value->type != jbvString)
		malformed(field);
	return pnstrdup(value->val.string.val, value->val.string.len);
}

/* The value of an object's field, or NULL if there is none. */
static JsonbValue *
field_value(JsonbContainer *object, const char *field)
{
	return getKeyJsonValueFromContainer(object, field, strlen(field), NULL);
}

/* The text of an object's field, or NULL if there is none. */
static char *
field_text(JsonbContainer *object, const char *field)
{
	JsonbValue *value = field_value(object, field);

	return value ? string_of(value, field) : NULL;
}

/* A nested object or array, as the flag says, or NULL. */
static JsonbContainer *
field_container(JsonbContainer *object, const char *field, uint32 flag)
{
	JsonbValue *value = field_value(object, field);

	if (value == NULL)
		return NULL;
	if (value->type != jbvBinary || !(value->val.binary.data->header & flag))
		malformed(field);
	return value->val.binary.data;
}

/* The number of a column in an array, or zero for a name that is unknown. */
static AttrNumber
read_column(JsonbValue *value, Oid source, bool by_name)
{
	char *column = string_of(value, "keys");

	return by_name ? get_attnum(source, column) : pg_strtoint16(column);
}

/* Read the object of an expression key, without looking into its text. */
static StoredExpression *
read_expression(JsonbContainer *object, Oid source, bool by_name)
{
	StoredExpression *expression = palloc0(sizeof(StoredExpression));
	JsonbContainer *columns = field_container(object, "columns", JB_FARRAY);

	expression->text = field_text(object, "expression");
	if (expression->text == NULL || columns == NULL)
		malformed("keys");
	for (uint32 i = 0; i < JsonContainerSize(columns); i++)
		expression->attnums =
			lappend_int(expression->attnums,
						read_column(getIthJsonbValueFromContainer(columns, i),
									source, by_name));
	return expression;
}

/* Fill a zeroed cut from its object. */
static void
read_cut(JsonbContainer *object, Cut *cut, Oid source, bool by_name)
{
	JsonbContainer *keys = field_container(object, "keys", JB_FARRAY);
	char *method = field_text(object, "method");
	char *size = field_text(object, "size");

	if (method == NULL || keyword_index(method, method_names) < 0)
		malformed("method");
	if (keys == NULL)
		malformed("keys");

	cut->method = keyword_index(method, method_names);
	cut->size = size ? pg_strtoint64(size) : 0;
	cut->roughly = field_text(object, "roughly") != NULL;
	for (int i = 0; i < lengthof(text_fields); i++)
		TEXT_FIELD(cut, i) = field_text(object, text_fields[i].name);

	for (uint32 i = 0; i < JsonContainerSize(keys); i++)
	{
		JsonbValue *key = getIthJsonbValueFromContainer(keys, i);

		if (key->type == jbvBinary &&
			JsonContainerIsObject(key->val.binary.data))
			cut_add_key(cut, InvalidAttrNumber,
						read_expression(key->val.binary.data, source, by_name));
		else
			cut_add_key(cut, read_column(key, source, by_name), NULL);
	}
}

/* Read what to_json_object() has written, or a user has typed. */
static Partitioning *
from_json_object(Jsonb *json, bool by_name)
{
	Partitioning *partitioning = palloc0(sizeof(Partitioning));
	char *schema = field_text(&json->root, "schema");
	char *source = field_text(&json->root, "source");

	partitioning->name = field_text(&json->root, "registered");
	partitioning->reference = partitioning->name != NULL;
	if (partitioning->reference)
		return partitioning;

	partitioning->name = field_text(&json->root, "name");
	if (!by_name)
		partitioning->source = atooid(source);
	else if (schema != NULL && source != NULL)
		partitioning->source =
			get_relname_relid(source, get_namespace_oid(schema, true));

	for (int i = 0; i < MAX_CUTS; i++)
	{
		JsonbContainer *cut =
			field_container(&json->root, cut_fields[i], JB_FOBJECT);

		if (cut != NULL)
			read_cut(cut, &partitioning->cuts[partitioning->ncuts++],
					 partitioning->source, by_name);
	}
	return partitioning;
}

/* Unpack a value of the SQL type.  The result is not yet open. */
Partitioning *
partitioning_from_datum(Datum datum)
{
	return from_json_object(DatumGetJsonbP(datum), false);
}

/* Pack a partitioning into a value of the SQL type. */
Datum
partitioning_to_datum(const Partitioning *partitioning)
{
	return JsonbPGetDatum(to_json_object(partitioning, false));
}

/* Make a partitioning of a shallow copy of one cut. */
Partitioning *
partitioning_of_cut(Oid source, const Cut *cut)
{
	Partitioning *partitioning = palloc0(sizeof(Partitioning));

	partitioning->source = source;
	partitioning->cuts[partitioning->ncuts++] = *cut;
	return partitioning;
}

/* The type's input function. */
PG_FUNCTION_INFO_V1(partexec_partitioning_in);
Datum
partexec_partitioning_in(PG_FUNCTION_ARGS)
{
	char *text = PG_GETARG_CSTRING(0);
	Partitioning reference = {.name = text, .reference = true};

	if (text[0] != '{')
		return partitioning_to_datum(&reference);

	return partitioning_to_datum(from_json_object(
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text))),
		true));
}

/* The type's output function. */
PG_FUNCTION_INFO_V1(partexec_partitioning_out);
Datum
partexec_partitioning_out(PG_FUNCTION_ARGS)
{
	Partitioning *partitioning = partitioning_from_datum(PG_GETARG_DATUM(0));

	if (partitioning->reference && partitioning->name[0] != '{')
		PG_RETURN_CSTRING(partitioning->name);
	return DirectFunctionCall1(
		jsonb_out, JsonbPGetDatum(to_json_object(partitioning, true)));
}

/* The columns of the view "partitionings" that describe a definition. */
PG_FUNCTION_INFO_V1(partexec_describe);
Datum
partexec_describe(PG_FUNCTION_ARGS)
{
	Partitioning *partitioning = partitioning_from_datum(PG_GETARG_DATUM(0));
	Oid source = partitioning->source;
	const char *method = "whole";
	List *names = NIL;
	CatalogRow row = {0};
	TupleDesc descriptor;

	for (int i = 0; i < partitioning->ncuts; i++)
	{
		Cut *cut = &partitioning->cuts[i];
		ListCell *lc;

		method = i == 0 ? method_names[cut->method]
						: psprintf("%s,%s", method, method_names[cut->method]);
		foreach(lc, cut->attnums)
		{
			StoredExpression *expression =
				cut_expression(cut, foreach_current_index(lc));
			char *name = NULL;

			if (expression != NULL)
				name = stored_expression_sql(source, expression);
			else if (column_exists(source, lfirst_int(lc)))
				name = get_attname(source, lfirst_int(lc), false);
			if (name != NULL)
				names = lappend(names, name);
		}
	}

	row_set_unless_zero(
		&row, 0, ObjectIdGetDatum(get_rel_name(source) ? source : InvalidOid));
	row_set_texts(&row, 1, names);
	row_set_text(&row, 2, method);
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(row_to_tuple(&row, BlessTupleDesc(descriptor)));
}

/* The expression of a cut's key number n, or NULL if that key is a column. */
StoredExpression *
cut_expression(const Cut *cut, int n)
{
	if (cut->expressions == NIL)
		return NULL;
	Assert(list_length(cut->expressions) == list_length(cut->attnums));
	return list_nth(cut->expressions, n);
}

/* Append a key to a cut: a column, or an expression and an attnum of zero. */
void
cut_add_key(Cut *cut, AttrNumber attnum, StoredExpression *expression)
{
	Assert(expression == NULL || attnum == InvalidAttrNumber);
	if (expression != NULL || cut->expressions != NIL)
	{
		while (list_length(cut->expressions) < list_length(cut->attnums))
			cut->expressions = lappend(cut->expressions, NULL);
		cut->expressions = lappend(cut->expressions, expression);
	}
	cut->attnums = lappend_int(cut->attnums, attnum);
}

/* Does one of the partitioning's cuts have this method? */
bool
has_method(const Partitioning *partitioning, Method method)
{
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		if (partitioning->cuts[i].method == method)
			return true;
	}
	return false;
}
