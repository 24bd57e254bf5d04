/*
 * statement.h
 *	  The query of a block: its analysis, its hazards and its tie to a package.
 */
#ifndef PARTEXEC_STATEMENT_H
#define PARTEXEC_STATEMENT_H

#include "access/tupdesc.h"
#include "internals/compat.h"
#include "nodes/params.h"
#include "package/current.h"

/* What a query holds that limits how it can be run. */
typedef struct Hazards
{
	const char *not_in_worker; /* why only the caller can run it, or NULL */
	bool unsafe;			   /* it cannot even run in parallel mode */
	bool opaque;			   /* it calls functions that users have written */
	int blocks;				   /* calls of partexec.query() */
} Hazards;

/* statement.c */
extern Query *statement_of_block(const char *text, TupleDesc columns);
extern Query *select_from_query(Query *query, TupleDesc columns);
extern Query *statement_for_package(Query *statement, CurrentPackage *current,
									bool *tied);
extern Node *package_constants(Node *node, ParamListInfo parameters);
pg_noreturn extern void refuse_nested_block(void);
pg_noreturn extern void refuse_untied_block(void);

/* hazards.c */
extern Hazards expression_hazards(Node *node);

/* prune.c */
extern void statement_add_filters(Query *statement, List *filters);
extern List *prune_packages(Query *statement, const Partitioning *partitioning,
							List *packages, List *filters);

#endif
