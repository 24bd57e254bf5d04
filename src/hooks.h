/*
 * hooks.h
 *	  The hooks into the server's planner and executor.
 */
#ifndef PARTEXEC_HOOKS_H
#define PARTEXEC_HOOKS_H

extern void hooks_install(void);

#endif
