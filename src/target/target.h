/*
 * target.h
 *	  The table that receives the rows of a run's query.
 */
#ifndef PARTEXEC_TARGET_H
#define PARTEXEC_TARGET_H

#include "executor/execdesc.h"
#include "partitioning/predicate.h"
#include "routing/routing.h"
#include "storage/buffile.h"

typedef enum TargetMode
{
	MODE_APPEND,
	MODE_REPLACE,
	MODE_UPSERT,
	MODE_PURGE,
	MODE_CREATE,
	MODE_STAGE
} TargetMode;

extern const char *const mode_names[];

typedef struct Target
{
	char *name;	   /* as SQL, with its schema; NULL if the run has no target */
	List *columns; /* the names in its column list, or NIL */
	TargetMode mode;
	char *order_by;
	bool atomic;

	/*
	 * What packages write to, and how.  These differ for new tables and stages.
	 */
	char *table;
	TargetMode method;

	/* For each key, the name of its column here.  NIL if the names agree. */
	List *keys;

	/* A condition, as SQL, that the rows which replace deletes must meet. */
	char *scope;

	bool is_read; /* by the run itself */
	int64 rows_purged;
} Target;

/* What a run asks for, as far as it decides whether rows could be lost. */
typedef struct TargetUse
{
	const Partitioning *partitioning;
	Query *query; /* rewritten; NULL if it cannot be analyzed yet */
	List *reads;  /* the relations that any statement may read */
	List *masks;  /* a list of keys for each */
	List *delta;  /* its key, or NIL */
	bool some_packages;
} TargetUse;

/* target.c */
extern char *target_qualified_name(const char *typed, TargetMode mode);
extern Oid target_relation(const char *name, bool missing_ok);
extern RawStmt *target_insert(const Target *target, RawStmt *query,
							  int columns);

/* delete.c */
extern void target_purge(const Target *target);
extern void slice_clear(const Target *target, Spool *spool);

extern void slice_probe(const Target *target, Routing *probe);
extern bool slices_are_routable(Oid target, const Partitioning *partitioning);
extern void slices_lock_all(Oid target);

/* checks.c */
extern List *target_key_columns(const Target *target);
extern bool target_has_keys(const Target *target, List *keys);
extern Oid target_base_table(const char *name);
extern bool target_is_among(const char *name, List *relids);
extern void target_check_grouping(const Target *target, Query *query,
								  List *written,
								  const Partitioning *partitioning,
								  List *filters);
extern void target_check(const Target *target, const TargetUse *use);

/* create.c */
extern void target_create(const char *name, bool unlogged, Query *query,
						  const Partitioning *partitioning, List *packages);

/* stage.c */
extern char *stage_table(const char *name);
extern void stage_prepare(Target *target, int64 run_id, Query *query,
						  const Partitioning *partitioning, List *packages);
extern void stage_finish(const Target *target, int64 run_id);
extern bool stage_restart(const Target *target, int64 run_id);

/* bulk.c */
typedef struct BulkWriter BulkWriter;

extern BulkWriter *bulk_begin(ModifyTableState *insert, List *queries);
extern bool bulk_write(BulkWriter *writer, TupleTableSlot *row);
extern void bulk_end(BulkWriter *writer);

/* sink.c */
extern void sink_write(QueryDesc *insert, List *queries, BufFile *recording);
extern void sink_record(QueryDesc *insert, BufFile *recording);

#endif
