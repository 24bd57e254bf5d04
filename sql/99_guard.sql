-- A row of these tables says with whose rights a statement runs.  So privileges
-- alone, such as those of pg_write_all_data, must not be enough to write one.

CREATE FUNCTION partexec.guard_table()
	RETURNS trigger
	AS 'MODULE_PATHNAME', 'partexec_guard_table'
	LANGUAGE C;
COMMENT ON FUNCTION partexec.guard_table IS
	'internal: lets only superusers write the tables of partexec with SQL';

DO $$
DECLARE
	guarded regclass;
BEGIN
	FOR guarded IN
		SELECT oid FROM pg_catalog.pg_class
		WHERE relnamespace = 'partexec'::regnamespace AND relkind = 'r'
			AND oid IN (SELECT objid FROM pg_catalog.pg_depend
				WHERE classid = 'pg_catalog.pg_class'::regclass AND deptype = 'e')
	LOOP
		EXECUTE pg_catalog.format(
			'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
			 EXECUTE FUNCTION partexec.guard_table()', guarded);
	END LOOP;
END $$;
