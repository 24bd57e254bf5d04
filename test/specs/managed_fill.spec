# Two connections fill a partition whose limit is four rows.

setup
{
	SET client_min_messages = warning;
	CREATE EXTENSION partexec;
	CREATE TABLE t AS SELECT 1 AS k, 0 AS n;
	CALL partexec.manage('t', partexec.by_value('t', 'k'), max_rows => 4);
}
teardown { DROP TABLE t; DROP EXTENSION partexec; }

session a
setup { BEGIN; }
step a_one { INSERT INTO t VALUES (1, 1); }
step a_two { INSERT INTO t VALUES (1, 1), (1, 1); }
step a_update { UPDATE t SET n = n + 1; }
step a_delete { DELETE FROM t; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_look { SELECT count(*) FROM t; }
step b_one { INSERT INTO t VALUES (1, 2); }
step b_two { INSERT INTO t VALUES (1, 2), (1, 2); }
step b_commit { COMMIT; }

# Nobody waits while all rows fit, and an updated row counts once.
permutation a_two a_update b_one a_commit b_commit b_look

# Otherwise the outcome of the first decides.
permutation a_two b_two a_commit b_commit b_look
permutation a_two b_two a_rollback b_commit b_look

# Rows that the snapshot does not show count too.
permutation b_look a_two a_commit b_two b_commit b_look

# A delete makes room for others only once it has committed.
permutation a_delete a_two a_two b_one a_commit b_commit b_look

# Of two that would wait for each other, the second fails.
permutation a_one b_two a_one b_one b_commit a_commit b_look
