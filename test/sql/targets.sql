-- The forms of "target", and what its modes delete under each strategy.
\i test/setup.sql
\i test/sql/compare.psql

CALL given($$
	CREATE TABLE trips (id int PRIMARY KEY, line int, km int);
	INSERT INTO trips SELECT i, 1 + i % 20, i FROM generate_series(1, 100) i;
	CREATE TABLE past_trips AS TABLE trips;
	CREATE TABLE lines (note text DEFAULT 'new', km bigint, line int);
	CREATE TABLE by_code (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, line int UNIQUE, km bigint, note text);
	INSERT INTO by_code (line, km, note) SELECT i, 0, 'old' FROM generate_series(1, 25) i;
	CREATE TABLE by_line (line int UNIQUE NULLS NOT DISTINCT, km bigint, note text);
	INSERT INTO by_line VALUES (NULL, 0, 'old'), (2, 0, 'old'), (99, 0, 'old');
	CREATE TABLE two_keys (line int UNIQUE, km bigint UNIQUE) $$);
\set sums 'SELECT line, sum(km) FROM trips GROUP BY line'
\set by_line 'partexec.by_hash(''trips'', ''line'', 3)'

--
-- Column lists
--
CALL compare(:'sums', target => 'lines (line, km)', plain => 'INSERT INTO lines (line, km) ' || :'sums');
CALL compare(:'sums', :'by_line', target => 'example."lines"(LINE,"km")', mode => 'replace',
	plain => 'INSERT INTO lines (line, km) ' || :'sums');
CALL partexec.run(:'sums', target => 'lines (line, miles)');
CALL partexec.run(:'sums', target => 'lines (line, line)');
CALL partexec.run(:'sums', target => 'lines (line)');
CALL partexec.run(:'sums', target => 'lines (line, km, note)');
CALL partexec.run(:'sums', target => 'lines (line, km');
SELECT unchanged();

--
-- RETURNING
--
CALL compare('DELETE FROM trips WHERE km > 30 RETURNING line, km', target => 'lines (line, km)',
	plain => 'WITH r AS (DELETE FROM trips WHERE km > 30 RETURNING line, km) INSERT INTO lines (line, km) TABLE r');
CALL compare('UPDATE trips SET km = -km RETURNING line, km', :'by_line', target => 'lines (line, km)',
	plain => 'WITH r AS (UPDATE trips SET km = -km RETURNING line, km) INSERT INTO lines (line, km) TABLE r');
CALL compare('INSERT INTO past_trips TABLE trips RETURNING id', target => 'added', mode => 'create',
	plain => 'INSERT INTO past_trips TABLE trips; CREATE TABLE added AS SELECT id FROM trips');
CALL partexec.run('DELETE FROM trips', target => 'lines');
SELECT unchanged();

--
-- upsert, by the one unique key that the columns fill
--
CALL compare(:'sums', target => 'by_code (line, km)', mode => 'upsert',
	plain => 'INSERT INTO by_code (line, km) ' || :'sums' || ' ON CONFLICT (line) DO UPDATE SET km = excluded.km');
CALL compare('SELECT nullif(line, 1), sum(km) FROM trips GROUP BY 1', target => 'by_line', mode => 'upsert',
	plain => 'INSERT INTO by_line SELECT nullif(line, 1), sum(km) FROM trips GROUP BY 1 ON CONFLICT (line) DO UPDATE SET km = excluded.km');

-- There are two such keys, or none.
CALL partexec.run(:'sums', target => 'two_keys', mode => 'upsert');
CALL partexec.run(:'sums', target => 'lines (line, km)', mode => 'upsert');
SELECT unchanged();

-- A key comes twice.
CALL partexec.run('SELECT line, km FROM trips', target => 'by_line', mode => 'upsert', on_error => 'return');
SELECT status, sqlstate FROM outcome;

--
-- create makes partitions only for the user's packages
--
CALL start_over();
CALL compare(:'sums', target => 'made', mode => 'create', plain => 'CREATE TABLE made AS ' || :'sums');
SET partexec.debug_strategy = split;
CALL partexec.run(:'sums', target => 'made_by_split', mode => 'create');
SELECT strategy, packages > 1 AS in_packages FROM outcome;
SET partexec.debug_strategy = worklist;
CALL partexec.run(:'sums', target => 'made_by_worklist', mode => 'create');
RESET partexec.debug_strategy;
CALL partexec.run(:'sums', by => :by_line, target => 'made_with_by', mode => 'create');
SELECT relname, relkind, same_rows('TABLE ' || relname, :'sums') FROM pg_class
WHERE relname LIKE 'made%' AND NOT relispartition ORDER BY 1;

--
-- purge
--
CALL given($$
	CREATE TABLE deliveries (id int PRIMARY KEY, bin int, n int);
	INSERT INTO deliveries SELECT i, i % 4, 1 FROM generate_series(1, 40) i;
	CREATE TABLE old_deliveries AS TABLE deliveries;
	CREATE TABLE shelf AS SELECT i AS id, i % 4 AS bin, 50 AS n FROM generate_series(1, 45) i;
	CREATE VIEW shelf_view AS TABLE shelf;
	CREATE FUNCTION on_shelf(int) RETURNS int LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN (SELECT n FROM shelf WHERE id = $1); END';
	CREATE FUNCTION looked_up(int) RETURNS int LANGUAGE plpgsql STABLE
		AS 'DECLARE n int; BEGIN EXECUTE ''SELECT n FROM shelf WHERE id = '' || $1 INTO n; RETURN n; END';

	CREATE VIEW front AS SELECT DISTINCT * FROM shelf;
	CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS '
	BEGIN
		DELETE FROM shelf WHERE id = OLD.id;
		INSERT INTO shelf SELECT NEW.* WHERE NEW.id IS NOT NULL;
		RETURN coalesce(NEW, OLD);
	END';
	CREATE TRIGGER pass_on INSTEAD OF INSERT OR DELETE ON front FOR EACH ROW EXECUTE FUNCTION pass_on() $$);
\set by_bin 'partexec.by_value(''deliveries'', ''bin'')'

-- With a mask, all is emptied, and the masked rows are written.
\set masked 'DELETE FROM shelf; INSERT INTO shelf SELECT * FROM deliveries WHERE bin IN (1, 2)'
CALL compare('TABLE deliveries', target => 'shelf', mode => 'purge', mask => 'SELECT generate_series(1, 2) AS bin', plain => :'masked');
CALL compare('TABLE deliveries', :'by_bin', target => 'shelf', mode => 'purge', mask => 'SELECT generate_series(1, 2) AS bin', plain => :'masked');

-- The query reads the target: itself, in a view, in functions, and beneath triggers.
\set restocked 'DELETE FROM shelf WHERE id > 40; UPDATE shelf SET n = 51'
CALL compare('SELECT id, bin, n + 1 FROM shelf WHERE id <= 40', target => 'shelf', mode => 'purge', plain => :'restocked');
CALL compare('SELECT id, d.bin, d.n + s.n FROM deliveries d JOIN shelf_view s USING (id)', :'by_bin',
	target => 'shelf', mode => 'purge', plain => :'restocked');
CALL compare('SELECT id, bin, n + on_shelf(id) FROM deliveries', target => 'shelf', mode => 'purge', plain => :'restocked');
CALL compare('SELECT id, bin, n + looked_up(id) FROM deliveries', target => 'shelf', mode => 'purge', plain => :'restocked');
CALL compare('SELECT id, bin, n + 1 FROM shelf WHERE id <= 40', target => 'front', mode => 'purge', plain => :'restocked');

-- An earlier statement does, in the WITH clause of a MERGE.
CALL compare($$
	CREATE TEMP TABLE counted (LIKE shelf);
	WITH present AS (SELECT * FROM shelf WHERE id <= 40)
	MERGE INTO counted c USING present p ON c.id = p.id WHEN NOT MATCHED THEN INSERT VALUES (p.id, p.bin, p.n + 1);
	TABLE counted $$, target => 'shelf', mode => 'purge', plain => :'restocked');

-- A refused run has not purged.
CALL partexec.run('TABLE old_deliveries', by => :by_bin, target => 'shelf', mode => 'purge');
CALL partexec.run('SELECT * FROM deliveries WHERE partexec.in_package(bin) UNION ALL VALUES (0, 0, 0)', by => :by_bin,
	target => 'shelf', mode => 'purge');
SELECT unchanged();

CALL partexec.run('TABLE deliveries', target => 'shelf', mode => 'purge');
SELECT rows, rows_deleted FROM outcome;

--
-- replace
--
CALL given($$
	CREATE TABLE postings (id int PRIMARY KEY, account int, amount int);
	INSERT INTO postings SELECT i, 1 + i % 30, i FROM generate_series(1, 90) i;
	CREATE TABLE balances (account int PRIMARY KEY, total bigint);
	INSERT INTO balances SELECT i, -1 FROM generate_series(11, 30) i $$);

-- Runs a replace under each strategy, and reports what it has deleted and kept.
CREATE PROCEDURE public.replace_balances(query text, others text DEFAULT 'error', strays int[] DEFAULT '{}')
LANGUAGE plpgsql AS $$
DECLARE
	preferred text;
BEGIN
	FOREACH preferred IN ARRAY '{split,worklist,whole}'::text[] LOOP
		CALL start_over();
		INSERT INTO balances SELECT unnest(strays), -1;
		PERFORM set_config('partexec.debug_strategy', preferred, false);
		COMMIT;
		CALL partexec.run(query, target => 'balances', mode => 'replace', others => others, workers => 2);
		RAISE INFO '%', (SELECT format('preferring %s: deleted %s, written %s, right: %s, kept: {%s}',
			preferred, rows_deleted, rows,
			same_rows('SELECT * FROM balances WHERE total <> -1', query),
			(SELECT string_agg(account::text, ',' ORDER BY account) FROM balances WHERE total = -1)) FROM outcome);
	END LOOP;
	RESET partexec.debug_strategy;
END $$;
\set balances 'SELECT account, sum(amount) FROM postings GROUP BY account'
CALL replace_balances(:'balances');
SELECT array_agg(DISTINCT strategy) @> '{split,whole}' AS strategies_differ FROM partexec.runs WHERE target = 'example.balances';

-- Account 77 is not in the source.
CALL replace_balances(:'balances', 'skip', '{77}');
CALL replace_balances(:'balances', 'include', '{77}');
CALL replace_balances(:'balances', 'error', '{77}');
SELECT count(*) FROM balances WHERE total = -1;

-- What the WHERE on the key excludes is "others" too.
\set low_accounts 'SELECT account, sum(amount) FROM postings WHERE account <= 25 GROUP BY account'
CALL replace_balances(:'low_accounts', 'skip');
CALL replace_balances(:'low_accounts', 'include');
CALL replace_balances(:'low_accounts');
SELECT count(*) FROM balances WHERE total = -1;

-- A condition on anything else replaces a slice by nothing.
CALL replace_balances('SELECT account, sum(amount) FROM postings WHERE amount < 20 GROUP BY account', 'skip', '{77}');
CALL replace_balances(:'balances' || ' HAVING sum(amount) > 150', 'skip', '{77}');

-- This query cannot be split.
\set ranks 'SELECT account, rank() OVER (ORDER BY sum(amount)) FROM postings GROUP BY account'
CALL replace_balances(:'ranks', 'skip', '{77}');

-- With the user's packages, a split and a worklist delete the same.
CALL start_over();
INSERT INTO balances VALUES (77, -1);
CALL partexec.run(:'balances', by => partexec.by_range('postings', 'account', 20),
	target => 'balances', mode => 'replace', others => 'skip');
SELECT strategy, packages, rows, rows_deleted, (SELECT array_agg(account) FROM balances WHERE total = -1) AS kept FROM outcome;
CALL start_over();
INSERT INTO balances VALUES (77, -1);
CALL partexec.run(:'ranks', by => partexec.by_range('postings', 'account', 20),
	target => 'balances', mode => 'replace', others => 'skip');
SELECT strategy, packages, rows, rows_deleted, (SELECT array_agg(account) FROM balances WHERE total = -1) AS kept FROM outcome;

DROP SCHEMA example CASCADE;
