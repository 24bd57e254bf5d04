\set ECHO none
-- Gives each test an empty schema, a new installation and two assertions.
SET client_min_messages = warning;
DROP SCHEMA public CASCADE;
DROP SCHEMA IF EXISTS partexec CASCADE;
CREATE SCHEMA public;
GRANT ALL ON SCHEMA public TO PUBLIC;
CREATE EXTENSION partexec;

-- Do two queries give the same rows, each as often?
CREATE FUNCTION same_rows(a text, b text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	same boolean;
BEGIN
	EXECUTE format('SELECT NOT EXISTS (((%1$s) EXCEPT ALL (%2$s)) UNION ALL
									   ((%2$s) EXCEPT ALL (%1$s)))', a, b)
		INTO same;
	RETURN same;
END $$;

-- The SQLSTATE and message with which a statement fails.
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
	RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ': ' || SQLERRM;
END $$;

RESET client_min_messages;
\set ECHO all
