\i test/setup.sql
SET client_min_messages = warning;

CREATE TABLE sales (id int, month int, amount int) PARTITION BY LIST (month);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES IN (1);
CREATE TABLE sales_2 PARTITION OF sales FOR VALUES IN (2) PARTITION BY HASH (id);
CREATE TABLE sales_2a PARTITION OF sales_2 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE sales_2b PARTITION OF sales_2 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO sales SELECT n, 1 + n % 2, n FROM generate_series(1, 2000) AS n;

CREATE VIEW last_packages AS
	SELECT package_id, status FROM partexec.packages WHERE run_id = partexec.last_run();

-- ANALYZE reaches the parents too.
CALL partexec.run('ANALYZE sales');
TABLE last_packages;
SELECT tablename, inherited FROM pg_stats
WHERE schemaname = 'public' AND attname = 'amount' ORDER BY 1;

DELETE FROM sales WHERE id > 100;
CREATE TABLE before AS
	SELECT oid, relfilenode FROM pg_class WHERE relname LIKE 'sales%' AND relkind = 'r';
CALL partexec.run('VACUUM (FULL, ANALYZE) sales');
SELECT relname, c.relfilenode <> b.relfilenode AS rewritten, reltuples
FROM pg_class c JOIN before b USING (oid) ORDER BY 1;

-- The partitions' indexes end up attached to a valid index of the parent.
CALL partexec.run('CREATE INDEX by_amount ON sales (amount)');
CALL partexec.run('CREATE UNIQUE INDEX CONCURRENTLY by_id ON sales (id, month)');
CALL partexec.run('CREATE INDEX IF NOT EXISTS by_amount ON sales (amount)');
SELECT indexrelid::regclass, indisvalid, pg_partition_root(indexrelid)
FROM pg_index WHERE indrelid::regclass::text LIKE 'sales%' ORDER BY indexrelid::regclass::text;

TRUNCATE before;
INSERT INTO before
	SELECT oid, relfilenode FROM pg_class WHERE relname LIKE 'sales%' AND relkind = 'i';
CALL partexec.run('REINDEX INDEX by_amount');
SELECT relname FROM pg_class c JOIN before b USING (oid)
WHERE c.relfilenode <> b.relfilenode ORDER BY 1;
CALL partexec.run('REINDEX TABLE sales', in_transaction => true);
SELECT count(*) FROM pg_class c JOIN before b USING (oid) WHERE c.relfilenode = b.relfilenode;
CALL partexec.run('REINDEX TABLE CONCURRENTLY sales');
SELECT count(*) FROM pg_class c JOIN before b USING (oid);

-- What the parent would refuse is refused before any index is built.
CALL partexec.run('CREATE UNIQUE INDEX ON sales (amount)');
CALL partexec.run('CREATE INDEX by_amount ON sales (id)');
SELECT count(*) FROM pg_index WHERE indrelid = 'sales_1'::regclass;

CALL partexec.run('VACUUM sales_1');
SELECT strategy, packages, status FROM partexec.runs WHERE run_id = partexec.last_run();
CALL partexec.run('VACUUM sales', in_transaction => true);
CALL partexec.run('ANALYZE sales', by => partexec.by_value('sales', 'month'));
