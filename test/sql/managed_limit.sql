\i test/setup.sql
CREATE TABLE t (k int, n int, UNIQUE (k, n));
INSERT INTO t SELECT k, n FROM generate_series(1, 2) k, generate_series(1, 3) n;
CALL partexec.manage('t', partexec.by_value('t', 'k'), max_rows => 4);
CALL partexec.maintain('t');

-- Every way in is closed, also in a connection that has not called partexec.
\c
INSERT INTO t VALUES (1, 4);
INSERT INTO t VALUES (1, 5);
SELECT error_of(statement) FROM unnest(ARRAY[
	'INSERT INTO t_1 VALUES (1, 5)',
	'INSERT INTO t VALUES (1, 5) ON CONFLICT DO NOTHING',
	'UPDATE t SET k = 1, n = 5 WHERE (k, n) = (2, 1)',
	'MERGE INTO t USING (VALUES (5)) v (n) ON false WHEN NOT MATCHED THEN INSERT VALUES (1, v.n)',
	'INSERT INTO t SELECT 9, generate_series(1, 5)',
	'SET LOCAL session_replication_role = replica; INSERT INTO t VALUES (1, 5)']) statement;
COPY t FROM stdin;
2	4
2	5
\.
CREATE TABLE source AS SELECT 2 AS k, generate_series(4, 5) AS n;
CALL partexec.run('TABLE source', by => partexec.by_value('source', 'k'), target => 't', on_error => 'return');
SELECT status, sqlstate FROM partexec.runs;

-- What adds no row is allowed in a full partition.
INSERT INTO t VALUES (1, 4) ON CONFLICT (k, n) DO UPDATE SET n = 5;
UPDATE t SET k = 3 - k, n = n + 10;
WITH gone AS (DELETE FROM t WHERE k = 2 RETURNING *) INSERT INTO t SELECT k, n + 10 FROM gone;

-- DELETE and TRUNCATE make room, unless they are rolled back.
BEGIN;
DELETE FROM t WHERE k = 2;
INSERT INTO t VALUES (2, 1);
ROLLBACK;
INSERT INTO t VALUES (2, 1);
BEGIN;
TRUNCATE t_2;
INSERT INTO t VALUES (2, 1);
ROLLBACK;
INSERT INTO t VALUES (2, 1);
TRUNCATE t;
BEGIN;
INSERT INTO t SELECT 2, generate_series(1, 4);
ROLLBACK;
INSERT INTO t SELECT 2, generate_series(1, 4);

-- Rows that a partition gets while it is detached count too.
INSERT INTO t VALUES (1, 1);
ALTER TABLE t DETACH PARTITION t_1;
INSERT INTO t_1 SELECT 1, generate_series(2, 4);
ALTER TABLE t ATTACH PARTITION t_1 FOR VALUES IN (1);
INSERT INTO t VALUES (1, 5);
SELECT partition, rows, share_of_limit FROM partexec.partitions;

-- Neither a merge nor a lower limit may break it, and the setting is a ceiling.
CALL partexec.merge_partitions('t_1', 't_2');
CALL partexec.manage('t', partexec.by_value('t', 'k'), max_rows => 3);
CALL partexec.manage('t', partexec.by_value('t', 'k'), max_rows => 100);
SET partexec.max_partition_rows = 5;
INSERT INTO t VALUES (1, 5);
INSERT INTO t VALUES (1, 6);
RESET partexec.max_partition_rows;
SELECT error_of($$SELECT partexec.may_be_full('t_1'::regclass)$$);

-- With 'split' the write goes through.  One key cannot be split.
CREATE TABLE s (k int);
CALL partexec.manage('s', partexec.by_range('s', 'k', 100, start => 0, stop => 200),
	max_rows => 20, on_limit => 'split');
INSERT INTO s SELECT generate_series(1, 30) UNION ALL SELECT 150 FROM generate_series(1, 30);
INSERT INTO s VALUES (101);
CALL partexec.maintain('s', dry_run => true);
CALL partexec.maintain('s');
CALL partexec.maintain('s');
SELECT partition, rows FROM partexec.partitions WHERE parent = 's'::regclass;

-- The limit holds again after its trigger has been disabled, and maintain restores that.
CREATE TABLE loaded AS SELECT 1 AS k;
CALL partexec.manage('loaded', partexec.by_value('loaded', 'k'), max_rows => 8);
INSERT INTO loaded VALUES (1);
ALTER TABLE loaded DISABLE TRIGGER USER;
INSERT INTO loaded SELECT 1 FROM generate_series(1, 6);
ALTER TABLE loaded ENABLE TRIGGER USER;
SELECT error_of('INSERT INTO loaded VALUES (1)');
CALL partexec.maintain('loaded');
DROP TRIGGER partexec_row_limit ON loaded;
CALL partexec.maintain('loaded');
SELECT error_of('SET session_replication_role = replica; INSERT INTO loaded VALUES (1)');
