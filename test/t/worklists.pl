# A worklist outlives a crash, a restart and a dump, and stays on its server.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use RunTest qw(:all);

my $DEDUPE = 'DELETE FROM contacts WHERE id NOT IN
	(SELECT min(id) FROM contacts GROUP BY email)';
my $RANK = 'INSERT INTO ranks
	SELECT id, rank() OVER (ORDER BY id DESC), (SELECT gen_random_uuid()) FROM items';
my $LISTED = 'SELECT count(*) > 0 FROM partexec.worklist';
my $SMALL  = 'SET partexec.debug_strategy = worklist;
	SET partexec.debug_package_rows = 10';
my $node = start_server('wal_level = logical', 'autovacuum = off');

sql(<<'SQL');
CREATE TABLE contacts (id int PRIMARY KEY, email text);
INSERT INTO contacts SELECT id, 'c' || id % 30000 FROM generate_series(1, 150000) id;
CREATE TABLE ranks (id int PRIMARY KEY, rank bigint, batch uuid);
ANALYZE contacts, items;
SQL

# Starts a run whose one worker comes to wait for what the returned client holds.
sub start_until_blocked
{
	my ($statement, $obstacle) = @_;
	my $keeper = Client->new($node);

	$keeper->query("BEGIN; $obstacle");

	my $run = sql("SELECT partexec.start(\$\$$statement\$\$, workers => 1)");

	await_blocked(1);
	return ($run, $keeper);
}

sub progress_of
{
	my ($run) = @_;

	return "SELECT status, strategy, succeeded BETWEEN 1 AND packages - 1
		FROM partexec.runs WHERE run_id = $run";
}

sub restore_into
{
	my ($database) = @_;
	my $dump = $node->basedir . "/$database.dump";

	$node->command_ok([ qw(pg_dump -Fc -f), $dump, 'postgres' ], 'pg_dump');
	sql("CREATE DATABASE $database");
	$node->command_ok([ qw(pg_restore --exit-on-error -d), $database, $dump ],
		'pg_restore');
	return;
}

# A large dedupe, with no setting to help it.
my ($run, $keeper) = start_until_blocked($DEDUPE,
	'SELECT FROM contacts WHERE id = 90000 FOR UPDATE');

is(sql(progress_of($run)), 'running|worklist|t', 'a dedupe commits as it goes');
ok(kill_and_recover(sql("SELECT pid FROM partexec.workers WHERE run_id = $run")),
	'its worker is killed');
undef $keeper;
is(sql(progress_of($run)), 'interrupted|worklist|t', 'the run is interrupted');
is(sql($LISTED), 't', 'and has its list');

sql("INSERT INTO contacts VALUES (150001, 'c1'); CALL partexec.resume($run)");
is( sql('SELECT count(*), count(DISTINCT email), max(id) FROM contacts WHERE id <= 150000'),
	'30000|30000|30000', 'resume leaves the first copy of each');
is(sql('SELECT email FROM contacts WHERE id = 150001'),
	'c1', 'and a copy that was not listed');
is( sql("SELECT count(*) >= 12, max(rows) <= 10000, sum(rows)
		FROM partexec.packages WHERE run_id = $run"),
	't|t|120000', 'in many short transactions');
is(sql($LISTED), 'f', 'success removes the list');

# Values that a second listing would compute differently, in a dump and a restart.
my $RANKED = 'SELECT count(*), count(DISTINCT batch), bool_and(rank = 121 - id) FROM ranks';

sql("TRUNCATE contacts; $SMALL");
($run, $keeper) = start_until_blocked($RANK, 'INSERT INTO ranks VALUES (60)');
sql('INSERT INTO items VALUES (121, 1, 0)');
restore_into('ranked');
is($node->safe_psql('ranked', progress_of($run)),
	'interrupted|worklist|t', 'a restored run is half done');
is($node->safe_psql('ranked', "CALL partexec.resume($run); $RANKED; $LISTED"),
	"120|1|t\nf", 'and finishes the same list');

$node->restart;
undef $keeper;
stop_at_once();
is(sql("CALL partexec.resume($run); $RANKED; $LISTED"),
	"120|1|t\nf", 'so does the original, after a restart and a crash');

# Rows with a key are found in a restored table, and those without are not.
sql("INSERT INTO contacts SELECT id, 'c' || id % 20 FROM generate_series(1, 100) id;
	ANALYZE contacts; $SMALL");

my @runs;

for my $case ([ $DEDUPE, 'contacts' ], [ 'UPDATE items SET n = n + 1', 'items' ])
{
	($run, $keeper) = start_until_blocked($case->[0],
		"SELECT FROM $case->[1] WHERE id = 60 FOR UPDATE");
	sql("SELECT partexec.cancel($run)");
	is(sql(progress_of($run)), 'cancelled|worklist|t', "a run on $case->[1] is cancelled");
	$keeper->query('ROLLBACK');
	push @runs, $run;
}
restore_into('changed');
is( $node->safe_psql(
		'changed', "CALL partexec.resume($runs[0]); SELECT count(*), max(id) FROM contacts"),
	'20|20', 'a restored dedupe goes on');

my $BUMPED = 'SELECT sum(n) FROM items';
my (undef, undef, $error) = $node->psql('changed',
	"\\set VERBOSITY verbose\nCALL partexec.resume($runs[1])");

like($error, qr/55000: cannot find the listed rows/, 'a restored run without a key is refused');
is($node->safe_psql('changed', $BUMPED), sql($BUMPED), 'before any change');
stop_at_once();
is(sql("CALL partexec.resume($runs[1]); SELECT min(n), max(n) FROM items"),
	'1|1', 'a crash leaves its addresses good');

# A subscriber to all tables, which copies one list and could be sent another.
my $subscriber = PostgreSQL::Test::Cluster->new('subscriber');
my $publisher  = $node->connstr('postgres');

$subscriber->init;
$subscriber->append_conf('postgresql.conf', 'wal_retrieve_retry_interval = 10ms');
$subscriber->start;
sql('CREATE PUBLICATION everything FOR ALL TABLES');
is(sql($LISTED), 't', 'the publisher has a list');
$subscriber->safe_psql('postgres', <<"SQL");
CREATE EXTENSION partexec;
CREATE TABLE items (id int, grp int, n int);
CREATE TABLE contacts (id int PRIMARY KEY, email text);
CREATE TABLE ranks (id int PRIMARY KEY, rank bigint, batch uuid);
CREATE SUBSCRIPTION everything CONNECTION \$\$$publisher\$\$ PUBLICATION everything;
SQL
$subscriber->poll_query_until('postgres',
	"SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel")
  or die 'timed out waiting for the first copy';

my $RECEIVED = "SELECT count(*) FROM partexec.worklist WHERE rows::text <> ''";

is($subscriber->safe_psql('postgres', $RECEIVED), 0, 'the first copy has no listed rows');

sql("TRUNCATE ranks; DELETE FROM contacts WHERE id = 1; $SMALL");
($run, $keeper) = start_until_blocked($RANK, 'INSERT INTO ranks VALUES (60)');
sql('INSERT INTO contacts VALUES (0)');
$node->wait_for_catchup('everything');
is( $subscriber->safe_psql(
		'postgres', "SELECT count(*) FROM partexec.worklist WHERE run_id = $run"),
	0, 'a new list is not sent');

$keeper->query('ROLLBACK');
sql("CALL partexec.wait($run); SELECT partexec.forget_runs('0')");
is(sql($LISTED), 'f', 'forgetting a run removes its list');
sql('DELETE FROM contacts WHERE id = 0');
$node->wait_for_catchup('everything');
is($subscriber->safe_psql('postgres', 'TABLE ranks ORDER BY id'),
	sql('TABLE ranks ORDER BY id'), 'what the packages write is sent');

# The NOTICE has a duration, so pg_regress cannot show it.
my (undef, undef, $notice) = $node->psql('postgres',
	"CALL partexec.run('SELECT id, rank() OVER (ORDER BY id) FROM items',
		by => partexec.by_hash('items', 'id', 3), target => 'ranks', mode => 'replace')");

like($notice, qr/succeeded: 3 packages, 121 rows \(121 deleted\)/,
	'a replace reports the rows that it has deleted');

done_testing();
