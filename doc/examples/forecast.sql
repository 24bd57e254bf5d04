-- A forecast in two steps.  The first stages monthly demand, stored by product
-- and month.  The second smooths it.  After a correction, a mask limits both to
-- the products that have changed.

CREATE TABLE demand (day date, product int, quantity int);
INSERT INTO demand
SELECT date '2024-01-01' + d, product, product + d / 30
FROM generate_series(0, 365) AS d, generate_series(1, 20) AS product;

CREATE TABLE forecast (product int PRIMARY KEY, next_month numeric);
CREATE TABLE corrected (product int);

CREATE FUNCTION smooth_step(level numeric, seen bigint) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN round(coalesce(0.7 * level + 0.3 * seen, seen), 2);
CREATE AGGREGATE smoothed(bigint) (SFUNC = smooth_step, STYPE = numeric);

CREATE PROCEDURE make_forecast(mask text DEFAULT NULL) LANGUAGE plpgsql AS $do$
BEGIN
	CALL partexec.run($$
		SELECT product, date_trunc('month', day)::date AS month, sum(quantity) AS quantity
		FROM demand GROUP BY 1, 2 $$,
		by => partexec.by_range('demand', 'product', 5), mask => mask,
		target => 'monthly', mode => 'stage', order_by => 'product, month');

	CALL partexec.run(
		'SELECT product, smoothed(quantity ORDER BY month) FROM monthly GROUP BY product',
		by => partexec.by_range('monthly', 'product', 5), mask => mask,
		target => 'forecast', mode => 'replace');
END $do$;

CALL make_forecast();

WITH changed AS (UPDATE demand SET quantity = 0 WHERE product = 7 AND day >= '2024-12-01' RETURNING product)
INSERT INTO corrected SELECT DISTINCT product FROM changed;
CALL make_forecast(mask => 'TABLE corrected');

SELECT packages, rows FROM partexec.runs WHERE run_id = partexec.last_run();
SELECT * FROM forecast WHERE product BETWEEN 6 AND 8 ORDER BY product;

SELECT partexec.drop_stage('monthly');
