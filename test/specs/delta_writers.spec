# A delta loads each row once, also if rows commit out of their order.

setup
{
	CREATE EXTENSION partexec;
	CREATE TABLE events (id serial, added timestamptz DEFAULT now());
	CREATE TABLE loaded (id int);
	INSERT INTO events SELECT FROM generate_series(1, 4);
}

teardown
{
	DROP TABLE events, loaded;
	DROP EXTENSION partexec;
}

session slow
step slow_begin { BEGIN; }
step slow_insert { INSERT INTO events DEFAULT VALUES; }
step slow_number { SELECT nextval('events_id_seq'); }
step slow_insert_5 { INSERT INTO events (id) VALUES (5); }
step slow_commit { COMMIT; }

session fast
step fast_insert { INSERT INTO events DEFAULT VALUES; }

session loader
setup { SET client_min_messages = warning; }
step by_id { CALL partexec.run('SELECT id FROM events', target => 'loaded', name => 'n', delta => 'id'); }
step by_time { CALL partexec.run('SELECT id FROM events', target => 'loaded', name => 'n', delta => 'added'); }
step loaded { SELECT array_agg(id ORDER BY id) FROM loaded; }

permutation slow_begin slow_insert fast_insert by_id slow_commit by_id loaded
permutation slow_begin slow_number fast_insert by_id slow_insert_5 slow_commit by_id loaded
permutation slow_begin slow_insert fast_insert by_time slow_commit by_time loaded

# The slow transaction has its now(), and has not written yet.
permutation slow_begin fast_insert by_time loaded slow_insert slow_commit by_time loaded
