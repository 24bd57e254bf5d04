-- Managed tables.

CREATE TABLE partexec.managed_table (
	parent regclass PRIMARY KEY,
	definer regrole NOT NULL,
	partitioning partexec.partitioning NOT NULL,
	ahead integer,
	retention text,
	drops_expired boolean NOT NULL,
	max_rows bigint,
	splits boolean NOT NULL);
COMMENT ON TABLE partexec.managed_table IS 'internal: see the view managed_tables';
SELECT pg_catalog.pg_extension_config_dump('partexec.managed_table',
	'WHERE parent IN (SELECT partrelid FROM pg_catalog.pg_partitioned_table)');

CREATE PROCEDURE partexec.manage(
	parent regclass,
	by partexec.partitioning,
	ahead bigint DEFAULT NULL,
	retention "any" DEFAULT NULL::text,
	on_expiry text DEFAULT 'detach',
	max_rows bigint DEFAULT NULL,
	on_limit text DEFAULT 'error')
	AS 'MODULE_PATHNAME', 'partexec_manage'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.manage IS
	'partition a table with its rows, adopt a partitioned one, or repartition it';

CREATE PROCEDURE partexec.maintain(
	parent regclass DEFAULT NULL,
	dry_run boolean DEFAULT false)
	AS 'MODULE_PATHNAME', 'partexec_maintain'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.maintain IS
	'create, fill, expire and split the partitions of one managed table, or of all';

CREATE PROCEDURE partexec.split_partition(
	partition regclass,
	at "any" DEFAULT NULL::text)
	AS 'MODULE_PATHNAME', 'partexec_split_partition'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.split_partition IS
	'cut a partition in two, by default at its median';

CREATE PROCEDURE partexec.merge_partitions(VARIADIC partitions regclass[])
	AS 'MODULE_PATHNAME', 'partexec_merge_partitions'
	LANGUAGE C;
COMMENT ON PROCEDURE partexec.merge_partitions IS
	'make one partition of several';

CREATE FUNCTION partexec.unmanage(parent regclass)
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_unmanage'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.unmanage IS
	'leave a plain partitioned table';

CREATE FUNCTION partexec.may_be_full(partition oid)
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_may_be_full'
	LANGUAGE C STRICT;
COMMENT ON FUNCTION partexec.may_be_full IS
	'internal: notes a new row, and tells if the partition must be counted';

CREATE FUNCTION partexec.enforce_row_limit()
	RETURNS trigger
	AS 'MODULE_PATHNAME', 'partexec_enforce_row_limit'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.enforce_row_limit IS
	'internal: fails if a partition has too many rows';

CREATE FUNCTION partexec.partition_states(parent regclass)
	RETURNS TABLE (partition regclass, ordinal integer, selection text,
		row_limit bigint, last_run bigint, last_status text)
	AS 'MODULE_PATHNAME', 'partexec_partition_states'
	LANGUAGE C STRICT ROWS 20;
COMMENT ON FUNCTION partexec.partition_states IS
	'internal: see the view partitions';

CREATE FUNCTION partexec.partition_rows(partition regclass)
	RETURNS bigint
	AS 'MODULE_PATHNAME', 'partexec_partition_rows'
	LANGUAGE C STABLE STRICT COST 100;
COMMENT ON FUNCTION partexec.partition_rows IS
	'internal: see the view partitions';

CREATE VIEW partexec.managed_tables WITH (security_barrier) AS
	SELECT m.parent, p.keys, p.method, m.ahead, m.retention,
		CASE WHEN m.drops_expired THEN 'drop' ELSE 'detach' END AS on_expiry,
		m.max_rows,
		CASE WHEN m.splits THEN 'split' ELSE 'error' END AS on_limit,
		m.definer, m.partitioning AS definition
	FROM partexec.managed_table m
		JOIN pg_catalog.pg_class c ON c.oid = m.parent::oid,
		partexec.describe(m.partitioning) p
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE');
COMMENT ON VIEW partexec.managed_tables IS 'the managed tables, with their settings';

-- A partition is counted only by a query that asks for its rows, and once.
CREATE VIEW partexec.partitions AS
	SELECT m.parent, s.partition, s.ordinal, s.selection,
		pg_catalog.obj_description(s.partition, 'pg_class') AS description,
		c.rows, pg_catalog.round(c.rows::numeric / s.row_limit, 4) AS share_of_limit,
		pg_catalog.pg_total_relation_size(s.partition) AS bytes,
		s.last_run, s.last_status
	FROM partexec.managed_table m, partexec.partition_states(m.parent) s,
		LATERAL (SELECT partexec.partition_rows(s.partition) AS rows OFFSET 0) c;
COMMENT ON VIEW partexec.partitions IS 'the partitions of managed tables';

GRANT SELECT ON partexec.managed_tables, partexec.partitions TO PUBLIC;
