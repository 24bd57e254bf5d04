# ALTER EXTENSION UPDATE from each version in test/releases: the objects equal
# those of a new installation, and what the release has stored goes on, also
# after a dump and restore.
#
# "make test" sets up the installations.  RELEASE_ROOTS has a copy of the server
# for each version, and CURRENT_ROOT is a copy with the version under test.
# SERVER_PREFIX is the place of the server within each copy.

use strict;
use warnings;

use File::Basename qw(basename);
use File::Copy qw(cp);
use File::Find qw(find);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'only "make test" builds the released versions'
  if !$ENV{RELEASE_ROOTS};

my @RELEASES = slurp_file('test/releases') =~ /^(\d\S*)/mg;

plan skip_all => 'there is no git history to build the released versions from'
  if !grep { -d "$ENV{RELEASE_ROOTS}/$_" } @RELEASES;

# What an administrator and users may have done with the extension's objects.
my $CUSTOMIZE = <<'SQL';
REVOKE SELECT ON partexec.runs FROM PUBLIC;
GRANT SELECT ON partexec.runs TO clerk WITH GRANT OPTION;
GRANT SELECT (run_id, status) ON partexec.runs, partexec.run TO auditor;
REVOKE EXECUTE ON FUNCTION partexec.run_state FROM PUBLIC;
GRANT EXECUTE ON FUNCTION partexec.run_state TO clerk;
CREATE VIEW all_runs AS SELECT * FROM partexec.runs;
CREATE VIEW first_run AS SELECT * FROM partexec.run_state(1);
SQL

# A statement that divides by "divisor" fails in group 3.  That group is the
# smallest, so that it comes last, and the others have succeeded by then.
my $FIXTURE = <<'SQL';
CREATE TABLE items (id int PRIMARY KEY, gone int, grp int, day date, divisor int);
ALTER TABLE items DROP gone;
INSERT INTO items
	SELECT id, grp, date '2024-01-01' + id, (grp <> 3)::int
	FROM generate_series(1, 100) id, least(id / 30, 3) grp;
CREATE TABLE counters AS SELECT id, grp, divisor, 0 AS n FROM items;
CREATE TABLE tallies AS TABLE counters;
CREATE TABLE journal (note text);

SELECT partexec.create_partitioning('groups', partexec.by_value('items', 'grp'),
	workers => 1, max_rows => 1000, description => 'the groups');
SELECT partexec.create_partitioning('months', partexec.by_range('items', 'day', '1 month'));
SELECT partexec.create_partitioning('hashes', partexec.by_hash('items', 'id', 3));
SELECT partexec.create_partitioning('chunks', partexec.by_rows('items', 40));
SELECT partexec.create_partitioning('asked',
	partexec.by_query('items', 'grp', 'SELECT DISTINCT grp AS value FROM items'));
SELECT partexec.create_partitioning('both', partexec.subdivide(
	partexec.by_value('items', 'grp'), partexec.by_hash('items', 'id', 2)));
SELECT partexec.create_partitioning('all', partexec.whole());
SELECT partexec.create_partitioning('levels', partexec.by_list('items', 'grp'));
SELECT partexec.add_package('levels', 'first', value => 0);
SELECT partexec.add_package('levels', 'middle', in_list => ARRAY[1, 2]);
SELECT partexec.add_package('levels', 'last', low => 3, high => 9, level => 1);

CALL partexec.run('DO $$ BEGIN RAISE WARNING ''noted''; END $$', 'all', name => 'whole');
CALL partexec.run('UPDATE tallies SET n = n + 1', partexec.by_value('tallies', 'grp'),
	name => 'finished');
CALL partexec.run('UPDATE tallies SET n = n + 1', partexec.by_value('tallies', 'grp'),
	name => 'in transaction', in_transaction => true);
CALL partexec.run('SELECT id, grp FROM items', 'groups', name => 'stage',
	target => 'staged', mode => 'stage');

CREATE TABLE dropped AS SELECT 1 AS k;
CALL partexec.run('SELECT $1', partexec.by_value('dropped', 'k'), name => 'dropped source');
DROP TABLE dropped;

CALL partexec.run('UPDATE counters SET n = n + 1 / divisor',
	partexec.by_value('counters', 'grp'), name => 'update', workers => 1,
	on_error => 'return');
SELECT partexec.start('UPDATE counters SET n = n * 10', name => 'queued',
	after => partexec.last_run());

CREATE TABLE events (id serial, kind int);
CREATE TABLE loaded (LIKE events);
INSERT INTO events (kind) VALUES (1), (2), (2);

CREATE TABLE orders AS SELECT generate_series(0, 299, 2) AS id;
CALL partexec.manage('orders', partexec.by_range('orders', 'id', 100),
	ahead => 0, max_rows => 80);

CREATE PROCEDURE resume_named(wanted text) LANGUAGE plpgsql AS $$
DECLARE
	id bigint := (SELECT run_id FROM partexec.runs WHERE name = wanted);
BEGIN
	CALL partexec.resume(id);
END $$;
SQL

my $DELTA = "CALL partexec.run('TABLE events', partexec.by_value('events', 'kind'),
	target => 'loaded', delta => 'id', name => 'delta')";

# Runs into a target that fail halfway.  Each has a table of its name, which
# begins with $OLD_ROWS and must end with the rows of "result".
my $QUERY    = 'SELECT id, grp, id / divisor FROM items';
my $OLD_ROWS = 'SELECT id, grp, -1 AS amount FROM items';
my %LOADS    = (
	appended => {
		options => "by => 'groups'",
		commits => 'per package',
		result  => "$OLD_ROWS UNION ALL $QUERY"
	},
	replaced => {
		options => "by => 'groups', mode => 'replace'",
		commits => 'per package',
		result  => $QUERY
	},
	masked => {
		options => "by => 'groups', mode => 'replace',
			mask => 'SELECT id FROM items WHERE id % 2 = 0'",
		commits => 'per package',
		result  => "$QUERY WHERE id % 2 = 0 UNION ALL $OLD_ROWS WHERE id % 2 = 1"
	},
	atomic_purge => {
		statement => "$QUERY; ",
		options   => "by => 'groups', mode => 'purge', atomic => true",
		commits   => 'recorded',
		result    => $QUERY
	},
	atomic_levels => {
		options => "by => 'levels', mode => 'replace', atomic => true",
		commits => 'serial',
		result  => $QUERY
	},
	atomic_script => {
		statement => "INSERT INTO journal SELECT partexec.current_package(); $QUERY",
		options   => "by => 'groups', atomic => true",
		commits   => 'serial recorded',
		result    => "$OLD_ROWS UNION ALL $QUERY"
	});

# A line for each property of the extension, with names in place of OIDs.
my $OBJECTS = <<'SQL';
SET search_path = pg_catalog;
WITH extension AS (SELECT * FROM pg_extension WHERE extname = 'partexec'),
member AS (
	SELECT classid, objid FROM pg_depend, extension e
	WHERE refclassid = 'pg_extension'::regclass AND refobjid = e.oid AND deptype = 'e'),
relation AS (SELECT * FROM pg_class WHERE relnamespace = 'partexec'::regnamespace),
object AS (TABLE member UNION SELECT 'pg_class'::regclass::oid, oid FROM relation)
SELECT regexp_replace(line, '\s+', ' ', 'g') FROM (
	SELECT format('extension %s', (extversion, extrelocatable, obj_description(oid, 'pg_extension')))
	FROM extension
	UNION ALL
	SELECT format('schema %s', nspacl) FROM pg_namespace WHERE nspname = 'partexec'
	UNION ALL
	SELECT format('member %s', pg_describe_object(classid, objid, 0)) FROM member
	UNION ALL
	SELECT format('dumped %s %L', t::regclass, condition)
	FROM extension, unnest(extconfig, extcondition) AS config (t, condition)
	UNION ALL
	SELECT format('function %s %s', pg_get_functiondef(oid),
		(proacl, proargnames, proargmodes, proallargtypes::regtype[]))
	FROM pg_proc WHERE pronamespace = 'partexec'::regnamespace
	UNION ALL
	SELECT format('type %s', (oid::regtype, typtype, typlen, typbyval, typalign, typstorage,
		typcategory, typinput, typoutput, typreceive, typsend, typdefault, typacl))
	FROM pg_type WHERE typnamespace = 'partexec'::regnamespace
	UNION ALL
	SELECT format('cast %s', (castsource::regtype, casttarget::regtype, castcontext, castmethod))
	FROM pg_cast JOIN member ON classid = 'pg_cast'::regclass AND objid = oid
	UNION ALL
	SELECT format('relation %s', (relname, relkind, relpersistence, relreplident,
		relrowsecurity, reloptions, relacl, reltoastrelid <> 0))
	FROM relation
	UNION ALL
	SELECT format('column %s', (relname, attnum, attname, format_type(atttypid, atttypmod),
		attndims, attcollation::regcollation, attnotnull, pg_get_expr(adbin, adrelid),
		attidentity, attgenerated, attstorage, attcompression, attacl))
	FROM relation r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0
		LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
	UNION ALL
	SELECT format('constraint %s', (conrelid::regclass, conname, pg_get_constraintdef(oid)))
	FROM pg_constraint WHERE connamespace = 'partexec'::regnamespace
	UNION ALL
	SELECT format('index %s', pg_get_indexdef(oid)) FROM relation WHERE relkind = 'i'
	UNION ALL
	SELECT format('view %s %s', relname, pg_get_viewdef(oid)) FROM relation WHERE relkind = 'v'
	UNION ALL
	SELECT format('sequence %s', (relname, seqtypid::regtype, seqstart, seqincrement,
		seqmin, seqmax, seqcache, seqcycle))
	FROM relation JOIN pg_sequence ON seqrelid = oid
	UNION ALL
	SELECT format('trigger %s %s', pg_get_triggerdef(t.oid), tgenabled)
	FROM relation r JOIN pg_trigger t ON tgrelid = r.oid
	UNION ALL
	SELECT format('comment %s %L', pg_describe_object(classid, objid, objsubid), description)
	FROM object JOIN pg_description ON classoid = classid AND objoid = objid
	UNION ALL
	SELECT format('initial privileges %s %s', pg_describe_object(classid, objid, objsubid), initprivs)
	FROM object JOIN pg_init_privs ON classoid = classid AND objoid = objid
) AS lines (line) ORDER BY 1;
SQL

my $node;
my $database;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql($database, "SET ROLE clerk; $sql");
}

sub error_of
{
	my ($sql) = @_;

	return ($node->psql($database, "\\set VERBOSITY verbose\nSET ROLE clerk; $sql"))[2];
}

sub same_rows
{
	my ($table, $query, $name) = @_;

	return is(sql("SELECT * FROM $table ORDER BY $table"),
		sql("SELECT * FROM ($query) q ORDER BY q"), $name);
}

sub same_objects_as_new
{
	my ($name) = @_;
	my %balance;

	$balance{$_}++ for split /\n/, $node->safe_psql($database, $OBJECTS);
	$balance{$_}-- for split /\n/, $node->safe_psql('fresh',   $OBJECTS);
	return is(
		join("\n",
			map { ($balance{$_} > 0 ? 'extra: ' : 'missing: ') . $_ }
			grep { $balance{$_} } sort keys %balance),
		'', $name);
}

sub store_work
{
	$node->safe_psql(
		$database, "CREATE EXTENSION partexec;
		CREATE ROLE clerk LOGIN; CREATE ROLE auditor;
		GRANT ALL ON SCHEMA public TO clerk; $CUSTOMIZE");
	sql("$FIXTURE $DELTA");
	foreach my $name (sort keys %LOADS)
	{
		my $statement = $LOADS{$name}{statement} // $QUERY;

		sql("CREATE TABLE $name AS $OLD_ROWS;
			CALL partexec.run('$statement', name => '$name', target => '$name',
				workers => 1, on_error => 'return', $LOADS{$name}{options})");
	}
	is( sql("SELECT name, succeeded FROM partexec.runs
			WHERE status = 'failed' AND sqlstate = '22012' ORDER BY name COLLATE \"C\""),
		join("\n",
			qw(appended|3 atomic_levels|0 atomic_purge|0 atomic_script|0),
			qw(masked|3 replaced|3 update|3)),
		'the release leaves unfinished runs');
	return;
}

# Queries for all that the views show.  They name the columns, so that they
# give the same after an update that adds some.
sub queries_of_views
{
	return split /\n/, $node->safe_psql($database, <<'SQL');
SELECT format('SELECT v::text FROM (SELECT %s FROM %s) v ORDER BY 1',
	string_agg(quote_ident(attname), ', ' ORDER BY attnum), attrelid::regclass)
FROM pg_attribute
WHERE attrelid = ANY ('{partexec.partitionings, partexec.runs, partexec.packages,
	partexec.messages, partexec.managed_tables, partexec.partitions,
	all_runs, first_run}'::regclass[])
GROUP BY attrelid ORDER BY attrelid;
SQL
}

# As "make install" does, this replaces the files under the running server.
sub install_current_version
{
	my ($root) = @_;
	my $install = sub {
		return if !-f || basename($_) !~ /^partexec/;

		my $copy = $root . substr $_, length $ENV{CURRENT_ROOT};

		unlink $copy;
		cp($_, $copy) or BAIL_OUT("cannot copy $_: $!");
	};

	find({ wanted => $install, no_chdir => 1 }, $ENV{CURRENT_ROOT});
	return;
}

sub check_stored_runs
{
	my %expected = (
		'whole'          => 'whole|per package',
		'finished'       => 'split|per package',
		'dropped source' => 'split|per package',
		'update'         => 'split|per package',
		'in transaction' => 'split|serial',
		'queued'         => '|per package',
		map { $_ => "split|$LOADS{$_}{commits}" } keys %LOADS);

	is( $node->safe_psql(
			$database,
			"SELECT v.strategy, r.commits
			 FROM partexec.runs v JOIN partexec.run r USING (run_id) WHERE r.name = '$_'"),
		$expected{$_},
		"the strategy of \"$_\", and how it commits") for sort keys %expected;
	return;
}

# A queued run stays queued in an update, but not in a dump.
sub go_on_with_runs
{
	my ($call_for_queued) = @_;
	my $queued = sql("SELECT run_id FROM partexec.runs WHERE name = 'queued'");

	like(error_of("CALL resume_named('atomic_purge')"),
		qr/22012/, 'an atomic run fails again');
	same_rows('atomic_purge', $OLD_ROWS, 'and leaves its target as it was');

	sql('UPDATE items SET divisor = 1; UPDATE counters SET divisor = 1');
	foreach my $name (sort keys %LOADS)
	{
		sql("CALL resume_named('$name')");
		same_rows($name, $LOADS{$name}{result}, "\"$name\" is resumed");
	}
	is(sql('SELECT count(*), count(DISTINCT note) FROM journal'),
		'4|4', 'an earlier statement has run once in each package');

	sql("CALL resume_named('update'); CALL partexec.$call_for_queued($queued)");
	same_rows(
		'counters',
		'SELECT id, grp, 1, 10 FROM items',
		'an UPDATE is resumed, and the queued run follows it');
	is(sql("SELECT name FROM partexec.runs WHERE status <> 'succeeded'"),
		'', 'all runs have succeeded');

	sql("INSERT INTO events (kind) VALUES (2), (3); $DELTA");
	same_rows('loaded', 'TABLE events', 'a delta goes on from its position');

	same_rows('staged', 'SELECT id, grp FROM items', 'a stage has its rows');
	sql("CALL partexec.run('SELECT -id AS id, grp FROM items', 'groups', packages => '1',
		target => 'staged', mode => 'stage')");
	same_rows(
		'staged',
		'SELECT CASE grp WHEN 1 THEN -id ELSE id END, grp FROM items',
		'and can be refreshed');
	return;
}

sub go_on_with_definitions
{
	sql("SELECT partexec.add_package('levels', 'none', value => NULL);
		INSERT INTO items VALUES (101, NULL, NULL, 1);
		CALL partexec.run('TABLE items', 'levels', target => 'listed', mode => 'create');");
	same_rows('listed', 'TABLE items', 'a list keeps its entries, and takes more');
	sql('DELETE FROM items WHERE id = 101');

	foreach my $name (qw(groups months hashes chunks asked both all))
	{
		sql("CREATE TABLE by_$name (LIKE items);
			CALL partexec.run('TABLE items', '$name', target => 'by_$name')");
		same_rows("by_$name", 'TABLE items', "\"$name\" serves a new run");
	}
	return;
}

sub go_on_with_table
{
	like(error_of('INSERT INTO orders SELECT generate_series(1, 61, 2)'),
		qr/54000/, 'a managed table keeps its row limit');
	is( sql("INSERT INTO orders SELECT generate_series(1, 59, 2) UNION ALL SELECT 350;
			CALL partexec.maintain('orders');
			SELECT string_agg(rows::text, ',' ORDER BY ordinal) FROM partexec.partitions
			WHERE parent = 'orders'::regclass"),
		'80,50,50,1,0',
		'and is maintained');
	return;
}

sub go_on
{
	my ($call_for_queued) = @_;

	same_objects_as_new('the objects equal those of a new installation');
	go_on_with_runs($call_for_queued);
	go_on_with_definitions();
	go_on_with_table();
	return;
}

sub update_from
{
	my ($version) = @_;
	my $root = "$ENV{RELEASE_ROOTS}/$version";

	plan skip_all => "git does not have the commit of $version" if !-d $root;

	$database = 'postgres';
	$node     = PostgreSQL::Test::Cluster->new('from_' . $version =~ tr/./_/r,
		install_path => $root . $ENV{SERVER_PREFIX});
	$node->init;
	$node->start;
	store_work();
	is(sql("SELECT extversion FROM pg_extension WHERE extname = 'partexec'"),
		$version, 'the release has done that');

	my %before = map { $_ => $node->safe_psql($database, $_) } queries_of_views();

	install_current_version($root);
	like(
		error_of('TABLE partexec.runs'),
		qr/55000.*ALTER EXTENSION partexec UPDATE/s,
		'the new library asks for the update');
	$node->safe_psql($database, 'ALTER EXTENSION partexec UPDATE');

	foreach my $query (sort keys %before)
	{
		my ($view) = $query =~ /FROM (\S+)\) v/;

		isnt($before{$query}, '', "$view has rows");
		is($node->safe_psql($database, $query), $before{$query}, "$view is kept");
	}
	check_stored_runs();

	my $dump = $node->basedir . '/dump';

	$node->safe_psql($database, 'CREATE DATABASE fresh; CREATE DATABASE restored');
	$node->safe_psql('fresh',   "CREATE EXTENSION partexec; $CUSTOMIZE");
	$node->command_ok([ qw(pg_dump -Fc -f), $dump, $database ], 'pg_dump');
	$node->command_ok([ qw(pg_restore --exit-on-error -d restored), $dump ],
		'pg_restore');

	subtest 'after the update' => \&go_on, 'wait';
	$database = 'restored';
	subtest 'after a restore' => \&go_on, 'resume';
	$node->stop;
	return;
}

subtest "from $_" => \&update_from, $_ for @RELEASES;
done_testing();
