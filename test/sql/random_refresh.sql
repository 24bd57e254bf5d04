-- Property: after random changes, a refresh in any mode, in full or under a
-- mask, equals a full recomputation.
\i test/setup.sql
SET client_min_messages = warning;
SELECT setseed(0.17);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql AS
	'SELECT choices[1 + floor(random() * cardinality(choices))]';

CREATE TABLE source (id serial PRIMARY KEY, region int NOT NULL, product text NOT NULL, amount int);
CREATE TABLE changes (region int, product text);
CREATE TABLE mart (region int, product text, total bigint, rows bigint, PRIMARY KEY (region, product));
CREATE TABLE copy (id int, region int, product text);
CREATE TABLE added (LIKE copy);

CREATE PROCEDURE change(deletes boolean) LANGUAGE plpgsql AS $$
DECLARE
	lost int := random() * 12;
	salt int := random() * 1000;
BEGIN
	TRUNCATE changes;
	WITH new AS (
		INSERT INTO source (region, product, amount)
		SELECT random() * 12, 'P' || (random() * 6)::int, random() * 100 FROM generate_series(1, (random() * 40)::int)
		RETURNING *),
	logged AS (INSERT INTO added SELECT id, region, product FROM new)
	INSERT INTO changes SELECT region, product FROM new;
	WITH changed AS (UPDATE source SET amount = amount + 1 WHERE (id + salt) % 17 = 0 RETURNING *)
	INSERT INTO changes SELECT region, product FROM changed;
	WITH gone AS (DELETE FROM source WHERE deletes AND (region = lost OR (id + salt) % 13 = 0) RETURNING *)
	INSERT INTO changes SELECT region, product FROM gone;
END $$;

DO $$
DECLARE
	query CONSTANT text := 'SELECT region, product, sum(amount) AS total, count(*) AS rows FROM source GROUP BY 1, 2';
	mode text;
	mask text;
	definition text;
	cut partexec.partitioning;
	rounds int := 0;
BEGIN
	FOR n IN 1..120 LOOP
		mode := pick('replace', 'replace', 'replace', 'upsert', 'purge');
		mask := CASE WHEN mode <> 'purge' THEN pick(NULL, 'TABLE changes', 'SELECT region FROM changes',
			'SELECT product FROM changes; SELECT region FROM changes') END;
		definition := pick('NULL', $q$partexec.by_value('source', 'region')$q$, $q$partexec.by_value('source', 'region', 'product')$q$,
			$q$partexec.by_range('source', 'region', 4)$q$, $q$partexec.by_range('source', 'region', 3, 2, 9)$q$,
			$q$partexec.by_hash('source', 'product', 3)$q$, $q$partexec.by_rows('source', 30, 'product, region')$q$,
			$q$partexec.by_query('source', 'product', 'VALUES (''P1''), (''P4'')')$q$,
			$q$partexec.subdivide(partexec.by_range('source', 'region', 5), partexec.by_value('source', 'product'))$q$);
		EXECUTE format('SELECT (%s)::partexec.partitioning', definition) INTO cut;

		-- An upsert cannot remove a group.
		CALL change(deletes => mode <> 'upsert');
		CALL partexec.run(query, cut, target => 'mart', mode => mode, mask => mask, others => 'include',
						  atomic => random() < 0.3, in_transaction => random() < 0.5);
		ASSERT same_rows('TABLE mart', query), format('mart: %s, %s, %s', mode, mask, definition);

		CALL partexec.run(query, cut, target => 'staged', mode => 'stage', mask => CASE WHEN n > 1 THEN mask END,
						  others => 'include', in_transaction => true);
		ASSERT same_rows('TABLE staged', query), format('stage: %s, %s', mask, definition);
		rounds := rounds + 1;
	END LOOP;
	RAISE INFO '% refreshes equal a full recomputation', rounds;
END $$;

-- A delta has every row that was ever added, once.
DO $$
BEGIN
	TRUNCATE source, added;
	FOR n IN 1..20 LOOP
		CALL change(deletes => false);
		CALL partexec.run('SELECT id, region, product FROM source', partexec.by_value('source', 'region'), 'copy',
						  target => 'copy', delta => 'id', atomic => random() < 0.3, in_transaction => random() < 0.5);
	END LOOP;
END $$;
SELECT same_rows('TABLE copy', 'TABLE added'), count(*) > 100 AS has_rows FROM copy;
