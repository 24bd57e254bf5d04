/*
 * maintenance.h
 *	  VACUUM, ANALYZE, REINDEX and CREATE INDEX, one partition at a time.
 */
#ifndef PARTEXEC_MAINTENANCE_H
#define PARTEXEC_MAINTENANCE_H

#include "run/prepare/script.h"

extern Node *maintenance_statement(const Script *script);
extern bool maintenance_commits(Node *statement);
extern Partitioning *maintenance_partitioning(const Run *run, Node *statement);
extern List *maintenance_packages(Run *run, Node *statement, List *packages);
extern void maintain_package(const Run *run, Node *statement,
							 const Package *package);
extern void maintain_parent(Run *run, Node *statement);

#endif
