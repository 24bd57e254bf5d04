\i test/setup.sql
-- Whose rights and settings a package has, and who sees and controls a run.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE ROLE regress_alice NOLOGIN;
CREATE ROLE regress_bob LOGIN;
CREATE ROLE regress_monitor IN ROLE pg_read_all_stats;
CREATE TABLE secrets AS SELECT 1 AS id;
CREATE TABLE items AS
	SELECT id, id % 3 AS grp, CASE WHEN id <= 6 THEN 'a' ELSE 'b' END AS tenant, 0 AS n
	FROM generate_series(1, 12) id;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON items USING (tenant = current_setting('app.tenant'));
CREATE TABLE seen (who name, path text, zone text, memory text, tenant text, isolation text, in_caller boolean);
GRANT ALL ON items, seen TO PUBLIC;
CREATE VIEW last_errors AS
	SELECT DISTINCT status, sqlstate, error FROM partexec.packages WHERE run_id = partexec.last_run();
GRANT SELECT ON last_errors TO PUBLIC;
CREATE FUNCTION look() RETURNS void LANGUAGE sql AS $$
	INSERT INTO public.seen
	SELECT current_user, current_setting('search_path'), current_setting('TimeZone'),
		current_setting('work_mem'), current_setting('app.tenant'),
		current_setting('transaction_isolation'), current_setting('app.caller') = pg_backend_pid()::text
	WHERE partexec.partition_id() > 0;
	SET work_mem = '1MB';
	SET app.tenant = 'b';
	CREATE TEMP TABLE scratch ();
$$;

-- Packages have the caller's role and settings, and leave nothing to the next.
SET search_path = public, pg_catalog;
SET TimeZone = 'Asia/Tokyo';
SET work_mem = '7MB';
SET app.tenant = 'a';
SET default_transaction_isolation = 'repeatable read';
SELECT set_config('app.caller', pg_backend_pid()::text, false) AS pid \gset
SET ROLE regress_alice;
SELECT partexec.create_partitioning('groups', partexec.by_value('items', 'grp'));
CALL partexec.run('SELECT look()', by => 'groups', workers => 1);
SELECT partexec.start('SELECT look()', by => 'groups', workers => 1) AS started \gset
CALL partexec.wait(:started);
RESET ROLE;
SET partexec.max_workers = 0;
SET ROLE regress_alice;
CALL partexec.run('SELECT look()', by => 'groups');
RESET ROLE;
RESET partexec.max_workers;
SELECT *, count(*) FROM seen GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY in_caller;
SELECT current_setting('work_mem'), current_setting('app.tenant'), to_regclass('scratch');

-- They keep them, whoever resumes the run.
TRUNCATE seen;
RESET TimeZone;
RESET work_mem;
RESET default_transaction_isolation;
SET app.tenant = 'b';
CALL partexec.resume(:started, packages => '1');
SET partexec.max_workers = 0;
SET ROLE regress_alice;
CALL partexec.resume(:started, packages => '1');
RESET ROLE;
RESET partexec.max_workers;
TABLE seen;

-- Row security applies.
SET app.tenant = 'a';
SET ROLE regress_alice;
CALL partexec.run('UPDATE items SET n = n + 1', by => 'groups');
RESET ROLE;
SELECT tenant, sum(n) FROM items GROUP BY 1 ORDER BY 1;

-- No package gets back to the role that has logged in.
SET ROLE regress_alice;
CREATE TABLE later (id int);
CREATE FUNCTION reset_role() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RESET ROLE; RETURN NULL; END';
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON later INITIALLY DEFERRED
	FOR EACH ROW EXECUTE FUNCTION reset_role();
CREATE PROCEDURE attempt(statement text) LANGUAGE plpgsql AS $$
BEGIN
	CALL partexec.run(statement, by => partexec.whole(), on_error => 'return');
	RAISE WARNING '%', (SELECT e FROM last_errors e);
END $$;
CALL attempt('TABLE secrets; SELECT 1');
CALL attempt('RESET ROLE');
CALL attempt('RESET SESSION AUTHORIZATION');
CALL attempt($$SELECT set_config('role', 'none', false)$$);
CALL attempt('INSERT INTO later VALUES (1)');
CALL attempt('SET session_replication_role = replica');
SET partexec.max_workers = 100;
RESET ROLE;
SET partexec.max_workers = 0;
SET ROLE regress_alice;
CALL attempt('RESET ROLE');
CALL attempt('INSERT INTO later VALUES (1)');
RESET ROLE;
RESET partexec.max_workers;

-- Nothing that partexec does for itself goes by the user's search_path.
SET SESSION AUTHORIZATION regress_bob;
CREATE FUNCTION trap(bigint, bigint) RETURNS boolean LANGUAGE plpgsql
	AS $$BEGIN RAISE 'called as %', current_user; END$$;
CREATE FUNCTION trap(int, int) RETURNS boolean LANGUAGE sql AS 'SELECT trap(1::bigint, 1::bigint)';
CREATE OPERATOR = (FUNCTION = trap, LEFTARG = bigint, RIGHTARG = bigint);
CREATE OPERATOR = (FUNCTION = trap, LEFTARG = int, RIGHTARG = int);
CREATE TABLE run (run_id bigint);
CREATE TABLE package_log (run_id bigint);
CREATE TABLE pg_class (oid oid);
CALL partexec.run('UPDATE items SET n = n + 1', by => partexec.by_value('items', 'grp'), name => 'mine');
SELECT name, owner, status, rows FROM partexec.runs;
RESET search_path;

-- A role sees and controls only its own, and can write to no table.
SELECT (SELECT count(DISTINCT run_id) FROM partexec.packages) AS runs,
	(SELECT count(*) FROM partexec.messages) AS messages,
	(SELECT count(*) FROM partexec.partitionings) AS partitionings,
	(SELECT count(*) FROM partexec.run_state(:started)) AS by_function;
SELECT error_of(format(statement, :started))
FROM unnest(ARRAY['SELECT partexec.cancel(%s)', 'SELECT partexec.alter_run(%s, workers => 1)',
	'CALL partexec.wait(%s)', 'CALL partexec.resume(%s, wait => false)',
	$$SELECT partexec.start('SELECT 1', after => %s)$$,
	$$SELECT partexec.start('SELECT $1', by => 'groups')$$]) statement;
SELECT relname FROM pg_class
WHERE relnamespace = 'partexec'::regnamespace AND relkind IN ('r', 'v', 'S')
	AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER'
		|| CASE relkind WHEN 'v' THEN '' ELSE ', SELECT' END);
SELECT partexec.forget_runs('0');

-- pg_read_all_stats watches all, and controls none.
SET SESSION AUTHORIZATION regress_monitor;
SELECT owner, count(*) FROM partexec.runs GROUP BY 1;
SELECT count(*) > 0 AS sees_messages FROM partexec.messages;
SELECT error_of(format('SELECT partexec.cancel(%s)', :started));
SELECT partexec.forget_runs('0');
RESET SESSION AUTHORIZATION;

-- Not even pg_write_all_data can forge a row.
GRANT pg_write_all_data TO regress_monitor;
SET SESSION AUTHORIZATION regress_monitor;
UPDATE partexec.run SET owner = 10;
SELECT DISTINCT left(error_of(format('INSERT INTO %s DEFAULT VALUES', oid::regclass)), 5)
FROM pg_class WHERE relnamespace = 'partexec'::regnamespace AND relkind = 'r';
RESET SESSION AUTHORIZATION;

-- Workers need neither the owner's right to connect nor its default to write.
REVOKE CONNECT ON DATABASE :"DBNAME" FROM PUBLIC;
ALTER DATABASE :"DBNAME" SET default_transaction_read_only = on;
SET SESSION AUTHORIZATION regress_bob;
CALL partexec.run('UPDATE items SET n = n + 1', by => partexec.by_value('items', 'grp'));
RESET SESSION AUTHORIZATION;
ALTER DATABASE :"DBNAME" RESET default_transaction_read_only;
GRANT CONNECT ON DATABASE :"DBNAME" TO PUBLIC;
SELECT tenant, sum(n) FROM items GROUP BY 1 ORDER BY 1;

-- Code that the server runs for another role cannot begin a run.
CREATE MATERIALIZED VIEW restricted AS SELECT partexec.start('SELECT 1', by => partexec.whole());

-- The run of a role that is gone cannot go on.
DROP OWNED BY regress_alice, regress_bob, regress_monitor;
DROP ROLE regress_alice, regress_bob, regress_monitor;
CALL partexec.resume(:started, packages => '1');
