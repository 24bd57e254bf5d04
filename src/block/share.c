/*
 * share.c
 *	  One package's share of a block, whether it is computed here or elsewhere.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "block/share.h"

/*
 * Decide whether a foreign server can compute a shipment's package of a job.
 * A block may have many packages, so the query trees of each are freed.
 */
static void
ship_package(const Job *job, Shipment *shipment)
{
	CurrentPackage current = {.owner = GetUserId(),
							  .partitioning = job->partitioning,
							  .package = shipment->package};
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "partexec shipping", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	bool tied;

	ship_query(shipment,
			   statement_for_package(job->statement, &current, &tied));
	MemoryContextSwitchTo(old);

	if (shipment->why_local != NULL)
		shipment->why_local = pstrdup(shipment->why_local);
	if (shipment->mapping != NULL)
	{
		shipment->mapping = GetUserMapping(shipment->mapping->userid,
										   shipment->mapping->serverid);
		shipment->sql = pstrdup(shipment->sql);
	}
	MemoryContextDelete(scratch);
}

/* Make a package's share of a job.  Without may_ship, it is computed here. */
Share *
share_for_package(const Job *job, Package *package, bool may_ship)
{
	Share *share = palloc0(sizeof(Share));

	share->package = package;
	share->shipment.package = package;
	if (may_ship)
		ship_package(job, &share->shipment);
	return share;
}

/* Where a share has been computed so far, and with what result. */
Outcome
share_outcome(const Share *share)
{
	const Shipment *shipment = &share->shipment;

	if (!shipment->sent)
		return share->outcome;
	return (Outcome){.place = PLACE_SERVER,
					 .rows = shipment->rows,
					 .milliseconds = shipment->milliseconds};
}
