/*
 * fetch.h
 *	  Running shipments on their foreign servers, all servers at once.
 */
#ifndef PARTEXEC_REMOTE_FETCH_H
#define PARTEXEC_REMOTE_FETCH_H

#include "executor/tuptable.h"

#include "remote/ship.h"

typedef struct Remotes Remotes;

extern Remotes *remotes_begin(List *shipments, TupleDesc columns,
							  int64 max_rows);
extern void remotes_dispatch(Remotes *remotes);
extern bool remotes_next(Remotes *remotes, TupleTableSlot *row);
extern void remotes_end(Remotes *remotes);

#endif
