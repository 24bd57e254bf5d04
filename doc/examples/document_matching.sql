-- Match every document against all others: which share at least 10% of their
-- materials with it?
--
-- As one query, this sorts a row for every two line items that have the same
-- material, and that number grows with the square of a material's popularity.
-- As a run, each package sorts only the pairs of its own documents, so memory
-- and temporary space depend on the size of a package.

CREATE TABLE line_items (
	document int NOT NULL,
	line int NOT NULL,
	material int NOT NULL,
	PRIMARY KEY (document, line)
);
CREATE INDEX ON line_items (material);

INSERT INTO line_items
SELECT document, line, abs(hashint4(document * 100 + line) % 20000)
FROM generate_series(1, 3000) AS document, generate_series(1, 10) AS line;
ANALYZE line_items;

-- Written for the whole table, with a CTE that is used twice.
CREATE VIEW similar_documents AS
WITH items AS (
	SELECT DISTINCT document, material, count(*) OVER (PARTITION BY document) AS size
	FROM line_items
), shared AS (
	SELECT a.document, b.document AS candidate, b.size,
		   count(*) OVER (PARTITION BY a.document, b.document) AS hits
	FROM items a
	JOIN items b ON b.material = a.material AND b.document <> a.document
)
SELECT DISTINCT document, candidate, hits, round(100.0 * hits / size, 2) AS percent
FROM shared
WHERE 100.0 * hits / size >= 10;

CREATE TABLE matches (document int, candidate int, hits bigint, percent numeric);

-- in_package() says which side is cut up.  Push-down takes that selection
-- through the view to "a".  Where it pays, "b" is computed only for the documents
-- that share a material with the package.
CALL partexec.run(
	'SELECT * FROM similar_documents WHERE partexec.in_package(document)',
	by => partexec.by_range('line_items', 'document', 25),
	target => 'matches');

SELECT * FROM matches ORDER BY percent DESC, document, candidate LIMIT 5;
