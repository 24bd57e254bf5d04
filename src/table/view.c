/*
 * view.c
 *	  The view "partitions".
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "partitioning/limit.h"
#include "run/log/log.h"
#include "support/catalog.h"
#include "support/sql.h"
#include "table/capacity.h"
#include "table/layout.h"

/* The search for a partition's last load ends after so many runs. */
#define MAX_RUNS 1000

typedef struct Leaf
{
	Oid relid;
	List *bounds; /* a Filter for each level; a default's has no term */
	int64 run_id;
	const char *status;
} Leaf;

typedef struct Search
{
	List *leaves;
	int unknown; /* leaves without a run */
	int64 run_id;
} Search;

/* Counts of rows are for those who could count them with a query. */
static bool
may_see(Oid relid)
{
	return has_privs_of_role(GetUserId(), relation_owner(relid)) ||
		   (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
			check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED);
}

static List *
find_leaves(Oid relid, List *bounds)
{
	Layout *layout = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
						 ? layout_read(relid)
						 : NULL;
	List *leaves = NIL;
	ListCell *lc;

	if (layout != NULL)
	{
		foreach(lc, layout_all_parts(layout))
		{
			Filter *bound = palloc0(sizeof(Filter));

			bound->keys = layout->keys;
			bound->term = ((Part *) lfirst(lc))->term;
			leaves = list_concat(
				leaves, find_leaves(((Part *) lfirst(lc))->relid,
									lappend(list_copy(bounds), bound)));
		}
	}
	if (layout == NULL)
	{
		foreach(lc, leaf_partitions(relid))
		{
			Leaf *leaf = palloc0(sizeof(Leaf));

			leaf->relid = lfirst_oid(lc);
			leaf->bounds =
				leaf->relid == relid
					? bounds
					: lappend(list_copy(bounds), palloc0(sizeof(Filter)));
			leaves = lappend(leaves, leaf);
		}
	}
	return leaves;
}

static char *
selection_of(const Leaf *leaf)
{
	char *selection = NULL;
	ListCell *lc;

	foreach(lc, leaf->bounds)
	{
		Filter *bound = lfirst(lc);
		char *sql = bound->term ? term_sql(bound->keys, bound->term) : NULL;

		if (sql == NULL)
		{
			List *native = query_texts(psprintf(
				"SELECT pg_catalog.pg_get_partition_constraintdef('%u')",
				leaf->relid));

			return native ? linitial(native) : "true";
		}
		selection = selection ? psprintf("%s AND %s", selection, sql) : sql;
	}
	return selection;
}

static bool
spans_overlap(List *keys, const Span *a, const Span *b)
{
	if (a->kind == SPAN_NULLS || b->kind == SPAN_NULLS)
		return false;
	if (a->kind == SPAN_RANGE && b->kind == SPAN_RANGE)
		return starts_before(keys, a->low, b->high) &&
			   starts_before(keys, b->low, a->high);
	if (a->kind == SPAN_RANGE)
		return spans_overlap(keys, b, a);
	if (b->kind == SPAN_VALUE)
		return tuple_compare(keys, a->low, b->low) == 0;
	return !tuple_has_null(keys, a->low) &&
		   starts_before(keys, a->low, b->high) &&
		   (b->low == NULL || !starts_before(keys, a->low, b->low));
}

static bool
terms_overlap(List *keys, const Term *a, const Term *b)
{
	int modulus = Min(a->modulus, b->modulus);
	ListCell *x;
	ListCell *y;

	if (a->modulus > 0 || b->modulus > 0)
		return modulus == 0 || Max(a->modulus, b->modulus) % modulus != 0 ||
			   a->remainder % modulus == b->remainder % modulus;
	foreach(x, a->spans)
	{
		foreach(y, b->spans)
		{
			if (spans_overlap(keys, lfirst(x), lfirst(y)))
				return true;
		}
	}
	return false;
}

static bool
same_keys(List *a, List *b)
{
	for (int i = 0; i < list_length(a); i++)
	{
		Key *x = list_nth(a, i);
		Key *y = list_length(a) == list_length(b) ? list_nth(b, i) : NULL;

		if (y == NULL || strcmp(x->name, y->name) != 0 || x->type != y->type)
			return false;
	}
	return a != NIL;
}

/* Could the package have written to the leaf, as far as keys tell? */
static bool
may_reach(const Partitioning *by, const Package *package, const Leaf *leaf)
{
	ListCell *lc;

	for (int i = 0; i < by->ncuts; i++)
	{
		const Term *term = package->terms[i];

		if (term == NULL)
			continue;
		if (OidIsValid(term->partition))
			return term->partition == leaf->relid ||
				   !list_member_oid(get_partition_ancestors(leaf->relid),
									by->source);
		foreach(lc, leaf->bounds)
		{
			Filter *bound = lfirst(lc);

			if (same_keys(bound->keys, by->cuts[i].keys) &&
				(bound->term == NULL ||
				 !terms_overlap(bound->keys, bound->term, term)))
				return false;
		}
	}
	return true;
}

/* Of several packages, the one that has gone worst speaks for the partition. */
static void
take_outcome(Search *search, Leaf *leaf, const char *status)
{
	search->unknown -= leaf->run_id == 0;
	leaf->run_id = search->run_id;
	if (leaf->status == NULL ||
		strcmp(status, status_names[STATUS_FAILED]) == 0 ||
		strcmp(leaf->status, status_names[STATUS_SUCCEEDED]) == 0)
		leaf->status = status;
}

static void
examine_run(void *arg)
{
	Search *search = arg;
	Run *run = run_load(search->run_id);
	List *statuses = query_texts(
		psprintf("SELECT status FROM partexec.package_states(" INT64_FORMAT
				 ") ORDER BY partition_id",
				 run->id));
	List *packages;
	ListCell *package;
	ListCell *status;
	ListCell *lc;

	if (run->plan.partitioning == NULL)
		return;
	partitioning_open(run->plan.partitioning);
	packages = packages_read(
		package_reader_create(run->id, run->plan.partitioning, NULL),
		run->plan.section.first_package, run->plan.packages);
	statuses = list_copy_tail(statuses, run->plan.section.first_package);
	packages_sort_by_id(packages);

	forboth(package, packages, status, statuses)
	{
		CHECK_FOR_INTERRUPTS();
		foreach(lc, search->leaves)
		{
			Leaf *leaf = lfirst(lc);

			if ((leaf->run_id == 0 || leaf->run_id == run->id) &&
				may_reach(run->plan.partitioning, lfirst(package), leaf))
				take_outcome(search, leaf, lfirst(status));
		}
	}
}

/* A run whose source is gone, or closed to the user, tells nothing. */
static void
find_last_runs(Oid parent, List *leaves)
{
	Search search = {leaves, list_length(leaves)};
	ListCell *lc;

	foreach(
		lc,
		query_texts(psprintf(
			"SELECT r.run_id::text FROM partexec.runs r WHERE target = %s"
			" OR target IS NULL AND (partexec.describe(partitioning)).source"
			" = '%u'::oid ORDER BY r.run_id DESC LIMIT %d",
			quote_literal_cstr(relation_sql_name(parent)), parent, MAX_RUNS)))
	{
		ErrorData *error;

		search.run_id = pg_strtoint64(lfirst(lc));
		error = try_in_subtransaction(examine_run, &search);
		if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) !=
								 ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
			ReThrowError(error);
		if (search.unknown == 0)
			break;
	}
}

PG_FUNCTION_INFO_V1(partexec_partition_states);
Datum
partexec_partition_states(PG_FUNCTION_ARGS)
{
	Managed *table = managed_find(PG_GETARG_OID(0));
	int nestlevel;
	List *leaves;
	ListCell *lc;

	InitMaterializedSRF(fcinfo, 0);
	if (table == NULL || !may_see(table->relid))
		PG_RETURN_VOID();

	nestlevel = portable_settings_push();
	setting_push("search_path", "pg_catalog, pg_temp");
	leaves = find_leaves(table->relid, NIL);
	find_last_runs(table->relid, leaves);
	foreach(lc, leaves)
	{
		Leaf *leaf = lfirst(lc);
		CatalogRow row = {0};

		row_set(&row, 0, ObjectIdGetDatum(leaf->relid));
		row_set(&row, 1, Int32GetDatum(foreach_current_index(lc) + 1));
		row_set_text(&row, 2, selection_of(leaf));
		row_set(&row, 3, Int64GetDatum(row_limit(table->max_rows)));
		row_set_unless_zero(&row, 4, Int64GetDatum(leaf->run_id));
		row_set_text(&row, 5, leaf->status);
		row_return(&row, fcinfo);
	}
	settings_pop(nestlevel);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(partexec_partition_rows);
Datum
partexec_partition_rows(PG_FUNCTION_ARGS)
{
	Oid partition = PG_GETARG_OID(0);

	if (get_rel_relkind(partition) != RELKIND_RELATION ||
		!get_rel_relispartition(partition) ||
		!may_see(llast_oid(get_partition_ancestors(partition))))
		PG_RETURN_NULL();
	PG_RETURN_INT64(capacity_rows_from(partition, 0));
}
