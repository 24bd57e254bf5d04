#!/usr/bin/env bash
#
# versions.sh [NAME...]
#
# Runs the tests, or only the named ones, on each supported version of
# PostgreSQL, or on those in VERSIONS.  It uses the server of PG_CONFIG and
# Debian's, and fetches the others from conda-forge into .servers.

set -euo pipefail
cd "$(dirname "$0")/.."

# The pg_config of a complete installation of that version, if there is one.
find_server() {
	local config
	for config in "${PG_CONFIG:-pg_config}" "/usr/lib/postgresql/$1/bin/pg_config" \
		"$PWD/.servers/$1/bin/pg_config"; do
		if [[ $("$config" --version 2>/dev/null) = "PostgreSQL $1"* ]] &&
			[ -x "$("$config" --bindir)/initdb" ] &&
			[ -f "$("$config" --includedir-server)/postgres.h" ]; then
			command -v "$config"
			return
		fi
	done
}

fetch_server() {
	if ! command -v micromamba >/dev/null; then
		echo "PostgreSQL $1 is missing, and so is micromamba, which would fetch it." >&2
		echo "Install micromamba, or Debian's postgresql-$1 and postgresql-server-dev-$1." >&2
		return 1
	fi
	echo "Fetching PostgreSQL $1 from conda-forge"
	micromamba create -q -y -p "$PWD/.servers/$1" --override-channels \
		-c conda-forge "postgresql=$1"
}

# pg_upgrade cannot go from a minor release that is more recent than the new
# server's, so both come from the same place.
server_to_upgrade() {
	if [[ $(find_server 18) != "$PWD"/.servers/* ]]; then
		find_server 15
	elif [ -d .servers/15 ] || fetch_server 15 >&2; then
		echo "$PWD/.servers/15/bin/pg_config"
	fi
}

failed=()
for version in ${VERSIONS:-15 16 17 18}; do
	echo "== PostgreSQL $version"
	if [ -z "$(find_server "$version")" ] && ! fetch_server "$version"; then
		failed+=("$version (not installed)")
		continue
	fi

	old=
	if [ "$version" = 18 ]; then old=$(server_to_upgrade); fi
	OLD_PG_CONFIG=$old PG_CONFIG=$(find_server "$version") test/test.sh "$@" ||
		failed+=("$version")
done

if [ ${#failed[@]} -gt 0 ]; then
	echo "Failed on: ${failed[*]}"
	exit 1
fi
