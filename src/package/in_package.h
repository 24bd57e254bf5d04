/*
 * in_package.h
 *	  Turning calls of in_package() into plain predicates.
 */
#ifndef PARTEXEC_IN_PACKAGE_H
#define PARTEXEC_IN_PACKAGE_H

#include "nodes/parsenodes.h"

extern bool calls_in_package(Query *statement);
extern bool selects_by_in_package(Query *statement,
								  bool source_can_be_selected);
extern bool is_in_package_call(Node *node);
extern void ignore_in_package(Query *statement);
extern bool asks_for_package(Query *statement);
extern List *expand_in_package(Query *statement);

#endif
