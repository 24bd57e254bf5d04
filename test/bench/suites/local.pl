# Local execution: unchanged queries with windows, DISTINCT and ordered-set
# aggregates, and DISTINCT ON.
#
#   ledger    six reports, against every peer and a bare scan
#   shape     some of the same reports on data of other shapes
#   overhead  queries with little or nothing to gain, with the feature on and off
#   growth    ten times the rows

use strict;
use warnings;

use File::Spec;
use File::Temp qw(tempdir);
use List::Util qw(any max pairs uniq);
use Math::BigFloat;

my $ROWS = scaled(4_000_000);
my $LOAD = 'SELECT partexec.load()';
my $STOCK = "$LOAD; SET partexec.enable_local_execution = off";

my $HAS_DUCKDB = any { -x "$_/duckdb" } File::Spec->path;
my $DIRECTORY = tempdir(CLEANUP => 1);

print "\nduckdb is not on the PATH, so it is left out.\n" unless $HAS_DUCKDB;

# In a report, ACCOUNT and CUSTOMER are keys, and SOURCE is a table or a part.
my %REPORTS = (
	'running balance' => 'SELECT sum(balance) FROM (SELECT sum(amount)
		OVER (PARTITION BY CUSTOMER ORDER BY posted, id) AS balance FROM SOURCE) q',
	'top three' => 'SELECT sum(id) FROM (SELECT id, row_number()
		OVER (PARTITION BY ACCOUNT ORDER BY amount DESC, id) AS place FROM SOURCE) q
		WHERE place <= 3',
	'group size' => 'SELECT sum(size) FROM (SELECT count(*)
		OVER (PARTITION BY ACCOUNT) AS size FROM SOURCE) q',
	'distinct customers' => 'SELECT sum(n) FROM (SELECT count(DISTINCT customer) AS n
		FROM SOURCE GROUP BY ACCOUNT) q',
	'median' => 'SELECT max(median) FROM (SELECT percentile_cont(0.5)
		WITHIN GROUP (ORDER BY amount::float8) AS median FROM SOURCE GROUP BY CUSTOMER) q',
	'latest row' => 'SELECT sum(id) FROM (SELECT DISTINCT ON (ACCOUNT) id FROM SOURCE
		ORDER BY ACCOUNT, posted DESC, id) q',
	'previous note' => 'SELECT sum(ascii(previous)) FROM (SELECT lag(note)
		OVER (PARTITION BY CUSTOMER ORDER BY posted, id) AS previous FROM SOURCE) q',
	'rank by note' => 'SELECT sum(id * place) FROM (SELECT id, rank()
		OVER (PARTITION BY CUSTOMER ORDER BY note) AS place FROM SOURCE) q',
	'moving sum' => 'SELECT sum(total) FROM (SELECT sum(amount) OVER (PARTITION BY
		ACCOUNT ORDER BY posted, id ROWS 6 PRECEDING) AS total FROM SOURCE) q',
	'balances' => 'SELECT id, sum(amount)
		OVER (PARTITION BY CUSTOMER ORDER BY posted, id) FROM SOURCE',
	'latest rows' => 'SELECT DISTINCT ON (ACCOUNT) account, id FROM SOURCE
		ORDER BY ACCOUNT, posted DESC, id',);

my @LEDGER_REPORTS = (
	'running balance', 'top three', 'group size', 'distinct customers',
	'median', 'latest row');
my @USUAL_REPORTS = ('running balance', 'top three', 'distinct customers');

# A shape replaces some of the ledger's columns, and may have keys of its own.
my $UNEVEN = 'floor(200 ^ ((hashint8(id) & 65535) / 65536.0::float8))::int';
my @SHAPES = (
	'200 uneven groups' => {
		columns => { account => "'ACC-' || $UNEVEN", region => $UNEVEN },
		CUSTOMER => 'region'
	},
	'two text keys' => {
		columns => {
			account => 'left(account, 9)',
			note => "'branch ' || right(account, 2)"
		},
		ACCOUNT => 'account, note',
		CUSTOMER => 'account, note'
	},
	'two rows a group' => {
		columns => {
			account => "'ACC-' || (hashint8(id) & 2147483647) % ($ROWS / 2)",
			customer => "(hashint8(-id) & 2147483647) % ($ROWS / 2)"
		}
	},
	'timestamps as the order' => {
		columns =>
		  { posted => "posted + (hashint8(id) & 65535) * interval '1.3 s'" },
		reports => [ 'running balance', 'latest row' ]
	},
	'C collation' => { columns => { account => 'account COLLATE "C"' } },
	'one key with half the rows' => {
		columns => {
			account => "CASE WHEN id % 2 = 0 THEN 'ACC' ELSE account END",
			customer => 'CASE WHEN id % 2 = 0 THEN -1 ELSE customer END'
		}
	},
	'wide rows' => {
		columns => { note => 'repeat(note, 10)' },
		reports => ['previous note']
	},
	'a collated text order' => { reports => ['rank by note'], no_duckdb => 1 },
	'a sliding frame' => { reports => ['moving sum'] },
	'all rows to the client' =>
	  { reports => [ 'balances', 'latest rows' ], no_duckdb => 1, all_rows => 1 },
);

my @OVERHEAD = (
	'an index gives the order' => 'SELECT sum(n) FROM
		(SELECT count(*) OVER (PARTITION BY id) AS n FROM SOURCE) q',
	'an index and a LIMIT' =>
	  'SELECT count(*) OVER (PARTITION BY id) FROM SOURCE LIMIT 10',
	'the result is sorted as the window is' => 'SELECT rank() OVER (PARTITION BY
		customer ORDER BY id) FROM SOURCE ORDER BY customer, id OFFSET 1e9',
	'one group' => 'SELECT sum(n) FROM (SELECT rank()
		OVER (PARTITION BY region / 64 ORDER BY posted) AS n FROM SOURCE) q',
	'DISTINCT ON drops nothing' => 'SELECT DISTINCT ON (amount, customer) id
		FROM SOURCE ORDER BY amount, customer, id OFFSET 1e9',
	'an index selects 200 rows' => 'SELECT *, rank() OVER (PARTITION BY customer
		ORDER BY posted) FROM SOURCE WHERE id BETWEEN 101 AND 300 OFFSET 1e9',
	'no local step' => 'SELECT count(*) FROM
		(SELECT sum(amount) FROM SOURCE GROUP BY region) q',);

sub key_of
{
	my ($report, $shape) = @_;
	my ($name) = $REPORTS{$report} =~ /(ACCOUNT|CUSTOMER)/;

	return $shape->{$name} // lc $name;
}

sub report_sql
{
	my ($report, $shape, $source) = @_;
	my $key = key_of($report, $shape);

	return $REPORTS{$report} =~ s/ACCOUNT|CUSTOMER/$key/gr =~ s/SOURCE/$source/r;
}

# Each client takes half of the groups, and has a core to itself.
sub two_clients
{
	my ($report, $shape, $table) = @_;
	my $key = key_of($report, $shape);
	my $number = $key =~ /account/ ? 'hashtext(account)' : $key;

	return {
		name => 'two clients, split by hand',
		before => 'SET max_parallel_workers_per_gather = 0',
		sql => [
			map { report_sql($report, $shape, "$table WHERE $number & 1 = $_") }
			  0, 1
		]
	};
}

sub add_up
{
	my (@numbers) = @_;
	my $sum = Math::BigFloat->bzero;

	$sum->badd($_) for grep { length } @numbers;
	return $sum->bstr;
}

sub greatest
{
	my (@numbers) = @_;

	return sprintf '%.3f', max(@numbers);
}

sub run_duckdb
{
	my (@commands) = @_;

	open my $pipe, '-|', qw(duckdb -bail -csv -noheader), "$DIRECTORY/db",
	  @commands
	  or die "cannot run duckdb: $!\n";
	chomp(my @lines = <$pipe>);
	close $pipe or die "duckdb has failed\n";
	return @lines;
}

sub copy_to_duckdb
{
	my ($table) = @_;
	my $session = connect_to_suite();
	my $columns = $session->query(
		"SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', '
						   ORDER BY attnum)
		 FROM pg_attribute WHERE attrelid = '$table'::regclass AND attnum > 0");

	$session->query("\\copy $table TO '$DIRECTORY/rows.csv' CSV");
	run_duckdb("CREATE TABLE $table ($columns)",
		"COPY $table FROM '$DIRECTORY/rows.csv' (HEADER false)");
	unlink "$DIRECTORY/rows.csv";
	return 1;
}

# DuckDB times the second of two runs itself, so its start and a cold cache
# are left out, as they are for the others.
my %in_duckdb;

sub duckdb
{
	my ($sql, $table, $combine) = @_;

	return {
		name => 'DuckDB, on its own storage',
		code => sub {
			$in_duckdb{$table} //= copy_to_duckdb($table);

			open my $script, '>', "$DIRECTORY/query.sql" or die "$!\n";
			print {$script} "$sql;\n.timer on\n$sql;\n";
			close $script or die "$!\n";

			my (undef, $output, $timing) = run_duckdb(".read $DIRECTORY/query.sql");

			return ($combine->($output), $timing =~ /real ([\d.]+)/);
		}
	};
}

sub report_case
{
	my ($name, $report, $shape, $table) = @_;
	my $sql = report_sql($report, $shape, $table);
	my $combine = $report eq 'median' ? \&greatest : \&add_up;
	my @contenders = (
		{ name => 'partexec', before => $LOAD, sql => $sql },
		two_clients($report, $shape, $table));

	push @contenders, duckdb($sql, $table, $combine)
	  if $HAS_DUCKDB && !$shape->{no_duckdb};

	# psql receives and formats the rows, and then says only how many.
	if ($shape->{all_rows})
	{
		my $count = " \\g /dev/null\n\\echo :ROW_COUNT";

		$contenders[0]{sql} .= $count;
		$_ .= $count for @{ $contenders[1]{sql} };
	}
	return {
		name => "$name: $report",
		combine => $combine,
		contenders => \@contenders
	};
}

sub ledger_case
{
	my ($report) = @_;
	my $case = report_case('ledger', $report, {}, 'ledger');

	push @{ $case->{contenders} },
	  { name => 'PostgreSQL', sql => $case->{contenders}[0]{sql} },
	  {
		name => 'a bare parallel scan',
		sql => 'SELECT count(amount) FROM ledger',
		unchecked => 1
	  };
	return $case;
}

# Only one shape's table is kept at a time, so that it stays in shared buffers.
my $nshapes = 0;

sub shape_cases
{
	my ($name, $shape) = @_;
	my $previous = "shape_$nshapes";
	my $table = 'shape_' . ++$nshapes;
	my $columns = join ', ',
	  map { ($shape->{columns}{$_} // $_) . " AS $_" }
	  qw(id account customer region posted amount note);
	my @cases = map { report_case("shape, $name", $_, $shape, $table) }
	  @{ $shape->{reports} // \@USUAL_REPORTS };

	$_->{setup} = "DROP TABLE IF EXISTS $previous;
		CREATE UNLOGGED TABLE IF NOT EXISTS $table AS SELECT $columns FROM ledger;
		VACUUM ANALYZE $table; SELECT count(*) FROM $table"
	  for @cases;
	return @cases;
}

# A short query is sent many times, and so is planned as often.
sub overhead_case
{
	my ($name, $template, $rows) = @_;
	my $table = $rows == $ROWS ? 'ledger' : "ledger_$rows";
	my $times = $template =~ /LIMIT|WHERE/ ? 500 : max(1, int($ROWS / $rows / 20));
	my $sql = join ";\n", ($template =~ s/SOURCE/$table/r) x $times;

	return {
		name => "overhead, $rows rows: $name",
		repeats => $rows < $ROWS || $times > 1 ? 9 : 1,
		setup => "SELECT to_regclass('$table') IS NULL AS missing \\gset
			\\if :missing
			CREATE TABLE $table AS SELECT * FROM ledger WHERE id <= $rows;
			ALTER TABLE $table ADD PRIMARY KEY (id);
			VACUUM ANALYZE $table;
			\\endif",
		contenders => [
			{ name => 'partexec', before => $LOAD, sql => $sql },
			{ name => 'local execution off', before => $STOCK, sql => $sql }
		]
	};
}

sub overhead_cases
{
	my ($rows) = @_;

	return map { overhead_case(@{$_}, $rows) }
	  pairs(@OVERHEAD, 'running balance' => report_sql('running balance', {}, 'SOURCE'));
}

sub growth_case
{
	my ($report) = @_;
	my @contenders = map {
		{
			name => "partexec, $_->[1] rows",
			before => $LOAD,
			sql => report_sql($report, {}, $_->[0]),
			note => 'SELECT memory_of($$' . report_sql($report, {}, $_->[0]) . '$$)',
			unchecked => 1
		}
	} [ 'ledger', $ROWS ], [ 'tenfold', 10 * $ROWS ];

	return {
		name => "growth: $report",
		rounds => 2,
		setup => "CREATE UNLOGGED TABLE IF NOT EXISTS tenfold AS
			SELECT id + n * $ROWS AS id, account || n AS account,
				   customer + n * $ROWS AS customer, region, posted, amount, note
			FROM generate_series(0, 9) n, ledger;
			VACUUM ANALYZE tenfold",
		contenders => \@contenders
	};
}

return {
	setup => "\\set rows $ROWS\n\\i test/bench/workloads/ledger.sql\n" . <<~'SQL',
		SELECT count(*) FROM ledger;
		CREATE FUNCTION memory_of(query text) RETURNS text LANGUAGE plpgsql AS $$
		DECLARE
			plan text;
		BEGIN
			PERFORM partexec.load();
			EXECUTE 'EXPLAIN (ANALYZE, TIMING off, FORMAT json) ' || query INTO plan;
			RETURN 'largest batch: ' || substring(plan FROM '"Memory Usage": (\d+)') || ' kB';
		END $$
		SQL
	cases => [
		(map { ledger_case($_) } @LEDGER_REPORTS),
		(map { shape_cases(@{$_}) } pairs @SHAPES),
		(map { overhead_cases($_) } uniq 1000, scaled(100_000), $ROWS),
		(map { growth_case($_) } 'running balance', 'top three')
	]
};
