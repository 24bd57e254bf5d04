/*
 * relations.h
 *	  Which relations, and which of their columns, hold the same data.
 *
 * A set of columns has attribute numbers, and ALL_COLUMNS stands for every one.
 */
#ifndef PARTEXEC_RELATIONS_H
#define PARTEXEC_RELATIONS_H

#include "nodes/bitmapset.h"
#include "nodes/primnodes.h"

#define ALL_COLUMNS 0

extern bool relations_overlap(Oid a, Oid b);
extern bool any_overlaps(List *relids, Oid relid);
extern bool has_member_with(Oid relid, char (*property)(Oid), char value);

extern AttrNumber same_column(Oid from, AttrNumber attnum, Oid to);
extern Bitmapset *same_columns(Oid from, const Bitmapset *columns, Oid to);
extern bool columns_overlap(Oid a, const Bitmapset *of_a, Oid b,
							const Bitmapset *of_b);
extern Bitmapset *add_column(Bitmapset *columns, AttrNumber attnum);
extern Bitmapset *columns_in(Node *expr, Index rti);
extern Bitmapset *column_set(List *attnums);
extern Var *column_var(Oid relid, Index rti, AttrNumber attnum);
extern int columns_of_relation(Oid relid);

#endif
