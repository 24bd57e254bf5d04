/*
 * spool.c
 *	  The format of a spool, and reading it.
 *
 * Each package has a bucket of a scatter, whose records are minimal tuples.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "partitioning/limit.h"
#include "routing/spool.h"
#include "support/scatter.h"

struct SpoolReader
{
	ScatterReader *scatter;
	int bucket;
	char *chunk; /* the next record */
	Size chunk_left;
	TupleTableSlot *record;
};

/* The name of a spool's files within their file set. */
char *
spool_name(const SpoolLayout *layout)
{
	return psprintf("spool%d", layout->subject);
}

/*
 * The conditions that all rows of a spool meet, on range table entry number
 * rti.
 */
List *
spool_conditions(const SpoolLayout *layout, Index rti)
{
	List *conditions = stringToNode(layout->conditions);

	ChangeVarNodes((Node *) conditions, 1, (int) rti, 0);
	return conditions;
}

/* The row type of a spool's records. */
TupleDesc
spool_descriptor(const SpoolLayout *layout)
{
	static const Oid address[] = {OIDOID, OIDOID, TIDOID, XIDOID};
	int columns = layout->ncolumns;
	TupleDesc descriptor = CreateTemplateTupleDesc(
		columns + (layout->by_address ? ADDRESS_COLUMNS : 0));

	for (int i = 0; i < descriptor->natts; i++)
		TupleDescInitEntry(
			descriptor, i + 1, NULL,
			i < columns ? layout->types[i] : address[i - columns], -1, 0);
	return descriptor;
}

/* Does the layout still fit its relation, and has it the columns of a scan? */
bool
spool_layout_serves(const SpoolLayout *layout, Bitmapset *columns)
{
	Bitmapset *held = NULL;
	List *attnums = NIL;

	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (get_atttype(layout->relid, layout->attnums[i]) != layout->types[i])
			return false;
		held = bms_add_member(held, layout->attnums[i] -
										FirstLowInvalidHeapAttributeNumber);
		attnums = lappend_int(attnums, layout->attnums[i]);
	}
	return layout->by_address ? equal(list_truncate(attnums, layout->nprimary),
									  unique_key_columns(layout->relid))
							  : bms_is_subset(columns, held);
}

/* Open the files of all of a spool's writers. */
static ScatterReader *
open_scatter(const Spool *spool)
{
	return scatter_begin_read(spool->files, spool_name(spool->layout),
							  spool->layout->writers);
}

/* Begin to read a package's bucket. */
SpoolReader *
spool_begin_read(const Spool *spool)
{
	SpoolReader *reader = palloc0(sizeof(SpoolReader));

	reader->scatter = open_scatter(spool);
	reader->bucket = spool->bucket;
	reader->record = MakeSingleTupleTableSlot(spool_descriptor(spool->layout),
											  &TTSOpsMinimalTuple);
	spool_rewind(reader);
	return reader;
}

/* A deformed record that is valid until the next call, or NULL at the end. */
TupleTableSlot *
spool_next(SpoolReader *reader)
{
	MinimalTuple tuple;

	if (reader->chunk_left == 0)
		reader->chunk =
			scatter_next_chunk(reader->scatter, &reader->chunk_left);
	if (reader->chunk == NULL)
		return NULL;

	tuple = (MinimalTuple) reader->chunk;
	Assert(MAXALIGN(tuple->t_len) <= reader->chunk_left);
	reader->chunk += MAXALIGN(tuple->t_len);
	reader->chunk_left -= MAXALIGN(tuple->t_len);
	ExecStoreMinimalTuple(tuple, reader->record, false);
	slot_getallattrs(reader->record);
	return reader->record;
}

/* Go back to the first record of the bucket. */
void
spool_rewind(SpoolReader *reader)
{
	scatter_open_bucket(reader->scatter, reader->bucket);
	reader->chunk_left = 0;
}

/* Close a spool's files, and free the reader. */
void
spool_end_read(SpoolReader *reader)
{
	scatter_end_read(reader->scatter);
	ExecDropSingleTupleTableSlot(reader->record);
	pfree(reader);
}

/*
 * The rows of the source in a package, or more than the limit.  "spool" may be
 * NULL, or lack some of them; the bucket of the others may have too many.
 */
uint64
rows_selected(const Spool *spool, const Partitioning *partitioning,
			  const Package *package, List *filters, int64 limit)
{
	ScatterReader *scatter;
	uint64 rows;

	if (spool == NULL || package->is_others ||
		spool_conditions(spool->layout, 1) != NIL)
		return count_selection(partitioning, package, filters, limit);

	scatter = open_scatter(spool);
	rows = scatter_open_bucket(scatter, spool->bucket).rows;
	scatter_end_read(scatter);
	return rows;
}
