# Managed tables: a conversion, the cost of the row limit, and idle maintenance.

use strict;
use warnings;

use File::Temp qw(tempdir);

my $ROWS    = scaled(4_000_000);
my $SCRATCH = tempdir(CLEANUP => 1);
my $MONTHS  = "partexec.by_range('work', 'posted', '1 month')";

my $has_partman = Session->new->query(
	"SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_partman'");

print "\npg_partman is not installed, so it is left out.\n" if !$has_partman;

# A table with the ledger's columns and a partition for each of its months.
sub monthly
{
	my ($name) = @_;

	return qq{CREATE TABLE $name (LIKE ledger INCLUDING ALL) PARTITION BY RANGE (posted);
		SELECT format('CREATE TABLE %I PARTITION OF $name FOR VALUES FROM (%L) TO (%L)',
				'${name}_' || to_char(m, 'YYYY_MM'), m::date, (m + '1 month')::date)
			FROM generate_series('2024-01-01', timestamp '2025-12-01', '1 month') m \\gexec
		CREATE TABLE ${name}_default PARTITION OF $name DEFAULT};
}

# Each contender starts with the rows in "work", and ends with them in "result".
my $conversion = {
	name  => 'convert the ledger to months',
	reset => 'DROP TABLE IF EXISTS work, result CASCADE;'
	  . ($has_partman
		? 'DELETE FROM partman.part_config; DROP TABLE IF EXISTS partman.template_public_result;'
		: '')
	  . 'CREATE TABLE work AS TABLE ledger;
		ALTER TABLE work ALTER posted SET NOT NULL, ADD PRIMARY KEY (id, posted);
		VACUUM ANALYZE work',
	check => 'SELECT count(DISTINCT tableoid), count(*), sum(hashtext(r::text)) FROM result r',
	contenders => [
		{
			name => 'partexec',
			sql => "CALL partexec.manage('work', $MONTHS); ALTER TABLE work RENAME TO result"
		},
		{
			name   => 'INSERT ... SELECT, table ready',
			before => monthly('result'),
			sql    => 'INSERT INTO result SELECT * FROM work'
		}
	]
};

# pg_partman reads its source once for each month, so it is also given an index.
for my $indexed ($has_partman ? (0, 1) : ())
{
	push @{ $conversion->{contenders} }, {
		name => 'pg_partman' . ($indexed ? ', index ready' : ''),
		before => ($indexed ? 'CREATE INDEX ON work (posted);' : '')
		  . q{CREATE TABLE result (LIKE ledger INCLUDING ALL) PARTITION BY RANGE (posted);
			SELECT partman.create_parent('public.result', 'posted', 'native', 'monthly',
				p_start_partition := '2024-01-01')},
		sql => q{CALL partman.partition_data_proc('public.result', p_wait := 0,
			p_source_table := 'public.work', p_quiet := true)}
	};
}

sub single_inserts
{
	my ($table, $protocol, $flush) = @_;
	my $script = "$SCRATCH/$table.sql";

	open my $file, '>', $script or die "$script: $!\n";
	print {$file} "\\set id random(1, 1000000000000000)\n",
	  "INSERT INTO $table VALUES (:id, 'ACC', 1, 1, '2025-12-15', 1, 'note')\n";
	close $file or die "$script: $!\n";

	local $ENV{PGOPTIONS} = "-c synchronous_commit=$flush";
	return ('', pgbench('-M', $protocol, '-t', scaled($flush eq 'on' ? 1000 : 5000), '-f', $script));
}

# The same table with a limit and without one.  $load makes a contender for each.
sub limit_case
{
	my ($name, $load) = @_;

	return {
		name  => "row limit: $name",
		setup => 'DROP TABLE IF EXISTS limited, plain;'
		  . monthly('limited') . ';' . monthly('plain') . ";
			CALL partexec.manage('limited', partexec.by_range('limited', 'posted', '1 month'),
				max_rows => 1000000)",
		repeats    => 9,
		reset      => 'TRUNCATE limited, plain',
		check      => 'SELECT (SELECT count(*) FROM limited) + (SELECT count(*) FROM plain)',
		contenders => [
			{ name => 'partexec', $load->('limited') },
			{ name => 'no limit', $load->('plain') }
		]
	};
}

sub inserts_case
{
	my ($protocol, $flush) = @_;

	return limit_case(
		"single INSERTs from two clients, $protocol, synchronous_commit $flush",
		sub {
			my ($table) = @_;
			return (code => sub { single_inserts($table, $protocol, $flush) });
		});
}

return {
	setup => "\\set rows $ROWS\n\\i test/bench/workloads/ledger.sql\n"
	  . "ALTER TABLE ledger DROP CONSTRAINT ledger_pkey, ADD PRIMARY KEY (id, posted);
		COPY (SELECT * FROM ledger WHERE id <= $ROWS / 10) TO '$SCRATCH/ledger';"
	  . ($has_partman ? 'CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman' : ''),
	cases => [
		$conversion,
		limit_case('COPY of a tenth of the ledger', sub { (sql => "COPY $_[0] FROM '$SCRATCH/ledger'") }),
		inserts_case('simple', 'on'),
		inserts_case('prepared', 'on'),
		inserts_case('simple', 'off'),
		inserts_case('prepared', 'off'),
		{
			name  => 'maintain 1,000 partitions, with nothing to do',
			setup => q{CREATE TABLE daily AS
					SELECT current_date - n % 997 AS day, n FROM generate_series(1, 100000) n;
				CALL partexec.manage('daily', partexec.by_range('daily', 'day', '1 day'),
					ahead => 2, retention => '5 years', max_rows => 1000000)},
			check      => "SELECT count(*) FROM partexec.partitions WHERE parent = 'daily'::regclass",
			contenders => [ { name => 'partexec', sql => "CALL partexec.maintain('daily')" } ]
		}
	]
};
