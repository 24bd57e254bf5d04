-- A step-down cost allocation.  Within each company, service centers pass their
-- costs on in a fixed order, so companies can run side by side.  A last step
-- over all the data then charges companies for each other's services.

CREATE TABLE costs (company text, center text, amount numeric);
INSERT INTO costs
SELECT 'C' || n % 3, (ARRAY['it', 'hr', 'sales', 'plant'])[1 + n % 4], 10
FROM generate_series(1, 1200) AS n;

-- A center that has passed its costs on receives no more.
CREATE TABLE rules (step int, sender text, receiver text, share numeric);
INSERT INTO rules VALUES
	(1, 'it', 'hr', 0.2), (1, 'it', 'sales', 0.3), (1, 'it', 'plant', 0.5),
	(2, 'hr', 'sales', 0.25), (2, 'hr', 'plant', 0.75);

CREATE TABLE intercompany (sender text, receiver text, center text, share numeric);
INSERT INTO intercompany VALUES ('C0', 'C1', 'plant', 0.1), ('C0', 'C2', 'plant', 0.4);

CREATE FUNCTION allocate(for_company text) RETURNS TABLE (center text, amount numeric)
LANGUAGE plpgsql AS $$
DECLARE
	rule record;
BEGIN
	-- A package's temporary tables end with it.
	CREATE TEMP TABLE balance AS
	SELECT c.center, sum(c.amount) AS amount FROM costs c WHERE company = for_company GROUP BY 1;

	FOR rule IN SELECT DISTINCT step, sender FROM rules ORDER BY step LOOP
		WITH sent AS (DELETE FROM balance b WHERE b.center = rule.sender RETURNING b.amount)
		UPDATE balance b SET amount = b.amount + sent.amount * r.share
		FROM sent, rules r WHERE r.step = rule.step AND r.receiver = b.center;
	END LOOP;
	RETURN QUERY TABLE balance;
END $$;

CREATE TABLE allocated (company text, center text, amount numeric);
CREATE TABLE final_costs (LIKE allocated);

SELECT partexec.start('SELECT $1, * FROM allocate($1)',
	by => partexec.by_value('costs', 'company'),
	target => 'allocated', mode => 'replace') AS per_company \gset

-- This run waits in the queue until the first has succeeded.
SELECT partexec.start($$
	SELECT company, center, sum(amount)
	FROM (TABLE allocated
		  UNION ALL
		  SELECT side.company, a.center, side.sign * a.amount * i.share
		  FROM allocated a
		  JOIN intercompany i ON i.sender = a.company AND i.center = a.center,
		  LATERAL (VALUES (i.sender, -1), (i.receiver, 1)) AS side (company, sign)) AS postings
	GROUP BY company, center $$,
	by => partexec.whole(), after => :per_company,
	target => 'final_costs', mode => 'replace') AS across_companies \gset

CALL partexec.wait(:across_companies);

SELECT company, center, round(amount) AS amount FROM final_costs ORDER BY 1, 2;
