#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# How many large send and write calls of healthy ranks return short under a plain --mesh, on a node
# that allows perf_event and on one that does not. The ranks are silent, so they are sampled.
#
#     [CALLS_SECONDS=45] calls.sh
set -uo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/hang.bash"

RANKS=16
CALLS=100000

# count NODE WHAT
count() {
    srun --quiet --nodelist="$1" --ntasks=$RANKS --mesh sender "${CALLS_SECONDS:-45}" $((CALLS / RANKS)) >counts &
    wait_for named_on "$1" smesh-sampler && wait $! || return
    awk -v what="$2" '{ sends += $1; writes += $2; short += $3; stops += $4 } END {
        printf "%s: %d short calls in %d sends and %d writes (target 0); %d stops while computing\n",
            what, short, sends, writes, stops }' counts
}

trap cluster_stop EXIT
cluster_start --nodes 2 && compile sender.c && deny_perf n2 && cd "$WORK" || exit
count n1 "with perf_event_paranoid=$(</proc/sys/kernel/perf_event_paranoid)" &&
    count n2 "without perf_event"
