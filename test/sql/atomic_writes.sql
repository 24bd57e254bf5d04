-- An atomic run whose query writes to other tables does all of it in one transaction.
\i test/setup.sql
\i test/plain.sql

CREATE TABLE source AS SELECT generate_series(1, 4) AS k;
CREATE TABLE target (k int);
CREATE TABLE trail (k int);
CREATE FUNCTION noted(k int) RETURNS int LANGUAGE sql AS 'INSERT INTO trail VALUES (k) RETURNING k';

CREATE FUNCTION small(k int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 12 / (4 - k);

CALL partexec.run('SELECT small(noted(k)) FROM source', partexec.by_value('source', 'k'),
	target => 'target', atomic => true, on_error => 'return');
SELECT sqlstate, (SELECT count(*) FROM trail) AS trail, (SELECT count(*) FROM target) AS target FROM partexec.runs;

CALL partexec.run('SELECT noted(k) FROM source', partexec.by_value('source', 'k'), target => 'target', atomic => true);
SELECT same_rows('TABLE trail', 'TABLE source'), same_rows('TABLE target', 'TABLE source');

-- All slices are deleted before any is written, so unique values can change places.
CREATE TABLE seats (guest int PRIMARY KEY, k int);
INSERT INTO seats SELECT k, k FROM source;
CALL partexec.run('SELECT 5 - k, k FROM source', partexec.by_value('source', 'k'),
	target => 'seats', mode => 'replace', atomic => true);
SELECT * FROM seats ORDER BY k;
SELECT packages, rows, rows_deleted FROM partexec.runs WHERE run_id = partexec.last_run();
