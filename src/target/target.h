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

/* The name by which Target.scope knows the target. */
#define SCOPE_ALIAS "partexec_target"

/* target.c */
extern void target_read_name(Target *target, const char *typed);
extern Oid target_relation(const char *name, bool missing_ok);
extern bool target_is_made(const Target *target);
extern bool target_is_cleared(const Target *target);
extern bool target_has_rules(const Target *target);
extern List *target_upsert_key(const Target *target, int count);
extern RawStmt *target_insert(const Target *target, RawStmt *query,
							  int columns);
extern Node *select_returned_rows(Node *statement);

/* slice.c */
extern Sql *target_deletion(const Target *target);
extern uint64 target_purge(const Target *target);
extern Partitioning *target_partitioning(const Target *target,
										 const Partitioning *partitioning);
extern uint64 slice_clear(const Target *target, Spool *spool);
extern void slice_guard(Query *insert, const Target *target);
extern void slice_probe(const Target *target, Routing *probe);
extern bool slices_are_routable(const Target *target,
								const Partitioning *partitioning);
extern void slices_lock_all(Oid target);

/* scope.c */
extern List *target_scope(const Target *target, Query *insert,
						  const Partitioning *partitioning,
						  bool only_conditions);
extern char *row_outside_scope(const Target *target, const char *condition);

/* checks.c */
extern const char *target_missing_key(const Target *target, List *keys,
									  List *among);
extern Oid target_base_table(const char *name);
extern const char *target_column_name(const Target *target, Oid written,
									  AttrNumber attnum);
pg_noreturn extern void refuse_target_with_rules(const Target *target);
extern void target_check_options(const Target *target, List *masks,
								 bool has_delta, bool some_packages);
extern void target_check_slices(const Target *target, List *keys, List *among);
extern void target_check_grouping(const Target *target, Query *query,
								  bool reads_written, Oid source, List *keys,
								  bool is_delta);

/* create.c */
extern Query *target_columns_named(const Target *target, Query *query);
extern void target_create(const char *name, bool unlogged, Query *query,
						  const Partitioning *partitioning, List *packages);

/* stage.c */
extern char *stage_table(const char *name);
extern void stage_prepare(Target *target, int64 run_id, Query *query,
						  const Partitioning *partitioning, List *packages);
extern void stage_finish(const Target *target, int64 run_id);
extern bool stage_is_being_filled(const Target *target, int64 run_id);
extern bool stage_restart(const Target *target, int64 run_id);

/* bulk.c */
typedef struct BulkWriter BulkWriter;

extern BulkWriter *bulk_begin(ModifyTableState *insert, Node *evaluated);
extern bool bulk_write(BulkWriter *writer, TupleTableSlot *row);
extern void bulk_end(BulkWriter *writer);

/* sink.c */
extern void sink_write(QueryDesc *insert, Node *evaluated, BufFile *recording);
extern void sink_record(QueryDesc *insert, BufFile *recording);

#endif
