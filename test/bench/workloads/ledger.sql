-- A ledger of :rows postings whose other keys are in no order: 50 rows an
-- account, 25 a customer, 64 regions and two years.
SELECT setseed(0.25);

CREATE TABLE ledger AS
SELECT n::bigint AS id,
	   'ACC-' || to_char(floor(random() * :rows / 50), 'FM0000000') AS account,
	   floor(random() * :rows / 25)::int AS customer,
	   floor(random() * 64)::int AS region,
	   date '2024-01-01' + floor(random() * 730)::int AS posted,
	   (random() * 2000 - 500)::numeric(12, 2) AS amount,
	   substr(md5(n::text), 1, 20) AS note
FROM generate_series(1, :rows) AS n;

ALTER TABLE ledger ADD PRIMARY KEY (id);
VACUUM ANALYZE ledger;
