# What the TAP tests of runs share: a server, and ways to ask and wait for it.
package RunTest;

use strict;
use warnings;

use Carp;
use Exporter qw(import);
use File::Temp;
use IPC::Run;
use POSIX qw(sigaction SIGALRM);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

use Client;

our @EXPORT_OK = qw(start_server sql await await_status await_blocked status_of
  last_run count_workers await_no_workers take_bumps gate_closed_at
  start_pgbench kill_and_recover stop_at_once);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

my $PATIENCE = $PostgreSQL::Test::Utils::timeout_default;

my $node;
my $session;

# Each of the 12 packages of "groups" has 10 rows.  Running bump() adds one to
# each row, and then waits for as long as the package's gate is closed.
my $FIXTURE = <<'SQL';
CREATE EXTENSION partexec;
CREATE TABLE items AS
	SELECT id, id % 12 + 1 AS grp, 0 AS n FROM generate_series(1, 120) id;
SELECT partexec.create_partitioning('groups', partexec.by_value('items', 'grp'));
CREATE FUNCTION gate(key int) RETURNS int LANGUAGE sql
	AS 'SELECT key FROM pg_advisory_xact_lock_shared(key)';
CREATE FUNCTION bump(key int) RETURNS int LANGUAGE sql
	AS 'UPDATE items SET n = n + 1 WHERE grp = key; SELECT gate(key)';
SQL

sub start_server
{
	my (@settings) = @_;

	$node = PostgreSQL::Test::Cluster->new('main');
	$node->init(allows_streaming => 1);
	$node->append_conf(
		'postgresql.conf', join "\n",
		'restart_after_crash = on',
		'max_logical_replication_workers = 0',
		'max_connections = 30',
		'shared_buffers = 16MB',
		'deadlock_timeout = 100ms',
		'log_statement = none', @settings);
	$node->start;
	sql($FIXTURE);

	# A hang is a failure too.
	sigaction(SIGALRM, POSIX::SigAction->new(sub { confess 'timed out' }));
	return $node;
}

# Returns the output, and dies of an error.
sub sql
{
	my ($sql) = @_;

	alarm $PATIENCE;
	$session //= Session->new('-d', $node->connstr('postgres'));
	return $session->query($sql);
}

sub await
{
	my ($condition) = @_;
	my $deadline = time + $PATIENCE / 2;

	while (sql("SELECT $condition") ne 't')
	{
		croak "timed out waiting for $condition" if time > $deadline;
		sleep 0.005;
	}
	return;
}

sub status_of
{
	my ($run) = @_;

	return sql("SELECT status FROM partexec.runs WHERE run_id = $run");
}

sub await_status
{
	my ($run, $status) = @_;

	return await("status = '$status' FROM partexec.runs WHERE run_id = $run");
}

# Until so many processes wait for a lock.
sub await_blocked
{
	my ($count) = @_;

	return await("count(*) = $count FROM pg_locks WHERE NOT granted");
}

sub last_run
{
	return sql('SELECT max(run_id) FROM partexec.runs');
}

sub count_workers
{
	return sql(
		"SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'partexec worker'");
}

sub await_no_workers
{
	return await(
		"count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'partexec worker'");
}

# How often the rows have been bumped since the last call: one number, if right.
sub take_bumps
{
	return sql(
		"SELECT string_agg(DISTINCT n::text, ',') FROM items; UPDATE items SET n = 0");
}

# The gates open when the result goes out of scope.
sub gate_closed_at
{
	my (@keys) = @_;
	my $keeper = Client->new($node);

	$keeper->query("SELECT pg_advisory_lock($_)") for @keys;
	return $keeper;
}

# Two connections repeat the script until the result's kill_kill() is called.
sub start_pgbench
{
	my ($script) = @_;
	my (undef, $file) = File::Temp::tempfile(DIR => $node->basedir);

	append_to_file($file, $script);
	return IPC::Run::start(
		[ qw(pgbench -n -c 2 -T 3600 -f), $file, $node->connstr('postgres') ],
		'>', '/dev/null', '2>&1');
}

# Returns false if the process has ended by itself.
sub kill_and_recover
{
	my ($pid) = @_;
	my $offset = -s $node->logfile;
	my $log = '';

	return 0 if !kill 'KILL', $pid;
	undef $session;
	until ($log =~ /ready to accept connections/)
	{
		sleep 0.01;
		$log = slurp_file($node->logfile, $offset);
		return 0 if !kill(0, $pid) && !server_has_noticed($offset);
	}
	return 1;
}

# A process that was already exiting is not missed.
sub server_has_noticed
{
	my ($offset) = @_;

	for (1 .. 100)
	{
		return 1 if slurp_file($node->logfile, $offset) =~ /by signal 9/;
		sleep 0.01;
	}
	return 0;
}

sub stop_at_once
{
	undef $session;
	$node->stop('immediate');
	$node->start;
	return 1;
}

1;
