/*
 * table.c
 *	  Managed tables.
 */
#include "postgres.h"

#include "table/table.h"

void
table_init(void)
{
}
