/*
 * local.c
 *	  Partition-local execution of windows and aggregates.
 */
#include "postgres.h"

#include "planner/local/local.h"

void
local_execution_init(void)
{
}
