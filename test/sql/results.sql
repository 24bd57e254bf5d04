\i test/setup.sql
\i test/plain.sql
SET DateStyle = 'ISO, MDY';

CREATE TABLE sales (id int PRIMARY KEY, region text, month date, product int, amount numeric);
INSERT INTO sales
SELECT n, nullif('R' || n % 4, 'R3'), date '2024-01-01' + (n % 3 || ' months')::interval, n % 5, n
FROM generate_series(1, 3000) AS n;
ANALYZE sales;
SELECT partexec.create_partitioning('regions', partexec.by_value('sales', 'region'));

-- A target behaves as under INSERT.
CREATE TABLE products (product int PRIMARY KEY);
INSERT INTO products SELECT generate_series(0, 4);
CREATE TABLE rich (
	gone int, id bigint CHECK (id > 0), product int REFERENCES products, amount numeric(8, 1) NOT NULL, note text,
	doubled numeric GENERATED ALWAYS AS (amount * 2) STORED, tag text DEFAULT 'none', serial int GENERATED ALWAYS AS IDENTITY,
	UNIQUE (id, product)) PARTITION BY LIST (product);
ALTER TABLE rich DROP gone;
CREATE TABLE rich_0 (LIKE rich INCLUDING GENERATED INCLUDING CONSTRAINTS);
ALTER TABLE rich ATTACH PARTITION rich_0 FOR VALUES IN (0);
CREATE TABLE rich_1 PARTITION OF rich FOR VALUES IN (1);
CREATE TABLE rich_rest PARTITION OF rich DEFAULT;
CREATE TABLE fired (what text);
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO fired VALUES (TG_WHEN || ' ' || TG_LEVEL);
	IF TG_WHEN = 'BEFORE' AND TG_LEVEL = 'ROW' THEN
		NEW.tag := 'seen';
		RETURN CASE WHEN NEW.id > 100 THEN NEW END;
	END IF;
	RETURN NULL;
END $$;
CREATE TRIGGER a BEFORE INSERT ON rich_1 FOR EACH ROW EXECUTE FUNCTION fire();
CREATE TRIGGER b AFTER INSERT ON rich FOR EACH ROW EXECUTE FUNCTION fire();
CREATE TRIGGER c AFTER INSERT ON rich FOR EACH STATEMENT EXECUTE FUNCTION fire();
\set query 'SELECT id, product, amount / 3, repeat(md5(id::text), CASE WHEN id % 500 = 0 THEN 9000 ELSE 1 END) FROM sales'
INSERT INTO rich :query;
CREATE TABLE plain AS SELECT tableoid::regclass::text AS part, id, product, amount, note, doubled, tag FROM rich;
CREATE VIEW outcome AS SELECT
	same_rows('TABLE plain', 'SELECT tableoid::regclass::text, id, product, amount, note, doubled, tag FROM rich'),
	(SELECT count(DISTINCT serial) FROM rich) AS serials, (SELECT rows FROM last_run),
	(SELECT string_agg(what || ' ' || n, ', ' ORDER BY what) FROM (SELECT what, count(*) AS n FROM fired GROUP BY 1) f) AS fired;
TRUNCATE rich, fired;
CALL partexec.run(:'query', 'regions', target => 'rich');
TABLE outcome;
TRUNCATE rich, fired;
CALL partexec.run(:'query', 'regions', target => 'rich'::regclass, atomic => true);
TABLE outcome;
SET enable_seqscan = off;
SELECT count(*) FROM rich WHERE id BETWEEN 1001 AND 2000;
RESET enable_seqscan;

SELECT refusal(query, $$by => 'regions', target => '$$ || target || $$'$$) FROM (VALUES
	('SELECT -id, 0, 0 FROM sales', 'rich'), ('SELECT id, 9, 0 FROM sales', 'rich'), ('SELECT id + 5000, 0, NULL FROM sales', 'rich'),
	('SELECT id, product, 0 FROM sales', 'rich'), ('SELECT region FROM sales', 'rich'),
	('SELECT 1, 2 FROM sales', 'fired'), ('SELECT FROM sales', 'nowhere'), ('DELETE FROM sales', 'fired')) AS v (query, target);

CREATE ROLE regress_partexec_writer;
CREATE TABLE guarded (id int);
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY small ON guarded WITH CHECK (id < 2000);
GRANT SELECT ON sales TO regress_partexec_writer;
GRANT INSERT ON guarded TO regress_partexec_writer;
SET ROLE regress_partexec_writer;
CALL partexec.run('SELECT id FROM sales', partexec.by_range('sales', 'id', 1000), target => 'guarded');
CALL partexec.run('SELECT region FROM sales', target => 'fired', on_error => 'return');
RESET ROLE;
SELECT count(*), (SELECT sqlstate FROM partexec.runs WHERE run_id = partexec.last_run()) FROM guarded;
DROP OWNED BY regress_partexec_writer;
DROP ROLE regress_partexec_writer;

-- A volatile function sees the rows before it, as under INSERT.
CREATE TABLE numbered (n bigint);
CREATE FUNCTION rows_so_far() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN count(*) FROM numbered; END';
CALL partexec.run('SELECT rows_so_far() FROM sales WHERE id <= 5', partexec.whole(), target => 'numbered');
SELECT array_agg(n ORDER BY n) FROM numbered;

-- create: partitioned along the packages.
\set totals 'SELECT region, month, sum(amount) AS total FROM sales GROUP BY 1, 2'
CREATE FUNCTION layout(parent regclass) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT concat_ws(' ', relid, pg_get_partkeydef(relid), pg_get_expr(relpartbound, relid), nullif(relpersistence, 'p'))
	FROM pg_partition_tree(parent) JOIN pg_class ON oid = relid ORDER BY oid $$;
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'create');
SELECT same_rows('TABLE mart', :'totals');
SELECT layout('mart');
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'create');
CALL partexec.run(:'totals', partexec.by_range('sales', 'month', '2 months'), target => 'by_range', mode => 'create');
CALL partexec.run(:'totals', partexec.by_hash('sales', 'month', 2), target => 'by_hash', mode => 'create');
CALL partexec.run('TABLE mart', partexec.by_partition('mart'), target => 'by_partition', mode => 'create');
CALL partexec.run('TABLE sales', partexec.by_rows('sales', 2000, 'region, id'), target => 'by_rows', mode => 'create');
CALL partexec.run('SELECT id FROM sales', 'regions', target => 'no_key', mode => 'create');
SELECT layout(name::regclass) FROM unnest('{by_range, by_hash, by_partition, by_rows}'::text[]) AS name;
SELECT same_rows('TABLE by_range', :'totals') AND same_rows('TABLE by_hash', :'totals') AND same_rows('TABLE by_partition', :'totals')
	AND same_rows('TABLE by_rows', 'TABLE sales') AND same_rows('TABLE no_key', 'SELECT id FROM sales') AS same_rows;
SELECT refusal(:'totals', $$by => 'regions', target => 'mart_r0'$$);

-- replace: also by nothing.
CALL partexec.run($$SELECT region, month, count(*) FROM sales WHERE id % 4 = 1 GROUP BY 1, 2$$,
	'regions', target => 'mart', mode => 'replace');
SELECT * FROM mart ORDER BY 1, 2;

-- The target has months that the source has not.
INSERT INTO mart VALUES ('R0', '2023-12-01', 1);
\set months 'partexec.by_range(''sales'', ''month'', ''1 month'')'
CALL partexec.run(:'totals', :months, target => 'mart', mode => 'replace');
\echo :LAST_ERROR_SQLSTATE
SELECT count(*) FROM mart;
CALL partexec.run(:'totals', :months, target => 'mart', mode => 'replace', others => 'skip');
SELECT same_rows('TABLE mart', :'totals' || $$ UNION ALL SELECT 'R0', '2023-12-01', 1$$);
CALL partexec.run(:'totals', :months, target => 'mart', mode => 'replace', others => 'include');
SELECT same_rows('TABLE mart', :'totals');

-- A named slice is replaced even if its key has left the source.
INSERT INTO mart VALUES ('R8', '2024-01-01', 1), ('R9', '2024-01-01', 1);
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'replace', packages => 'R8');
SELECT DISTINCT region FROM mart ORDER BY 1;
DELETE FROM mart WHERE region = 'R9';

-- In a statement that is run as written, a row outside the slice fails its package, and touches no other.
CALL partexec.run($$SELECT replace(region, 'R1', 'R2'), month, 0 FROM sales WHERE partexec.in_package(region) GROUP BY region, month$$,
	'regions', target => 'mart', mode => 'replace');
SELECT region, sum(total) FROM mart GROUP BY 1 ORDER BY 1;

-- upsert: columns that the query does not fill are kept.
CREATE TABLE stock (month date, product int, total numeric, remark text DEFAULT 'new', PRIMARY KEY (month, product));
INSERT INTO stock VALUES ('2024-01-01', 0, -1, 'old'), ('2020-01-01', 0, -1, 'old');
\set stock 'SELECT month, product, sum(amount) FROM sales GROUP BY 1, 2'
CALL partexec.run(:'stock', target => 'stock', mode => 'upsert');
CALL partexec.run(:'stock', :months, target => 'stock', mode => 'upsert', atomic => true);
SELECT remark, count(*), sum(total) FROM stock GROUP BY 1 ORDER BY 1;

-- grain
\set fine 'partexec.subdivide(partexec.by_value(''sales'', ''month''), ''regions'')'
CALL partexec.run(:'totals', :fine, target => 'mart', mode => 'replace');
SELECT packages FROM last_run;
CALL partexec.run(:'totals', :fine, target => 'mart', mode => 'replace', grain => 'main');
SELECT packages, same_rows('TABLE mart', :'totals') FROM last_run;
CALL partexec.run(:'stock', :fine, target => 'stock', mode => 'replace', others => 'include');
SELECT packages, same_rows('SELECT month, product, total FROM stock', :'stock') FROM last_run;

-- purge, and atomic.
CALL partexec.run('SELECT region, month, 1 / (id - 7) FROM sales', 'regions', target => 'mart', mode => 'purge',
	atomic => true, on_error => 'return');
SELECT same_rows('TABLE mart', :'totals');
TABLE last_packages;
ALTER TABLE mart ADD CONSTRAINT not_seven CHECK (total <> 7);
CALL partexec.run('SELECT region, month, id FROM sales', 'regions', target => 'mart', mode => 'purge',
	atomic => true, on_error => 'return');
SELECT same_rows('TABLE mart', :'totals');
TABLE last_packages;
ALTER TABLE mart DROP CONSTRAINT not_seven;
CALL partexec.resume(partexec.last_run());
SELECT same_rows('TABLE mart', 'SELECT region, month, id FROM sales');
CALL partexec.run(:'totals', 'regions', target => 'mart', mode => 'purge');
SELECT same_rows('TABLE mart', :'totals');
CALL partexec.run('SELECT region, month, id FROM sales', partexec.by_query('sales', 'id', 'SELECT 0 WHERE false'),
	others => 'skip', target => 'by_range', mode => 'purge', atomic => true);
SELECT count(*) FROM by_range;

-- order_by
CREATE TABLE ordered (a int, b text);
CALL partexec.run($$SELECT id, 'x' FROM sales WHERE id < 9$$, partexec.whole(), target => 'ordered', order_by => 'product, a DESC');
SELECT array_agg(a) FROM ordered;
SELECT refusal('SELECT id FROM sales', $$target => 'ordered', order_by => '$$ || order_by || $$'$$)
FROM unnest(ARRAY['1; DROP TABLE sales', '1 LIMIT 1', 'nope']) AS order_by;

-- The target is also the source.
CREATE TABLE own AS SELECT n AS k, 1 AS v FROM generate_series(1, 20) AS n;
CALL partexec.run('SELECT k + 1, v FROM own', partexec.by_value('own', 'k'), target => 'own');
CALL partexec.run('SELECT k + 1, v FROM own', partexec.by_value('own', 'k'), target => 'own', in_transaction => true);
CALL partexec.run('SELECT k, sum(v) FROM own GROUP BY k', partexec.by_value('own', 'k'), target => 'own', mode => 'replace');
SELECT count(*), sum(v) FROM own;

-- Levels see the target's rows of earlier ones.
CREATE TABLE running (region text, total numeric);
SELECT partexec.create_partitioning('chain', partexec.by_query('sales', 'region',
	$$SELECT 'R' || n AS value, n AS level FROM generate_series(0, 2) AS n$$));
CALL partexec.run('SELECT $1, 1 + coalesce(sum(total), 0) FROM running', 'chain', others => 'skip', target => 'running');
CALL partexec.run('SELECT $1, 1 + coalesce(sum(total), 0) FROM running', 'chain', others => 'skip', target => 'running', atomic => true);
SELECT array_agg(total ORDER BY total) FROM running;

-- stage
CALL partexec.run('SELECT region, id FROM sales WHERE id < 13', 'regions', target => 'work', mode => 'stage', order_by => 'id DESC');
SELECT layout('work_stage');
SELECT array_agg(id) FROM work;
CREATE VIEW on_work AS SELECT count(*) FROM work;
CALL partexec.run('SELECT region, id FROM sales', 'regions', target => 'work', mode => 'stage');
TABLE on_work;
CALL like_plain('SELECT region, max(id) FROM work GROUP BY 1', partexec.by_partition('work'));
CALL partexec.run('SELECT region, id FROM sales WHERE id < 9', 'regions', target => 'work', mode => 'stage', packages => 'R0');
TABLE on_work;
CALL partexec.run('SELECT region, id / (id - 7) AS id FROM sales', 'regions', target => 'work', mode => 'stage', atomic => true, on_error => 'return');
TABLE on_work;
CALL partexec.run('SELECT region, id / (id - 7) AS id FROM sales', 'regions', target => 'work', mode => 'stage', on_error => 'return');
SELECT error_of('TABLE on_work');
DROP VIEW on_work;
CALL partexec.run('SELECT product FROM sales', 'regions', target => 'work', mode => 'stage');
SELECT sum(product) FROM work;
SELECT refusal('TABLE work', $$target => 'work', mode => 'stage'$$);
SELECT refusal('TABLE sales', $$target => 'mart', mode => 'stage'$$);
SELECT error_of($$SELECT partexec.drop_stage('mart')$$);
SELECT partexec.drop_stage('work');
SELECT count(*) FROM pg_class WHERE relname LIKE 'work%' AND relnamespace = 'public'::regnamespace;

-- Options that would destroy rows which the run does not recompute.
CREATE TABLE child (month date, product int, FOREIGN KEY (month, product) REFERENCES stock ON DELETE CASCADE);
SELECT refusal(query, options) FROM (VALUES
	('SELECT id FROM sales', $$by => 'regions', target => 'no_key (id)', mode => 'replace'$$),
	(:'stock', $$by => partexec.by_value('sales', 'month'), target => 'mart', mode => 'upsert'$$),
	('SELECT month, product, amount FROM sales WHERE partexec.in_package(region)', $$by => 'regions', target => 'stock', mode => 'upsert'$$),
	(:'totals', $$by => 'regions', target => 'mart', mode => 'replace', mask => 'SELECT 1 AS product'$$),
	(:'stock', $$by => partexec.by_value('sales', 'month'), target => 'stock', mode => 'upsert', mask => 'SELECT 1 AS id'$$),
	(:'totals', $$by => 'regions', target => 'mart', mode => 'purge', packages => 'R0'$$),
	(:'stock', $$by => partexec.by_value('sales', 'month'), target => 'stock', mode => 'replace'$$),
	(:'stock', $$target => 'stock', mode => 'purge'$$)) AS v (query, options);

-- Checks and triggers find the rows before theirs, and in turn.
CREATE TABLE numbers AS SELECT n, n % 2 AS k FROM generate_series(1, 2000) AS n;
CREATE TABLE few (n int, k int);
CREATE FUNCTION so_far(key int) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM few WHERE k = key';
ALTER TABLE few ADD CONSTRAINT at_most CHECK (so_far(k) < 1000 - k);
SELECT error_of($$CALL partexec.run('INSERT INTO few TABLE numbers', partexec.by_value('numbers', 'k'),
	in_transaction => true)$$) LIKE '23514:%' AS refused;
ALTER TABLE few DROP CONSTRAINT at_most;
CREATE DOMAIN rare AS int CHECK (so_far(VALUE) < 1000 - VALUE);
ALTER TABLE few ALTER k TYPE rare;
SELECT error_of($$CALL partexec.run('TABLE numbers', partexec.by_value('numbers', 'k'), target => 'few',
	in_transaction => true)$$) LIKE '23514:%' AS refused;

CREATE TABLE halves (n int, k int) PARTITION BY LIST (k);
CREATE TABLE halves_0 PARTITION OF halves FOR VALUES IN (0);
CREATE TABLE halves_1 PARTITION OF halves FOR VALUES IN (1);
CREATE TABLE turns (turn serial, n int);
CREATE FUNCTION take_turn() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN INSERT INTO turns (n) VALUES (NEW.n); RETURN NULL; END';
CREATE TRIGGER take_turn AFTER INSERT ON halves FOR EACH ROW EXECUTE FUNCTION take_turn();
CALL partexec.run('INSERT INTO halves SELECT * FROM numbers ORDER BY n', partexec.whole());
SELECT count(*), bool_and(turn = n) AS in_turn FROM turns;
