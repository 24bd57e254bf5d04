-- Runs that could lose rows, or repeat them, in ways that their statement hides.
\i test/setup.sql
\i test/plain.sql
SET client_min_messages = warning;
\set VERBOSITY terse

CREATE TABLE items (id int PRIMARY KEY, k text, x int);
CREATE PROCEDURE refill() LANGUAGE sql
	AS $$TRUNCATE items; INSERT INTO items SELECT n, 'k' || n % 3, 1 FROM generate_series(1, 30) n$$;
CREATE VIEW state AS SELECT count(*), min(x), max(x) FROM items;
SELECT FROM partexec.create_partitioning('keys', partexec.by_value('items', 'k'));
CALL refill();

-- A volatile function reads the slice that is being replaced.
CREATE FUNCTION raised(key text) RETURNS SETOF items LANGUAGE sql AS 'SELECT id, k, x + 1 FROM items WHERE k = key';
CALL partexec.run('SELECT * FROM raised($1)', 'keys', target => 'items', mode => 'replace');
TABLE state;
CREATE TABLE key_list AS SELECT DISTINCT k FROM items;
CALL partexec.run('SELECT * FROM raised($1)', partexec.by_value('key_list', 'k'), target => 'items', mode => 'replace');
TABLE state;

CREATE FUNCTION wrapped(key text) RETURNS SETOF items LANGUAGE plpgsql STABLE AS 'BEGIN RETURN QUERY SELECT * FROM raised(key); END';
CALL partexec.run('SELECT * FROM wrapped($1)', partexec.by_value('key_list', 'k'), target => 'items', mode => 'replace');
TABLE state;

-- purge, where the target is read beneath a view, by an earlier statement or by a function.
CREATE VIEW same AS TABLE items;
CALL partexec.run('TABLE items', 'keys', mode => 'purge', target => 'same');
CALL partexec.run('CREATE TEMP TABLE part AS TABLE items; TABLE part', 'keys', mode => 'purge', target => 'items');
CALL partexec.run('CREATE TEMP TABLE part (LIKE key_list); INSERT INTO part VALUES ($1); SELECT same.* FROM same JOIN part USING (k)',
	'keys', mode => 'purge', target => 'items');
CALL partexec.run('SELECT * FROM raised($1)', 'keys', mode => 'purge', target => 'items');
CALL partexec.run('CREATE TEMP TABLE part AS TABLE key_list; WITH items AS (TABLE items) SELECT items.* FROM items JOIN part USING (k)',
	partexec.by_value('key_list', 'k'), mode => 'purge', target => 'items');
TABLE state;

-- replace without "by" treats the keys that the source lacks as others.
CREATE TABLE december AS SELECT date '2024-12-01' AS month, 5 AS amount;
CREATE TABLE year AS SELECT make_date(2024, m, 1) AS month, 1::bigint AS amount FROM generate_series(1, 12) m;
\set totals 'SELECT month, sum(amount) FROM december GROUP BY month'
SELECT refusal(:'totals', $$target => 'year', mode => 'replace'$$) LIKE '23514:%' AS refused;
CALL partexec.run(:'totals', target => 'year', mode => 'replace', others => 'skip');
SELECT count(*), sum(amount) FROM year;
CALL partexec.run(:'totals', target => 'year', mode => 'replace', others => 'include');
CALL partexec.run(:'totals', target => 'year', mode => 'replace');
SELECT count(*), sum(amount) FROM year;

-- And so are the target's rows that no partition of the source would take.
CREATE TABLE low (n int) PARTITION BY RANGE (n);
CREATE TABLE low_0 PARTITION OF low FOR VALUES FROM (0) TO (10);
INSERT INTO low VALUES (1);
CREATE TABLE any_n AS SELECT 50 AS n;
SELECT refusal('TABLE low', $$partexec.by_partition('low'), target => 'any_n', mode => 'replace'$$);
CALL partexec.run('TABLE low', partexec.by_partition('low'), target => 'any_n', mode => 'replace', others => 'include');
TABLE any_n;

-- in_package in a view that is only looked into does not select the statement's rows.
CALL refill();
CREATE TABLE sums (k text PRIMARY KEY, x bigint);
CREATE VIEW own_sums AS SELECT * FROM sums WHERE partexec.in_package(k);
CALL partexec.run('UPDATE items SET x = x + 1 WHERE k NOT IN (SELECT k FROM own_sums)', 'keys');
TABLE state;
CALL partexec.run('WITH own AS (TABLE own_sums) UPDATE items SET x = x + 1
	WHERE (SELECT own.x FROM own WHERE own.k = items.k) IS NULL', 'keys');
TABLE state;
CREATE TABLE copies (LIKE items);
INSERT INTO sums VALUES ('k1', 0);
CALL like_plain($$SELECT id FROM items WHERE 'k' || (id + 1) % 3 IN (SELECT k FROM own_sums) OR x = 0$$, 'keys');
CALL partexec.run('SELECT items.* FROM items LEFT JOIN own_sums USING (k)', 'keys', target => 'copies');
SELECT same_rows('TABLE copies', 'TABLE items');

-- Partial aggregates must not be upserted by way of a temporary table.
\set staged 'CREATE TEMP TABLE part AS TABLE items; SELECT k, sum(x) FROM part GROUP BY k'
SELECT refusal(:'staged', $$'keys', target => 'sums', mode => 'upsert', mask => 'SELECT 1 AS id'$$);
SELECT refusal('CREATE TEMP TABLE part AS SELECT k, sum(x) FROM items GROUP BY k; TABLE part',
	$$'keys', target => 'sums', mode => 'upsert', mask => 'SELECT 1 AS id'$$);
TRUNCATE copies;
SELECT refusal('INSERT INTO copies TABLE items; SELECT k, sum(x) FROM copies WHERE partexec.in_package(k) GROUP BY k',
	$$'keys', target => 'sums', mode => 'upsert', mask => 'SELECT 1 AS id'$$);
SELECT refusal('INSERT INTO copies SELECT count(*), k FROM items GROUP BY k; TABLE items',
	$$'keys', target => 'same', mode => 'replace', mask => 'SELECT 1 AS id'$$);
CALL partexec.run(:'staged', 'keys', target => 'sums', mode => 'upsert', mask => $$SELECT 'k1' AS k$$);
TABLE sums;

-- ON CONFLICT can assign a key, and can append.
SELECT refusal($$INSERT INTO items SELECT * FROM items WHERE partexec.in_package(k)
	ON CONFLICT (id) DO UPDATE SET k = 'k2'$$, $$'keys'$$);
CALL partexec.run('INSERT INTO copies TABLE items ON CONFLICT DO NOTHING', 'keys');
SELECT error_of($$CALL partexec.resume(partexec.last_run(), 'k1', wait => false)$$) LIKE '22023:%' AS refused;
CALL partexec.run('SET work_mem = 1024; INSERT INTO copies SELECT * FROM items WHERE k = $1', 'keys');
SELECT error_of($$CALL partexec.resume(partexec.last_run(), 'k1', wait => false)$$) LIKE '22023:%' AS refused;

-- A later run has taken the place of a failed one.
\set dividing 'SELECT id, k, 2 / x FROM items'
UPDATE items SET x = 0 WHERE id = 1;
CALL partexec.run(:'dividing', 'keys', target => 'copies', mode => 'purge', on_error => 'return');
SELECT partexec.last_run() AS failed \gset
CREATE VIEW same_copies AS TABLE copies;
CALL partexec.run('TABLE items', 'keys', target => 'same_copies', mode => 'purge');
SELECT error_of(format('CALL partexec.resume(%s, wait => false)', :failed)) LIKE '55000:%' AS refused;

-- What has begun as all or nothing stays so.
TRUNCATE copies;
CALL partexec.run('INSERT INTO copies ' || :'dividing', 'keys', in_transaction => true, on_error => 'return');
CALL partexec.resume(partexec.last_run());
SELECT count(*) FROM copies;
UPDATE items SET x = 1;
CALL partexec.resume(partexec.last_run());
SELECT count(*) FROM copies;

-- A delta by a time that is rounded: the second row gets the time of the first run.
CREATE TABLE events (id serial, k text DEFAULT 'a', at timestamptz(0) DEFAULT now());
CREATE TABLE loaded (id int);
CREATE FUNCTION sleep_until_fraction(f float8) RETURNS void LANGUAGE sql
	AS 'SELECT pg_sleep(1 + f - extract(epoch FROM clock_timestamp())::numeric % 1)';
SELECT FROM sleep_until_fraction(0.02);
CALL partexec.run('SELECT id FROM events', target => 'loaded', name => 'rounded', delta => 'at');
INSERT INTO events DEFAULT VALUES;
SELECT FROM sleep_until_fraction(0.6);
CALL partexec.run('SELECT id FROM events', target => 'loaded', name => 'rounded', delta => 'at');
TABLE loaded;

-- A delta's list and mask must select the same keys, unless they are not the delta's.
INSERT INTO events (k) VALUES ('b');
SELECT FROM partexec.create_partitioning('listed', partexec.by_list('events', 'k'));
SELECT FROM partexec.add_package('listed', 'A', in_list => ARRAY['a', 'a']);
CREATE TABLE wanted AS SELECT 'a' AS k;
CREATE VIEW deltas AS SELECT name, refusal('SELECT FROM events', format($$delta => 'id', name => %L, $$, name) || options)
	FROM (VALUES ('skipping', $$by => 'listed', others => 'skip'$$), ('named', $$by => 'listed', packages => 'a'$$),
				 ('masked', $$mask => 'TABLE wanted'$$)) AS v (name, options);
TABLE deltas;
SELECT FROM partexec.add_package('listed', 'B', 'b');
INSERT INTO wanted VALUES ('b');
TABLE deltas;

-- A delta that has loaded nothing can be corrected.
TRUNCATE loaded;
CALL partexec.run('SELECT id / 0 FROM events', target => 'loaded', name => 'typo', delta => 'id', on_error => 'return');
SELECT partexec.last_run() AS failed \gset
CALL partexec.run('SELECT id FROM events', target => 'loaded', name => 'typo', delta => 'id');
SELECT error_of(format('CALL partexec.resume(%s, wait => false)', :failed)) LIKE '55000:%' AS refused;
SELECT same_rows('TABLE loaded', 'SELECT id FROM events');

-- An upsert does not let two packages write one key.
CREATE TABLE fractions AS SELECT unnest('{1.2, 1.4}'::numeric[]) AS k, 1 AS v;
CREATE TABLE wholes (k numeric(6, 0) PRIMARY KEY, v int);
SELECT left(error_of($$CALL partexec.run('TABLE fractions', partexec.by_value('fractions', 'k'),
	target => 'wholes', mode => 'upsert', in_transaction => true)$$), 5);
CALL partexec.run('TABLE fractions', partexec.by_value('fractions', 'k'),
	target => 'wholes', mode => 'upsert', on_error => 'return');
SELECT sqlstate, (SELECT count(*) FROM wholes) FROM partexec.runs WHERE run_id = partexec.last_run();

-- With no "by", it does not matter whether the target gets the source's key.
CREATE TABLE profiles (id serial PRIMARY KEY, person int);
INSERT INTO profiles (person) SELECT -n FROM generate_series(1, 5000) n;
ANALYZE profiles;
CREATE TABLE people (gone int, id int PRIMARY KEY, profile int);
ALTER TABLE people DROP gone;
CALL partexec.run('SELECT person, id FROM profiles', target => 'people', mode => 'upsert', name => 'p', delta => 'id');
SELECT rows FROM partexec.runs WHERE run_id = partexec.last_run();
CALL partexec.run('SELECT id, id FROM profiles', target => 'people', mode => 'upsert');
SELECT packages > 1 AS several, rows FROM partexec.runs WHERE run_id = partexec.last_run();

-- Two local times can be one instant, so a join on them does not carry the key.
SET timezone = 'Europe/Berlin';
CREATE TABLE clocks AS SELECT unnest('{2026-03-29 02:00, 2026-03-29 03:00}'::timestamp[]) AS k;
CREATE TABLE instants AS SELECT timestamptz '2026-03-29 03:00+02' AS at;
CALL partexec.run('SELECT at, count(*) FROM clocks JOIN instants ON at = k GROUP BY at',
	partexec.by_value('clocks', 'k'), target => 'per_instant', mode => 'create');
RESET timezone;
