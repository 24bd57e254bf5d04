/*
 * store.h
 *	  The table partexec.worklist: the listed rows of each run.
 *
 * A list is cut into segments, which are numbered from zero.  A package has one
 * segment or several consecutive ones.
 */
#ifndef PARTEXEC_WORKLIST_STORE_H
#define PARTEXEC_WORKLIST_STORE_H

#include "executor/tuptable.h"

/* What a run stores beside its list, to know later whether it still applies. */
typedef struct ListRecord
{
	char *layout;  /* of its columns; NULL until the rows are listed */
	char *storage; /* the files that its addresses point into, if it has any */
	char *census;  /* of the table that a DELETE reads and deletes from */
	int segments;  /* in each package */
} ListRecord;

typedef struct ListWriter ListWriter;

/* The values last only for the call. */
typedef void (*ListedRowHandler)(Datum *values, bool *nulls, void *arg);

extern ListWriter *worklist_writer_begin(int64 run_id, TupleDesc columns,
										 bool is_secured);
extern void worklist_write(ListWriter *writer, int segment, Datum *values,
						   bool *nulls);
extern void worklist_end_segment(ListWriter *writer, int segment);
extern void worklist_writer_end(ListWriter *writer);

extern void worklist_read(int64 run_id, int segment, TupleDesc columns,
						  ListedRowHandler take, void *arg);
extern void worklist_delete(int64 run_id);

#endif
