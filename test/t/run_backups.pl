# Runs and a dump, a standby, DROP EXTENSION and DROP DATABASE.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use RunTest qw(:all);

my $BUMP = "'SELECT bump(\$1)', by => 'groups'";
my $LOAD = "CALL partexec.run('TABLE events', by => 'kinds', target => 'loaded',
	delta => 'id', name => 'load')";
my $node = start_server();

sql(<<"SQL");
CREATE ROLE loader;
CREATE ROLE leaver;
GRANT ALL ON SCHEMA public TO PUBLIC;
SET ROLE loader;
CREATE TABLE events (id serial, "Kind" text);
CREATE TABLE loaded (LIKE events);
SELECT partexec.create_partitioning('kinds', partexec.by_list('events', 'Kind'));
SELECT partexec.add_package('kinds', k, value => k) FROM unnest('{a,b}'::text[]) k;
INSERT INTO events ("Kind") VALUES ('a'), ('b');
$LOAD;
INSERT INTO events ("Kind") VALUES ('b');

-- What is left of a dropped table or role must not spoil the dump.
SET ROLE leaver;
CREATE TABLE gone AS SELECT 1 AS k;
SELECT partexec.create_partitioning('gone', partexec.by_value('gone', 'k'));
CALL partexec.run('SELECT \$1', by => 'gone');
RESET ROLE;
SELECT partexec.create_partitioning('gone', partexec.by_value('gone', 'k'));
CALL partexec.run('SELECT \$1', by => 'gone');
DROP OWNED BY leaver;
DROP ROLE leaver;
CALL partexec.run('TABLE items', by => 'groups', target => 'staged', mode => 'stage');
SQL

my $gates   = gate_closed_at(5);
my $running = sql("SELECT partexec.start($BUMP, workers => 2)");
my $queued  = sql("SELECT partexec.start($BUMP, after => $running)");
my $dump    = $node->basedir . '/dump';
my $ACTIVE  = "SELECT status, succeeded FROM partexec.runs
	WHERE run_id >= $running ORDER BY run_id";

await("succeeded = 11 FROM partexec.runs WHERE run_id = $running");
$node->command_ok([ qw(pg_dump -Fc -f), $dump, 'postgres' ], 'pg_dump');
$node->backup('backup');
undef $gates;
await_status($queued, 'succeeded');

sql('CREATE DATABASE restored');
$node->command_ok([ qw(pg_restore --exit-on-error -d restored), $dump ],
	'pg_restore');
is($node->safe_psql('restored', $ACTIVE),
	"interrupted|11\ninterrupted|0", 'no run comes back as active');
is( $node->safe_psql(
		'restored',
		"CALL partexec.resume($queued, wait => false); CALL partexec.resume($running);
		 CALL partexec.wait($queued); SELECT DISTINCT n FROM items"),
	2, 'they can be resumed');
is( $node->safe_psql(
		'restored',
		"SET ROLE loader; $LOAD;
		 SELECT array_agg(id ORDER BY id), partexec.last_run() > $queued FROM loaded"),
	'{1,2,3}|t', 'a delta goes on from its position, by its definition');
is($node->safe_psql('restored', 'SELECT count(*) FROM staged'),
	120, 'a stage has its rows');

my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($node, 'backup');
$standby->set_standby_mode;
$standby->start;

my $reader = Client->new($standby);

is($reader->sqlstate_of($_), '25006', "a standby refuses $_")
  for "CALL partexec.run($BUMP)", "SELECT partexec.start($BUMP)",
  "CALL partexec.resume($running)", "CALL partexec.wait($running)",
  "SELECT partexec.cancel($running)";
is($reader->query($ACTIVE), "interrupted|11\nqueued|0", 'and shows the log');

$standby->promote;
is( $reader->query(
		"CALL partexec.resume($running); CALL partexec.wait($queued);
		 SELECT DISTINCT n FROM items"),
	2, 'the runs go on after a promotion');

is($node->psql('postgres', 'DROP DATABASE restored'), 0, 'DROP DATABASE');
is( sql("SET lock_timeout = '30 s'; DROP EXTENSION partexec CASCADE;
		CREATE EXTENSION partexec; CALL partexec.run('UPDATE items SET n = 7');
		SELECT run_id, status, rows FROM partexec.runs"),
	'1|succeeded|120', 'DROP EXTENSION, and a new beginning');

done_testing();
