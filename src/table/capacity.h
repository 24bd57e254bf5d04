/*
 * capacity.h
 *	  The limit on the rows of a stored partition.
 */
#ifndef PARTEXEC_CAPACITY_H
#define PARTEXEC_CAPACITY_H

#include "table/managed.h"

#define LIMIT_TRIGGER "partexec_row_limit"

extern void capacity_install(const Managed *table);
extern bool capacity_needs_repair(Oid relid);
extern void capacity_remove(Oid relid);
extern int64 capacity_rows_from(Oid partition, int64 threshold);
extern void capacity_check(const Managed *table, Oid relid);

#endif
