/*
 * choose.c
 *	  Choosing a partitioning for a run that names none.
 */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "analysis/reads.h"
#include "package/guard.h"
#include "package/in_package.h"
#include "package/selection.h"

/* Ranges: enough to keep all workers busy to the end, in short transactions. */
#define RANGES_PER_WORKER 4
#define MIN_RANGE_ROWS 1000
#define MAX_RANGE_ROWS 100000
#define MAX_RANGES 100000

/* Below this, a range of keys has rows in most pages. */
#define MIN_CORRELATION 0.5

/* Where each package scans the table or a spool of it, few are best. */
#define MAX_SCANNING_ROWS 10000000

typedef struct Chooser
{
	List *statements;
	int workers;
	Oid target;
	List *target_columns; /* that the keys must be named like; NIL allows all */
	Query *upserted;	  /* the query whose rows are upserted, if any */
	const char *problem;  /* with the first candidate */
	Partitioning *single; /* one package, if no more will do */
} Chooser;

static int
compare_sizes(const ListCell *a, const ListCell *b)
{
	double left = source_rows(lfirst_oid(a));
	double right = source_rows(lfirst_oid(b));

	return (left < right) - (left > right);
}

/*
 * The table that is changed, or else the largest one, and views as a last
 * resort.
 */
static List *
candidate_sources(List *statements)
{
	ListCell *lc;

	foreach(lc, statements)
	{
		Query *statement = lfirst(lc);
		List *relids = relations_read(statement);
		List *sources;
		ListCell *relid;

		if (statement->commandType == CMD_UPDATE ||
			statement->commandType == CMD_DELETE)
			return list_make1_oid(
				rt_fetch(statement->resultRelation, statement->rtable)->relid);
		if (relids == NIL)
			continue;

		list_sort(relids, compare_sizes);
		sources = list_make1_oid(linitial_oid(relids));
		foreach(relid, relids)
		{
			if (get_rel_relkind(lfirst_oid(relid)) == RELKIND_VIEW ||
				statement->commandType == CMD_MERGE)
				sources = list_append_unique_oid(sources, lfirst_oid(relid));
		}
		return sources;
	}
	return NIL;
}

static const char *
statement_problem(Query *statement, const Partitioning *partitioning)
{
	const char *key = assigned_key(statement, partitioning);
	SourceUse *use =
		find_source(statement, partitioning->source, partitioning->keys);

	if (key != NULL)
		return psprintf("it changes \"%s\", and no other column can be the key",
						key);
	if (use->reads == 0)
		return NULL;
	return selection_problem(statement, use, false);
}

static const char *
candidate_problem(const Chooser *chooser, const Partitioning *partitioning)
{
	const char *problem = NULL;
	ListCell *lc;

	foreach(lc, chooser->target_columns ? partitioning->keys : NIL)
	{
		if (!list_member_int(
				chooser->target_columns,
				get_attnum(chooser->target, ((Key *) lfirst(lc))->name)))
			return "the target has no column that could be the key";
	}
	foreach(lc, chooser->statements)
		problem =
			problem ? problem : statement_problem(lfirst(lc), partitioning);
	return problem;
}

/* Does a target's column get the key itself, and tell its values apart? */
static bool
receives_key(Oid target, const Key *key, List *outputs)
{
	AttrNumber attnum = get_attnum(target, key->name);
	int position = 0;
	Oid type;
	int32 typmod;
	Oid collation;

	for (AttrNumber i = 1; i <= attnum; i++)
		position += column_exists(target, i);
	get_atttypetypmodcoll(target, attnum, &type, &typmod, &collation);
	return list_member_int(outputs, position) &&
		   key_collation_fits(key, collation);
}

/* If not, two packages of an upsert could write the same row. */
static bool
keeps_to_slices(const Chooser *chooser, const Partitioning *partitioning)
{
	SourceUse *use;
	ListCell *lc;

	if (chooser->upserted == NULL)
		return true;
	use = find_source(chooser->upserted, partitioning->source,
					  partitioning->keys);
	foreach(lc, use->outputs != NULL ? partitioning->keys : NIL)
	{
		if (!receives_key(chooser->target, lfirst(lc),
						  use->outputs[foreach_current_index(lc)]))
			return false;
	}
	return true;
}

static int64
fewest_packages(const Chooser *chooser, Oid source)
{
	return Min(chooser->workers, MAX_RANGES) *
		   (1 + (int64) (source_rows(source) / MAX_SCANNING_ROWS /
						 chooser->workers));
}

/* Short transactions matter where rows are locked. */
static bool
only_adds_rows(List *statements)
{
	ListCell *lc;

	foreach(lc, statements)
	{
		Query *statement = lfirst(lc);

		if ((statement->commandType != CMD_SELECT &&
			 statement->commandType != CMD_INSERT) ||
			statement->onConflict != NULL || statement->hasModifyingCTE ||
			statement->rowMarks != NIL ||
			contain_volatile_functions((Node *) statement))
			return false;
	}
	return true;
}

static int64
range_rows(const Chooser *chooser, Oid source, AttrNumber attnum)
{
	double rows = source_rows(source);
	double size = rows / RANGES_PER_WORKER / chooser->workers;

	/* A little more than a share, as the last range gets what is left. */
	if (size > MAX_RANGE_ROWS && only_adds_rows(chooser->statements) &&
		chooser->target_columns == NIL &&
		fabs(column_correlation(source, attnum)) < MIN_CORRELATION)
		return (int64) (1.05 * rows /
						(double) fewest_packages(chooser, source));
	return (int64) Max(Min(Max(size, MIN_RANGE_ROWS), MAX_RANGE_ROWS),
					   rows / MAX_RANGES);
}

/* The partitioning by these columns if it serves, or NULL. */
static Partitioning *
try_cut(Chooser *chooser, Oid source, Method method, List *attnums)
{
	Cut cut = {.method = method, .attnums = attnums, .roughly = true};
	Partitioning *partitioning;
	const char *problem;
	ListCell *lc;

	foreach(lc, attnums)
	{
		TypeCacheEntry *type =
			lookup_type_cache(getBaseType(get_atttype(source, lfirst_int(lc))),
							  TYPECACHE_LT_OPR | TYPECACHE_HASH_EXTENDED_PROC);

		if (!column_is_readable(source, lfirst_int(lc)) ||
			!OidIsValid(method == METHOD_HASH ? type->hash_extended_proc
											  : type->lt_opr))
			return NULL;
	}

	cut.size = method == METHOD_HASH
				   ? fewest_packages(chooser, source)
				   : range_rows(chooser, source, linitial_int(attnums));
	partitioning = partitioning_of_cut(source, &cut);
	partitioning_open(partitioning);
	problem = candidate_problem(chooser, partitioning);
	chooser->problem = chooser->problem ? chooser->problem : problem;
	if (problem != NULL)
		return NULL;
	if (keeps_to_slices(chooser, partitioning))
		return partitioning;

	if (method == METHOD_HASH && chooser->single == NULL)
	{
		partitioning->cuts[0].size = 1;
		chooser->single = partitioning;
	}
	return NULL;
}

/* The source's columns, those with the most values first. */
static List *
columns_by_variety(Oid source)
{
	Relation rel = relation_open(source, AccessShareLock);
	List *attnums = NIL;

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(rel);
		 attnum++)
	{
		int position = 0;

		if (!column_exists(source, attnum))
			continue;
		while (position < list_length(attnums) &&
			   column_variety(source, list_nth_int(attnums, position)) >=
				   column_variety(source, attnum))
			position++;
		attnums = list_insert_nth_int(attnums, position, attnum);
	}
	relation_close(rel, NoLock);
	return attnums;
}

static Partitioning *
choose_for_source(Chooser *chooser, Oid source)
{
	List *primary = primary_key_columns(source);
	Partitioning *found =
		primary ? try_cut(chooser, source, METHOD_ROWS, primary) : NULL;
	List *columns = found ? NIL : columns_by_variety(source);
	ListCell *lc;

	foreach(lc, columns)
	{
		if (found == NULL && column_is_indexed(source, lfirst_int(lc)))
			found = try_cut(chooser, source, METHOD_ROWS,
							list_make1_int(lfirst_int(lc)));
	}
	foreach(lc, columns)
	{
		if (found == NULL)
			found = try_cut(chooser, source, METHOD_HASH,
							list_make1_int(lfirst_int(lc)));
	}
	return found;
}

/*
 * Returns an open partitioning under which the rewritten statements give their
 * plain result.  The keys are among the target's columns, if any are listed.
 */
Partitioning *
choose_partitioning(List *statements, int workers, Oid target,
					List *target_columns, Query *upserted)
{
	Chooser chooser = {statements, workers, target, target_columns, upserted};
	List *sources = candidate_sources(statements);
	ListCell *lc;

	foreach(lc, statements)
	{
		if (calls_in_package(lfirst(lc)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("a statement that uses in_package needs \"by\""));
	}
	if (sources == NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot choose a partitioning, as the statement shows no table"),
			errhint("Pass \"by\"; partexec.whole() makes one package."));

	foreach(lc, sources)
	{
		Partitioning *found = choose_for_source(&chooser, lfirst_oid(lc));

		if (found != NULL)
			return found;
	}

	if (chooser.single != NULL)
		return chooser.single;
	if (chooser.problem == NULL)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"cannot choose a partitioning, as no column of \"%s\" can be read as a key",
				get_rel_name(linitial_oid(sources))));
	refuse_selection(chooser.problem);
}
