# Results: writing to a target, routing, and masks.

use strict;
use warnings;

my $ROWS = scaled(4_000_000);
my $CUSTOMERS = $ROWS / 25;

sub run_into
{
	my ($query, @options) = @_;

	return "CALL partexec.run(\$\$$query\$\$, " . join(', ', "target => 'result'", 'workers => 2', @options) . ')';
}

sub by_hand
{
	return (
		{
			name => 'two clients, half each',
			sql => [ map { "INSERT INTO result SELECT * FROM ledger WHERE id $_ $ROWS / 2" } qw(<= >) ]
		},
		{ name => 'the plain statement', sql => 'INSERT INTO result TABLE ledger' });
}

sub copy_case
{
	my ($name, $definition, %own) = @_;

	return {
		name => "copy into $name",
		reset => "DROP TABLE IF EXISTS result; CREATE TABLE result ($definition)",
		check => 'SELECT count(*), sum(hashtext(result::text)) FROM result',
		contenders => [ { name => 'partexec', sql => run_into('TABLE ledger'), %own }, by_hand() ],
	};
}

# By hand, each value of the key is a statement of its own, as it is a package.
sub aggregate_case
{
	my ($table, $key, $values) = @_;
	my $select = "SELECT $key, count(*), sum(amount) FROM $table";
	my $client = sub {
		my ($odd) = @_;

		return join ';', map { "INSERT INTO result $select WHERE $key = $_ GROUP BY 1" } grep { $_ % 2 == $odd } 0 .. $values - 1;
	};

	return {
		name => "aggregate by $values values without an index",
		reset => "DROP TABLE IF EXISTS result; CREATE TABLE result ($key int, rows bigint, total numeric)",
		check => 'SELECT count(*), sum(hashtext(result::text)) FROM result',
		contenders => [
			{ name => 'partexec', sql => run_into("$select GROUP BY 1", "by => partexec.by_value('$table', '$key')") },
			{ name => 'two clients, value by value', sql => [ $client->(0), $client->(1) ] },
			{ name => 'the plain statement', sql => "INSERT INTO result $select GROUP BY 1" },
		],
	};
}

sub update_case
{
	my $update = 'UPDATE result SET amount = amount + 1';
	my $client = sub {
		my ($odd) = @_;

		return join ';', map { "$update WHERE region = $_" } grep { $_ % 2 == $odd } 0 .. 63;
	};

	return {
		name => 'update by 64 values without an index',
		reset => 'DROP TABLE IF EXISTS result; CREATE TABLE result AS TABLE ledger;
			ALTER TABLE result ADD PRIMARY KEY (id); VACUUM ANALYZE result',
		check => 'SELECT sum(amount * id) FROM result',
		contenders => [
			{ name => 'partexec', sql => "CALL partexec.run('$update', partexec.by_value('result', 'region'), workers => 2)" },
			{ name => 'two clients, value by value', sql => [ $client->(0), $client->(1) ] },
		],
	};
}

sub mask_case
{
	my $query = 'SELECT customer, posted, sum(amount) FROM ledger GROUP BY 1, 2';
	my @options = ("by => partexec.by_range('ledger', 'customer', $CUSTOMERS / 16)", "mode => 'replace'");

	return {
		name => 'refresh of 1% under a mask',
		setup => "CREATE INDEX ON ledger (customer); DROP TABLE IF EXISTS result;
			CREATE TABLE result AS $query; CREATE INDEX ON result (customer);
			CREATE TABLE changed AS SELECT generate_series(0, $CUSTOMERS - 1, 100) AS customer",
		reset => 'VACUUM ANALYZE result',
		check => 'SELECT count(*), sum(hashtext(result::text)) FROM result',
		contenders => [
			{ name => 'partexec, masked', sql => run_into($query, @options, "mask => 'TABLE changed'") },
			{ name => 'partexec, in full', sql => run_into($query, @options) },
		],
	};
}

return {
	setup => "\\set rows $ROWS\n\\i test/bench/workloads/ledger.sql
		CREATE TABLE branches AS SELECT id, account, customer, customer % 250 AS branch, posted, amount, note FROM ledger;
		VACUUM ANALYZE branches",
	cases => [
		copy_case('a table with no index', 'LIKE ledger'),
		copy_case('a table with a primary key', 'LIKE ledger INCLUDING INDEXES'),
		copy_case('a new table', 'LIKE ledger', before => 'DROP TABLE result', sql => run_into('TABLE ledger', "mode => 'create'")),
		aggregate_case('ledger', 'region', 64),
		aggregate_case('branches', 'branch', 250),
		update_case(),
		mask_case(),
	],
};
