/*
 * survey.h
 *	  The making of a footprint, for footprint.c, effects.c and bodies.c alone.
 */
#ifndef PARTEXEC_SURVEY_H
#define PARTEXEC_SURVEY_H

#include "analysis/footprint.h"

typedef struct Survey
{
	Footprint *footprint;
	bool in_depth;
	List *queries; /* the enclosing ones, innermost first */

	/* On whose account the accesses are that are found now. */
	Cause cause;
	const char *agent;
	bool in_trigger;
	bool in_any_schema; /* its search path may differ from the current one */

	/* For CAUSE_STABLE and CAUSE_VOLATILE, the functions already followed. */
	List **followed;
} Survey;

/* footprint.c */
extern void survey_node(const Survey *survey, Node *node);
extern Access *survey_access(const Survey *survey, Oid relid, CmdType command);

/* effects.c */
extern void survey_hidden_read(const Survey *survey, Oid relid);
extern void survey_hidden_write(const Survey *survey, Oid relid,
								CmdType command, Bitmapset *columns,
								Oid foreign_key);
extern void survey_effects(const Survey *survey, Access *write);

/* bodies.c */
extern void survey_function(const Survey *outer, Oid function);
extern void survey_text(const Survey *survey, const char *text);
extern void survey_unknown(const Survey *survey);
extern Bitmapset *columns_set_by_trigger(Oid function, Oid relid,
										 char **arguments, int count);

#endif
