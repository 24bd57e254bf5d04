\i test/setup.sql
\i test/once.sql

-- by_query with several keys.
CREATE TABLE t (company text, year int, name text, hits int);
INSERT INTO t SELECT c, y, 'n' FROM unnest('{A,B,NULL}'::text[]) c, generate_series(2020, 2024) y, generate_series(1, 2);
CREATE INDEX ON t (company);
CREATE FUNCTION packages(key text[], query text) RETURNS TABLE (package_id text, level int, selection text, rows bigint)
LANGUAGE sql AS $$
	SELECT package_id, level, selection, rows FROM partexec.plan(partexec.by_query('t', key, query))
	WHERE partition_id IS NOT NULL
$$;

-- Columns are matched by name, or else by position.
SELECT * FROM packages('{company,year}', $$SELECT 2021 AS year, 'A' AS company$$);
SELECT * FROM packages('{company,year}', $$VALUES ('B', 2020), (NULL, 2021)$$);
SELECT * FROM packages('{company,year}', $$SELECT y / 2022 AS level, y AS year, 'A' AS company, 'p' || y / 2022 AS name
	FROM generate_series(2020, 2022) y ORDER BY -y$$);
SELECT * FROM packages('{lower(company),year % 2}', $$SELECT 'a', 1, 'odd' AS name$$);
SELECT * FROM packages('{name,year}', $$SELECT 2020 AS year, 'n' AS name, 1 AS level$$);
SELECT * FROM packages('{company}', $$SELECT 'A' AS company, 'first' AS name$$);

SELECT error_of(format('SELECT packages(''{company,year}'', %L)', query)) FROM unnest(ARRAY[
	$$SELECT 'A'$$, $$SELECT 'A', 2020, 1$$, $$SELECT 2020 AS year, 'A' AS code$$,
	$$SELECT 'A' AS company, 2020 AS low, 2022 AS high$$, $$VALUES ('A', 2020), ('A', 2020)$$]) query;
CALL partexec.manage('t', partexec.by_query('t', 'company, year', $$VALUES ('A', 2020)$$));

-- Each row is handled once, by its package or among the others.
CALL once('t', partexec.by_query('t', 'company, year', 'SELECT DISTINCT year, company FROM t'));
CALL once('t', partexec.by_query('t', 'company, year', $$VALUES ('A', 2020), (NULL, 2021)$$));
CALL once('t', partexec.by_query('t', 'company, year', 'SELECT DISTINCT company, year, year > 2020 AS name FROM t'));
SELECT error_of($$CALL partexec.run('UPDATE t SET hits = 1',
	partexec.by_query('t', 'company, year', 'SELECT DISTINCT company, year FROM t WHERE (company, year) IS DISTINCT FROM (''B'', 2023)'),
	in_transaction => true)$$);

-- $1 and $2 are the keys, in the order in which they were named.
CREATE TABLE calls (company text, year int);
CALL partexec.run('INSERT INTO calls VALUES ($1, $2)', others => 'skip',
	by => partexec.by_query('t', ARRAY['company', 'year'], $$SELECT * FROM (VALUES (2021, 'B'), (2030, 'C'), (2022, 'A')) v (year, company)$$),
	packages => ARRAY['B,2021', 'c, 2030']);
SELECT * FROM calls ORDER BY 1;

-- A new table takes the rows of such packages.
CALL partexec.run('SELECT company, year FROM t', target => 'copied', mode => 'create',
	by => partexec.by_query('t', 'company, year', 'SELECT DISTINCT company, year, year > 2020 AS name FROM t'));
SELECT same_rows('TABLE copied', 'SELECT company, year FROM t');
