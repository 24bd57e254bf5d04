/*
 * codec.h
 *	  The form in which listed values survive a dump and a restore.
 */
#ifndef PARTEXEC_CODEC_H
#define PARTEXEC_CODEC_H

#include "access/tupdesc.h"
#include "fmgr.h"

typedef struct Conversion
{
	int column; /* from zero */
	FmgrInfo output;
	FmgrInfo input;
	Oid ioparam;
} Conversion;

typedef struct Codec
{
	TupleDesc stored;
	List *conversions;
	Datum *values;
} Codec;

extern bool type_can_be_listed(Oid type);
extern Codec *codec_create(TupleDesc columns);
extern Datum *codec_encode(Codec *codec, Datum *values, const bool *nulls);
extern Datum *codec_decode(Codec *codec, Datum *values, const bool *nulls);

#endif
