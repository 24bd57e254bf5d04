/*
 * effects.c
 *	  What a write sets off: triggers, checks, generated columns and the actions
 *	  of foreign keys.
 *
 * The rewriter has applied views, rules, policies and defaults to the statement
 * itself.  For what a function reads and writes, they are followed here.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rowsecurity.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "analysis/constraints.h"
#include "analysis/survey.h"
#include "support/catalog.h"

/* Is there such an Access already, with at least these columns? */
static bool
is_known(const Survey *survey, List *accesses, const Access *wanted)
{
	ListCell *lc;

	foreach(lc, accesses)
	{
		const Access *known = lfirst(lc);

		if (known->relid == wanted->relid &&
			known->command == wanted->command &&
			known->cause == survey->cause &&
			known->foreign_key == wanted->foreign_key &&
			bms_is_subset(wanted->columns, known->columns))
			return true;
	}
	return false;
}

/* A copy, since the walk can open relations and so rebuild this one's entry. */
static List *
rule_queries(Relation rel, CmdType event)
{
	List *queries = NIL;

	for (int i = 0; rel->rd_rules != NULL && i < rel->rd_rules->numLocks; i++)
	{
		RewriteRule *rule = rel->rd_rules->rules[i];

		if (rule->event == event)
			queries = lappend(
				queries, copyObject(list_make2(rule->qual, rule->actions)));
	}
	return queries;
}

static List *
policy_conditions(Relation rel)
{
	List *conditions = NIL;
	ListCell *lc;

	if (rel->rd_rsdesc == NULL)
		return NIL;
	foreach(lc, rel->rd_rsdesc->policies)
		conditions = lappend(
			conditions, copyObject(((RowSecurityPolicy *) lfirst(lc))->qual));
	return conditions;
}

/* Note that a function reads a relation, and so all that is beneath it. */
void
survey_hidden_read(const Survey *survey, Oid relid)
{
	Access wanted = {relid, CMD_SELECT};
	Relation rel;
	List *beneath;

	Assert(survey->cause != CAUSE_STATEMENT);
	if (is_known(survey, survey->footprint->reads, &wanted) ||
		(rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return;

	survey_access(survey, relid, CMD_SELECT)->columns =
		bms_make_singleton(ALL_COLUMNS);
	beneath = policy_conditions(rel);
	if (rel->rd_rel->relkind == RELKIND_VIEW)
		beneath = list_concat(beneath, rule_queries(rel, CMD_SELECT));
	relation_close(rel, NoLock);
	survey_node(survey, (Node *) beneath);
}

static List *
column_defaults(Relation rel)
{
	TupleConstr *constraints = RelationGetDescr(rel)->constr;
	List *exprs = NIL;

	for (int i = 0; constraints != NULL && i < constraints->num_defval; i++)
		exprs = lappend(exprs, stringToNode(constraints->defval[i].adbin));
	return exprs;
}

/* Note a write of a function or of a foreign key, with all that it sets off. */
void
survey_hidden_write(const Survey *survey, Oid relid, CmdType command,
					Bitmapset *columns, Oid foreign_key)
{
	Access wanted = {relid, command, columns, .foreign_key = foreign_key};
	Survey unseen = *survey;
	Access *write;
	Relation rel;
	List *evaluated;
	List *beneath = NIL;
	ListCell *lc;

	check_stack_depth();
	if (is_known(survey, survey->footprint->writes, &wanted) ||
		(rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return;

	write = survey_access(survey, relid, command);
	write->columns = bms_copy(columns);
	write->foreign_key = foreign_key;
	evaluated = rule_queries(rel, command);

	/* A foreign key's action runs a rule once for each row, like a trigger. */
	if (evaluated != NIL && OidIsValid(foreign_key))
	{
		survey->footprint->row_trigger =
			psprintf("a rule of \"%s\"", RelationGetRelationName(rel));
		survey->footprint->triggers_keep_state = true;
	}
	if (command == CMD_INSERT)
		evaluated = list_concat(evaluated, column_defaults(rel));
	if (rel->rd_rel->relkind == RELKIND_VIEW)
		beneath = relations_read(get_view_query(rel));
	relation_close(rel, NoLock);

	unseen.cause = CAUSE_VOLATILE;
	survey_node(&unseen, (Node *) evaluated);
	foreach(lc, beneath)
		survey_hidden_write(survey, lfirst_oid(lc), command,
							bms_make_singleton(ALL_COLUMNS), foreign_key);
	survey_effects(survey, write);
}

/* An UPDATE that moves a row to another partition deletes and inserts it. */
static bool
can_fire(const Trigger *trigger, CmdType command, bool may_move)
{
	if (trigger->tgenabled == TRIGGER_DISABLED ||
		RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE ||
		trigger->tgfoid == F_UNIQUE_KEY_RECHECK ||
		is_partexec_function(trigger->tgfoid, NULL))
		return false;
	if (may_move && TRIGGER_FOR_ROW(trigger->tgtype))
		return true;
	return command == CMD_INSERT   ? TRIGGER_FOR_INSERT(trigger->tgtype)
		   : command == CMD_UPDATE ? TRIGGER_FOR_UPDATE(trigger->tgtype)
								   : TRIGGER_FOR_DELETE(trigger->tgtype);
}

static void
survey_trigger(const Survey *outer, Access *write, const Trigger *trigger)
{
	Footprint *footprint = outer->footprint;
	Survey survey = *outer;

	survey.cause = CAUSE_VOLATILE;
	survey.in_trigger = true;
	survey.agent = psprintf("trigger \"%s\"", trigger->tgname);
	if (TRIGGER_FOR_ROW(trigger->tgtype))
		footprint->row_trigger = survey.agent;
	footprint->has_deferred_trigger |= trigger->tginitdeferred;

	survey_function(&survey, trigger->tgfoid);
	if (trigger->tgqual != NULL)
		survey_node(&survey, stringToNode(trigger->tgqual));
	if (TRIGGER_FOR_ROW(trigger->tgtype) &&
		TRIGGER_FOR_BEFORE(trigger->tgtype) && write->command != CMD_DELETE)
		write->altered = bms_union(
			write->altered,
			columns_set_by_trigger(trigger->tgfoid, write->relid,
								   trigger->tgargs, trigger->tgnargs));
}

/* Follow the triggers and checks of the written relation, or of one child. */
static void
survey_member(const Survey *outer, Access *write, Oid member, bool may_move)
{
	Relation rel = relation_open(member, NoLock);
	TriggerDesc *triggers = CopyTriggerDesc(rel->trigdesc);
	TupleConstr *constraints = RelationGetDescr(rel)->constr;
	Survey checking = *outer;
	List *checks = NIL;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
		checks = lappend(checks, stringToNode(constraints->check[i].ccbin));
	relation_close(rel, NoLock);

	checking.cause = CAUSE_VOLATILE;
	if (write->command != CMD_DELETE)
		survey_node(&checking, (Node *) checks);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (can_fire(&triggers->triggers[i], write->command, may_move))
			survey_trigger(outer, write, &triggers->triggers[i]);
	}
}

/* The generated columns that change when these do. */
Bitmapset *
columns_generated_from(Oid relid, const Bitmapset *columns)
{
	Relation rel = relation_open(relid, AccessShareLock);
	Bitmapset *generated = NULL;

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		if (TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated &&
			columns_overlap(relid, columns, relid,
							columns_in(build_column_default(rel, attnum), 1)))
			generated = bms_add_member(generated, attnum);
	}
	relation_close(rel, NoLock);
	return generated;
}

static void
survey_foreign_key(const Survey *outer, const Access *write, ForeignKey *key)
{
	Footprint *footprint = outer->footprint;
	Survey survey = *outer;
	bool deletes = write->command == CMD_DELETE;
	char action = deletes ? key->on_delete : key->on_update;
	bool is_listed = false;
	ListCell *lc;

	foreach(lc, footprint->foreign_keys)
		is_listed |= ((ForeignKey *) lfirst(lc))->oid == key->oid;
	if (!is_listed)
		footprint->foreign_keys = lappend(footprint->foreign_keys, key);

	if (!action_changes_rows(action) ||
		!relations_overlap(key->referenced, write->relid) ||
		(!deletes &&
		 !columns_overlap(write->relid, write->columns, key->referenced,
						  column_set(key->referenced_columns))))
		return;

	if (survey.cause == CAUSE_STATEMENT || survey.cause == CAUSE_FOREIGN_KEY)
	{
		survey.cause = CAUSE_FOREIGN_KEY;
		survey.agent = psprintf("foreign key \"%s\"", key->name);
	}
	if (deletes && action == FKCONSTR_ACTION_CASCADE)
		survey_hidden_write(&survey, key->referencing, CMD_DELETE, NULL,
							key->oid);
	else
		survey_hidden_write(&survey, key->referencing, CMD_UPDATE,
							column_set(key->referencing_columns), key->oid);
}

/* Could the write move a row from one partition to another? */
static bool
may_move_rows(const Access *write, List *members)
{
	ListCell *lc;

	foreach(lc, members)
	{
		Bitmapset *offsets = NULL;
		int attnum = -1;
		Relation rel;
		bool moves;

		if (get_rel_relkind(lfirst_oid(lc)) != RELKIND_PARTITIONED_TABLE)
			continue;
		if (bms_is_member(ALL_COLUMNS, write->columns))
			return true;

		while ((attnum = bms_next_member(write->columns, attnum)) >= 0)
			offsets = bms_add_member(
				offsets, same_column(write->relid, attnum, lfirst_oid(lc)) -
							 FirstLowInvalidHeapAttributeNumber);
		rel = relation_open(lfirst_oid(lc), NoLock);
		moves = has_partition_attrs(rel, offsets, NULL);
		relation_close(rel, NoLock);
		if (moves)
			return true;
	}
	return false;
}

/* Complete a write's columns, and add what it sets off to the footprint. */
void
survey_effects(const Survey *survey, Access *write)
{
	List *members = find_all_inheritors(write->relid, AccessShareLock, NULL);
	bool may_move = may_move_rows(write, members);
	ListCell *lc;

	foreach(lc, members)
		survey_member(survey, write, lfirst_oid(lc), may_move);

	write->altered = bms_union(
		write->altered,
		columns_generated_from(
			write->relid, write->command == CMD_INSERT
							  ? bms_make_singleton(ALL_COLUMNS)
							  : bms_union(write->columns, write->altered)));
	if (write->command == CMD_UPDATE)
		write->columns = bms_union(write->columns, write->altered);

	foreach(lc, foreign_keys_of(write->relid))
		survey_foreign_key(survey, write, lfirst(lc));
}
