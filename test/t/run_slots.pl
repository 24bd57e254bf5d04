# Runs with fewer worker slots than they ask for, and ways to throttle them.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use RunTest qw(:all);

my $BUMP = "'SELECT bump(\$1)', by => 'groups'";
my $node = start_server('max_worker_processes = 8', 'partexec.max_workers = 8');
my $caller = Client->new($node);

sub await_workers
{
	my ($run, $count) = @_;

	return await("count(*) = $count FROM partexec.workers
		WHERE run_id = $run AND wait_event = 'advisory'");
}

# Takes slots for as long as gate 100 is closed.
sub occupy
{
	my ($slots) = @_;

	await_no_workers();

	my $run = sql("SELECT partexec.start('SELECT gate(100), \$1',
		by => 'groups', workers => $slots)");

	await_workers($run, $slots);
	return $run;
}

{
	my $gates = gate_closed_at(100, 1 .. 12);
	my $other = occupy(5);

	$caller->attempt("CALL partexec.run($BUMP, workers => 12)");
	await_workers($other + 1, 3);
	is( sql("SELECT count(*) FROM partexec.workers w
			JOIN pg_stat_activity a USING (pid)
			JOIN partexec.packages p USING (run_id, partition_id, package_id, pid)
			WHERE run_id = $other + 1 AND p.status = 'running'
				AND backend_type = 'partexec worker' AND query = 'SELECT bump(\$1)'
				AND application_name =
					format('partexec run %s package %s', run_id, partition_id)"),
		3, 'workers, packages and pg_stat_activity agree');
	$gates->query("SELECT pg_advisory_unlock(g) FROM generate_series(1, 12) g");
	is($caller->finish, '00000', '12 workers are asked for, and 3 are free');
	is(take_bumps(), 1, 'each row is handled once');
}

{
	my $gates = gate_closed_at(100);

	occupy(8);
	is($caller->sqlstate_of("CALL partexec.run($BUMP)"),
		'00000', 'run() with no slot free');
	is( $caller->sqlstate_of(
			"CALL partexec.run('TABLE items', by => 'groups', target => 'copy',
				mode => 'create')"),
		'00000', 'also into a target');
	is(sql('SELECT count(*) FROM copy'), 120, 'which gets all rows');

	my ($waited, $left, $warning);

	$node->psql('postgres', "SELECT partexec.start($BUMP)",
		stdout => \$waited, stderr => \$warning);
	like($warning, qr/no worker slot is free/, 'start() warns');
	is(status_of($waited), 'queued', 'and queues the run');
	is($caller->sqlstate_of("CALL partexec.wait($waited)"),
		'00000', 'wait() does the packages itself');
	is(take_bumps(), 2, 'each row is handled once by each run');

	$gates->query('SELECT pg_advisory_lock(5)');
	$left = sql("SELECT partexec.start($BUMP)");
	$caller->attempt("CALL partexec.wait($left)");
	await_workers($left, 1);
	sql("SELECT pg_cancel_backend(pid) FROM partexec.workers WHERE run_id = $left");
	is($caller->finish, '57014', 'a wait that does packages is cancelled');
	is( sql("SELECT r.status, string_agg(DISTINCT p.status, ',')
			FROM partexec.runs r JOIN partexec.packages p USING (run_id)
			WHERE run_id = $left GROUP BY 1"),
		'queued|pending,succeeded', 'and leaves the rest in the queue');

	undef $gates;
	await_status($left, 'succeeded');
	is(take_bumps(), 1, 'a run that ends starts the queued one');
}

{
	my $gates = gate_closed_at(100);

	occupy(7);

	my @runs = map {
		my $run = sql("SELECT partexec.start($BUMP, workers => 1)");
		await_status($run, 'succeeded');
		$run;
	} 1 .. 5;

	is(take_bumps(), scalar @runs, 'one slot serves runs that follow closely');
}

{
	my $gates = gate_closed_at(1 .. 12);

	await_no_workers();
	sql('SET partexec.max_workers = 3');

	my $first = sql("SELECT partexec.start($BUMP, workers => 8)");

	await_workers($first, 3);

	my $second = sql("SELECT partexec.start($BUMP)");

	is(status_of($second), 'queued', 'all runs stay within max_workers');
	is(count_workers(), 3, 'a queued run holds no slot');
	sql('RESET partexec.max_workers');
	undef $gates;
	await_status($_, 'succeeded') for $first, $second;
	is(take_bumps(), 2, 'and both finish');
}

{
	my $gates = gate_closed_at(1 .. 12);
	my $run = sql("SELECT partexec.start($BUMP, workers => 1)");

	await_workers($run, 1);
	sql("SELECT partexec.alter_run($run, workers => 4)");
	await_workers($run, 4);
	pass('alter_run() adds workers while all others are busy');

	sql("SELECT partexec.alter_run($run, workers => 1)");
	$gates->query('SELECT pg_advisory_unlock(g) FROM generate_series(1, 4) g');
	await("count(*) = 1 AND min(partition_id) = 5 FROM partexec.workers");
	await("succeeded = 4 FROM partexec.runs WHERE run_id = $run");
	is( sql("SELECT rows, progress, eta > now(), workers FROM partexec.runs
			WHERE run_id = $run"),
		'40|33.3|t|1', 'it takes them away, and runs shows the progress');

	sql("SELECT partexec.alter_run($run, pause => '1 hour')");
	undef $gates;
	await("count(*) = 1 FROM partexec.workers
		WHERE partition_id IS NULL AND wait_event = 'Extension'");
	await("succeeded = 5 FROM partexec.runs WHERE run_id = $run");
	sql("SELECT partexec.alter_run($run, pause => '0')");
	await_status($run, 'succeeded');
	is(take_bumps(), 1, 'it ends a pause that has begun');
}

my @clients = map { Client->new($node) } 1 .. 10;
my $before  = last_run();
my $COPY    = "'TABLE items', by => 'groups', target => 'copy'";

sql('TRUNCATE copy');
$_->begin("SELECT partexec.start($BUMP, workers => 4);" x 3
	  . "SELECT partexec.start($COPY); CALL partexec.run($BUMP)")
  for @clients;
$_->finish for @clients;
await("bool_and(status NOT IN ('queued', 'running')) FROM partexec.runs");
is( sql("SELECT status, count(*) FROM partexec.runs WHERE run_id > $before
		GROUP BY 1"),
	'succeeded|50', '50 runs from 10 connections finish on 8 slots');
is(take_bumps(), 40, 'each has handled each row once');
is(sql('SELECT count(*) FROM copy'), 1200, 'also into a target');
await_no_workers();

done_testing();
