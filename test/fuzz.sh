#!/usr/bin/env bash
#
# fuzz.sh [--seed FIRST] [--scripts N] [--seconds N] [--jobs N] [--reports N]
#
# Compares generated runs with plain SQL on a throwaway cluster, by default with
# new seeds and for a minute.  The options are those of fuzz.pl.  The server's
# log stays in test/output.

# shellcheck source=test/sandbox.sh
. "$(dirname "$0")/sandbox.sh"

top=$PWD
status=0

need_server
need perl command -v prove
install_missing

make_sandbox

# Many errors are meant, so only what concerns the server's processes is logged.
start_cluster "fsync = off" "full_page_writes = off" "max_worker_processes = 16" \
	"log_min_messages = log" "log_checkpoints = off"

unprivileged perl test/fuzz.pl "$@" || status=$?
mkdir -p "$top/test/output"
cp "$sandbox/server.log" "$top/test/output/fuzz.log"
exit $status
