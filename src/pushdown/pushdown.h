/*
 * pushdown.h
 *	  Push-down of filters and join keys.
 */
#ifndef PARTEXEC_PUSHDOWN_H
#define PARTEXEC_PUSHDOWN_H

#include "optimizer/planner.h"

extern void pushdown_init(void);
extern planner_hook_type with_pushdown(planner_hook_type planner);

#endif
