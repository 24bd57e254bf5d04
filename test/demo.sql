\echo 'Making a million orders.'
CREATE EXTENSION partexec;
CREATE TABLE orders (id int PRIMARY KEY, company text, net numeric, total numeric);
INSERT INTO orders
SELECT n, 'C' || floor(1 + 12 * (n / 1000001.0) ^ 1.3), n % 5000 FROM generate_series(1, 1000000) AS n;
CREATE TABLE plain_orders (LIKE orders INCLUDING ALL);
INSERT INTO plain_orders TABLE orders;
VACUUM ANALYZE;

-- Stands for a business rule that takes some computing.
CREATE FUNCTION gross(net numeric) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
	FOR month IN 1..24 LOOP
		net := round(net * 1.007, 2);
	END LOOP;
	RETURN net;
END $$;

\echo
\echo 'How would the job be cut?'
\set ECHO queries
SELECT * FROM partexec.plan(partexec.by_value('orders', 'company'));
\set ECHO none

\echo 'Run it, one package for each company:'
\set ECHO queries
CALL partexec.run('UPDATE orders SET total = gross(net)', by => partexec.by_value('orders', 'company'));
\set ECHO none

\echo
\echo 'The log has a row for each package:'
\set ECHO queries
SELECT package_id, status, rows, pid, finished - started AS took FROM partexec.packages;
\set ECHO none

\echo 'The plain statement, on a copy:'
SELECT clock_timestamp() AS began \gset
\set ECHO queries
UPDATE plain_orders SET total = gross(net);
\set ECHO none
SELECT clock_timestamp() AS ended \gset

SELECT round(extract(epoch FROM finished - started), 1) AS "partexec, s", workers,
	round(extract(epoch FROM timestamptz :'ended' - :'began'), 1) AS "plain, s",
	NOT EXISTS (TABLE orders EXCEPT TABLE plain_orders) AS "same rows"
FROM partexec.runs;
