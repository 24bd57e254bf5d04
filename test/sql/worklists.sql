-- Worklists: rows are listed once, and packages write them, also much later.
\i test/setup.sql
\i test/sql/compare.psql
SET partexec.debug_strategy = worklist;

CREATE VIEW public.progress AS
	SELECT status, strategy, packages, failed, sqlstate,
		EXISTS (SELECT FROM partexec.worklist WHERE run_id = partexec.last_run()) AS has_list
	FROM outcome;

--
-- Each row once, although the statement moves it
--
CALL given($$
	CREATE TABLE keyed (id int PRIMARY KEY, n int);
	CREATE TABLE keyless (id int, n int);
	CREATE TABLE nullable (id int UNIQUE, n int);
	CREATE TABLE parted (id int, n int) PARTITION BY RANGE (id);
	CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (20);
	CREATE TABLE parted_high PARTITION OF parted DEFAULT;
	INSERT INTO keyed SELECT i, 0 FROM generate_series(1, 40) i;
	INSERT INTO keyless SELECT id % 4, 0 FROM keyed;
	INSERT INTO nullable SELECT CASE WHEN id > 25 THEN id END, 0 FROM keyed;
	INSERT INTO parted TABLE keyed $$);
CALL compare('UPDATE keyed SET id = id + 1000000');
CALL compare('UPDATE keyed SET id = id + 1000000', $$partexec.by_rows('keyed', 10)$$);
CALL compare('UPDATE keyless SET id = id + 1, n = n + 1');
CALL compare('UPDATE nullable SET n = n + 1');
CALL compare('UPDATE parted SET id = id + 15, n = n + 1');
CALL compare('DELETE FROM keyless WHERE id < (SELECT max(id) FROM keyless)');

--
-- The list stays for as long as the run can be resumed
--
ALTER TABLE keyed ADD CONSTRAINT obstacle CHECK (id <> 1000015);
CALL partexec.run('UPDATE keyed SET id = id + 1000000, n = n + 1', on_error => 'return');
TABLE progress;

-- A row that comes later is not on it.
INSERT INTO keyed VALUES (41, 0);
ALTER TABLE keyed DROP CONSTRAINT obstacle;
CALL partexec.resume(partexec.last_run());
TABLE progress;
SELECT n, count(*), min(id), max(id) FROM keyed GROUP BY n ORDER BY n;

-- Forgetting a run removes its list.
ALTER TABLE keyed ADD CONSTRAINT obstacle CHECK (id <> 41 OR n = 0);
CALL partexec.run('UPDATE keyed SET n = n + 1', on_error => 'return');
TABLE progress;
SELECT partexec.forget_runs('0') > 0 AS forgotten;
SELECT count(*) FROM partexec.worklist;

--
-- A table with no key: rows are found by their addresses
--
CREATE PROCEDURE public.fail_last_package() LANGUAGE plpgsql AS $$
BEGIN
	CALL start_over();
	UPDATE keyless SET id = 9, n = 99 WHERE ctid = '(0,40)';
	ALTER TABLE keyless ADD CONSTRAINT obstacle CHECK (n < 100);
	COMMIT;
	CALL partexec.run('UPDATE keyless SET n = n + 1', on_error => 'return');
	ALTER TABLE keyless DROP CONSTRAINT obstacle;
END $$;
CALL fail_last_package();
TABLE progress;
VACUUM keyless;
CALL partexec.resume(partexec.last_run());
SELECT n, count(*) FROM keyless GROUP BY n ORDER BY n;

-- A row has moved, and VACUUM has removed its trace.
CALL fail_last_package();
UPDATE keyless SET id = 10 WHERE id = 9;
DO $$
BEGIN
	-- A snapshot of autovacuum would keep the old version.
	WHILE EXISTS (SELECT FROM pg_stat_activity
				  WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_xmin IS NOT NULL) LOOP
		PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
	END LOOP;
END $$;
VACUUM keyless;
CALL partexec.resume(partexec.last_run());
TABLE progress;
SELECT n, count(*) FROM keyless GROUP BY n ORDER BY n;

-- After a rewrite, no address is good.
CALL fail_last_package();
VACUUM FULL keyless;
\set VERBOSITY sqlstate
CALL partexec.resume(partexec.last_run());
\set VERBOSITY default
SELECT n, count(*) FROM keyless GROUP BY n ORDER BY n;

-- With a key, a rewrite does no harm.
ALTER TABLE keyed ADD CONSTRAINT obstacle CHECK (id <> 15 OR n = 0);
CALL partexec.run('UPDATE keyed SET n = n + 1', on_error => 'return');
ALTER TABLE keyed DROP CONSTRAINT obstacle;
VACUUM FULL keyed;
CALL partexec.resume(partexec.last_run());
SELECT n, count(*) FROM keyed GROUP BY n;

--
-- A resumed DELETE looks again.  A pin on a row makes its package fail.
--
CALL given($$
	CREATE TABLE members (id int PRIMARY KEY, email text);
	CREATE TABLE loans (member int);
	CREATE TABLE pins (member int REFERENCES members);
	INSERT INTO members SELECT i, 'm' || i % 20 FROM generate_series(1, 60) i;
	INSERT INTO loans VALUES (1), (2);
	INSERT INTO pins VALUES (25), (45) $$);

-- Member 25 borrows something after being listed as idle.
CALL partexec.run('DELETE FROM members m WHERE NOT EXISTS (SELECT FROM loans WHERE member = m.id)', on_error => 'return');
TABLE progress;
DELETE FROM pins;
INSERT INTO loans VALUES (25);
CALL partexec.resume(partexec.last_run());
SELECT array_agg(id ORDER BY id) FROM members;

-- Of 5, 25 and 45, the first was to stay.  Somebody deletes it, so the second does.
CALL start_over();
CALL partexec.run('DELETE FROM members a USING members b WHERE a.email = b.email AND a.id > b.id', on_error => 'return');
TABLE progress;
DELETE FROM pins;
DELETE FROM members WHERE id = 5;
CALL partexec.resume(partexec.last_run());
SELECT count(*), count(DISTINCT email) AS emails, min(id) FILTER (WHERE email = 'm5') AS kept FROM members;

-- The same if it has got another email, and by another idiom.
CALL start_over();
CALL partexec.run('DELETE FROM members WHERE id NOT IN (SELECT min(id) FROM members GROUP BY email)', on_error => 'return');
DELETE FROM pins;
UPDATE members SET email = 'new' WHERE id = 5;
CALL partexec.resume(partexec.last_run());
SELECT count(*), count(DISTINCT email) AS emails, min(id) FILTER (WHERE email = 'm5') AS kept FROM members;

-- The run's own deletions do not count as a change.
CALL start_over();
CALL partexec.run('DELETE FROM members WHERE id > (SELECT avg(id) FROM members)', on_error => 'return');
TABLE progress;
DELETE FROM pins;
CALL partexec.resume(partexec.last_run());
SELECT count(*), max(id) FROM members;

--
-- What must not be left half done
--
CALL given($$
	CREATE TABLE readings (id int PRIMARY KEY, sensor int, value int);
	CREATE TABLE latest (sensor int PRIMARY KEY, value int);
	CREATE TABLE ranking (place serial, id int);
	INSERT INTO readings SELECT i, i % 25, i * 37 % 101 FROM generate_series(1, 75) i;
	INSERT INTO latest SELECT i, -1 FROM generate_series(0, 4) i $$);
CALL partexec.run('TRUNCATE latest; INSERT INTO latest SELECT id, 1 / (id - 70) FROM readings', on_error => 'return');
SELECT strategy, sqlstate, unchanged() FROM outcome;

-- The order decides.
CALL compare('INSERT INTO ranking (id) SELECT id FROM readings ORDER BY value DESC');
CALL compare('INSERT INTO latest SELECT sensor, value FROM readings ORDER BY id DESC ON CONFLICT DO NOTHING');

-- A row is met twice, by rows that lie far apart.
\set upsert 'INSERT INTO latest SELECT sensor, value FROM readings ON CONFLICT (sensor) DO UPDATE SET value = excluded.value'
\set merge 'MERGE INTO latest l USING readings r ON l.sensor = r.sensor WHEN MATCHED THEN UPDATE SET value = r.value'
SELECT left(error_of(:'upsert'), 5) AS upsert, left(error_of(:'merge'), 5) AS merge;
CALL partexec.run(:'upsert', on_error => 'return');
SELECT strategy, sqlstate, unchanged() FROM outcome;
CALL partexec.run(:'merge', on_error => 'return');
SELECT strategy, sqlstate, unchanged() FROM outcome;

-- Constraints that hold only when the whole statement is done
CALL given($$
	CREATE TABLE folders (id int PRIMARY KEY, parent int REFERENCES folders);
	CREATE TABLE copies (id int PRIMARY KEY, parent int REFERENCES copies);
	CREATE TABLE seats (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE);
	INSERT INTO folders SELECT i, nullif(i + 1, 41) FROM generate_series(1, 40) i;
	INSERT INTO seats SELECT id, id FROM folders $$);
CALL compare('DELETE FROM folders WHERE id < 35');
CALL compare('INSERT INTO copies TABLE folders');
CALL compare('UPDATE folders SET id = id + 100, parent = parent + 100');
CALL compare('UPDATE seats SET seat = 41 - seat');
CALL partexec.run('UPDATE seats SET seat = 41 - seat', by => partexec.by_rows('seats', 10));
CALL partexec.run('DELETE FROM folders WHERE id < 35', by => partexec.by_rows('folders', 10));
SELECT unchanged();

--
-- Row security
--
CREATE ROLE regress_list_owner;
CREATE ROLE regress_list_stranger;
CREATE ROLE regress_list_reader IN ROLE pg_read_all_data;
CALL given($$
	CREATE TABLE notes (id int PRIMARY KEY, author name, body text);
	CREATE TABLE excerpts (id int CONSTRAINT obstacle CHECK (id <> 2), body text);
	INSERT INTO notes SELECT i, CASE i % 2 WHEN 0 THEN 'regress_list_owner' END, 'note ' || i
		FROM generate_series(1, 60) i;
	ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON notes USING (author = current_user);
	GRANT USAGE ON SCHEMA example TO PUBLIC;
	GRANT ALL ON notes, excerpts TO regress_list_owner $$);
SET ROLE regress_list_owner;
CALL partexec.run('INSERT INTO excerpts SELECT id, body FROM notes', on_error => 'return');
SELECT error_of('TABLE partexec.worklist');
SET ROLE regress_list_stranger;
SELECT error_of('TABLE partexec.worklist');
SELECT left(error_of('CALL partexec.resume(partexec.last_run(), wait => false)'), 5) AS resume;
SET ROLE regress_list_reader;
SELECT count(*) > 0 AS has_list, max(length(rows::text)) AS shown FROM partexec.worklist WHERE run_id = partexec.last_run();
RESET ROLE;
TABLE progress;

-- The list is no substitute for a privilege.
ALTER TABLE excerpts DROP CONSTRAINT obstacle;
REVOKE INSERT ON excerpts FROM regress_list_owner;
SET ROLE regress_list_owner;
CALL partexec.resume(partexec.last_run());
RESET ROLE;
TABLE progress;
GRANT INSERT ON excerpts TO regress_list_owner;
SET ROLE regress_list_owner;
CALL partexec.resume(partexec.last_run());
SELECT count(*), same_rows('TABLE excerpts', 'SELECT id, body FROM notes') FROM excerpts;
RESET ROLE;

-- A listed row that has passed to another author is left alone.
ALTER TABLE notes ADD CONSTRAINT obstacle CHECK (id <> 2 OR body <> 'edited');
SET ROLE regress_list_owner;
CALL partexec.run($$UPDATE notes SET body = 'edited'$$, on_error => 'return');
RESET ROLE;
TABLE progress;
ALTER TABLE notes DROP CONSTRAINT obstacle;
UPDATE notes SET author = 'regress_list_stranger' WHERE id = 2;
SET ROLE regress_list_owner;
CALL partexec.resume(partexec.last_run());
RESET ROLE;
SELECT author, count(*), count(*) FILTER (WHERE body = 'edited') AS edited FROM notes GROUP BY 1 ORDER BY 1;

DROP SCHEMA example CASCADE;
DROP ROLE regress_list_owner, regress_list_stranger, regress_list_reader;
