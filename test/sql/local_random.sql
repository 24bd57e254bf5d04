\i test/setup.sql
\i test/local_setup.sql

-- Generated queries give the same rows with local execution on and off.
-- Whatever depends on the order of ties is made to order by id as well.

CREATE FUNCTION any_column() RETURNS text LANGUAGE sql
	RETURN pick('skewed', 'small', 'pairs', 'big', 'amount', 'wild', 'dbl', 'flt',
				'day', 'moment', 'span', 'word', 'phrase', 'loose', 'padded', 'code',
				'token', 'label', 'mood', 'flag', 'list', 'bytes', 'toasted', 'late');

-- Columns whose equal values also look the same.
CREATE FUNCTION plain_column() RETURNS text LANGUAGE sql
	RETURN pick('small', 'big', 'amount', 'day', 'word', 'phrase', 'code', 'toasted');

CREATE FUNCTION any_number() RETURNS text LANGUAGE sql
	RETURN pick('small', 'pairs', 'big', 'amount', 'wild', 'amount * small', 'id % 5');

CREATE FUNCTION any_keys() RETURNS text LANGUAGE sql
	RETURN pick('skewed', 'flag', any_column(), any_column(), any_column(), 'id % 13', 'lower(word)',
				any_column() || ', ' || any_column());

CREATE FUNCTION any_direction() RETURNS text LANGUAGE sql
	RETURN pick('', '', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST');

CREATE FUNCTION any_order() RETURNS text LANGUAGE sql
	RETURN pick(any_column(), any_column(), any_column(), 'repeat(code, 300)') || any_direction() ||
		   pick('', ', ' || any_column() || any_direction());

CREATE FUNCTION any_filter() RETURNS text LANGUAGE sql
	RETURN pick('', '', '', ' FILTER (WHERE flag)', ' FILTER (WHERE small > 15)');

CREATE FUNCTION any_aggregate() RETURNS text LANGUAGE sql
	RETURN pick('count(*)', format('count(%s)', any_column()),
				format('sum(%s)', any_number()), format('sum(%s)', any_number()),
				format('avg(%s)', any_number()), format('max(%s)', plain_column()),
				'bool_or(flag)', 'sum(span)', 'var_pop(small)') || any_filter();

CREATE FUNCTION any_window_call(keys text, ordering text) RETURNS text LANGUAGE sql
	RETURN pick(
		format('%s OVER (PARTITION BY %s)', any_aggregate(), keys),
		format('%s OVER (PARTITION BY %s ORDER BY %s %s)',
			   pick(any_aggregate(), pick('rank()', 'dense_rank()', 'percent_rank()', 'cume_dist()')),
			   keys, ordering, pick('', '', 'GROUPS UNBOUNDED PRECEDING')),
		format('%s OVER (PARTITION BY %s ORDER BY %s, id)',
			   pick('row_number()', format('ntile(%s)', 1 + below(70)),
					format('lag(%s)', any_column()), 'lead(word || code, 2)',
					format('lead(%s, %s)', any_column(), below(7) - 3),
					'lag(amount, 2, wild)', 'lag(id, small)', 'nth_value(word, 3)'),
			   keys, ordering),
		format('%s OVER (PARTITION BY %s ORDER BY %s, id %s)',
			   pick(any_aggregate(), any_aggregate(), 'sum(dbl)', 'last_value(word || id)',
					format('first_value(%s)', any_column()),
					format('last_value(%s)', any_column())),
			   keys, ordering,
			   pick('', 'ROWS UNBOUNDED PRECEDING', 'ROWS UNBOUNDED PRECEDING',
					'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING',
					'ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING',
					'GROUPS 3 PRECEDING EXCLUDE CURRENT ROW')));

CREATE FUNCTION any_sorted_aggregate() RETURNS text LANGUAGE sql
	RETURN pick(
		format('count(DISTINCT %s)', any_column()),
		format('count(DISTINCT %s)', pick(any_column(), 'pairs / 10', '(small, flag)')),
		format('%s(DISTINCT %s)', pick('sum', 'avg'), pick('small', 'big', 'amount')),
		format('array_agg(DISTINCT %s)', plain_column()),
		'string_agg(DISTINCT code, '','')',
		format('%s(%s ORDER BY %s, id)', pick('array_agg', 'json_agg'), any_column(), any_order()),
		format('0 + percentile_cont(%s) WITHIN GROUP (ORDER BY %s %s)',
			   pick('0', '0.5', '0.5', '0.9', '1'), pick(any_number(), 'dbl', 'flt'), any_direction()),
		format('percentile_disc(%s) WITHIN GROUP (ORDER BY %s %s)',
			   pick('0', '0.25', '0.5', '1', 'ARRAY[0.1, 0.7]'), plain_column(), any_direction()),
		'mode() WITHIN GROUP (ORDER BY small)') || any_filter();

CREATE FUNCTION any_input() RETURNS text LANGUAGE sql
	RETURN pick('mixed', 'mixed', 'mixed', 'mixed WHERE id % 3 > 0', 'mixed WHERE skewed = 7',
				'mixed JOIN (SELECT id FROM mixed WHERE flag) f USING (id)',
				'(SELECT * FROM mixed WHERE flag UNION ALL SELECT * FROM mixed WHERE NOT flag) u');

CREATE FUNCTION any_query(keys text, ordering text) RETURNS text LANGUAGE sql
	RETURN pick(
		format('SELECT id, %s, %s FROM %s', any_column(),
			   any_window_call(keys, ordering), any_input()),
		format('SELECT id, %s, %s, %s FROM %s', any_window_call(keys, ordering),
			   any_window_call(keys, ordering),
			   any_window_call(pick(keys, keys || ', flag', any_keys()), any_order()), any_input()),
		format('SELECT * FROM (SELECT id, %s AS place %s FROM %s) r WHERE %s',
			   format(pick('row_number() OVER (PARTITION BY %s ORDER BY %s, id)',
						   'rank() OVER (PARTITION BY %s ORDER BY %s)',
						   'dense_rank() OVER (PARTITION BY %s ORDER BY %s)'), keys, ordering),
			   pick('', '', ', ' || any_window_call(pick(keys, any_keys()), ordering)), any_input(),
			   pick('place = 1', 'place <= 3', 'place < 3', '40 >= place', 'place = 2')),
		format('SELECT min(id), %s, %s FROM %s GROUP BY %s %s', any_sorted_aggregate(),
			   pick(any_aggregate(), any_sorted_aggregate()), any_input(), keys,
			   pick('', '', 'HAVING count(DISTINCT small) > 1')),
		format('SELECT %s FROM %s GROUP BY %s', any_sorted_aggregate(), any_input(), keys),
		format('SELECT DISTINCT ON (%s) id, %s AS x FROM %s ORDER BY %1$s, %4$s, id',
			   keys, any_column(), any_input(), ordering));

-- Shows each query that differs.
CREATE FUNCTION try_queries(count int, workers int, memory text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
	query text;
	nodes text;
	nlocal int := 0;
BEGIN
	CALL prefer_local(workers);
	PERFORM set_config('work_mem', memory, true);
	FOR i IN 1 .. count LOOP
		query := any_query(any_keys(), any_order());
		nodes := agrees(query);
		IF nodes = 'DIFFERENT ROWS' THEN
			RAISE WARNING 'different rows: %', query;
		END IF;
		nlocal := nlocal + (nodes <> 'none' AND digest(query) LIKE '(%')::int;
	END LOOP;
	RETURN CASE WHEN nlocal > 0.9 * count THEN 'nearly all ran locally' END;
END $$;

SELECT setseed(0.125);
SELECT try_queries(200, 0, '4MB');
SELECT try_queries(100, 0, '64kB');
SELECT try_queries(80, 2, '4MB');
SELECT try_queries(80, 2, '64kB');
