/*
 * names.c
 *	  Finding packages by the names that users type.
 *
 * A name is tried as it stands, without the partitioning's name before it, as a
 * value of the key in any spelling, and regardless of case and spaces.  The
 * name of a subdivided package stands for all its parts.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "partitioning/grid.h"
#include "partitioning/names.h"
#include "support/arguments.h"
#include "support/sql.h"

typedef struct Spelling
{
	const Cut *cut;
	const char *typed;
	char *canonical;
} Spelling;

/*
 * Read a Spelling's text as a value of the key, and give it that value's name.
 */
static void
spell_as_key(void *arg)
{
	Spelling *spelling = arg;
	List *keys = spelling->cut->keys;
	int nestlevel = cut_settings_push(spelling->cut);

	spelling->canonical = tuple_name(
		keys, tuple_of_one(key_from_text(linitial(keys), spelling->typed)));
	settings_pop(nestlevel);
}

/* The name that a package of this key value would have, or NULL. */
static char *
name_of_value(const Partitioning *partitioning, const char *typed)
{
	Spelling spelling = {&partitioning->cuts[0], typed};
	ErrorData *error;

	if (list_length(spelling.cut->keys) != 1)
		return NULL;
	error = try_in_subtransaction(spell_as_key, &spelling);
	if (error != NULL &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		ReThrowError(error);
	return spelling.canonical;
}

/*
 * The positions of the names that are "wanted", or are parts of it in a
 * subdivided partitioning.  "wanted" may be NULL, which matches none.
 */
static Bitmapset *
matches(const Partitioning *partitioning, List *names, const char *wanted)
{
	size_t length = wanted ? strlen(wanted) : 0;
	Bitmapset *found = NULL;
	ListCell *lc;

	if (wanted == NULL)
		return NULL;
	foreach(lc, names)
	{
		const char *name = lfirst(lc);

		if (strncmp(name, wanted, length) == 0 &&
			(name[length] == '\0' ||
			 (name[length] == '/' && partitioning->ncuts > 1)))
			found = bms_add_member(found, foreach_current_index(lc));
	}
	return found;
}

/* Like matches(), but regardless of case and spaces.  Ambiguity is an error. */
static Bitmapset *
loose_matches(const Partitioning *partitioning, List *names, const char *typed)
{
	List *loose = NIL;
	Bitmapset *found;
	ListCell *lc;

	foreach(lc, names)
		loose = lappend(loose, loose_spelling(lfirst(lc)));
	found = matches(partitioning, loose, loose_spelling(typed));
	list_free_deep(loose);

	if (bms_num_members(found) > 1 && partitioning->ncuts == 1)
		ereport(
			ERROR, errcode(ERRCODE_AMBIGUOUS_PARAMETER),
			errmsg("package name \"%s\" is ambiguous", typed),
			errhint(
				"Several names differ from it only in case or spaces. Spell it exactly."));
	return found;
}

/*
 * The positions of the packages that a typed name means, by the first rule that
 * finds any.
 */
static Bitmapset *
find_name(const Partitioning *partitioning, List *names, const char *typed)
{
	size_t prefix = partitioning->name ? strlen(partitioning->name) : 0;
	Bitmapset *found = matches(partitioning, names, typed);

	if (found == NULL && prefix > 0 &&
		pg_strncasecmp(typed, partitioning->name, prefix) == 0 &&
		typed[prefix] == '.')
	{
		typed += prefix + 1;
		found = matches(partitioning, names, typed);
	}
	if (found == NULL)
		found =
			matches(partitioning, names, name_of_value(partitioning, typed));
	return found ? found : loose_matches(partitioning, names, typed);
}

/* Those of the packages that the names mean, in their order. */
List *
packages_named(const Partitioning *partitioning, List *packages,
			   List *typed_names, bool missing_ok)
{
	List *names = NIL;
	Bitmapset *chosen = NULL;
	List *result = NIL;
	int i = -1;
	ListCell *lc;

	foreach(lc, packages)
		names = lappend(names, ((Package *) lfirst(lc))->name);

	foreach(lc, typed_names)
	{
		Bitmapset *found = find_name(partitioning, names, lfirst(lc));

		CHECK_FOR_INTERRUPTS();
		if (found == NULL && !missing_ok)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("there is no package \"%s\"", (char *) lfirst(lc)),
					errhint("partexec.plan() lists the packages."));
		chosen = bms_join(chosen, found);
	}

	while ((i = bms_next_member(chosen, i)) >= 0)
		result = lappend(result, list_nth(packages, i));
	return result;
}
