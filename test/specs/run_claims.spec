# Two connections want one name, or one run.

setup
{
	CREATE EXTENSION partexec;
	CREATE TABLE items AS SELECT id, 0 AS n FROM generate_series(1, 3) id;
	SELECT FROM partexec.create_partitioning('ids', partexec.by_value('items', 'id'));
	CREATE TABLE divisor AS SELECT 0 AS d;
}

teardown
{
	DROP TABLE items, divisor;
	DROP EXTENSION partexec;
}

session a
setup { SET client_min_messages = warning; }
step a_fail { CALL partexec.run('UPDATE items SET n = n + 1 / (TABLE divisor)', by => 'ids', name => 'n', on_error => 'return'); }
step a_mend { UPDATE divisor SET d = 1; }
step a_begin { BEGIN; }
step a_start { SELECT partexec.start('UPDATE items SET n = n + 1', by => 'ids', name => 'n'); }
step a_resume { CALL partexec.resume(1, wait => false); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET client_min_messages = warning; }
step b_run { CALL partexec.run('UPDATE items SET n = n + 1', by => 'ids', name => 'n'); }
step b_resume { CALL partexec.resume(1); }
step b_forget { SELECT partexec.forget_runs('0'); }
step b_items { SELECT array_agg(n) FROM items; }

permutation a_begin a_start b_run a_rollback b_run b_items
permutation a_fail a_mend a_begin a_resume b_run b_forget b_resume a_commit b_items
permutation a_fail a_mend a_begin a_resume b_resume a_rollback b_items
