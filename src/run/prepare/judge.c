/*
 * judge.c
 *	  Would a split give the statements' plain result?
 *
 * package/split.c finds out whether the packages' rows add up.  Here is the rest:
 * no package may read what another writes, in the same statement or in any other
 * that shares its transaction.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "analysis/conflicts.h"
#include "analysis/repeatable.h"
#include "package/guard.h"
#include "package/in_package.h"
#include "run/prepare/preparation.h"

typedef struct Judge
{
	Preparation *preparation;
	Choice *choice;
	Temporaries temporaries;
	List *splits;	  /* of the queries so far */
	List *footprints; /* of the same */
	Query *insert;	  /* into the target */
	bool
		is_lenient; /* the statement is part of a script that names the package */
} Judge;

static bool
bounds_of_choice_fit(const Key *key, Expr *coarsening, void *arg)
{
	Judge *judge = arg;

	return bounds_fit_choice(judge->preparation, judge->choice, key,
							 coarsening);
}

static const Tracking *
tracking_of(const Judge *judge)
{
	return &((Split *) linitial(judge->splits))->tracking;
}

static bool
is_deletion_of_target(const Judge *judge, const Access *access)
{
	return judge->preparation->deletion != NULL &&
		   list_member_ptr(judge->preparation->deletion->writes, access);
}

static bool
writes_target(const Judge *judge, const Access *access)
{
	return is_deletion_of_target(judge, access) ||
		   (access->command != CMD_SELECT && judge->insert != NULL &&
			access->query == judge->insert);
}

static List **
carriers_of_level(const Judge *judge, const Query *query, Index rti,
				  bool of_new_rows)
{
	ListCell *lc;

	foreach(lc, judge->splits)
	{
		Confinement *confinement =
			confinement_of(lfirst(lc), query, rti, of_new_rows);

		if (confinement != NULL)
			return confinement->carriers;
	}
	return NULL;
}

/* The columns that hold the keys in all rows that an Access touches, or NULL. */
static List **
carriers_of_access(const Judge *judge, const Access *access)
{
	List **carriers;

	if (access->cause != CAUSE_STATEMENT)
		return NULL;
	if (is_deletion_of_target(judge, access))
		return judge->insert != NULL &&
					   judge->preparation->run->target.method == MODE_REPLACE
				   ? carriers_of_level(judge, judge->insert,
									   judge->insert->resultRelation, true)
				   : NULL;

	carriers = carriers_of_level(judge, access->query, access->rti,
								 access->command == CMD_INSERT ||
									 (access->command == CMD_UPDATE &&
									  access->query->onConflict != NULL));
	if (carriers == NULL || access->command == CMD_SELECT)
		return carriers;
	return carriers_without_columns(
		tracking_of(judge), carriers,
		bms_union(access->columns, access->altered));
}

/* Do two carriers stand in the same place, or in like places of two lists? */
static bool
in_like_places(const Carrier *x, const Access *a, List *a_columns,
			   const Carrier *y, const Access *b, List *b_columns)
{
	ListCell *left;
	ListCell *right;

	if (!equal(x->coarsening, y->coarsening))
		return false;
	if (!IsA(x->expr, Var) || !IsA(y->expr, Var))
		return a_columns == NIL && a->relid == b->relid &&
			   equal(x->expr, y->expr);
	if (a_columns == NIL)
		return same_column(a->relid, ((Var *) x->expr)->varattno, b->relid) ==
			   ((Var *) y->expr)->varattno;

	forboth(left, a_columns, right, b_columns)
	{
		if (lfirst_int(left) == ((Var *) x->expr)->varattno &&
			lfirst_int(right) == ((Var *) y->expr)->varattno)
			return true;
	}
	return false;
}

/* A new row of the source can have any primary key, whatever its package. */
static bool
inserts_into_source(const Judge *judge, const Access *access)
{
	return access->command == CMD_INSERT &&
		   relations_overlap(access->relid,
							 judge->choice->partitioning->source);
}

static bool
are_confined_alike(const Judge *judge, const Access *a, List *a_columns,
				   const Access *b, List *b_columns)
{
	const Tracking *tracking = tracking_of(judge);
	List **of_a = carriers_of_access(judge, a);
	List **of_b = carriers_of_access(judge, b);
	List **alike = carriers_create(tracking);
	ListCell *x;
	ListCell *y;

	if (of_a == NULL || of_b == NULL)
		return false;
	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(x, of_a[n])
		{
			foreach(y, of_b[n])
			{
				if (in_like_places(lfirst(x), a, a_columns, lfirst(y), b,
								   b_columns))
					alike[n] = of_a[n];
			}
		}
	}

	/* The target has its rows by the keys that they had when it was filled. */
	if (inserts_into_source(judge, a) || inserts_into_source(judge, b) ||
		is_deletion_of_target(judge, a) || is_deletion_of_target(judge, b))
		return carries_keys(tracking, alike);
	return carries_keys_or_row(tracking, alike);
}

/* An ApartTest.  A run can read its target if it writes that last of all. */
static bool
are_apart(const Access *a, List *a_columns, const Access *b, List *b_columns,
		  void *arg)
{
	Judge *judge = arg;

	if (list_member_oid(judge->temporaries.tables, a->relid) ||
		are_confined_alike(judge, a, a_columns, b, b_columns))
		return true;

	/* Each action of a rule reads what those before it have written. */
	if (b->command != CMD_SELECT || !writes_target(judge, a) ||
		list_length(((Preview *) llast(judge->choice->previews))->queries) > 1)
		return false;
	judge->choice->reads_target = true;
	return true;
}

/* A row is found before it is changed, but MERGE can find what it has inserted. */
static bool
is_own_reading(const Access *write, const Access *read)
{
	return write->cause == CAUSE_STATEMENT && write->command != CMD_INSERT &&
		   read->query == write->query && read->rti == write->rti;
}

/* Why a package could read what another one's share of the same query writes. */
static const char *
own_conflict(Judge *judge, const Footprint *writer, const Footprint *reader)
{
	ListCell *write;
	ListCell *read;

	if (writer->unknown_writer != NULL && !judge->is_lenient)
		return psprintf("%s could write any table", writer->unknown_writer);
	foreach(write, writer->writes)
	{
		bool is_purged = is_deletion_of_target(judge, lfirst(write)) &&
						 judge->preparation->run->target.method == MODE_PURGE;

		if (reader->unknown_reader != NULL && !judge->is_lenient &&
			!writes_target(judge, lfirst(write)))
			return psprintf("%s could read any table", reader->unknown_reader);
		judge->choice->reads_target |= reader->unknown_reader != NULL;

		foreach(read, reader->reads)
		{
			if ((((Access *) lfirst(read))->cause != CAUSE_VOLATILE ||
				 is_purged) &&
				write_affects(lfirst(write), lfirst(read)) &&
				!is_own_reading(lfirst(write), lfirst(read)) &&
				!are_apart(lfirst(write), NIL, lfirst(read), NIL, judge))
				return describe_conflict(lfirst(write), lfirst(read));
		}
	}
	return NULL;
}

/* Why a row could come to another package and be handled twice, or NULL. */
static const char *
key_change(const Judge *judge, const Footprint *footprint)
{
	const Partitioning *partitioning = judge->choice->partitioning;
	ListCell *lc;
	ListCell *key;

	foreach(lc, footprint->writes)
	{
		Access *write = lfirst(lc);

		foreach(key, partitioning->keys)
		{
			List *attnums = key_columns(lfirst(key));
			Oid table = partitioning->source;

			while (OidIsValid(table) && !relations_overlap(table, write->relid))
				table = view_base_relation(table, &attnums);
			if (OidIsValid(table) &&
				columns_overlap(table, column_set(attnums), write->relid,
								write->columns))
				return psprintf("%s changes the key \"%s\"",
								write->agent ? write->agent : "the statement",
								((Key *) lfirst(key))->name);
		}
	}
	return NULL;
}

/* Two rows that ON CONFLICT DO UPDATE takes for one must be in one package. */
static bool
conflicts_stay_in_package(const Judge *judge, const Access *write)
{
	const Tracking *tracking = tracking_of(judge);
	List **carriers = carriers_of_access(judge, write);
	List **in_arbiter = carriers_create(tracking);
	List *arbiter = arbiter_expressions(write->query);
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, arbiter)
	{
		if (IsA(lfirst(lc), Var))
			columns = lappend_int(columns, ((Var *) lfirst(lc))->varattno);
	}
	if (carriers == NULL || draws_new_values(write, write->relid, columns))
		return carriers != NULL;

	carriers = carriers_in_level(tracking, carriers, write->rti);
	for (int n = 0; n < list_length(tracking->tracked); n++)
	{
		foreach(lc, arbiter)
		{
			if (carrier_for(tracking, write->query, carriers, n, lfirst(lc)) !=
				NULL)
				in_arbiter[n] = carriers[n];
		}
	}
	return carries_keys_or_row(tracking, in_arbiter);
}

static const char *
arbiter_problem(const Judge *judge, const Footprint *footprint)
{
	ListCell *lc;

	foreach(lc, footprint->writes)
	{
		Access *write = lfirst(lc);

		if (write->cause == CAUSE_STATEMENT && write->command == CMD_INSERT &&
			write->query->onConflict != NULL &&
			write->query->onConflict->action == ONCONFLICT_UPDATE &&
			!conflicts_stay_in_package(judge, write))
			return psprintf(
				"ON CONFLICT could meet a row of \"%s\" in several packages",
				get_rel_name(write->relid));
	}
	return NULL;
}

/* A query that no driver leads to is run in full by every package. */
static const char *
repeated_query_problem(const Judge *judge, const Split *split,
					   const Footprint *footprint)
{
	if (!is_private_query(&judge->temporaries, split->statement) ||
		list_length(working_previews(judge->choice->previews)) == 1 ||
		split->reads > 0 || split->confinements != NIL ||
		judge->insert == split->statement)
		return split->problem;
	if (footprint->is_volatile || why_rows_may_vary(split->statement) != NULL)
		return "a statement could give each package other rows";
	if (strcmp(split->problem, SPLIT_DOES_NOT_READ) != 0)
		return split->problem;
	return NULL;
}

static const char *
driven_query_problem(Judge *judge, const Split *split,
					 const Footprint *footprint)
{
	const char *problem = split_problem(split);
	const char *sensitivity = order_sensitivity(footprint, split->statement);

	if (problem == NULL)
		problem = split_repetition(split);
	if (problem == NULL && sensitivity != NULL)
		problem = psprintf("the order of the rows matters to %s", sensitivity);
	if (problem == NULL)
		problem = order_problem(footprint, split->statement, are_apart, judge);
	if (problem == NULL)
		problem = key_change(judge, footprint);
	if (problem == NULL && !(judge->is_lenient && judge->insert != NULL))
		problem = arbiter_problem(judge, footprint);
	return problem ? problem : own_conflict(judge, footprint, footprint);
}

static const char *
interference_problem(Judge *judge, const Footprint *footprint, List *earlier)
{
	ListCell *lc;

	foreach(lc, earlier)
	{
		const char *subject =
			interference(lfirst(lc), footprint, are_apart, judge);

		if (subject != NULL)
			return psprintf("statements meet in %s other than by the key",
							subject);
	}
	return NULL;
}

static const char *
query_problem(Judge *judge, const Preview *preview, int n)
{
	const Partitioning *partitioning = judge->choice->partitioning;
	Query *query = list_nth(preview->queries, n);
	Footprint *footprint = list_nth(preview->footprints, n);

	/* A SET could give the bounds another meaning, as by the time zone. */
	bool has_settings =
		list_length(working_previews(judge->preparation->previews)) <
		list_length(judge->preparation->previews);
	Tracking options = {has_settings ? NULL : bounds_of_choice_fit, judge};
	Split *split =
		split_statement(query, partitioning->source, partitioning->keys,
						judge->temporaries.parts, &options);
	bool is_last = preview->statement->fills_target && query->canSetTag;
	const char *problem;

	judge->splits = lappend(judge->splits, split);
	if (is_last && query->commandType == CMD_INSERT)
		judge->insert = query;
	judge->choice->needs_all_keys |= split->needs_all_keys;

	if (split->is_driven || is_last)
		problem = driven_query_problem(judge, split, footprint);
	else
		problem = repeated_query_problem(judge, split, footprint);
	if (problem == NULL)
		problem =
			temporaries_note(&judge->temporaries, split, preview->created);
	if (problem == NULL)
		problem = interference_problem(judge, footprint, judge->footprints);
	judge->footprints = lappend(judge->footprints, footprint);
	return problem;
}

/* A day can stand for the times in it, but a quotient not for its dividends. */
static bool
can_be_sliced(const Carrier *carrier)
{
	return IsA(carrier->expr, Var) &&
		   (carrier->coarsening == NULL || IsA(carrier->coarsening, FuncExpr));
}

/* For each key the target's column that gets it, best one of its name; or NIL. */
List *
keys_in_target(const Target *target, const Split *split, Query *insert)
{
	Confinement *inserted =
		confinement_of(split, insert, insert->resultRelation, true);
	Oid written = rt_fetch(insert->resultRelation, insert->rtable)->relid;
	List *names = NIL;
	ListCell *lc;

	for (int n = 0; inserted != NULL && n < split->tracking.nkeys; n++)
	{
		const char *best = NULL;
		int best_rank = 0;

		foreach(lc, inserted->carriers[n])
		{
			Carrier *carrier = lfirst(lc);
			const char *name =
				can_be_sliced(carrier)
					? target_column_name(target, written,
										 ((Var *) carrier->expr)->varattno)
					: NULL;
			int rank =
				name == NULL
					? 0
					: 1 + (carrier->coarsening == NULL) +
						  2 * (strcmp(name, ((Key *) list_nth(
												 split->tracking.tracked, n))
												->name) == 0);

			best = rank > best_rank ? name : best;
			best_rank = Max(rank, best_rank);
		}
		if (best == NULL)
			return NIL;
		names = lappend(names, pstrdup(best));
	}
	return names;
}

bool
are_named_alike(List *names, List *keys)
{
	ListCell *name;
	ListCell *key;

	forboth(name, names, key, keys)
	{
		if (strcmp(lfirst(name), ((Key *) lfirst(key))->name) != 0)
			return false;
	}
	return true;
}

/* Why a row could leave its slice while it is inserted, or NULL. */
const char *
slice_trigger_problem(const Target *target, const Choice *choice, Query *insert)
{
	Target with_keys = *target;
	Oid relid = target_relation(target->table, false);
	Access *write = linitial(footprint_in_depth((Node *) insert)->writes);
	ListCell *lc;

	with_keys.keys = choice->target_keys;
	foreach(lc, target_partitioning(&with_keys, choice->partitioning)->keys)
	{
		if (relid == write->relid &&
			columns_overlap(relid, column_set(key_columns(lfirst(lc))), relid,
							write->altered))
			return "a trigger changes the key in the target";
	}
	return NULL;
}

/* Does each package's output fall into its own slice of the target? */
static const char *
slice_problem(Judge *judge)
{
	const Target *target = &judge->preparation->run->target;
	Choice *choice = judge->choice;
	List *names = NIL;
	ListCell *lc;

	foreach(lc, judge->splits)
	{
		if (((Split *) lfirst(lc))->statement == judge->insert)
			names = keys_in_target(target, lfirst(lc), judge->insert);
	}
	if (names == NIL)
		return KEY_NOT_IN_TARGET;
	if (choice->needs_all_keys)
		return "a branch does not read it";
	choice->target_keys =
		are_named_alike(names, choice->partitioning->keys) ? NIL : names;

	return slice_trigger_problem(target, choice, judge->insert);
}

/* The same for what replace or purge deletes. */
static const char *
deletion_problem(Judge *judge)
{
	Preparation *preparation = judge->preparation;
	Footprint *deletion = preparation->deletion;
	Preview *last = llast(judge->choice->previews);
	List *earlier = list_delete_last(list_copy(judge->footprints));
	const char *problem = NULL;

	if (preparation->run->target.method == MODE_REPLACE)
		problem = slice_problem(judge);
	if (problem == NULL && needs_one_commit(deletion))
		problem =
			"a deferred constraint needs the old and the new rows in one transaction";

	/* Only the traced INSERT can show that each package reads just its own slice. */
	if (problem == NULL)
		problem =
			own_conflict(judge, deletion,
						 preparation->run->target.method == MODE_REPLACE &&
								 list_length(last->queries) == 1
							 ? linitial(last->footprints)
							 : last->own);
	if (problem == NULL)
		problem = interference_problem(judge, deletion, earlier);

	/* A user's own slices are kept, though a unique value can move between them. */
	if (problem == NULL && preparation->run->target.method == MODE_REPLACE &&
		preparation->given == NULL)
	{
		Footprint writes_only = {.writes = deletion->writes,
								 .foreign_keys = deletion->foreign_keys};
		Footprint *insert = llast(judge->footprints);
		Footprint inserts_only = {.writes = insert->writes};

		problem = interference_problem(judge, &inserts_only,
									   list_make1(&writes_only));
	}
	return problem;
}

/*
 * Why the choice's statements cannot share packages of its partitioning, or NULL.
 * Fills in what else the choice says about them.
 */
const char *
judge_split(Preparation *preparation, Choice *choice)
{
	Judge judge = {preparation,
				   choice,
				   {preparation->own_tables},
				   .is_lenient = choice->strategy == STRATEGY_AS_WRITTEN};
	const char *problem = NULL;
	bool is_driven = false;
	ListCell *lc;

	choice->strategy = STRATEGY_SPLIT;
	foreach(lc, choice->previews)
	{
		Preview *preview = lfirst(lc);

		if (preview->opacity != NULL)
			return preview->opacity;
		for (int n = 0; problem == NULL && n < list_length(preview->queries);
			 n++)
		{
			problem = query_problem(&judge, preview, n);
			is_driven |= ((Split *) llast(judge.splits))->is_driven;
		}
	}
	if (problem == NULL && !is_driven)
		return SPLIT_DOES_NOT_READ;
	if (problem == NULL && preparation->deletion != NULL &&
		((Preview *) llast(choice->previews))->statement->fills_target)
		problem = deletion_problem(&judge);

	if (problem == NULL && choice->needs_all_keys &&
		(preparation->filters != NIL || leaves_keys_out(choice->partitioning) ||
		 selects_some_packages(preparation, choice->partitioning)))
		problem = "a branch does not read it";
	choice->moves_rows = moves_rows(preparation, choice->previews);
	return problem;
}
