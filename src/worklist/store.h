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
#include "utils/tuplestore.h"

/* What a run stores beside its list, to know later whether it still applies. */
typedef struct ListRecord
{
	char *layout;  /* of its columns; NULL until the rows are listed */
	char *storage; /* the files that its addresses point into, if it has any */
	char *census;  /* of the table that a DELETE reads and deletes from */
	int segments;  /* in each package */
} ListRecord;

typedef struct ListWriter ListWriter;

extern ListWriter *worklist_writer_begin(int64 run_id, bool is_secured);
extern void worklist_write(ListWriter *writer, int segment, TupleTableSlot *row,
						   int natts);
extern void worklist_end_segment(ListWriter *writer, int segment);
extern void worklist_writer_end(ListWriter *writer);

extern int64 worklist_read(int64 run_id, int segment, TupleTableSlot *slot,
						   void (*take)(TupleTableSlot *, void *), void *arg);
extern void worklist_delete(int64 run_id);

#endif
