# Runs that are cancelled, blocked, killed or crashed, and then resumed.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use RunTest qw(:all);

my $BUMP   = "'SELECT bump(\$1)', by => 'groups', workers => 2";
my $node   = start_server();
my $caller = Client->new($node);
my $pid    = $caller->query('SELECT pg_backend_pid()');

sub worker_on
{
	my ($package) = @_;

	return sql("SELECT pid FROM partexec.workers WHERE partition_id = $package");
}

# The views show what the table holds, and resume() does the rest.
sub check_stopped
{
	my ($status, $packages, $name) = @_;
	my $run = last_run();

	await("status <> 'running' FROM partexec.runs WHERE run_id = $run");
	is( sql("SELECT status, succeeded, rows, eta FROM partexec.runs
			WHERE run_id = $run"),
		"$status|$packages|@{[ 10 * $packages ]}|", "$name: the run is $status");
	is( sql("SELECT count(*) FROM partexec.packages JOIN items ON grp = partition_id
			WHERE run_id = $run AND status <> 'running'
				AND n = (status = 'succeeded')::int"),
		120, "$name: packages agrees with the rows");
	sql("CALL partexec.resume($run)");
	is(take_bumps(), 1, "$name: each row is handled once after resume");
	return;
}

# Stops a run whose two processes are in packages 5 and 6.
sub interrupt
{
	my ($command, $stop, $status, $name) = @_;
	my $gates = gate_closed_at(5, 6);

	$caller->attempt($command);
	await_blocked(2);
	await('succeeded = 4 FROM partexec.runs WHERE run_id = ' . last_run());
	$stop->();
	await('count(*) = 0 FROM partexec.workers');
	undef $gates;
	check_stopped($status, 4, $name);
	return;
}

sub reconnect
{
	$caller = Client->new($node);
	$pid    = $caller->query('SELECT pg_backend_pid()');
	return;
}

my $RUN   = "CALL partexec.run($BUMP)";
my $START = "SELECT partexec.start($BUMP) AS run \\gset\n";

interrupt($RUN, sub { sql("SELECT pg_cancel_backend($pid)") },
	'cancelled', 'the caller cancels');
is($caller->finish, '57014', 'with the usual error');

for my $command ($RUN, "$START CALL partexec.wait(:run)")
{
	interrupt(
		$command,
		sub {
			is( sql('SELECT partexec.cancel(max(run_id)) FROM partexec.runs;
					SELECT count(*) FROM partexec.workers'),
				"t\n0", 'cancel() returns when the workers have stopped');
		},
		'cancelled',
		'cancel()');
	is($caller->finish, '57014', 'who waits for the run learns of it');
}

interrupt($RUN, sub { sql("SELECT pg_terminate_backend($pid)") },
	'interrupted', 'the caller is terminated');
reconnect();

interrupt($RUN,
	sub { sql('SELECT pg_terminate_backend(pid) FROM partexec.workers') },
	'interrupted', 'all workers are terminated');
is($caller->finish, '57000', 'which the caller learns');

interrupt($RUN, sub { kill_and_recover(worker_on(5)) },
	'interrupted', 'kill -9');
reconnect();

interrupt($RUN, \&stop_at_once, 'interrupted', 'an immediate stop');
reconnect();

{
	my $gates = gate_closed_at(5);

	$caller->attempt($RUN);
	await_blocked(1);
	await('count(*) > 0 FROM partexec.packages WHERE partition_id = 6 AND status <> \'pending\'
		AND run_id = ' . last_run());
	sql('SELECT pg_terminate_backend(' . worker_on(5) . ')');
	is($caller->finish, '57000', 'one worker is terminated');
}
check_stopped('interrupted', 11, 'the other goes on');

for my $limit (4, 0)
{
	my $gates = gate_closed_at(1 .. 12);

	$caller->query("SET statement_timeout = 700; SET partexec.max_workers = $limit");
	is($caller->sqlstate_of($RUN), '57014', "statement_timeout with $limit workers");
	$caller->query('RESET ALL');
	undef $gates;
	check_stopped('cancelled', 0, 'statement_timeout');
}

{
	my $gates = gate_closed_at(1);
	my $run   = sql(
		"SELECT partexec.start(\$\$DO 'BEGIN LOOP BEGIN PERFORM bump(1); EXIT;
			EXCEPTION WHEN query_canceled THEN END; END LOOP; END'\$\$,
			by => partexec.whole())");

	await_blocked(1);
	is(sql("SELECT partexec.cancel($run)"), 't', 'a package ignores cancels');
	is(status_of($run), 'cancelled', 'and is stopped all the same');
	is(take_bumps(), 0, 'with nothing committed');
}

{
	my $gates = gate_closed_at(5);
	my $run   = sql("SELECT partexec.start($BUMP)");
	my $next  = sql("SELECT partexec.start($BUMP, after => $run)");

	$caller->attempt("CALL partexec.wait($run)");
	await("wait_event = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
	await_blocked(1);
	sql("SELECT pg_cancel_backend($pid)");
	is($caller->finish, '57014', 'a wait is cancelled');
	is(status_of($run), 'running', 'and leaves the run alone');

	stop_at_once();
	reconnect();
	is(status_of($run) . ',' . status_of($next),
		'interrupted,queued', 'nothing restarts by itself');

	my @resumers = map { Client->new($node) } 1 .. 2;

	$gates = gate_closed_at(5);
	$_->attempt("CALL partexec.resume($run)") for @resumers;
	await("count(*) = 2 FROM pg_stat_activity
		WHERE query ~ '^CALL partexec.resume' AND wait_event = 'Extension'");
	undef $gates;
	is($_->finish, '00000', 'two connections resume one run') for @resumers;
	await_status($next, 'succeeded');
	is(take_bumps(), 2, 'each package runs once, and the chain goes on');
}

sub fails_or_ends
{
	my ($name) = @_;

	like($caller->finish, qr/^(40P01|00000)$/, "$name: no hang");
	$caller->query('ROLLBACK; SELECT pg_advisory_unlock_all()');
	return;
}

my $run;

$caller->query('SELECT pg_advisory_lock(5)');
$caller->attempt($RUN);
fails_or_ends("run() holds a package's lock");
check_stopped('failed', 11, 'deadlock');

{
	my $gates = gate_closed_at(1, 2);

	$run = sql("SELECT partexec.start($BUMP)");
	await_blocked(2);
	$caller->query('BEGIN; SELECT FROM items WHERE grp = 9 FOR UPDATE');
	$caller->attempt("CALL partexec.wait($run)");
}
fails_or_ends("wait() holds a package's row");
sql("CALL partexec.wait($run)");
is(take_bumps(), 1, 'the run goes on');

{
	my $third = Client->new($node);

	$caller->query('BEGIN; SELECT pg_advisory_xact_lock(100)');
	$third->query('BEGIN; SELECT pg_advisory_xact_lock(5)');
	$third->begin('SELECT gate(100); COMMIT');
	$run = sql("SELECT partexec.start($BUMP)");
	$caller->attempt("CALL partexec.wait($run)");
	fails_or_ends('wait() holds a lock behind a third connection');
	sql("CALL partexec.wait($run)");
	is(take_bumps(), 1, 'the run goes on');

	my $gates = gate_closed_at(1, 2);

	$run = sql("SELECT partexec.start($BUMP)");
	await_blocked(2);
	$caller->query('BEGIN; TABLE items LIMIT 0');
	$third->begin('BEGIN; LOCK items; COMMIT');
	await_blocked(3);
	$caller->attempt("CALL partexec.wait($run)");
	undef $gates;
	fails_or_ends('packages queue behind DDL that waits for the waiter');
	sql("CALL partexec.wait($run)");
	is(take_bumps(), 1, 'the run goes on');
}

{
	my $gates = gate_closed_at(5);
	my $first = sql("SELECT partexec.start($BUMP)");

	$run = sql("SELECT partexec.start($BUMP, after => $first)");
	$caller->query("BEGIN; SELECT partexec.alter_run($run, workers => 1)");
	$caller->attempt("CALL partexec.wait($run)");
}
fails_or_ends('wait() holds the queued run itself');
sql("CALL partexec.wait($run)");
is(take_bumps(), 2, 'the run goes on');

await_no_workers();
$caller->query('BEGIN; SELECT pg_advisory_xact_lock(5)');
sql("SET partexec.max_workers = 1; SELECT partexec.start($BUMP)");
await_blocked(1);
$run = sql("SELECT partexec.start($BUMP); RESET partexec.max_workers");
$caller->attempt("CALL partexec.wait($run)");
fails_or_ends('wait() blocks the run that has the only slot');
await("bool_and(status = 'succeeded') FROM partexec.runs WHERE run_id >= $run - 1");
is(take_bumps(), 2, 'both runs go on');

{
	my $gates = gate_closed_at(1 .. 12);

	$run = sql("BEGIN ISOLATION LEVEL SERIALIZABLE;
		SELECT partexec.start('SELECT gate(\$1)', by => 'groups', workers => 4); COMMIT");
	await_blocked(4);
	sql("SELECT partexec.cancel($run); CALL partexec.resume($run, wait => false)");
	await_blocked(4);
}
sql("CALL partexec.wait($run)");
is( sql("SELECT count(*) FROM partexec.messages WHERE run_id = $run"),
	0, 'serializable packages do not conflict over the log');

sql("CALL partexec.run('TABLE items', by => 'groups', target => 'staged',
	mode => 'stage')");
$run = last_run();
stop_at_once();
reconnect();
is($caller->sqlstate_of('SELECT count(*) FROM staged'),
	'55000', 'a stage that a crash has emptied cannot be read');
sql("CALL partexec.resume($run)");
is(sql('SELECT count(*) FROM staged'), 120, 'resume fills it again');

{
	my $gates = gate_closed_at(5);

	$run = sql("SELECT partexec.start('SELECT gate(\$1);
		SELECT id FROM items WHERE partexec.in_package(grp)',
		by => 'groups', target => 'half', mode => 'stage', workers => 2)");
	await("succeeded = 11 FROM partexec.runs WHERE run_id = $run");
	stop_at_once();
}
sql("CALL partexec.resume($run)");
is(sql('SELECT count(*), count(DISTINCT id) FROM half'),
	'120|120', 'a stage that was half filled is filled from the start');

unlike(slurp_file($node->logfile), qr/TRAP:|signal (?!9)\d|leak/,
	'the server has had no trouble of its own');

done_testing();
