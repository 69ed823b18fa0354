#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Hang detection: false alarms on healthy programs, how late a hang is reported, and the overhead.
#
#     hangs.sh [healthy] [delay] [slowdown] [cost]
set -uo pipefail

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/meshes.bash"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/hang.bash"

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
        try_healthy "PyTorch, $habit" --mesh-env=torch "$PYTHON" "$HABITS" 10 logger "$habit"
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

# cpu_of PID...: in nanoseconds, of all their threads.
cpu_of() {
    local pid
    for pid; do
        cat "/proc/$pid"/task/*/schedstat
    done | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

# Wall times of whole runs differ by far more than the target, so this adds up the time that sampling
# takes. The program is silent, so it is sampled at the highest rate of the default limit. Ranks in
# lockstep lose the sum of all their stops and, where no core is free, at worst our CPU time too.
slowdown() {
    local span=${HANG_SPAN:-45} run srun watch cpu
    run=$((span + 15))
    srun -n2 --mpi=pmi2 habits stopwatch 10 |
        awk '{ stops += $1 } END { printf "without --mesh: %d stops in 10 s\n", stops }'
    srun -N1 -n2 --mpi=pmi2 --mesh habits stopwatch "$run" >stops &
    srun=$!
    wait_for named_on n1 smesh-sampler || return
    sleep 4 # the first sample has symbols to look up
    mapfile -t watch < <(named_on n1 smesh-agent; named_on n1 smesh-sampler; our_pids 'smesh-(controller|helper mesh) ')
    cpu=$(cpu_of "${watch[@]}")
    sleep "$span"
    cpu=$(($(cpu_of "${watch[@]}") - cpu))
    wait "$srun" || return
    awk -v run="$run" -v cpu="$((cpu / span))" '
        { stops += $1; held += $2; longest = $3 > longest ? $3 : longest }
        END {
            printf "with --mesh: %d stops of 2 ranks in %d s, %.2f ms in all, the longest %.2f ms\n",
                stops, run, held * 1e3, longest * 1e3
            printf "slowed by %.3f%% through stops, and by at most %.3f%% through CPU time: " \
                "%.3f%% (target 0.5%%)\n", 100 * held / run, cpu / 1e7, 100 * held / run + cpu / 1e7
        }' stops
}

# The CPU and memory of the agent and the sampler, on a node whose ranks are silent.
try_cost() {
    local ranks=$1 span=15 name pid
    declare -A before
    shift
    srun -N1 --mesh "$@" &>/dev/null &
    wait_for named_on n1 smesh-sampler || return
    sleep 4 # the first sample has symbols to look up
    for name in smesh-agent smesh-sampler; do
        before[$name]=$(cpu_of "$(named_on n1 "$name")")
    done
    sleep "$span"
    for name in smesh-agent smesh-sampler; do
        pid=$(named_on n1 "$name")
        awk -v what="$name of $ranks" -v share=$((($(cpu_of "$pid") - before[$name]) / span)) \
            '/VmRSS/ { printf "%s: %.3f%% of a core, %.1f MB\n", what, share / 1e7, $2 / 1024 }' \
            "/proc/$pid/status"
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
