\set ECHO none
-- What the tests of local execution share: awkward data, and a comparison.
SELECT partexec.load() \gset
SET jit = off;

-- Without ICU, the tests run all the same on plainer collations.
DO $$ BEGIN
	CREATE COLLATION english (provider = icu, locale = 'en');
	CREATE COLLATION caseless
		(provider = icu, locale = 'en-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
	CREATE COLLATION english FROM "C";
	CREATE COLLATION caseless FROM "C";
END $$;

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
	RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION below(n int) RETURNS int LANGUAGE sql
	RETURN floor(random() * n);
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');

SELECT setseed(0.5) \gset
CREATE TABLE mixed AS
SELECT id,
	   CASE WHEN random() < 0.5 THEN 7 ELSE nullif(below(60), 0) END AS skewed,
	   nullif(below(40), 3)::int2 - 20::int2 AS small,
	   below(1500) AS pairs,
	   pick('9223372036854775807', '-9223372036854775808', NULL,
			below(9)::text, below(2000000000)::text)::int8 AS big,
	   (random() * 2000 - 500)::numeric(12, 2) AS amount,
	   CASE WHEN random() < 0.03
			THEN pick('NaN', 'Infinity', '-Infinity', '1e300', '-1e-200', NULL)
			ELSE pick('1.0', '1.00', '0', '0.000', '-10000', '0.00001',
					  '1234567890123456.' || below(9), '-99999999.99999999' || below(9),
					  '900000000000000', (below(99) - 50) || '.' || below(999))
	   END::numeric AS wild,
	   pick('NaN', '-Infinity', '0', '-0', NULL, below(9)::text,
			(random() - 0.5)::text)::float8 AS dbl,
	   pick('NaN', '-0', '0', NULL, (below(99) / 7.0 - 5)::text)::float4 AS flt,
	   pick('infinity', NULL, (date '1999-12-01' + below(60))::text,
			(date '1999-12-01' + below(60))::text)::date AS day,
	   timestamptz '2024-01-01 00:00+00' + below(500) * interval '1 min' AS moment,
	   pick('1 day', '24 hours', '1 mon', '30 days', NULL, below(9) || ' s')::interval AS span,
	   pick('', 'a', 'ab', 'abcdefg', 'abcdefgh', NULL, 'é' || below(9),
			'a-long-common-prefix-' || below(30), repeat('x', 130) || below(3)) AS word,
	   pick('a', 'A', 'b', 'B', 'é', 'Z' || below(20), NULL) COLLATE english AS phrase,
	   pick('a', 'A', 'b', 'B', 'z' || below(9), 'Z' || below(9), NULL) COLLATE caseless AS loose,
	   pick('a', 'a ', 'b', NULL)::bpchar AS padded,
	   ('v' || below(50))::varchar(9) AS code,
	   md5(nullif(below(30), 0)::text)::uuid AS token,
	   ('n' || below(9))::name AS label,
	   pick('sad', 'calm', 'glad', NULL)::mood AS mood,
	   pick('t', 'f', NULL)::bool AS flag,
	   ARRAY[below(3), nullif(below(3), 0)]::float8[] AS list,
	   pick('\x', '\x00', '\x0000', '\xff', NULL)::bytea AS bytes,
	   CASE WHEN random() < 0.02 THEN repeat('long' || below(3), 600)
			ELSE 'short' || below(9) END AS toasted
FROM generate_series(1, 3000) AS id;

-- The same long values are stored both compressed and out of line.
ALTER TABLE mixed ALTER toasted SET STORAGE EXTERNAL;
UPDATE mixed SET toasted = toasted || '' WHERE id % 2 = 0;
DELETE FROM mixed WHERE id % 97 = 0;

-- Most rows do not store this column.
ALTER TABLE mixed ADD late text DEFAULT 'old';
UPDATE mixed SET late = 'new' || id % 5 WHERE id % 7 = 0;
ANALYZE mixed;

-- The partexec nodes of a query's plan, from the top.
CREATE FUNCTION local_nodes(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	line text;
	nodes text;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN ' || query LOOP
		nodes := concat_ws(' ', nodes, substring(line FROM 'PartExec(\w+)'));
	END LOOP;
	RETURN coalesce(nullif(trim(nodes), ''), 'none');
END $$;

CREATE FUNCTION digest_query(query text) RETURNS text LANGUAGE sql
	RETURN format('SELECT (count(*), sum(hashtextextended(q::text COLLATE "C", 0)))::text
				   FROM (%s) q', query);

-- A query's rows in short, or its SQLSTATE.
CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE digest_query(query) INTO result;
	RETURN result;
EXCEPTION WHEN data_exception THEN
	RETURN SQLSTATE;
END $$;

CREATE FUNCTION stock_digest(query text) RETURNS text LANGUAGE sql
	SET partexec.enable_local_execution = off SET enable_sort = on
	SET max_parallel_workers_per_gather = 0 SET work_mem = '16MB'
	RETURN digest(query);

-- The nodes that run a query, provided that they give the server's own rows.
CREATE FUNCTION agrees(query text) RETURNS text LANGUAGE sql
	RETURN CASE WHEN digest(query) = stock_digest(query)
				THEN local_nodes(digest_query(query)) ELSE 'DIFFERENT ROWS' END;

-- Makes local plans win even on small tables.
CREATE PROCEDURE prefer_local(workers int) LANGUAGE sql AS $$
	SET enable_sort = off;
	SET parallel_setup_cost = 0;
	SET parallel_tuple_cost = 0;
	SET min_parallel_table_scan_size = 0;
	SELECT set_config('max_parallel_workers_per_gather', workers::text, false);
$$;
\set ECHO all
