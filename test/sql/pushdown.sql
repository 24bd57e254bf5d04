\i test/setup.sql
\i test/explain.sql
-- What push-down does, and when it finds that worth the cost.
SELECT partexec.load();
SET jit = off;
SET max_parallel_workers_per_gather = 0;
SET partexec.enable_local_execution = off;

-- Small enough for ANALYZE to read every row, so estimates are stable.
CREATE TABLE sales AS
SELECT n AS id, n % 1000 AS shop, 2015 + n / 3000 AS year, n * 7 % 5000 AS product,
	   (n % 97)::numeric AS amount
FROM generate_series(0, 29999) AS n;
ALTER TABLE sales ADD PRIMARY KEY (id), ALTER shop SET NOT NULL;
CREATE INDEX ON sales (shop);
CREATE TABLE shops AS SELECT n AS shop, 'town ' || n / 2 AS town FROM generate_series(0, 999) AS n;
VACUUM ANALYZE sales, shops;

CREATE VIEW ranked AS
SELECT id, shop, product, rank() OVER (PARTITION BY shop ORDER BY amount) FROM sales;

-- The decisions about a query, and whether its rows are the usual ones.
CREATE FUNCTION traced(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	rows text := format('SELECT count(*) || '' rows, '' || md5(string_agg(q::text, '''' ORDER BY q::text))
						 FROM (%s) q', query);
	pushed text;
	stock text;
BEGIN
	SET LOCAL partexec.trace = on;
	EXECUTE rows INTO pushed;
	SET LOCAL partexec.trace = off;
	SET LOCAL partexec.enable_filter_pushdown = off;
	EXECUTE rows INTO stock;
	RETURN CASE WHEN pushed = stock THEN split_part(stock, ',', 1) ELSE 'WRONG' END;
END $$;
\pset tuples_only on
\pset format unaligned

-- Each selectively filtered reference gets a private copy.
SELECT plan_of($$
WITH totals AS (SELECT shop, year, sum(amount) FROM sales GROUP BY 1, 2)
SELECT * FROM totals a JOIN totals b USING (year) WHERE a.shop = 1 AND b.shop = 2$$);

-- Without an index, one scan for the OR of the filters is cheaper than four.
SELECT plan_of($$
WITH totals AS (SELECT product, sum(amount) FROM sales GROUP BY 1)
SELECT * FROM totals WHERE product = 1 UNION ALL SELECT * FROM totals WHERE product = 2
UNION ALL SELECT * FROM totals WHERE product IN (3, 4) UNION ALL SELECT * FROM totals WHERE product > 4990$$);

-- Year over year.
SELECT traced($$
	WITH totals AS (SELECT year, product, sum(amount) FROM sales GROUP BY 1, 2)
	SELECT a.product, a.sum - b.sum FROM totals a JOIN totals b USING (product)
	WHERE a.year = 2024 AND b.year = 2023 $$);

-- A filter arrives through a CTE, a window and an outer join that is really
-- inner, and crosses a join.
SELECT traced($$
	WITH totals AS (SELECT shop, year, sum(amount) FROM sales GROUP BY 1, 2),
	growth AS (SELECT b.shop, b.year, max(b.sum - a.sum) OVER (PARTITION BY b.shop)
			   FROM totals a LEFT JOIN totals b ON b.shop = a.shop AND b.year = a.year + 1)
	SELECT * FROM growth WHERE shop < 3 $$);

-- A filter that selects nearly everything is not worth it.
SELECT traced($$
	WITH totals AS (SELECT shop, year, sum(amount) FROM sales GROUP BY 1, 2)
	SELECT count(*) FROM totals WHERE shop > 1 UNION ALL SELECT count(*) FROM totals WHERE shop > 2 $$);

-- Nor is a statement that is cheap anyway.
SELECT traced($$
	WITH s AS (SELECT * FROM shops) SELECT * FROM s a, s b WHERE a.shop = 1 AND b.shop = 2 $$);

-- A reference with no filter gets all rows.
SELECT traced($$
	WITH totals AS (SELECT product, sum(amount) FROM sales GROUP BY 1)
	SELECT sum / (SELECT sum(sum) FROM totals) FROM totals WHERE product = 1 $$);

-- A plain CTE becomes part of the join.
SELECT plan_of($$
WITH s AS (SELECT * FROM sales) SELECT * FROM s a JOIN s b ON b.id = a.product + 1 WHERE a.id = 5$$);

-- Key reduction, for a view, a subquery, IN and the nullable side of a join.
SELECT plan_of($$
SELECT * FROM shops JOIN ranked USING (shop) WHERE town = 'town 7'$$);
SELECT traced($$
	SELECT * FROM shops LEFT JOIN (SELECT shop, sum(amount) FROM sales GROUP BY 1) t USING (shop)
	WHERE town = 'town 7' $$);
SELECT traced($$SELECT * FROM ranked WHERE shop IN (SELECT shop FROM shops WHERE town = 'town 7')$$);
SELECT traced($$SELECT * FROM (VALUES (1), (2)) v (shop) JOIN ranked USING (shop)$$);

-- Every shop matches, so there is nothing to gain.
SELECT traced($$SELECT * FROM shops JOIN ranked USING (shop)$$);

-- A filter on another column stays above the window, but selects its groups.
SELECT plan_of($$SELECT * FROM ranked WHERE id = 77$$);
SELECT traced($$SELECT * FROM ranked WHERE id = 77$$);
SELECT traced($$SELECT * FROM ranked WHERE id > 77$$);
SELECT traced($$SELECT * FROM ranked a JOIN ranked b USING (product) WHERE a.id = 77$$);

-- A comparison with a subquery.
SELECT traced($$
	WITH totals AS (SELECT shop, year, sum(amount) FROM sales GROUP BY 1, 2)
	SELECT * FROM totals a JOIN totals b USING (shop) WHERE shop = (SELECT max(shop) FROM shops) $$);

-- A correlated filter, which pays only on larger tables.
SET partexec.debug_pushdown_strategy = copy;
SELECT traced($$
	WITH totals AS (SELECT shop, sum(amount), max(amount) FROM sales GROUP BY 1)
	SELECT (SELECT sum FROM totals t WHERE t.shop = s.shop), (SELECT max FROM totals u WHERE u.shop = s.shop)
	FROM shops s WHERE town = 'town 7' $$);
RESET partexec.debug_pushdown_strategy;

-- The planner expects one row here, and there are 300.  Still, a copy is
-- computed once, and no table is scanned in a loop.
CREATE FUNCTION most_runs(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
	RETURN max(loops::int) FROM jsonb_path_query(plan,
		'strict $.** ? (@."Node Type" == "Seq Scan" || @."Node Type" == "Aggregate")."Actual Loops"') loops;
END $$;
CREATE TABLE pairs AS SELECT n AS x, n AS y FROM generate_series(0, 299) AS n;
ANALYZE pairs;
CREATE VIEW surprise AS SELECT x FROM pairs WHERE x = y AND x <= y AND x >= y;
SELECT most_runs($$
	WITH totals AS (SELECT shop, year, sum(amount) FROM sales GROUP BY 1, 2)
	SELECT * FROM surprise, totals a, totals b WHERE a.shop = 1 AND b.shop = 2 AND a.sum + b.sum > x $$);
SELECT most_runs($$
	SELECT * FROM surprise JOIN (SELECT product, sum(amount) FROM sales GROUP BY 1) t ON product = x $$);
SELECT most_runs($$
	WITH totals AS (SELECT product, sum(amount), max(amount), min(amount) FROM sales GROUP BY 1)
	SELECT (SELECT sum FROM totals WHERE product = x), (SELECT max FROM totals WHERE product = 1) FROM surprise $$);

-- Parameters, in custom and generic plans.
PREPARE two_shops(int, int[]) AS
WITH totals AS (SELECT shop, sum(amount) FROM sales GROUP BY 1)
SELECT * FROM totals a, totals b WHERE a.shop = $1 AND b.shop = ANY ($2) ORDER BY b.shop;
EXECUTE two_shops(1, '{2, 3}');
SET plan_cache_mode = force_generic_plan;
SELECT plan_of($$EXECUTE two_shops(1, '{2, 3}')$$);
EXECUTE two_shops(1, '{2, 3}');
EXECUTE two_shops(4, '{5}');
RESET plan_cache_mode;

-- Stable expressions.
SET app.shop = 5;
SELECT traced($$
	WITH totals AS (SELECT shop, year, sum(amount) FROM sales GROUP BY 1, 2)
	SELECT * FROM totals a JOIN totals b USING (shop)
	WHERE shop >= current_setting('app.shop')::int AND shop < current_setting('app.shop')::int + 2 $$);

-- Statements that write.
CREATE TABLE best AS SELECT shop, town, 0::bigint AS rank FROM shops;
ANALYZE best;
SET partexec.trace = on;
UPDATE best SET rank = r.rank FROM ranked r
WHERE r.shop = best.shop AND r.id < 1000 AND town = 'town 7' RETURNING best.*;
RESET partexec.trace;

-- Twenty nested CTEs, each used twice, give a plan of modest size.
CREATE FUNCTION plan_size(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	line text;
	lines int := 0;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
		lines := lines + 1;
	END LOOP;
	RETURN lines;
END $$;

SELECT 'WITH c0 AS (SELECT shop, sum(amount) AS v FROM sales GROUP BY 1)' ||
	   string_agg(format(', c%s AS (SELECT shop, max(a.v) AS v FROM c%2$s a JOIN c%2$s b USING (shop)
									WHERE b.shop <> %1$s + 100 GROUP BY 1)', n, n - 1), '' ORDER BY n) ||
	   ' SELECT * FROM c20 WHERE shop = 1' AS nested
FROM generate_series(1, 20) AS n \gset
SET client_min_messages = warning;
SELECT plan_size(:'nested') < 5000, traced(:'nested');
SET partexec.debug_pushdown_strategy = copy_keys;
SELECT plan_size(:'nested') < 5000, traced(:'nested');
