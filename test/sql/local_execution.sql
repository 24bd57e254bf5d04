\i test/setup.sql
\i test/local_setup.sql

-- Ways to run a local plan.  agrees() names its nodes if its rows are right.
\set balance 'SELECT id, sum(amount) OVER (PARTITION BY skewed ORDER BY day, id) AS total FROM mixed'
\set counts 'SELECT skewed, count(DISTINCT word) AS n FROM mixed GROUP BY skewed'
\set latest 'SELECT DISTINCT ON (skewed) id FROM mixed ORDER BY skewed, day DESC, id'
CREATE VIEW all_three AS
SELECT agrees(:'balance') AS windows, agrees(:'counts') AS groups, agrees(:'latest') AS latest;

CALL prefer_local(2);
TABLE all_three;

-- One key has half the rows, and does not fit in memory.
SET work_mem = '64kB';
TABLE all_three;

-- Single rows are bigger than memory; and no order tells a big group's rows apart.
SELECT agrees('SELECT id, rank() OVER (PARTITION BY flag ORDER BY repeat(word, 20000)) FROM mixed WHERE id < 60');
SELECT agrees('SELECT DISTINCT ON (flag) id FROM mixed WHERE id < 60 ORDER BY flag, repeat(code, 50000), id');
SELECT agrees('SELECT id, rank() OVER (PARTITION BY id % 2 ORDER BY id % 2 + 1) FROM generate_series(1, 30000) id');

-- No worker starts; or only workers run.
SET max_parallel_workers = 0;
TABLE all_three;
RESET max_parallel_workers;
SET parallel_leader_participation = off;
TABLE all_three;
RESET parallel_leader_participation;

-- A parallel plan runs without shared memory when only some rows are asked for.
CREATE FUNCTION select_into() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	SELECT sum(n) INTO result FROM (SELECT count(*) OVER (PARTITION BY skewed) AS n FROM mixed) w;
	RETURN result;
END $$;
SELECT select_into() = sum(n * n)::text FROM (SELECT count(*) AS n FROM mixed GROUP BY skewed) g;

-- A cursor is fetched in pieces, backwards, and after its transaction.
BEGIN;
DECLARE sizes SCROLL CURSOR WITH HOLD FOR
	SELECT count(*) OVER (PARTITION BY id % 3) AS size FROM generate_series(1, 9000) id;
FETCH 2 FROM sizes;
MOVE 5000 IN sizes;
FETCH BACKWARD 1 FROM sizes;
COMMIT;
MOVE ALL IN sizes;
\echo :ROW_COUNT
CLOSE sizes;

-- LIMIT, an error, and an empty input leave no file behind.
SELECT count(*) FROM (:balance LIMIT 7) l;
SELECT error_of('SELECT max(x) FROM (SELECT sum(1 / (id - 2000)) OVER (PARTITION BY small) x FROM mixed) w');
SELECT agrees(:'balance' || ' WHERE id % 2 = 2');
SELECT count(*) FROM pg_ls_dir('base/pgsql_tmp', true, false) f
WHERE f LIKE 'pgsql\_tmp' || pg_backend_pid() || '.%';

-- Rescans: with a new parameter below the exchange, above it, and with none.
CREATE VIEW rescans AS
SELECT agrees('SELECT n, w.* FROM generate_series(1, 4) n, LATERAL
			   (SELECT id, rank() OVER (PARTITION BY skewed ORDER BY day) FROM mixed WHERE id % 4 <> n) w') AS below,
	   agrees('SELECT n, w.* FROM generate_series(1, 4) n, LATERAL
			   (SELECT id, sum(pairs + n) OVER (PARTITION BY skewed) FROM mixed) w') AS above,
	   agrees('SELECT n, w.* FROM generate_series(1, 4) n, LATERAL
			   (SELECT count(DISTINCT word) FROM mixed GROUP BY skewed HAVING count(*) > 20 + n) w') AS having,
	   agrees('SELECT n, EXISTS (SELECT FROM (SELECT id, count(*) OVER (PARTITION BY skewed) FROM mixed) w
								 WHERE w.id + w.count * 0 = n * 97 - n % 2) FROM generate_series(1, 4) n') AS cut_short;
TABLE rescans;
RESET work_mem;
TABLE rescans;

-- A Gather is rescanned.
SET enable_material = off;
\set again 'SELECT * FROM (VALUES (1), (2), (3)) v (n) LEFT JOIN (' :counts ') c ON c.n > v.n'
EXPLAIN (COSTS off) :again;
SELECT agrees(:'again');
RESET enable_material;

-- Rows that tie get each number once, and windows of one order agree on it.
SELECT count(*) = count(DISTINCT (skewed, place)) AS once, bool_and(place = counted) AS alike,
	   bool_and(place BETWEEN rank AND peers_end) AS in_order
FROM (SELECT skewed, row_number() OVER w AS place, rank() OVER w, count(*) OVER w AS peers_end,
			 count(*) OVER (w ROWS UNBOUNDED PRECEDING) AS counted
	  FROM mixed WINDOW w AS (PARTITION BY skewed ORDER BY flag)) t;

SELECT bool_and(place = counted) AS alike
FROM (SELECT row_number() OVER (PARTITION BY small ORDER BY flag) AS place,
			 max(id) OVER (PARTITION BY small, flag),
			 count(*) OVER (PARTITION BY small ORDER BY flag ROWS UNBOUNDED PRECEDING) AS counted
	  FROM mixed) t
WHERE max > 0;

-- Other inputs: a partitioned table, a grouping, a CTE, computed arrays.
CREATE TABLE parted (LIKE mixed) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted TABLE mixed;
ANALYZE parted;
SET enable_partitionwise_aggregate = on;
SELECT agrees(replace(query, 'mixed', 'parted')) FROM unnest(ARRAY[:'balance', :'counts', :'latest']) query;
SELECT agrees('SELECT small, day, rank() OVER (PARTITION BY small ORDER BY count(DISTINCT word), sum(amount))
			   FROM mixed GROUP BY small, day');
SELECT agrees('WITH m AS MATERIALIZED (TABLE mixed) SELECT id, max(word) OVER (PARTITION BY small) FROM m');
CREATE FUNCTION expanded(n int) RETURNS int[] LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS
	'DECLARE a int[] := ''{}''; BEGIN a[1] := n; RETURN a; END';
SELECT agrees('SELECT id, count(*) OVER (PARTITION BY expanded(small)) FROM mixed');
SELECT agrees('SELECT id, m, count(*) OVER (PARTITION BY small) FROM mixed m');

-- Other surroundings.
SELECT agrees('SELECT id, count(*) OVER (PARTITION BY small), sum(pairs) OVER (), rank() OVER (ORDER BY day) FROM mixed');
SELECT agrees('SELECT DISTINCT small, count(*) OVER (PARTITION BY small) FROM mixed');
SELECT agrees('SELECT DISTINCT ON (flag) id, count(*) OVER (PARTITION BY small) c FROM mixed ORDER BY flag, c, id');
SELECT agrees('SELECT count(*), sum(c) FROM (SELECT DISTINCT ON (flag) count(*) OVER (PARTITION BY small) c
										  FROM mixed ORDER BY flag, c) d');
SELECT agrees('SELECT id, generate_series(1, count(*) OVER (PARTITION BY pairs)) FROM mixed');
SELECT agrees('SELECT id, sum((SELECT m.small + 1)) OVER (PARTITION BY (SELECT m.pairs)) FROM mixed m');
SELECT agrees('SELECT id, (SELECT max(id) FROM mixed) + count(*) OVER (PARTITION BY small) FROM mixed');
SELECT agrees('SELECT id, array_agg(id) OVER (PARTITION BY pairs ORDER BY id),
					  count(*) OVER (PARTITION BY id * 0) FROM mixed');
SELECT agrees('SELECT small, GROUPING(small), count(DISTINCT day) FROM mixed GROUP BY small');
SELECT count(*) FROM (SELECT DISTINCT ON (small) id FROM mixed ORDER BY small, random()) r;

-- Nothing is computed that FILTER or a run condition guards.
SELECT agrees('SELECT count(DISTINCT 100 / small) FILTER (WHERE small <> 0) FROM mixed GROUP BY code');
SELECT count(*) FROM (SELECT row_number() OVER w AS place, sum(1 / (id - 2990)) OVER w AS total
					  FROM mixed WINDOW w AS (PARTITION BY id % 10 ORDER BY id)) t
WHERE place <= 2 AND total = 0;

-- Errors are the server's.
SELECT error_of(format('SELECT max(x) FROM (SELECT %s AS x FROM mixed %s) q', call, rest))
FROM (VALUES ('ntile(0) OVER (PARTITION BY small)', ''),
			 ('count(*) OVER (PARTITION BY small ORDER BY id ROWS -1 PRECEDING)', ''),
			 ('percentile_cont(2) WITHIN GROUP (ORDER BY amount)', 'GROUP BY small'),
			 ('sum(1e308::float8) OVER (PARTITION BY small)', '')) v (call, rest);
SELECT digest('SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY CASE id WHEN 5 THEN 1e400 ELSE id END)
			   FROM mixed GROUP BY id % 10');

-- Sums are exact across every change of scale and size.
CREATE TABLE sums AS
SELECT n / 6 AS key, n AS id,
	   (pick('1', '-1', '9999', '-10000', '99999999', '1234567890123456') || 'e' || below(30) - 20)::numeric AS x
FROM generate_series(1, 6000) n;
SELECT agrees('SELECT id, sum(x) OVER w, avg(x) OVER w FROM sums WINDOW w AS (PARTITION BY key ORDER BY id)');
SELECT agrees('SELECT percentile_cont(0.3) WITHIN GROUP (ORDER BY x), array_agg(id ORDER BY x, id) FROM sums GROUP BY key');

-- A trigger that changes the rows of an INSERT does not change later ones.
CREATE TABLE target (id int, size bigint, note text) PARTITION BY LIST (note);
CREATE TABLE target_rest PARTITION OF target DEFAULT;
CREATE FUNCTION annotate() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN IF NEW.id % 100 = 0 THEN NEW.note := ''round''; END IF; RETURN NEW; END';
CREATE TRIGGER annotate BEFORE INSERT ON target FOR EACH ROW EXECUTE FUNCTION annotate();
INSERT INTO target SELECT id, count(*) OVER (PARTITION BY small) FROM mixed;
SELECT count(note) FROM target;

-- Row security and the right to execute an aggregate still apply.
CREATE ROLE regress_local_reader;
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric, parallel = safe);
SELECT agrees('SELECT id, product(small) OVER (PARTITION BY pairs ORDER BY id) FROM mixed');
REVOKE ALL ON FUNCTION product FROM PUBLIC;
GRANT SELECT ON mixed TO regress_local_reader;
ALTER TABLE mixed ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON mixed USING (id % 2 = 0);
SET ROLE regress_local_reader;
SELECT count(*), bool_and(id % 2 = 0) FROM (:balance) b WHERE total IS NOT NULL;
SELECT error_of('SELECT product(small) OVER (PARTITION BY pairs) FROM mixed');
RESET ROLE;
DROP OWNED BY regress_local_reader;
DROP ROLE regress_local_reader;

-- A generic plan takes its limit from a parameter.
SET plan_cache_mode = force_generic_plan;
PREPARE top(int) AS
	SELECT count(*) FROM (SELECT row_number() OVER (PARTITION BY id % 10 ORDER BY day) AS place FROM mixed) t
	WHERE place <= $1;
EXECUTE top(2);
EXECUTE top(5);
EXECUTE top(NULL);

-- A value that goes into many rows is not changed or freed by one of them.
CREATE FUNCTION joined(a int[]) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
	AS 'BEGIN RETURN a::text; END';
SELECT agrees('SELECT id, first_value(ARRAY[id] || 0) OVER w || id, joined(last_value(ARRAY[id] || 1) OVER w)
			   FROM mixed WINDOW w AS (PARTITION BY id % 100 ORDER BY id / 1000, id)');

-- Grouping sets give NULLs to constants, and to one of two equal expressions.
SELECT agrees($$SELECT 'all', id % 100, rank() OVER (PARTITION BY id % 100 ORDER BY count(*))
				FROM mixed GROUP BY 2, ROLLUP (1)$$) <> 'DIFFERENT ROWS' AS same;
SELECT agrees('SELECT id % 100, flag, flag, sum(count(*)) OVER (PARTITION BY id % 100)
			   FROM mixed GROUP BY 1, CUBE (2, 3)');
SELECT agrees('SELECT id % 100, flag, sum(count(*)) OVER (PARTITION BY id % 100)
			   FROM mixed GROUP BY 1, ROLLUP (2)');

-- Aggregates with one ORDER BY line up, whatever stands between them.
SELECT agrees($$SELECT array_agg(id ORDER BY flag)::text[] = array_agg(id::text ORDER BY flag), count(DISTINCT word),
					array_agg(id ORDER BY flag)::text[] = array_agg(id || '' ORDER BY flag)
				FROM mixed GROUP BY id % 100$$);

-- A sublink keeps its order, also one that is planned late.
SELECT max(x) FROM (VALUES (1), (2)) d (k)
	LEFT JOIN (SELECT k, coalesce(ARRAY(SELECT DISTINCT ON (id % 11) id % 11 FROM mixed ORDER BY 1 DESC, id), '{}') AS a
			   FROM (VALUES (1), (3)) e (k)) z USING (k),
	LATERAL (SELECT z.a AS x OFFSET 0) l;
