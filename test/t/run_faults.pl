# Work that must not be repeated, under random faults and beside other writers.
#
# FAULTS in the environment is the number of faults, and SEED picks them.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

use RunTest qw(:all);

my $FAULTS = $ENV{FAULTS} // 24;
my $NAP    = 'SELECT pg_sleep(0.015) FROM accounts GROUP BY grp';

srand($ENV{SEED} // 1);

my $node = start_server();

sql(<<'SQL');
CREATE TABLE accounts (id int PRIMARY KEY, grp int, round int, touched int);
INSERT INTO accounts SELECT id, id % 16 + 1, 0, 0 FROM generate_series(1, 4800) id;
CREATE TABLE events (id bigint GENERATED ALWAYS AS IDENTITY, grp int);
CREATE TABLE copies (id int, grp int);
CREATE TABLE loaded (id bigint, grp int, run_id bigint);
ANALYZE accounts;
SQL

# Events commit out of order, and count the updates that must not be lost.
my $WRITER = <<'SQL';
\set id random(1, 4800)
\set nap random(0, 5)
BEGIN;
UPDATE accounts SET touched = touched + 1 WHERE id = :id;
INSERT INTO events (grp) VALUES (:id % 16 + 1);
\sleep :nap ms
COMMIT;
\sleep 5 ms
SQL

my $writers;

sub restart_writers
{
	$writers->kill_kill if $writers;
	$writers = start_pgbench($WRITER);
	return;
}

my $BY_GROUP = "by => partexec.by_value('accounts', 'grp')";
my $COPY = "'$NAP; SELECT id, grp FROM accounts', $BY_GROUP, target => 'copies'";

# "effects" counts how often each group's rows have been handled by run $1.
my @KINDS = (
	{
		name      => 'in place',
		reset     => 'UPDATE accounts SET round = 0',
		arguments => "'UPDATE accounts SET round = round + 1; $NAP', $BY_GROUP",
		effects   => 'SELECT grp, sum(round), max(round) FROM accounts GROUP BY 1'
	},
	{
		name      => 'into a target',
		reset     => 'TRUNCATE copies',
		arguments => $COPY,
		effects   => effects_in('copies')
	},
	{
		name      => 'atomic',
		reset     => 'TRUNCATE copies',
		arguments => "$COPY, atomic => true",
		effects   => effects_in('copies'),
		atomic    => 1
	},
	{
		name      => 'delta',
		reset     => '',
		arguments => "'SELECT pg_sleep(0.015) FROM events GROUP BY grp;
			SELECT id, grp, (partexec.current_package()).run_id FROM events',
			by => partexec.by_value('events', 'grp'), target => 'loaded',
			delta => 'id', name => 'events'",
		effects => effects_in('loaded WHERE run_id = $1'),
		delta   => 1
	});

sub effects_in
{
	my ($rows) = @_;

	return "SELECT grp, sum(n), max(n)
		FROM (SELECT grp, count(*) AS n FROM $rows GROUP BY grp, id) r GROUP BY 1";
}

sub process_of
{
	my ($run) = @_;
	my @pids = split /\n/, sql(
		"SELECT pid FROM pg_stat_activity
		 WHERE application_name ~ '^(caller|partexec run $run\\M)' AND state = 'active'
		 ORDER BY backend_start");

	return $pids[ rand() * @pids ];
}

# Each returns whether it has hit the run.
my %INJECTORS = (
	'cancel' => sub { sql("SELECT partexec.cancel($_[0])") eq 't' },
	'terminate' => sub {
		my $pid = process_of(@_);
		$pid && sql("SELECT pg_terminate_backend($pid)") eq 't';
	},
	'kill -9' => sub {
		my $pid = process_of(@_);
		$pid && kill_and_recover($pid);
	},
	'immediate stop' => sub { status_of(@_) eq 'running' && stop_at_once() });

sub succeeded_packages
{
	my ($run) = @_;

	return sql(
		"SELECT coalesce(array_agg(partition_id), '{}') FROM partexec.packages
		 WHERE run_id = $run AND status = 'succeeded'");
}

# What the views say of a run at rest that the data do not bear out.
sub lies
{
	my ($kind, $run, $shown_before) = @_;
	my $effects = $kind->{effects} =~ s/\$1/$run/r;
	my $rows    = $kind->{delta} ? 'p.rows' : 300;
	my $atomic  = $kind->{atomic} ? 'true' : 'false';

	return sql(
		"WITH p AS (SELECT * FROM partexec.packages WHERE run_id = $run),
			r AS (SELECT * FROM partexec.runs WHERE run_id = $run),
			e (grp, rows, times) AS ($effects)
		 SELECT format('package %s is %s with %s rows', grp, status, e.rows)
		 FROM p FULL JOIN e ON package_id = grp::text
		 WHERE coalesce(e.rows, 0) <> CASE status WHEN 'succeeded' THEN $rows ELSE 0 END
			OR times > 1 OR status IN ('running', 'failed')
			OR partition_id = ANY ('$shown_before') AND status <> 'succeeded'
		 UNION ALL
		 SELECT format('run %s', r) FROM r,
			(SELECT count(*) AS done, coalesce(sum(rows), 0) AS written FROM p
			 WHERE status = 'succeeded') p
		 WHERE succeeded <> done OR rows <> written OR status = 'failed'
			OR status = 'succeeded' AND done < packages
			OR $atomic AND done NOT IN (0, packages)
		 UNION ALL
		 SELECT format('worker %s', pid) FROM partexec.workers");
}

# Half of the time a connection leads the run, and else a worker does.
sub set_going
{
	my ($in_background, $in_foreground) = @_;

	if (rand() < 0.5)
	{
		sql($in_background);
		return;
	}
	return Client->new($node)
	  ->begin("SET application_name = caller; $in_foreground");
}

my %injected;
my $faults = 0;
my @lies;

sub inject_fault
{
	my ($run) = @_;
	my $name = (sort keys %INJECTORS)[ rand keys %INJECTORS ];

	return if !$INJECTORS{$name}->($run);
	$injected{$name}++;
	$faults++;
	restart_writers() if $name =~ /kill|stop/;
	return;
}

sub await_rest
{
	my ($run) = @_;

	# After a crash, a queued run stays so until it is resumed.
	return await(
		"status <> 'running' AND NOT EXISTS (SELECT FROM pg_stat_activity
			WHERE backend_type = 'partexec worker'
				OR application_name = 'caller' AND state = 'active')
		 FROM partexec.runs WHERE run_id = $run");
}

sub run_to_the_end
{
	my ($kind) = @_;
	my $previous = last_run() || 0;
	my $arguments = "$kind->{arguments}, workers => 3";

	sql($kind->{reset});

	my $caller = set_going("SELECT partexec.start($arguments)",
		"CALL partexec.run($arguments)");

	await("max(run_id) > $previous FROM partexec.runs");
	for (my $run = last_run();;)
	{
		sleep rand 0.08;

		my $shown = succeeded_packages($run);

		inject_fault($run) if $faults < $FAULTS;
		await_rest($run);
		push @lies, "$kind->{name}, run $run: $_"
		  for split /\n/, lies($kind, $run, $shown);
		last if status_of($run) eq 'succeeded' || @lies;

		$caller = set_going("CALL partexec.resume($run, wait => false)",
			"CALL partexec.resume($run)");
		await("status IN ('queued', 'running', 'succeeded', 'failed')
			FROM partexec.runs WHERE run_id = $run");
	}
	return;
}

restart_writers();
while ($faults < $FAULTS && !@lies)
{
	run_to_the_end($_) for @KINDS;
}
$writers->kill_kill;
await("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
run_to_the_end($KINDS[-1]);

note "$_: $injected{$_}" for sort keys %injected;
note sql('SELECT count(*) FROM partexec.runs'), ' runs';
is_deeply(\@lies, [], "the views agree with the data after $faults faults");
is( sql('SELECT count(*) FROM ((TABLE events EXCEPT ALL SELECT id, grp FROM loaded)
		UNION ALL (SELECT id, grp FROM loaded EXCEPT ALL TABLE events)) d'),
	0, 'the deltas have loaded each event once');
is( sql('SELECT sum(touched) FROM accounts'),
	sql('SELECT count(*) FROM events'),
	'no update of the other writers is lost');
unlike(slurp_file($node->logfile), qr/TRAP:|signal (?!9)\d|leak/,
	'the server has had no trouble of its own');

done_testing();
