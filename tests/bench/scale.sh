#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# One real controller with simulated agents: scale.sh [sizes] [limit] [calls] [series]
# With SANDBOX_LONG=1 the series is of real sruns, which takes some ten minutes.
set -euo pipefail
# shellcheck source=tests/cluster/helpers.bash
source "$(dirname "$0")/../cluster/helpers.bash"
# shellcheck source=tests/cluster/meshes.bash
source "$SOURCE_DIR/tests/cluster/meshes.bash"
# shellcheck source=tests/cluster/swarm.bash
source "$SOURCE_DIR/tests/cluster/swarm.bash"
trap cluster_stop EXIT

: "${SCALE_NODES:=1250 12500}" "${SCALE_MESHES:=5000}"
EACH=8
IDLE_SECONDS=10

now_ms() {
    echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

controller_cpu_ms() {
    awk '{ sum += $1 } END { printf "%d\n", sum / 1e6 }' "/proc/$CONTROLLER"/task/*/schedstat
}

start_ranks() {
    swarm_order start
    smesh wait "$JOB" --for=Running --timeout=2m
}

# note_time FILE PATTERN COMMAND...: in the background, until the command prints a matching line.
note_time() {
    rm -f "$1"
    (
        exec {ORDERS}>&-
        grep -q "$2" <(exec "${@:3}" 2>&1)
        now_ms >"$1"
    ) &
}

# The times are from just before the order is given to the simulator.
measure_size() {
    local nodes=$1 last=$(($1 * EACH - 1)) began running cpu start_cpu idle event waiter verdict failed
    new_job
    swarm_open "$nodes" $EACH
    began=$(now_ms)
    start_ranks
    running=$(($(now_ms) - began))
    start_cpu=$(controller_cpu_ms)

    note_time event Failed smesh events "$JOB" --follow
    note_time waiter Failed smesh wait "$JOB" --for=Stopped
    sleep 7 # the record is stored a few seconds after the last change
    cpu=$(controller_cpu_ms)
    sleep $IDLE_SECONDS
    idle=$(($(controller_cpu_ms) - cpu))

    began=$(now_ms)
    swarm_order fail $((last / 2)) $((last / 2)) "$CULPRIT_STDERR"
    wait $!
    wait_for test -s event
    event=$(($(<event) - began)) waiter=$(($(<waiter) - began))
    swarm_close

    swarm_open "$nodes" $EACH
    start_ranks
    note_time verdict 'failed first' tail --pid="$SWARM_PID" -s 0.01 -f said
    began=$(now_ms)
    swarm_order fail $((last / 2)) $((last / 2)) "$CULPRIT_STDERR"
    swarm_order fail 0 "$last" "$VICTIM_STDERR"
    smesh wait "$JOB" --for=Failed --timeout=2m
    failed=$(($(now_ms) - began))
    swarm_close
    wait_for test -s verdict
    verdict=$(($(<verdict) - began))
    equal "$(grep -c 'more with' said)" 1
    mesh_has "$JOB" '[.ranks.Failed, .verdict.culprit]' "[\"0-$last\",\"$((last / 2))\"]"

    echo $((last + 1)) "$running" "$start_cpu" "$event" "$waiter" "$verdict" "$failed" \
        $(($(controller_kb VmHWM) / 1000)) "$((idle / IDLE_SECONDS))e-1" >>sizes
    scancel "$JOB"
}

sizes() {
    local nodes
    for nodes in $SCALE_NODES; do
        measure_size "$nodes"
    done
    awk 'BEGIN {
        split("ranks|all Running, ms|  CPU of the controller for that, ms|" \
            "one failure: smesh events --follow, ms|one failure: smesh wait, ms|" \
            "all fail: the verdict, ms|all fail: all are Failed, ms|" \
            "peak memory, MB|idle, % of a core", name, "|")
        split("target|5000||100|100|2000|2000|200|10", target, "|")
    }
    { for (i = 1; i <= NF; i++) { row[i] = row[i] sprintf("%9g", $i); last[i] = $i } }
    NR == 1 { split($0, first) }
    END {
        for (i = 1; i in name; i++)
            printf "%-40s%s%9s   grows %.1fx\n", name[i], row[i], target[i],
                first[i] + 0 ? last[i] / first[i] : 0
    }' sizes
}

# More nodes than the controller has descriptors for.
limit() {
    local most nodes
    most=$(ulimit -Hn)
    nodes=$((most > 25000 ? 25000 : most + 100))
    new_job
    swarm_open "$nodes" $EACH
    swarm_order start
    smesh wait "$JOB" --for=Running --timeout=15s --idle=8s &>/dev/null || true
    echo "$nodes nodes, with a limit of $most descriptors: the controller holds" \
        "$(controller_descriptors), in $(($(controller_kb VmHWM) / 1000)) MB"
    smesh list "$JOB"
    swarm_close
    cat said
    scancel "$JOB"
}

# A minute of a job: its mesh starts, ten ranks fail one by one, and it ends.
calls() {
    local nodes before rank
    echo "Calls to slurmctld in a job's minute, with a start, ten failures and an end"
    for nodes in 2 $SCALE_NODES; do
        new_job
        before=$(slurmctld_calls)
        swarm_open "$nodes" $EACH
        start_ranks
        for rank in {1..10}; do
            swarm_order fail "$rank" "$rank" "$CULPRIT_STDERR"
            sleep 6
        done
        swarm_close
        printf '%9d ranks: %d\n' $((nodes * EACH)) $(($(slurmctld_calls) - before))
        scancel "$JOB"
        wait_for -t 120 controller_is_gone "$JOB"
    done
}

series() {
    local i mesh
    new_job
    mesh=("$SWARM" "$JOB" 1 "$EACH")
    [[ -z ${SANDBOX_LONG:-} ]] || mesh=(srun --jobid="$JOB" --mesh true)
    echo "$SCALE_MESHES meshes in one job, each by ${mesh[0]##*/} (target: no growth)"
    for ((i = 1; i <= SCALE_MESHES; i++)); do
        "${mesh[@]}" <<<start >/dev/null
        ((i % (SCALE_MESHES / 5) == 0 || i == SCALE_MESHES / 50)) || continue
        CONTROLLER=$(controller_pid "$JOB")
        printf '%9d meshes: pid %d, %d kB, %d descriptors\n' "$i" "$CONTROLLER" \
            "$(controller_kb VmRSS)" "$(controller_descriptors)"
    done
    scancel "$JOB"
}

need_swarm
cluster_start --nodes 1
cd "$WORK"
(($#)) || set -- sizes limit calls series
for part; do
    case $part in
    sizes | limit | calls | series) "$part" ;;
    *) die "$part is not one of sizes, limit, calls and series" ;;
    esac
done
