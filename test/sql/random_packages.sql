-- Property: for random tables, key types and constructors, every row is in
-- exactly one package.
\i test/setup.sql
\i test/once.sql
SELECT setseed(0.42);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql AS
	'SELECT choices[1 + floor(random() * cardinality(choices))]';

-- A type, how to make a value of it from a number x, and steps for by_range.
CREATE TABLE kinds (type text, value text, steps text[]);
INSERT INTO kinds VALUES
	('smallint', 'x', '{1, 7, 30000}'),
	('bigint', 'x::bigint * 40000000000000', '{40000000000000, 999999999999999}'),
	('numeric', 'round(x / 8.0, (random() * 3)::int)', '{0.25, 3, 1e6}'),
	('float8', 'x / 7.0', '{0.1, 10}'),
	('real', 'x * 1e9', '{1, 1e10}'),
	('date', $$date '2024-02-29' + x * 3$$, '{5, 1 week, 1 month, 1 year 1 day}'),
	('timestamp', $$timestamp '1999-12-31 23:00' + x * interval '97 min'$$, '{1 hour, 1 day, 36 hours}'),
	('timestamptz', $$timestamptz '2024-03-31 00:00+00' + x * interval '47 min'$$, '{90 min, 1 day, 1 day 1 hour}'),
	('time', $$time '12:00' + x * interval '13 min'$$, '{1 hour, 5 hours}'),
	('text', $$chr(200 + x % 150) || repeat(' ', abs(x) % 2)$$, NULL),
	('boolean', 'x > 0', NULL),
	('uuid', 'md5(x::text)::uuid', NULL),
	('int[]', 'array_fill(x % 5, ARRAY[abs(x) % 3])', NULL);

CREATE FUNCTION random_cut(key text, kind kinds) RETURNS text LANGUAGE sql AS $$
	SELECT pick(
		format('by_value(''t'', %L)', pick(key, 'a, b')),
		format('by_rows(''t'', %s, %L)', pick('1', '5', '40'), pick(key, 'a, b', 'b, a')),
		format('by_hash(''t'', %L, %s)', key, pick('1', '2', '7')),
		format('by_query(''t'', %L, %L)', key, format('SELECT DISTINCT %1$s FROM t ORDER BY 1 LIMIT 5', key)),
		format('by_query(''t'', %L, %L)', key, format(
			'SELECT low, high, n %% 3 AS name FROM (SELECT v AS low, lead(v) OVER (ORDER BY v) AS high, rank() OVER (ORDER BY v) AS n
			 FROM (SELECT DISTINCT %s FROM t) d (v) WHERE v IS NOT NULL) r WHERE n %% 4 <> 0', key)),
		CASE WHEN kind.steps IS NULL THEN format('by_value(''t'', %L)', key) ELSE
			format('by_range(''t'', %1$L, %2$L, start => %3$s, time_zone => %4$L)', key, pick(VARIADIC kind.steps),
				   pick('NULL', format('(SELECT min(%s) FROM t WHERE id %% 5 = 0)', key)), pick('UTC', 'Europe/Berlin', 'Australia/Lord_Howe'))
		END) $$;

DO $$
DECLARE
	a kinds;
	b kinds;
	definition text;
	cut partexec.partitioning;
	checked int := 0;
BEGIN
	FOR n IN 1..50 LOOP
		SELECT * INTO a FROM kinds ORDER BY random() LIMIT 1;
		SELECT * INTO b FROM kinds ORDER BY random() LIMIT 1;
		DROP TABLE IF EXISTS t;
		EXECUTE format('CREATE TABLE t AS
			SELECT id, (SELECT %s FROM (SELECT r[1]) v (x) WHERE r[3] %% 9 <> 0)::%s AS a,
				(SELECT %s FROM (SELECT r[2]) v (x) WHERE r[3] %% 7 <> 0)::%s AS b, 0 AS hits
			FROM (SELECT id, ARRAY[(random() - 0.5) * %s, (random() - 0.5) * 10, random() * 1000]::int[] AS r
				  FROM generate_series(1, %s) AS id) r',
			a.value, a.type, b.value, b.type, pick('2', '20', '200'), pick('0', '1', '30', '120'));
		IF random() < 0.5 THEN
			CREATE INDEX ON t (a);
			ANALYZE t;
		END IF;

		FOR m IN 1..5 LOOP
			definition := 'partexec.' || random_cut('a', a);
			IF m > 3 THEN
				definition := format('partexec.subdivide(%s, partexec.%s)', definition, random_cut('b', b));
			END IF;
			EXECUTE 'SELECT ' || definition INTO cut;
			CALL assert_once('t', cut, in_transaction => m <> 1);
			checked := checked + 1;
		END LOOP;
	END LOOP;
	RAISE INFO '% partitionings hold each row once', checked;
END $$;

-- Large tables, whose bounds come from a sample or from skipping along an index.
CREATE TABLE large AS SELECT n AS id, nullif(n::bigint * 7919 % 100003, 5) AS k, 0 AS hits FROM generate_series(1, 100003) AS n;
CREATE INDEX ON large (k);
ANALYZE large;
CALL assert_once('large', partexec.by_range('large', 'k', 30000, stop => 90000));
SELECT count(*) BETWEEN 3 AND 5 AS about_right, sum(rows) FROM partexec.plan(partexec.by_rows('large', 40000, 'k'));
