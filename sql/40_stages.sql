-- Stages.

-- Unlogged, so the crash that empties the stages empties this too.
CREATE UNLOGGED TABLE partexec.stage (
	stage_table regclass PRIMARY KEY,
	run_id bigint NOT NULL,
	filled boolean NOT NULL);
COMMENT ON TABLE partexec.stage IS 'internal: the stages that have their rows';
SELECT pg_catalog.pg_extension_config_dump('partexec.stage',
	'WHERE stage_table IN (SELECT oid FROM pg_catalog.pg_class)');

CREATE FUNCTION partexec.stage_is_filled(stage_table regclass)
	RETURNS boolean
	AS 'MODULE_PATHNAME', 'partexec_stage_is_filled'
	LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION partexec.stage_is_filled IS
	'internal: fails if a stage is incomplete or has lost its rows';

CREATE FUNCTION partexec.drop_stage(name "any")
	RETURNS void
	AS 'MODULE_PATHNAME', 'partexec_drop_stage'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.drop_stage IS
	'remove a stage';

