# Blocks and runs on a table whose partitions live on two other servers.

use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $coordinator = PostgreSQL::Test::Cluster->new('coordinator');
my @shards = map { PostgreSQL::Test::Cluster->new("shard$_") } 0, 1;

sub sql
{
	my ($statements) = @_;

	return $coordinator->safe_psql('postgres', $statements);
}

sub error_of
{
	my ($statements) = @_;

	return ($coordinator->psql('postgres', "\\set VERBOSITY verbose\n$statements"))[2];
}

# Makes a view of the query, and returns the block that reads it.
sub block_of
{
	my ($query, $by) = @_;

	sql("DROP VIEW IF EXISTS tested; CREATE VIEW tested AS $query");
	$by //= "partexec.by_partition('ledger')";
	return "SELECT * FROM partexec.query(NULL::tested, $by)";
}

# The block must give the view's rows, and its plan must match the pattern.
sub check_block
{
	my ($name, $query, $pattern, %options) = @_;
	my $block = block_of($query, $options{by});
	my $before = $options{before} // '';
	my $where = $options{where} ? "WHERE $options{where}" : '';
	my $digest = 'SELECT count(*), md5(string_agg(r::text, $$$$ ORDER BY r::text))';
	my $plain = sql("$before; $digest FROM (SELECT * FROM tested $where) r");

	unlike($plain, qr/^0/, "$name: there are rows");
	is(sql("$before; $digest FROM ($block $where OFFSET 0) r"), $plain, "$name: rows");
	like(sql("$before; EXPLAIN (ANALYZE) $block $where"), $pattern, "$name: plan");
	return;
}

for my $node ($coordinator, @shards)
{
	$node->init($node == $coordinator ? (allows_streaming => 1) : ());
	$node->start;
}

sql(q{
	CREATE EXTENSION partexec;
	CREATE EXTENSION postgres_fdw;
	CREATE TABLE ledger (gone int, id int, account int, posted timestamptz,
		amount numeric, "Note's" text) PARTITION BY HASH (account);
	ALTER TABLE ledger DROP gone;
	CREATE TABLE accounts (account int, kind text) PARTITION BY HASH (account);
	CREATE TABLE regions (region int, n int) PARTITION BY RANGE (region);
	CREATE TABLE regions_here PARTITION OF regions DEFAULT;
	CREATE TABLE rates AS SELECT 2 AS rate;
	CREATE FUNCTION twice(numeric) RETURNS numeric IMMUTABLE
		LANGUAGE plpgsql AS 'BEGIN RETURN 2 * $1; END'});
for my $n (0, 1)
{
	my ($host, $port) = ($shards[$n]->host, $shards[$n]->port);

	$shards[$n]->safe_psql('postgres', q{
		CREATE SCHEMA "Far";
		CREATE TABLE "Far".rows (remark text, id int, account int,
			posted timestamptz, amount numeric);
		CREATE TABLE accounts (account int, kind text);
		CREATE TABLE regions (region int, n int);
		CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(600);
		CREATE ROLE clerk LOGIN PASSWORD 'secret';
		GRANT USAGE ON SCHEMA "Far" TO clerk;
		GRANT SELECT ON "Far".rows TO clerk});
	sql(qq{
		CREATE SERVER shard$n FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres', batch_size '500');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$n;
		CREATE FOREIGN TABLE ledger$n PARTITION OF ledger
			FOR VALUES WITH (MODULUS 2, REMAINDER $n)
			SERVER shard$n OPTIONS (schema_name 'Far', table_name 'rows');
		ALTER FOREIGN TABLE ledger$n ALTER "Note's" OPTIONS (column_name 'remark');
		CREATE FOREIGN TABLE accounts$n PARTITION OF accounts
			FOR VALUES WITH (MODULUS 2, REMAINDER $n)
			SERVER shard$n OPTIONS (table_name 'accounts');
		CREATE FOREIGN TABLE regions$n PARTITION OF regions
			FOR VALUES FROM (${n}0) TO (${n}0 + 10)
			SERVER shard$n OPTIONS (table_name 'regions');
		CREATE TABLE IF NOT EXISTS slow (n int) PARTITION BY LIST (n);
		CREATE FOREIGN TABLE slow$n PARTITION OF slow FOR VALUES IN ($n)
			SERVER shard$n OPTIONS (table_name 'slow')});
}
sql(q{
	INSERT INTO ledger
	SELECT n, n % 50, timestamptz '2024-01-01 00:00+00' + n * interval '1 hour',
		n % 97, nullif(E'it''s\\\\' || n % 7, E'it''s\\\\0')
	FROM generate_series(1, 1000) n;
	INSERT INTO accounts SELECT n, 'kind ' || n % 3 FROM generate_series(0, 40) n;
	INSERT INTO regions SELECT n % 30, n FROM generate_series(1, 300) n});

my $shipped = qr/Packages Shipped: 2\n\s*Servers: 2/;
my $top_three = q{
	SELECT * FROM (
		SELECT *, row_number() OVER (PARTITION BY account ORDER BY amount DESC, id) AS place
		FROM ledger) r
	WHERE place <= 3};
my $sums = 'SELECT account, sum(amount) AS total FROM ledger GROUP BY account';

# What is shipped.
check_block('top three', $top_three, qr/$shipped\n\s*Rows Transferred: 150\n/);
check_block('pruning', $top_three, qr/Pruned: 1\n.*Rows Transferred: 3\n/s, where => 'account = 7');
check_block('outer filters', $sums, $shipped, where => 'total > 950 AND total::text::money > 0::money');
check_block('several steps', q{
	WITH shard_1 AS MATERIALIZED (
		SELECT account, "Note's", sum(amount), sum(id) AS ids FROM ledger
		WHERE "Note's" IS DISTINCT FROM E'it''s\\\\1' GROUP BY 1, 2)
	SELECT DISTINCT ON (account) account, "Note's", g, CASE WHEN sum > 150 THEN ids END
	FROM shard_1, generate_series(1, 2) g ORDER BY account, sum, ids, g},
	$shipped, before => 'SET standard_conforming_strings = off');
check_block('tables that are sharded alike', q{
	SELECT l.account, kind, count(*) FROM ledger l
	LEFT JOIN accounts a ON a.account = l.account AND partexec.in_package(a.account)
	WHERE partexec.in_package(l.account) GROUP BY 1, 2}, $shipped);
check_block('a join that needs both shards',
	'SELECT account, kind, count(*) FROM ledger JOIN accounts USING (account) GROUP BY 1, 2',
	qr/Not Shipped: it reads from several servers/);
check_block('packages by value', $sums, qr/Packages: 50\n/, by => "partexec.by_value('ledger', 'account')");
check_block('settings', q{
	SELECT account, date_trunc('month', posted), min(posted::date),
		min(posted) - max(posted) AS span, avg(id::float8) / 7 AS float
	FROM ledger GROUP BY 1, 2}, $shipped,
	before => "SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard");
check_block('local and foreign partitions', 'SELECT region, sum(n) FROM regions GROUP BY 1',
	qr/Packages: 3\n.*$shipped/s, by => "partexec.by_partition('regions')");
check_block('ranges within partitions', 'SELECT region, sum(n) FROM regions GROUP BY 1',
	qr/Degree: 4\n.*Packages Shipped: 4\n\s*Servers: 2/s,
	by => "partexec.by_range('regions', 'region', 5), workers => 2");
is( sql(block_of('SELECT partexec.partition_id() AS id FROM ledger GROUP BY 1') . ' ORDER BY 1'),
	"1\n2", 'partition_id() needs no partexec on the shards');

# What is not.
check_block('a local function', 'SELECT id, twice(amount) FROM ledger', qr/Not Shipped: function twice/);
check_block('a local table', 'SELECT id, rate FROM ledger, rates', qr/Not Shipped: .*local table "rates"/);
check_block('uncommitted rows', $sums, qr/Not Shipped: .*writes to server/,
	before => 'BEGIN; INSERT INTO ledger (account, amount) VALUES (1000, 1)');
check_block('repeatable read', $sums, qr/Not Shipped: the isolation level/,
	before => 'BEGIN ISOLATION LEVEL REPEATABLE READ');
like(error_of(block_of($sums, "partexec.by_partition('ledger'), max_rows => 100")),
	qr/54000: package "ledger." selects/, 'the row limit applies');

my $mark = -s $shards[0]->logfile;

sql(block_of($sums, "partexec.by_partition('ledger'), max_rows => 1000"));
unlike(slurp_file($shards[0]->logfile, $mark), qr/FETCH/, 'and no row is fetched to count it');
like(error_of(block_of('SELECT id / 0 FROM ledger')),
	qr/22012: server "shard.": division by zero/, 'a remote error keeps its SQLSTATE');

like(error_of(q{SELECT * FROM partexec.query('SELECT kind FROM accounts',
		partexec.by_partition('accounts')) AS b(kind varchar(2))}),
	qr/22001/, 'a value is not cut to fit its column');

# Runs read in the same way.
for my $case ([ "by_partition('ledger')", 'ledger', $top_three ],
	[ "by_value('regions', 'region')", 'regions', q{SELECT region, rank() OVER (PARTITION BY region ORDER BY n), 'x' AS x FROM regions} ],
	[ "by_value('regions', 'region')", 'regions', 'SELECT region, sum(n) FROM regions WHERE region = $1 GROUP BY 1' ])
{
	my ($by, $source, $query) = @$case;
	my $plain = $query =~ s/\$1/region/r;
	my $logged = -s $shards[0]->logfile;

	sql(qq{
		DROP TABLE IF EXISTS result;
		CREATE TABLE result AS $plain WITH NO DATA;
		CALL partexec.run(\$q\$$query\$q\$, by => partexec.$by, target => 'result')});
	is(sql('SELECT r::text FROM result r ORDER BY 1'),
		sql("SELECT r::text FROM ($plain) r ORDER BY 1"), "a run $by fills a local target");
	like(slurp_file($shards[0]->logfile, $logged), qr/WITH shard_1/, 'and the shard computes the rows');
}

# What a run changes goes through postgres_fdw.
my $total = sql('SELECT sum(amount) + 2 * count(*) FROM ledger');

sql("CALL partexec.run('UPDATE ledger SET amount = amount + 1', by => partexec.$_)")
  for "by_partition('ledger'), max_rows => 900", "by_range('ledger', 'id', 125)";
is(sql('SELECT sum(amount) FROM ledger'), $total, 'runs update each foreign row once');

# A role that is no superuser.
my $as_clerk = qq{
	SET ROLE clerk;
	SELECT * FROM partexec.query('$sums', partexec.by_partition('ledger'))
		AS b(account int, total numeric)
	WHERE account = 7};
my $expected = sql("SELECT * FROM ($sums) s WHERE account = 7");

sub set_mappings
{
	my ($options) = @_;

	sql("ALTER USER MAPPING FOR clerk SERVER shard$_ OPTIONS ($options)") for 0, 1;
	return;
}

sql(q{
	CREATE ROLE clerk;
	CREATE USER MAPPING FOR clerk SERVER shard0 OPTIONS (user 'clerk');
	CREATE USER MAPPING FOR clerk SERVER shard1 OPTIONS (user 'clerk')});
like(error_of($as_clerk), qr/42501/, 'local rights are checked');
sql('GRANT SELECT ON ledger TO clerk');
like(error_of($as_clerk), qr/2F003.*in their user mapping/s, 'a password is needed');
set_mappings("ADD password 'secret'");
like(error_of($as_clerk), qr/2F003.*does not ask/s, 'and the server must ask for it');
set_mappings("ADD password_required 'false'");
is(sql($as_clerk), $expected, 'unless that is waived');
set_mappings('DROP password_required');
for my $shard (@shards)
{
	unlink $shard->data_dir . '/pg_hba.conf';
	$shard->append_conf('pg_hba.conf', "local all clerk scram-sha-256\nlocal all all trust");
	$shard->restart;
}
is(sql($as_clerk), $expected, 'with a password it works');
sql('ALTER TABLE ledger ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON ledger USING (id = 7)');
is(sql($as_clerk), '7|9', 'row security applies');

my $rows = sql('SELECT count(*), sum(id) FROM ledger');
sql(q{CALL partexec.run('TABLE ledger', partexec.by_partition('ledger'), target => 'ledger', mode => 'replace')});
is(sql('SELECT count(*), sum(id) FROM ledger'), $rows, 'shards are read before they are replaced');

# Starts a block that waits on both shards at once, then calls the action, and
# returns the block's error.
sub interrupt_block
{
	my ($action) = @_;
	my $sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
	my ($output, $error);
	my $client = IPC::Run::start(
		[ 'psql', '-X', '-d', $coordinator->connstr('postgres'),
			'-c', block_of('TABLE slow', "partexec.by_partition('slow')") ],
		'>', \$output, '2>', \$error, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	ok($_->poll_query_until('postgres', "SELECT count(*) = 1 $sleepers"), 'a shard is at work') for @shards;
	$action->();
	$client->finish;
	ok($shards[0]->poll_query_until('postgres', "SELECT count(*) = 0 $sleepers"), 'the shard has stopped');
	return $error;
}

like(interrupt_block(sub { sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'Extension'") }),
	qr/canceling statement/, 'a cancel');
like(interrupt_block(sub { $shards[1]->stop('immediate') }),
	qr/ERROR: .*server "shard1"/, 'a shard that goes down is named');
sql("ALTER SERVER shard1 OPTIONS (ADD use_remote_estimate 'true')");
like(error_of(block_of($sums)), qr/08001: could not connect to server "shard1"/, 'so is one that is down');
is(sql(block_of('SELECT region, count(*) FROM regions GROUP BY 1', "partexec.by_partition('regions')") . ' WHERE region = 3'),
	'3|10', 'but a pruned one is not needed');

# A standby runs blocks, in workers and on shards.
my $standby = PostgreSQL::Test::Cluster->new('standby');

sql('CREATE TABLE numbers AS SELECT generate_series(1, 100) AS n');
$coordinator->backup('base');
$standby->init_from_backup($coordinator, 'base', has_streaming => 1);
$standby->start;
is( $standby->safe_psql('postgres', q{
		SELECT count(*), sum(n) FROM partexec.query('SELECT sum(n) FROM numbers',
			partexec.by_range('numbers', 'n', 50), workers => 2) AS b(n int);
		SELECT * FROM partexec.query(NULL::tested, partexec.by_partition('regions'))
		WHERE region = 3}),
	"3|5050\n3|10", 'a standby');

done_testing();
