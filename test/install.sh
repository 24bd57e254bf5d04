#!/usr/bin/env bash
#
# Installs the last commit from its tarball, its Debian package and a clone,
# each time outside the checkout, and runs the README's first example.  Then it
# runs some tests of each kind by "make installcheck".

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

top=$PWD
passed=0
failed=0

from_clone() {
	cd "$sandbox/clone"
	install_into "$sandbox/install"
}

from_tarball() {
	make -s -C "$sandbox/clone" dist
	tar -xf "$sandbox"/clone/partexec-*.tar.gz -C "$sandbox"
	cd "$sandbox"/partexec-*/
	install_into "$sandbox/install"
}

from_package() {
	make -s -C "$sandbox/clone" deb >/dev/null
	dpkg-deb --extract "$sandbox"/clone/*.deb "$sandbox/install"
}

run_example() {
	createdb "$1"
	awk '/^```/ { if (inside) exit; inside = /sql/; next } inside' "$top/README.md" |
		psql -X -q -v ON_ERROR_STOP=1 -d "$1"
	[ "$(psql -XAt -d "$1" -c 'SELECT sum(total) FROM totals')" = 6000020000 ]
}

# The installed scripts must lead from each released version to this one.
can_update_releases() {
	local version
	while read -r version _; do
		[ "$(psql -XAt -d "$1" -c "
			SELECT extversion = '$version' OR EXISTS (
				SELECT FROM pg_extension_update_paths('partexec')
				WHERE source = '$version' AND target = extversion AND path IS NOT NULL)
			FROM pg_extension WHERE extname = 'partexec'")" = t ]
	done < <(grep '^[0-9]' "$top/test/releases")
}

install_from() {
	find "$sandbox/install" -name 'partexec*' -delete
	"from_$1"
	run_example "$1"
	can_update_releases "$1"
}

installcheck() {
	cd "$sandbox/clone"
	if [ "$(id -u)" = 0 ]; then chown -R nobody .; fi
	unprivileged make installcheck PG_CONFIG="$(command -v pg_config)" \
		REGRESS=load PROVE_TESTS=test/t/managed_life.pl
}

# check NAME COMMAND...
check() {
	local name=$1 status
	shift

	# In a condition, a failed step would not end the subshell.
	set +e
	(
		set -e
		"$@"
	) >"$sandbox/log" 2>&1
	status=$?
	set -e
	if [ $status = 0 ]; then
		passed=$((passed + 1))
		echo "ok      $name"
	else
		failed=$((failed + 1))
		echo "FAILED  $name"
		tail -n 50 "$sandbox/log"
	fi
}

need_server
need git command -v git
need libipc-run-perl perl -MIPC::Run -e 1
install_missing
make_bare_sandbox
git clone -q "file://$top" "$sandbox/clone"
cd "$sandbox"
start_cluster "fsync = off"

for way in clone tarball package; do
	check "install from a $way" install_from "$way"
done
check "make installcheck" installcheck
echo "$passed passed, $failed failed"
[ $failed = 0 ]
