/*
 * spool.c
 *	  A source's rows, routed to their packages in one pass.
 *
 * A record is a minimal tuple of the layout's columns.  In a spool of primary
 * keys, the OID of the row's table follows them.  TIDs would not do: they miss
 * rows that are updated meanwhile, and can point at others after a vacuum.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "executor/scatter.h"
#include "executor/spool.h"
#include "partitioning/predicate.h"
#include "partitioning/router.h"

#define SPOOL_NAME "spool"

typedef struct Spooler
{
	PackageRouter *router;
	int *buckets; /* by the id of a package */
	ScatterWriter *writer;
	TupleDesc descriptor;
} Spooler;

TupleDesc
spool_descriptor(const SpoolLayout *layout)
{
	TupleDesc descriptor =
		CreateTemplateTupleDesc(layout->ncolumns + (layout->by_key ? 1 : 0));

	for (int i = 0; i < descriptor->natts; i++)
		TupleDescInitEntry(descriptor, i + 1, NULL,
						   i < layout->ncolumns ? layout->types[i] : OIDOID, -1,
						   0);
	return descriptor;
}

/* Is the layout still that of the source, and has it the columns of a scan? */
bool
spool_layout_serves(const SpoolLayout *layout, Oid source, Bitmapset *columns)
{
	Bitmapset *held = NULL;
	List *attnums = NIL;

	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (get_atttype(source, layout->attnums[i]) != layout->types[i])
			return false;
		held = bms_add_member(held, layout->attnums[i] -
										FirstLowInvalidHeapAttributeNumber);
		attnums = lappend_int(attnums, layout->attnums[i]);
	}
	return layout->by_key ? equal(attnums, unique_key_columns(source))
						  : bms_is_subset(columns, held);
}

/* Like heap_form_minimal_tuple(), but right in the bucket's buffer. */
static void
put_tuple(Spooler *spooler, int bucket, Datum *values, bool *nulls,
		  bool has_null)
{
	TupleDesc descriptor = spooler->descriptor;
	Size header = MAXALIGN(SizeofMinimalTupleHeader +
						   (has_null ? BITMAPLEN(descriptor->natts) : 0));
	Size data = heap_compute_data_size(descriptor, values, nulls);
	MinimalTuple tuple = (MinimalTuple) scatter_reserve(
		spooler->writer, bucket, MAXALIGN(header + data));

	memset(tuple, 0, MAXALIGN(header + data));
	tuple->t_len = header + data;
	tuple->t_hoff = header + MINIMAL_TUPLE_OFFSET;
	tuple->t_infomask2 = descriptor->natts;
	heap_fill_tuple(descriptor, values, nulls, (char *) tuple + header, data,
					&tuple->t_infomask, has_null ? tuple->t_bits : NULL);
}

static bool
spool_row(TupleTableSlot *row, void *arg)
{
	Spooler *spooler = arg;
	Package *package = package_router_find(spooler->router, row);
	Datum *values = row->tts_values + package_router_width(spooler->router);
	bool *nulls = row->tts_isnull + package_router_width(spooler->router);
	List *fetched = NIL;
	bool has_null = false;

	if (package == NULL)
		return true;

	/* The spool may outlive the snapshot that keeps TOAST values alive. */
	for (int i = 0; i < spooler->descriptor->natts; i++)
	{
		has_null |= nulls[i];
		if (TupleDescAttr(spooler->descriptor, i)->attlen == -1 && !nulls[i] &&
			VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
		{
			fetched = lappend(
				fetched, detoast_external_attr(
							 (struct varlena *) DatumGetPointer(values[i])));
			values[i] = PointerGetDatum(llast(fetched));
		}
	}

	put_tuple(spooler, spooler->buckets[package->id], values, nulls, has_null);
	if (fetched != NIL)
		list_free_deep(fetched);
	return true;
}

static Sql *
spool_query(const SpoolLayout *layout, const Partitioning *partitioning)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s",
					 routing_columns(partitioning->cuts, partitioning->ncuts));
	for (int i = 0; i < layout->ncolumns; i++)
		appendStringInfo(&sql, ", %s",
						 quote_identifier(get_attname(
							 partitioning->source, layout->attnums[i], false)));
	appendStringInfo(&sql, "%s FROM %s", layout->by_key ? ", tableoid" : "",
					 relation_sql_name(partitioning->source));
	return sql_analyze(sql.data);
}

/* Fill a bucket for each package, from the source under the active snapshot. */
void
spool_write(const Spool *spool, const Partitioning *partitioning,
			List *packages, List *filters)
{
	Spooler spooler = {package_router_create(partitioning, packages)};
	Sql *sql = spool_query(spool->layout, partitioning);
	int last_id = 0;
	ListCell *lc;

	foreach(lc, packages)
		last_id = Max(last_id, ((Package *) lfirst(lc))->id);
	spooler.buckets = palloc((last_id + 1) * sizeof(int));
	foreach(lc, packages)
		spooler.buckets[((Package *) lfirst(lc))->id] =
			foreach_current_index(lc);

	spooler.descriptor = spool_descriptor(spool->layout);
	spooler.writer =
		scatter_begin_write(spool->files, SPOOL_NAME, 0, list_length(packages),
							work_mem * (Size) 1024);

	sql_add_filters(sql, filters);
	sql_run(sql, spool_row, &spooler);
	scatter_end_write(spooler.writer);
}

ScatterReader *
spool_begin_read(const Spool *spool)
{
	return scatter_begin_read(spool->files, SPOOL_NAME, 1);
}

uint64
spool_rows(const Spool *spool)
{
	ScatterReader *reader = spool_begin_read(spool);
	uint64 rows = scatter_open_bucket(reader, spool->bucket).rows;

	scatter_end_read(reader);
	return rows;
}
