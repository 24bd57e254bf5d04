\i test/setup.sql
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, MDY';

CREATE TABLE postings (id int PRIMARY KEY, company text, year int, posted date, amount numeric);
INSERT INTO postings
SELECT n, 'C' || least(n % 20, 2), 2023 + n % 2, date '2024-01-01' + n % 90, n
FROM generate_series(1, 1000) AS n;

-- Each constructor.
SELECT * FROM partexec.plan(partexec.by_value('postings', 'company'));
CREATE FUNCTION packages(by partexec.partitioning) RETURNS SETOF text LANGUAGE sql
	SET client_min_messages = warning AS $$
	SELECT format('%s %s (level %s): %s, %s rows', partition_id, package_id, level, selection, rows)
	FROM partexec.plan(by) $$;
SELECT packages(partexec.by_value('postings', 'company', 'year'));
SELECT packages(partexec.by_range('postings', 'posted', '1 month'));
SELECT packages(partexec.by_range('postings', 'posted', interval '30 days', start => 'Jan 11, 2024', stop => date '2024-03-01'));
SELECT packages(partexec.by_range('postings', 'id', 400));
SELECT packages(partexec.by_range('postings', 'id', 500, start => 1, stop => 2001));
SELECT packages(partexec.by_rows('postings', 400));
SELECT packages(partexec.by_rows('postings', 50, key => 'company'));
SELECT packages(partexec.by_rows('postings', 400, key => ARRAY['year', 'id']));
SELECT packages(partexec.by_hash('postings', 'id', 2));
SELECT packages(partexec.subdivide(partexec.by_value('postings', 'year'), partexec.by_range('postings', 'id', 600)));
SELECT packages(partexec.whole());

CREATE TABLE companies (code text, region text, rank int);
INSERT INTO companies VALUES ('C0', 'north', 1), ('C1', 'north', 1), ('C2', 'south', 0);
SELECT packages(partexec.by_query('postings', 'company', 'SELECT code FROM companies'));
SELECT packages(partexec.by_query('postings', 'company',
	'SELECT code AS value, region AS name, rank AS level FROM companies'));
SELECT packages(partexec.by_query('postings', 'id', 'SELECT * FROM (VALUES (NULL, 10), (500, NULL)) v (low, high)'));

CREATE TABLE parted (LIKE postings) PARTITION BY RANGE (posted);
CREATE TABLE parted_jan PARTITION OF parted FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
INSERT INTO parted TABLE postings;
SELECT packages(partexec.by_partition('parted'));

CREATE VIEW big AS SELECT id, lower(company) AS firm FROM postings WHERE amount > 900;
SELECT packages(partexec.by_value('big', 'firm'));

-- Hashes agree with native hash partitions.
CREATE TABLE hashed (company text) PARTITION BY HASH (company);
SELECT bool_and(satisfies_hash_partition('hashed'::regclass, 7, partexec.hash_remainder(k, 7), k))
FROM (SELECT md5(n::text) FROM generate_series(1, 100) AS n UNION ALL SELECT NULL) AS v (k);

-- Registering.
SELECT partexec.create_partitioning('Firms', partexec.by_value('postings', 'company'),
	workers => 3, max_rows => 100, description => 'one for each');
SELECT name, source, keys, method, owner = current_user::regrole AS mine, description, workers, max_rows
FROM partexec.partitionings;
SELECT package_id, rows FROM partexec.plan(' firms ');
SELECT error_of($$SELECT partexec.create_partitioning('Firms', partexec.whole())$$);
SELECT partexec.create_partitioning('Firms', partexec.by_hash('postings', 'company', 2), replace => true);
SELECT definition, definition::text::partexec.partitioning::text = definition::text AS round_trip
FROM partexec.partitionings;
SELECT partexec.drop_partitioning('Firms');
SELECT error_of($$SELECT partexec.plan('Firms')$$);

-- Lists.
SELECT partexec.create_partitioning('PAR1', partexec.by_list('postings', 'id'));
SELECT partexec.add_package('PAR1', 'R01', low => 1, high => 100),
	partexec.add_package('PAR1', 'V', value => 100, level => 1, description => 'one'),
	partexec.add_package('PAR1', 'L', in_list => ARRAY[101, 105]),
	partexec.add_package('PAR1', 'L1', in_list => '102'),
	partexec.add_package('PAR1', 'L2', in_list => '{103, 104}'),
	partexec.add_package('PAR1', 'N', value => NULL),
	partexec.add_package('PAR1', 'TOP', low => 900);
SELECT packages('PAR1');
SELECT error_of(format('SELECT partexec.add_package(%L, %s)', 'PAR1', arguments))
FROM unnest(ARRAY[
	$$'X', value => 50$$, $$'X', low => 106, high => 901$$,
	$$'X', in_list => '{NULL}'$$, $$'R01', value => 300$$, $$'X'$$, $$'X', value => 300, low => 400$$,
	$$'X', low => 400, high => 300$$, $$'X', value => 1.5$$, $$'X', value => 300, level => -1$$,
	$$' ', value => 300$$, $$NULL, value => 300$$]) AS arguments;
SELECT partexec.drop_package('par1', 'top');
SELECT error_of($$SELECT partexec.drop_package('PAR1', 'TOP')$$);
SELECT count(*) FROM partexec.plan(partexec.subdivide('PAR1', partexec.by_value('postings', 'year')));

-- Advice.
SELECT count(*) FROM partexec.plan(partexec.by_value('postings', 'id'));
SET partexec.max_partition_rows = 499;
SELECT count(*) FROM partexec.plan(partexec.by_value('postings', 'year'));
RESET partexec.max_partition_rows;

-- Mistakes.
ALTER TABLE postings ADD COLUMN doc json;
SELECT error_of('SELECT partexec.plan(' || by || ')')
FROM unnest(ARRAY[
	$$NULL$$,
	$$'{"main": 1}'$$,
	$$'{"main": {"method": "range", "keys": ["id"]}, "schema": "public", "source": "postings"}'$$,
	$$partexec.by_value(NULL, 'id')$$,
	$$partexec.by_value('postings', NULL)$$,
	$$partexec.by_value('postings', 'nope')$$,
	$$partexec.by_value('postings', 'ctid')$$,
	$$partexec.by_value('postings', 'doc')$$,
	$$partexec.by_value('postings_pkey', 'id')$$,
	$$partexec.by_hash('postings', 'doc', 2)$$,
	$$partexec.by_hash('postings', 'id', 0)$$,
	$$partexec.by_hash('postings', 'id, year', 2)$$,
	$$partexec.by_rows('postings', 0)$$,
	$$partexec.by_rows('companies', 10)$$,
	$$partexec.by_range('postings', 'company', 1)$$,
	$$partexec.by_range('postings', 'id', 2.5)$$,
	$$partexec.by_range('postings', 'posted', '12 hours')$$,
	$$partexec.by_range('postings', 'posted', '1 day', time_zone => 'Nowhere')$$,
	$$partexec.by_partition('postings')$$,
	$$partexec.by_list('postings', 'id')$$,
	$$partexec.by_query('postings', 'id', 'DELETE FROM companies')$$,
	$$partexec.by_query('postings', 'id', 'SELECT 1 AS low, 2 AS hi')$$,
	$$partexec.by_query('postings', 'id', 'SELECT n AS value, 0 AS name, n AS level FROM generate_series(1, 2) n')$$,
	$$partexec.subdivide(partexec.by_value('postings', 'id'), partexec.by_value('companies', 'code'))$$
]) AS by;
