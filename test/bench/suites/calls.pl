# Every public call on a small and a large table, beside plain SQL that does the
# same.  In the cases, SOURCE is that table.

use strict;
use warnings;

use List::Util qw(pairs);

my %SIZES = (small => 1000, large => scaled(2_000_000));

my $SITES  = q{partexec.by_value('SOURCE', 'site')};
my $KINDS  = q{partexec.by_value('SOURCE', 'kind')};
my $DAYS   = q{partexec.by_range('SOURCE', 'at', '1 day')};
my $MONTHS = q{partexec.by_range('SOURCE', 'at', '1 month')};
my $HASHES = q{partexec.by_hash('SOURCE', 'site', 8)};
my $MASTER = q{partexec.by_query('SOURCE', 'site', 'TABLE sites')};

my $ALL    = 'SELECT * FROM SOURCE';
my $TOTALS = 'SELECT site, kind, sum(weight) AS weight FROM SOURCE GROUP BY site, kind';
my $RANKS  = 'SELECT site, id, rank() OVER (PARTITION BY site ORDER BY weight) AS place FROM SOURCE';
my $DROP   = q{SELECT partexec.drop_stage('work') FROM pg_views WHERE viewname = 'work';
	DROP TABLE IF EXISTS work};
my $EMPTY  = "$DROP; CREATE TABLE work (LIKE SOURCE)";
my $COPY   = "$DROP; CREATE TABLE work AS TABLE SOURCE";
my $KEYED  = "$COPY; ALTER TABLE work ADD PRIMARY KEY (id); VACUUM ANALYZE work";
my $SUMS   = "$DROP; CREATE TABLE work AS $TOTALS; ALTER TABLE work ADD PRIMARY KEY (site, kind)";
my $QUARTERS = "$COPY; CALL partexec.manage('work', partexec.by_range('work', 'at', '3 months'))";

# pair(NAME, CALL, PLAIN, RESET): with RESET, both must leave the same in "work".
sub pair
{
	my ($name, $call, $plain, $reset) = @_;

	return {
		name => $name,
		call => $call,
		plain => $plain,
		$reset
		? (reset => $reset, check => 'SELECT count(*), sum(hashtext(w::text)) FROM work w')
		: ()
	};
}

sub plan_pair
{
	my ($name, $by, $groups) = @_;

	return pair("plan, $name", "SELECT sum(rows) FROM partexec.plan($by)",
		"SELECT sum(n) FROM (SELECT count(*) AS n FROM $groups) g");
}

sub run_into
{
	my ($query, $options) = @_;

	return "CALL partexec.run('$query', target => 'work', $options)";
}

sub block_pair
{
	my ($name, $query, $by, $columns, $total) = @_;

	return pair(
		"query, $name",
		"SELECT $total FROM partexec.query('$query', by => $by) AS b($columns)",
		"SELECT $total FROM ($query) b");
}

# A partition of "work" for each range of so many months, named after its start.
sub partitions
{
	my ($months, $from, $to) = @_;

	return "SELECT format('CREATE TABLE %I PARTITION OF work FOR VALUES FROM (%L) TO (%L)',
			'new_' || to_char(m, 'YYYY_MM'), m, m + '$months months')
		FROM generate_series(timestamptz '$from', '$to', '$months months') m \\gexec\n";
}

# Replace these partitions of "work" by new ones, as one would by hand.
sub move_by_hand
{
	my ($old, @new) = @_;

	return join '', (map { "ALTER TABLE work DETACH PARTITION $_;" } @{$old}), partitions(@new),
	  map { "INSERT INTO work TABLE $_; DROP TABLE $_;" } @{$old};
}

my @QUARTERS = map { "work_2025_${_}_01" } qw(01 04 07 10);

my @PAIRS = (
	plan_pair('by_value', $SITES, 'SOURCE GROUP BY site'),
	plan_pair('by_range', $DAYS, q{SOURCE GROUP BY date_trunc('day', at)}),
	plan_pair('by_hash', $HASHES, 'SOURCE GROUP BY hashtext(site) & 7'),
	plan_pair('by_query', $MASTER, 'SOURCE JOIN sites USING (site) GROUP BY site'),
	plan_pair('by_rows', q{partexec.by_rows('SOURCE', ROWS / 40)},
		'(SELECT ntile(40) OVER (ORDER BY id) AS t FROM SOURCE) q GROUP BY t'),
	plan_pair('subdivide', "partexec.subdivide($KINDS, $MONTHS)",
		q{SOURCE GROUP BY kind, date_trunc('month', at)}),

	pair('run, an UPDATE', q{CALL partexec.run('UPDATE work SET weight = weight + 1')},
		'UPDATE work SET weight = weight + 1', $KEYED),
	pair('run, a DELETE', q{CALL partexec.run('DELETE FROM work WHERE kind = 3')},
		'DELETE FROM work WHERE kind = 3', $KEYED),
	pair('run, a DELETE by day',
		q{CALL partexec.run('DELETE FROM work WHERE kind = 3', partexec.by_range('work', 'at', '1 day'))},
		'DELETE FROM work WHERE kind = 3', $KEYED),
	pair('run, an INSERT', "CALL partexec.run('INSERT INTO work $ALL')", "INSERT INTO work $ALL", $EMPTY),
	pair('run, append', run_into($ALL, q{mode => 'append'}), "INSERT INTO work $ALL", $EMPTY),
	pair('run, append by site', run_into($ALL, "by => $SITES"), "INSERT INTO work $ALL", $EMPTY),
	pair('run, append by day', run_into($ALL, "by => $DAYS"), "INSERT INTO work $ALL", $EMPTY),
	pair('run, append by hash', run_into($ALL, "by => $HASHES"), "INSERT INTO work $ALL", $EMPTY),
	pair('run, append from master data', run_into($ALL, "by => $MASTER"), "INSERT INTO work $ALL", $EMPTY),
	pair('run, in_transaction', run_into($ALL, "by => $SITES, in_transaction => true"),
		"INSERT INTO work $ALL", $EMPTY),
	pair('run, atomic', run_into($ALL, "by => $MONTHS, atomic => true"), "INSERT INTO work $ALL", $EMPTY),
	pair('run, order_by', run_into($ALL, "by => $MONTHS, order_by => 'weight'"),
		"INSERT INTO work $ALL ORDER BY weight", $EMPTY),
	pair('run, mask', run_into($ALL, "by => $MONTHS, mask => 'SELECT site FROM sites LIMIT 9'"),
		"INSERT INTO work $ALL WHERE site IN (SELECT site FROM sites LIMIT 9)", $EMPTY),
	pair('run, purge', run_into($ALL, q{mode => 'purge'}), "DELETE FROM work; INSERT INTO work $ALL", $COPY),
	pair('run, replace by day', run_into($ALL, "by => $DAYS, mode => 'replace'"),
		"DELETE FROM work; INSERT INTO work $ALL", $COPY),
	pair('run, replace totals', run_into($TOTALS, "by => $SITES, mode => 'replace'"),
		"DELETE FROM work; INSERT INTO work $TOTALS", $SUMS),
	pair('run, upsert totals', run_into($TOTALS, "by => $KINDS, mode => 'upsert'"),
		"INSERT INTO work $TOTALS ON CONFLICT (site, kind) DO UPDATE SET weight = excluded.weight", $SUMS),
	pair('run, create', run_into($RANKS, "by => $SITES, mode => 'create'"),
		"CREATE TABLE work (site text, id uuid, place bigint) PARTITION BY LIST (site);
		 SELECT format('CREATE TABLE %I PARTITION OF work FOR VALUES IN (%L)', site, site)
		 FROM SOURCE GROUP BY site \\gexec
		 INSERT INTO work $RANKS", $DROP),
	pair('run, stage', run_into($ALL, "by => $KINDS, mode => 'stage'"),
		"CREATE UNLOGGED TABLE work AS $ALL", $DROP),
	pair('start and wait',
		"SELECT partexec.start('$ALL', by => $MONTHS, target => 'work') AS id \\gset
		 CALL partexec.wait(:id)",
		"INSERT INTO work $ALL", $EMPTY),
	pair('run, CREATE INDEX', q{CALL partexec.run('CREATE INDEX ON work (site)')},
		'CREATE INDEX ON work (site)', $QUARTERS),
	pair('run, VACUUM', q{CALL partexec.run('VACUUM work')}, 'VACUUM work',
		"$QUARTERS; DELETE FROM work WHERE kind = 3"),

	block_pair('totals by site', $TOTALS, $SITES, 'site text, kind smallint, weight numeric', 'sum(weight)'),
	block_pair('totals by hash', $TOTALS, $HASHES, 'site text, kind smallint, weight numeric', 'sum(weight)'),
	block_pair('ranks by site', $RANKS, $SITES, 'site text, id uuid, place bigint', 'sum(place)'),
	block_pair('rows by day', 'SELECT weight FROM SOURCE', $DAYS, 'weight numeric', 'sum(weight)'),

	pair('manage, a plain table',
		q{CALL partexec.manage('work', partexec.by_range('work', 'at', '1 month'))},
		'ALTER TABLE work RENAME TO old; CREATE TABLE work (LIKE old) PARTITION BY RANGE (at);'
		  . partitions(1, '2025-01-01', '2025-12-01') . 'INSERT INTO work TABLE old; DROP TABLE old',
		$COPY),
	pair('manage, another step',
		q{CALL partexec.manage('work', partexec.by_range('work', 'at', '1 month'))},
		move_by_hand(\@QUARTERS, 1, '2025-01-01', '2025-12-01'), $QUARTERS),
	pair('split_partition', "CALL partexec.split_partition('$QUARTERS[0]', at => '2025-02-01')",
		move_by_hand([ $QUARTERS[0] ], 1, '2025-01-01', '2025-03-01'), $QUARTERS),
	pair('merge_partitions', "CALL partexec.merge_partitions('$QUARTERS[0]', '$QUARTERS[1]')",
		move_by_hand([ @QUARTERS[ 0, 1 ] ], 6, '2025-01-01', '2025-01-01'), $QUARTERS),
	pair('maintain, rows in the default partition', q{CALL partexec.maintain('work')},
		'CREATE TABLE work_default_old AS TABLE work_default; TRUNCATE work_default;'
		  . partitions(3, '2026-01-01', '2026-01-01')
		  . 'INSERT INTO work TABLE work_default_old; DROP TABLE work_default_old',
		"$QUARTERS; INSERT INTO work SELECT id, serial, site, kind, at + '1 year', weight, details
			FROM $QUARTERS[0]"),
	pair('the view partitions', 'SELECT sum(rows) FROM partexec.partitions',
		'SELECT count(*) FROM work', $QUARTERS),);

sub sized_case
{
	my ($pair, $size) = @_;
	my %case = map { $_->[0] => $_->[1] =~ s/SOURCE/$size/gr =~ s/ROWS/$SIZES{$size}/gr } pairs %{$pair};

	return {
		%case,
		name => "$size: $case{name}",
		contenders => [
			{ name => 'partexec', before => 'SELECT partexec.load()', sql => $case{call} },
			{ name => 'plain SQL', sql => $case{plain} }
		]
	};
}

sub sized_cases
{
	my ($size) = @_;

	return map { sized_case($_, $size) } @PAIRS;
}

# The library is loaded as each connection starts, which is not timed.
sub select_only
{
	my ($name, $protocol, $libraries) = @_;

	return {
		name => $name,
		code => sub {
			local $ENV{PGOPTIONS} = "-c session_preload_libraries=$libraries";
			return ('', pgbench('-S', '-M', $protocol, '-t', 4000));
		}
	};
}

sub loading_case
{
	my ($protocol) = @_;

	return {
		name => "loading the library: pgbench -S, $protocol",
		setup => '\\! pgbench -i -s 10 -q bench 2>/dev/null',
		repeats => 100,
		contenders => [
			select_only('partexec', $protocol, 'partexec'),
			select_only('not loaded', $protocol, '')
		]
	};
}

return {
	setup => join('',
		map { "\\set rows $SIZES{$_}\n\\set table $_\n\\i test/bench/workloads/events.sql\n" } sort keys %SIZES)
	  . q{CREATE TABLE sites AS SELECT 'site ' || n AS site FROM generate_series(299, 1, -1) n;
		VACUUM ANALYZE sites},
	cases => [
		(map { sized_cases($_) } qw(small large)),
		(map { loading_case($_) } qw(simple prepared))
	]
};
