/*
 * share.h
 *	  One package's share of a block, and the ways to compute shares.
 */
#ifndef PARTEXEC_SHARE_H
#define PARTEXEC_SHARE_H

#include "block/statement.h"
#include "executor/tuptable.h"
#include "foreign/foreign.h"
#include "routing/routing.h"
#include "tcop/dest.h"
#include "utils/snapshot.h"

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
	uint64 bytes; /* received from a foreign server */
	double milliseconds;
} Outcome;

typedef struct Share
{
	Package *package;
	UserMapping *mapping;  /* of the server that computes it, or NULL */
	char *remote_sql;	   /* what that server is sent */
	const char *why_local; /* if it reads foreign tables all the same */
	Outcome outcome;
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

/* remote.c: shares that foreign servers compute */
typedef struct Remotes Remotes;

extern Remotes *remotes_begin(List *shares, TupleDesc columns, int64 max_rows);
extern void remotes_dispatch(Remotes *remotes);
extern bool remotes_next(Remotes *remotes, TupleTableSlot *row);
extern void remotes_end(Remotes *remotes);

/* ship.c */
extern void ship_share(Share *share, Query *statement);
extern Share *ship_package(const Job *job, Package *package);

/* count.c */
extern bool job_needs_count(const Job *job);
extern void check_remote_selections(const Job *job, List *shares);

/* leaves.c */
extern List *leaves_read(Query *query, Node *item, int rti);

/* shippable.c */
extern bool is_postgres_fdw(const ForeignServer *server);
extern const char *server_obstacle(const ForeignServer *server);
extern const char *query_obstacle(Query *query, const ForeignServer *server);
extern Node *shippable_filters(Node *filters, const ForeignServer *server);
extern const char *option_value(List *options, const char *name,
								const char *otherwise);

#endif
