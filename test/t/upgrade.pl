# pg_upgrade keeps definitions, managed tables and the log.
#
# OLD_INSTALLATION is the prefix of an older server that has partexec.
# "make test" sets that up if OLD_PG_CONFIG names the server's pg_config.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'OLD_PG_CONFIG is not set' if !$ENV{OLD_INSTALLATION};

my @VIEWS = qw(partitionings managed_tables runs packages messages);

sub new_cluster
{
	my ($name, @where) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, @where);

	$node->init(extra => [qw(--data-checksums --no-locale --encoding=UTF8)]);
	return $node;
}

sub contents
{
	my ($node, $view) = @_;

	return $node->safe_psql('postgres',
		"SELECT v::text FROM partexec.$view v ORDER BY 1");
}

my $old = new_cluster('old', install_path => $ENV{OLD_INSTALLATION});
my $new = new_cluster('new');

$old->start;
$old->safe_psql('postgres', <<'SQL');
CREATE EXTENSION partexec;
CREATE TABLE items (id int, gone int, grp int, divisor int, n int);
ALTER TABLE items DROP gone;
INSERT INTO items SELECT id, id % 4, id % 4, 0 FROM generate_series(1, 100) id;
SELECT partexec.create_partitioning('groups', partexec.by_value('items', 'grp'));

CREATE TABLE orders AS SELECT generate_series(0, 299) AS id;
CALL partexec.manage('orders', partexec.by_range('orders', 'id', 100), ahead => 0);

CALL partexec.run('DO $$ BEGIN RAISE WARNING ''noted''; END $$', partexec.whole());
CALL partexec.run('UPDATE items SET n = n + divisor / divisor', 'groups',
				  on_error => 'return');
SQL
my $unfinished = $old->safe_psql('postgres', 'SELECT max(run_id) FROM partexec.runs');
my %before = map { $_ => contents($old, $_) } @VIEWS;
$old->stop;

chdir $PostgreSQL::Test::Utils::tmp_check or BAIL_OUT("chdir: $!");
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-bindir' => "$ENV{OLD_INSTALLATION}/bin",
		'--old-datadir' => $old->data_dir,
		'--old-port' => $old->port,
		'--new-datadir' => $new->data_dir,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade');

# These logs stay only after a failure.
diag(grep { /^pg_restore: (error|from)|^Command was/ } split /^/, slurp_file($_))
  for glob $new->data_dir . '/pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log';

$new->start;
foreach my $view (@VIEWS)
{
	isnt($before{$view}, '', "$view has rows");
	is(contents($new, $view), $before{$view}, "$view is kept");
}

is( $new->safe_psql('postgres', <<"SQL"), '2|2|t', 'runs go on');
UPDATE items SET divisor = 1;
CALL partexec.resume($unfinished);
CALL partexec.run('UPDATE items SET n = n + 1', 'groups');
SELECT min(n), max(n), partexec.last_run() > $unfinished FROM items;
SQL

is( $new->safe_psql('postgres', <<'SQL'), '4', 'maintenance goes on');
INSERT INTO orders VALUES (350);
CALL partexec.maintain('orders');
SELECT count(DISTINCT c.oid) FROM orders JOIN pg_class c ON c.oid = orders.tableoid
WHERE pg_get_expr(relpartbound, c.oid) <> 'DEFAULT';
SQL

$new->stop;
done_testing();
