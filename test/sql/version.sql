\i test/setup.sql
SELECT count(*) FROM partexec.plan(partexec.whole());

-- As after an update to a version that this library does not know.
BEGIN;
UPDATE pg_extension SET extversion = '99' WHERE extname = 'partexec';
ALTER TABLE partexec.definition ADD COLUMN future int;
SELECT regexp_replace(error_of($$SELECT partexec.create_partitioning('x', partexec.whole())$$), '\d+\.[\d.]+', 'N');
ROLLBACK;
SELECT partexec.create_partitioning('x', partexec.whole());
