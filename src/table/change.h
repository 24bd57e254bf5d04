/*
 * change.h
 *	  Replacing some partitions of a table by others.
 */
#ifndef PARTEXEC_CHANGE_H
#define PARTEXEC_CHANGE_H

#include "table/layout.h"

typedef struct Change
{
	Oid relid;		 /* the managed table, or a partition that is partitioned */
	List *dissolved; /* its partitions whose rows move */
	Layout *fresh;	 /* the partitions that it gains */
	bool rekeys;	 /* it gets the key of "fresh", and keeps no partition */

	int64 moved; /* set by change_apply() */
} Change;

/* change.c */
extern void change_apply(Managed *table, Change *change);
extern List *with_descendants(List *relids);

/* references.c */
extern List *related_tables(Oid relid);
extern void drop_partition(Oid relid);
extern List *suspend_references(Oid relid, bool keeps_all_rows);
extern void restore_references(List *statements);
extern void release_references(Oid detached);
extern List *referrers_first(List *relids);

/* build.c */
extern void build_tables(Oid parent, Layout *layout, Oid model);
extern List *common_local_indexes(List *partitions);
extern void build_indexes(Oid parent, const Layout *layout,
						  List *local_indexes);
extern void build_replica_identity(const Layout *layout, List *models);
extern void build_attach(Oid parent, const Layout *layout);

/* copy.c */
extern int64 copy_rows(List *sources, const Layout *layout);
extern bool holds_rows_for(Oid relid, const Layout *layout);

/* convert.c */
extern void convert_to_partitioned(Oid relid, const Layout *layout);

/* obstacles.c */
extern void refuse_unfit_table(const Managed *table);
extern void refuse_unfit_partitions(List *relids, List *kept_indexes);

/* split.c */
extern bool split_one(Managed *table, Oid partition, const char *at,
					  int64 piece_rows);
extern void merge_parts(Managed *table, List *partitions);

#endif
