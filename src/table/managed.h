/*
 * managed.h
 *	  A managed table: its settings, and one command's work on it.
 */
#ifndef PARTEXEC_MANAGED_H
#define PARTEXEC_MANAGED_H

#include "partitioning/package.h"

#define MAX_PARTITIONS 10000

typedef struct Managed
{
	Oid relid;
	Oid definer; /* whose rights and lists the definition uses */
	Partitioning *partitioning;
	int ahead;		 /* -1 if not given */
	char *retention; /* an interval or a number, or NULL */
	bool drops_expired;
	int64 max_rows; /* zero if not given */
	bool splits;

	/* The rest lasts for one attempt at a command. */
	bool dry_run;
	bool extends;			/* it adds to the partitions that there are */
	List *listed[MAX_CUTS]; /* the packages of by_query and by_list */
	List *notices;			/* sent once the attempt has succeeded */
	List *warnings;
	bool locked;   /* readers are shut out already */
	bool gave_way; /* the attempt has failed so that others can go on */
	bool is_retry;
} Managed;

typedef void (*TableAction)(Managed *table, void *arg);

/* managed.c */
extern Managed *managed_find(Oid relid);
extern Managed *managed_load(Oid relid);
extern List *managed_relids(void);
extern void managed_store(const Managed *table);
extern void managed_forget(Oid relid);
extern int64 managed_hard_limit(const Managed *table);
extern char *managed_time_zone(const Managed *table);

/* work.c */
extern Oid relation_owner(Oid relid);
extern void table_claim(Oid relid, const char *command);
extern void table_work(Managed *table, TableAction action, void *arg);
extern void table_report(Managed *table, const char *done, const char *planned,
						 const char *what);
extern List *query_texts(const char *query);
extern List *query_oids(const char *query);
extern char *oids_sql(List *oids);
extern void run_generated(const char *query);

/* locks.c */
extern void lock_reserve(List *relids);
extern void lock_out(Managed *table, List *relids, bool also_readers);
extern void lock_upgrade(Managed *table, List *relids, long patience_ms);

/* maintain.c */
extern void table_manage(Managed *table, void *arg);
extern void table_maintain(Managed *table, void *arg);

#endif
