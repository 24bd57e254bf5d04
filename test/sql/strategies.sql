-- Which strategy a run takes, why it is refused, and how explain() tells.
\i test/setup.sql
\i test/sql/compare.psql

CALL given($$
	CREATE TABLE sales (id int PRIMARY KEY, shop int NOT NULL, item int, at timestamp, amount int, details jsonb);
	INSERT INTO sales
		SELECT i, i % 4, i % 7, timestamp '2024-01-30' + i * interval '1 hour', i * 7 % 23, jsonb_build_object('till', i % 3)
		FROM generate_series(0, 95) i;
	CREATE TABLE refunds AS SELECT id, shop + 1 AS shop, amount FROM sales WHERE id % 3 = 0;
	CREATE TABLE result (key text, value numeric);
	CREATE TABLE totals (outlet int PRIMARY KEY, total bigint);
	INSERT INTO totals VALUES (0, -1) $$);
\set by_shop 'partexec.by_value(''sales'', ''shop'')'

--
-- What split understands
--

-- Further readings that are joined or correlated on the key
CALL compare('INSERT INTO result SELECT a.id, count(*) FROM sales a JOIN sales b ON a.shop = b.shop AND a.amount < b.amount GROUP BY a.id', :'by_shop');
CALL compare('INSERT INTO result SELECT id, amount - (SELECT avg(amount) FROM sales b WHERE b.shop = a.shop) FROM sales a', :'by_shop');
CALL compare($$
	INSERT INTO result SELECT id, r.total FROM sales
	LEFT JOIN (SELECT shop, sum(amount) AS total FROM refunds GROUP BY shop) r USING (shop) $$, :'by_shop');
CALL compare('DELETE FROM sales a USING sales b WHERE a.shop = b.shop AND a.item = b.item AND a.id > b.id', :'by_shop');

-- Joined on another column, it takes a worklist.
CALL compare('DELETE FROM sales a USING sales b WHERE a.item = b.item AND a.id > b.id', :'by_shop');

-- The branches of a UNION ALL.  Only the refunds have shop 4.
CALL compare('INSERT INTO result SELECT shop, amount FROM sales UNION ALL SELECT shop, -amount FROM refunds');
CALL compare('INSERT INTO result SELECT shop, amount FROM sales UNION ALL SELECT shop, -amount FROM refunds',
	$$partexec.by_hash('sales', 'shop', 3)$$);
CALL compare('INSERT INTO result SELECT shop, amount FROM sales UNION ALL SELECT shop, -amount FROM refunds', :'by_shop');
CALL compare($$INSERT INTO result SELECT id::text, amount FROM sales UNION ALL SELECT 'all', sum(amount) FROM sales$$);

-- Groups that are coarser than the key, and lie within its ranges
\set by_day 'partexec.by_range(''sales'', ''at'', ''1 day'')'
CALL compare($$INSERT INTO result SELECT date_trunc('day', at), sum(amount) FROM sales GROUP BY 1$$, :'by_day');
CALL compare($$INSERT INTO result SELECT date_trunc('hour', at), sum(amount) FROM sales GROUP BY 1$$, :'by_day');
CALL compare('INSERT INTO result SELECT at::date, sum(amount) FROM sales GROUP BY 1', :'by_day');
CALL compare('INSERT INTO result SELECT id, sum(amount) OVER (PARTITION BY at::date) FROM sales', :'by_day');
CALL compare('INSERT INTO result SELECT id / 10, sum(amount) FROM sales GROUP BY 1', $$partexec.by_range('sales', 'id', 30)$$);

-- These do not.
CALL partexec.run($$INSERT INTO result SELECT date_trunc('month', at), sum(amount) FROM sales GROUP BY 1$$, by => :by_day);
CALL partexec.run('INSERT INTO result SELECT id / 10, sum(amount) FROM sales GROUP BY 1', by => partexec.by_range('sales', 'id', 25));
SELECT unchanged();
CALL compare('INSERT INTO result SELECT id / 10, sum(amount) FROM sales GROUP BY 1', $$'id'::partexec.partitioning$$);

-- An expression as the key
\set by_till 'partexec.by_value(''sales'', $$details->>''till''$$)'
CALL compare($$INSERT INTO result SELECT details->>'till', sum(amount) FROM sales GROUP BY 1$$, :'by_till');
CALL compare('UPDATE sales SET amount = amount + 1', :'by_till');
CALL compare($$UPDATE sales SET amount = amount + 1, details = jsonb_build_object('till', (details->>'till')::int + 1)$$, :'by_till');

-- Several keys from a query
CALL compare($$INSERT INTO result SELECT shop || '/' || item, sum(amount) FROM sales GROUP BY shop, item$$,
	$$partexec.by_query('sales', ARRAY['shop', 'item'], 'SELECT DISTINCT shop, item FROM sales')$$);

-- The key reaches the target by its position.
CALL compare('SELECT shop AS total, sum(amount) AS outlet FROM sales GROUP BY 1', :'by_shop', target => 'totals', mode => 'replace',
	plain => 'DELETE FROM totals; INSERT INTO totals SELECT shop, sum(amount) FROM sales GROUP BY 1');
CALL compare('SELECT shop, sum(amount) FROM sales GROUP BY 1', :'by_shop', target => 'totals', mode => 'upsert',
	plain => 'DELETE FROM totals; INSERT INTO totals SELECT shop, sum(amount) FROM sales GROUP BY 1');

--
-- by => 'column'
--
\set per_item 'INSERT INTO result SELECT item, sum(amount) FROM sales GROUP BY item'
CALL compare(:'per_item', $$'item'::partexec.partitioning$$);
CALL partexec.run(:'per_item', by => 'colour');

-- A partitioning of that name comes first.
SELECT FROM partexec.create_partitioning('item', partexec.by_hash('sales', 'item', 2));
CALL partexec.run(:'per_item', by => 'item');
SELECT strategy, packages, rows FROM outcome;
SELECT FROM partexec.drop_partitioning('item');
TRUNCATE result;

--
-- A refusal names the table, the key and the clause, and its hint works
--
CALL partexec.run(:'per_item', by => :by_shop);
\set running 'INSERT INTO result SELECT id, sum(amount) OVER (PARTITION BY item ORDER BY id) FROM sales'
CALL partexec.run(:'running', by => :by_shop);
CALL partexec.run('INSERT INTO result SELECT DISTINCT item FROM sales', by => :by_shop);
\set best 'INSERT INTO result SELECT id, amount FROM sales ORDER BY amount DESC, id LIMIT 30'
CALL partexec.run(:'best', by => :by_shop);
SELECT :'SQLSTATE' AS sqlstate, unchanged();
CALL compare(:'running', $$'item'::partexec.partitioning$$);
CALL compare('INSERT INTO result SELECT DISTINCT item FROM sales', $$'item'::partexec.partitioning$$);
CALL compare(:'best');

-- Where the written rows have the key, a worklist has the user's packages.
CALL compare('INSERT INTO result SELECT shop, amount FROM sales ORDER BY amount DESC, id LIMIT 30', :'by_shop');

--
-- Scripts
--

-- Shared: if one statement fails, its package has done neither.
ALTER TABLE result ADD CONSTRAINT obstacle CHECK (key <> '2');
CALL partexec.run($$
	UPDATE sales SET amount = 1;
	INSERT INTO result SELECT shop, sum(amount) FROM sales GROUP BY shop $$, by => :by_shop, on_error => 'return');
SELECT status, strategy, packages, failed FROM outcome;
SELECT shop, max(amount) = 1 AS updated, value FROM sales LEFT JOIN result ON key = shop::text GROUP BY shop, value ORDER BY shop;

-- In sections: the second statement waits until the first is done everywhere.
CALL start_over();
ALTER TABLE sales ADD CONSTRAINT obstacle CHECK (id <> 2 OR amount < 100);
\set sections 'UPDATE sales SET amount = amount + 100; INSERT INTO result SELECT shop, amount - (SELECT min(amount) FROM sales) FROM sales'
CALL partexec.run(:'sections', by => :by_shop, on_error => 'return');
SELECT status, failed, (SELECT count(*) FROM sales WHERE amount >= 100) AS updated, (SELECT count(*) FROM result) AS inserted FROM outcome;
ALTER TABLE sales DROP CONSTRAINT obstacle;
CALL partexec.resume(partexec.last_run());
SELECT status, packages, same_rows('TABLE result', 'SELECT shop::text, id * 7 % 23 FROM sales') FROM outcome;
CALL start_over();
CALL compare(:'sections');

-- Whole, since a failure halfway would do harm
CALL compare('TRUNCATE totals; INSERT INTO totals SELECT id, amount FROM sales');
CALL compare('ALTER TABLE sales ADD tax int; UPDATE sales SET tax = amount / 5');
CALL compare('LOCK sales; UPDATE sales SET amount = 0');
CALL compare($$
	CREATE TEMP TABLE average AS SELECT avg(amount) FROM sales;
	DELETE FROM sales WHERE amount < (TABLE average);
	DROP TABLE average $$);
CALL compare($$
	INSERT INTO result SELECT id, amount FROM sales WHERE amount < (SELECT avg(amount) FROM sales);
	DELETE FROM sales WHERE amount < (SELECT avg(amount) FROM sales) $$);
CALL compare($$DO 'BEGIN UPDATE sales SET amount = amount + 1; END'$$);

-- A temporary table that stays within a package is no reason.
CALL compare($$
	CREATE TEMP TABLE sums AS SELECT shop, sum(amount) FROM sales GROUP BY shop;
	INSERT INTO result TABLE sums;
	DROP TABLE sums $$, :'by_shop');

--
-- now() is the same in all packages and statements, and after resume
--
CREATE TABLE stamps (id int PRIMARY KEY, a timestamptz, b timestamptz, c timestamp);
CREATE PROCEDURE stamp_with_a_break(strategy text) LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE stamps;
	ALTER TABLE stamps ADD CONSTRAINT obstacle CHECK (id <> 50);
	PERFORM set_config('partexec.debug_strategy', strategy, false);
	COMMIT;
	CALL partexec.run('INSERT INTO stamps SELECT id, now(), NULL, localtimestamp FROM sales;
		UPDATE stamps SET b = current_timestamp WHERE id <= (SELECT max(id) FROM stamps)', on_error => 'return');
	RAISE INFO '%', (SELECT concat_ws(', ', status, o.strategy, failed) FROM outcome o);
	ALTER TABLE stamps DROP CONSTRAINT obstacle;
	RESET partexec.debug_strategy;
	COMMIT;
	CALL partexec.resume(partexec.last_run());
END $$;
CALL stamp_with_a_break('split');
SELECT count(*), count(DISTINCT a) AS times, bool_and(a = b AND a = c) AS all_equal, count(b) FROM stamps;
CALL stamp_with_a_break('worklist');
SELECT count(*), count(DISTINCT a) AS times, bool_and(a = b AND a = c) AS all_equal, count(b) FROM stamps;
CALL start_over();

--
-- explain()
--

-- Costs and plans depend on the server's version.
CREATE FUNCTION public.explained(script text, by partexec.partitioning DEFAULT NULL, target text DEFAULT NULL, mode text DEFAULT 'append')
RETURNS SETOF text LANGUAGE sql AS $$
	SELECT regexp_replace(line, '(?<=^Cost: |, and |would cost |estimated at )\d+', 'N', 'g')
	FROM partexec.explain(script, by, target => target, mode => mode) line WHERE line NOT LIKE ' %' $$;
SELECT count(*) AS runs_before FROM partexec.runs \gset
\pset format unaligned
\pset tuples_only
SELECT explained('UPDATE sales SET amount = 0', :by_shop);
SELECT explained('DELETE FROM sales a USING sales b WHERE a.item = b.item AND a.id > b.id', :by_shop);
SELECT explained('UPDATE sales SET amount = 0 WHERE partexec.in_package(shop)', :by_shop);
SELECT explained('UPDATE sales SET id = -id');
SELECT explained(:'sections', :by_shop);
SELECT explained('TRUNCATE totals; INSERT INTO totals SELECT id, amount FROM sales');
SELECT explained('SELECT shop, amount FROM sales', :by_shop, 'fresh', 'create');
SELECT explained('SELECT id, amount FROM sales', partexec.whole(), 'totals', 'purge');
\pset format aligned
\pset tuples_only
SELECT explained(:'per_item', :by_shop);

-- The other table's scan has the package's selection too.
SELECT count(*) FILTER (WHERE line ~ '^ .*Filter: \(shop = \d\)') AS selections
FROM partexec.explain($$
	INSERT INTO result SELECT id, r.total FROM sales
	LEFT JOIN (SELECT shop, sum(amount) AS total FROM refunds GROUP BY shop) r USING (shop) $$,
	by => partexec.by_value('sales', 'shop')) line;

CREATE SEQUENCE tickets;
SELECT count(*) > 0 AS explained FROM partexec.explain($$UPDATE sales SET amount = (SELECT nextval('tickets'))$$);
SELECT unchanged(), count(*) = :runs_before AS no_run, nextval('tickets') FROM partexec.runs;

--
-- With no setting: small jobs run whole, and large changes do not
--
RESET partexec.debug_package_rows;
CALL partexec.run('UPDATE sales SET amount = amount + 1');
SELECT strategy, packages, rows FROM outcome;

CREATE UNLOGGED TABLE queue (id int, place int UNIQUE DEFERRABLE, seen boolean);
INSERT INTO queue SELECT i, i FROM generate_series(1, 100001) i;
ANALYZE queue;
CALL partexec.run('UPDATE queue SET place = place + 1');
\echo :SQLSTATE
CALL partexec.run('LOCK queue; DELETE FROM queue');

-- Also as a later statement, it is refused before the first has run.
CALL partexec.run('INSERT INTO result VALUES (1, 1); UPDATE queue SET place = place + 1');
SELECT count(*), sum(place - id) AS moved, (SELECT count(*) FROM result) AS inserted FROM queue;

-- The changed rows count, and not the table's.
SELECT line FROM partexec.explain('UPDATE queue SET place = place + 1 WHERE id > 1') line LIMIT 1;
SELECT line FROM partexec.explain('UPDATE queue SET seen = true') line LIMIT 1;
CALL partexec.run('LOCK queue; DELETE FROM queue', by => partexec.whole());
SELECT strategy, packages, rows FROM outcome;

DROP SCHEMA example CASCADE;
