#!/usr/bin/env bash
#
# bench.sh [SUITE[/CASE]...]
#
# Runs the benchmarks of test/bench/suites on a throwaway cluster.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

need_server
need locales test -f /usr/share/i18n/locales/en_US
install_missing
make_sandbox

# The benchmark database sorts as most real ones do, whatever is installed.
export LOCPATH=$sandbox/locale
mkdir "$LOCPATH"
localedef -i en_US -f UTF-8 "$LOCPATH/en_US.UTF-8"

start_cluster "shared_buffers = 2GB" "max_wal_size = 16GB" \
	"checkpoint_timeout = 1h" "autovacuum = off" "work_mem = 64MB" \
	"maintenance_work_mem = 512MB"
unprivileged env LC_ALL=C perl -I test/lib test/bench/bench.pl "$@"
