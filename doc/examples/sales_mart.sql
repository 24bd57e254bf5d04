-- A sales mart that is loaded by delta.  Each region has a name of its own, and
-- so a position of its own: one that fails holds no other back.

CREATE TABLE sales (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	region text,
	product int,
	quantity int
);
CREATE TABLE prices (product int PRIMARY KEY, price numeric);
CREATE TABLE sales_mart (sale_id bigint PRIMARY KEY, region text, revenue numeric);

INSERT INTO prices SELECT n, 5 * n FROM generate_series(1, 10) AS n;

SELECT partexec.create_partitioning('regions', partexec.subdivide(
	partexec.by_value('sales', 'region'), partexec.by_rows('sales', 100000)));

CREATE PROCEDURE load_region(region text) LANGUAGE plpgsql AS $$
BEGIN
	CALL partexec.run(
		'SELECT id, region, quantity * price FROM sales JOIN prices USING (product)',
		by => 'regions', grain => 'main,sub', packages => region,
		name => 'sales mart ' || region, delta => 'id', target => 'sales_mart');
END $$;

INSERT INTO sales (region, product, quantity)
SELECT (ARRAY['east', 'west'])[1 + n % 2], 1 + n % 10, 1 FROM generate_series(1, 1000) AS n;
CALL load_region('east');

INSERT INTO sales (region, product, quantity) VALUES ('east', 1, 2), ('west', 1, 2);
CALL load_region('east');
CALL load_region('west');

SELECT name, rows FROM partexec.runs WHERE name LIKE 'sales mart%' ORDER BY run_id;
