/*
 * footprint.h
 *	  What a rewritten statement reads, writes and calls.
 */
#ifndef PARTEXEC_FOOTPRINT_H
#define PARTEXEC_FOOTPRINT_H

#include "nodes/parsenodes.h"

#include "analysis/relations.h"

/* How a statement comes to read or write a relation. */
typedef enum Cause
{
	CAUSE_STATEMENT,   /* the rewritten query names it */
	CAUSE_FOREIGN_KEY, /* an action of a foreign key */
	CAUSE_STABLE,	   /* a function that sees the statement's snapshot */
	CAUSE_VOLATILE	   /* a trigger or a function that takes its own */
} Cause;

/* One reading of a relation, or one kind of change to it. */
typedef struct Access
{
	Oid relid;
	CmdType command;	/* CMD_SELECT, CMD_INSERT, CMD_UPDATE or CMD_DELETE */
	Bitmapset *columns; /* that are read or updated */
	Bitmapset *altered; /* by BEFORE ROW triggers, or as generated columns */
	Cause cause;

	/* For CAUSE_STATEMENT, the entry; for all others, what is at work. */
	Query *query;
	Index rti;
	const char *agent; /* as in: function "f" */
	Oid foreign_key;
} Access;

typedef struct Footprint
{
	/* These are known from the query alone. */
	List *reads;		 /* Accesses, also of views */
	List *writes;		 /* Accesses */
	List *functions;	 /* an OID for each call, also in domains */
	bool is_volatile;	 /* it calls a volatile function */
	bool draws_identity; /* it fills an identity column */
	bool locks_rows;	 /* as by FOR UPDATE */
	bool reads_cte;
	const char *unknown; /* a construct that the analysis does not know */

	/* The rest, and Accesses with other causes, need footprint_in_depth(). */
	List *foreign_keys;		   /* that touch any table that is written */
	const char *row_trigger;   /* a user's, if any can fire */
	bool has_deferred_trigger; /* one of them waits for the commit */
	bool triggers_keep_state;  /* some trigger uses a table or a sequence */
	bool draws; /* it reaches a volatile function in C, other than the clock */
	bool consults;			   /* a user's function asks for the package */
	const char *session_agent; /* what uses the state of the connection */

	/* Users' functions that set such state, or read what a sequence has left there. */
	const char *session_writer;
	const char *session_reader;

	/* What could read, or write, any table at all. */
	const char *unknown_reader; /* under the statement's snapshot */
	const char *unknown_writer;
} Footprint;

/* The names of the functions by which SQL asks for the current package. */
extern const char *const package_functions[];

/* footprint.c */
extern Footprint *footprint_of(Node *node);
extern Footprint *footprint_in_depth(Node *node);
extern Footprint *footprint_of_code(const char *text);
extern Bitmapset *entries_read(Query *query);
extern List *relations_read(Query *statement);
extern int overlapping_reads(Query *statement, Oid relid);
extern bool reads_foreign_table(Query *statement);
extern Oid temporary_table_read(Query *statement);
extern bool may_consult(const Footprint *footprint);
extern bool has_hidden_reads(Node *node);
extern bool could_see_own_writes(Node *node);
extern Bitmapset *columns_assigned(Query *query);
extern bool merge_inserts(Query *query);

/* effects.c */
extern Bitmapset *columns_generated_from(Oid relid, const Bitmapset *columns);

#endif
