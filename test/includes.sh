#!/usr/bin/env bash
#
# Checks that includes run one way between the folders of src.  A file may
# include the headers of its own folder, and those of the layers below it.

set -euo pipefail
cd "$(dirname "$0")/../src"

# Lowest first.  The folders of one layer know nothing of each other, and "."
# stands for the files at the top of src.
layers=(
	internals
	support
	analysis
	partitioning
	package
	routing
	worklist
	target
	"pushdown local"
	remote
	block
	run
	table
	.
)

declare -A layer_of
for layer in "${!layers[@]}"; do
	for folder in ${layers[layer]}; do
		layer_of[$folder]=$layer
	done
done

for folder in */; do
	if [ -z "${layer_of[${folder%/}]-}" ]; then
		echo "src/$folder has no layer in test/includes.sh" >&2
		exit 1
	fi
done

status=0
while IFS='"' read -r place header _; do
	# All other headers are the server's.
	[ -f "$header" ] || continue

	from=.
	to=.
	[[ $place != */* ]] || from=${place%%/*}
	[[ $header != */* ]] || to=${header%%/*}
	if [ "$from" != "$to" ] && [ "${layer_of[$to]}" -ge "${layer_of[$from]}" ]; then
		echo "src/${place%:*}: $header is not in a layer below $from" >&2
		status=1
	fi
done < <(grep -rn --include='*.[ch]' '^#include "' -- *)
exit $status
