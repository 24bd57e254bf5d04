\echo Use "ALTER EXTENSION partexec UPDATE TO '0.2.0'" to load this file. \quit

-- The result must equal a new installation, which test/t/update.pl checks.  The
-- library knows columns by their positions, so they are added in the order of
-- the files in sql/.  Nothing is dropped and made again: users' objects may
-- depend on it, and it may have privileges that an administrator has changed.


-- Runs.  The defaults only serve the rows that exist.

ALTER TABLE partexec.run
	ADD strategy text NOT NULL DEFAULT 'whole',
	ADD commits text NOT NULL DEFAULT 'per package',
	ADD clock timestamptz,
	ADD section_strategy text NOT NULL DEFAULT 'whole',
	ADD first_statement integer NOT NULL DEFAULT 0,
	ADD later_statements integer NOT NULL DEFAULT 0,
	ADD first_package integer NOT NULL DEFAULT 0,
	ADD moves_rows boolean NOT NULL DEFAULT false,
	ADD list_layout text,
	ADD list_storage text,
	ADD list_census text,
	ADD list_segments integer NOT NULL DEFAULT 0,
	ADD target_columns text[] NOT NULL DEFAULT '{}',
	ADD target_keys text[] NOT NULL DEFAULT '{}',
	ADD target_scope text,
	ADD rows_purged bigint NOT NULL DEFAULT 0,
	ADD rows_deleted bigint NOT NULL DEFAULT 0;

ALTER TABLE partexec.run
	ALTER strategy DROP DEFAULT,
	ALTER commits DROP DEFAULT,
	ALTER section_strategy DROP DEFAULT,
	ALTER first_statement DROP DEFAULT,
	ALTER later_statements DROP DEFAULT,
	ALTER first_package DROP DEFAULT,
	ALTER moves_rows DROP DEFAULT,
	ALTER list_segments DROP DEFAULT,
	ALTER target_columns DROP DEFAULT,
	ALTER target_keys DROP DEFAULT,
	ALTER rows_purged DROP DEFAULT,
	ALTER rows_deleted DROP DEFAULT;

ALTER TABLE partexec.package_log ADD rows_deleted bigint NOT NULL DEFAULT 0;
ALTER TABLE partexec.package_log ALTER rows_deleted DROP DEFAULT;

-- A run that has not been prepared has no partitioning.  It gets its strategy,
-- and the way in which it commits, when it begins.  The others go on as version
-- 0.1.0 ran them: all statements together, each judged by itself.
UPDATE partexec.run SET strategy = 'split', section_strategy = 'as written'
WHERE (partexec.describe(partitioning)).method <> 'whole';

-- Version 0.1.0 decided how a run commits each time that it began or resumed.
-- An atomic run of one level recorded its rows first.  A run was serial if it
-- had been begun with in_transaction, or if it was atomic and had several levels
-- or a statement that writes before its query.  SQL cannot parse the statements,
-- so any text after a semicolon counts as such a one: the serial forms give the
-- same rows, only without workers.
UPDATE partexec.run SET commits =
	CASE
		WHEN NOT atomic THEN 'serial'
		WHEN pg_catalog.cardinality(level_ends) > 1 THEN 'serial'
		WHEN all_or_nothing OR statement ~ ';[[:space:]]*[^;[:space:]]' THEN
			CASE pg_catalog.cardinality(level_ends)
				WHEN 1 THEN 'serial recorded'
				ELSE 'serial'
			END
		WHEN pg_catalog.cardinality(level_ends) = 1 THEN 'recorded'
		ELSE 'per package'
	END
WHERE atomic OR all_or_nothing;

-- run_state() returns two more columns, which no command can add.  A new
-- function would lack the privileges of the old one, and any that this script
-- granted would count as the extension's own, which pg_dump leaves out.  Both
-- types are built in, so there is no dependency to record.
UPDATE pg_catalog.pg_proc SET
	proargnames = pg_catalog.array_cat(proargnames, '{strategy,rows_deleted}'),
	proargmodes = pg_catalog.array_cat(proargmodes, '{t,t}'),
	proallargtypes = pg_catalog.array_cat(proallargtypes,
		'{pg_catalog.text,pg_catalog.int8}'::pg_catalog.regtype[]::pg_catalog.oid[])
WHERE oid = 'partexec.run_state(bigint)'::pg_catalog.regprocedure::pg_catalog.oid;

CREATE OR REPLACE VIEW partexec.runs WITH (security_barrier) AS
	SELECT r.run_id, s.* FROM partexec.run r, partexec.run_state(r.run_id) s;

CREATE FUNCTION partexec.explain(
	sql text,
	by partexec.partitioning DEFAULT NULL,
	name text DEFAULT NULL,
	workers bigint DEFAULT NULL,
	in_transaction boolean DEFAULT false,
	max_rows bigint DEFAULT NULL,
	on_error text DEFAULT 'raise',
	others text DEFAULT 'error',
	packages "any" DEFAULT NULL::text,
	retries bigint DEFAULT 0,
	timeout interval DEFAULT NULL,
	pause interval DEFAULT NULL,
	after "any" DEFAULT NULL::text,
	grain text DEFAULT NULL,
	mask "any" DEFAULT NULL::text,
	delta text DEFAULT NULL,
	target "any" DEFAULT NULL::text,
	mode text DEFAULT 'append',
	atomic boolean DEFAULT false,
	order_by text DEFAULT NULL)
	RETURNS SETOF text
	AS 'MODULE_PATHNAME', 'partexec_explain'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.explain IS
	'say how run() would do the statements, and change nothing';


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
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON partexec.worklist
	EXECUTE FUNCTION partexec.guard_table();
