\i test/setup.sql
SET DateStyle = 'ISO, MDY';
SET client_min_messages = warning;
CREATE TABLE t (at timestamptz);

-- Cut the days around a change of the clock.  For each package, count the rows
-- in which it differs from the day, week or month of its last row.
CREATE FUNCTION misplaced(zone text, day date, unit text, start text DEFAULT NULL) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	package record;
	n bigint;
	wrong bigint = 0;
BEGIN
	PERFORM set_config('TimeZone', zone, true);
	DELETE FROM t;
	INSERT INTO t SELECT generate_series((day - 3)::timestamptz, day + 3, '10 min');
	DELETE FROM t WHERE at::date < start::date;
	FOR package IN SELECT * FROM partexec.plan(partexec.by_range('t', 'at', '1 ' || unit, start)) LOOP
		EXECUTE format('SELECT count(*) FROM t WHERE (%1$s) <> (date_trunc(%2$L, at::timestamp) =
			(SELECT date_trunc(%2$L, max(at::timestamp)) FROM t WHERE %1$s))', package.selection, unit) INTO n;
		wrong = wrong + n;
	END LOOP;
	RETURN wrong;
END $$;

SELECT zone, what, misplaced(zone, day, 'day') AS days, misplaced(zone, day, 'week') AS weeks,
	misplaced(zone, day, 'month') AS months, misplaced(zone, day, 'day', day::text) AS from_start
FROM (VALUES
	('Atlantic/Azores', date '2024-10-27', 'midnight comes twice'),
	('America/Havana', '2020-11-01', 'twice on the first of a month'),
	('AAA0BBB,M3.2.1/0,M10.2.1/1', '2024-10-14', 'twice on a Monday'),
	('America/Sao_Paulo', '2018-02-18', 'back from midnight'),
	('America/Sao_Paulo', '2018-11-04', 'forward from midnight'),
	('AAA0BBB,J90/23:30,J300', '2024-04-01', 'forward over midnight'),
	('Pacific/Apia', '2011-12-30', 'a day is skipped'),
	('CET', '2024-07-01', 'a zone named like an abbreviation')) v (zone, day, what);

-- A date as start or stop is the first instant of that day.  An offset is taken as written.
SET TimeZone = 'Atlantic/Azores';
TRUNCATE t;
SELECT selection FROM partexec.plan(partexec.by_range('t', 'at', '1 day', '2024-10-26', '2024-10-27'));
SELECT selection FROM partexec.plan(partexec.by_range('t', 'at', '1 day', '2024-10-27 00:00-01', '2024-10-29'));

-- Where the clock goes back over midnight, no range can hold just one date.  The day starts at its first midnight.
SET TimeZone = 'America/St_Johns';
SELECT selection FROM partexec.plan(partexec.by_range('t', 'at', '1 day', '2006-10-28', '2006-10-30'));
