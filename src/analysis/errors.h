/*
 * errors.h
 *	  Could evaluating something on more rows raise an error?
 */
#ifndef PARTEXEC_ERRORS_H
#define PARTEXEC_ERRORS_H

#include "nodes/parsenodes.h"

extern bool can_fail(Node *node, bool params_known);
extern bool can_move(Node *expr, bool params_known);
extern bool can_fail_before_output(Query *query, bool params_known);
extern bool is_safe_comparison(Oid opno);

#endif
