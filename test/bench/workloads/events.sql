-- :rows events in the table :table, unlike the ledger in every way: a uuid as
-- the key, about 300 very uneven sites, timestamps in rough order, and JSON.
SELECT setseed(0.5);

CREATE TABLE :table AS
SELECT md5(n::text)::uuid AS id,
	   n::bigint AS serial,
	   'site ' || floor(300 ^ random()) AS site,
	   floor(random() * 8)::smallint AS kind,
	   timestamptz '2025-01-01 00:00+00' + (n + random() * 500) / (:rows + 500) * interval '360 days' AS at,
	   round((random() * 100)::numeric, 3) AS weight,
	   jsonb_build_object('n', n % 97) AS details
FROM generate_series(1, :rows) AS n;

ALTER TABLE :table ADD PRIMARY KEY (id);
VACUUM ANALYZE :table;
