# Random statements that write, built on the queries of Fuzz::Query.
#
# Beside the SQL, the object records what SQL leaves open about the result:
#
#   draws           for each table, how each INSERT draws its numbers: 'ordered',
#                   'unordered', or 'gaps' if the order decides which are kept
#   updates_unique  an UPDATE could fail with 23505 in another order of rows
package Fuzz::Statement;

use strict;
use warnings;

use parent 'Fuzz::Query';

use Fuzz::Random qw(:all);

my $COLUMNS = $Fuzz::Schema::COLUMNS;

# Statements tend to read the table that they change, and those that refer to it.
sub changes
{
	my ($self, $name) = @_;
	my $table = $self->{schema}->relation($name);

	$self->uses($name);
	$self->favour(@{ $table->{bases} }, @{ $table->{children} // [] });
	$self->favour('a') if $name eq 'b' && $self->{schema}{counts_in_parent};
	return $table;
}

sub draws
{
	my ($self, $table, $how) = @_;

	push @{ $self->{draws}{ $table->{bases}[0] } }, $how;
	return;
}

# One of the named relations.  The server takes no MERGE, ON CONFLICT or WITH
# that writes on one with rules.
sub without_rules
{
	my ($self, @names) = @_;

	return one_of(grep { !$self->{schema}->relation($_)->{rules} } @names);
}

sub statement
{
	my ($self) = @_;
	my $kind = weighted(
		9 => 'update', 4 => 'update_from', 2 => 'update_marks', 6 => 'deletion', 2 => 'dedupe',
		8 => 'insert', 3 => 'insert_on_conflict', 4 => 'merge', 2 => 'writing_cte',
		4 => 'change_referenced');
	my $sql = $self->$kind;

	$self->{statements}++;
	return $sql;
}

sub assignment
{
	my ($self, $table) = @_;
	my $unique = $table->{unique} // '';

	return weighted(
		14 => sub { 'v = ' . $self->amount('t') },
		0.5 => 'v = logged(t.v) + 1',
		2 => sub { one_of('k = t.k + 1', 'k = t.v % 8, v = t.k', "at = t.at + interval '1 day'") },
		1 => sub { one_of('r = NULL', 'r = t.id % 20 + 1') },
		1 => sub { $self->{updates_unique} ||= $table->{key}; 'id = t.id + 1000' },
		($unique =~ /DEFERRABLE/ ? 10 : 0) => sub { one_of('pos = t.pos + 1', 'pos = 60 - t.pos') },
		($unique eq '(pos)' ? 3 : 0) => 'pos = t.pos + 100');
}

sub update
{
	my ($self) = @_;
	my $table = $self->changes(one_of(qw(a a a b b b c c d simple)));

	return "UPDATE $table->{name} t SET " . $self->assignment($table) . $self->where('t', 60);
}

# A row that meets several others takes no value from them.
sub update_from
{
	my ($self) = @_;
	my $table = $self->changes(one_of(qw(a a b b c d)));
	my $c = $self->column;

	if (chance(30))
	{
		my ($from, $x) = $self->from_item(1);

		return "UPDATE $table->{name} t SET v = t.v + 1 FROM $from WHERE " . $self->match('t', $x);
	}
	return "UPDATE $table->{name} t SET " . one_of('v = s.v', 'v = t.v + s.v', 'v = s.v, k = s.k')
	  . ' FROM (' . $self->unique_by($c) . ") s WHERE s.$c = t."
	  . ($c eq 'id' && chance(25) ? 'r' : $c) . (chance(30) ? ' AND ' . $self->condition('t') : '');
}

# A value that is drawn once, or once for each row.
sub mark
{
	return one_of('now()', 'current_timestamp', "(SELECT nextval('batches'))",
		'(SELECT gen_random_uuid())', "nextval('batches')", 'gen_random_uuid()') . '::text';
}

sub update_marks
{
	my ($self) = @_;
	my $name = $self->changes($self->without_rules(qw(a b c)))->{name};

	return "UPDATE $name t SET mark = " . mark() . $self->where('t', 40) if chance(70);
	return "WITH batch AS (SELECT nextval('batches') AS n) UPDATE $name t SET mark = batch.n FROM batch"
	  . $self->where('t', 40);
}

sub deletion
{
	my ($self) = @_;

	return $self->delete_from(one_of(qw(a a a a b b b c c d d simple front)));
}

# No CHECK sees a deleted row, so the condition itself has to stop such a run.
sub delete_from
{
	my ($self, $name) = @_;
	my $stop = $self->{stops} ? ' AND passes(t.id)' : '';

	$self->changes($name);
	return "DELETE FROM $name t WHERE " . $self->condition('t') . $stop if chance(75);

	my ($from, $x) = $self->from_item(1);

	return "DELETE FROM $name t USING $from WHERE " . $self->match('t', $x)
	  . ' AND ' . $self->simple_condition($x) . $stop;
}

# Deletes or renumbers rows that others refer to, by a condition on those others.
# The foreign key's action may then change what the condition reads, and a key
# within one table may hold only when the whole statement is done.
sub change_referenced
{
	my ($self) = @_;
	my $schema = $self->{schema};
	my $child = one_of(grep { $schema->relation($_)->{parent} } qw(a a b c));

	return $self->deletion if !$child;

	my $table = $self->changes($schema->relation($child)->{parent});
	my $others = 'FROM ' . $self->uses($child) . ' o';
	my $not = one_of('', 'NOT ');
	my $condition = weighted(
		2 => "${not}EXISTS (SELECT $others WHERE o.r = t.id)",
		2 => "${not}EXISTS (SELECT $others WHERE o.id = t.id AND o.r IS NOT NULL)",
		1 => "t.id ${not}IN (SELECT o.v $others WHERE o.r > 0 AND o.v > 0)",
		1 => "(SELECT count(o.r) $others WHERE o.k = t.k) < " . between(3, 5),
		($child eq $table->{name} ? 10 : 0) => sub { one_of('t.r IS NULL', 't.id > 10', 't.id > 3') });

	return "DELETE FROM $table->{name} t WHERE $condition" if chance(80);
	$self->{updates_unique} = 1;
	return "UPDATE $table->{name} t SET id = t.id + 1000 WHERE $condition";
}

sub dedupe
{
	my ($self) = @_;
	my $table = $self->changes(one_of(qw(a b b c c)));
	my ($name, $c) = ($table->{name}, $self->{key} eq 'id' ? 'k' : $self->{key});

	# Which of two copies stays is open, so they must not differ in any column.
	my $has_copies = !$self->{statements} && !grep { $table->{$_} } qw(key numbered unique partition_key);

	return "DELETE FROM $name t " . weighted(
		1 => "WHERE id NOT IN (SELECT min(id) FROM $name GROUP BY $c)",
		1 => "USING $name o WHERE o.$c = t.$c AND o.id < t.id",
		1 => "WHERE EXISTS (SELECT FROM $name o WHERE o.$c = t.$c AND o.v > t.v)",
		1 => "WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY $c ORDER BY id) AS place"
		  . " FROM $name) o WHERE place > 2)",
		($has_copies ? 2 : 0) => "USING $name o WHERE o.id = t.id AND o.ctid < t.ctid");
}

# A query whose ids are mostly new to a table with a primary key.
sub new_rows
{
	my ($self, $table) = @_;

	return $self->query(1) if !$table->{key} || chance(4);

	my $offset = 100 * 2**($self->{statements} // 0);
	my $query = $self->unique_by('id');

	return "SELECT * FROM ($query) s WHERE NOT EXISTS (SELECT FROM $table->{name} o WHERE o.id = s.id)"
	  if chance(30);

	# New rows may refer to one another.
	my $r = ($table->{parent} // '') eq $table->{name} && chance(50) ? "r + $offset AS r" : 'r';

	return "SELECT id + $offset AS id, k, $r, v, at FROM ($query) s";
}

sub ordered
{
	my ($self, $query) = @_;

	return "SELECT * FROM ($query) s ORDER BY " . $self->total_order('s');
}

sub insert
{
	my ($self) = @_;

	return $self->insert_into(one_of(qw(a b b c c c d d d d d d front)));
}

sub insert_into
{
	my ($self, $name) = @_;
	my $table = $self->{schema}->relation($name);

	$self->changes($name) if chance(40);

	my $is_ordered = chance($table->{numbered} ? 40 : 5);
	my $is_marked = !$is_ordered && !$table->{view} && chance(12);
	my $query = $is_marked && chance(30)
	  ? 'SELECT id + 800, k, r, v, at, mark FROM ' . $self->uses('marked')
	  : $is_marked ? 'SELECT *, ' . mark() . ' FROM (' . $self->new_rows($table) . ') m'
	  : $is_ordered ? $self->ordered($self->new_rows($table))
	  : $self->new_rows($table);

	$self->draws($self->changes($name), $is_ordered ? 'ordered' : 'unordered');
	return "INSERT INTO $name ($COLUMNS" . ($is_marked ? ', mark' : '') . ") $query";
}

sub insert_on_conflict
{
	my ($self) = @_;
	my $name = $self->without_rules(grep { $self->{schema}->relation($_)->{key} } qw(a b c d d d));

	return $self->insert if !$name;

	my $update = 'DO UPDATE SET ' . one_of('v = excluded.v', 'v = t.v + excluded.v, k = excluded.k');
	my $repeating = sub { 'SELECT id / 2 + ' . one_of(1, 50) . ' AS id, k, r, v, at FROM (' . $self->query(0) . ') q' };
	my ($query, $action, $how) = weighted(
		3 => sub { ($self->unique_by('id'), $update . one_of('', ' WHERE t.v < excluded.v'), 'gaps') },
		1 => sub { ($self->unique_by('id'), 'DO NOTHING', 'gaps') },
		2 => sub { ($self->ordered($repeating->()), 'DO NOTHING', 'ordered') },
		2 => sub { ($repeating->(), $update, 'gaps') });
	my $table = $self->changes($name);

	$self->draws($table, $how);
	return "INSERT INTO $name AS t ($COLUMNS) $query ON CONFLICT (id) $action";
}

sub merge
{
	my ($self) = @_;
	my $table = $self->changes($self->without_rules(qw(a b c d d)));
	my $c = $table->{key} && chance(60) ? 'id' : $self->column;
	my $source = chance($c eq 'id' ? 50 : 85) ? '(' . $self->unique_by($c) . ')' : $self->source;

	# The rows that the MERGE inserts would often match, if it could see them: by
	# a drawn number, or by a shifted id or k.  The ids of d are even, and leave room.
	my $by_number = $table->{numbered} && !$self->{statements} && $c eq 'id' && chance(25);
	my $on = $by_number ? 't.n = s.id + ' . ($Fuzz::Schema::FIRST_DRAWN - 10) : "t.$c = s.$c";
	my $shift = $table->{key} && ($table->{name} ne 'd' || $c ne 'id' || $by_number) ? 900 : 2;
	my $id = $c eq 'id' && !$by_number && chance(50) ? 's.id' : "s.id + $shift";
	my $k = one_of('s.k', 's.k + 1');
	my @actions = (
		(chance(25) ? 'WHEN MATCHED AND ' . $self->simple_condition(one_of(qw(s t))) . ' THEN DELETE' : ()),
		(chance(85) ? 'WHEN MATCHED THEN UPDATE SET ' . one_of('v = s.v', 'v = t.v + s.v', 'v = 0, k = s.k') : ()));

	if (!@actions || chance(75))
	{
		push @actions, "WHEN NOT MATCHED THEN INSERT ($COLUMNS) VALUES ($id, $k, s.r, s.v, s.at)";
		$self->draws($table, 'unordered');
	}
	return "MERGE INTO $table->{name} t USING $source s ON $on @actions";
}

# An UPDATE or DELETE that returns the five columns, of a table other than d.
sub returning
{
	my ($self) = @_;
	my $name = $self->without_rules(qw(a b c));
	my $change = chance(60)
	  ? $self->delete_from($name)
	  : 'UPDATE ' . $self->changes($name)->{name} . ' t SET v = t.v + 1' . $self->where('t', 70);

	return "$change RETURNING " . $self->select_list('t');
}

# SQL leaves open the order of two changes of one row, so the parts of such a
# statement change tables that nothing connects.
sub writing_cte
{
	my ($self) = @_;

	return $self->update if $self->{schema}->relation('d')->{rules};
	if (chance(20))
	{
		$self->changes('d');
		return 'WITH counted AS (UPDATE tally SET n = n + 1 RETURNING n)'
		  . ' UPDATE d SET v = (SELECT n FROM counted)';
	}

	my $with = 'WITH changed AS (' . $self->returning . ')';
	my $table = $self->changes('d');

	return "$with DELETE FROM d t USING changed s WHERE " . $self->match('t', 's') if chance(25);
	$self->draws($table, 'unordered');
	return "$with INSERT INTO d ($COLUMNS) SELECT id + 1600, k, r, v, at FROM changed";
}

1;
