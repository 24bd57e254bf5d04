# shellcheck shell=bash
#
# Shared by the scripts behind the Makefile's targets: finds or installs what
# they need, and sets up a private copy of the PostgreSQL installation with
# partexec in it.  No existing cluster or installation is touched.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PG_CONFIG=${PG_CONFIG:-pg_config}
unset MAKEFLAGS MAKELEVEL PGDATABASE PGUSER PGSERVICE PGHOSTADDR PGOPTIONS

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing=()

# need PACKAGE COMMAND...: the Debian package is missing if the command fails.
need() {
	local package=$1
	shift
	"$@" >/dev/null 2>&1 || missing+=("$package")
}

install_missing() {
	[ ${#missing[@]} -gt 0 ] || return 0
	if ! command -v apt-get >/dev/null ||
		{ [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; }; then
		echo "Please install these (the names are Debian's): ${missing[*]}" >&2
		exit 1
	fi
	echo "Installing ${missing[*]}"
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
	missing=()
}

major_version() {
	"$PG_CONFIG" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/'
}

# A compiler, and a server with its headers.
need_server() {
	local major
	need build-essential command -v cc
	need postgresql command -v "$PG_CONFIG"
	need libpq-dev command -v "$PG_CONFIG"
	install_missing
	major=$(major_version)
	need "postgresql-$major" test -x "$("$PG_CONFIG" --bindir)/initdb"
	need "postgresql-server-dev-$major" \
		test -f "$("$PG_CONFIG" --includedir-server)/postgres.h"
	install_missing
}

# The server refuses to run as root.
unprivileged() {
	if [ "$(id -u)" = 0 ]; then
		setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
			env HOME="$sandbox" USER=nobody LOGNAME=nobody "$@"
	else
		"$@"
	fi
}

remove_sandbox() {
	if [ -f "$sandbox/data/postmaster.pid" ]; then
		unprivileged pg_ctl -s -D "$sandbox/data" -m immediate stop || true
	fi
	rm -rf "$sandbox"
}

# Conda writes the directories into the programs when it installs them, in a
# field with room to spare, and they no longer look beside themselves.  Do the
# same for our copy of the server.
relocate_server() {
	local bin=$1 dir
	[ "$("$bin/pg_config" --sharedir)" = "$("$PG_CONFIG" --sharedir)" ] || return 0
	for dir in pkglibdir sharedir; do
		FROM=$("$PG_CONFIG" --$dir) ROOT=$2 perl -0777 -pi -e '
			my $room = length $ENV{ROOT};
			s/(?<=\0)(\Q$ENV{FROM}\E\0)\0{$room}/$ENV{ROOT}$1/g
				or die "cannot move a copy of this server to $ENV{ROOT}\n"' "$bin/postgres"
	done
}

# copy_server ROOT: copy PG_CONFIG's installation.  The server finds its files
# relative to its own program, so the programs are real copies; links do for the
# rest.
copy_server() {
	local dir from
	for dir in bindir pkglibdir sharedir; do
		from=$("$PG_CONFIG" --$dir)
		mkdir -p "$1$from"
		if [ $dir = bindir ]; then
			cp -RL "$from/." "$1$from"
		else
			cp -Rs "$from/." "$1$from"
		fi
	done
	relocate_server "$1$("$PG_CONFIG" --bindir)" "$1"
	find "$1" -type l -name 'partexec*' -delete
}

# install_into ROOT: build the partexec of the current directory for such a copy.
install_into() {
	make -s -j"$(nproc)" PG_CONFIG="$PG_CONFIG" with_llvm=no DESTDIR="$1" install
}

# install_releases: make a copy of the server for each version in test/releases,
# with that version in it, for test/t/update.pl.  A version is left out if git
# does not have its commit.  These builds do little work, so they are not
# optimized.
install_releases() {
	local version commit source
	export RELEASE_ROOTS=$sandbox/releases CURRENT_ROOT=$sandbox/install
	SERVER_PREFIX=$(dirname "$("$PG_CONFIG" --bindir)")
	export SERVER_PREFIX

	while read -r version commit; do
		git cat-file -e "$commit^{commit}" 2>/dev/null || continue
		source=$sandbox/source/$version
		mkdir -p "$source"
		git archive "$commit" | tar -xf - -C "$source"
		copy_server "$RELEASE_ROOTS/$version"
		(cd "$source" && COPT="-O0 -g0 -w" install_into "$RELEASE_ROOTS/$version")
	done < <(grep '^[0-9]' test/releases)
}

# With a server that lacks partexec.  Its programs come first on the PATH.
make_bare_sandbox() {
	PG_CONFIG=$(command -v "$PG_CONFIG")
	sandbox=$(mktemp -d "${TMPDIR:-/tmp}/partexec.XXXXXX")
	trap remove_sandbox EXIT
	copy_server "$sandbox/install"
	PATH=$sandbox/install$("$PG_CONFIG" --bindir):$PATH
	if [ "$(id -u)" = 0 ]; then chown nobody "$sandbox"; fi
}

# Afterwards the current directory is a copy of the tests that the server's user
# can read.  OLD_PG_CONFIG may name a second installation, to upgrade from.
# If WITH_RELEASES is not empty, the released versions are installed too.
make_sandbox() {
	make_bare_sandbox
	if [ -n "${OLD_PG_CONFIG:-}" ]; then
		PG_CONFIG=$OLD_PG_CONFIG copy_server "$sandbox/old"
		PG_CONFIG=$OLD_PG_CONFIG install_into "$sandbox/old"
		OLD_INSTALLATION=$sandbox/old$(dirname "$("$OLD_PG_CONFIG" --bindir)")
		export OLD_INSTALLATION
	fi
	install_into "$sandbox/install"
	if [ -n "${WITH_RELEASES:-}" ]; then install_releases; fi

	mkdir "$sandbox/work"
	cp -R README.md doc expected test "$sandbox/work"
	cd "$sandbox/work"
	if [ "$(id -u)" = 0 ]; then chown -hR nobody "$sandbox"; fi
}

# start_cluster [SETTING...]: on a Unix socket in the sandbox, with no TCP port.
start_cluster() {
	export PGHOST=$sandbox PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
	unprivileged initdb -D "$sandbox/data" -U postgres -A trust -E UTF8 \
		--no-locale --no-sync >/dev/null
	printf '%s\n' "listen_addresses = ''" \
		"unix_socket_directories = '$sandbox'" "$@" \
		>>"$sandbox/data/postgresql.conf"
	unprivileged pg_ctl -s -w -D "$sandbox/data" -l "$sandbox/server.log" start
}
