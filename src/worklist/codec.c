/*
 * codec.c
 *	  The form in which listed values survive a dump and a restore.
 *
 * Most built-in types are stored as they are.  Enums, rows, arrays of users'
 * types and the like hold OIDs, which a restore changes, so they become text.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "worklist/codec.h"

static Oid
innermost_type(Oid type)
{
	type = getBaseType(type);
	return type_is_array(type) ? get_element_type(type) : type;
}

/* Reading an array or a row would check the domains inside it again. */
static bool
part_reads_back(Oid type)
{
	return !DomainHasConstraints(type) && type_can_be_listed(type);
}

/* Will the value's text give the value again?  An anonymous row's or an overloaded name's does not. */
bool
type_can_be_listed(Oid type)
{
	bool reads_back = true;
	TupleDesc columns;

	check_stack_depth();
	type = getBaseType(type);
	if (type_is_array(type))
		return part_reads_back(get_element_type(type));
	if (get_typtype(type) != TYPTYPE_COMPOSITE)
		return (get_typtype(type) != TYPTYPE_PSEUDO || type == VOIDOID) &&
			   type != REGPROCOID && type != REGOPEROID;

	columns = lookup_rowtype_tupdesc_copy(type, -1);
	for (int i = 0; i < columns->natts; i++)
		reads_back = reads_back &&
					 (TupleDescAttr(columns, i)->attisdropped ||
					  part_reads_back(TupleDescAttr(columns, i)->atttypid));
	return reads_back;
}

static bool
is_stored_as_it_is(Oid type)
{
	Oid element = innermost_type(type);

	return getBaseType(type) < FirstGenbkiObjectId && element != ACLITEMOID &&
		   get_typtype(element) != TYPTYPE_COMPOSITE &&
		   strncmp(format_type_be(element), "reg", 3) != 0;
}

Codec *
codec_create(TupleDesc columns)
{
	Codec *codec = palloc0(sizeof(Codec));

	codec->stored = CreateTupleDescCopy(columns);
	codec->values = palloc((columns->natts + 1) * sizeof(Datum));
	for (int i = 0; i < columns->natts; i++)
	{
		Oid type = getBaseType(TupleDescAttr(columns, i)->atttypid);
		Conversion *conversion;
		Oid function;
		bool is_varlena;

		if (is_stored_as_it_is(type))
			continue;
		conversion = palloc(sizeof(Conversion));
		conversion->column = i;
		getTypeOutputInfo(type, &function, &is_varlena);
		fmgr_info(function, &conversion->output);
		getTypeInputInfo(type, &function, &conversion->ioparam);
		fmgr_info(function, &conversion->input);
		codec->conversions = lappend(codec->conversions, conversion);
		TupleDescInitEntry(codec->stored, (AttrNumber) (i + 1), NULL, TEXTOID,
						   -1, 0);
	}
	return codec;
}

static void
convert_values(Codec *codec, const bool *nulls, bool encodes)
{
	ListCell *lc;

	foreach(lc, codec->conversions)
	{
		Conversion *conversion = lfirst(lc);
		Datum *value = &codec->values[conversion->column];

		if (nulls[conversion->column])
			continue;
		if (encodes)
			*value = CStringGetTextDatum(
				OutputFunctionCall(&conversion->output, *value));
		else
			*value = InputFunctionCall(&conversion->input,
									   TextDatumGetCString(*value),
									   conversion->ioparam, -1);
	}
}

/*
 * The text must read back exactly, but the query that makes the rows is running
 * under the caller's settings, and perhaps in parallel mode, which allows no
 * change of them.  So their variables are set just for the conversion.
 */
static Datum *
convert(Codec *codec, Datum *values, const bool *nulls, bool encodes)
{
	int date_style = DateStyle;
	int interval_style = IntervalStyle;
	int digits = extra_float_digits;
	bool array_nulls = Array_nulls;

	memcpy(codec->values, values, codec->stored->natts * sizeof(Datum));
	DateStyle = USE_ISO_DATES;
	IntervalStyle = INTSTYLE_POSTGRES;
	extra_float_digits = 3;
	Array_nulls = true;
	PG_TRY();
	{
		convert_values(codec, nulls, encodes);
	}
	PG_FINALLY();
	{
		DateStyle = date_style;
		IntervalStyle = interval_style;
		extra_float_digits = digits;
		Array_nulls = array_nulls;
	}
	PG_END_TRY();
	return codec->values;
}

/* These two return values that last until the codec is used again. */
Datum *
codec_encode(Codec *codec, Datum *values, const bool *nulls)
{
	return codec->conversions ? convert(codec, values, nulls, true) : values;
}

Datum *
codec_decode(Codec *codec, Datum *values, const bool *nulls)
{
	return codec->conversions ? convert(codec, values, nulls, false) : values;
}
