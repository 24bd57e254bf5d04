/*
 * pushdown.h
 *	  Push-down of filters and join keys.
 */
#ifndef PARTEXEC_PUSHDOWN_H
#define PARTEXEC_PUSHDOWN_H

extern void pushdown_init(void);

#endif
