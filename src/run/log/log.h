/*
 * log.h
 *	  A run's packages, and the log of what became of them.
 */
#ifndef PARTEXEC_LOG_H
#define PARTEXEC_LOG_H

#include "run/run.h"

/*
 * Packages are stored in the order in which they are to run.  A package's place
 * in that order, from zero, is its ordinal.
 */
typedef struct PackageReader
{
	int64 run_id;
	const Partitioning *partitioning; /* open, or NULL to leave out the terms */
	Snapshot snapshot;				  /* NULL for the latest */
	MemoryContext context;			  /* of the chunk */
	int chunk;
	List *texts;
} PackageReader;

typedef struct LogEntry
{
	int partition_id;
	Status status;
	int attempts;
	int64 rows;
	int64 rows_deleted;
	int pid;
	TimestampTz started;
	TimestampTz finished;
	Failure failure;
} LogEntry;

/* packages.c */
extern void filters_store(const Run *run, List *filters);
extern void packages_number(const Run *run, List *packages);
extern void packages_store(Run *run, List *packages);
extern void packages_forget(Run *run);
extern PackageReader *package_reader_create(int64 run_id,
											const Partitioning *partitioning,
											Snapshot snapshot);
extern Package *package_read(PackageReader *reader, int ordinal);
extern List *packages_read(PackageReader *reader, int first, int end);
extern List *filters_load(const Run *run);

/* log.c */
extern bool log_find(int64 run_id, int partition_id, LogEntry *entry);
extern void log_write(int64 run_id, const LogEntry *entry, bool is_first);
extern void log_reset(int64 run_id, const LogEntry *entry);
extern void log_reset_unsuccessful(int64 run_id);
extern void log_delete_after(int64 run_id, int partition_id);
extern List *log_entries(int64 run_id, Snapshot snapshot);
extern Tally log_tally(int64 run_id, Snapshot snapshot,
					   LogEntry *first_failure);
extern Failure failure_of_error(const ErrorData *error);

/* messages.c */
extern void messages_init(void);
extern void messages_capture(MemoryContext context, bool also_to_client);
extern void messages_end_capture(void);
extern void messages_add(const ErrorData *error);
extern void messages_store(int64 run_id, int partition_id);
extern void messages_store_error(int64 run_id, const ErrorData *error);
extern void messages_forget(void);

#endif
