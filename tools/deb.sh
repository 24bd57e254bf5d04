#!/usr/bin/env bash
#
# deb.sh VERSION
#
# Builds a Debian package for the PostgreSQL that PG_CONFIG names.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/../test/sandbox.sh"

need_server
need dpkg-dev command -v dpkg-shlibdeps
install_missing

version=$1
major=$(major_version)
package=postgresql-$major-partexec
architecture=$(dpkg --print-architecture)
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

make -s with_llvm=no DESTDIR="$build/root" install
mkdir -p "$build/root/DEBIAN" "$build/root/usr/share/doc/$package" "$build/debian"
cp -R README.md CHANGELOG.md doc "$build/root/usr/share/doc/$package"

# dpkg-shlibdeps insists on a source tree.
touch "$build/debian/control"
libraries=$(cd "$build" &&
	dpkg-shlibdeps -O --warnings=0 "root$("$PG_CONFIG" --pkglibdir)/partexec.so" 2>/dev/null)

cat >"$build/root/DEBIAN/control" <<END
Package: $package
Version: $version
Architecture: $architecture
Section: database
Priority: optional
Maintainer: The partexec project
Depends: postgresql-$major, ${libraries#shlibs:Depends=}
Description: run big PostgreSQL jobs in disjoint packages, side by side
END
dpkg-deb --root-owner-group --build "$build/root" "${package}_${version}_$architecture.deb"
