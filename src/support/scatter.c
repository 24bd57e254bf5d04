/*
 * scatter.c
 *	  Records scattered into buckets on shared files.
 *
 * A file is a series of chunks, then a directory entry per bucket, then a
 * trailer.  A chunk is whole records of one bucket, followed by a link to that
 * bucket's previous chunk.  The directory links to the last one, so memory does
 * not grow with the file.  BufFile is not used, because it would cut every
 * read and write into single blocks.
 */
#include "postgres.h"

#include <fcntl.h>

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "support/scatter.h"

#define MAX_BUCKET_BUFFER ((Size) 32 * 1024)
#define MAX_OUTPUT_BUFFER ((Size) 256 * 1024)
#define TRAILER_MAGIC 0x53434154

typedef struct ChunkLink
{
	uint64 offset;
	uint64 size; /* of the records; 0 if there is no such chunk */
} ChunkLink;

typedef struct DirectoryEntry
{
	ChunkLink last;
	ScatterSize total;
} DirectoryEntry;

typedef struct Trailer
{
	uint32 nbuckets;
	uint32 magic;
} Trailer;

struct ScatterWriter
{
	ScatterBuffers buffers; /* must be first */
	MemoryContext context;
	File file;
	int nbuckets;
	DirectoryEntry *directory;

	char *large; /* a record that fits no buffer, not yet written */
	Size large_size;
	int large_bucket;

	char *output; /* gathers chunks into large writes */
	Size output_size;
	Size output_used;
	uint64 written;
};

typedef struct ScatterFile
{
	File file;
	uint32 nbuckets;
	uint64 directory; /* its offset */
	ChunkLink next;	  /* of the open bucket */
} ScatterFile;

struct ScatterReader
{
	MemoryContext context;
	char *chunk;
	Size capacity;
	uint64 unread; /* bytes of the open bucket that are still in the files */
	int current;
	int nfiles;
	ScatterFile files[FLEXIBLE_ARRAY_MEMBER];
};

static void
file_name(char *result, const char *name, int participant)
{
	snprintf(result, MAXPGPATH, "%s.%d", name, participant);
}

static File
create_file(FileSet *fileset, const char *name, int participant)
{
	char path[MAXPGPATH];

	if (fileset == NULL)
	{
		PrepareTempTablespaces();
		return OpenTemporaryFile(false);
	}
	file_name(path, name, participant);
	return FileSetCreate(fileset, path);
}

static void
flush_output(ScatterWriter *writer)
{
	int size = (int) writer->output_used;

	CHECK_FOR_INTERRUPTS();
	if (FileWrite(writer->file, writer->output, size, (off_t) writer->written,
				  WAIT_EVENT_BUFFILE_WRITE) != size)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m",
					   FilePathName(writer->file)));
	writer->written += size;
	writer->output_used = 0;
}

static void
append(ScatterWriter *writer, const void *data, Size size)
{
	const char *from = data;

	while (size > 0)
	{
		Size part = Min(size, writer->output_size - writer->output_used);

		memcpy(writer->output + writer->output_used, from, part);
		writer->output_used += part;
		from += part;
		size -= part;
		if (writer->output_used == writer->output_size)
			flush_output(writer);
	}
}

static void
append_chunk(ScatterWriter *writer, int bucket, const char *records, Size size,
			 uint32 rows)
{
	DirectoryEntry *entry = &writer->directory[bucket];
	ChunkLink link = {writer->written + writer->output_used, size};

	append(writer, records, size);
	append(writer, &entry->last, sizeof(ChunkLink));
	entry->last = link;
	entry->total.rows += rows;
	entry->total.bytes += size;
}

static void
flush_bucket(ScatterWriter *writer, int bucket)
{
	ScatterFill *fill = &writer->buffers.fills[bucket];

	if (fill->bytes > 0)
		append_chunk(writer, bucket,
					 writer->buffers.data + bucket * writer->buffers.size,
					 fill->bytes, fill->rows);
	fill->bytes = fill->rows = 0;
}

static void
flush_large_record(ScatterWriter *writer)
{
	if (writer->large == NULL)
		return;
	append_chunk(writer, writer->large_bucket, writer->large,
				 writer->large_size, 1);
	pfree(writer->large);
	writer->large = NULL;
}

ScatterWriter *
scatter_begin_write(FileSet *fileset, const char *name, int participant,
					int nbuckets, Size budget)
{
	ScatterWriter *writer = palloc0(sizeof(ScatterWriter));
	Size share;

	writer->context = CurrentMemoryContext;
	writer->nbuckets = nbuckets;
	writer->directory = palloc0(nbuckets * sizeof(DirectoryEntry));
	writer->buffers.fills = palloc0(nbuckets * sizeof(ScatterFill));

	writer->output_size =
		Max(BLCKSZ, TYPEALIGN_DOWN(BLCKSZ, Min(budget / 4, MAX_OUTPUT_BUFFER)));
	writer->output = palloc(writer->output_size);

	/* An odd number of cache lines spreads the buffers over the cache. */
	share = (budget - Min(budget, writer->output_size)) / Max(nbuckets, 1);
	share = Min(share, MAX_BUCKET_BUFFER);
	writer->buffers.size =
		share >= 1024 ? TYPEALIGN_DOWN(128, share) - 64 : MAXALIGN_DOWN(share);
	writer->buffers.data =
		palloc_extended(nbuckets * writer->buffers.size, MCXT_ALLOC_HUGE);

	writer->file = create_file(fileset, name, participant);
	return writer;
}

char *
scatter_reserve_slowly(ScatterWriter *writer, int bucket, Size size)
{
	if (size <= writer->buffers.size)
	{
		flush_bucket(writer, bucket);
		writer->buffers.fills[bucket] = (ScatterFill){size, 1};
		return writer->buffers.data + bucket * writer->buffers.size;
	}

	flush_large_record(writer);
	writer->large = MemoryContextAllocHuge(writer->context, size);
	writer->large_size = size;
	writer->large_bucket = bucket;
	return writer->large;
}

/* Complete the file, which stays open, and free the writer. */
static uint64
finish_file(ScatterWriter *writer)
{
	Trailer trailer = {writer->nbuckets, TRAILER_MAGIC};
	uint64 written;

	flush_large_record(writer);
	for (int bucket = 0; bucket < writer->nbuckets; bucket++)
		flush_bucket(writer, bucket);
	append(writer, writer->directory,
		   writer->nbuckets * sizeof(DirectoryEntry));
	append(writer, &trailer, sizeof(trailer));
	if (writer->output_used > 0)
		flush_output(writer);
	written = writer->written;

	pfree(writer->directory);
	pfree(writer->buffers.fills);
	pfree(writer->buffers.data);
	pfree(writer->output);
	pfree(writer);
	return written;
}

uint64
scatter_end_write(ScatterWriter *writer)
{
	File file = writer->file;
	uint64 written = finish_file(writer);

	FileClose(file);
	return written;
}

static void
report_damage(File file)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("temporary file \"%s\" is incomplete", FilePathName(file)));
}

static void
read_exactly(File file, void *destination, Size size, uint64 offset)
{
	char *to = destination;

	while (size > 0)
	{
		int done = FileRead(file, to, (int) Min(size, MaxAllocSize),
							(off_t) offset, WAIT_EVENT_BUFFILE_READ);

		if (done < 0)
			ereport(
				ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(file)));
		if (done == 0)
			report_damage(file);
		to += done;
		offset += done;
		size -= done;
	}
}

static void
locate_directory(ScatterFile *file)
{
	off_t size = FileSize(file->file);
	Trailer trailer;

	if (size < (off_t) sizeof(trailer))
		report_damage(file->file);
	read_exactly(file->file, &trailer, sizeof(trailer), size - sizeof(trailer));
	if (trailer.magic != TRAILER_MAGIC)
		report_damage(file->file);

	file->nbuckets = trailer.nbuckets;
	file->directory =
		size - sizeof(trailer) - trailer.nbuckets * sizeof(DirectoryEntry);
}

static ScatterReader *
make_reader(int nparticipants)
{
	ScatterReader *reader = palloc0(offsetof(ScatterReader, files) +
									nparticipants * sizeof(ScatterFile));

	reader->context = CurrentMemoryContext;
	reader->nfiles = nparticipants;
	reader->capacity = MAX_BUCKET_BUFFER + sizeof(ChunkLink);
	reader->chunk = palloc(reader->capacity);
	return reader;
}

ScatterReader *
scatter_begin_read(FileSet *fileset, const char *name, int nparticipants)
{
	ScatterReader *reader = make_reader(nparticipants);

	for (int i = 0; i < nparticipants; i++)
	{
		ScatterFile *file = &reader->files[i];
		char path[MAXPGPATH];

		file_name(path, name, i);
		file->file = FileSetOpen(fileset, path, O_RDONLY);
		if (file->file <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not open temporary file \"%s\": %m", path));
		locate_directory(file);
	}
	return reader;
}

ScatterReader *
scatter_read_back(ScatterWriter *writer)
{
	ScatterReader *reader = make_reader(1);

	reader->files[0].file = writer->file;
	finish_file(writer);
	locate_directory(&reader->files[0]);
	return reader;
}

ScatterSize
scatter_open_bucket(ScatterReader *reader, int bucket)
{
	ScatterSize total = {0, 0};

	for (int i = 0; i < reader->nfiles; i++)
	{
		ScatterFile *file = &reader->files[i];
		DirectoryEntry entry;

		if ((uint32) bucket >= file->nbuckets)
			elog(ERROR, "bucket %d does not exist", bucket);
		read_exactly(file->file, &entry, sizeof(entry),
					 file->directory + bucket * sizeof(entry));
		file->next = entry.last;
		total.rows += entry.total.rows;
		total.bytes += entry.total.bytes;
	}
	reader->current = 0;
	reader->unread = total.bytes;
	return total;
}

/* The file that holds the open bucket's next chunk, or NULL. */
static ScatterFile *
file_with_chunk(ScatterReader *reader)
{
	CHECK_FOR_INTERRUPTS();
	for (; reader->current < reader->nfiles; reader->current++)
	{
		if (reader->files[reader->current].next.size > 0)
			return &reader->files[reader->current];
	}
	return NULL;
}

/* The destination must have room for the link as well. */
static void
read_chunk(ScatterReader *reader, ScatterFile *file, char *destination)
{
	Size size = file->next.size;

	if (size > reader->unread)
		report_damage(file->file);
	read_exactly(file->file, destination, size + sizeof(ChunkLink),
				 file->next.offset);
	memcpy(&file->next, destination + size, sizeof(ChunkLink));
	reader->unread -= size;
}

static char *
buffer_chunk(ScatterReader *reader, ScatterFile *file)
{
	if (file->next.size + sizeof(ChunkLink) > reader->capacity)
	{
		pfree(reader->chunk);
		reader->capacity = file->next.size + sizeof(ChunkLink);
		reader->chunk =
			MemoryContextAllocHuge(reader->context, reader->capacity);
	}
	read_chunk(reader, file, reader->chunk);
	return reader->chunk;
}

char *
scatter_next_chunk(ScatterReader *reader, Size *size)
{
	ScatterFile *file = file_with_chunk(reader);

	if (file == NULL)
		return NULL;
	*size = file->next.size;
	return buffer_chunk(reader, file);
}

void
scatter_read_bucket(ScatterReader *reader, char *destination)
{
	ScatterFile *file;

	while ((file = file_with_chunk(reader)) != NULL)
	{
		Size size = file->next.size;

		/* A link may land where the next chunk goes, but not past the end. */
		if (size + sizeof(ChunkLink) <= reader->unread)
			read_chunk(reader, file, destination);
		else
			memcpy(destination, buffer_chunk(reader, file), size);
		destination += size;
	}
}

void
scatter_end_read(ScatterReader *reader)
{
	for (int i = 0; i < reader->nfiles; i++)
		FileClose(reader->files[i].file);
	pfree(reader->chunk);
	pfree(reader);
}
