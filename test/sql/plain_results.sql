-- A run leaves what plain SQL leaves, whatever lies behind its statements.
\i test/setup.sql
\i test/sql/compare.psql

--
-- Duplicates
--
CALL given($$
	CREATE TABLE contacts (id int PRIMARY KEY, list int, email text, place int);
	INSERT INTO contacts SELECT i, i % 6, 'c' || i % 5 FROM generate_series(1, 80) i;
	CREATE TABLE raw AS SELECT list, email FROM contacts $$);
CALL compare('DELETE FROM contacts WHERE id NOT IN (SELECT max(id) FROM contacts GROUP BY list, email)');
CALL compare('DELETE FROM contacts WHERE id NOT IN (SELECT max(id) FROM contacts GROUP BY list, email)',
	$$partexec.by_value('contacts', 'list')$$);
CALL compare('DELETE FROM contacts a USING contacts b WHERE (a.list, a.email) = (b.list, b.email) AND a.id < b.id');
CALL compare('DELETE FROM contacts a WHERE EXISTS (SELECT FROM contacts b WHERE b.email = a.email AND b.id < a.id)');
CALL compare($$
	WITH numbered AS (SELECT id, row_number() OVER (PARTITION BY email ORDER BY id) n FROM contacts)
	DELETE FROM contacts WHERE id IN (SELECT id FROM numbered WHERE n > 1) $$);
CALL compare('DELETE FROM raw a USING raw b WHERE a = b AND a.ctid > b.ctid');
CALL compare('DELETE FROM raw WHERE ctid NOT IN (SELECT min(ctid) FROM raw GROUP BY list, email)');
CALL compare($$
	UPDATE contacts c SET place = r.n
	FROM (SELECT id, rank() OVER (PARTITION BY list ORDER BY id DESC) n FROM contacts) r WHERE r.id = c.id $$);

-- Each package would delete the rows of all others.  This and the next refusals
-- are each followed by a form that works.
CALL partexec.run($$
	DELETE FROM contacts
	WHERE id NOT IN (SELECT max(id) FROM contacts WHERE partexec.in_package(list) GROUP BY list, email) $$,
	by => partexec.by_value('contacts', 'list'));
SELECT :'SQLSTATE' AS sqlstate, unchanged();
CALL compare($$
	DELETE FROM contacts WHERE partexec.in_package(list)
	AND id NOT IN (SELECT max(id) FROM contacts WHERE partexec.in_package(list) GROUP BY list, email) $$,
	$$partexec.by_value('contacts', 'list')$$);

-- Each package would repeat the second branch.
CALL partexec.run($$
	INSERT INTO raw SELECT list, email FROM contacts WHERE partexec.in_package(list) UNION ALL VALUES (0, 'postmaster') $$,
	by => partexec.by_value('contacts', 'list'));
SELECT :'SQLSTATE' AS sqlstate, unchanged();
CALL compare($$INSERT INTO raw SELECT list, email FROM contacts UNION ALL VALUES (0, 'postmaster')$$,
	$$partexec.by_value('contacts', 'list')$$);

-- Each package would repeat the second statement.
CALL partexec.run($$
	UPDATE contacts SET place = 1 WHERE partexec.in_package(list); UPDATE raw SET list = list + 1 $$,
	by => partexec.by_value('contacts', 'list'));
SELECT :'SQLSTATE' AS sqlstate, unchanged();
CALL compare('UPDATE contacts SET place = 1; UPDATE raw SET list = list + 1', $$partexec.by_value('contacts', 'list')$$);

--
-- Loads
--
CALL given($$
	CREATE TABLE arrivals (id int PRIMARY KEY, week int, boss int, city text);
	INSERT INTO arrivals SELECT i, i % 4, 61 - i, 'city ' || i % 7 FROM generate_series(1, 60) i;
	CREATE TABLE staff (LIKE arrivals INCLUDING INDEXES);
	INSERT INTO staff SELECT i, i % 5, 0, 'old' FROM generate_series(101, 130) i;
	CREATE TABLE cities (name text);
	INSERT INTO cities VALUES ('city 0');
	CREATE TABLE chains (id int, boss_city text);
	CREATE TABLE weeks (week int PRIMARY KEY, n bigint);
	INSERT INTO weeks VALUES (1, 1000);
	CREATE TABLE badges (id serial PRIMARY KEY, city text);
	INSERT INTO badges (city) SELECT 'old' FROM generate_series(1, 30);
	DELETE FROM badges WHERE id <= 15 $$);

-- The statement does not see its own rows, so a new city comes many times.
CALL compare('INSERT INTO cities SELECT city FROM arrivals WHERE NOT EXISTS (SELECT FROM cities WHERE name = city)');
CALL compare('INSERT INTO staff SELECT * FROM arrivals a WHERE NOT EXISTS (SELECT FROM staff s WHERE s.id = a.id)');
CALL compare('INSERT INTO staff SELECT id + 30, week, boss, city FROM staff');
CALL compare($$
	INSERT INTO weeks SELECT week, count(*) FROM arrivals GROUP BY week
	ON CONFLICT (week) DO UPDATE SET n = weeks.n + excluded.n $$);

-- One package's DELETE must not take another's new rows.
\set reload 'DELETE FROM staff USING arrivals a WHERE staff.week = a.week; INSERT INTO staff TABLE arrivals'
CALL compare(:'reload');
CALL compare(:'reload', $$partexec.by_value('arrivals', 'week')$$);
CALL compare(:'reload', $$partexec.by_rows('arrivals', 20)$$);

-- The second statement reads all that the first has written.
\set two_steps 'INSERT INTO staff TABLE arrivals; INSERT INTO chains SELECT a.id, s.city FROM arrivals a JOIN staff s ON s.id = a.boss'
CALL compare(:'two_steps');
CALL compare(:'two_steps', $$partexec.by_rows('arrivals', 20)$$);

-- New rows draw ids that later rows of the source would match.  Which row draws
-- which depends on the plan, so only the cities are compared.
CALL compare($$
	MERGE INTO badges b USING arrivals a ON a.id = b.id
	WHEN MATCHED THEN UPDATE SET city = a.city
	WHEN NOT MATCHED THEN INSERT (city) VALUES (a.city);
	UPDATE badges SET id = -r.n FROM (SELECT id, row_number() OVER (ORDER BY city) n FROM badges) r WHERE r.id = badges.id $$);

-- The order of the rows decides their numbers, and which one is kept.
CALL compare('INSERT INTO badges (city) SELECT city FROM arrivals ORDER BY boss');
CALL compare('INSERT INTO weeks SELECT week, id FROM arrivals ORDER BY boss ON CONFLICT DO NOTHING');

--
-- A slowly changing dimension
--
CALL given($$
	CREATE TABLE feed (code int PRIMARY KEY, price int);
	INSERT INTO feed SELECT i, i % 3 FROM generate_series(11, 70) i;
	CREATE TABLE products (code int, price int, since date, until date, PRIMARY KEY (code, since));
	INSERT INTO products SELECT i, 0, '2020-01-01' FROM generate_series(1, 50) i $$);
CALL compare($$
	UPDATE products p SET until = '2021-01-01' FROM feed f WHERE f.code = p.code AND p.until IS NULL AND f.price <> p.price;
	INSERT INTO products SELECT code, price, '2021-01-01' FROM feed f
	WHERE NOT EXISTS (SELECT FROM products p WHERE p.code = f.code AND p.until IS NULL) $$);
CALL compare($$
	MERGE INTO products p
	USING (SELECT code AS closes, * FROM feed
		   UNION ALL
		   SELECT NULL, f.* FROM feed f JOIN products p USING (code) WHERE p.until IS NULL AND f.price <> p.price) s
	ON p.code = s.closes AND p.until IS NULL
	WHEN MATCHED AND p.price <> s.price THEN UPDATE SET until = '2021-01-01'
	WHEN NOT MATCHED THEN INSERT VALUES (s.code, s.price, '2021-01-01') $$);

--
-- Foreign keys whose actions change what the statement reads
--
CALL given($$
	CREATE TABLE pages (id int PRIMARY KEY);
	CREATE TABLE links (origin int REFERENCES pages ON DELETE CASCADE, goal int REFERENCES pages ON DELETE CASCADE);
	CREATE TABLE tasks (id int PRIMARY KEY, waits_for int REFERENCES tasks ON DELETE SET NULL);
	INSERT INTO pages SELECT generate_series(1, 60);
	INSERT INTO links SELECT id, id + 25 FROM pages WHERE id <= 35;
	INSERT INTO tasks SELECT id, CASE WHEN id > 25 THEN id - 25 END FROM pages $$);
CALL compare('DELETE FROM pages WHERE id NOT IN (SELECT goal FROM links)');
CALL compare('DELETE FROM pages WHERE id NOT IN (SELECT goal FROM links)', $$partexec.by_rows('pages', 20)$$);
CALL compare('DELETE FROM tasks WHERE waits_for IS NULL');

-- A cascade that the statement does not read is no obstacle.
CALL compare('DELETE FROM pages WHERE id % 2 = 0');

--
-- Triggers and rules
--
CALL given($$
	CREATE TABLE rates (id int PRIMARY KEY, percent int, edited boolean);
	INSERT INTO rates SELECT i, 5 FROM generate_series(1, 40) i;
	CREATE TABLE fees (LIKE rates INCLUDING INDEXES);
	INSERT INTO fees TABLE rates;
	CREATE TABLE duties (LIKE rates INCLUDING INDEXES);
	INSERT INTO duties TABLE rates;
	CREATE TABLE journal (id int, percent int);

	CREATE FUNCTION keep_old_version() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN INSERT INTO rates VALUES (OLD.id + 1000, OLD.percent); RETURN NULL; END';
	CREATE TRIGGER history AFTER UPDATE ON rates FOR EACH ROW EXECUTE FUNCTION keep_old_version();
	CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.edited := true; RETURN NEW; END';
	CREATE TRIGGER mark BEFORE UPDATE ON fees FOR EACH ROW EXECUTE FUNCTION mark();
	CREATE RULE record AS ON UPDATE TO duties DO ALSO INSERT INTO journal VALUES (OLD.id, OLD.percent);

	CREATE VIEW fee_changes AS SELECT 0 AS id, 0 AS percent;
	CREATE RULE apply AS ON INSERT TO fee_changes DO INSTEAD UPDATE fees SET percent = NEW.percent WHERE id = NEW.id;
	CREATE FUNCTION note(int, int) RETURNS void LANGUAGE sql AS 'INSERT INTO journal VALUES ($1, $2)';
	CREATE VIEW notes AS SELECT 0 AS id, 0 AS percent;
	CREATE RULE apply AS ON INSERT TO notes DO INSTEAD SELECT note(NEW.id, NEW.percent) $$);

-- The trigger adds rows to the table, which later packages must not update.
CALL compare('UPDATE rates SET percent = percent * 2');
CALL compare('UPDATE rates SET percent = percent * 2', $$partexec.by_rows('rates', 10)$$);

-- One that only changes its own row leaves the packages independent.
CALL compare('UPDATE fees SET percent = percent * 2');
CALL compare('UPDATE duties SET percent = percent * 2 WHERE percent < 10');

-- A rule turns the target's INSERT into something else.
CALL compare('SELECT id, id FROM rates', target => 'fee_changes', plain => 'INSERT INTO fee_changes SELECT id, id FROM rates');
CALL compare('SELECT id, id FROM rates', target => 'fee_changes', atomic => true,
	plain => 'INSERT INTO fee_changes SELECT id, id FROM rates');
CALL compare('SELECT id, id FROM rates', target => 'notes', atomic => true, plain => 'INSERT INTO notes SELECT id, id FROM rates');

--
-- What plain SQL does once
--
CALL given($$
	CREATE TABLE parcels (id int PRIMARY KEY, depot int, tour bigint, label text);
	INSERT INTO parcels SELECT i, i % 4 FROM generate_series(1, 40) i;
	CREATE SEQUENCE tours;
	CREATE TABLE tally AS SELECT 0 AS tours;
	CREATE TABLE shipped (id int);
	CREATE MATERIALIZED VIEW loads AS SELECT depot, count(tour) FROM parcels GROUP BY depot;
	CREATE VIEW labelled AS
		SELECT random() AS label, clock_timestamp() AS printed, id
		FROM (SELECT id FROM parcels UNION ALL SELECT -id FROM parcels) both_ways $$);
CALL compare($$WITH t AS (SELECT nextval('tours')) UPDATE parcels SET tour = t.nextval FROM t$$);
CALL compare($$UPDATE parcels SET tour = (SELECT nextval('tours'))$$, $$partexec.by_value('parcels', 'depot')$$);
CALL compare('WITH t AS (UPDATE tally SET tours = tours + 1 RETURNING tours) UPDATE parcels SET tour = (TABLE t)');
CALL compare($$
	CREATE TEMP TABLE drawn (tour int);
	WITH t AS (UPDATE tally SET tours = tours + 1 RETURNING tours) INSERT INTO drawn TABLE t;
	UPDATE parcels SET tour = (TABLE drawn);
	DROP TABLE drawn $$, $$partexec.by_value('parcels', 'depot')$$);
CALL compare('WITH gone AS (DELETE FROM parcels WHERE depot > 0 RETURNING id) INSERT INTO shipped TABLE gone');

-- A materialized view and a file get all rows, not one package's.
CALL compare('UPDATE parcels SET tour = 1; REFRESH MATERIALIZED VIEW loads');
CALL compare('UPDATE parcels SET tour = 1; REFRESH MATERIALIZED VIEW loads', $$partexec.by_value('parcels', 'depot')$$);
CALL partexec.run('REFRESH MATERIALIZED VIEW loads', by => partexec.by_value('parcels', 'depot'));

SELECT format('COPY (SELECT id FROM parcels) TO %L', file) AS export, file
FROM concat(current_setting('data_directory'), '/plain_results.copy') file \gset
CALL partexec.run(:'export', by => partexec.by_value('parcels', 'depot'));
CALL partexec.run(:'export');
COPY shipped FROM :'file';
SELECT strategy, same_rows('TABLE shipped', 'SELECT id FROM parcels') FROM outcome;

-- A column that differs at each reading is no key.
SET partexec.debug_strategy = split;
CALL partexec.run('TABLE labelled', target => 'printed', mode => 'create');
SELECT same_rows('SELECT id FROM printed', 'SELECT id FROM labelled');
RESET partexec.debug_strategy;

-- A function reads a temporary table that hides a lasting one.
CREATE FUNCTION is_shipped(int) RETURNS boolean LANGUAGE plpgsql STABLE
	AS 'BEGIN RETURN EXISTS (SELECT FROM shipped WHERE id = $1); END';
CREATE TEMP TABLE shipped AS SELECT 7 AS id;
CALL partexec.run($$UPDATE parcels SET label = 'gone' WHERE is_shipped(id)$$);
SELECT count(label) FROM parcels;
CALL partexec.run($$UPDATE parcels SET label = 'gone' WHERE is_shipped(id)$$, in_transaction => true);
SELECT array_agg(id) FROM parcels WHERE label = 'gone';
DROP TABLE pg_temp.shipped;

--
-- Keys that are not the obvious ones
--
CALL given($$
	CREATE TABLE authors (id int PRIMARY KEY);
	INSERT INTO authors SELECT generate_series(1, 40);
	CREATE TABLE books AS SELECT i AS id, 1 + i % 30 AS author FROM generate_series(1, 200) i;
	CREATE TABLE output (author int, books bigint);
	CREATE TABLE documents AS SELECT jsonb_build_object('n', i % 3) AS body FROM generate_series(1, 30) i $$);

-- Only the smaller table can be cut.
CALL compare('INSERT INTO output SELECT a.id, count(b.id) FROM authors a LEFT JOIN books b ON b.author = a.id GROUP BY a.id');

-- On this day, midnight comes twice.
SET timezone = 'America/Havana';
CREATE TABLE ticks AS SELECT timestamptz '2023-11-04 12:00+00' + i * interval '20 min' AS at FROM generate_series(0, 99) i;
CALL partexec.run('SELECT at::date AS day, count(*) FROM ticks GROUP BY 1', by => partexec.by_range('ticks', 'at', '1 day'),
	target => 'days', mode => 'create');
SELECT strategy, packages, same_rows('TABLE days', 'SELECT at::date, count(*) FROM ticks GROUP BY 1') FROM outcome;
SET timezone = 'UTC';
CALL start_over();

-- The only column changes.
CALL compare($$UPDATE documents SET body = jsonb_build_object('was', body)$$);

-- Few rows, which are large.
RESET partexec.debug_package_rows;
CREATE TABLE scans (id int PRIMARY KEY, image text, digest text);
ALTER TABLE scans ALTER image SET STORAGE EXTERNAL;
INSERT INTO scans SELECT i, repeat('x', 100000) FROM generate_series(1, 300) i;
ANALYZE scans;
CALL partexec.run('UPDATE scans SET digest = md5(image)');
SELECT packages > 1 AS in_packages, rows FROM outcome;

DROP SCHEMA example CASCADE;
