# Random queries and expressions over a Fuzz::Schema.
#
# Every query returns the schema's five columns, and SQL determines its rows:
# whatever depends on an order sorts by all columns, so that only equal rows tie.
# No expression can fail, since a plan decides which ones are evaluated.
#
# One object serves one script.  It favours one column, the key, in joins and
# groups, and notes which relations it has used.
package Fuzz::Query;

use strict;
use warnings;

use Fuzz::Random qw(:all);
use Fuzz::Schema;

my $COLUMNS = $Fuzz::Schema::COLUMNS;
my @COLUMNS = split /, /, $COLUMNS;

sub new
{
	my ($class, $schema) = @_;

	return bless {
		schema => $schema,
		key => weighted(8 => 'k', 7 => 'id', 2 => 'r', 2 => 'at'),
		used => [],
		favoured => [],
		aliases => 0,
	}, $class;
}

sub alias
{
	my ($self) = @_;

	return 'x' . ++$self->{aliases};
}

# Notes a relation, and returns its name.
sub uses
{
	my ($self, $name) = @_;
	my $relation = $self->{schema}->relation($name);

	push @{ $self->{used} }, $name, @{ $relation->{bases} } if $relation;
	return $name;
}

# Makes later queries likely to read these relations.
sub favour
{
	my ($self, @names) = @_;

	push @{ $self->{favoured} }, @names;
	return;
}

sub source
{
	my ($self) = @_;

	return $self->uses(
		weighted(
			(@{ $self->{favoured} } ? 9 : 0) => sub { one_of(@{ $self->{favoured} }) },
			12 => sub { one_of(qw(a a b b c c d)) },
			2 => sub { one_of(qw(simple joined united grouped)) }));
}

# The key, or now and then another column.
sub column
{
	my ($self) = @_;

	return chance(80) ? $self->{key} : one_of(qw(id k k r v));
}

# A condition between two aliases: equal keys, or a near miss of that.
sub match
{
	my ($self, $x, $y) = @_;
	my $c = $self->column;

	return weighted(
		20 => "$x.$c = $y.$c",
		2 => "$x.$c = $y.$c AND $x.v <= $y.v",
		2 => "$x.r = $y.id",
		2 => "$x.id = $y.r",
		1 => "$x.k = $y.id",
		1 => "$x.$c IS NOT DISTINCT FROM $y.$c",
		1 => "($x.$c = $y.$c OR $x.id = $y.r)",
		1 => "$x.$c = $y.$c + " . ($c eq 'at' ? "interval '1 day'" : 1),
		1 => $c eq 'at' ? "$x.at::date = $y.at::date" : "$x.$c / 2 = $y.$c / 2");
}

# An expression to group by.
sub grouping
{
	my ($self, $x) = @_;
	my $c = $self->column;

	return one_of("$x.at", "$x.at::date", map { "date_trunc('$_', $x.at)" } qw(day day week month))
	  if $c eq 'at';
	return weighted(($c eq 'id' ? 4 : 16) => "$x.$c", 2 => "$x.$c / " . one_of(2, 5, 10),
		1 => "$x.$c % 3", 1 => "coalesce($x.$c, 1)");
}

sub total_order
{
	my ($self, $x) = @_;

	return join ', ', "$x." . one_of(qw(v at id)) . one_of('', ' DESC'), map { "$x.$_" } @COLUMNS;
}

sub simple_condition
{
	my ($self, $x) = @_;

	return weighted(
		4 => "$x.v " . one_of('<', '>') . ' ' . between(5, 15),
		2 => "$x.id % " . between(2, 4) . ' = 1',
		2 => "$x.k " . one_of('< 4', '<> 2', 'IN (1, 2, 5)', 'IS NOT NULL'),
		2 => "$x.r " . one_of('IS NULL', 'IS NULL', 'IS NOT NULL', '> 10'),
		1 => "$x.id " . one_of('> 24', '> 10', 'BETWEEN 5 AND 30'),
		1 => "$x.at " . one_of("< '2020-02-02'", ">= '2020-01-31'", "< now() - interval '1 day'"));
}

sub condition
{
	my ($self, $x) = @_;

	return weighted(
		10 => sub { $self->simple_condition($x) },
		6 => sub { $self->subquery_condition($x) },
		2 => sub { "$x.v " . one_of('<', '>=') . ' ' . $self->lookup($x) },
		2 => sub {
			'(' . $self->simple_condition($x) . one_of(' AND ', ' OR ') . $self->condition($x) . ')';
		});
}

sub subquery_condition
{
	my ($self, $x) = @_;
	my ($y, $c) = ($self->alias, $self->column);
	my $from = 'FROM ' . $self->source . " $y";
	my $filter = $self->simple_condition($y);
	my $not = one_of('', 'NOT ');

	return weighted(
		5 => sub {
			"${not}EXISTS (SELECT $from WHERE " . $self->match($y, $x) . one_of('', " AND $filter") . ')';
		},
		3 => "$x.$c ${not}IN (SELECT $y.$c $from WHERE $filter)",
		1 => "$x.id ${not}IN (SELECT $y.r $from WHERE $y.r IS NOT NULL)",
		1 => "$x.v > ALL (SELECT $y.v $from WHERE $y.$c = $x.$c AND $filter)");
}

sub where
{
	my ($self, $x, $percent) = @_;

	return chance($percent) ? ' WHERE ' . $self->condition($x) : '';
}

sub aggregate
{
	my ($self, $x) = @_;

	return one_of("sum($x.v) % 100", 'count(*)', "max($x.v)", "avg($x.v)", "count(DISTINCT $x.v)");
}

# An integer that comes from other rows.
sub lookup
{
	my ($self, $x) = @_;
	my ($y, $source) = ($self->alias, $self->source);
	my $total = '(SELECT (' . $self->aggregate($y) . ")::int FROM $source $y";

	return weighted(
		5 => sub { "$total WHERE " . $self->match($y, $x) . ')' },
		2 => "$total)",
		1 => sub {
			"(SELECT $y.v FROM $source $y WHERE " . $self->match($y, $x)
			  . ' ORDER BY ' . $self->total_order($y) . ' LIMIT 1)';
		},
		($source =~ /^[a-d]$/ ? 5 : 0) => "total_of_$source($x.k)",
		1 => "rate_of($x.k)",
		0.5 => '(SELECT n % 100 FROM tally)');
}

# An integer for the column v.
sub amount
{
	my ($self, $x) = @_;

	return weighted(
		10 => sub { one_of("$x.v + 1", "$x.v + 1", "$x.v * 2", "$x.k + $x.id % 5") },
		3 => sub { $self->lookup($x) },
		1 => sub { 'coalesce(' . $self->lookup($x) . ", $x.v)" },
		1 => sub { 'CASE WHEN ' . $self->condition($x) . " THEN $x.v + 2 ELSE 0 END" },
		1 => sub { "CASE WHEN $x.v > 9 THEN " . $self->lookup($x) . ' END' });
}

# The five columns of an alias, of which some may be given other expressions.
sub select_list
{
	my ($self, $x, %other) = @_;

	return join ', ', map { $other{$_} ? "$other{$_} AS $_" : "$x.$_" } @COLUMNS;
}

# Returns an item for FROM, and its alias.
sub from_item
{
	my ($self, $depth) = @_;
	my $x = $self->alias;

	return ('(' . $self->query($depth - 1) . ") $x", $x) if $depth > 0 && chance(30);
	if (chance(2))
	{
		$self->uses($self->{schema}{rows_of});
		return ("rows_of(1) $x", $x);
	}
	return ($self->source . " $x", $x);
}

# A query with up to so many levels of queries in its FROM.
sub query
{
	my ($self, $depth) = @_;
	my $kind = weighted(
		10 => 'scan', 6 => 'joined', 5 => 'grouped', 3 => 'windowed', 2 => 'distinct',
		1 => 'limited', 3 => 'set_operation', 1 => 'lateral', 2 => 'shared', 0.5 => 'recursive');

	return $self->$kind($depth);
}

sub scan
{
	my ($self, $depth) = @_;
	my ($from, $x) = $self->from_item($depth);
	my %other = weighted(
		6 => sub { () },
		6 => sub { (v => $self->amount($x)) },
		1 => sub { (k => one_of("$x.k + 1", "$x.id % 8", "$x.r")) });

	return 'SELECT ' . $self->select_list($x, %other) . " FROM $from" . $self->where($x, 50);
}

sub joined
{
	my ($self, $depth) = @_;

	return $self->join_of($self->from_item($depth), $self->from_item($depth));
}

# A join that could multiply the rows takes only a part of its right side.
sub join_of
{
	my ($self, $left, $x, $right, $y) = @_;
	my $type = weighted(5 => 'JOIN', 3 => 'LEFT JOIN', 1 => 'RIGHT JOIN', 1 => 'FULL JOIN');
	my $on = $self->match($x, $y);
	my %other = (v => "coalesce($x.v, 0) + coalesce($y.v, 1)");

	$type = 'LEFT JOIN' if $type eq 'FULL JOIN' && $on =~ / OR |DISTINCT/;
	$on .= " AND $y.id % 8 = " . between(0, 7) if $on !~ /^\w+\.\w+ = \w+\.id/;
	$other{id} = "coalesce($x.id, $y.id + 60)" if $type =~ /RIGHT|FULL/;
	$other{k} = one_of("$y.k", "coalesce($x.k, $y.k)") if chance(30);
	return 'SELECT ' . $self->select_list($x, %other) . " FROM $left $type $right ON $on"
	  . $self->where(one_of($x, $y), 25);
}

sub grouped
{
	my ($self, $depth) = @_;
	my ($from, $x) = $self->from_item($depth);
	my $first = $self->grouping($x);
	my $second = $first eq "$x.r" ? "$x.k" : "$x.r";
	my %list = (
		id => "coalesce(min($x.id), 0)",
		v => '(' . $self->aggregate($x) . ')::int',
		map { $_ => "max($x.$_)" } qw(k r at));
	my $groups = weighted(
		12 => $first,
		3 => "$first, $second",
		1 => "ROLLUP ($first)",
		1 => "$first, ROLLUP ($second)",
		1 => "GROUPING SETS (($first), ($second))",
		1 => '()');

	# The group's value becomes the column that it comes from, unless it could
	# make an id NULL.
	my ($column) = $first =~ /$x\.(\w+)/;

	$list{$column} = $first =~ /::date/ ? "${first}::timestamp" : $first
	  if $groups ne '()' && $column ne 'v' && ($column ne 'id' || $groups !~ /^[A-Z]/);
	return 'SELECT ' . $self->select_list($x, %list) . " FROM $from" . $self->where($x, 30)
	  . " GROUP BY $groups" . (chance(15) ? ' HAVING count(*) > 1' : '');
}

sub windowed
{
	my ($self, $depth) = @_;
	my ($from, $x) = $self->from_item($depth);
	my $partition = chance(85) ? 'PARTITION BY ' . $self->grouping($x) : '';
	my $order = 'ORDER BY ' . $self->total_order($x);
	my $value = one_of(
		"row_number() OVER ($partition $order)", "lag($x.v) OVER ($partition $order)",
		"rank() OVER ($partition ORDER BY $x.v)", "sum($x.v) OVER ($partition) % 100",
		"count(*) OVER ($partition ORDER BY $x.at) + count(*) OVER (PARTITION BY $x.k)");

	return 'SELECT ' . $self->select_list($x, v => "($value)::int") . " FROM $from"
	  . $self->where($x, 30);
}

sub distinct
{
	my ($self, $depth) = @_;
	my ($from, $x) = $self->from_item($depth);

	return 'SELECT DISTINCT '
	  . $self->select_list($x, id => "$x.id / 10", r => '1', v => "$x.v % 2", at => 'NULL::timestamp')
	  . " FROM $from"
	  if chance(30);
	return $self->first_of_each($self->grouping($x), $from, $x);
}

sub first_of_each
{
	my ($self, $group, $from, $x) = @_;

	return "SELECT DISTINCT ON ($group) " . $self->select_list($x)
	  . " FROM $from ORDER BY $group, " . $self->total_order($x);
}

sub limited
{
	my ($self, $depth) = @_;
	my ($from, $x) = $self->from_item($depth);

	return 'SELECT ' . $self->select_list($x) . " FROM $from ORDER BY " . $self->total_order($x)
	  . one_of(' LIMIT 10', ' LIMIT 10 OFFSET 3', ' OFFSET 15');
}

sub set_operation
{
	my ($self, $depth) = @_;
	my $operator = weighted(5 => 'UNION ALL', 1 => 'UNION', 1 => 'EXCEPT', 1 => 'EXCEPT ALL',
		1 => 'INTERSECT', 1 => 'INTERSECT ALL');
	my $left = $depth > 0 ? $self->query($depth - 1) : $self->scan(0);

	# Different tables hardly share a row, so both sides tend to read the same.
	local $self->{favoured} = [ $self->{used}[-1] // 'a' ];
	my $right = chance(10) ? 'VALUES (99, 1, 1, 1, NULL::timestamp)' : $self->scan(0);

	return "($left) $operator ($right)";
}

sub lateral
{
	my ($self, $depth) = @_;
	my ($from, $x) = $self->from_item($depth);
	my ($y, $z) = ($self->alias, $self->alias);

	return 'SELECT ' . $self->select_list($x, v => "$z.v") . " FROM $from " . one_of('', 'LEFT ')
	  . "JOIN LATERAL (SELECT $y.v FROM " . $self->source . " $y WHERE " . $self->match($y, $x)
	  . ' ORDER BY ' . $self->total_order($y) . ' LIMIT ' . between(1, 2) . ") $z ON true";
}

# A CTE that is read once or twice.
sub shared
{
	my ($self, $depth) = @_;
	my ($cte, $x, $y) = map { $self->alias } 1 .. 3;
	my $with = "WITH $cte AS " . one_of('', '', 'MATERIALIZED ', 'NOT MATERIALIZED ')
	  . '(' . ($depth > 0 ? $self->query($depth - 1) : $self->scan(0)) . ')';

	return "$with " . $self->join_of("$cte $x", $x, "$cte $y", $y) if chance(50);
	local $self->{favoured} = [$cte];
	return "$with SELECT " . $self->select_list($x, v => $self->amount($x)) . " FROM $cte $x"
	  . $self->where($x, 50);
}

sub recursive
{
	my ($self) = @_;
	my ($cte, $x, $source) = ($self->alias, $self->alias, $self->source);

	return "WITH RECURSIVE $cte AS (SELECT " . $self->select_list($x, v => '1')
	  . " FROM $source $x WHERE $x.r IS NULL UNION SELECT "
	  . $self->select_list($x, k => one_of("$cte.k", "$x.k"), v => "$cte.v + 1")
	  . " FROM $cte JOIN $source $x ON $x.r = $cte.id WHERE $cte.v < 4) TABLE $cte";
}

# A query in which no value of the column comes twice.
sub unique_by
{
	my ($self, $column) = @_;
	my ($from, $x) = $self->from_item(1);
	my $relation = $self->{schema}->relation($from =~ s/ .*//sr);

	if ($column eq 'id' && $relation && $relation->{key})
	{
		return 'SELECT ' . $self->select_list($x, v => $self->amount($x)) . " FROM $from"
		  . $self->where($x, 40);
	}
	return $self->first_of_each("$x.$column", $from, $x) if chance(40);
	return 'SELECT '
	  . $self->select_list($x, map { $_ => "max($x.$_)" } grep { $_ ne $column } @COLUMNS)
	  . " FROM $from GROUP BY $x.$column";
}

1;
