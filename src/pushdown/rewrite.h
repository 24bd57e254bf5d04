/*
 * rewrite.h
 *	  One rewrite of a statement, and the descent through its query levels.
 */
#ifndef PARTEXEC_REWRITE_H
#define PARTEXEC_REWRITE_H

#include "nodes/parsenodes.h"

/* Which of the optional steps a rewrite takes. */
typedef struct Choice
{
	bool copies;	   /* give filtered references a private copy */
	bool keys;		   /* reduce by join keys, and to matching groups */
	List *exceptions;  /* sites at which to do the opposite */
	bool ignore_nulls; /* drop NULL groups: for estimates, never to be run */
} Choice;

/* An optional step at one subquery or CTE reference. */
typedef enum Step
{
	STEP_COPY,
	STEP_GROUPS,
	STEP_SUBQUERY_TESTS,
	STEP_JOIN_KEYS /* plus the range table index of the keys' source */
} Step;

typedef struct Rewrite
{
	Choice choice;
	bool params_known; /* does the planner see the parameters' values? */
	bool may_flatten;  /* may the planner merge copies into their parents? */
	bool may_reread;   /* may its CTEs be read further than as written? */
	bool tracing;
	int entries; /* the highest id of an entry */
	int budget;	 /* how many more query levels may be copied */

	bool changed;
	bool uses_keys;
	bool keeps_nulls; /* would ignore_nulls make a difference? */
	List *sites;	  /* where the choice was consulted */
	List *remarks;	  /* strings for partexec.trace */
} Rewrite;

/* A query level on the way down. */
typedef struct QueryLevel
{
	Rewrite *rewrite;
	Query *query;
	struct QueryLevel *parent;
	List *queries;		 /* this level's and those above, innermost first */
	const char *name;	 /* for the trace */
	int id;				 /* of the range table entry that leads here */
	bool below_barrier;	 /* is it inside a security-barrier view? */
	bool computed_whole; /* as written, is it the body of a shared CTE? */
	bool repeated;		 /* may it run many times for one run of its parent? */
	List *references;	 /* to this level's CTEs; see ctes.c */
} QueryLevel;

/* A condition that every row which matters to the result satisfies. */
typedef struct Condition
{
	Node *expr;
	bool checked; /* is known to be safe to move */
	bool derived; /* the planner does not know of it */
	bool pending; /* worth adding to the scan that it ends up at */
} Condition;

extern void rewrite_statement(Rewrite *rewrite, Query *query);

extern QueryLevel *make_level(QueryLevel *parent, Query *query,
							  RangeTblEntry *rte);
extern void visit_level(QueryLevel *level, List *inherited);
extern void visit_subquery(QueryLevel *level, RangeTblEntry *rte,
						   List *inherited);

extern bool step_is_chosen(Rewrite *rewrite, int id, int step);
extern bool afford_copy(Rewrite *rewrite, Node *node);
extern int count_levels(Node *node);
extern void remark(Rewrite *rewrite, const char *format, ...)
	pg_attribute_printf(2, 3);

#endif
