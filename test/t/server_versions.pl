# Statements that the versions of the server represent in different ways, or
# that only some versions and builds know.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf',
	"shared_preload_libraries = partexec\njit = off");
$node->start;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub rows_of
{
	my ($query, $settings) = @_;

	return join "\n", sort split /\n/, sql(($settings // '') . $query);
}

sub run
{
	my ($statement, $by, $more) = @_;

	return "CALL partexec.run(\$q\$$statement\$q\$, partexec.$by"
	  . ($more // '') . ');';
}

sub refused
{
	my ($statement, $by, $reason, $name) = @_;
	my (undef, undef, $error) = $node->psql('postgres', run($statement, $by));

	return like($error, $reason, $name);
}

# A run into a table gives the rows of the plain query.
sub run_is_plain
{
	my ($name, $query, $by, $more, $plain) = @_;

	sql('DROP TABLE IF EXISTS got;'
		  . run($query, $by, ", target => 'got', mode => 'create'" . ($more // '')));
	return is(rows_of('TABLE got'), rows_of($plain // $query), $name);
}

# A run leaves the table "copy" as the plain statement does.
sub change_is_plain
{
	my ($name, $statement, $by) = @_;
	my $plain = rows_of("BEGIN; $statement; TABLE copy; ROLLBACK");

	sql(run($statement, $by));
	return is(rows_of('TABLE copy'), $plain, $name);
}

sub pushed_is_plain
{
	my ($name, $query, $settings) = @_;

	$settings //= '';
	return is(
		rows_of(
			$query, "$settings SET partexec.debug_pushdown_strategy = copy_keys;"),
		rows_of($query, "$settings SET partexec.enable_filter_pushdown = off;"),
		$name);
}

sub local_is_plain
{
	my ($name, $query) = @_;
	my $local = 'SET enable_sort = off;';

	like(sql("$local EXPLAIN (VERBOSE) $query"), qr/PartExec/, "$name: plan");
	return is(rows_of($query, $local),
		rows_of($query, 'SET partexec.enable_local_execution = off;'), $name);
}

sql(<<'SQL');
CREATE EXTENSION partexec;
CREATE TABLE facts (id int PRIMARY KEY, k int, v int);
INSERT INTO facts SELECT n, n % 5, n * 7919 % 13 FROM generate_series(1, 3000) n;
CREATE TABLE copy AS SELECT id + 100 AS id, (id + 100) % 5 AS k, 0 AS v FROM facts;
CREATE TABLE small AS SELECT n AS k, n % 2 AS tag FROM generate_series(3, 7) n;
ANALYZE;
SQL
my $version = sql('SHOW server_version_num') / 10_000;
my $by_k = "by_value('facts', 'k')";

# Columns above outer joins and groupings.
run_is_plain(
	'a mask beside in_package() above an outer join',
	'SELECT f.id, tag FROM small LEFT JOIN facts f USING (k)
	 WHERE partexec.in_package(f.k)',
	$by_k,
	", mask => 'SELECT 3 AS v'",
	'SELECT id, tag FROM small JOIN facts USING (k) WHERE v = 3');
run_is_plain(
	'in_package() and a mask in HAVING',
	'SELECT k, v, count(*) FROM facts GROUP BY k, v HAVING partexec.in_package(k)',
	$by_k,
	", mask => 'SELECT 3 AS v'",
	'SELECT k, v, count(*) FROM facts WHERE v = 3 GROUP BY k, v');
pushed_is_plain(
	'the whole row of a join below an outer join',
	'SELECT j::text FROM facts f LEFT JOIN
	   (small JOIN (SELECT k, count(*) FROM facts GROUP BY k) g USING (k)) j
	   ON j.k = f.id WHERE f.id < 6 AND j IS NOT NULL');
pushed_is_plain(
	'matching groups whose key is on the nullable side',
	'SELECT * FROM (SELECT id, count(*) OVER (PARTITION BY s.k)
	   FROM facts f LEFT JOIN small s ON s.k = f.v) w WHERE id IN (1, 2, 3)');
pushed_is_plain(
	'matching groups above a grouping',
	'SELECT * FROM (SELECT v, k, count(*) OVER (PARTITION BY k)
	   FROM facts GROUP BY k, v) w WHERE v = 3');

# A relation that is read once more for its keys keeps its rights.
sql(<<'SQL');
CREATE ROLE reader;
CREATE VIEW totals AS SELECT k, sum(v) FROM facts GROUP BY k;
CREATE VIEW tags AS SELECT k, tag FROM small;
GRANT SELECT ON totals, tags TO reader;
SQL
pushed_is_plain(
	'keys from a view',
	'SELECT * FROM totals JOIN tags USING (k) WHERE tag = 1',
	'SET ROLE reader;');
like(
	(   $node->psql(
			'postgres',
			'SET ROLE reader; SET partexec.debug_pushdown_strategy = copy_keys;
			 SELECT * FROM totals JOIN small USING (k) WHERE tag = 1'))[2],
	qr/permission denied for table small/,
	'no keys without the right to read them');

# The server's own paths would sort the input of these aggregates.
local_is_plain('ordered aggregates',
	'SELECT v, (array_agg(id ORDER BY id DESC))[1], mode() WITHIN GROUP (ORDER BY k)
	 FROM facts GROUP BY v HAVING (array_agg(k ORDER BY id DESC))[1] < 4 ORDER BY 2');
local_is_plain('distinct aggregates and a constant key',
	'SELECT k, v, count(DISTINCT id % 7) + 1, mode() WITHIN GROUP (ORDER BY id)
	 FROM facts WHERE k = 2 OR k = 2 GROUP BY k, v');

SKIP:
{
	skip 'needs ICU', 3
	  if !sql("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'");

	sql(<<'SQL');
CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE words AS SELECT unnest('{a, A, b, B, NULL}'::text[]) AS s;
SQL
	foreach my $filter (q(s = 'a' COLLATE "C"), q(s = 'a'))
	{
		pushed_is_plain(
			"caseless groups, and the filter $filter",
			"WITH c AS (SELECT s COLLATE nocase, count(*) OVER (PARTITION BY s COLLATE nocase)
						FROM words)
			 SELECT * FROM c WHERE $filter UNION ALL SELECT * FROM c WHERE $filter");
	}
	pushed_is_plain(
		'a filter does not cross a caseless join',
		q(WITH c AS (TABLE words)
		  SELECT * FROM c a JOIN c b ON a.s = b.s COLLATE nocase WHERE a.s = 'a'));
}

my $merge = 'MERGE INTO copy c USING facts f ON c.id = f.id AND c.k = f.k
			 WHEN MATCHED THEN UPDATE SET v = c.v + f.v';
change_is_plain('MERGE by its source', $merge, $by_k);
change_is_plain('MERGE that inserts',
	"$merge WHEN NOT MATCHED THEN INSERT VALUES (f.id, f.k, f.v)", $by_k);

SKIP:
{
	skip 'needs PostgreSQL 17', 5 if $version < 17;

	my $by_source = "$merge WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = c.v - 1";

	refused($by_source, $by_k, qr/not matched by source/,
		'NOT MATCHED BY SOURCE needs all of the source');
	change_is_plain('but not all of the target',
		$by_source, "by_value('copy', 'k')");

	sql('CREATE VIEW some_copies AS SELECT * FROM copy WHERE id % 2 = 0');
	change_is_plain(
		'MERGE into a view',
		$by_source =~ s/INTO copy/INTO some_copies/r,
		"by_value('some_copies', 'k')");
	refused(
		"WITH m AS ($by_source RETURNING f.k) SELECT k, count(*) FROM m GROUP BY k",
		"by_value('copy', 'k'), target => 'small'",
		qr/GROUP BY k spans packages/,
		'MERGE returns rows that have not matched');

	sql('CREATE TABLE days AS SELECT current_date AS day');
	refused('TABLE days', "by_range('days', 'day', interval 'infinity')",
		qr/step must be/, 'an infinite step');
}

SKIP:
{
	skip 'needs PostgreSQL 18', 6 if $version < 18;

	sql(<<'SQL');
CREATE TABLE derived (id int, v int, k int GENERATED ALWAYS AS (id % 5) VIRTUAL,
					  ratio int GENERATED ALWAYS AS (100 / v) VIRTUAL);
INSERT INTO derived SELECT id, v FROM facts;
CREATE TABLE unchecked AS SELECT id, nullif(k, 0) AS k FROM facts;
ALTER TABLE unchecked ADD NOT NULL k NOT VALID;
ANALYZE;
SQL
	run_is_plain(
		'a virtual column as the key',
		'SELECT k, sum(v) FROM derived GROUP BY k',
		"by_value('derived', 'k')");
	refused(
		'UPDATE derived SET id = id + 1 WHERE partexec.in_package(k)',
		"by_value('derived', 'k')",
		qr/cannot change the key/,
		'a change to what a virtual key is made of');
	pushed_is_plain(
		'a virtual column that fails on rows that a join removes',
		'WITH c AS (SELECT d.ratio FROM derived d JOIN small s ON s.k = d.v)
		 SELECT * FROM c WHERE ratio = 25 UNION ALL SELECT * FROM c WHERE ratio = 20'
	);
	run_is_plain(
		'NULL under a constraint that is not valid',
		'TABLE unchecked',
		"by_hash('unchecked', 'k', 3)");
	pushed_is_plain(
		'the group of such NULLs',
		'SELECT * FROM (SELECT id, count(*) OVER (PARTITION BY k) FROM unchecked) w
		 WHERE id = 5');
	refused(
		'WITH d AS (DELETE FROM copy RETURNING new.k) SELECT k, count(*) FROM d GROUP BY k',
		"by_value('copy', 'k'), target => 'small'",
		qr/GROUP BY k spans packages/,
		'RETURNING new');

	sql(q{CREATE TABLE thread (id int PRIMARY KEY, follows int);
		INSERT INTO thread VALUES (1, NULL), (35, 1);
		CALL partexec.manage('thread', partexec.by_range('thread', 'id', 10), retention => 15);
		INSERT INTO thread VALUES (45, -1);
		ALTER TABLE thread ADD FOREIGN KEY (follows) REFERENCES thread NOT VALID;
		CREATE TABLE notes AS SELECT 1 AS id;
		CALL partexec.manage('notes', partexec.by_range('notes', 'id', 10))});
	like(
		($node->psql('postgres', "CALL partexec.maintain('thread')"))[2],
		qr/removing partition "thread_0" violates foreign key/,
		'a foreign key that is not valid keeps rows from expiring');
	is( sql(q{INSERT INTO notes VALUES (15);
			ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES thread NOT VALID;
			CALL partexec.maintain('notes');
			TABLE notes_10}),
		15, 'but not from moving');
}

$node->stop;
done_testing();
