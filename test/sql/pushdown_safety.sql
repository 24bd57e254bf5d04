\i test/setup.sql
-- What push-down must leave alone, even where it would be cheaper.
SELECT partexec.load();
SET jit = off;
SET partexec.enable_local_execution = off;

CREATE TABLE t (id int PRIMARY KEY, k int, v int, n numeric, s text);
INSERT INTO t VALUES (1, 1, 0, 1.0, 'a'), (2, 1, 2, 1.00, 'A'), (3, 2, 5, 2, 'b'),
					 (4, 2, 5, 2, 'B'), (5, NULL, 1, NULL, NULL), (6, NULL, 2, 3, '7'), (7, 0, 0, 0, '8');
CREATE TABLE small (k int, tag text);
INSERT INTO small VALUES (1, 'x'), (0, 'y'), (NULL, 'x');
ANALYZE t, small;

-- The rows of a query, which must be the same under every strategy.  The
-- decisions of one strategy are shown.
CREATE FUNCTION rows_of(query text, shown text DEFAULT 'copy_keys') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
	statement text := format('SELECT string_agg(q::text, '' '' ORDER BY q::text) FROM (%s) q', query);
	strategy text;
	stock text;
	pushed text;
BEGIN
	SET LOCAL partexec.enable_filter_pushdown = off;
	EXECUTE statement INTO stock;
	SET LOCAL partexec.enable_filter_pushdown = on;
	FOREACH strategy IN ARRAY '{copy, share, copy_keys, share_keys}'::text[] LOOP
		PERFORM set_config('partexec.debug_pushdown_strategy', strategy, true),
				set_config('partexec.trace', (strategy IS NOT DISTINCT FROM shown)::text, true);
		EXECUTE statement INTO pushed;
		IF pushed IS DISTINCT FROM stock THEN
			RAISE 'strategy % gives %, not %', strategy, pushed, stock;
		END IF;
	END LOOP;
	RETURN stock;
END $$;

-- The same for a CTE c that is used twice, with a filter on each reference.
CREATE FUNCTION twice(cte text, filter text, shown text DEFAULT 'copy_keys') RETURNS text LANGUAGE sql
RETURN rows_of(format('WITH %s SELECT * FROM c a WHERE %2$s UNION ALL SELECT * FROM c b WHERE %2$s',
					  cte, filter), shown);
\pset tuples_only on
\pset format unaligned

-- MATERIALIZED, recursive, volatile and data-modifying CTEs; volatile filters.
SELECT twice('c AS MATERIALIZED (SELECT k FROM t)', 'k = 1');
SELECT twice('RECURSIVE c (k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM c WHERE k < 5)', 'k = 3');
SELECT twice('c AS (SELECT k FROM t WHERE random() < 2)', 'k = 1');
SELECT twice('c AS (SELECT k FROM t)', 'k = 1 + (random() * 0)::int');
SET partexec.debug_pushdown_strategy = copy_keys;
BEGIN;
WITH c AS (UPDATE t SET v = 9 RETURNING k) SELECT count(*) FROM c a, c b WHERE a.k = 1 AND b.k = 2;
SELECT count(*) FROM t WHERE v = 9;
ROLLBACK;

-- FOR UPDATE locks the rows that it locks as written.
BEGIN;
WITH c AS (SELECT k FROM t FOR UPDATE) SELECT count(*) FROM c a, c b WHERE a.k = 1 AND b.k = 2;
SELECT count(*) FROM t WHERE xmax::text = pg_current_xact_id()::text;
ROLLBACK;

-- An endless CTE is not read to its end for its keys.
SET enable_hashjoin = off;
SET enable_mergejoin = off;
WITH RECURSIVE r (k, n) AS (SELECT 1, 1 UNION ALL SELECT k + 1, n FROM r)
SELECT * FROM r LEFT JOIN (SELECT k, count(*) FROM t GROUP BY k) g USING (k) WHERE n = 1 LIMIT 2;
RESET enable_hashjoin;
RESET enable_mergejoin;

-- MERGE needs the rows that do not match.
BEGIN;
MERGE INTO small USING (SELECT k, count(*) FROM t GROUP BY k) g ON g.k = small.k AND g.k < 2
WHEN NOT MATCHED THEN INSERT VALUES (g.k, 'new');
SELECT k FROM small WHERE tag = 'new' ORDER BY k;
ROLLBACK;
RESET partexec.debug_pushdown_strategy;

-- Four references with four filters; one with none.
SELECT rows_of($$WITH c AS (SELECT k, sum(v) FROM t GROUP BY k)
	SELECT * FROM c a, c b, c d, c e WHERE a.k = 1 AND b.k = 2 AND d.k IS NULL AND e.k < 1$$, 'share');
SELECT rows_of($$WITH c AS (SELECT k, sum(v) FROM t GROUP BY k)
	SELECT a.k, b.k FROM c a, c b WHERE a.k = 1$$, 'share');

-- A filter on another column than the window's; NULL is a group too.
SELECT twice('c AS (SELECT id, sum(v) OVER (PARTITION BY k) FROM t)', 'id IN (2, 5)');
SELECT twice('c AS (SELECT k, sum(v) OVER (PARTITION BY k), sum(v) OVER () FROM t)', 'k = 1');
SELECT twice('c AS (SELECT k, sum(v) FROM t GROUP BY ROLLUP (k))', 'k IS NULL');
SELECT twice('c AS (SELECT k AS a, k AS b, sum(v) FROM t GROUP BY 1, ROLLUP (2))', 'b IS NULL');
SELECT twice('c AS (SELECT k FROM t ORDER BY id LIMIT 3)', 'k = 2');

-- HAVING keeps a key from failing.
SELECT twice('c AS (SELECT v, 10 / v AS q FROM t GROUP BY 1, 2 HAVING v IN (1, 2, 3, 4) OR v BETWEEN 5 AND 9)', 'q = 2', 'copy');

-- Filters that tell equal keys apart.
SELECT twice('c AS (SELECT n, count(*) OVER (PARTITION BY n) FROM t)', 'n::text = ''1.0''');
CREATE FUNCTION digits(numeric) RETURNS int LANGUAGE internal IMMUTABLE STRICT LEAKPROOF AS 'numeric_scale';
SELECT twice('c AS (SELECT n, count(*) OVER (PARTITION BY n) FROM t)', 'digits(n) = 1', 'copy');
SELECT rows_of($$WITH c AS (SELECT id, n FROM t)
	SELECT a.id, b.id FROM c a JOIN c b USING (n) WHERE digits(a.n) = 1$$, 'copy');

-- No new error, from a filter, a column, or a CTE that the CTE reads.
SELECT twice('c AS (SELECT k, v FROM t WHERE v + 0 + 0 + 0 <> 0)', '10 / v = 5 AND k = 1');
SELECT twice('c AS (SELECT s FROM t WHERE s ~ ''^[0-9]+$'' AND id + 0 + 0 > 0)', 's::int = 7 AND s > ''0''');
SELECT twice('c AS (SELECT 10 / v AS r FROM t WHERE v + 0 + 0 + 0 <> 0 GROUP BY 1)', 'r = 5', 'share');
SELECT twice('c AS (SELECT 10 / v AS r FROM t JOIN small USING (k) WHERE v + length(tag) > 1)', 'r = 5');
SELECT twice('x AS (SELECT k, v, 10 / v AS r FROM t), c AS (SELECT k, r FROM x WHERE v <> 0)', 'k = 1', NULL);
SELECT rows_of($$SELECT * FROM (SELECT k, 2 / k AS r FROM small) s
	JOIN (SELECT k, count(*) FROM t GROUP BY k) g ON g.k = s.r WHERE s.k + 0 <> 0 AND s.k < 5$$);

SELECT twice('c AS (SELECT k, generate_series(1, 2) = 1 AS first FROM t)', 'first AND k = 0', NULL);
SELECT rows_of($$SELECT g.* FROM (SELECT x.k, y.tag FROM small x FULL JOIN small y ON x.k < y.k) s
	JOIN (SELECT k, count(*) FROM t GROUP BY k) g USING (k) WHERE s.tag || '' = 'x'$$);

-- A parameter that the statement tests before it divides by it.
SET partexec.debug_pushdown_strategy = share;
SET plan_cache_mode = force_generic_plan;
PREPARE guarded(int) AS WITH c AS (SELECT k FROM t)
SELECT * FROM c WHERE $1 <> 0 AND k = 2 / $1 UNION ALL SELECT * FROM c WHERE k = 0;
EXECUTE guarded(0);
RESET plan_cache_mode;
RESET partexec.debug_pushdown_strategy;

-- Where two evaluations could differ, the references keep sharing one.
SELECT twice('c AS (SELECT k, row_number() OVER (PARTITION BY k ORDER BY v) FROM t)', 'k = 2');
SELECT twice('c AS (SELECT k, row_number() OVER (PARTITION BY k ORDER BY v, id) FROM t)', 'k = 2');
SELECT twice('c AS (SELECT k, sum(v::float8) FROM t GROUP BY k)', 'k = 2');
SELECT twice('c AS (SELECT k, array_agg(v) FROM t GROUP BY k)', 'k = 2');
SELECT twice('c AS (SELECT DISTINCT ON (k) k, v FROM t)', 'k = 2');
SELECT rows_of($$SELECT * FROM (SELECT k FROM small LIMIT 1) s
	JOIN (SELECT k, count(*) FROM t GROUP BY k) g USING (k)$$);

-- Security barriers and row security.
CREATE ROLE regress_pushdown;
CREATE VIEW barrier WITH (security_barrier) AS
SELECT k, n, count(*) FROM t WHERE id + 0 + 0 + 0 < 3 GROUP BY k, n;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON t USING (id <= 2 AND k IN (SELECT k FROM small));
GRANT SELECT ON t, barrier, small TO regress_pushdown;
SET ROLE regress_pushdown;
CREATE FUNCTION peek(k int) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.001 AS $$
BEGIN
	IF k IS DISTINCT FROM 1 THEN
		RAISE 'saw the hidden key %', k;
	END IF;
	RETURN true;
END $$;

SELECT twice('c AS (SELECT k, count FROM barrier)', 'peek(k) AND k < 5');
SELECT twice('c AS (SELECT k, n = 1 AS one, n FROM barrier)', 'n = 1', 'share');
SELECT rows_of($$SELECT count FROM barrier JOIN (VALUES (1.0), (2.0)) v (n) USING (n)$$);
SELECT rows_of($$SELECT count FROM barrier JOIN small USING (k) WHERE tag = 'x'$$);
SELECT twice('c AS (SELECT k, count(*) FROM t GROUP BY k)', 'peek(k) AND k < 5');
SELECT rows_of($$SELECT * FROM (SELECT k, count(*) FROM small GROUP BY k) g JOIN t USING (k) WHERE v < 9$$);

-- A copy needs the rights that the CTE needs.
RESET ROLE;
REVOKE SELECT ON t FROM regress_pushdown;
GRANT SELECT (k) ON t TO regress_pushdown;
SET ROLE regress_pushdown;
SET partexec.debug_pushdown_strategy = copy_keys;
SELECT error_of('WITH c AS (SELECT k, v FROM t) SELECT a.k FROM c a, c b WHERE a.k = 1 AND b.k = 2');
SELECT error_of('WITH c AS (SELECT k FROM t) SELECT a.k FROM c a, c b WHERE a.k = 1 AND b.k = 2');
RESET ROLE;
SET client_min_messages = warning;
DROP OWNED BY regress_pushdown;
DROP ROLE regress_pushdown;
