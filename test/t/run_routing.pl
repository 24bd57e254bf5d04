# What happens to a table between its routing and the packages that use it.

use strict;
use warnings;

use Test::More;

use RunTest qw(:all);

my $node = start_server('autovacuum = off', 'log_min_messages = notice');

my $GROUPS = q{partexec.by_value('facts', 'grp')};
my $COLUMNS = 'id int, grp int, side int, hits int';
my %TABLES = (
	'a primary key' => "CREATE TABLE facts ($COLUMNS, PRIMARY KEY (id))",
	'a partition with another primary key' =>
	  "CREATE TABLE facts ($COLUMNS, PRIMARY KEY (id)) PARTITION BY RANGE (id);
	   CREATE TABLE facts_0 ($COLUMNS, UNIQUE (id), PRIMARY KEY (side, id));
	   ALTER TABLE facts ATTACH PARTITION facts_0 DEFAULT",
	'no primary key' => "CREATE TABLE facts ($COLUMNS)",
	'partitions' => "CREATE TABLE facts ($COLUMNS) PARTITION BY LIST (side);
		CREATE TABLE facts_0 PARTITION OF facts FOR VALUES IN (0);
		CREATE TABLE facts_1 PARTITION OF facts FOR VALUES IN (1)");

# Later servers refuse to attach it.
delete $TABLES{'a partition with another primary key'} if $node->pg_version >= 17;

my %CHANGES = (
	'nothing' => '',
	'rows move' => 'UPDATE facts SET side = 1 - side WHERE id % 3 = 0',
	'rows take the places of others' =>
	  'DELETE FROM facts WHERE id % 3 = 0 OR id > 15000; VACUUM facts;
	   UPDATE facts SET side = side WHERE id % 3 = 1; VACUUM facts',
	'primary keys change' => 'UPDATE facts SET id = -id WHERE id % 3 = 0',
	'primary keys are swapped' =>
	  'UPDATE facts SET id = -id WHERE id IN (50, 51); UPDATE facts SET id = 101 + id WHERE id < 0',
	'a repartitioning' => q{CALL partexec.manage('facts', partexec.by_range('facts', 'id', 8000))},
	'a rewrite' => 'DELETE FROM facts WHERE id % 7 = 0; VACUUM FULL facts');

sub make_facts
{
	my ($table) = @_;

	sql("DROP TABLE IF EXISTS facts; $TABLES{$table};
		 INSERT INTO facts SELECT n, n % 100, n / 100 % 2, 0 FROM generate_series(1, 20000) n;
		 ANALYZE facts");
	return;
}

# Start a run, and return when it rests after its first package.
sub start_resting
{
	my ($arguments, $routed) = @_;
	my $offset = -s $node->logfile;
	my $run = sql(
		"SET partexec.trace = on;
		 SELECT partexec.start($arguments, workers => 1, pause => '1 hour');
		 RESET partexec.trace");

	await("succeeded = 1 FROM partexec.runs WHERE run_id = $run");
	is( sql("SELECT substring(pg_read_file('@{[ $node->logfile ]}', $offset, 100000) FROM 'routing the (\\w+)')"),
		$routed // '', 'what is routed');
	return $run;
}

sub finish
{
	my (@runs) = @_;

	sql("SELECT partexec.alter_run($runs[0], pause => '0')");
	sql("CALL partexec.wait($_)") for @runs;
	return;
}

sql('SET client_min_messages = warning');

for my $table (sort keys %TABLES)
{
	for my $change (grep { $table !~ /another/ || !/repartitioning/ } sort keys %CHANGES)
	{
		make_facts($table);

		my $run = start_resting(
			"'UPDATE facts SET hits = hits + 1', $GROUPS", 'source');

		sql($CHANGES{$change});
		finish($run);
		is(sql('SELECT DISTINCT hits FROM facts'), 1, "$table, $change: each row is updated once");
	}
}

sql(q{CREATE TABLE archive (id int);
	CREATE TABLE labels AS SELECT generate_series(0, 99) AS grp, 'old' AS label;
	CREATE TABLE labelled (id int, label text);
	CREATE FUNCTION clear_package() RETURNS void LANGUAGE plpgsql
		AS 'BEGIN DELETE FROM facts WHERE partexec.in_package(grp); END'});

# Neither statement may see rows that the other does not.
for my $archiving ('INSERT INTO archive SELECT id FROM facts; DELETE FROM facts',
	'INSERT INTO archive SELECT id FROM facts; SELECT clear_package()',
	'WITH kept AS (INSERT INTO archive SELECT id FROM facts WHERE partexec.in_package(grp))
	 DELETE FROM facts WHERE partexec.in_package(grp)')
{
	make_facts('a primary key');

	my $run = start_resting("'$archiving', $GROUPS");

	sql('INSERT INTO facts SELECT n, n % 100, 0, 0 FROM generate_series(20001, 21000) n');
	finish($run);
	is( sql('SELECT count(*), count(DISTINCT id) FROM (SELECT id FROM facts UNION ALL TABLE archive) a;
			 TRUNCATE archive'),
		'21000|21000', 'archiving loses and repeats no row');
}

{
	make_facts('a primary key');

	my $run = start_resting(
		"'INSERT INTO labelled SELECT id, label FROM facts LEFT JOIN labels USING (grp)', $GROUPS", 'source');

	sql('BEGIN; DELETE FROM facts WHERE grp > 50; DELETE FROM labels WHERE grp > 50; COMMIT');
	finish($run);
	is(sql('SELECT count(*), count(label) FROM labelled'),
		'20000|20000', 'a spool is joined to rows of its own time');
}

{
	make_facts('a primary key');
	sql('CREATE TABLE due AS SELECT id, grp FROM facts WHERE id <= 10000');

	my $run = start_resting("'INSERT INTO archive SELECT id FROM facts JOIN due USING (id, grp);
		DELETE FROM due WHERE partexec.in_package(grp)', $GROUPS");

	sql('INSERT INTO due SELECT id, grp FROM facts WHERE id > 10000');
	finish($run);
	is(sql('SELECT count(*) FROM (SELECT id FROM due UNION ALL TABLE archive) a'),
		20000, 'nor is a row of a table that the source is joined to lost');
}

sql('CREATE TABLE fresh AS SELECT n AS id, n % 100 AS grp, 0 AS side, 5 AS hits
	 FROM generate_series(100001, 101000) n');

my $REPLACE = q{partexec.by_value('fresh', 'grp'), target => 'facts', mode => 'replace'};
my $STATE   = 'SELECT count(*), count(DISTINCT id), min(id), min(hits), max(hits) FROM facts';

for my $table (sort keys %TABLES)
{
	make_facts($table);

	my $run = start_resting("'TABLE fresh', $REPLACE", 'target');

	sql($CHANGES{'rows move'});
	finish($run);
	is(sql($STATE), '1000|1000|100001|5|5', "$table: replace leaves no old row");
}

# The first run has found no row in most slices, and would not delete the second's.
make_facts('no primary key');
sql('UPDATE facts SET grp = 50; ANALYZE facts');

my $first = start_resting("'TABLE fresh', $REPLACE", 'target');
my $later = sql(
	"SELECT partexec.start('SELECT id, grp, side, 6 FROM fresh', $REPLACE, packages => '99')");

await_blocked(1);
finish($first, $later);
is(sql($STATE), '1000|1000|100001|5|6', 'two runs that replace one slice do not both leave rows');

# The owner of these runs may not see all that it deletes, and then not delete.
make_facts('no primary key');
sql('CREATE ROLE clerk; GRANT ALL ON facts, fresh TO clerk;
	 ALTER TABLE facts ENABLE ROW LEVEL SECURITY;
	 CREATE POLICY sees ON facts FOR SELECT USING (id % 2 = 0);
	 CREATE POLICY deletes ON facts FOR DELETE USING (true);
	 CREATE POLICY inserts ON facts FOR INSERT WITH CHECK (true)');
sql("SET ROLE clerk; CALL partexec.run('TABLE fresh', $REPLACE); RESET ROLE");
is(sql($STATE), '1000|1000|100001|5|5', 'replace deletes the rows that row security lets it');

make_facts('no primary key');
$first = sql("GRANT SELECT ON facts TO clerk; SET ROLE clerk;
	SELECT partexec.start('TABLE fresh', $REPLACE, workers => 1, pause => '1 hour'); RESET ROLE");
await("failed = 1 FROM partexec.runs WHERE run_id = $first");
sql("CALL partexec.run('TABLE fresh', $REPLACE)");
is(sql("SELECT partexec.cancel($first)"), 't', 'a role that may not delete holds up no other');

done_testing();
