\i test/setup.sql
\i test/plain.sql

CREATE TABLE facts (id int PRIMARY KEY, k int, label text, big text, hits int DEFAULT 0);
ALTER TABLE facts ALTER big SET STORAGE EXTERNAL;
INSERT INTO facts
SELECT n, nullif(n % 200, 0), 'L' || n % 3, CASE WHEN n % 5000 = 0 THEN repeat(n::text, 2000) END
FROM generate_series(1, 30000) AS n;
CREATE TABLE parted (LIKE facts INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 (hits int, big text, label text, k int, id int NOT NULL);
ALTER TABLE parted ATTACH PARTITION parted_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted TABLE facts;
ANALYZE facts, parted;

-- How often a run scans the tables.  Only the caller's own scans can be counted.
CREATE TABLE out (k int, a text, b bigint);
CREATE FUNCTION scans(statement text, by partexec.partitioning, mask text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	counter CONSTANT text := $q$SELECT sum(seq_scan) FROM pg_stat_xact_user_tables WHERE relname IN ('facts', 'parted_0')$q$;
	before bigint;
	after bigint;
BEGIN
	TRUNCATE out;
	EXECUTE counter INTO before;
	CALL partexec.run(statement, by, mask => mask, others => 'include', max_rows => 20000, in_transaction => true);
	EXECUTE counter INTO after;
	RETURN format('%s scans for %s packages', after - before, (SELECT packages FROM last_run));
END $$;

\set query 'SELECT k, max(big), sum(id) FROM facts WHERE label <> ''L1'' GROUP BY k'
SELECT scans('INSERT INTO out ' || :'query', partexec.by_value('facts', 'k'));
SELECT same_rows('TABLE out', :'query');
SELECT scans('INSERT INTO out ' || replace(:'query', 'facts', 'parted'), partexec.by_range('parted', 'k', 2));
SELECT same_rows('TABLE out', :'query');
SELECT scans('INSERT INTO out ' || :'query', partexec.by_hash('facts', 'k', 100), $$SELECT 'L2' AS label$$);
SELECT same_rows('TABLE out', replace(:'query', $$<> 'L1'$$, $$= 'L2'$$));
SELECT scans('INSERT INTO out SELECT k, label, id FROM facts WHERE partexec.in_package(k, label)',
	partexec.subdivide(partexec.by_value('facts', 'label'), partexec.by_rows('facts', 300, 'k')));
SELECT same_rows('TABLE out', 'SELECT k, label, id FROM facts');

-- Without a limit to check, the spool applies the conditions that cannot fail.
CALL like_plain($$SELECT k, id FROM facts WHERE label IN ('L0', 'L2') AND id > 99 AND 7 / (id - 1) < 1$$,
	partexec.by_value('facts', 'k'));
CALL like_plain($$SELECT k, id FROM parted WHERE label = 'L0' AND big IS NULL$$, partexec.by_value('parted', 'k'));
TRUNCATE out;
CALL partexec.run('INSERT INTO out SELECT k, label, id FROM facts WHERE k = $1 AND id > $1 * 100',
	partexec.by_query('facts', 'k', 'SELECT generate_series(1, 199)'), others => 'skip');
SELECT same_rows('TABLE out', 'SELECT k, label, id FROM facts WHERE id > k * 100');
SELECT error_of($$CALL partexec.run('SELECT k FROM facts WHERE id < 9', partexec.by_value('facts', 'k'),
	max_rows => 149, in_transaction => true)$$);

-- Changes find their rows by address.
SELECT scans('UPDATE facts SET hits = hits + 1', partexec.by_value('facts', 'k'));
SELECT scans('UPDATE parted SET hits = hits + 1, id = id + 100000', partexec.by_value('parted', 'k'));
SELECT scans('DELETE FROM facts WHERE id % 7 = 0', partexec.by_value('facts', 'k'));
SELECT count(*), min(hits), max(hits) FROM facts UNION ALL SELECT count(*), min(hits), max(hits) FROM parted;

-- The same in workers, with buffers that are too small to hold the rows.
SET work_mem = '64kB';
CALL like_plain(:'query', partexec.by_value('facts', 'k'));
CALL partexec.run(:'query', partexec.by_value('facts', 'k'), target => 'out', mode => 'purge', atomic => true);
SELECT same_rows('TABLE out', :'query');
CALL partexec.run('UPDATE facts SET hits = hits + 1', partexec.by_value('facts', 'k'));
SELECT count(*), min(hits), max(hits) FROM facts;

-- Several processes write the spool, or the leader alone if none is to be had.
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
CALL like_plain(:'query', partexec.by_value('facts', 'k'));
SELECT scans('UPDATE parted SET hits = hits + 1', partexec.by_value('parted', 'k')) IS NOT NULL AS done;
SET max_parallel_workers = 0;
CALL like_plain(:'query', partexec.by_value('facts', 'k'));
RESET max_parallel_workers;
RESET parallel_leader_participation;
RESET min_parallel_table_scan_size;
RESET parallel_setup_cost;
SELECT count(*), min(hits), max(hits) FROM parted;

-- An index makes routing needless.
CREATE INDEX ON facts (k);
CLUSTER facts USING facts_k_idx;
ANALYZE facts;
SELECT scans('INSERT INTO out ' || :'query', partexec.by_range('facts', 'k', 1));
SELECT same_rows('TABLE out', :'query');
