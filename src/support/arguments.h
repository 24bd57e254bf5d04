/*
 * arguments.h
 *	  Unpacking of the arguments of SQL-callable functions.
 */
#ifndef PARTEXEC_ARGUMENTS_H
#define PARTEXEC_ARGUMENTS_H

#include "fmgr.h"
#include "nodes/pg_list.h"

extern void require_argument(FunctionCallInfo fcinfo, int n, const char *name);
extern bool argument_given(FunctionCallInfo fcinfo, int n);
extern char *argument_text(FunctionCallInfo fcinfo, int n);
extern char *argument_name(FunctionCallInfo fcinfo, int n,
						   const char *parameter);
extern List *argument_list(FunctionCallInfo fcinfo, int n);
extern List *argument_names(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 argument_count(FunctionCallInfo fcinfo, int n, const char *name,
							int64 min, int64 max, int64 otherwise);
extern int64 argument_milliseconds(FunctionCallInfo fcinfo, int n,
								   const char *name, int64 otherwise);
extern int argument_keyword(FunctionCallInfo fcinfo, int n, const char *name,
							const char *const *keywords, int otherwise);

extern int keyword_index(const char *word, const char *const *keywords);
extern char *loose_spelling(const char *text);

#endif
