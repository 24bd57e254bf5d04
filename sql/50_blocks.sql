-- Blocks.  What a block will run is not known to the planner, hence UNSAFE.

CREATE FUNCTION partexec.query_support(internal)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'partexec_query_support'
	LANGUAGE C STRICT;
COMMENT ON FUNCTION partexec.query_support IS
	'planner support for query()';

CREATE FUNCTION partexec.query(
	sql text,
	by partexec.partitioning,
	workers bigint DEFAULT NULL,
	max_rows bigint DEFAULT NULL,
	others text DEFAULT NULL)
	RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'partexec_query'
	LANGUAGE C STABLE PARALLEL UNSAFE SUPPORT partexec.query_support;
COMMENT ON FUNCTION partexec.query(text, partexec.partitioning, bigint, bigint, text) IS
	'run a query once for each package, side by side, and return all rows';

CREATE FUNCTION partexec.query(
	view anyelement,
	by partexec.partitioning,
	workers bigint DEFAULT NULL,
	max_rows bigint DEFAULT NULL,
	others text DEFAULT NULL)
	RETURNS SETOF anyelement
	AS 'MODULE_PATHNAME', 'partexec_query'
	LANGUAGE C STABLE PARALLEL UNSAFE SUPPORT partexec.query_support;
COMMENT ON FUNCTION partexec.query(anyelement, partexec.partitioning, bigint, bigint, text) IS
	'read a view, given as NULL::view, once for each package, side by side';

-- STRICT, with an argument that SQL cannot give a value: only plans call it.
CREATE FUNCTION partexec.remote_rows(internal, query text)
	RETURNS SETOF record
	AS 'MODULE_PATHNAME', 'partexec_remote_rows'
	LANGUAGE C STRICT;
COMMENT ON FUNCTION partexec.remote_rows IS
	'internal: the rows of a package''s query, computed on a foreign server';

CREATE FUNCTION partexec.in_hash_partition(oid, integer, integer, VARIADIC "any")
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_in_hash_partition'
	LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION partexec.in_hash_partition IS
	'internal: satisfies_hash_partition(), which postgres_fdw does not ship';
