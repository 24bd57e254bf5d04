\i test/setup.sql
\i test/plain.sql

CREATE TABLE sales (id serial PRIMARY KEY, region text, product int, amount int, added timestamptz DEFAULT now());
INSERT INTO sales (region, product, amount)
SELECT nullif('R' || n % 4, 'R3'), nullif(n % 25, 0), 1 FROM generate_series(1, 1000) AS n;
SELECT partexec.create_partitioning('regions', partexec.by_value('sales', 'region'));
\set totals 'SELECT region, product, sum(amount) AS total FROM sales GROUP BY 1, 2'

-- Only rows that match every mask, and no empty packages.
CALL like_plain('SELECT id FROM sales', 'regions');
CREATE PROCEDURE masked(mask text[], condition text, by partexec.partitioning DEFAULT 'regions',
						query text DEFAULT 'SELECT id FROM sales') LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE got;
	CALL partexec.run(query, by, target => 'got', mask => mask);
	RAISE INFO '% in % packages', same_rows('TABLE got', 'SELECT id FROM sales WHERE ' || condition), (SELECT packages FROM last_run);
END $$;
CALL masked(ARRAY[$$SELECT 'R1' AS region UNION SELECT NULL$$], $$region = 'R1' OR region IS NULL$$);
CALL masked(ARRAY[$$SELECT generate_series(1, 3)::bigint AS product; SELECT 'R2' AS "Region"$$], $$product <= 3 AND region = 'R2'$$);
CALL masked(ARRAY['SELECT region, product FROM sales WHERE id <= 30', 'SELECT generate_series(1, 500) AS id'],
	'id <= 500 AND id % 100 BETWEEN 1 AND 30', partexec.by_hash('sales', 'id', 3));
CALL masked(ARRAY['SELECT 5 AS id WHERE false'], 'false');
CALL masked(ARRAY['SELECT 8 AS id'], 'id = 8', NULL);
CALL masked(ARRAY['SELECT 3 AS product'], 'product = 3', query => 'SELECT id FROM sales WHERE partexec.in_package(region)');
CALL masked(ARRAY['SELECT 3 AS product'], 'product = 3', partexec.by_range('sales', 'id', 500),
	'SELECT id FROM sales WHERE id >= $1 AND id < $2');

-- It is read once, so the run may change what it reads.
CALL partexec.run('UPDATE sales SET amount = amount + 1', 'regions', mask => 'SELECT id FROM sales WHERE amount = 1 ORDER BY id LIMIT 10');
SELECT sum(amount) FROM sales;

-- replace: exactly the masked rows, even by nothing.
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'create');
UPDATE sales SET amount = 10 WHERE product IN (1, 2);
DELETE FROM sales WHERE product = 3 OR region = 'R0';
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'replace', mask => 'SELECT unnest(ARRAY[1, 3]) AS product');
SELECT product, count(*), sum(total) FROM mart WHERE product <= 3 GROUP BY 1 ORDER BY 1;
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'replace', mask => $$SELECT 'R0' AS region$$);
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'replace', mask => 'SELECT 2 AS product');
SELECT same_rows('TABLE mart', :'totals');

CREATE FUNCTION touch(region text) RETURNS void LANGUAGE sql AS '';
SELECT refusal(statement, format($$by => partexec.by_range('sales', 'id', 500), mask => %L$$, mask)) FROM (VALUES
	('SELECT FROM sales', 'SELECT 1 AS nope'), ('SELECT FROM sales', 'SELECT 1 AS id, 2 AS id'),
	('SELECT FROM sales', 'DELETE FROM sales RETURNING id'), ('SELECT FROM sales', ''), ('SELECT FROM sales', 'SELECT 1.5 AS id'),
	('SELECT touch($1::text)', 'SELECT 1 AS product')) AS v (statement, mask);

-- A delta loads each row once, under each name apart.
CREATE TABLE loaded (id int, region text);
CREATE PROCEDURE load(name text, delta text DEFAULT 'id', packages text DEFAULT NULL, by partexec.partitioning DEFAULT 'regions',
					  query text DEFAULT 'SELECT id, region FROM sales') LANGUAGE plpgsql AS $$
BEGIN
	CALL partexec.run(query, by, name, target => 'loaded', delta => delta, packages => packages, on_error => 'return');
	RAISE INFO '%', (SELECT last_run FROM last_run);
END $$;
CALL load('all');
CALL load('all');
INSERT INTO sales (region) VALUES ('R1'), ('R9');
CALL load('all', ' ID');
SELECT same_rows('TABLE loaded', 'SELECT id, region FROM sales');

TRUNCATE loaded;
CALL load('by time', 'added', by => NULL);
INSERT INTO sales (region) VALUES ('R1');
CALL load('by time', 'added', by => NULL);
SELECT same_rows('TABLE loaded', 'SELECT id, region FROM sales');

TRUNCATE loaded;
CALL load('one', packages => 'R1');
INSERT INTO sales (region) VALUES ('R2');
CALL load('one', packages => 'R1');
CALL load('two', packages => 'R2', query => 'SELECT id, region FROM sales WHERE partexec.in_package(region)');
SELECT same_rows('TABLE loaded', $$SELECT id, region FROM sales WHERE region IN ('R1', 'R2')$$);
CALL load('one', packages => 'R2');
CALL load('one', 'added', 'R1');

-- An unfinished run must be resumed first, and keeps its bounds.
TRUNCATE loaded;
ALTER TABLE loaded ADD CONSTRAINT closed CHECK (region <> 'R2');
CALL load('broken');
SELECT partexec.last_run() AS broken \gset
ALTER TABLE loaded DROP CONSTRAINT closed;
INSERT INTO sales (region) VALUES ('R2');
SELECT refusal('SELECT FROM sales', $$by => 'regions', name => 'broken', delta => 'id'$$);
CALL partexec.resume(:broken);
SELECT partexec.forget_runs('0 s') > 0 AS trimmed;
CALL load('broken');
SELECT same_rows('TABLE loaded', 'SELECT id, region FROM sales');

-- What cannot be loaded exactly once.
CREATE TABLE summary (region text PRIMARY KEY, total bigint);
SELECT refusal(query, $$by => 'regions', $$ || options) FROM (VALUES
	('SELECT FROM sales', $$delta => 'id'$$),
	('SELECT FROM sales', $$delta => 'product', name => 'x'$$),
	('SELECT id, region FROM sales', $$delta => 'id', name => 'x', target => 'loaded', mode => 'replace'$$),
	('SELECT id, region FROM sales', $$delta => 'id', name => 'x', target => 'loaded', mode => 'purge'$$),
	('SELECT id, region FROM sales', $$delta => 'id', name => 'x', target => 'work', mode => 'stage'$$),
	('SELECT region, count(*) FROM sales GROUP BY 1', $$delta => 'id', name => 'x', target => 'summary', mode => 'upsert'$$)) AS v (query, options);
ALTER SEQUENCE sales_id_seq RESTART;
SELECT nextval('sales_id_seq');
SELECT refusal('SELECT FROM sales', $$by => 'regions', name => 'broken', delta => 'id'$$);
ALTER SEQUENCE sales_id_seq CACHE 10;
SELECT refusal('SELECT FROM sales', $$by => 'regions', name => 'x', delta => 'id'$$);
