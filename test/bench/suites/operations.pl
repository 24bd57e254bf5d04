# What an operator waits for: a cancel, and the views over a long log.

use strict;
use warnings;

use Time::HiRes qw(sleep time);

my $runs = scaled(1000) || 1;
my $rows = scaled(4_000_000);

# Times $stop on a connection of its own, once $busy holds.  The other is busy
# with $sql, and ends with an error.
sub cancel_contender
{
	my ($name, $sql, $busy, $stop) = @_;

	return {
		name => $name,
		code => sub {
			my ($victim, $operator) = map { connect_to_suite() } 1 .. 2;

			$victim->query("\\set ON_ERROR_STOP 0\n\\set VERBOSITY sqlstate
				SET application_name = victim");
			$victim->begin($sql);
			sleep 0.005 while $operator->query("SELECT $busy") ne 't';

			my $start = time;

			$operator->query($stop);
			$victim->finish;
			return ('', time - $start);
		}
	};
}

# The sleep keeps the statement from ending by itself at a small scale.
my $UPDATE = 'UPDATE big SET n = n + 1 WHERE id % 1000 > 0 OR pg_sleep(600) IS NULL';
my $VICTIM = "FROM pg_stat_activity WHERE application_name = 'victim'";
my $RUN    = "CALL partexec.run('$UPDATE', by => partexec.by_rows('big', 1000))";
my $BUSY   = 'count(partition_id) > 0 FROM partexec.workers';
my $SIGNAL = "SELECT pg_cancel_backend(pid) $VICTIM";

sub view_case
{
	my ($name, $view, $table) = @_;
	my $load = 'SELECT partexec.load()';

	return {
		name       => $name,
		contenders => [
			{ name => 'partexec', before => $load, sql => $view },
			{ name => 'the bare log table', before => $load, sql => $table }
		]
	};
}

return {
	setup => <<"SQL",
CREATE TABLE big (id int PRIMARY KEY, n int);
INSERT INTO big SELECT id, 0 FROM generate_series(1, $rows) id;
CREATE TABLE keys AS SELECT generate_series(1, 1000) AS k;
DO \$\$ BEGIN FOR i IN 1 .. $runs LOOP
	CALL partexec.run('SELECT \$1', by => partexec.by_value('keys', 'k'));
END LOOP; END \$\$;
VACUUM ANALYZE;
SQL
	cases => [
		view_case(
			"runs, with $runs runs of 1000 packages",
			'SELECT count(*), sum(succeeded) FROM partexec.runs',
			'SELECT count(*), sum(succeeded) FROM partexec.run'),
		view_case(
			"one run's packages",
			'SELECT count(*), sum(rows) FROM partexec.packages WHERE run_id = 1',
			'SELECT count(*), sum(rows) FROM partexec.package_log WHERE run_id = 1'),
		{
			name       => 'from a cancel until all has stopped',
			check      => 'SELECT count(*) FROM partexec.workers',
			contenders => [
				cancel_contender(
					'partexec.cancel()', $RUN, $BUSY,
					'SELECT partexec.cancel(max(run_id)) FROM partexec.run'),
				cancel_contender('cancelling run()', $RUN, $BUSY, $SIGNAL),
				cancel_contender(
					'cancelling the plain statement', $UPDATE,
					"count(*) > 0 $VICTIM AND wait_event = 'PgSleep'", $SIGNAL)
			]
		}
	]
};
