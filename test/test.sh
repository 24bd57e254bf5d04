#!/usr/bin/env bash
#
# test.sh [NAME...]
#
# Runs the pg_regress, isolation and TAP tests, or only the named ones, on a
# throwaway cluster.  Their output and the server logs stay in test/output.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

top=$PWD
wanted=" $* "
passed=0
failed=0

# The names of the wanted tests among these files.
chosen() {
	local file name
	for file; do
		name=$(basename "${file%.*}")
		if [ -f "$file" ] && [[ $wanted = "  " || $wanted = *" $name "* ]]; then
			echo "$name"
		fi
	done
}

tally() {
	if "$@"; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
}

# compare DRIVER NAME [OPTION...]: run a test that has an expected file.
compare() {
	local driver=$1 name=$2
	shift 2
	if unprivileged "$driver" --bindir= --inputdir=test --outputdir=output \
		"$@" "$name" >output/driver.log 2>&1; then
		echo "ok      $name"
	else
		echo "FAILED  $name"
		head -n 100 output/regression.diffs 2>/dev/null || cat output/driver.log
		return 1
	fi
}

# Some builds of the server come without them; another version's will do.
tap_modules() {
	local dir
	for dir in "$drivers/perl" /usr/lib/postgresql/*/lib/pgxs/src/test/perl; do
		if [ -f "$dir/PostgreSQL/Test/Cluster.pm" ]; then
			echo "$dir"
			return
		fi
	done
	echo "PostgreSQL's Perl test modules are missing (Debian: postgresql-server-dev-all)" >&2
}

tap() {
	local status=0
	unprivileged env -u PGHOST -u PGPORT -u PGUSER -u PGDATABASE \
		TESTDIR="$PWD/output" TESTDATADIR="$PWD/output/tmp_check" \
		TESTLOGDIR="$PWD/output/log" PG_REGRESS="$drivers/regress/pg_regress" \
		prove -I "$(tap_modules)" -I test/lib "test/t/$1.pl" \
		>output/driver.log 2>&1 || status=1
	if [ $status = 0 ] && grep -q '^Result: NOTESTS' output/driver.log; then
		echo "skipped $1: $(sed -n 's/.* skipped: //p' output/driver.log)"
		passed=$((passed - 1))
	elif [ $status = 0 ]; then
		echo "ok      $1"
	else
		echo "FAILED  $1"
		head -n 100 output/driver.log
	fi
	return $status
}

need_server
need perl command -v prove
need libipc-run-perl perl -MIPC::Run -e 1
install_missing

rm -rf test/output
WITH_RELEASES=$(chosen test/t/update.pl) make_sandbox
start_cluster "fsync = off"
drivers=$(dirname "$("$PG_CONFIG" --pgxs)")/../test
unprivileged mkdir output
unprivileged ln -s ../expected output/expected

for name in $(chosen test/sql/*.sql); do
	tally compare "$drivers/regress/pg_regress" "$name" --encoding=UTF8 --no-locale
done
for name in $(chosen test/specs/*.spec); do
	tally compare "$drivers/isolation/pg_isolation_regress" "$name"
done
for name in $(chosen test/t/*.pl); do
	tally tap "$name"
done

find output -type d -name 't_*_data' -prune -exec rm -rf {} +
rm output/expected
cp "$sandbox/server.log" output
cp -R output "$top/test/output"
echo "$passed passed, $failed failed"
[ $failed = 0 ] && [ $passed -gt 0 ]
