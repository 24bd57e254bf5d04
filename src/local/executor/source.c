/*
 * source.c
 *	  Reading the exchange's input, a vector of rows at a time.
 *
 * Any plan can be read row by row.  A sequential scan of a heap that computes
 * nothing is read page by page instead: the access method still finds the pages
 * and decides what is visible, but the columns are taken straight from the
 * pinned page, in one loop each.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "local/executor/source.h"

/* A vector of copied rows ends once its values take this much room. */
#define COPY_LIMIT ((Size) 16 * 1024)

struct Source
{
	PlanState *input;
	TupleDesc descriptor;

	/* for reading by rows */
	bool exhausted;
	char *copies;

	/* for reading by pages; "scan" is NULL if that is not possible */
	ScanState *scan;
	int nattributes; /* up to the last one that is wanted */
	int *columns;	 /* each attribute's column, or -1 */
};

/* The visible tuples of a page, and how far each has been deformed. */
typedef struct PageTuples
{
	int count;
	bool irregular; /* some lack a wanted attribute, or have NULLs */
	HeapTupleHeader headers[VECTOR_SIZE];
	const char *positions[VECTOR_SIZE];
} PageTuples;

/* Is the input a sequential scan of a heap that can be read page by page? */
static bool
is_heap_scan(PlanState *input)
{
	return IsA(input, SeqScanState) && input->state->es_epq_active == NULL &&
		   IsMVCCSnapshot(input->state->es_snapshot) &&
		   ((ScanState *) input)->ss_currentRelation->rd_tableam ==
			   GetHeapamTableAmRoutine();
}

/*
 * Note which column of the scan each attribute of its table becomes.  Returns
 * false unless the columns are distinct attributes.
 */
static bool
map_attributes(Source *source, ScanState *scan)
{
	TupleDesc table = RelationGetDescr(scan->ss_currentRelation);
	ListCell *lc;

	source->columns = palloc(table->natts * sizeof(int));
	for (int i = 0; i < table->natts; i++)
		source->columns[i] = -1;

	foreach(lc, scan->ps.plan->targetlist)
	{
		Var *var = (Var *) lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(var, Var) || var->varattno <= 0 ||
			source->columns[var->varattno - 1] >= 0 ||
			TupleDescAttr(table, var->varattno - 1)->atttypid != var->vartype)
			return false;
		source->columns[var->varattno - 1] = foreach_current_index(lc);
		source->nattributes = Max(source->nattributes, var->varattno);
	}
	return true;
}

/* Prepare to read a plan node: by pages if possible, and otherwise by rows. */
Source *
source_create(PlanState *input)
{
	Source *source = palloc0(sizeof(Source));

	source->input = input;
	source->descriptor = ExecGetResultType(input);
	if (is_heap_scan(input) && map_attributes(source, (ScanState *) input))
		source->scan = (ScanState *) input;
	else
		source->copies = palloc(COPY_LIMIT);
	return source;
}

/*
 * Copy a value that is passed by reference, so that it outlives its slot.  The
 * copy points to no memory of this process, so others can read it.
 */
static Datum
copy_value(Source *source, Datum value, int length, MemoryContext memory,
		   Size *used)
{
	char *from = DatumGetPointer(value);
	Size size;
	char *to;

	if (length < 0 && unlikely(VARATT_IS_EXTERNAL(from)) &&
		!VARATT_IS_EXTERNAL_ONDISK(from))
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		to = (char *) detoast_external_attr((struct varlena *) from);
		MemoryContextSwitchTo(caller);
		*used += MAXALIGN(VARSIZE_ANY(to));
		return PointerGetDatum(to);
	}

	size = length < 0 ? VARSIZE_ANY(from) : length;
	to = *used + size <= COPY_LIMIT ? source->copies + *used
									: MemoryContextAlloc(memory, size);
	copy_bytes(to, from, size);
	*used += MAXALIGN(size);
	return PointerGetDatum(to);
}

/* Fill the vectors by executing the input, and return the number of rows. */
static int
read_rows(Source *source, Vector *vectors, MemoryContext memory)
{
	TupleDesc descriptor = source->descriptor;
	Size used = 0;
	int nrows = 0;

	for (int c = 0; c < descriptor->natts; c++)
		vectors[c].has_nulls = false;

	while (!source->exhausted && nrows < VECTOR_SIZE && used < COPY_LIMIT)
	{
		TupleTableSlot *slot = ExecProcNode(source->input);

		if (TupIsNull(slot))
		{
			source->exhausted = true;
			break;
		}
		slot_getallattrs(slot);
		for (int c = 0; c < descriptor->natts; c++)
		{
			Form_pg_attribute attribute = TupleDescAttr(descriptor, c);
			Datum value = slot->tts_values[c];

			vectors[c].nulls[nrows] = slot->tts_isnull[c];
			if (slot->tts_isnull[c])
			{
				vectors[c].has_nulls = true;
				value = (Datum) 0;
			}
			else if (!attribute->attbyval)
				value =
					copy_value(source, value, attribute->attlen, memory, &used);
			vectors[c].values[nrows] = value;
		}
		nrows++;
	}

	if (nrows == 0)
		source->exhausted = false;
	return nrows;
}

/* Does a tuple of the current page pass the scan's quals? */
static bool
passes_filter(ScanState *scan, HeapScanDesc heap, Page page,
			  OffsetNumber offset)
{
	ExprContext *econtext = scan->ps.ps_ExprContext;
	ItemId item = PageGetItemId(page, offset);

	heap->rs_ctup.t_data = (HeapTupleHeader) PageGetItem(page, item);
	heap->rs_ctup.t_len = ItemIdGetLength(item);
	ItemPointerSet(&heap->rs_ctup.t_self, heap->rs_cblock, offset);
	econtext->ecxt_scantuple = ExecStoreBufferHeapTuple(
		&heap->rs_ctup, scan->ss_ScanTupleSlot, heap->rs_cbuf);
	if (ExecQualAndReset(scan->ps.qual, econtext))
		return true;
	InstrCountFiltered1(scan, 1);
	return false;
}

/* Move to the next page with visible tuples, and take those that qualify. */
static bool
next_page(Source *source, PageTuples *tuples)
{
	ScanState *scan = source->scan;
	HeapScanDesc heap = (HeapScanDesc) scan->ss_currentScanDesc;
	bool filtered = scan->ps.qual != NULL;
	int count = 0;
	int nvisible;
	Page page;

	if (heap_getnext(&heap->rs_base, ForwardScanDirection) == NULL)
	{
		ExecClearTuple(scan->ss_ScanTupleSlot);
		return false;
	}
	Assert(heap->rs_base.rs_flags & SO_ALLOW_PAGEMODE);
	Assert(heap->rs_cindex == 0);

	page = BufferGetPage(heap->rs_cbuf);
	nvisible = heap->rs_ntuples;
	for (int i = 0; i < nvisible; i++)
	{
		OffsetNumber offset = heap->rs_vistuples[i];

		if (!filtered || passes_filter(scan, heap, page, offset))
			tuples->headers[count++] = (HeapTupleHeader) PageGetItem(
				page, PageGetItemId(page, offset));
	}
	tuples->count = count;

	/* Leave the scan as if it had returned them all. */
	heap->rs_cindex = nvisible - 1;
	for (int i = 1; i < nvisible; i++)
		pgstat_count_heap_getnext(scan->ss_currentRelation);
	return true;
}

/* Point at each tuple's first attribute, and see if any tuple is irregular. */
static void
start_deforming(PageTuples *tuples, int nattributes)
{
	int count = tuples->count;
	bool irregular = false;

	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader header = tuples->headers[i];

		tuples->positions[i] = (char *) header + header->t_hoff;
		irregular |= (header->t_infomask & HEAP_HASNULL) != 0;
		irregular |= HeapTupleHeaderGetNatts(header) < nattributes;
	}
	tuples->irregular = irregular;
}

/* If a tuple does not store an attribute, provide its NULL or its default. */
static inline bool
fill_absent(HeapTupleHeader header, TupleDesc table, int number, Vector *vector,
			int i)
{
	Datum value = (Datum) 0;
	bool isnull = true;

	if (number >= HeapTupleHeaderGetNatts(header))
		value = getmissingattr(table, number + 1, &isnull);
	else if (!(header->t_infomask & HEAP_HASNULL) ||
			 !att_isnull(number, header->t_bits))
	{
		vector->nulls[i] = false;
		return false;
	}
	vector->values[i] = isnull ? (Datum) 0 : value;
	vector->nulls[i] = isnull;
	vector->has_nulls |= isnull;
	return true;
}

/*
 * Fetch one attribute of all tuples, and step over it.  The last three
 * arguments are constants for the common types, so that the loop is
 * specialized.
 */
static pg_attribute_always_inline void
deform_loop(PageTuples *tuples, TupleDesc table, int number, Vector *vector,
			int length, bool byval, bool irregular)
{
	int alignment =
		att_align_nominal(1, TupleDescAttr(table, number)->attalign);
	int count = tuples->count;

	for (int i = 0; i < count; i++)
	{
		const char *position = tuples->positions[i];

		if (irregular &&
			fill_absent(tuples->headers[i], table, number, vector, i))
			continue;
		position = length == -1 ? skip_padding(position, alignment)
								: (const char *) TYPEALIGN(alignment, position);
		vector->values[i] = fetch_att(position, byval, length);
		tuples->positions[i] =
			att_addlength_pointer(position, length, position);
	}
}

/* Fetch the next attribute of a page's tuples into a vector. */
static void
deform_attribute(PageTuples *tuples, TupleDesc table, int number,
				 Vector *vector)
{
	int length = TupleDescAttr(table, number)->attlen;
	bool byval = TupleDescAttr(table, number)->attbyval;

	vector->has_nulls = false;
	if (tuples->irregular)
		deform_loop(tuples, table, number, vector, length, byval, true);
	else if (length == -1)
		deform_loop(tuples, table, number, vector, -1, false, false);
	else if (byval && length == 4)
		deform_loop(tuples, table, number, vector, 4, true, false);
	else if (byval && length == sizeof(Datum))
		deform_loop(tuples, table, number, vector, sizeof(Datum), true, false);
	else
		deform_loop(tuples, table, number, vector, length, byval, false);
}

/*
 * Fill the vectors from the next page that has qualifying tuples, and return
 * their number, or 0 at the end.
 */
static int
read_page(Source *source, Vector *vectors)
{
	ScanState *scan = source->scan;
	TupleDesc table = RelationGetDescr(scan->ss_currentRelation);
	PageTuples tuples;
	Vector unwanted;

	if (scan->ss_currentScanDesc == NULL)
		scan->ss_currentScanDesc = table_beginscan(
			scan->ss_currentRelation, scan->ps.state->es_snapshot, 0, NULL);

	do
	{
		CHECK_FOR_INTERRUPTS();
		if (!next_page(source, &tuples))
			return 0;
	} while (tuples.count == 0);

	start_deforming(&tuples, source->nattributes);
	for (int i = 0; i < source->nattributes; i++)
	{
		int column = source->columns[i];

		deform_attribute(&tuples, table, i,
						 column < 0 ? &unwanted : &vectors[column]);
	}
	return tuples.count;
}

/* Fill the vectors with the input's next rows, and return their number. */
int
source_read(Source *source, Vector *vectors, MemoryContext memory)
{
	PlanState *input = source->input;
	int nrows;

	if (source->scan == NULL)
		return read_rows(source, vectors, memory);

	/* Do what ExecProcNode() would. */
	if (input->chgParam != NULL)
		ExecReScan(input);
	if (input->instrument != NULL)
		InstrStartNode(input->instrument);
	nrows = read_page(source, vectors);
	if (input->instrument != NULL)
		InstrStopNode(input->instrument, nrows);
	return nrows;
}
