\set ECHO none
-- For tables with a column "hits": does a run reach every row exactly once, and
-- do plan(), the log and each package's selection agree on the rows?
SET client_min_messages = warning;

CREATE PROCEDURE assert_once(source regclass, by partexec.partitioning, in_transaction boolean DEFAULT false)
LANGUAGE plpgsql AS $$
DECLARE
	package record;
	counted bigint;
	planned text;
BEGIN
	EXECUTE format('UPDATE %s SET hits = 0', source);
	SELECT array_agg((selection, rows) ORDER BY partition_id) INTO planned FROM partexec.plan(by);
	CALL partexec.run(format('UPDATE %s SET hits = hits + 1', source), by,
					  others => 'include', in_transaction => in_transaction);
	EXECUTE format('SELECT count(*) FROM %s WHERE hits <> 1', source) INTO counted;
	ASSERT counted = 0, format('%s rows are not handled once by %s', counted, by);

	ASSERT planned IS NOT DISTINCT FROM
		(SELECT array_agg((selection, rows) ORDER BY partition_id)::text
		 FROM partexec.packages WHERE run_id = partexec.last_run()),
		format('plan() differs from the run for %s', by);

	FOR package IN SELECT * FROM partexec.packages WHERE run_id = partexec.last_run() LOOP
		EXECUTE format('SELECT count(*) FROM %s WHERE %s', source, package.selection) INTO counted;
		ASSERT counted = package.rows, format('%s does not select %s rows', package.selection, package.rows);
	END LOOP;
END $$;

CREATE PROCEDURE once(source regclass, by partexec.partitioning) LANGUAGE plpgsql AS $$
BEGIN
	CALL assert_once(source, by);
	RAISE INFO 'each row once, in: %',
		(SELECT string_agg(package_id, ' | ' ORDER BY partition_id)
		 FROM partexec.packages WHERE run_id = partexec.last_run());
END $$;
\set ECHO all
