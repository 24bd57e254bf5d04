\i test/setup.sql
SET timezone = 'UTC';
SET datestyle = 'ISO';

CREATE FUNCTION layout(regclass)
	RETURNS TABLE (partition regclass, selection text, rows bigint) LANGUAGE sql AS $$
	SELECT partition, CASE WHEN partition::text NOT LIKE '%default' THEN selection END, rows
	FROM partexec.partitions WHERE parent = $1 ORDER BY ordinal $$;

-- A conversion keeps all that belongs to the table, or refers to it.
CREATE ROLE regress_reader;
CREATE TABLE customers (id int PRIMARY KEY);
INSERT INTO customers SELECT generate_series(0, 9);
CREATE TABLE orders (
	junk text,
	id bigint GENERATED ALWAYS AS IDENTITY,
	day date NOT NULL,
	customer int REFERENCES customers ON DELETE CASCADE,
	net numeric DEFAULT 1 CHECK (net > 0),
	gross numeric GENERATED ALWAYS AS (net * 2) STORED,
	note text,
	PRIMARY KEY (id, day)) WITH (fillfactor = 80);
CREATE INDEX ON orders (lower(left(note, 5))) WHERE net > 1;
INSERT INTO orders (day, customer, net, note)
	SELECT date '2020-01-01' + n % 90, n % 10, n,
		CASE WHEN n % 100 = 0 THEN (SELECT string_agg(md5(n || '-' || i), '') FROM generate_series(1, 500) i) END
	FROM generate_series(1, 900) n;
ALTER TABLE orders DROP junk, ADD late int DEFAULT 7, REPLICA IDENTITY USING INDEX orders_pkey;
CREATE TABLE items (id bigint, day date, FOREIGN KEY (id, day) REFERENCES orders ON DELETE CASCADE);
INSERT INTO items SELECT id, day FROM orders;
CREATE VIEW totals AS SELECT count(*), sum(gross) FROM orders;
COMMENT ON TABLE orders IS 'all orders';
GRANT SELECT ON orders TO regress_reader;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON orders USING (customer = 1);
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO regress_reader;
CREATE TABLE fired (operation text);
CREATE FUNCTION note_firing() RETURNS trigger LANGUAGE plpgsql AS
	$$ BEGIN INSERT INTO fired VALUES (TG_OP); RETURN NULL; END $$;
CREATE TRIGGER watch AFTER INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION note_firing();
CREATE TABLE orders_before AS TABLE orders;
PREPARE count_orders AS SELECT count(*) FROM orders;
EXECUTE count_orders;

CALL partexec.manage('orders', partexec.by_range('orders', 'day', '1 month'));
DO $$ BEGIN PERFORM pg_stat_force_next_flush(); END $$;
SELECT * FROM layout('orders');
SELECT same_rows('TABLE orders', 'TABLE orders_before'), obj_description('orders'::regclass);
EXECUTE count_orders;
TABLE totals;
BEGIN;
ALTER TABLE orders ALTER id DROP IDENTITY; -- from 17 on, partitions show it
\d orders_2020_02_01
ROLLBACK;
SELECT reloptions, relreplident FROM pg_class WHERE oid = 'orders_2020_02_01'::regclass;
SET ROLE regress_reader;
SELECT count(*) FROM orders;
SELECT error_of('TABLE orders_2020_02_01');
SELECT count(*) FROM partexec.partitions;
SELECT error_of($$CALL partexec.maintain('orders')$$);
RESET ROLE;
SELECT error_of($$INSERT INTO items VALUES (1, '2020-02-02')$$);
SELECT error_of($$INSERT INTO orders (day, customer) VALUES ('2020-02-02', 10)$$);

-- Rows leave the default partition without a trigger or a cascade.  Outliers stay.
INSERT INTO orders (day, note) VALUES ('2020-05-05', repeat('x', 100000)), ('9999-01-01', ''), ('infinity', '')
	RETURNING id;
INSERT INTO items VALUES (902, '2020-05-05');
DROP TABLE orders_before;
CREATE TABLE orders_before AS TABLE orders;
CALL partexec.maintain('orders', dry_run => true);
CALL partexec.maintain('orders');
CALL partexec.maintain('orders');
SELECT * FROM layout('orders');

-- Split, merge, and another step.
CALL partexec.split_partition('orders_2020_01_01');
CALL partexec.split_partition('orders_2020_02_01', at => '2020-02-10');
CALL partexec.merge_partitions('orders_2020_04_01', 'orders_2020_03_01');
CALL partexec.maintain('orders');
SELECT * FROM layout('orders');
SELECT error_of($$CALL partexec.split_partition('orders_default')$$);
SELECT error_of($$CALL partexec.split_partition('orders_2020_01_01', '2021-01-01')$$);
SELECT error_of($$CALL partexec.split_partition('orders')$$);
SELECT error_of($$CALL partexec.merge_partitions('orders_2020_01_01', 'orders_2020_03_01')$$);
SELECT error_of($$CALL partexec.merge_partitions('orders_2020_01_01', 'orders_default')$$);
CALL partexec.manage('orders', partexec.by_range('orders', 'day', '1 week'));
SELECT * FROM layout('orders');

-- Another key.
CALL partexec.manage('orders', partexec.by_hash('orders', 'id', 2));
CALL partexec.split_partition('orders_1');
SELECT * FROM layout('orders');
CALL partexec.merge_partitions('orders_1', 'orders_3');
CALL partexec.manage('orders', partexec.by_rows('orders', 400));
SELECT * FROM layout('orders');
SELECT same_rows('TABLE orders', 'TABLE orders_before'),
	(SELECT count(*) FROM items) AS items, (SELECT count(*) FROM fired) AS fired;
DELETE FROM customers WHERE id = 1;
SELECT (SELECT count(*) FROM items) AS items, (SELECT count(*) FROM fired) AS fired;

-- by_rows splits what has grown to twice its size.
INSERT INTO orders (day) SELECT '2021-01-01' FROM generate_series(1, 900);
CALL partexec.maintain('orders');
SELECT partexec.unmanage('orders');
SELECT error_of($$CALL partexec.maintain('orders')$$);
SELECT count(*) FROM pg_trigger WHERE tgname = 'partexec_row_limit';
SET client_min_messages = warning;
DROP TABLE orders CASCADE;
DROP OWNED BY regress_reader;
DROP ROLE regress_reader;
RESET client_min_messages;

-- What cannot be kept is named, and nothing changes.
CREATE TABLE odd (id int PRIMARY KEY, k int, g int GENERATED ALWAYS AS (k) STORED,
	r int4range, EXCLUDE USING gist (r WITH &&), CHECK (k > 0) NO INHERIT);
ALTER TABLE odd ADD CONSTRAINT later CHECK (k < 9) NOT VALID;
CREATE VIEW only_odd AS SELECT id FROM ONLY odd;
CALL partexec.manage('odd', partexec.by_value('odd', 'g'));
CREATE TABLE t AS SELECT n AS id, (ARRAY['north', 'south', 'it''s', NULL])[n % 4 + 1] AS region,
	timestamptz '2020-01-01' + n * interval '1 hour' AS at FROM generate_series(1, 100) n;
CREATE TABLE t_before AS TABLE t;
SELECT error_of(format('CALL partexec.manage(%s)', arguments)) FROM unnest(ARRAY[
	$$'t', partexec.by_range('t', 'at', '1 second')$$,
	$$'t', partexec.by_hash('t', 'id', 10001)$$,
	$$'t', partexec.whole()$$,
	$$'t', partexec.by_value('t', 'region'), ahead => 1$$,
	$$'t', partexec.by_range('t', 'at', '1 day'), retention => 30$$,
	$$'t', partexec.by_range('t', 'at', '1 day'), retention => '-1 day'$$,
	$$'t', partexec.by_range('t', 'at', '1 day'), on_limit => 'ignore'$$,
	$$'t', partexec.by_value('t', 'region'), max_rows => 24$$,
	$$'only_odd', partexec.by_value('t', 'id')$$,
	$$NULL, partexec.by_value('t', 'id')$$]) arguments;
BEGIN;
CALL partexec.manage('t', partexec.by_value('t', 'id'));
ROLLBACK;
SELECT relkind, same_rows('TABLE t', 'TABLE t_before') FROM pg_class WHERE oid = 't'::regclass;

-- Values, master data and lists.
CALL partexec.manage('t', partexec.by_value('t', 'region'));
INSERT INTO t VALUES (101, 'east');
CALL partexec.maintain('t');
SELECT * FROM layout('t');
CREATE TABLE regions (value text, name text, description text);
INSERT INTO regions VALUES ('north', 'cold', 'Up there'), ('south', 'warm', 'Down there');
SELECT 't_north'::regclass::oid AS north \gset
CALL partexec.manage('t', partexec.by_query('t', 'region', 'TABLE regions'));
INSERT INTO regions VALUES ('east', 'warm', NULL);
CALL partexec.maintain('t');
SELECT partition, description, rows, partition = :north AS kept FROM partexec.partitions;
ALTER TABLE t_warm ADD CONSTRAINT local CHECK (id > 0);
CALL partexec.split_partition('t_warm');
ALTER TABLE t_warm DROP CONSTRAINT local;
CALL partexec.split_partition('t_warm');
SELECT partexec.create_partitioning('bands', partexec.by_list('t', 'id'));
SELECT partexec.add_package('bands', 'low', low => 0, high => 10);
CALL partexec.manage('t', 'bands');
SELECT partexec.add_package('bands', 'high', low => 90);
CALL partexec.maintain('t');
SELECT * FROM layout('t');

-- Two levels.
CALL partexec.manage('t', partexec.subdivide(
	partexec.by_range('t', 'at', '3 days'), partexec.by_value('t', 'region')));
INSERT INTO t VALUES (102, 'west', '2020-01-02'), (103, 'west', '2020-01-07');
CALL partexec.maintain('t');
SELECT * FROM layout('t');
SELECT same_rows('SELECT * FROM t WHERE id <= 100', 'TABLE t_before');

-- A failed load shows in its partition alone.
CALL partexec.manage('t', partexec.by_value('t', 'region'));
CALL partexec.run($$SELECT id, region, at FROM t_before WHERE 1 / (id - 1) < 9$$,
	by => partexec.by_value('t_before', 'region'), target => 't', mode => 'append', on_error => 'return');
SELECT partition, rows, last_run = partexec.last_run() AS is_last, last_status FROM partexec.partitions;
DROP TABLE t;

-- Workers share the copy.  A key to the table itself stays.
CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree, label text);
INSERT INTO tree SELECT n, nullif(20001 - n, 1), md5(n::text) FROM generate_series(1, 20000) n;
CREATE TABLE tree_before AS TABLE tree;
SET min_parallel_table_scan_size = 0;
CALL partexec.manage('tree', partexec.subdivide(
	partexec.by_range('tree', 'id', 10000), partexec.by_hash('tree', 'id', 2)));
RESET min_parallel_table_scan_size;
SELECT same_rows('TABLE tree', 'TABLE tree_before'), count(*) FROM tree a JOIN tree b USING (id);
SELECT error_of('INSERT INTO tree VALUES (0, -1)');
DROP TABLE tree;

-- A rolling window of numbers.  A late row is stored, and never dropped in silence.
CREATE TABLE events AS SELECT generate_series(-5, 25) AS n;
CALL partexec.manage('events', partexec.by_range('events', 'n', 10), ahead => 1, retention => 20);
INSERT INTO events VALUES (35);
CALL partexec.maintain('events');
INSERT INTO events VALUES (1);
CALL partexec.manage('events', partexec.by_range('events', 'n', 10), ahead => 1, retention => 10, on_expiry => 'drop');
CALL partexec.maintain('events');
SELECT * FROM layout('events');
SELECT count(*), to_regclass('events_10') FROM events_0;
DROP TABLE events;

-- One of time.
CREATE TABLE readings AS SELECT now() - n * interval '1 day' AS at FROM generate_series(0, 9) n;
SET client_min_messages = warning;
CALL partexec.manage('readings', partexec.by_range('readings', 'at', '1 day'),
	ahead => 3, retention => interval '5 days', on_expiry => 'drop');
CALL partexec.maintain();
RESET client_min_messages;
SELECT count(*) FILTER (WHERE rows = 1) AS filled, count(*) FILTER (WHERE rows = 0) AS empty
	FROM partexec.partitions;
DROP TABLE readings;

-- A table as pg_partman leaves it is adopted with its partitions.
CREATE TABLE logs (at timestamptz NOT NULL, line text) PARTITION BY RANGE (at);
CREATE TABLE logs_p2020_01 PARTITION OF logs FOR VALUES FROM ('2020-01-01 00:00+01') TO ('2020-02-01 00:00+01');
CREATE TABLE logs_p2020_02 (line text, at timestamptz NOT NULL);
ALTER TABLE logs ATTACH PARTITION logs_p2020_02 FOR VALUES FROM ('2020-02-01 00:00+01') TO ('2020-03-01 00:00+01');
CREATE TABLE logs_default PARTITION OF logs DEFAULT;
ALTER TABLE logs_p2020_01 ADD PRIMARY KEY (line);
ALTER TABLE logs_p2020_02 ADD PRIMARY KEY (line);
ALTER TABLE logs_default ADD PRIMARY KEY (line);
INSERT INTO logs VALUES ('2020-01-15', 'a'), ('2020-02-15', 'b'), ('2020-03-15', 'c');
CALL partexec.manage('logs', partexec.by_range('logs', 'at', '1 month', time_zone => 'Europe/Paris'));
SELECT * FROM layout('logs');
CALL partexec.merge_partitions('logs_p2020_01', 'logs_p2020_02');
SELECT tableoid::regclass, * FROM logs ORDER BY at;
SELECT indexdef FROM pg_indexes WHERE tablename LIKE 'logs%' ORDER BY 1;
CREATE INDEX ON logs_2020_01_01 (at);
CALL partexec.merge_partitions('logs_2020_01_01', 'logs_2020_03_01');

-- A broken table does not stop the others, and a query has its author's rights.
CREATE ROLE regress_author;
CREATE TABLE secrets AS SELECT 'secret' AS value;
GRANT SELECT ON secrets TO regress_author;
SET ROLE regress_author;
CREATE TABLE own (k text);
CALL partexec.manage('own', partexec.by_query('own', 'k', 'SELECT current_user::text FROM secrets'));
RESET ROLE;
CALL partexec.maintain();
REVOKE SELECT ON secrets FROM regress_author;
CREATE TABLE last (k int);
CALL partexec.manage('last', partexec.by_value('last', 'k'));
INSERT INTO last VALUES (1);
CALL partexec.maintain();
SELECT partition, rows, relowner::regrole::text = 'regress_author' AS authors
	FROM partexec.partitions JOIN pg_class ON oid = partition WHERE parent <> 'logs'::regclass;
SELECT parent, keys, method, on_expiry, on_limit FROM partexec.managed_tables ORDER BY parent::text;
DROP OWNED BY regress_author;
DROP ROLE regress_author;
