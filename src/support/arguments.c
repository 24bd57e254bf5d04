/*
 * arguments.c
 *	  Unpacking of the arguments of SQL-callable functions.
 *
 * Parameters whose type depends on a key, or that take a list as well as one
 * item, are declared "any".  Their values travel on as text, which the key's
 * type reads.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "support/arguments.h"
#include "support/sql.h"

#define MAX_NAME_BYTES 500

void
require_argument(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", name));
}

static Oid
argument_type(FunctionCallInfo fcinfo, int n)
{
	return get_fn_expr_argtype(fcinfo->flinfo, n);
}

/* Tells an explicit NULL from a parameter's default of NULL::void. */
bool
argument_given(FunctionCallInfo fcinfo, int n)
{
	return argument_type(fcinfo, n) != VOIDOID;
}

static char *
value_text(Datum value, Oid type)
{
	int nestlevel = portable_settings_push();
	Oid output;
	bool is_varlena;
	char *text;

	getTypeOutputInfo(type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value);
	settings_pop(nestlevel);
	return text;
}

/* An argument of any type as text, or NULL. */
char *
argument_text(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n))
		return NULL;
	return value_text(PG_GETARG_DATUM(n), argument_type(fcinfo, n));
}

/* A name that is to be stored, and so must fit into an index. */
char *
argument_name(FunctionCallInfo fcinfo, int n, const char *parameter)
{
	char *name;

	require_argument(fcinfo, n, parameter);
	name = argument_text(fcinfo, n);
	if (loose_spelling(name)[0] == '\0' || strlen(name) > MAX_NAME_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("%s must have between 1 and %d bytes", parameter,
					   MAX_NAME_BYTES));
	return name;
}

static List *
array_texts(Datum array)
{
	ArrayType *values = DatumGetArrayTypeP(array);
	ArrayIterator iterator = array_create_iterator(values, 0, NULL);
	List *texts = NIL;
	Datum value;
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
		texts = lappend(
			texts, isnull ? NULL : value_text(value, ARR_ELEMTYPE(values)));
	return texts;
}

/* An array, an array literal or one item, as a list of C strings and NULLs. */
List *
argument_list(FunctionCallInfo fcinfo, int n)
{
	Oid type = argument_type(fcinfo, n);
	char *text;

	if (PG_ARGISNULL(n))
		return NIL;
	if (type_is_array_domain(type))
		return array_texts(PG_GETARG_DATUM(n));

	text = argument_text(fcinfo, n);
	if (type == UNKNOWNOID && text[strspn(text, " \t\r\n")] == '{')
		return array_texts(OidInputFunctionCall(F_ARRAY_IN, text, TEXTOID, -1));
	return list_make1(text);
}

/* The same, for a list that is absent, or has items and no NULL among them. */
List *
argument_names(FunctionCallInfo fcinfo, int n, const char *name)
{
	List *items = argument_list(fcinfo, n);

	if (!PG_ARGISNULL(n) && items == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be an empty list", name));
	if (list_member_ptr(items, NULL))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not contain nulls", name));
	return items;
}

/* A bigint argument within limits. */
int64
argument_count(FunctionCallInfo fcinfo, int n, const char *name, int64 min,
			   int64 max, int64 otherwise)
{
	if (PG_ARGISNULL(n))
		return otherwise;
	if (PG_GETARG_INT64(n) < min)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be at least %lld", name, (long long) min));
	if (PG_GETARG_INT64(n) > max)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be at most %lld", name, (long long) max));
	return PG_GETARG_INT64(n);
}

/* An interval argument as a time to wait, rounded up. */
int64
argument_milliseconds(FunctionCallInfo fcinfo, int n, const char *name,
					  int64 otherwise)
{
	double seconds;

	if (PG_ARGISNULL(n))
		return otherwise;

	seconds = DatumGetFloat8(DirectFunctionCall2(
		interval_part, CStringGetTextDatum("epoch"), PG_GETARG_DATUM(n)));
	if (seconds < 0 || seconds > 24 * SECS_PER_DAY)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be between zero and 24 days", name));
	return (int64) ceil(rint(seconds * USECS_PER_SEC) / 1000);
}

/* Text without white space and in lower case, to match it as people type it. */
char *
loose_spelling(const char *text)
{
	char *result = str_tolower(text, strlen(text), DEFAULT_COLLATION_OID);
	char *end = result;

	for (const char *c = result; *c != '\0'; c++)
	{
		if (!scanner_isspace(*c))
			*end++ = *c;
	}
	*end = '\0';
	return result;
}

/* The position of a word in an array that ends with NULL, or -1. */
int
keyword_index(const char *word, const char *const *keywords)
{
	for (int i = 0; keywords[i] != NULL; i++)
	{
		if (pg_strcasecmp(word, keywords[i]) == 0)
			return i;
	}
	return -1;
}

int
argument_keyword(FunctionCallInfo fcinfo, int n, const char *name,
				 const char *const *keywords, int otherwise)
{
	char *word = argument_text(fcinfo, n);
	StringInfoData choices;
	int index;

	if (word == NULL)
		return otherwise;

	index = keyword_index(word, keywords);
	if (index < 0)
		index = keyword_index(loose_spelling(word), keywords);
	if (index >= 0)
		return index;

	initStringInfo(&choices);
	for (int i = 0; keywords[i] != NULL; i++)
		appendStringInfo(&choices, "%s'%s'", i > 0 ? ", " : "", keywords[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for %s: \"%s\"", name, word),
			errhint("Valid values are %s.", choices.data));
}
