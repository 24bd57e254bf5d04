# Managed tables across connections, crashes and dumps.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use Session;

my $node = PostgreSQL::Test::Cluster->new('main');

$node->init;
$node->start;

sub sql
{
	my ($sql, $database) = @_;

	return $node->safe_psql($database // 'postgres',
		"SET client_min_messages = error; $sql");
}

sub session
{
	my $session = Session->new('-d', $node->connstr('postgres'));

	$session->query('SET client_min_messages = error');
	return $session;
}

sub crash
{
	$node->stop('immediate');
	$node->start;
	return;
}

sub await_lock_wait
{
	$node->poll_query_until('postgres',
		'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted')
	  or die "nobody waits\n";
	return;
}

sql('CREATE EXTENSION partexec');

# The example of the manual.
sql(slurp_file('doc/examples/rolling_sales.sql'));
is( sql(q{SELECT count(*) FILTER (WHERE rows > 0 AND last_status = 'succeeded')
				BETWEEN 30 AND 32, count(*) FILTER (WHERE rows = 0)
			FROM partexec.partitions}),
	't|3',
	'the example has ten years loaded, two ranges ahead and an empty default');
is( sql(q{SELECT (SELECT min(sold) FROM sales) > now() - interval '10 years 5 months',
				count(*)
			FROM (SELECT * FROM deliveries WHERE sold >= now() - interval '10 years'
				  EXCEPT ALL TABLE sales) missing}),
	't|0',
	'only what is older than the window has expired');

# A crash between the copy and the swap.
sql(q{CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		$$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END $$;
	CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, k int, PRIMARY KEY (id, k));
	INSERT INTO t (k) SELECT n % 4 FROM generate_series(1, 40000) n;
	CREATE INDEX ON t (gate(id));
	CREATE TABLE child (id int, k int, FOREIGN KEY (id, k) REFERENCES t);
	INSERT INTO child VALUES (1, 1);
	CREATE VIEW summary AS SELECT count(*), sum(id) FROM t});

my $whole = sql('TABLE summary');
my $manage = q{SET min_parallel_table_scan_size = 0;
	CALL partexec.manage('t', partexec.by_value('t', 'k'), max_rows => 10001)};
my ($keeper, $owner) = (session(), session());

$keeper->query('SELECT pg_advisory_lock(1)');
$owner->begin($manage);
await_lock_wait();
crash();
is( sql(q{SELECT relkind, summary.*, to_regclass('t_default')
			FROM pg_class, summary WHERE oid = 't'::regclass}),
	"r|$whole|",
	'an interrupted conversion leaves the table whole');
sql($manage);
crash();
is(sql('TABLE summary'), $whole, 'a finished one survives a crash');

sql(q{BEGIN;
	CREATE TABLE fresh AS SELECT generate_series(1, 3) AS k;
	CREATE INDEX ON fresh (k);
	CALL partexec.manage('fresh', partexec.by_value('fresh', 'k'));
	COMMIT});
crash();
is(sql('SELECT sum(k) FROM fresh'), 6, 'so does that of a new table');

# Maintenance that waits for one transaction does not hold up the others.
sql('INSERT INTO t (k) VALUES (7)');
($keeper, $owner) = (session(), session());
$keeper->query('BEGIN; SELECT count(*) FROM t');
$owner->begin("CALL partexec.maintain('t')");
await_lock_wait();
is(sql('INSERT INTO t (k) VALUES (7); SELECT count(*) FROM t WHERE k = 7'),
	2, 'others pass a waiting maintain()');
$keeper->query('INSERT INTO t (k) VALUES (7); COMMIT');
$owner->finish;
is(sql('SELECT count(*) FROM t_7'), 3, 'and their rows are moved');

# Dump and restore.
my $dump = $node->basedir . '/dump';
my $state = q{SELECT parent, partition, selection, rows, share_of_limit
	FROM partexec.partitions ORDER BY parent::text, ordinal};

sql('DROP TABLE fresh; CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $dump ],
	'pg_restore');
is(sql($state, 'restored'), sql($state), 'the managed tables are back');
is( sql('INSERT INTO t (k) VALUES (8); CALL partexec.maintain(); SELECT count(*) FROM t_8',
		'restored'),
	1,
	'they are maintained');
like(
	($node->psql('restored', 'INSERT INTO t (k) VALUES (1), (1)'))[2],
	qr/would have more than 10001 rows/,
	'and keep their limit');

done_testing();
