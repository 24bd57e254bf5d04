\i test/setup.sql
\i test/plain.sql

CREATE TABLE postings (id int PRIMARY KEY, company text, center int, amount numeric, hits int DEFAULT 0);
INSERT INTO postings SELECT n, nullif('C' || n % 4, 'C3'), n % 7, n FROM generate_series(1, 5000) AS n;
CREATE TABLE rules (company text, center int, share numeric);
INSERT INTO rules SELECT 'C' || n % 3, n % 7, n FROM generate_series(1, 21) AS n;
ANALYZE postings, rules;
SELECT partexec.create_partitioning('companies', partexec.by_value('postings', 'company'));

-- Outside a package.
SELECT partexec.partition_id(), partexec.current_package() IS NULL AS no_package,
	partexec.in_package(company), partexec.in_package_as('company', 1) FROM postings LIMIT 1;

-- The selection goes on the source alone, although "rules" has the same column.
CALL like_plain('SELECT p.company, r.company AS receiver, sum(amount * share)
	FROM postings p JOIN rules r USING (center) GROUP BY 1, 2', 'companies');
CALL like_plain('SELECT p.id, r.share FROM postings p LEFT JOIN rules r USING (company, center)', 'companies');
CALL like_plain('SELECT company, count(*) FROM rules JOIN postings USING (company) GROUP BY company', 'companies');
CALL like_plain('SELECT id, max(share) FROM postings JOIN rules USING (center) GROUP BY id', 'companies');
CALL like_plain('SELECT id, rank() OVER (PARTITION BY company, center ORDER BY amount) FROM postings', 'companies');
CALL like_plain('SELECT DISTINCT ON (company) company, id FROM postings ORDER BY company, id', 'companies');
CALL like_plain('SELECT company, center, count(*) FROM postings GROUP BY company, ROLLUP (center)', 'companies');
CALL like_plain('SELECT id FROM postings WHERE center IN (SELECT center FROM rules LIMIT 3)', 'companies');
CALL like_plain('SELECT r.share, p.id FROM rules r, LATERAL (SELECT id FROM postings WHERE center = r.center) p', 'companies');

-- Through views and WITH queries, and with a view as the source.
CREATE VIEW totals AS SELECT company AS firm, center, sum(amount) AS total FROM postings GROUP BY 1, 2;
CALL like_plain('WITH t AS MATERIALIZED (TABLE totals) SELECT firm, max(total) FROM t GROUP BY firm', 'companies');
CALL like_plain('SELECT * FROM totals', partexec.by_range('totals', 'total', 100000));
CREATE VIEW renamed AS SELECT hits AS touched, company AS firm FROM postings WHERE id <= 100;
CALL partexec.run('UPDATE renamed SET touched = touched + 1', partexec.by_value('renamed', 'firm'));
SELECT hits, count(*) FROM postings GROUP BY 1 ORDER BY 1;

-- The source can be read again in full, and a branch need not read it.
CALL like_plain('SELECT a.id, b.id AS other FROM postings a JOIN postings b ON b.id = a.center', 'companies');
CALL like_plain('SELECT * FROM postings WHERE amount > (SELECT avg(total) / 200 FROM totals)', 'companies');
CALL like_plain('SELECT center FROM postings UNION ALL SELECT center FROM rules', 'companies');

-- What could give another result is refused.
CREATE TABLE sink (a text, b numeric);
SELECT refusal(statement, $$by => 'companies'$$) FROM unnest(ARRAY[
	'WITH p AS (TABLE postings) SELECT * FROM p a, p b',
	'SELECT * FROM rules LEFT JOIN postings USING (center)',
	'SELECT * FROM postings FULL JOIN rules USING (center)',
	'SELECT * FROM rules WHERE EXISTS (SELECT FROM postings)',
	'SELECT sum(amount) FROM postings',
	'SELECT center, sum(total) FROM totals GROUP BY center',
	'SELECT lower(company) FROM postings GROUP BY 1',
	'SELECT company FROM postings GROUP BY ROLLUP (company)',
	'SELECT id FROM (SELECT id FROM postings GROUP BY company, ROLLUP (id)) q GROUP BY id',
	'SELECT b FROM (SELECT company AS a, company AS b FROM postings GROUP BY 1, ROLLUP (2)) q GROUP BY b',
	'SELECT r.company FROM postings p LEFT JOIN rules r ON r.company = p.company GROUP BY 1',
	'SELECT rank() OVER (ORDER BY amount) FROM postings',
	'SELECT DISTINCT center FROM postings',
	'SELECT * FROM (SELECT * FROM postings LIMIT 5) q',
	'WITH gone AS (DELETE FROM sink) SELECT * FROM postings',
	'CREATE TABLE copy AS TABLE postings',
	'SELECT 1; COMMIT',
	' ; ']) AS statement;

-- Changes of other tables, where each of their rows belongs to one package.
CREATE TABLE balances AS SELECT DISTINCT company, 0::numeric AS total FROM rules WHERE company <> 'C2';
CALL partexec.run('UPDATE balances b SET total = b.total + t.total
	FROM (SELECT company, sum(amount) AS total FROM postings GROUP BY 1) t WHERE t.company = b.company', 'companies');
CALL partexec.run('MERGE INTO balances b
	USING (SELECT company, sum(amount) AS total FROM postings GROUP BY 1) t ON t.company = b.company
	WHEN MATCHED THEN UPDATE SET total = t.total + b.total / 1e9 WHEN NOT MATCHED THEN INSERT VALUES (t.company, t.total)', 'companies');
SELECT company, round(total, 4) FROM balances ORDER BY 1;
CALL partexec.run('MERGE INTO postings p USING rules r ON p.id = r.share WHEN MATCHED THEN UPDATE SET hits = hits + 1', 'companies');
CALL partexec.run('WITH moved AS (DELETE FROM postings WHERE id > 4990 RETURNING *)
	INSERT INTO sink SELECT company, sum(amount) FROM moved GROUP BY company', 'companies');
SELECT (SELECT sum(b) FROM sink), count(*), sum(hits) FROM postings;

-- With no "by".
SET partexec.debug_strategy = 'split';
SET partexec.debug_package_rows = 2500;
CALL like_plain('SELECT p.id, r.share FROM rules r JOIN postings p USING (company, center)');
SELECT (partexec.describe(partitioning)).* FROM partexec.runs WHERE run_id = partexec.last_run();
CALL like_plain('SELECT center, sum(amount) FROM postings GROUP BY center');
SELECT (partexec.describe(partitioning)).* FROM partexec.runs WHERE run_id = partexec.last_run();
RESET partexec.debug_strategy;
RESET partexec.debug_package_rows;
CALL partexec.run('UPDATE rules SET share = share * 2');
SELECT sum(share) FROM rules;
CALL like_plain('SELECT count(*) FROM postings');
CALL like_plain('SELECT 1');
SELECT refusal(statement) FROM unnest(ARRAY['SELECT $1',
	'SELECT * FROM postings WHERE partexec.in_package(id)']) AS statement;

-- in_package: on any number of tables, in other types, and under another name.
CALL like_plain('SELECT a.id, b.id AS other FROM postings a JOIN postings b ON b.id = a.id + 1
	WHERE partexec.in_package(a.company)', 'companies');
CREATE TABLE wide (center bigint, code varchar(2));
INSERT INTO wide VALUES (1, '1'), (2, '2'), (5000000000, '3');
CALL like_plain('SELECT p.id FROM postings p JOIN wide w ON w.center = p.center
	WHERE partexec.in_package(p.center) AND partexec.in_package(w.center) AND partexec.in_package_as(''Center'', w.code)',
	partexec.by_range('postings', 'center', 2));
CREATE VIEW own_totals AS SELECT * FROM totals WHERE partexec.in_package_as('company', firm);
CALL like_plain('TABLE own_totals', 'companies');
SELECT refusal('SELECT FROM postings WHERE ' || condition, $$by => partexec.by_value('postings', 'company', 'center')$$)
FROM unnest(ARRAY['partexec.in_package(id)', 'partexec.in_package(company || center)', 'partexec.in_package(company)',
	'partexec.in_package_as(''id'', id)', 'partexec.in_package_as(company, id)',
	'partexec.in_package(center) AND partexec.in_package(company)']) AS condition;
CALL partexec.run('SELECT center FROM postings WHERE partexec.in_package(company) GROUP BY center', 'companies');

-- It is a plain predicate, so indexes and pruning work.
CREATE TABLE parted (k int) PARTITION BY HASH (k);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE FUNCTION show_plan(query text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
		RAISE INFO '%', regexp_replace(line, 'satisfies_hash.*', '...');
	END LOOP;
END $$;
CALL partexec.run($$SELECT show_plan('SELECT amount FROM postings WHERE partexec.in_package(id)')$$,
	partexec.by_range('postings', 'id', 10), packages => 20, in_transaction => true);
CALL partexec.run($$SELECT show_plan('SELECT * FROM parted WHERE partexec.in_package(k)')$$,
	partexec.by_partition('parted'), packages => 'parted_1', in_transaction => true);

-- No cached plan keeps another package, in a worker or in the caller.
CREATE TABLE seen (partition_id int, rows bigint);
CREATE FUNCTION mine(company text) RETURNS boolean LANGUAGE sql STABLE AS 'SELECT partexec.in_package(company)';
CREATE FUNCTION count_mine() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	n bigint := (SELECT count(*) FROM postings WHERE partexec.in_package(id));
BEGIN
	INSERT INTO seen SELECT NULL, n;
	RETURN n;
END $$;
SELECT count_mine();
TRUNCATE seen;
CALL partexec.run('SELECT count_mine()', partexec.by_rows('postings', 7), workers => 1);
CALL partexec.run('SELECT count_mine()', partexec.by_range('postings', 'id', 7), in_transaction => true);
SELECT sum(rows), max(rows) FROM seen;
SELECT count_mine();
CREATE FUNCTION firm_rows() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM postings WHERE mine(company)';
CALL like_plain('SELECT firm_rows()', 'companies', 'SELECT count(*) FROM postings GROUP BY company');

-- current_package() and $n.
CREATE TABLE shown (value text);
CALL partexec.run($$INSERT INTO shown SELECT (partition_id, package_id, level, attempt, selection, run_id > 0)::text
	FROM partexec.current_package()$$, 'companies');
CALL partexec.run($$INSERT INTO shown VALUES (format('%s %s %s', $1, $2, pg_typeof($1)))$$,
	partexec.by_range('postings', 'amount', 2500.5));
CALL partexec.run($$INSERT INTO shown VALUES (format('%s %s', $1, pg_typeof($1)))$$, partexec.by_partition('parted'));
CALL partexec.run($$INSERT INTO shown VALUES (format('%s %s', $1, $2))$$, partexec.by_value('balances', 'company', 'total'), packages => 'C2,3125000');
SELECT * FROM shown ORDER BY 1;
SELECT refusal('SELECT $1, $2', 'by => ' || by) FROM unnest(ARRAY[$$partexec.by_value('postings', 'company', 'center')$$,
	$$partexec.by_rows('postings', 100)$$, $$partexec.by_hash('postings', 'id', 2)$$,
	$$partexec.by_value('postings', 'center')$$, 'partexec.whole()']) AS by;

-- Work that every package would repeat is refused, or done once.
TRUNCATE sink;
CREATE FUNCTION blind() RETURNS void LANGUAGE sql AS 'INSERT INTO sink VALUES (NULL)';
CALL partexec.run('SELECT blind()', 'companies');
CALL partexec.run('UPDATE postings SET hits = 0; INSERT INTO sink VALUES (NULL)', 'companies');
CALL partexec.run('SELECT blind(); UPDATE postings SET hits = 0', 'companies');
CALL partexec.run('CREATE TEMP TABLE r AS TABLE rules; INSERT INTO sink SELECT company FROM r; SELECT FROM postings', 'companies');
SELECT count(*) FILTER (WHERE a IS NULL) AS blind, count(a) AS rules FROM sink;
SELECT refusal('UPDATE postings SET hits = 0 WHERE partexec.in_package(company); SELECT blind()', $$by => 'companies'$$);
TRUNCATE sink;

-- Several statements: a later one sees what an earlier one wrote.
CALL partexec.run($$
	SET LOCAL work_mem = '1MB';
	CREATE TEMP TABLE own AS SELECT company, amount FROM postings;
	ANALYZE own;
	UPDATE own SET amount = 2 * amount;
	INSERT INTO sink SELECT company, sum(amount) FROM own GROUP BY company $$, 'companies', workers => 1);
SELECT same_rows('TABLE sink', 'SELECT company, 2 * sum(amount) FROM postings GROUP BY 1');

-- A row whose key changes is changed once.  A statement that is run as written must leave the key alone.
CREATE TABLE derived (a int, b int, k int GENERATED ALWAYS AS (a % 3) STORED);
INSERT INTO derived VALUES (1, 1), (2, 2);
CALL partexec.run('UPDATE derived SET a = a + 1', partexec.by_value('derived', 'k'), workers => 1);
SELECT * FROM derived ORDER BY b;
SELECT refusal('UPDATE rules SET company = NULL WHERE partexec.in_package(company)', $$by => 'companies'$$);
CREATE FUNCTION move_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	NEW.company := 'C1';
	RETURN NEW;
END $$;
CREATE TRIGGER move BEFORE UPDATE ON postings FOR EACH ROW EXECUTE FUNCTION move_row();
SELECT refusal('UPDATE postings SET hits = 7 WHERE partexec.in_package(company)', $$by => 'companies'$$);
CALL partexec.run('UPDATE postings SET hits = hits + 7', 'companies');
SELECT company, hits, count(*) FROM postings GROUP BY 1, 2;
SELECT refusal('UPDATE postings SET hits = 7 WHERE company = $1', $$by => 'companies'$$);
