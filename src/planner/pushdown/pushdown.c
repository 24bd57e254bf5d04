/*
 * pushdown.c
 *	  Push-down of filters and join keys.
 */
#include "postgres.h"

#include "planner/pushdown/pushdown.h"

void
pushdown_init(void)
{
}
