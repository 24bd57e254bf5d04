\i test/setup.sql
\i test/plain.sql

CREATE TABLE orders (id int PRIMARY KEY, company text, day date, net int, tax int, total int);
INSERT INTO orders SELECT n, 'C' || n % 3, date '2024-01-01' + n % 4, n, 1 FROM generate_series(1, 3000) AS n;
ANALYZE orders;
SELECT partexec.last_run();

CALL partexec.run('UPDATE orders SET total = net + tax', name => 'backfill', workers => 2);
SELECT count(*) FROM orders WHERE total IS DISTINCT FROM net + tax;
SELECT run_id, name, status, statement, packages, succeeded, failed, rows, progress, eta, started <= finished AS timed
FROM partexec.runs;
SELECT partition_id, package_id, level, selection, status, attempts, rows, pid <> pg_backend_pid() AS in_worker,
	started <= finished AS timed, sqlstate, error
FROM partexec.packages;

-- A failed package does not stop the others, and its work is gone.
SELECT partexec.create_partitioning('companies', partexec.by_value('orders', 'company'));
CALL partexec.run('UPDATE orders SET total = 1 / (id - 1000)', by => 'companies');
\echo :LAST_ERROR_SQLSTATE
TABLE last_packages;
SELECT company, count(*) FILTER (WHERE total = net + tax) AS untouched FROM orders GROUP BY 1 ORDER BY 1;
CALL partexec.run('SELECT 1 / (id - 1000) FROM orders', by => 'companies', on_error => ' Return ');
SELECT status, succeeded, failed, rows, sqlstate, error FROM partexec.runs WHERE run_id = partexec.last_run();

-- Mistakes in the statement show where they are, before anything runs.
CALL partexec.run('UPDATE orders SET totl = 1');
SELECT partexec.last_run();

-- start() and wait().
SELECT partexec.start('UPDATE orders SET total = 0', 'companies') AS id \gset
CALL partexec.wait(:id);
TABLE last_run;

-- Some packages, by names as people type them.
CALL partexec.run('SELECT FROM orders', 'companies', packages => ARRAY['companies.C0', ' c2']);
TABLE last_packages;
CALL partexec.run('SELECT FROM orders', partexec.by_value('orders', 'day'), packages => 'Jan 3, 2024');
TABLE last_packages;
CALL partexec.run('SELECT FROM orders', partexec.subdivide('companies', partexec.by_range('orders', 'id', 2000)), packages => 'C1');
TABLE last_packages;
CALL partexec.run('SELECT FROM orders', 'companies', packages => 'C9');

-- Rows that no package covers.
SELECT partexec.create_partitioning('steps', partexec.by_list('orders', 'company')),
	partexec.add_package('steps', 'late', value => 'C0', level => 5),
	partexec.add_package('steps', 'early', value => 'C1');
CALL partexec.run('SELECT FROM orders', 'steps');
CALL partexec.run('SELECT FROM orders', 'steps', others => 'skip');
TABLE last_packages;
CALL partexec.run('SELECT FROM orders', 'steps', others => 'INCLUDE');
TABLE last_packages;

-- A level sees the results of the one before, and does not begin if that has failed.
CREATE TABLE trail (company text, rows_before bigint);
CALL partexec.run('INSERT INTO trail SELECT $1, count(*) FROM trail', 'steps', others => 'skip');
SELECT * FROM trail ORDER BY 2;
CALL partexec.run($$SELECT 1 / ($1 = 'C0')::int$$, 'steps', others => 'skip', on_error => 'return');
TABLE last_packages;

-- The row limit counts what is selected, and what is written, also by a function.
UPDATE orders SET total = 0;
DELETE FROM orders WHERE id = 3;
CALL partexec.run('UPDATE orders SET total = 1 WHERE id < 10', 'companies', max_rows => 999, on_error => 'return');
TABLE last_packages;
SELECT company, sum(total) FROM orders GROUP BY 1 ORDER BY 1;
CREATE TABLE copies (n int);
CREATE FUNCTION multiply(n int) RETURNS void LANGUAGE sql AS 'INSERT INTO copies SELECT generate_series(1, n)';
CALL partexec.run('SELECT multiply(999 + partexec.partition_id())', 'companies', max_rows => 1001, on_error => 'return');
TABLE last_packages;
SELECT count(*) FROM copies;
CREATE VIEW order_view AS TABLE orders;
SELECT refusal('SELECT FROM order_view WHERE false', $$by => partexec.by_value('order_view', 'company'), max_rows => 999$$);
SET partexec.max_partition_rows = 999;
SELECT refusal('SELECT FROM orders', $$by => 'companies', max_rows => 5000$$);
RESET partexec.max_partition_rows;

-- run() commits, so it needs a place where it can.
BEGIN;
CALL partexec.run('UPDATE orders SET total = 2');
\echo :LAST_ERROR_SQLSTATE
ROLLBACK;
SELECT error_of($$CALL partexec.run('UPDATE orders SET total = 2')$$);
DO $$ BEGIN CALL partexec.run('UPDATE orders SET total = 3'); CALL partexec.run('UPDATE orders SET total = total + 1'); END $$;
SELECT DISTINCT total FROM orders;

-- in_transaction: all or nothing, the log included.
BEGIN;
UPDATE orders SET company = 'new' WHERE id = 1;
CALL partexec.run('UPDATE orders SET total = 5', 'companies', in_transaction => true);
TABLE last_run;
SELECT DISTINCT total FROM orders;
ROLLBACK;
TABLE last_run;
CALL partexec.run('UPDATE orders SET total = 1 / (id - 1001)', 'companies', in_transaction => true, on_error => 'return');
TABLE last_packages;
SELECT DISTINCT total FROM orders;

-- Temporary tables.
CREATE TEMP TABLE factors AS SELECT 7 AS factor;
CALL partexec.run('UPDATE orders SET total = factor FROM factors');
CALL partexec.run('SELECT FROM orders; SELECT FROM factors', 'companies');
CALL partexec.run('CREATE TEMP TABLE own AS SELECT id FROM orders; UPDATE orders SET total = factor FROM factors',
	'companies', in_transaction => true);
SELECT DISTINCT total, to_regclass('own') AS left_behind, (SELECT count(*) FROM factors) FROM orders;

-- A procedure cannot commit in a package.
CREATE PROCEDURE commits(company text) LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM orders o WHERE o.company = commits.company;
	COMMIT;
END $$;
CALL partexec.run('CALL commits($1)', 'companies');
SELECT count(*) FROM orders;

-- Wrong options.
SELECT refusal('SELECT FROM orders', options) FROM unnest(ARRAY[
	'workers => 0', 'max_rows => -1', $$others => 'all'$$, $$on_error => 'ignore'$$, 'retries => -1',
	$$timeout => '-1 s'$$, $$pause => '1 year'$$, $$packages => 'C0'$$, $$by => 'companies', packages => '{}'$$,
	$$by => 'companies', packages => '{NULL}'$$, $$mode => 'replace'$$, 'atomic => true', $$grain => 'main, sub'$$,
	'after => 12345', $$name => ''$$, $$by => 'nothing'$$]) AS options;
SELECT refusal(NULL);
