/*
 * cutter.c
 *	  Collecting the pieces of one cut from the keys that a scan finds.
 *
 * A piece is a package before it is subdivided.  All here needs the settings of
 * cut_settings_push().
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "partitioning/cutter.h"
#include "partitioning/listed.h"
#include "support/sql.h"

/* The packages of by_hash: one for each remainder. */
static List *
hash_seeds(const Cut *cut)
{
	List *seeds = NIL;

	if (cut->size > MAX_PACKAGES)
		too_many_packages(psprintf(INT64_FORMAT, cut->size));

	for (int i = 0; i < cut->size; i++)
	{
		Package *seed = package_of_term(palloc0(sizeof(Term)));

		seed->terms[0]->modulus = (int) cut->size;
		seed->terms[0]->remainder = i;
		seeds = lappend(seeds, seed);
	}
	return seeds;
}

/* The packages of by_partition: one for each leaf partition. */
static List *
partition_seeds(Oid source)
{
	List *seeds = NIL;
	ListCell *lc;

	foreach(lc, leaf_partitions(source))
	{
		Oid leaf = lfirst_oid(lc);
		Package *seed = package_of_term(palloc0(sizeof(Term)));

		seed->terms[0]->partition = leaf;
		seed->name = get_rel_namespace(leaf) == get_rel_namespace(source)
						 ? get_rel_name(leaf)
						 : relation_sql_name(leaf);
		seeds = lappend(seeds, seed);
	}
	return seeds;
}

/* Prepare an open cut for cutters.  This runs the query of by_query. */
Pattern *
pattern_create(const Cut *cut, Oid source)
{
	Pattern *pattern = palloc0(sizeof(Pattern));
	ListCell *lc;

	pattern->cut = cut;
	pattern->size = cut->size;

	if (cut->method == METHOD_HASH)
		pattern->seeds = hash_seeds(cut);
	else if (cut->method == METHOD_PARTITION)
		pattern->seeds = partition_seeds(source);
	else if (cut->method == METHOD_QUERY || cut->method == METHOD_LIST)
		pattern->seeds = listed_packages(cut);
	else if (cut->method == METHOD_RANGE)
	{
		pattern->grid = grid_create(cut);
		foreach(lc, grid_spans(pattern->grid))
			pattern->seeds = lappend(pattern->seeds,
									 package_of_term(term_of_span(lfirst(lc))));
	}
	return pattern;
}

/*
 * Make a piece that the router does not know yet, within the limit on packages.
 */
static Piece *
make_piece(Cutter *cutter, Term *term)
{
	Piece *piece = palloc0(sizeof(Piece));

	if (++cutter->pattern->pieces > MAX_PACKAGES)
		too_many_packages(
			psprintf("at least " INT64_FORMAT, cutter->pattern->pieces));
	piece->package.terms[0] = term;
	cutter->pieces = lappend(cutter->pieces, piece);
	return piece;
}

/* Make a piece, and route the keys of its term to it. */
static Piece *
add_piece(Cutter *cutter, Term *term)
{
	Piece *piece = make_piece(cutter, term);

	router_add(cutter->router, term, piece);
	return piece;
}

/* Make a cutter that has a piece for each of the pattern's seeds. */
Cutter *
cutter_create(Pattern *pattern)
{
	Cutter *cutter = palloc0(sizeof(Cutter));
	ListCell *lc;

	cutter->pattern = pattern;
	cutter->router = router_create(pattern->cut->method, pattern->cut->keys);
	cutter->in_order = pattern->cut->method == METHOD_ROWS;
	foreach(lc, pattern->seeds)
	{
		Package *seed = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		add_piece(cutter, seed->terms[0])->package = *seed;
	}
	return cutter;
}

/* The first span of a piece that is neither a hash nor a partition. */
static Span *
span_of_piece(Piece *piece)
{
	return linitial(piece->package.terms[0]->spans);
}

/*
 * The piece of by_rows for a key that arrives in order.  A full piece ends
 * before the next key that differs, so equal keys stay together.
 */
static Piece *
piece_in_order(Cutter *cutter, const NullableDatum *key, int64 rows)
{
	List *keys = cutter->pattern->cut->keys;

	Assert(cutter->in_order && !tuple_has_null(keys, key));
	if (cutter->filling == NULL)
		cutter->filling =
			make_piece(cutter, term_of_span(span_make(SPAN_RANGE, NULL, NULL)));
	else if (cutter->last != NULL &&
			 tuple_compare(keys, key, cutter->last) != 0)
	{
		NullableDatum *bound = tuple_copy(keys, key);

		span_of_piece(cutter->filling)->high = bound;
		router_add(cutter->router, cutter->filling->package.terms[0],
				   cutter->filling);
		cutter->filling = make_piece(
			cutter, term_of_span(span_make(SPAN_RANGE, bound, NULL)));
		cutter->last = NULL;
	}

	if (cutter->last == NULL &&
		cutter->filling->package.rows + rows >= cutter->pattern->size)
		cutter->last = tuple_copy(keys, key);
	return cutter->filling;
}

/*
 * Tell a cutter that keys may arrive in any order from now on.  No range of
 * by_rows is split after that.
 */
void
cutter_end_order(Cutter *cutter)
{
	if (cutter->in_order && cutter->filling != NULL)
		router_add(cutter->router, cutter->filling->package.terms[0],
				   cutter->filling);
	cutter->in_order = false;
}

/* The span of a new piece for a key that has none, or NULL. */
static Span *
new_span(const Pattern *pattern, const NullableDatum *key)
{
	List *keys = pattern->cut->keys;

	switch (pattern->cut->method)
	{
		case METHOD_RANGE:
			return grid_includes(pattern->grid, key)
					   ? grid_span_of(pattern->grid, key)
					   : NULL;
		case METHOD_ROWS:
			if (!tuple_has_null(keys, key))
				return span_make(SPAN_RANGE, NULL, NULL);
			if (list_length(keys) > 1)
				return span_make(SPAN_NULLS, NULL, NULL);
			return span_make(SPAN_VALUE, tuple_copy(keys, key), NULL);
		case METHOD_VALUE:
			return span_make(SPAN_VALUE, tuple_copy(keys, key), NULL);
		default:
			return NULL;
	}
}

/* Count rows for the piece that holds their key.  Returns NULL if none can. */
Piece *
cutter_add(Cutter *cutter, const NullableDatum *key, int64 rows)
{
	Piece *piece;

	if (cutter->in_order && !tuple_has_null(cutter->pattern->cut->keys, key))
		piece = piece_in_order(cutter, key, rows);
	else
		piece = router_find(cutter->router, key);

	if (piece == NULL)
	{
		Span *span = new_span(cutter->pattern, key);

		if (span == NULL)
			return NULL;
		piece = add_piece(cutter, term_of_span(span));
	}
	piece->package.rows += rows;
	return piece;
}

/* The name of a piece that nobody has named: its low bound, or its position. */
static char *
piece_name(const Cut *cut, Piece *piece, int position)
{
	Span *span = cut->method == METHOD_HASH ? NULL : span_of_piece(piece);

	if (span != NULL && span->kind == SPAN_NULLS)
		return "NULL";
	if (span == NULL ||
		(span->kind == SPAN_RANGE && cut->method == METHOD_ROWS))
		return psprintf("%d", position);
	return span->low ? tuple_name(cut->keys, span->low) : "first";
}

/* The pieces in key order, numbered and named. */
List *
cutter_finish(Cutter *cutter)
{
	const Cut *cut = cutter->pattern->cut;
	List *pieces = NIL;
	ListCell *lc;

	cutter_end_order(cutter);
	foreach(lc, cut->method == METHOD_PARTITION ? cutter->pieces
												: router_owners(cutter->router))
	{
		Piece *piece = lfirst(lc);

		/* A piece of several spans stands where its first does. */
		if (piece->package.id != 0)
			continue;
		pieces = lappend(pieces, piece);
		piece->package.id = list_length(pieces);
		if (piece->package.name == NULL)
			piece->package.name = piece_name(cut, piece, piece->package.id);
	}
	return pieces;
}
