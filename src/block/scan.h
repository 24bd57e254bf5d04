/*
 * scan.h
 *	  PartExecBlock: the plan node of a block.
 *
 * Its custom_exprs hold the call of partexec.query(), of which only the
 * arguments are evaluated.  Its custom_scan_tlist has all of the block's
 * columns, in their order.
 */
#ifndef PARTEXEC_SCAN_H
#define PARTEXEC_SCAN_H

#include "nodes/extensible.h"

enum BlockPrivate
{
	BLOCK_ALONE,  /* Boolean: may the statement run in parallel mode? */
	BLOCK_COLUMNS /* the columns' names */
};

extern const CustomScanMethods block_scan_methods;

#endif
