-- Partitionings: the type, its constructors, and the registered ones.

CREATE TYPE partexec.partitioning;

CREATE FUNCTION partexec.partitioning_in(cstring)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_partitioning_in'
	LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION partexec.partitioning_in IS
	'input function';

CREATE FUNCTION partexec.partitioning_out(partexec.partitioning)
	RETURNS cstring
	AS 'MODULE_PATHNAME', 'partexec_partitioning_out'
	LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION partexec.partitioning_out IS
	'output function';

CREATE TYPE partexec.partitioning (
	INPUT = partexec.partitioning_in,
	OUTPUT = partexec.partitioning_out,
	STORAGE = extended);
COMMENT ON TYPE partexec.partitioning IS
	'how to cut a source into packages: the result of a constructor, or a registered name';

CREATE CAST (text AS partexec.partitioning) WITH INOUT AS IMPLICIT;
CREATE CAST (varchar AS partexec.partitioning) WITH INOUT AS IMPLICIT;
CREATE CAST (name AS partexec.partitioning) WITH INOUT AS IMPLICIT;

-- A parameter of type "any" takes a value of the key's type, or a list as well
-- as one item.

CREATE FUNCTION partexec.by_value(source regclass, key "any")
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_value'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_value(regclass, "any") IS
	'a package for each value of the key';

CREATE FUNCTION partexec.by_value(
	source regclass,
	key "any",
	VARIADIC more_keys "any")
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_value'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_value(regclass, "any", VARIADIC "any") IS
	'a package for each combination of values of the keys';

CREATE FUNCTION partexec.by_range(
	source regclass,
	key "any",
	step "any",
	start "any" DEFAULT NULL::text,
	stop "any" DEFAULT NULL::text,
	time_zone text DEFAULT NULL)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_range'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_range IS
	'packages of equal steps over numbers, dates or times';

CREATE FUNCTION partexec.by_rows(
	source regclass,
	rows bigint,
	key "any" DEFAULT NULL::text)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_rows'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_rows IS
	'packages of about so many rows, by default along the primary key';

CREATE FUNCTION partexec.by_hash(
	source regclass,
	key "any",
	packages bigint)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_hash'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_hash IS
	'so many packages, by the hash of the key';

CREATE FUNCTION partexec.by_partition(source regclass)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_partition'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_partition IS
	'a package for each leaf partition';

CREATE FUNCTION partexec.by_query(
	source regclass,
	key "any",
	sql text)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_query'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_query IS
	'packages from the rows of a query: value, or low and high, and optionally name, level and description';

CREATE FUNCTION partexec.by_list(source regclass, key "any")
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_by_list'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.by_list IS
	'the packages that are entered with add_package()';

CREATE FUNCTION partexec.subdivide(main partexec.partitioning, sub partexec.partitioning)
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_subdivide'
	LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION partexec.subdivide IS
	'each package of main, cut again by sub';

CREATE FUNCTION partexec.whole()
	RETURNS partexec.partitioning
	AS 'MODULE_PATHNAME', 'partexec_whole'
	LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION partexec.whole IS
	'one package that holds everything';

CREATE FUNCTION partexec.hash_remainder(key anyelement, modulus integer)
	RETURNS integer
	AS 'MODULE_PATHNAME', 'partexec_hash_remainder'
	LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION partexec.hash_remainder IS
	'the remainder of the hash partition that would hold the key';

CREATE TABLE partexec.definition (
	owner regrole,
	name text COLLATE "C",
	partitioning partexec.partitioning NOT NULL,
	workers integer,
	max_rows bigint,
	description text,
	PRIMARY KEY (owner, name));
COMMENT ON TABLE partexec.definition IS 'internal: see the view partitionings';

CREATE TABLE partexec.list_entry (
	owner regrole,
	partitioning text COLLATE "C",
	name text COLLATE "C",
	level integer NOT NULL,
	description text,
	key_values text[] NOT NULL,
	has_null boolean NOT NULL,
	low text,
	high text,
	PRIMARY KEY (owner, partitioning, name));
COMMENT ON TABLE partexec.list_entry IS 'internal: the packages of by_list()';

SELECT pg_catalog.pg_extension_config_dump('partexec.definition',
	'WHERE owner IN (SELECT oid FROM pg_catalog.pg_roles)');
SELECT pg_catalog.pg_extension_config_dump('partexec.list_entry',
	'WHERE owner IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE FUNCTION partexec.create_partitioning(
	name text,
	by partexec.partitioning,
	workers bigint DEFAULT NULL,
	max_rows bigint DEFAULT NULL,
	description text DEFAULT NULL,
	replace boolean DEFAULT false)
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_create_partitioning'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.create_partitioning IS
	'register a partitioning, with defaults for its runs';

CREATE FUNCTION partexec.drop_partitioning(name text)
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_drop_partitioning'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.drop_partitioning IS
	'remove a registered partitioning; its past runs stay';

CREATE FUNCTION partexec.add_package(
	partitioning text,
	name text,
	value "any" DEFAULT NULL::void,
	in_list "any" DEFAULT NULL::text,
	low "any" DEFAULT NULL::text,
	high "any" DEFAULT NULL::text,
	level bigint DEFAULT 0,
	description text DEFAULT NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_add_package'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.add_package IS
	'add a value, a list or a range to a by_list() partitioning';

CREATE FUNCTION partexec.drop_package(partitioning text, name text)
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_drop_package'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.drop_package IS
	'remove a package from a by_list() partitioning';

CREATE FUNCTION partexec.plan(by partexec.partitioning)
	RETURNS TABLE (partition_id integer, package_id text, level integer,
		selection text, rows bigint, share numeric, bar text)
	AS 'MODULE_PATHNAME', 'partexec_plan'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.plan IS
	'a dry run: the packages with their exact rows, and advice';

CREATE FUNCTION partexec.describe(
	by partexec.partitioning,
	OUT source regclass,
	OUT keys text[],
	OUT method text)
	AS 'MODULE_PATHNAME', 'partexec_describe'
	LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION partexec.describe IS
	'the source, keys and method of a partitioning';

CREATE VIEW partexec.partitionings WITH (security_barrier) AS
	SELECT d.name, p.source, p.keys, p.method, d.owner, d.description,
		d.workers, d.max_rows, d.partitioning AS definition
	FROM partexec.definition d, partexec.describe(d.partitioning) p
	WHERE pg_catalog.pg_has_role(d.owner::oid, 'USAGE');
COMMENT ON VIEW partexec.partitionings IS 'the registered partitionings';
GRANT SELECT ON partexec.partitionings TO PUBLIC;

