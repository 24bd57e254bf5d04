\echo Use "CREATE EXTENSION partexec" to load this file. \quit

GRANT USAGE ON SCHEMA partexec TO PUBLIC;

CREATE FUNCTION partexec.load() RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_load' LANGUAGE C;
COMMENT ON FUNCTION partexec.load() IS
	'load the library, so that ordinary queries of this connection get faster';

