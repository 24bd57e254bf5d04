
-- Worklists: the rows that a run has computed once, for its packages to write.

CREATE TYPE partexec.listed_rows;

CREATE FUNCTION partexec.listed_rows_in(cstring)
	RETURNS partexec.listed_rows
	AS 'MODULE_PATHNAME', 'partexec_listed_rows_in'
	LANGUAGE C IMMUTABLE STRICT;
COMMENT ON FUNCTION partexec.listed_rows_in IS
	'input function';

CREATE FUNCTION partexec.listed_rows_out(partexec.listed_rows)
	RETURNS cstring
	AS 'MODULE_PATHNAME', 'partexec_listed_rows_out'
	LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION partexec.listed_rows_out IS
	'output function';

CREATE TYPE partexec.listed_rows (
	INPUT = partexec.listed_rows_in,
	OUTPUT = partexec.listed_rows_out,
	STORAGE = plain);
COMMENT ON TYPE partexec.listed_rows IS
	'internal: rows of a worklist, which only show to those who may dump them';

CREATE TABLE partexec.worklist (
	run_id bigint,
	segment integer,
	chunk integer,
	rows partexec.listed_rows NOT NULL,
	PRIMARY KEY (run_id, segment, chunk));
COMMENT ON TABLE partexec.worklist IS 'internal: the worklists of unfinished runs';
SELECT pg_catalog.pg_extension_config_dump('partexec.worklist',
	'WHERE run_id IN (SELECT run_id FROM partexec.run, pg_catalog.pg_roles WHERE oid = owner)');
