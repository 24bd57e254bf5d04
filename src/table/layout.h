/*
 * layout.h
 *	  The partitions of one table, as they are or as they are to be.
 */
#ifndef PARTEXEC_LAYOUT_H
#define PARTEXEC_LAYOUT_H

#include "table/managed.h"

typedef struct Part
{
	Oid relid;	/* invalid until it is created */
	Term *term; /* one range, values in order, or a hash; NULL for a default */

	/* Only for a part that is planned. */
	char *label; /* what its name ends in */
	char *name;	 /* as reported */
	char *description;
	struct Layout *below; /* if it is partitioned itself */
} Part;

typedef struct Layout
{
	char strategy;
	List *keys;
	List *parts;	/* in the order of their bounds */
	Part *fallback; /* the default partition, or NULL */
} Layout;

/* layout.c */
extern Layout *layout_read(Oid relid);
extern List *layout_all_parts(const Layout *layout);
extern int layout_count_leaves(const Layout *layout);
extern bool layouts_match(const Layout *a, const Layout *b);
extern List *layout_gaps(const Layout *layout, const Span *range);
extern Layout *layout_foresee(const Layout *existing, List *planned);
extern Part *part_make(List *keys, Term *term, const char *label);
extern Part *part_of_range(List *keys, NullableDatum *low, NullableDatum *high);
extern Part *part_of_hash(int modulus, int remainder);
extern Span *part_range(const Part *part);
extern char *part_bound_sql(const Layout *layout, const Part *part);
extern Term *term_of_values(List *keys, List *spans);
extern bool starts_before(List *keys, const NullableDatum *low,
						  const NullableDatum *high);
extern void check_partition_count(int64 count);

/* design.c */
extern Cut *design_cut(const Managed *table, int level, Oid relid);
extern List *design_divide(Oid relid, const Cut *cut, List *filters);
extern Layout *design_shape(Managed *table, int level, Oid relid);
extern Layout *design_layout(Managed *table, int level, Oid relid,
							 const Layout *existing);
extern void design_below(Managed *table, int level, Oid relid, Layout *layout,
						 bool is_whole);

/* window.c */
extern int window_level(const Managed *table);
extern void window_set_time_zones(Managed *table);
extern void window_check(const Managed *table);
extern NullableDatum *window_cutoff(const Managed *table, const Layout *layout);
extern List *window_parts(Managed *table, int level, const Cut *cut,
						  List *found, const Layout *existing);

#endif
