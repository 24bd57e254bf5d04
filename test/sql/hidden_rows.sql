-- Packages are made from the rows that the caller can select.  A statement that
-- reaches further is not split, and no key or cast of the caller's sees more.
\i test/setup.sql
\i test/plain.sql

CREATE ROLE regress_partexec_clerk;
CREATE TABLE accounts (k int, owner text, hits int DEFAULT 0);
INSERT INTO accounts VALUES (1, 'clerk'), (2, 'clerk'), (3, 'boss');
ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;
CREATE POLICY reads ON accounts FOR SELECT USING (owner = 'clerk' AND EXISTS (SELECT WHERE k > 0));
CREATE POLICY updates ON accounts FOR UPDATE USING (owner = 'clerk' AND EXISTS (SELECT WHERE k > 0));
CREATE POLICY deletes ON accounts FOR DELETE USING (true);
CREATE VIEW all_accounts AS TABLE accounts;
CREATE VIEW own_accounts WITH (security_barrier) AS
	SELECT * FROM accounts WHERE partexec.in_package(owner) AND owner = 'clerk';
GRANT ALL ON accounts, all_accounts, own_accounts, last_run TO regress_partexec_clerk;

SET ROLE regress_partexec_clerk;
CREATE TABLE mine (owner int);
INSERT INTO mine VALUES (1);
SELECT refusal(statement, 'by => partexec.by_value(' || key || ')') FROM (VALUES
	('UPDATE accounts SET hits = 1', $$'accounts', 'k'$$),
	('DELETE FROM accounts WHERE k = 2', $$'accounts', 'k'$$),
	('TABLE all_accounts', $$'accounts', 'k'$$),
	('TABLE all_accounts', $$'all_accounts', 'k'$$),
	('TABLE own_accounts', $$'mine', 'owner'$$)) AS v (statement, key);
RESET ROLE;
SELECT * FROM accounts ORDER BY k;
SET ROLE regress_partexec_clerk;
CALL partexec.run('DELETE FROM accounts', partexec.by_value('accounts', 'k'));
RESET ROLE;
SELECT count(*) FROM accounts;

DROP OWNED BY regress_partexec_clerk;
DROP ROLE regress_partexec_clerk;
