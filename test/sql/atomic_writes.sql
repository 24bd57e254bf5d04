-- An atomic run computes its rows before it is logged, so that must not write.
\i test/setup.sql
\i test/plain.sql

CREATE TABLE source AS SELECT generate_series(1, 4) AS k;
CREATE TABLE target (k int);
CREATE TABLE trail (k int);
CREATE FUNCTION noted(k int) RETURNS int LANGUAGE sql AS 'INSERT INTO trail VALUES (k) RETURNING k';

CALL partexec.run('SELECT noted(k) FROM source', partexec.by_value('source', 'k'),
	target => 'target', atomic => true, on_error => 'return');
SELECT sqlstate, error, (SELECT count(*) FROM trail) AS trail FROM partexec.runs;

CALL partexec.run('SELECT noted(k) FROM source', partexec.by_value('source', 'k'),
	target => 'target', atomic => true, in_transaction => true);
SELECT same_rows('TABLE trail', 'TABLE source'), same_rows('TABLE target', 'TABLE source');
