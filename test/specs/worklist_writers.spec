# Other connections change rows after a run has listed them.
#
# One worker takes the packages in turn.  The keeper stops it in the first.

setup
{
	CREATE EXTENSION partexec;
	CREATE TABLE keyed (id int PRIMARY KEY, n int, open boolean);
	INSERT INTO keyed SELECT id, 0, true FROM generate_series(1, 8) id;
	CREATE TABLE keyless AS TABLE keyed;
	CREATE TABLE orders (id int);
	CREATE TABLE events (id int PRIMARY KEY, at timestamptz, note text);
	INSERT INTO events SELECT id, now() - id % 2 * interval '1 week', 'first' FROM generate_series(1, 8) id;
	CREATE TABLE archive (LIKE events INCLUDING INDEXES);
	ANALYZE keyed, keyless, events;

	CREATE PROCEDURE await_blocked_worker() LANGUAGE plpgsql AS $$
	BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted) LOOP
			PERFORM pg_sleep(0.005);
		END LOOP;
	END $$;
}

teardown
{
	DROP TABLE keyed, keyless, orders, events, archive;
	DROP PROCEDURE await_blocked_worker;
	DROP EXTENSION partexec;
}

session runner
setup
{
	SET client_min_messages = warning;
	SET partexec.debug_strategy = worklist;
	SET partexec.debug_package_rows = 2;
}
step update_keyed { SELECT partexec.start('UPDATE keyed SET n = n + 1 WHERE open', workers => 1); }
step update_keyless { SELECT partexec.start('UPDATE keyless SET n = n + 1 WHERE open', workers => 1); }
step add_total { SELECT partexec.start('UPDATE keyed SET n = n + (SELECT count(*) FROM keyed) WHERE open', workers => 1); }
step delete_open { SELECT partexec.start('DELETE FROM keyed WHERE open', workers => 1); }
step delete_idle { SELECT partexec.start('DELETE FROM keyed k WHERE NOT EXISTS (SELECT FROM orders o WHERE o.id = k.id)', workers => 1); }
step prefer_whole { SET partexec.debug_strategy = whole; }
step move_old
{
	SELECT partexec.start($$
		INSERT INTO archive SELECT * FROM events WHERE at < now() - interval '1 day';
		DELETE FROM events WHERE at < now() - interval '1 day' $$, workers => 1, retries => 1);
}
step blocked { CALL await_blocked_worker(); }
step finish { CALL partexec.wait(1); }
step outcome { SELECT strategy, packages, rows FROM partexec.runs; }
step show_keyed { SELECT * FROM keyed ORDER BY id; }
step show_keyless { SELECT * FROM keyless ORDER BY id; }
step show_events
{
	SELECT count(*) AS rows, count(DISTINCT id) AS ids, count(*) FILTER (WHERE note = 'second') AS edited,
		(SELECT count(*) FROM archive WHERE id IN (1, 3, 5, 7)) AS archived
	FROM (TABLE events UNION ALL TABLE archive) both_tables;
}

session keeper
step hold_rows { BEGIN; UPDATE keyed SET n = n + 100 WHERE id = 1; UPDATE keyless SET n = n + 100 WHERE id = 1; }
step hold_archive { BEGIN; INSERT INTO archive VALUES (1); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session writer
step change_keyed
{
	UPDATE keyed SET n = n + 10 WHERE id = 4;
	UPDATE keyed SET open = false WHERE id = 5;
	DELETE FROM keyed WHERE id = 6;
	INSERT INTO keyed VALUES (9, 0, true);
}
step change_keyless
{
	UPDATE keyless SET n = n + 10 WHERE id = 4;
	UPDATE keyless SET open = false WHERE id = 5;
	DELETE FROM keyless WHERE id = 6;
	INSERT INTO keyless VALUES (9, 0, true);
}
step place_order { INSERT INTO orders VALUES (7); }
step add_old_events
{
	INSERT INTO events VALUES (0, now() - interval '1 week', 'first');
	UPDATE events SET at = at - interval '1 week' WHERE id = 2;
}
step edit_old_event { UPDATE events SET note = 'second' WHERE id = 1; }

# As under READ COMMITTED: 1 and 4 keep both updates, 5 no longer qualifies, 6 is
# gone, and 9 has come too late.
permutation hold_rows update_keyed blocked change_keyed commit finish outcome show_keyed
permutation hold_rows update_keyless blocked change_keyless commit finish outcome show_keyless
permutation hold_rows delete_open blocked change_keyed commit finish outcome show_keyed

# The total is that of the list's snapshot, and is added to the newest version.
permutation hold_rows add_total blocked change_keyed commit finish outcome show_keyed

# A condition on a table that the run does not change is checked again.
permutation hold_rows delete_idle blocked place_order commit finish outcome show_keyed

# Rows become old, or change, between the INSERT and the DELETE.  All nine must be
# in one table or the other, in their newest version.
permutation hold_archive move_old blocked add_old_events rollback finish show_events
permutation hold_archive move_old blocked add_old_events edit_old_event rollback finish show_events
permutation prefer_whole hold_archive move_old blocked add_old_events rollback finish show_events
permutation prefer_whole hold_archive move_old blocked add_old_events edit_old_event rollback finish show_events
