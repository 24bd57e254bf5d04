\i test/setup.sql
-- Failures, and what an operator does about them.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE TABLE items AS SELECT id, id % 4 + 1 AS grp, 0 AS n FROM generate_series(1, 40) id;
SELECT partexec.create_partitioning('groups', partexec.by_value('items', 'grp'));
CREATE TABLE broken (grp int);
CREATE FUNCTION bump(key int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE items SET n = n + 1 WHERE grp = key;
	RAISE NOTICE 'group % is bumped', key;
	IF key IN (TABLE broken) THEN
		RAISE 'group % is broken', key USING ERRCODE = '22012';
	END IF;
END $$;
CREATE VIEW bumps AS SELECT n, array_agg(DISTINCT grp) AS groups FROM items GROUP BY n ORDER BY n;
CREATE VIEW last_packages AS
	SELECT package_id, status, attempts, rows, sqlstate, error FROM partexec.packages
	WHERE run_id = partexec.last_run() ORDER BY partition_id;
CREATE VIEW last_run AS
	SELECT status, packages, succeeded, failed, rows, progress, eta, finished >= started AS ended
	FROM partexec.runs WHERE run_id = partexec.last_run();

-- A failed package stops no other, and its messages outlive its rollback.
INSERT INTO broken VALUES (2);
CALL partexec.run('SELECT bump($1)', by => 'groups');
\echo :SQLSTATE
TABLE last_run;
TABLE last_packages;
TABLE bumps;
SELECT partition_id, severity, sqlstate, message FROM partexec.messages ORDER BY 1, logged;
TABLE partexec.workers;

-- resume runs what is left, over the same bounds.
INSERT INTO items VALUES (41, 2, 0), (42, 5, 0);
CALL partexec.resume(partexec.last_run());
DELETE FROM broken;
CALL partexec.resume(partexec.last_run());
TABLE last_packages;
TABLE bumps;
DELETE FROM items WHERE grp = 5;
CALL partexec.resume(partexec.last_run());
TABLE bumps;

-- Named packages run again, also in the background.
CALL partexec.resume(partexec.last_run(), packages => '3');
CALL partexec.resume(partexec.last_run(), packages => ARRAY['1', '3'], wait => false);
CALL partexec.wait(partexec.last_run());
TABLE bumps;
TABLE last_run;
CALL partexec.resume(partexec.last_run(), packages => '9');
CALL partexec.resume(999);
BEGIN;
CALL partexec.resume(partexec.last_run());
ROLLBACK;

-- But not if they would append their rows twice.
CREATE TABLE copies (id int);
CALL partexec.run('SELECT id FROM items', by => 'groups', target => 'copies');
CALL partexec.resume(partexec.last_run(), packages => '1');
SELECT same_rows('TABLE copies', 'SELECT id FROM items');

-- A level waits for the one before, and runs again when that does.
UPDATE items SET n = 0;
SELECT partexec.create_partitioning('steps', partexec.by_query('items', 'grp',
	'SELECT g AS value, (g - 1) / 2 AS level FROM generate_series(1, 4) g'));
INSERT INTO broken VALUES (1);
CALL partexec.run('SELECT bump($1)', by => 'steps', on_error => 'return');
TABLE last_packages;
DELETE FROM broken;
CALL partexec.resume(partexec.last_run());
CALL partexec.resume(partexec.last_run(), packages => '2');
TABLE bumps;

-- An atomic run changes nothing until all of it has been resumed.
TRUNCATE copies;
INSERT INTO broken VALUES (3);
CALL partexec.run('SELECT id + 0 / (grp NOT IN (TABLE broken))::int FROM items',
	by => 'groups', target => 'copies', atomic => true, on_error => 'return');
TABLE last_packages;
SELECT count(*) FROM copies;
DELETE FROM broken;
CALL partexec.resume(partexec.last_run());
SELECT same_rows('TABLE copies', 'SELECT id FROM items');

-- What it writes elsewhere is not done twice either.
UPDATE items SET n = 0;
INSERT INTO broken VALUES (3);
CALL partexec.run('UPDATE items SET n = n + 1; SELECT id + 0 / (grp NOT IN (TABLE broken))::int FROM items',
	by => 'groups', target => 'copies', atomic => true, on_error => 'return');
DELETE FROM broken;
CALL partexec.resume(partexec.last_run());
TABLE bumps;

-- Retries.  A conflict is retried regardless.
CREATE FUNCTION fail(times int, state text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF (partexec.current_package()).attempt <= times THEN
		RAISE 'not yet' USING ERRCODE = state;
	END IF;
END $$;
CALL partexec.run($$SELECT fail($1 - 1, '22012')$$, by => 'groups', retries => 2, on_error => 'return');
TABLE last_packages;
CALL partexec.run($$SELECT fail(2, CASE WHEN $1 < 3 THEN '40001' ELSE '40P01' END)$$, by => 'groups');
TABLE last_packages;

-- A timeout fails the package and not the run's others, whoever runs it.
CALL partexec.run('SELECT pg_sleep(600 * ($1 = 2)::int)', by => 'groups', timeout => '500 ms',
	on_error => 'return');
TABLE last_packages;
SET partexec.max_workers = 0;
CALL partexec.run('SELECT pg_sleep(600 * ($1 = 2)::int)', by => 'groups', timeout => '500 ms',
	on_error => 'return');
TABLE last_packages;
RESET partexec.max_workers;

-- A pause lies between packages.
CALL partexec.run('SELECT $1', by => 'groups', workers => 1, pause => '50 ms');
SELECT min(rest) >= '49 ms' AS rested
FROM (SELECT started - lag(finished) OVER (ORDER BY started) AS rest
	  FROM partexec.packages WHERE run_id = partexec.last_run()) p;

-- A deferred constraint fails its package; so does a COMMIT.
CREATE TABLE once (k int UNIQUE DEFERRABLE INITIALLY DEFERRED);
INSERT INTO once VALUES (3);
CALL partexec.run('INSERT INTO once VALUES ($1)', by => 'groups', on_error => 'return');
TABLE last_packages;
CREATE PROCEDURE commits(key int) LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO once VALUES (-key);
	COMMIT;
END $$;
CALL partexec.run('CALL commits($1)', by => 'groups');
SELECT array_agg(k ORDER BY k) FROM once;

-- A million rows or notices that nobody reads.
CALL partexec.run('SELECT generate_series(1, 1000000)', by => partexec.whole());
TABLE last_run;
CALL partexec.run($$DO 'BEGIN FOR i IN 1 .. 1000000 LOOP RAISE NOTICE ''%'', i; END LOOP; END'$$,
	by => partexec.whole());
SELECT count(*), max(message) FILTER (WHERE message ~ 'more')
FROM partexec.messages WHERE run_id = partexec.last_run();

-- start() begins with the commit, or never.
UPDATE items SET n = 0;
BEGIN;
SELECT partexec.start('SELECT bump($1)', by => 'groups') AS undone \gset
TABLE last_run;
CALL partexec.wait(:undone);
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT partexec.start('SELECT bump($1)', by => 'groups') AS undone \gset
ROLLBACK TO s;
COMMIT;
CALL partexec.wait(:undone);
TABLE bumps;

-- A chain stays queued behind a failure, and keeps its name meanwhile.
INSERT INTO broken VALUES (4);
SELECT partexec.start('SELECT bump($1)', by => 'groups') AS first \gset
SELECT partexec.start('UPDATE items SET n = n * 10', name => 'tens', after => :first) AS second \gset
SELECT partexec.start('UPDATE items SET n = n + 2', after => ARRAY[:first, :second]) AS third \gset
CALL partexec.wait(:first);
CALL partexec.wait(:third, timeout => '50 ms');
SELECT status FROM partexec.runs WHERE run_id >= :first ORDER BY run_id;
SELECT error_of($$SELECT partexec.start('SELECT $1', by => 'groups', name => 'tens')$$);
SELECT error_of($$SELECT partexec.start('SELECT $1', by => 'groups', after => 999)$$);
CALL partexec.resume(:second, packages => '1');

-- A queued run can be altered, cancelled and resumed.
SELECT partexec.alter_run(:third, workers => 7), partexec.cancel(:third), partexec.cancel(:third);
SELECT status, workers FROM partexec.runs WHERE run_id = :third;
SELECT error_of(format('SELECT partexec.alter_run(%s, workers => 0)', :third));
CALL partexec.resume(:third, wait => false);

-- forget_runs() keeps active runs, those that they wait for, and a delta's last.
CREATE TABLE events (id serial);
INSERT INTO events DEFAULT VALUES;
TRUNCATE copies;
\set load 'CALL partexec.run(''TABLE events'', target => ''copies'', delta => ''id'', name => ''load'')'
:load;
:load;
SELECT partexec.forget_runs('1 hour');
SELECT partexec.forget_runs('0');
SELECT run_id, name, status FROM partexec.runs ORDER BY 1;
SELECT array_agg(DISTINCT run_id) FROM partexec.message_log;
INSERT INTO events DEFAULT VALUES;
:load;
TABLE copies;

DELETE FROM broken;
CALL partexec.resume(:first);
CALL partexec.wait(:third);
TABLE bumps;

-- A package can cancel its run, but cannot wait for one.
CALL partexec.run('SELECT partexec.cancel((partexec.current_package()).run_id), bump($1)', by => 'groups');
TABLE bumps;
CALL partexec.run(format('CALL partexec.wait(%s)', :first), by => partexec.whole());

BEGIN READ ONLY;
SELECT error_of($$SELECT partexec.start('SELECT $1', by => 'groups')$$);
SELECT error_of($$CALL partexec.run('SELECT $1', by => 'groups', in_transaction => true)$$);
SELECT error_of(format('CALL partexec.resume(%s, wait => false)', :first));
SELECT error_of(format('SELECT partexec.cancel(%s)', :first));
SELECT error_of($$SELECT partexec.forget_runs('0')$$);
CALL partexec.wait(:first);
COMMIT;
