/*
 * share.h
 *	  One package's share of a block, and the ways to compute shares.
 */
#ifndef PARTEXEC_SHARE_H
#define PARTEXEC_SHARE_H

#include "executor/tuptable.h"
#include "tcop/dest.h"
#include "utils/snapshot.h"

#include "block/statement.h"
#include "remote/ship.h"
#include "routing/routing.h"

/* What all shares of a block have in common. */
typedef struct Job
{
	const char *text;
	Query *statement;
	Partitioning *partitioning;
	Snapshot snapshot;
	int64 max_rows;
	bool counts_selection; /* a package might select more than max_rows */
	bool opaque;		   /* as in Hazards */
	Spool *spool;		   /* of the source, or NULL */
} Job;

typedef enum Place
{
	PLACE_NONE, /* not begun */
	PLACE_CALLER,
	PLACE_WORKER,
	PLACE_SERVER
} Place;

/* Has no pointers, so that processes can share it. */
typedef struct Outcome
{
	Place place;
	int worker;
	uint64 rows;
	double milliseconds;
} Outcome;

typedef struct Share
{
	Package *package;
	Shipment shipment; /* has a mapping if a foreign server computes it */
	Outcome outcome;   /* unless one does; see share_outcome() */
} Share;

/* local.c: shares that this process computes */
typedef struct LocalShare LocalShare;

extern LocalShare *local_begin(const Job *job, Package *package, int bucket,
							   Outcome *outcome, bool may_go_parallel);
extern bool local_can_stream(const LocalShare *share);
extern TupleTableSlot *local_next(LocalShare *share);
extern void local_send_all(LocalShare *share, DestReceiver *receiver);
extern void local_end(LocalShare *share);
extern Routing local_probe(const Job *job, List *shares);

/* team.c: shares that parallel workers compute */
typedef struct Team Team;

extern Team *team_launch(const Job *job, List *shares, int workers,
						 int *launched);
extern MinimalTuple team_next(Team *team);
extern void team_end(Team *team);

/* share.c */
extern Share *share_for_package(const Job *job, Package *package,
								bool may_ship);
extern Outcome share_outcome(const Share *share);

/* count.c */
extern bool job_needs_count(const Job *job);
extern void check_remote_selections(const Job *job, List *shares);

#endif
