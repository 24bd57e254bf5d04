/*
 * block.h
 *	  Blocks: part of a query, run once for each package.
 */
#ifndef PARTEXEC_BLOCK_H
#define PARTEXEC_BLOCK_H

extern void block_init(void);

#endif
