\i test/setup.sql
-- A package's selection is pushed down like any other filter.
SET jit = off;
SET client_min_messages = warning;
-- This connection does the packages, so its counters show what they read.
SET partexec.max_workers = 0;
\i doc/examples/document_matching.sql

SET partexec.enable_filter_pushdown = off;
SELECT count(*), same_rows('TABLE matches', 'TABLE similar_documents') FROM matches;
RESET partexec.enable_filter_pushdown;

-- Each package reads its share of the table, and not all of it.
CREATE FUNCTION rows_read() RETURNS bigint LANGUAGE sql
RETURN pg_stat_get_xact_tuples_returned('line_items'::regclass) +
	   pg_stat_get_xact_tuples_returned('line_items_pkey'::regclass) +
	   pg_stat_get_xact_tuples_returned('line_items_material_idx'::regclass);

CREATE TABLE pairs (document int, pairs bigint);
CREATE FUNCTION scans_for(step int) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
	before bigint := rows_read();
BEGIN
	CALL partexec.run($q$
		WITH items AS (SELECT document, material, count(*) FROM line_items GROUP BY 1, 2)
		SELECT document, count(*) FROM items a JOIN items b USING (document)
		WHERE partexec.in_package(document) GROUP BY 1 $q$,
		by => partexec.by_range('line_items', 'document', step),
		target => 'pairs', mode => 'purge', in_transaction => true);
	RETURN (rows_read() - before) / 30000.0;
END $$;

SET max_parallel_workers_per_gather = 0;
SELECT scans_for(100) < 6 AS few_scans;
SELECT count(*), sum(pairs) FROM pairs;
SET partexec.enable_filter_pushdown = off;
SELECT scans_for(100) > 30 AS one_for_each_package;
SELECT count(*), sum(pairs) FROM pairs;
