/*
 * preparation.h
 *	  What the files of this folder share while they prepare a section of a run.
 */
#ifndef PARTEXEC_PREPARATION_H
#define PARTEXEC_PREPARATION_H

#include "run/prepare/script.h"
#include "worklist/worklist.h"

/* A statement, as far as it can be known before those ahead of it have run. */
typedef struct Preview
{
	Statement *statement;

	/* Why it cannot be taken apart, if so; as a sentence without its capital. */
	const char *opacity;
	bool is_analyzed; /* if not, what follows is empty */

	Query *analyzed;  /* the statement as written */
	List *queries;	  /* selectable ones, as they would run */
	List *footprints; /* one for each of those */
	Footprint *own;	  /* of the statement alone, without a target's INSERT */
	Oid created;	  /* a temporary table */
} Preview;

/* One way to run the next statements. */
typedef struct Choice
{
	Strategy strategy;
	List *previews;				/* of the section's statements */
	Partitioning *partitioning; /* open */
	Division *division;			/* its packages, once they are needed */
	Cost cost;

	List *target_keys;	 /* for Target.keys */
	bool needs_all_keys; /* also those that the source lacks */
	bool reads_target;	 /* outside of what each package writes itself */
	bool moves_rows;
	const char *reason; /* why no other strategy than whole is right, or NULL */
} Choice;

typedef enum Purpose
{
	PURPOSE_CHECK, /* a queued run, without a look at the data */
	PURPOSE_EXPLAIN,
	PURPOSE_BEGIN,
	PURPOSE_CONTINUE /* packages have committed, so nothing may be refused */
} Purpose;

typedef struct Preparation
{
	Run *run;
	Script *script;
	Purpose purpose;
	bool warns;
	Node *maintenance;

	Partitioning *given; /* open, if "by" has a cut */
	Oid source;			 /* of the masks and the delta */
	List *mask_keys;	 /* a list of keys for each mask */
	List *delta_key;
	List *masks;   /* as Filters */
	List *filters; /* those and the delta */

	const PackageValues *values; /* for the types of $n */
	List *previews;				 /* of the statements that are still to run */
	List *own_tables;			 /* the temporary ones that they create */
	Footprint *deletion;		 /* by replace or purge */

	Choice choice;
	List *packages;
	List *notes; /* sentences on what has been rejected */
	List *explanation;
	List *watched; /* relations, for later_statements_reach() */
} Preparation;

/* preview.c */
extern void with_previews(Preparation *preparation,
						  void (*action)(Preparation *));
extern void check_rights_ahead(const Preparation *preparation,
							   const Preview *preview);
extern List *working_previews(List *previews);
extern bool writes_lasting_rows(const Preparation *preparation,
								const Footprint *footprint);
extern bool moves_rows(const Preparation *preparation, List *previews);

#define KEY_NOT_IN_TARGET "the key does not reach the target as it is"

/* judge.c */
extern const char *judge_split(Preparation *preparation, Choice *choice);
extern List *keys_in_target(const Target *target, const Split *split,
							Query *insert);
extern bool are_named_alike(List *names, List *keys);
extern const char *slice_trigger_problem(const Target *target,
										 const Choice *choice, Query *insert);

/* listable.c */
extern const char *judge_worklist(Preparation *preparation, Choice *choice);
extern Listing *listing_of(const Run *run, Query *query, Oid source,
						   List *filters);
extern List *routes_of(const Run *run, Listing *listing,
					   const Partitioning *partitioning, List *target_keys);

/* written.c */
extern bool script_names_package(const Preparation *preparation,
								 const Partitioning *partitioning);
extern const char *judge_as_written(Preparation *preparation, Choice *choice);
extern bool statement_may_consult(const Preview *preview);

/* candidates.c */
extern int debug_package_rows;
extern List *tables_involved(const Preparation *preparation, List *previews,
							 bool with_views);
extern List *candidate_keys(Oid source);
extern int64 fewest_rows(const Preparation *preparation, Oid source);
extern Partitioning *partitioning_by(const Preparation *preparation,
									 List *previews, Oid source, List *attnums);
extern bool changes_rows(List *previews);

/* cost.c */
typedef struct Estimate
{
	Cost reading; /* with parallel query */
	Cost writing; /* by one process */
	double rows;
	int width;
} Estimate;

extern Estimate estimate_plain(const Preparation *preparation, List *previews);
extern Cost cost_of_whole(const Estimate *plain);
extern Cost cost_of_worklist(const Preparation *preparation,
							 const Estimate *plain, bool finds_rows);
extern Cost cost_of_split(Preparation *preparation, Choice *choice,
						  const Estimate *plain);
extern List *plans_for_package(Preparation *preparation, Choice *choice,
							   Package *package);

/* choose.c */
extern Choice choose_strategy(Preparation *preparation, List *previews);
extern bool choose_shared_split(Preparation *preparation, List *previews,
								bool at_any_cost, Choice *choice);
extern Choice whole_choice(const Preparation *preparation, List *previews);
extern const char *working_key(Preparation *preparation, List *previews);
extern void note_rejection(Preparation *preparation, const char *what,
						   const char *why);

/* decide.c */
extern void decide(Preparation *preparation);

/* whole.c */
extern Oid too_large_for_whole(const Preparation *preparation, List *previews);
pg_noreturn extern void refuse_large_whole(Oid table, const char *reason);

/* division.c */
extern Division *division_of(const Preparation *preparation, Choice *choice);
extern bool bounds_fit_choice(const Preparation *preparation, Choice *choice,
							  const Key *key, Expr *coarsening);
extern List *packages_of(Preparation *preparation, Choice *choice);
extern bool selects_some_packages(const Preparation *preparation,
								  const Partitioning *partitioning);
extern bool leaves_keys_out(const Partitioning *partitioning);
pg_noreturn extern void refuse_uncovered(const char *relation, const char *row,
										 bool in_target);

/* targets.c */
extern void settle_target(Run *run);
extern void check_target(Preparation *preparation);
extern void settle_scope(Preparation *preparation);
extern Commits settle_commits(Preparation *preparation);
extern void make_target(Preparation *preparation);

/* explain.c */
extern void explain_choice(Preparation *preparation);

/* prepare.c */
extern Preparation *prepare_for(Run *run, Purpose purpose, bool warns);

#endif
