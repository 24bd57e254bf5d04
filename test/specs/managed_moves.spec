# Readers and writers while rows move.  An index on gate() holds a conversion
# back between its copy and its swap.

setup
{
	SET client_min_messages = warning;
	CREATE EXTENSION partexec;
	CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		$$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END $$;
	CREATE TABLE t AS SELECT n % 2 AS k, n, repeat('x', 1000) AS filler
		FROM generate_series(1, 1200) n;
	CREATE INDEX ON t (gate(n));
}
teardown { DROP TABLE t; DROP FUNCTION gate; DROP EXTENSION partexec; }

session keeper
step close { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step look { SELECT tableoid::regclass, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC, min(k); }

session owner
setup { SET client_min_messages = warning; }
step manage { CALL partexec.manage('t', partexec.by_value('t', 'k')); }
step maintain { CALL partexec.maintain('t'); }
step impatient { SET lock_timeout = '50ms'; }
step patient { RESET lock_timeout; }

session client
step begin { BEGIN; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step read { SELECT count(*) FROM t; }
step write { INSERT INTO t VALUES (2, 0); }
step read_write { DO $$ BEGIN PERFORM FROM t LIMIT 1; INSERT INTO t VALUES (2, 0); END $$; }
step commit { COMMIT; }

# During the copy, readers go on and writers wait.
permutation close manage read write(manage) open look

# A writer that has read is in the way of the swap.  That is no deadlock.
permutation close manage(read_write) read_write open look

# A snapshot from before the conversion finds the rows.
permutation snapshot manage read commit

# A row that commits while maintenance waits is moved with the others.
permutation manage write begin write maintain commit look

# lock_timeout ends the wait.
permutation manage write begin read impatient maintain(*) patient commit look
