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

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *text)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = unconstify(char *, text);
	value.val.string.len = strlen(text);
	pushJsonbValue(state, token, &value);
}

static void
push_field(JsonbParseState **state, const char *name, const char *text)
{
	if (text == NULL)
		return;
	push_string(state, WJB_KEY, name);
	push_string(state, WJB_VALUE, text);
}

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
		AttrNumber attnum = lfirst_int(lc);

		push_string(state, WJB_ELEM,
					!by_name ? psprintf("%d", attnum)
					: column_exists(source, attnum)
						? get_attname(source, attnum, false)
						: "");
	}
	pushJsonbValue(state, WJB_END_ARRAY, NULL);
	pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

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

pg_noreturn static void
malformed(const char *field)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid \"%s\" in a partitioning", field),
		errhint(
			"Use a constructor, such as partexec.by_value(), or the name of a registered partitioning."));
}

static char *
string_of(JsonbValue *value, const char *field)
{
	if (value->type != jbvString)
		malformed(field);
	return pnstrdup(value->val.string.val, value->val.string.len);
}

static JsonbValue *
field_value(JsonbContainer *object, const char *field)
{
	return getKeyJsonValueFromContainer(object, field, strlen(field), NULL);
}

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
		char *key = string_of(getIthJsonbValueFromContainer(keys, i), "keys");

		cut->attnums =
			lappend_int(cut->attnums,
						by_name ? get_attnum(source, key) : pg_strtoint16(key));
	}
}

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

Partitioning *
partitioning_from_datum(Datum datum)
{
	return from_json_object(DatumGetJsonbP(datum), false);
}

Datum
partitioning_to_datum(const Partitioning *partitioning)
{
	return JsonbPGetDatum(to_json_object(partitioning, false));
}

Partitioning *
partitioning_of_cut(Oid source, const Cut *cut)
{
	Partitioning *partitioning = palloc0(sizeof(Partitioning));

	partitioning->source = source;
	partitioning->cuts[partitioning->ncuts++] = *cut;
	return partitioning;
}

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
			if (column_exists(source, lfirst_int(lc)))
				names =
					lappend(names, get_attname(source, lfirst_int(lc), false));
		}
	}

	row_set_unless_zero(
		&row, 0, ObjectIdGetDatum(get_rel_name(source) ? source : InvalidOid));
	row_set_texts(&row, 1, names);
	row_set_text(&row, 2, method);
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(row_to_tuple(&row, BlessTupleDesc(descriptor)));
}

/* Does either cut have it? */
bool
has_method(const Partitioning *partitioning, Method method)
{
	return partitioning->cuts[0].method == method ||
		   partitioning->cuts[partitioning->ncuts - 1].method == method;
}
