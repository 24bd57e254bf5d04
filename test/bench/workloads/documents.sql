-- :documents documents of about 50 line items each.  There are as many
-- materials as documents.
SELECT setseed(0.5);

CREATE TABLE line_items (
	document text NOT NULL,
	line text NOT NULL,
	material text NOT NULL
);

INSERT INTO line_items
SELECT 90 + d * 10, l * 10, 7000000 + ceil(random() * :documents)
FROM (SELECT d, l, random() AS chance
	  FROM generate_series(1, :documents) AS d, generate_series(1, 66) AS l) AS lines
WHERE chance < 0.75;

ALTER TABLE line_items ADD PRIMARY KEY (document, line);
VACUUM ANALYZE line_items;
