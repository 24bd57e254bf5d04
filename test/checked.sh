#!/usr/bin/env bash
#
# checked.sh [NAME...]
#
# Runs the tests, or only the named ones, on a server with assertions and the
# address and undefined-behaviour sanitizers, which partexec then has too.  That
# server is built once, into .servers/checked, from the source tree PG_SOURCE or
# else from Debian's source package.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

prefix=$PWD/.servers/checked
sanitizers="-fsanitize=address,undefined -fno-sanitize-recover=all"

# The server frees nothing at exit, and measures its stack by addresses.
export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1
export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1

# Into the current directory.  The machine's own lists of packages stay as they are.
fetch_source() {
	local apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list"
		-o Dir::Etc::SourceParts=- -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache"
		-o APT::Sandbox::User="$(id -un)")

	# shellcheck disable=SC2016 # these variables are apt's
	apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' | sort -u >sources.list
	mkdir -p lists/partial cache
	"${apt[@]}" update
	"${apt[@]}" source --download-only "postgresql-$(major_version)"
	tar -xf postgresql-*.orig.tar.bz2 --one-top-level=source --strip-components=1
}

build_server() (
	build=$(mktemp -d)
	trap 'rm -rf "$build"' EXIT
	cd "$build"
	[ -n "${PG_SOURCE:-}" ] || fetch_source

	echo "Building a server with assertions and sanitizers"
	"${PG_SOURCE:-source}/configure" -q --prefix="$prefix" --enable-cassert \
		--enable-debug --enable-tap-tests --with-icu --without-readline --without-zlib \
		CFLAGS="-O1 -fno-omit-frame-pointer $sanitizers" LDFLAGS="$sanitizers"
	make -s -j"$(nproc)" world-bin
	make -s install-world-bin
	touch "$prefix/complete"
)

if [ ! -f "$prefix/complete" ]; then
	need_server
	need bison command -v bison
	need flex command -v flex
	need bzip2 command -v bzip2
	need pkg-config command -v pkg-config
	need libicu-dev pkg-config icu-i18n
	need libipc-run-perl perl -MIPC::Run -e 1
	install_missing
	build_server
fi
PG_CONFIG=$prefix/bin/pg_config exec test/test.sh "$@"
