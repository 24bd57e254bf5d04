#!/usr/bin/env bash
#
# Shows partexec's main job on a throwaway cluster.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

need_server
make_sandbox
start_cluster "shared_buffers = 512MB" "max_wal_size = 4GB"
psql -X -q -v ON_ERROR_STOP=1 -P pager=off -f test/demo.sql 2>&1 | sed -u 's/^psql:[^ ]* //'
