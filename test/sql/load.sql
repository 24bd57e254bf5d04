\i test/setup.sql
SELECT partexec.load();
SHOW partexec.trace;
SELECT error_of('SET partexec.no_such_setting = on');
