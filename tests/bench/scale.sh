#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# One real controller with simulated agents: scale.sh [sizes] [nodes] [ranks] [calls] [series]
# With SANDBOX_LONG=1 the series is of real sruns.
set -euo pipefail
# shellcheck source=tests/cluster/helpers.bash
source "$(dirname "$0")/../cluster/helpers.bash"
# shellcheck source=tests/cluster/meshes.bash
source "$SOURCE_DIR/tests/cluster/meshes.bash"
# shellcheck source=tests/cluster/swarm.bash
source "$SOURCE_DIR/tests/cluster/swarm.bash"
trap cluster_stop EXIT

: "${SCALE_NODES:=1250 12500}" "${SCALE_RUNS:=5}" "${SCALE_MESHES:=5000}"
SCRIPT=$(realpath "$0")
EACH=8
IDLE_SECONDS=6
MOST_RANKS=1048576
SPARE_DESCRIPTORS=96
MOST_DESCRIPTORS=25000 # to keep the run short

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

# note FIGURE VALUE: for the present size.
note() {
    echo "$2" >>"figure.$1.$SIZE"
}

# timed FIGURE COMMAND...: notes its time, and as FIGURE-cpu the controller's work meanwhile.
timed() {
    local cpu
    cpu=$(controller_cpu_ms)
    BEGAN=$(now_ms)
    "${@:2}"
    note "$1" $(($(now_ms) - BEGAN))
    note "$1-cpu" $(($(controller_cpu_ms) - cpu))
}

# The middle rank raises an error, and all others lose their peer.
fail_all() {
    swarm_order fail $((SIZE / 2)) $((SIZE / 2)) "$CULPRIT_STDERR"
    swarm_order fail 0 $((SIZE - 1)) "$VICTIM_STDERR"
    smesh wait "$JOB" --for=Failed --timeout=2m
}

# storm NODES RANKS-EACH: in a new job, a mesh starts and all its ranks fail at once. The times are
# from just before the order is given to the simulator.
storm() {
    SIZE=$(($1 * $2))
    new_job
    swarm_open "$1" "$2"
    timed running start_ranks
    note_time verdict 'failed first' tail --pid="$SWARM_PID" -s 0.01 -f said
    timed failed fail_all
    swarm_close
    wait_for test -s verdict
    note verdict $(($(<verdict) - BEGAN))
    equal "$(grep -c 'more with' said)" 1
    equal "$(smesh status "$JOB" --json | jq -c '.meshes[0] | [.ranks.Failed, .verdict.culprit]')" \
        "[\"0-$((SIZE - 1))\",\"$((SIZE / 2))\"]"
    note memory $(($(controller_kb VmHWM) / 1000))
    scancel "$JOB"
}

# calm NODES: a mesh runs for a while, and then its ranks fail one at a time.
calm() {
    local cpu rank began
    SIZE=$(($1 * EACH))
    new_job
    swarm_open "$1" $EACH
    start_ranks
    note_time waiter Failed smesh wait "$JOB" --for=Stopped
    sleep 6 # the record is stored a few seconds after the last change
    cpu=$(controller_cpu_ms)
    sleep $IDLE_SECONDS
    note idle "$((($(controller_cpu_ms) - cpu) / IDLE_SECONDS))e-1"
    for ((rank = 1; rank <= SCALE_RUNS; rank++)); do
        note_time event "Failed $rank:" smesh events "$JOB" --follow
        sleep 0.6 # for it to connect, and for the last verdict to be stored
        began=$(now_ms)
        swarm_order fail "$rank" "$rank" "$CULPRIT_STDERR"
        wait $!
        wait_for test -s waiter
        note event $(($(<event) - began))
        ((rank > 1)) || note waiter $(($(<waiter) - began))
    done
    swarm_close
    scancel "$JOB"
}

median() {
    sort -g "$1" | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] + 0 }'
}

# row FIGURE NAME [TARGET]
row() {
    local nodes
    for nodes in $SCALE_NODES; do
        median "figure.$1.$((nodes * EACH))"
    done | awk -v name="$2" -v target="${3:-}" 'NR == 1 { first = $1 }
        { cells = cells sprintf("%9g", $1); last = $1 }
        END { printf "%-40s%s%9s   grows %.1fx\n", name, cells, target, first ? last / first : 0 }'
}

sizes() {
    local nodes run
    for ((run = 0; run < SCALE_RUNS; run++)); do
        for nodes in $SCALE_NODES; do
            storm "$nodes" $EACH
        done
    done
    for nodes in $SCALE_NODES; do
        calm "$nodes"
    done
    printf '%-40s' "ranks (medians of $SCALE_RUNS runs)"
    for nodes in $SCALE_NODES; do
        printf '%9d' $((nodes * EACH))
    done
    printf '%9s\n' target
    row running "all Running, ms" 5000
    row running-cpu "  CPU of the controller for that, ms"
    row event "one failure: smesh events --follow, ms" 100
    row waiter "one failure: smesh wait, ms (one run)" 100
    row verdict "all fail: the verdict, ms" 2000
    row failed "all fail: all are Failed, ms"
    row failed-cpu "  CPU of the controller for that, ms"
    row memory "peak memory, MB" 200
    row idle "idle, % of a core (one run)" 10
}

# largest NODES RANKS-EACH
largest() {
    rm -f figure.*
    storm "$1" "$2"
    echo "$1 nodes of $2 ranks: all Running in $(<"figure.running.$SIZE") ms;" \
        "all fail: the verdict in $(<"figure.verdict.$SIZE") ms, all Failed in" \
        "$(<"figure.failed.$SIZE") ms; $(<"figure.memory.$SIZE") MB"
}

# As many nodes as the controller has descriptors for, and then 100 more.
nodes() {
    (($(ulimit -Hn) <= MOST_DESCRIPTORS)) || ulimit -n $MOST_DESCRIPTORS
    local most=$(($(ulimit -Hn) - SPARE_DESCRIPTORS))
    echo "With ulimit -Hn at $(ulimit -Hn)"
    largest "$most" $EACH
    new_job
    swarm_open $((most + 100)) $EACH
    swarm_order start
    wait_for "smesh status $JOB | grep -E 'Running +$((most * EACH)) '"
    wait_for "smesh status $JOB | grep -E 'Unknown +$((100 * EACH)) '"
    swarm_close
    echo "$((most + 100)) nodes: $((most * EACH)) ranks are Running and $((100 * EACH)) Unknown"
    grep ^mesh said
    scancel "$JOB"
}

# As many ranks as a mesh may have, and then one more.
ranks() {
    largest $((MOST_RANKS / 128)) 128
    new_job
    echo "$((MOST_RANKS + 1)) ranks:"
    "$SWARM" "$JOB" 1 $((MOST_RANKS + 1)) </dev/null 2>&1 && die "it was not refused"
    scancel "$JOB"
}

# A minute of a job: its mesh starts, ten ranks fail one by one, and it ends.
minute() {
    local rank
    swarm_open "$1" $EACH
    start_ranks
    for rank in {1..10}; do
        swarm_order fail "$rank" "$rank" "$CULPRIT_STDERR"
        sleep 6
    done
    swarm_close
}

# slurmctld counts for the whole cluster, so each size has its own, and all run at once.
calls() {
    local nodes pid pids=()
    echo "Calls to slurmctld in a job's minute, with a start, ten failures and an end"
    for nodes in 2 $SCALE_NODES; do
        env -u CLUSTER_DIR "$SCRIPT" "calls=$nodes" >"calls.$nodes" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    for nodes in 2 $SCALE_NODES; do
        cat "calls.$nodes"
    done
}

count_calls() {
    local before
    new_job
    before=$(slurmctld_calls)
    minute "$1"
    printf '%9d ranks: %d\n' $(($1 * EACH)) $(($(slurmctld_calls) - before))
    scancel "$JOB"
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

# Neither measures a time, and the calls are mostly waiting.
calls_beside_series() {
    calls >calls.all &
    local pid=$!
    series
    wait $pid
    cat calls.all
}

need_swarm >&2
cluster_start --nodes 1
cd "$WORK"
(($#)) || set -- sizes nodes ranks calls+series
for part; do
    case $part in
    sizes | nodes | ranks | calls | series) "$part" ;;
    calls+series) calls_beside_series ;;
    calls=*) count_calls "${part#*=}" ;;
    *) die "$part is not one of sizes, nodes, ranks, calls and series" ;;
    esac
done
