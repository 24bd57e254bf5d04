/*
 * parallel.c
 *	  Setting up the server's parallel workers for a function of this library.
 */
#include "postgres.h"

#include "access/xact.h"

#include "support/parallel.h"

/* Something for the workers to read, before there is shared memory for it. */
typedef struct Offer
{
	uint64 key;
	const void *data;
	Size size;
} Offer;

/* "data" is NULL if the caller fills the space itself. */
List *
parallel_offer(List *offers, uint64 key, const void *data, Size size)
{
	Offer *offer = palloc(sizeof(Offer));

	*offer = (Offer){key, data, size};
	return lappend(offers, offer);
}

List *
parallel_offer_text(List *offers, uint64 key, const char *text)
{
	return parallel_offer(offers, key, text, strlen(text) + 1);
}

/*
 * Enter parallel mode, with the offers in the context's table of contents.  The
 * workers get the active snapshot, and are still to be launched.
 */
ParallelContext *
parallel_begin(const char *function, int workers, List *offers)
{
	ParallelContext *context;
	ListCell *lc;

	EnterParallelMode();
	context = CreateParallelContext("$libdir/partexec", function, workers);
	foreach(lc, offers)
		shm_toc_estimate_chunk(&context->estimator,
							   ((Offer *) lfirst(lc))->size);
	shm_toc_estimate_keys(&context->estimator, list_length(offers));
	InitializeParallelDSM(context);

	foreach(lc, offers)
	{
		Offer *offer = lfirst(lc);
		void *space = shm_toc_allocate(context->toc, offer->size);

		if (offer->data != NULL)
			memcpy(space, offer->data, offer->size);
		shm_toc_insert(context->toc, offer->key, space);
	}
	return context;
}

void
parallel_end(ParallelContext *context)
{
	DestroyParallelContext(context);
	ExitParallelMode();
}
