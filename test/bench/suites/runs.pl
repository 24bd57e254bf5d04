# Runs: a backfill, and the cost of a package.

use strict;
use warnings;

use File::Temp;

my $ROWS = scaled(4_000_000);
my $TINY = 2 * scaled(5_000);
my $MANY = scaled(100_000);

my $BACKFILL = 'UPDATE backfill SET amount = amount * 2';
my $LOG = "INSERT INTO by_hand_log SELECT id, 'succeeded', now(), clock_timestamp()";

# The fastest that a client can be: one prepared statement for each package.
sub two_pgbench_clients
{
	my (@statements) = @_;
	my $script = File::Temp->new;

	print {$script} join "\n", '\set n :n + 1', '\set id 2 * :n - :client_id', @statements, '';
	close $script;

	local $ENV{PGOPTIONS} = '-c synchronous_commit=off';
	return ('', pgbench(qw(-M prepared -D n=0), '-t', $TINY / 2, '-f', "$script"));
}

sub server_side_loop
{
	my ($first) = @_;

	return "DO \$\$ BEGIN FOR k IN $first..$TINY BY 2 LOOP
		WITH done AS (UPDATE tiny SET hits = hits + 1 WHERE id = k RETURNING id) $LOG FROM done;
		COMMIT; END LOOP; END \$\$";
}

return {
	setup => "\\set rows $ROWS\n\\i test/bench/workloads/ledger.sql",
	cases => [
		{
			name => "backfill of $ROWS rows",
			repeats => 3,
			reset => 'DROP TABLE IF EXISTS backfill; CREATE TABLE backfill AS TABLE ledger;
				ALTER TABLE backfill ADD PRIMARY KEY (id); VACUUM ANALYZE backfill',
			check => 'SELECT sum(amount * id) FROM backfill',
			contenders => [
				{ name => 'partexec', sql => "CALL partexec.run('$BACKFILL', workers => 2)" },
				{
					name => 'two clients, half each',
					sql => [ map { "$BACKFILL WHERE id $_ $ROWS / 2" } qw(<= >) ]
				},
				{ name => 'the plain statement', sql => $BACKFILL },
			],
		},
		{
			name => "$TINY packages of one row",
			reset => "DROP TABLE IF EXISTS tiny, by_hand_log;
				CREATE TABLE tiny (id int PRIMARY KEY, hits int);
				INSERT INTO tiny SELECT generate_series(1, $TINY), 0;
				CREATE TABLE by_hand_log (id int PRIMARY KEY, status text, started timestamptz, finished timestamptz);
				VACUUM ANALYZE tiny",
			check => 'SELECT count(*), min(hits), max(hits) FROM tiny',
			contenders => [
				{
					name => 'partexec',
					sql => "CALL partexec.run('UPDATE tiny SET hits = hits + 1',
						partexec.by_value('tiny', 'id'), workers => 2)"
				},
				{
					name => 'two clients, a transaction each',
					code => sub {
						two_pgbench_clients('BEGIN;', 'UPDATE tiny SET hits = hits + 1 WHERE id = :id;',
							"$LOG FROM (SELECT :id ::int) AS package (id);", 'COMMIT;');
					}
				},
				{
					name => 'two clients, one statement each',
					code => sub {
						two_pgbench_clients(
							"WITH done AS (UPDATE tiny SET hits = hits + 1 WHERE id = :id RETURNING id) $LOG FROM done;");
					}
				},
				{
					name => 'two loops in PL/pgSQL',
					before => 'SET synchronous_commit = off',
					sql => [ server_side_loop(1), server_side_loop(2) ]
				},
			],
		},
		{
			name => "memory of a worker over $MANY packages",
			setup => "CREATE TABLE many AS SELECT generate_series(1, $MANY) AS id;
				CREATE TABLE memory (id int, bytes numeric)",
			reset => 'TRUNCATE memory',
			rounds => 1,
			contenders => [
				{
					name => 'partexec',
					sql => "CALL partexec.run('INSERT INTO memory
						SELECT \$1, (SELECT sum(total_bytes) FROM pg_backend_memory_contexts)
						WHERE \$1 IN ($MANY / 100, $MANY)', partexec.by_value('many', 'id'), workers => 1)",
					note => "SELECT string_agg(pg_size_pretty(bytes) || ' at ' || id, ', ' ORDER BY id) FROM memory"
				},
			],
		},
	],
};
