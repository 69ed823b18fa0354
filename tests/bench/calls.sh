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

# Samples are spaced by what they cost a mesh, so many small meshes get the most.
MESHES=10
CALLS=100000

# count NODE WHAT
count() {
    local i pids=()
    : >counts
    for ((i = 0; i < MESHES; i++)); do
        srun --quiet --nodelist="$1" --mesh sender "${CALLS_SECONDS:-45}" $((CALLS / MESHES)) >>counts &
        pids+=($!)
    done
    wait_for named_on "$1" smesh-sampler || return
    for i in "${pids[@]}"; do
        wait "$i" || return
    done
    awk -v what="$2" '{ sends += $1; writes += $2; short += $3; stops += $4 } END {
        printf "%s: %d short calls in %d sends and %d writes (target 0); %d stops while computing\n",
            what, short, sends, writes, stops }' counts
}

trap cluster_stop EXIT
cluster_start --nodes 2 && compile sender.c && deny_perf n2 && cd "$WORK" || exit
count n1 "with perf_event_paranoid=$(</proc/sys/kernel/perf_event_paranoid)" &&
    count n2 "without perf_event"
