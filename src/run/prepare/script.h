/*
 * script.h
 *	  The statements of a run.
 */
#ifndef PARTEXEC_SCRIPT_H
#define PARTEXEC_SCRIPT_H

#include "utils/plancache.h"

#include "package/selection.h"
#include "run/run.h"
#include "worklist/listing.h"

typedef struct Statement
{
	RawStmt *raw;
	int number;		/* in the run's text, from 1 */
	int parameters; /* the highest $n */
	bool fills_target;

	/* What a process keeps of it from one package to the next. */
	CachedPlanSource *plans;
	bool is_stale; /* the plan cache has analyzed it again, without selection */
	Dependence dependence;
	int columns;		/* of the query for a target, once it is known */
	bool sees_deletion; /* it would find its slice of the target empty */
	bool is_private;	/* it writes only temporary tables */
	bool consults;		/* it has consulted the package with the cached plans */
} Statement;

typedef struct Script
{
	const Run *run;
	List *statements;
	int parameters;
	bool is_one_transaction; /* it came with BEGIN and COMMIT */
	Statement replay;		 /* writes the recorded rows of an atomic run */
} Script;

/* A statement as the planner is to get it, but for its selection. */
typedef struct Rewritten
{
	RawStmt *raw;  /* with a target, its INSERT */
	List *queries; /* the rewriter's; a utility statement is one of them */
} Rewritten;

/* script.c */
extern Script *script_parse(const Run *run);
extern Script *script_of_section(const Run *run);
extern Node *walkable_part(Node *statement);
extern bool is_setting(const Statement *statement);
extern RangeVar *table_created(Node *statement);
extern bool changes_only_temporary(Node *statement);
extern Query *statement_analyze(const Script *script, RawStmt *raw,
								const PackageValues *values);
extern Rewritten statement_rewrite(const Script *script, Statement *statement,
								   const PackageValues *values,
								   bool into_target);
extern Query **selectable_query(Query **query);
extern List *selectable_queries(List *queries);
extern bool text_calls_in_package(Node *statement);
extern bool text_names_package(Node *statement);

/* The temporary tables that a script makes, which each package has for itself. */
typedef struct Temporaries
{
	List *tables; /* OIDs */
	List *shared; /* those that have the same rows in every package */
	List *parts;  /* Parts: those that have one package's rows */
} Temporaries;

/* temporaries.c */
extern void refuse_temporary_relation(Oid relid);
extern void script_refuse_temporary(const Script *script);
extern Oid temporary_created(Node *statement);
extern bool is_private_query(const Temporaries *temporaries, Query *query);
extern const char *temporaries_note(Temporaries *temporaries,
									const Split *split, Oid created);
extern List *temporary_objects(void);

/* selection.c */
extern ParamListInfo package_parameters(const Script *script);
extern Split *select_for_package(Strategy strategy, Statement *statement,
								 Query *query, const Temporaries *temporaries);

/* preview.c */
extern bool later_statements_reach(Script *script, const PackageValues *values,
								   List *relids);

/* list.c */
extern Listing *section_listing(const Script *script, Statement *statement,
								List *filters);

#endif
