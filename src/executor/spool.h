/*
 * spool.h
 *	  A source's rows, routed to their packages in one pass.
 */
#ifndef PARTEXEC_SPOOL_H
#define PARTEXEC_SPOOL_H

#include "access/htup_details.h"
#include "nodes/extensible.h"
#include "partitioning/package.h"
#include "storage/fileset.h"

/* Has no pointers, so that processes can share it. */
typedef struct SpoolLayout
{
	/* The columns are the primary key, by which rows are fetched again. */
	bool by_key;
	int ncolumns;
	AttrNumber attnums[MaxHeapAttributeNumber];
	Oid types[MaxHeapAttributeNumber];
} SpoolLayout;

typedef struct Spool
{
	FileSet *files;
	const SpoolLayout *layout;
	int bucket; /* the one that scans read: a position in the list of packages
				 */
} Spool;

/* spool.c */
extern void spool_write(const Spool *spool, const Partitioning *partitioning,
						List *packages, List *filters);
extern uint64 spool_rows(const Spool *spool);
extern bool spool_layout_serves(const SpoolLayout *layout, Oid source,
								Bitmapset *columns);
extern TupleDesc spool_descriptor(const SpoolLayout *layout);
extern struct ScatterReader *spool_begin_read(const Spool *spool);

/* spool_scan.c */
extern const CustomPathMethods spool_path_methods;
extern const Spool *spool_to_scan;

#endif
