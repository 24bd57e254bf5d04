\i test/setup.sql
SET client_min_messages = warning;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, MDY';

CREATE TABLE events (id int PRIMARY KEY, payload jsonb, site varchar(10), at timestamptz, tags int[], hits int DEFAULT 0);
INSERT INTO events
	SELECT n, jsonb_build_object('path', (ARRAY['/a', '/b', NULL])[n % 3 + 1]), (ARRAY['X', 'x', 'Y', 'z'])[n % 4 + 1],
		timestamptz '2024-01-01' + n * interval '1 hour', ARRAY[n % 2]
	FROM generate_series(1, 60) n;

-- The packages, and whether each selection finds the rows that were counted.
CREATE FUNCTION rows_where(source regclass, selection text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	n bigint;
BEGIN
	EXECUTE format('SELECT count(*) FROM %s WHERE %s', source, selection) INTO n;
	RETURN n;
END $$;
CREATE FUNCTION packages(by partexec.partitioning, source regclass DEFAULT 'events')
RETURNS TABLE (package_id text, selection text, rows bigint, ok boolean) LANGUAGE sql AS $$
	SELECT package_id, selection, rows, rows = public.rows_where(source, selection) FROM partexec.plan(by)
$$;

-- Every constructor takes an expression.
SELECT * FROM packages(partexec.by_value('events', $$payload->>'path'$$));
SELECT * FROM packages(partexec.by_value('events', 'lower(site)', 'tags[1]', 'LOWER( events.site )'));
SELECT * FROM packages(partexec.by_range('events', $$(at AT TIME ZONE 'UTC')::date$$, 2));
SELECT * FROM packages(partexec.by_rows('events', 25, ARRAY['id % 2', 'id']));
SELECT * FROM packages(partexec.by_hash('events', $$site || '-' || id$$, 2));
SELECT * FROM packages(partexec.by_query('events', 'id / 25', 'VALUES (0), (1)'));
SELECT * FROM packages(partexec.subdivide(
	partexec.by_value('events', $$site IN ('x', 'X')$$), partexec.by_range('events', '-id', 40)));
SELECT * FROM packages(partexec.by_value('events', $$CASE WHEN id BETWEEN 1 AND 9 THEN '$1' ELSE 'it''s' END COLLATE "C"$$));
SELECT partexec.create_partitioning('paths', partexec.by_list('events', $$payload->>'path'$$)),
	partexec.add_package('paths', 'a', value => '/a'),
	partexec.add_package('paths', 'rest', in_list => ARRAY['/b', NULL]);
SELECT * FROM packages('paths');

-- An expression that is only a column is that column.
SELECT keys FROM partexec.describe(partexec.by_value('events', 'events.site', 'events.id', 'site'));

-- What cannot be a key.
CREATE FUNCTION shaky(n int, r float8 DEFAULT random()) RETURNS float8 LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n + r; END';
SELECT key, error_of(format('SELECT partexec.by_value(''events'', %L)', key)) FROM unnest(ARRAY[
	'stie', 'lower(stie)', 'web site', 'Cost Total $', 'user', 'events', 'lower(site', 'id + 1, id + 2',
	'id FROM events', 'id + 1 AS n', 'id) FROM events; --', 'id; SELECT 1', 'id + $1',
	'id + random()', 'at::date', 'shaky(id)', '1 + 1', '(SELECT 1) + id', 'sum(id)', 'rank() OVER ()',
	'unnest(tags)', 'ctid::text', 'events::text', '(id, site)', 'payload::json']) key;

-- A run takes the key's value from in_package_as(), under any spelling of the expression.
CALL partexec.run($$SELECT partexec.partition_id() AS package, count(*) FROM events
	WHERE partexec.in_package_as('PAYLOAD ->> ''path''', payload->>'path')$$,
	by => 'paths', packages => 'paths.rest', target => 'counted', mode => 'stage');
TABLE counted;
CREATE TABLE seen (day date, n bigint);
CALL partexec.run($$INSERT INTO seen SELECT $1, count(*) FROM events
	WHERE partexec.in_package_as('(at AT TIME ZONE ''UTC'')::date', (at AT TIME ZONE 'UTC')::date)$$,
	by => partexec.by_value('events', $$(at AT TIME ZONE 'UTC')::date$$), packages => 'January 2, 2024');
TABLE seen;

-- An expression index lets a run skip through the ranges.
CREATE TABLE large AS SELECT n, 0 AS m FROM generate_series(1, 9000) n UNION ALL SELECT NULL, 0;
CREATE INDEX ON large ((n * 2));
ANALYZE large;
TRUNCATE seen;
CALL partexec.run($$INSERT INTO seen SELECT NULL, count(*) FROM large WHERE partexec.in_package_as('n * 2', n * 2)$$,
	by => partexec.by_range('large', 'n * 2', 5000));
SELECT n FROM seen ORDER BY n;

-- A block does the same.
SELECT sum(n), count(*) FROM partexec.query($$SELECT count(*) FROM events WHERE partexec.in_package_as('id % 4', id % 4)$$,
	by => partexec.by_value('events', 'id % 4')) AS b (n bigint);

-- A definition keeps its meaning under other settings.
CREATE SCHEMA mine;
CREATE SCHEMA other;
CREATE FUNCTION mine.bucket(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 40; END';
CREATE FUNCTION other.bucket(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN -1;
CREATE FUNCTION other.lower(text) RETURNS text LANGUAGE sql IMMUTABLE RETURN 'shadowed';
SET search_path = mine, public;
SET DateStyle = 'SQL, DMY';
SELECT partexec.create_partitioning('pinned',
	partexec.by_value('events', 'bucket(id)', $$lower(site) = 'x' AND at > '02/01/2024'$$));
SET search_path = other, pg_catalog, public;
SET DateStyle = 'ISO, MDY';
SET TimeZone = 'Asia/Tokyo';
SELECT package_id, rows FROM partexec.plan('pinned');
SET TimeZone = 'UTC';

-- An operator that the stored text could not name is refused.
CREATE FUNCTION other.alike(varchar, varchar) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN upper($1) = upper($2);
CREATE OPERATOR other.= (FUNCTION = other.alike, LEFTARG = varchar, RIGHTARG = varchar);
SELECT error_of($$SELECT partexec.by_value('events', 'nullif(site, ''x'')')$$);
SELECT package_id, rows FROM partexec.plan(partexec.by_value('events', $$site = 'x'$$));
RESET search_path;

-- It follows renames, and reads back from the text that a dump has.
ALTER TABLE events RENAME payload TO "Body";
ALTER TABLE events RENAME TO log;
SELECT name, source, keys FROM partexec.partitionings ORDER BY name;
SELECT definition::text AS dumped FROM partexec.partitionings WHERE name = 'paths' \gset
\echo :dumped
ALTER TABLE log RENAME TO old_log;
CREATE TABLE log AS SELECT id, site, "Body" FROM old_log;
SELECT * FROM packages(:'dumped', 'log');
DROP TABLE log;
ALTER TABLE old_log RENAME TO events;

-- A list's entries stay only with the same expression.
SELECT partexec.create_partitioning('paths', partexec.by_list('events', $$"Body" ->> 'path'$$), replace => true);
SELECT count(package_id) FROM partexec.plan('paths');
SELECT partexec.create_partitioning('paths', partexec.by_list('events', $$"Body" ->> 'host'$$), replace => true);
SELECT count(package_id) FROM partexec.plan('paths');

-- A definition is checked again when it is used.
ALTER FUNCTION mine.bucket VOLATILE;
SELECT error_of($$SELECT partexec.plan('pinned')$$);
DROP FUNCTION mine.bucket;
SELECT partexec.plan('pinned');
ALTER TABLE events DROP "Body";
SELECT error_of($$SELECT partexec.plan('paths')$$);
SELECT name, keys FROM partexec.partitionings ORDER BY name;
SELECT expression, error_of(format('SELECT partexec.plan(%L)', jsonb_build_object('schema', 'public', 'source', 'events',
	'main', jsonb_build_object('method', 'value', 'keys', jsonb_build_array(
		jsonb_build_object('expression', expression, 'columns', ARRAY['id']))))))
FROM unnest(ARRAY['$1', '$2', 'hits + $1', '$1) FROM events; --', '$1 + random()', NULL]) expression;

-- Each column that the expression reads takes the right to read it.
CREATE ROLE regress_key_reader;
GRANT SELECT (id) ON events TO regress_key_reader;
SET ROLE regress_key_reader;
SELECT package_id, rows FROM partexec.plan(partexec.by_value('events', 'id % 2'));
SELECT error_of($$SELECT partexec.by_value('events', 'id + hits')$$);
RESET ROLE;
DROP OWNED BY regress_key_reader;
DROP ROLE regress_key_reader;

-- A managed table needs columns.
CALL partexec.manage('events', partexec.by_range('events', 'id / 2', 10));

DROP SCHEMA mine, other CASCADE;
