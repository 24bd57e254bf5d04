# Runs beside connections that write and read the same tables.

use strict;
use warnings;

use Test::More;

use RunTest qw(:all);

my $node = start_server();

sql(<<'SQL');
CREATE TABLE accounts (id int PRIMARY KEY, grp int, filled int, touched int, pad text);
INSERT INTO accounts
	SELECT id, id % 40, 0, 0, repeat('x', 100) FROM generate_series(1, 20000) id;
CREATE TABLE touches (id int);
CREATE TABLE totals AS SELECT grp, id, 0 AS version FROM accounts WHERE id <= 2000;
CREATE TABLE sightings (slices int, whole boolean);
GRANT SELECT ON totals TO PUBLIC;
ANALYZE;
SQL

# Calls the function while pgbench repeats the script, which adds to the table.
sub beside
{
	my ($script, $table, $function) = @_;
	my $pgbench = start_pgbench($script);

	await("count(*) > 0 FROM $table");
	$function->();
	$pgbench->kill_kill;
	await("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
	return;
}

my %ROUTES = (
	"by_rows('accounts', 500)"       => qr/^(?!.*routing)/s,
	"by_value('accounts', 'grp')"    => qr/routing .* by address/,
	"by_hash('accounts', 'grp', 40)" => qr/routing .* by address/);

for my $by (sort keys %ROUTES)
{
	sql('UPDATE accounts SET filled = 0, touched = 0; TRUNCATE touches');
	beside(
		"\\set id random(1, 20000)
		 WITH touched AS (UPDATE accounts SET touched = touched + 1 WHERE id = :id)
		 INSERT INTO touches VALUES (:id)\n",
		'touches',
		sub {
			my (undef, undef, $trace) = $node->psql(
				'postgres',
				"SET partexec.trace = on;
				 CALL partexec.run('UPDATE accounts SET filled = filled + 1',
					by => partexec.$by, workers => 2, pause => '5 ms')");

			like($trace, $ROUTES{$by}, "$by: takes the expected way");
		});
	is(sql('SELECT DISTINCT filled FROM accounts'), 1, "$by: each row once");
	is(sql('SELECT sum(touched) FROM accounts'),
		sql('SELECT count(*) FROM touches'), "$by: no update is lost");
}

beside(
	"INSERT INTO sightings SELECT count(*), bool_and(whole)
	 FROM (SELECT count(*) = 50 AND min(version) = max(version) AS whole
		FROM totals GROUP BY grp) slices\n",
	'sightings',
	sub {
		sql("CALL partexec.run('SELECT grp, id, $_ FROM accounts WHERE id <= 2000',
			by => partexec.by_value('accounts', 'grp'), workers => 4,
			target => 'totals', mode => 'replace', atomic => $_ = 3)") for 1 .. 4;
	});
is(sql('SELECT DISTINCT * FROM sightings'),
	'40|t', 'readers see each slice old or new under replace');
is(sql('SELECT version, count(*) FROM totals GROUP BY 1'),
	'4|2000', 'all slices are replaced');
is(sql("SELECT has_table_privilege('public', 'totals', 'SELECT')"),
	't', 'grants survive');
is( sql("SELECT max(attempts) FROM partexec.packages WHERE run_id IN
		(SELECT run_id FROM partexec.runs WHERE mode = 'replace')"),
	1, 'packages do not deadlock');

{
	my $gates = gate_closed_at(1);
	my $run   = sql(
		"CREATE TABLE copy (id int);
		 SELECT partexec.start('SELECT id + 0 * gate(grp) FROM items',
			by => 'groups', target => 'copy', workers => 1)");

	await_blocked(1);
	sql('DELETE FROM items WHERE grp = 9; UPDATE items SET grp = 1 WHERE grp = 7');
	undef $gates;
	sql("CALL partexec.wait($run)");
	is(sql('SELECT count(*), count(DISTINCT id) FROM copy'),
		'120|120', 'a run into a target reads one snapshot');
}

{
	my $gates = gate_closed_at(1);
	my $run   = sql(
		"CREATE TABLE sizes (id int, size bigint);
		 CREATE TABLE people AS SELECT id, id AS grp FROM generate_series(1, 30) id;
		 ANALYZE people;
		 SET partexec.debug_strategy = 'split';
		 SET partexec.debug_package_rows = 10;
		 SELECT partexec.start('INSERT INTO sizes SELECT id + 0 * gate(1),
			count(*) OVER (PARTITION BY grp) FROM people', workers => 1);
		 RESET partexec.debug_strategy;
		 RESET partexec.debug_package_rows");

	await_blocked(1);
	sql('UPDATE people SET grp = 1');
	undef $gates;
	sql("CALL partexec.wait($run)");
	is(sql("SELECT strategy, (SELECT count(DISTINCT id) FROM sizes)
			FROM partexec.runs WHERE run_id = $run"),
		'split|30', 'an INSERT loses no row that moves to another chosen package');
}

{
	my $gates = gate_closed_at(1);
	my $run   = sql(
		"SELECT partexec.start('SELECT id + 0 * gate(grp), grp, n + 1 FROM items',
			by => 'groups', target => 'items', mode => 'replace', workers => 1, on_error => 'return')");

	await_blocked(1);
	sql('INSERT INTO items VALUES (1000, 2, 0); UPDATE items SET n = 500 WHERE id = 2;
		 DELETE FROM items WHERE id = 3');
	undef $gates;
	sql("CALL partexec.wait($run)");
	is( sql("SELECT package_id, sqlstate FROM partexec.packages
			 WHERE run_id = $run AND status <> 'succeeded' ORDER BY 1"),
		"groups.2|40001\ngroups.3|40001\ngroups.4|40001",
		'a table is not replaced from rows that have changed');
	sql("CALL partexec.resume($run)");
	is(sql('SELECT id, n FROM items WHERE id IN (1, 2, 3, 1000) ORDER BY id'),
		"1|1\n2|501\n1000|1", 'no write of another connection is lost');
}

# A package that queued behind the DDL would pass its lock_timeout.
{
	my $gates = gate_closed_at(1);
	my $ddl   = Client->new($node);
	my $run   = sql(
		"CREATE FUNCTION patient_gate(int) RETURNS int LANGUAGE sql SET lock_timeout = 0 AS 'SELECT gate(\$1)';
		 SET lock_timeout = '50ms';
		 SELECT partexec.start('SELECT id + 0 * patient_gate(grp) FROM items',
			by => 'groups', target => 'copy', workers => 1);
		 RESET lock_timeout");

	await_blocked(1);
	$ddl->attempt('ALTER TABLE items ADD extra int');
	await_blocked(2);
	undef $gates;
	sql("CALL partexec.wait($run)");
	is(status_of($run), 'succeeded', 'DDL that waits for a run does not hold it up');
}

done_testing();
