/*
 * conflicts.c
 *	  Where a part of a statement would notice that other parts have been done.
 *
 * The server gives a statement one snapshot, and checks most constraints at its
 * end.  Packages get neither, which shows where a write meets a read, another
 * write or a constraint.
 */
#include "postgres.h"

#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "analysis/conflicts.h"
#include "analysis/lineage.h"

/* Can the write change what the read finds? */
bool
write_affects(const Access *write, const Access *read)
{
	return relations_overlap(write->relid, read->relid) &&
		   (write->command != CMD_UPDATE ||
			columns_overlap(write->relid, write->columns, read->relid,
							read->columns));
}

/* Can what "reader" reads under its snapshot be changed by "writer"? */
bool
sees_writes_of(const Footprint *reader, const Footprint *writer)
{
	ListCell *read;
	ListCell *write;

	if (reader->unknown_reader != NULL)
		return writer->writes != NIL || writer->unknown_writer != NULL;
	foreach(read, reader->reads)
	{
		if (((Access *) lfirst(read))->cause == CAUSE_VOLATILE)
			continue;
		if (writer->unknown_writer != NULL)
			return true;
		foreach(write, writer->writes)
		{
			if (write_affects(lfirst(write), lfirst(read)))
				return true;
		}
	}
	return false;
}

static const char *
agent_of(const Access *access)
{
	return access->cause == CAUSE_STATEMENT || access->agent == NULL
			   ? "the statement"
			   : access->agent;
}

const char *
describe_conflict(const Access *write, const Access *read)
{
	if (write->cause == CAUSE_STATEMENT && read->cause == CAUSE_STATEMENT)
		return psprintf("the statement both writes and reads \"%s\"",
						get_rel_name(write->relid));
	return psprintf("%s writes \"%s\", which %s reads", agent_of(write),
					get_rel_name(write->relid), agent_of(read));
}

/* What a write does to the values that some columns of a table hold. */
#define ADDS_VALUES 0x01
#define REMOVES_VALUES 0x02

/* Does the INSERT leave one of the columns NULL in every row? */
static bool
inserts_null(const Access *write, Oid relid, const Bitmapset *columns)
{
	int attnum = -1;

	if (write->cause != CAUSE_STATEMENT ||
		write->query->commandType != CMD_INSERT ||
		columns_overlap(relid, columns, write->relid, write->altered))
		return false;
	while ((attnum = bms_next_member(columns, attnum)) >= 0)
	{
		TargetEntry *column = get_tle_by_resno(
			write->query->targetList, same_column(relid, attnum, write->relid));

		if (column == NULL ||
			(IsA(column->expr, Const) && ((Const *) column->expr)->constisnull))
			return true;
	}
	return false;
}

static int
effect_on(const Access *write, Oid relid, const Bitmapset *columns)
{
	if (!relations_overlap(write->relid, relid))
		return 0;
	if (write->command == CMD_INSERT)
		return ADDS_VALUES;
	if (write->command == CMD_DELETE)
		return REMOVES_VALUES;
	return columns_overlap(write->relid, write->columns, relid, columns)
			   ? ADDS_VALUES | REMOVES_VALUES
			   : 0;
}

/* The effects of a write on the two sides of a foreign key. */
static int
effect_on_referenced(const Access *write, const ForeignKey *key)
{
	return effect_on(write, key->referenced,
					 column_set(key->referenced_columns));
}

static int
effect_on_referencing(const Access *write, const ForeignKey *key)
{
	Bitmapset *columns = column_set(key->referencing_columns);

	if (write->foreign_key == key->oid ||
		!relations_overlap(write->relid, key->referencing) ||
		(write->command == CMD_INSERT &&
		 inserts_null(write, key->referencing, columns)))
		return 0;
	return effect_on(write, key->referencing, columns);
}

/* Is the write's removal of referenced values an error while they are in use? */
static bool
removal_is_checked(const Access *write, const ForeignKey *key)
{
	return (effect_on_referenced(write, key) & REMOVES_VALUES) &&
		   !action_changes_rows(write->command == CMD_DELETE ? key->on_delete
															 : key->on_update);
}

static List *
columns_for(const Access *access, Oid relid, List *attnums)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, attnums)
		result = lappend_int(result,
							 same_column(relid, lfirst_int(lc), access->relid));
	return result;
}

static bool
apart_by_key(const ForeignKey *key, const Access *parent, const Access *child,
			 ApartTest are_apart, void *arg)
{
	return are_apart != NULL &&
		   are_apart(
			   parent,
			   columns_for(parent, key->referenced, key->referenced_columns),
			   child,
			   columns_for(child, key->referencing, key->referencing_columns),
			   arg);
}

/* Does the child refer to rows that WITH has just inserted and returned? */
static bool
refers_to_returned_rows(const ForeignKey *key, const Access *parent,
						const Access *child, Query *statement)
{
	List *levels = child->query == statement
					   ? list_make1(statement)
					   : list_make2(child->query, statement);
	TargetEntry *column;
	Var *origin;

	if (child->cause != CAUSE_STATEMENT || parent->command != CMD_INSERT ||
		child->query->commandType != CMD_INSERT)
		return false;
	column =
		get_tle_by_resno(child->query->targetList,
						 linitial_int(columns_for(child, key->referencing,
												  key->referencing_columns)));
	origin = column ? column_origin((Node *) column->expr, &levels) : NULL;
	return origin != NULL && linitial(levels) == parent->query &&
		   origin->varno == parent->rti &&
		   origin->varattno ==
			   linitial_int(columns_for(parent, key->referenced,
										key->referenced_columns));
}

/* Could the key hold once both writes are complete, but not in between? */
static bool
holds_only_at_end(const ForeignKey *key, const Access *parent,
				  const Access *child, Query *statement, ApartTest are_apart,
				  void *arg)
{
	int on_child = effect_on_referencing(child, key);

	/* A value that is removed and added again stays referenced. */
	if (removal_is_checked(parent, key) &&
		(effect_on_referenced(child, key) & ADDS_VALUES))
		return true;
	return effect_on_referenced(parent, key) != 0 &&
		   ((on_child & ADDS_VALUES) ||
			(on_child != 0 && removal_is_checked(parent, key))) &&
		   !apart_by_key(key, parent, child, are_apart, arg) &&
		   !refers_to_returned_rows(key, parent, child, statement);
}

/* Can the two writes put the same value in the key from different packages? */
static bool
meet_in_unique_key(const UniqueKey *key, Oid relid, const Access *remover,
				   const Access *adder, ApartTest are_apart, void *arg)
{
	return (effect_on(remover, relid, key->inputs) & REMOVES_VALUES) &&
		   (effect_on(adder, relid, key->inputs) & ADDS_VALUES) &&
		   (are_apart == NULL || key->is_exclusion ||
			!are_apart(remover, columns_for(remover, relid, key->columns),
					   adder, columns_for(adder, relid, key->columns), arg));
}

/* Does it matter which of two writes of the same rows comes first? */
static bool
overwrite_each_other(const Access *a, const Access *b)
{
	if (!relations_overlap(a->relid, b->relid) || a->command == CMD_INSERT ||
		b->command == CMD_INSERT)
		return false;
	return a->command == CMD_DELETE || b->command == CMD_DELETE ||
		   columns_overlap(a->relid, a->columns, b->relid, b->columns);
}

/* Would it show if a side effect came before the statement's own write of a row? */
static bool
side_effect_shows(const Footprint *footprint, const Access *own,
				  const Access *side)
{
	/* Where they set different columns, it does to those who see the row in between. */
	if (!overwrite_each_other(own, side))
		return own->command == CMD_UPDATE && side->cause == CAUSE_FOREIGN_KEY &&
			   relations_overlap(own->relid, side->relid) &&
			   (footprint->triggers_keep_state ||
				own->query->returningList != NIL);

	/* Rows that are deleted anyway matter only to those who see them go. */
	return own->command != CMD_DELETE || own->query->returningList != NIL ||
		   (footprint->row_trigger != NULL &&
			(side->command == CMD_DELETE) !=
				(side->cause == CAUSE_FOREIGN_KEY));
}

/* Why two writes of one statement must not be done by different packages. */
static const char *
pair_problem(const Footprint *footprint, Query *statement, const Access *a,
			 const Access *b, ApartTest are_apart, void *arg)
{
	ListCell *lc;

	if (a->cause == CAUSE_STATEMENT && b->cause != CAUSE_STATEMENT &&
		side_effect_shows(footprint, a, b))
		return psprintf(
			"%s changes rows of \"%s\" that the statement changes too",
			agent_of(b), get_rel_name(a->relid));

	/* A trigger does its work for one row, which keeps the constraints. */
	if (a->cause > CAUSE_FOREIGN_KEY || b->cause > CAUSE_FOREIGN_KEY)
		return NULL;

	foreach(lc, footprint->foreign_keys)
	{
		if (holds_only_at_end(lfirst(lc), a, b, statement, are_apart, arg))
			return psprintf(
				"foreign key \"%s\" may hold only for the whole statement",
				((ForeignKey *) lfirst(lc))->name);
	}
	if (a->command == CMD_INSERT || !relations_overlap(a->relid, b->relid))
		return NULL;

	foreach(lc, unique_keys_of(a->relid))
	{
		UniqueKey *key = lfirst(lc);

		if (key->is_deferrable &&
			meet_in_unique_key(key, a->relid, a, b, are_apart, arg))
			return psprintf(
				"constraint \"%s\" may hold only for the whole statement",
				key->name);
	}
	return NULL;
}

/* Rows that such a key takes for one could be in several packages. */
static const char *
loose_arbiter_problem(const Access *write)
{
	ListCell *lc;

	if (write->cause != CAUSE_STATEMENT || write->command != CMD_UPDATE ||
		write->query->onConflict == NULL)
		return NULL;
	foreach(lc, unique_keys_of(write->relid))
	{
		if (((UniqueKey *) lfirst(lc))->is_loose)
			return psprintf("\"%s\" has a nondeterministic collation",
							((UniqueKey *) lfirst(lc))->name);
	}
	return NULL;
}

/*
 * Why a statement's writes must be done in one piece, even if what it reads is
 * computed beforehand; or NULL.  "are_apart" may be NULL.
 */
const char *
order_problem(const Footprint *footprint, Query *statement, ApartTest are_apart,
			  void *arg)
{
	const char *problem = NULL;
	ListCell *a;
	ListCell *b;

	if (footprint->unknown != NULL)
		return psprintf("the statement has %s", footprint->unknown);
	if (footprint->session_agent != NULL)
		return psprintf("%s depends on its connection",
						footprint->session_agent);

	foreach(a, footprint->writes)
	{
		if (problem == NULL)
			problem = loose_arbiter_problem(lfirst(a));
		foreach(b, footprint->writes)
		{
			if (problem == NULL)
				problem = pair_problem(footprint, statement, lfirst(a),
									   lfirst(b), are_apart, arg);
		}
	}
	return problem;
}

/* Does the INSERT fill one of the key's columns from a sequence or the like? */
bool
draws_new_values(const Access *write, Oid relid, List *attnums)
{
	ListCell *lc;

	if (write->cause != CAUSE_STATEMENT ||
		write->query->commandType != CMD_INSERT)
		return false;
	foreach(lc, columns_for(write, relid, attnums))
	{
		TargetEntry *column =
			get_tle_by_resno(write->query->targetList, lfirst_int(lc));

		if (column != NULL && !contain_var_clause((Node *) column->expr) &&
			contain_volatile_functions((Node *) column->expr))
			return true;
	}
	return false;
}

/* Name what makes a write of one statement meet one of another, or give NULL. */
static const char *
writes_meet(List *foreign_keys, const Access *a, const Access *b,
			ApartTest are_apart, void *arg)
{
	ListCell *lc;

	if (overwrite_each_other(a, b) && !are_apart(a, NIL, b, NIL, arg))
		return psprintf("\"%s\"", get_rel_name(a->relid));

	foreach(lc, foreign_keys)
	{
		ForeignKey *key = lfirst(lc);

		if (effect_on_referenced(a, key) != 0 &&
			effect_on_referencing(b, key) != 0 &&
			!apart_by_key(key, a, b, are_apart, arg))
			return psprintf("foreign key \"%s\"", key->name);
	}
	if (!relations_overlap(a->relid, b->relid))
		return NULL;

	foreach(lc, unique_keys_of(a->relid))
	{
		UniqueKey *key = lfirst(lc);

		if (effect_on(a, a->relid, key->inputs) != 0 &&
			(effect_on(b, a->relid, key->inputs) & ADDS_VALUES) &&
			!draws_new_values(b, a->relid, key->columns) &&
			(key->is_exclusion ||
			 !are_apart(a, key->columns, b,
						columns_for(b, a->relid, key->columns), arg)))
			return psprintf("constraint \"%s\"", key->name);
	}
	return NULL;
}

/* Triggers and volatile functions count here: they must see whole statements. */
static const char *
one_way_interference(const Footprint *writer, const Footprint *other,
					 ApartTest are_apart, void *arg)
{
	List *foreign_keys =
		list_concat_copy(writer->foreign_keys, other->foreign_keys);
	ListCell *write;
	ListCell *lc;

	if (writer->unknown_writer != NULL)
		return writer->unknown_writer;
	foreach(write, writer->writes)
	{
		if (other->unknown_reader != NULL)
			return other->unknown_reader;
		foreach(lc, other->reads)
		{
			if (write_affects(lfirst(write), lfirst(lc)) &&
				!are_apart(lfirst(write), NIL, lfirst(lc), NIL, arg))
				return psprintf("\"%s\"",
								get_rel_name(((Access *) lfirst(lc))->relid));
		}
		foreach(lc, other->writes)
		{
			const char *subject = writes_meet(foreign_keys, lfirst(write),
											  lfirst(lc), are_apart, arg);

			if (subject != NULL)
				return subject;
		}
	}
	return NULL;
}

/*
 * Name the table, constraint or function by which it would show if one package
 * did the later statement before another had done the earlier; or give NULL.
 */
const char *
interference(const Footprint *earlier, const Footprint *later,
			 ApartTest are_apart, void *arg)
{
	const char *subject = one_way_interference(earlier, later, are_apart, arg);

	return subject ? subject
				   : one_way_interference(later, earlier, are_apart, arg);
}

/* Can the statement leave a check for the commit, which a later one satisfies? */
bool
needs_one_commit(const Footprint *footprint)
{
	ListCell *write;
	ListCell *lc;

	foreach(write, footprint->writes)
	{
		Access *access = lfirst(write);

		foreach(lc, footprint->foreign_keys)
		{
			if (((ForeignKey *) lfirst(lc))->is_deferred &&
				(removal_is_checked(access, lfirst(lc)) ||
				 (effect_on_referencing(access, lfirst(lc)) & ADDS_VALUES)))
				return true;
		}
		foreach(lc, unique_keys_of(access->relid))
		{
			UniqueKey *key = lfirst(lc);

			if (key->is_deferred &&
				(effect_on(access, access->relid, key->inputs) & ADDS_VALUES))
				return true;
		}
	}
	return footprint->has_deferred_trigger;
}

/* The columns or expressions of the result relation by which rows conflict. */
List *
arbiter_expressions(Query *insert)
{
	OnConflictExpr *clause = insert->onConflict;
	Oid relid = rt_fetch(insert->resultRelation, insert->rtable)->relid;
	List *exprs = NIL;
	ListCell *key;
	ListCell *lc;

	foreach(lc, clause->arbiterElems)
		exprs = lappend(exprs, lfirst_node(InferenceElem, lc)->expr);
	if (!OidIsValid(clause->constraint))
		return exprs;

	foreach(key, unique_keys_of(relid))
	{
		if (strcmp(((UniqueKey *) lfirst(key))->name,
				   get_rel_name(get_constraint_index(clause->constraint))) != 0)
			continue;
		foreach(lc, ((UniqueKey *) lfirst(key))->columns)
		{
			if (lfirst_int(lc) > 0)
				exprs = lappend(exprs, column_var(relid, insert->resultRelation,
												  lfirst_int(lc)));
		}
	}
	return exprs;
}

/* Does a volatile function of the statement count, or keep some other state? */
static bool
draws_in_order(const Footprint *footprint)
{
	ListCell *lc;

	foreach(lc, footprint->functions)
	{
		if (func_volatile(lfirst_oid(lc)) == PROVOLATILE_VOLATILE &&
			func_parallel(lfirst_oid(lc)) == PROPARALLEL_UNSAFE)
			return true;
	}
	return footprint->draws_identity;
}

/* Name what would show if rows came out of their ORDER BY, or give NULL. */
const char *
order_sensitivity(const Footprint *footprint, Query *statement)
{
	bool is_ordered = statement->commandType == CMD_SELECT &&
					  rows_are_ordered(list_make1(statement));
	bool has_arbiter = false;
	ListCell *lc;

	foreach(lc, footprint->writes)
	{
		Access *write = lfirst(lc);

		if (write->cause != CAUSE_STATEMENT || write->command != CMD_INSERT ||
			!rows_are_ordered(write->query == statement
								  ? list_make1(statement)
								  : list_make2(write->query, statement)))
			continue;
		is_ordered = true;
		has_arbiter |= write->query->onConflict != NULL;
	}

	if (!is_ordered)
		return NULL;
	if (has_arbiter)
		return "ON CONFLICT";
	if (footprint->row_trigger != NULL && footprint->triggers_keep_state)
		return footprint->row_trigger;
	return draws_in_order(footprint) ? ORDER_OF_DRAWS : NULL;
}
