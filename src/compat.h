/*
 * compat.h
 *	  Differences between the versions of the server.
 */
#ifndef PARTEXEC_COMPAT_H
#define PARTEXEC_COMPAT_H

#include "catalog/pg_class.h"
#include "nodes/parsenodes.h"
#include "storage/buffile.h"
#include "utils/backend_status.h"
#include "utils/guc_tables.h"

/* The table or view behind an entry of a rewritten query, or InvalidOid. */
static inline Oid
rte_relation(const RangeTblEntry *rte)
{
	/* The query of a view begins with an entry for the view itself. */
	if (rte->rtekind == RTE_SUBQUERY && rte->subquery != NULL &&
		rte->subquery->rtable != NIL)
	{
		const RangeTblEntry *first = linitial(rte->subquery->rtable);

		if (first->rtekind == RTE_RELATION && first->relkind == RELKIND_VIEW)
			return first->relid;
	}
	return rte->rtekind == RTE_RELATION ? rte->relid : InvalidOid;
}

/* The role whose rights apply to a table's entry, if not the current user. */
static inline Oid
rte_check_as_user(const Query *query, const RangeTblEntry *rte)
{
	return rte->checkAsUser;
}

/* Read all of "size" bytes.  Returns false at the end of the file, if allowed.
 */
static inline bool
buffile_read(BufFile *file, void *data, size_t size, bool may_end)
{
	size_t got = BufFileRead(file, data, size);

	if (got != size && (got > 0 || !may_end))
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read from a temporary file"));
	return got > 0;
}

/* Entry number n, from 1, of this transaction's view of pg_stat_activity. */
static inline PgBackendStatus *
backend_status(int n)
{
	return &pgstat_fetch_stat_local_beentry(n)->backendStatus;
}

static inline struct config_generic **
all_settings(int *count)
{
	*count = GetNumConfigOptions();
	return get_guc_variables();
}

#endif
