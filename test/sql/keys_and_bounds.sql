\i test/setup.sql
\i test/once.sql
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, MDY';

-- NULL keys, under every constructor.
CREATE TABLE t (k int, j text, hits int) PARTITION BY LIST (k);
CREATE TABLE t_null PARTITION OF t FOR VALUES IN (NULL);
CREATE TABLE t_rest PARTITION OF t DEFAULT;
INSERT INTO t VALUES (0, 'a'), (10, NULL), (20, 'b'), (NULL, 'a'), (NULL, NULL), (5, 'b');
CALL once('t', partexec.by_value('t', 'k'));
CALL once('t', partexec.by_value('t', 'k', 'j'));
CALL once('t', partexec.by_rows('t', 2, 'k'));
CALL once('t', partexec.by_rows('t', 1, 'k, j'));
CALL once('t', partexec.by_hash('t', 'k', 3));
CALL once('t', partexec.by_partition('t'));
CALL once('t', partexec.by_query('t', 'k', 'SELECT DISTINCT k FROM t'));
CALL once('t', partexec.by_query('t', 'k', 'SELECT 10'));
CALL once('t', partexec.subdivide(partexec.by_partition('t'), partexec.by_value('t', 'j')));
SELECT partexec.create_partitioning('l', partexec.by_list('t', 'k')),
	partexec.add_package('l', 'null or 0', in_list => ARRAY[NULL, 0]),
	partexec.add_package('l', 'rest', low => 1);
CALL once('t', 'l');

-- Keys on a boundary.
CALL once('t', partexec.by_range('t', 'k', 10));
CALL once('t', partexec.by_range('t', 'k', 10, start => 0, stop => 20));

-- The ends of types.
CREATE TABLE ends (i bigint, s smallint, d date, ts timestamptz, f float8, r real, n numeric, tm time, hits int);
INSERT INTO ends VALUES
	(-9223372036854775808, -32768, '-infinity', '-infinity', '-Infinity', -3.4028235e38, '-Infinity', '00:00'),
	(9223372036854775807, 32767, 'infinity', 'infinity', 'NaN', 'NaN', 'NaN', '24:00'),
	(0, 0, '4714-11-24 BC', '4714-11-24 00:00+00 BC', 1e300, 0.1, 1e40, '23:30'),
	(-1, -1, '5874897-12-31', '294276-12-31 23:59+00', -0.0, 0.3, -0.05, '07:00'),
	(1, 30000, '9999-12-31', '9999-12-31 12:00+00', 0.30000000000000004, 16777216, 0.3, NULL);
CALL once('ends', partexec.by_range('ends', 'i', 10));
CALL once('ends', partexec.by_range('ends', 'i', 9223372036854775807));
CALL once('ends', partexec.by_range('ends', 's', 10000));
CALL once('ends', partexec.by_range('ends', 'd', '1 year'));
CALL once('ends', partexec.by_range('ends', 'd', 7));
CALL once('ends', partexec.by_range('ends', 'ts', '1 month', time_zone => 'Pacific/Kiritimati'));
CALL once('ends', partexec.by_range('ends', 'f', 0.1));
CALL once('ends', partexec.by_range('ends', 'r', 0.1));
CALL once('ends', partexec.by_range('ends', 'n', 0.1));
CALL once('ends', partexec.by_range('ends', 'tm', '7 hours'));
CALL once('ends', partexec.by_rows('ends', 1, 'f'));
CALL once('ends', partexec.by_value('ends', 'n'));

-- No row, one row, one key.
CREATE TABLE few (k int, hits int);
CALL once('few', partexec.by_value('few', 'k'));
CALL once('few', partexec.by_range('few', 'k', 5));
CALL once('few', partexec.by_rows('few', 1, 'k'));
INSERT INTO few VALUES (7);
CALL once('few', partexec.by_value('few', 'k'));
INSERT INTO few SELECT 7 FROM generate_series(1, 100);
CALL once('few', partexec.by_range('few', 'k', 5));
CALL once('few', partexec.by_rows('few', 1, 'k'));

-- Wrong bounds, and too many packages.
SELECT error_of('SELECT partexec.plan(partexec.by_range(' || arguments || '))')
FROM unnest(ARRAY[
	$$'few', 'k', 1, start => 10, stop => 5$$, $$'few', 'k', 0$$, $$'few', 'k', -1$$,
	$$'ends', 'd', '-1 day'$$, $$'ends', 'ts', 1000$$, $$'ends', 'd', '1 day', stop => 'infinity'$$,
	$$'ends', 'i', 1, start => 0, stop => 1e15$$,
	$$'ends', 'ts', '1 second', start => '2000-01-01', stop => '2100-01-01'$$]) AS arguments;
SELECT error_of($$SELECT partexec.by_hash('few', 'k', 1000001)$$);
SELECT error_of($$SELECT partexec.plan(partexec.subdivide(
	partexec.by_hash('few', 'k', 2000), partexec.by_hash('few', 'k', 2000)))$$);

-- Days of 25 and 23 hours.
CREATE TABLE events (at timestamptz, hits int);
INSERT INTO events SELECT generate_series(timestamptz '2024-03-30', '2024-04-02', '20 min');
INSERT INTO events SELECT generate_series(timestamptz '2024-10-26', '2024-10-29', '20 min');
SELECT day, count(*), count(DISTINCT package_id) AS names, sum(rows)
FROM unnest('{2024-10-27, 2024-03-31}'::date[]) AS day,
	partexec.plan(partexec.by_range('events', 'at', '1 hour', day, day + 1, 'europe/berlin'))
WHERE partition_id IS NOT NULL GROUP BY day ORDER BY day;

-- The time zone is stored.
SET TimeZone = 'Europe/Berlin';
SELECT partexec.create_partitioning('days', partexec.by_range('events', 'at', interval '1 day'));
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'German';
CALL once('events', 'days');
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, MDY';

-- Months do not drift, and weeks start on Monday.
CREATE TABLE days (d date, hits int);
INSERT INTO days SELECT date '2024-01-31' + n FROM generate_series(0, 100) AS n;
CALL once('days', partexec.by_range('days', 'd', '1 month', start => '2024-01-31'));
SELECT DISTINCT to_char(package_id::date, 'Dy') FROM partexec.plan(partexec.by_range('days', 'd', '1 week'));

-- Types whose equal values differ, or whose text could lose something.
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE typed (u uuid, n numeric, f float8, e mood, p positive, c citext, b char(3), v varchar(5),
					a int[], i interval, y bytea, hits int);
INSERT INTO typed VALUES
	('00000000-0000-0000-0000-000000000001', 1.0, 0.1::float8 + 0.2, 'happy', 1, 'abc', 'x', 'x', '{1}', '1 day', '\x00'),
	('ffffffff-0000-0000-0000-000000000001', 1.00, 0.3, 'sad', 15, 'ABC', 'x ', 'x ', '{1,2}', '24 hours', '\x5c'),
	('ffffffff-0000-0000-0000-000000000001', 2, 0.3, 'ok', 15, 'b', 'y', '', '{}', '-1 day +2 hours', '');
SET extra_float_digits = -5;
SET IntervalStyle = sql_standard;
DO $$
DECLARE
	key text;
BEGIN
	FOREACH key IN ARRAY '{u, n, f, e, p, c, b, v, a, i, y}'::text[] LOOP
		CALL assert_once('typed', partexec.by_rows('typed', 1, key));
		CALL assert_once('typed', partexec.by_hash('typed', key, 3));
		CALL assert_once('typed', partexec.by_value('typed', key));
		RAISE INFO '%: % packages', key, (SELECT packages FROM partexec.runs WHERE run_id = partexec.last_run());
	END LOOP;

	IF EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu') THEN
		CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		ALTER TABLE typed ALTER c TYPE text COLLATE caseless;
		CALL assert_once('typed', partexec.by_hash('typed', 'c', 5));
		CALL assert_once('typed', partexec.by_value('typed', 'c'));
		ASSERT (SELECT packages FROM partexec.runs WHERE run_id = partexec.last_run()) = 2;
	END IF;
END $$;
RESET extra_float_digits;
RESET IntervalStyle;
CALL once('typed', partexec.by_range('typed', 'p', 10));

-- Names and values stay data.
CREATE SCHEMA "Sales.2024";
CREATE TABLE "Sales.2024"."Net Total $" ("Cost Total $" text, "Key" int, key int, hits int);
INSERT INTO "Sales.2024"."Net Total $"
VALUES ('it''s'), ('100%'), ('$1'), ('a\b'), ('"; DROP TABLE t; --'), (''), ('NULL'), (NULL), ('<>'), ('(x y)');
CALL once('"Sales.2024"."Net Total $"', partexec.by_value('"Sales.2024"."Net Total $"', 'Cost Total $'));
CALL once('"Sales.2024"."Net Total $"', partexec.by_rows('"Sales.2024"."Net Total $"', 3, '"Cost Total $"'));
CALL partexec.run('SELECT "Cost Total $" FROM "Sales.2024"."Net Total $"',
	partexec.by_value('"Sales.2024"."Net Total $"', ' cost total $ '),
	target => '"Sales.2024"."Copy %s"', mode => 'create');
SELECT same_rows('TABLE "Sales.2024"."Copy %s"', 'SELECT "Cost Total $" FROM "Sales.2024"."Net Total $"');
SELECT error_of($$SELECT partexec.by_value('"Sales.2024"."Net Total $"', 'Key')$$);
DROP SCHEMA "Sales.2024" CASCADE;

-- Generated names do not collide.
CALL partexec.run('SELECT k FROM t', partexec.by_value('t', 'k'), target => repeat('x', 62) || 'a', mode => 'create');
CALL partexec.run('SELECT k FROM t', partexec.by_value('t', 'k'), target => repeat('x', 62) || 'b', mode => 'create');
CALL partexec.run('SELECT k FROM t', partexec.by_value('t', 'k'), target => repeat('x', 62) || 'c', mode => 'stage');
CALL partexec.run('SELECT k FROM t', partexec.by_value('t', 'k'), target => repeat('x', 62) || 'd', mode => 'stage');
SELECT same_rows('SELECT k FROM t', 'TABLE ' || repeat('x', 62) || last) FROM unnest('{a, b, c, d}'::text[]) AS last;

-- Renames and drops.
CREATE TABLE moving (gone int, k int, j int, hits int);
INSERT INTO moving VALUES (0, 1, 1), (0, 2, 1);
SELECT partexec.create_partitioning('by k', partexec.by_value('moving', 'k')),
	partexec.create_partitioning('by j', partexec.by_value('moving', 'j'));
ALTER TABLE moving DROP gone;
ALTER TABLE moving RENAME k TO renamed;
ALTER TABLE moving RENAME TO moved;
CALL once('moved', 'by k');
ALTER TABLE moved DROP renamed;
CALL partexec.run('UPDATE moved SET hits = 1', 'by k');
CALL once('moved', 'by j');
DROP TABLE moved;
SELECT error_of($$SELECT partexec.plan('by j')$$);
SELECT name, source, keys, definition::text::partexec.partitioning IS NOT NULL AS restorable
FROM partexec.partitionings ORDER BY name;
SELECT partexec.drop_partitioning('by j');

-- Master data that lacks a value, or has one twice.
UPDATE t SET hits = 0;
CALL partexec.run('UPDATE t SET hits = 1', partexec.by_query('t', 'k', 'VALUES (0), (5), (10), (NULL)'));
\echo :LAST_ERROR_SQLSTATE
CALL partexec.run('UPDATE t SET hits = 1', partexec.by_query('t', 'k', 'VALUES (0), (5), (5)'));
\echo :LAST_ERROR_SQLSTATE
SELECT sum(hits) FROM t;

-- A sample that finds only NULL keys does not count.
CREATE TABLE blank AS SELECT NULL::int AS k FROM generate_series(1, 100000);
ANALYZE blank;
SELECT selection, rows FROM partexec.plan(partexec.by_rows('blank', 40000, 'k'));
