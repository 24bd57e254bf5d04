# What happens to a table between its routing and the packages that use it.

use strict;
use warnings;

use Test::More;

use RunTest qw(:all);

my $node = start_server('autovacuum = off', 'log_min_messages = notice');

my $COLUMNS = 'id int, grp int, side int, hits int';
my %TABLES = (
	'a primary key' => "CREATE TABLE facts ($COLUMNS, PRIMARY KEY (id))",
	'no primary key' => "CREATE TABLE facts ($COLUMNS)",
	'partitions' => "CREATE TABLE facts ($COLUMNS) PARTITION BY LIST (side);
		CREATE TABLE facts_0 PARTITION OF facts FOR VALUES IN (0);
		CREATE TABLE facts_1 PARTITION OF facts FOR VALUES IN (1)");

my %CHANGES = (
	'nothing' => '',
	'rows move' => 'UPDATE facts SET side = 1 - side WHERE id % 3 = 0',
	'rows take the places of others' =>
	  'DELETE FROM facts WHERE id % 3 = 0 OR id > 15000; VACUUM facts;
	   UPDATE facts SET side = side WHERE id % 3 = 1; VACUUM facts',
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
	is( sql("SELECT pg_read_file('@{[ $node->logfile ]}', $offset, 100000) ~ 'routing the $routed'"),
		't', "the $routed is routed");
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
	for my $change (sort keys %CHANGES)
	{
		make_facts($table);

		my $run = start_resting(
			q{'UPDATE facts SET hits = hits + 1', partexec.by_value('facts', 'grp')}, 'source');

		sql($CHANGES{$change});
		finish($run);
		is(sql('SELECT DISTINCT hits FROM facts'), 1, "$table, $change: each row is updated once");
	}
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

done_testing();
