-- Every function and procedure, with NULL, empty, huge and wrong arguments, as
-- a superuser and as a role with no rights: none may fail without saying why.
\i test/setup.sql
SET client_min_messages = error;
SET partexec.max_workers = 0;
SELECT setseed(0.3);

CREATE TABLE t (id int PRIMARY KEY, k text, d date);
INSERT INTO t SELECT n, n % 3, date '2024-01-01' + n FROM generate_series(1, 9) AS n;
CREATE SEQUENCE s;
CREATE ROLE regress_partexec_nobody;

CREATE TABLE samples (type regtype, value text);
INSERT INTO samples
SELECT type, unnest(vals) FROM (VALUES
	('text'::regtype, ARRAY[$$''$$, $$' '$$, $$'t'$$, $$'id'$$, $$'"'$$, $$'SELECT id FROM t'$$, $$repeat('x', 100000)$$]),
	('"any"', ARRAY[$$''$$, $$'id'$$, $$'d'$$, $$'{'$$, $$'{}'$$, '0', '1e400', 'ARRAY[[1, NULL]]', 'ROW(1)', $$'t'::regclass$$,
					$$repeat('x', 100000)$$]),
	('anyelement', ARRAY['1', $$'x'::text$$, 'point(0, 0)', 'ROW(point(0, 0))']),
	('bigint', ARRAY['0', '1', '-1', '9223372036854775807']),
	('integer', ARRAY['0', '1', '-1', '2147483647']),
	('boolean', ARRAY['true', 'false']),
	('interval', ARRAY[$$'0'$$, $$'-1 day'$$, $$'170000000 years'$$]),
	('regclass', ARRAY[$$'t'$$, $$'t'$$, $$'s'$$, $$'t_pkey'$$, $$'pg_authid'$$, '0', '4000000000']),
	('partexec.partitioning', ARRAY[$$''$$, $$'{}'$$, $$'{"main": {"method": "hash", "keys": [""], "size": "-1"}}'$$,
									$$partexec.by_value('t', 'k')$$, 'partexec.whole()'])) AS v (type, vals);
GRANT SELECT ON samples TO PUBLIC;

-- Gives up to three of the optional parameters, so that calls get past the first.
CREATE FUNCTION random_call(routine pg_proc) RETURNS text LANGUAGE sql AS $$
	SELECT format(CASE routine.prokind WHEN 'p' THEN 'CALL partexec.%I(%s)' ELSE 'SELECT partexec.%I(%s)' END, routine.proname,
		string_agg(CASE WHEN routine.provariadic = 0 AND routine.proargnames[n] <> '' THEN quote_ident(routine.proargnames[n]) || ' => ' ELSE '' END ||
			CASE WHEN routine.proargnames[n] = 'in_transaction' THEN (routine.prokind = 'p')::text ELSE
				coalesce((SELECT value FROM samples WHERE type = t AND random() < 0.9 ORDER BY random() LIMIT 1), 'NULL::text::' ||
						 CASE WHEN (SELECT typtype FROM pg_type WHERE oid = t) = 'p' THEN 'text' ELSE t::regtype::text END) END, ', ' ORDER BY n))
	FROM unnest(routine.proargtypes::oid[]) WITH ORDINALITY AS a (t, n)
	WHERE n <= routine.pronargs - routine.pronargdefaults OR routine.proargnames[n] = 'in_transaction'
		OR random() * routine.pronargdefaults < 1.5 $$;

CREATE FUNCTION internal_errors() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	routine pg_proc;
	statement text;
	calls int := 0;
BEGIN
	FOR routine IN
		SELECT * FROM pg_proc
		WHERE pronamespace = 'partexec'::regnamespace AND NOT proargtypes::regtype[] && '{internal, cstring}' ORDER BY oid
	LOOP
		FOR i IN 1 .. 1 + 25 * routine.pronargs LOOP
			statement := random_call(routine);
			calls := calls + 1;
			BEGIN
				EXECUTE statement;
				RAISE 'undo';
			EXCEPTION
				WHEN internal_error THEN RETURN NEXT left(statement, 200) || ': ' || left(SQLERRM, 200);
				WHEN OTHERS OR query_canceled THEN NULL;
			END;
		END LOOP;
	END LOOP;
	ASSERT calls > 1000;
END $$;

SELECT internal_errors();
SET ROLE regress_partexec_nobody;
SELECT internal_errors();
RESET ROLE;
DROP ROLE regress_partexec_nobody;
