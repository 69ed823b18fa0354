#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The hang watch: alarms on healthy programs, how late a hang is named, and what watching costs.
#
#     hangs.sh [healthy] [delay] [slowdown] [cost]
set -uo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"

HABITS=$SOURCE_DIR/tests/cluster/programs/habits.py
export OMP_NUM_THREADS=1

# Prints whether a command, watched with a limit of 3 s, ran to its end without an alarm.
try_healthy() {
    local name=$1 result="no alarm"
    shift
    srun -N2 --mesh-hang=3s --mesh-on-hang=abort "$@" >/dev/null 2>log || result=FAILED
    ! grep hang: log || result=ALARM
    printf 'healthy, %-34s %s\n' "$name:" "$result"
}

healthy() {
    local habit transport
    for transport in sm tcp; do
        for habit in computing chatter slow-rank long-write coordinator; do
            UCX_TLS=self,$transport try_healthy "MPI over $transport, $habit" \
                --mpi=pmi2 -n3 habits "$habit" 10
        done
    done
    for habit in computing chatter slow-rank data-loader; do
        try_healthy "PyTorch, $habit" "$PYTHON" "$HABITS" 10 logger "$habit"
    done
}

# The program's last output is a time stamp, and its ranks hang right after it.
delay() {
    local limit
    for limit in ${HANG_LIMITS:-5 30}; do
        srun -N2 -n3 --mpi=pmi2 --mesh-hang="${limit}s" --mesh-on-hang=abort habits oversleep 0 \
            2>&1 >began | { grep -q hang: && date +%s.%N >named; cat >/dev/null; }
        awk -v limit="$limit" -v named="$(cat named)" '{
            printf "named after --mesh-hang=%ds and %.1f s more (target 5 s)\n", limit,
                named - $3 - limit }' began
        rm -f began named
    done
}

median() {
    sort -n "$1" | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# The program is silent, so it is sampled as often as the default limit ever has it.
slowdown() {
    local i
    for ((i = 0; i < ${HANG_PAIRS:-5}; i++)); do
        srun -n2 --mpi=pmi2 habits timed 12 >>plain
        srun -n2 --mpi=pmi2 --mesh habits timed 12 >>watched
    done
    awk -v a="$(median plain)" -v b="$(median watched)" 'BEGIN {
        printf "median run %.3f s watched, %.3f s plain: %+.2f%% (target 0.5%%)\n", b, a,
            100 * (b / a - 1) }'
    echo "plain runs: $(sort -n plain | paste -sd' ')"
}

pid_of() {
    ps -o pid=,comm= -p "$(node_pids n1 | paste -sd,)" | awk -v name="$1" '$2 == name { print $1 }' |
        grep .
}

cpu_of() {
    cut -d' ' -f1 "/proc/$(pid_of "$1")/schedstat"
}

# What the watch itself uses on a node whose ranks are silent.
try_cost() {
    local ranks=$1 span=15 name
    declare -A before
    shift
    srun -N1 --mesh "$@" &>/dev/null &
    wait_for pid_of smesh-sampler || return
    sleep 4 # the first sample has symbols to look up
    for name in smesh-agent smesh-sampler; do
        before[$name]=$(cpu_of "$name")
    done
    sleep "$span"
    for name in smesh-agent smesh-sampler; do
        awk -v what="$name of $ranks" -v share=$((($(cpu_of "$name") - before[$name]) / span)) \
            '/VmRSS/ { printf "%s: %.3f%% of a core, %.1f MB\n", what, share / 1e7, $2 / 1024 }' \
            "/proc/$(pid_of "$name")/status"
    done
    cluster_reset
}

cost() {
    try_cost "16 sleeping scripts" -n16 bash -c 'sleep infinity; true'
    try_cost "2 busy MPI ranks" -n2 --mpi=pmi2 habits chatter 60
}

need_mpi
need_torch
trap cluster_stop EXIT
cluster_start --nodes 2 || exit
compile_mpi habits.c -pthread && cd "$WORK" || exit
(($#)) || set -- healthy delay slowdown cost
for part; do
    case $part in
    healthy) healthy ;;
    delay) delay ;;
    slowdown) slowdown ;;
    cost) cost ;;
    esac
done
