/*
 * current.c
 *	  The package that this process is working on.
 *
 * A package's predicate ends up in cached plans, also in those of functions, so
 * the plan cache is reset between packages.  That is cheap beside a large
 * package, which then gets a plan made for its own constants.  Small packages
 * of one shape share generic plans instead.
 */
#include "postgres.h"

#include "funcapi.h"
#include "parser/parse_coerce.h"
#include "utils/plancache.h"

#include "package/current.h"
#include "support/catalog.h"

CurrentPackage *current_package = NULL;

/* Whom the cached plans were made for; NULL is the world outside packages. */
static const CurrentPackage *planned_for = NULL;

/* Returns whether the cached plans have been kept. */
bool
package_enter(CurrentPackage *current, Package *package, int attempt,
			  bool reuse_plans)
{
	int shape = reuse_plans ? package_shape(current->partitioning, package) : 0;
	bool keep = planned_for == current &&
				(!current->in_plans || (shape != 0 && shape == current->shape));

	if (!keep)
	{
		ResetPlanCache();
		current->in_plans = false;
		current->filters_met = 0;
	}

	current->package = package;
	current->attempt = attempt;
	current->shape = shape;
	package_values(current->partitioning, package, &current->values);
	planned_for = current_package = current;
	return keep;
}

void
package_leave(void)
{
	current_package = NULL;
}

/*
 * Call the action with this package as the current one.  The plan cache is left
 * alone, so the action must cache no plan unless the package has been entered.
 */
void
within_package(CurrentPackage *current, void (*action)(void *), void *arg)
{
	CurrentPackage *outer = current_package;

	Assert(current->package != NULL);
	current_package = current;
	PG_TRY();
	{
		action(arg);
	}
	PG_FINALLY();
	{
		current_package = outer;
	}
	PG_END_TRY();
}

/* Must follow the last package, however it ends, before any other query. */
void
package_drop_plans(void)
{
	if (planned_for != NULL)
		ResetPlanCache();
	planned_for = current_package = NULL;
}

/* The current package's condition, for a plan. */
Expr *
current_predicate(const Operands *operands)
{
	current_package->consulted = current_package->in_plans = true;
	return package_predicate(current_package->partitioning,
							 current_package->package, operands,
							 current_package->shape != 0);
}

Expr *
current_filter_predicate(int n, const Operands *operands)
{
	Filter *filter = list_nth(current_package->filters, n);

	current_package->filters_met |= UINT64CONST(1) << n;
	return term_predicate(filter->keys, filter->term, operands);
}

/* Like errcode(), for a statement that no package could run. */
int
errcode_refused(int sqlstate)
{
	if (current_package != NULL)
		current_package->refused = true;
	return errcode(sqlstate);
}

PG_FUNCTION_INFO_V1(partexec_partition_id);
Datum
partexec_partition_id(PG_FUNCTION_ARGS)
{
	if (current_package == NULL)
		PG_RETURN_NULL();
	current_package->consulted = true;
	PG_RETURN_INT32(current_package->package->id);
}

PG_FUNCTION_INFO_V1(partexec_current_package);
Datum
partexec_current_package(PG_FUNCTION_ARGS)
{
	CatalogRow row = {0};
	TupleDesc descriptor;
	Package *package;

	if (current_package == NULL)
		PG_RETURN_NULL();
	current_package->consulted = true;
	package = current_package->package;

	row_set_unless_zero(&row, 0, Int64GetDatum(current_package->run_id));
	row_set(&row, 1, Int32GetDatum(package->id));
	row_set_text(
		&row, 2,
		package_id(current_package->partitioning->name, package->name));
	row_set(&row, 3, Int32GetDatum(package->level));
	row_set(&row, 4, Int32GetDatum(current_package->attempt));
	row_set_text(&row, 5, package->selection);
	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(row_to_tuple(&row, BlessTupleDesc(descriptor)));
}

/* Value number n of the package, in the type of the second argument. */
PG_FUNCTION_INFO_V1(partexec_package_value);
Datum
partexec_package_value(PG_FUNCTION_ARGS)
{
	int n = PG_ARGISNULL(0) ? -1 : PG_GETARG_INT32(0);
	Oid *checked = fcinfo->flinfo->fn_extra;

	if (current_package == NULL || n < 0 || n >= current_package->values.count)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("there is no such value of a current package"));

	if (checked == NULL || *checked != current_package->values.types[n])
	{
		if (!IsBinaryCoercible(current_package->values.types[n],
							   get_fn_expr_argtype(fcinfo->flinfo, 1)))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the value of the current package has another type"));
		checked = fcinfo->flinfo->fn_extra =
			MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Oid));
		*checked = current_package->values.types[n];
	}
	return current_package->values.values[n];
}
