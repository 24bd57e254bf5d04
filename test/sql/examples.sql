\i test/setup.sql
SET client_min_messages = warning;

\set ECHO none
\i doc/examples/cost_allocation.sql
\set ECHO all
SELECT (SELECT sum(amount) FROM final_costs) = (SELECT sum(amount) FROM costs) AS nothing_lost;

\set ECHO none
\i doc/examples/sales_mart.sql
\set ECHO all
SELECT same_rows('TABLE sales_mart', 'SELECT id, region, quantity * price FROM sales JOIN prices USING (product)');

\set ECHO none
\i doc/examples/forecast.sql
\set ECHO all
SELECT same_rows('TABLE forecast', $$
	SELECT product, smoothed(quantity ORDER BY month)
	FROM (SELECT product, date_trunc('month', day) AS month, sum(quantity) AS quantity FROM demand GROUP BY 1, 2) AS monthly
	GROUP BY product $$);
