/*
 * expression.h
 *	  Keys that are expressions: reading, checking and storing them.
 */
#ifndef PARTEXEC_EXPRESSION_H
#define PARTEXEC_EXPRESSION_H

#include "nodes/primnodes.h"

/* An expression in the form that a definition keeps. */
typedef struct StoredExpression
{
	char *text;	   /* SQL in which $1, $2 and so on stand for columns */
	List *attnums; /* the source's column for each of these parameters */
} StoredExpression;

extern Expr *expression_from_user(Oid source, const char *text, char **problem);
extern StoredExpression *expression_store(Oid source, Expr *expr);
extern Expr *expression_load(Oid source, const StoredExpression *stored);
extern bool stored_expressions_equal(const StoredExpression *a,
									 const StoredExpression *b);
extern char *stored_expression_sql(Oid source, const StoredExpression *stored);

extern List *expression_columns(Expr *expr);
extern Expr *expression_with_columns(Expr *expr, List *columns);
extern char *expression_sql(Oid relid, Expr *expr);
extern char *expression_name(Oid source, Expr *expr);
extern int expression_settings_push(void);

#endif
