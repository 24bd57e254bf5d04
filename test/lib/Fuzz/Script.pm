# A random script: the arguments of a run, and plain SQL that means the same.
#
#   sql       the run's statements
#   plain     the statements that do the same without partexec
#   by        the run's "by" as SQL, if it has one
#   options   its other options, as SQL by name
#   settings  values for partexec's settings, by name
#   creates   the tables that it creates
#   stops     if defined, the remainder of the ids at which the run is to fail
package Fuzz::Script;

use strict;
use warnings;

use parent 'Fuzz::Statement';

use Fuzz::Random qw(:all);

my $COLUMNS = $Fuzz::Schema::COLUMNS;

sub new
{
	my ($class, $schema, $seed) = @_;

	seed_with("script $seed");

	my $self = $class->SUPER::new($schema);

	@$self{qw(seed sql plain creates options mode statements)} = ($seed, [], [], [], {}, '', 0);
	$self->{options}{in_transaction} = 'true' if chance(10);
	$self->{stops} = between(1, 15)
	  if $schema->{can_stop} && !$self->{options}{in_transaction} && chance(25);
	weighted(
		50 => sub { $self->add($self->statement) },
		18 => sub { $self->add($self->statement) for 1 .. one_of(2, 2, 3) },
		3 => sub { $self->delete_and_insert },
		2 => sub { $self->copy_and_delete },
		2 => sub { $self->through_temporary_table },
		1 => sub { $self->truncate_and_insert },
		21 => sub { $self->into_target },
		3 => sub { $self->add($self->statement); $self->into_target });
	$self->{by} = weighted(50 => undef, 12 => sub { "'" . $self->column . "'" },
		38 => sub { $self->partitioning });
	$self->{settings} = {
		max_workers => chance(6) ? 2 : 0,
		debug_package_rows => one_of(3, 5, 8, 8, 15, 15, 30),
		debug_strategy => weighted(2 => 'none', 5 => 'split', 3 => 'worklist', 0.5 => 'whole'),
	};
	return $self;
}

sub add
{
	my ($self, @statements) = @_;

	push @{ $self->{$_} }, @statements for qw(sql plain);
	return;
}

sub delete_and_insert
{
	my ($self) = @_;
	my ($source, $c) = ($self->uses(one_of(qw(a b c))), $self->column);
	my $table = $self->changes('d');

	$self->{statements} = 2;
	$self->draws($table, 'unordered');
	return $self->add(
		one_of("DELETE FROM d USING $source s WHERE d.$c = s.$c",
			"DELETE FROM d WHERE $c IN (SELECT $c FROM $source)"),
		"INSERT INTO d ($COLUMNS) SELECT $COLUMNS FROM $source"
		  . ($table->{key} ? ' s WHERE NOT EXISTS (SELECT FROM d WHERE d.id = s.id)' : ''));
}

sub copy_and_delete
{
	my ($self) = @_;
	my $source = $self->changes(one_of(qw(a b c)))->{name};
	my $rows = "FROM $source t WHERE " . $self->condition('t');

	$self->{statements} = 2;
	$self->draws($self->changes('d'), 'unordered');
	return $self->add("INSERT INTO d ($COLUMNS) SELECT id + 100, k, r, v, at $rows", "DELETE $rows");
}

sub through_temporary_table
{
	my ($self) = @_;

	push @{ $self->{creates} }, 'pg_temp.scratch';
	$self->add('CREATE TEMP TABLE scratch AS ' . $self->query(1));
	$self->favour(('scratch') x 8);
	return chance(30) ? $self->into_target : $self->add($self->statement);
}

sub truncate_and_insert
{
	my ($self) = @_;

	return $self->add('TRUNCATE d', $self->insert_into('d'));
}

sub into_target
{
	my ($self) = @_;
	my $mode = weighted(6 => 'append', 1 => 'create', 4 => 'purge', 4 => 'upsert', 5 => 'replace');
	my $table = $self->{schema}->relation(one_of(qw(b c d d d d d front front)));

	# Deleting all of a table that others refer to would fail in plain SQL.
	$mode = 'append' if $table->{children} && $mode =~ /purge|replace/;

	# A purge may come before earlier statements or after them.
	$mode = 'replace' if $mode eq 'purge' && $self->{statements};
	$mode = 'append' if $mode eq 'upsert' && (!$table->{key} || $table->{rules} || $table->{view});
	$self->{mode} = $mode;
	$self->{options}{mode} = "'$mode'";
	$self->{options}{others} = "'include'" if $mode eq 'replace';
	$self->{options}{atomic} = 'true' if chance(20);
	$self->favour(@{ $table->{bases} }) if $mode ne 'create' && chance(35);

	my $method = $mode =~ /purge|replace/ ? 'target_anew' : "target_$mode";

	$self->$method($table);
	$self->{statements}++;
	return;
}

sub target_create
{
	my ($self) = @_;
	my $query = $self->query(2);

	push @{ $self->{creates} }, 'made';
	$self->{options}{target} = "'made'";
	push @{ $self->{sql} }, $query;
	push @{ $self->{plain} }, "CREATE TABLE made AS $query";
	return;
}

# Makes the query the run's last statement, perhaps sorted, and perhaps for only
# some columns of the target.  Returns it as it then is, and those columns.
sub aim
{
	my ($self, $table, $query, $is_ordered) = @_;
	my $columns = $COLUMNS;

	$self->{options}{target} = "'$table->{name}'";
	if (chance(15))
	{
		$columns = one_of('k, id, v', 'id, v, at, k', 'v, r, k, id');
		$query = "SELECT $columns FROM ($query) listed";
		$self->{options}{target} = "'$table->{name} ($columns)'";
	}
	$query = "SELECT * FROM ($query) sorted ORDER BY v DESC, $columns" if $is_ordered;
	push @{ $self->{sql} }, $query;
	return ($query, $columns);
}

sub target_append
{
	my ($self, $table) = @_;

	return $self->target_returning($table)
	  if $table->{name} eq 'd' && !$table->{key} && !$table->{rules} && chance(15);

	my $is_ordered = $table->{numbered} && chance(40);
	my ($query, $columns) = $self->aim($table, $self->new_rows($table), $is_ordered);

	$self->draws($table, $is_ordered ? 'ordered' : 'unordered');
	push @{ $self->{plain} }, "INSERT INTO $table->{name} ($columns) $query";
	return;
}

sub target_returning
{
	my ($self, $table) = @_;
	my $change = $self->returning;

	# The query of an atomic run must not write.
	delete $self->{options}{atomic};
	$self->{options}{target} = "'$table->{name}'";
	$self->draws($table, 'unordered');
	push @{ $self->{sql} }, $change;
	push @{ $self->{plain} },
	  "WITH changed AS ($change) INSERT INTO $table->{name} ($COLUMNS) TABLE changed";
	return;
}

sub target_upsert
{
	my ($self, $table) = @_;
	my ($query, $columns) = $self->aim($table, chance(80) ? $self->unique_by('id') : $self->query(1));

	$self->draws($table, 'gaps');
	push @{ $self->{plain} }, "INSERT INTO $table->{name} ($columns) $query ON CONFLICT (id) DO UPDATE SET "
	  . join ', ', map { "$_ = excluded.$_" } grep { $_ ne 'id' } split /, /, $columns;
	return;
}

# Under purge and replace, the query reads the target as it was before.
sub target_anew
{
	my ($self, $table) = @_;
	my ($query, $columns) =
	  $self->aim($table, $table->{key} && chance(80) ? $self->unique_by('id') : $self->query(1));

	$self->draws($table, 'unordered');

	# Such a rule evaluates the query a second time, which then must not read the target.
	if ($table->{repeats_queries})
	{
		push @{ $self->{plain} }, "DELETE FROM $table->{name}", "INSERT INTO $table->{name} ($columns) $query";
		return;
	}
	push @{ $self->{plain} }, "INSERT INTO held ($columns) $query", "DELETE FROM $table->{name}",
	  "INSERT INTO $table->{name} ($columns) SELECT $columns FROM held";
	return;
}

# A constructor on a relation that the script uses, most often the first.
sub partitioning
{
	my ($self) = @_;
	my $name = (chance(50) ? $self->{used}[0] : one_of(@{ $self->{used} })) // 'a';
	my $c = $self->column;
	my $step = $c eq 'at' ? one_of("'1 day'", "'1 day'", "'1 month'", "'36 hours'")
	  : $c eq 'k' ? one_of(2, 3) : one_of(5, 7, 10, 20);

	return 'partexec.' . weighted(
		($c eq 'id' ? 1 : 6) => "by_value('$name', '$c')",
		4 => "by_hash('$name', '$c', " . between(2, 5) . ')',
		4 => "by_rows('$name', " . between(5, 15) . ", '$c')",
		4 => "by_range('$name', '$c', $step)",
		1 => 'whole()',
		0.3 => "by_value('$name', 'k', 'at')",
		0.5 => "by_value('$name', '" . ($c eq 'at' ? 'at::date' : "$c / 5") . "')",
		($self->{schema}->relation($name)->{partition_key} ? 8 : 0) => "by_partition('$name')");
}

# The CALL of the run, with the given "by".
sub call_sql
{
	my ($self, $by) = @_;
	my %options = (%{ $self->{options} }, defined $by ? (by => $by) : ());

	return 'CALL partexec.run($run$' . join(";\n  ", @{ $self->{sql} }) . '$run$'
	  . join('', map { ",\n  $_ => $options{$_}" } sort keys %options) . ');';
}

sub settings_sql
{
	my ($self) = @_;
	my $settings = $self->{settings};

	return join('\; ', map { "SET partexec.$_ = '$settings->{$_}'" } sort keys %$settings) . ';';
}

# Deferred constraints are checked, although the transaction will not commit.
sub plain_sql
{
	my ($self) = @_;

	return join("\\;\n", @{ $self->{plain} }, 'SET CONSTRAINTS ALL IMMEDIATE') . ';';
}

# What SQL determines of the numbers that the script draws for a table:
#
#   exact  each row's number
#   order  their order; a run that has stopped has wasted some
#   set    which numbers there are, but not which row has which
#   count  only how many different ones there are
sub numbering
{
	my ($self, $name) = @_;
	my $table = $self->{schema}->relation($name) // {};
	my @open = grep { $_ ne 'ordered' } @{ $self->{draws}{$name} // [] };

	return 'count' if $table->{history};
	return $self->{stops} ? 'order' : 'exact' if !@open;
	return 'count' if $self->{stops} || $self->{statements} > 1 || $table->{skips_rows};
	return $open[0] eq 'gaps' ? 'count' : 'set';
}

1;
