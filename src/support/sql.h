/*
 * sql.h
 *	  Running the SQL that partexec builds, with the current user's rights.
 */
#ifndef PARTEXEC_SQL_H
#define PARTEXEC_SQL_H

#include "executor/tuptable.h"
#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

/*
 * Takes a row with all columns deformed, in the memory context in which the
 * query was started.  Returns false to stop the query.
 */
typedef bool (*RowHandler)(TupleTableSlot *row, void *arg);

typedef struct Sql
{
	const char *text;
	Query *query; /* analyzed and not yet rewritten: open to changes */
	QueryEnvironment *environment; /* or NULL */
} Sql;

extern void sql_error_position(void *text);
extern Sql *sql_analyze(const char *text);
extern List *sql_analyze_queries(const char *text, const char *what);
extern PlannedStmt *sql_plan(Sql *sql);
extern uint64 sql_execute(const Sql *sql, PlannedStmt *plan, RowHandler handler,
						  void *arg);
extern uint64 sql_run(Sql *sql, RowHandler handler, void *arg);
extern void sql_utility(Node *statement, const char *text,
						ParamListInfo parameters);
extern void sql_command(const char *format, ...) pg_attribute_printf(1, 2);
extern ErrorData *try_in_subtransaction(void (*action)(void *), void *arg);
extern bool succeeds(void (*action)(void *), void *arg);
extern void rehearse(void (*action)(void *), void *arg);

extern char *relation_sql_name(Oid relid);
extern RangeTblRef *entry_reference(Index rti);
extern RangeTblEntry *subquery_entry(Query *query, const char *name);
extern RangeTblEntry *empty_entry(void);
extern Query *select_from_entry(RangeTblEntry *rte, List *targets);

extern void setting_push(const char *name, const char *value);
extern int portable_settings_push(void);
extern void settings_pop(int nestlevel);

#endif
