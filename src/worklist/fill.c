/*
 * fill.c
 *	  Running a Listing's query, and dealing its rows out to segments.
 *
 * The query runs once, under the active snapshot, and may use parallel workers.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/sortsupport.h"

#include "partitioning/grid.h"
#include "partitioning/router.h"
#include "support/sql.h"
#include "worklist/worklist.h"

typedef struct Filler
{
	const Worklist *list;
	ListWriter *writer;
	int routes; /* how many columns come before the list's own */

	/* To tell whether a row belongs with the one before it. */
	SortSupportData *order;
	TupleTableSlot *previous;
	int segment; /* of that row; -1 if it has been left out */

	/* Either rows fill one segment after another, ... */
	int64 segment_rows;
	List *sizes;

	/* ... or their routes lead to a package, or else are a segment's number. */
	PackageRouter *router;
	Package *package;
	Package *rest;
	int64 unrouted;
	int64 rows;
} Filler;

static bool
belongs_with_previous(Filler *filler, TupleTableSlot *row)
{
	const Listing *listing = filler->list->listing;
	int count = list_length(listing->together);
	int first = row->tts_nvalid - count;
	bool same = filler->previous != NULL;

	if (count == 0)
		return false;
	for (int i = 0; same && i < count; i++)
		same = !(listing->identity != IDENTITY_NONE &&
				 row->tts_isnull[first + i]) &&
			   ApplySortComparator(filler->previous->tts_values[first + i],
								   filler->previous->tts_isnull[first + i],
								   row->tts_values[first + i],
								   row->tts_isnull[first + i],
								   &filler->order[i]) == 0;

	if (filler->previous == NULL)
		filler->previous = MakeSingleTupleTableSlot(
			CreateTupleDescCopy(row->tts_tupleDescriptor), &TTSOpsVirtual);
	ExecCopySlot(filler->previous, row);
	return same;
}

static void
next_in_sequence(Filler *filler)
{
	if (filler->sizes != NIL && llast_int(filler->sizes) < filler->segment_rows)
		return;
	if (filler->sizes != NIL)
		worklist_end_segment(filler->writer, filler->segment);
	filler->segment = list_length(filler->sizes);
	filler->sizes = lappend_int(filler->sizes, 0);
}

static void
choose_segment(Filler *filler, TupleTableSlot *row)
{
	if (filler->segment_rows > 0)
		next_in_sequence(filler);
	else if (filler->router == NULL)
		filler->segment = DatumGetInt32(row->tts_values[0]);
	else
	{
		filler->package = package_router_find(filler->router, row);
		filler->unrouted += filler->package == NULL;
		if (filler->package == NULL)
			filler->package = filler->rest;
		filler->segment = filler->package ? filler->package->id - 1 : -1;
	}
}

static bool
take_row(TupleTableSlot *row, void *arg)
{
	Filler *filler = arg;
	CmdType command = filler->list->listing->level->commandType;

	/* UPDATE and DELETE go by the first match; for the rest, a second is an error. */
	if (!belongs_with_previous(filler, row))
		choose_segment(filler, row);
	else if (command == CMD_UPDATE || command == CMD_DELETE)
		return true;
	if (filler->segment < 0)
		return true;

	worklist_write(filler->writer, filler->segment,
				   row->tts_values + filler->routes,
				   row->tts_isnull + filler->routes);
	filler->rows++;
	if (filler->sizes != NIL)
		llast_int(filler->sizes)++;
	if (filler->package != NULL)
		filler->package->rows++;
	return true;
}

static void
fill(Filler *filler, Query *query, QueryEnvironment *environment)
{
	const Worklist *list = filler->list;
	const Listing *listing = list->listing;
	Sql sql = {list->text, query, environment};
	PlannedStmt *plan;
	ListCell *lc;

	filler->order =
		palloc0((list_length(query->sortClause) + 1) * sizeof(SortSupportData));
	foreach(lc, query->sortClause)
	{
		SortSupport order = &filler->order[foreach_current_index(lc)];

		order->ssup_cxt = CurrentMemoryContext;
		order->ssup_collation = exprCollation(
			get_sortgroupclause_expr(lfirst(lc), query->targetList));
		PrepareSortSupportFromOrderingOp(
			lfirst_node(SortGroupClause, lc)->sortop, order);
	}

	filler->writer = worklist_writer_begin(
		list->run_id, listing_columns(listing, false), query->hasRowSecurity);
	plan = pg_plan_query(query, list->text, CURSOR_OPT_PARALLEL_OK, NULL);
	(void) sql_execute(&sql, plan, take_row, filler);
	worklist_writer_end(filler->writer);

	list->record->layout = listing_layout(listing);
	list->record->storage = listing->identity == IDENTITY_ADDRESS
								? storage_of(listing->table)
								: NULL;
}

static Package *
package_of_rows(int id, int64 before, int64 rows)
{
	Package *package = package_of_term(NULL);

	package->id = id;
	package->name = psprintf("%d", id);
	package->selection =
		psprintf("listed rows " INT64_FORMAT " to " INT64_FORMAT, before + 1,
				 before + rows);
	package->rows = rows;
	return package;
}

/*
 * Make the list, and return packages for it.  They have at least the rows of one
 * segment, and no more than "package_rows".  Within that, there are as many as
 * are wanted.
 */
List *
worklist_fill(const Worklist *list, int64 segment_rows, int64 package_rows,
			  int packages_wanted)
{
	Filler filler = {list, .segment_rows = segment_rows};
	List *packages = NIL;
	int64 before = 0;
	int count;
	int size;

	Assert(segment_rows > 0 && packages_wanted > 0);
	fill(&filler, listing_query(list->listing, NIL, 0), NULL);

	count = list_length(filler.sizes);
	size = (int) Min((count + (int64) packages_wanted - 1) / packages_wanted,
					 package_rows / segment_rows);
	size = Max(size, count / MAX_PACKAGES + 1);
	list->record->segments = size;

	/* Statement triggers fire even if there is no row. */
	for (int first = 0; first == 0 || first < count; first += size)
	{
		int64 rows = 0;

		for (int segment = first; segment < Min(first + size, count); segment++)
			rows += list_nth_int(filler.sizes, segment);
		packages =
			lappend(packages, package_of_rows(first / size + 1, before, rows));
		before += rows;
	}
	return packages;
}

/*
 * Make the list for a user's packages, and count the rows of each.  The routes
 * are as package_router_find() wants them.  Rows in none of the packages go to
 * "rest", or are left out if that is NULL; returns how many there are.
 */
int64
worklist_fill_packages(const Worklist *list, const Partitioning *partitioning,
					   List *packages, List *routes, Package *rest)
{
	Filler filler = {list, .routes = list_length(routes), .rest = rest};
	ListCell *lc;

	filler.router = package_router_create(partitioning, packages);
	foreach(lc, packages)
		((Package *) lfirst(lc))->rows = 0;
	fill(&filler, listing_query(list->listing, routes, 0), NULL);
	list->record->segments = 1;
	return filler.unrouted;
}

typedef struct Pending
{
	ListedRows *rows;
	TupleDesc columns;
	int segment;
} Pending;

static void
take_pending(Datum *values, bool *nulls, void *arg)
{
	Pending *pending = arg;
	int count = pending->columns->natts - 1;
	Datum *all_values = memcpy(palloc((count + 1) * sizeof(Datum)), values,
							   count * sizeof(Datum));
	bool *all_nulls = memcpy(palloc0((count + 1) * sizeof(bool)), nulls,
							 count * sizeof(bool));

	all_values[count] = Int32GetDatum(pending->segment);
	tuplestore_putvalues(pending->rows->rows, pending->columns, all_values,
						 all_nulls);
	pending->rows->count++;
}

/*
 * Keep of a DELETE's list only the rows of these segments that it would delete
 * if it were run now.  Returns how many of theirs it has dropped.
 */
int64
worklist_refill(const Worklist *list, List *segments)
{
	Pending pending = {.columns = listing_columns(list->listing, true)};
	Filler filler = {list, .routes = 1};
	ListCell *lc;

	pending.rows = listed_rows_create(pending.columns);
	foreach(lc, segments)
	{
		pending.segment = lfirst_int(lc);
		worklist_read(list->run_id, pending.segment,
					  listing_columns(list->listing, false), take_pending,
					  &pending);
	}

	worklist_delete(list->run_id);
	if (pending.rows->count > 0)
		fill(&filler,
			 listing_query(list->listing, NIL, (double) pending.rows->count),
			 pending.rows->environment);
	tuplestore_end(pending.rows->rows);
	return pending.rows->count - filler.rows;
}
