/*
 * spool.h
 *	  A relation's rows, routed to their packages in one pass.
 */
#ifndef PARTEXEC_SPOOL_H
#define PARTEXEC_SPOOL_H

#include "access/htup_details.h"
#include "nodes/extensible.h"
#include "partitioning/package.h"
#include "storage/fileset.h"

/* The relation that a spool is of.  A run can have one spool of each. */
typedef enum SpoolSubject
{
	SPOOL_SOURCE,
	SPOOL_TARGET
} SpoolSubject;

/* What a spool holds.  It has no pointers, so that processes can share it. */
typedef struct SpoolLayout
{
	SpoolSubject subject;
	Oid relid;
	int writers; /* zero until the spool is written */

	/* A list of conditions that all its rows meet, from nodeToString(). */
	char conditions[4096];

	/*
	 * The spool only tells where the rows are.  If there is a primary key, its
	 * columns come first, and then those that the keys read.  The address
	 * follows.
	 */
	bool by_address;
	int nprimary;
	int ncolumns;
	AttrNumber attnums[MaxHeapAttributeNumber];
	Oid types[MaxHeapAttributeNumber];
} SpoolLayout;

/* The columns at the end of a record that name one version of a row. */
enum AddressColumn
{
	ADDRESS_TABLE,
	ADDRESS_FILE,
	ADDRESS_TID,
	ADDRESS_XMIN,
	ADDRESS_COLUMNS
};

/* Whether a bucket's addresses still lead to all of its rows. */
typedef enum Freshness
{
	FRESHNESS_UNKNOWN,
	FRESH,
	STALE
} Freshness;

/* One package's bucket, for one statement. */
typedef struct Spool
{
	FileSet *files;
	const SpoolLayout *layout;
	int bucket;			 /* the package's position in the spool's list */
	Freshness freshness; /* of its addresses */
} Spool;

/* spool.c */
typedef struct SpoolReader SpoolReader;

extern char *spool_name(const SpoolLayout *layout);
extern List *spool_conditions(const SpoolLayout *layout, Index rti);
extern TupleDesc spool_descriptor(const SpoolLayout *layout);
extern bool spool_layout_serves(const SpoolLayout *layout, Bitmapset *columns);
extern SpoolReader *spool_begin_read(const Spool *spool);
extern TupleTableSlot *spool_next(SpoolReader *reader);
extern void spool_rewind(SpoolReader *reader);
extern void spool_end_read(SpoolReader *reader);
extern uint64 rows_selected(const Spool *spool,
							const Partitioning *partitioning,
							const Package *package, List *filters, int64 limit);

/* write.c */
extern void spool_init(void);
extern void spool_write(FileSet *files, SpoolLayout *layout,
						const Partitioning *partitioning, List *packages,
						List *filters);

/* fetch.c */
typedef struct Fetcher Fetcher;

extern Fetcher *fetcher_begin(Spool *spool, Relation table,
							  const EState *estate);
extern bool fetcher_next(Fetcher *fetcher, TupleTableSlot *row);
extern void fetcher_rewind(Fetcher *fetcher);
extern void fetcher_end(Fetcher *fetcher);

/* scan.c */
extern const CustomPathMethods spool_path_methods;
extern Spool *spool_to_scan;

#endif
