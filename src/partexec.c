/*
 * partexec.c
 *	  Loading of the library: each subsystem's settings and nodes.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "block/block.h"
#include "hooks.h"
#include "local/planner/local.h"
#include "partitioning/limit.h"
#include "pushdown/pushdown.h"
#include "routing/spool.h"
#include "run/log/log.h"
#include "run/schedule/pool.h"
#include "support/trace.h"

PG_MODULE_MAGIC;

bool trace_enabled = false;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	DefineCustomBoolVariable(
		"partexec.trace", "Reports each decision of partexec as a NOTICE.",
		NULL, &trace_enabled, false, PGC_USERSET, 0, NULL, NULL, NULL);

	limit_init();
	local_execution_init();
	pushdown_init();
	block_init();
	spool_init();
	pool_init();
	choose_init();
	messages_init();
	hooks_install();

	MarkGUCPrefixReserved("partexec");
}

/* Calling any function loads the library, so nothing is left to do. */
PG_FUNCTION_INFO_V1(partexec_load);
Datum
partexec_load(PG_FUNCTION_ARGS)
{
	PG_RETURN_VOID();
}
