# Blocks, on local partitions and on shards that the suite starts itself.
#
#   local        a block on two cores and on one, and the plain query
#   shards       top three per account on 2, 4 and 8 shards, with what is transferred
#   coordinator  the CPU seconds of the coordinator's process alone, for the same

use strict;
use warnings;

use File::Temp qw(tempdir);

my $ROWS = scaled(4_000_000);
my $DIRECTORY = tempdir(CLEANUP => 1);
my @started;

my $LOAD = 'SELECT partexec.load()';
my $STOCK = "$LOAD; SET partexec.enable_local_execution = off";
my $PARTITIONWISE = 'SET enable_partitionwise_aggregate = on';

sub command
{
	my (@words) = @_;

	system(@words) == 0 or die "@words: failed\n";
	return;
}

END
{
	local $? = 0;
	system('pg_ctl', '-s', '-D', $_, '-m', 'immediate', 'stop') for @started;
}

# Shard number n listens on a socket in its own data directory.
sub start_shard
{
	my ($n) = @_;
	my $data = "$DIRECTORY/$n";

	command("initdb -D '$data' -U postgres -A trust -E UTF8 --locale=en_US.UTF-8 --no-sync >/dev/null");
	command('pg_ctl', '-s', '-w', '-D', $data, '-l', "$data/server.log", 'start', '-o',
		    "-c listen_addresses= -k '$data' -c shared_buffers=512MB -c work_mem=64MB"
		  . ' -c autovacuum=off -c fsync=off -c max_wal_size=4GB');
	push @started, $data;
	return "CREATE SERVER shard$n FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '$data', dbname 'postgres', async_capable 'true',
			fetch_size '50000', use_remote_estimate 'true');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$n;";
}

# The ledger by the hash of its account, in a table of so many shards.
sub sharded_ledger
{
	my ($shards) = @_;
	my $table = "sharded$shards";
	my $sql = "CREATE TABLE $table (LIKE ledger) PARTITION BY HASH (account);";

	for my $n (0 .. $shards - 1)
	{
		my $file = "$DIRECTORY/rows";

		$sql .= "
			CREATE FOREIGN TABLE ${table}_$n PARTITION OF $table
				FOR VALUES WITH (MODULUS $shards, REMAINDER $n)
				SERVER shard$n OPTIONS (table_name '$table');
			COPY (SELECT * FROM ledger WHERE partexec.hash_remainder(account, $shards) = $n) TO '$file';
			\\! psql -X -q -h '$DIRECTORY/$n' -c \"CREATE TABLE $table (id bigint, account text,"
		  . ' customer int, region int, posted date, amount numeric(12, 2), note text)"'
		  . " -c \"COPY $table FROM '$file'\" -c 'VACUUM ANALYZE'\n";
	}
	return "$sql ANALYZE $table";
}

sub block
{
	my ($query, $table, $columns, $workers) = @_;

	$workers //= 'NULL';
	return "partexec.query(\$\$$query\$\$, partexec.by_partition('$table'),
		workers => $workers) AS q($columns)";
}

sub local_case
{
	my ($name, $total, $query, $columns) = @_;
	my $plain = "SELECT $total FROM ($query) q";

	return {
		name => "local: $name",
		contenders => [
			map({ {
				name => "block, workers => $_",
				before => $LOAD,
				sql => "SELECT $total FROM " . block($query, 'by_region', $columns, $_)
			} } 2, 1),
			{ name => 'plain query', before => $STOCK, sql => $plain },
			{ name => 'plain, partitionwise', before => "$STOCK; $PARTITIONWISE", sql => $plain },
			{ name => 'plain, with local execution', before => $LOAD, sql => $plain }
		]
	};
}

# A contender's code that measures the CPU time of the coordinator's process.
sub cpu_of
{
	my ($before, $sql) = @_;
	my $cpu = q{SELECT split_part(pg_read_file('/proc/self/schedstat'), ' ', 1)::bigint / 1e9};

	return sub {
		my $session = connect_to_suite();

		$session->query($before);

		my $start = $session->query($cpu);
		my $output = $session->query($sql);

		return ($output, $session->query($cpu) - $start);
	};
}

sub shard_cases
{
	my ($shards) = @_;
	my $table = "sharded$shards";
	my $query = "SELECT account, id, amount FROM (SELECT account, id, amount, row_number()
		OVER (PARTITION BY account ORDER BY amount DESC, id) AS place FROM $table) r
		WHERE place <= 3";
	my $total = 'SELECT count(account), sum(id), sum(amount) FROM';
	my $block = "$total " . block($query, $table, 'account text, id bigint, amount numeric');
	my $plain = "$total ($query) q";

	# Only unsorted rows are fetched from all shards at once.
	my $unsorted = $plain =~ s/$table/(SELECT account, id, amount FROM $table OFFSET 0) t/r;

	# postgres_fdw fetches these columns of every row, in messages of this size.
	my $fetched = "SELECT format('%s rows, %s bytes', count(*),
		sum(7 + 3 * 4 + length(account || id || amount))) FROM ledger";

	return (
		{
			name => "shards: top three per account on $shards",
			contenders => [
				{ name => 'block', before => $LOAD, sql => $block, note => "SELECT transferred(\$q\$$block\$q\$)" },
				{ name => 'postgres_fdw', before => $STOCK, sql => $plain, note => $fetched },
				{ name => 'postgres_fdw, sorting locally', before => $STOCK, sql => $unsorted, note => $fetched }
			]
		},
		{
			name => "coordinator: CPU for top three on $shards shards",
			contenders => [
				{ name => 'block', code => cpu_of($LOAD, $block) },
				{ name => 'postgres_fdw', code => cpu_of($STOCK, $plain) }
			]
		},
		{
			name => "coordinator: CPU for one row from each of $shards shards",
			contenders => [
				{ name => 'block', code => cpu_of($LOAD, 'SELECT sum(n) FROM ' . block("SELECT count(*) FROM $table", $table, 'n bigint')) },
				{ name => 'postgres_fdw', code => cpu_of("$STOCK; $PARTITIONWISE", "SELECT count(*) FROM $table") }
			]
		});
}

my $setup = <<"SQL";
\\set rows $ROWS
\\i test/bench/workloads/ledger.sql
CREATE EXTENSION postgres_fdw;
CREATE TABLE by_region (LIKE ledger) PARTITION BY RANGE (region);
SELECT format('CREATE TABLE by_region%s PARTITION OF by_region FOR VALUES FROM (%s) TO (%s)', n, 8 * n, 8 * n + 8)
FROM generate_series(0, 7) n \\gexec
INSERT INTO by_region TABLE ledger;
VACUUM ANALYZE by_region;

CREATE FUNCTION transferred(query text) RETURNS text LANGUAGE plpgsql AS \$\$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || query INTO plan;
	RETURN format('%s rows, %s bytes',
		jsonb_path_query_first(plan, '\$.**."Rows Transferred"'),
		jsonb_path_query_first(plan, '\$.**."Bytes Transferred"'));
END \$\$;
SQL

return {
	setup => join("\n", $setup, (map { start_shard($_) } 0 .. 7), map { sharded_ledger($_) . ';' } 2, 4, 8),
	cases => [
		local_case(
			'aggregate and rank', 'count(*), sum(customer), sum(total)',
			'SELECT region, customer, total FROM (SELECT region, customer, sum(amount) AS total, rank()
				OVER (PARTITION BY region ORDER BY sum(amount) DESC) AS place
				FROM by_region GROUP BY region, customer) r WHERE place <= 10',
			'region int, customer int, total numeric'),
		local_case(
			'aggregate', 'count(*), sum(total)',
			'SELECT region, sum(amount) AS total FROM by_region GROUP BY region',
			'region int, total numeric'),
		local_case(
			'every row comes back', 'sum(balance)',
			'SELECT sum(amount) OVER (PARTITION BY region ORDER BY posted, id) AS balance FROM by_region',
			'balance numeric'),
		map { shard_cases($_) } 2, 4, 8
	]
};
