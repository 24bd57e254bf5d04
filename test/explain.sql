\set ECHO none
-- A plan in the words that all versions of the server have for it.  From 16 on,
-- its aggregates leave out keys that are constant, and 18 names its windows and
-- counts rows in fractions.
CREATE FUNCTION plan_of(query text, options text DEFAULT '') RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
	line text;
	previous text := '';
BEGIN
	FOR line IN EXECUTE format('EXPLAIN (%s COSTS off) %s', options, query) LOOP
		IF line !~ '^ *Window: ' AND NOT (line ~ '^ *Group Key: ' AND previous ~ 'Aggregate$') THEN
			line := replace(line, '.00 loops=', ' loops=');
			RETURN NEXT regexp_replace(line, 'OVER w\d+', 'OVER (?)', 'g');
		END IF;
		previous := line;
	END LOOP;
END $$;
\set ECHO all
