#!/usr/bin/env bash
#
# Runs the linters on all code, and the compiler with -Werror.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

need_server
need clang-format command -v clang-format
need clang-tidy command -v clang-tidy
need shellcheck command -v shellcheck
need libperl-critic-perl command -v perlcritic
install_missing

find src -name '*.[ch]' -print0 | xargs -0 clang-format --dry-run --Werror
test/includes.sh
shellcheck -x .ci/run test/*.sh tools/*.sh
perlcritic --quiet test

make -s clean
make -s -j"$(nproc)" with_llvm=no COPT=-Werror

read -ra flags <<<"$("$PG_CONFIG" --cppflags)"
find src -name '*.c' -print0 |
	xargs -0 -P "$(nproc)" -I {} clang-tidy --quiet {} -- "${flags[@]}" -Isrc \
		-isystem "$("$PG_CONFIG" --includedir-server)" \
		-isystem "$("$PG_CONFIG" --includedir)" -DPARTEXEC_VERSION='""' 2>&1 |
	sed '/warnings\{0,1\} generated/d'
