/*
 * selection.h
 *	  The planner hook that ties a package's statements to the package.
 */
#ifndef PARTEXEC_SELECTION_H
#define PARTEXEC_SELECTION_H

#include "optimizer/planner.h"

#include "internals/compat.h"
#include "package/independence.h"
#include "routing/routing.h"

typedef enum Tie
{
	TIE_NONE,	   /* nothing shows; it must consult the package as it runs */
	TIE_AUTOMATIC, /* the selection has been put on its source */
	TIE_WRITTEN	   /* it names the package itself */
} Tie;

/* One statement of a run. */
typedef struct Selection
{
	const char *text;	 /* the very pointer that the planner is given */
	bool is_selected;	 /* it is partexec's own, and has its selection */
	bool has_parameters; /* it uses $n */
	Oid target;			 /* it is the INSERT into the run's target */
	bool fills_slice;	 /* and may only write the package's slice of it */
	Routing routing;	 /* all zeros if it has none */

	/* Set when it is planned. */
	Tie tie;
	const char *spanning; /* in a statement that is run as written */
} Selection;

extern planner_hook_type with_selection(planner_hook_type planner);
extern void selection_expect(Selection *selection, Spool *spool);
extern void selection_probe(Selection *selection, List *queries,
							ParamListInfo parameters, Routing *probe);
extern void select_package(Query *statement, Selection *selection);
extern void select_on_source(const SourceUse *use, bool filters_only);
extern const char *selection_problem(Query *statement, const SourceUse *use,
									 bool has_target);
pg_noreturn extern void refuse_selection(const char *problem);

/* choose.c */
extern Partitioning *choose_partitioning(List *statements, int workers,
										 Oid target, List *target_columns,
										 Query *upserted);

#endif
