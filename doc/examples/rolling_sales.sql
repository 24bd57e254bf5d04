-- Ten years of sales in ranges of four months, with a rolling window.

CREATE TABLE sales (
	id bigint NOT NULL,
	sold date NOT NULL,
	store integer NOT NULL,
	amount numeric(10, 2) NOT NULL,
	PRIMARY KEY (id, sold));

-- What the stores have delivered: eleven years, up to today.
CREATE TABLE deliveries AS
SELECT n AS id, current_date - n / 10 AS sold, n % 50 AS store,
	(n % 997 / 10.0)::numeric(10, 2) AS amount
FROM generate_series(0, 40179) n;

-- Ranges from the first sale on, and two beyond the current one.
CALL partexec.manage('sales',
	partexec.by_range('sales', 'sold', '4 months',
		start => date_trunc('year', current_date - 4017)::date),
	ahead => 2, retention => '10 years', on_expiry => 'drop');

-- One package for each range.  Loading again replaces what a range holds.
CALL partexec.run('SELECT * FROM deliveries',
	by => partexec.by_range('deliveries', 'sold', '4 months'),
	target => 'sales', mode => 'replace');

-- The nightly job: prepare ranges ahead, and drop those that have expired.
CALL partexec.maintain('sales');

SELECT partition, selection, rows, last_status
FROM partexec.partitions
WHERE parent = 'sales'::regclass
ORDER BY ordinal;
