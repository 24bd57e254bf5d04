/*
 * selection.h
 *	  Putting the current package's selection on a rewritten statement.
 */
#ifndef PARTEXEC_SELECTION_H
#define PARTEXEC_SELECTION_H

#include "optimizer/planner.h"

#include "internals/compat.h"
#include "package/split.h"

/* How a statement comes to depend on its package. */
typedef enum Dependence
{
	DEPENDS_UNSEEN, /* nothing shows; it must consult the package as it runs */
	DEPENDS_BY_SOURCE, /* partexec puts the selection on its source */
	DEPENDS_AS_WRITTEN /* it names the package itself */
} Dependence;

/* selection.c */
extern Dependence statement_dependence(const Split *split, bool has_parameters);
extern void select_package(const Split *split, bool with_followers);
extern void select_as_written(Query *statement, bool has_parameters);
extern bool select_by_filters(Query *statement, Oid source, List *filters);
extern char *cut_description(const Partitioning *partitioning);
pg_noreturn extern void refuse_split(const Partitioning *partitioning,
									 const char *problem, const char *hint);
extern planner_hook_type with_selection(planner_hook_type planner);

/* written.c */
extern const char *part_repeated(Query *statement, List *own_tables);

#endif
