\i test/setup.sql
SET client_min_messages = warning;

CREATE FUNCTION bounds(regclass) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT pg_get_expr(relpartbound, oid) FROM partexec.partitions JOIN pg_class ON oid = partition
	WHERE parent = $1 ORDER BY ordinal $$;

-- Local times expire by the table's clock, whoever maintains it or changes an option.
SET timezone = 'Etc/GMT+12';
CREATE TABLE own_zone AS SELECT localtimestamp - n * interval '1 hour' AS at FROM generate_series(0, 3) n;
CREATE TABLE given_zone AS TABLE own_zone;
CALL partexec.manage('own_zone', partexec.by_range('own_zone', 'at', '1 hour'));
SET timezone = 'Etc/GMT-12';
CALL partexec.manage('own_zone', partexec.by_range('own_zone', 'at', '1 hour'),
	retention => '6 hours', on_expiry => 'drop');
CALL partexec.manage('given_zone', partexec.by_range('given_zone', 'at', '1 hour', time_zone => 'Etc/GMT+12'),
	retention => '6 hours', on_expiry => 'drop');
CALL partexec.maintain();
SELECT (SELECT count(*) FROM own_zone) AS own, (SELECT count(*) FROM given_zone) AS given;
DROP TABLE own_zone, given_zone;

-- So do they beside a level that has a zone; and listed dates begin at one time.
SET timezone = 'Etc/GMT+12';
CREATE TABLE two AS SELECT localtimestamp AS at, now() AS instant;
\set both 'partexec.subdivide(partexec.by_range($$two$$, $$at$$, $$1 hour$$), partexec.by_range($$two$$, $$instant$$, $$1 day$$))'
CALL partexec.manage('two', :both);
CREATE TABLE listed (at timestamptz);
CREATE TABLE periods AS SELECT date '2026-01-01' AS low, date '2026-02-01' AS high;
CALL partexec.manage('listed', partexec.by_query('listed', 'at', 'TABLE periods'));
INSERT INTO periods VALUES ('2026-02-01', '2026-03-01');
SET timezone = 'Etc/GMT-12';
CALL partexec.manage('two', :both, retention => '6 hours', on_expiry => 'drop');
CALL partexec.maintain();
SELECT count(*) FROM two;
SELECT count(*) FROM bounds('listed');
DROP TABLE two, listed;
RESET timezone;

-- A move does not make a constraint valid.
CREATE TABLE unchecked AS SELECT 1 AS k, 1 AS amount;
CALL partexec.manage('unchecked', partexec.subdivide(
	partexec.by_range('unchecked', 'k', 10), partexec.by_hash('unchecked', 'k', 2)));
INSERT INTO unchecked VALUES (15, -1), (16, 1);
ALTER TABLE unchecked ADD CONSTRAINT positive CHECK (amount >= 0) NOT VALID;
CALL partexec.maintain('unchecked');
SELECT count(*) FROM unchecked WHERE amount < 0;
SELECT left(error_of('ALTER TABLE unchecked VALIDATE CONSTRAINT positive'), 5);
SELECT left(error_of('INSERT INTO unchecked VALUES (17, -1)'), 5);
DROP TABLE unchecked;

-- A bound that the column would round is refused, at any level.
CREATE TABLE rounded AS SELECT 1 AS r, generate_series(0, 9)::numeric(6, 0) AS p;
CALL partexec.manage('rounded', partexec.subdivide(
	partexec.by_value('rounded', 'r'), partexec.by_range('rounded', 'p', 2.4)));
CALL partexec.manage('rounded', partexec.by_range('rounded', 'p', 10));
CALL partexec.split_partition('rounded_0', '4.4');
CALL partexec.run('TABLE rounded', partexec.by_range('rounded', 'p', 0.4), target => 'made', mode => 'create');
SELECT same_rows('TABLE made', 'TABLE rounded');

-- Ranges are open where the type ends.
CREATE TABLE narrow AS SELECT unnest(ARRAY[-950, 950])::numeric(3, 0) AS n;
CALL partexec.manage('narrow', partexec.by_range('narrow', 'n', 500), ahead => 2);
CALL partexec.maintain('narrow');
SELECT bounds('narrow');
CREATE DOMAIN month AS int CHECK (VALUE BETWEEN 1 AND 12);
CREATE TABLE months AS SELECT 6::month AS n;
CALL partexec.manage('months', partexec.by_range('months', 'n', 5));
INSERT INTO months VALUES (1), (12);
CALL partexec.maintain('months');
SELECT bounds('months');

-- But not at a hole in a domain.
CREATE DOMAIN workday AS date CHECK (extract(isodow FROM VALUE) < 6);
CREATE TABLE workdays AS SELECT unnest('{2026-01-05, 2026-03-02}'::workday[]) AS day;
SELECT error_of($$CALL partexec.manage('workdays', partexec.by_range('workdays', 'day', '1 month'))$$);
DROP TABLE rounded, made, narrow, months;

-- A dry run foresees what rows in the default partition will cause to expire.
CREATE TABLE numbers AS SELECT generate_series(0, 19) AS k;
CALL partexec.manage('numbers', partexec.by_range('numbers', 'k', 10), retention => 10, on_expiry => 'drop');
INSERT INTO numbers VALUES (25), (45);
RESET client_min_messages;
CALL partexec.maintain('numbers', dry_run => true);
CALL partexec.maintain('numbers');
SET client_min_messages = warning;
DROP TABLE numbers;

-- A partition's own replica identity passes on.
CREATE TABLE adopted (k int NOT NULL) PARTITION BY RANGE (k);
CREATE TABLE adopted_0 PARTITION OF adopted FOR VALUES FROM (0) TO (10);
CREATE TABLE adopted_10 PARTITION OF adopted (PRIMARY KEY (k)) FOR VALUES FROM (10) TO (20);
ALTER TABLE adopted REPLICA IDENTITY NOTHING;
ALTER TABLE adopted_0 REPLICA IDENTITY FULL;
ALTER TABLE adopted_10 REPLICA IDENTITY USING INDEX adopted_10_pkey;
CALL partexec.manage('adopted', partexec.by_range('adopted', 'k', 10));
CALL partexec.split_partition('adopted_0', '5');
CALL partexec.split_partition('adopted_10', '15');
SELECT partition, relreplident FROM partexec.partitions JOIN pg_class ON oid = partition ORDER BY ordinal;
DROP TABLE adopted;

-- Unless the new partition's index cannot serve.
CREATE TABLE nullable (k int UNIQUE) PARTITION BY RANGE (k);
CREATE TABLE nullable_0 PARTITION OF nullable (k NOT NULL) FOR VALUES FROM (0) TO (10);
ALTER TABLE nullable_0 REPLICA IDENTITY USING INDEX nullable_0_k_key;
CALL partexec.manage('nullable', partexec.by_range('nullable', 'k', 10), ahead => 1);
DROP TABLE nullable;

-- Tables that refer to each other, or to themselves, expire in one round.
CREATE TABLE orders (id int PRIMARY KEY, follows int REFERENCES orders);
CREATE TABLE items (id int REFERENCES orders ON DELETE CASCADE);
INSERT INTO orders VALUES (1, NULL), (2, 1), (35, NULL);
INSERT INTO items SELECT id FROM orders;
CALL partexec.manage('orders', partexec.by_range('orders', 'id', 10), retention => 15);
CALL partexec.manage('items', partexec.by_range('items', 'id', 10), retention => 15);
CALL partexec.maintain();
SELECT (SELECT count(*) FROM orders_0) AS orders, (SELECT count(*) FROM items_0) AS items;
SELECT left(error_of('INSERT INTO orders VALUES (36, 1)'), 5);

-- Rows that are still referred to stay.
DELETE FROM items;
INSERT INTO orders VALUES (70, 35);
SELECT left(error_of($$CALL partexec.maintain('orders')$$), 5);
SELECT id FROM orders ORDER BY id;
DROP TABLE items, orders;

-- Errors name their cause.
CREATE TABLE computed (k int) PARTITION BY RANGE (abs(k));
CREATE TABLE computed_0 PARTITION OF computed FOR VALUES FROM (0) TO (100);
CALL partexec.manage('computed', partexec.by_partition('computed'));
CALL partexec.split_partition('computed_0', '20');

CREATE TABLE regional (region text);
CREATE ROLE regress_definer SUPERUSER;
SET ROLE regress_definer;
CALL partexec.manage('regional', partexec.by_query('regional', 'region', $$SELECT 'north'$$));
RESET ROLE;
DROP ROLE regress_definer;
CALL partexec.maintain('regional');
