/*
 * selection.c
 *	  Giving one of a run's rewritten queries to the current package.
 *
 * Preparation has judged the statements.  A package only finds again where its
 * selection belongs, and refuses if a view or a key has changed so that it
 * belongs nowhere.
 */
#include "postgres.h"

#include "analysis/footprint.h"
#include "package/current.h"
#include "package/in_package.h"
#include "run/prepare/script.h"

/* The current package's values for a script's $n. */
ParamListInfo
package_parameters(const Script *script)
{
	const PackageValues *values = &current_package->values;
	ParamListInfo list = makeParamList(Min(script->parameters, values->count));

	for (int i = 0; i < list->numParams; i++)
		list->params[i] = (ParamExternData){values->values[i], false,
											PARAM_FLAG_CONST, values->types[i]};
	return list;
}

static Split *
trace(Query *query, List *parts)
{
	Tracking options = {any_bounds_fit};

	return split_statement(query, current_package->partitioning->source,
						   current_package->partitioning->keys, parts,
						   &options);
}

static void
put_filters(Query *query)
{
	List *filters = current_package->filters;

	if (filters != NIL &&
		select_by_filters(query, current_package->partitioning->source,
						  filters))
		current_package->filters_met =
			(UINT64CONST(1) << list_length(filters)) - 1;
}

/* A condition on a foreign table that is only joined would keep the join here. */
static void
select_by_source(const Split *split)
{
	const char *problem = split_problem(split);

	if (problem != NULL)
		refuse_split(current_package->partitioning, problem, NULL);
	select_package(split, !reads_foreign_table(split->statement));
}

static void
select_in_written_script(Statement *statement, Query *query)
{
	Split *split = trace(query, NIL);
	Dependence dependence =
		statement_dependence(split, statement->parameters > 0);

	statement->dependence = Max(statement->dependence, dependence);

	/* in_package() takes a mask or a delta along, but $n cannot. */
	if (dependence == DEPENDS_BY_SOURCE ||
		(dependence == DEPENDS_AS_WRITTEN && !calls_in_package(query)))
		put_filters(query);
	if (dependence == DEPENDS_AS_WRITTEN)
		select_as_written(query, statement->parameters > 0);
	else if (dependence == DEPENDS_BY_SOURCE)
		select_by_source(current_package->filters ? trace(query, NIL) : split);
}

/*
 * Change a selectable query in place.  For a split, returns what temporaries_note()
 * needs once the query has run; otherwise NULL.
 */
Split *
select_for_package(Strategy strategy, Statement *statement, Query *query,
				   const Temporaries *temporaries)
{
	Split *split;

	Assert(strategy != STRATEGY_WORKLIST);
	if (strategy == STRATEGY_AS_WRITTEN)
	{
		select_in_written_script(statement, query);
		return NULL;
	}

	put_filters(query);
	if (strategy == STRATEGY_WHOLE)
	{
		ignore_in_package(query);
		return NULL;
	}

	split = trace(query, temporaries->parts);
	if (split->is_driven || statement->fills_target ||
		!is_private_query(temporaries, query))
		select_by_source(split);
	else
		ignore_in_package(query);
	statement->dependence = DEPENDS_BY_SOURCE;
	return split;
}
