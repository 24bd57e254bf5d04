/*
 * reads.h
 *	  Which relations a rewritten statement reads, and what else it reaches.
 */
#ifndef PARTEXEC_READS_H
#define PARTEXEC_READS_H

#include "nodes/parsenodes.h"

extern Bitmapset *entries_read(Query *query);
extern List *relations_read(Query *statement);
extern int overlapping_reads(Query *statement, Oid relid);
extern bool reads_relation(Query *statement, Oid relid);
extern bool relations_overlap(Oid a, Oid b);
extern const char *reads_own_writes(Query *statement);

extern bool reads_foreign_table(Query *statement);
extern Oid temporary_table_read(Query *statement);
extern List *relations_beneath(Oid relid);
extern bool any_overlaps(List *relids, Oid relid);

extern List *domain_checks(Oid domain);
extern bool function_may_read(Oid function);
extern bool has_hidden_reads(Node *node);
extern bool could_see_own_writes(Node *node);

#endif
