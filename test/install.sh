#!/usr/bin/env bash
#
# Installs the last commit from its tarball, its Debian package and a clone,
# each time outside the checkout, and runs the README's first example.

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

need_server
need git command -v git
install_missing
make_bare_sandbox
git clone -q "file://$top" "$sandbox/clone"
cd "$sandbox"
start_cluster "fsync = off"

for way in clone tarball package; do
	find "$sandbox/install" -name 'partexec*' -delete

	# In a condition, a failed step would not end the subshell.
	set +e
	(
		set -e
		"from_$way"
		run_example "$way"
	) >"$sandbox/log" 2>&1
	status=$?
	set -e
	if [ $status = 0 ]; then
		passed=$((passed + 1))
		echo "ok      install from a $way"
	else
		failed=$((failed + 1))
		echo "FAILED  install from a $way"
		tail -n 50 "$sandbox/log"
	fi
done
echo "$passed passed, $failed failed"
[ $failed = 0 ]
