-- Blocks on local tables.
\i test/setup.sql
\i test/explain.sql

CREATE TABLE postings (id int, company text, account int, amount numeric)
	PARTITION BY LIST (company);
CREATE TABLE postings_a PARTITION OF postings FOR VALUES IN ('A');
CREATE TABLE postings_b PARTITION OF postings FOR VALUES IN ('B');
CREATE TABLE postings_c PARTITION OF postings FOR VALUES IN ('C');
CREATE TABLE postings_rest PARTITION OF postings DEFAULT;
INSERT INTO postings
SELECT n, (ARRAY['A', 'B', 'C', 'D', NULL])[n % 5 + 1], n % 37, n % 101
FROM generate_series(1, 5000) n;
CREATE TABLE flat AS SELECT * FROM postings, generate_series(1, 20) copy;
ANALYZE;
SELECT partexec.create_partitioning('companies', partexec.by_partition('postings'), workers => 2);
CREATE VIEW totals AS
	SELECT company, partexec.partition_id() AS part, sum(amount) AS total
	FROM postings GROUP BY company;
CREATE VIEW ranked AS
	SELECT company, account, id, rank() OVER (PARTITION BY company, account ORDER BY amount, id)
	FROM postings;

-- The first statement of a connection gets the node, too.
\c
EXPLAIN (COSTS OFF) SELECT * FROM partexec.query(NULL::totals, by => 'companies');
SELECT * FROM partexec.query(NULL::totals, by => 'companies') ORDER BY company;

-- An aggregate may span packages, and columns are cast as in an assignment.
SELECT count(*), sum(n) FROM partexec.query('SELECT count(*) FROM postings', 'companies') AS b(n int);

-- Every kind of partitioning gives the plain query's rows.
SELECT method, workers, same_rows('TABLE ranked', format(
	'SELECT * FROM partexec.query(NULL::ranked, partexec.%s, workers => %s)', method, workers))
FROM unnest(ARRAY[
	$$by_partition('postings')$$, $$by_value('postings', 'company', 'account')$$,
	$$by_hash('postings', 'account', 5)$$, $$by_range('postings', 'account', 10)$$,
	$$by_rows('postings', 1000, 'account')$$, $$by_value('ranked', 'company')$$, 'whole()',
	$$subdivide('companies', partexec.by_hash('postings', 'account', 2))$$]) method,
	generate_series(1, 2) workers;

-- Hash partitions, two levels deep.
CREATE TABLE hashed (LIKE postings) PARTITION BY HASH (account);
CREATE TABLE hashed0 PARTITION OF hashed FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hashed1 PARTITION OF hashed FOR VALUES WITH (MODULUS 2, REMAINDER 1) PARTITION BY HASH (id);
CREATE TABLE hashed10 PARTITION OF hashed1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hashed11 PARTITION OF hashed1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO hashed TABLE postings;
SELECT same_rows('SELECT tableoid, count(*) FROM hashed GROUP BY 1', $$
	SELECT * FROM partexec.query('SELECT min(tableoid), count(*) FROM hashed',
		partexec.by_partition('hashed')) AS b(leaf oid, n bigint)$$);

-- in_package() says where the selection belongs.
SELECT sum(n) FROM partexec.query($$
	SELECT count(*) FROM postings a JOIN postings b USING (id)
	WHERE partexec.in_package(a.company) AND partexec.in_package(b.company)$$,
	'companies') AS b(n bigint);

-- The work is done in other processes, in the caller's snapshot and role.
CREATE FUNCTION process() RETURNS int LANGUAGE plpgsql PARALLEL SAFE
	AS 'BEGIN RETURN pg_backend_pid(); END';
BEGIN;
INSERT INTO postings VALUES (0, 'A', 0, 0);
SELECT sum(n), bool_or(pid = pg_backend_pid()) AS in_caller
FROM partexec.query('SELECT count(*), process() FROM postings', 'companies') AS b(n bigint, pid int);
ROLLBACK;
SELECT * FROM partexec.query('SELECT (partexec.current_package()).package_id', 'companies')
	AS b(id text) ORDER BY 1;

-- With no worker to be had, the caller does it all.
SET max_parallel_workers = 0;
SELECT plan_of($$SELECT * FROM partexec.query(NULL::totals, by => 'companies')$$,
	'ANALYZE, VERBOSE, TIMING off, SUMMARY off, BUFFERS off,');
RESET max_parallel_workers;

-- Views, prepared statements, cursors, loops and statements that write.
CREATE VIEW block_totals AS SELECT * FROM partexec.query(NULL::totals, by => 'companies');
PREPARE total_of(text) AS SELECT total FROM block_totals WHERE company = $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE total_of('A');
EXECUTE total_of('D');
EXPLAIN (COSTS OFF) EXECUTE total_of('B');
RESET plan_cache_mode;
CREATE TABLE copied AS TABLE block_totals;
INSERT INTO copied TABLE block_totals;
UPDATE copied c SET total = c.total - b.total FROM block_totals b WHERE b.part = c.part AND b.company = c.company;
SELECT count(*), sum(total) FROM copied;
BEGIN;
DECLARE parallel NO SCROLL CURSOR FOR SELECT 1 AS one FROM block_totals;
DECLARE serial SCROLL CURSOR WITH HOLD FOR
	SELECT * FROM partexec.query(NULL::totals, 'companies', workers => 1);
FETCH 1 parallel;
FETCH 1 serial;
DELETE FROM postings;
SELECT partexec.partition_id();
MOVE ALL parallel;
\echo :ROW_COUNT
FETCH 2 serial;
FETCH PRIOR serial;
ROLLBACK;
SELECT count(*) FROM (SELECT FROM partexec.query(NULL::ranked, 'companies') LIMIT 3) few;
SELECT c, (SELECT total FROM block_totals WHERE company = c) FROM unnest('{A,B}'::text[]) c;
SELECT k, sum(n) FROM generate_series(1, 2) k,
	partexec.query('SELECT count(*) * ' || k || ' FROM postings', 'companies') AS b(n int)
GROUP BY k ORDER BY k;
SET enable_material = off;
SELECT count(*) FROM generate_series(1, 4) k LEFT JOIN block_totals ON part < k;
RESET enable_material;
SELECT b FROM partexec.query(NULL::totals, 'companies') b ORDER BY 1 LIMIT 1;
SELECT max(ordinality) FROM partexec.query(NULL::totals, 'companies') WITH ORDINALITY;

-- Outer filters prune packages.
CREATE FUNCTION packages_of(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO plan;
	RETURN jsonb_path_query_first(plan, '$.**.Packages');
END $$;
SELECT method, filter, packages_of(block), same_rows(block, 'SELECT * FROM ranked WHERE ' || filter)
FROM (VALUES
	($$by_partition('postings')$$, $$company IN ('A', 'C')$$),
	($$by_partition('postings')$$, 'company IS NULL'),
	($$by_partition('postings')$$, 'rank = 1'),
	($$by_range('postings', 'account', 10)$$, 'account BETWEEN 15 AND 20'),
	($$by_hash('postings', 'account', 8)$$, 'account = 7'),
	($$by_value('postings', 'company')$$, $$company = 'Z'$$)) v(method, filter),
	format('SELECT * FROM partexec.query(NULL::ranked, partexec.%s) WHERE %s', method, filter) block;
SELECT packages_of('SELECT * FROM block_totals WHERE part > 3');

-- A key that ROLLUP has set to NULL says nothing about its package.
SELECT count(*) FROM partexec.query('SELECT company FROM postings GROUP BY ROLLUP (company)', 'companies')
	AS b(company text) WHERE company IS NULL;

-- Many packages on a key without an index read the table once.
SET partexec.enable_filter_pushdown = off;
SET partexec.trace = on;
BEGIN;
SELECT pg_stat_get_xact_numscans('flat'::regclass) AS scans \gset
SELECT sum(n) FROM partexec.query('SELECT count(amount) FROM flat',
	partexec.by_hash('flat', 'account', 64), workers => 1) AS b(n bigint);
SELECT pg_stat_get_xact_numscans('flat'::regclass) - :scans AS scans;
COMMIT;
SELECT sum(n) FROM partexec.query('SELECT count(amount) FROM flat',
	partexec.by_hash('flat', 'account', 64), workers => 2) AS b(n bigint);
RESET ALL;

-- What is not parallel safe runs in the caller.  No plan of a function carries
-- a package to the next one, or to the outer query.
CREATE FUNCTION count_rows() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT count(*) FROM postings WHERE partexec.in_package(company));
EXCEPTION WHEN division_by_zero THEN
	RETURN NULL;
END $$;
SELECT count_rows();
EXPLAIN (COSTS OFF) SELECT * FROM partexec.query('SELECT count_rows()', 'companies') AS b(n bigint);
SELECT n, count_rows() FROM partexec.query('SELECT count_rows()', 'companies') AS b(n bigint);
CREATE TEMP TABLE rates AS SELECT 2 AS rate;
EXPLAIN (COSTS OFF) SELECT * FROM partexec.query('SELECT rate FROM postings, rates', 'companies') AS b(n int);
SELECT sum(n) FROM partexec.query('SELECT rate FROM postings, rates', 'companies') AS b(n int);

-- Refusals.
SELECT error_of(format('SELECT * FROM partexec.query(%L, %s) AS b(n int)', query, arguments))
FROM (VALUES
	('DELETE FROM postings RETURNING id', $$'companies'$$),
	('SELECT id FROM postings FOR UPDATE', $$'companies'$$),
	('SELECT 1; SELECT 2', $$'companies'$$),
	(NULL, $$'companies'$$),
	('SELECT id FROM postings', 'NULL'),
	('SELECT id, id FROM postings', $$'companies'$$),
	('SELECT company FROM postings', $$'companies'$$),
	('SELECT 1', $$'companies'$$),
	('SELECT process()', $$'companies'$$),
	('SELECT a.id FROM postings a JOIN postings b USING (id)', $$'companies'$$),
	('SELECT part FROM block_totals', $$'companies'$$),
	('SELECT id / 0 FROM postings', $$'companies'$$),
	('SELECT id FROM postings', $$'companies', workers => 0$$),
	('SELECT count(*) FROM postings', $$'companies', max_rows => 1500$$),
	('SELECT generate_series(1, 3) FROM postings_a', $$partexec.whole(), max_rows => 1500$$),
	('SELECT id FROM postings', $$partexec.by_query('postings', 'account', 'SELECT generate_series(1, 36)')$$)
	) v(query, arguments);
SELECT error_of($$SELECT * FROM partexec.query(1, 'companies')$$);
SELECT error_of($$SELECT partexec.query('SELECT id FROM postings', 'companies')$$);
SELECT error_of($$CALL partexec.run('SELECT partexec.partition_id() FROM block_totals',
	by => 'companies', in_transaction => true)$$) ~ '^0A000.*inside a block or a package' AS refused;
SELECT others, sum(n) FROM unnest('{include,skip}'::text[]) others,
	partexec.query('SELECT count(*) FROM postings',
		partexec.by_query('postings', 'account', 'SELECT 1'), others => others) AS b(n int)
GROUP BY 1 ORDER BY 1;

-- Rights and row security are the caller's.
CREATE ROLE regress_block_user;
SET ROLE regress_block_user;
SELECT error_of($$SELECT * FROM partexec.query('SELECT id FROM postings',
	partexec.by_partition('postings')) AS b(id int)$$);
RESET ROLE;
GRANT SELECT ON postings TO regress_block_user;
ALTER TABLE postings ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON postings USING (id <= 10);
SET ROLE regress_block_user;
SELECT count(*) FROM partexec.query('SELECT id FROM postings',
	partexec.by_partition('postings'), workers => 2) AS b(id int);
RESET ROLE;
DROP OWNED BY regress_block_user;
DROP ROLE regress_block_user;

-- An outer filter does not split a group of values that only the query takes for equal.
DO $$ BEGIN
	CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
	CREATE COLLATION any_case FROM "C";
END $$;
CREATE TABLE spellings (name text COLLATE any_case);
INSERT INTO spellings VALUES ('A'), ('a'), ('a');
SELECT n = (SELECT count(*) FROM spellings WHERE name = 'A') AS whole_group
FROM partexec.query('SELECT name, count(*) FROM spellings GROUP BY 1', partexec.whole()) AS b(name text, n bigint)
WHERE name = 'A';
