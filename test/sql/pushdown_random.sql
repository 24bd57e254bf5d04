\i test/setup.sql
-- Random statements must give the same rows with and without push-down.
SELECT partexec.load();
SET jit = off;
-- Makes these small tables worth a search by cost, which is the strategy "none".
SET cpu_tuple_cost = 20;
SELECT setseed(0.6);

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION number() RETURNS text LANGUAGE sql
RETURN floor(random() * 6)::text;

CREATE FUNCTION same_number(n int) RETURNS int LANGUAGE plpgsql STABLE
AS 'BEGIN RETURN n; END';

-- Every relation has the columns a, b, c and d.  All but t1.a hold NULLs.
CREATE TABLE t1 (a int NOT NULL, b int, c text, d numeric);
CREATE TABLE t2 (a int, b int, c text, d numeric);
CREATE TABLE t3 (LIKE t2);

CREATE FUNCTION random_rows(n int) RETURNS SETOF t2 LANGUAGE sql AS $$
	SELECT nullif(number(), '5')::int, nullif(number(), '4')::int,
		   pick('p', 'q', 'r', 'P', NULL), pick('1', '1.0', '2', '2.50', NULL)::numeric
	FROM generate_series(1, n) $$;

INSERT INTO t1 SELECT coalesce(a, 5), b, c, d FROM random_rows(24);
INSERT INTO t2 SELECT * FROM random_rows(16);
INSERT INTO t3 SELECT * FROM random_rows(4);
CREATE INDEX ON t1 (a);
ANALYZE t1, t2, t3;
CREATE VIEW barrier WITH (security_barrier) AS SELECT DISTINCT * FROM t2 WHERE b <> 1;

CREATE FUNCTION int_column(rels text[]) RETURNS text LANGUAGE sql
RETURN pick(VARIADIC rels) || pick('.a', '.a', '.b');

CREATE FUNCTION condition(rels text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	rel text := pick(VARIADIC rels);
	col text := int_column(rels);
BEGIN
	RETURN CASE floor(random() * 21)
		WHEN 0 THEN format('(%s OR %s)', condition(rels), condition(rels))
		WHEN 1 THEN format('(%s AND %s OR %s)', condition(rels), condition(rels), condition(rels))
		WHEN 2 THEN format('%s AND %s', condition(rels), condition(rels))
		WHEN 3 THEN format('NOT (%s)', condition(rels))
		WHEN 4 THEN col || pick(' IS NULL', ' IS NOT NULL')
		WHEN 5 THEN format('%s IN (%s, %s, NULL)', col, number(), number())
		WHEN 6 THEN format('coalesce(%s, 2) = %s', col, number())
		WHEN 7 THEN format('%s IS DISTINCT FROM %s', col, number())
		WHEN 8 THEN rel || pick('.c = ''p''', '.c > ''p''', '.c LIKE ''q%''', '.c IS NULL')
		WHEN 9 THEN rel || pick('.d = 1', '.d >= 2')
		WHEN 10 THEN format('%s %s (SELECT b FROM t3)', col, pick('IN', 'IN', 'NOT IN'))
		WHEN 11 THEN format('%s <= same_number(%s)', col, number())
		WHEN 12 THEN format('%s %% 2 = 0', col)
		WHEN 13 THEN format('%s <= %s', col, int_column(rels))
		WHEN 14 THEN format('%s %s (SELECT min(b) FROM t3)', col, pick('=', '>'))
		ELSE format('%s %s %s', col, pick('=', '=', '<', '>=', '<>'), number())
	END;
END $$;

CREATE FUNCTION maybe(clause text, rels text[], chance float) RETURNS text LANGUAGE sql
RETURN CASE WHEN random() < chance THEN clause || condition(rels) ELSE '' END;

CREATE FUNCTION join_clause(rel text, alias text, others text[]) RETURNS text
LANGUAGE sql RETURN format(' %s JOIN %s %s ON %s%s',
	pick('', '', 'LEFT', 'LEFT', 'RIGHT', 'FULL'), rel, alias,
	pick(int_column(others) || ' = ' || int_column(ARRAY[alias]),
		 int_column(ARRAY[alias]) || ' = ' || int_column(others),
		 int_column(ARRAY[alias]) || ' = coalesce(' || int_column(others) || ', 1)',
		 pick(VARIADIC others) || '.a = ' || alias || '.a',
		 pick(VARIADIC others) || '.c = ' || alias || '.c',
		 pick(VARIADIC others) || '.d = ' || alias || '.d'),
	maybe(' AND ', others || alias, 0.4));

-- A table, a CTE or a subquery.
CREATE FUNCTION relation(depth int, ctes text[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF depth > 0 AND random() < 0.5 THEN
		RETURN '(' || random_query(depth - 1, ctes) || ')';
	ELSIF random() < 0.1 THEN
		RETURN pick('(SELECT 1 AS a, 2 AS b, ''p''::text AS c, 1.0 AS d)',
			'(SELECT * FROM (VALUES (0, 1, ''q'', 2.0), (3, NULL, NULL, 1)) v (a, b, c, d))',
			'(SELECT a, a AS b, ''p''::text AS c, 2.0 AS d FROM generate_series(1, 3) a)',
			'(TABLE barrier)');
	END IF;
	RETURN pick(VARIADIC ARRAY['t1', 't2', 't3'] || ctes || ctes || ctes);
END $$;

CREATE FUNCTION join_query(depth int, ctes text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	x text := relation(depth, ctes);
	y text := relation(depth, ctes);
	z text := relation(0, ctes);
	rels text[] := '{x, y}';
	tree text;
BEGIN
	CASE floor(random() * 10)
		WHEN 0, 1 THEN
			tree := x || ' x' || join_clause(y, 'y', '{x}') || join_clause(z, 'z', rels);
			rels := '{x, y, z}';
		WHEN 2 THEN
			tree := format('%s x %s JOIN (%s y %s) ON x.a = %s', x,
				pick('', 'LEFT', 'FULL'), y, join_clause(z, 'z', '{y}'), int_column('{y, z}'));
			rels := '{x, y, z}';
		WHEN 3 THEN
			RETURN format('SELECT a, x.b, y.c, y.d FROM %s x %s JOIN %s y USING (a)%s',
				x, pick('', 'LEFT', 'RIGHT', 'FULL'), y, maybe(' WHERE ', rels, 0.5));
		WHEN 4 THEN
			tree := format('%s x LEFT JOIN LATERAL (SELECT * FROM %s l WHERE %s = %s) y ON %s',
				x, y, int_column('{l}'), int_column('{x}'), condition(rels));
		WHEN 5 THEN
			RETURN format('SELECT * FROM %s x WHERE %s EXISTS (SELECT FROM %s y WHERE %s = %s%s)',
				x, pick('', 'NOT'), y, int_column('{x}'), int_column('{y}'),
				maybe(' AND ', rels, 0.5));
		WHEN 6 THEN
			RETURN format('SELECT * FROM %s x WHERE %s IN (SELECT a FROM %s y%s)',
				x, int_column('{x}'), y, maybe(' WHERE ', '{y}', 0.8));
		ELSE
			tree := x || ' x' || join_clause(y, 'y', '{x}');
	END CASE;
	RETURN format('SELECT %s AS a, %s AS b, %s.c, %s.d FROM %s%s', int_column(rels),
		int_column(rels), pick(VARIADIC rels), pick(VARIADIC rels), tree,
		maybe(' WHERE ', rels, 0.55));
END $$;

CREATE FUNCTION random_query(depth int, ctes text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	kind float := random();
	name text := 'w' || number();
	input text;
BEGIN
	IF kind < 0.25 THEN
		RETURN join_query(depth, ctes);
	ELSIF kind < 0.35 THEN
		RETURN format('(%s) %s (%s)', random_query(depth - 1, ctes),
			pick('UNION ALL', 'UNION', 'EXCEPT', 'EXCEPT ALL', 'INTERSECT'),
			'SELECT * FROM ' || relation(0, ctes) || ' u');
	ELSIF kind < 0.42 AND depth > 0 THEN
		RETURN format('SELECT * FROM (WITH %s AS (%s) %s) s', name,
			random_query(depth - 1, ctes), join_query(depth - 1, ctes || name));
	END IF;

	input := relation(depth, ctes) || ' x';
	IF random() < 0.2 THEN
		input := input || join_clause('t3', 'y', '{x}');
	END IF;
	RETURN format(pick(
		'SELECT x.* FROM %s',
		'SELECT x.b AS a, 1 AS b, lower(x.c) AS c, x.d FROM %s',
		'SELECT x.a, count(*)::int AS b, min(x.c) AS c, sum(x.d) AS d FROM %s GROUP BY x.a',
		'SELECT x.a, x.b, max(x.c) AS c, x.d FROM %s GROUP BY 1, 2, 4 HAVING count(*) < 3',
		'SELECT x.a / 2 AS a, max(x.b) AS b, x.c, sum(x.d) AS d FROM %s GROUP BY 1, 3',
		'SELECT x.a, x.b, min(x.c) AS c, sum(x.d) AS d FROM %s GROUP BY x.a, ROLLUP (x.b)',
		'SELECT x.a, x.b, min(x.c) AS c, sum(x.d) AS d FROM %s GROUP BY CUBE (x.a, x.b)',
		'SELECT 1 AS a, count(*)::int AS b, min(x.c) AS c, sum(x.d) AS d FROM %s',
		'SELECT x.a, x.b, x.c, sum(x.d) OVER (PARTITION BY x.a) AS d FROM %s',
		'SELECT x.a, x.b, x.c, sum(x.a) OVER (PARTITION BY x.b, x.c)::numeric AS d FROM %s',
		'SELECT x.a, count(*) OVER (PARTITION BY x.d)::int AS b, x.c, x.d FROM %s',
		'SELECT x.a, rank() OVER (PARTITION BY x.a ORDER BY x.b)::int AS b, x.c, x.d FROM %s',
		'SELECT x.a, x.b, max(x.c) OVER (PARTITION BY x.a, x.b) AS c,
				sum(x.d) OVER (PARTITION BY x.b) AS d FROM %s',
		'SELECT x.a, x.b, min(x.c) AS c, sum(count(*)) OVER (PARTITION BY x.a) AS d
		 FROM %s GROUP BY x.a, x.b',
		'SELECT DISTINCT x.a, x.b, x.c, sum(x.d) OVER (PARTITION BY x.a) AS d FROM %s',
		'SELECT DISTINCT x.* FROM %s',
		'SELECT DISTINCT ON (x.a) x.* FROM %s ORDER BY 1, 2, 3, 4',
		'SELECT x.* FROM %s ORDER BY 1, 2, 3, 4 LIMIT 7',
		'SELECT x.a, generate_series(0, x.b, 3) AS b, x.c, x.d FROM %s'),
		input || maybe(' WHERE ', '{x}', 0.25));
END $$;

CREATE FUNCTION random_statement() RETURNS text LANGUAGE sql
RETURN format('WITH c1 AS %s (%s), c2 AS (%s) SELECT * FROM (%s) r%s',
	pick('', '', '', '', '', 'MATERIALIZED', 'NOT MATERIALIZED'),
	random_query(1, '{}'), random_query(1, '{c1}'),
	join_query(1, '{c1, c2}'), maybe(' WHERE ', '{r}', 0.45));

-- The rows of a statement, and whether a strategy changes its plan.
CREATE FUNCTION outcome(statement text, strategy text, OUT rows text, OUT plan json)
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('partexec.enable_filter_pushdown', (strategy IS NOT NULL)::text, true),
			set_config('partexec.debug_pushdown_strategy', coalesce(strategy, 'none'), true);
	EXECUTE format('SELECT string_agg((a, b, c, trim_scale(d))::text, '' ''
									  ORDER BY a, b, c, d) FROM (%s) s', statement)
		INTO rows;
	EXECUTE 'EXPLAIN (COSTS OFF, FORMAT JSON) ' || statement INTO plan;
EXCEPTION WHEN OTHERS THEN
	rows := 'error: ' || SQLERRM;
END $$;

\if :{?statements}
\else
\set statements 300
\endif

CREATE TABLE outcomes AS
SELECT statement, strategy, stock.rows AS expected, pushed.rows,
	   pushed.plan::text <> stock.plan::text AS rewritten
FROM (SELECT random_statement() AS statement FROM generate_series(1, :statements)) s,
	 outcome(statement, NULL) AS stock,
	 unnest('{none, copy, share, copy_keys, share_keys}'::text[]) AS strategy,
	 outcome(statement, strategy) AS pushed;

SELECT statement, strategy, expected, rows
FROM outcomes WHERE rows IS DISTINCT FROM expected OR rows LIKE 'error%';

-- The comparison means something: each strategy rewrote statements with rows.
SELECT strategy,
	   count(*) FILTER (WHERE rewritten AND rows IS NOT NULL) > :statements / 40 AS enough
FROM outcomes GROUP BY strategy ORDER BY strategy;
