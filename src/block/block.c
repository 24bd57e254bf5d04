/*
 * block.c
 *	  Blocks: part of a query, run once for each package.
 */
#include "postgres.h"

#include "block/block.h"

void
block_init(void)
{
}
