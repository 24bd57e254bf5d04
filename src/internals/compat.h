/*
 * internals/compat.h
 *	  Differences between the versions of the server.
 *
 * No other file asks for the version.  Where only a spelling has changed, a
 * macro keeps that of PostgreSQL 15, so its header must be included here first.
 * Where the meaning has changed, there is a function, in internals/compat.c.
 */
#ifndef PARTEXEC_COMPAT_H
#define PARTEXEC_COMPAT_H

#include "access/attmap.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"
#include "storage/buffile.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/backend_status.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/relcache.h"
#include "utils/resowner.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "partexec needs PostgreSQL 15, 16, 17 or 18"
#endif

#if PG_VERSION_NUM >= 160000
#define ExecInsertIndexTuples(...) ExecInsertIndexTuples(__VA_ARGS__, false)
#define build_attrmap_by_name(...) build_attrmap_by_name(__VA_ARGS__, false)
#define flatten_join_alias_vars(query, node)                                   \
	flatten_join_alias_vars(NULL, query, node)
#define get_relids_in_jointree(node, joins)                                    \
	get_relids_in_jointree(node, joins, joins)
#define pg_proc_aclcheck(...) object_aclcheck(ProcedureRelationId, __VA_ARGS__)
#define rd_firstRelfilenodeSubid rd_firstRelfilelocatorSubid
#define rd_node rd_locator
#else
#define ExecGetRootToChildMap(table, estate) ((table)->ri_RootToPartitionMap)
#endif

#if PG_VERSION_NUM >= 170000
#define CreateWaitEventSet(context, size)                                      \
	CreateWaitEventSet(CurrentResourceOwner, size)
#define IsBackgroundWorker AmBackgroundWorkerProcess()
#define LockHeldByMe(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define create_windowagg_path(root, rel, path, target, calls, condition, ...)  \
	create_windowagg_path(root, rel, path, target, calls, __VA_ARGS__)
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"

#define ExecutorRun(query, direction, count, once)                             \
	ExecutorRun(query, direction, count)
#define EXECUTE_ONCE(argument) /* the last one of ExecutorRun_hook */
#define ReplaceVarsFromTargetList(node, rti, up, rte, targets, ...)            \
	ReplaceVarsFromTargetList(node, rti, up, rte, targets, 0, __VA_ARGS__)
#define RelationGetPrimaryKeyIndex(rel) RelationGetPrimaryKeyIndex(rel, false)
#define expandRTE(rte, rti, up, ...)                                           \
	expandRTE(rte, rti, up, VAR_RETURNING_DEFAULT, __VA_ARGS__)
#define minimal_tuple_from_heap_tuple(tuple)                                   \
	minimal_tuple_from_heap_tuple(tuple, 0)
#define get_op_btree_interpretation(opno) get_op_index_interpretation(opno)
#define index_beginscan(table, index, snapshot, ...)                           \
	index_beginscan(table, index, snapshot, NULL, __VA_ARGS__)
#define lc_collate_is_c(collation)                                             \
	(pg_newlocale_from_collation(collation)->collate_is_c)
#define explained_entries(es) ((es)->rtable_size)
#define rctype cmptype
typedef CompareType RowCompareType; /* numbered like the B-tree strategies */
typedef CompareType OrderingStrategy;
#else
#define explained_entries(es) list_length((es)->rtable)
#define EXECUTE_ONCE(argument) , argument
#define pg_noreturn pg_attribute_noreturn()
typedef int16 OrderingStrategy;
#endif

/* Range tables */
extern Oid rte_relation(const RangeTblEntry *rte);
extern Oid rte_check_as_user(const Query *query, const RangeTblEntry *rte);
extern void adopt_range_table(Query *query, const Query *owner);
extern void adopt_entry(Query *query, const Query *owner, RangeTblEntry *rte);
extern void adopt_relations(Query *query, Query *statement);
extern void check_rights_on_relations(Query *statement);
extern Bitmapset *rte_selected_columns(const Query *query,
									   const RangeTblEntry *rte);
extern List *virtual_columns_read(const Query *query);

/* Columns in expressions */
extern Node *ungrouped(Query *query, Node *expr);
extern Node *ungrouped_var(const RangeTblEntry *rte, Var *var);
extern Node *on_scanned_columns(Query *query, Node *expr);
extern List *columns_beside(RangeTblEntry *rte, const Var *var, List **names);
extern bool var_is_old_or_new(const Var *var);
extern bool is_newer_transparent_node(const Node *node);

/* MERGE.  An action is for one of these kinds of rows. */
typedef enum MergeRows
{
	ROWS_MATCHED,
	ROWS_OF_SOURCE_ONLY,
	ROWS_OF_TARGET_ONLY
} MergeRows;

extern int merge_target(const Query *query);
extern Node *merge_condition(const Query *query);
extern bool merge_changes_unmatched_rows(const Query *query);
extern void set_merge_condition(Query *query, Node *condition);
extern void forget_merge(Query *query);
extern MergeRows merge_action_rows(const MergeAction *action);
extern Node *nullable_by_join(Node *expr, Index rti, Index join);

/* Paths */
extern List *planned_group_clauses(const PlannerInfo *root);
extern void forget_presorted_aggregates(PlannerInfo *root);
extern List *window_run_condition(const WindowAggPath *path);
extern void inherit_disabled_nodes(Path *path, const Path *child);
extern Cost disabled_nodes_cost(const Path *path);

/* The rest */
extern bool has_returning_clause(const Node *statement);
extern bool column_is_never_null(Oid relid, AttrNumber attnum);
extern bool buffile_read(BufFile *file, void *data, size_t size, bool may_end);
extern PgBackendStatus *backend_status(int n);
extern struct config_generic **all_settings(int *count);

#endif
