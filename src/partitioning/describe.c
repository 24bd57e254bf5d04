/*
 * describe.c
 *	  Names and selections of packages, as people read them.
 *
 * A selection is valid SQL, but it is never executed: see predicate.c.
 * Deparsing that predicate would take longer than running a small package.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "partitioning/package.h"
#include "support/sql.h"

/* Append a key's value as an SQL literal. */
static void
append_literal(StringInfo sql, Key *key, NullableDatum value)
{
	Oid type = key->type->type_id;
	char *text = value.isnull ? "NULL" : key_to_text(key, value.value);

	if (value.isnull || type == INT2OID || type == INT4OID || type == INT8OID)
		appendStringInfoString(sql, text);
	else
		appendStringInfoString(sql, quote_literal_cstr(text));

	/* Nothing else would tell the parser a row's type. */
	if (!value.isnull && key->type->typtype == TYPTYPE_COMPOSITE)
		appendStringInfo(sql, "::%s", format_type_be_qualified(type));
}

/* Append a tuple's values as SQL literals, with commas. */
static void
append_tuple(StringInfo sql, List *keys, const NullableDatum *tuple)
{
	for (int i = 0; i < list_length(keys); i++)
	{
		appendStringInfoString(sql, i > 0 ? ", " : "");
		append_literal(sql, list_nth(keys, i), tuple[i]);
	}
}

/* A tuple as a list of SQL literals. */
char *
tuple_sql(List *keys, const NullableDatum *tuple)
{
	StringInfoData sql;

	initStringInfo(&sql);
	append_tuple(&sql, keys, tuple);
	return sql.data;
}

/* A tuple's values, quoted only where two tuples would otherwise look alike. */
char *
tuple_name(List *keys, const NullableDatum *tuple)
{
	char *name = NULL;

	for (int i = 0; i < list_length(keys); i++)
	{
		char *text = tuple[i].isnull
						 ? "NULL"
						 : key_to_text(list_nth(keys, i), tuple[i].value);

		if (!tuple[i].isnull &&
			(text[0] == '\0' || text[0] == '\'' || strcmp(text, "NULL") == 0 ||
			 (list_length(keys) > 1 && strchr(text, ',') != NULL)))
			text = quote_literal_cstr(text);
		name = name ? psprintf("%s,%s", name, text) : text;
	}
	return name;
}

/* Begin the next of several conditions, of which the first began at "start". */
static void
append_conjunct(StringInfo sql, int start, const char *text)
{
	appendStringInfoString(sql, sql->len > start ? " AND " : "");
	appendStringInfoString(sql, text);
}

/* Append the comparison with one end of a range, unless that end is open. */
static void
append_bound(StringInfo sql, int start, List *keys, const char *operator,
			 const NullableDatum * bound)
{
	bool row = list_length(keys) > 1;

	if (bound == NULL)
		return;
	append_conjunct(sql, start,
					row ? psprintf("(%s)", keys_sql(keys))
						: ((Key *) linitial(keys))->sql);
	appendStringInfo(sql, " %s %s", operator, row ? "(" : "");
	append_tuple(sql, keys, bound);
	appendStringInfoString(sql, row ? ")" : "");
}

/* Append the condition that the keys lie in a span. */
static void
append_span(StringInfo sql, List *keys, const Span *span)
{
	int start = sql->len;

	if (span->kind == SPAN_NULLS)
	{
		appendStringInfo(sql, "NOT (%s) IS NOT NULL", keys_sql(keys));
		return;
	}
	if (span->kind == SPAN_RANGE)
	{
		append_bound(sql, start, keys, ">=", span->low);
		append_bound(sql, start, keys, "<", span->high);
	}

	for (int i = 0; i < list_length(keys); i++)
	{
		Key *key = list_nth(keys, i);

		if (span->kind == SPAN_VALUE)
		{
			append_conjunct(sql, start, key->sql);
			appendStringInfoString(sql, span->low[i].isnull ? " IS " : " = ");
			append_literal(sql, key, span->low[i]);
		}
		else if (sql->len == start || (list_length(keys) > 1 && !key->not_null))
		{
			append_conjunct(sql, start, key->sql);
			appendStringInfoString(sql, " IS NOT NULL");
		}
	}
}

/* Can the spans be written as "key IN (...)"? */
static bool
is_plain_list(List *keys, List *spans)
{
	ListCell *lc;

	foreach(lc, spans)
	{
		Span *span = lfirst(lc);

		if (span->kind != SPAN_VALUE || span->low->isnull)
			return false;
	}
	return list_length(keys) == 1;
}

/* Append the condition of a term, fit to be an operand of AND. */
static void
append_term(StringInfo sql, List *keys, const Term *term)
{
	ListCell *lc;

	if (OidIsValid(term->partition))
		appendStringInfo(
			sql, "tableoid = %s::regclass",
			quote_literal_cstr(relation_sql_name(term->partition)));
	else if (term->modulus > 0)
		appendStringInfo(sql, "partexec.hash_remainder(%s, %d) = %d",
						 keys_sql(keys), term->modulus, term->remainder);
	else if (term->spans == NIL)
		appendStringInfoString(sql, "false");
	else if (list_length(term->spans) == 1)
		append_span(sql, keys, linitial(term->spans));
	else
	{
		bool plain = is_plain_list(keys, term->spans);

		appendStringInfo(sql, "%s%s(", plain ? keys_sql(keys) : "",
						 plain ? " IN " : "");
		foreach(lc, term->spans)
		{
			if (foreach_current_index(lc) > 0)
				appendStringInfoString(sql, plain ? ", " : " OR ");
			if (plain)
				append_tuple(sql, keys, ((Span *) lfirst(lc))->low);
			else
				append_span(sql, keys, lfirst(lc));
		}
		appendStringInfoChar(sql, ')');
	}
}

/* Free a StringInfo, and return its text in an allocation of just its size. */
static char *
shrink(StringInfo sql)
{
	char *text = pstrdup(sql->data);

	pfree(sql->data);
	return text;
}

/* The condition of a term as SQL. */
char *
term_sql(List *keys, const Term *term)
{
	StringInfoData sql;

	initStringInfo(&sql);
	append_term(&sql, keys, term);
	return shrink(&sql);
}

/* The selection of a package as SQL. */
char *
package_sql(const Partitioning *partitioning, const Package *package)
{
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	for (int i = 0; i < partitioning->ncuts; i++)
	{
		if (package->terms[i] == NULL)
			continue;
		append_conjunct(&sql, 0, "");
		append_term(&sql, partitioning->cuts[i].keys, package->terms[i]);
	}
	foreach(lc, package->excluded)
		append_conjunct(&sql, 0,
						psprintf("(%s) IS NOT TRUE",
								 package_sql(partitioning, lfirst(lc))));

	if (sql.len == 0)
		appendStringInfoString(&sql, "true");
	return shrink(&sql);
}
