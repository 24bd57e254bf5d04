/*
 * table.h
 *	  Managed tables.
 */
#ifndef PARTEXEC_TABLE_H
#define PARTEXEC_TABLE_H

extern void table_init(void);

#endif
