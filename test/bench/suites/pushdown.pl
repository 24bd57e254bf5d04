# Push-down against the stock planner, with the CTEs as written and inlined.

use strict;
use warnings;

# Local execution is off for all, so the figures are those of push-down alone.
my $LOADED = "LOAD 'partexec'; SET partexec.enable_local_execution = off";
my $STOCK  = "$LOADED; SET partexec.enable_filter_pushdown = off";

# In a query, "AS (" with a space starts a CTE that is used more than once.
sub query_case
{
	my ($name, $query, %options) = @_;
	my $digest = "SELECT count(*), sum(hashtext(q::text)) FROM ($query) q";
	my $inlined = $digest =~ s/ AS \(/ AS NOT MATERIALIZED (/gr;
	my @contenders = (
		{ name => 'partexec',          before => $LOADED, sql => $digest },
		{ name => 'stock, as written', before => $STOCK,  sql => $digest });

	push @contenders,
	  { name => 'stock, NOT MATERIALIZED', before => $STOCK, sql => $inlined }
	  if $inlined ne $digest;
	return { name => $name, contenders => \@contenders, %options };
}

# Plans a query many times, and does not run it.
sub planning_case
{
	my ($name, $times, $query) = @_;
	my $loop = 'DO $$ BEGIN FOR i IN 1 .. ' . (scaled($times) + 1)
	  . " LOOP EXECUTE \$q\$EXPLAIN $query\$q\$; END LOOP; END \$\$";

	return {
		name       => "planning: $name",
		contenders => [
			{ name => 'partexec', before => $LOADED, sql => $loop },
			{ name => 'stock',    before => $STOCK,  sql => $loop }
		]
	};
}

sub nested_ctes
{
	my ($depth) = @_;
	my @ctes = ('c0 AS (SELECT store, sum(amount) AS v FROM sales GROUP BY 1)');

	for my $n (1 .. $depth)
	{
		my $below = 'c' . ($n - 1);

		push @ctes, "c$n AS (SELECT store, max(a.v + b.v) AS v
			FROM $below a JOIN $below b USING (store) GROUP BY 1)";
	}
	return 'WITH ' . join(', ', @ctes) . " SELECT * FROM c$depth WHERE store = 1";
}

my $documents = scaled(100_000);
my $rows      = scaled(4_000_000);
my $customers = int($rows / 40);

return {
	setup => <<"SQL",
\\set documents $documents
\\i test/bench/workloads/documents.sql

CREATE TABLE sales (
	id int PRIMARY KEY, customer int NOT NULL, store int NOT NULL,
	product int NOT NULL, year int NOT NULL, amount numeric(10, 2) NOT NULL);
INSERT INTO sales
SELECT n, random() * $customers, random() * 500, random() * 20000,
	   2005 + floor(random() * 20), random() * 1000
FROM generate_series(1, $rows) AS n;
CREATE INDEX ON sales (customer);

CREATE TABLE customers AS
SELECT n AS customer, n % 2000 AS town FROM generate_series(0, $customers) AS n;
ALTER TABLE customers ADD PRIMARY KEY (customer);

CREATE VIEW ranked AS
SELECT *, rank() OVER (PARTITION BY customer ORDER BY amount DESC) FROM sales;
VACUUM ANALYZE sales, customers;
SQL
	cases => [
		query_case('documents like one document', <<'SQL', rounds => 3),
WITH items AS (
	SELECT DISTINCT document, material, count(*) OVER (PARTITION BY document) AS size
	FROM line_items
), shared AS (
	SELECT a.document AS reference, b.document AS candidate, b.size,
		   count(*) OVER (PARTITION BY a.document, b.document) AS hits
	FROM items a
	LEFT JOIN items b ON b.material = a.material AND b.document <> a.document
	WHERE b.document IS NOT NULL
)
SELECT DISTINCT reference, candidate, size, hits, round(100.0 * hits / size, 2) AS percent
FROM shared
WHERE reference = '1100' AND round(100.0 * hits / size, 2) >= 3
ORDER BY reference, candidate
SQL
		query_case('selective: year over year', <<'SQL'),
WITH totals AS (SELECT year, store, sum(amount) FROM sales GROUP BY 1, 2)
SELECT store, a.sum - b.sum FROM totals a JOIN totals b USING (store)
WHERE a.year = 2024 AND b.year = 2023
SQL
		query_case('selective: four references, four filters', <<'SQL'),
WITH totals AS (SELECT product, year, sum(amount) FROM sales GROUP BY 1, 2)
SELECT year, a.sum + b.sum + c.sum + d.sum
FROM totals a JOIN totals b USING (year) JOIN totals c USING (year) JOIN totals d USING (year)
WHERE a.product = 1 AND b.product = 2 AND c.product = 3 AND d.product = 4
SQL
		query_case('selective: a self-join on a ranked view', <<'SQL'),
SELECT a.id, b.id, b.rank FROM ranked a JOIN ranked b USING (product) WHERE a.customer = 42
SQL
		query_case('selective: a town joins totals', <<'SQL'),
SELECT * FROM customers
LEFT JOIN (SELECT customer, sum(amount), count(*) FROM sales GROUP BY 1) t USING (customer)
WHERE town = 7
SQL
		query_case('selective: a town joins a CTE twice', <<'SQL'),
WITH totals AS (SELECT customer, year, sum(amount) FROM sales GROUP BY 1, 2)
SELECT customer, b.year, b.sum - a.sum
FROM customers JOIN totals a USING (customer) JOIN totals b USING (customer)
WHERE town = 7 AND b.year = a.year + 1
SQL
		query_case('selective: the rank of one product\'s sales', <<'SQL'),
SELECT * FROM ranked WHERE product = 42
SQL
		query_case('selective: a range crosses a join', <<'SQL'),
WITH totals AS (SELECT customer, year, sum(amount) FROM sales GROUP BY 1, 2)
SELECT a.customer, a.year, count(*)
FROM totals a JOIN totals b ON b.customer = a.customer AND b.sum > a.sum
WHERE a.customer BETWEEN 100 AND 300 GROUP BY 1, 2
SQL
		query_case('selective: the latest sale of some customers', <<'SQL'),
SELECT * FROM (SELECT DISTINCT ON (customer) * FROM sales ORDER BY customer, year DESC, id) s
WHERE customer IN (SELECT customer FROM customers WHERE town = 7)
SQL
		query_case('no gain: filters that select nearly everything', <<'SQL'),
WITH totals AS (SELECT store, year, sum(amount) FROM sales GROUP BY 1, 2)
SELECT store, year, a.sum + b.sum FROM totals a JOIN totals b USING (store, year)
WHERE a.store > 2 AND b.store < 498
SQL
		query_case('no gain: one reference has no filter', <<'SQL'),
WITH totals AS (SELECT store, sum(amount) FROM sales GROUP BY 1)
SELECT sum / (SELECT sum(sum) FROM totals) FROM totals WHERE store = 7
SQL
		query_case('no gain: every key matches', <<'SQL'),
SELECT town, sum(sum) FROM customers
JOIN (SELECT customer, sum(amount) FROM sales GROUP BY 1) t USING (customer)
WHERE town > 10 GROUP BY 1
SQL
		query_case('no gain over inlining: a plain CTE', <<'SQL'),
WITH s AS (SELECT * FROM sales)
SELECT b.store, count(*) FROM s a JOIN s b ON b.id = a.id + 1 WHERE a.store = 7 GROUP BY 1
SQL
		planning_case(
			'a join with no subquery', 20_000,
			'SELECT * FROM sales JOIN customers USING (customer) WHERE id = 1'),
		planning_case(
			'a cheap query on a view', 10_000,
			'SELECT * FROM ranked WHERE customer = 1'),
		map { planning_case("$_ nested CTEs", 20, nested_ctes($_)) } (5, 10, 20, 40)
	]
};
