/*
 * in_package.h
 *	  Turning calls of in_package() into plain predicates.
 */
#ifndef PARTEXEC_IN_PACKAGE_H
#define PARTEXEC_IN_PACKAGE_H

#include "package/independence.h"

extern bool calls_in_package(Query *statement);
extern bool selects_by_in_package(Query *statement, const SourceUse *use);
extern void ignore_in_package(Query *statement);
extern bool asks_for_package(Query *statement);
extern List *expand_in_package(Query *statement);

#endif
