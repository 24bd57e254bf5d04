# A seeded mix of writes, maintenance, splits, merges, new definitions and
# crashes.  A plain table gets the same writes, in the same transactions, and the
# two must always agree.  SEED in the environment picks another mix.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use Test::More;

use Session;

my $LIMIT = 60;
my $STEPS = 150;

srand($ENV{SEED} // 1);

my $node = PostgreSQL::Test::Cluster->new('main');

$node->init(allows_streaming => 1);
$node->start;

# attempt() returns the SQLSTATE of a statement that is rightly refused.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION partexec;
	CREATE TABLE t (id int, k int, tag text, body text);
	CREATE INDEX ON t (id);
	CREATE TABLE model (LIKE t);
	CREATE SEQUENCE ids;
	CREATE FUNCTION attempt(statement text) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE statement;
		RETURN 'done';
	EXCEPTION WHEN program_limit_exceeded OR invalid_parameter_value
		OR null_value_not_allowed THEN
		RETURN SQLSTATE;
	END $$;
	CREATE FUNCTION nth(n int) RETURNS regclass LANGUAGE sql AS $$
		SELECT (array_agg(partition ORDER BY ordinal))[n % count(*) + 1]
		FROM partexec.partitions $$});

sub pick
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

sub below
{
	my ($n) = @_;

	return int rand $n;
}

sub session
{
	my $session = Session->new('-d', $node->connstr('postgres'));

	$session->query(
		'SET client_min_messages = error; SET min_parallel_table_scan_size = '
		  . pick(0, 1000));
	return $session;
}

sub on_both
{
	my ($format) = @_;

	return join ';', map { $format =~ s/TARGET/$_/gr } qw(t model);
}

sub insert
{
	my ($rows, $low, $spread) = (1 + below(40), below(300) - 50, 1 + below(60));
	my $body = below(8) ? 1 : 300;

	return qq{WITH new AS (
		INSERT INTO model
		SELECT nextval('ids'), nullif($low + n * 7 % $spread, 13), chr(97 + n % 5),
			(SELECT string_agg(md5(i::text), '') FROM generate_series(1, $body) i)
		FROM generate_series(1, $rows) n RETURNING *)
		INSERT INTO t TABLE new};
}

sub manage
{
	my $by = pick(
		"by_range('t', 'k', " . pick(10, 25, 50) . '), ahead => 1',
		"by_range('t', 'k', 20, start => 0, stop => 200)",
		"by_rows('t', 20, 'k')",
		"by_hash('t', 'id', " . pick(6, 12) . ')',
		"by_value('t', 'tag')",
		"subdivide(partexec.by_value('t', 'tag'), partexec.by_range('t', 'k', 100))",
		"subdivide(partexec.by_range('t', 'k', 80), partexec.by_hash('t', 'id', 2))");

	return "CALL partexec.manage('t', partexec.$by, max_rows => $LIMIT)";
}

my %actions = (
	insert => \&insert,
	update => sub {
		on_both('UPDATE TARGET SET k = k + ' . (below(61) - 30) . ' WHERE id % 5 = ' . below(5));
	},
	delete => sub { on_both('DELETE FROM TARGET WHERE id % 4 = ' . below(4)) },
	maintain => sub { 'CALL partexec.maintain(\'t\')' },
	split => sub {
		'DO $d$ DECLARE p regclass := nth(' . below(100)
		  . '); BEGIN CALL partexec.split_partition(p); END $d$';
	},
	merge => sub {
		my $n = below(100);

		"DO \$d\$ DECLARE a regclass := nth($n); b regclass := nth($n + 1);"
		  . ' BEGIN CALL partexec.merge_partitions(a, b); END $d$';
	},
	manage => \&manage);

my $check = qq{SELECT
	(SELECT count(*) FROM ((TABLE t EXCEPT ALL TABLE model)
						   UNION ALL (TABLE model EXCEPT ALL TABLE t)) different),
	(SELECT count(*) FROM (SELECT FROM t GROUP BY tableoid HAVING count(*) > $LIMIT) large),
	(SELECT count(*) FROM model m WHERE NOT EXISTS (SELECT FROM t WHERE t.id = m.id
		AND t.tag = m.tag AND (t.k = m.k OR t.k IS NULL AND m.k IS NULL) OFFSET 0))};

my @sessions = (session(), session());
my (%outcomes, @wrong);

$sessions[0]->query(manage());
for my $step (1 .. $STEPS)
{
	# Two at a time.  Of two writers, only inserts have the same effect on both
	# tables in any order.
	my $first = pick(qw(insert insert update delete maintain split));
	my @names = ($first,
		pick(qw(maintain split merge manage), $first eq 'insert' ? ('insert') x 2 : ()));

	$names[1] = 'insert' if $first =~ /maintain|split/;
	$sessions[$_]->begin("SELECT attempt(\$a\$" . $actions{ $names[$_] }->() . "\$a\$)")
	  for 0, 1;

	if ($step % 40 == 0)
	{
		$node->stop('immediate');
		$node->start;
		@sessions = (session(), session());
	}
	else
	{
		$outcomes{ "$names[$_] " . $sessions[$_]->finish }++ for 0, 1;
	}
	next if $step % 3 != 0;

	my $faults = $sessions[0]->query($check);
	push @wrong, "step $step: $faults" if $faults ne '0|0|0';
}

is("@wrong", '', 'no row is lost, repeated or misplaced, and the limit holds');
ok($outcomes{"$_ done"}, "$_ has succeeded") for sort keys %actions;
ok($outcomes{'insert 54000'}, 'the limit has been reached');
note explain \%outcomes;

done_testing();
