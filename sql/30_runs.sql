-- Runs: their record, the calls that drive them, and the views that show them.

CREATE SEQUENCE partexec.run_id_sequence;
COMMENT ON SEQUENCE partexec.run_id_sequence IS 'internal: numbers runs';

-- The columns are those of struct Run, in the order of src/run/log/store.c.
CREATE TABLE partexec.run (
	run_id bigint PRIMARY KEY,
	owner regrole NOT NULL,
	name text COLLATE "C",
	status text NOT NULL,
	statement text NOT NULL,
	given_partitioning partexec.partitioning,
	session_role regrole NOT NULL,
	login_role regrole NOT NULL,
	settings text[] NOT NULL,
	workers integer NOT NULL,
	worker_limit integer NOT NULL,
	max_rows bigint NOT NULL,
	returns_errors boolean NOT NULL,
	all_or_nothing boolean NOT NULL,
	others text NOT NULL,
	package_names text[] NOT NULL,
	retries integer NOT NULL,
	timeout_ms integer NOT NULL,
	pause_ms integer NOT NULL,
	after text[] NOT NULL,
	grain integer NOT NULL,
	masks text[] NOT NULL,
	delta text,
	target text,
	mode text NOT NULL,
	order_by text,
	atomic boolean NOT NULL,
	target_table text,
	target_method text NOT NULL,
	target_is_read boolean NOT NULL,
	partitioning partexec.partitioning,
	packages integer NOT NULL,
	weight bigint NOT NULL,
	level_ends text[] NOT NULL,
	appends boolean NOT NULL,
	delta_next text,
	delta_sequence text,
	delta_coverage text,
	starts integer NOT NULL,
	created timestamptz NOT NULL,
	started timestamptz,
	finished timestamptz,
	succeeded integer NOT NULL,
	failed integer NOT NULL,
	rows bigint NOT NULL,
	failed_package text,
	sqlstate text,
	error text,
	detail text,
	strategy text NOT NULL,
	commits text NOT NULL,
	clock timestamptz,
	section_strategy text NOT NULL,
	first_statement integer NOT NULL,
	later_statements integer NOT NULL,
	first_package integer NOT NULL,
	moves_rows boolean NOT NULL,
	list_layout text,
	list_storage text,
	list_census text,
	list_segments integer NOT NULL,
	target_columns text[] NOT NULL,
	target_keys text[] NOT NULL,
	target_scope text,
	rows_purged bigint NOT NULL,
	rows_deleted bigint NOT NULL);
CREATE INDEX run_name ON partexec.run (owner, name, run_id);
COMMENT ON TABLE partexec.run IS 'internal: see the view runs';

CREATE TABLE partexec.queue (run_id bigint PRIMARY KEY);
COMMENT ON TABLE partexec.queue IS 'internal: the runs that are queued';

CREATE TABLE partexec.package_chunk (
	run_id bigint,
	chunk integer,
	packages text[] NOT NULL,
	PRIMARY KEY (run_id, chunk));
ALTER TABLE partexec.package_chunk ALTER packages SET STORAGE EXTERNAL;
COMMENT ON TABLE partexec.package_chunk IS 'internal: the packages of each run';

CREATE TABLE partexec.package_log (
	run_id bigint,
	partition_id integer,
	status text NOT NULL,
	attempts integer NOT NULL,
	pid integer NOT NULL,
	rows bigint NOT NULL,
	started timestamptz NOT NULL,
	finished timestamptz NOT NULL,
	sqlstate text,
	error text,
	detail text,
	rows_deleted bigint NOT NULL,
	PRIMARY KEY (run_id, partition_id));
COMMENT ON TABLE partexec.package_log IS 'internal: see the view packages';

CREATE TABLE partexec.message_log (
	run_id bigint NOT NULL,
	partition_id integer,
	logged timestamptz NOT NULL,
	severity text NOT NULL,
	sqlstate text NOT NULL,
	message text);
CREATE INDEX message_log_run ON partexec.message_log (run_id);
ALTER TABLE partexec.message_log REPLICA IDENTITY FULL;
COMMENT ON TABLE partexec.message_log IS 'internal: see the view messages';

-- The queue is left out, so no run is active after a restore.
SELECT pg_catalog.pg_extension_config_dump('partexec.run_id_sequence', '');
SELECT pg_catalog.pg_extension_config_dump('partexec.run',
	'WHERE owner IN (SELECT oid FROM pg_catalog.pg_roles)');
SELECT pg_catalog.pg_extension_config_dump('partexec.package_chunk',
	'WHERE run_id IN (SELECT run_id FROM partexec.run, pg_catalog.pg_roles WHERE oid = owner)');
SELECT pg_catalog.pg_extension_config_dump('partexec.package_log',
	'WHERE run_id IN (SELECT run_id FROM partexec.run, pg_catalog.pg_roles WHERE oid = owner)');
SELECT pg_catalog.pg_extension_config_dump('partexec.message_log',
	'WHERE run_id IN (SELECT run_id FROM partexec.run, pg_catalog.pg_roles WHERE oid = owner)');

CREATE PROCEDURE partexec.run(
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
	AS 'MODULE_PATHNAME', 'partexec_run'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.run IS
	'run statements once for each package, side by side, and wait';

CREATE FUNCTION partexec.start(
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
	RETURNS bigint
	AS 'MODULE_PATHNAME', 'partexec_start'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.start IS
	'queue a run that begins when the caller commits, and return its id';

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

CREATE PROCEDURE partexec.wait(run_id bigint, timeout interval DEFAULT NULL)
	AS 'MODULE_PATHNAME', 'partexec_wait'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.wait IS
	'wait for a run, and end as run() would';

CREATE PROCEDURE partexec.resume(
	run_id bigint,
	packages "any" DEFAULT NULL::text,
	wait boolean DEFAULT true)
	AS 'MODULE_PATHNAME', 'partexec_resume'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.resume IS
	'run what has not succeeded, and the named packages again';

CREATE FUNCTION partexec.last_run()
	RETURNS bigint
	AS 'MODULE_PATHNAME', 'partexec_last_run'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.last_run IS
	'the last run that this connection has begun';

CREATE FUNCTION partexec.cancel(run_id bigint)
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_cancel'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.cancel IS
	'roll back what is in flight and stop a run; false if it was not active';

CREATE FUNCTION partexec.alter_run(
	run_id bigint,
	workers bigint DEFAULT NULL,
	pause interval DEFAULT NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_alter_run'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.alter_run IS
	'speed up or slow down a run';

CREATE FUNCTION partexec.forget_runs(older_than interval)
	RETURNS bigint
	AS 'MODULE_PATHNAME', 'partexec_forget_runs'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.forget_runs IS
	'remove runs that ended so long ago from the log, and count them';

CREATE FUNCTION partexec.run_state(run_id bigint)
	RETURNS TABLE (name text, status text, statement text, owner regrole,
		packages integer, succeeded integer, failed integer, rows bigint,
		progress numeric, eta timestamptz, started timestamptz, finished timestamptz,
		workers integer, partitioning partexec.partitioning, target text, mode text,
		sqlstate text, error text, strategy text, rows_deleted bigint)
	AS 'MODULE_PATHNAME', 'partexec_run_state'
	LANGUAGE C STABLE STRICT ROWS 1;
COMMENT ON FUNCTION partexec.run_state IS
	'internal: see the view runs';

CREATE FUNCTION partexec.package_states(run_id bigint)
	RETURNS TABLE (partition_id integer, package_id text, level integer,
		selection text, status text, attempts integer, rows bigint, pid integer,
		started timestamptz, finished timestamptz, sqlstate text, error text)
	AS 'MODULE_PATHNAME', 'partexec_package_states'
	LANGUAGE C STABLE STRICT ROWS 100;
COMMENT ON FUNCTION partexec.package_states IS
	'internal: see the view packages';

CREATE FUNCTION partexec.worker_states(run_id bigint)
	RETURNS TABLE (pid integer, partition_id integer, package_id text,
		started timestamptz, wait_event text)
	AS 'MODULE_PATHNAME', 'partexec_worker_states'
	LANGUAGE C STABLE STRICT ROWS 2;
COMMENT ON FUNCTION partexec.worker_states IS
	'internal: see the view workers';

-- The functions return nothing for a run that the user may not watch.
CREATE VIEW partexec.runs WITH (security_barrier) AS
	SELECT r.run_id, s.* FROM partexec.run r, partexec.run_state(r.run_id) s;
COMMENT ON VIEW partexec.runs IS 'runs, with their progress';

CREATE VIEW partexec.packages WITH (security_barrier) AS
	SELECT r.run_id, s.* FROM partexec.run r, partexec.package_states(r.run_id) s;
COMMENT ON VIEW partexec.packages IS 'the packages of each run, and what became of them';

CREATE VIEW partexec.workers WITH (security_barrier) AS
	SELECT s.pid, r.run_id, s.partition_id, s.package_id, s.started, s.wait_event
	FROM partexec.run r, partexec.worker_states(r.run_id) s
	WHERE r.finished IS NULL;
COMMENT ON VIEW partexec.workers IS 'the processes that run packages now';

CREATE VIEW partexec.messages WITH (security_barrier) AS
	SELECT m.* FROM partexec.message_log m JOIN partexec.run r USING (run_id)
	WHERE pg_catalog.pg_has_role(r.owner::oid, 'USAGE')
		OR pg_catalog.pg_has_role('pg_read_all_stats', 'USAGE');
COMMENT ON VIEW partexec.messages IS 'notices and errors of packages, also of those that rolled back';

GRANT SELECT ON partexec.runs, partexec.packages, partexec.workers, partexec.messages TO PUBLIC;

