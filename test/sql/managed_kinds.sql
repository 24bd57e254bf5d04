\i test/setup.sql
SET client_min_messages = warning;

-- Keys of many types, by each method that they allow, one after the other.
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE DOMAIN code AS varchar(5) CHECK (VALUE <> 'x');
CREATE TABLE "Odd ""Table"" with a name that is nearly as long as any can be" AS
	SELECT (n * 655 - 32768)::int2 AS small, n / 7.0::float8 AS real, (n - 50) / 4.0 AS exact,
		n % 2 = 0 AS flag, (enum_range(NULL::mood))[n % 4] AS mood,
		(ARRAY['a''', 'A\', '%s', '', 'ä'])[n % 6]::code AS "Odd Key",
		md5((n % 5)::text)::uuid AS uuid, ARRAY[n % 3] AS list, time '00:00' + n * interval '14 min' AS clock
	FROM generate_series(0, 100) n;
CREATE TABLE model AS TABLE "Odd ""Table"" with a name that is nearly as long as any can be";
SET min_parallel_table_scan_size = 0;
CREATE TABLE outcome (definition text, partitions bigint, in_default bigint, same boolean, placed boolean);
DO $$
DECLARE
	t regclass := '"Odd ""Table"" with a name that is nearly as long as any can be"';
	method text;
	definition partexec.partitioning;
	placed boolean;
BEGIN
	FOREACH method IN ARRAY ARRAY[
		'by_range($1, ''small'', 10000)', 'by_range($1, ''real'', 2.5)',
		'by_range($1, ''exact'', 7.5)', 'by_range($1, ''clock'', ''5 hours'')',
		'by_value($1, ''flag'')', 'by_value($1, ''mood'')', 'by_value($1, ''Odd Key'')',
		'by_value($1, ''list'')', 'by_value($1, ''mood'', ''flag'')',
		'by_hash($1, ''Odd Key'', 3)', 'by_hash($1, ''uuid'', 2)', 'by_hash($1, ''uuid'', 3)',
		'by_rows($1, 30, ''Odd Key'')', 'by_rows($1, 30, ARRAY[''mood'', ''small''])',
		'subdivide(partexec.by_hash($1, ''uuid'', 2), partexec.by_rows($1, 30, ''real''))',
		'subdivide(partexec.by_range($1, ''small'', 30000), partexec.by_range($1, ''real'', 5))']
	LOOP
		EXECUTE 'SELECT partexec.' || method INTO definition USING t;
		CALL partexec.manage(t, definition);
		CALL partexec.maintain(t);

		-- The server's own routing agrees with where the rows are.
		EXECUTE (SELECT 'SELECT NOT EXISTS (' || string_agg(format('SELECT FROM %s WHERE (%s) IS FALSE',
				partition, coalesce(pg_get_partition_constraintdef(partition), 'true')), ' UNION ALL ') || ')'
			FROM partexec.partitions) INTO placed;
		INSERT INTO outcome
			SELECT method, count(*), sum(rows) FILTER (WHERE pg_get_expr(relpartbound, oid) = 'DEFAULT'),
				same_rows('TABLE ' || t, 'TABLE model'), placed
			FROM partexec.partitions JOIN pg_class ON oid = partition;
		COMMIT;
	END LOOP;
END $$;
RESET min_parallel_table_scan_size;
TABLE outcome;

-- Foreign keys from and to partitioned tables of another owner, a deferred key,
-- forced row security, and a table that is not logged.
CREATE ROLE regress_owner;
CREATE TABLE above (id int PRIMARY KEY);
INSERT INTO above SELECT generate_series(1, 20);
CALL partexec.manage('above', partexec.by_hash('above', 'id', 2));
CREATE TABLE middle (id int PRIMARY KEY REFERENCES above, n int, UNIQUE (id, n) DEFERRABLE INITIALLY DEFERRED);
INSERT INTO middle SELECT id, id FROM above;
CREATE TABLE below (id int REFERENCES middle ON UPDATE CASCADE);
INSERT INTO below SELECT id FROM middle;
CALL partexec.manage('below', partexec.by_hash('below', 'id', 2));
ALTER TABLE middle OWNER TO regress_owner, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_owner;
CALL partexec.manage('middle', partexec.by_range('middle', 'id', 10));
CALL partexec.split_partition('middle_10');
RESET ROLE;
CALL partexec.manage('above', partexec.by_hash('above', 'id', 3));
CALL partexec.manage('below', partexec.by_rows('below', 8, 'id'));
SELECT partition, rows FROM partexec.partitions WHERE parent = 'middle'::regclass;
INSERT INTO middle VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET n = 0;
SELECT left(error_of(statement), 5) FROM unnest(ARRAY['DELETE FROM above WHERE id = 12',
	'DELETE FROM middle WHERE id = 12', 'INSERT INTO middle VALUES (0)', 'INSERT INTO below VALUES (0)']) statement;

-- Rows that others refer to do not expire.
GRANT SELECT ON below TO regress_owner;
CALL partexec.manage('middle', partexec.by_range('middle', 'id', 10), retention => 5, on_expiry => 'drop');
SELECT left(error_of($$CALL partexec.maintain('middle')$$), 5), count(*) FROM middle;
DROP TABLE below, middle, above;
DROP ROLE regress_owner;

CREATE UNLOGGED TABLE scratch AS SELECT 1 AS k, 2 AS n;
CALL partexec.manage('scratch', partexec.by_value('scratch', 'k'));
SELECT relpersistence FROM pg_class WHERE oid = 'scratch_1'::regclass;

-- A savepoint brings the old key back, and an open cursor keeps rows in place.
BEGIN;
SAVEPOINT before;
CALL partexec.manage('scratch', partexec.by_value('scratch', 'n'));
ROLLBACK TO before;
INSERT INTO scratch VALUES (1, 3) RETURNING tableoid::regclass;
DECLARE open CURSOR FOR TABLE scratch;
SELECT left(error_of($$CALL partexec.manage('scratch', partexec.by_value('scratch', 'n'))$$), 5);
COMMIT;

-- by_partition takes a table as it is.
CREATE TABLE custom (k text) PARTITION BY LIST (lower(k));
CREATE TABLE custom_a PARTITION OF custom FOR VALUES IN ('a');
CALL partexec.manage('custom', partexec.by_partition('custom'), max_rows => 1);
SELECT error_of($$INSERT INTO custom VALUES ('a'), ('A')$$);
SELECT partition, selection FROM partexec.partitions WHERE parent = 'custom'::regclass;
CALL partexec.maintain();

-- ONLY in a policy, a function's body or a rule would find no row any more.
CREATE TABLE banned (k int);
CREATE TABLE papers (k int);
CREATE POLICY unbanned ON papers USING (k NOT IN (SELECT k FROM ONLY banned));
CREATE FUNCTION bans() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM ONLY banned; END;
CREATE FUNCTION ban() RETURNS void BEGIN ATOMIC INSERT INTO banned VALUES (1); DELETE FROM banned; END;
CREATE RULE pardon AS ON INSERT TO papers DO ALSO DELETE FROM ONLY banned WHERE k = NEW.k;
CALL partexec.manage('banned', partexec.by_value('banned', 'k'));

-- A constraint trigger of the table stops no move, but a partition's own NOT NULL does.
CREATE TABLE watched AS SELECT 1 AS k, 'a' AS note;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE CONSTRAINT TRIGGER pass AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION pass();
CALL partexec.manage('watched', partexec.by_range('watched', 'k', 10));
INSERT INTO watched VALUES (15, 'b');
CALL partexec.maintain('watched');
SELECT tableoid::regclass, k FROM watched ORDER BY k;
ALTER TABLE watched_0 ALTER note SET NOT NULL;
CALL partexec.split_partition('watched_0', at => 5);

-- A late row stays, also under a value that is new.
CREATE TABLE visits AS SELECT 'a' AS site, current_date AS day;
CALL partexec.manage('visits',
	partexec.subdivide(partexec.by_value('visits', 'site'), partexec.by_range('visits', 'day', '1 month')),
	retention => '2 months', on_expiry => 'drop');
INSERT INTO visits VALUES ('b', current_date - 365);
CALL partexec.maintain('visits');
CALL partexec.maintain('visits');
SELECT site FROM visits ORDER BY site;

-- The selection is SQL, also for a key that is a row.
CREATE TYPE pair AS (a int, b text);
CREATE TABLE pairs AS SELECT ROW(1, 'a')::pair AS pair;
CALL partexec.manage('pairs', partexec.by_value('pairs', 'pair'));
SELECT 'SELECT count(*) FROM pairs WHERE ' || selection FROM partexec.partitions
WHERE parent = 'pairs'::regclass AND rows = 1 \gexec
