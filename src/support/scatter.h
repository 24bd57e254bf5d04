/*
 * scatter.h
 *	  Records scattered into buckets on shared files.
 *
 * Writers are numbered from 0, and each fills one file of a FileSet.  Once all
 * have finished, any process can read any bucket, any number of times.  The
 * order of a bucket's records is unspecified.  One FileSet can hold several
 * scatters under different names.
 *
 * A writer or reader lives in the memory context and the resource owner in
 * which it begins, so it must end in the same transaction.  The files stay
 * until their FileSet is deleted.
 *
 * Records lie back to back, so the caller must be able to tell where each ends.
 */
#ifndef PARTEXEC_SCATTER_H
#define PARTEXEC_SCATTER_H

#include "storage/fileset.h"

typedef struct ScatterWriter ScatterWriter;
typedef struct ScatterReader ScatterReader;

typedef struct ScatterSize
{
	uint64 rows;
	uint64 bytes;
} ScatterSize;

/* Buffers stay within "budget" bytes; each bucket takes 40 bytes besides. */
extern ScatterWriter *scatter_begin_write(FileSet *fileset, const char *name,
										  int participant, int nbuckets,
										  Size budget);

/* Room for a record, to be filled before the next call on this writer. */
static inline char *scatter_reserve(ScatterWriter *writer, int bucket,
									Size size);

/* Returns the size of the finished file. */
extern uint64 scatter_end_write(ScatterWriter *writer);

/*
 * A writer that began with no FileSet has a private file.  This ends it and
 * gives the file's one reader, whose end deletes the file.
 */
extern ScatterReader *scatter_read_back(ScatterWriter *writer);

/* It is an error if one of the participants has not finished its file. */
extern ScatterReader *scatter_begin_read(FileSet *fileset, const char *name,
										 int nparticipants);

/* Go to the start of a bucket, and tell how much it holds. */
extern ScatterSize scatter_open_bucket(ScatterReader *reader, int bucket);

/*
 * The open bucket's next run of whole records; NULL at the
 * end.  The result is MAXALIGNed, and valid until the next call on this reader.
 */
extern char *scatter_next_chunk(ScatterReader *reader, Size *size);

/*
 * Instead of the above: all of a bucket just opened, into room for its bytes.
 */
extern void scatter_read_bucket(ScatterReader *reader, char *destination);

extern void scatter_end_read(ScatterReader *reader);

/* The rest is private, and here only so that scatter_reserve() is inlined. */

typedef struct ScatterFill
{
	uint32 bytes;
	uint32 rows;
} ScatterFill;

typedef struct ScatterBuffers
{
	char *data; /* "size" bytes for each bucket */
	Size size;
	ScatterFill *fills;
} ScatterBuffers;

extern char *scatter_reserve_slowly(ScatterWriter *writer, int bucket,
									Size size);

static inline char *
scatter_reserve(ScatterWriter *writer, int bucket, Size size)
{
	ScatterBuffers *buffers = (ScatterBuffers *) writer;
	ScatterFill *fill = &buffers->fills[bucket];
	Size used = fill->bytes;

	Assert(size > 0);
	if (unlikely(used + size > buffers->size))
		return scatter_reserve_slowly(writer, bucket, size);

	fill->bytes += size;
	fill->rows++;
	return buffers->data + bucket * buffers->size + used;
}

#endif
