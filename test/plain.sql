\set ECHO none
-- Compares packaged runs with the plain statement.
SET client_min_messages = warning;

CREATE VIEW last_run AS
	SELECT status, packages, succeeded, failed, rows FROM partexec.runs WHERE run_id = partexec.last_run();
CREATE VIEW last_packages AS
	SELECT package_id, status, attempts, rows, sqlstate FROM partexec.packages
	WHERE run_id = partexec.last_run() ORDER BY partition_id;

-- Runs a query into a new table, in workers, and reports whether the rows are right.
CREATE PROCEDURE like_plain(query text, by partexec.partitioning DEFAULT NULL, plain text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
	DROP TABLE IF EXISTS got;
	EXECUTE format('CREATE TABLE got AS %s WITH NO DATA', coalesce(plain, query));
	CALL partexec.run('INSERT INTO got ' || query, by);
	RAISE INFO '% in % packages', CASE WHEN same_rows('TABLE got', coalesce(plain, query)) THEN 'same rows' ELSE 'WRONG ROWS' END,
		(SELECT packages FROM last_run);
END $$;

-- The error of a run with these further arguments.  It leaves nothing behind.
CREATE FUNCTION refusal(statement text, arguments text DEFAULT 'by => NULL') RETURNS text LANGUAGE sql AS $$
	SELECT regexp_replace(error_of(format('CALL partexec.run(%L, %s, in_transaction => true)', statement, arguments)),
						  'run \d+', 'run N') $$;
\set ECHO all
