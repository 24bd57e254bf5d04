# Each feature beside pg_stat_statements and auto_explain, in either order.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');

$node->init;
$node->append_conf(
	'postgresql.conf', join "\n",
	'log_statement = none',
	'jit = off',
	'parallel_setup_cost = 0',
	'min_parallel_table_scan_size = 0',
	'pg_stat_statements.track = all',
	'pg_stat_statements.track_planning = on',
	map { "auto_explain.log_$_" } 'min_duration = 0',
	map { "$_ = on" } qw(analyze buffers verbose triggers nested_statements));

my $RANKS = 'SELECT id, rank() OVER (PARTITION BY grp ORDER BY id) AS place FROM items';
my $TWICE = 'WITH sums AS (SELECT grp, sum(id) AS total FROM items GROUP BY grp)
	SELECT a.total + b.total FROM sums a, sums b WHERE a.grp = 1 AND b.grp = 2';
my $BY = q{partexec.by_value('items', 'grp')};

# What it is, what to do, its result, and what auto_explain must log.
my @CASES = (
	[ 'local execution', "SELECT sum(place) FROM ($RANKS) r", 2_010_000, 'PartExecWindow' ],
	[ 'push-down', $TWICE, 3_980_600, 'Filter: \(items\S*.grp = 1\)' ],
	[
		'a block',
		"SELECT sum(place) FROM partexec.query('$RANKS', $BY, workers => 2) AS b(id int, place bigint)",
		2_010_000, 'PartExecBlock'
	],
	[
		'a block in the caller',
		"SELECT sum(place) FROM partexec.query('$RANKS', $BY, workers => 1) AS b(id int, place bigint)",
		2_010_000, 'PartExecSpoolScan'
	],
	[
		'a routed update',
		"CALL partexec.run('UPDATE items SET n = n + 1', $BY); SELECT sum(n) FROM items",
		20_000, 'PartExecSpool\)'
	],
	[
		'a run into a target',
		"CALL partexec.run('TABLE items', $BY, target => 'copy'); SELECT count(*) FROM copy",
		20_000, 'Insert on public.copy'
	],
	[
		'an atomic replace',
		"CALL partexec.run('TABLE items', $BY, target => 'copy', mode => 'replace', atomic => true);
		 SELECT count(*) FROM copy",
		20_000, 'Delete on public.copy'
	],
	[
		'a managed table',
		q{CALL partexec.manage('copy', partexec.by_range('copy', 'grp', 50), max_rows => 10001);
		  INSERT INTO copy VALUES (0, 0, 0); SELECT max(rows) FROM partexec.partitions},
		10_001, 'Insert on public.copy'
	]);

for my $libraries ('partexec, pg_stat_statements, auto_explain',
	'auto_explain, pg_stat_statements, partexec')
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$libraries'");
	$node->start;
	$node->safe_psql('postgres', <<~'SQL');
		CREATE EXTENSION IF NOT EXISTS partexec;
		CREATE EXTENSION IF NOT EXISTS pg_stat_statements;
		SELECT pg_stat_statements_reset();
		DROP TABLE IF EXISTS items, copy;
		CREATE TABLE items AS SELECT id, id % 100 AS grp, 0 AS n FROM generate_series(1, 20000) id;
		CREATE TABLE copy (LIKE items);
		ANALYZE items;
		SQL

	for my $case (@CASES)
	{
		my ($name, $sql, $result, $logged) = @{$case};
		my $offset = -s $node->logfile;

		is($node->safe_psql('postgres', $sql), $result, "$libraries: $name");
		ok(slurp_file($node->logfile, $offset) =~ /$logged/, "$libraries: $name is explained");
	}

	is( $node->safe_psql(
			'postgres', q{SELECT calls, rows FROM pg_stat_statements
			WHERE calls > 0 AND query ~ '^(UPDATE items|WITH sums)' ORDER BY calls}),
		"1|1\n100|20000",
		"$libraries: statements are counted");
	$node->stop;
}

done_testing();
