\i test/setup.sql
\i test/explain.sql
\i test/local_setup.sql

-- Which plans are chosen under default settings, and how they are shown.
CREATE TABLE postings AS
SELECT id, 'A' || id * 7919 % 4001 AS account, id * 31 % 5003 AS customer,
	   date '2024-01-01' + id * 17 % 365 AS posted, (id % 999 / 7.0)::numeric(9, 2) AS amount
FROM generate_series(1, 200000) AS id;
CREATE INDEX ON postings (id);
CREATE TABLE customers AS SELECT n AS customer, n % 10 AS region FROM generate_series(0, 5002) n;
SET default_statistics_target = 700; -- all rows, so that plans never vary
VACUUM ANALYZE postings, customers;

-- The outer filter, join and aggregate all go below the Gather.
SELECT plan_of($$
SELECT region, sum(balance)
FROM (SELECT customer, sum(amount) OVER (PARTITION BY customer ORDER BY posted DESC) AS balance
	  FROM postings) b JOIN customers USING (customer)
WHERE balance > 100 GROUP BY region$$);

SELECT plan_of($$
SELECT * FROM (SELECT id, rank() OVER (PARTITION BY lower(account) ORDER BY amount NULLS FIRST)
			   FROM postings) r WHERE rank <= 3$$, 'VERBOSE,');

SELECT plan_of($$
SELECT account, count(DISTINCT customer) FROM postings GROUP BY account
HAVING count(DISTINCT posted) > 1$$);

-- DISTINCT ON's rows are sorted afterwards, unless nothing could tell.
\set latest 'SELECT DISTINCT ON (account) id FROM postings ORDER BY account, posted DESC, id'
EXPLAIN (COSTS off) :latest;
EXPLAIN (COSTS off) SELECT count(*), max(id) FROM (:latest) l;
SELECT agrees(format('SELECT array_agg(id) FROM (%s) l', :'latest'));
SELECT agrees(format('SELECT count(*), ARRAY(%s) FROM customers', :'latest'));

-- Other functions and frames run in the server's nodes, over the exchange.
SELECT local_nodes('SELECT avg(amount) OVER (PARTITION BY account ORDER BY id ROWS 3 PRECEDING) FROM postings');
SELECT local_nodes('SELECT mode() WITHIN GROUP (ORDER BY posted) FROM postings GROUP BY account');

-- A window whose keys include the last one's needs no second parallel exchange.
SELECT plan_of($$
SELECT max(a + b + c)
FROM (SELECT count(*) OVER (PARTITION BY account) AS c,
			 rank() OVER (PARTITION BY account, customer ORDER BY id) AS b,
			 rank() OVER (PARTITION BY account ORDER BY amount) AS a FROM postings) w$$);

-- No workers are needed.
SELECT plan_of($$
INSERT INTO customers SELECT id, row_number() OVER (PARTITION BY account ORDER BY posted) FROM postings$$);

-- The server's plan stays where it is better, or where order might be relied on.
SET partexec.trace = on;
SELECT local_nodes('SELECT count(*) OVER (PARTITION BY id) FROM postings LIMIT 5');
SELECT local_nodes('SELECT DISTINCT ON (id) * FROM postings ORDER BY id');
SELECT local_nodes('SELECT count(*) OVER (PARTITION BY account) FROM postings WHERE id < 20');
SET max_parallel_workers_per_gather = 0;
SELECT local_nodes('SELECT DISTINCT ON (amount, customer) id FROM postings ORDER BY amount, customer');
RESET max_parallel_workers_per_gather;
SELECT local_nodes('SELECT rank() OVER (ORDER BY amount) FROM postings');
SELECT local_nodes('SELECT count(*) OVER (PARTITION BY amount::money) FROM postings');
SELECT local_nodes('SELECT count(*) FROM postings GROUP BY account');
SELECT local_nodes('SELECT count(DISTINCT id) FROM postings GROUP BY ROLLUP (account)');
SELECT local_nodes('SELECT array_agg(id), count(DISTINCT posted)
					FROM (SELECT * FROM postings ORDER BY amount) p GROUP BY account');
SET temp_file_limit = '1MB';
SELECT local_nodes(:'latest');
RESET temp_file_limit;
SET partexec.enable_local_execution = off;
SELECT local_nodes(:'latest');
RESET partexec.enable_local_execution;
RESET partexec.trace;

-- What EXPLAIN ANALYZE reports of an exchange.
CREATE FUNCTION exchange_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
	RETURN jsonb_path_query_first(plan, '$.** ? (exists(@.Skew))');
END $$;

CREATE FUNCTION report(query text, OUT buckets bool, OUT skewed bool, OUT dropped bool,
					   OUT split bool, OUT overflow bool, OUT on_disk bool, OUT within_memory bool)
LANGUAGE sql AS $$
	SELECT (e->'Buckets')::int > 0, (e->'Skew')::float8 > 4, (e->'Rows Dropped Early')::int > 0,
		   (e->'Buckets Split')::int > 0, (e->'Overflow Rows')::int > 0, (e->'Disk Usage')::int > 0,
		   (e->'Memory Usage')::int * 1024 <= 5 * pg_size_bytes(current_setting('work_mem'))
	FROM exchange_of(query) e
$$;

CALL prefer_local(0);
SELECT * FROM report('SELECT count(*) OVER (PARTITION BY skewed) FROM mixed');
SELECT * FROM report('SELECT DISTINCT ON (id % 9) id FROM postings');
CALL prefer_local(2);
SELECT * FROM report('SELECT count(*) OVER (PARTITION BY account) FROM postings');
SELECT * FROM report('SELECT count(DISTINCT posted) FROM postings GROUP BY id % 5');
SET work_mem = '64kB';
SELECT * FROM report('SELECT count(*) OVER (PARTITION BY id % 2 * id) FROM postings');
