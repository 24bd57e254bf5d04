-- Ways in which one package could meet another's work that a statement does not show.
\i test/setup.sql
\i test/plain.sql
\set VERBOSITY terse
SET partexec.debug_package_rows = 5;
SET partexec.debug_strategy = 'split';

CREATE TABLE counts (id int PRIMARY KEY, n int, note text);
INSERT INTO counts SELECT i, i FROM generate_series(1, 20) AS i;
ANALYZE counts;

-- A function is reached as a default, as part of an aggregate, by an operator, or like a column.
CREATE FUNCTION total(bigint DEFAULT 0, int DEFAULT 0) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT sum(n) FROM counts';
CREATE FUNCTION as_default(bigint DEFAULT total()) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT $1';
CREATE AGGREGATE as_aggregate(int) (SFUNC = total, STYPE = bigint);
CREATE OPERATOR <+> (FUNCTION = total, LEFTARG = bigint, RIGHTARG = int);
CREATE FUNCTION as_operator() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT 0::bigint <+> 0';
CREATE FUNCTION of_all(counts) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT total()';
CREATE FUNCTION as_column(r counts) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT r.of_all';
CREATE PROCEDURE set_all(value text) LANGUAGE plpgsql AS $$
BEGIN
	UPDATE counts SET n = id;
	CALL partexec.run('UPDATE counts SET n = ' || value, workers => 1);
	RAISE INFO '%', (SELECT array_agg(DISTINCT n) FROM counts);
END $$;
CALL set_all('as_default()');
CALL set_all('(SELECT as_aggregate(i) FROM generate_series(1, id) AS i)');
CALL set_all('as_operator()');
CALL set_all('as_column(counts)');

-- Two parents hold the rows of one child.
CREATE TABLE mother (id int PRIMARY KEY, n int);
CREATE TABLE father (n int);
CREATE TABLE child () INHERITS (mother, father);
INSERT INTO mother SELECT i, i FROM generate_series(1, 20) AS i;
ANALYZE mother;
CALL partexec.run('WITH moved AS (DELETE FROM ONLY mother RETURNING *) INSERT INTO child SELECT * FROM moved ORDER BY n');
ANALYZE mother, father, child;
CALL partexec.run('UPDATE mother SET n = (SELECT sum(n) FROM father)', workers => 1);
SELECT n, count(*) FROM child GROUP BY n;

-- One statement leaves something in the connection for the next.
CREATE FUNCTION sign_in(text) RETURNS text LANGUAGE sql AS $$SELECT set_config('app.clerk', $1, false)$$;
CALL partexec.run($$SELECT sign_in('first'); UPDATE counts SET note = current_setting('app.clerk', true)$$);
SELECT DISTINCT note FROM counts;
CREATE TABLE batches (id serial);
CREATE FUNCTION batch() RETURNS bigint LANGUAGE sql AS $$SELECT currval('batches_id_seq')$$;
CALL partexec.run('INSERT INTO batches DEFAULT VALUES; UPDATE counts SET n = batch()');
SELECT DISTINCT n FROM counts;
CALL partexec.run('CREATE TEMP VIEW low AS SELECT id FROM counts WHERE id < 4; INSERT INTO batches SELECT -id FROM low');
SELECT count(*) FROM batches;

-- BEGIN and COMMIT around a script make it all or nothing.
CALL partexec.run('BEGIN; DELETE FROM batches; UPDATE counts SET n = 1 / (id - 20); COMMIT', on_error => 'return');
SELECT strategy, sqlstate, (SELECT count(*) FROM batches) FROM partexec.runs WHERE run_id = partexec.last_run();

-- A right that a later statement lacks shows before the first one runs.
CREATE ROLE regress_partexec_loader;
GRANT ALL ON batches TO regress_partexec_loader;
SET ROLE regress_partexec_loader;
CALL partexec.run('DELETE FROM batches; INSERT INTO batches SELECT id FROM counts');
RESET ROLE;
SELECT count(*) FROM batches;
DROP OWNED BY regress_partexec_loader;
DROP ROLE regress_partexec_loader;

-- An audit trigger sees whether a cascade has come before the row's own change.
CREATE TABLE nodes (id int PRIMARY KEY, parent int REFERENCES nodes ON UPDATE CASCADE, rank int);
INSERT INTO nodes SELECT i, nullif(i - 1, 0), i FROM generate_series(1, 20) AS i;
ANALYZE nodes;
CREATE TABLE audit (id int);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (OLD.id); RETURN NULL; END';
CREATE TRIGGER audit AFTER UPDATE ON nodes FOR EACH ROW EXECUTE FUNCTION audit();
CALL partexec.run('UPDATE nodes SET id = id + 100', workers => 1);
SELECT count(*) FILTER (WHERE id < 100) AS own, count(*) FILTER (WHERE id > 100) AS cascaded FROM audit;
DROP TRIGGER audit ON nodes;
TRUNCATE audit;
CREATE RULE audit AS ON UPDATE TO nodes WHERE OLD.id = NEW.id DO ALSO INSERT INTO audit VALUES (OLD.id);
CALL partexec.run('UPDATE nodes SET id = id + 100', workers => 1);
SELECT count(*), min(id) FROM audit;

-- The trigger that deletes from one slice of a view reaches the rows of another.
CREATE TABLE seats (guest int, bench int);
INSERT INTO seats VALUES (1, 2), (2, 1);
CREATE VIEW seating AS TABLE seats OFFSET 0;
CREATE FUNCTION seat() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF TG_OP = 'DELETE' THEN
		DELETE FROM seats WHERE guest = OLD.guest;
		RETURN OLD;
	END IF;
	INSERT INTO seats VALUES (NEW.*);
	RETURN NEW;
END $$;
CREATE TRIGGER seat INSTEAD OF INSERT OR DELETE ON seating FOR EACH ROW EXECUTE FUNCTION seat();
CREATE TABLE benches AS SELECT generate_series(1, 2) AS bench;
CALL partexec.run('SELECT bench, bench FROM benches', partexec.by_value('benches', 'bench'),
	target => 'seating', mode => 'replace', workers => 1);
SELECT * FROM seats ORDER BY guest;

SET partexec.debug_strategy = 'worklist';

-- A condition with a volatile function is tested again on a row that has changed since it was listed.
CREATE TABLE leases AS SELECT i AS id, now() - interval '1 hour' AS until FROM generate_series(1, 20) AS i;
ALTER TABLE leases ADD PRIMARY KEY (id);
ANALYZE leases;
CREATE TABLE holds (id int REFERENCES leases);
INSERT INTO holds VALUES (19);
CALL partexec.run('DELETE FROM leases WHERE until < clock_timestamp()', on_error => 'return');
DELETE FROM holds;
UPDATE leases SET until = 'infinity' WHERE id = 19;
CALL partexec.resume(partexec.last_run());
TABLE leases;

-- These values would not be read back from a list.
CREATE DOMAIN known AS int NOT NULL;
CREATE TABLE codes (id int, code known);
CREATE TABLE odd_values (codes known[], function regproc);
CALL partexec.run('INSERT INTO odd_values (codes) SELECT ARRAY[code] FROM counts LEFT JOIN codes USING (id) ORDER BY id');
CALL partexec.run($$INSERT INTO odd_values (function) SELECT 'abs(int)'::regprocedure::regproc FROM counts ORDER BY id$$);
SELECT count(codes) AS codes, count(function) AS functions FROM odd_values;

-- A resumed DELETE spares a row that is needed by now, however the statement asks for that.
CREATE TABLE members (id int PRIMARY KEY, club int);
CREATE TABLE visits (member int);
CREATE TABLE fees (member int REFERENCES members);
CREATE FUNCTION has_visited(int) RETURNS boolean LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM visits WHERE member = $1)';
CREATE PROCEDURE interrupted(statement text, meanwhile text DEFAULT 'INSERT INTO visits VALUES (19)') LANGUAGE plpgsql AS $$
BEGIN
	TRUNCATE members, visits, fees;
	INSERT INTO members SELECT i, i % 10 FROM generate_series(1, 20) AS i;
	INSERT INTO fees VALUES (19);
	ANALYZE members;
	CALL partexec.run(statement, on_error => 'return');
	EXECUTE meanwhile;
	DELETE FROM fees;
	CALL partexec.resume(partexec.last_run());
	RAISE INFO '%', (SELECT array_agg(id) FROM members WHERE id > 10);
END $$;
CALL interrupted('WITH seen AS (TABLE visits) DELETE FROM members WHERE NOT EXISTS (SELECT FROM seen WHERE member = id)');
CALL interrupted('DELETE FROM members USING members m LEFT JOIN visits ON member = m.id WHERE m.id = members.id AND member IS NULL');
CALL interrupted('DELETE FROM members USING (SELECT generate_series(1, 20) EXCEPT TABLE visits) AS absent (i) WHERE i = id');
CALL interrupted('DELETE FROM members WHERE NOT has_visited(id)');
CALL interrupted('MERGE INTO members USING (SELECT id, rank() OVER (PARTITION BY club ORDER BY id) FROM members) AS r
	ON r.id = members.id AND rank > 1 WHEN MATCHED THEN DELETE', 'DELETE FROM members WHERE id = 9');

-- An outer join keeps the rows of its other side in every package.
SELECT refusal('INSERT INTO visits SELECT bench FROM benches LEFT JOIN seats USING (bench)
	LEFT JOIN counts ON id = bench AND partexec.in_package(id)', $$by => partexec.by_value('counts', 'id')$$);

-- Under replace, a condition on the key counts also where it names the other side of a join.
CREATE TABLE sizes AS SELECT bench, 0 AS size FROM seats;
CALL partexec.run('SELECT s.bench, count(*) FROM seats s JOIN benches b ON b.bench = s.bench WHERE b.bench < 2 GROUP BY 1',
	target => 'sizes', mode => 'replace', others => 'skip');
SELECT * FROM sizes ORDER BY bench;

-- A function that cannot be read may ask for the package.  If it does not, that shows even with no keys.
CREATE TABLE nothing (k int);
CREATE FUNCTION opaque() RETURNS int STABLE LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT'; RETURN 1; END$$;
SELECT refusal('INSERT INTO nothing SELECT opaque() FROM benches', $$by => partexec.by_value('nothing', 'k')$$);

-- A trigger that moves new rows to another slice is seen before any slice is replaced.
CREATE FUNCTION first_bench() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.bench := 1; RETURN NEW; END';
CREATE TRIGGER first_bench BEFORE INSERT ON sizes FOR EACH ROW EXECUTE FUNCTION first_bench();
SELECT refusal('SELECT bench, 0 FROM benches', $$partexec.by_value('benches', 'bench'), target => 'sizes', mode => 'replace'$$);
