/*
 * current.h
 *	  The package that this process is working on.
 */
#ifndef PARTEXEC_CURRENT_H
#define PARTEXEC_CURRENT_H

#include "partitioning/predicate.h"

typedef struct CurrentPackage
{
	/* The same for all packages of a run. */
	int64 run_id;
	Oid owner;
	Partitioning *partitioning;
	List *filters;
	bool in_block;
	bool
		is_chosen; /* partexec has chosen the packages, so in_package() is true */
	bool
		may_move_keys; /* its rows are listed or all, whatever their keys become */

	Package *package;
	int attempt;

	/* Set by package_enter(). */
	PackageValues values;
	int shape; /* of the generic predicate in cached plans, or zero */

	/* What planning and execution have found since plans were last dropped. */
	bool consulted;		/* callers reset this one, for each statement */
	bool in_plans;		/* cached plans may hold a predicate */
	uint64 filters_met; /* a bit for each filter that has been applied */
	bool refused;		/* an error would strike every package alike */
} CurrentPackage;

extern CurrentPackage *current_package;

extern bool package_enter(CurrentPackage *current, Package *package,
						  int attempt, bool reuse_plans);
extern void package_leave(void);
extern void within_package(CurrentPackage *current, void (*action)(void *),
						   void *arg);
extern void package_drop_plans(void);

extern Expr *current_predicate(const Operands *operands);
extern Expr *current_filter_predicate(int n, const Operands *operands);
extern int errcode_refused(int sqlstate);

#endif
