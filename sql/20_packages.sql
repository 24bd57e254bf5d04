-- Inside a package.  A parallel worker knows no package, hence RESTRICTED.

CREATE FUNCTION partexec.partition_id()
	RETURNS integer
	AS 'MODULE_PATHNAME', 'partexec_partition_id'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.partition_id IS
	'the number of the current package, from 1 in key order';

CREATE FUNCTION partexec.current_package(
	OUT run_id bigint,
	OUT partition_id integer,
	OUT package_id text,
	OUT level integer,
	OUT attempt integer,
	OUT selection text)
	AS 'MODULE_PATHNAME', 'partexec_current_package'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.current_package IS
	'the current package, or NULL';

CREATE FUNCTION partexec.in_package_support(internal)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'partexec_in_package_support'
	LANGUAGE C STRICT;
COMMENT ON FUNCTION partexec.in_package_support IS
	'planner support for in_package()';

CREATE FUNCTION partexec.in_package(VARIADIC columns "any")
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_in_package'
	LANGUAGE C STABLE PARALLEL RESTRICTED SUPPORT partexec.in_package_support;
COMMENT ON FUNCTION partexec.in_package IS
	'are these columns, named like the keys, in the current package?';

CREATE FUNCTION partexec.in_package_as(key text, expression "any")
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_in_package'
	LANGUAGE C STABLE PARALLEL RESTRICTED SUPPORT partexec.in_package_support;
COMMENT ON FUNCTION partexec.in_package_as IS
	'is this expression, taken as the key, in the current package?';

CREATE FUNCTION partexec.package_value(n integer, sample anyelement)
	RETURNS anyelement
	AS 'MODULE_PATHNAME', 'partexec_package_value'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.package_value IS
	'internal: a value of the current package, for plans that packages share';

CREATE FUNCTION partexec.guard_row(allowed boolean, guard integer)
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_guard_row'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.guard_row IS
	'internal: fails if a row that is written does not belong to the current package';

